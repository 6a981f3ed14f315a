"""Metrics use all of the dataset's own annotations, and neither exported predictions nor test review."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from app import main
from engine import (
    Method,
    RegionlensError,
    Review,
    Study,
    compare,
    evaluate,
    load_dataset,
    train,
    write_coco,
    write_csv,
    write_json,
    write_masks,
)
from engine.analysis.scored_photos import find_negative_photos
from engine.analysis.table_details import compute_approach_details
from engine.datasets.ground_truth import find_ground_truth, load_ground_truth
from tests.datasets.test_layouts import (
    MASK_VALUES,
    RECTANGLE_POLYGON,
    make_coco_document,
    make_labelme_document,
    make_voc_xml,
    write_files,
)
from tests.synthetic_data import COLORS, make_two_color_photo, write_dataset, write_manifest

METHOD = Method("classic", "paper", (4,))


@pytest.fixture(name="annotations", scope="module")
def make_annotations(tmp_path_factory):
    dataset = load_dataset(write_dataset(tmp_path_factory.mktemp("predictions"), 8))
    return Study(dataset, train(dataset, METHOD)).annotations()


def copy_photos(annotations, directory):
    directory.mkdir(parents=True, exist_ok=True)
    for photo in annotations.photos:
        shutil.copy(photo.path, directory)


def assert_unannotated(directory):
    dataset = load_dataset(directory)
    assert len(dataset.photos) == 8
    assert not any(photo.keywords for photo in dataset.photos)
    assert load_ground_truth(dataset) is None


def test_exported_masks_are_not_ground_truth(annotations, tmp_path):
    dataset = load_dataset(write_dataset(tmp_path, 8, test=3))
    write_masks(annotations, tmp_path / "masks")
    assert "are predictions" in find_ground_truth(dataset)[1]
    assert "label_maps" not in evaluate(tmp_path, METHOD)["approaches"]["4-Seg"]


def test_exported_masks_do_not_replace_a_formats_ground_truth(annotations, tmp_path):
    copy_photos(annotations, tmp_path)
    document = make_coco_document("000.png", [RECTANGLE_POLYGON])
    document["images"][0].update(width=72, height=48)
    write_files(tmp_path, {"_annotations.coco.json": document})
    write_masks(annotations, tmp_path / "masks")
    assert load_ground_truth(load_dataset(tmp_path)).classes == ("background", "cat", "sofa")


def test_exported_masks_are_not_voc_or_roboflow_masks(annotations, tmp_path):
    voc, roboflow = tmp_path / "voc", tmp_path / "roboflow"
    copy_photos(annotations, voc / "JPEGImages")
    write_masks(annotations, voc / "SegmentationClass")
    shutil.copy(voc / "SegmentationClass/classes.txt", voc)
    assert_unannotated(voc)
    copy_photos(annotations, roboflow)
    for path in (voc / "SegmentationClass").glob("*.png"):
        shutil.copy(path, roboflow / f"{path.stem}_mask.png")
    rows = (f"{value},{word}" for value, word in enumerate(sorted(COLORS)))
    write_files(roboflow, {"_classes.csv": "\n".join(("Pixel Value,Class", *rows))})
    assert_unannotated(roboflow)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        *((write_coco, name) for name in ("a.json", "_annotations.coco.json", "instances_test.json")),
        *((write_json, name) for name in ("a.json", "labels.json")),
        *((write_csv, name) for name in ("a.csv", "keywords.csv", "metadata.csv", "_annotations.csv")),
    ],
)
def test_exported_documents_are_not_keywords(annotations, tmp_path, write, name):
    copy_photos(annotations, tmp_path)
    write(annotations, path := tmp_path / name)
    assert_unannotated(tmp_path)
    if path.suffix == ".json":
        path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True), encoding="utf-16")
    else:
        path.write_text(path.read_text("utf-8-sig").replace(",", ";"))
    if name != "keywords.csv":  # Under that name, an edited export is refused with the message below.
        assert_unannotated(tmp_path)
    with pytest.raises(RegionlensError, match="results written by regionlens"):
        load_dataset(path)


def compute_test_metrics(dataset, space):
    study = Study(dataset, space)
    return (
        evaluate(dataset, space.method),
        study.curves("test")["4-Seg"].compute_word_table(space.threshold),
        study.region_sweep("test").mean_iou.tolist(),
        compute_approach_details(study, "test"),
        compare(study, study).table(),
    )


@pytest.mark.parametrize("rule", ["paper", "learned"])
def test_no_review_decision_on_a_test_photo_changes_test_metrics(tmp_path, rule):
    write_dataset(tmp_path, 26, test=12, masks=True)
    make_two_color_photo(99)[0].save(tmp_path / "new.png")
    with (tmp_path / "keywords.csv").open("a") as stream:
        stream.write("new.png,,test\n")
    dataset = load_dataset(tmp_path)
    space = train(dataset, Method("classic", rule, (4,)))
    expected, review, photos = compute_test_metrics(dataset, space), Review.open(dataset), dataset.test
    absent_words = [min(set(COLORS) - set(photo.keywords)) for photo in photos]
    review.accept(photos[0], absent_words[0], at=(1, 1))
    review.accept(photos[1], "unseen")
    for word in photos[2].keywords:
        review.reject(photos[2], word)
    review.reject(photos[3], photos[3].keywords[0], at=(1, 1))
    review.no_word(photos[4], (1, 1))
    review.accept(dataset.photos[-1], "red")
    review.mark_fully_keyworded([photos[5], dataset.photos[-1]])
    assert main(["review", str(tmp_path), "--accept", absent_words[6], "--photos", str(photos[6].path)]) == 0
    reviewed = load_dataset(tmp_path)
    assert [photo.keywords for photo in reviewed.test] != [photo.keywords for photo in photos]
    assert compute_test_metrics(reviewed, space) == expected


POLYGON = {"label": "cat", "points": [[1, 1], [4, 1], [4, 3]]}
CVAT_IMAGES = '<image name="a.jpg"><polygon label="cat" points="1,1;4,1;4,3"/></image><image name="b.jpg"/>'
COCO = make_coco_document("a.jpg", [RECTANGLE_POLYGON])
COCO["images"].append({"id": 2, "file_name": "b.jpg"})
MASKS = {"classes.txt": "background\ncat", "keywords.csv": "image,keywords\na.jpg,cat\nb.jpg,\nc.jpg,"}
# In each, a.jpg shows a cat, b.jpg shows nothing, and c.jpg is not annotated.
FORMATS_WITH_MASKS = {
    "YOLO": {"classes.txt": "cat", "a.txt": "0 .1 .1 .9 .1 .9 .9", "b.txt": ""},
    "labelme": {"a.json": make_labelme_document(POLYGON), "b.json": make_labelme_document()},
    "CVAT": {"annotations.xml": f"<annotations>{CVAT_IMAGES}</annotations>"},
    "COCO": {"_annotations.coco.json": COCO},
    "masks": MASKS
    | {"masks/a.png": MASK_VALUES, "masks/b.png": 0 * MASK_VALUES, "masks/c.png": 0 * MASK_VALUES + 255},
    "Roboflow": {
        "_classes.csv": "Pixel Value,Class\n0,background\n1,cat",
        "a_mask.png": MASK_VALUES,
        "b_mask.png": 0 * MASK_VALUES,
    },
    "VOC": {"SegmentationClass/a.png": 8 * MASK_VALUES, "SegmentationClass/b.png": 0 * MASK_VALUES},
}
FORMATS_WITHOUT_MASKS = {
    "YOLO boxes": {"classes.txt": "cat", "a.txt": "0 .5 .5 .2 .2", "b.txt": ""},
    "VOC boxes": {"a.xml": make_voc_xml("cat"), "b.xml": make_voc_xml(photo="b.jpg")},
    "indicator table": {"keywords.csv": "image,cat,dog\na.jpg,1,1\nb.jpg,0,0\nc.jpg,,"},
}


@pytest.mark.parametrize("name", [*FORMATS_WITH_MASKS, *FORMATS_WITHOUT_MASKS])
def test_each_format_tells_negative_photos_from_unannotated_ones(tmp_path, name):
    photos = {"JPEGImages/" * (name == "VOC") + f"{stem}.jpg": None for stem in "abc"}
    dataset = load_dataset(write_files(tmp_path, photos | (FORMATS_WITH_MASKS | FORMATS_WITHOUT_MASKS)[name]))
    truth = load_ground_truth(dataset)
    (negative,) = find_negative_photos(dataset, truth, is_test=False)
    assert negative.path.name == "b.jpg"
    if name in FORMATS_WITH_MASKS:
        assert {truth.classes[value] for value in truth.load_mask(negative).flat} == {"background"}
    else:
        assert truth is None


@pytest.mark.parametrize("split", ["test", ""])
def test_false_positives_on_negative_photos_are_scored(tmp_path, split):
    write_dataset(tmp_path, 30, masks=True)
    (tmp_path / "classes.txt").write_text("\n".join((*COLORS, "background")))
    rows = [
        (f"{seed:03}.png", ";".join(make_two_color_photo(seed)[1]) * (seed < 25), split * (seed >= 20))
        for seed in range(30)
    ]
    write_manifest(tmp_path, [("image", "keywords", "split"), *rows])
    report_before = evaluate(tmp_path, METHOD)
    for name, _, _ in rows[25:]:
        Image.fromarray(np.full((48, 72), len(COLORS), np.uint8)).save(tmp_path / "masks" / name)
    report_after = evaluate(tmp_path, METHOD)
    assert report_after["scored_photos"] == report_before["scored_photos"] + 5
    metrics_before, metrics_after = (
        report["approaches"]["4-Seg"] for report in (report_before, report_after)
    )
    assert metrics_after["label_maps"]["photos"] == report_after["scored_photos"]
    assert metrics_after["label_maps"]["mean_iou"] < metrics_before["label_maps"]["mean_iou"] - 0.1
    assert (
        metrics_after["micro_precision"] < metrics_before["micro_precision"]
        and metrics_after["recall"] == metrics_before["recall"]
    )
    study = Study(tmp_path, train(tmp_path, METHOD))
    sweep = study.region_sweep(split or "validation")
    assert len(sweep.photo_indices) == len(compare(study, study).photos) == report_after["scored_photos"]
    if split:
        threshold = study.space.threshold
        assert sweep.mean_iou_at(threshold) == pytest.approx(metrics_after["label_maps"]["mean_iou"])
        assert (
            study.curves("test")["4-Seg"].get_metrics_at(threshold)["micro_precision"]
            == metrics_after["micro_precision"]
        )
