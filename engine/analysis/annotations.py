"""A lazy sequence of the annotations of many photos."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, overload

from engine.inference.annotation import Annotation, PredictedWord, SegmentLabel
from engine.inference.edit_overlay import list_edited_words
from engine.inference.photo_prediction import PhotoPrediction
from engine.inference.refiner import Refiner
from engine.inference.space import Space
from engine.regions.extractor import Extractor, PackedRegions
from engine.types.dataset import Dataset, Photo, SkippedFile
from engine.utils.errors import PhotoError, Progress

_BATCH_SIZE = 128


class WordsAndLabels(NamedTuple):
    """An annotation without its maps and scores, which are too large to keep for a whole collection."""

    photo: Photo
    words: tuple[PredictedWord, ...]
    labels: tuple[SegmentLabel, ...]


class Annotations(Sequence[Annotation]):
    """Compute annotations on access, one batch at a time, to bound the memory of a large dataset."""

    def __init__(
        self,
        space: Space,
        extractor: Extractor,
        top: int | None,
        packed_regions: list[tuple[Photo, PackedRegions | None]],
        skipped: list[SkippedFile],
        known_words: bool,
        classes: tuple[str, ...],
        dataset: Dataset,
        refiner: Refiner | None,
    ) -> None:
        self._space, self._extractor, self._top, self._packed_regions = space, extractor, top, packed_regions
        self.photos = [photo for photo, _ in packed_regions]
        self.skipped, self._known_words = skipped, known_words
        self.jobs = extractor.jobs
        self.classes = classes  # Class names whose indices exported label maps preserve.
        self._dataset, self._refiner = dataset, refiner
        self._cached_batch: tuple[int, list[PhotoPrediction]] = -1, []
        self._summaries: dict[int, WordsAndLabels] = {}

    @property
    def edited_words(self) -> tuple[str, ...]:
        """The words of the whole dataset's edits, so that every subset of it numbers its classes alike."""
        return list_edited_words(self._dataset.photos)

    def __len__(self) -> int:
        return len(self._packed_regions)

    @overload
    def __getitem__(self, index: int) -> Annotation: ...
    @overload
    def __getitem__(self, index: slice) -> "Annotations": ...
    def __getitem__(self, index: int | slice) -> "Annotation | Annotations":
        if isinstance(index, slice):
            arguments = self._top, self._packed_regions[index], self.skipped, self._known_words, self.classes
            return Annotations(self._space, self._extractor, *arguments, self._dataset, self._refiner)
        index = range(len(self))[index]
        annotation = self.get_prediction(index).annotate(self._space.threshold, self._top, self._known_words)
        self._summaries[index] = WordsAndLabels(annotation.photo, annotation.words, annotation.labels)
        return annotation

    def get_prediction(self, index: int) -> PhotoPrediction:
        batch_index, offset = divmod(index, _BATCH_SIZE)
        cached_batch_index, predictions = self._cached_batch
        if batch_index != cached_batch_index:
            start = batch_index * _BATCH_SIZE
            batch = self._packed_regions[start : start + _BATCH_SIZE]
            photos = [photo for photo, _ in batch]
            regions = [
                packed.unpack_regions() if packed else self._extractor.regions(photo)
                for photo, packed in batch
            ]
            predictions = [
                replace(prediction, countable_words=self._dataset.countable_words, refiner=self._refiner)
                for prediction in self._space.predict_photos(photos, regions)
            ]
            self._cached_batch = batch_index, predictions
        return predictions[offset]

    def refine_drafts(self, progress: Progress) -> None:
        """Fill the cache with the refined drafts, on all cores. An unreadable photo moves to `skipped`."""
        if not self._refiner:
            return
        self._refiner.prepare_networks(progress)
        errors = {}
        for index, (annotation, error) in enumerate(self._refiner.map_in_parallel(_refine_draft, self)):
            progress("Refining outlines", index, len(self))
            if error:
                errors[index] = SkippedFile(annotation.photo.path, str(error))
        if errors:
            self._packed_regions = [
                entry for index, entry in enumerate(self._packed_regions) if index not in errors
            ]
            self.photos = [photo for photo, _ in self._packed_regions]
            self.skipped = [*self.skipped, *errors.values()]
            self._cached_batch, self._summaries = (-1, []), {}

    def collect_words_and_labels(self, progress: Progress) -> list[WordsAndLabels]:
        """Return every photo's words and labels, reusing those of annotations that were already accessed."""
        for index in range(len(self)):
            if index not in self._summaries:
                progress("Annotating photos", index, len(self))
                self.__getitem__(index)
        return [self._summaries[index] for index in range(len(self))]


def _refine_draft(annotation: Annotation) -> PhotoError | None:
    try:
        if not annotation.photo.edits.is_finished:
            annotation.compute_refined_map()
    except PhotoError as error:
        return error
    return None
