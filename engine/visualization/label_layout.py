"""Greedy placement of text labels on segments: in the view, clear of each other and of small objects."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from engine.utils.arrays import to_pixel_index
from engine.visualization.contours import trace_contours
from engine.visualization.label_coverage import LabelCoverage

Box = tuple[float, float, float, float]  # Left, top, right, bottom, in 0..1 of the photo.
WHOLE_PHOTO: Box = (0.0, 0.0, 1.0, 1.0)

_GRID_CELL_COUNT = 2400
_MAX_CANDIDATE_COUNT = 250
_DEPTH_WEIGHT = 0.15  # Weight of the depth in the segment, relative to the fraction of the box inside it.
_TOLERANCE = 1e-9
# A connected component is a small object if its area is in this range, as a fraction of the view's area,
# and below `_SMALL_OBJECT_LABEL_AREAS` times the label's area. Smaller components are noise.
_SMALL_OBJECT_AREA_RANGE = (1e-4, 0.04)
_SMALL_OBJECT_LABEL_AREAS = 4
_MAX_SMALL_OBJECT_COUNT = 32  # Bounds the cost on a fragmented map; the largest are kept.


class LabelPosition(NamedTuple):
    """A label's normalized center. If it is outside the segment, `anchor` is the end of a leader line."""

    x: float
    y: float
    anchor: tuple[float, float] | None = None


class _Candidates(NamedTuple):
    """Candidate centers inside one segment, in normalized coordinates, by descending depth."""

    x: np.ndarray
    y: np.ndarray
    depth: np.ndarray  # 0..1


class _Component(NamedTuple):
    """A connected component. `area` is the fraction of the photo inside its outer contour."""

    area: float
    label: int
    box: Box


