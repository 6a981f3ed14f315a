"""Linear classification of patch or segment tokens into a photo's candidate words and the background."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.models.learned.click_adapter import ClickAdapter
from engine.models.learned.cluster_support import ClusterSupport
from engine.models.rule import UNLABELED, PatchLogits
from engine.regions.features import Features
from engine.regions.regions import Regions
from engine.utils.arrays import l2_normalize
from engine.utils.serialization import stored

_TEXT_CONTRAST = 0.03  # Stands in for a segment's centered cosine to a text, whose sign alone is known.


@stored(
    "patch model",
    "mean scale weights offsets meanings likely doubt most_doubt lessons",
    added={"support": None},
    attributes={
        "offsets": "biases",
        "meanings": "text_weights",
        "likely": "penalty_probability",
        "doubt": "penalty_scale",
        "most_doubt": "max_penalty",
        "lessons": "adapter",
    },
)
@dataclass(frozen=True, eq=False)
class PatchClassifier:
    """Softmax regression; the last class is the background. `PatchClassifierConfig` has the scalars."""

    mean: np.ndarray  # (feature_count,)
    scale: np.ndarray  # (feature_count,)
    weights: np.ndarray  # float16, (word_count + 1, feature_count)
    biases: np.ndarray  # float32, (word_count + 1,)
    text_weights: np.ndarray | None  # float16, (word_count, 768); from text-aligned embeddings to logits.
    penalty_probability: float
    penalty_scale: float
    max_penalty: float
    adapter: ClickAdapter | None = None
    support: ClusterSupport | None = None  # None in spaces from version 0.2.

    def score_segments(
        self, features: Features, word_indices: np.ndarray, probabilities: np.ndarray
    ) -> np.ndarray:
        """Apply `compute_position_scores` to the segments of many photos.

        `word_indices` and `probabilities` have shape (photo_count, candidate_count).

        Returns:
            Shape (photo_count, candidate_count, segment_count).
        """
        return compute_position_scores(
            self._classify_segments(features, word_indices, probabilities)[0], probabilities
        )

    def compute_segment_logits(
        self, features: Features, word_indices: np.ndarray, probabilities: np.ndarray
    ) -> PatchLogits:
        """Classify the segments of the only photo in `features`, as `compute_patch_logits` does patches."""
        logits, embeddings = self._classify_segments(features, word_indices[None], probabilities[None])
        return PatchLogits(word_indices, probabilities, logits[0], embeddings[0])

    def classify_exemplars(
        self, descriptors: np.ndarray, is_exemplar: np.ndarray, candidate_count: int
    ) -> PatchLogits:
        """Classify a training photo's stored segments among its words and the best others, as if absent.

        Args:
            descriptors: Shape (segment_count, feature_count).
            is_exemplar: The words that each segment stands for: bool, shape (word_count, segment_count).
        """
        embeddings = self.embed_tokens(descriptors)
        probabilities = np.array(is_exemplar.any(axis=1), np.float32)
        all_indices = np.arange(len(probabilities))
        logits = self._compute_logits(embeddings[None], all_indices[None], probabilities[None])[0]
        if self.text_weights is not None:  # The segments' text-aligned embeddings are not stored.
            text_norms = np.linalg.norm(self.text_weights.astype(np.float32), axis=1, keepdims=True)
            logits[:-1] += text_norms * np.where(is_exemplar, _TEXT_CONTRAST, -_TEXT_CONTRAST)
        word_indices = np.sort(np.lexsort((-logits[:-1].max(axis=1), -probabilities))[:candidate_count])
        rows = np.append(word_indices, UNLABELED)
        return PatchLogits(word_indices, probabilities[word_indices], logits[rows], embeddings)

    def _classify_segments(
        self, features: Features, word_indices: np.ndarray, probabilities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits, shaped as those of `_compute_logits`, and the segments' embeddings."""
        embeddings = self.embed_tokens(features.descriptors)
        logits = self._compute_logits(embeddings, word_indices, probabilities)
        if self.text_weights is not None and features.segment_siglip_embeddings is not None:
            text_logits = compute_text_similarities(
                self.text_weights[word_indices], features.segment_siglip_embeddings
            )
            logits[:, :-1] += center_on_midrange(text_logits)
        return logits, embeddings

    def compute_patch_logits(
        self, regions: Regions, word_indices: np.ndarray, probabilities: np.ndarray
    ) -> PatchLogits:
        """Classify one photo's patches. `word_indices` and `probabilities` have shape (candidate_count,)."""
        assert regions.patches
        embeddings = self.embed_tokens(regions.patches.tokens)
        logits = self._compute_logits(embeddings[None], word_indices[None], probabilities[None])[0]
        if self.text_weights is not None and regions.segment_meanings is not None:
            text_logits = compute_text_similarities(self.text_weights[word_indices], regions.segment_meanings)
            text_logits /= len(regions.levels)
            logits[:-1] += center_on_midrange(text_logits @ regions.patches.get_segment_membership(regions))
        return PatchLogits(word_indices, probabilities, logits, embeddings)

    def embed_tokens(self, tokens: np.ndarray) -> np.ndarray:
        return l2_normalize((tokens - self.mean) * self.scale)

    def _compute_logits(
        self, embeddings: np.ndarray, word_indices: np.ndarray, probabilities: np.ndarray
    ) -> np.ndarray:
        """Return shape (photo_count, candidate_count + 1, position_count); the background is last."""
        classes = np.column_stack([word_indices, np.full(len(word_indices), UNLABELED)])
        logits = self._float32_weights[classes] @ embeddings.swapaxes(1, 2) + self.biases[classes, None]
        penalties = -self.penalty_scale * np.log(np.clip(probabilities / self.penalty_probability, 1e-9, 1))
        logits[:, :-1] -= np.minimum(penalties, self.max_penalty)[:, :, None]
        return logits + self.adapter.compute_logit_offsets(embeddings, classes) if self.adapter else logits

    @cached_property
    def _float32_weights(self) -> np.ndarray:
        return self.weights.astype(np.float32)


def compute_position_scores(logits: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Scale each word's photo-level probability by its likelihood ratio to a position's best class.

    Args:
        logits: Shape (..., word_count + 1, position_count); the background is last.
        probabilities: Shape (..., word_count).
    """
    log_ratios = np.maximum(logits[..., :-1, :] - logits.max(axis=-2, keepdims=True), -30)
    return probabilities[..., None] * np.exp(log_ratios)


def compute_text_similarities(text_embeddings: np.ndarray, segment_embeddings: np.ndarray) -> np.ndarray:
    """Compute float32 dot products of shape (..., word_count, segment_count)."""
    return text_embeddings.astype(np.float32) @ segment_embeddings.astype(np.float32).swapaxes(-1, -2)


def center_on_midrange(values: np.ndarray) -> np.ndarray:
    """Subtract the midrange along the last axis, so that a word that matches uniformly scores about 0."""
    return values - (values.min(axis=-1, keepdims=True) + values.max(axis=-1, keepdims=True)) / 2
