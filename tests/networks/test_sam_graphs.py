import numpy as np
import pytest

from engine import MaskPredictor
from engine.networks.sam_builder import index_quadtrees
from engine.utils.errors import NetworkUnavailableError


def test_quadtrees_are_row_major_and_their_cells_in_z_order():
    assert index_quadtrees(2, 2).tolist() == [[0, 1], [2, 3]]
    assert index_quadtrees(3, 6)[2].tolist() == [12, 13, 16, 17, 20, 21]
    assert index_quadtrees(1, 4).tolist() == [[0, 1, 4, 5], [2, 3, 6, 7], [8, 9, 12, 13], [10, 11, 14, 15]]


@pytest.mark.parametrize("thread_count", [0, -1, 1.5, "all"])
def test_invalid_thread_count_names_the_argument(thread_count):
    with pytest.raises(ValueError, match="thread_count"):
        MaskPredictor(thread_count=thread_count)


@pytest.mark.sam_weights
def test_thread_count_does_not_change_the_embedding():
    try:
        MaskPredictor().prepare_networks()
    except NetworkUnavailableError:
        pytest.skip("the SAM 2.1 weights cannot be downloaded without a network")
    image = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    expected, actual = (MaskPredictor(thread_count=count).encode_image(image) for count in (1, None))
    for actual_map, expected_map in zip(actual.features, expected.features, strict=True):
        assert np.array_equal(actual_map, expected_map)
