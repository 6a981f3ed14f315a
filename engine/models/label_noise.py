"""Label error detection: held-out Gaussian process regression, calibrated under class-conditional noise."""

from dataclasses import dataclass, replace

import numpy as np

from engine.models.config import DEFAULT_CONFIG
from engine.models.learned.calibration import compute_sigmoid
from engine.models.learned.embedding import Embedding, compute_pooling_weights
from engine.models.learned.kernel_ridge import KernelParameters, invert_regularized_kernel
from engine.regions.features import Features
from engine.utils.errors import Progress

_STAGE = "Checking keywords"
_BATCH_SIZE = 500


@dataclass(frozen=True)
class LabelNoiseConfig:
    ridge_penalty: float = 1.5  # Above that of training, which trusts its keywords.
    # The prior fraction of keywords that are missing. As many are assumed to be wrong.
    error_rate: float = 0.025
    min_example_count: int = 2  # A word needs this many examples outside the photo's near-duplicate group.
    weight_precision: float = 0.1  # Of the Gaussian prior on the calibration weights.
    max_calibration_pair_count: int = 200_000  # (photo, word) pairs.
    segment_ridge_penalty: float = 1.0
    area_exponent: float = 0.1  # At equal scores, a whole object outranks its part.


@dataclass(frozen=True, eq=False)
class LabelNoiseEstimate:
    error_probabilities: np.ndarray  # float32, (photo_count, word_count); 0 with too few examples.
    embedding: Embedding
    segment_weights: np.ndarray  # (feature_count, word_count): a linear word classifier on segments.
    area_exponent: float

    def find_best_segments(self, features: Features, word_indices: np.ndarray) -> np.ndarray:
        """Find, for each of `word_indices`, the index of the best segment of the one photo in `features`."""
        scores = (
            self.embedding.embed_segments(features.descriptors[0]) @ self.segment_weights[:, word_indices]
        )
        areas = features.areas[0][:, None]
        return np.where(areas > 0, (scores - scores.min(axis=0)) * areas**self.area_exponent, -1).argmax(
            axis=0
        )


