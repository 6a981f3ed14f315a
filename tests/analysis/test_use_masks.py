"""Training and evaluation on a dataset's own masks."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from app import main
from engine import Method, RegionlensError, Study, load_dataset, load_space, train
from engine.training.train import find_trained_space

CLASSES = ("background", "mill", "fish")


@pytest.fixture(name="source_directory", scope="module")
def create_source_directory(tmp_path_factory):
    """Write demo photos with no keywords, whose masks are the demo space's windmills and fish."""
    directory, demo = tmp_path_factory.mktemp("masked"), load_dataset("demo")
    (directory / "masks").mkdir()
    (directory / "classes.txt").write_text("\n".join(CLASSES))
    study, rows = Study(demo, find_trained_space(demo, Method())), ["image,keywords,split"]
    for class_index, word in ((1, "windmill"), (2, "fish")):
        photos = [photo for photo in demo.photos if word in photo.keywords][:10]
        for index, annotation in enumerate(study.annotations(photos, known_words=True)):
            photo = annotation.photo
            pixels = annotation.fused((photo.width, photo.height)) == annotation.vocabulary.index(word)
            Image.fromarray(np.uint8(pixels * class_index)).save(
                directory / "masks" / f"{photo.path.stem}.png"
            )
            shutil.copy(photo.path, directory)
            rows.append(f"{photo.path.name},,{'test' if index < 3 else 'train'}")
    (directory / "keywords.csv").write_text("\n".join(rows))
    return directory


@pytest.fixture(name="directory")
def create_directory(source_directory, tmp_path):
    return shutil.copytree(source_directory, tmp_path / "photos")


def test_commands_learn_from_masks_without_keywords(directory, tmp_path):
    arguments = [str(directory), "--use-masks", "--jobs", "1"]
    assert main(["train", *arguments, "--out", str(tmp_path / "a.space")]) == 0
    space = load_space(tmp_path / "a.space")
    assert (space.vocabulary, len(space.mask_adapter.masked)) == (("fish", "mill"), 14)
    assert Study(directory, space).taught_space is space
    assert main(["evaluate", *arguments, "--json", str(tmp_path / "a.json")]) == 0
    label_maps = json.loads((tmp_path / "a.json").read_text())["approaches"]["Multi-Seg"]["label_maps"]
    assert label_maps["photos"] == 6
    assert label_maps["mean_iou"] > 0.6


def test_test_masks_teach_nothing(directory):
    dataset = load_dataset(directory)
    space = train(dataset, use_masks=True)
    for photo in dataset.photos:
        if photo.split == "test":
            Image.new("L", (photo.width, photo.height), 2).save(
                directory / "masks" / f"{photo.path.stem}.png"
            )
    other_space = train(directory, use_masks=True)
    assert other_space.training_key == space.training_key
    assert np.array_equal(other_space.mask_adapter.model.weights, space.mask_adapter.model.weights)


def test_left_out_class_is_not_learned(directory):
    space = train(load_dataset(directory, leave_out=["mill"]), use_masks=True)
    assert space.label_vocabulary == ("fish",)


@pytest.mark.parametrize("method", [Method("classic", "learned"), Method("dinov2", "paper")], ids=str)
def test_use_masks_rejects_a_method_without_patch_logits(directory, method):
    with pytest.raises(RegionlensError, match="cannot learn from masks"):
        train(directory, method, use_masks=True)


def test_use_masks_rejects_a_dataset_without_masks():
    with pytest.raises(RegionlensError, match="no masks to learn from"):
        train("demo", use_masks=True)
