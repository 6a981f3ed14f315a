"""Invalid lines in a review file, and undo across the file beside the photos and its fallback."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from engine.datasets.load import load_dataset
from engine.editing.review import Review
from engine.export.sidecars import write_decisions
from engine.review.log import REVIEW_FILE_NAME
from tests.export.fault_injection import make_read_only
from tests.factories import save_photo

INVALID_VALUES = [None, True, -1, 10**400, float("nan"), "", "\0\ud800", [], [[]], [["a", 1, 2]], {"a": {}}]


def load_accepted_words(directory):
    return load_dataset(directory).photos[0].accepted


def generate_mutations(value):
    """Yield `value` with each node in turn replaced by each invalid value, and with each key removed."""
    yield from INVALID_VALUES
    if isinstance(value, dict):
        for key, child in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: mutation} for mutation in generate_mutations(child))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from ([*value[:index], item, *value[index + 1 :]] for item in generate_mutations(child))


@pytest.mark.parametrize("line_index", [1, 2, 6, 12, 15])
def test_invalid_field_discards_only_its_line(tmp_path, line_index):
    directory = shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "photos")
    lines = (directory / REVIEW_FILE_NAME).read_text().splitlines()
    dataset = load_dataset(directory)

    def load_review_state(replacement_lines):
        mutated_lines = [*lines[:line_index], *replacement_lines, *lines[line_index + 1 :]]
        (directory / REVIEW_FILE_NAME).write_text("\n".join(mutated_lines) + "\n")
        review = Review.open(dataset)
        reviewed = review.apply(dataset)
        changes = write_decisions(reviewed.photos, dry_run=True)
        return reviewed.photos, reviewed.words, review.left_out, [change.action for change in changes]

    line = json.loads(lines[line_index])
    # A value that happens to be valid for its field may leave the line in effect.
    expected_states = [load_review_state([]), load_review_state([lines[line_index]])]
    for mutation in generate_mutations(line):
        if not (isinstance(mutation, dict) and "at" in line and mutation.keys() == line.keys() - {"at"}):
            assert load_review_state([json.dumps(mutation)]) in expected_states, mutation


@pytest.mark.parametrize(
    "line",
    [
        '{"a": 1}',
        '{"format": "regionlens-review", "version": "9"}',
        '{"action": "accept", "word": 7, "photos": [], "time": 1}',
    ],
)
def test_invalid_field_logs_warning(tmp_path, caplog, line):
    save_photo(tmp_path / "a.jpg")
    (tmp_path / REVIEW_FILE_NAME).write_text(line + "\n")
    assert load_accepted_words(tmp_path) == ()
    assert f"Ignoring a damaged line in {tmp_path / REVIEW_FILE_NAME}" in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="a read-only directory is writable on Windows")
@pytest.mark.parametrize("reopens", [True, False])
def test_undo_and_redo_follow_time_across_the_fallback_file(tmp_path, reopens):
    save_photo(tmp_path / "a.jpg")
    dataset = load_dataset(tmp_path)
    shared_review = Review.open(dataset)

    def get_review():
        return Review.open(dataset) if reopens else shared_review

    get_review().accept(dataset.photos, "older")
    with make_read_only(tmp_path, tmp_path / REVIEW_FILE_NAME):
        get_review().accept(dataset.photos, "latest")
    assert b"latest" not in (tmp_path / REVIEW_FILE_NAME).read_bytes()
    assert get_review().undo() and load_accepted_words(tmp_path) == ("older",)
    with make_read_only(tmp_path, tmp_path / REVIEW_FILE_NAME):
        assert get_review().undo()
    assert (load_accepted_words(tmp_path), get_review().can_undo) == ((), False)
    assert get_review().redo() and load_accepted_words(tmp_path) == ("older",)
    assert get_review().redo() and load_accepted_words(tmp_path) == ("older", "latest")
