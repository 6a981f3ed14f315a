import errno
import os
import shutil
import sys

import pytest

from engine.datasets.load import load_dataset, load_photos
from engine.editing.review import Review
from engine.review.log import REVIEW_FILE_NAME
from engine.review.log_locations import find_related_logs
from engine.utils import resource_paths
from engine.utils.errors import RegionlensError
from tests.factories import get_keywords, make_xmp, save_photo


@pytest.fixture(name="directory")
def create_directory(tmp_path):
    save_photo(tmp_path / "photos/a.jpg", seed=1, xmp=make_xmp(["Sky", "sea"]))
    save_photo(tmp_path / "photos/b.jpg", seed=2)
    save_photo(tmp_path / "photos/trip/c.jpg", seed=3)
    return tmp_path / "photos"


def open_review(directory, **options):
    dataset = load_dataset(directory, **options)
    return dataset, Review.open(dataset), *dataset.photos


def test_decisions_persist_after_reopening(directory):
    dataset, review, photo_a, photo_b, photo_c = open_review(directory)
    review.accept([photo_b, photo_c], " sky")
    review.reject([photo_a, photo_b], "SEA")
    reopened, _, photo_a, photo_b, photo_c = open_review(directory)
    assert reopened == review.apply(dataset) == review.apply(reopened)
    assert (photo_a.keywords, photo_a.accepted, photo_a.rejected, photo_a.is_partly_keyworded) == (
        ("Sky",),
        (),
        ("sea",),
        False,
    )
    assert (photo_b.keywords, photo_b.accepted, photo_b.rejected, photo_b.is_partly_keyworded) == (
        ("Sky",),
        ("Sky",),
        ("sea",),
        True,
    )


def test_each_action_is_one_undo_step_after_reopening(directory):
    dataset, review, photo_a, photo_b, photo_c = open_review(directory)
    assert (review.can_undo, review.undo(), review.redo(), review.file.exists()) == (False,) * 4
    review.accept([photo_b, photo_c], "heron")
    accepted = review.apply(dataset)
    review.reject([photo_a, photo_b], "heron")
    review.leave_out("sea")
    latest, review, *_ = open_review(directory)
    assert review.undo() and review.undo()
    assert review.apply(latest) == accepted
    assert review.undo() and not review.can_undo
    assert review.apply(latest) == dataset
    assert Review.open(dataset).redo()
    assert review.apply(latest) == accepted
    review.accept([photo_a], "sun")
    assert not review.can_redo


def test_accepting_source_keyword_restores_original_photo(directory):
    dataset, review, photo_a, *_ = open_review(directory)
    review.reject([photo_a], "sea")
    review.accept([review.apply(dataset).photos[0]], "sea")
    assert review.apply(dataset) == dataset


def test_fully_keyworded_mark_persists_and_is_undoable(directory):
    dataset, review, _, photo_b, photo_c = open_review(directory)

    def load_marks():
        return [photo.is_fully_keyworded for photo in load_dataset(directory).photos]

    review.accept(photo_b, "heron")
    review.mark_fully_keyworded([photo_b, photo_c])
    assert load_marks() == [False, True, True]
    assert [photo.keywords for photo in review.apply(dataset).photos[1:]] == [("heron",), ()]
    assert not review.apply(dataset).photos[1].is_partly_keyworded
    review.mark_fully_keyworded(photo_c, is_fully_keyworded=False)
    assert load_marks() == [False, True, False]
    assert review.undo() and load_marks() == [False, True, True]
    assert review.undo() and load_marks() == [False, False, False]


def test_bring_back_reverses_leave_out(directory):
    dataset, review, *_ = open_review(directory, leave_out=["sea"])
    review.leave_out("sky")
    assert review.left_out == ("sky",)
    assert get_keywords(load_dataset(directory))["a.jpg"] == {"sea"}
    hidden = review.apply(dataset)
    assert hidden.training == []
    review.bring_back("SKY")
    assert (review.left_out, review.apply(hidden).photos[0].keywords) == ((), ("Sky",))


def test_decisions_follow_moved_renamed_and_keyworded_photos(directory, tmp_path):
    _, review, _, photo_b, photo_c = open_review(directory)
    review.accept([photo_b], "heron")
    review.accept([photo_c], "yak")
    moved_directory = directory.rename(tmp_path / "moved")
    (moved_directory / "b.jpg").unlink()
    save_photo(moved_directory / "renamed.jpg", seed=2, xmp=make_xmp(["sea"]))
    save_photo(moved_directory / "trip/c.jpg", seed=3, quality=50)
    assert get_keywords(load_dataset(moved_directory)) == {
        "a.jpg": {"Sky", "sea"},
        "renamed.jpg": {"sea", "heron"},
        "trip/c.jpg": {"yak"},
    }