class LabelLayout:
    """Precomputed candidates for a (height, width) label map, so that each repaint can compute positions."""

    def __init__(
        self, labels: np.ndarray, contours: Mapping[int, Sequence[np.ndarray]] | None = None
    ) -> None:
        """Take `contours`, the result of `trace_contours(labels)`, if the caller already has it."""
        self._labels = labels
        self._components = _measure_components(trace_contours(labels) if contours is None else contours)
        height, width = labels.shape
        step = max(1.0, math.sqrt(labels.size / _GRID_CELL_COUNT))
        rows, columns = (_sample_indices(length, math.ceil(length / step)) for length in labels.shape)
        grid = labels[rows][:, columns]
        depths = _compute_depths(grid).ravel()
        self._integral_images: dict[int, np.ndarray] = {}
        self._candidates: dict[int, _Candidates] = {}
        # The latest fit scores of each segment: most keep their word when the threshold changes.
        self._score_cache: dict[int, tuple[object, tuple[np.ndarray, ...]]] = {}
        for label in np.unique(grid).tolist():
            mask = grid == label
            self._integral_images[label] = integral_image = np.zeros(
                (len(rows) + 1, len(columns) + 1), np.int32
            )
            integral_image[1:, 1:] = mask.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)
            cells = np.flatnonzero(mask)
            row, column = np.divmod(cells, len(columns))
            x, y = (columns[column] + 0.5) / width, (rows[row] + 0.5) / height
            # Ties in depth are broken by distance to the centroid.
            depth = depths[cells] - np.hypot(x - x.mean(), y - y.mean()) / 2
            order = np.argsort(-depth)[:: 1 + len(cells) // _MAX_CANDIDATE_COUNT]
            self._candidates[label] = _Candidates(x[order], y[order], depth[order] / depth.max())

    def compute_positions(
        self,
        sizes: Mapping[int, tuple[float, float]],
        view: Box = WHOLE_PHOTO,
        coverage: LabelCoverage | None = None,
    ) -> dict[int, LabelPosition]:
        """Compute the position of each label's box; `sizes` are normalized (width, height), with margins.

        `view` is the visible (left, top, right, bottom). A label is omitted if its segment is out of view or
        its box does not fit, so shorten any word that is wider than the view. A box covers a small object of
        any label in `sizes` only if the view has no other free position. With `coverage`, which is too
        slow for a repaint, a box keeps that limit for every region instead, if any position does.
        """
        view = (max(view[0], 0.0), max(view[1], 0.0), min(view[2], 1.0), min(view[3], 1.0))
        positions: dict[int, LabelPosition] = {}
        occupied_boxes: list[Box] = []
        small_objects = [] if coverage else self._find_small_objects(sizes, view)
        if coverage:
            coverage.clear_boxes()
        # Small segments have the fewest candidates, so they are placed first.
        for label in sorted(
            sizes,
            key=lambda label: (
                self._integral_images[label][-1, -1] if label in self._integral_images else 0,
                label,
            ),
        ):
            half_width, half_height = sizes[label][0] / 2, sizes[label][1] / 2
            center_bounds = _expand_box(view, -half_width, -half_height)
            if (
                center_bounds[0] > center_bounds[2] + _TOLERANCE
                or center_bounds[1] > center_bounds[3] + _TOLERANCE
            ):
                continue
            candidates = self._get_visible_candidates(label, view)
            if not len(candidates.x):
                continue
            obstacles = [_expand_box(box, half_width, half_height) for box in occupied_boxes]
            gap = half_height / 2  # Leaves the leader line visible.
            object_obstacles = [
                _expand_box(component.box, half_width + gap, half_height + gap)
                for component in small_objects
                if component.area < _SMALL_OBJECT_LABEL_AREAS * math.prod(sizes[label])
            ]
            for active_obstacles in (obstacles + object_obstacles, obstacles):
                center = self._find_best_center(
                    label, candidates, half_width, half_height, center_bounds, active_obstacles
                ) or _find_nearest_free_center(
                    candidates.x[0], candidates.y[0], center_bounds, active_obstacles
                )
                if center and coverage:
                    center = _reserve_center(
                        coverage, center, half_width, half_height, center_bounds, obstacles
                    )
                if center:
                    x, y = center
                    positions[label] = LabelPosition(
                        x, y, None if self._get_label_at(x, y) == label else _find_anchor(candidates, x, y)
                    )
                    occupied_boxes.append(_expand_box((x, y, x, y), half_width, half_height))
                    break
        return positions

    def _find_small_objects(self, labels: Collection[int], view: Box) -> list[_Component]:
        """Find the components of `labels` that intersect `view` and are small in it, largest first."""
        left, top, right, bottom = view
        min_area, max_area = (
            fraction * (right - left) * (bottom - top) for fraction in _SMALL_OBJECT_AREA_RANGE
        )
        return [
            component
            for component in self._components
            if min_area <= component.area <= max_area
            and component.label in labels
            and component.box[0] < right
            and component.box[1] < bottom
            and component.box[2] > left
            and component.box[3] > top
        ][:_MAX_SMALL_OBJECT_COUNT]

    def _get_label_at(self, x: float, y: float) -> int:
        return self._labels[to_pixel_index(x, y, self._labels.shape)]

    def _get_visible_candidates(self, label: int, view: Box) -> _Candidates:
        left, top, right, bottom = view
        if candidates := self._candidates.get(label):
            if view == WHOLE_PHOTO:
                return candidates
            is_visible = (
                (candidates.x >= left)
                & (candidates.x <= right)
                & (candidates.y >= top)
                & (candidates.y <= bottom)
            )
            if is_visible.any():
                return _Candidates(
                    candidates.x[is_visible], candidates.y[is_visible], candidates.depth[is_visible]
                )
        # A sliver, or a view zoomed far in, can fall between the points of the grid.
        height, width = self._labels.shape
        first_row, first_column = int(top * height), int(left * width)
        crop = self._labels[first_row : math.ceil(bottom * height), first_column : math.ceil(right * width)]
        row, column = np.divmod(np.flatnonzero(crop == label), max(crop.shape[1], 1))
        x = ((column + first_column + 0.5) / width).clip(left, right)
        y = ((row + first_row + 0.5) / height).clip(top, bottom)
        order = np.argsort(np.hypot(x - x.mean(), y - y.mean())) if len(x) else row
        return _Candidates(x[order], y[order], np.linspace(1, 0, len(x)))

    def _find_best_center(
        self,
        label: int,
        candidates: _Candidates,
        half_width: float,
        half_height: float,
        center_bounds: Box,
        obstacles: list[Box],
    ) -> tuple[float, float] | None:
        """Find the unobstructed candidate with the highest fit score."""
        key = (half_width, half_height, center_bounds)
        if label not in self._score_cache or self._score_cache[label][0] != key:
            self._score_cache[label] = key, self._compute_fit_scores(label, candidates, *key)
        x, y, fit_scores = self._score_cache[label][1]
        best_index = fit_scores.argmax()
        center = float(x[best_index]), float(y[best_index])
        if not any(box[0] < center[0] < box[2] and box[1] < center[1] < box[3] for box in obstacles):
            return center
        is_free = _is_unobstructed(x, y, obstacles)
        best_index = np.where(is_free, fit_scores, -1).argmax()
        return (float(x[best_index]), float(y[best_index])) if is_free[best_index] else None

    def _compute_fit_scores(
        self, label: int, candidates: _Candidates, half_width: float, half_height: float, center_bounds: Box
    ) -> tuple[np.ndarray, ...]:
        """Clip the candidates to `center_bounds`, and return their x, y and fit scores."""
        x = np.minimum(np.maximum(candidates.x, center_bounds[0]), center_bounds[2])
        y = np.minimum(np.maximum(candidates.y, center_bounds[1]), center_bounds[3])
        fit_scores = _DEPTH_WEIGHT * candidates.depth
        if (integral_image := self._integral_images.get(label)) is not None:
            rows, columns = integral_image.shape[0] - 1, integral_image.shape[1] - 1
            x0, x1 = (np.add.outer((-half_width, half_width), x) * columns + 0.5).astype(int)
            y0, y1 = (np.add.outer((-half_height, half_height), y) * rows + 0.5).astype(int)
            inside_counts = (
                integral_image[y1, x1]
                - integral_image[y0, x1]
                - integral_image[y1, x0]
                + integral_image[y0, x0]
            )
            fit_scores += inside_counts / np.maximum((x1 - x0) * (y1 - y0), 1)
        return x, y, fit_scores


def _measure_components(contours: Mapping[int, Sequence[np.ndarray]]) -> list[_Component]:
    """Measure each outer ring with the shoelace formula, largest first. A hole has a negative area."""
    labels = [label for label, rings in contours.items() for _ in rings]
    rings = [ring for label_rings in contours.values() for ring in label_rings]
    points, starts = np.concatenate(rings), np.cumsum([0, *map(len, rings[:-1])])
    cross_products = np.append(points[:-1, 0] * points[1:, 1] - points[1:, 0] * points[:-1, 1], 0)
    cross_products[starts - 1] = 0  # The steps from one closed ring to the next.
    areas = np.add.reduceat(cross_products, starts) / 2
    boxes = np.hstack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)])
    components = map(_Component, areas.tolist(), labels, map(tuple, boxes.tolist()))
    return sorted((component for component in components if component.area > 0), reverse=True)


