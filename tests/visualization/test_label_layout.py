from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from engine.visualization.label_layout import LabelLayout

HALVES = np.array([[0] * 100 + [1] * 100] * 100, np.uint8)


def get_label_at(labels, x, y):
    height, width = labels.shape
    return labels[min(int(y * height), height - 1), min(int(x * width), width - 1)]


def assert_valid_layout(positions, sizes, view=(0, 0, 1, 1)):
    boxes = [
        np.array([position[:2], position[:2]]) + np.outer((-0.5, 0.5), sizes[label])
        for label, position in positions.items()
    ]
    for low, high in boxes:
        assert (low > np.array(view[:2]) - 1e-6).all() and (high < np.array(view[2:]) + 1e-6).all()
    for first, second in combinations(boxes, 2):
        assert (np.minimum(first[1], second[1]) - np.maximum(first[0], second[0])).min() < 1e-6


def test_labels_are_centered_in_large_segments():
    positions = LabelLayout(HALVES).compute_positions({0: (0.2, 0.1), 1: (0.2, 0.1)})
    assert (*positions[0][:2], *positions[1][:2]) == pytest.approx((0.25, 0.5, 0.75, 0.5), abs=0.02)
    assert positions[0].anchor is positions[1].anchor is None


def test_ring_label_avoids_the_hole():
    labels = np.zeros((100, 100), np.uint8)
    labels[20:80, 20:80] = 1
    position = LabelLayout(labels).compute_positions({0: (0.3, 0.1)})[0]
    assert abs(position.y - 0.5) > 0.34


def test_thin_segments_get_labels_with_anchors():
    labels = np.zeros((170, 256), np.uint8)
    labels[:7] = np.arange(1, 8)[:, None]
    sizes = dict.fromkeys(range(8), (0.6, 0.1))
    positions = LabelLayout(labels).compute_positions(sizes)
    assert positions.keys() == sizes.keys()
    assert_valid_layout(positions, sizes)
    assert [get_label_at(labels, *positions[label].anchor) for label in range(1, 8)] == list(range(1, 8))


def test_zoomed_view_labels_only_visible_segments():
    view, sizes = (0.601, 0.401, 0.603, 0.403), {0: (0.001, 0.001), 1: (0.001, 0.001)}
    positions = LabelLayout(HALVES).compute_positions(sizes, view)
    assert list(positions) == [1]
    assert_valid_layout(positions, sizes, view)


@pytest.mark.parametrize("view", [(2, 0, 3, 1), (-3, -3, -2, -2), (0.2, 0.2, 0.3, 0.3)])
def test_label_is_omitted_if_outside_or_larger_than_view(view):
    assert LabelLayout(HALVES).compute_positions({0: (0.2, 0.1)}, view) == {}


@given(
    arrays(np.int16, array_shapes(min_dims=2, max_dims=2, max_side=90), elements=st.integers(-1, 6)),
    st.dictionaries(st.integers(-1, 6), st.tuples(st.floats(0.01, 1.1), st.floats(0.01, 0.3))),
    st.tuples(st.floats(0, 0.4), st.floats(0, 0.4), st.floats(0.5, 1), st.floats(0.5, 1)),
)
def test_labels_never_overlap_or_leave_the_view(labels, sizes, view):
    assert_valid_layout(LabelLayout(labels).compute_positions(sizes, view), sizes, view)
    positions = LabelLayout(labels).compute_positions(sizes)
    assert_valid_layout(positions, sizes)
    assert all(
        get_label_at(labels, *(position.anchor or position[:2])) == label
        for label, position in positions.items()
    )


@given(
    st.lists(st.tuples(st.integers(0, 190), st.integers(0, 90), st.integers(1, 2)), min_size=1, max_size=5),
    st.integers(3, 10),
)
def test_labels_never_cover_small_objects(objects, side):
    labels = np.zeros((100, 200), np.uint8)
    for left, top, label in objects:
        labels[top : top + side, left : left + side] = label
    positions = LabelLayout(labels).compute_positions(dict.fromkeys(range(3), (0.2, 0.1)))
    assert positions.keys() == set(np.unique(labels))
    for label, (x, y, anchor) in positions.items():
        left, top = round(200 * x) - 20, round(100 * y) - 5
        assert not labels[top : top + 10, left : left + 40].any()
        assert label == 0 or get_label_at(labels, *anchor) == label


def test_label_moves_inside_a_small_object_when_zoomed_in():
    labels = np.zeros((100, 100), np.uint8)
    labels[45:55, 45:55] = 1
    layout = LabelLayout(labels)
    assert layout.compute_positions({1: (0.2, 0.1)})[1].anchor
    assert not layout.compute_positions({1: (0.04, 0.02)}, (0.4, 0.4, 0.6, 0.6))[1].anchor
