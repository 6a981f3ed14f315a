"""PASCAL VOC, as published and as labelImg, labelme, CVAT and Roboflow write it."""

import os
import re
from functools import cache, partial
from pathlib import Path, PureWindowsPath

from engine.datasets.formats.documents import MAX_ANNOTATION_FILE_BYTES, read_xml
from engine.datasets.formats.per_photo_files import (
    add_masks,
    assign_splits_by_directory,
    exclude_predictions,
    find_photo_by_name,
    read_annotation_files,
)
from engine.datasets.ground_truth import GroundTruthError
from engine.datasets.load_context import SPLIT_ALIASES, LoadContext
from engine.datasets.manifest import Manifest
from engine.datasets.mask_files import ClassList, pair_masks_with_photos, read_class_list
from engine.io.directories import CLASS_LIST_NAMES, split_extension
from engine.io.text_encoding import decode_file_text, read_bytes
from engine.types.dataset import Dataset, SkippedFile, get_relative_name
from engine.types.vocabulary import normalize_word

CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train"),
    "tvmonitor",
)
_PHOTO_DIRECTORIES = ("JPEGImages", "images")
_XML_DIRECTORY = re.compile(r"(?<![a-z])(annotations?|annots|labels|xmls?)(?![a-z])")
_MASK_DIRECTORIES = ("SegmentationClassPNG", "SegmentationClass", "SegmentationClassAug")


def read_voc_directory(context: LoadContext) -> Manifest | None:
    manifest, scan_result = Manifest(), context.scan_files()
    # Skip unrelated XML: a VOC file is beside its photo, or in an annotation directory.
    get_photo_directories = cache(partial(_list_photo_directories, context))
    photo_directories = {
        file: get_photo_directories(file.rpartition(os.sep)[0])
        for file in scan_result.other_paths
        if file[-4:].lower() == ".xml"
    }
    stems = {file: file.rpartition(os.sep)[2][:-4] for file in photo_directories}
    files = [
        file
        for file in photo_directories
        if len(photo_directories[file]) > 1
        or find_photo_by_name(photo_directories[file][0], [stems[file]], context)
    ]
    error_manifest = Manifest()
    summaries = read_annotation_files(
        "Reading VOC files",
        files,
        partial(_read_object_names, context.options.encoding),
        context,
        error_manifest,
    )
    for file, (name, words) in summaries.items():
        # Prefer the XML file's stem: its `filename` element is stale if the photo was renamed.
        photos = (
            find_photo_by_name(photo_directory, [candidate_name], context)
            for candidate_name in (stems[file], name)
            for photo_directory in photo_directories[file]
        )
        if photo := next(filter(None, photos), None):
            manifest.keywords.setdefault(photo, []).extend(words)
        else:
            error_manifest.skipped.append(SkippedFile(Path(file), "its photo is missing"))
    if manifest.keywords:
        manifest.skipped = error_manifest.skipped
        manifest.mark_negatives()
        manifest.description_lines.append(
            f"Read {len(summaries):,} PASCAL VOC files: keywords are their objects' names."
        )
    for root in _find_voc_roots(context):
        _add_voc_root(root, manifest, context)
    assign_splits_by_directory(manifest, context.root_directory)
    return manifest if manifest.keywords or manifest.ground_truth_providers else None


def _list_photo_directories(context: LoadContext, directory: str) -> list[str]:
    """List where the photos of a directory's XML files may be: there, or mirrored under JPEGImages."""
    photo_directories, path = [directory], Path(directory)
    for ancestor in (path, *path.parents):
        # For example, train_xml corresponds to train_images.
        sibling_name, is_xml_directory = _XML_DIRECTORY.subn("images", ancestor.name.lower())
        if ancestor.is_relative_to(context.root_directory) and is_xml_directory:
            sibling = (
                context.listings.find_child(ancestor.parent, *_PHOTO_DIRECTORIES, sibling_name, "data")
                or ancestor.parent
            )
            photo_directories += [str(sibling / path.relative_to(ancestor)), str(sibling)]
    return photo_directories


def _read_object_names(encoding: str | None, file: Path) -> tuple[str, list[str]] | None:
    """Read the photo's file name and the distinct object names. None if it is not a VOC file."""
    root = read_xml(file, encoding, MAX_ANNOTATION_FILE_BYTES)
    if root.tag != "annotation":
        return None
    # Not ".//name": a person's `part`s and the photo's `owner` have names too.
    names = (
        element.findtext("name") for element in root.iterfind("object") if element.findtext("deleted") != "1"
    )
    name = PureWindowsPath((root.findtext("filename") or "").strip()).name
    return name, list(dict.fromkeys(filter(None, names)))


