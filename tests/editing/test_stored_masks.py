"""Stored masks under every method: no model changes an edited pixel, and no edit changes another pixel."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from engine import Method, Review, Study, load_dataset, train, write_coco, write_json, write_masks
from engine.editing.operations import delete_instance, finish_photo, paint_mask, relabel_instance
from engine.editing.selection import find_similar_regions
from engine.editing.shapes import rasterize_polygon, rasterize_stroke
from engine.export.figures.regions import make_panels
from engine.export.figures.style import FigureStyle
from engine.types.edits import MaskEdit
from engine.utils.resource_paths import DEMO_DIRECTORY

METHODS = [Method(descriptor, rule) for descriptor in ("classic", "dinov2") for rule in ("paper", "learned")]
for_each_method = pytest.mark.parametrize("method", METHODS, ids=str)


def copy_demo(directory):
    """Copy the demo's windmills and its first fish."""
    shutil.copytree(DEMO_DIRECTORY, directory, ignore=shutil.ignore_patterns("*.zip", "*.space"))
    for path in (directory / "photos").iterdir():
        if not path.name.startswith(("fish-0", "windmill-")):
            path.unlink()
    return directory


@pytest.fixture(name="spaces", scope="module")
def make_trained_spaces(tmp_path_factory):
    dataset = load_dataset(copy_demo(tmp_path_factory.mktemp("unedited") / "demo"))
    return {method: train(dataset, method) for method in METHODS}


@pytest.fixture(name="directory")
def create_directory(tmp_path):
    return copy_demo(tmp_path / "demo")


def annotate_windmill(directory, space, **options):
    """Reopen the dataset, and annotate its first windmill that is a training photo."""
    study = Study(directory, space)
    photo = next(photo for photo in study.dataset.training if "windmill" in photo.name)
    return study.annotations([photo], **options)


def export_words(annotations, output_directory):
    """Export a PNG, and return each pixel's word; "" for none."""
    shutil.rmtree(output_directory, ignore_errors=True)
    write_masks(annotations, output_directory)
    names = (output_directory / "classes.txt").read_text().splitlines()
    return np.array(names + [""] * (256 - len(names)))[
        np.array(Image.open(next(output_directory.rglob("*.png"))))
    ]


def draw_edits(annotation):
    """Return edits with a new word, another photo's word and no word, and the words they must give."""
    width, height = size = annotation.photo.width, annotation.photo.height
    masks = {
        "aerial": rasterize_stroke([(3.5, 2.5), (width - 9, height / 2)], 0.5, size),
        "fish": rasterize_polygon([[(9, 40), (90, 45), (50, 120)], [(40, 60), (60, 60), (50, 80)]], size),
        None: rasterize_stroke([(width / 2, height - 20)], 15, size),
    }
    edits = [edit for word, mask in masks.items() for edit in paint_mask(annotation, mask, word)]
    return edits, [(mask.to_array(size), word or "") for word, mask in masks.items()]


@for_each_method
@pytest.mark.parametrize("known_words", [False, True])
def test_edit_changes_exactly_its_mask(directory, spaces, method, known_words, tmp_path):
    annotations = annotate_windmill(directory, spaces[method], known_words=known_words)
    expected = export_words(annotations, tmp_path / "masks")
    edits, masks = draw_edits(annotations[0])
    Review.open(load_dataset(directory)).record_edits(annotations[0].photo, edits)
    for pixels, word in masks:
        expected[pixels] = word
    edited = annotate_windmill(directory, spaces[method], known_words=known_words)
    assert edited[0].is_known_words == known_words
    assert np.array_equal(export_words(edited, tmp_path / "masks"), expected)


@for_each_method
def test_edited_pixels_survive_retraining_and_other_spaces(directory, spaces, method, tmp_path):
    annotation = annotate_windmill(directory, spaces[method], threshold=0.1, known_words=True)[0]
    instances = annotation.get_instances((annotation.photo.width, annotation.photo.height))
    index = instances.areas.argmax()
    edits, masks = draw_edits(annotation)
    edits = relabel_instance(annotation, instances.ids[index], "tower") + edits
    Review.open(load_dataset(directory)).record_edits(annotation.photo, edits)
    expected = np.full(instances.index_map.shape, "not edited")
    for pixels, word in [(instances.index_map == index, "tower"), *masks]:
        expected[pixels] = word
    is_edited = expected != "not edited"
    for space in (train(directory, method), *spaces.values()):
        for threshold in (0.1, 1):
            words = export_words(annotate_windmill(directory, space, threshold=threshold), tmp_path / "masks")
            assert np.array_equal(words[is_edited], expected[is_edited])


