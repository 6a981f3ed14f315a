"""Base classes of descriptors, which segment a photo and describe its segments, and of their cached parts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from engine.networks.network import Network, count_download_megabytes

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

    from engine.regions.regions import Regions
    from engine.utils.cache import Cache


class PhotoContext(Protocol):
    """A part's view of the photo being analyzed. `analysis.PhotoAnalysis` implements and documents it."""

    levels: tuple[int, ...]

    @property
    def image(self) -> Image.Image: ...

    @property
    def box(self) -> tuple[int, int, int, int]: ...

    @property
    def picture(self) -> Image.Image: ...

    @property
    def maps(self) -> np.ndarray: ...

    def run_network(self, network: Network, pixel_count: int | None = None) -> Any: ...

    def pad_to_frame(self, regions: Regions) -> Regions: ...


class Part(ABC):
    """A per-photo result with a separate cache key. Descriptors may share a part."""

    recipe: str  # The feature version, which prefixes the cache key. Change it whenever the values change.
    networks: tuple[Network, ...] = ()  # The networks that `compute_bytes` runs.
    estimated_seconds = 0.01  # Per photo. Determines whether worker processes are started.
    has_features = True  # False if only maps need the part, so that training and search skip reading it.

    @abstractmethod
    def compute_bytes(self, analysis: PhotoContext) -> bytes: ...

    @abstractmethod
    def decode_fields(self, data: bytes, levels: tuple[int, ...]) -> dict[str, Any]:
        """Decode the result of `compute_bytes` into fields of `Regions`."""

    def decode_features(self, data: bytes, levels: tuple[int, ...]) -> dict[str, Any]:
        """Decode at least the fields that `Features` stacks. Override it if that subset is faster."""
        return self.decode_fields(data, levels)


class Descriptor(Part):
    """Segments a photo and computes a feature vector for each segment. It is also its own first part.

    A subclass defines `name`, `recipe` and `describe`, and an instance is passed to `register`.
    """

    name: str
    recipe: str  # The feature version, by which cache entries and spaces are matched to the descriptor.
    summary = ""  # One line, shown where the user selects a descriptor.
    working_pixels = 192 * 128  # Photos are downscaled to about this pixel count.
    max_jobs: int | None = None  # Limits the default worker count, but not an explicit `jobs`.
    text_network: Network | None = None  # Embeds texts, if the `Regions` have image-text embeddings.

    @abstractmethod
    def describe(self, image: Image.Image, levels: tuple[int, ...], analysis: PhotoContext) -> Regions:
        """Compute the regions of an RGB `image` at the working size. `analysis` runs any networks."""

    @property
    def parts(self) -> tuple[Part, ...]:
        """The parts that are cached for every photo, segmentation first."""
        return (self,)

    @property
    def all_networks(self) -> tuple[Network, ...]:
        return collect_networks(self.parts)

    def get_download_megabytes(self, cache: Cache, weights_directory: Path | None = None) -> int:
        """Return the size of the weights to download before a new photo or text can be encoded."""
        networks = filter(None, (*self.all_networks, self.text_network))
        return count_download_megabytes(networks, cache, weights_directory)

    def compute_bytes(self, analysis: PhotoContext) -> bytes:
        return analysis.pad_to_frame(self.describe(analysis.picture, analysis.levels, analysis)).to_bytes()

    def decode_fields(self, data: bytes, levels: tuple[int, ...]) -> dict[str, Any]:
        from engine.regions.regions import unpack_maps

        return {**self.decode_features(data, levels), "maps": unpack_maps(data, levels)}

    def decode_features(self, data: bytes, levels: tuple[int, ...]) -> dict[str, Any]:
        from engine.regions.regions import unpack_features

        return unpack_features(data, levels)

    def __str__(self) -> str:
        return self.name


def collect_networks(parts: tuple[Part, ...] | list[Part]) -> tuple[Network, ...]:
    return tuple(dict.fromkeys(network for part in parts for network in part.networks))
