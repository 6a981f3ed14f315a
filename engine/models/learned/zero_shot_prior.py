"""Per-word weights of the zero-shot classifier, estimated from the keywords.

The kernel ridge model fits only the residual: nothing for a word without positives, and everything for a
word that the text encoder does not know.
"""

from dataclasses import dataclass

import numpy as np

from engine.models.learned.calibration import compute_sigmoid
from engine.models.learned.config import ZeroShotPriorConfig
from engine.models.learned.kernel_ridge import KernelParameters, invert_regularized_kernel
from engine.models.zero_shot import ZeroShotClassifier
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.serialization import stored


@stored(
    "prior",
    "meanings known trust expected half_weight",
    attributes={
        "meanings": "classifier",
        "known": "reliabilities",
        "trust": "weights",
        "expected": "pseudo_counts",
        "half_weight": "half_weight_count",
    },
)
@dataclass(frozen=True, eq=False)
class ZeroShotPrior:
    """A zero-shot classifier and its weights. Arrays have shape (fit_count, word_count)."""

    classifier: ZeroShotClassifier
    reliabilities: np.ndarray  # Probability that the text encoder knows the word.
    weights: np.ndarray  # Of the zero-shot probability in the decision score.
    pseudo_counts: np.ndarray  # Added to the positive counts when ranking by rarity.
    half_weight_count: float

    @classmethod
    def fit_model(
        cls,
        classifier: ZeroShotClassifier,
        probabilities: np.ndarray,
        base_rates: np.ndarray,
        keywords: KeywordMatrix,
        folds: np.ndarray,
        fold_count: int,
        config: ZeroShotPriorConfig,
    ) -> "ZeroShotPrior":
        """Estimate reliabilities by a likelihood ratio test: do a word's positives outscore its base rate?

        Args:
            probabilities: Zero-shot probabilities, shape (photo_count, word_count).
            base_rates: Their mean over photos of all kinds, shape (word_count,).
            folds: Each photo's fold, shape (photo_count,).
        """
        positives = probabilities[keywords.photo_indices, keywords.word_indices].astype(np.float32)
        smoothing = config.probability_smoothing
        log_ratios = np.log((positives + smoothing) / (base_rates[keywords.word_indices] + smoothing))
        logits = np.zeros((fold_count + 1, keywords.word_count))
        np.add.at(logits, (folds[keywords.photo_indices], keywords.word_indices), log_ratios)
        logits = logits.sum(axis=0) - logits
        reliabilities = compute_sigmoid(logits + config.initial_logit)
        reliabilities[logits == 0] = 1
        reliabilities = reliabilities.astype(np.float32)
        pseudo_counts = config.pseudo_photo_count * reliabilities * base_rates
        return cls(classifier, reliabilities, reliabilities, pseudo_counts, config.half_weight_count)


def fit_zero_shot_scale(
    inputs: np.ndarray,
    targets: np.ndarray,
    probabilities: np.ndarray,
    parameters: KernelParameters,
    config: ZeroShotPriorConfig,
) -> float:
    """Fit the scale in [0, 1] from `probabilities` to `targets` by generalized least squares.

    Both have shape (photo_count, word_count). The covariance is the regularized kernel of `inputs`.
    """
    kernel = parameters.compute_kernel(inputs, inputs)
    weighted = invert_regularized_kernel(kernel, parameters.alpha) @ probabilities
    penalty = config.scale_regularization
    scale = ((weighted * targets).sum() + penalty) / ((weighted * probabilities).sum() + penalty)
    return float(np.clip(scale, 0, 1))