@pytest.mark.parametrize("photo_count", [1, 12])
def test_remote_log_is_parsed_only_if_it_refers_to_dataset_photo(directory, tmp_path, photo_count):
    _, review, _, photo_b, _ = open_review(directory)
    review.accept([photo_b], "heron")
    other_directory = tmp_path / "far" / "away"
    for seed in range(photo_count):
        save_photo(other_directory / f"{seed}.jpg", seed=100 + seed)
    dataset = load_dataset(other_directory)
    assert find_related_logs(dataset, other_directory)[1].select_for_dataset(dataset) == []
    review = Review.open(dataset)
    photo_b.path.rename(other_directory / "arrived.jpg")
    arrived = load_dataset(other_directory)
    assert (
        get_keywords(arrived)["arrived.jpg"]
        == get_keywords(review.apply(arrived))["arrived.jpg"]
        == {"heron"}
    )


def test_decisions_follow_content_after_copy_and_name_swap(directory):
    _, review, _, photo_b, photo_c = open_review(directory)
    review.accept([photo_b], "heron")
    shutil.copy(photo_b.path, directory / "copy.jpg")
    assert get_keywords(load_dataset(directory))["copy.jpg"] == set()
    shutil.copy(photo_c.path, photo_b.path)
    (directory / "copy.jpg").replace(photo_c.path)
    assert [photo.accepted for photo in load_dataset(directory).photos] == [(), (), ("heron",)]


def test_latest_decision_applies_across_parent_and_child_directories(directory):
    _, parent_review, _, _, photo_c = open_review(directory)
    parent_review.accept([photo_c], "heron")
    parent_review.accept([photo_c], "yak")
    assert get_keywords(load_photos([photo_c.path])) == {"c.jpg": {"heron", "yak"}}
    _, child_review, photo_c = open_review(directory / "trip")
    child_review.reject([photo_c], "yak")
    assert get_keywords(load_dataset(directory))["trip/c.jpg"] == {"heron"}


def test_truncated_log_loses_only_last_decision(directory):
    dataset, review, _, photo_b, _ = open_review(directory)
    review.accept([photo_b], "heron")
    committed_size = review.file.stat().st_size
    review.accept([photo_b], "torn")
    file_bytes = review.file.read_bytes()
    for length in (*range(0, len(file_bytes) - 1, 9), committed_size - 1, committed_size):
        review.file.write_bytes(file_bytes[:length])
        Review.open(dataset).accept([photo_b], "later")
        expected = ("heron", "later") if length >= committed_size - 1 else ("later",)
        assert Review.open(dataset).apply(dataset).photos[1].keywords == expected


def test_concurrent_reviews_keep_all_decisions(directory):
    dataset, first_review, _, photo_b, _ = open_review(directory)
    second_review = Review.open(dataset)
    first_review.accept([photo_b], "heron")
    second_review.accept([photo_b], "yak")
    assert first_review.apply(dataset).photos[1].keywords == ("heron", "yak")


def test_accept_reports_full_disk_and_records_nothing(directory, monkeypatch):
    dataset, review, _, photo_b, _ = open_review(directory)
    review.accept([photo_b], "heron")

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(RegionlensError, match=f"{REVIEW_FILE_NAME}: No space"):
        review.accept([photo_b], "yak")
    assert (
        review.apply(dataset).photos[1].keywords == load_dataset(directory).photos[1].keywords == ("heron",)
    )


def test_load_dataset_rejects_newer_review_format(directory):
    (directory / REVIEW_FILE_NAME).write_text('{"format": "regionlens-review", "version": 4}\n')
    with pytest.raises(RegionlensError, match="newer regionlens"):
        load_dataset(directory)


@pytest.mark.parametrize("kind", ["read-only", "demo"])
def test_decisions_use_fallback_file_for_read_only_or_demo_directory(directory, monkeypatch, kind):
    if kind == "demo":
        monkeypatch.setattr(resource_paths, "DEMO_DIRECTORY", directory)
        monkeypatch.setattr(resource_paths, "RESOURCE_DIRECTORY", directory)
    elif sys.platform == "win32":
        pytest.skip("a read-only directory is writable on Windows")
    else:
        directory.chmod(0o555)
    _, review, _, photo_b, _ = open_review("demo" if kind == "demo" else directory)
    review.accept([photo_b], "heron")
    directory.chmod(0o755)
    assert not (directory / REVIEW_FILE_NAME).exists()
    assert get_keywords(load_dataset(directory))["b.jpg"] == {"heron"}


def test_accept_rejects_empty_word(directory):
    _, review, photo_a, *_ = open_review(directory)
    with pytest.raises(RegionlensError, match="empty"):
        review.accept([photo_a], " ")
