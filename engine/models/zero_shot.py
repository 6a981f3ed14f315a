"""Zero-shot classification: photo-level logits from the text embeddings of the words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from engine.models.config import ZeroShotConfig
from engine.regions.features import Features
from engine.regions.text_embeddings import embed_texts
from engine.utils.arrays import l2_normalize
from engine.utils.errors import Progress
from engine.utils.serialization import stored

if TYPE_CHECKING:
    from engine.regions.extractor import Extractor

_LOGIT_SCALE = 100  # Approximates the network's logit scale. The stored weights depend on it.
_MAX_BATCH_COSINE_COUNT = 2_000_000


@stored(
    "meanings",
    "texts words rivals offsets weights",
    attributes={"words": "word_embeddings", "rivals": "distractor_embeddings"},
)
@dataclass(frozen=True, eq=False)
class ZeroShotClassifier:
    texts: tuple[str, ...]  # The embedded texts: each word, with its description if it has one.
    word_embeddings: np.ndarray  # Unit vectors, float16, shape (word_count, 768), like the distractors.
    distractor_embeddings: np.ndarray
    offsets: np.ndarray  # Added to the logits, shape (word_count,).
    weights: tuple[float, ...]  # See `ZeroShotConfig.photo_weights`.

    @classmethod
    def from_texts(
        cls, texts: Sequence[str], extractor: "Extractor", config: ZeroShotConfig, progress: Progress
    ) -> "ZeroShotClassifier":
        vectors = embed_texts([*texts, *config.distractors.split()], extractor, progress).astype(np.float16)
        return cls(
            tuple(texts),
            vectors[: len(texts)],
            vectors[len(texts) :],
            np.zeros(len(texts), np.float32),
            config.photo_weights,
        )

    def fit_offsets(self, *samples: Features, config: ZeroShotConfig) -> "ZeroShotClassifier":
        """Fit each word's offset from its similarity statistics on `samples`, without keywords."""
        photo_similarities, _, mean_similarities, log_peak_probabilities, _ = np.concatenate(
            [self._compute_predictors(sample) for sample in samples], axis=1
        )
        generality = self.word_embeddings.astype(np.float32) @ l2_normalize(
            self.distractor_embeddings.astype(np.float32).mean(axis=0)
        )
        log_win_rates = np.log(np.exp(log_peak_probabilities).mean(axis=0) + 1e-3)
        log_word_count = np.log(max(config.min_word_count, len(self.word_embeddings)))
        terms = np.broadcast_arrays(
            generality,
            photo_similarities.std(axis=0),
            mean_similarities.mean(axis=0),
            log_win_rates,
            log_word_count,
        )
        return replace(
            self, offsets=(np.dot(config.word_weights, terms) + config.intercept).astype(np.float32)
        )

    def compute_logits(self, features: Features, precision: type[np.floating] = np.float32) -> np.ndarray:
        """Compute the logits: dtype `precision`, shape (photo_count, word_count)."""
        logits = np.empty((len(features), len(self.word_embeddings)), precision)
        for batch in self._split_batches(features):
            predictors = self._compute_predictors(features[batch], precision)
            logits[batch] = np.tensordot(np.array(self.weights, precision), predictors, 1) + self.offsets
        return logits

    def _compute_predictors(
        self, features: Features, precision: type[np.floating] = np.float32
    ) -> np.ndarray:
        """Compute the predictors of the logistic regression: shape (5, photo_count, word_count).

        They are the photo's similarity, the maximum and mean segment similarity, the log of the maximum
        segment probability, and the log of the area-weighted probability.
        """
        assert features.siglip_embeddings is not None
        assert features.segment_siglip_embeddings is not None
        word_count = len(self.word_embeddings)
        text_embeddings = self._centered_embeddings.astype(precision, copy=False)
        predictors = np.empty((5, len(features), word_count), precision)
        predictors[0] = features.siglip_embeddings.astype(precision) @ text_embeddings[:word_count].T
        for batch in self._split_batches(features):
            segments = features.segment_siglip_embeddings[batch].astype(precision)
            similarities = (segments.reshape(-1, segments.shape[2]) @ text_embeddings.T).reshape(
                *segments.shape[:2], -1
            )
            probabilities = np.exp(similarities - similarities.max(axis=2, keepdims=True))
            probabilities = probabilities[:, :, :word_count] / probabilities.sum(axis=2, keepdims=True)
            # The weights were fitted on three levels, whose areas add up to three.
            areas = features.areas[batch] * (3 / len(features.levels))
            predictors[1:, batch] = (
                similarities[:, :, :word_count].max(axis=1),
                similarities[:, :, :word_count].mean(axis=1),
                np.log(probabilities.max(axis=1)),
                np.log((areas[:, None] @ probabilities)[:, 0] + 1e-4),
            )
        return predictors

    def _split_batches(self, features: Features) -> list[slice]:
        batch_size = (
            _MAX_BATCH_COSINE_COUNT // (features.areas.shape[1] * max(self._centered_embeddings.shape)) + 1
        )
        return [slice(start, start + batch_size) for start in range(0, len(features), batch_size)]

    @cached_property
    def _centered_embeddings(self) -> np.ndarray:
        distractors = self.distractor_embeddings.astype(np.float32)
        return _LOGIT_SCALE * (np.vstack([self.word_embeddings, distractors]) - distractors.mean(axis=0))
