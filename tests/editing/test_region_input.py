"""Storing a mask from a point, a box or a mask image."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from engine import RegionlensError, Review, load_dataset
from engine.editing.mask_predictor import MaskPredictor
from engine.utils.errors import NetworkUnavailableError
from tests.review.test_mask_edits import SIZE, make_mask, render_word

EXPECTED = make_mask(16, 8, 48, 40).to_array()


@pytest.fixture(name="directory")
def create_directory(tmp_path):
    (tmp_path / "photos").mkdir()
    image = Image.new("RGB", SIZE, "navy")
    image.paste("orange", (16, 8, 48, 40))
    image.save(tmp_path / "photos/a.png")
    return tmp_path / "photos"


def load_photo(directory):
    return load_dataset(directory).photos[0]


def make_color_image(foreground, background):
    return Image.fromarray(np.where(EXPECTED[..., None], foreground, background).astype(np.uint8))


def make_palette_image(palette, foreground_index=1, **info):
    image = Image.fromarray(np.where(EXPECTED, foreground_index, 1 - foreground_index).astype(np.uint8))
    image.putpalette(palette)
    image.info |= info
    return image


MASK_IMAGES = {
    "1-bit.png": Image.fromarray(EXPECTED),
    "gray.png": Image.fromarray(EXPECTED.astype(np.uint8)),
    "16-bit.png": Image.fromarray(EXPECTED.astype(np.uint16) * 256),
    "float.tif": Image.fromarray(EXPECTED.astype(np.float32) / 2),
    "rgb.png": make_color_image((0, 0, 1), (0, 0, 0)),
    "lossy.jpg": make_color_image((255, 255, 255), (0, 0, 0)),
    "opaque.png": make_color_image((255, 0, 0, 255), (0, 0, 0, 255)),
    "alpha.png": make_color_image((0, 0, 0, 128), (255, 255, 255, 0)),
    "gray-alpha.png": make_color_image((0, 255), (9, 0)),
    "palette.png": make_palette_image([0, 0, 0, 128, 0, 0]),
    "reordered-palette.png": make_palette_image([255, 255, 255, 0, 0, 0], foreground_index=0),
    "palette-without-black.png": make_palette_image([68, 1, 84, 253, 231, 36]),
    "transparent-palette.png": make_palette_image([9, 9, 9, 0, 0, 0], transparency=0),
}


@pytest.mark.parametrize("name", MASK_IMAGES)
def test_mask_file_stores_its_foreground(directory, tmp_path, name):
    MASK_IMAGES[name].save(tmp_path / name)
    Review.open(directory).accept(load_photo(directory), "cow", mask=tmp_path / name)
    assert np.array_equal(render_word(load_photo(directory), "cow"), EXPECTED)


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ({"mask": EXPECTED.T}, r"is 64×96 pixels, but a\.png is 96×64"),
        ({"mask": EXPECTED & False}, "no nonzero pixel"),
        ({"mask": "missing.png"}, r"Cannot read the mask missing\.png"),
        ({"mask": [[1]]}, "`mask`"),
        ({"mask": EXPECTED, "at": (1, 1)}, "cannot be combined"),
        ({"at": (96, 5)}, r"outside a\.png, which is 96×64"),
        ({"at": (float("nan"), 5)}, r"outside a\.png"),
        ({"box": (100, 0, 120, 10)}, "outside"),
        ({"box": (9, 9, 1, 1)}, "left < right"),
    ],
)
def test_invalid_region_is_refused(directory, region, message):
    review = Review.open(directory)
    with pytest.raises(RegionlensError, match=message):
        review.accept(load_photo(directory), "cow", **region)
    assert not review.file.exists()


def test_without_weights_box_and_segment_are_stored_with_a_warning(directory, caplog):
    review, photo = Review.open(directory), load_photo(directory)
    review.accept(photo, "cow", at=(30, 20))
    review.accept(photo, "cow", box=(60, 50, 200, 60))
    review.reject(photo, "cow", box=(60, 50, 70, 60))
    photo = load_photo(directory)
    pixels = render_word(photo, "cow")
    assert (photo.edits.words, len(photo.edits.instance_words), photo.rejected) == (("cow",), 2, ())
    assert pixels[20, 30] and 100 < (pixels & EXPECTED).sum() > 0.8 * pixels[:50].sum()
    assert np.array_equal(pixels[50:], make_mask(70, 50, 96, 60).to_array()[50:])
    assert caplog.text.count("Storing the segment at the point, or the whole box, instead.") == 1


def test_points_of_one_step_all_keep_their_labels(directory):
    review, photo = Review.open(directory), load_photo(directory)
    with review.together():
        review.accept(photo, "cow", at=(30, 20))
        review.no_word(photo, at=(31, 20))
    assert render_word(load_photo(directory), "cow")[20, 30:32].tolist() == [True, False]


@pytest.mark.sam_weights
def test_point_and_box_store_masks_from_sam(directory):
    try:
        MaskPredictor().prepare_networks()
    except NetworkUnavailableError:
        pytest.skip("the SAM 2.1 weights cannot be downloaded without a network")
    image = Image.new("RGB", (480, 320), "navy")
    ImageDraw.Draw(image).ellipse((40, 40, 200, 200), "orange")
    ImageDraw.Draw(image).ellipse((280, 100, 440, 260), "white")
    image.save(directory / "a.png")
    review, photo = Review.open(directory), load_photo(directory)
    review.accept(photo, "orange", at=(120, 120))
    review.accept(photo, "white", box=(275, 95, 445, 265))
    for word in ("orange", "white"):
        expected = (np.asarray(image) == Image.new("RGB", (1, 1), word).getpixel((0, 0))).all(axis=2)
        pixels = render_word(load_photo(directory), word)
        assert (pixels & expected).sum() / (pixels | expected).sum() > 0.95
