"""Brush strokes and polygons as masks at the photo's full resolution.

Points are (x, y) in pixels of the upright photo, with (0, 0) at the top left corner of the first pixel.
"""

from numbers import Real
from typing import Any

import numpy as np

from engine.types.mask import Mask, Size
from engine.utils.scanlines import fill_polygon, fill_polyline
from engine.utils.validation import make_argument_error, parse_size

_MIN_RADIUS = 0.71  # Half a pixel's diagonal, so that a click always covers a pixel center.
_MAX_COORDINATE = 1e9


def rasterize_stroke(points: Any, radius: float, photo_size: Size) -> Mask:
    """Rasterize a round brush of `radius` pixels along `points`, shape (point_count, 2).

    `photo_size` is the upright photo's (width, height).
    """
    if not (isinstance(radius, Real) and 0 < radius < _MAX_COORDINATE):
        raise make_argument_error("radius", radius, "a positive number of pixels")
    photo_size = parse_size(photo_size)
    pixels, origin = fill_polyline(_parse_points("points", points), max(radius, _MIN_RADIUS), photo_size)
    return Mask.from_array(pixels, photo_size, origin)


def rasterize_polygon(rings: Any, photo_size: Size) -> Mask:
    """Rasterize `rings`, each of shape (point_count, 2). By the even-odd rule, an inner ring is a hole.

    `photo_size` is the upright photo's (width, height).
    """
    if not (hasattr(rings, "__len__") and len(rings)):
        raise make_argument_error("rings", rings, "a list of rings, each a list of (x, y) points")
    photo_size = parse_size(photo_size)
    pixels, origin = fill_polygon(
        [_parse_points(f"rings[{index}]", ring) for index, ring in enumerate(rings)], photo_size
    )
    return Mask.from_array(pixels, photo_size, origin)


def _parse_points(name: str, points: Any) -> np.ndarray:
    try:
        array = np.array(points, float)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape[1:] != (2,) or not len(array) or not (abs(array) < _MAX_COORDINATE).all():
        raise make_argument_error(name, points, "a list of finite (x, y) points")
    return array
