import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from engine import Extractor, RegionlensError, Search, load_dataset
from engine.analysis.search import index, matches
from engine.analysis.search.starter import select_greedy_cover
from engine.networks.network import Network
from engine.utils.errors import ignore_progress
from engine.utils.resource_paths import RESOURCE_DIRECTORY
from tests.synthetic_data import COLORS, make_two_color_photo, write_dataset


@pytest.fixture(autouse=True)
def disable_network_inference(monkeypatch):
    monkeypatch.setattr(Network, "_get_graph", lambda *_: pytest.fail("A network was needed."))


@pytest.fixture(name="color_dataset")
def create_color_dataset(tmp_path):
    return load_dataset(write_dataset(tmp_path / "photos", 24))


def test_find_ranks_and_localizes_text_without_download():
    search = Search("demo")
    results = search.find("Solar  Panels", top=None)
    assert {match.photo.path.stem[:-3] for match in results[:4]} == {"solar-panels"}
    assert len(results) == len(search.photos)
    assert [match.score for match in results] == sorted((match.score for match in results), reverse=True)
    assert search.find("solar panels", top=3) == results[:3]
    windmills = {match.index: match for match in search.find("windmill", top=10)}
    skies = [match for match in search.find("sky", top=None) if match.index in windmills]
    assert sum((sky.mask() & windmills[sky.index].mask()).mean() < 0.05 for sky in skies) >= 7


def test_like_segment_finds_same_color(color_dataset):
    search, example = Search(color_dataset, "classic"), color_dataset.photos[0]
    color = make_two_color_photo(0)[1][0]
    segment = search.extractor.regions(example).segment_map(4)[24, 5]
    results = search.like(example, (4, segment), top=6)
    assert (results[0].photo, results[0].score) == (example, pytest.approx(1))
    for match in results:
        pixels, (x, y, width, height) = np.asarray(Image.open(match.photo.path)), match.box
        np.testing.assert_allclose(pixels[match.mask()].mean(axis=0), COLORS[color], atol=15)
        rows, columns = np.nonzero(match.mask())
        assert (x, y, x + width - 1, y + height - 1) == (columns.min(), rows.min(), columns.max(), rows.max())


def test_like_accepts_external_image(color_dataset):
    image, words, _ = make_two_color_photo(3, (90, 60))
    assert set(Search(color_dataset, "classic").like(np.asarray(image))[0].photo.keywords) == set(words)


def test_shortlist_keeps_best_matches(monkeypatch):
    monkeypatch.setattr(index, "SAMPLE_SIZE", 50)
    search = Search("demo", "dinov2")
    monkeypatch.setattr(matches, "_MIN_SHORTLIST_SIZE", 30)
    for photo in search.photos[::60]:
        assert search.like(photo, (6, 2), top=4) == search.like(photo, (6, 2), top=None)[:4]


def test_build_index_skips_unreadable_and_uncached_photos(color_dataset, monkeypatch):
    monkeypatch.setattr(index, "SAMPLE_SIZE", 2)
    photos, extractor = sorted(color_dataset.photos, key=lambda photo: photo.digest), Extractor("classic")
    assert index.build_index(photos, extractor, ignore_progress, cached_only=True) is None
    extractor.regions(photos[5])
    assert index.build_index(photos, extractor, ignore_progress, cached_only=True).photo_indices.tolist() == [
        5
    ]
    for photo in (*photos[:2], photos[9]):
        photo.path.unlink()
    assert {match.photo for match in Search(color_dataset, "classic").like(photos[5], top=None)} == {
        *photos[2:9],
        *photos[10:],
    }


def test_like_handles_single_photo_dataset(tmp_path):
    (photo,) = (dataset := load_dataset(write_dataset(tmp_path / "one", 1))).photos
    assert Search(dataset, "classic").like(photo)[0].score == pytest.approx(1)


def test_search_errors_name_invalid_argument(color_dataset):
    search = Search(color_dataset, "classic")
    for call, message in (
        (lambda: search.find("red"), "--descriptor semantic"),
        (lambda: search.find(" "), "`text`"),
        (lambda: search.like(color_dataset.photos[0], (5, 0)), "`segment`"),
        (lambda: search.like(color_dataset.photos[0], top=0), "`top`"),
    ):
        with pytest.raises(RegionlensError, match=message):
            call()


def test_select_greedy_cover_skips_synonym():
    scores = np.array([[1, 0.9, 0], [1, 0.9, 0], [0, 0, 0.5]])
    assert select_greedy_cover(scores, np.full(3, 1 / 3), 3) == [0, 2]


def test_starter_words_describe_demo():
    words = Search("demo").starter_words()
    assert {"fish", "windmill", "pyramid", "bird", "grass"} <= set(words)
    assert not {"car", "pizza", "sofa"} & set(words)


def test_documented_search_example_runs():
    page = (Path(__file__).parents[2] / "docs/search.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert names["where"].any()


def test_resources_are_at_most_20_megabytes():
    assert (
        sum(file.stat().st_size for file in RESOURCE_DIRECTORY.rglob("*") if file.suffix != ".pyc")
        <= 20 * 10**6
    )
