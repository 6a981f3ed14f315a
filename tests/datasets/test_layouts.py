"""The formats of published datasets and labeling tools, with their splits and ground truth."""

import base64
import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image

from engine.datasets.formats import labelme, voc
from engine.datasets.ground_truth import VOID, find_ground_truth, get_class_names, load_ground_truth
from engine.datasets.load import load_dataset, load_photos
from engine.types.read_options import AmbiguousError
from engine.utils.errors import RegionlensError
from tests.factories import get_keywords, get_skip_reasons, make_xmp, save_photo

PHOTO_SIZE = (6, 4)
RECTANGLE_POLYGON = [1, 1, 4, 1, 4, 3, 1, 3]
EXPECTED_MASK = ["......", ".ccc..", ".ccc..", "......"]
MASK_VALUES = np.array([[letter == "c" for letter in row] for row in EXPECTED_MASK], np.uint8)


def write_files(directory, files):
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            save_photo(path, size=PHOTO_SIZE)
        elif isinstance(content, np.ndarray):
            Image.fromarray(content.astype(np.uint8)).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return directory


def get_rows(dataset):
    assert not dataset.skipped
    return {photo.name: (*sorted(photo.keywords), photo.split) for photo in dataset.photos}


def render_mask(dataset, name=None):
    """Render a photo's mask as rows of class initials, after a pickle round trip."""
    truth = pickle.loads(pickle.dumps(load_ground_truth(pickle.loads(pickle.dumps(dataset)))))
    mask = truth.load_mask(next(photo for photo in dataset.photos if name in (None, photo.name)))
    letters = {VOID: "?"} | {
        class_index: "." if name == "background" else name[0]
        for class_index, name in enumerate(truth.classes)
    }
    return ["".join(map(letters.get, row)) for row in mask.tolist()]


def make_coco_document(file, *segmentations, **extra_fields):
    return {
        "images": [{"id": 1, "file_name": file, "width": PHOTO_SIZE[0], "height": PHOTO_SIZE[1]}],
        "categories": [{"id": 7, "name": "cat"}, {"id": 9, "name": "sofa"}],
        "annotations": [
            {"image_id": 1, "category_id": 7, "segmentation": segmentation, **extra_fields}
            for segmentation in segmentations
        ],
    }


def make_voc_xml(*names, photo="a.jpg"):
    objects = "".join(f"<object><name>{name}</name><part><name>head</name></part></object>" for name in names)
    return f"<annotation><filename>{photo}</filename><owner><name>Ann</name></owner>{objects}</annotation>"


def make_labelme_document(*shapes, **extra_fields):
    return {"version": "5.4.1", "flags": {}, "shapes": list(shapes), "imagePath": "a.jpg", **extra_fields}


def test_coco_keeps_splits_and_skips_those_without_photos(tmp_path):
    files = {
        "annotations/instances_train2017.json": make_coco_document("b.jpg", [RECTANGLE_POLYGON]),
        "annotations/instances_val2017.json": make_coco_document("b.jpg", [RECTANGLE_POLYGON]),
        "annotations/captions_val2017.json": {"images": [], "annotations": [{"caption": "A cat."}]},
        "annotations/panoptic_val2017/b.png": MASK_VALUES,
        "val2017/b.jpg": None,
    }
    dataset = load_dataset(write_files(tmp_path, files))
    assert (get_rows(dataset), render_mask(dataset)) == ({"val2017/b.jpg": ("cat", "val")}, EXPECTED_MASK)
    assert "instances_train2017.json is not used" in str(dataset.origin)
    dataset = load_dataset(write_files(tmp_path, {"train2017/b.jpg": None}))
    assert get_rows(dataset)["train2017/b.jpg"] == ("cat", "train")
    assert get_class_names(dataset) == ("cat", "sofa")


@pytest.mark.parametrize(
    "segmentation", [[RECTANGLE_POLYGON], {"size": [4, 6], "counts": [5, 2, 2, 2, 2, 2, 9]}]
)
def test_coco_draws_small_object_over_large_one(tmp_path, segmentation):
    document = make_coco_document("a.jpg", segmentation, area=6)
    sofa = {"image_id": 1, "category_id": 9, "area": 12, "segmentation": [[0, 2, 6, 2, 6, 4, 0, 4]]}
    document["annotations"].append(sofa)
    dataset = load_dataset(write_files(tmp_path, {"a.jpg": None, "result.json": document}))
    assert render_mask(dataset) == ["......", ".ccc..", "scccss", "ssssss"]


