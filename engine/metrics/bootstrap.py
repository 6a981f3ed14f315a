"""Bootstrap confidence intervals over photos."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.metrics.multilabel import LabelMatrix, compute_word_metrics

_RESAMPLE_COUNT = 1000


class Estimate(NamedTuple):
    value: float
    resamples: np.ndarray  # (resample_count,) under `draw_bootstrap_weights`.

    @property
    def interval(self) -> list[float]:
        """The 95% percentile interval, centered on `value`: resamples lose rare words, which biases them."""
        return (self.value + np.percentile(self.resamples - self.resamples.mean(), [2.5, 97.5])).tolist()

    def subtract_paired(self, other: "Estimate") -> "Estimate":
        """Estimate the difference from `other`, which must be measured on the same photos."""
        return Estimate(self.value - other.value, self.resamples - other.resamples)


def draw_bootstrap_weights(photo_count: int) -> np.ndarray:
    """Draw each photo's multiplicity in each resample: int32, shape (resample_count, photo_count).

    The seed is fixed, so estimates on the same photos are paired.
    """
    probabilities = np.full(photo_count, 1 / photo_count)
    return np.random.default_rng(0).multinomial(photo_count, probabilities, _RESAMPLE_COUNT).astype(np.int32)


def estimate_word_metrics(
    predicted: np.ndarray, targets: LabelMatrix, unverified_indices: Sequence[int] = ()
) -> dict[str, Estimate]:
    """Bootstrap each metric of `compute_word_metrics`, which describes the arguments."""
    resamples = compute_word_metrics(
        predicted, targets, draw_bootstrap_weights(len(targets)), unverified_indices
    )
    values = compute_word_metrics(predicted, targets, None, unverified_indices)
    return {key: Estimate(value.item(), resamples[key]) for key, value in values.items()}
