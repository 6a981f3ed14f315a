"""Equation 6 of the paper at every threshold, computed incrementally from one set of similarities."""

import numpy as np

from engine.types.keyword_matrix import KeywordMatrix

_LOOKUP_TABLE_SIZE = 2**13
_KEYWORD_BATCH_SIZE = 5


def compute_inverse_norm(nonzero_counts: np.ndarray) -> np.ndarray:
    """Compute 1 / L2 norm of binary vectors. A zero vector gets 1, since its dot products are zero anyway."""
    return 1 / np.sqrt(np.maximum(nonzero_counts, 1))


@np.errstate()
def sweep_thresholds(
    max_similarities: np.ndarray,
    example_counts: np.ndarray,
    keywords: KeywordMatrix,
    thresholds: np.ndarray,
    predicted: np.ndarray,
) -> np.ndarray:
    """Fill `predicted` with the top words of each photo at each threshold.

    Thresholds are visited in descending order, so that each match is accumulated once.

    Args:
        max_similarities: float32, shape (photo_count, segment_count, dimension_count).
        example_counts: Training photos per word, shape (photo_count, word_count).
        predicted: PREDICTION_DTYPE, shape (threshold_count, photo_count, caption_length).

    Returns:
        The number of labeled segments, shape (threshold_count,).
    """
    np.setbufsize(64)  # Until this function returns. NumPy's buffering doubles the time of the product below.
    photo_count, segment_count, _ = max_similarities.shape
    threshold_count, caption_length = len(thresholds), predicted.shape[2]
    flat_similarities = max_similarities.swapaxes(0, 1).reshape(segment_count * photo_count, -1)
    bounds, segment_indices, dimension_indices = _sort_matches(
        flat_similarities, thresholds.astype(np.float32)
    )
    counts = [
        np.bincount(segment_indices[bounds[step] : bounds[step + 1]], minlength=photo_count * segment_count)
        for step in range(threshold_count)
    ]
    nonzero_counts = np.cumsum(counts[::-1], axis=0)[::-1]
    segment_scales = compute_inverse_norm(nonzero_counts).reshape(
        threshold_count, segment_count, photo_count, 1
    )
    word_scales = np.pad(compute_inverse_norm(example_counts), ((0, 0), (0, 1)))  # The padding scores zero.

    cooccurrence_counts = np.zeros((segment_count, photo_count, keywords.word_count + 1))
    scaled, photo_indices = np.empty_like(cooccurrence_counts), np.arange(photo_count)[:, None]
    for step in reversed(range(threshold_count)):
        new_matches = slice(bounds[step], bounds[step + 1])
        if new_matches.start == new_matches.stop:
            predicted[step] = predicted[min(step + 1, threshold_count - 1)]
            continue
        add_keywords(
            cooccurrence_counts, segment_indices[new_matches], dimension_indices[new_matches], keywords
        )
        np.multiply(cooccurrence_counts, segment_scales[step], out=scaled)
        # Round to float32, so that mathematically equal cosines tie exactly.
        scores = (scaled.max(axis=0) * word_scales).astype(np.float32)
        word_indices = _select_top_columns(scores, caption_length)
        predicted["word"][step], predicted["score"][step] = word_indices, scores[photo_indices, word_indices]
        predicted["row"][step] = scaled[:, photo_indices, word_indices].astype(np.float32).argmax(axis=0)
    return np.count_nonzero(nonzero_counts, axis=1)


def _sort_matches(
    max_similarities: np.ndarray, thresholds: np.ndarray
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Sort the matches by the highest threshold that they exceed.

    Returns each threshold's start offset, and the matches' segment and dimension indices.
    """
    matches = np.flatnonzero(max_similarities > thresholds[0])
    cosines = max_similarities.ravel().take(matches)
    # A lookup table bins nearly all cosines, several times faster than a binary search.
    table = np.searchsorted(thresholds, np.arange(_LOOKUP_TABLE_SIZE + 1) / _LOOKUP_TABLE_SIZE).astype(
        np.int16
    )
    exceeded_counts = table.take((cosines * _LOOKUP_TABLE_SIZE).astype(np.intp))
    ambiguous_indices = np.flatnonzero(
        cosines > np.append(thresholds, np.float32(np.inf)).take(exceeded_counts)
    )
    exceeded_counts[ambiguous_indices] = np.searchsorted(thresholds, cosines[ambiguous_indices])
    order = np.argsort(exceeded_counts, kind="stable")
    matches = matches.take(order)
    segment_indices = matches // max_similarities.shape[1]
    bounds = np.searchsorted(exceeded_counts.take(order), np.arange(1, len(thresholds) + 2, dtype=np.int16))
    return bounds.tolist(), segment_indices, matches - segment_indices * max_similarities.shape[1]


def add_keywords(
    cooccurrence_counts: np.ndarray,
    segment_indices: np.ndarray,
    dimension_indices: np.ndarray,
    keywords: KeywordMatrix,
) -> None:
    """Add each dimension's keywords to its segment's counts, in place; the last column is padding.

    Padded keyword rows are much faster than ragged ones.
    """
    table = keywords.padded
    for start in range(0, len(table), _KEYWORD_BATCH_SIZE):
        if start:
            has_more = table[start, dimension_indices] < keywords.word_count
            segment_indices, dimension_indices = segment_indices[has_more], dimension_indices[has_more]
        flat_indices = (
            table[start : start + _KEYWORD_BATCH_SIZE].take(dimension_indices, axis=1)
            + segment_indices * cooccurrence_counts.shape[-1]
        )
        np.add.at(cooccurrence_counts.ravel(), flat_indices.ravel(), 1.0)


def _select_top_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """Select the columns of each row's `count` highest scores. The lowest column wins a tie."""
    scores, starts = scores.copy(), np.arange(0, scores.size, scores.shape[1])
    top_columns = np.empty((count, len(scores)), np.intp)
    for rank_columns in top_columns:
        scores.put(scores.argmax(axis=1, out=rank_columns) + starts, -np.inf)
    return top_columns.T
