"""Paired comparison of two spaces on the same held-out photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from engine.analysis.region_sweep import RegionSweep
from engine.analysis.scored_photos import get_content_sort_key
from engine.analysis.study import Study
from engine.metrics.bootstrap import estimate_word_metrics
from engine.metrics.multilabel import compute_dice
from engine.models.method import Method
from engine.models.predictions import Predictions, find_nearest_step
from engine.models.threshold_curves import ThresholdCurves, compute_threshold_curves
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.vocabulary import (
    find_unverified_words,
    has_complete_keywords,
    index_vocabulary,
    normalize_word,
)
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.validation import ArgumentError, check_type
from engine.visualization.messages import find_unsupported_metrics

ThresholdPair = tuple[float, float]
COMPARED_MEASURES = ("precision", "recall", "f1", "micro_f1")


class PhotoDifference(NamedTuple):
    photo: int  # An index into the dataset's photos.
    first: float  # Pixel accuracy, or without masks the F1 of the photo's words.
    second: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`. Each pair is ordered (first space, second space)."""

    names: tuple[str, str]
    methods: tuple[Method, Method]
    thresholds: ThresholdPair  # The default of the methods that take thresholds.
    split: str
    photos: np.ndarray  # Indices into the dataset's photos.
    vocabulary: tuple[str, ...]  # The intersection of both vocabularies; only these are scored.
    keywords: KeywordMatrix
    predictions: tuple[Predictions, Predictions]
    region_sweeps: tuple[RegionSweep, RegionSweep] | None  # None without masks.
    unverified_indices: tuple[int, ...] = ()  # Into `vocabulary`: see `find_unverified_words`.

    @cached_property
    def curves(self) -> tuple[ThresholdCurves, ...]:
        """Each space's word metrics at each of its own thresholds."""
        return tuple(
            compute_threshold_curves(predictions, self.keywords, self.vocabulary, self.unverified_indices)
            for predictions in self.predictions
        )

    @cached_property
    def unsupported(self) -> dict[str, str]:
        """The metrics that these photos cannot support, each with the reason."""
        return find_unsupported_metrics(self.curves[0])

    @cached_property
    def metrics(self) -> dict[str, tuple[np.ndarray, ...]]:
        """Both spaces' curves for each supported metric, each of shape (threshold_count,)."""
        word_metrics = {
            key: tuple(curves.effective_curves.metrics[key] for curves in self.curves)
            for key in COMPARED_MEASURES
            if key not in self.unsupported
        }
        return word_metrics | (
            {"mean_iou": tuple(region_sweep.mean_iou for region_sweep in self.region_sweeps)}
            if self.region_sweeps
            else {}
        )

    def get_metrics_at(self, thresholds: ThresholdPair) -> dict[str, tuple[float, float]]:
        """Return both spaces' metrics at the nearest swept thresholds, without confidence intervals."""
        first_step, second_step = (
            find_nearest_step(curves.thresholds, threshold)
            for curves, threshold in zip(self.curves, thresholds, strict=True)
        )
        return {
            key: (float(first[first_step]), float(second[second_step]))
            for key, (first, second) in self.metrics.items()
        }

    def table(self, thresholds: ThresholdPair | None = None) -> list[dict[str, Any]]:
        """Return a row per space and one for first minus second, with paired 95% bootstrap intervals."""
        thresholds = thresholds or self.thresholds
        space_estimates = []
        for space_index, threshold in enumerate(thresholds):
            estimates = estimate_word_metrics(
                self.predictions[space_index].get_words_at(threshold), self.keywords, self.unverified_indices
            )
            space_estimates.append({key: estimates[key] for key in COMPARED_MEASURES})
            if self.region_sweeps:
                space_estimates[-1]["mean_iou"] = (
                    self.region_sweeps[space_index].confusion(threshold).estimate_mean_iou()
                )
        first, second = space_estimates
        difference = {key: first[key].subtract_paired(second[key]) for key in first}
        swept_thresholds = [
            curves.get_nearest_threshold(threshold)
            for curves, threshold in zip(self.curves, thresholds, strict=True)
        ]
        return [
            {
                "name": name,
                "threshold": threshold,
                **{key: estimate.value for key, estimate in row.items()},
                "intervals": {key: estimate.interval for key, estimate in row.items()},
            }
            for name, threshold, row in zip(
                (*self.names, "Difference"),
                (*swept_thresholds, None),
                (*space_estimates, difference),
                strict=True,
            )
        ]

    def differences(self, thresholds: ThresholdPair | None = None) -> list[PhotoDifference]:
        """Rank the photos by how much the spaces differ: in pixel accuracy, or without masks in words."""
        thresholds = thresholds or self.thresholds
        if self.region_sweeps:
            photo_indices = self.region_sweeps[0].photo_indices
            first, second = (
                sweep.confusion(threshold).compute_photo_accuracies()
                for sweep, threshold in zip(self.region_sweeps, thresholds, strict=True)
            )
            order = np.argsort(-abs(first - second), kind="stable")[: np.count_nonzero(~np.isnan(first))]
        else:
            photo_indices, (first_words, second_words) = (
                self.photos,
                map(self._build_word_matrix, self.predictions, thresholds),
            )
            first, second = (
                _compute_photo_f1(first_words, self.keywords),
                _compute_photo_f1(second_words, self.keywords),
            )
            order = np.lexsort((-abs(first - second), _compute_photo_f1(first_words, second_words)))
        return list(
            map(PhotoDifference, *(column[order].tolist() for column in (photo_indices, first, second)))
        )

    def _build_word_matrix(self, predictions: Predictions, threshold: float) -> KeywordMatrix:
        words = predictions.get_words_at(threshold)
        return KeywordMatrix.from_pairs(words["photo"], words["word"], len(self.photos), len(self.vocabulary))


