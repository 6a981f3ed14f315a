"""Multiple-instance learning (MIL) of the patch clusters that show each keyword, or only background.

A patch token encodes its context, so the sky around an airplane resembles `airplane`. Each word is therefore
fitted to the difference between its clusters and the rest of the *same* photos, which cancels the context.
A *thing* must stand out within its photo; *stuff* need not. Thingness is estimated from the attention of
the network's class token.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.models.learned.config import ClusterMilConfig
from engine.models.learned.embedding import compute_pooling_weights
from engine.models.learned.patch_classifier import center_on_midrange, compute_text_similarities
from engine.regions.patches import build_cluster_membership
from engine.regions.regions import Patches, Regions
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.arrays import softmax


class Clusters(NamedTuple):
    """One photo's clusters of similar patches. Stacked, each array gains a leading photo axis."""

    tokens: np.ndarray  # Mean token, (cluster_count, feature_count).
    areas: np.ndarray  # Area fraction, (cluster_count,).
    attention: np.ndarray  # Mean log attention minus the photo's mean, (cluster_count,).
    border_fractions: np.ndarray  # Fraction of patches on the border minus the photo's, (cluster_count,).
    segment_fractions: np.ndarray  # (cluster_count, segment_count); each row sums to 1.

    @classmethod
    def from_patches(cls, patches: Patches, regions: Regions) -> "Clusters":
        weights = build_cluster_membership(patches.clusters)
        areas = weights.mean(axis=1)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)
        weights[areas == 0] = weights[areas.argmax()]  # So that an empty cluster is never the sole best.
        is_border = np.ones(patches.clusters.shape, np.float32)
        is_border[1:-1, 1:-1] = 0
        return cls(
            weights @ patches.weights.reshape(weights.shape[1], -1) @ patches.basis,
            areas,
            weights @ (patches.attention - patches.attention.mean()).ravel(),
            weights @ (is_border - is_border.mean()).ravel(),
            weights @ patches.get_segment_membership(regions).T / len(regions.levels),
        )

    @classmethod
    def from_photos(cls, photo_clusters: Sequence["Clusters"]) -> "Clusters":
        return cls(*map(np.stack, zip(*photo_clusters, strict=True)))


