"""Probability calibration: logistic regression on features of a photo's candidate words."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.models.learned.config import CalibrationConfig
from engine.utils.serialization import stored


class Candidates(NamedTuple):
    """Each photo's top-scoring words. Unless stated, arrays have shape (photo_count, candidate_count)."""

    word_indices: np.ndarray
    decision_scores: np.ndarray
    positive_counts: np.ndarray
    log_densities: np.ndarray  # (photo_count, candidate_count + 1, segment_count); the background is last.
    areas: np.ndarray  # (photo_count, segment_count)
    zero_shot_logits: np.ndarray
    reliabilities: np.ndarray  # See `ZeroShotPrior`; 0 without one.
    is_review_only: np.ndarray  # Words from review or a word list, which do not compete with the others.


@stored(
    "calibration",
    "weights typical_rarity typical_fit rivals",
    attributes={
        "typical_rarity": "mean_log_count",
        "typical_fit": "mean_log_density",
        "rivals": "competitor_count",
    },
)
@dataclass(frozen=True, eq=False)
class Calibrator:
    """Logistic regression on a word's decision score, frequency, competitors and best segment."""

    weights: np.ndarray  # float64, (feature_count,). Older spaces have only the leading features.
    mean_log_count: float
    mean_log_density: float
    competitor_count: int

    @classmethod
    def from_prior(cls, config: CalibrationConfig) -> "Calibrator":
        return cls(np.array(config.prior_mean, np.float64), 0.0, 0.0, config.competitor_count)

    @classmethod
    def from_held_out(
        cls, held_out: Candidates, targets: np.ndarray, mask: np.ndarray, config: CalibrationConfig
    ) -> "Calibrator":
        """Find the maximum a posteriori weights.

        Args:
            targets: From 0 to 1, where 1 is a keyword; shape (photo_count, candidate_count).
            mask: bool, same shape. The targets that are reliable.
        """
        mask = mask & (held_out.positive_counts > 0)
        if not targets[mask].any():
            mask = np.zeros_like(mask)  # No positives, as when every word has one photo: keep the prior.
        log_count = float(np.log(held_out.positive_counts[mask]).mean()) if mask.any() else 0.0
        log_density = float(held_out.log_densities.max(axis=(1, 2)).mean()) if len(mask) else 0.0
        features = _compute_features(held_out, log_count, log_density, config.competitor_count)
        weights = _fit_logistic_regression(features[mask].astype(np.float64), targets[mask], config)
        return cls(weights, log_count, log_density, config.competitor_count)

    def predict_probabilities(self, candidates: Candidates) -> np.ndarray:
        """Return float32 of shape (photo_count, candidate_count); 0 for a word without positives."""
        features = _compute_features(
            candidates, self.mean_log_count, self.mean_log_density, self.competitor_count
        )
        logits = features[..., : len(self.weights)] @ self.weights
        return (compute_sigmoid(logits) * (candidates.positive_counts > 0)).astype(np.float32)


def _fit_logistic_regression(
    features: np.ndarray, targets: np.ndarray, config: CalibrationConfig
) -> np.ndarray:
    """Minimize the penalized log loss by Newton's method with step halving.

    `scipy.optimize.minimize` stops at other points within the tolerance, which would change the scores.
    """
    mean, precision = np.array(config.prior_mean, np.float64), np.array(config.prior_precision, np.float64)

    def compute_loss(weights: np.ndarray) -> float:
        logits = features @ weights
        log_loss = (np.logaddexp(0, logits) - targets * logits).sum()
        return float(log_loss + precision @ (weights - mean) ** 2 / 2)

    weights = mean.copy()
    for _ in range(config.max_iteration_count):
        probabilities = compute_sigmoid(features @ weights)
        hessian = features.T * (probabilities * (1 - probabilities)) @ features + np.diag(precision)
        step = np.linalg.solve(hessian, features.T @ (targets - probabilities) - precision * (weights - mean))
        if np.abs(step).max() < config.tolerance:
            break
        loss = compute_loss(weights)
        while compute_loss(weights + step) > loss + 1e-9:
            step /= 2
        weights += step
    return weights


def _compute_features(
    candidates: Candidates, mean_log_count: float, mean_log_density: float, competitor_count: int
) -> np.ndarray:
    """Compute features of shape (photo_count, candidate_count, feature_count), each of about unit scale.

    The stored weights depend on these formulas, so their constants are not configurable.
    """
    # A decision score above 1 only overshoots; below 0 it still orders the unlikely words.
    scores = np.minimum(candidates.decision_scores, 1.1)
    root_scores = 4 * np.sqrt(np.maximum(scores, 0) + 0.01) + 4 * np.minimum(scores, 0)
    log_counts = (np.log(np.maximum(candidates.positive_counts, 1), dtype=np.float32) - mean_log_count) / 2
    sorted_scores = np.sort(np.where(candidates.is_review_only, 0, root_scores), axis=1)
    top_scores = sorted_scores[:, : -competitor_count - 2 : -1]

    log_densities, competing = candidates.log_densities[:, :-1], candidates.log_densities.copy()
    competing[:, :-1][candidates.is_review_only] = -np.inf
    top_two = np.sort(competing, axis=1)[:, -2:]
    best, runner_up = top_two[:, 1:], top_two[:, :1]
    margins = log_densities - np.where(log_densities == best, runner_up, best)
    areas = candidates.areas / candidates.areas.sum(axis=1, keepdims=True)
    zero_shot = candidates.reliabilities * (np.clip(candidates.zero_shot_logits, -9, 3) + 2) / 3
    features = [
        np.float32(1),
        root_scores,
        4 * np.maximum(scores, 0),
        *(log_counts, log_counts * root_scores, log_counts**2, log_counts**2 * root_scores),
        top_scores[:, :1] - 3.5,
        top_scores[:, top_scores.shape[1] // 3 :].mean(axis=1, keepdims=True) - 2,
        np.maximum(log_densities.max(axis=2) - mean_log_density, -9) / 3,
        np.clip(margins.max(axis=2), -4, 4) / 2,
        np.sqrt((np.exp(np.minimum(log_densities - best, 0)) * areas[:, None]).sum(axis=2)),
        *(zero_shot, zero_shot * log_counts, zero_shot * root_scores),
    ]
    return np.stack(np.broadcast_arrays(*features), axis=-1)


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Compute the logistic function. Unlike `scipy.special.expit`, it never underflows to 0."""
    return 1 / (1 + np.exp(-np.clip(logits, -60, 60)))
