"""Training of the patch classifier on the soft pseudo-labels that MIL gives to patch clusters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.models.config import TrainingConfig
from engine.models.learned.cluster_mil import (
    Clusters,
    compute_text_priors,
    fit_cluster_margins,
)
from engine.models.learned.cluster_support import ClusterSupport
from engine.models.learned.config import PatchClassifierConfig
from engine.models.learned.patch_classifier import PatchClassifier
from engine.models.rule import fit_z_scores
from engine.models.training_set import TrainingSet, choose_dimensions
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.arrays import l2_normalize, softmax
from engine.utils.errors import Progress
from engine.utils.threads import limit_to_one_thread

_STAGE = "Learning where words go"


class _PseudoLabels(NamedTuple):
    """The clusters' soft labels. A photo's slots hold its keywords, then padding, and last the background."""

    slot_classes: np.ndarray  # (photo_count, slot_count)
    targets: np.ndarray  # (photo_count, cluster_count, slot_count)
    sampling_weights: np.ndarray  # Class-balanced, (photo_count, cluster_count).


def fit_patch_classifier(
    training_set: TrainingSet, keywords: KeywordMatrix, training_config: TrainingConfig, progress: Progress
) -> PatchClassifier | None:
    """Run cluster MIL on `keywords`, then fit softmax regression. None if the descriptor has no patches."""
    config, mil_config = training_config.learned.patch_classifier, training_config.learned.cluster_mil
    keyworded = np.flatnonzero(np.diff(keywords.row_offsets))
    limit = replace(training_config.basis, max_photo_count=config.max_photo_count)
    selected = keyworded[choose_dimensions(keywords.select_photos(keyworded), limit)]
    if not (loaded := _load_clusters(training_set, selected, training_config, progress)):
        return None
    indices = np.array(sorted(loaded))
    reference = training_set.reference
    zero_shot = training_set.zero_shot_classifier
    clusters, keywords = (
        Clusters.from_photos([loaded[index] for index in indices]),
        keywords.select_photos(indices),
    )

    samples = [clusters.tokens[: config.standardization_photo_count]]
    samples += [reference.descriptors] if reference else []
    mean, scale = fit_z_scores(np.vstack([sample.reshape(-1, sample.shape[2]) for sample in samples]))
    embeddings = l2_normalize((clusters.tokens - mean) * scale)
    negatives = (l2_normalize((reference.descriptors - mean) * scale), reference.areas) if reference else None
    text_weights = (
        zero_shot.word_embeddings - zero_shot.distractor_embeddings.mean(axis=0, dtype=np.float32)
        if zero_shot
        else None
    )
    with limit_to_one_thread():  # The matrix products are too small to gain from threads.
        priors: np.ndarray | float = 0
        if text_weights is not None:
            segment_embeddings = training_set.features[indices].segment_siglip_embeddings
            assert segment_embeddings is not None
            priors = compute_text_priors(text_weights, segment_embeddings, clusters, keywords, mil_config)
        margins, thingness = fit_cluster_margins(
            embeddings, clusters, keywords, mil_config, negatives, priors
        )
        labels = _compute_pseudo_labels(clusters.areas, margins, keywords, config)
        weights, biases = _fit_softmax_regression(embeddings, labels, keywords.word_count, config, progress)
        support = ClusterSupport.from_clusters(
            embeddings,
            clusters.segment_fractions * clusters.areas[:, :, None] * len(training_set.features.levels),
            labels.sampling_weights,
            labels.targets[keywords.photo_indices, :, _get_slot_indices(keywords)],
            keywords,
            indices,
        )

    background_areas = clusters.areas[np.maximum.reduceat(margins, keywords.row_offsets[:-1]) < 0]
    background_fraction = background_areas.sum() / len(keywords)
    biases[:-1] += config.stuff_bias * (1 - thingness)
    biases[-1] += np.interp(background_fraction, config.background_fractions, config.background_biases)
    if text_weights is not None:  # Shrink a rare word to the background class, so that its text decides.
        shrinkage = config.text_pseudo_count / (config.text_pseudo_count + keywords.counts)
        weights[:-1] += shrinkage[:, None] * (weights[-1] - weights[:-1])
        biases[:-1] += shrinkage * (biases[-1] - biases[:-1])
        text_weights = (config.text_logit_scale * shrinkage[:, None] * text_weights).astype(np.float16)
    return PatchClassifier(
        mean,
        scale,
        weights.astype(np.float16),
        biases,
        text_weights,
        config.penalty_probability,
        config.penalty_scale,
        config.max_penalty,
        support=support,
    )


def _load_clusters(
    training_set: TrainingSet, indices: np.ndarray, config: TrainingConfig, progress: Progress
) -> dict[int, Clusters]:
    """Map each training index to the photo's clusters."""
    loaded = {}
    for position, regions in training_set.regions([training_set.photos[index] for index in indices]):
        progress(_STAGE, 0, config.learned.patch_classifier.optimizer.step_count)
        if not (patches := regions.patches):
            break
        loaded[int(indices[position])] = Clusters.from_patches(patches, regions)
    return loaded


