"""Held-out evaluation: the paper's Table 2 and Figures 2 and 3, on photos unused in training and tuning."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from engine.analysis.scored_photos import find_negative_photos, get_content_sort_key, revert_test_review
from engine.datasets.ground_truth import GroundTruth, load_ground_truth
from engine.datasets.load import resolve_dataset
from engine.inference.refiner import Refiner, create_refiner
from engine.inference.space import Space
from engine.metrics.bootstrap import estimate_word_metrics
from engine.metrics.multilabel import compute_calibration_error, compute_word_metrics
from engine.metrics.segmentation import Confusion
from engine.models.diagnostics import Note
from engine.models.method import Method
from engine.models.threshold_curves import ThresholdCurves, compute_threshold_curves, merge_curves
from engine.models.threshold_tuning import check_target_precision
from engine.models.training_set import TrainingSet
from engine.regions.extractor import Extractor
from engine.regions.features import Features, extract_features
from engine.regions.regions import Regions
from engine.training.inputs import add_zero_shot_words, build_training_set
from engine.training.mask_adaptation import adapt_to_masks
from engine.training.mask_keywords import add_mask_keywords, require_ground_truth
from engine.training.train import fit_approaches
from engine.types.dataset import Dataset, Photo
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.runtime import RuntimeOptions
from engine.types.vocabulary import find_unverified_words
from engine.utils.cache import Cache
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.validation import check_threshold, check_type
from engine.visualization.messages import find_unsupported_metrics

_INTERVAL_METRICS = ("precision", "recall", "f1")


def evaluate(
    dataset: Dataset | Path | str,
    method: Method = Method(),  # noqa: B008 - frozen
    *,
    words: Iterable[str] = (),
    threshold: float | None = None,
    target_precision: float | None = None,
    use_masks: bool = False,
    refine: bool = False,
    cache: Cache | None = None,
    jobs: int | None = None,
    weights: Path | None = None,
    runtime: RuntimeOptions | None = None,
    progress: Progress = ignore_progress,
) -> dict[str, Any]:
    """Train and score every approach; docs/command-line.md describes the result.

    Without a test split, this cross-validates: spaces are trained and tuned on the other folds.
    With `refine`, label maps are scored with outlines from SAM 2.1. The other arguments are those of `train`.

    Example:
        >>> report = evaluate("demo", Method("classic", "paper"))
        >>> list(report["approaches"])
        ['Multi-Seg', '4-Seg', '6-Seg', '8-Seg']
    """
    check_type("method", method, Method)
    if threshold is not None:
        check_threshold(threshold)
    if target_precision is not None:
        check_target_precision(target_precision, method)
    runtime = RuntimeOptions.from_arguments(runtime, cache, jobs, weights)
    refiner = create_refiner(refine, runtime)
    dataset = add_zero_shot_words(
        revert_test_review(resolve_dataset(dataset, runtime, progress)), words, method
    )
    ground_truth = require_ground_truth(dataset, method) if use_masks else load_ground_truth(dataset)
    if use_masks and ground_truth:  # A test photo's own keywords stay its targets, if it has any.
        dataset = add_mask_keywords(
            dataset, ground_truth, lambda photo: photo.split != "test" or not photo.keywords, progress
        )
    extractor = Extractor(method.descriptor, method.levels, runtime=runtime)
    training_set = build_training_set(dataset, method, extractor, progress)
    results = {name: _ApproachResults(training_set.vocabulary) for name in method.approaches}
    keywords: list[set[str]] = []
    scored_photos: list[Photo] = []
    notes: tuple[Note, ...] = ()
    for fold_training_set, photos, features in _iterate_folds(
        dataset, training_set, ground_truth, extractor, progress
    ):
        known_words = {word for photo in fold_training_set.photos for word in photo.keywords}
        known_words.update(training_set.vocabulary if training_set.zero_shot_classifier else ())
        held_out_keywords = [known_words.intersection(photo.keywords) for photo in photos]
        targets = KeywordMatrix.from_keywords(held_out_keywords, training_set.vocabulary)
        spaces = fit_approaches(fold_training_set, method, progress)
        taught_photos = dataset.photos if dataset.test else fold_training_set.photos
        first_space = adapt_to_masks(
            next(spaces), taught_photos, extractor, ground_truth if use_masks else None, progress
        )
        approaches = []
        for name, space in zip(results, chain([first_space], spaces), strict=True):
            space = replace(space, mask_adapter=first_space.mask_adapter)  # They share a patch classifier.
            space = space if threshold is None else space.with_threshold(threshold)
            space = space if target_precision is None else space.with_target_precision(target_precision)
            notes = notes or space.notes
            results[name].add_words(space, photos, features, targets, len(keywords), progress)
            if ground_truth:
                approaches.append((space, results[name]))
        if ground_truth:
            _score_label_maps(approaches, photos, ground_truth, extractor, refiner, progress)
        keywords += held_out_keywords
        scored_photos += photos
    targets = KeywordMatrix.from_keywords(keywords, training_set.vocabulary)
    unseen_words = {word for photo in dataset.test for word in photo.keywords}.difference(
        training_set.vocabulary
    )
    # A fold's note about its own validation set size does not apply to the pooled metrics.
    notes = tuple(
        note
        for note in notes
        if note.kind == "uninformative" or not (dataset.test or note.kind == "estimates")
    )
    unverified_indices = find_unverified_words(scored_photos, training_set.vocabulary, dataset.photos)
    first_curves = next(iter(results.values())).merge_fold_curves(unverified_indices)
    return {
        "method": asdict(method),
        "split": "test" if dataset.test else "held-out",
        "training_photos": sum(bool(photo.keywords) for photo in training_set.photos),
        "scored_photos": len(targets),
        "scored_words": int(np.count_nonzero(targets.counts[first_curves.is_scored])),
        "unseen_words": sorted(unseen_words.difference(training_set.uninformative_words)),
        "notes": [asdict(note) for note in notes],
        "unsupported": find_unsupported_metrics(first_curves),
        "approaches": _summarize_approaches(
            results, targets, unverified_indices, is_calibrated=method.is_calibrated
        ),
    }


def _iterate_folds(
    dataset: Dataset,
    training_set: TrainingSet,
    ground_truth: GroundTruth | None,
    extractor: Extractor,
    progress: Progress,
) -> Iterator[tuple[TrainingSet, list[Photo], Features]]:
    """Yield (training set, held-out photos, their features) for the test split, or else for each fold."""
    negatives = find_negative_photos(dataset, ground_truth, is_test=bool(dataset.test))
    if dataset.test:
        test_photos = sorted(dataset.test + negatives, key=get_content_sort_key)
        usable_indices, features = extract_features(test_photos, extractor, progress)
        if not len(usable_indices):
            raise RegionlensError("None of the test photos could be read.")
        yield training_set, [test_photos[index] for index in usable_indices], features
        return
    if not (folds := training_set.split_folds()):
        raise RegionlensError("Evaluating needs two or more different keyworded photos, to hold some out.")
    negatives.sort(key=get_content_sort_key)
    stride = len(folds) if len(folds) > 1 else round(len(training_set.validation_indices) / len(folds[0]))
    for fold_index, fold in enumerate(folds):
        held_out = training_set.select_photos(fold)
        photos, features = list(held_out.photos), held_out.features
        if fold_negatives := negatives[fold_index::stride]:
            photos += fold_negatives
            usable_indices, features = extract_features(photos, extractor, progress)
            photos = [photos[index] for index in usable_indices]
        yield training_set.select_photos(training_set.exclude_groups(fold)), photos, features


@dataclass
class _ApproachResults:
    """One approach's results, accumulated over the folds."""

    vocabulary: tuple[str, ...]
    thresholds: list[float] = field(default_factory=list)
    fold_curves: list[ThresholdCurves] = field(default_factory=list)
    predicted: list[np.ndarray] = field(default_factory=list)
    top_five: list[np.ndarray] = field(default_factory=list)
    confusion: Confusion | None = None

    def add_words(
        self,
        space: Space,
        photos: list[Photo],
        features: Features,
        targets: KeywordMatrix,
        photo_offset: int,
        progress: Progress,
    ) -> None:
        predictions = space.predict_words(photos, features, progress)
        self.thresholds.append(space.threshold)
        self.fold_curves.append(compute_threshold_curves(predictions, targets, space.vocabulary))
        predicted, top_five = (
            predictions.get_words_at(space.threshold),
            space.predict_captions(photos, features, predictions),
        )
        for words, accumulated in ((predicted, self.predicted), (top_five, self.top_five)):
            accumulated.append(words.copy())
            accumulated[-1]["photo"] += photo_offset

    def merge_fold_curves(self, unverified_indices: tuple[int, ...]) -> ThresholdCurves:
        merged_curves = merge_curves(self.fold_curves, self.fold_curves[0].thresholds, self.vocabulary)
        return replace(merged_curves, unverified_indices=unverified_indices)

    def add_label_map(
        self, classes: tuple[str, ...], space: Space, mask: np.ndarray, draft: np.ndarray
    ) -> None:
        # Masks may teach each fold's space other words.
        photo_confusion = Confusion(classes, space.label_vocabulary)
        self.confusion = self.confusion or photo_confusion
        self.confusion.add_cells(photo_confusion.count_cells(mask, draft), 1)