@pytest.mark.filterwarnings("ignore:__array__")
def test_polygon_and_rle_masks_match_pycocotools(tmp_path):
    coco_mask = pytest.importorskip("pycocotools.mask")
    save_photo(tmp_path / "a.jpg", size=(200, 150))
    generator = np.random.default_rng(0)
    for _ in range(5):
        polygon = (generator.random((7, 2)) * (240, 180) - 15).ravel().tolist()
        (rle,) = coco_mask.frPyObjects([polygon], 150, 200)
        for segmentation, tolerance in (([polygon], 0.005), ({**rle, "counts": rle["counts"].decode()}, 0)):
            document = make_coco_document("a.jpg", segmentation)
            document["images"][0] |= {"width": 200, "height": 150}
            dataset = load_dataset(write_files(tmp_path, {"a.json": document}) / "a.json")
            assert (
                np.mean(load_ground_truth(dataset).load_mask(dataset.photos[0]) != coco_mask.decode(rle))
                <= tolerance
            )


@pytest.mark.parametrize(
    "segmentation", [[[1, 2, 3]], [["x"] * 6], {"counts": [10**12]}, {"size": [9, 9], "counts": "0"}]
)
def test_coco_rejects_invalid_segmentation(tmp_path, segmentation):
    dataset = load_dataset(
        write_files(tmp_path, {"a.jpg": None, "coco.json": make_coco_document("a.jpg", segmentation)})
    )
    with pytest.raises(RegionlensError, match=r"outline of a\.jpg in coco\.json is damaged"):
        render_mask(dataset)


def test_coco_boxes_give_no_ground_truth(tmp_path):
    assert find_ground_truth(
        load_dataset(write_files(tmp_path, {"a.jpg": None, "b.json": make_coco_document("a.jpg", [])}))
    ) == (
        None,
        "",
    )


def test_panoptic_unlabeled_pixels_are_void(tmp_path):
    document = make_coco_document("a.jpg")
    segments = [{"id": 5 + 256 * 2, "category_id": 7}]
    document["annotations"] = [{"image_id": 1, "file_name": "a.png", "segments_info": segments}]
    files = {"annotations/panoptic_val2017.json": document, "val2017/a.jpg": None}
    dataset = load_dataset(
        write_files(
            tmp_path, files | {"annotations/panoptic_val2017/a.png": MASK_VALUES[..., None] * [5, 2, 0]}
        )
    )
    assert render_mask(dataset) == [row.replace(".", "?") for row in EXPECTED_MASK]


def test_voc_devkit_gives_keywords_splits_and_masks(tmp_path):
    mask = MASK_VALUES * 8
    mask[0, 0] = 255
    files = {
        **{f"JPEGImages/{name}.jpg": None for name in "abc"},
        **{f"Annotations/{name}.xml": make_voc_xml("cat", "cat", "person") for name in "abc"},
        **dict.fromkeys(("SegmentationClass/a.png", "SegmentationObject/a.png"), mask),
        "ImageSets/Main/trainval.txt": "a\r\nb\r\n",
        "ImageSets/Main/test.txt": "c\n",
        "ImageSets/Main/cat_test.txt": "a -1\n",
        "ImageSets/Segmentation/val.txt": "a\n",
    }
    write_files(tmp_path / "VOCdevkit/VOC2007", files)
    for directory in (tmp_path, tmp_path / "VOCdevkit/VOC2007"):
        dataset = load_dataset(directory)
        assert list(get_rows(dataset).values()) == [
            ("cat", "person", split) for split in ("val", "train", "test")
        ]
        assert render_mask(dataset) == ["?.....", *EXPECTED_MASK[1:]]
    assert load_photos(directory).photos == dataset.photos