def _get_slot_indices(keywords: KeywordMatrix) -> np.ndarray:
    """Return each entry's index among its photo's keywords: shape (entry_count,)."""
    return np.arange(len(keywords.word_indices)) - keywords.row_offsets[keywords.photo_indices]


def _compute_pseudo_labels(
    areas: np.ndarray, margins: np.ndarray, keywords: KeywordMatrix, config: PatchClassifierConfig
) -> _PseudoLabels:
    """Take the softmax of `margins`, (entry_count, cluster_count). `areas`: (photo_count, cluster_count)."""
    word_count = keywords.word_count
    slot_classes = np.vstack([keywords.padded, np.full(len(keywords), word_count)]).T
    slot_margins = np.full((*areas.shape, slot_classes.shape[1]), -np.inf, np.float32)
    slot_margins[keywords.photo_indices, :, _get_slot_indices(keywords)] = margins
    slot_margins[:, :, -1] = 0
    runner_up, best = np.moveaxis(np.sort(slot_margins)[:, :, -2:], 2, 0)
    labels = np.take_along_axis(slot_classes, slot_margins.argmax(axis=2), 1)
    sampling_weights = areas * np.where(best - runner_up > config.min_margin_gap, 1, config.ambiguous_weight)
    class_totals = np.bincount(labels.ravel(), sampling_weights.ravel(), word_count + 1)
    sampling_weights *= (class_totals[labels] + 1e-3) ** -config.balance_exponent
    return _PseudoLabels(slot_classes, softmax(slot_margins / config.target_temperature), sampling_weights)


def _fit_softmax_regression(
    embeddings: np.ndarray,
    labels: _PseudoLabels,
    word_count: int,
    config: PatchClassifierConfig,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimize the cross-entropy to `labels` with AdamW, on class-balanced mini-batches.

    SciPy has no stochastic optimizer, and a full-batch one would converge to other weights.

    Args:
        embeddings: float32 unit vectors, shape (photo_count, cluster_count, feature_count).

    Returns:
        float32 weights, shape (word_count + 1, feature_count), and biases, shape (word_count + 1,).
    """
    adam, (slot_classes, targets, sampling_weights) = config.optimizer, labels
    probabilities = sampling_weights.ravel() / sampling_weights.sum()
    batches = np.random.default_rng(adam.seed).choice(
        len(probabilities), (adam.step_count, adam.batch_size), p=probabilities
    )

    weights, first_moment, second_moment = np.zeros((3, word_count + 1, embeddings.shape[2] + 1), np.float32)
    inputs = np.ones((adam.batch_size, weights.shape[1]), np.float32)  # The last column is for the bias.
    rows = np.arange(adam.batch_size)[:, None]
    for step, (photos, clusters) in enumerate(zip(*np.divmod(batches, targets.shape[1]), strict=True), 1):
        progress(_STAGE, step, adam.step_count)
        inputs[:, :-1] = config.input_norm * embeddings[photos, clusters]
        residuals = softmax(inputs @ weights.T)
        np.subtract.at(residuals, (rows, slot_classes[photos]), targets[photos, clusters])
        gradient = residuals.T @ inputs
        first_moment += (gradient - first_moment) * (1 - adam.beta1)
        second_moment += (np.square(gradient) - second_moment) * (1 - adam.beta2)
        learning_rate = adam.learning_rate * (1 - step / adam.step_count)
        weights *= 1 - learning_rate * adam.weight_decay
        step_size = learning_rate * (1 - adam.beta2**step) ** 0.5 / (1 - adam.beta1**step)
        weights -= step_size * first_moment / (np.sqrt(second_moment) + adam.epsilon)
    return config.input_norm * weights[:, :-1], weights[:, -1].copy()
