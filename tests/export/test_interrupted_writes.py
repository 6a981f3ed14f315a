"""Interrupted writes and stale sidecars lose no keyword, decision or mask."""

import shutil
from pathlib import Path

import pytest

from engine.datasets.load import load_dataset
from engine.editing.review import Review
from engine.review.log import REVIEW_FILE_NAME
from engine.utils.errors import RegionlensError
from tests.export.factories import fail_file_replacement, snapshot_directory
from tests.export.fault_injection import simulate_full_disk, simulate_kill
from tests.export.test_sidecars import record_decision, write_suggestions
from tests.factories import get_keywords, make_xmp, save_photo

FORMAT_2 = Path(__file__).parents[1] / "review/format-2"  # Written by version 0.2.


def create_photos(directory, photo_count):
    for index in range(photo_count):
        save_photo(directory / f"{index}.jpg", index)
        (directory / f"{index}.jpg.xmp").write_bytes(make_xmp(["mine"], ["Own|mine"]))


def count_sidecars_containing(directory, text):
    return sum(text in path.read_text("utf-8") for path in directory.glob("*.xmp"))


def load_photo(directory):
    (photo,) = load_dataset(directory).photos
    return photo


def undo_last_step(directory):
    assert Review.open(load_dataset(directory)).undo()


def accept_at_two_points(directory, word):
    dataset = load_dataset(directory)
    for point in ((2, 3), (12, 9)):
        Review.open(dataset).accept(dataset.photos, word, at=point)
    edits = load_photo(directory).edits
    assert len(edits.edits) == 2
    return edits


# Operation 0 syncs the first batch's intent records, and 65 the second's. Each sidecar takes two.
@pytest.mark.parametrize("operation_index", [0, 23, 65, 70])
@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_undo_restores_keywords_after_interrupted_write(tmp_path, fault, operation_index):
    create_photos(tmp_path, 40)
    record_decision(tmp_path, "reject", "mine")
    with simulate_kill(tmp_path, operation_index) if fault == "kill" else simulate_full_disk(operation_index):
        write_suggestions(tmp_path)
    assert count_sidecars_containing(tmp_path, "Own|mine") == {0: 40, 23: 29, 65: 8, 70: 6}[operation_index]
    write_suggestions(tmp_path)
    assert count_sidecars_containing(tmp_path, "mine") == 0
    undo_last_step(tmp_path)
    write_suggestions(tmp_path)
    assert count_sidecars_containing(tmp_path, "Own|mine") == 40


def test_sidecars_are_unchanged_if_review_log_append_fails(tmp_path, monkeypatch):
    create_photos(tmp_path, 2)
    record_decision(tmp_path, "reject", "mine")
    before = snapshot_directory(tmp_path)
    fail_file_replacement(monkeypatch)
    with pytest.raises(
        RegionlensError, match=f"sidecars in .*{REVIEW_FILE_NAME}: No space.*failed: 2; written: 0"
    ):
        write_suggestions(tmp_path)
    assert snapshot_directory(tmp_path) == before


@pytest.mark.parametrize("action", ["accept", "reject"])
def test_kill_between_two_sidecars_keeps_decision_undoable(tmp_path, action):
    save_photo(tmp_path / "a.jpg")
    keywords = ["sky", "cow"] if action == "reject" else ["sky"]
    for name in ("a.xmp", "a.jpg.xmp"):
        (tmp_path / name).write_bytes(make_xmp(keywords))
    record_decision(tmp_path, action, "cow")
    with simulate_kill(tmp_path, 3):
        write_suggestions(tmp_path)
    assert count_sidecars_containing(tmp_path, "cow") == 1
    assert ("cow" in load_photo(tmp_path).keywords) == (action == "accept")
    undo_last_step(tmp_path)
    write_suggestions(tmp_path)
    assert set(load_photo(tmp_path).keywords) == set(keywords)


def test_write_beside_unreadable_sidecar_is_undoable(tmp_path):
    create_photos(tmp_path, 1)
    (tmp_path / "0.xmp").write_bytes(b"<broken")
    record_decision(tmp_path, "reject", "mine")
    write_suggestions(tmp_path)
    assert count_sidecars_containing(tmp_path, "mine") == 0
    undo_last_step(tmp_path)
    write_suggestions(tmp_path)
    assert count_sidecars_containing(tmp_path, "Own|mine") == 1


