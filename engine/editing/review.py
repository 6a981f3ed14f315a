"""The user's review actions on keywords and masks."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from engine.datasets.load import resolve_dataset
from engine.editing.coverage import mark_covered_instances
from engine.editing.operations import finish_photo
from engine.editing.region_input import MaskSource, PromptSegmenter, read_mask_pixels
from engine.inference.annotation import Annotation
from engine.io.tags import SUGGESTION_SUFFIX, is_suggestion
from engine.review.edit_records import parse_edit, serialize_edit
from engine.review.point_masks import LabeledPoint, remove_conflicts
from engine.review.renaming import RenamePlan
from engine.review.schema import (
    CAUSE_MASK,
    CAUSE_RENAME,
    COUNTABLE,
    EDIT,
    FULLY_KEYWORDED,
    NOT_FULLY_KEYWORDED,
    RENAME_MASKS,
    RENAME_WORD,
    UNCOUNTABLE,
)
from engine.review.writer import ReviewWriter
from engine.types.dataset import Dataset, Photo, normalize_pixel
from engine.types.edits import MaskEdit, new_instance_id
from engine.types.mask import Mask
from engine.types.runtime import RuntimeOptions
from engine.types.vocabulary import clean_word, normalize_word
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.validation import ArgumentError, check_type, make_argument_error, parse_list

Photos = Iterable[Photo] | Photo
Pixel = tuple[float, float]
PixelBox = tuple[float, float, float, float]


class Review(ReviewWriter):
    """A dataset's review decisions. Each action is one undo step, and is on disk when its call returns.

    Decisions made with another directory open also apply, and are undone there. The latest takes precedence.
    A keyword that is added to or removed from a photo's files after a decision overrules it.

    Example:
        >>> review = Review.open(dataset)
        >>> review.accept(dataset.photos[:1], "heron", at=(120, 80))
        >>> dataset = review.apply(dataset)
    """

    def __init__(
        self, dataset: Dataset, weights: Path | str | None = None, progress: Progress = ignore_progress
    ) -> None:
        super().__init__(dataset)
        self._segmenter = PromptSegmenter(
            RuntimeOptions.from_arguments(cache=dataset.cache, weights=weights), progress
        )
        self._pending_points: dict[
            Path, list[tuple[LabeledPoint, Mask]]
        ] = {}  # Of the current step, by photo.

    @classmethod
    def open(
        cls,
        dataset: Dataset | Path | str,
        *,
        weights: Path | str | None = None,
        progress: Progress = ignore_progress,
    ) -> "Review":
        """Open the review of a `Dataset`, or of any source that `load_dataset` accepts.

        Args:
            weights: A directory with the SAM 2.1 weights. By default, the first `at` or `box` downloads them.
            progress: Called with (stage, done, total) during that download.
        """
        return cls(resolve_dataset(dataset), weights, progress)

    def apply(self, dataset: Dataset | Path | str) -> Dataset:
        """Apply the current decisions to a `Dataset` or a path, replacing any that were applied before."""
        return super().apply(resolve_dataset(dataset))

    def accept(
        self,
        photos: Photos,
        word: str,
        at: Pixel | None = None,
        *,
        box: PixelBox | None = None,
        mask: MaskSource | None = None,
    ) -> None:
        """Make the word a keyword of these photos. With a region, also store its mask as a new instance.

        Coordinates are pixels of the upright photo. SAM 2.1 turns `at` and `box` into a mask. If its weights
        are unavailable, the segment at `at` or the whole `box` is stored, with a warning.

        Args:
            at: A pixel (x, y) on the object.
            box: (left, top, right, bottom) around the object; right and bottom are exclusive.
            mask: An image file, a PIL image or an array of the photo's size, whose nonzero pixels are stored.
        """
        self._decide_word("accept", photos, _validate_word(word), at, box, mask)

    def reject(
        self,
        photos: Photos,
        word: str,
        at: Pixel | None = None,
        *,
        box: PixelBox | None = None,
        mask: MaskSource | None = None,
    ) -> None:
        """Record that these photos do not show the word, even if it is one of their keywords.

        With a region, as for `accept`, only that region loses the word. Without one, stored masks stay.
        """
        self._decide_word("reject", photos, _validate_word(word), at, box, mask)

    def no_word(
        self,
        photos: Photos,
        at: Pixel | None = None,
        *,
        box: PixelBox | None = None,
        mask: MaskSource | None = None,
    ) -> None:
        """Record that no word belongs in a region, given as for `accept`."""
        if at is None and box is None and mask is None:
            raise ArgumentError("`no_word` requires `at`, `box` or `mask`.")
        self._decide_word("accept", photos, None, at, box, mask)

    def record_edits(self, photo: Photo, edits: Sequence[MaskEdit]) -> None:
        """Store mask edits of one photo. Each painted word is a keyword while it has a mask."""
        check_type("photo", photo, Photo)
        records, painted_words = [], {}
        edits = list(edits)
        for edit in edits:
            check_type("edits", edit, MaskEdit)
        for edit in mark_covered_instances(photo, edits):
            word = edit.word and _validate_word(edit.word)
            records.append(serialize_edit(edit._replace(word=word and self._split_keyword_path(word)[-1])))
            try:
                parse_edit(records[-1])
            except ValueError as error:
                raise RegionlensError(f"Cannot store an edit of {photo.name}. {error}") from None
            if word and edit.action != "exclude":
                painted_words[normalize_word(word)] = word
        with self.together():
            for word in painted_words.values():
                self._record_decision("accept", [photo], word, CAUSE_MASK)
            if records:
                self._record_photo_event(EDIT, [photo], {"edits": records})

    def finish(self, annotations: Iterable[Annotation] | Annotation) -> None:
        """Store each photo's whole current label map and its instances, so that no model changes them."""
        if isinstance(annotations, str) or not isinstance(annotations, Iterable | Annotation):
            raise make_argument_error("annotations", annotations, "an Annotation, or several")
        with self.together():
            for annotation in [annotations] if isinstance(annotations, Annotation) else annotations:
                check_type("annotations", annotation, Annotation)
                self.record_edits(annotation.photo, finish_photo(annotation))

    def reset_edits(self, photos: Photos) -> None:
        """Discard the mask edits of these photos, so that the model's draft shows again."""
        records = [serialize_edit(MaskEdit("reset"))]
        self._record_photo_event(EDIT, parse_list("photos", photos, Photo), {"edits": records})

    def mark_fully_keyworded(self, photos: Photos, is_fully_keyworded: bool = True) -> None:
        """Record that these photos show no word besides their keywords, or clear that mark."""
        action = FULLY_KEYWORDED if is_fully_keyworded else NOT_FULLY_KEYWORDED
        self._record_decision(action, parse_list("photos", photos, Photo), "")

    def leave_out(self, word: str) -> None:
        """Exclude `word` from training."""
        self._record_word_event("leave out", _validate_word(word))

    def bring_back(self, word: str) -> None:
        """Reverse `leave_out` for `word`."""
        self._record_word_event("bring back", _validate_word(word))

    def set_words(self, words: Iterable[str]) -> None:
        """Set the words that `semantic` learns zero-shot. Each may be "word: description"."""
        new_words, old_words = dict.fromkeys(map(_validate_word, parse_list("words", words, str))), self.words
        with self.together():
            for word in old_words:
                if word not in new_words:
                    self._record_word_event("drop word", word)
            for word in new_words:
                if word not in old_words:
                    self._record_word_event("add word", word)

    def set_countable(self, word: str, is_countable: bool) -> None:
        """Set whether `word` has separate instances, such as `cow`, or is one region, such as `sky`."""
        self._record_word_event(COUNTABLE if is_countable else UNCOUNTABLE, _validate_word(word))

    def rename_word(self, old: str, new: str) -> None:
        """Rename a word in all keywords, masks and decisions. If `new` exists, the two are merged."""
        old, new_path = _validate_word(old), _validate_word(new)
        new = self._split_keyword_path(new_path)[-1]
        old_key, new_key = normalize_word(old), normalize_word(new)
        if new == new_path and new_key not in self._parent_paths:  # It stays where it is in the keyword tree.
            new_path = "|".join((*self._parent_paths.get(old_key, ()), new))
        with self.together():
            plan = RenamePlan.from_states(self._replay_photos({old_key, new_key}), old_key, new_key)
            zero_shot_words = tuple(
                (new if normalize_word(word) == old_key else word) + separator + description
                for word, separator, description in (entry.partition(":") for entry in self.words)
            )
            if not (plan.decided_photos or plan.masked_photos or zero_shot_words != self.words):
                raise RegionlensError(f"Cannot rename {old!r}: no photo has that word.")
            self._record_word_event(RENAME_WORD, old, to=new)
            self.set_words(zero_shot_words)
            if old_key == new_key:
                return
            # The old word is removed last, so that a torn write loses no keyword.
            for cause, photos in plan.keyworded_photos.items():
                self._record_decision("accept", photos, new_path, cause)
            self._record_decision("reject", plan.rejected_photos, new)
            self._record_photo_event(RENAME_MASKS, plan.masked_photos, {"from": old, "to": new})
            self._record_decision("reject", plan.decided_photos, old, CAUSE_RENAME)
            countable_words = self._get_countable_words()
            if old_key in countable_words and new_key not in countable_words:
                self.set_countable(new, countable_words[old_key])
            if old_key in map(normalize_word, self.left_out) and not plan.is_merge:
                self.bring_back(old)
                self.leave_out(new)

    def _decide_word(
        self,
        action: str,
        photos: Photos,
        word: str | None,
        at: Pixel | None,
        box: PixelBox | None,
        mask: MaskSource | None,
    ) -> None:
        selected_photos = parse_list("photos", photos, Photo)
        if word and at is None and box is None and mask is None:
            self._record_decision(action, selected_photos, word)
            return
        if mask is not None and not (at is None and box is None):
            raise ArgumentError("`mask` cannot be combined with `at` or `box`.")
        with self.together():
            if not self._pending_lines:
                self._pending_points.clear()
            for photo in selected_photos:
                pixels = (
                    self._segmenter.segment_object(photo, at, box)
                    if mask is None
                    else read_mask_pixels(mask, photo)
                )
                if at is None:
                    region = Mask.from_array(pixels)
                else:  # The points of one step all keep their labels, even if their masks overlap.
                    x, y = normalize_pixel(photo, at)
                    point = LabeledPoint(x, y, word and normalize_word(word), action == "accept")
                    earlier_masks = self._pending_points.setdefault(photo.path, [])
                    region = Mask.from_array(remove_conflicts(pixels, point, earlier_masks))
                    earlier_masks.append((point, region))
                edit = (
                    MaskEdit("paint", word, region, new_instance_id() if word else "")
                    if action == "accept"
                    else MaskEdit("exclude", word, region)
                )
                self.record_edits(photo, [edit])


def _validate_word(word: str) -> str:
    if not isinstance(word, str):
        raise make_argument_error("word", word, "text")
    if not clean_word(word).strip("| "):
        raise RegionlensError(f"`word` must not be empty; got {word!r}.")
    if is_suggestion(word):
        raise RegionlensError(
            f"`word` must not end with the suggestion suffix {SUGGESTION_SUFFIX!r}; got {word!r}."
        )
    return clean_word(word)
