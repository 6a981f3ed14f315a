"""Standardization and pooling of descriptors into unit vectors, whose dot products are cosines."""

from dataclasses import dataclass, replace

import numpy as np

from engine.models.learned.config import EmbeddingConfig
from engine.models.rule import MIN_LEARNED_FEATURE_COUNT, fit_z_scores
from engine.regions.features import Features
from engine.utils.arrays import l2_normalize
from engine.utils.serialization import stored

_BATCH_SIZE = 16

# Unit vectors of shape (photo_count, feature_count): global, pooled from segments and, if any, text-aligned.
PhotoEmbeddings = tuple[np.ndarray, ...]


@stored(
    "embedding",
    "mean scale decorrelation waves scene_mean scene_scale summary_mean",
    added={"landmarks": None, "meaning_mean": None, "meaning_scale": None},
    attributes={
        "decorrelation": "whitening",
        "waves": "fourier_projection",
        "scene_mean": "global_mean",
        "scene_scale": "global_scale",
        "summary_mean": "pooled_mean",
        "meaning_mean": "text_aligned_mean",
        "meaning_scale": "text_aligned_scale",
    },
)
@dataclass(frozen=True, eq=False)
class Embedding:
    """A fitted transform of segment and photo descriptors. Each mean and scale is (feature_count,)."""

    mean: np.ndarray
    scale: np.ndarray
    # A short descriptor's features are correlated, and their mean says little about a photo. They are
    # partially whitened and mapped to random Fourier features before pooling. Otherwise both are None.
    whitening: np.ndarray | None
    fourier_projection: np.ndarray | None
    global_mean: np.ndarray
    global_scale: np.ndarray
    pooled_mean: np.ndarray
    # Training segments, float16. Mean pooling loses a small object; its maximum cosine to these does not.
    landmarks: np.ndarray | None = None
    text_aligned_mean: np.ndarray | None = None  # None unless the descriptor has a text encoder.
    text_aligned_scale: np.ndarray | None = None

    @classmethod
    def fit_model(
        cls, *samples: Features, config: EmbeddingConfig, reference: Features | None = None
    ) -> "Embedding":
        """Fit the statistics. Centering on `reference` too preserves what all `samples` have in common."""
        all_samples = samples if reference is None else (*samples, reference)
        segment_samples = samples if sum(map(len, samples)) >= config.min_photo_count else all_samples
        feature_count = all_samples[0].descriptors.shape[2]
        descriptors = np.concatenate(
            [sample.descriptors.reshape(-1, feature_count) for sample in segment_samples]
        )
        mean, scale = fit_z_scores(descriptors)
        whitening = projection = None
        if feature_count < MIN_LEARNED_FEATURE_COUNT:
            z_scores = (descriptors - mean) * scale
            variances, axes = np.linalg.eigh(z_scores.T.astype(np.float64) @ z_scores / len(z_scores))
            whitening = (axes / (variances + config.whitening_ridge) ** 0.25 @ axes.T).astype(np.float32)
            shape = feature_count, config.fourier_feature_count
            projection = np.random.default_rng(config.seed).normal(0, config.fourier_scale, shape)
            projection = projection.astype(np.float32)
        global_statistics = fit_z_scores(np.concatenate([sample.global_embeddings for sample in all_samples]))
        embedding = cls(mean, scale, whitening, projection, *global_statistics, np.zeros(0))
        if text_aligned := [
            sample.siglip_embeddings for sample in all_samples if sample.siglip_embeddings is not None
        ]:
            aligned_mean, aligned_scale = fit_z_scores(np.concatenate(text_aligned))
            embedding = replace(embedding, text_aligned_mean=aligned_mean, text_aligned_scale=aligned_scale)
        if config.landmark_count and projection is None:
            # Draw from the first sample if it is large enough, so that the others cannot change the draw.
            is_large = len(samples[0]) >= config.min_photo_count
            pool_size = samples[0].areas.size if is_large else len(descriptors)
            indices = np.random.default_rng(config.seed).permutation(pool_size)[: config.landmark_count]
            landmarks = embedding.embed_segments(descriptors[indices]).astype(np.float16)
            embedding = replace(embedding, landmarks=landmarks)
        pooled = np.concatenate([embedding._pool_segments(sample) for sample in all_samples])
        return replace(embedding, pooled_mean=pooled.mean(axis=0))

    def embed_segments(self, descriptors: np.ndarray) -> np.ndarray:
        """Map descriptors of shape (..., feature_count) to float32 unit vectors of the same shape."""
        embeddings = np.empty(descriptors.shape, np.float32)
        for start in range(0, len(descriptors), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            z_scores = (descriptors[batch] - self.mean) * self.scale
            embeddings[batch] = l2_normalize(
                z_scores if self.whitening is None else z_scores @ self.whitening
            )
        return embeddings

    def recover_descriptors(self, embeddings: np.ndarray) -> np.ndarray:
        """Invert `embed_segments` for a network's unit descriptors; both are (segment_count, feature_count).

        A descriptor is `mean + length × direction`, and its unit norm is a quadratic equation in `length`.
        """
        directions = embeddings / np.where(self.scale > 0, self.scale, np.inf)
        squared_norms, dot_products = np.square(directions).sum(axis=1), directions @ self.mean
        discriminants = np.square(dot_products) + squared_norms * max(0, 1 - self.mean @ self.mean)
        lengths = (np.sqrt(discriminants) - dot_products) / np.maximum(squared_norms, 1e-12)
        return self.mean + lengths[:, None] * directions

    def embed_photos(self, features: Features) -> PhotoEmbeddings:
        global_embeddings = l2_normalize((features.global_embeddings - self.global_mean) * self.global_scale)
        pooled = self._pool_segments(features)
        pooled -= self.pooled_mean
        blocks = [pooled] if self.landmarks is None else np.split(pooled, [len(self.mean)], axis=1)
        for block in blocks:
            block[:] = l2_normalize(block) / len(blocks) ** 0.5
        if self.text_aligned_mean is None or features.siglip_embeddings is None:
            return global_embeddings, pooled
        text_aligned = l2_normalize(
            (features.siglip_embeddings - self.text_aligned_mean) * self.text_aligned_scale
        )
        return global_embeddings, pooled, text_aligned

    def _pool_segments(self, features: Features) -> np.ndarray:
        """Concatenate each photo's weighted mean segment and its maximum cosine to each landmark."""
        pooled = []
        landmarks = None if self.landmarks is None else self.landmarks.astype(np.float32)
        for start in range(0, len(features), _BATCH_SIZE):
            batch = features[start : start + _BATCH_SIZE]
            segments = self.embed_segments(batch.descriptors)
            if self.fourier_projection is not None:
                phases = segments @ self.fourier_projection
                segments = np.concatenate([np.cos(phases), np.sin(phases)], axis=2)
            pooled.append((compute_pooling_weights(batch.areas)[:, None] @ segments)[:, 0])
            if landmarks is not None:
                pooled[-1] = np.hstack([pooled[-1], (segments @ landmarks.T).max(axis=1, initial=0)])
        return np.concatenate(pooled)


def compute_pooling_weights(areas: np.ndarray) -> np.ndarray:
    """Normalize square roots of `areas` along the last axis, so that backgrounds do not dominate."""
    roots = np.sqrt(areas)
    return roots / roots.sum(axis=-1, keepdims=True)
