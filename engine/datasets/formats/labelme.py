"""labelme, and the tools that share its format: a JSON file beside each photo."""

import base64
import io
import math
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from engine.datasets.formats.documents import MAX_ANNOTATION_FILE_BYTES, read_json
from engine.datasets.formats.per_photo_files import (
    assign_splits_by_directory,
    find_photo_by_name,
    get_fixed_ground_truth,
    read_annotation_files,
)
from engine.datasets.ground_truth import GroundTruthSource, MaskLoader
from engine.datasets.load_context import LoadContext
from engine.datasets.manifest import Manifest
from engine.datasets.mask_files import ClassIndexer, check_mask_size, normalize_class_name
from engine.datasets.shapes import Shape, make_ellipse_polygon, make_rectangle_polygon, rasterize_shapes
from engine.io.decoders import open_image_stream, suppress_pillow_warnings
from engine.io.generator_marker import read_file_head
from engine.types.dataset import Photo, SkippedFile
from engine.types.vocabulary import BACKGROUND
from engine.utils.errors import RegionlensError

_OUTLINE_SHAPE_TYPES = (
    "polygon",
    "circle",
    "mask",
)  # A photo that has only boxes, points or lines has no mask.
_FORMAT_MARKERS = (b'"shapes"', b'"flags"', b'"imagePath"', b'"imageData"', b'"imageHeight"', b'"fillColor"')


def read_labelme_directory(context: LoadContext) -> Manifest | None:
    manifest, encoding = Manifest(), context.options.encoding
    files = (file for file in context.scan_files().other_paths if file[-5:].lower() == ".json")
    summaries = read_annotation_files(
        "Reading labelme files", files, partial(_read_summary, encoding), context, manifest
    )
    is_segmentation = any(has_outlines for _, _, has_outlines in summaries.values())
    mask_loaders: dict[str, MaskLoader] = {}
    for file, (image_path, words, has_outlines) in summaries.items():
        directory, _, name = file.rpartition(os.sep)
        image_directory, _, image_name = image_path.replace("\\", "/").rpartition("/")
        declared_directory = os.path.normpath(os.path.join(directory, image_directory))  # noqa: PTH118
        photo = (
            find_photo_by_name(directory, [name[:-5]], context)
            or find_photo_by_name(declared_directory, [image_name, name[:-5]], context)
            or find_photo_by_name(directory, [image_name], context)
            or find_photo_by_name(
                f"{directory.rpartition(os.sep)[0]}{os.sep}images", [name[:-5], image_name], context
            )
        )
        if not photo:
            manifest.skipped.append(
                SkippedFile(Path(file), f"its photo, {PureWindowsPath(image_path).name}, is missing")
            )
            continue
        manifest.keywords.setdefault(photo, []).extend(words)
        if has_outlines or (is_segmentation and not words):
            mask_loaders[photo] = _LabelmeMaskLoader(file, encoding)
    if not manifest.keywords:
        return None
    manifest.mark_negatives()
    manifest.description_lines.append(
        f"Read {len(summaries):,} labelme files: keywords are their labels and ticked flags. "
        "Each names its photo."
    )
    if mask_loaders:
        classes = sorted({word for photo in mask_loaders for word in manifest.keywords[photo]})
        manifest.ground_truth_providers.append(
            partial(
                get_fixed_ground_truth,
                GroundTruthSource("the labelme files", [BACKGROUND, *classes], mask_loaders),
            )
        )
    assign_splits_by_directory(manifest, context.root_directory)
    return manifest


def _read_summary(encoding: str | None, file: Path) -> tuple[str, list[str], bool] | None:
    """Read the photo path, the keywords and whether there are outlines. None if it is not a labelme file."""
    if not any(marker in read_file_head(file).replace(b"\0", b"") for marker in _FORMAT_MARKERS):
        return None
    document = read_json(file, encoding, max_bytes=MAX_ANNOTATION_FILE_BYTES)
    if not isinstance(document, dict) or "shapes" not in document:
        return None
    shapes = document["shapes"] or ()
    labels = [str(shape["label"]) for shape in shapes if shape["label"] is not None]
    labels += [name for name, is_set in (document.get("flags") or {}).items() if is_set]
    words = [name for name in dict.fromkeys(map(normalize_class_name, labels)) if name and name != BACKGROUND]
    has_outlines = any((shape.get("shape_type") or "polygon") in _OUTLINE_SHAPE_TYPES for shape in shapes)
    return str(document.get("imagePath") or ""), words, has_outlines


@dataclass(frozen=True, slots=True)
class _LabelmeMaskLoader:
    """A `MaskLoader` that rasterizes the shapes of a labelme file."""

    file: str
    encoding: str | None

    def __call__(self, photo: Photo, get_class_index: ClassIndexer) -> np.ndarray:
        document = read_json(Path(self.file), self.encoding, max_bytes=MAX_ANNOTATION_FILE_BYTES)
        if document.get("imageWidth") and document.get("imageHeight"):
            check_mask_size(self.file, (document["imageWidth"], document["imageHeight"]), photo)
        shapes = filter(None, map(_parse_shape, document.get("shapes") or ()))
        return rasterize_shapes(shapes, photo, get_class_index, self.file)


def _parse_shape(shape: Any) -> Shape | None:
    name, shape_type = normalize_class_name(str(shape["label"])), shape.get("shape_type") or "polygon"
    coordinates = [float(value) for point in shape["points"] for value in point]
    if shape_type == "circle":
        radius = math.dist(coordinates[:2], coordinates[2:])
        return name, [make_ellipse_polygon(coordinates[0], coordinates[1], radius, radius)]
    if shape_type == "mask":
        return name, _encode_mask_rle(shape["mask"], int(coordinates[0]), int(coordinates[1]))
    if shape_type == "rectangle" and len(coordinates) == 4:
        return name, [make_rectangle_polygon(*coordinates)]
    return (
        (name, [coordinates])
        if shape_type in ("polygon", "rectangle", "rotation", "oriented_rectangle")
        else None
    )


def _encode_mask_rle(encoded_png: str, left: int, top: int) -> dict[str, Any]:
    """Convert a mask shape (a base64 PNG crop at pixel `left`, `top`) to a row-major RLE with a box."""
    try:
        with (
            suppress_pillow_warnings(),
            open_image_stream(io.BytesIO(base64.b64decode(encoded_png))) as image,
        ):
            mask = np.asarray(image.convert("L"))[max(0, -top) :, max(0, -left) :] > 0
    except (OSError, RegionlensError) as error:
        raise ValueError(error) from error
    run_boundaries = np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=False))
    return {
        "counts": np.diff(run_boundaries, prepend=0),
        "box": (max(0, left), max(0, top), *mask.shape[::-1]),
    }
