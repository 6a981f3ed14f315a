"""Masks for the points of review format 2, by color flood fill. No model or network takes part.

Changing a constant or a step here would change the masks of existing review files.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import ImageFilter

from engine.io.images import load_image
from engine.types.dataset import Photo
from engine.types.mask import Mask, SampleGrid
from engine.utils.arrays import to_pixel_index
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError

_CANVAS_SIDE = 512  # Pixels on the longer side, at most.
_MEDIAN_SIZE = 5
_MAX_COLOR_DISTANCE = 45  # Euclidean, in 8-bit RGB.
_MIN_RADIUS, _MAX_RADIUS = 0.01, 0.25  # Fractions of the longer side.


class LabeledPoint(NamedTuple):
    x: float  # Normalized to 0..1 by the upright photo's width; `y` by its height.
    y: float
    word: str | None  # Normalized. None means that no word applies at this point.
    is_positive: bool = True  # False means that the point is not `word`.

    def has_conflict(self, other: "LabeledPoint") -> bool:
        """Check whether the two labels cannot hold for the same pixel."""
        if self.is_positive == other.is_positive:
            return self.is_positive and self.word != other.word
        return self.word == other.word


def remove_conflicts(
    pixels: np.ndarray, point: LabeledPoint, earlier_masks: Sequence[tuple[LabeledPoint, Mask]]
) -> np.ndarray:
    """Remove from `point`'s mask what a conflicting earlier point's mask covers and is nearer to.

    Args:
        pixels: The mask of `point`: bool, shape (height, width), over the whole photo. Modified in place.
    """
    height, width = pixels.shape
    grid = SampleGrid.from_size((width, height))
    own_row, own_column = to_pixel_index(point.x, point.y, pixels.shape)
    for other, mask in earlier_masks:
        if point.has_conflict(other):
            other_row, other_column = to_pixel_index(other.x, other.y, pixels.shape)
            window, other_pixels = mask.sample_window(grid)
            rows, columns = np.ogrid[window]
            row_terms = (rows - other_row) ** 2 - (rows - own_row) ** 2
            column_terms = (columns - own_column) ** 2 - (columns - other_column) ** 2
            pixels[window] &= ~(other_pixels & (row_terms < column_terms))
    return pixels


def compute_point_masks(photo: Photo, points: Sequence[LabeledPoint], cache: Cache) -> list[Mask]:
    """Compute a mask for each of `points`, oldest first. Painted in that order, each point has its label."""
    key = f"point-masks-1/{photo.digest}/{json.dumps(points)}"
    if cached := cache.get_values([key]):
        return list(map(Mask.from_json, json.loads(cached[key])))
    try:
        image = load_image(photo.path, _CANVAS_SIDE)
    except PhotoError:  # Nothing can show an unreadable photo's masks.
        return [Mask.from_array(np.zeros((1, 1), bool))] * len(points)
    colors = np.asarray(image.filter(ImageFilter.MedianFilter(_MEDIAN_SIZE)), np.int32)
    pairs: list[tuple[LabeledPoint, Mask]] = []
    for point in points:
        pairs.append((point, Mask.from_array(remove_conflicts(_flood_fill(colors, point), point, pairs))))
    cache.put_values({key: json.dumps([mask.to_json() for _, mask in pairs]).encode()})
    return [mask for _, mask in pairs]


def _flood_fill(colors: np.ndarray, point: LabeledPoint) -> np.ndarray:
    """Find the connected pixels near `point` with about its color. `colors` has shape (height, width, 3)."""
    from scipy import ndimage

    height, width = colors.shape[:2]
    row, column = to_pixel_index(point.x, point.y, (height, width))
    rows, columns = np.ogrid[:height, :width]
    distances = np.hypot(rows - row, columns - column) / max(height, width)
    is_similar = ((colors - colors[row, column]) ** 2).sum(axis=2) <= _MAX_COLOR_DISTANCE**2
    components, _ = ndimage.label((is_similar & (distances <= _MAX_RADIUS)) | (distances <= _MIN_RADIUS))
    return ndimage.binary_fill_holes(components == components[row, column])