SPLIT_FILES_BY_FORMAT = {
    "one-hot": {"_classes.csv": "filename, cat, dog, Unlabeled\na.jpg, 1, 0, 1"},
    "COCO": {"_annotations.coco.json": make_coco_document("a.jpg", [RECTANGLE_POLYGON])},
    "VOC": {"a.xml": make_voc_xml("cat", photo="renamed.jpg")},
    "masks": {"_classes.csv": "Class;Pixel Value\nbackground;0\ncat;1.0\n;", "a_mask.png": MASK_VALUES},
    "Darknet": {"_darknet.labels": "dog\ncat", "a.txt": "1 .5 .5 .1 .1\n"},
    "Hugging Face": {"metadata.jsonl": {"file_name": "a.jpg", "label": "cat"}},
    "FiftyOne": {"labels.json": {"classes": ["cat"], "labels": {"a": 0}}},
    "labelme": {"a.json": make_labelme_document(flags={"cat": True, "dog": False})},
}


@pytest.mark.parametrize("format_name", SPLIT_FILES_BY_FORMAT)
def test_split_directories_load_in_every_format(tmp_path, format_name):
    for split in ("train", "valid", "test"):
        write_files(tmp_path / split, {"a.jpg": None} | SPLIT_FILES_BY_FORMAT[format_name])
    dataset = load_dataset(write_files(tmp_path, {"README.roboflow.txt": "Exported."}))
    assert get_rows(dataset) == {
        "test/a.jpg": ("cat", "test"),
        "train/a.jpg": ("cat", "train"),
        "valid/a.jpg": ("cat", "val"),
    }
    assert (
        render_mask(dataset) == EXPECTED_MASK
        if format_name in ("COCO", "masks")
        else load_ground_truth(dataset) is None
    )


@pytest.mark.parametrize("names", ["['no', 'cat']", "\n  0: no\n  1: cat"])
def test_yolo_polygons_give_masks(tmp_path, names):
    polygon = " ".join(str(value / PHOTO_SIZE[index % 2]) for index, value in enumerate(RECTANGLE_POLYGON))
    files = {"data.yaml": f"nc: 2\nnames: {names}", "labels/train/a.txt": f"1 {polygon}\n"}
    files |= {"images/train/a.jpg": None, "images/val/b.jpg": None, "labels/val/b.txt": "0 .5 .5 .2 .2"}
    dataset = load_dataset(write_files(tmp_path, files))
    assert get_rows(dataset) == {"images/train/a.jpg": ("cat", "train"), "images/val/b.jpg": ("no", "val")}
    assert render_mask(dataset) == EXPECTED_MASK


def encode_mask_png():
    Image.fromarray(np.ones((2, 3), np.uint8)).save(stream := io.BytesIO(), "PNG")
    return base64.b64encode(stream.getvalue()).decode()


@pytest.mark.parametrize(
    "shape",
    [
        {"points": np.reshape(RECTANGLE_POLYGON, (4, 2)).tolist()},
        {"shape_type": "circle", "points": [[2.5, 2], [2.5, 3.3]]},
        {"shape_type": "mask", "points": [[1, 1], [3, 2]], "mask": encode_mask_png()},
    ],
)
def test_labelme_shapes_give_masks(tmp_path, shape):
    ignored = {"label": "__ignore__", "shape_type": "rectangle", "points": [[0, 0], [6, 1]]}
    files = {"photos/a.jpg": None, "a_json/label.png": MASK_VALUES, "a_json/label_names.txt": "cat"}
    files["notes/one.json"] = make_labelme_document(
        {"label": "cat", **shape}, ignored, imagePath="..\\photos\\a.jpg"
    )
    dataset = load_dataset(write_files(tmp_path, files))
    assert (get_rows(dataset), render_mask(dataset)) == (
        {"photos/a.jpg": ("cat", None)},
        ["??????", *EXPECTED_MASK[1:]],
    )


@pytest.mark.parametrize(
    "shape", ['polygon points="1,1;4,1;4,3;1,3"', 'mask rle="0, 6" left="1" top="1" width="3" height="2"']
)
def test_cvat_shapes_give_masks(tmp_path, shape):
    image = f'<image name="a.jpg" subset="Train" width="6" height="4"><{shape} label="cat"/></image>'
    dataset = load_dataset(
        write_files(
            tmp_path, {"images/Train/a.jpg": None, "annotations.xml": f"<annotations>{image}</annotations>"}
        )
    )
    assert (get_rows(dataset), render_mask(dataset)) == (
        {"images/Train/a.jpg": ("cat", "train")},
        EXPECTED_MASK,
    )


