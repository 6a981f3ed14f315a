"""A cached snapshot of the review file never changes what a dataset loads as."""

import pickle
import random
from contextlib import suppress
from dataclasses import replace

import pytest
from PIL import Image

from engine import Cache, RegionlensError, Review, load_dataset
from engine.export.sidecars import write_decisions
from engine.review import applier, photo_state
from engine.types.edits import MaskEdit
from engine.types.vocabulary import respell_keywords
from tests.factories import make_xmp
from tests.review.test_mask_edits import make_paint, open_review

WORDS = "cow", "Cow", "sky", "yak"


@pytest.fixture(autouse=True)
def enable_snapshots(monkeypatch):
    monkeypatch.setattr(applier, "_MIN_SNAPSHOT_EVENT_COUNT", 1)


def load_without_snapshot(directory, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(applier, "_MIN_SNAPSHOT_EVENT_COUNT", 10**9)
        return load_dataset(directory, cache=Cache(tmp_path / "cache without snapshots"))


def test_unchanged_photos_are_not_replayed(directory, monkeypatch):
    review, a, b, _ = open_review(directory)
    for photo in (a, b):
        review.record_edits(photo, [MaskEdit("finish"), make_paint("cow")])
    expected = load_dataset(directory).photos[0]
    review.accept(b, "sky")
    replayed_names, from_events = [], photo_state.PhotoState.from_events

    def record_name(photo, *arguments):
        replayed_names.append(photo.name)
        return from_events(photo, *arguments)

    monkeypatch.setattr(photo_state.PhotoState, "from_events", record_name)
    photo = load_dataset(directory).photos[0]
    assert replayed_names == ["b.png"]
    data = pickle.dumps(photo)
    assert pickle.loads(data) == expected == photo and hash(photo) == hash(expected)
    assert b.digest.encode() not in data


def test_file_changed_in_place_is_read_again(directory):
    review, a, *_ = open_review(directory)
    review.record_edits(a, [make_paint("cow")])
    review.leave_out("sky")
    load_dataset(directory)
    review.file.write_bytes(review.file.read_bytes().replace(b'"cow"', b'"yak"'))
    assert load_dataset(directory).photos[0].edits.words == ("yak",)


@pytest.mark.parametrize("seed", range(6))
def test_random_actions_load_the_same_with_and_without_snapshot(directory, tmp_path, seed):
    generator = random.Random(seed)
    review, dataset = None, load_dataset(directory)
    for step in range(40):
        review = review or Review.open(dataset)
        photo, (word, other_word) = generator.choice(dataset.photos), generator.sample(WORDS, 2)
        action = generator.choice(
            [
                "paint",
                "paint",
                "finish",
                "reset",
                "accept",
                "reject",
                "rename",
                "undo",
                "undo",
                "redo",
                "leave",
                "write",
                "sidecar",
                "move",
                "rotate",
            ]
        )
        if action in ("paint", "finish"):
            paint = make_paint(word, (step, 0, step + 9, 9), str(step))
            review.record_edits(photo, [MaskEdit("finish"), paint][action == "paint" :])
        elif action == "reset":
            review.reset_edits(dataset.photos[:2])
        elif action in ("accept", "reject"):
            getattr(review, action)(generator.sample(dataset.photos, 2), word)
        elif action == "rename":
            with suppress(RegionlensError):  # No photo has the word.
                review.rename_word(word, other_word)
        elif action in ("undo", "redo"):
            getattr(review, action)()
        elif action == "leave":
            (review.bring_back if review.left_out else review.leave_out)("sky")
        elif action == "write":
            write_decisions(dataset.photos)
        elif action == "sidecar":
            photo.path.with_suffix(".png.xmp").write_bytes(make_xmp([word.lower()]))
        elif action == "move" and photo.name.startswith("a"):
            photo.path.rename(directory / f"a{step}.png")
        elif action == "rotate" and photo.name.startswith("a"):
            with Image.open(photo.path) as image:
                image.rotate(180).save(photo.path)
        expected = load_without_snapshot(directory, tmp_path)
        if action in ("write", "sidecar", "move", "rotate") or generator.random() < 0.5:
            load_dataset(directory)
            review, dataset = None, load_dataset(directory)
        else:
            dataset = review.apply(dataset)
        assert dataset == expected, (step, action)
        respelled = Review.open(dataset).apply(replace(dataset, spellings=("COW",)))
        assert respelled.photos == respell_keywords(["COW"], expected).photos
