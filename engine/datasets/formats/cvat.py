"""The "CVAT for images" XML format."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from engine.datasets.formats.documents import read_xml
from engine.datasets.ground_truth import GroundTruthError, GroundTruthSource
from engine.datasets.load_context import LoadContext, PathResolver, find_split_in_name
from engine.datasets.manifest import Manifest, ManifestRow, resolve_manifest_rows
from engine.datasets.mask_files import normalize_class_name
from engine.datasets.shapes import Shape, ShapeAnnotations, make_ellipse_polygon
from engine.types.dataset import Dataset, get_relative_name
from engine.types.vocabulary import BACKGROUND
from engine.utils.errors import RegionlensError

if TYPE_CHECKING:
    from lxml.etree import _Element


def read_cvat(path: Path, context: LoadContext) -> Manifest:
    root = read_xml(path, context.options.encoding)
    if root.tag != "annotations":
        raise RegionlensError(
            f"{path} is not CVAT's XML for images. For PASCAL VOC, open the dataset's folder."
        )
    rows = [
        ManifestRow(
            _get_image_name(image),
            [shape.get("label", "") for shape in image],
            find_split_in_name(image.get("subset", "")),
        )
        for image in root.iterfind("image")
    ]
    manifest = resolve_manifest_rows(
        path, rows, context, "CVAT's XML: keywords are the labels of its tags and shapes."
    )
    manifest.mark_negatives()
    manifest.ground_truth_providers.append(partial(_load_ground_truth, path))
    return manifest


def _get_image_name(image: "_Element") -> str:
    return image.get("name", "")


def _load_ground_truth(path: Path, dataset: Dataset) -> GroundTruthSource | None:
    images = read_xml(path, dataset.origin.options.encoding).findall("image")
    source_name = get_relative_name(dataset.root, path)
    resolver = PathResolver(
        path, list(map(_get_image_name, images)), LoadContext(dataset.root, dataset.origin.options)
    )
    mask_loaders, classes = {}, {BACKGROUND: None}
    try:
        for image in images:
            ordered_elements = sorted(image, key=lambda shape: int(shape.get("z_order", "0")))
            shapes = list(filter(None, map(_parse_shape, ordered_elements)))
            if shapes or not ordered_elements:
                classes |= dict.fromkeys(name for name, _ in shapes if name)
                size = image.get("width"), image.get("height")
                mask_loaders[resolver.resolve_path(_get_image_name(image))] = ShapeAnnotations.from_shapes(
                    source_name, *size, shapes
                )
    except (ValueError, OverflowError) as error:
        raise GroundTruthError(f"a number in {source_name} is missing or damaged ({error}).") from error
    return GroundTruthSource(source_name, classes, mask_loaders) if len(classes) > 1 else None


def _parse_shape(shape: "_Element") -> Shape | None:
    def parse_numbers(*attributes: str) -> list[float]:
        text = ",".join(shape.get(attribute, "") for attribute in attributes)
        return list(map(float, text.replace(";", ",").split(",")))

    name = normalize_class_name(shape.get("label", ""))
    if shape.tag == "polygon":
        return name, [parse_numbers("points")]
    if shape.tag == "ellipse":
        return name, [make_ellipse_polygon(*parse_numbers("cx", "cy", "rx", "ry"))]
    if shape.tag == "mask":
        box = list(map(int, parse_numbers("left", "top", "width", "height")))
        return name, {"counts": list(map(int, parse_numbers("rle"))), "box": box}
    return None
