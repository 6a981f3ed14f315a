from copy import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from skimage.measure import label

from engine.networks.dinov2 import get_input_size
from engine.regions.analysis import PhotoAnalysis
from engine.regions.descriptors import CLASSIC, DINOV2
from engine.regions.extractor import PackedRegions
from engine.regions.image_filters import detect_content_box
from engine.regions.normalized_cuts import compute_normalized_cuts
from engine.utils.arrays import resize_labels
from engine.utils.errors import PhotoError
from engine.utils.resource_paths import DEMO_DIRECTORY

LEVELS = (4, 6, 8)


def run_fake_dinov2(image):
    """Replace DINOv2 with a fake whose patch tokens are a fixed function of each patch's mean color."""
    width, height = get_input_size(*image.size)
    colors = np.asarray(image.resize((width // 14, height // 14), Image.Resampling.BOX), np.float32)
    tokens = np.cos(colors @ np.random.default_rng(0).normal(0, 0.02, (3, 384)).astype(np.float32))
    return tokens.mean(axis=(0, 1)), tokens


def describe_image(image, levels, network):
    """Compute regions without downscaling: with `dinov2` if `network` is given, else with `classic`."""
    descriptor = copy(DINOV2 if network else CLASSIC)
    descriptor.working_pixels = 10**7
    analysis = PhotoAnalysis(image, descriptor, levels, lambda _: network)
    return analysis.pad_to_frame(descriptor.describe(analysis.picture, levels, analysis))


parametrize_descriptors = pytest.mark.parametrize(
    "network", [None, run_fake_dinov2], ids=["classic", "dinov2"]
)


def test_normalized_cuts_recovers_graph_blocks():
    blocks = np.repeat(np.arange(4), 5)
    affinity = np.where(
        blocks[:, None] == blocks, 1, np.where(blocks[:, None] // 2 == blocks // 2, 0.1, 0.001)
    )
    halves, quarters = compute_normalized_cuts(affinity.astype(np.float32), (2, 4))
    assert ((halves[:, None] == halves) == (blocks[:, None] // 2 == blocks // 2)).all()
    assert ((quarters[:, None] == quarters) == (blocks[:, None] == blocks)).all()


@parametrize_descriptors
@given(
    st.integers(1, 90), st.integers(8, 90), st.sampled_from([0, 2, 255]), st.booleans(), st.integers(0, 99)
)
def test_every_level_has_exactly_k_segments(network, height, width, contrast, is_transposed, seed):
    pixels = np.random.default_rng(seed).integers(0, contrast + 1, (height, width, 3), np.uint8)
    image = Image.fromarray(pixels.swapaxes(0, 1) if is_transposed else pixels)
    regions = describe_image(image, LEVELS, network)
    assert [np.unique(level).tolist() for level in regions.maps] == [list(range(k)) for k in LEVELS]
    assert regions.maps.shape[1:] == image.size[::-1]
    assert np.isfinite(regions.descriptors).all()
    assert describe_image(image, LEVELS, network).to_bytes() == regions.to_bytes()


@parametrize_descriptors
@pytest.mark.parametrize(
    ("size", "levels"), [((3000, 8), LEVELS), ((20000, 1), LEVELS), ((96, 64), (2, 30, 32))]
)
def test_uniform_image_has_k_segments_at_extreme_sizes_and_levels(network, size, levels):
    regions = describe_image(Image.new("RGB", size, "grey"), levels, network)
    assert tuple(len(np.unique(level)) for level in regions.maps) == levels


def test_analysis_rejects_image_with_too_few_pixels():
    with pytest.raises(PhotoError, match="2×3 pixels are too few for 8 segments"):
        describe_image(Image.new("RGB", (2, 3)), LEVELS, None)


def make_quadrant_image():
    pixels = np.empty((120, 180, 3), np.uint8)
    pixels[:53, :77], pixels[:53, 77:] = (220, 60, 60), (60, 200, 60)
    pixels[53:, :77], pixels[53:, 77:] = (90, 110, 230), (230, 230, 90)
    return Image.fromarray(pixels), 2 * (np.arange(120)[:, None] >= 53) + (np.arange(180) >= 77)


@parametrize_descriptors
def test_segments_follow_edges_off_the_superpixel_grid(network):
    image, expected = make_quadrant_image()
    assert (describe_image(image, LEVELS, network).maps[0] == expected).mean() > 0.99


@parametrize_descriptors
def test_black_frame_gets_no_segment(network):
    image, expected = make_quadrant_image()
    regions = describe_image(ImageOps.expand(image, 6), LEVELS, network)
    assert (regions.maps[0] == np.pad(expected, 6, mode="edge")).mean() > 0.99


def test_detect_content_box_ignores_dark_content():
    sunset = Image.new("RGB", (120, 80), "orange")
    sunset.paste("black", (0, 50, 120, 80))
    assert detect_content_box(sunset) == (0, 0, 120, 80)
    assert detect_content_box(Image.new("RGB", (120, 80))) == (0, 0, 120, 80)


@parametrize_descriptors
def test_demo_photo_segments_have_few_connected_components(network):
    for path in sorted((DEMO_DIRECTORY / "photos").iterdir())[::30]:
        with Image.open(path) as image:
            maps = describe_image(image.resize((240, 160)), LEVELS, network).maps
        assert max(label(level, background=-1).max() / k for level, k in zip(maps, LEVELS, strict=True)) <= 3


def test_regions_round_trip_through_serialization():
    regions = describe_image(make_quadrant_image()[0], LEVELS, run_fake_dinov2)
    restored = PackedRegions("", LEVELS, (DINOV2,), (regions.to_bytes(),)).unpack_regions()
    for name in ("maps", "descriptors", "scene"):
        np.testing.assert_array_equal(getattr(restored, name), getattr(regions, name))


def test_resize_labels_smooths_boundaries_and_keeps_every_label():
    upsampled = resize_labels(np.tri(8, dtype=np.uint8), (64, 64))
    assert np.diff(upsampled.sum(axis=1, dtype=int))[8:-8].max() <= 3
    single_pixel_labels = np.zeros((9, 9), np.uint8)
    single_pixel_labels[4, 4] = 1
    for size in [(10, 10), (11, 13), (2000, 1500)]:
        assert set(np.unique(resize_labels(single_pixel_labels, size))) == {0, 1}
