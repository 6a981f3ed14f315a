"""One photo's segments at every level, and its patch tokens."""

import io
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral

import numpy as np
from PIL import Image

from engine.utils.arrays import resize_labels, resize_nearest
from engine.utils.validation import make_argument_error, parse_size

_HEADER = struct.Struct("<5I")

Box = tuple[float, float, float, float]


@dataclass(frozen=True, eq=False)
class Patches:
    """A photo's grid of DINOv2 patch tokens, in low-rank form."""

    box: Box  # The grid's (left, top, right, bottom) in normalized (0..1) coordinates; excludes any frame.
    weights: np.ndarray  # (rows, columns, rank). A patch's token is `weights[row, column] @ basis`.
    basis: np.ndarray  # (rank, feature_count)
    attention: np.ndarray  # (rows, columns): log of the class token's attention relative to its mean.
    clusters: np.ndarray  # (rows, columns): k-means labels, below `CLUSTER_COUNT`.
    guide_jpeg: bytes

    @cached_property
    def tokens(self) -> np.ndarray:
        """The tokens, of about unit length: float32, shape (rows * columns, feature_count)."""
        return self.weights.reshape(-1, len(self.basis)) @ self.basis

    @property
    def guide_image(self) -> Image.Image:
        """A thumbnail of the content of `box`, which guides edge refinement."""
        return Image.open(io.BytesIO(self.guide_jpeg), formats=["JPEG"])

    def get_segment_membership(self, regions: "Regions", size: tuple[int, int] | None = None) -> np.ndarray:
        """Build the segment indicator matrix, float32, shape (segment_count, position_count).

        The positions are the patches, or the pixels of `box` resized to `size` = (width, height).
        """
        (width, height), (left, top, right, bottom) = regions.size, self.box
        rows, columns = (
            slice(round(top * height), round(bottom * height)),
            slice(round(left * width), round(right * width)),
        )
        size = size or (self.clusters.shape[1], self.clusters.shape[0])
        maps_and_levels = zip(regions.maps[:, rows, columns], regions.levels, strict=True)
        indicators = [
            resize_nearest(segments, size).ravel() == np.arange(level)[:, None]
            for segments, level in maps_and_levels
        ]
        return np.concatenate(indicators).astype(np.float32)

    def get_patch_index(self, x: float, y: float) -> int:
        """Return the flat index of the patch at normalized (0..1) photo coordinates."""
        (rows, columns), (left, top, right, bottom) = self.clusters.shape, self.box
        row = int(np.clip((y - top) / (bottom - top) * rows, 0, rows - 1))
        return row * columns + int(np.clip((x - left) / (right - left) * columns, 0, columns - 1))

    def get_patch_center(self, patch_index: int) -> tuple[float, float]:
        """Return a patch's center as (x, y) in normalized (0..1) photo coordinates."""
        (rows, columns), (left, top, right, bottom) = self.clusters.shape, self.box
        row, column = divmod(patch_index, columns)
        return left + (column + 0.5) / columns * (right - left), top + (row + 0.5) / rows * (bottom - top)


