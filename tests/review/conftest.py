import numpy as np
import pytest
from PIL import Image

from tests.review.test_mask_edits import SIZE


@pytest.fixture(name="directory")
def create_directory(tmp_path):
    """A directory with the distinct photos a.png, b.png and c.png."""
    directory = tmp_path / "photos"
    directory.mkdir()
    for seed, name in enumerate("abc"):
        pixels = np.random.default_rng(seed).integers(0, 256, (8, 12, 3), np.uint8)
        Image.fromarray(pixels).resize(SIZE, Image.Resampling.BICUBIC).save(directory / f"{name}.png")
    return directory
