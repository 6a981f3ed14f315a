from pathlib import Path

import pytest
from PIL import Image

from engine.datasets.load import load_dataset
from engine.export.figures.selection import find_named_photos, select_example_photos
from engine.types.dataset import Photo
from engine.utils.errors import RegionlensError


@pytest.fixture(name="dataset")
def create_dataset(tmp_path):
    for gray_level, name in enumerate(("trip/Výlet.png", "trip/a.png", "home/a.png")):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (40, 30), gray_level).save(tmp_path / "photos" / name)
    (tmp_path / "photos/keywords.csv").write_text("image,keywords\ntrip/Výlet.png,sky\n", "utf-8")
    return load_dataset(tmp_path / "photos")


def test_select_example_photos_covers_distinct_keywords():
    keywords = {"a": ("sky", "sea"), "b": ("sky", "sea"), "c": ("cat", "rug"), "d": ("owl",)}
    photos = [Photo(Path(name), name, name, 30, 20, words) for name, words in keywords.items()]
    assert [photo.name for photo in select_example_photos(photos, 2)] == ["a", "c"]
    assert len(select_example_photos(photos, 9)) == 4


@pytest.mark.parametrize("name", ["trip/Výlet.png", "trip\\Výlet.PNG", "výlet", "Vy\u0301let.png"])
def test_find_named_photos_normalizes_names(dataset, name):
    assert [photo.name for photo in find_named_photos(dataset, [name])] == ["trip/Výlet.png"]


def test_find_named_photos_resolves_dataset_and_external_paths(dataset, tmp_path):
    Image.new("L", (40, 30), 99).save(tmp_path / "new.png")
    photos = find_named_photos(dataset, [str(tmp_path / "photos/trip/Výlet.png"), str(tmp_path / "new.png")])
    assert [(photo.name, photo.keywords) for photo in photos] == [
        ("trip/Výlet.png", ("sky",)),
        ("new.png", ()),
    ]


@pytest.mark.parametrize(
    ("name", "message"), [("a.png", "home/a.png and trip/a.png"), ("vylet", "Did you mean trip/Výlet.png")]
)
def test_find_named_photos_rejects_ambiguous_or_unknown_name(dataset, name, message):
    with pytest.raises(RegionlensError, match=message):
        find_named_photos(dataset, [name])