def _sample_indices(length: int, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * length / count).astype(int)


def _compute_depths(grid: np.ndarray) -> np.ndarray:
    """Count the erosions that each cell survives within its segment, from 1: uint8, shape of `grid`."""
    center = grid[1:-1, 1:-1]
    eroded = np.zeros(grid.shape, bool)
    eroded[1:-1, 1:-1] = (
        (center == grid[:-2, 1:-1])
        & (center == grid[2:, 1:-1])
        & (center == grid[1:-1, :-2])
        & (center == grid[1:-1, 2:])
    )
    depths = np.ones(grid.shape, np.uint8)
    while eroded.any():
        depths += eroded
        eroded[1:-1, 1:-1] &= eroded[:-2, 1:-1] & eroded[2:, 1:-1] & eroded[1:-1, :-2] & eroded[1:-1, 2:]
    return depths


def _expand_box(box: Box, margin_x: float, margin_y: float) -> Box:
    return box[0] - margin_x, box[1] - margin_y, box[2] + margin_x, box[3] + margin_y


def _is_unobstructed(x: np.ndarray, y: np.ndarray, obstacles: list[Box]) -> np.ndarray:
    left, top, right, bottom = np.array(obstacles).T[:, :, None]
    return ~((x > left) & (x < right) & (y > top) & (y < bottom)).any(axis=0)


def _find_nearest_free_center(
    x: float, y: float, center_bounds: Box, obstacles: list[Box]
) -> tuple[float, float] | None:
    """Find the nearest unobstructed center. Each coordinate is that of (x, y), an obstacle or a bound."""
    edges = np.array(obstacles)
    xs = np.append(edges[:, 0::2], x).clip(center_bounds[0], center_bounds[2])
    ys = np.append(edges[:, 1::2], y).clip(center_bounds[1], center_bounds[3])
    xs, ys = np.tile(xs, len(ys)), np.repeat(ys, len(xs))
    distance = np.where(_is_unobstructed(xs, ys, obstacles), np.hypot(xs - x, ys - y), np.inf)
    best_index = distance.argmin()
    return (float(xs[best_index]), float(ys[best_index])) if distance[best_index] < np.inf else None


def _reserve_center(
    coverage: LabelCoverage,
    center: tuple[float, float],
    half_width: float,
    half_height: float,
    center_bounds: Box,
    obstacles: list[Box],
) -> tuple[float, float]:
    """Add a box to `coverage`. If `center` breaks its limit, use the best unobstructed one that does not."""
    x, y = np.array([center]).T
    if not coverage.is_within_limit(x, y, half_width, half_height)[0]:
        x, y = coverage.rank_centers(*center, half_width, half_height, center_bounds)
        if obstacles:
            is_free = _is_unobstructed(x, y, obstacles)
            x, y = x[is_free], y[is_free]
        if len(x):
            center = float(x[0]), float(y[0])
    coverage.add_box(*center, half_width, half_height)
    return center


def _find_anchor(candidates: _Candidates, x: float, y: float) -> tuple[float, float]:
    """Find a point that is deep inside the segment and close to the label at (x, y)."""
    best_index = (candidates.depth - np.hypot(candidates.x - x, candidates.y - y)).argmax()
    return float(candidates.x[best_index]), float(candidates.y[best_index])
