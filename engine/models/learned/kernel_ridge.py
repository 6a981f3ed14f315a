"""Kernel ridge regression from photo embeddings to keywords, with one fit per cross-validation fold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from engine.metrics.multilabel import compute_metrics_from_counts
from engine.models.learned.config import KernelRidgeConfig
from engine.models.learned.embedding import PhotoEmbeddings
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.errors import Progress
from engine.utils.serialization import stored
from engine.utils.threads import limit_to_one_thread

_STAGE = "Fitting word vectors"
_BATCH_SIZE = 2000


@stored(
    "kernel",
    "scene_share sharpness ridge baseline",
    added={"meaning_share": 0.0},
    attributes={
        "scene_share": "global_weight",
        "sharpness": "gamma",
        "ridge": "alpha",
        "baseline": "bias",
        "meaning_share": "text_aligned_weight",
    },
)
@dataclass(frozen=True)
class KernelParameters:
    """The kernel exp(gamma × (cosine - 1)) + bias, and the ridge penalty `alpha`."""

    global_weight: float  # Of the global embedding in the cosine; the pooled segments have the remainder.
    gamma: float
    alpha: float
    bias: float
    text_aligned_weight: float  # If there is such an embedding, the other two share the remainder.

    @classmethod
    def from_config(cls, config: KernelRidgeConfig) -> "KernelParameters":
        return cls(
            config.default_global_weight,
            config.default_gamma,
            config.default_alpha,
            config.kernel_bias,
            config.text_aligned_weight,
        )

    @property
    def orthogonal_value(self) -> float:
        """The kernel's value at cosine 0."""
        return float(np.exp(-self.gamma) + np.float32(self.bias))

    def concatenate_embeddings(self, embeddings: PhotoEmbeddings) -> np.ndarray:
        """Weight and join the embeddings into unit vectors of shape (photo_count, feature_count)."""
        weights = [self.global_weight, 1 - self.global_weight]
        if len(embeddings) > len(weights):
            weights = [weight * (1 - self.text_aligned_weight) for weight in weights]
            weights.append(self.text_aligned_weight)
        return np.hstack([block * weight**0.5 for block, weight in zip(embeddings, weights, strict=True)])

    def compute_kernel(self, inputs: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Compute the (input_count, basis_count) kernel matrix, a soft form of the paper's equation 4."""
        kernel = inputs @ basis.T
        kernel -= 1
        kernel *= self.gamma
        np.exp(kernel, out=kernel)
        kernel += np.float32(self.bias)
        return kernel


@stored(
    "word vectors",
    "settings axes weights offsets examples",
    attributes={
        "settings": "parameters",
        "axes": "basis_embeddings",
        "weights": "dual_coefficients",
        "offsets": "intercepts",
        "examples": "positive_counts",
    },
)
@dataclass(frozen=True, eq=False)
class KernelRidgeModel:
    """Kernel ridge fits for all words. Near-duplicate group i is in fold i % fold_count."""

    parameters: KernelParameters
    basis_embeddings: np.ndarray  # float16, (basis_count, feature_count)
    dual_coefficients: np.ndarray  # float16, (fit_count, basis_count, word_count)
    intercepts: np.ndarray  # float32, (fit_count, word_count); they compensate for the float16 rounding.
    positive_counts: np.ndarray  # int, (fit_count, word_count)

    @property
    def fold_count(self) -> int:
        return len(self.dual_coefficients) - 1

    def predict_scores(self, embeddings: PhotoEmbeddings, folds: np.ndarray) -> np.ndarray:
        """Predict (photo_count, word_count) decision scores, near 1 for a keyword and near 0 otherwise."""
        inputs = self.parameters.concatenate_embeddings(embeddings)
        if inputs.dtype not in self._basis_by_dtype:
            self._basis_by_dtype[inputs.dtype] = self.basis_embeddings.astype(inputs.dtype)
        kernel = self.parameters.compute_kernel(inputs, self._basis_by_dtype[inputs.dtype])
        scores = self.intercepts[folds]
        for fold in set(folds.tolist()):
            if fold not in self._coefficients_by_fold:
                self._coefficients_by_fold[fold] = self.dual_coefficients[fold].astype(np.float32)
            scores[folds == fold] += kernel[folds == fold] @ self._coefficients_by_fold[fold]
        return scores

    @cached_property
    def _basis_by_dtype(self) -> dict[np.dtype, np.ndarray]:
        return {}

    @cached_property
    def _coefficients_by_fold(self) -> dict[int, np.ndarray]:
        return {}


class RegressionTargets(NamedTuple):
    """The keywords, minus the weighted zero-shot probabilities if there are any."""

    keywords: KeywordMatrix
    zero_shot_probabilities: np.ndarray | None = None  # (photo_count, word_count)
    zero_shot_weights: np.ndarray | None = None  # (fit_count, word_count)

    def stack_columns(self, photo_indices: np.ndarray) -> np.ndarray:
        """Stack keywords and probabilities. The fit is linear, so each fold can combine them afterward."""
        targets = self.keywords.select_photos(photo_indices).to_dense()
        if self.zero_shot_probabilities is None:
            return targets
        return np.hstack([targets, self.zero_shot_probabilities[photo_indices]])

    def combine_coefficients(self, coefficients: np.ndarray, fold: int) -> np.ndarray:
        """Reduce coefficients fitted to `stack_columns` to shape (basis_count, word_count)."""
        if self.zero_shot_weights is None:
            return coefficients
        word_count = self.keywords.word_count
        return coefficients[:, :word_count] - coefficients[:, word_count:] * self.zero_shot_weights[fold]


def select_kernel_parameters(
    embeddings: PhotoEmbeddings, keywords: KeywordMatrix, config: KernelRidgeConfig
) -> KernelParameters:
    """Grid-search the parameters with the best sum of leave-one-out micro and macro F1."""
    defaults = KernelParameters.from_config(config)
    targets = keywords.to_dense()[:, keywords.counts > 1]
    if targets.size - targets.sum() < config.min_negative_count:
        return replace(defaults, global_weight=config.fallback_global_weight)

    def compute_f1_sum(parameters: KernelParameters) -> float:
        scores = predict_leave_one_out(parameters.concatenate_embeddings(embeddings), targets, parameters)
        positive_count = int(targets.sum())
        predicted = scores >= np.partition(scores, -positive_count, axis=None)[-positive_count]
        metrics = compute_metrics_from_counts(
            targets.sum(axis=0), predicted.sum(axis=0), (predicted * targets).sum(axis=0)
        )
        return float(metrics["micro_f1"] + metrics["f1"])

    grid = [
        replace(defaults, global_weight=weight, gamma=gamma, alpha=alpha)
        for weight, (gamma, alpha) in product(config.global_weight_grid, config.gamma_alpha_grid)
    ]
    with limit_to_one_thread():
        return max(grid, key=compute_f1_sum)


def predict_leave_one_out(
    inputs: np.ndarray, targets: np.ndarray, parameters: KernelParameters
) -> np.ndarray:
    """Compute closed-form leave-one-out scores, with the (photo_count, word_count) shape of `targets`."""
    inverse = invert_regularized_kernel(parameters.compute_kernel(inputs, inputs), parameters.alpha)
    return targets - inverse @ targets / inverse.diagonal()[:, None]


def choose_fold_count(group_count: int, basis_count: int, word_count: int, config: KernelRidgeConfig) -> int:
    size_limit = config.max_coefficient_count // max(1, basis_count * word_count)
    return max(1, min(group_count, int(np.clip(size_limit, config.min_fold_count, config.max_fold_count))))


def count_positives_by_fit(keywords: KeywordMatrix, group_ids: np.ndarray, fold_count: int) -> np.ndarray:
    """Count each word's photos in each fit's training data; shape (fit_count, word_count)."""
    counts = np.tile(keywords.counts, (fold_count + 1, 1))
    np.subtract.at(counts, (group_ids[keywords.photo_indices] % fold_count, keywords.word_indices), 1)
    return counts


def fit_kernel_ridge(
    inputs: np.ndarray,
    targets: RegressionTargets,
    *,
    basis_indices: np.ndarray,
    group_ids: np.ndarray,
    fold_count: int,
    parameters: KernelParameters,
    config: KernelRidgeConfig,
    progress: Progress,
) -> KernelRidgeModel:
    """Fit exactly if every photo is in the basis, and with the Nyström approximation otherwise.

    Args:
        inputs: float32 unit vectors, shape (photo_count, feature_count).
        basis_indices: The rows of `inputs` that form the basis.
        group_ids: Each photo's near-duplicate group, shape (photo_count,).
    """
    progress(_STAGE, 0, fold_count)
    keywords = targets.keywords
    fold_members = [np.flatnonzero(group_ids % fold_count == fold) for fold in range(fold_count)]
    if len(basis_indices) == len(inputs):
        solutions = _solve_exactly(inputs, targets, parameters, fold_members)
    else:
        basis, jitter = inputs[basis_indices], config.nystroem_jitter
        solutions = _solve_nystroem(inputs, basis, targets, parameters, fold_members, jitter, progress)
    coefficients = np.empty((fold_count + 1, len(basis_indices), keywords.word_count), np.float16)
    intercepts = np.empty((fold_count + 1, keywords.word_count), np.float32)
    for fold, solution in enumerate(solutions):
        unrounded = targets.combine_coefficients(solution, fold)
        progress(_STAGE, fold, fold_count)
        coefficients[fold] = unrounded
        intercepts[fold] = parameters.orthogonal_value * (unrounded - coefficients[fold]).sum(axis=0)
    counts = count_positives_by_fit(keywords, group_ids, fold_count)
    return KernelRidgeModel(
        parameters, inputs[basis_indices].astype(np.float16), coefficients, intercepts, counts
    )


def _solve_exactly(
    inputs: np.ndarray,
    targets: RegressionTargets,
    parameters: KernelParameters,
    fold_members: list[np.ndarray],
) -> Iterator[np.ndarray]:
    """Yield each fit's dual coefficients, by block downdates of one inverse."""
    inverse = invert_regularized_kernel(parameters.compute_kernel(inputs, inputs), parameters.alpha)
    full_solution = inverse @ targets.stack_columns(np.arange(len(inputs)))
    for held_out in fold_members:
        correction = np.linalg.solve(inverse[np.ix_(held_out, held_out)], full_solution[held_out])
        solution = full_solution - inverse[held_out].T @ correction
        solution[held_out] = 0
        yield solution
    yield full_solution


def _solve_nystroem(
    inputs: np.ndarray,
    basis: np.ndarray,
    targets: RegressionTargets,
    parameters: KernelParameters,
    fold_members: list[np.ndarray],
    jitter: float,
    progress: Progress,
) -> Iterator[np.ndarray]:
    """Yield each fit's dual coefficients by the Nyström method, in time linear in the photo count."""
    from scipy import linalg

    fold_count, basis_count = len(fold_members), len(basis)
    basis_kernel = parameters.compute_kernel(basis, basis)
    basis_kernel.flat[:: basis_count + 1] += jitter * parameters.alpha
    factor = linalg.cholesky(basis_kernel.T, overwrite_a=True, check_finite=False)
    whitening = linalg.lapack.strtri(factor, overwrite_c=True)[0]
    grams = [np.zeros((basis_count, basis_count), np.float32, order="F") for _ in range(fold_count)]
    moments = np.zeros((fold_count, basis_count, targets.stack_columns(np.arange(1)).shape[1]), np.float32)
    for fold, members in enumerate(fold_members):
        for batch in np.array_split(members, len(members) // _BATCH_SIZE + 1):
            progress("Mapping photos", fold, fold_count)
            mapped = parameters.compute_kernel(inputs[batch], basis).T
            mapped = linalg.blas.strmm(1, whitening, mapped, trans_a=True, overwrite_b=True)
            linalg.blas.ssyrk(1, mapped, beta=1, c=grams[fold], overwrite_c=True)
            moments[fold] += mapped @ targets.stack_columns(batch)
    total_gram, total_moment = reduce(np.add, grams), moments.sum(axis=0)
    total_gram[np.diag_indices(basis_count)] += parameters.alpha

    def solve_normal_equations(gram: np.ndarray, moment: np.ndarray) -> np.ndarray:
        return whitening @ linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True), moment)

    for fold_gram, fold_moment in zip(grams, moments, strict=True):
        yield solve_normal_equations(total_gram - fold_gram, total_moment - fold_moment)
    yield solve_normal_equations(total_gram, total_moment)


def invert_regularized_kernel(kernel: np.ndarray, alpha: float | np.ndarray) -> np.ndarray:
    """Invert `kernel + diag(alpha)` by Cholesky factorization. Overwrites `kernel`, which is float32."""
    from scipy.linalg import lapack

    if not len(kernel):
        return kernel
    kernel.flat[:: len(kernel) + 1] += alpha
    triangle = lapack.spotri(lapack.spotrf(kernel.T, overwrite_a=True)[0], overwrite_c=True)[0]
    inverse = np.add(triangle, triangle.T, order="C")
    inverse.flat[:: len(kernel) + 1] /= 2
    return inverse
