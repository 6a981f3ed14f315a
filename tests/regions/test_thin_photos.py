import pytest

from engine import Extractor, load_photos
from tests.factories import save_photo


@pytest.mark.parametrize("size", [(200_000, 3), (3, 200_000)])
def test_photo_with_extreme_aspect_ratio_is_downscaled(tmp_path, size):
    (photo,) = load_photos(save_photo(tmp_path / "a.png", size=size)).photos
    maps = Extractor("classic", jobs=1).regions(photo).maps
    assert max(maps.shape) < 1000
    assert [len(set(level.ravel())) for level in maps] == [4, 6, 8]
