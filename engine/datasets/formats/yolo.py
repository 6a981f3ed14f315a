"""The YOLO format, Roboflow's default export: one text file per photo, and a list of class names."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from engine.datasets.formats.documents import MAX_ANNOTATION_FILE_BYTES
from engine.datasets.formats.per_photo_files import (
    assign_splits_by_directory,
    get_fixed_ground_truth,
    read_annotation_files,
)
from engine.datasets.ground_truth import GroundTruthSource, MaskLoader
from engine.datasets.load_context import LoadContext
from engine.datasets.manifest import Manifest
from engine.datasets.mask_files import ClassIndexer
from engine.datasets.shapes import rasterize_shapes
from engine.io.directories import split_extension
from engine.io.text_encoding import decode_file_text, read_bytes
from engine.types.dataset import Photo, SkippedFile, get_relative_name
from engine.types.vocabulary import BACKGROUND
from engine.utils.errors import RegionlensError

_CLASS_LIST_NAMES = ("data.yaml", "dataset.yaml", "data.yml", "obj.names", "_darknet.labels", "classes.txt")
_MAX_LIST_BYTES = 2**20
_MAX_BOX_FIELD_COUNT = 6  # Class, box and score. A longer line is a polygon, or a box with pose keypoints.


def read_yolo_directory(context: LoadContext) -> Manifest | None:
    scan_result = context.scan_files()
    text_paths = {file for file in scan_result.other_paths if file.endswith(".txt")}
    class_list_paths = [
        file for file in scan_result.other_paths if file.rpartition(os.sep)[2].lower() in _CLASS_LIST_NAMES
    ]
    photos_by_label_file = (
        {file: photo for photo in scan_result.photo_paths if (file := _find_label_file(photo, text_paths))}
        if class_list_paths
        else {}
    )
    if not photos_by_label_file:
        return None
    class_list_path = Path(
        min(class_list_paths, key=lambda file: (_CLASS_LIST_NAMES.index(Path(file).name.lower()), len(file)))
    )
    manifest = Manifest()
    summaries = read_annotation_files(
        "Reading YOLO files", photos_by_label_file, _read_summary, context, manifest
    )
    if not any(class_indices for class_indices, _ in summaries.values()):
        return None
    names, has_poses = _read_class_names(class_list_path, context.options.encoding)
    is_segmentation = not has_poses and any(has_outlines for _, has_outlines in summaries.values())
    mask_loaders: dict[str, MaskLoader] = {}
    for file, (class_indices, has_outlines) in summaries.items():
        if unknown_indices := set(class_indices) - names.keys():
            manifest.skipped.append(
                SkippedFile(Path(file), f"class {min(unknown_indices)} is not in {class_list_path.name}")
            )
            continue
        manifest.keywords[photos_by_label_file[file]] = [names[class_index] for class_index in class_indices]
        if is_segmentation and (has_outlines or not class_indices):
            mask_loaders[photos_by_label_file[file]] = _YoloMaskLoader(file, names)
    manifest.mark_negatives()
    source_name = get_relative_name(context.root_directory, class_list_path)
    manifest.description_lines.append(
        f"Read {len(summaries):,} YOLO files: keywords are their classes, named by {source_name}."
    )
    manifest.classes = list(names.values())
    if mask_loaders:
        manifest.ground_truth_providers.append(
            partial(
                get_fixed_ground_truth,
                GroundTruthSource("the YOLO files", [BACKGROUND, *names.values()], mask_loaders),
            )
        )
    assign_splits_by_directory(manifest, context.root_directory)
    return manifest


def _find_label_file(photo: str, text_paths: set[str]) -> str | None:
    sibling_path = f"{split_extension(photo)[0]}.txt"
    labels_path = f"{os.sep}labels{os.sep}".join(sibling_path.rsplit(f"{os.sep}images{os.sep}", 1))
    return labels_path if labels_path in text_paths else sibling_path if sibling_path in text_paths else None


def _read_class_names(path: Path, encoding: str | None) -> tuple[dict[int, str], bool]:
    """Read the class names by index, and whether the label files contain poses."""
    text = decode_file_text(read_bytes(path, _MAX_LIST_BYTES), path, encoding).text
    if not path.suffix.lower().startswith(".y"):
        return dict(enumerate(line.strip() for line in text.rstrip().splitlines())), False
    import yaml

    try:
        settings = yaml.load(text, yaml.BaseLoader)  # All strings, so that a class `no` is not False.
        names = settings["names"]
        if isinstance(names, str):
            raise ValueError(names)
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(class_index): name.strip() for class_index, name in pairs}, "kpt_shape" in settings
    except (yaml.YAMLError, RecursionError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise RegionlensError(f"{path} should list the classes under `names`, but cannot be read.") from error


def _read_label_lines(file: Path) -> list[list[float]]:
    text = decode_file_text(read_bytes(file, MAX_ANNOTATION_FILE_BYTES), file, "utf-8").text
    return [list(map(float, line.split())) for line in text.splitlines() if line.strip()]


def _read_summary(file: Path) -> tuple[list[int], bool]:
    """Read the distinct class indices, and whether every line is a polygon."""
    lines = _read_label_lines(file)
    if any(len(line) < 5 or not line[0].is_integer() for line in lines):
        raise RegionlensError("a line is not a class followed by a box or a polygon")
    has_outlines = bool(lines) and all(len(line) > _MAX_BOX_FIELD_COUNT and len(line) % 2 for line in lines)
    return list(dict.fromkeys(int(line[0]) for line in lines)), has_outlines


@dataclass(frozen=True, slots=True)
class _YoloMaskLoader:
    """A `MaskLoader` for polygons whose coordinates are normalized to 0..1."""

    file: str
    names: dict[int, str]

    def __call__(self, photo: Photo, get_class_index: ClassIndexer) -> np.ndarray:
        size = (photo.width, photo.height)
        shapes = (
            (self.names[int(line[0])], [(np.reshape(line[1:], (-1, 2)) * size).ravel().tolist()])
            for line in _read_label_lines(Path(self.file))
        )
        return rasterize_shapes(shapes, photo, get_class_index, self.file)
