import errno
import json
import os
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.inference.space_file import load_space, save_space
from engine.models.method import Method
from engine.training.train import fit_approaches
from engine.utils.errors import OverwriteError, RegionlensError, ignore_progress
from tests.synthetic_data import make_noisy_descriptors, make_photo, make_regions, make_training_set


def train_space(rule="learned", words=None):
    descriptors, keywords = make_noisy_descriptors(12, seed=1, words=4, width=30)
    keywords = [[words[int(word[1])] for word in pair] for pair in keywords] if words else keywords
    return next(
        fit_approaches(
            make_training_set(descriptors, keywords), Method("classic", rule, (4,)), ignore_progress
        )
    )


def annotate_sample(space):
    annotation = space.predict_photo(
        make_photo(99), make_regions(make_noisy_descriptors(1, 2, 4, width=30)[0][0])
    ).annotate(space.threshold)
    return annotation.words, annotation.labels


@pytest.fixture(name="space_path")
def write_space_file(tmp_path):
    save_space(train_space(), tmp_path / "a.space")
    return tmp_path / "a.space"


@settings(max_examples=10)
@given(
    st.sampled_from(["paper", "learned"]), st.lists(st.text(min_size=1), min_size=4, max_size=4, unique=True)
)
def test_save_and_load_space_round_trip(tmp_path_factory, rule, words):
    directory = tmp_path_factory.mktemp("space")
    space = train_space(rule, words).with_threshold(0.4321)
    save_space(space, directory / "one")
    loaded = load_space(directory / "one")
    save_space(loaded, directory / "two")
    assert (loaded.vocabulary, loaded.threshold, loaded.method) == (space.vocabulary, 0.4321, space.method)
    assert annotate_sample(loaded) == annotate_sample(space)
    assert (directory / "one").read_bytes() == (directory / "two").read_bytes()


@pytest.mark.parametrize(
    ("rule", "words", "scores"),
    [
        ("paper", ["w1", "w1", "w1", None], [0.894, 1, 0.447, 0]),
        ("learned", ["w1", "w1", "w2", "w2"], [0.998, 0.998, 0.996, 0.996]),
    ],
)
def test_load_space_preserves_format_1_predictions(rule, words, scores):
    """The first release wrote these two files. Never regenerate them."""
    _, labels = annotate_sample(load_space(Path(__file__).with_name(f"format-1-{rule}.space")))
    assert [label.word for label in labels] == words
    assert [label.score for label in labels] == pytest.approx(scores, abs=1e-3)


def test_load_space_rejects_or_tolerates_single_byte_corruption(space_path):
    original_bytes, expected = space_path.read_bytes(), annotate_sample(load_space(space_path))
    rejected_count = 0
    for offset in np.linspace(0, len(original_bytes) - 1, 60).astype(int):
        space_path.write_bytes(
            original_bytes[:offset] + bytes([original_bytes[offset] ^ 0x55]) + original_bytes[offset + 1 :]
        )
        try:
            assert annotate_sample(load_space(space_path)) == expected
        except RegionlensError:
            rejected_count += 1
    assert rejected_count > 50
    space_path.write_bytes(original_bytes[: len(original_bytes) // 2])
    with pytest.raises(RegionlensError, match=r"is damaged\. Restore it"):
        load_space(space_path)


def test_load_and_save_space_reject_other_file_types_and_missing_paths(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps({}))
    with zipfile.ZipFile(tmp_path / "zip", "w") as archive:
        archive.writestr("notes.txt", "mine")
    for name in ("pickle", "zip"):
        with pytest.raises(RegionlensError, match="is not a regionlens space"):
            load_space(tmp_path / name)
        with pytest.raises(OverwriteError):
            save_space(train_space(), tmp_path / name)
    with pytest.raises(RegionlensError, match="No such file"):
        load_space(tmp_path / "absent")


def rewrite_document(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["regionlens.json"])
    change(document)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"regionlens.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "change",
    [lambda document: document.update(version=99), lambda document: document["space"].update(more=1)],
)
def test_load_space_rejects_newer_format(space_path, change):
    with pytest.raises(RegionlensError, match=r"newer regionlens.*Upgrade"):
        load_space(rewrite_document(space_path, change))


def test_load_space_defaults_missing_added_field(space_path):
    assert (
        load_space(
            rewrite_document(space_path, lambda document: document["space"].pop("chosen_colours"))
        ).saved_colors
        == ()
    )


def test_load_space_reads_scoring_constants_from_file(space_path):
    original = annotate_sample(load_space(space_path))
    changed_path = rewrite_document(
        space_path, lambda document: document["space"]["rule"]["segments"].update(no_word_handicap=-20)
    )
    assert annotate_sample(load_space(changed_path)) != original


def test_predict_photo_rejects_mismatched_levels():
    with pytest.raises(RegionlensError, match=r"`regions` have levels \(3,\)"):
        train_space().predict_photo(make_photo(99), make_regions(np.ones((3, 30))))


def test_load_space_rejects_unknown_recipe(space_path):
    save_space(replace(train_space(), recipe="classic-0"), space_path)
    with pytest.raises(RegionlensError, match=r"'classic-0'.*Train it again"):
        load_space(space_path)


def test_save_space_preserves_existing_file_on_full_disk(space_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    original_bytes = space_path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(RegionlensError, match=r"a\.space: No space left"):
        save_space(train_space("paper"), space_path)
    assert space_path.read_bytes() == original_bytes
    assert list(space_path.parent.iterdir()) == [space_path]
