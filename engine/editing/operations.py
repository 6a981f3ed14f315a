"""Operations on a photo's instances. Each returns the edits to pass to `Review.record_edits`.

Changing an instance of the draft *adopts* it: its visible pixels at full resolution become a stored mask
with the same id.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.inference.annotation import Annotation
from engine.types.edits import MaskEdit, PhotoEdits, new_instance_id
from engine.types.instances import is_countable
from engine.types.mask import Mask, SampleGrid
from engine.types.vocabulary import clean_word, index_vocabulary, normalize_word
from engine.utils.validation import ArgumentError, check_type, make_argument_error, parse_list

_MIN_NEW_INSTANCE_FRACTION = 0.001  # Of the photo. A smaller component is a fragment, not an object.


def paint_mask(
    annotation: Annotation,
    mask: Mask | np.ndarray,
    word: str | None,
    instance_id: str | None = None,
    prompt_id: str = "",
) -> list[MaskEdit]:
    """Return the edits that give the pixels of `mask` a word in `annotation`. No other pixel changes.

    Args:
        mask: A `Mask`, or a bool array of shape (height, width) of the upright photo.
        word: None erases.
        instance_id: The instance to add to, or to erase from. Without one, or if it has another word, the
            mask is a new instance, and erasing clears every instance.
        prompt_id: The mask replaces the earlier one with this id.
    """
    mask, edits = _parse_mask(annotation, mask), annotation.photo.edits
    kept_edits = PhotoEdits(tuple(edit for edit in edits.edits if edit.prompt_id != (prompt_id or None)))
    if word is None:
        if instance_id:  # Restore what the replaced mask erased, or the two would have no pixel in common.
            restored = annotation.with_photo(replace(annotation.photo, edits=kept_edits))
            mask = _intersect_instance(restored, mask, instance_id)
        return [MaskEdit("paint", None, mask, prompt_id=prompt_id)] if prompt_id or not mask.is_empty else []
    word = _parse_word(annotation, word)
    replaced_ids = [edit.instance_id for edit in edits.edits if prompt_id and edit.prompt_id == prompt_id]
    if mask.is_empty and not replaced_ids:
        return []
    instance_id = instance_id or next(iter(replaced_ids), None) or new_instance_id()
    adoption: list[MaskEdit] = []
    if instance_id in edits.instance_words:
        if normalize_word(kept_edits.instance_words.get(instance_id, word)) != normalize_word(word):
            instance_id = new_instance_id()
    elif instance_id in (layout := annotation.instance_layout).ids:
        if layout.words[index := layout.ids.index(instance_id)] != word:
            instance_id = new_instance_id()
        elif is_countable(word, annotation.countable_words):  # Otherwise the word alone joins the two.
            adoption = _adopt_instance(annotation, index)
    return [*adoption, MaskEdit("paint", word, mask, instance_id, prompt_id=prompt_id)]


def extend_instance(annotation: Annotation, instance_id: str, mask: Mask) -> list[MaskEdit]:
    """Give the pixels of `mask` an instance's word.

    For a countable word, each connected component that is apart from the instance becomes a new one.
    """
    from scipy import ndimage

    word = annotation.instance_layout.words[_get_index(annotation, instance_id)]
    pixels, new_edits = mask.to_array(), []
    size = pixels.shape[1], pixels.shape[0]
    if is_countable(word, annotation.countable_words):
        is_own = get_instance_mask(annotation, instance_id).to_array(size)
        components = ndimage.label(pixels | is_own, np.ones((3, 3)))[0]
        for label, window in enumerate(ndimage.find_objects(components), 1):
            component = components[window] == label
            if (
                component.sum() >= _MIN_NEW_INSTANCE_FRACTION * pixels.size
                and not is_own[window][component].any()
            ):
                pixels[window] &= ~component
                origin = window[1].start, window[0].start
                new_edits += paint_mask(annotation, Mask.from_array(component, size, origin), word)
    return [*paint_mask(annotation, Mask.from_array(pixels), word, instance_id), *new_edits]


def relabel_instance(annotation: Annotation, instance_id: str, word: str) -> list[MaskEdit]:
    """Return the edits that give `instance_id` of `annotation` another `word`. It keeps its id."""
    word = _parse_word(annotation, word)
    adoption = _adopt_instance(annotation, _get_index(annotation, instance_id))
    return [*adoption, MaskEdit("assign", word, instance_id=instance_id)]


def merge_instances(annotation: Annotation, instance_ids: Sequence[str]) -> list[MaskEdit]:
    """Return the edits that join `instance_ids` of `annotation` into the first, with its id and word."""
    instance_ids = list(dict.fromkeys(parse_list("instance_ids", instance_ids, str)))
    if len(instance_ids) < 2:
        raise make_argument_error("instance_ids", instance_ids, "the ids of two or more instances")
    indices = [_get_index(annotation, instance_id) for instance_id in instance_ids]
    word = annotation.instance_layout.words[indices[0]]
    return [
        *(edit for index in indices for edit in _adopt_instance(annotation, index)),
        *(MaskEdit("assign", word, None, instance_id, instance_ids[0]) for instance_id in instance_ids[1:]),
    ]


def delete_instance(annotation: Annotation, instance_id: str) -> list[MaskEdit]:
    """Return the edits that leave the pixels of `instance_id` of `annotation` with no word."""
    adoption = _adopt_instance(annotation, _get_index(annotation, instance_id))
    return [*adoption, MaskEdit("assign", None, instance_id=instance_id)]


def finish_photo(annotation: Annotation) -> list[MaskEdit]:
    """Store the whole map with its instances: the draft, with the user's edits replayed on top."""
    check_type("annotation", annotation, Annotation)
    layout, photo = annotation.instance_layout, annotation.photo
    visible_ids = _find_visible_ids(annotation)
    draft_edits, merges = [], []
    for index, (instance_id, word) in enumerate(zip(layout.ids, layout.words, strict=True)):
        if instance_id not in visible_ids:
            continue
        mask = annotation.full_size_trace.create_mask(annotation.draft_instance_map == index, PhotoEdits())
        if mask.is_empty:
            continue
        # The replay may relabel or delete a stored id, so the draft's pixels get a temporary one.
        is_reused = any(edit.instance_id == instance_id for edit in photo.edits.edits)
        draft_id = new_instance_id() if is_reused else instance_id
        draft_edits.append(MaskEdit("paint", word, mask, draft_id))
        if instance_id in layout.index_by_stored_id:
            merges.append(MaskEdit("assign", word, None, draft_id, instance_id))
    user_edits = [
        edit._replace(mask=edit.mask and edit.mask.apply_transform(), prompt_id="")
        for edit in photo.edits.edits
        if edit.action != "finish"
    ]
    deletions = [
        MaskEdit("assign", None, instance_id=stored_id)
        for stored_id, index in layout.index_by_stored_id.items()
        if layout.ids[index] not in visible_ids
    ]
    return [MaskEdit("finish"), *draft_edits, *user_edits, *merges, *deletions]


