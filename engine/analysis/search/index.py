"""The search index: standardized global embeddings and PCA-reduced segment descriptors, for shortlisting."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.regions.extractor import Extractor
from engine.types.dataset import Photo
from engine.utils.arrays import l2_normalize
from engine.utils.errors import PhotoError, Progress

SAMPLE_SIZE = 300  # Photos from which a dataset's statistics are estimated.
_COMPONENT_COUNT = 64  # Principal components per segment: 230 MB for 50,000 photos.
_MIN_STD_FRACTION = 0.1  # Relative to the median, so that near-constant features are not amplified.


@dataclass(frozen=True, eq=False)
class Standardizer:
    """Z-score standardization followed by L2 normalization. Both arrays have shape (feature_count,)."""

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def from_sample(cls, sample: np.ndarray) -> "Standardizer":
        std = sample.std(axis=0, dtype=np.float32)
        min_std = _MIN_STD_FRACTION * np.median(std[std > 0]) if std.any() else 1
        return cls(sample.mean(axis=0, dtype=np.float32), np.maximum(std, min_std))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Map (..., feature_count) to unit vectors. The epsilon keeps a one-photo dataset nonzero."""
        return l2_normalize((values - self.mean) / self.std + np.float32(1e-4))


@dataclass(frozen=True, eq=False)
class SearchIndex:
    """Float32 embeddings in the order of `photo_indices`. Arrays only, so it pickles quickly."""

    photo_indices: np.ndarray  # Shape (photo_count,): indices into the searched photos.
    global_standardizer: Standardizer
    segment_standardizer: Standardizer
    basis: np.ndarray  # PCA basis, shape (feature_count, component_count).
    global_embeddings: np.ndarray  # Standardized, shape (photo_count, feature_count).
    segment_projections: np.ndarray  # Shape (photo_count, segment_count, component_count).
    siglip_embeddings: np.ndarray | None  # Shape (photo_count, 768); semantic descriptor only.


def build_index(
    photos: Sequence[Photo], extractor: Extractor, progress: Progress, *, cached_only: bool = False
) -> SearchIndex | None:
    """Build the index, or return None if no photo is usable. `cached_only` skips uncached photos."""
    photo_indices = extractor.find_cached_photos(photos) if cached_only else list(range(len(photos)))
    # Fit the PCA on a leading sample, so that the other photos are projected as they stream in.
    photo_indices.sort(key=lambda index: photos[index].digest)
    index, is_usable = None, np.zeros(len(photo_indices), bool)
    start = 0
    while start < len(photo_indices):
        stop = len(photo_indices) if index else start + SAMPLE_SIZE
        feature_stream: Any = _iterate_features(
            [photos[i] for i in photo_indices[start:stop]], extractor, progress, start, len(photo_indices)
        )
        if not index and (feature_stream := sorted(feature_stream, key=lambda entry: entry[0])):
            index = _allocate_index(np.array(photo_indices), [features for _, features in feature_stream])
        for position, features in feature_stream:
            assert index
            is_usable[position] = True
            index.global_embeddings[position] = index.global_standardizer(features["scene"])
            index.segment_projections[position] = (
                index.segment_standardizer(features["descriptors"]) @ index.basis
            )
            if index.siglip_embeddings is not None:
                index.siglip_embeddings[position] = features["meaning"]
        start = stop
    if not index or is_usable.all():
        return index
    siglip_embeddings = None if index.siglip_embeddings is None else index.siglip_embeddings[is_usable]
    transforms = index.global_standardizer, index.segment_standardizer, index.basis
    return SearchIndex(
        index.photo_indices[is_usable],
        *transforms,
        index.global_embeddings[is_usable],
        index.segment_projections[is_usable],
        siglip_embeddings,
    )


def _iterate_features(
    photos: list[Photo], extractor: Extractor, progress: Progress, offset: int, total: int
) -> Any:
    """Yield (`offset` + position in `photos`, feature arrays) for each usable photo."""

    def report_progress(stage: str, done: int, stage_total: int) -> None:
        progress(stage, *((offset + done, total) if stage == extractor.STAGE else (done, stage_total)))

    for position, result in extractor.iterate_regions(photos, report_progress, features_only=True):
        if isinstance(result, PhotoError):
            logging.getLogger("regionlens").warning("Skipped %s: %s", photos[position].name, result)
        else:
            yield offset + position, result.unpack_features()


def _allocate_index(photo_indices: np.ndarray, sample: list[dict[str, np.ndarray]]) -> SearchIndex:
    """Fit the standardizers and the PCA basis on `sample`, and allocate uninitialized embedding arrays."""
    descriptors = np.concatenate([features["descriptors"] for features in sample])
    global_standardizer, segment_standardizer = (
        Standardizer.from_sample(np.array([features["scene"] for features in sample])),
        Standardizer.from_sample(descriptors),
    )
    standardized = segment_standardizer(descriptors)
    basis = np.linalg.eigh(standardized.T @ standardized)[1][:, -_COMPONENT_COUNT:].copy()

    def allocate_rows(*shape: int) -> np.ndarray:
        return np.empty((len(photo_indices), *shape), np.float32)

    first_features = sample[0]
    siglip_embeddings = allocate_rows(len(first_features["meaning"])) if "meaning" in first_features else None
    projections = allocate_rows(len(first_features["descriptors"]), basis.shape[1])
    return SearchIndex(
        photo_indices,
        global_standardizer,
        segment_standardizer,
        basis,
        allocate_rows(len(first_features["scene"])),
        projections,
        siglip_embeddings,
    )
