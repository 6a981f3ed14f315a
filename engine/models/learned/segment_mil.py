"""Multiple-instance learning (MIL) of the segments that show each keyword of a training photo.

A ridge fit of the keywords to mean-pooled photos also scores single segments. The segments that each keyword
wins then train the next fit. All cross-validation fits run at once, along the last axis of every array.
"""

import numpy as np

from engine.models.learned.config import SegmentMilConfig
from engine.types.keyword_matrix import KeywordMatrix


def assign_segments(
    segments: np.ndarray,
    weights: np.ndarray,
    keywords: KeywordMatrix,
    is_training: np.ndarray,
    config: SegmentMilConfig,
) -> tuple[np.ndarray, np.ndarray]:
    """Assign segments to keywords by alternating ridge regression and winner-take-all selection.

    Args:
        segments: float32 unit vectors, shape (photo_count, segment_count, feature_count).
        weights: Pooling weights, shape (photo_count, segment_count).
        is_training: The photos that each fit may use; bool, shape (photo_count, fit_count).

    Returns:
        Each keyword's exemplars, bool, shape (entry_count, segment_count, fit_count), and the background
        segments, bool, shape (photo_count, segment_count, fit_count).
    """
    (_, segment_count, feature_count), fit_count = segments.shape, is_training.shape[1]
    entries_by_word, is_usable = keywords.entries_by_word, is_training[keywords.photo_indices]
    positive_counts = np.stack([is_usable[entries].sum(axis=0) for entries in entries_by_word])
    frequencies = (positive_counts / np.maximum(is_training.sum(axis=0), 1)).astype(np.float32)

    def gather_segments(entries: np.ndarray) -> np.ndarray:
        return segments[keywords.photo_indices[entries]].reshape(-1, feature_count)

    def score_segments(moments: list[np.ndarray], inverse_grams: np.ndarray) -> np.ndarray:
        coefficients = np.stack(moments, axis=1) @ inverse_grams
        scores = np.empty((len(keywords.word_indices), segment_count, fit_count), np.float32)
        for word_index, entries in enumerate(entries_by_word):
            word_scores = gather_segments(entries) @ coefficients[:, word_index].T
            scores[entries] = word_scores.reshape(-1, segment_count, fit_count)
        return scores

    def select_segments(scores: np.ndarray, min_fraction: float) -> tuple[np.ndarray, np.ndarray]:
        peaks = scores.max(axis=1) * is_usable
        peak_sums = np.stack([peaks[entries].sum(axis=0) for entries in entries_by_word])
        mean_peaks = peak_sums / np.maximum(positive_counts, 1)
        scale = 1 / np.maximum(mean_peaks, 1e-6, dtype=np.float32)[keywords.word_indices, None]
        scores, peaks = scores * scale, peaks[:, None] * scale
        best_scores = np.maximum.reduceat(scores, keywords.row_offsets[:-1])
        is_positive = (scores >= best_scores[keywords.photo_indices]) & (scores >= min_fraction * peaks)
        # A keyword that wins no segment, such as a synonym of another, shares its best one.
        has_positive = is_positive.any(axis=1, keepdims=True)
        is_positive |= (scores == peaks) & (peaks > config.fallback_score) & ~has_positive
        is_background = best_scores < config.background_score
        return is_positive & is_usable[:, None], is_background & is_training[:, None]

    pooled = (weights[:, None] @ segments)[:, 0]
    pooled_sums = is_training.T @ pooled
    moments = [
        is_usable[entries].T @ pooled[keywords.photo_indices[entries]] - frequency[:, None] * pooled_sums
        for frequency, entries in zip(frequencies, entries_by_word, strict=True)
    ]
    unit_weights = np.ones((len(pooled), 1), np.float32)
    inverse_grams = _invert_grams(pooled[:, None], unit_weights, is_training, config.photo_alpha)
    scores = score_segments(moments, inverse_grams)
    scores += frequencies[keywords.word_indices, None]
    inverse_grams = _invert_grams(segments, weights, is_training, config.segment_alpha)
    for _ in range(config.iteration_count):
        targets = (
            select_segments(scores, config.positive_fraction)[0] * weights[keywords.photo_indices, :, None]
        )
        targets /= np.maximum(targets.sum(axis=1, keepdims=True), 1e-9)
        moments = [
            targets[entries].reshape(-1, fit_count).T @ gather_segments(entries)
            for entries in entries_by_word
        ]
        scores = score_segments(moments, inverse_grams)
    return select_segments(scores, config.exemplar_fraction)


def _invert_grams(
    vectors: np.ndarray, weights: np.ndarray, is_training: np.ndarray, alpha: float
) -> np.ndarray:
    """Invert each fit's regularized, weighted Gram matrix; (fit_count, feature_count, feature_count)."""
    feature_count = vectors.shape[2]
    held_out_grams = np.empty((is_training.shape[1], feature_count, feature_count))
    for fit_index, is_held_out in enumerate(~is_training.T):
        scaled = (vectors[is_held_out] * np.sqrt(weights[is_held_out])[:, :, None]).reshape(-1, feature_count)
        held_out_grams[fit_index] = scaled.T @ scaled
    # The folds partition the photos, so their sum is the Gram matrix of all photos.
    grams = held_out_grams.sum(axis=0) - held_out_grams
    return np.linalg.inv(grams + alpha * np.eye(feature_count)).astype(np.float32)
