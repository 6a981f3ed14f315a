import os
from contextlib import suppress

import pytest
from PIL import Image, PngImagePlugin

from engine.datasets.load import load_dataset, load_photos
from engine.io import metadata_cache
from engine.utils.cache import Cache
from engine.utils.errors import Cancelled, RegionlensError
from tests.factories import get_keywords, get_skip_reasons, make_xmp, save_photo


def get_photo_names(dataset):
    return [photo.name for photo in dataset.photos]


@pytest.fixture(name="opened_names")
def record_opened_names(monkeypatch):
    """Record the name of each photo file that is opened."""
    file_names, open_photo = [], metadata_cache.open_photo
    monkeypatch.setattr(
        metadata_cache,
        "open_photo",
        lambda path: (file_names.append(path.rpartition(os.sep)[2]), open_photo(path))[1],
    )
    return file_names


def test_load_dataset_lists_only_photos(tmp_path):
    expected_names = ["A.JPG", "really-a-png.jpg", "without extension", "поездка/海 1.jpeg"]
    for name in (
        *expected_names,
        ".hidden.jpg",
        "._A.JPG",
        ".thumbs/a.jpg",
        "@eaDir/a.jpg",
        "A.JPG_original",
        "masks/a.png",
    ):
        save_photo(tmp_path / name, format="PNG")
    for name in ("README", "classes.txt", "A.CR2", "notes.txt"):
        (tmp_path / name).write_text("text")
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Software", "regionlens")
    save_photo(tmp_path / "figure.png", pnginfo=png_info)
    dataset = load_dataset(tmp_path)
    assert (get_photo_names(dataset), dataset.skipped, dataset.training) == (expected_names, (), [])


def test_masks_directory_without_class_list_is_scanned(tmp_path):
    save_photo(tmp_path / "masks/venice.jpg")
    assert get_photo_names(load_dataset(tmp_path)) == ["masks/venice.jpg"]


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege on Windows")
def test_scan_follows_symlinks_once_and_never_to_ancestors(tmp_path):
    for name in ("top/real/a.jpg", "elsewhere/b.jpg", "neighbour.jpg"):
        save_photo(tmp_path / name)
    links = {
        "alias": "real",
        "real/loop": "..",
        "up": "..",
        "out": "../elsewhere",
        "self": "self",
        "gone.jpg": "x",
    }
    for name, target in links.items():
        (tmp_path / "top" / name).symlink_to(target)
    dataset = load_dataset(tmp_path / "top")
    assert get_photo_names(dataset) == ["out/b.jpg", "real/a.jpg"]
    assert get_skip_reasons(dataset) == {"gone.jpg": "missing: there is no such file"}


def test_load_dataset_reports_skip_reasons(tmp_path):
    save_photo(tmp_path / "good.jpg")
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.jpg").write_text("<html>")
    (tmp_path / "alone.NEF").write_text("raw")
    dataset = load_dataset(tmp_path)
    assert get_photo_names(dataset) == ["good.jpg"]
    reason_prefixes = {name: reason[:10] for name, reason in get_skip_reasons(dataset).items()}
    assert reason_prefixes == {"empty.jpg": "empty: the", "page.jpg": "not a JPEG", "alone.NEF": "a raw file"}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_scan_does_not_block_on_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    assert get_skip_reasons(load_dataset(tmp_path)) == {"pipe.jpg": "unreadable: not an ordinary file"}


def test_load_dataset_rejects_invalid_or_empty_source(tmp_path):
    with pytest.raises(RegionlensError, match="does not exist"):
        load_dataset(tmp_path / "nowhere")
    with pytest.raises(RegionlensError, match="no photos"):
        load_dataset(tmp_path)
    with pytest.raises(RegionlensError, match="is one photo"):
        load_dataset(save_photo(tmp_path / "a.jpg"))


