import numpy as np
from pytest import approx
from skimage.color import rgb2lab

from engine.regions.classic import compute_superpixel_means, compute_table_1_features
from engine.regions.image_filters import to_lab
from engine.regions.superpixels import Superpixels


def compute_features(pixels, label_map, membership):
    rgb, superpixels = pixels.transpose(2, 0, 1).astype(np.uint8), Superpixels(label_map)
    return compute_table_1_features(
        superpixels, compute_superpixel_means(superpixels, rgb, to_lab(rgb)), np.array(membership, np.float32)
    )


def test_to_lab_matches_scikit_image():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    pixels[0] //= 30
    np.testing.assert_allclose(
        to_lab(pixels.transpose(2, 0, 1)).transpose(1, 2, 0), rgb2lab(pixels), atol=0.03
    )


def test_table_1_features_match_hand_computed_values():
    quadrants = np.kron([[0, 1], [2, 3]], np.ones((10, 10), int))
    pixels = np.array([[200, 0, 0], [100, 0, 0], [0, 0, 50], [0, 0, 50]])[quadrants]
    top, l_shape = compute_features(pixels, quadrants, [[1, 1, 0, 0], [1, 1, 1, 0]])
    assert len(top) == 30
    # A 20 × 10 rectangle in a 20 × 20 photo: perimeter 60, and second moment (20² + 10²) / 12 a pixel.
    assert top[:6] == approx([0.5, 0.5, 0.25, 60 / 200 * 20, 1, 500 / 12 / 200], rel=1e-4)
    assert top[6:12] == approx([150, 0, 0, 50, 0, 0], abs=0.01)
    reds = rgb2lab(np.array([[[200, 0, 0], [100, 0, 0]]], np.uint8))[0]
    assert top[12:18] == approx([*reds.mean(axis=0), *reds.std(axis=0)], abs=0.03)
    assert l_shape[4] == approx(300 / 350)  # The hull of an L fills half of the missing quarter.


def test_oriented_energy_detects_stripe_direction():
    vertical_stripes = np.tile(np.repeat([0, 255], 6), (24, 2))[:, :, None].repeat(3, axis=2)
    energy = compute_features(vertical_stripes, np.zeros((24, 24), int), [[1]])[0, 18:].reshape(3, 4)
    assert (energy[:, 0] > 10).all()
    assert energy[:, 2] == approx(0, abs=1e-3)
    assert energy[:, 1] == approx(energy[:, 0] / 2**0.5, rel=1e-3)