@pytest.mark.parametrize("had_sidecar", [True, False])
def test_stale_sidecar_does_not_override_decisions(tmp_path, had_sidecar):
    save_photo(tmp_path / "a.jpg", xmp=make_xmp(["mine"]))
    sidecar, stale_copy = tmp_path / "a.jpg.xmp", make_xmp(["mine"])
    if had_sidecar:
        sidecar.write_bytes(stale_copy)
    edits = accept_at_two_points(tmp_path, "cow")
    record_decision(tmp_path, "reject", "mine")
    for _ in range(2):
        (change,) = write_suggestions(tmp_path)
        assert change.added == ("cow",)
        sidecar.write_bytes(stale_copy)
        photo = load_photo(tmp_path)
        assert (photo.keywords, photo.rejected, photo.edits) == (("cow",), ("mine",), edits)


def test_keyword_added_to_stale_sidecar_survives_undo(tmp_path):
    create_photos(tmp_path, 1)
    record_decision(tmp_path, "accept", "cow")
    write_suggestions(tmp_path)
    (tmp_path / "0.jpg.xmp").write_bytes(make_xmp(["mine", "cow"]))
    undo_last_step(tmp_path)
    write_suggestions(tmp_path)
    assert count_sidecars_containing(tmp_path, "cow") == 1


def test_keyword_embedded_again_overrides_outdated_sidecar(tmp_path):
    save_photo(tmp_path / "a.jpg", xmp=make_xmp(["sky"]))
    record_decision(tmp_path, "reject", "sky")
    write_suggestions(tmp_path)
    save_photo(tmp_path / "a.jpg")
    record_decision(tmp_path, "reject", "sky")
    save_photo(tmp_path / "a.jpg", xmp=make_xmp(["sky"]))
    assert load_photo(tmp_path).keywords == ("sky",)
    write_suggestions(tmp_path)
    (tmp_path / REVIEW_FILE_NAME).unlink()
    assert load_photo(tmp_path).keywords == ("sky",)


def test_masks_survive_deleting_rejecting_and_accepting_their_keyword(tmp_path):
    create_photos(tmp_path, 1)
    edits, sidecar = accept_at_two_points(tmp_path, "cow"), tmp_path / "0.jpg.xmp"
    write_suggestions(tmp_path)
    sidecar.write_bytes(sidecar.read_bytes().replace(b">cow<", b">cattle<"))
    photo = load_photo(tmp_path)
    assert (set(photo.keywords), photo.edits) == ({"mine", "cattle"}, edits)
    record_decision(tmp_path, "reject", "cow")
    assert (load_photo(tmp_path).rejected, load_photo(tmp_path).edits) == (("cow",), edits)
    record_decision(tmp_path, "accept", "cow")
    assert load_photo(tmp_path).edits == edits


def test_masks_survive_rename_in_keyword_table(tmp_path):
    save_photo(tmp_path / "a.jpg")
    (tmp_path / "keywords.csv").write_text("image,keywords\na.jpg,cow\n")
    edits = accept_at_two_points(tmp_path, "cow")
    (tmp_path / "keywords.csv").write_text("image,keywords\na.jpg,cattle\n")
    photo = load_photo(tmp_path)
    assert (photo.keywords, photo.edits) == (("cattle",), edits)


def test_format_2_review_file_and_sidecars_load_and_stay_undoable(tmp_path):
    directory = shutil.copytree(FORMAT_2, tmp_path / "photos")
    original_files, dataset = snapshot_directory(directory), load_dataset(directory)
    review = Review.open(dataset)
    assert [(photo.keywords, photo.accepted, photo.rejected) for photo in dataset.photos] == [
        (("sky",), (), ("sea",)),
        (("yak",), (), ("Oslo",)),
        (("cow",), ("cow",), ()),
    ]
    actions = [(edit.action, edit.word) for edit in dataset.photos[2].edits.edits]
    assert actions == [("paint", "cow"), ("exclude", "cow"), ("paint", None)]
    assert (review.left_out, review.words) == (("tree",), ("heron: a wading bird",))
    assert (write_suggestions(directory, "grass"), snapshot_directory(directory)) == ([], original_files)
    assert review.redo() and load_dataset(directory).photos[0].accepted == ("later",)
    while review.undo():
        pass
    write_suggestions(directory)
    expected = {"a.jpg": {"sky", "sea"}, "b.jpg": {"Oslo", "yak"}, "trip/c.jpg": set()}
    assert get_keywords(load_dataset(directory)) == expected
    assert count_sidecars_containing(directory, "Places|Oslo") == 1
    assert review.file.read_bytes().startswith(original_files[REVIEW_FILE_NAME])
    review.file.unlink()
    assert get_keywords(load_dataset(directory)) == expected