def _find_voc_roots(context: LoadContext) -> list[Path]:
    """Find the VOC root directories (parents of JPEGImages), if they contain more than half of the photos."""
    photos = context.scan_files().photo_paths
    directories = {Path(directory) for directory in {photo.rpartition(os.sep)[0] for photo in photos}}
    photo_directories = {
        ancestor
        for directory in directories
        for ancestor in (directory, *directory.parents)
        if ancestor.name.lower() in ("jpegimages", "images")
    }
    roots = sorted(
        photo_directory.parent
        for photo_directory in photo_directories
        if photo_directory.parent.is_relative_to(context.root_directory)
        and context.listings.find_child(photo_directory.parent, "ImageSets", *_MASK_DIRECTORIES)
    )
    root_prefixes = tuple(f"{root}{os.sep}" for root in roots)
    return roots if 2 * sum(photo.startswith(root_prefixes) for photo in photos) > len(photos) else []


def _add_voc_root(root: Path, manifest: Manifest, context: LoadContext) -> None:
    photo_directory = context.listings.find_child(root, *_PHOTO_DIRECTORIES) or root
    photos = {
        get_relative_name(photo_directory, photo): photo
        for photo in context.scan_files().photo_paths
        if photo.startswith(f"{photo_directory}{os.sep}")
    }
    manifest.description_lines.append(f"Its photos were found in {photo_directory}.")
    for name in _MASK_DIRECTORIES:
        directory = context.listings.find_child(root, name)
        files = (
            [file for file in directory.rglob("[!.]*") if file.suffix.lower() == ".png"] if directory else []
        )
        if directory and (masks := exclude_predictions(files, context)):
            source_name = get_relative_name(context.root_directory, directory)
            masks_by_photo = {
                photos[name]: file for name, file in pair_masks_with_photos(photos, directory, masks).items()
            }
            if not manifest.keywords:
                manifest.description_lines.insert(
                    0, f"Read {source_name} as VOC masks: keywords are the classes in each."
                )
            if classes := _find_class_list(root, manifest, context):
                add_masks(manifest, source_name, masks_by_photo, classes, context)
            else:
                manifest.ground_truth_providers.append(partial(_raise_missing_class_list, source_name))
            break
    _add_splits(root, photos, manifest, context)


def _find_class_list(root: Path, manifest: Manifest, context: LoadContext) -> ClassList | None:
    if file := context.listings.find_child(root, *CLASS_LIST_NAMES):
        return read_class_list(file, context.options.encoding)
    words = {normalize_word(word) for words in manifest.keywords.values() for word in words}
    return ClassList(CLASSES, "PASCAL VOC") if words <= set(CLASSES) else None


def _raise_missing_class_list(source_name: str, dataset: Dataset) -> None:
    raise GroundTruthError(
        "the objects are not VOC's twenty, "
        f"and no classes.txt beside {source_name} names the values in its masks."
    )


def _add_splits(root: Path, photos: dict[str, str], manifest: Manifest, context: LoadContext) -> None:
    """Assign splits from ImageSets. The segmentation lists override the others, since they score masks."""
    image_sets = context.listings.find_child(root, "ImageSets")
    photos_by_stem = {
        normalize_word(key): photo
        for name, photo in photos.items()
        for key in (split_extension(name)[0], name)
    }
    used_lists = []
    for task in ("", "Main", "Segmentation") if image_sets else ():
        directory = context.listings.find_child(image_sets or root, task) if task else image_sets
        for split_name in ("trainval", "train", "val", "valid", "validation", "test") if directory else ():
            if file := context.listings.find_child(directory or root, f"{split_name}.txt"):
                used_lists.append(f"{task}/{file.name}".lstrip("/"))
                for line in decode_file_text(
                    read_bytes(file), file, context.options.encoding
                ).text.splitlines():
                    if photo := photos_by_stem.get(normalize_word(line)):
                        manifest.splits[photo] = SPLIT_ALIASES[split_name]
    if used_lists:
        manifest.description_lines.append(f"Splits are from ImageSets: {', '.join(used_lists)}.")
