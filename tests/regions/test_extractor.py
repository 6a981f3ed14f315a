import os
import signal

import psutil
import pytest
from PIL import Image

from engine.datasets.load import load_dataset
from engine.regions import extractor as extraction
from engine.regions.extractor import Extractor, PackedRegions
from engine.utils.cache import Cache
from engine.utils.errors import Cancelled, PhotoError
from engine.utils.process_pool import map_unordered
from tests.synthetic_data import make_two_color_photo, write_dataset


@pytest.fixture(name="photos")
def make_photos(tmp_path):
    return load_dataset(write_dataset(tmp_path / "photos", 6)).photos


@pytest.fixture(name="described_names")
def record_described_names(monkeypatch):
    names, describe_photo = [], Extractor._describe
    monkeypatch.setattr(
        Extractor,
        "_describe",
        lambda self, task: names.append(task.photo.name) or describe_photo(self, task),
    )
    return names


def test_regions_are_independent_of_jobs_and_cache_state(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(extraction, "_MIN_PARALLEL_SECONDS", 0)
    serial, parallel = (Extractor("classic", cache=Cache(tmp_path / str(jobs)), jobs=jobs) for jobs in (1, 2))
    assert (
        dict(serial.iterate_regions(photos))
        == dict(parallel.iterate_regions(photos))
        == dict(parallel.iterate_regions(photos))
    )


def test_cancelled_extraction_resumes_without_recomputing(photos, described_names):
    def cancel_halfway(stage, done, total):
        if done == 3:
            raise Cancelled

    with pytest.raises(Cancelled):
        list(Extractor("classic").iterate_regions(photos, cancel_halfway))
    assert len(dict(Extractor("classic").iterate_regions(photos))) == 6
    assert described_names == [photo.name for photo in photos]


def test_cache_key_depends_on_content_and_levels(photos, described_names):
    directory = photos[0].path.parent
    Extractor("classic").regions(photos[0])
    photos[0].path.rename(directory / "zebra.png")
    Extractor("classic").regions(renamed := load_dataset(directory).photos[-1])
    assert described_names == ["000.png"]
    Extractor("classic", (3,)).regions(renamed)
    Image.new("RGB", (40, 40), "pink").save(renamed.path)
    edited = Extractor("classic").regions(load_dataset(directory).photos[-1])
    assert described_names == ["000.png", "zebra.png", "zebra.png"]
    assert edited.maps.shape == (3, 40, 40)


def test_edited_or_deleted_photo_is_skipped_and_not_cached(photos):
    make_two_color_photo(99)[0].save(photos[0].path)
    photos[1].path.unlink()
    results = dict(Extractor("classic").iterate_regions(photos))
    assert "edited after the dataset was opened" in str(results[0])
    assert "no such file" in str(results[1])
    assert [type(results[index]) for index in range(2, 6)] == [PackedRegions] * 4
    assert Cache.open().get_values([Extractor("classic").get_cache_key(photos[0])]) == {}


def compute_square_or_crash(number):
    if number == 3:
        os.kill(os.getpid(), signal.SIGTERM)
    return number**2


def list_workers():
    return [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]


def test_worker_crash_fails_only_its_item():
    results = dict(map_unordered(compute_square_or_crash, range(12), 2, lambda: None))
    assert isinstance(results.pop(3), PhotoError)
    assert results == {number: number**2 for number in range(12) if number != 3}
    assert not list_workers()


def test_closing_map_unordered_stops_all_workers():
    results = map_unordered(compute_square_or_crash, range(4, 100), 2, lambda: None)
    next(results)
    assert len(list_workers()) == 2
    results.close()
    assert not list_workers()
