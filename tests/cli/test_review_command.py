import numpy as np
import pytest
from PIL import Image

from engine import Review, Study, load_dataset, load_space
from tests.review.test_mask_edits import render_word


def test_fully_keyworded_marks_only_the_named_photos_until_undo(regionlens, photos):
    def load_marked_names():
        return [photo.name for photo in load_dataset(photos).photos if photo.is_fully_keyworded]

    name = load_dataset(photos).photos[1].name
    regionlens("review", photos, "--fully-keyworded", "--photos", name)
    assert load_marked_names() == [name]
    regionlens("review", photos, "--undo")
    assert load_marked_names() == []


def test_regions_rename_and_reset(regionlens, photos):
    photo = load_dataset(photos).photos[0]
    command = ["review", photos, "--photos", photo.name]
    Image.new("1", (photo.width, photo.height), 1).save("whole.png")
    assert regionlens(*command, "--accept", "cow", "--mask", "whole.png").status == 0
    assert "or the whole box" in regionlens(*command, "--no-word", "--box", "0,0,10,5").err
    assert regionlens("review", photos, "--rename", "cow", "yak").status == 0
    assert render_word(load_dataset(photos).photos[0], "yak").sum() == photo.width * photo.height - 50
    assert "Photos with masks: 1 edited, 0 finished." in regionlens("inspect", photos).out
    assert "masks stay" in regionlens(*command, "--reject", "yak").err
    assert regionlens(*command, "--reset").status == 0
    assert not load_dataset(photos).photos[0].edits


def test_finish_stores_the_known_words_map(regionlens, photos, space):
    dataset = load_dataset(photos)
    photo = dataset.photos[0]
    Review.open(dataset).reject(photo, photo.keywords[0])
    study, size = Study(load_dataset(photos), load_space(space)), (photo.width, photo.height)
    draft = study.annotations(study.dataset.photos[:1], known_words=True)[0]
    assert regionlens("review", photos, "--finish", "--space", space, "--photos", photo.name).status == 0
    finished = load_dataset(photos).photos[0]
    assert finished.is_fully_keyworded and finished.edits.words == finished.keywords == photo.keywords[1:]
    for index, word in enumerate(draft.vocabulary):
        assert np.array_equal(render_word(finished, word), draft.fused(size) == index)
    assert regionlens("inspect", photos, "--json", "-").json["images"][0]["masks"] == "finished"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--finish --photos a", "--finish needs --space"),
        ("--finish --space s --above 0.5", "need --photos"),
        ("--reset", "need --photos"),
        ("--reset --photos a --at 1,1", "with --accept, --reject or --no-word"),
        ("--no-word --photos a", "needs --at, --box or --mask"),
        ("--accept cow --photos a --box 5,5,1,1", "X0 < X1"),
        ("--accept cow --photos a --at 1,1 --mask m", "--mask takes no"),
        ("--rename a b --photos a", "applies to all photos"),
    ],
)
def test_usage_errors(regionlens, arguments, message):
    result = regionlens("review", "photos", *arguments.split())
    assert result.status == 2 and message in result.err
