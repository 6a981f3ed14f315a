"""An exact limit on how much of each region the labels of a figure may cover."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

MAX_COVERAGE = 0.22  # Of a region's area, by all labels together.
_MIN_REGION_AREA = 1e-4  # As a fraction of the map. Smaller components are noise.
_MAX_REGION_COUNT = 256  # Bounds the cost on a fragmented map; the largest are kept.
_GRID_LENGTH = 48  # Candidate centers along each axis.
_COVERAGE_COST = 1.5  # Of covering a whole region, relative to moving across the map.


class _Region(NamedTuple):
    area: int
    top: int
    left: int
    integral_image: np.ndarray  # Of the region's mask in its bounding box: int32, (height + 1, width + 1).


class LabelCoverage:
    """The covered fraction of each connected component of `values` in a (height, width) label map."""

    def __init__(self, labels: np.ndarray, values: Iterable[int]) -> None:
        from scipy import ndimage

        self._shape = labels.shape
        regions = []
        for value in values:
            components, _ = ndimage.label(labels == value)
            for index, (rows, columns) in enumerate(ndimage.find_objects(components), 1):
                mask = components[rows, columns] == index
                if (area := int(mask.sum())) >= _MIN_REGION_AREA * labels.size:
                    integral_image = np.pad(mask, (1, 0)).cumsum(0, np.int32).cumsum(1, np.int32)
                    regions.append(_Region(area, rows.start, columns.start, integral_image))
        self._regions = sorted(regions, key=lambda region: -region.area)[:_MAX_REGION_COUNT]
        self._covered_fractions = np.zeros(len(self._regions))

    @property
    def is_exceeded(self) -> bool:
        return bool((self._covered_fractions > MAX_COVERAGE).any())

    def clear_boxes(self) -> None:
        self._covered_fractions[:] = 0

    def add_box(self, x: float, y: float, half_width: float, half_height: float) -> None:
        self._covered_fractions += self._measure_boxes(np.array([x]), np.array([y]), half_width, half_height)[
            0
        ]

    def is_within_limit(
        self, x: np.ndarray, y: np.ndarray, half_width: float, half_height: float
    ) -> np.ndarray:
        """Check which boxes, centered on normalized `x` and `y` of shape (n,), could be added: bool, (n,)."""
        fractions = self._measure_boxes(x, y, half_width, half_height)
        return ((fractions == 0) | (fractions + self._covered_fractions <= MAX_COVERAGE)).all(axis=1)

    def rank_centers(
        self, x: float, y: float, half_width: float, half_height: float, bounds: tuple[float, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the x and y of a grid's centers in `bounds` that keep the limit, best first.

        A center is better if it is nearer to (x, y), and if its box leaves a gap for a leader line.
        """
        xs, ys = (
            grid.ravel()
            for grid in np.meshgrid(
                np.linspace(bounds[0], bounds[2], _GRID_LENGTH),
                np.linspace(bounds[1], bounds[3], _GRID_LENGTH),
            )
        )
        is_allowed = self.is_within_limit(xs, ys, half_width, half_height)
        xs, ys = xs[is_allowed], ys[is_allowed]
        fractions = self._measure_boxes(xs, ys, half_width + half_height / 2, 1.5 * half_height)
        costs = np.hypot(xs - x, ys - y) + _COVERAGE_COST * fractions.max(axis=1, initial=0)
        order = np.argsort(costs, kind="stable")
        return xs[order], ys[order]

    def _measure_boxes(
        self, x: np.ndarray, y: np.ndarray, half_width: float, half_height: float
    ) -> np.ndarray:
        """Compute the fraction of each region in each box, rounded out to pixels: (n, region_count)."""
        height, width = self._shape
        columns = np.array([np.floor((x - half_width) * width), np.ceil((x + half_width) * width)], int)
        rows = np.array([np.floor((y - half_height) * height), np.ceil((y + half_height) * height)], int)
        fractions = np.zeros((len(x), len(self._regions)))
        for index, (area, top, left, sums) in enumerate(self._regions):
            y0, y1 = (rows - top).clip(0, sums.shape[0] - 1)
            x0, x1 = (columns - left).clip(0, sums.shape[1] - 1)
            fractions[:, index] = (sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]) / area
        return fractions
