"""Finding what has changed since training, and keeping colors through it."""

from dataclasses import replace

import numpy as np
import pytest

from engine import Method, Study, find_changes, load_dataset, train
from engine.regions.text_embeddings import embed_texts
from engine.training.train import find_trained_space
from engine.types.edits import MaskEdit, PhotoEdits
from engine.types.mask import Mask
from engine.visualization.colors import get_word_colors
from engine.workspace.changes import DatasetChanges, adopt_space, find_unlisted_words, mark_as_trained_on
from engine.workspace.settings import DatasetSettings


@pytest.fixture(name="demo")
def load_demo():
    return load_dataset("demo")


@pytest.fixture(name="space")
def make_trained_space(demo):
    return find_trained_space(demo, Method())


def replace_photos(dataset, photos, **fields):
    return replace(
        dataset,
        photos=tuple(replace(photo, **fields) if photo in photos else photo for photo in dataset.photos),
    )


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_changes_are_counted(demo, space, has_snapshot):
    space = mark_as_trained_on(space, demo) if has_snapshot else space
    assert not find_changes(space, demo)
    changed = replace_photos(demo, demo.training[:12], keywords=("kite", "zeppelin"))
    changed = replace(changed, photos=tuple(photo for photo in changed.photos if photo != demo.training[-1]))
    assert str(find_changes(space, changed)) == "12 photos have new keywords; 1 photo removed; 2 new words"


def test_masks_count_except_on_test_photos(demo, space):
    space, photo = mark_as_trained_on(space, demo), demo.training[0]
    mask = Mask.from_array(np.ones((photo.height, photo.width), bool))
    edits = PhotoEdits.from_history([MaskEdit("paint", photo.keywords[0], mask=mask, instance_id="a")])
    assert find_changes(space, replace_photos(demo, [photo], edits=edits)) == DatasetChanges(
        mask_change_count=1
    )
    assert not find_changes(space, replace_photos(demo, demo.test, edits=edits, keywords=("kite",)))


def test_space_of_another_dataset_starts_with_no_changes(demo, space):
    other_dataset = replace(demo, photos=tuple(demo.training[:5]))
    assert not find_changes(adopt_space(mark_as_trained_on(space, demo), other_dataset), other_dataset)


def test_new_words_take_unused_colors_and_change_no_others(space):
    default_colors = get_word_colors(space.word_usage)
    assert DatasetSettings().with_assigned_colors(space, (), {}).assigned_colors == default_colors
    settings = DatasetSettings(assigned_colors={"kite": default_colors["sky"]})
    colors = settings.with_assigned_colors(space, ["Zeppelin"], {}).assigned_colors
    assert colors["kite"] == default_colors["sky"]
    assert len(set(colors.values())) == len(colors) == len(default_colors) + 2


def test_unlisted_words_keep_their_descriptions_and_follow_renames(monkeypatch):
    monkeypatch.setattr(  # Only single words have bundled text embeddings.
        "engine.models.zero_shot.embed_texts",
        lambda texts, *arguments: embed_texts([text.partition(",")[0] for text in texts], *arguments),
    )
    demo = load_dataset("demo")
    dataset = replace(demo, photos=tuple(demo.training[:12]), words=("palace",))
    space = train(dataset, Method("semantic"), words=["swan: a white bird, swimming", "penguin"])
    assert find_unlisted_words(space, dataset) == ["penguin", "swan: a white bird, swimming"]
    renamed = replace(dataset, words=(), renamed_words={"swan": "cygnet"})
    space = Study(renamed, mark_as_trained_on(space, dataset)).space
    assert find_unlisted_words(space, renamed, ["Penguin"]) == ["cygnet: a white bird, swimming"]


def test_finishing_with_unchanged_keywords_is_only_a_mask_change(demo, space):
    edits = PhotoEdits.from_history([MaskEdit("finish")])
    finished = replace_photos(demo, demo.training[:1], edits=edits, is_fully_keyworded=True)
    assert find_changes(mark_as_trained_on(space, demo), finished) == DatasetChanges(mask_change_count=1)
