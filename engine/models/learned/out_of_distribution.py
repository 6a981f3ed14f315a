"""Out-of-distribution (OOD) detection by the maximum normalized decision score.

Calibration sees only photos that have some keyword, so it cannot learn that a photo may have none.
"""

from dataclasses import dataclass

import numpy as np

from engine.models.learned.calibration import Candidates, compute_sigmoid
from engine.models.learned.config import OutOfDistributionConfig
from engine.utils.serialization import stored

# A photo with this zero-shot probability for any word is in distribution. Saved spaces depend on the value.
_ZERO_SHOT_INLIER_PROBABILITY = 0.5


@stored("familiarity", "least softness", attributes={"least": "thresholds", "softness": "temperature"})
@dataclass(frozen=True, eq=False)
class OutOfDistributionDetector:
    thresholds: np.ndarray  # float32, (word_count,). An inlier's decision score reaches at least one.
    temperature: float

    @classmethod
    def fit_model(
        cls,
        held_out_scores: np.ndarray,
        targets: np.ndarray,
        unlabeled_scores: np.ndarray,
        config: OutOfDistributionConfig,
    ) -> tuple["OutOfDistributionDetector", float]:
        """Set the thresholds at a quantile of the held-out scores that rises with the OOD fraction.

        Args:
            held_out_scores: Decision scores, shape (photo_count, word_count).
            targets: Keyword indicator matrix, bool, same shape.
            unlabeled_scores: Decision scores of photos without keywords, shape (unlabeled_count, word_count).

        Returns:
            The detector, and the estimated OOD fraction of the unlabeled photos (0 if they are too few).
        """
        has_keyword = targets.any(axis=1)
        scores, targets = held_out_scores[has_keyword], targets[has_keyword]
        if len(scores) < config.min_photo_count or (overall_mean := scores[targets].mean()) <= 0:
            thresholds = np.full(targets.shape[1], config.default_threshold, np.float32)
            return cls(thresholds, config.temperature), 0.0
        word_means = ((scores * targets).sum(axis=0) + config.word_pseudo_count * overall_mean) / (
            targets.sum(axis=0) + config.word_pseudo_count
        )
        # Without a lower bound, a word that is rarely detected would make every photo an inlier.
        word_means = np.maximum(word_means, config.min_relative_mean * word_means.max())
        labeled, unlabeled = (scores / word_means).max(axis=1), (unlabeled_scores / word_means).max(axis=1)
        clear_inlier_count = (unlabeled > np.quantile(labeled, 1 - config.inlier_fraction)).sum()
        ood_count = len(unlabeled) - clear_inlier_count / config.inlier_fraction
        prior_fraction = np.exp((1 - np.count_nonzero(targets.any(axis=0))) / config.vocabulary_scale)
        prior_count = config.prior_sample_count
        ood_fraction = np.clip(
            (ood_count + prior_count * prior_fraction) / (len(unlabeled) + prior_count), 0, 1
        )
        min_rate, max_rate = config.min_false_rejection_rate, config.max_false_rejection_rate
        rejection_rate = min_rate + (max_rate - min_rate) * max(ood_fraction, prior_fraction / 4)
        relative_threshold = np.clip(
            np.quantile(labeled, rejection_rate), config.min_relative_threshold, config.max_relative_threshold
        )
        thresholds = np.maximum(
            relative_threshold * word_means, config.max_ood_score * max(ood_fraction, prior_fraction)
        )
        observed_fraction = float(ood_count / len(unlabeled)) if len(unlabeled) >= prior_count else 0.0
        return cls(thresholds.astype(np.float32), config.temperature), observed_fraction

    def predict_inlier_probability(self, candidates: Candidates) -> np.ndarray:
        """Return float32 of shape (photo_count, 1), near 0 for an OOD photo."""
        normalized = candidates.decision_scores / self.thresholds[candidates.word_indices]
        supervised = compute_sigmoid((normalized.max(axis=1, keepdims=True) - 1) / self.temperature)
        zero_shot = candidates.reliabilities * compute_sigmoid(candidates.zero_shot_logits)
        zero_shot = zero_shot.max(axis=1, keepdims=True) / _ZERO_SHOT_INLIER_PROBABILITY
        return np.clip(zero_shot, supervised, 1).astype(np.float32)