CVAT_LIST = "# label:color_rgb:parts:actions\ncat:250,50,83::\nbackground:0,0,0::\n"


@pytest.mark.parametrize(
    ("name", "classes", "mask"),
    [
        ("labels.txt", "__ignore__\n_background_\ncat\n", MASK_VALUES),
        ("class_names.txt", "_background_\ncat", MASK_VALUES),
        ("labelmap.txt", CVAT_LIST, MASK_VALUES[..., None] * [250, 50, 83]),
        ("classes.txt", CVAT_LIST, 1 - MASK_VALUES),
        ("classes.txt", "0 background\n3 cat", MASK_VALUES * 3),
    ],
)
@pytest.mark.parametrize("photo_directory", ["JPEGImages", "pictures"])
def test_class_list_formats_give_same_mask(tmp_path, name, classes, mask, photo_directory):
    files = {f"{photo_directory}/a.jpg": None, name: classes}
    if photo_directory == "JPEGImages":
        files |= {"SegmentationClass/a.png": mask, "SegmentationClassVisualization/a.jpg": None}
    else:
        files |= {"masks/a_mask.png": mask, "keywords.csv": "image,keywords\npictures/a.jpg,cat"}
    dataset = load_dataset(write_files(tmp_path, files))
    assert (get_rows(dataset), render_mask(dataset)) == (
        {f"{photo_directory}/a.jpg": ("cat", None)},
        EXPECTED_MASK,
    )


@pytest.mark.parametrize(
    ("mask_pattern", "classes", "message"),
    [
        ("other{}.png", "background\ncat", "none of the masks in masks is named like a photo"),
        ("{}.png", "background\nKatze", "such as 'Katze', is a keyword"),
        ("{}.png", "background\ndog\ncat", "show none of their photos' keywords"),
    ],
)
def test_mismatched_masks_are_rejected_with_warning(tmp_path, caplog, mask_pattern, classes, message):
    files = {"classes.txt": classes, "keywords.csv": "".join(f"{index}.jpg,cat\n" for index in range(6))}
    files |= {f"{index}.jpg": None for index in range(6)} | {
        f"masks/{mask_pattern.format(index)}": MASK_VALUES for index in range(6)
    }
    assert load_ground_truth(load_dataset(write_files(tmp_path, files))) is None
    assert message in caplog.text


@pytest.mark.parametrize(
    ("reader", "function", "extension", "valid_content", "invalid_content"),
    [
        (voc, "read_xml", "xml", make_voc_xml("cat"), "<annotation><object>"),
        (labelme, "read_json", "json", make_labelme_document(flags={"cat": True}), '{"shapes": [{}]}'),
    ],
)
def test_annotation_files_are_cached_and_fail_independently(
    tmp_path, monkeypatch, reader, function, extension, valid_content, invalid_content
):
    write_files(
        tmp_path,
        {"a.jpg": None, "b.jpg": None, f"a.{extension}": valid_content, f"b.{extension}": invalid_content},
    )
    dataset = load_dataset(tmp_path)
    assert get_keywords(dataset) == {"a.jpg": {"cat"}, "b.jpg": set()}
    assert "keywords were not read" in get_skip_reasons(dataset)[f"b.{extension}"]
    monkeypatch.setattr(reader, function, None)
    assert load_dataset(tmp_path) == dataset


def test_format_detection_ignores_unrelated_files(tmp_path):
    save_photo(tmp_path / "2024/a.jpg", xmp=make_xmp(["sky"]))
    files = {
        "2024/a.xml": "<clip><",
        "2024/a.json": {"title": "a"},
        "2024/a.txt": "A day out.",
        "classes.txt": "x",
    }
    files |= {"metadata.csv": "album,date\nx,y", "labels.json": [1], "old.csv": "image,tags\n2024/a.jpg,sea"}
    dataset = load_dataset(write_files(tmp_path, files))
    assert get_rows(dataset) == {"2024/a.jpg": ("sky", None)}
    assert "--keywords-from old.csv" in str(dataset.origin)
    assert get_keywords(load_dataset(tmp_path, keywords_from="old.csv")) == {"2024/a.jpg": {"sea"}}


