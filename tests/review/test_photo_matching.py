"""Matching decisions and masks to a photo that is edited, moved or replaced."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from engine.datasets.load import load_dataset
from engine.editing.review import Review
from engine.io import fingerprint
from engine.regions.extractor import Extractor
from engine.review.log import REVIEW_FILE_NAME
from engine.types.vocabulary import respell_keywords
from engine.utils.errors import RegionlensError
from engine.utils.resource_paths import DEMO_DIRECTORY
from tests.factories import get_keywords, make_xmp, save_photo
from tests.synthetic_data import make_two_color_photo

FORMAT_1_DIRECTORY = Path(__file__).with_name("format-1")  # Written by version 0.1.
ORIENTATION, EXIF_IFD, DATE_TIME_ORIGINAL = 274, 0x8769, 0x9003


def load_demo_image(name):
    with Image.open(DEMO_DIRECTORY / "photos" / f"{name}.jpg") as image:
        return image.convert("RGB").resize((200, 100))


def make_exif(**tags):
    exif = Image.Exif()
    if "capture_time" in tags:
        exif.get_ifd(EXIF_IFD)[DATE_TIME_ORIGINAL] = tags["capture_time"]
    exif[ORIENTATION] = tags.get("orientation", 1)
    return exif


@pytest.fixture(name="directory")
def create_directory(tmp_path):
    (directory := tmp_path / "photos/trip").mkdir(parents=True)
    load_demo_image("heron").save(directory / "a.jpg", exif=make_exif(capture_time="2024:05:01 10:00:00"))
    return directory


def load_single_photo(directory):
    (photo,) = load_dataset(directory).photos
    return photo


def open_review(directory):
    dataset = load_dataset(directory)
    return dataset, Review.open(dataset), dataset.photos[0]


def paint_heron(review, photo):
    """Paint a 20 × 10 box whose center is (50, 20)."""
    mask = np.zeros((100, 200), bool)
    mask[15:25, 40:60] = True
    review.accept(photo, "heron", mask=mask)


def test_together_records_one_undo_step(directory):
    save_photo(directory / "b.jpg")
    dataset, review, _ = open_review(directory)
    photo_a, photo_b = dataset.photos
    with pytest.raises(RegionlensError, match="empty"), review.together():
        review.accept([photo_a], "yak")
        review.accept([photo_a], "")
    with review.together():
        review.accept([photo_a], "heron")
        review.reject([photo_b], "heron")
    assert [(loaded.accepted, loaded.rejected) for loaded in load_dataset(directory).photos] == [
        (("heron",), ()),
        ((), ("heron",)),
    ]
    reopened_review = Review.open(dataset)
    assert (reopened_review.undo(), reopened_review.can_undo, reopened_review.apply(dataset)) == (
        True,
        False,
        dataset,
    )


EDITS = {
    "saved again": (lambda image: image, {"quality": 30}, (0.2475, 0.195)),
    "halved": (lambda image: image.reduce(2), {}, (0.2475, 0.195)),
    "brightened": (lambda image: ImageEnhance.Brightness(image).enhance(1.3), {}, (0.2475, 0.195)),
    "grayscale": (lambda image: image.convert("L"), {}, (0.2475, 0.195)),
    "rotated left": (lambda image: image.rotate(90, expand=True), {}, (0.195, 0.7525)),
    "rotated right by its tag": (lambda image: image, {"exif": make_exif(orientation=6)}, (0.805, 0.2475)),
    "upside down": (lambda image: image.rotate(180), {}, (0.7525, 0.805)),
    "mirrored": (lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), {}, (0.7525, 0.195)),
}


@pytest.mark.parametrize("name", ["a.jpg", "../other/renamed.jpg"])
@pytest.mark.parametrize("edit", EDITS)
def test_decisions_and_masks_follow_edited_photo(directory, edit, name):
    apply_edit, options, point = EDITS[edit]
    _, review, photo = open_review(directory)
    paint_heron(review, photo)
    photo.path.unlink()
    (directory.parent / "other").mkdir()
    load_demo_image("swans").save(directory.parent / "other/z.jpg")
    apply_edit(load_demo_image("heron")).save(directory / name, **options)
    for _ in ("uncached", "cached"):
        edited, other = sorted(load_dataset(directory.parent).photos, key=lambda loaded: loaded.path.name)
        assert (edited.accepted, other.accepted) == (("heron",), ())
        size = edited.width, edited.height
        pixels = edited.edits.edits[0].mask.to_array(size)
        assert (np.argwhere(pixels.T).mean(axis=0) + 0.5) / size == pytest.approx(point, abs=0.011)
        assert pixels.mean() == pytest.approx(0.01)


@pytest.mark.parametrize("box", [(20, 10, 180, 90), (60, 0, 160, 100)])
def test_cropped_photo_keeps_decisions_and_regains_masks_when_restored(directory, box, caplog):
    _, review, photo = open_review(directory)
    paint_heron(review, photo)
    painted, original_bytes = load_single_photo(directory), photo.path.read_bytes()
    load_demo_image("heron").crop(box).save(photo.path)
    for _ in ("uncached", "cached"):
        caplog.clear()
        cropped = load_single_photo(directory)
        assert (cropped.accepted, bool(cropped.edits), cropped.has_unaligned_edits) == (
            ("heron",),
            False,
            True,
        )
        assert "a.jpg" in caplog.text and "masks" in caplog.text
    Review.open(directory).no_word(cropped, box=(0, 0, 5, 5))
    assert len(load_single_photo(directory).edits.edits) == 1
    photo.path.write_bytes(original_bytes)
    assert load_single_photo(directory).edits == painted.edits


@pytest.mark.parametrize("other", ["swans", "dolphin", "harrier", "sunset"])
def test_different_photo_with_same_name_inherits_nothing(directory, other):
    _, review, photo = open_review(directory)
    paint_heron(review, photo)
    review.reject([photo], "sea")
    load_demo_image(other).save(photo.path, xmp=make_xmp(["sea"]))
    photo = load_single_photo(directory)
    assert (photo.keywords, photo.accepted, photo.rejected, photo.edits.edits) == (("sea",), (), (), ())


def test_next_burst_frame_inherits_nothing_from_deleted_frame(directory):
    _, review, photo = open_review(directory)
    review.accept([photo], "heron")
    photo.path.unlink()
    load_demo_image("heron").save(
        directory / "b.jpg", quality=60, exif=make_exif(capture_time="2024:05:01 10:00:01")
    )
    assert load_single_photo(directory).accepted == ()


def test_accept_uses_fingerprint_cached_by_extractor(directory, monkeypatch):
    _, review, photo = open_review(directory)
    Extractor("classic").regions(photo)
    with monkeypatch.context() as patch:
        patch.delattr(fingerprint, "load_image")
        review.accept([photo], "heron")
    load_demo_image("swans").save(photo.path)
    assert load_single_photo(directory).accepted == ()


@pytest.mark.parametrize("relative_path", ["../other", "../../far/away"])
def test_decisions_follow_photo_to_another_directory(directory, relative_path):
    _, review, photo = open_review(directory)
    review.accept([photo], "heron")
    (target := (directory / relative_path).resolve()).mkdir(parents=True)
    shutil.copy(photo.path, target)
    assert load_single_photo(target).accepted == ()
    photo.path.unlink()
    assert load_single_photo(target).accepted == load_single_photo(target.parent).accepted == ("heron",)
    load_demo_image("swans").save(photo.path)
    assert load_single_photo(target).accepted == ("heron",)


def test_undo_and_redo_affect_only_steps_of_same_review(directory):
    dataset, first_review, photo = open_review(directory)
    second_review = Review.open(dataset)
    first_review.accept([photo], "heron")
    second_review.accept([photo], "yak")
    assert (
        first_review.undo(),
        first_review.undo(),
        second_review.redo(),
        load_single_photo(directory).accepted,
    ) == (True, False, False, ("yak",))
    second_review.accept([photo], "sky")
    assert (first_review.redo(), second_review.undo(), load_single_photo(directory).accepted) == (
        True,
        True,
        ("heron", "yak"),
    )


@pytest.mark.parametrize("corrupt_line", [lambda line: line[:30], lambda line: line[1:], lambda line: "\0\0"])
@pytest.mark.parametrize("version", [1, 2])
def test_undo_of_corrupt_line_leaves_other_steps(directory, version, corrupt_line):
    _, review, photo = open_review(directory)
    review.accept([photo], "heron")
    review.accept([photo], "yak")
    review.undo()
    lines = review.file.read_text().splitlines()
    if version == 1:
        entry = {"action": "accept", "time": 1, "photos": [["a.jpg", photo.digest, False]]}
        steps = [{"format": "regionlens-review", "version": 1}, entry | {"word": "heron"}]
        lines = list(map(json.dumps, [*steps, entry | {"word": "yak"}, {"action": "undo"}]))
    lines[-2] = corrupt_line(lines[-2])
    review.file.write_text("\n".join(lines) + "\n")
    assert load_single_photo(directory).accepted == ("heron",)


def test_rejection_applies_after_respelling(tmp_path):
    save_photo(tmp_path / "a.jpg", xmp=make_xmp(["Sky", "Sea"]))
    _, review, photo = open_review(tmp_path)
    review.reject([photo], "sky")
    dataset = respell_keywords(["sea", "sky", "yak"], load_dataset(tmp_path))
    review = Review.open(dataset)
    review.accept(dataset.photos, "YAK")
    (photo,) = (dataset := review.apply(dataset)).photos
    assert (photo.keywords, photo.rejected) == (("sea", "yak"), ("sky",))
    assert review.undo() and review.undo()
    assert review.apply(dataset).photos[0].keywords == ("sky", "sea")


def test_format_1_file_loads_and_accepts_new_steps(tmp_path):
    directory = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "photos")
    original_bytes = (directory / REVIEW_FILE_NAME).read_bytes()
    dataset, review, _ = open_review(directory)
    assert [
        (loaded.name, loaded.keywords, loaded.accepted, loaded.rejected) for loaded in dataset.photos
    ] == [
        ("a.jpg", ("Sky",), (), ("sea",)),
        ("b.jpg", ("Sky",), ("Sky",), ("sea", "yak")),
        ("d.jpg", ("koala",), ("koala",), ()),
        ("trip/c.jpg", ("Sky", "héron"), ("Sky", "héron"), ()),
    ]
    assert review.left_out == ("tree",)
    assert review.redo()
    assert get_keywords(load_dataset(directory))["a.jpg"] == {"Sky", "later"}
    assert review.undo() and review.undo()
    assert load_dataset(directory).photos[1].accepted == ("Sky", "yak")
    assert review.file.read_bytes().startswith(original_bytes)


@pytest.mark.parametrize("seed", range(1, 7))
def test_low_texture_photos_do_not_match_each_other(tmp_path, seed):
    (first_image, words, _), (second_image, other_words, _) = (
        make_two_color_photo(0),
        make_two_color_photo(seed),
    )
    first_image.save(tmp_path / "a.jpg")
    _, review, photo = open_review(tmp_path)
    review.accept(photo, "heron")
    ImageEnhance.Brightness(first_image).enhance(0.7).save(photo.path)
    assert load_single_photo(tmp_path).accepted == ("heron",)
    second_image.save(photo.path)
    assert load_single_photo(tmp_path).accepted == () or set(words) == set(other_words)
