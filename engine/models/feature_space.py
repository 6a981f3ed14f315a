"""The vectors in which each rule compares segments, photos and words."""

import numpy as np

from engine.models.learned.rule import LearnedRule
from engine.models.paper import PaperRule
from engine.models.renamed_rule import RenamedRule
from engine.models.rule import Rule
from engine.regions.features import Features
from engine.utils.arrays import l2_normalize

_BATCH_SIZE = 32  # Photos; bounds the size of the `paper` rule's similarity matrix.


def compute_vectors(
    rule: Rule, features: Features, training_indices: np.ndarray, threshold: float, *, per_photo: bool
) -> np.ndarray:
    """Compute each segment's vector, or with `per_photo` each photo's.

    Under `paper` a vector is bool, with one dimension for each training photo: true where that photo has a
    segment whose cosine exceeds `threshold`. A photo's vector is the union of its segments', and a training
    photo's own dimension is false. Under `learned` it is a float32 unit vector, whatever `threshold` is.

    Returns:
        Shape (photo_count, segment_count, dimension_count); `segment_count` is 1 with `per_photo`.
    """
    if isinstance(rule, RenamedRule):
        return compute_vectors(rule.rule, features, training_indices, threshold, per_photo=per_photo)
    if isinstance(rule, PaperRule):
        batches = []
        for start in range(0, len(features), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            similarities, _ = rule.compute_similarities(features[batch], training_indices[batch])
            is_match = similarities > np.float32(threshold)
            batches.append(is_match.any(axis=1, keepdims=True) if per_photo else is_match)
        return np.concatenate(batches)
    assert isinstance(rule, LearnedRule)
    if per_photo:
        return l2_normalize(np.hstack(rule.embedding.embed_photos(features)).astype(np.float32))[:, None]
    return rule.embedding.embed_segments(features.descriptors)


def compute_word_vectors(rule: Rule) -> np.ndarray | None:
    """Compute the `paper` rule's word vectors: bool, shape (word_count, dimension_count).

    Returns None under `learned`, where a word is a classifier and not a vector.
    """
    if isinstance(rule, RenamedRule) and (source_vectors := compute_word_vectors(rule.rule)) is not None:
        vectors = np.zeros((len(rule.source_indices), source_vectors.shape[1]), bool)
        np.logical_or.at(vectors, rule.word_map, source_vectors)
        return vectors
    return rule.keywords.matrix.T.toarray() if isinstance(rule, PaperRule) else None
