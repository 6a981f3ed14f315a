"""Self-training of the kernel ridge model on photos whose keywords may be incomplete.

A word accepted or rejected in review has the weight of a keyword. Every other word gets a weak pseudo-label
from the model's own score, so a photo without keywords is never a plain negative.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.models.learned.config import SelfTrainingConfig
from engine.models.learned.kernel_ridge import KernelRidgeModel, invert_regularized_kernel
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.errors import Progress

_NO_FOLD = -1


class SelfTrainingSet(NamedTuple):
    """Reviewed photos, then the dataset's unlabeled photos, then the reference photos."""

    inputs: np.ndarray  # float32, (photo_count, feature_count)
    group_ids: np.ndarray  # Of the leading photos that are also in the training set.
    accepted: KeywordMatrix  # Of the reviewed photos.
    rejected: KeywordMatrix  # Of the reviewed photos.
    unlabeled_count: int
    has_enough_negatives: np.ndarray  # bool, (word_count,)
    zero_shot_probabilities: np.ndarray | None = None  # (photo_count, word_count)
    zero_shot_weights: np.ndarray | None = None  # (fit_count, word_count)


def run_self_training(
    model: KernelRidgeModel,
    basis_group_ids: np.ndarray,
    photos: SelfTrainingSet,
    config: SelfTrainingConfig,
    progress: Progress,
) -> tuple[KernelRidgeModel, np.ndarray]:
    """Add `photos` to the basis, by kernel ridge regression on the residuals to their pseudo-labels.

    Each fit is updated separately, without its held-out fold. Fully labeled photos are *anchors*, with a
    residual of zero.

    Returns:
        The model, and its decision scores for `photos`, shape (photo_count, word_count).
    """
    parameters, fold_count, reviewed_count = model.parameters, model.fold_count, len(photos.accepted)
    inputs = np.vstack([photos.inputs, np.zeros_like(photos.inputs[:1])])  # The last row is the origin.
    basis = model.basis_embeddings.astype(np.float32)
    input_count, basis_count = len(inputs), len(basis)
    anchor_count = min(basis_count, config.max_anchor_count)
    basis_kernel = parameters.compute_kernel(inputs, basis)
    joint_inputs = np.vstack([inputs, basis[:anchor_count]])
    joint_kernel = parameters.compute_kernel(joint_inputs, joint_inputs)
    alphas = np.r_[
        np.full(input_count - 1, config.pseudo_label_alpha),
        config.origin_alpha,
        np.full(anchor_count, parameters.alpha),
    ]
    input_kernel = joint_kernel[:input_count].copy()
    inverse = invert_regularized_kernel(joint_kernel, alphas)

    folds = np.r_[
        photos.group_ids % fold_count,
        np.full(input_count - len(photos.group_ids), _NO_FOLD),
        basis_group_ids[:anchor_count] % fold_count,
    ]
    is_unlabeled = np.zeros(len(joint_inputs), bool)
    is_unlabeled[reviewed_count : reviewed_count + photos.unlabeled_count] = True
    is_accepted, is_reviewed = np.zeros((2, input_count, photos.accepted.word_count), bool)
    is_accepted[:reviewed_count] = photos.accepted.to_dense()
    is_reviewed[:reviewed_count] = is_accepted[:reviewed_count] | (photos.rejected.to_dense() > 0)
    # Reviewed photos are often similar, and their pseudo-labels would outweigh other words' keywords.
    is_ignored = np.outer(np.arange(input_count) < reviewed_count, photos.has_enough_negatives)

    coefficients = np.zeros(
        (fold_count + 1, basis_count + input_count, photos.accepted.word_count), np.float16
    )
    intercepts = model.intercepts.copy()
    score_range = config.positive_score - config.negative_score
    for fold in range(fold_count + 1):
        progress("Learning from photos without keywords", fold, fold_count)
        unrounded = np.zeros(coefficients.shape[1:], np.float32)
        unrounded[:basis_count] = model.dual_coefficients[fold]
        zero_shot = np.zeros(is_accepted.shape, np.float32)
        if photos.zero_shot_probabilities is not None and photos.zero_shot_weights is not None:
            zero_shot[:-1] = photos.zero_shot_probabilities * photos.zero_shot_weights[fold]
        initial_scores = basis_kernel @ unrounded[:basis_count] + intercepts[fold] + zero_shot
        is_training = folds != fold
        is_labeled = is_reviewed & is_training[:input_count, None]
        # The first iteration excludes unlabeled photos, many of which may be positives.
        first_solver, solver = (
            make_residual_solver(inverse, mask, is_labeled, config.pseudo_label_alpha - parameters.alpha)
            for mask in (is_training & ~is_unlabeled, is_training)
        )
        targets = np.where(is_labeled, is_accepted, np.where(is_ignored, initial_scores, zero_shot))
        for solve in (first_solver, *[solver] * config.iteration_count):
            update = solve(targets - initial_scores)
            scores = initial_scores + input_kernel @ update
            pseudo_labels = np.clip((scores - config.negative_score) / score_range, 0, 1)
            # Only a rejection may lower a score below its zero-shot value.
            targets = np.maximum(pseudo_labels, np.minimum(scores, zero_shot))
            targets = np.where(is_labeled, is_accepted, np.where(is_ignored, scores, targets))
            targets[-1] = 0
        unrounded[:anchor_count] += update[input_count:]
        unrounded[basis_count:] = update[:input_count]
        coefficients[fold] = unrounded
        intercepts[fold] += parameters.orthogonal_value * (unrounded - coefficients[fold]).sum(axis=0)
    basis = np.vstack([model.basis_embeddings, inputs.astype(np.float16)])
    model = replace(model, basis_embeddings=basis, dual_coefficients=coefficients, intercepts=intercepts)
    return model, scores[:-1]


def make_residual_solver(
    inverse: np.ndarray, is_included: np.ndarray, is_labeled: np.ndarray, alpha_reduction: float
) -> Callable[[np.ndarray], np.ndarray]:
    """Build a ridge solver with a penalty per (photo, word), from Woodbury updates of one inverse.

    Args:
        inverse: Of the regularized kernel, shape (row_count, row_count); the anchors come last.
        is_included: bool, shape (row_count,). Other rows get zero coefficients.
        is_labeled: bool, shape (input_count, word_count). Where the penalty is lower by `alpha_reduction`.

    Returns:
        A function from residuals (input_count, word_count) to dual coefficients (row_count, word_count).
    """
    input_count, excluded = len(is_labeled), np.flatnonzero(~is_included)
    columns = inverse[:, :input_count] - inverse[:, excluded] @ np.linalg.solve(
        inverse[np.ix_(excluded, excluded)], inverse[excluded, :input_count]
    )
    columns[excluded] = columns[:, excluded[excluded < input_count]] = 0
    word_updates = []
    for word_index in np.flatnonzero(is_labeled.any(axis=0)):
        rows = np.flatnonzero(is_labeled[:, word_index])
        block_inverse = invert_regularized_kernel(-columns[np.ix_(rows, rows)], 1 / alpha_reduction)
        word_updates.append((word_index, rows, block_inverse))

    def solve_residuals(residuals: np.ndarray) -> np.ndarray:
        coefficients = columns @ residuals
        if not word_updates:
            return coefficients
        correction = np.zeros_like(residuals)
        for word_index, rows, block_inverse in word_updates:
            correction[rows, word_index] = block_inverse @ coefficients[rows, word_index]
        return coefficients + columns @ correction

    return solve_residuals
