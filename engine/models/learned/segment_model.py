"""Kernel density scoring of a photo's segments against each candidate word's exemplar segments.

The densities are an input to calibration. If the descriptor has no patches, they also localize the words,
and are the evidence for a label.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from engine.models.learned.config import LearnedConfig
from engine.models.learned.embedding import compute_pooling_weights
from engine.models.learned.segment_mil import assign_segments
from engine.models.rule import Support
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.serialization import stored


@stored(
    "exemplars",
    "starts photos rows segments weights sharpness no_match",
    attributes={
        "starts": "word_offsets",
        "photos": "photo_indices",
        "rows": "segment_indices",
        "segments": "embeddings",
        "sharpness": "gamma",
        "no_match": "min_density",
    },
)
@dataclass(frozen=True, eq=False)
class Exemplars:
    """Training segments, sorted by word. The background is one extra word, the last."""

    word_offsets: np.ndarray  # (word_count + 2,); word i has the exemplars from offset i to offset i + 1.
    photo_indices: np.ndarray  # int32, (exemplar_count,)
    segment_indices: np.ndarray  # uint8, (exemplar_count,)
    embeddings: np.ndarray  # float16 unit vectors, (exemplar_count, feature_count)
    weights: np.ndarray  # float32, (exemplar_count, fit_count). Each photo of a word has the same total.
    gamma: float
    min_density: float

    @classmethod
    def from_segments(
        cls,
        segments: np.ndarray,
        areas: np.ndarray,
        keywords: KeywordMatrix,
        *,
        training_indices: np.ndarray,
        group_ids: np.ndarray,
        fold_count: int,
        config: LearnedConfig,
    ) -> "Exemplars":
        """Select exemplars by MIL, and drop those that repeat another segment of the same photo.

        Args:
            segments: float32 unit vectors, shape (photo_count, segment_count, feature_count).
            areas: Area fractions, shape (photo_count, segment_count).
            training_indices: Each photo's index in the whole training set.
            group_ids: Each photo's near-duplicate group. Group i is in fold i % fold_count.
        """
        model_config, pooling_weights = config.segment_model, compute_pooling_weights(areas)
        is_training = group_ids[:, None] % fold_count != np.arange(fold_count + 1)
        is_exemplar = np.concatenate(
            assign_segments(segments, pooling_weights, keywords, is_training, config.segment_mil)
        )
        photos = np.concatenate([keywords.photo_indices, np.arange(len(keywords))])
        words = np.concatenate([keywords.word_indices, np.full(len(keywords), keywords.word_count)])
        order = np.flatnonzero(is_exemplar.any(axis=(1, 2)))
        order = order[np.argsort(words[order], kind="stable")]
        ranks_in_word = np.arange(len(order)) - np.searchsorted(words[order], words[order])
        order = order[ranks_in_word < model_config.max_photos_per_word]
        is_exemplar, photos, words = is_exemplar[order], photos[order], words[order]

        is_duplicate = np.tril(segments @ segments.swapaxes(1, 2) > model_config.duplicate_cosine, -1)
        is_exemplar &= is_duplicate[photos].astype(np.float32) @ is_exemplar == 0
        photo_counts = np.zeros((keywords.word_count + 1, fold_count + 1))
        np.add.at(photo_counts, words, is_exemplar.any(axis=1))
        photo_weights = np.maximum(photo_counts, 1)[words] ** -model_config.frequency_exponent
        weights = photo_weights / np.maximum(is_exemplar.sum(axis=1), 1)
        entries, segment_indices = np.nonzero(is_exemplar.any(axis=2))
        return cls(
            np.searchsorted(words[entries], np.arange(keywords.word_count + 2)),
            training_indices[photos[entries]].astype(np.int32),
            segment_indices.astype(np.uint8),
            segments[photos[entries], segment_indices].astype(np.float16),
            (is_exemplar[entries, segment_indices] * weights[entries]).astype(np.float32),
            model_config.gamma,
            model_config.min_density,
        )

    def replace_words(self, other: "Exemplars", word_mask: np.ndarray) -> "Exemplars":
        """Take the exemplars of `other` where `word_mask`, bool of shape (word_count,), is true."""
        sources = [other if is_replaced else self for is_replaced in np.append(word_mask, False)]
        spans = [(source, source._get_span(word_index)) for word_index, source in enumerate(sources)]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(source, name)[span] for source, span in spans])
            for name in ("photo_indices", "segment_indices", "embeddings", "weights")
        }
        offsets = np.cumsum([0, *(span.stop - span.start for _, span in spans)])
        return replace(self, word_offsets=offsets, **arrays)

    @property
    def background_index(self) -> int:
        return len(self.word_offsets) - 2

    def compute_log_densities(
        self, segments: np.ndarray, word_indices: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """Compute the log kernel density of each segment under each of its photo's words.

        Args:
            segments: Unit vectors, shape (photo_count, segment_count, feature_count).
            word_indices: Shape (photo_count, candidate_count).
            folds: The fit that scores each photo, shape (photo_count,).

        Returns:
            float32, shape (photo_count, candidate_count, segment_count).
        """
        photo_count, segment_count, feature_count = segments.shape
        densities = np.empty((word_indices.size, segment_count), np.float32)
        order = np.argsort(word_indices, axis=None, kind="stable")
        for positions in np.split(order, np.flatnonzero(np.diff(word_indices.ravel()[order])) + 1):
            word_index, photos = word_indices.flat[positions[0]], positions // word_indices.shape[1]
            kernel = self._compute_kernel(segments[photos].reshape(-1, feature_count), word_index)
            by_fit = (kernel @ self.weights[self._get_span(word_index)]).reshape(
                len(photos), segment_count, -1
            )
            densities[positions] = by_fit[np.arange(len(photos)), :, folds[photos]]
        return np.log(densities + self.min_density).reshape(photo_count, -1, segment_count)

    def find_support(self, embedding: np.ndarray, word_index: int, fold: int) -> Support:
        """Split the density of one `embedding`, shape (feature_count,), among the training photos."""
        indices = np.arange(self.word_offsets[word_index], self.word_offsets[word_index + 1])
        kernel = self._compute_kernel(embedding, word_index)
        order = np.argsort(-kernel, kind="stable")
        order = order[self.weights[indices[order], fold] > 0]
        indices, kernel = indices[order], kernel[order]
        photos, nearest, inverse = np.unique(
            self.photo_indices[indices], return_index=True, return_inverse=True
        )
        contributions = np.bincount(inverse, kernel * self.weights[indices, fold])
        cosines = np.log(kernel[nearest]) / self.gamma
        return Support(photos, self.segment_indices[indices[nearest]], cosines, contributions)

    def _get_span(self, word_index: int) -> slice:
        return slice(self.word_offsets[word_index], self.word_offsets[word_index + 1])

    def _compute_kernel(self, segments: np.ndarray, word_index: int) -> np.ndarray:
        if word_index not in self._scaled_by_word:
            embeddings = self.embeddings[self._get_span(word_index)]
            self._scaled_by_word[word_index] = self.gamma * embeddings.astype(np.float32)
        kernel = segments @ self._scaled_by_word[word_index].T
        return np.exp(kernel, out=kernel)

    @cached_property
    def _scaled_by_word(self) -> dict[int, np.ndarray]:
        return {}


@stored(
    "segment model",
    "exemplars chance_power no_word_handicap",
    attributes={"chance_power": "probability_exponent", "no_word_handicap": "background_penalty"},
)
@dataclass(frozen=True, eq=False)
class SegmentModel:
    """Exemplars, and how their densities become scores. `SegmentModelConfig` describes the scalars."""

    exemplars: Exemplars
    probability_exponent: float
    background_penalty: float

    def compute_log_densities(
        self, segments: np.ndarray, word_indices: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """Return shape (photo_count, candidate_count + 1, segment_count); the background is last."""
        background = np.full(len(word_indices), self.exemplars.background_index)
        return self.exemplars.compute_log_densities(
            segments, np.column_stack([word_indices, background]), folds
        )

    def score_segments(self, probabilities: np.ndarray, log_densities: np.ndarray) -> np.ndarray:
        """Scale each word's photo-level probability by its likelihood ratio to the segment's best class.

        Returns:
            Shape (photo_count, candidate_count, segment_count).
        """
        log_priors = np.log(probabilities + np.float32(1e-30))[:, :, None]
        logits = log_densities[:, :-1] + self.probability_exponent * log_priors
        # Normalize by the maximum and not the sum, so that synonyms do not split a segment.
        normalizer = np.logaddexp(logits.max(axis=1), log_densities[:, -1] - self.background_penalty)
        return probabilities[:, :, None] * np.exp(logits - normalizer[:, None])
