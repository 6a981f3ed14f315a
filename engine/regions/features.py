"""The features of many photos, stacked into arrays."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.utils.errors import PhotoError, Progress

if TYPE_CHECKING:
    from engine.regions.extractor import Extractor

# Maps each array of `Features` to the field of `Regions` that it stacks.
_REGIONS_FIELDS = {
    "descriptors": "descriptors",
    "global_embeddings": "scene",
    "areas": "areas",
    "siglip_embeddings": "meaning",
    "segment_siglip_embeddings": "segment_meanings",
}
_PER_SEGMENT_ARRAYS = ("descriptors", "areas", "segment_siglip_embeddings")


@dataclass(frozen=True, eq=False)
class Features:
    levels: tuple[int, ...]
    descriptors: np.ndarray  # (photo_count, segment_count, feature_count)
    global_embeddings: np.ndarray  # (photo_count, global_feature_count)
    areas: np.ndarray  # (photo_count, segment_count), as fractions of the photo.
    recipe: str = ""
    siglip_embeddings: np.ndarray | None = None  # (photo_count, 768); `semantic` only.
    segment_siglip_embeddings: np.ndarray | None = None  # (photo_count, segment_count, 768); `semantic` only.

    @classmethod
    def from_regions(cls, regions: Sequence[Regions]) -> "Features":
        arrays = {
            name: np.stack([getattr(photo_regions, field) for photo_regions in regions])
            for name, field in _REGIONS_FIELDS.items()
            if getattr(regions[0], field) is not None
        }
        return cls(regions[0].levels, recipe=regions[0].recipe, **arrays)

    def __len__(self) -> int:
        return len(self.descriptors)

    def __getitem__(self, photo_indices: np.ndarray | slice) -> "Features":
        return replace(
            self, **{name: array[photo_indices] for name, array in self._get_arrays(_REGIONS_FIELDS)}
        )

    def select_levels(self, levels: tuple[int, ...]) -> "Features":
        """Select `levels`, which must be either all levels or a single one."""
        if levels == self.levels:
            return self
        start = sum(self.levels[: self.levels.index(*levels)])
        segment_slice = slice(start, start + sum(levels))
        return replace(
            self,
            levels=levels,
            **{name: array[:, segment_slice] for name, array in self._get_arrays(_PER_SEGMENT_ARRAYS)},
        )

    def _get_arrays(self, names: Iterable[str]) -> list[tuple[str, Any]]:
        return [(name, array) for name in names if (array := getattr(self, name)) is not None]

    def get_content_key(self, photo_index: int) -> str:
        """Hash a photo's descriptors. Identical pixels give the same key, whatever file they came from."""
        return hashlib.sha256(self.descriptors[photo_index].tobytes()).hexdigest()[:16]


def extract_features(
    photos: Sequence[Photo], extractor: "Extractor", progress: Progress
) -> tuple[np.ndarray, Features]:
    """Return the indices of the usable photos and their features. The others are logged as skipped."""
    is_usable = np.zeros(len(photos), bool)
    arrays: dict[str, np.ndarray] = {}
    for index, result in extractor.iterate_regions(photos, progress, features_only=True):
        if isinstance(result, PhotoError):
            logging.getLogger("regionlens").warning("Skipped %s: %s", photos[index].name, result)
            continue
        fields = result.unpack_features()
        for name, field in _REGIONS_FIELDS.items():
            if field in fields:
                if name not in arrays:
                    arrays[name] = np.empty((len(photos), *fields[field].shape), fields[field].dtype)
                arrays[name][index] = fields[field]
        is_usable[index] = True
    arrays = arrays or dict.fromkeys(
        ("descriptors", "global_embeddings", "areas"), np.empty((len(photos), 0))
    )
    features = Features(extractor.levels, recipe=extractor.descriptor.recipe, **arrays)
    return np.flatnonzero(is_usable), features if is_usable.all() else features[is_usable]