def _score_label_maps(
    approaches: list[tuple[Space, _ApproachResults]],
    photos: list[Photo],
    ground_truth: GroundTruth,
    extractor: Extractor,
    refiner: Refiner | None,
    progress: Progress,
) -> None:
    """Score all approaches on one photo after another, so that refinement encodes each photo once."""
    photos = [photo for photo in photos if photo.name in ground_truth.mask_loaders]

    def compute_drafts(item: tuple[Photo, Regions]) -> list[np.ndarray]:
        # The photo's rejections and edits would leak ground truth into its prediction.
        photo, regions = replace(item[0], rejected=()), item[1]
        return [
            space.predict_photo(photo, regions.select_levels(space.method.levels))
            .with_refiner(refiner)
            .annotate(space.threshold)
            .get_draft((photo.width, photo.height))
            for space, _ in approaches
        ]

    items = ((photo, extractor.regions(photo)) for photo in photos)
    if refiner and photos:
        refiner.prepare_networks(progress)
        results = refiner.map_in_parallel(compute_drafts, items)
    else:
        results = ((item, compute_drafts(item)) for item in items)
    for photo_index, ((photo, _), drafts) in enumerate(results):
        progress("Scoring label maps", photo_index, len(photos))
        if (mask := ground_truth.load_mask(photo)) is not None:
            for (space, approach_results), draft in zip(approaches, drafts, strict=True):
                approach_results.add_label_map(ground_truth.classes, space, mask, draft)


