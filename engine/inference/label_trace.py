"""A draft label map at the size at which its outlines were traced, and its exact enlargement."""

from dataclasses import dataclass

import numpy as np

from engine.types.edits import PhotoEdits
from engine.types.mask import Box, Mask, SampleGrid, Size, find_box, to_pixel_indices
from engine.utils.arrays import get_nearest_indices


@dataclass(frozen=True, eq=False)
class LabelTrace:
    """Output pixel (row, column) has the label `labels[rows[row], columns[column]]`."""

    labels: np.ndarray  # Integers, shape (traced_height, traced_width).
    rows: np.ndarray  # Ascending, shape (height,).
    columns: np.ndarray  # Ascending, shape (width,).

    @classmethod
    def from_nearest(cls, labels: np.ndarray, size: Size) -> "LabelTrace":
        """Enlarge `labels` to `size` by sampling at pixel centers, as a `Mask` does."""
        return cls(labels, *map(get_nearest_indices, labels.shape, size[::-1]))

    @property
    def size(self) -> Size:
        return len(self.columns), len(self.rows)

    def enlarge_map(self, values: np.ndarray, box: Box | None = None) -> np.ndarray:
        """Return a copy of `values`, shaped like `labels`, at the output size, or only its part in `box`."""
        left, top, right, bottom = box or (0, 0, *self.size)
        if values.shape[::-1] == self.size:
            return values[top:bottom, left:right].copy()
        return values.take(self.columns[left:right], axis=1).take(self.rows[top:bottom], axis=0)

    def sample_map(self, values: np.ndarray, grid: SampleGrid) -> np.ndarray:
        """Sample `enlarge_map(values)` on `grid`, without allocating the enlargement."""
        columns = self.columns[to_pixel_indices(grid.x, len(self.columns))]
        return values.take(columns, axis=1).take(self.rows[to_pixel_indices(grid.y, len(self.rows))], axis=0)

    def create_mask(self, pixels: np.ndarray, edits: PhotoEdits, word: str | None = None) -> Mask:
        """Compress the enlargement of `pixels`, without those that `edits` paint, erase or deny to `word`.

        `pixels` is bool, shaped like `labels`. The mask keeps that size if this gives the same pixels.
        """
        left, top, right, bottom = find_box(pixels)
        left, right = np.searchsorted(self.columns, [left, right]).tolist()
        top, bottom = np.searchsorted(self.rows, [top, bottom]).tolist()
        grid = SampleGrid.from_size(self.size, (left, top, right, bottom))
        edited_masks = [mask for mask in edits.get_covering_masks(word) if mask.intersects_grid(grid)]
        if not edited_masks and self._is_nearest:
            return Mask.from_array(pixels)
        pixels = self.enlarge_map(pixels, (left, top, right, bottom))
        for mask in edited_masks:
            window, is_covered = mask.sample_window(grid)
            np.greater(pixels[window], is_covered, out=pixels[window])
        return Mask.from_array(pixels, self.size, (left, top))

    @property
    def _is_nearest(self) -> bool:
        nearest = self.from_nearest(self.labels, self.size)
        return np.array_equal(nearest.rows, self.rows) and np.array_equal(nearest.columns, self.columns)
