import numpy as np
import pytest
from PIL import Image

from engine.regions.patches import CLUSTER_COUNT, pack_patches, unpack_patches
from engine.utils.arrays import l2_normalize


def pack_and_unpack(tokens, attention=None, box=(0, 0, 1, 1)):
    attention = np.full(tokens.shape[:2], 1e-3) if attention is None else attention
    return unpack_patches(pack_patches(tokens.astype(np.float32), attention, Image.new("RGB", (60, 40)), box))


def test_pack_patches_preserves_tokens_and_isolates_outlier_patch():
    rng = np.random.default_rng(0)
    token_classes = np.zeros((14, 21), int)
    token_classes[7:], token_classes[3, 5] = 1, 2
    tokens = rng.normal(size=(3, 384))[token_classes] + 0.1 * rng.normal(size=(14, 21, 384))
    patches = pack_and_unpack(tokens)
    assert (l2_normalize(patches.tokens) * l2_normalize(tokens).reshape(-1, 384)).sum(axis=1).min() > 0.99
    assert (patches.clusters == patches.clusters[3, 5]).sum() == 1
    assert patches.clusters.max() < CLUSTER_COUNT


def test_pack_patches_handles_uniform_photo():
    patches = pack_and_unpack(np.ones((4, 74, 384)))
    assert patches.tokens == pytest.approx(384**-0.5, rel=0.02)
    assert not patches.attention.any()


def test_patch_index_and_center_are_inverses_inside_frame():
    patches = pack_and_unpack(np.ones((8, 10, 384)), box=(0.25, 0, 0.75, 1))
    assert patches.get_patch_index(0, 0) == patches.get_patch_index(0.26, 0.1) == 0
    assert patches.get_patch_index(1, 1) == 79
    assert patches.get_patch_center(11) == pytest.approx((0.325, 0.1875))
    assert all(
        patches.get_patch_index(*patches.get_patch_center(patch_index)) == patch_index
        for patch_index in range(80)
    )
