import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pytest import approx

from engine.regions.edge_refinement import propagate_by_color, upsample_labels
from engine.regions.image_filters import pad_edges
from engine.utils.arrays import argmax_channels

CHANNEL_ARRAYS = arrays(np.float32, array_shapes(min_dims=3, max_dims=3), elements=st.integers(0, 3))


@given(CHANNEL_ARRAYS, st.integers(1, 4))
def test_argmax_channels_and_pad_edges_match_numpy(channels, padding):
    assert np.array_equal(argmax_channels(channels), channels.argmax(axis=0))
    assert np.array_equal(
        pad_edges(channels, padding), np.pad(channels, [(0,), (padding,), (padding,)], mode="edge")
    )


def test_propagate_by_color_weights_neighbors_equally_on_uniform_image():
    probabilities, expected = np.zeros((1, 7, 9), np.float32), np.zeros((7, 9))
    probabilities[0, 3, 4] = 16
    expected[1:6:2, 2:7:2] = expected[2:5, 3:6] = 1
    expected[3, 4] = 0
    assert propagate_by_color(probabilities, Image.new("RGB", (9, 7), "green"), (1, 2), rounds=1)[
        0
    ] == approx(expected)


def test_upsample_labels_snaps_boundary_to_nearby_edge():
    pixels = np.zeros((600, 96, 3), np.uint8)
    pixels[:, 50:] = 200
    labels = np.tile(np.arange(24) >= 12, (150, 1)).astype(np.uint8)
    assert np.array_equal(upsample_labels(labels, Image.fromarray(pixels)), pixels[:, :, 0] > 0)
