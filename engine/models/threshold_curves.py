"""Word metrics of one approach on one split, at every threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine.metrics.multilabel import (
    compute_f1,
    compute_metrics_from_counts,
    compute_precision_recall,
    select_scored_words,
)
from engine.metrics.threshold_curves import (
    compute_average_precision,
    count_per_threshold,
    find_peak_index,
    find_precision_index,
)
from engine.models.predictions import Predictions, find_nearest_step
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.thresholds import NO_WORD_THRESHOLDS, Thresholds
from engine.utils.errors import RegionlensError
from engine.utils.serialization import stored

METRIC_NAMES = {
    "precision": "Mean per-word precision",
    "recall": "Mean per-word recall",
    "f1": "F1 of the per-word means",
    "micro_precision": "Micro precision",
    "micro_recall": "Micro recall",
    "micro_f1": "Micro-F1",
    "words_recalled": "Words with recall > 0",
    "correct_words": "Correct words",
    "labelled": "Share of segments with a label",
}


class WordMetrics(NamedTuple):
    word: str
    keyword_count: int  # Photos of this split that have it as a keyword.
    predicted_count: int
    correct_count: int
    precision: float | None  # None for an unverified word, like `f1`.
    recall: float
    f1: float | None


@stored(
    "sweep",
    "thresholds vocabulary photos examples predicted correct labelled",
    added={"unverified": (), "word_thresholds": NO_WORD_THRESHOLDS},
    attributes={
        "photos": "photo_count",
        "examples": "keyword_counts",
        "predicted": "predicted_counts",
        "correct": "correct_counts",
        "labelled": "labeled",
        "unverified": "unverified_indices",
    },
)
@dataclass(frozen=True, eq=False)
class ThresholdCurves:
    """Per-word counts at each threshold.

    A `threshold` argument is rounded to the nearest of `thresholds`, and rejected if it is far from all.
    The counts and `metrics` sweep one threshold for all words. The methods also apply `word_thresholds`.
    """

    thresholds: np.ndarray  # Ascending, shape (threshold_count,).
    vocabulary: tuple[str, ...]
    photo_count: int
    keyword_counts: np.ndarray  # Shape (word_count,).
    predicted_counts: np.ndarray  # Shape (threshold_count, word_count).
    correct_counts: np.ndarray  # Shape (threshold_count, word_count).
    labeled: np.ndarray  # Fraction of segments with a label, shape (threshold_count,).
    unverified_indices: tuple[int, ...] = ()  # Into `vocabulary`: see `find_unverified_words`.
    word_thresholds: Thresholds = NO_WORD_THRESHOLDS

    @cached_property
    def is_scored(self) -> np.ndarray:
        """Whether each word counts in `metrics`: bool, shape (word_count,)."""
        return select_scored_words(self.keyword_counts, self.unverified_indices)

    @property
    def is_precision_known(self) -> bool:
        return not self.is_scored[list(self.unverified_indices)].any()

    @cached_property
    def metrics(self) -> dict[str, np.ndarray]:
        """A curve, shape (threshold_count,), for each key of METRIC_NAMES."""
        counts = (
            count * self.is_scored
            for count in (self.keyword_counts, self.predicted_counts, self.correct_counts)
        )
        return {**compute_metrics_from_counts(*counts), "labelled": self.labeled}

    @property
    def effective_curves(self) -> "ThresholdCurves":
        """The curves against the shared threshold, with each of `word_thresholds` held at its value."""
        return self._fixed_word_curves if self.word_thresholds else self

    @cached_property
    def _fixed_word_curves(self) -> "ThresholdCurves":
        predicted, correct = self.predicted_counts.copy(), self.correct_counts.copy()
        for word_index, word in enumerate(self.vocabulary):
            if word in self.word_thresholds:
                threshold_index = find_nearest_step(self.thresholds, self.word_thresholds[word])
                for counts in (predicted, correct):
                    counts[:, word_index] = counts[threshold_index, word_index]
        return replace(
            self, predicted_counts=predicted, correct_counts=correct, word_thresholds=NO_WORD_THRESHOLDS
        )

    @cached_property
    def precision_recall(self) -> tuple[np.ndarray, np.ndarray]:
        """Each word's precision and recall, both of shape (threshold_count, word_count)."""
        return compute_precision_recall(self.keyword_counts, self.predicted_counts, self.correct_counts)

    @cached_property
    def average_precisions(self) -> dict[str, float]:
        """The AP of each word that has keywords and a known precision. Defined for calibrated rules only."""
        is_known = self.keyword_counts > 0
        is_known[list(self.unverified_indices)] = False
        values = compute_average_precision(*self.precision_recall)
        return {self.vocabulary[index]: float(values[index]) for index in np.flatnonzero(is_known)}

    @property
    def mean_average_precision(self) -> float | None:
        values = list(self.average_precisions.values())
        return float(np.mean(values)) if values else None

    def with_word_thresholds(self, word_thresholds: Thresholds) -> "ThresholdCurves":
        is_unchanged = word_thresholds == self.word_thresholds
        return self if is_unchanged else replace(self, word_thresholds=word_thresholds)

    def get_nearest_threshold(self, threshold: float) -> float:
        return float(self.thresholds[find_nearest_step(self.thresholds, threshold)])

    def contains_threshold(self, threshold: float) -> bool:
        """Check whether `threshold` is within half the median step of one of `thresholds`."""
        return bool(abs(self.get_nearest_threshold(threshold) - threshold) <= self._median_step / 2 + 1e-9)

    @cached_property
    def _median_step(self) -> float:
        return float(np.median(np.diff(self.thresholds))) if len(self.thresholds) > 1 else 0.0

    def _find_threshold_index(self, threshold: float) -> int:
        if not self.contains_threshold(threshold):
            raise RegionlensError(
                f"Nothing was measured at the threshold {threshold:g}. Train with that threshold, or choose "
                "one of `space.thresholds`."
            )
        return find_nearest_step(self.thresholds, threshold)

    def get_metrics_at(self, threshold: float) -> dict[str, float]:
        """Return the metrics of METRIC_NAMES, except "labelled" if any word has its own threshold."""
        threshold_index = self._find_threshold_index(threshold)
        metrics = {
            name: curve[threshold_index].item() for name, curve in self.effective_curves.metrics.items()
        }
        if self.word_thresholds:
            del metrics["labelled"]  # It is not counted per word.
        return metrics

    def compute_word_table(self, threshold: float) -> list[WordMetrics]:
        """Compute the metrics of each word, in vocabulary order."""
        return list(map(self.make_word_row_getter(threshold), range(len(self.vocabulary))))

    def make_word_row_getter(self, threshold: float) -> Callable[[int], WordMetrics]:
        """Make a function from a word index to its metrics, for displaying part of a long table."""
        threshold_index, curves = self._find_threshold_index(threshold), self.effective_curves
        predicted, correct = curves.predicted_counts[threshold_index], curves.correct_counts[threshold_index]
        precision, recall = compute_precision_recall(self.keyword_counts, predicted, correct)
        columns = (self.keyword_counts, predicted, correct, precision, recall, compute_f1(precision, recall))
        unverified_indices = set(self.unverified_indices)

        def get_row(index: int) -> WordMetrics:
            row = WordMetrics(self.vocabulary[index], *[column.item(index) for column in columns])
            return row._replace(precision=None, f1=None) if index in unverified_indices else row

        return get_row

    def find_best_threshold(self, metric_name: str, is_eligible: np.ndarray | bool = True) -> float:
        """Find the eligible threshold that maximizes a metric; the middle one if several tie."""
        curve = self.effective_curves.metrics[metric_name]
        return float(self.thresholds[find_peak_index(curve, is_eligible)])

    def find_threshold_for_precision(self, min_precision: float) -> float | None:
        """Find the threshold with the most correct words whose micro precision reaches `min_precision`."""
        threshold_index = find_precision_index(self.effective_curves.metrics, min_precision)
        return None if threshold_index is None else float(self.thresholds[threshold_index])

    def find_gained_and_lost(self, threshold: float, reference: float) -> tuple[list[str], list[str]]:
        """Find the words with recall > 0 only at `threshold`, and those with it only at `reference`."""
        if not (self.contains_threshold(threshold) and self.contains_threshold(reference)):
            return [], []
        is_recalled, is_recalled_at_reference = (
            self.effective_curves.correct_counts[self._find_threshold_index(value)] > 0
            for value in (threshold, reference)
        )
        gained = np.flatnonzero(is_recalled & ~is_recalled_at_reference)
        lost = np.flatnonzero(is_recalled_at_reference & ~is_recalled)
        return [self.vocabulary[index] for index in gained], [self.vocabulary[index] for index in lost]


