"""Choosing each word's threshold for a target precision, from its counts on held-out photos."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from engine.metrics.threshold_curves import find_peak_index
from engine.models.method import Method
from engine.models.threshold_curves import ThresholdCurves
from engine.types.thresholds import NO_WORD_THRESHOLDS, Thresholds
from engine.utils.errors import RegionlensError
from engine.utils.validation import make_argument_error

MIN_TUNING_EXAMPLE_COUNT = 10  # Held-out photos with the keyword.
# The next three were chosen on split halves of the held-out training photos of VOC and MSRC-21.
_PRIOR_COUNT = 20  # The weight of the calibrated probabilities, in predictions.
_STANDARD_ERROR_COUNT = 1  # The distance from the estimate to its lower bound.
# A prediction may be this many times as likely to be wrong as the target allows on average. Otherwise a word
# with no false positive in a small sample would get a threshold at which new photos have many.
_MAX_ERROR_RATIO = 3.5


class ThresholdTuning(NamedTuple):
    """The thresholds for `target_precision`. The words listed have `target_precision` as theirs."""

    target_precision: float
    thresholds: Thresholds
    untunable_words: tuple[str, ...]  # See `find_untunable_words`.
    unreachable_words: tuple[str, ...]  # No threshold's lower bound reaches the target.


def check_word_thresholds_supported(method: Method) -> None:
    if not method.is_calibrated:
        raise RegionlensError(
            f"Per-word thresholds need the learned rule; the {method.rule} rule has one for all words."
        )


def check_target_precision(value: Any, method: Method) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise make_argument_error("target_precision", value, "a number above 0 and below 1")
    check_word_thresholds_supported(method)


def find_untunable_words(curves: ThresholdCurves) -> tuple[str, ...]:
    """Find the words with fewer than MIN_TUNING_EXAMPLE_COUNT held-out examples, or an unknown precision."""
    is_untunable = curves.keyword_counts < MIN_TUNING_EXAMPLE_COUNT
    is_untunable[list(curves.unverified_indices)] = True
    return tuple(curves.vocabulary[index] for index in np.flatnonzero(is_untunable))


def tune_thresholds(curves: ThresholdCurves, target_precision: float) -> ThresholdTuning:
    """Maximize each word's recall, subject to a lower bound on its precision reaching `target_precision`.

    A word that cannot be tuned gets `target_precision` as its threshold, which meets the target in
    expectation if its probabilities are calibrated. `curves` must come from a calibrated rule.
    """
    min_threshold = 1 - _MAX_ERROR_RATIO * (1 - target_precision)
    is_eligible = (compute_precision_bounds(curves) >= target_precision) & (curves.correct_counts > 0)
    is_eligible &= curves.thresholds[:, None] >= min_threshold - 1e-9
    untunable_words, unreachable_words = find_untunable_words(curves), []
    thresholds = dict.fromkeys(curves.vocabulary, curves.get_nearest_threshold(target_precision))
    for word_index, word in enumerate(curves.vocabulary):
        if word in untunable_words:
            continue
        if is_eligible[:, word_index].any():
            threshold_index = find_peak_index(
                curves.correct_counts[:, word_index], is_eligible[:, word_index]
            )
            thresholds[word] = float(curves.thresholds[threshold_index])
        else:
            unreachable_words.append(word)
    return ThresholdTuning(
        target_precision,
        NO_WORD_THRESHOLDS.with_values(thresholds),
        untunable_words,
        tuple(unreachable_words),
    )


def compute_precision_bounds(curves: ThresholdCurves) -> np.ndarray:
    """Compute a lower confidence bound on precision, shape (threshold_count, word_count).

    The estimate is a beta-binomial posterior mean. Its prior is the mean calibrated probability of the
    predictions, each taken as the midpoint of its threshold interval.
    """
    counts = curves.predicted_counts
    midpoints = (curves.thresholds + np.append(curves.thresholds[1:], 1))[:, None] / 2
    interval_sums = -np.diff(counts, axis=0, append=0) * midpoints
    prior_means = interval_sums[::-1].cumsum(axis=0)[::-1] / np.maximum(counts, 1)
    means = (curves.correct_counts + _PRIOR_COUNT * prior_means) / (counts + _PRIOR_COUNT)
    return means - _STANDARD_ERROR_COUNT * np.sqrt(means * (1 - means) / (counts + _PRIOR_COUNT))