def _summarize_approaches(
    results: dict[str, _ApproachResults],
    targets: KeywordMatrix,
    unverified_indices: tuple[int, ...],
    is_calibrated: bool,
) -> dict[str, Any]:
    summaries: dict[str, Any] = {}
    multi_seg_f1 = None
    for name, result in results.items():
        predicted, top_five = np.concatenate(result.predicted), np.concatenate(result.top_five)
        estimates = estimate_word_metrics(top_five, targets, unverified_indices)
        at_threshold = compute_word_metrics(predicted, targets, None, unverified_indices)
        merged_curves = result.merge_fold_curves(unverified_indices)
        summary = summaries[name] = {
            "threshold": float(np.median(result.thresholds)),
            **{key: estimate.value for key, estimate in estimates.items()},
            "intervals": {key: estimates[key].interval for key in _INTERVAL_METRICS},
            "at_threshold": {key: value.item() for key, value in at_threshold.items()},
        }
        if multi_seg_f1 is None:
            multi_seg_f1 = estimates["f1"]
        else:
            summary["intervals"]["multi_seg_lead"] = multi_seg_f1.subtract_paired(estimates["f1"]).interval
        if is_calibrated:
            predicted = predicted[merged_curves.is_scored[predicted["word"]]]
            is_correct = targets.has_entries(predicted["photo"], predicted["word"])
            summary["calibration_error"] = compute_calibration_error(predicted["score"], is_correct)
            summary["average_precision"] = merged_curves.average_precisions
            summary["mean_average_precision"] = merged_curves.mean_average_precision
        if result.confusion:
            summary["label_maps"] = result.confusion.compute_metrics()
        curves = {key: curve.tolist() for key, curve in merged_curves.metrics.items()}
        summary["curves"] = {"thresholds": merged_curves.thresholds.tolist(), **curves}
    return summaries
