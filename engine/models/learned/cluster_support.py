"""The patch classifier's training clusters, pooled by word and photo: the evidence for its labels."""

from dataclasses import dataclass

import numpy as np

from engine.models.learned.patch_samples import EMBEDDING_SCALE, quantize_embeddings
from engine.models.rule import Support
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.arrays import l2_normalize
from engine.utils.serialization import stored

_MAX_PHOTOS_PER_WORD = 64
_MIN_TARGET = 0.5  # A cluster with a lower target is an example of another class.


@stored("cluster support", "word_offsets photo_indices segment_indices embeddings weights")
@dataclass(frozen=True, eq=False)
class ClusterSupport:
    """Each entry is the weighted sum of one photo's clusters of one word, as a direction and a norm.

    The cross-entropy's gradient adds each cluster to its word's weights in proportion to its sampling
    weight and its target. To first order, an entry therefore adds `weight × cosine` to the word's logit.
    """

    word_offsets: np.ndarray  # (word_count + 1,); word i has the entries from offset i to offset i + 1.
    photo_indices: np.ndarray  # int32, (entry_count,): training indices.
    segment_indices: np.ndarray  # uint8, (entry_count,): the segment that best overlaps the clusters.
    embeddings: np.ndarray  # int8, (entry_count, feature_count): unit vectors times EMBEDDING_SCALE.
    weights: np.ndarray  # float32, (entry_count,)

    @classmethod
    def from_clusters(
        cls,
        embeddings: np.ndarray,
        segment_overlaps: np.ndarray,
        sampling_weights: np.ndarray,
        targets: np.ndarray,
        keywords: KeywordMatrix,
        training_indices: np.ndarray,
    ) -> "ClusterSupport":
        """Pool the clusters, and keep each word's `_MAX_PHOTOS_PER_WORD` entries of highest weight.

        Args:
            embeddings: Unit vectors, shape (photo_count, cluster_count, feature_count).
            segment_overlaps: Shared area fractions, shape (photo_count, cluster_count, segment_count).
                Each cluster's sum to its area times the number of levels.
            sampling_weights: Shape (photo_count, cluster_count).
            targets: The soft label of each entry of `keywords`, shape (entry_count, cluster_count).
            training_indices: Each photo's index in the whole training set.
        """
        is_positive = targets >= np.minimum(targets.max(axis=1, keepdims=True), _MIN_TARGET)
        cluster_weights = (sampling_weights[keywords.photo_indices] * targets * is_positive).astype(
            np.float32
        )
        sums = np.empty((len(targets), embeddings.shape[2]), np.float32)
        segment_indices = np.empty(len(targets), np.uint8)
        for photo_index, overlaps in enumerate(segment_overlaps):
            span = slice(*keywords.row_offsets[photo_index : photo_index + 2])
            sums[span] = cluster_weights[span] @ embeddings[photo_index]
            intersections = is_positive[span] @ overlaps
            word_areas = intersections.sum(axis=1, keepdims=True) / overlaps.sum()
            dice_scores = intersections / (word_areas + overlaps.sum(axis=0) + 1e-9)
            segment_indices[span] = dice_scores.argmax(axis=1)
        weights, words = np.linalg.norm(sums, axis=1), keywords.word_indices
        order = np.lexsort((-weights, words))
        ranks_in_word = np.arange(len(order)) - np.searchsorted(words[order], words[order])
        order = order[(ranks_in_word < _MAX_PHOTOS_PER_WORD) & (weights[order] > 0)]
        return cls(
            np.searchsorted(words[order], np.arange(keywords.word_count + 1)),
            training_indices[keywords.photo_indices[order]].astype(np.int32),
            segment_indices[order],
            quantize_embeddings(l2_normalize(sums[order])),
            weights[order],
        )

    def find_support(self, embedding: np.ndarray, word_index: int, excluded_index: int) -> Support:
        """Find the photos, except `excluded_index`, that raise the word's logit at a unit `embedding`."""
        indices = np.arange(*self.word_offsets[word_index : word_index + 2])
        cosines = np.minimum(self.embeddings[indices] @ embedding / EMBEDDING_SCALE, 1)
        is_supporting = (cosines > 0) & (self.photo_indices[indices] != excluded_index)
        indices, cosines = indices[is_supporting], cosines[is_supporting]
        return Support(
            self.photo_indices[indices],
            self.segment_indices[indices],
            cosines,
            self.weights[indices] * cosines,
        )
