"""Per-photo state that a descriptor's parts share: the decoded pixels and the network outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from engine.io.digest import compute_digest
from engine.io.fingerprint import read_capture_time, serialize_fingerprint
from engine.io.images import load_image, open_photo
from engine.networks.network import Network
from engine.regions.descriptor import Descriptor, Part
from engine.regions.image_filters import detect_content_box
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.utils.errors import PhotoError
from engine.utils.threads import limit_to_one_thread

# A thinner photo is downscaled further: its superpixels form one row, and the graph grows quadratically.
_MAX_ASPECT_RATIO = 32


class PhotoAnalysis:
    """Computes a descriptor's parts for one photo, decoding it and running each network at most once.

    Args:
        load_runner: Returns the callable that runs a network.
        cached_parts: The serialized parts that are already available, by recipe.
    """

    def __init__(
        self,
        source: Photo | Image.Image,
        descriptor: Descriptor,
        levels: tuple[int, ...],
        load_runner: Callable[[Network], Any],
        cached_parts: dict[str, bytes] | None = None,
    ) -> None:
        self.levels = levels
        self._source, self._descriptor, self._load_runner = source, descriptor, load_runner
        self._part_data = dict(cached_parts or {})  # Serialized parts by recipe.
        self._network_outputs: dict[Network, Any] = {}
        self._capture_time = ""

    def compute_parts(self, parts: Sequence[Part]) -> dict[str, bytes]:
        """Compute the missing `parts`, and return all serialized parts by recipe. Raises `PhotoError`."""
        import scipy.linalg  # noqa: F401 - imported first, so that the limit also applies to SciPy's BLAS

        with limit_to_one_thread():  # Also makes the result bit-identical for any number of jobs.
            for part in parts:
                if part.recipe not in self._part_data:
                    self._part_data[part.recipe] = part.compute_bytes(self)
        return self._part_data

    @cached_property
    def image(self) -> Image.Image:
        """The whole photo at the descriptor's working size, which is also the size of the segment maps."""
        image = self._load_downscaled_image(self._descriptor.working_pixels)
        width, height = image.size
        if width * height < max(self.levels):
            raise PhotoError(f"{width}×{height} pixels are too few for {max(self.levels)} segments")
        return image

    def get_fingerprint_bytes(self) -> bytes:
        """Serialize the fingerprint by which review matches an edited photo. Empty if it was not decoded."""
        if isinstance(self._source, Photo) and "image" in vars(self):
            return serialize_fingerprint(self._source, self.image, self._capture_time)
        return b""

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        """The (left, top, right, bottom) pixel bounds in `image` of the content inside any black frame."""
        return detect_content_box(self.image)

    @cached_property
    def picture(self) -> Image.Image:
        """`image` cropped to `box`."""
        return self.image.crop(self.box)

    def _load_picture(self, pixel_count: int) -> Image.Image:
        """Return `picture` from the photo scaled to about `pixel_count` pixels, without upsampling."""
        if self.image.size == (self._source.width, self._source.height):
            return self.picture
        image = self._load_downscaled_image(pixel_count)
        scales = np.divide(image.size, self.image.size).tolist() * 2
        left, top, right, bottom = (round(edge * scale) for edge, scale in zip(self.box, scales, strict=True))
        return image.crop((left, top, right, bottom))

    @cached_property
    def maps(self) -> np.ndarray:
        """The first part's segment maps, cropped to `box`: uint8, shape (level_count, height, width)."""
        segmentation_part = self._descriptor.parts[0]
        left, top, right, bottom = self.box
        return segmentation_part.decode_fields(self._part_data[segmentation_part.recipe], self.levels)[
            "maps"
        ][:, top:bottom, left:right]

    def run_network(self, network: Network, pixel_count: int | None = None) -> Any:
        """Run `network` on `picture`, and memoize the output.

        With `pixel_count`, the input is the same crop of the photo scaled to about that many pixels.
        """
        if network not in self._network_outputs:
            picture = self._load_picture(pixel_count) if pixel_count else self.picture
            self._network_outputs[network] = self._load_runner(network)(picture)
        return self._network_outputs[network]

    def pad_to_frame(self, regions: Regions) -> Regions:
        """Extend the maps from `picture` to `image`, assigning frame pixels to the adjacent segments."""
        (left, top, right, bottom), (width, height) = self.box, self.image.size
        if (right - left, bottom - top) == (width, height):
            return regions
        padding = ((0, 0), (top, height - bottom), (left, width - right))
        return replace(regions, maps=np.pad(regions.maps, padding, mode="edge"))

    def _load_downscaled_image(self, pixel_count: int) -> Image.Image:
        source = self._source
        long_length, short_length = max(source.width, source.height), min(source.width, source.height)
        if not short_length:
            raise PhotoError("it has no pixels")
        max_length = round((pixel_count * min(long_length / short_length, _MAX_ASPECT_RATIO)) ** 0.5)
        if isinstance(source, Image.Image):
            scale = min(1, max_length / long_length)
            size = max(1, round(source.width * scale)), max(1, round(source.height * scale))
            return source.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
        image = load_image(source.path, max_length)
        with open_photo(source.path) as opened_photo:
            # Otherwise the edited photo's regions would be cached under the old digest.
            if compute_digest(*opened_photo) != source.digest:
                raise PhotoError("it was edited after the dataset was opened; open the dataset again")
            self._capture_time = read_capture_time(opened_photo[0])
        return image