def test_multiple_tables_are_splits_or_ambiguous(tmp_path):
    files = {"a.jpg": None, "b.jpg": None, "train.csv": "a.jpg,cat", "test.csv": "b.jpg,dog"}
    assert get_rows(load_dataset(write_files(tmp_path, files))) == {
        "a.jpg": ("cat", "train"),
        "b.jpg": ("dog", "test"),
    }
    with pytest.raises(AmbiguousError, match=r"--keywords-from more\.csv +sea"):
        load_dataset(write_files(tmp_path, {"more.csv": "a.jpg,sea"}))
    assert not load_dataset(tmp_path, keywords_from="photos").training


def test_invalid_manifest_is_reported_when_directory_has_no_keywords(tmp_path):
    files = {"a.jpg": None, "result.json": '{"images": [,]}', "old.csv": "gone.jpg,sky", "bills.csv": "a,b"}
    reasons = get_skip_reasons(load_dataset(write_files(tmp_path, files)))
    assert {name: reason[:17] for name, reason in reasons.items()} == {
        "result.json": "it is not valid J",
        "old.csv": "None of the photo",
    }


def test_captions_are_suggested_but_not_loaded(tmp_path):
    dataset = load_dataset(
        write_files(tmp_path, {"a.jpg": None, "metadata.csv": "file_name,text\na.jpg,A fine day"})
    )
    assert (dataset.training, [choice.value for choice in dataset.origin.alternatives]) == (
        [],
        ["metadata.csv"],
    )


def test_class_directories_are_suggested_and_train_may_be_class(tmp_path):
    write_files(
        tmp_path,
        dict.fromkeys(("vehicles/train/a.jpg", "vehicles/boat/a.jpg", "heron/images/a.jpg", "a.jpg")),
    )
    dataset = load_dataset(tmp_path)
    assert not dataset.training
    assert "boat, heron, train (--keywords-from folders)" in str(dataset.origin)
    rows = get_rows(load_dataset(tmp_path, keywords_from="folders"))
    assert list(rows.values()) == [(None,), ("heron", None), ("boat", None), ("train", None)]


def test_class_directories_within_splits_are_ambiguous(tmp_path):
    write_files(
        tmp_path, dict.fromkeys(("train/train/a.jpg", "train/boat/a.jpg", "test/boat/a.jpg", "test/b.jpg"))
    )
    with pytest.raises(AmbiguousError, match="--keywords-from folders"):
        load_dataset(tmp_path)
    rows = get_rows(load_dataset(tmp_path, keywords_from="folders"))
    assert list(rows.values()) == [("test",), ("boat", "test"), ("boat", "train"), ("train", "train")]


def test_class_directories_accept_prefixed_splits_and_ignore_unlabeled(tmp_path):
    for name in ("seg_train/sea/a.jpg", "seg_train/unlabeled/b.jpg", "seg_test/train station/c.jpg"):
        save_photo(tmp_path / name)
    photos = load_dataset(tmp_path, keywords_from="folders").photos
    assert [(photo.keywords, photo.split) for photo in photos] == [
        (("train station",), "test"),
        (("sea",), "train"),
        ((), "train"),
    ]


@pytest.mark.parametrize(
    ("photo_directory", "annotation_directory", "split"),
    [("train_images", "train_annotations", None), ("JPEGImages", "annotations", "test")],
)
def test_voc_accepts_nonstandard_directory_names(tmp_path, photo_directory, annotation_directory, split):
    save_photo(tmp_path / photo_directory / "a.jpg"), save_photo(tmp_path / "annotations/trimaps/a.png")
    (tmp_path / annotation_directory).mkdir(exist_ok=True), (tmp_path / "ImageSets").mkdir()
    (tmp_path / annotation_directory / "a.xml").write_text(
        "<annotation><object><name>cat</name></object></annotation>"
    )
    (tmp_path / "ImageSets/test.txt").write_text("a")
    assert [(photo.keywords, photo.split) for photo in load_dataset(tmp_path).photos] == [(("cat",), split)]
