"""Scanline rasterization of polygons and thick polylines. A pixel is set if its center is inside.

Coordinates are pixels, with (0, 0) at the top left corner of the first pixel. A size is (width, height).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MAX_CROSSINGS = 20_000_000  # Edge-scanline intersections per shape. Real outlines have thousands.


class Bitmap(NamedTuple):
    """The pixels of a shape within its bounding box."""

    pixels: np.ndarray  # bool, shape (height, width).
    origin: tuple[int, int]  # (x, y) of the top left pixel.


def fill_polygon(rings: Sequence[np.ndarray], size: tuple[int, int]) -> Bitmap:
    """Fill `rings`, each of shape (point_count, 2), by the even-odd rule with half-open edges.

    Pillow adds a border, which inflates small objects. `skimage.draw.polygon` includes the centers on every
    edge (121 pixels for a 10 × 10 square through them), and takes 70 to 85 times as long for a 90-point
    ellipse.
    """
    x, y = np.concatenate(rings).T - 0.5
    next_x, next_y = np.concatenate([np.roll(ring, -1, axis=0) for ring in rings]).T - 0.5
    if not np.isfinite([x, y]).all():
        raise ValueError("a polygon coordinate is not finite")
    tops, bottoms = np.ceil(np.sort([y, next_y], axis=0))
    edges, rows = _list_scanlines(tops, bottoms, size[1])
    crossings = x[edges] + (rows - y[edges]) * (next_x - x)[edges] / (next_y - y)[edges]
    order = np.lexsort((crossings, rows))
    columns = np.ceil(crossings[order])
    return _fill_spans(rows[order][::2], columns[::2], columns[1::2], size[0])


def fill_polyline(points: np.ndarray, radius: float, size: tuple[int, int]) -> Bitmap:
    """Fill the pixels within `radius` of the polyline through `points`, shape (point_count, 2)."""
    starts = points - 0.5
    ends = np.concatenate([starts[1:], starts[-1:]])
    top, bottom = np.sort([starts[:, 1], ends[:, 1]], axis=0)
    edges, rows = _list_scanlines(np.ceil(top - radius), np.floor(bottom + radius) + 1, size[1])
    (x, y), (dx, dy) = starts[edges].T, (ends - starts)[edges].T
    # A capsule is convex, so a row's span joins its outermost crossings with the two discs and the two sides.
    crossings = []
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN means no crossing.
        for center_x, center_y in ((x, y), (x + dx, y + dy)):
            half_chord = np.sqrt(radius**2 - (rows - center_y) ** 2)
            crossings += [center_x - half_chord, center_x + half_chord]
        for offset in (radius / np.hypot(dx, dy), -radius / np.hypot(dx, dy)):
            fraction = (rows - y - offset * dx) / dy
            crossings.append(np.where(abs(fraction - 0.5) <= 0.5, x - offset * dy + fraction * dx, np.nan))
    lefts, rights = np.fmin.reduce(crossings), np.fmax.reduce(crossings)
    return _fill_spans(rows, np.ceil(lefts), np.floor(rights) + 1, size[0])


def _list_scanlines(tops: np.ndarray, bottoms: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the edge index and the row of each crossing; an edge covers rows top..bottom, exclusive."""
    tops, bottoms = tops.clip(0, height).astype(int), bottoms.clip(0, height).astype(int)
    row_counts = bottoms - tops
    if row_counts.sum() > _MAX_CROSSINGS:
        raise ValueError(f"the polygon has more than {_MAX_CROSSINGS:,} scanline crossings")
    edges = np.repeat(np.arange(len(tops)), row_counts)
    return edges, (tops - row_counts.cumsum() + row_counts)[edges] + np.arange(len(edges))


def _fill_spans(rows: np.ndarray, starts: np.ndarray, stops: np.ndarray, width: int) -> Bitmap:
    """Fill the union of the column ranges start..stop, exclusive. The arrays have shape (span_count,)."""
    starts, stops = starts.clip(0, width), stops.clip(0, width)
    is_visible = stops > starts
    if not is_visible.any():
        return Bitmap(np.zeros((0, 0), bool), (0, 0))
    rows, starts, stops = (array[is_visible].astype(int) for array in (rows, starts, stops))
    top, left = int(rows.min()), int(starts.min())
    shape = rows.max() + 1 - top, stops.max() - left
    row_offsets = (rows - top) * shape[1] - left
    # Sorting the starts and the stops separately keeps the union; overlaps are then between neighbors only.
    starts, stops = np.sort(row_offsets + starts), np.sort(row_offsets + stops)
    starts[1:] = np.maximum(starts[1:], stops[:-1])
    run_lengths = np.diff(np.column_stack((starts, stops)).ravel(), prepend=0, append=shape[0] * shape[1])
    return Bitmap(np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths).reshape(shape), (left, top))
