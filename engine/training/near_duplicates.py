"""Grouping of near-duplicates, such as several shots of one scene, so that they share a fold."""

from dataclasses import replace

import numpy as np

from engine.models.config import DEFAULT_CONFIG, NearDuplicateConfig, TrainingConfig
from engine.models.learned.embedding import Embedding
from engine.models.rule import MIN_LEARNED_FEATURE_COUNT
from engine.regions.features import Features
from engine.utils.arrays import l2_normalize


def group_near_duplicates(features: Features, training_config: TrainingConfig = DEFAULT_CONFIG) -> np.ndarray:
    """Group near-duplicates by agglomerative clustering with union-find.

    Returns group IDs, consecutive from 0 in order of appearance: integer, shape (photo_count,).
    """
    photo_count, config = len(features), training_config.near_duplicates
    if photo_count < 2:
        return np.arange(photo_count)
    embeddings, min_cosine = _embed_photos(features, training_config)
    parents, group_sizes = list(range(photo_count)), [1] * photo_count

    def find_root(photo_index: int) -> int:
        while parents[photo_index] != photo_index:
            parents[photo_index] = parents[parents[photo_index]]
            photo_index = parents[photo_index]
        return photo_index

    for _, first, second in sorted(_find_similar_pairs(embeddings, min_cosine, config), reverse=True):
        first, second = sorted((find_root(first), find_root(second)))
        is_merge_blocked = (
            first == second or embeddings[first] @ embeddings[second] < min_cosine - config.merge_tolerance
        )
        if not is_merge_blocked and group_sizes[first] + group_sizes[second] <= max(
            config.min_group_limit, config.max_group_fraction * photo_count
        ):
            parents[second] = first
            group_sizes[first] += group_sizes[second]
    return np.unique([find_root(photo_index) for photo_index in range(photo_count)], return_inverse=True)[1]


def find_cross_split_pairs(
    features: Features, split_indices: np.ndarray, training_config: TrainingConfig = DEFAULT_CONFIG
) -> list[tuple[float, int, int]]:
    """Pair each photo with its nearest near-duplicate in a lower split, by exact search.

    `split_indices` is integer, shape (photo_count,). Returns (cosine, photo index, index of the photo in the
    lower split) triples by descending cosine.
    """
    if len(splits := np.unique(split_indices)) < 2:
        return []
    embeddings, min_cosine = _embed_photos(features, training_config)
    pairs: list[tuple[float, int, int]] = []
    for split_index in splits[1:]:
        queries = np.flatnonzero(split_indices == split_index)
        candidates = np.flatnonzero(split_indices < split_index)
        candidate_embeddings = embeddings[candidates]
        for batch in np.array_split(queries, len(queries) // training_config.near_duplicates.bucket_size + 1):
            cosines = embeddings[batch] @ candidate_embeddings.T
            columns = np.minimum(cosines.max(axis=1), 1), batch, candidates[cosines.argmax(axis=1)]
            pairs += zip(*(column.tolist() for column in columns), strict=True)
    return sorted((pair for pair in pairs if pair[0] >= min_cosine), reverse=True)


def _embed_photos(features: Features, training_config: TrainingConfig) -> tuple[np.ndarray, float]:
    """Return unit vectors, float32 (photo_count, feature_count), and the near-duplicates' minimum cosine."""
    config = training_config.near_duplicates
    embedding_config = replace(training_config.learned.embedding, landmark_count=0)
    embedding = Embedding.fit_model(features[: config.bucket_size], config=embedding_config)
    global_embeddings, pooled_embeddings, *_ = embedding.embed_photos(features)
    # The global embedding's second half comes from a middle layer, which is sensitive to blur and noise.
    embeddings = np.hstack(
        [l2_normalize(global_embeddings[:, : features.descriptors.shape[2]]), pooled_embeddings]
    )
    embeddings *= np.float32(0.5**0.5)
    is_short = features.descriptors.shape[2] < MIN_LEARNED_FEATURE_COUNT
    return embeddings, config.min_short_cosine if is_short else config.min_cosine


def _find_similar_pairs(
    embeddings: np.ndarray, min_cosine: float, config: NearDuplicateConfig
) -> list[tuple[float, int, int]]:
    """Find (cosine, photo index, photo index) triples by approximate nearest-neighbor search.

    Only photos that share one of their two nearest pivots are compared.
    """
    pivot_count = len(embeddings) // config.bucket_size  # In digest order, the first photos are random.
    buckets = [np.arange(len(embeddings))]
    if pivot_count > 4:
        nearest = np.argsort(-embeddings @ embeddings[:pivot_count].T, axis=1)[:, :2]
        buckets = [np.flatnonzero((nearest == pivot).any(axis=1)) for pivot in range(pivot_count)]
    pairs: list[tuple[float, int, int]] = []
    for bucket in buckets:
        members = embeddings[bucket]
        for start in range(1, len(bucket), config.bucket_size):
            stop = start + config.bucket_size
            similarities = np.tril(members[start:stop] @ members[:stop].T, start - 1)
            rows = np.flatnonzero(similarities.max(axis=1) >= min_cosine)
            neighbor_count = min(config.neighbor_count, similarities.shape[1])
            columns = np.argpartition(similarities[rows], -neighbor_count, axis=1)[
                :, -neighbor_count:
            ].ravel()
            rows = rows.repeat(neighbor_count)
            is_similar = similarities[rows, columns] >= min_cosine
            rows, columns = rows[is_similar], columns[is_similar]
            pair_columns = similarities[rows, columns], bucket[start + rows], bucket[columns]
            pairs += zip(*(column.tolist() for column in pair_columns), strict=True)
    return pairs