def compute_threshold_curves(
    predictions: Predictions,
    truth: KeywordMatrix,
    vocabulary: tuple[str, ...],
    unverified_indices: tuple[int, ...] = (),
) -> ThresholdCurves:
    word_indices = predictions.words["word"]
    is_correct = truth.has_entries(predictions.words["photo"], word_indices)
    predicted, correct = count_per_threshold(word_indices, is_correct, predictions.spans, len(vocabulary))
    return ThresholdCurves(
        predictions.thresholds,
        vocabulary,
        len(truth),
        truth.counts,
        predicted,
        correct,
        predictions.labeled_fractions,
        unverified_indices,
        predictions.word_thresholds,
    )


def merge_curves(
    fold_curves: Sequence[ThresholdCurves], thresholds: np.ndarray, vocabulary: tuple[str, ...]
) -> ThresholdCurves:
    """Sum the counts of several folds."""
    zeros = np.zeros((len(thresholds), len(vocabulary)), np.int32)
    photo_count = sum(curves.photo_count for curves in fold_curves)
    return ThresholdCurves(
        thresholds,
        vocabulary,
        photo_count,
        sum((curves.keyword_counts for curves in fold_curves), zeros[0]),
        sum((curves.predicted_counts for curves in fold_curves), zeros),
        sum((curves.correct_counts for curves in fold_curves), zeros),
        sum(
            (curves.labeled * curves.photo_count / photo_count for curves in fold_curves),
            np.zeros(len(thresholds)),
        ),
        tuple(sorted({index for curves in fold_curves for index in curves.unverified_indices})),
    )