def fit_cluster_margins(
    embeddings: np.ndarray,
    clusters: Clusters,
    keywords: KeywordMatrix,
    config: ClusterMilConfig,
    reference: tuple[np.ndarray, np.ndarray] | None = None,
    margin_priors: np.ndarray | float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Alternate between within-photo contrastive ridge fits and winner-take-all selection of clusters.

    Args:
        embeddings: Standardized unit tokens, float32, shape (photo_count, cluster_count, feature_count).
        keywords: At least one for each photo.
        reference: The segment embeddings and areas of the reference photos, which are negatives.
        margin_priors: Added to the margins in every iteration.

    Returns:
        Margins, shape (entry_count, cluster_count), and each word's thingness from 0 to 1, shape
        (word_count,). A cluster whose margins are all negative is background.
    """
    photos, words, entries_by_word = keywords.photo_indices, keywords.word_indices, keywords.entries_by_word
    weights = compute_pooling_weights(clusters.areas)
    entry_weights, attention = weights[photos], clusters.attention[photos]
    saliency = attention - clusters.border_fractions[photos]
    attention = attention.clip(*config.attention_range)

    def average_by_word(values: np.ndarray) -> np.ndarray:
        return (np.bincount(words, values, keywords.word_count) / np.maximum(keywords.counts, 1)).astype(
            np.float32
        )

    def score_clusters(coefficients: np.ndarray) -> np.ndarray:
        """Score each entry's clusters, scaled so that a word's peak score averages 1 over its photos."""
        scores = np.empty(entry_weights.shape, np.float32)
        for word_coefficients, entries in zip(coefficients, entries_by_word, strict=True):
            scores[entries] = embeddings[photos[entries]] @ word_coefficients
        return scores / np.maximum(average_by_word(scores.max(axis=1)), 1e-6)[words, None]

    def compute_margins(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        peak_weights = softmax(config.peak_inverse_temperature * scores) * entry_weights
        peak_saliency = average_by_word((peak_weights * saliency).sum(axis=1) / peak_weights.sum(axis=1))
        thingness = 1 / (1 + np.exp(config.thing_slope * (config.thing_attention - peak_saliency)))
        entry_thingness = thingness[words, None]
        scores = scores - config.context_fraction * entry_thingness * scores.min(axis=1, keepdims=True)
        peaks = np.maximum(scores.max(axis=1, keepdims=True), config.min_peak_score)
        scores /= peaks**config.normalization_exponent
        scores += config.attention_weight * entry_thingness * attention
        return scores + margin_priors - _interpolate_pair(config.score_thresholds, entry_thingness), thingness

    pooled, gram = _compute_moments(embeddings, weights)
    photo_count: float = len(pooled)
    moments = np.stack([pooled[photos[entries]].sum(axis=0) for entries in entries_by_word])
    pooled_sum, pooled_gram = pooled.sum(axis=0), pooled.T @ pooled
    if reference:  # A few photos of one word have no other negatives. In a large set these may be positives.
        weight = min(1, config.reference_photo_count / len(keywords))
        reference_pooled, reference_gram = _compute_moments(
            reference[0], compute_pooling_weights(reference[1])
        )
        photo_count, gram = photo_count + weight * len(reference_pooled), gram + weight * reference_gram
        pooled_sum = pooled_sum + weight * reference_pooled.sum(axis=0)
        pooled_gram = pooled_gram + weight * reference_pooled.T @ reference_pooled
    centered_moments = moments - np.outer(keywords.counts / photo_count, pooled_sum)
    initial_scores = score_clusters(centered_moments @ _invert_gram(pooled_gram, config.photo_alpha))
    # With few positives, a photo's only keyword probably names its salient object. The prior is much weaker
    # for one of several keywords: `face` and `body` must not both start from the face.
    prior_count, keyword_counts = config.thing_prior_count, np.diff(keywords.row_offsets)[photos]
    prior_strengths = prior_count / (prior_count + keywords.counts[words]) / keyword_counts
    initial_scores += config.thing_prior_weight * np.square(prior_strengths)[:, None] * attention
    inverse_covariance = _invert_gram(gram / photo_count, config.cluster_alpha)

    margins, thingness = compute_margins(initial_scores)
    for _ in range(config.iteration_count):
        entry_thingness = thingness[words, None]
        best_margins = np.maximum.reduceat(margins, keywords.row_offsets[:-1])[photos]
        min_margins = _interpolate_pair(config.positive_margins, entry_thingness)
        is_positive = (margins >= best_margins) & (margins > min_margins)
        # A keyword that wins no cluster, such as a synonym of another, shares its best one.
        has_positive = is_positive.any(axis=1, keepdims=True)
        is_positive |= (margins == margins.max(axis=1, keepdims=True)) & ~has_positive
        is_negative = margins < np.maximum(best_margins, 0) - config.negative_margin
        positives, negatives = is_positive * entry_weights, is_negative * entry_weights
        positives /= np.maximum(positives.sum(axis=1, keepdims=True), 1e-9)
        negatives /= np.maximum(negatives.sum(axis=1, keepdims=True), config.min_negative_weight)
        targets = positives - _interpolate_pair(config.negative_weights, entry_thingness) * negatives
        moments = np.stack(
            [np.tensordot(targets[entries], embeddings[photos[entries]], 2) for entries in entries_by_word]
        )
        scores, initial_weight = score_clusters(moments @ inverse_covariance), config.initial_score_weight
        margins, thingness = compute_margins((1 - initial_weight) * scores + initial_weight * initial_scores)
    return margins, thingness


def compute_text_priors(
    text_embeddings: np.ndarray,
    segment_embeddings: np.ndarray,
    clusters: Clusters,
    keywords: KeywordMatrix,
    config: ClusterMilConfig,
) -> np.ndarray:
    """Turn image-text similarities into float32 priors of shape (entry_count, cluster_count).

    Args:
        text_embeddings: Shape (word_count, feature_count).
        segment_embeddings: Text-aligned, shape (photo_count, segment_count, feature_count).
    """
    similarities = [
        compute_text_similarities(text_embeddings[keywords.get_photo_words(photo_index)], segments)
        @ clusters.segment_fractions[photo_index].T
        for photo_index, segments in enumerate(segment_embeddings)
    ]
    count = config.few_shot_count
    weights = config.text_prior_weight + config.few_shot_text_prior_weight * count / (count + keywords.counts)
    centered = center_on_midrange(np.concatenate(similarities))
    return (weights[keywords.word_indices, None] * centered).astype(np.float32)


def _compute_moments(embeddings: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute each photo's weighted mean embedding, and the weighted Gram matrix of all embeddings."""
    scaled = (embeddings * np.sqrt(weights)[:, :, None]).reshape(-1, embeddings.shape[2])
    return (weights[:, None] @ embeddings)[:, 0], scaled.T @ scaled


def _interpolate_pair(stuff_and_thing: tuple[float, float], thingness: np.ndarray) -> np.ndarray:
    stuff_value, thing_value = stuff_and_thing
    return stuff_value + (thing_value - stuff_value) * thingness


def _invert_gram(gram: np.ndarray, alpha: float) -> np.ndarray:
    return np.linalg.inv(gram + alpha * np.eye(len(gram))).astype(np.float32)
