"""A compressed binary mask that can be sampled at any resolution."""

import base64
import logging
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

Size = tuple[int, int]  # (width, height) in pixels.
Box = tuple[int, int, int, int]  # (left, top, right, bottom) in pixels; right and bottom are exclusive.

MAX_CANVAS_PIXELS = 300_000_000  # As for photos. It also bounds the memory that a damaged mask can claim.


class SampleGrid(NamedTuple):
    """Pixel centers at which masks are read, in normalized coordinates (0 to 1) of the upright photo."""

    x: np.ndarray  # float64, shape (width,), monotonic.
    y: np.ndarray  # float64, shape (height,), monotonic.

    @classmethod
    def from_size(cls, size: Size, box: Box | None = None) -> "SampleGrid":
        """Create the grid of a map of `size` that covers the photo, or of only its pixels inside `box`."""
        left, top, right, bottom = box or (0, 0, *size)
        return cls((np.arange(left, right) + 0.5) / size[0], (np.arange(top, bottom) + 0.5) / size[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y), len(self.x)


@dataclass(frozen=True, slots=True)
class Mask:
    """The set pixels of a canvas that covers a photo. Time and memory follow `box`, not the canvas.

    `data` is the base64 text of the zlib-compressed rows of `box`. Each row is packed 8 pixels to a byte,
    most significant bit first, and XORed with the row above it. Damaged data reads as no pixel.
    """

    canvas_size: Size
    box: Box
    data: str = field(repr=False)
    # From the canvas to the photo as it is now: transpose first, then flip x, then flip y.
    transform: tuple[bool, bool, bool] = (False, False, False)

    @classmethod
    def from_array(
        cls, pixels: np.ndarray, canvas_size: Size | None = None, origin: tuple[int, int] = (0, 0)
    ) -> "Mask":
        """Compress `pixels`: bool, shape (height, width), whose top left pixel is at `origin` = (x, y).

        `canvas_size` defaults to the size of `pixels`.
        """
        canvas_size = canvas_size or (pixels.shape[1], pixels.shape[0])
        left, top, right, bottom = find_box(pixels)
        if not bottom:
            return cls(canvas_size, (0, 0, 0, 0), "")
        packed = np.packbits(pixels[top:bottom, left:right], axis=1)
        packed[1:] ^= packed[:-1].copy()
        x, y = origin
        data = base64.b64encode(zlib.compress(packed.tobytes(), 3)).decode()
        return cls(canvas_size, (x + left, y + top, x + right, y + bottom), data)

    @classmethod
    def from_json(cls, record: Sequence[Any]) -> "Mask":
        """Parse the result of `to_json`, without decompressing. Raise `ValueError` if it is malformed."""
        *numbers, data = record
        if (
            len(numbers) != 6
            or not isinstance(data, str)
            or any(type(number) is not int for number in numbers)
        ):
            raise ValueError("A mask must be six integers and a string.")
        width, height, left, top, right, bottom = numbers
        if not (0 <= left <= right <= width and 0 <= top <= bottom <= height and width and height):
            raise ValueError(f"The mask's box {numbers[2:]} is outside its {width}×{height} canvas.")
        if width * height > MAX_CANVAS_PIXELS:
            raise ValueError(f"The mask's {width}×{height} canvas exceeds {MAX_CANVAS_PIXELS:,} pixels.")
        return cls((width, height), (left, top, right, bottom), data)

    def to_json(self) -> list[int | str]:
        """Return [canvas width, canvas height, left, top, right, bottom, data], without the transform."""
        return [*self.canvas_size, *self.box, self.data]

    @property
    def is_empty(self) -> bool:
        return not self.data

    def with_transform(self, transposes: bool, flips_x: bool, flips_y: bool) -> "Mask":
        """Return this mask for a photo that has been rotated or mirrored since the mask was drawn."""
        return replace(self, transform=(transposes, flips_x, flips_y))

    def apply_transform(self) -> "Mask":
        """Return the same pixels with no transform, as `to_json` needs."""
        return Mask.from_array(self.to_array()) if any(self.transform) else self

    def get_window(self, grid: SampleGrid) -> tuple[slice, slice]:
        """Return the part of `grid` that `box` covers, as (row slice, column slice)."""
        (row_slice, _), (column_slice, _) = self._select_pixels(grid)
        return (column_slice, row_slice) if self.transform[0] else (row_slice, column_slice)

    def intersects_grid(self, grid: SampleGrid) -> bool:
        return all(axis_slice.stop for axis_slice in self.get_window(grid))

    def sample_window(self, grid: SampleGrid) -> tuple[tuple[slice, slice], np.ndarray]:
        """Sample the nearest canvas pixels, within the part of `grid` that `box` covers.

        Returns:
            That part as (row slice, column slice) of the grid, and its pixels: bool, shape (rows, columns).
        """
        (row_slice, rows), (column_slice, columns) = self._select_pixels(grid)
        if not (len(rows) and len(columns)):
            pixels = np.zeros((len(rows), len(columns)), bool)
        else:
            # Select the columns of each distinct row only, and by a slice if possible: `take` is slow there.
            distinct_rows, row_indices = np.unique(rows, return_inverse=True)
            pixels = np.unpackbits(self._decompress_rows()[distinct_rows], axis=1).view(bool)
            is_contiguous = (np.diff(columns) == 1).all()
            pixels = (
                pixels[:, columns[0] : columns[-1] + 1] if is_contiguous else pixels.take(columns, axis=1)
            )
            pixels = pixels if np.array_equal(rows, distinct_rows) else pixels[row_indices]
        if self.transform[0]:
            return (column_slice, row_slice), pixels.T
        return (row_slice, column_slice), pixels

    def to_array(self, size: Size | None = None) -> np.ndarray:
        """Return bool, shape (height, width), for `size` = (width, height); by default the canvas's."""
        width, height = self.canvas_size
        grid = SampleGrid.from_size(size or ((height, width) if self.transform[0] else (width, height)))
        pixels = np.zeros(grid.shape, bool)
        window, values = self.sample_window(grid)
        pixels[window] = values
        return pixels

    def _select_pixels(self, grid: SampleGrid) -> tuple[tuple[slice, np.ndarray], tuple[slice, np.ndarray]]:
        """Apply `_select_indices` to the canvas's rows, then to its columns."""
        transposes, flips_x, flips_y = self.transform
        x, y = 1 - grid.x if flips_x else grid.x, 1 - grid.y if flips_y else grid.y
        if transposes:
            x, y = y, x
        (left, top, right, bottom), (width, height) = self.box, self.canvas_size
        return _select_indices(y, height, top, bottom), _select_indices(x, width, left, right)

    def _decompress_rows(self) -> np.ndarray:
        left, top, right, bottom = self.box
        shape = bottom - top, (right - left + 7) // 8
        decompressor = zlib.decompressobj()
        with suppress(ValueError, zlib.error):
            packed = decompressor.decompress(base64.b64decode(self.data), shape[0] * shape[1] + 1)
            if decompressor.eof:  # zlib has verified its checksum.
                # Padded to whole 64-bit words, on which the cumulative XOR is six times faster.
                rows = np.zeros((shape[0], -(-shape[1] // 8) * 8), np.uint8)
                rows[:, : shape[1]] = np.frombuffer(packed, np.uint8).reshape(shape)
                return np.bitwise_xor.accumulate(rows.view(np.uint64), axis=0).view(np.uint8)[:, : shape[1]]
        _warn_of_damage(self)
        return np.zeros(shape, np.uint8)


@lru_cache(maxsize=256)  # A mask is decompressed for every repaint.
def _warn_of_damage(mask: Mask) -> None:
    logging.getLogger("regionlens").warning(
        f"Ignoring a damaged mask in the review file, with box {mask.box}."
    )


def find_box(pixels: np.ndarray) -> Box:
    """Find the bounding box of the set `pixels`, shape (height, width); all zeros if there are none."""
    rows = np.flatnonzero(pixels.any(axis=1))
    if not len(rows):
        return 0, 0, 0, 0
    top, bottom = int(rows[0]), int(rows[-1]) + 1
    columns = np.flatnonzero(pixels[top:bottom].any(axis=0))
    return int(columns[0]), top, int(columns[-1]) + 1, bottom


def to_pixel_indices(positions: np.ndarray, length: int) -> np.ndarray:
    """Convert normalized `positions` to indices on an axis of `length` pixels.

    A position on a pixel boundary takes the later pixel despite rounding errors, as in `resize_nearest`.
    """
    return np.minimum((positions * length + 1e-9).astype(np.intp), length - 1)


def _select_indices(positions: np.ndarray, length: int, start: int, stop: int) -> tuple[slice, np.ndarray]:
    """Return the slice of normalized `positions` that fall on pixels start..stop, and their offsets there."""
    indices = to_pixel_indices(positions, length)
    inside = np.flatnonzero((indices >= start) & (indices < stop))
    selection = slice(int(inside[0]), int(inside[-1]) + 1) if len(inside) else slice(0, 0)
    return selection, indices[selection] - start
