from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from matplotlib.path import Path

from engine.visualization.contours import trace_contours

label_maps = arrays(np.int16, array_shapes(min_dims=2, max_dims=2, max_side=14), elements=st.integers(-1, 3))


def compute_signed_area(ring):
    x, y = ring.T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def test_uniform_map_has_one_rectangular_contour():
    ((ring,),) = trace_contours(np.zeros((30, 50), np.uint8)).values()
    assert ring.tolist() == [[1, 0], [1, 1], [0, 1], [0, 0], [1, 0]]


def test_straight_boundary_preserves_areas():
    rings = trace_contours(np.array([[7] * 5 + [255] * 15] * 10, np.uint8))
    assert {label: compute_signed_area(ring) for label, (ring,) in rings.items()} == pytest.approx(
        {7: 0.25, 255: 0.75}
    )


def test_hole_has_opposite_winding():
    labels = np.zeros((40, 40), np.uint8)
    labels[10:30, 10:30] = 1
    rings = trace_contours(labels)
    assert compute_signed_area(rings[1][0]) == pytest.approx(0.25, abs=0.01)
    assert sorted(map(compute_signed_area, rings[0])) == pytest.approx([-compute_signed_area(rings[1][0]), 1])


def test_disc_contour_is_smooth():
    y, x = np.mgrid[:100, :100] + 0.5
    (ring,) = trace_contours((np.hypot(x - 50, y - 50) < 30).astype(np.uint8))[1]
    points = (ring - 0.5) @ [100, 100j]
    steps = np.diff(points)
    assert abs(abs(points) - 30).max() < 0.4
    assert np.degrees(abs(np.angle(steps[1:] / steps[:-1]))).max() < 15


@given(label_maps)
def test_adjacent_contours_leave_no_gap(labels):
    rings = [ring for label_rings in trace_contours(labels).values() for ring in label_rings]
    assert sum(map(compute_signed_area, rings)) == pytest.approx(1)
    edges = Counter(edge for ring in rings for edge in pairwise(map(tuple, ring.round(9))))
    for start, end in edges:
        is_on_border = any(a == b and a in (0, 1) for a, b in zip(start, end, strict=True))
        assert is_on_border or edges[end, start] == edges[start, end]


@given(label_maps)
def test_contours_contain_their_pixel_centers(labels):
    rows, columns = np.indices(labels.shape).reshape(2, -1) + 0.5
    centers = np.column_stack((columns / labels.shape[1], rows / labels.shape[0]))
    for label, rings in trace_contours(labels).items():
        crossings = sum(Path(ring).contains_points(centers).astype(int) for ring in rings)
        assert (crossings % 2 == (labels == label).ravel()).all()