@for_each_method
def test_finished_photo_exports_the_same_class_indices_under_any_space(directory, spaces, method, tmp_path):
    review = Review.open(load_dataset(directory))
    annotation = annotate_windmill(directory, spaces[method])[0]
    review.record_edits(annotation.photo, draw_edits(annotation)[0])
    edited = annotate_windmill(directory, spaces[method], known_words=True)
    export_words(edited, tmp_path / "expected")
    review.record_edits(annotation.photo, finish_photo(edited[0]))
    for space in (train(directory, method), *spaces.values()):
        finished = annotate_windmill(directory, space, threshold=0.95)
        export_words(finished, tmp_path / "actual")
        for path in (tmp_path / "expected").rglob("*.*"):
            assert (
                tmp_path / "actual" / path.relative_to(tmp_path / "expected")
            ).read_bytes() == path.read_bytes()
        assert finished[0].get_instances().ids != () and all(label.is_edited for label in finished[0].labels)


def test_subsets_of_a_dataset_number_their_classes_alike(directory, spaces, tmp_path):
    space = spaces[METHODS[0]]
    annotation = annotate_windmill(directory, space)[0]
    Review.open(load_dataset(directory)).record_edits(annotation.photo, draw_edits(annotation)[0])
    study = Study(directory, space)
    write_masks(study.annotations(study.dataset.test[:1]), tmp_path / "masks")
    assert (tmp_path / "masks" / "classes.txt").read_text().split() == ["aerial", *space.vocabulary]


@pytest.mark.parametrize("method", [METHODS[0], METHODS[-1]], ids=str)
def test_large_photo_is_exported_exactly(directory, spaces, method, tmp_path):
    size, small = (2301, 1003), annotate_windmill(directory, spaces[method])[0]
    photo = replace(small.photo, path=tmp_path / "large.jpg", width=size[0], height=size[1])
    Image.open(small.photo.path).resize(size).save(photo.path)
    annotation = spaces[method].predict_photo(photo, small.regions).annotate(0.1, known_words=True)
    expected, instances = export_words(annotation, tmp_path / "masks"), annotation.get_instances(size)
    edits, masks = draw_edits(annotation)
    expected[instances.index_map == 0] = ""
    for pixels, word in masks:
        expected[pixels] = word
    annotation = annotation.with_edits(edits)
    annotation = annotation.with_edits(delete_instance(annotation, instances.ids[0]))
    for version in (annotation, annotation.with_edits(finish_photo(annotation))):
        assert np.array_equal(export_words(version, tmp_path / "masks"), expected)
    write_coco(annotation, tmp_path / "coco.json")
    document = json.loads((tmp_path / "coco.json").read_text())
    record = document["annotations"][-1]
    assert (document["categories"][record["category_id"] - 1]["name"], record["score"]) == ("aerial", 1)
    expected_rle = coco_mask.encode(np.asfortranarray(expected == "aerial", np.uint8))
    assert record["segmentation"]["counts"] == expected_rle["counts"].decode()


def test_json_and_figure_show_the_edits(directory, spaces, tmp_path):
    annotation = annotate_windmill(directory, spaces[METHODS[-1]])[0]
    size, segment_map = (annotation.photo.width, annotation.photo.height), annotation.regions.segment_map
    annotation = annotation.with_edits(paint_mask(annotation, segment_map(4, size) == 1, "kite"))
    write_json([annotation], tmp_path / "a.json")
    regions = json.loads((tmp_path / "a.json").read_text())["images"][0]["regions"]
    assert regions[1] == {"level": 4, "segment": 1, "word": "kite", "score": 1, "source": "edited"}
    assert "source" not in regions[0]
    _, label_map, words, *_ = make_panels(["fused"], annotation, FigureStyle(), None, None)[0]
    assert words[annotation.vocabulary.index("kite")] == "kite"
    assert np.array_equal(label_map, annotation.fused(size))


def test_prediction_reuses_its_draft_only_if_review_leaves_it_unchanged(directory, spaces):
    prediction = annotate_windmill(directory, spaces[METHODS[-1]]).get_prediction(0)
    annotation = prediction.annotate(0.5, known_words=True)
    edited = prediction.with_photo(annotation.with_edits(draw_edits(annotation)[0]).photo)
    assert edited.annotate(0.5, known_words=True).probability_map is annotation.probability_map
    assert "aerial" in edited.annotate(0.5, known_words=True).get_instances().words
    rejected = prediction.with_photo(replace(prediction.photo, keywords=("water",), rejected=("sky",)))
    assert "sky" in annotation.get_instances().words
    assert "sky" not in rejected.annotate(0.5, known_words=True).get_instances().words


@for_each_method
def test_similar_regions_extend_a_patch_of_sky_and_spare_edits(spaces, method):
    study = Study("demo", spaces[method])
    prediction = study.place(next(photo for photo in study.dataset.photos if photo.path.stem == "camels"))
    width, height = size = prediction.photo.width, prediction.photo.height
    patch = rasterize_stroke(
        [(0.1 * width, 0.06 * height), (0.3 * width, 0.06 * height)], 0.04 * height, size
    )
    similar = find_similar_regions(prediction, patch).to_array(size)
    assert similar[: height // 10].mean() > 0.9 and similar[-height // 3 :].mean() < 0.1
    edited_photo = prediction.annotate(0.5).with_edits([MaskEdit("paint", "kite", patch, "a")]).photo
    remainder = find_similar_regions(prediction.with_photo(edited_photo), patch).to_array(size)
    assert np.array_equal(remainder, similar & ~patch.to_array())
