"""A predicted mask as low-resolution logits, and its upsampling to pixels of the photo."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil

import numpy as np

from engine.types.mask import Box, Mask, find_box


@dataclass(frozen=True, eq=False)
class MaskCandidate:
    """One interpretation of a prompt.

    Attributes:
        logits: float32, shape (row_count, column_count), stretched over `crop`; positive inside the mask.
        score: The network's estimate of the mask's IoU with the object, 0 to 1.
        crop: The encoded area, in pixels of the photo.
        image_size: The photo's (width, height).
    """

    logits: np.ndarray
    score: float
    crop: Box
    image_size: tuple[int, int]

    def upsample_window(self) -> tuple[np.ndarray, Box]:
        """Upsample the logits bilinearly, in time proportional to the area of the mask's bounding box.

        Returns:
            The mask within a window, bool, shape (bottom - top, right - left), and that window in pixels of
            the photo. The window exceeds the bounding box by at most one logit cell on each side.
        """
        left, top, right, bottom = self.crop
        cell_box = find_box(self.logits > 0)
        if not any(cell_box):
            return np.zeros((0, 0), bool), (left, top, left, top)
        row_count, column_count = self.logits.shape
        x, columns, column_weights = _sample_axis(cell_box[0], cell_box[2], column_count, right - left)
        y, rows, row_weights = _sample_axis(cell_box[1], cell_box[3], row_count, bottom - top)
        padded = np.pad(self.logits, ((0, 1), (0, 1)), "edge")
        slopes = np.diff(padded, axis=1)

        @lru_cache(maxsize=2)
        def upsample_row(row: int) -> np.ndarray:
            return padded[row].take(columns) + slopes[row].take(columns) * column_weights

        mask = np.empty((len(rows), len(columns)), bool)
        # In the band of pixels between two rows of cells, only columns that change sign need interpolation.
        for row in np.unique(rows).tolist():
            upper, lower = upsample_row(row), upsample_row(row + 1)
            band = slice(*np.searchsorted(rows, (row, row + 1)))
            mask[band] = upper > 0
            edge = np.flatnonzero((upper > 0) != (lower > 0))
            mask[band, edge] = row_weights[band, None] * (upper[edge] - lower[edge]) < upper[edge]
        return mask, (left + x, top + y, left + x + len(columns), top + y + len(rows))

    def upsample_mask(self) -> np.ndarray:
        """Return the mask of the whole photo: bool, shape (height, width), False outside `crop`."""
        window, (left, top, right, bottom) = self.upsample_window()
        mask = np.zeros(self.image_size[::-1], bool)
        mask[top:bottom, left:right] = window
        return mask

    def to_mask(self, max_crop_size: int | None = None) -> Mask:
        """Compress the mask at the photo's resolution, or scaled to fit `crop` in `max_crop_size`."""
        crop_size = max(self.crop[2] - self.crop[0], self.crop[3] - self.crop[1])
        if max_crop_size and crop_size > max_crop_size:
            scale = max_crop_size / crop_size
            left, top = (int(value * scale) for value in self.crop[:2])
            right, bottom, width, height = (
                ceil(value * scale) for value in (*self.crop[2:], *self.image_size)
            )
            return replace(self, crop=(left, top, right, bottom), image_size=(width, height)).to_mask()
        window, box = self.upsample_window()
        return Mask.from_array(window, self.image_size, box[:2])


def _sample_axis(
    start: int, stop: int, cell_count: int, pixel_count: int
) -> tuple[int, np.ndarray, np.ndarray]:
    """Find the pixels of one axis whose interpolation uses the cells `start` to `stop - 1`.

    Returns:
        The first pixel's index, the index of the cell before each pixel, and the weight of the cell after it.
    """
    positions = ((np.arange(pixel_count) + 0.5) * cell_count / pixel_count - 0.5).clip(0, cell_count - 1)
    first, last = np.searchsorted(positions, (start - 1, stop))
    weights, indices = np.modf(positions[first:last])
    return int(first), indices.astype(np.intp), weights.astype(np.float32)
