"""The differences between a dataset and the labels that a space was trained on."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from engine.datasets.word_list import parse_word_descriptions
from engine.inference.space import Space
from engine.models.config import DEFAULT_CONFIG
from engine.training.inputs import TrainingInputs
from engine.training.training_key import compute_training_key
from engine.types.dataset import Dataset, Photo
from engine.types.label_snapshot import LabelSnapshot, compute_photo_id
from engine.types.vocabulary import normalize_word

# A space with a smaller fraction of its training photos in a dataset was trained on another dataset.
_MIN_PRESENT_FRACTION = 0.5
_UNKNOWN_CHECKSUM = -1
_PHRASES = {  # Singular and plural, by field of `DatasetChanges`.
    "keyword_change_count": ("photo has new keywords", "photos have new keywords"),
    "mask_change_count": ("photo has new masks", "photos have new masks"),
    "added_photo_count": ("new photo", "new photos"),
    "removed_photo_count": ("photo removed", "photos removed"),
    "added_word_count": ("new word", "new words"),
    "removed_word_count": ("word removed", "words removed"),
    "description_change_count": ("word has a new description", "words have new descriptions"),
}


@dataclass(frozen=True)
class DatasetChanges:
    """What has changed since training. It is false if nothing has, and `str` gives a summary."""

    keyword_change_count: int = 0
    mask_change_count: int = 0
    added_photo_count: int = 0
    removed_photo_count: int = 0
    added_word_count: int = 0
    removed_word_count: int = 0
    description_change_count: int = 0

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        return "; ".join(
            f"{count:,} {_PHRASES[name][count > 1]}" for name, count in vars(self).items() if count
        )


def find_changes(space: Space, dataset: Dataset) -> DatasetChanges:
    """Compare `dataset` with the labels that `space` was trained on. Test photos are ignored.

    Example:
        >>> from engine import load_dataset, train
        >>> bool(find_changes(train("demo"), load_dataset("demo")))
        False
    """
    old = space.label_snapshot or _infer_snapshot(space, dataset)
    new = LabelSnapshot.from_dataset(_restore_former_names(dataset, old))
    (old_keywords, old_masks), (new_keywords, new_masks) = _index_checksums(old), _index_checksums(new)
    shared_ids = old_keywords.keys() & new_keywords.keys()
    added_ids, removed_ids = new_keywords.keys() - shared_ids, old_keywords.keys() - shared_ids
    if not space.method.is_calibrated:  # The paper's rule ignores masks, and photos without keywords.
        new_masks = old_masks
        added_ids = {photo_id for photo_id in added_ids if any(new_keywords[photo_id])}
        removed_ids = {photo_id for photo_id in removed_ids if any(old_keywords[photo_id])}
    old_descriptions, new_descriptions = (_get_descriptions(space, snapshot) for snapshot in (old, new))
    old_words, new_words = {*old.keywords, *old_descriptions}, {*new.keywords, *new_descriptions}
    return DatasetChanges(
        sum(old_keywords[photo_id] != new_keywords[photo_id] for photo_id in shared_ids),
        sum(old_masks[photo_id] != new_masks[photo_id] for photo_id in shared_ids),
        len(added_ids),
        len(removed_ids),
        len(new_words - old_words),
        len(old_words - new_words),
        sum(
            old_descriptions.get(word, "") != new_descriptions.get(word, "") for word in old_words & new_words
        ),
    )


def find_unlisted_words(space: Space, dataset: Dataset, excluded_words: Iterable[str] = ()) -> list[str]:
    """List the zero-shot entries that `space` got from `train(words=...)`, which retraining must pass again.

    Omits `excluded_words`, and the words that `dataset` lists now or listed at training.
    """
    if not space.method.supports_zero_shot:
        return []
    snapshot = space.label_snapshot or _infer_snapshot(space, dataset)
    listed_words = parse_word_descriptions((*snapshot.words, *dataset.words), snapshot.keywords)
    renamed_words = (dataset.renamed_words.get(normalize_word(word), word) for word in listed_words)
    omitted_keys = set(map(normalize_word, (*renamed_words, *excluded_words, *dataset.leave_out)))
    descriptions = space.rule.get_word_descriptions(space.vocabulary)
    return [
        ": ".join(filter(None, (word, description)))
        for word, description, count in zip(space.vocabulary, descriptions, space.example_counts, strict=True)
        if (description or not count) and normalize_word(word) not in omitted_keys
    ]


def mark_as_trained_on(space: Space, dataset: Dataset) -> Space:
    """Copy `space` with the current labels of `dataset` as the baseline of `find_changes`."""
    return replace(space, label_snapshot=LabelSnapshot.from_dataset(dataset))


def adopt_space(space: Space, dataset: Dataset) -> Space:
    """Copy a space of unknown origin, such as a file that the user opened, with a baseline for `dataset`."""
    if space.label_snapshot and _has_training_photos(space, dataset):
        return space
    return replace(space, label_snapshot=_infer_snapshot(space, dataset))


def _restore_former_names(dataset: Dataset, snapshot: LabelSnapshot) -> Dataset:
    """Reverse the renames since `snapshot`, which need no training. A merge remains a change."""
    new_keys = {key: normalize_word(dataset.renamed_words.get(key, key)) for key in snapshot.keywords}
    counts = Counter(new_keys.values())
    former_keys = {new: old for old, new in new_keys.items() if new != old and counts[new] == 1}
    if not former_keys:
        return dataset

    def restore_words(words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(former_keys.get(normalize_word(word), word) for word in words)

    def restore_photo(photo: Photo) -> Photo:
        words = photo.edits.named_words
        edits = photo.edits.replace_words(dict(zip(words, restore_words(words), strict=True)))
        return replace(
            photo, keywords=restore_words(photo.keywords), rejected=restore_words(photo.rejected), edits=edits
        )

    return replace(dataset, photos=tuple(map(restore_photo, dataset.photos)))


def _has_training_photos(space: Space, dataset: Dataset) -> bool:
    digests = space.training_index.digests
    present_digests = {photo.digest for photo in dataset.photos}.intersection(digests)
    return len(present_digests) >= _MIN_PRESENT_FRACTION * len(digests)


def _infer_snapshot(space: Space, dataset: Dataset) -> LabelSnapshot:
    """Take the labels of `dataset`, except where the training photos and vocabulary of `space` differ."""
    snapshot = LabelSnapshot.from_dataset(dataset)
    inputs = TrainingInputs.from_dataset(dataset, space.method)
    is_current = space.training_key == compute_training_key(inputs, space.method, DEFAULT_CONFIG)
    if is_current or not _has_training_photos(space, dataset):
        return snapshot
    vocabulary, index = [normalize_word(word) for word in space.vocabulary], space.training_index
    trained_keywords = {
        digest: {vocabulary[word_index] for word_index in index.keywords.get_photo_words(row)}
        for row, digest in enumerate(index.digests)
    }
    known_words = set(vocabulary)
    # With `use_masks`, training added the classes of a photo's mask to its keywords.
    is_unchanged = set.issubset if space.mask_adapter and space.mask_adapter.has_ground_truth else set.__eq__
    changed_ids = [
        compute_photo_id(photo.digest)
        for photo in dataset.photos
        if not is_unchanged(
            known_words.intersection(map(normalize_word, photo.keywords)),
            trained_keywords.get(photo.digest, set()),
        )
    ]
    checksums = snapshot.checksums.copy()
    checksums[np.isin(checksums[:, 0], changed_ids), 1] = _UNKNOWN_CHECKSUM
    removed_digests = trained_keywords.keys() - {photo.digest for photo in dataset.photos}
    removed_rows = [(compute_photo_id(digest), _UNKNOWN_CHECKSUM, 0) for digest in sorted(removed_digests)]
    # Training leaves uninformative keywords out of the vocabulary, and names them in a note.
    known_words.update(normalize_word(word) for note in space.notes for word in note.words)
    return LabelSnapshot(
        np.concatenate([checksums, np.array(removed_rows, np.int64).reshape(-1, 3)]),
        tuple(word for word in snapshot.keywords if word in known_words),
        tuple(entry for entry in snapshot.words if normalize_word(entry.partition(":")[0]) in known_words),
    )


def _index_checksums(snapshot: LabelSnapshot) -> tuple[dict[int, set[int]], dict[int, set[int]]]:
    """Return the keyword checksums and the mask checksums by photo id. Copies of a photo share an id."""
    keyword_checksums, mask_checksums = defaultdict(set), defaultdict(set)
    for photo_id, keyword_checksum, mask_checksum in snapshot.checksums.tolist():
        keyword_checksums[photo_id].add(keyword_checksum)
        mask_checksums[photo_id].add(mask_checksum)
    return keyword_checksums, mask_checksums


def _get_descriptions(space: Space, snapshot: LabelSnapshot) -> dict[str, str]:
    entries = snapshot.words if space.method.supports_zero_shot else ()
    descriptions = parse_word_descriptions(entries, snapshot.keywords)
    return {normalize_word(word): description for word, description in descriptions.items()}
