"""`Study`: a dataset paired with a space, the entry point of the window, the commands and notebooks."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from engine.analysis.annotations import Annotations
from engine.analysis.dataset_predictions import DatasetPredictions
from engine.analysis.mask_scoring import compute_region_sweep
from engine.analysis.region_sweep import RegionSweep
from engine.analysis.result_cache import get_or_compute
from engine.analysis.scored_photos import find_negative_photos, get_content_sort_key, revert_test_review
from engine.datasets.finished_masks import add_finished_masks
from engine.datasets.ground_truth import GroundTruth, get_class_names, load_ground_truth
from engine.datasets.load import load_photos, resolve_dataset
from engine.inference.evidence import Evidence
from engine.inference.photo_prediction import PhotoPrediction
from engine.inference.refiner import create_refiner
from engine.inference.renaming import apply_renames, revert_renames
from engine.inference.space import Space
from engine.inference.space_file import load_space
from engine.models.predictions import Predictions
from engine.models.threshold_curves import ThresholdCurves, compute_threshold_curves
from engine.regions.extractor import PackedRegions
from engine.regions.features import extract_features
from engine.training.inputs import build_training_set
from engine.training.mask_adaptation import adapt_to_masks
from engine.training.mask_keywords import add_mask_keywords
from engine.training.train import fit_approaches
from engine.training.training_key import serialize_labels
from engine.types.dataset import Dataset, Photo, SkippedFile
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.runtime import RuntimeOptions
from engine.types.vocabulary import find_unverified_words, index_vocabulary, normalize_word, respell_keywords
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError, Progress, RegionlensError, ignore_progress
from engine.utils.validation import check_count, check_type, make_argument_error, parse_list

_MAX_REGIONS_IN_MEMORY = 5000  # Photos; about 250 MB. Further photos' regions are read again from the cache.


class Study:
    """A dataset paired with a space, which provides annotations and their metrics.

    Args:
        dataset: A `Dataset`, or what `load_dataset` takes: a directory, a manifest or "demo".
        space: A `Space`, or the path of a saved one. `study.space` has the dataset's renamed words.
        refine: Take the label maps' outlines from SAM 2.1.
        cache: The cache for regions and results. By default, the user's cache.
        jobs: The number of worker processes. By default, one for each core.
        weights: A directory with the network's weights, used instead of a download.
        runtime: Defaults for `cache`, `jobs` and `weights`, as one object.

    Example:
        >>> from engine import train
        >>> study = Study("demo", train("demo"))
        >>> len(study.annotations(study.dataset.test[:2]))
        2
    """

    def __init__(
        self,
        dataset: Dataset | Path | str,
        space: Space | Path | str,
        *,
        refine: bool = False,
        cache: Cache | None = None,
        jobs: int | None = None,
        weights: Path | None = None,
        runtime: RuntimeOptions | None = None,
    ) -> None:
        space = load_space(space) if isinstance(space, Path | str) else space
        check_type("space", space, Space)
        runtime = RuntimeOptions.from_arguments(runtime, cache, jobs, weights)
        dataset = resolve_dataset(dataset, runtime)
        self.space = space = apply_renames(space, dataset)
        self.dataset = respell_keywords(space.label_vocabulary, dataset)
        self._external_training_photos: dict[
            str, Photo
        ] = {}  # Training photos outside the dataset, by digest.
        self.pinned_photos: Sequence[Photo] | None = None  # See `with_pinned_photos`.
        self.extractor = space.create_extractor(runtime)
        self.refiner = create_refiner(refine, runtime)

    def with_dataset(self, dataset: Dataset) -> "Study":
        """Return a study of `dataset` with the same space and the same training photo locations."""
        renamed_words = self.dataset.renamed_words
        is_current = dataset.renamed_words == renamed_words
        if is_current:
            return self.with_space(self.space, dataset)
        study = self.with_space(revert_renames(self.space, renamed_words), dataset)
        study.pinned_photos = None  # Their edits have the former words.
        return study

    def with_space(self, space: Space, dataset: Dataset | None = None) -> "Study":
        """Return a study with `space`, on `dataset` or by default on the same photos."""
        study = Study(
            dataset or self.dataset, space, refine=bool(self.refiner), runtime=self.extractor.runtime
        )
        study._external_training_photos = self._external_training_photos
        study.pinned_photos = self.pinned_photos
        return study

    def with_pinned_photos(self, photos: Sequence[Photo] | None) -> "Study":
        """Return a study that learns from the edits of `photos`, an earlier state of the dataset's photos.

        Each photo still shows its current edits. None returns to learning from those.
        """
        study = self.with_space(self.space)
        study.pinned_photos = photos
        return study

    def with_refinement(self, refine: bool) -> "Study":
        """Return this study with refinement on or off, keeping what it has learned from masks."""
        if refine == bool(self.refiner):
            return self
        study = copy(self)
        study.refiner = create_refiner(refine, self.extractor.runtime)
        vars(study).pop("_without_test_review", None)
        return study

    def with_weights(self, weights: Path | None) -> "Study":
        runtime = replace(self.extractor.runtime, weights=weights)
        study = Study(self.dataset, self.space, refine=bool(self.refiner), runtime=runtime)
        study._external_training_photos = self._external_training_photos
        study.pinned_photos = self.pinned_photos
        return study

    @cached_property
    def taught_space(self) -> Space:
        """`space` adapted to the dataset's edits. The study's predictions use this space."""
        return adapt_to_masks(self.space, self.pinned_photos or self.dataset.photos, self.extractor)

    def prepare_for_scoring(self, split: str) -> "Study":
        """Return the study to score `split` with: for "test", one without any review of test photos."""
        return (self._without_test_review or self) if self._resolve_split(split) == "test" else self

    @cached_property
    def _without_test_review(self) -> "Study | None":
        dataset = revert_test_review(self.dataset)
        return None if dataset is self.dataset else self.with_dataset(dataset)

    def place(self, photo: Photo) -> PhotoPrediction:
        """Predict one photo. The result can be annotated at any threshold and queried for evidence."""
        check_type("photo", photo, Photo)
        prediction = self.taught_space.extract_and_predict(photo, self.extractor)
        return replace(prediction, countable_words=self.dataset.countable_words, refiner=self.refiner)

    def annotations(
        self,
        photos: Sequence[Photo] | None = None,
        threshold: float | None = None,
        top: int | None = None,
        progress: Progress = ignore_progress,
        *,
        known_words: bool = False,
    ) -> Annotations:
        """Return an `Annotation` for each usable photo; the others are listed in `.skipped`.

        Args:
            photos: By default, all of the dataset's.
            threshold: Overrides the space's threshold.
            top: Predict this many words per photo, regardless of the threshold.
            progress: Called with (stage, done, total).
            known_words: Restrict a keyworded photo's labels and maps to its keywords (pseudo-labels).
        """
        photos = self.dataset.photos if photos is None else parse_list("photos", photos, Photo)
        check_count("top", top)
        space = self.taught_space if threshold is None else self.taught_space.with_threshold(threshold)
        regions_by_index: dict[int, PackedRegions | None] = {}
        errors = {}
        for index, result in self.extractor.iterate_regions(photos, progress):
            if isinstance(result, PhotoError):
                errors[index] = SkippedFile(photos[index].path, str(result))
            else:
                regions_by_index[index] = result if len(regions_by_index) < _MAX_REGIONS_IN_MEMORY else None
        packed = [(photos[index], regions_by_index[index]) for index in sorted(regions_by_index)]
        skipped = [errors[index] for index in sorted(errors)]
        annotations = Annotations(
            space, self.extractor, top, packed, skipped, known_words, self.classes, self.dataset, self.refiner
        )
        annotations.refine_drafts(progress)
        return annotations

    @cached_property
    def splits(self) -> tuple[str, ...]:
        return ("validation", "test") if (self._without_test_review or self).dataset.test else ("validation",)

    def get_split_photos(self, split: str) -> list[Photo]:
        """List the photos that a split is scored on: keyworded ones, and those known to show nothing.

        A training photo counts as held out, since it is scored without its own keywords.
        """
        study, is_test = self.prepare_for_scoring(split), self._resolve_split(split) == "test"
        keyworded = study.dataset.test if is_test else study.dataset.training
        return keyworded + find_negative_photos(study.dataset, self.truth, is_test=is_test)

    def find_unverified_test_words(self, vocabulary: Sequence[str]) -> tuple[int, ...]:
        """Find the indices of the words on which the test photos' keywords are no evidence."""
        dataset = self.prepare_for_scoring("test").dataset
        return find_unverified_words(dataset.test, vocabulary, dataset.photos)

    def curves(self, split: str, progress: Progress = ignore_progress) -> dict[str, ThresholdCurves]:
        """Return each approach's metrics at every threshold, on the "validation" or the "test" split.

        For the test split, the single-level approaches are first trained on this dataset.
        """
        if self._resolve_split(split) == "validation":
            return self.space.validation
        approach_names = self.space.method.approaches
        keywords, predictions = self.predict_test_split(progress)
        return {
            name: compute_threshold_curves(
                predicted,
                KeywordMatrix.from_keywords(keywords, vocabulary),
                vocabulary,
                self.find_unverified_test_words(vocabulary),
            )
            for name, (vocabulary, predicted) in zip(approach_names, predictions, strict=False)
        }

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names whose indices label maps preserve: this dataset's, else the training dataset's."""
        class_names, word_indices = get_class_names(self.dataset), index_vocabulary(self.space.vocabulary)
        return (
            class_names
            if any(normalize_word(name) in word_indices for name in class_names)
            else self.space.classes
        )

    @cached_property
    def truth(self) -> GroundTruth | None:
        """The dataset's masks and its finished photos outside the test split, if it has any."""
        return add_finished_masks(load_ground_truth(self.dataset), self.dataset)

    def region_sweep(self, split: str, progress: Progress = ignore_progress) -> RegionSweep | None:
        """Compute mIoU, per-class IoU and confusion at every threshold. None if the split has no masks."""
        split = self._resolve_split(split)
        return compute_region_sweep(self, self.truth, split, progress) if self.truth else None

    def predict_dataset(
        self, progress: Progress = ignore_progress, among: Sequence[int] | None = None
    ) -> DatasetPredictions:
        """Predict words at every threshold, for all photos or only for the photo indices `among`."""
        photos = self.dataset.photos
        if among is None:
            _, predictions = self.predict_words(photos, progress)
        else:
            _, (_, predictions) = self._compute_predictions([photos[index] for index in among], progress)
            predictions.words["photo"] = np.array(among, int)[predictions.words["photo"]]
        return DatasetPredictions(
            photos, self.space.vocabulary, self.space.method.levels, predictions, self.space.unverified_words
        )

    def predict_words(
        self, photos: Sequence[Photo], progress: Progress = ignore_progress
    ) -> tuple[np.ndarray, Predictions]:
        """Return the indices of the usable `photos` and their predictions, rejected words included."""
        usable_indices, predictions = get_or_compute(
            self.space,
            self.extractor,
            "predictions",
            photos,
            [],
            lambda: self._compute_predictions(photos, progress),
        )
        return usable_indices, self._apply_word_thresholds(predictions, self.space.vocabulary)

    def _apply_word_thresholds(self, predictions: Predictions, vocabulary: tuple[str, ...]) -> Predictions:
        """Replace the word thresholds of cached `predictions`, whose cache key does not cover them."""
        return predictions.with_word_thresholds(self.space.word_thresholds, vocabulary)

    def _compute_predictions(self, photos: Sequence[Photo], progress: Progress) -> tuple[list[Photo], Any]:
        usable_indices, features = extract_features(photos, self.extractor, progress)
        usable_photos = [photos[index] for index in usable_indices]
        predictions = self.space.predict_words(usable_photos, features, progress)
        predictions.words["photo"] = usable_indices[predictions.words["photo"]]
        return usable_photos, (usable_indices, predictions)

    def iterate_approach_spaces(self, progress: Progress = ignore_progress) -> Iterator[Space]:
        """Yield `taught_space`, then each single-level space, trained on this dataset, at its threshold."""
        yield self.taught_space
        if self.dataset.training and len(self.space.method.levels) > 1:
            adapter, dataset = self.space.mask_adapter, self.dataset
            if truth := self.truth if adapter and adapter.has_ground_truth else None:
                dataset = add_mask_keywords(dataset, truth, lambda photo: photo.split != "test", progress)
            training_set = build_training_set(dataset, self.space.method, self.extractor, progress)
            spaces = fit_approaches(training_set, self.space.method, progress)
            # The approaches of one training share a patch classifier, and so a mask adapter.
            adapter = adapt_to_masks(
                next(spaces), dataset.photos, self.extractor, truth, progress
            ).mask_adapter
            for level_space in spaces:
                level_space = level_space.replace_word_thresholds(self.space.word_thresholds)
                yield replace(level_space, mask_adapter=adapter, threshold=self.space.threshold)

    def find_training_photo(self, evidence: Evidence) -> Photo | None:
        photo = self._external_training_photos.get(evidence.digest) or self._photos_by_digest.get(
            evidence.digest
        )
        return photo if photo and photo.path.is_file() else None

    def find_training_photos(self, folder: Path, progress: Progress = ignore_progress) -> int:
        """Search `folder` for the training photos, record their locations and return how many were found."""
        training_digests = set(self.space.training_index.digests)
        encoding = self.dataset.origin.options.encoding
        candidates = load_photos(
            [folder], cache=self.extractor.cache, progress=progress, encoding=encoding
        ).photos
        training_photos = {photo.digest: photo for photo in candidates if photo.digest in training_digests}
        self._external_training_photos.update(training_photos)
        return len(training_photos)

    @cached_property
    def _photos_by_digest(self) -> dict[str, Photo]:
        return {photo.digest: photo for photo in reversed(self.dataset.photos)}

    def _resolve_split(self, split: str) -> str:
        name = {"val": "validation"}.get(split, split) if isinstance(split, str) else split
        if name not in ("validation", "test"):
            raise make_argument_error("split", split, '"validation" or "test"')
        if name not in self.splits:
            raise RegionlensError('This dataset has no keyworded test photos. Use the "validation" split.')
        return name

    def predict_test_split(self, progress: Progress) -> tuple[Sequence[Sequence[str]], Sequence[Any]]:
        """Return the usable test photos' keywords, and each approach's (vocabulary, predictions)."""
        study, test_photos = (
            self.prepare_for_scoring("test"),
            sorted(self.get_split_photos("test"), key=get_content_sort_key),
        )

        def predict_approaches() -> tuple[list[Photo], Any]:
            usable_indices, features = extract_features(test_photos, self.extractor, progress)
            if not len(usable_indices):
                raise RegionlensError("None of the test photos could be read.")
            usable_photos, spaces = (
                [test_photos[i] for i in usable_indices],
                study.iterate_approach_spaces(progress),
            )
            approach_predictions = [
                (space.vocabulary, space.predict_words(usable_photos, features, progress)) for space in spaces
            ]
            return usable_photos, ([photo.keywords for photo in usable_photos], approach_predictions)

        keywords, approaches = get_or_compute(
            self.space,
            self.extractor,
            "test",
            test_photos,
            study.serialize_dataset_labels(),
            predict_approaches,
        )
        return keywords, [
            (vocabulary, self._apply_word_thresholds(predictions, vocabulary))
            for vocabulary, predictions in approaches
        ]

    def serialize_dataset_labels(self) -> list[Any]:
        """Serialize the dataset's splits, keywords and review, for use in cache keys."""
        return [
            (photo.split, *serialize_labels(photo))
            for photo in self.dataset.photos
            if photo.keywords or photo.rejected or photo.edits
        ]
