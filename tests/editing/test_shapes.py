"""Rasterization of brush strokes and polygons."""

import numpy as np
import pytest

from engine.editing.shapes import rasterize_polygon, rasterize_stroke
from engine.utils.errors import RegionlensError


def test_polygon_with_a_hole_is_clipped_to_the_photo():
    rings = [[(-5, 2), (12, 2), (12, 12), (-5, 12)], [(4, 4), (6, 4), (6, 7), (4, 7)]]
    expected = np.zeros((10, 20), bool)
    expected[2:, :12], expected[4:7, 4:6] = True, False
    assert np.array_equal(rasterize_polygon(rings, (20, 10)).to_array(), expected)
    assert rasterize_polygon([[(30, 30), (40, 30), (40, 40)]], (20, 10)).is_empty


@pytest.mark.parametrize("seed", range(20))
def test_stroke_covers_the_pixel_centers_within_its_radius(seed):
    random = np.random.default_rng(seed)
    points, radius = random.uniform(-10, 60, (1 + seed % 5, 2)), random.uniform(1, 12)
    points[-1, seed % 2] = points[len(points) - 2, seed % 2]  # A horizontal or vertical segment.
    centers = np.moveaxis(np.mgrid[:40, :50][::-1], 0, -1) + 0.5
    distances = [np.linalg.norm(centers - points[0], axis=-1)]
    for start, step in zip(points, np.diff(points, axis=0), strict=False):
        fractions = np.clip((centers - start) @ step / (step @ step), 0, 1)
        distances.append(np.linalg.norm(centers - start - fractions[..., None] * step, axis=-1))
    assert np.array_equal(
        rasterize_stroke(points, radius, (50, 40)).to_array(), np.min(distances, 0) <= radius
    )


def test_smallest_brush_paints_one_pixel():
    assert rasterize_stroke([(3.5, 4.5)], 0.1, (6000, 4000)).box == (3, 4, 4, 5)


@pytest.mark.parametrize("points", [[], [(1, np.nan)], [(1, 2, 3)], "abc", None, [(1e300, 0)]])
def test_bad_points_are_rejected(points):
    with pytest.raises(RegionlensError, match="points"):
        rasterize_stroke(points, 2, (10, 10))
    with pytest.raises(RegionlensError, match="rings"):
        rasterize_polygon([points], (10, 10))
