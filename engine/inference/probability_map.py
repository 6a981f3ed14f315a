"""Edge-aligned per-pixel word probabilities of one photo. They are independent of the threshold."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from PIL import Image

from engine.inference.refiner import RefinedMap, Refiner
from engine.models.config import ProbabilityMapConfig
from engine.models.rule import UNLABELED, PatchLogits
from engine.regions.edge_refinement import get_detail_size, propagate_by_color, upsample_labels
from engine.regions.regions import Patches, Regions
from engine.types.dataset import Photo
from engine.utils.arrays import (
    argmax_channels,
    resize_bilinear,
    resize_labels,
    resize_nearest,
    softmax,
    to_pixel_index,
)
from engine.utils.errors import PhotoError
from engine.utils.threads import limit_to_one_thread

_MAX_CACHED_SIZES = 3


@dataclass(frozen=True, eq=False)
class ProbabilityMap:
    """A lazily computed probability map. It has one channel per candidate word, then a background channel."""

    photo: Photo
    regions: Regions
    patches: Patches
    patch_logits_factory: Callable[[], PatchLogits]
    config: ProbabilityMapConfig
    refiner: Refiner | None = None  # Gives the argmax map SAM's outlines. The probabilities stay unrefined.
    _argmax_cache: dict[tuple[int, int], np.ndarray] = field(default_factory=dict, init=False)

    def with_refiner(self, refiner: Refiner | None) -> "ProbabilityMap":
        """Copy the map with another `refiner`, sharing the probabilities."""
        probability_map = replace(self, refiner=refiner)
        for name in vars(self).keys() & {"patch_logits", "_channels", "pixel_probabilities"}:
            vars(probability_map)[name] = vars(self)[name]
        return probability_map

    def compute_refined_map(self) -> RefinedMap | None:
        """Refine the argmax map on the first call. Returns None without a `refiner`."""
        # In Python 3.11, a `cached_property` would hold one lock for all photos.
        if self.refiner and "_refined_map" not in vars(self):
            vars(self)["_refined_map"] = self.refiner.refine_map(
                self.photo, self.pixel_probabilities, self.word_probabilities
            )
        return vars(self).get("_refined_map")

    @property
    def has_cached_refinement(self) -> bool:
        inputs = self.photo, self.pixel_probabilities, self.word_probabilities
        return bool(self.refiner and self.refiner.is_cached(*inputs))

    @property
    def channel_words(self) -> np.ndarray:
        """Each channel's vocabulary index, UNLABELED for the background: int16, shape (channel_count,)."""
        return self._channels[0]

    @property
    def word_probabilities(self) -> np.ndarray:
        """The photo-level probability of each channel's word: float32, shape (channel_count,)."""
        return self._channels[1]

    @cached_property
    def pixel_probabilities(self) -> np.ndarray:
        """The per-pixel probabilities at the guide image's scale: shape (channel_count, height, width)."""
        with limit_to_one_thread():
            return self._refine_channels(self._channels[2])

    def compute_argmax_channels(self, size: tuple[int, int]) -> np.ndarray:
        """Compute each pixel's argmax channel, as a 2D integer array at `get_detail_size(size)`."""
        size = get_detail_size(size)
        if (argmax_map := self._argmax_cache.get(size)) is None:
            argmax_map = self._upsample_argmax(size)
            if len(self._argmax_cache) >= _MAX_CACHED_SIZES:
                self._argmax_cache.clear()
            self._argmax_cache[size] = argmax_map
        return argmax_map

    def trace_labels(self, size: tuple[int, int], threshold: float | np.ndarray) -> np.ndarray:
        """Return the vocabulary index of each pixel: int16, 2D, at `get_detail_size(size)`.

        A pixel is UNLABELED if its argmax is the background or a word with a probability below `threshold`,
        which is a number or has shape (channel_count,).
        """
        channel_labels = np.where(
            (self.word_probabilities > 0) & (self.word_probabilities >= np.float32(threshold)),
            self.channel_words,
            UNLABELED,
        )
        return channel_labels.take(self.compute_argmax_channels(size))

    def get_argmax_map(self, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return each pixel's word index or UNLABELED, and the highest threshold that keeps the label.

        The arrays are int16 and float32, shape (height, width); `size` is (width, height).
        """
        argmax_map = resize_nearest(self.compute_argmax_channels(size), size)
        return self.channel_words.take(argmax_map), self.word_probabilities.take(argmax_map)

    def get_score_maps(self, size: tuple[int, int]) -> np.ndarray:
        """Return per-pixel scores, shape (channel_count - 1, height, width); `size` is (width, height).

        A score is the word's photo-level probability times the ratio of its channel to the pixel's maximum.
        """
        probabilities = resize_bilinear(self.pixel_probabilities, size)
        return self.word_probabilities[:-1, None, None] * probabilities[:-1] / probabilities.max(axis=0)

    def get_scores_at(self, x: float, y: float) -> np.ndarray:
        """Return the scores of `get_score_maps` at normalized (x, y): shape (channel_count - 1,).

        Where refinement has changed the argmax, the two channels exchange their probabilities.
        """
        probabilities = self.pixel_probabilities[:, *to_pixel_index(x, y, self.pixel_probabilities.shape)]
        if refined_map := self.compute_refined_map():
            channel_map, probabilities = refined_map.channel_map, probabilities.copy()
            channels = [probabilities.argmax(), channel_map[to_pixel_index(x, y, channel_map.shape)]]
            probabilities[channels] = probabilities[channels[::-1]]
        return self.word_probabilities[:-1] * probabilities[:-1] / probabilities.max()

    @cached_property
    def patch_logits(self) -> PatchLogits:
        return self.patch_logits_factory()

    @cached_property
    def _patch_affinity(self) -> np.ndarray:
        """The row-stochastic affinity matrix of the patches: shape (patch_count, patch_count)."""
        return softmax(self.config.affinity_gamma * (self.patch_logits.vectors @ self.patch_logits.vectors.T))

    @cached_property
    def _channels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`channel_words`, `word_probabilities`, and probabilities of shape (channel_count, patch_count)."""
        with limit_to_one_thread():
            word_indices, photo_probabilities, logits, _ = self.patch_logits
            patch_probabilities = softmax(
                (logits + logits @ self._patch_affinity.T) / (2 * self.config.temperature), axis=0
            )
        is_kept = (patch_probabilities[:-1].max(axis=1) > self.config.min_patch_probability) & (
            photo_probabilities > self.config.min_photo_probability
        )
        patch_probabilities[-1] = patch_probabilities[np.append(~is_kept, True)].max(axis=0)
        return (
            np.array([*word_indices[is_kept], UNLABELED], np.int16),
            np.array([*photo_probabilities[is_kept], 0], np.float32),
            patch_probabilities[np.append(is_kept, True)].astype(np.float32) + np.float32(1e-6),
        )

    def _refine_channels(self, channels: np.ndarray) -> np.ndarray:
        """Upsample (channel_count, patch_count) to (channel_count, height, width).

        Blends each pixel with the means of its segments, then applies color-guided propagation.
        """
        guide, (left, top, right, bottom) = self.patches.guide_image, self.patches.box
        coarse_guide = guide.reduce(2)
        channels = resize_bilinear(channels.reshape(-1, *self.patches.clusters.shape), coarse_guide.size)
        membership = self.patches.get_segment_membership(self.regions, coarse_guide.size)
        segment_means = (
            channels.reshape(len(channels), -1) @ membership.T / np.maximum(membership.sum(axis=1), 1)
        )
        channels += self.config.segment_weight * (
            (segment_means @ membership).reshape(channels.shape) / len(self.regions.levels) - channels
        )
        channels = propagate_by_color(
            propagate_by_color(channels, coarse_guide, (1, 3, 6), rounds=3), guide, (1, 2), rounds=3
        )
        # The cropped border of the photo takes the values of the nearest pixels.
        full_width, full_height = guide.width / (right - left), guide.height / (bottom - top)
        padding = np.round(
            [
                (0, 0),
                (top * full_height, (1 - bottom) * full_height),
                (left * full_width, (1 - right) * full_width),
            ]
        )
        return np.pad(channels, padding.astype(int), mode="edge")

    def _upsample_argmax(self, size: tuple[int, int]) -> np.ndarray:
        """Compute the argmax channel at `size`, by joint bilateral upsampling if `size` is much larger."""
        refined_map = self.compute_refined_map()
        height, width = refined_map.channel_map.shape if refined_map else self.pixel_probabilities.shape[1:]
        if size[0] * size[1] > 2 * width * height and min(size[0] - width, size[1] - height) > 0:
            argmax_map = refined_map.channel_map if refined_map else argmax_channels(self.pixel_probabilities)
            if argmax_map.min() == argmax_map.max():
                return resize_nearest(argmax_map, size).copy()
            from engine.io.images import load_image  # Only large maps need photo I/O.

            with suppress(PhotoError):  # If the file is unreadable, fall back to bilinear upsampling.
                image = load_image(self.photo.path, max(size))
                return upsample_labels(argmax_map, image.resize(size, Image.Resampling.BILINEAR))
        if refined_map:
            return resize_labels(refined_map.channel_map, size)
        return argmax_channels(resize_bilinear(self.pixel_probabilities, size))