def test_reload_reads_only_changed_files(tmp_path, opened_names, monkeypatch):
    for name in "abc":
        save_photo(tmp_path / f"{name}.jpg", xmp=make_xmp(["sky"]))
    (tmp_path / "broken.jpg").write_text("?")
    first_dataset = load_dataset(tmp_path, verify=True)
    opened_names.clear()
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", None)
        assert load_dataset(tmp_path, verify=True) == first_dataset
    assert opened_names == []

    original_status = (tmp_path / "a.jpg").stat()
    save_photo(tmp_path / "a.jpg", xmp=make_xmp(["sea"]))  # Same size; the mtime is restored below.
    os.utime(tmp_path / "a.jpg", ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
    (tmp_path / "b.xmp").write_bytes(make_xmp(["sun"]))
    (tmp_path / "c.jpg").unlink()
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {"sea"}, "b.jpg": {"sky", "sun"}}
    assert opened_names == ["a.jpg"]


def test_canceled_load_resumes_from_cache(tmp_path, opened_names):
    for name in "abcd":
        save_photo(tmp_path / f"{name}.jpg")

    def cancel_halfway(stage, done, total):
        if (done, total) == (2, 4):
            raise Cancelled

    with suppress(Cancelled):
        load_dataset(tmp_path, progress=cancel_halfway)
    assert opened_names == ["a.jpg", "b.jpg"]
    assert len(load_dataset(tmp_path).photos) == 4
    assert opened_names == ["a.jpg", "b.jpg", "c.jpg", "d.jpg"]


def test_transient_io_error_is_not_cached(tmp_path, monkeypatch):
    save_photo(tmp_path / "a.jpg")

    def raise_io_error(*_):
        raise OSError(5, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(metadata_cache, "compute_digest", raise_io_error)
        assert get_skip_reasons(load_dataset(tmp_path)) == {"a.jpg": "unreadable: Input/output error"}
    assert get_photo_names(load_dataset(tmp_path)) == ["a.jpg"]


def test_corrupt_cache_does_not_change_dataset(tmp_path):
    save_photo(tmp_path / "a.jpg", xmp=make_xmp(["sky"]))
    first_dataset = load_dataset(tmp_path)
    Cache.open().database_path.write_bytes(b"rubbish" * 1000)
    assert load_dataset(tmp_path) == first_dataset


def test_load_photos_keeps_relative_names_and_keywords(tmp_path):
    first_path, second_path = (
        save_photo(tmp_path / "set/x/a.jpg"),
        save_photo(tmp_path / "set/y/a.jpg", xmp=make_xmp(["sea"])),
    )
    (tmp_path / "set/keywords.csv").write_text("image,keywords\nx/a.jpg,sky\n")
    dataset = load_photos([second_path.parent, first_path, str(first_path), tmp_path / "typo.jpg"])
    assert get_keywords(dataset) == {"x/a.jpg": {"sky"}, "y/a.jpg": {"sea"}}
    assert list(get_skip_reasons(dataset)) == ["typo.jpg"]
    assert get_keywords(load_photos([first_path])) == {"a.jpg": {"sky"}}
    assert get_keywords(load_photos([first_path], use_manifest=False)) == {"a.jpg": set()}


def test_directory_includes_photos_missing_from_its_manifest(tmp_path):
    save_photo(tmp_path / "listed.jpg", xmp=make_xmp(["ignored"]))
    save_photo(tmp_path / "other.jpg", xmp=make_xmp(["sea"]))
    table = tmp_path / "Keywords.CSV"
    table.write_text("image,keywords\nlisted.jpg,sky\n")
    assert get_keywords(load_dataset(tmp_path)) == {"listed.jpg": {"sky"}, "other.jpg": {"sea"}}
    assert get_keywords(load_dataset(table)) == {"listed.jpg": {"sky"}}
    table.write_text("image,keywords,split\nlisted.jpg,sky,train\n")
    assert get_keywords(load_dataset(tmp_path)) == {"listed.jpg": {"sky"}, "other.jpg": set()}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["images/a.jpg", "masks/a.png", "instances/a.png"], ["images/a.jpg"]),
        (["leftImg8bit/a.png", "gtFine/a_instanceIds.png"], ["leftImg8bit/a.png"]),
        (["images/a.jpg", "instances/b.png"], ["images/a.jpg", "instances/b.png"]),
    ],
)
def test_instance_masks_are_not_read_as_photos(tmp_path, names, expected):
    for name in names:
        save_photo(tmp_path / name)
    (tmp_path / "classes.txt").write_text("background\ncat\n")
    assert [photo.name for photo in load_dataset(tmp_path).photos] == expected