def get_instance_mask(annotation: Annotation, instance_id: str) -> Mask:
    """Return an instance's visible pixels at full resolution."""
    index, photo = _get_index(annotation, instance_id), annotation.photo
    return Mask.from_array(
        annotation.sample_instance_map(SampleGrid.from_size((photo.width, photo.height))) == index
    )


def _find_visible_ids(annotation: Annotation) -> set[str]:
    """Find the ids of the instances that have a pixel at full resolution."""
    layout, photo, traced_map = annotation.instance_layout, annotation.photo, annotation.draft_instance_map
    visible_ids = set(annotation.sample_instances(SampleGrid.from_size(annotation.traced_size)).ids)
    for index, (instance_id, word) in enumerate(zip(layout.ids, layout.words, strict=True)):
        if instance_id in visible_ids:
            continue
        # Edits may leave a part that is thinner than a traced pixel.
        if instance_id in layout.index_by_stored_id:
            return set(annotation.get_instances((photo.width, photo.height)).ids)
        if not annotation.full_size_trace.create_mask(traced_map == index, photo.edits, word).is_empty:
            visible_ids.add(instance_id)
    return visible_ids


def _adopt_instance(annotation: Annotation, index: int) -> list[MaskEdit]:
    """Store the draft's part of an instance under its id, and merge its other stored parts into that id."""
    layout = annotation.instance_layout
    instance_id, word = layout.ids[index], layout.words[index]
    edits = [
        MaskEdit("assign", word, None, stored_id, instance_id)
        for stored_id, stored_index in layout.index_by_stored_id.items()
        if stored_index == index and stored_id != instance_id
    ]
    if any((owner_map == index).any() for owner_map in layout.owner_maps.values()):
        pixels = annotation.draft_instance_map == index
        mask = annotation.full_size_trace.create_mask(pixels, annotation.photo.edits, word)
        if not mask.is_empty or instance_id not in layout.index_by_stored_id:
            edits.append(MaskEdit("paint", word, mask, instance_id))
    return edits


def _intersect_instance(annotation: Annotation, mask: Mask, instance_id: str) -> Mask:
    index, size = _get_index(annotation, instance_id), (annotation.photo.width, annotation.photo.height)
    grid = SampleGrid.from_size(size)
    (rows, columns), pixels = mask.sample_window(grid)
    index_map = annotation.sample_instance_map(SampleGrid(grid.x[columns], grid.y[rows]))
    return Mask.from_array(pixels & (index_map == index), size, (columns.start, rows.start))


def _get_index(annotation: Annotation, instance_id: str) -> int:
    check_type("annotation", annotation, Annotation)
    if instance_id not in annotation.instance_layout.ids:
        raise ArgumentError(
            f"{annotation.photo.name} has no instance with the id {instance_id!r}. "
            "Use one of `annotation.get_instances().ids`."
        )
    return annotation.instance_layout.ids.index(instance_id)


def _parse_word(annotation: Annotation, word: str) -> str:
    """Return `word` as the annotation's vocabulary spells it."""
    if not (isinstance(word, str) and clean_word(word)):
        raise make_argument_error("word", word, "a nonempty string")
    word_index = index_vocabulary(annotation.vocabulary).get(normalize_word(word))
    return clean_word(word) if word_index is None else annotation.vocabulary[word_index]


def _parse_mask(annotation: Annotation, mask: Mask | np.ndarray) -> Mask:
    check_type("annotation", annotation, Annotation)
    if isinstance(mask, Mask):
        return mask.apply_transform()
    shape = annotation.photo.height, annotation.photo.width
    if not (isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == shape):
        raise ArgumentError(f"`mask` must be a `Mask`, or a bool array of shape {shape}.")
    return Mask.from_array(mask)
