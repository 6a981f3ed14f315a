"""COCO JSON: instances, stuff or panoptic."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from engine.datasets.formats.documents import read_json
from engine.datasets.ground_truth import GroundTruthError, GroundTruthSource, MaskLoader
from engine.datasets.load_context import LoadContext, PathResolver
from engine.datasets.manifest import Manifest, create_path_resolver, resolve_manifest_rows
from engine.datasets.mask_files import (
    BACKGROUND,
    VOID,
    ClassIndexer,
    check_mask_size,
    normalize_class_name,
    pack_rgb,
)
from engine.datasets.shapes import ShapeAnnotations
from engine.io.images import open_photo
from engine.types.dataset import Dataset, Photo, get_relative_name
from engine.utils.errors import PhotoError, RegionlensError


def strip_segmentation(item: dict[str, Any]) -> Any:
    """Reduce an annotation to its ids, as a JSON object hook. Segmentations are 90% of a file's memory."""
    if "category_id" in item and "image_id" in item and "file_name" not in item:
        return {"image_id": item["image_id"], "category_id": item["category_id"]}
    return item


def read_coco(path: Path, document: Any, context: LoadContext) -> Manifest:
    """Read categories as keywords, without `ManifestRow`s: 100,000 of them cost more than the parsing."""
    images, category_names = document["images"], _get_category_names(document)
    file_names = list(map(_get_file_name, images))
    image_ids = [str(image["id"]) for image in images]
    if len(set(image_ids)) < len(image_ids) and len(set(zip(image_ids, file_names, strict=True))) > len(
        set(image_ids)
    ):
        raise RegionlensError(
            f"{path} gives one id to two photos, so their annotations cannot be told apart."
        )
    resolver = create_path_resolver(path, file_names, context)
    manifest = resolve_manifest_rows(path, (), context, "COCO JSON: keywords are the categories.", resolver)
    keywords_by_image = {
        image_id: manifest.keywords.setdefault(resolver.resolve_path(file_name), [])
        for image_id, file_name in zip(image_ids, file_names, strict=True)
        if file_name
    }
    for annotation in document.get("annotations") or ():
        keywords = keywords_by_image.get(str(annotation["image_id"]), [])
        for segment in annotation.get("segments_info", (annotation,)):
            if (name := category_names.get(category_id := str(segment["category_id"]))) is None:
                raise RegionlensError(
                    f"{path}: an annotation has category {category_id}, which is not in `categories`."
                )
            keywords.append(name)
    manifest.mark_negatives()
    manifest.classes = list(filter(None, map(normalize_class_name, category_names.values())))
    manifest.ground_truth_providers.append(partial(_load_ground_truth, path))
    return manifest


def _get_category_names(document: Any) -> dict[str, str]:
    return {
        str(category["id"]): str(category["name"] if category["name"] is not None else "")
        for category in document.get("categories") or ()
    }


def _get_file_name(image: dict[str, Any]) -> str:
    if "file_name" not in image and "coco_url" in image:  # As in LVIS.
        return "/".join(image["coco_url"].split("/")[-2:])
    return image["file_name"].strip()


def _load_ground_truth(path: Path, dataset: Dataset) -> GroundTruthSource | None:
    document = read_json(path, dataset.origin.options.encoding)
    source_name = get_relative_name(dataset.root, path)
    try:
        category_names = {
            key: normalize_class_name(name) for key, name in _get_category_names(document).items()
        }
        annotations_by_image = defaultdict(list)
        for annotation in document.get("annotations") or ():
            annotations_by_image[str(annotation["image_id"])].append(annotation)
        annotations = [annotation for group in annotations_by_image.values() for annotation in group]
        is_panoptic = any("segments_info" in annotation for annotation in annotations)
        if not is_panoptic and not any(annotation.get("segmentation") for annotation in annotations):
            return None  # Bounding boxes are not segmentation ground truth.
        if is_panoptic and not path.with_suffix("").is_dir():
            raise GroundTruthError(
                f"the masks of {source_name} should be in the folder {path.with_suffix('')}."
            )
        file_names = list(map(_get_file_name, document["images"]))
        resolver = PathResolver(path, file_names, LoadContext(dataset.root, dataset.origin.options))
        mask_loaders = {}
        for file_name, image in zip(file_names, document["images"], strict=True):
            image_annotations = annotations_by_image[str(image["id"])]
            if (
                mask_loader := _create_panoptic_loader(path, image_annotations, category_names)
                if is_panoptic
                else _create_shape_loader(source_name, image, image_annotations, category_names)
            ):
                mask_loaders[resolver.resolve_path(file_name)] = mask_loader
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise GroundTruthError(
            f"a value in {source_name} is missing or of the wrong type ({error})."
        ) from error
    return (
        GroundTruthSource(
            source_name, [*([] if is_panoptic else [BACKGROUND]), *category_names.values()], mask_loaders
        )
        if mask_loaders
        else None
    )


def _create_shape_loader(
    source_name: str, image: Any, image_annotations: list[Any], category_names: dict[str, str | None]
) -> MaskLoader | None:
    if not all(annotation.get("segmentation") for annotation in image_annotations):
        return None
    # COCO has no z-order, so draw large objects first: a cup must cover its table.
    image_annotations = sorted(image_annotations, key=lambda annotation: -float(annotation.get("area") or 0))
    shapes = [
        (category_names[str(annotation["category_id"])], annotation["segmentation"])
        for annotation in image_annotations
    ]
    return ShapeAnnotations.from_shapes(source_name, image.get("width"), image.get("height"), shapes)


def _create_panoptic_loader(
    path: Path, image_annotations: list[Any], category_names: dict[str, str | None]
) -> MaskLoader | None:
    if not image_annotations:
        return None
    segments = {
        int(segment["id"]): category_names[str(segment["category_id"])]
        for segment in image_annotations[0]["segments_info"]
    }
    return _PanopticMaskLoader(path.with_suffix("") / image_annotations[0]["file_name"], segments)


@dataclass(frozen=True, slots=True)
class _PanopticMaskLoader:
    """A `MaskLoader` for a panoptic PNG."""

    path: Path
    segments: dict[int, str | None]  # Class name by segment id. A pixel's id is red + 256 green + 65536 blue.

    def __call__(self, photo: Photo, get_class_index: ClassIndexer) -> np.ndarray:
        try:
            with open_photo(self.path) as (image, _):
                segment_ids = pack_rgb(np.asarray(image.convert("RGB"))[..., ::-1])
        except PhotoError as error:
            raise RegionlensError(f"Cannot use the mask {self.path}: {error}.") from error
        check_mask_size(self.path, (segment_ids.shape[1], segment_ids.shape[0]), photo)
        mask = np.full(segment_ids.shape, VOID, np.int32)
        for segment_id, name in self.segments.items():
            mask[segment_ids == segment_id] = get_class_index(name)
        return mask
