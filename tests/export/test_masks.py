import numpy as np
import pytest
from PIL import Image

from engine.datasets.ground_truth import load_ground_truth
from engine.datasets.load import load_dataset
from engine.export.masks import write_masks, write_segment_maps
from engine.utils.errors import OverwriteError, RegionlensError
from tests.export.factories import STRIPES, fail_file_replacement, make_annotation, snapshot_directory
from tests.factories import save_photo
from tests.synthetic_data import strip_png_metadata


@pytest.fixture(name="photos")
def make_photos(tmp_path):
    for name in ("a.jpg", "a.png", "trip/b.png"):
        save_photo(tmp_path / name, size=(12, 8))
    return load_dataset(tmp_path).photos


def read_png(path):
    with Image.open(path) as image:
        return image.mode, np.asarray(image).tolist()


def make_stripes(*values):
    return [np.repeat(values, 4).tolist()] * 8


def test_write_masks_writes_full_size_indexed_pngs_and_class_list(tmp_path, photos):
    write_masks([make_annotation(photo, ("héron", "sky")) for photo in photos], tmp_path / "out")
    files = snapshot_directory(tmp_path / "out")
    assert set(files) == {"a.jpg.png", "a.png.png", "trip/b.png", "classes.txt"}
    assert files["classes.txt"].decode() == "héron\nsky\n"
    assert read_png(tmp_path / "out/trip/b.png") == ("P", make_stripes(0, 255, 1))
    assert load_dataset(tmp_path).photos == photos


@pytest.mark.parametrize(
    ("word_count", "mode", "void"), [(255, "P", 255), (256, "I;16", 65535), (700, "I;16", 65535)]
)
def test_edited_masks_load_as_ground_truth_at_any_vocabulary_size(tmp_path, photos, word_count, mode, void):
    vocabulary = tuple(f"word {index:03}" for index in range(word_count))
    write_masks([make_annotation(photo, vocabulary=vocabulary) for photo in photos], tmp_path / "masks")
    assert read_png(tmp_path / "masks/trip/b.png") == (mode, make_stripes(0, void, word_count - 1))
    assert load_ground_truth(load_dataset(tmp_path)) is None
    strip_png_metadata(tmp_path / "masks")
    truth = load_ground_truth(load_dataset(tmp_path))
    assert truth.classes == vocabulary
    assert [truth.load_mask(photo).tolist() for photo in photos] == [make_stripes(0, -1, word_count - 1)] * 3


def test_exported_masks_do_not_replace_ground_truth(tmp_path, photos):
    write_masks([make_annotation(photos[2])], tmp_path / "masks")
    Image.new("L", (12, 8)).save(tmp_path / "masks/b.png")
    (tmp_path / "classes.txt").write_text("cow\n")
    truth = load_ground_truth(load_dataset(tmp_path))
    assert (truth.classes, truth.load_mask(photos[2]).tolist()) == (("cow",), make_stripes(0, 0, 0))


def test_segment_maps_hold_segment_indices_and_are_not_loaded_as_photos(tmp_path, photos):
    for _ in range(2):
        write_segment_maps(photos[0], make_annotation(photos[0]).regions, tmp_path, "trip/a")
    assert read_png(tmp_path / "trip/a.k3.png") == ("P", STRIPES.repeat(2, 0).repeat(2, 1).tolist())
    assert load_dataset(tmp_path).photos == photos


@pytest.mark.parametrize("name", ["classes.txt", "trip/b.png"])
def test_write_masks_writes_nothing_if_any_path_is_protected(tmp_path, photos, name):
    save_photo(tmp_path / "out" / name, format="PNG")
    original_files, annotations = snapshot_directory(tmp_path), list(map(make_annotation, photos))
    with pytest.raises(OverwriteError, match="not written by regionlens"):
        write_masks(annotations, tmp_path / "out")
    assert snapshot_directory(tmp_path) == original_files
    write_masks(annotations, tmp_path / "out", overwrite=True)
    assert read_png(tmp_path / "out/trip/b.png")[0] == "P"


def test_write_segment_maps_protects_user_file(tmp_path, photos):
    save_photo(tmp_path / "out/a.k3.png")
    with pytest.raises(OverwriteError):
        write_segment_maps(photos[0], make_annotation(photos[0]).regions, tmp_path / "out", "a")


def test_write_masks_never_overwrites_input_photo(tmp_path, photos):
    with pytest.raises(OverwriteError, match="one of the photos"):
        write_masks(list(map(make_annotation, photos)), tmp_path, overwrite=True)


def test_write_masks_rejects_new_vocabulary_that_leaves_stale_masks(tmp_path, photos):
    write_masks(list(map(make_annotation, photos)), tmp_path / "out")
    retrained = [make_annotation(photo, ("cow", "heron", "sky")) for photo in photos]
    with pytest.raises(OverwriteError, match="other words"):
        write_masks(retrained[:2], tmp_path / "out")
    write_masks(retrained, tmp_path / "out")
    write_masks(retrained[:2], tmp_path / "out")
    assert (tmp_path / "out/classes.txt").read_text() == "cow\nheron\nsky\n"


def test_write_masks_preserves_existing_masks_on_full_disk(tmp_path, photos, monkeypatch):
    write_masks(list(map(make_annotation, photos)), tmp_path / "out")
    original_files = snapshot_directory(tmp_path)
    fail_file_replacement(monkeypatch)
    with pytest.raises(RegionlensError, match=r"a\.jpg\.png: No space"):
        write_masks([make_annotation(photo, ("cow",)) for photo in photos], tmp_path / "out")
    assert snapshot_directory(tmp_path) == original_files