@dataclass(frozen=True, eq=False)
class Regions:
    """One photo's segments and their descriptors.

    Within a level, segments have labels 0..K-1. A *segment index* counts across all levels, lowest first.
    """

    levels: tuple[int, ...]
    maps: np.ndarray  # Segment labels at the working size, uint8, (level_count, height, width).
    descriptors: np.ndarray  # (segment_count, feature_count)
    scene: np.ndarray  # The global embedding of the photo, a vector.
    recipe: str = ""  # Of the descriptor that computed them; empty if constructed directly.
    # `semantic` only: SigLIP unit vectors, compared with text embeddings by cosine similarity.
    meaning: np.ndarray | None = None  # Of the whole photo, shape (768,).
    segment_meanings: np.ndarray | None = None  # (segment_count, 768)
    patches: Patches | None = None  # `dinov2` and `semantic` only. The input of per-pixel probability maps.

    def get_segment_index(self, level: int, segment: int) -> int:
        lower_levels = self.levels[: self._get_level_index(level)]
        if not (isinstance(segment, Integral) and 0 <= segment < level):
            raise make_argument_error("segment", segment, f"from 0 to {level - 1} at level {level}")
        return sum(lower_levels) + int(segment)  # A value read from `maps` is uint8, and would overflow.

    def _get_level_index(self, level: int) -> int:
        if level not in self.levels:
            raise make_argument_error("level", level, f"one of {self.levels}")
        return self.levels.index(level)

    @property
    def size(self) -> tuple[int, int]:
        """The working size: the maps' (width, height)."""
        return self.maps.shape[2], self.maps.shape[1]

    def segment_map(self, level: int, size: tuple[int, int] | None = None) -> np.ndarray:
        """Return a level's uint8 labels, shape (height, width), smoothly resized to `size` if given.

        `size` is (width, height).
        """
        labels = self.maps[self._get_level_index(level)]
        return labels if size is None else resize_labels(labels, parse_size(size))

    @cached_property
    def areas(self) -> np.ndarray:
        """Each segment's fraction of the photo's area, float32, shape (segment_count,)."""
        maps_and_levels = zip(self.maps, self.levels, strict=True)
        pixel_counts = [
            np.count_nonzero(labels == segment)
            for labels, level in maps_and_levels
            for segment in range(level)
        ]
        return (np.array(pixel_counts) / self.maps[0].size).astype(np.float32)

    @cached_property
    def level_intersection(self) -> tuple[np.ndarray, np.ndarray]:
        """The intersection of all levels' partitions.

        The first array is its label map, shape (height, width). The second holds each label's segment
        indices, shape (label_count, level_count).
        """
        codes = np.ravel_multi_index(tuple(self.maps), self.levels).ravel()
        run_starts = np.flatnonzero(np.diff(codes, prepend=-1))  # There are far fewer runs than pixels.
        unique_codes, run_labels = np.unique(codes[run_starts], return_inverse=True)
        segment_indices = np.stack(np.unravel_index(unique_codes, self.levels), axis=1) + np.cumsum(
            [0, *self.levels[:-1]]
        )
        return np.repeat(run_labels, np.diff(run_starts, append=len(codes))).reshape(
            self.maps.shape[1:]
        ), segment_indices

    def select_levels(self, levels: tuple[int, ...]) -> "Regions":
        """Select `levels`, which must be either all levels or a single one."""
        if levels == self.levels:
            return self
        (level,) = levels
        level_index, start = self._get_level_index(level), self.get_segment_index(level, 0)
        segment_slice = slice(start, start + level)
        return replace(
            self,
            levels=(level,),
            maps=self.maps[level_index : level_index + 1],
            descriptors=self.descriptors[segment_slice],
            segment_meanings=None if self.segment_meanings is None else self.segment_meanings[segment_slice],
        )

    def to_bytes(self) -> bytes:
        """Serialize `areas`, `descriptors`, `scene` and `maps` for the cache."""
        dtype = self.descriptors.dtype if self.descriptors.dtype.kind == "f" else np.dtype(np.float32)
        header = _HEADER.pack(
            *self.maps.shape[1:], self.descriptors.shape[1], len(self.scene), dtype.itemsize
        )
        buffers = (
            array.tobytes()
            for array in (self.areas, self.descriptors.astype(dtype), self.scene.astype(dtype))
        )
        return b"".join([header, *buffers, zlib.compress(self.maps.astype(np.uint8).tobytes(), 1)])


def unpack_features(data: bytes, levels: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Decode `descriptors`, `scene` and `areas` from the result of `Regions.to_bytes`."""
    _, _, feature_count, global_feature_count, item_size = _HEADER.unpack_from(data)
    segment_count = sum(levels)
    areas = np.frombuffer(data, "<f4", segment_count, _HEADER.size)
    values = np.frombuffer(
        data,
        f"<f{item_size}",
        segment_count * feature_count + global_feature_count,
        _HEADER.size + areas.nbytes,
    )
    descriptors, scene = (
        values[: segment_count * feature_count].reshape(segment_count, feature_count),
        values[segment_count * feature_count :],
    )
    return {"descriptors": descriptors, "scene": scene, "areas": areas}


def unpack_maps(data: bytes, levels: tuple[int, ...]) -> np.ndarray:
    start = _HEADER.size + sum(array.nbytes for array in unpack_features(data, levels).values())
    shape = (len(levels), *_HEADER.unpack_from(data)[:2])
    return np.frombuffer(zlib.decompress(data[start:]), np.uint8).reshape(shape)


def list_segments(levels: Sequence[int]) -> list[tuple[int, int]]:
    """List the (level, label) of each segment, in the order of segment indices."""
    return [(level, segment) for level in levels for segment in range(level)]
