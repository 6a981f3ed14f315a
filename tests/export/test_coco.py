from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as rle
from pycocotools.coco import COCO

from engine.export.coco import encode_masks, write_coco
from engine.types.dataset import Photo
from engine.utils.arrays import resize_nearest
from tests.export.factories import make_annotation

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

RING_WITH_ISLAND = np.pad(np.pad(np.zeros((300, 900), int), 200, constant_values=1), 70)


@given(arrays(np.int16, array_shapes(min_dims=2, max_dims=2, max_side=40), elements=st.integers(-1, 2)))
@example(RING_WITH_ISLAND)
def test_encode_masks_matches_pycocotools(labels):
    masks = dict(encode_masks(labels))
    assert set(masks) == set(labels.flat) - {-1}
    for label, mask in masks.items():
        expected_rle = rle.encode(np.asfortranarray(labels == label, np.uint8))
        assert mask["segmentation"]["counts"] == expected_rle["counts"].decode()
        assert (mask["area"], mask["bbox"]) == (rle.area(expected_rle), rle.toBbox(expected_rle).tolist())
        assert np.array_equal(rle.decode(mask["segmentation"]), labels == label)


@given(
    arrays(np.int16, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(-1, 2)),
    st.integers(0, 30),
    st.integers(0, 30),
)
def test_encode_masks_with_size_equals_encoding_resized_map(labels, extra_width, extra_height):
    size = labels.shape[1] + extra_width, labels.shape[0] + extra_height
    assert list(encode_masks(labels, size)) == list(encode_masks(resize_nearest(labels, size)))


def test_write_coco_output_loads_in_pycocotools(tmp_path):
    photos = [Photo(Path(name), name, "digest", 12, 8) for name in ("trip/é.jpg", "b.jpg")]
    write_coco(
        [make_annotation(photos[0]), make_annotation(photos[1], (), ("heron", "sky"))], tmp_path / "coco.json"
    )
    coco = COCO(tmp_path / "coco.json")
    assert [image["file_name"] for image in coco.imgs.values()] == ["trip/é.jpg", "b.jpg"]
    masks_by_word = {
        coco.cats[item["category_id"]]["name"]: coco.annToMask(item).tolist() for item in coco.imgToAnns[1]
    }
    assert masks_by_word == {"heron": [[1] * 4 + [0] * 8] * 8, "sky": [[0] * 8 + [1] * 4] * 8}
    assert coco.imgToAnns[2] == []