def compare(
    first: Study,
    second: Study,
    split: str | None = None,
    *,
    names: tuple[str, str] | None = None,
    maps: bool = True,
    progress: Progress = ignore_progress,
) -> Comparison:
    """Score two spaces on the same photos and their common vocabulary.

    Args:
        first, second: Studies of one dataset.
        split: "test", or "validation" for all training photos, each scored without its own keywords. By
            default the test split, if there is one. Test photos are scored without their review,
            and training photos that have any are left out.
        names: For tables and figures. By default the methods'.
        maps: Also score label maps if the dataset has masks. This dominates the run time.
        progress: Called with (stage, done, total).

    Example:
        >>> from engine import Method, train
        >>> paper = Study("demo", train("demo", Method("classic", "paper")))
        >>> rows = compare(Study("demo", train("demo")), paper).table()
        >>> rows[2]["name"], rows[2]["f1"] > 0
        ('Difference', True)
    """
    check_type("first", first, Study)
    check_type("second", second, Study)
    if [photo.digest for photo in first.dataset.photos] != [photo.digest for photo in second.dataset.photos]:
        raise ArgumentError("`first` and `second` must be studies of the same dataset.")
    split = split or first.splits[-1]
    first, second = studies = first.prepare_for_scoring(split), second.prepare_for_scoring(split)
    second_word_indices = index_vocabulary(second.space.vocabulary)
    vocabulary = tuple(word for word in first.space.vocabulary if normalize_word(word) in second_word_indices)
    if not vocabulary:
        raise RegionlensError("The two spaces have no word in common, so they cannot be scored together.")
    held_out_photos = {
        photo.name: photo
        for photo in first.get_split_photos(split)
        if has_complete_keywords(photo) and not photo.edits
    }
    photos = tuple(held_out_photos.get(photo.name, photo) for photo in first.dataset.photos)
    indices = np.array(
        sorted(
            (index for index, photo in enumerate(photos) if photo.name in held_out_photos),
            key=lambda index: get_content_sort_key(photos[index]),
        ),
        int,
    )
    results = [
        study.predict_words([photos[i] for i in indices], progress) for study in studies if len(indices)
    ]
    usable_indices = np.intersect1d(results[0][0], results[1][0]) if results else indices
    if not len(usable_indices):
        raise RegionlensError("There is no fully keyworded photo to score the two spaces on.")
    first_predictions, second_predictions = (
        _restrict_predictions(predictions, study.space.vocabulary, vocabulary, usable_indices, len(indices))
        for study, (_, predictions) in zip(studies, results, strict=True)
    )
    first_sweep, second_sweep = (study.region_sweep(split, progress) if maps else None for study in studies)
    has_same_masks = (
        first_sweep and second_sweep and np.array_equal(first_sweep.photo_indices, second_sweep.photo_indices)
    )
    return Comparison(
        names or make_comparison_names(first.space.method, second.space.method),
        (first.space.method, second.space.method),
        (first.space.threshold, second.space.threshold),
        "test" if split == "test" else "validation",
        indices[usable_indices],
        vocabulary,
        KeywordMatrix.from_keywords(
            (photos[index].keywords for index in indices[usable_indices]), vocabulary
        ),
        (first_predictions, second_predictions),
        (first_sweep, second_sweep) if has_same_masks and first_sweep and second_sweep else None,
        find_unverified_words(held_out_photos.values(), vocabulary, photos),
    )