def estimate_label_noise(
    features: Features,
    labels: np.ndarray,
    basis_indices: np.ndarray,
    group_ids: np.ndarray,
    progress: Progress,
    config: LabelNoiseConfig = LabelNoiseConfig(),
) -> LabelNoiseEstimate:
    """Estimate the posterior probability that each label is flipped.

    Args:
        labels: bool, shape (photo_count, word_count).
        basis_indices: The photos to fit on, in random order. No other photo's labels affect the fit.
        group_ids: Near-duplicate groups, shape (photo_count,). A photo is scored without its group's labels.
    """
    progress(_STAGE, 0, 0)
    learned_config = DEFAULT_CONFIG.learned
    sample = features[basis_indices[: learned_config.sample_count]]
    embedding = Embedding.fit_model(sample, config=learned_config.embedding)
    parameters = replace(
        KernelParameters.from_config(learned_config.kernel_ridge), alpha=config.ridge_penalty
    )
    inputs = parameters.concatenate_embeddings(embedding.embed_photos(features))
    regression = _HeldOutRegression(inputs, basis_indices, group_ids, parameters)

    basis_labels = labels[basis_indices]
    group_counts = np.zeros((group_ids.max() + 1, labels.shape[1]), np.int32)
    np.add.at(group_counts, group_ids[basis_indices], basis_labels)
    is_supported = (basis_labels.sum(axis=0, dtype=np.int32) - group_counts >= config.min_example_count)[
        group_ids
    ]
    log_counts = np.log1p(basis_labels.sum(axis=0))
    log_counts = (log_counts - log_counts.mean()) / 2
    density = min(float(basis_labels.mean()), 0.5)
    miss_rate, false_rate = config.error_rate, config.error_rate * density / (1 - density)
    calibration_indices = basis_indices[: max(config.max_calibration_pair_count // labels.shape[1], 1)]

    scores, log_variances = regression.predict_scores(basis_labels.astype(np.float32), progress)
    log_variances -= log_variances[basis_indices].mean()
    log_variances = np.clip(log_variances / max(log_variances[basis_indices].std(), 0.01), -4, 4)
    # Standardizing each word's scores undoes the ridge's stronger shrinkage of rare words.
    basis_scores = scores[basis_indices]
    z_scores = (scores - basis_scores.mean(axis=0)) / np.maximum(basis_scores.std(axis=0), 0.01)
    weights = _fit_noisy_logistic_regression(
        _compute_features(
            scores[calibration_indices],
            z_scores[calibration_indices],
            log_counts,
            log_variances[calibration_indices],
        ),
        labels[calibration_indices],
        miss_rate,
        false_rate,
        config.weight_precision,
    )
    errors = np.empty(labels.shape, np.float32)
    for start in range(0, len(labels), _BATCH_SIZE):
        progress(_STAGE, 0, 0)
        batch = slice(start, start + _BATCH_SIZE)
        logits = _compute_features(scores[batch], z_scores[batch], log_counts, log_variances[batch]) @ weights
        errors[batch] = compute_error_posteriors(logits, labels[batch], miss_rate, false_rate)
    errors *= is_supported
    corrected_targets = np.abs(basis_labels - errors[basis_indices])
    segment_weights = _fit_segment_weights(embedding, features, basis_indices, corrected_targets, config)
    return LabelNoiseEstimate(errors, embedding, segment_weights, config.area_exponent)


def compute_error_posteriors(
    logits: np.ndarray, labels: np.ndarray, miss_rate: float, false_rate: float
) -> np.ndarray:
    """Apply Bayes' rule to the `logits` of a word's presence and its observed bool `labels`, of equal shape.

    `miss_rate` is P(no label | present), and `false_rate` is P(label | absent).
    """
    return compute_sigmoid(
        np.where(
            labels,
            np.log(false_rate / (1 - miss_rate)) - logits,
            np.log(miss_rate / (1 - false_rate)) + logits,
        )
    )


class _HeldOutRegression:
    """Gaussian process regression in which each photo is predicted without its group, in closed form."""

    def __init__(
        self,
        inputs: np.ndarray,
        basis_indices: np.ndarray,
        group_ids: np.ndarray,
        parameters: KernelParameters,
    ) -> None:
        self._inputs, self._basis, self._parameters = inputs, inputs[basis_indices], parameters
        self._group_ids = group_ids
        kernel = parameters.compute_kernel(self._basis, self._basis)
        self._inverse = invert_regularized_kernel(kernel, parameters.alpha)
        self._basis_rows_by_group: dict[int, list[int]] = {}
        for row, group_id in enumerate(group_ids[basis_indices].tolist()):
            self._basis_rows_by_group.setdefault(group_id, []).append(row)

    def predict_scores(self, targets: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
        """Fit (basis_count, word_count) `targets`; return all photos' means and log predictive variances."""
        parameters, inverse, photo_count = self._parameters, self._inverse, len(self._inputs)
        scores = np.empty((photo_count, targets.shape[1]), np.float32)
        variances, coefficients = np.empty(photo_count, np.float32), inverse @ targets
        for start in range(0, photo_count, _BATCH_SIZE):
            progress(_STAGE, start, photo_count)
            batch = slice(start, start + _BATCH_SIZE)
            kernel = parameters.compute_kernel(self._inputs[batch], self._basis)
            smoother = kernel @ inverse
            scores[batch] = kernel @ coefficients
            variances[batch] = 1 + parameters.bias + parameters.alpha - (smoother * kernel).sum(axis=1)
            for index, group_id in enumerate(self._group_ids[batch].tolist()):
                if rows := self._basis_rows_by_group.get(group_id):  # Block downdate of the inverse.
                    correction = np.linalg.solve(inverse[np.ix_(rows, rows)], smoother[index, rows])
                    scores[start + index] -= correction @ coefficients[rows]
                    variances[start + index] += correction @ smoother[index, rows]
        return scores, np.log(np.maximum(variances, parameters.alpha))


def _compute_features(
    scores: np.ndarray, z_scores: np.ndarray, log_counts: np.ndarray, log_variances: np.ndarray
) -> np.ndarray:
    """Compute calibration features of shape (photo_count, word_count, feature_count)."""
    roots, variances = np.sqrt(np.maximum(scores, 0) + 0.01), log_variances[:, None]
    features = np.float32(1), scores, roots, log_counts, log_counts * roots, variances, variances * roots
    return np.stack(np.broadcast_arrays(*features, np.arcsinh(z_scores)), axis=-1)


def _fit_noisy_logistic_regression(
    features: np.ndarray, labels: np.ndarray, miss_rate: float, false_rate: float, precision: float
) -> np.ndarray:
    """Find the maximum a posteriori weights by L-BFGS, with forward correction for the label noise."""
    from scipy.optimize import minimize

    features, labels = features.reshape(labels.size, -1), labels.ravel()
    scale = 1 - miss_rate - false_rate

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        present = compute_sigmoid(features @ weights)
        observed = false_rate + scale * present
        slopes = (observed - labels) / (observed * (1 - observed)) * scale * present * (1 - present)
        loss = precision * weights @ weights / 2 - np.log(np.where(labels, observed, 1 - observed)).sum()
        return loss, slopes @ features + precision * weights

    initial_weights = np.zeros(features.shape[1])
    initial_weights[:2] = -5, 10  # A sigmoid centered on a score of 0.5.
    return minimize(compute_loss, initial_weights, jac=True, method="L-BFGS-B").x


def _fit_segment_weights(
    embedding: Embedding,
    features: Features,
    indices: np.ndarray,
    targets: np.ndarray,
    config: LabelNoiseConfig,
) -> np.ndarray:
    """Fit ridge regression from the mean-pooled segments of the photos `indices` to their `targets`."""
    pooled = np.stack(
        [
            compute_pooling_weights(features.areas[index])
            @ embedding.embed_segments(features.descriptors[index])
            for index in indices
        ]
    )
    pooled -= pooled.mean(axis=0)
    gram = pooled.T @ pooled + config.segment_ridge_penalty * np.eye(pooled.shape[1], dtype=np.float32)
    return np.linalg.solve(gram, pooled.T @ targets)
