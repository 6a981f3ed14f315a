"""Multilabel classification metrics: predicted words against keywords."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

_CALIBRATION_BIN_COUNT = 10


class LabelMatrix(Protocol):
    """A sparse (photo_count, word_count) indicator matrix in coordinate form."""

    @property
    def word_count(self) -> int: ...
    @property
    def photo_indices(self) -> np.ndarray: ...  # The photo index of each nonzero entry.
    @property
    def word_indices(self) -> np.ndarray: ...  # The word index of each nonzero entry.
    def __len__(self) -> int: ...  # photo_count
    def has_entries(self, photo_indices: np.ndarray, word_indices: np.ndarray) -> np.ndarray: ...


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise in float64, giving 0 where `denominator` is 0."""
    zeros = np.zeros(np.broadcast(numerator, denominator).shape)
    return np.divide(numerator, denominator, out=zeros, where=denominator != 0)


def compute_f1(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return divide_or_zero(2 * precision * recall, precision + recall)


def compute_precision_recall(
    support: np.ndarray, predicted_counts: np.ndarray, true_positives: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute elementwise precision and recall from counts. Each is 0 where it is undefined."""
    return divide_or_zero(true_positives, predicted_counts), divide_or_zero(true_positives, support)


def compute_dice(intersection: np.ndarray, first_size: np.ndarray, second_size: np.ndarray) -> np.ndarray:
    """Compute the Dice coefficient (F1) of pairs of sets from their sizes. It is 0 where both are empty."""
    return divide_or_zero(2 * intersection, first_size + second_size)


def compute_metrics_from_counts(
    support: np.ndarray, predicted_counts: np.ndarray, true_positives: np.ndarray
) -> dict[str, np.ndarray]:
    """Compute macro- and micro-averaged metrics from counts of shape (..., word_count).

    Macro averages run over the words with nonzero `support`; one that is never predicted has precision 0.
    Each result has shape (...).
    """
    counts = support, predicted_counts, true_positives
    scored_word_count = (support > 0).sum(axis=-1)
    precision, recall = (
        divide_or_zero(per_word.sum(axis=-1), scored_word_count)
        for per_word in compute_precision_recall(*counts)
    )
    micro_precision, micro_recall = compute_precision_recall(*(count.sum(axis=-1) for count in counts))
    return {
        "precision": precision,
        "recall": recall,
        "f1": compute_f1(precision, recall),
        "micro_precision": micro_precision,
        "micro_recall": micro_recall,
        "micro_f1": compute_f1(micro_precision, micro_recall),
        "words_recalled": (true_positives > 0).sum(axis=-1),
        "correct_words": true_positives.sum(axis=-1),
    }


def select_scored_words(support: np.ndarray, unverified_indices: Sequence[int]) -> np.ndarray:
    """Select the words that averages run over: bool, shape (word_count,) like `support`.

    A word is *unverified* if some scored photo is not known either to show it or to lack it, so that its
    false positives cannot be counted. Such words are excluded, unless no other word has support. Then all
    are selected, and only recall is meaningful.
    """
    is_verified = np.ones(len(support), bool)
    is_verified[list(unverified_indices)] = False
    return is_verified if support[is_verified].any() else np.ones_like(is_verified)


def compute_word_metrics(
    predicted: np.ndarray,
    targets: LabelMatrix,
    photo_weights: np.ndarray | None = None,
    unverified_indices: Sequence[int] = (),
) -> dict[str, np.ndarray]:
    """Compute the metrics of `compute_metrics_from_counts` for a list of predictions.

    Args:
        predicted: Records with the index fields "photo" and "word", shape (prediction_count,).
        targets: The keywords of the same photos.
        photo_weights: Shape (resample_count, photo_count), to get one value for each resample.
        unverified_indices: See `select_scored_words`.
    """
    from scipy import sparse

    is_scored = select_scored_words(
        np.bincount(targets.word_indices, minlength=targets.word_count), unverified_indices
    )

    def count_per_word(photo_indices: np.ndarray, word_indices: np.ndarray) -> np.ndarray:
        entries = is_scored[word_indices].astype(np.int32), (photo_indices, word_indices)
        matrix = sparse.csr_array(entries, (len(targets), targets.word_count))
        return matrix.sum(axis=0) if photo_weights is None else photo_weights @ matrix

    correct = predicted[targets.has_entries(predicted["photo"], predicted["word"])]
    counts = (count_per_word(records["photo"], records["word"]) for records in (predicted, correct))
    return compute_metrics_from_counts(count_per_word(targets.photo_indices, targets.word_indices), *counts)


def compute_calibration_error(scores: np.ndarray, is_correct: np.ndarray) -> float:
    """Compute the expected calibration error over equal-width bins. Both arrays are (prediction_count,)."""
    bins = np.minimum((scores * _CALIBRATION_BIN_COUNT).astype(int), _CALIBRATION_BIN_COUNT - 1)
    gaps = np.bincount(bins, scores - is_correct, _CALIBRATION_BIN_COUNT)
    return float(np.abs(gaps).sum() / max(1, len(scores)))