def get_baseline_method(method: Method) -> Method:
    """Return the paper's method, or the default method if `method` is the paper's."""
    paper_method = Method("classic", "paper", method.levels)
    return Method(levels=method.levels) if method == paper_method else paper_method


def make_comparison_names(
    first: Method, second: Method, files: tuple[Path | None, Path | None] = (None, None)
) -> tuple[str, str]:
    first_name, second_name = make_space_names((first, second), files)
    return first_name, second_name


def make_space_names(methods: Sequence[Method], files: Sequence[Path | None] = ()) -> tuple[str, ...]:
    """Return the methods' names if they differ, else the stems of `files`, with letters if those do not."""
    names = [str(method) for method in methods]
    if len(set(names)) < len(names) and files:
        names = [file.stem if file else name for file, name in zip(files, names, strict=True)]
    if len(set(names)) < len(names):
        names = [f"{letter}: {name}" for letter, name in zip(ascii_uppercase, names, strict=False)]
    return tuple(names)


def _restrict_predictions(
    predictions: Predictions,
    vocabulary: tuple[str, ...],
    shared_vocabulary: tuple[str, ...],
    photo_indices: np.ndarray,
    photo_count: int,
) -> Predictions:
    """Filter `predictions` to `shared_vocabulary` and `photo_indices`, and reindex words and photos."""
    shared_word_indices, new_photo_indices = index_vocabulary(shared_vocabulary), np.full(photo_count, -1)
    new_photo_indices[photo_indices] = np.arange(len(photo_indices))
    words = predictions.words.copy()
    words["word"] = np.array([shared_word_indices.get(normalize_word(word), -1) for word in vocabulary])[
        words["word"]
    ]
    words["photo"] = new_photo_indices[words["photo"]]
    is_kept = (words["word"] >= 0) & (words["photo"] >= 0)
    spans = np.append(0, is_kept.cumsum())[predictions.spans]
    return replace(predictions, words=words[is_kept], spans=spans, vocabulary=shared_vocabulary)


def _compute_photo_f1(first: KeywordMatrix, second: KeywordMatrix) -> np.ndarray:
    """Compute each photo's F1 between two word sets: shape (photo_count,), 1 where both are empty."""
    intersection_sizes = np.bincount(
        first.photo_indices, second.has_entries(first.photo_indices, first.word_indices), len(first)
    )
    sizes = np.diff(first.row_offsets), np.diff(second.row_offsets)
    return np.where(sum(sizes) > 0, compute_dice(intersection_sizes, *sizes), 1)
