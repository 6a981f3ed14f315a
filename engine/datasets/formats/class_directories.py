"""The format with one directory per class."""

import os
from collections import defaultdict

from engine.datasets.load_context import LoadContext, find_split_in_name, parse_split_directory
from engine.datasets.manifest import Manifest
from engine.types.dataset import get_relative_name

_NON_CLASS_DIRECTORIES = ("images", "photos", "data", "jpegimages", "unlabeled", "unlabelled", "_unlabeled")


def read_class_directories(context: LoadContext) -> Manifest:
    """Use each photo's innermost class directory as its keyword. `train`, `val` and `test` are splits."""
    photos_by_directory = defaultdict(list)
    for photo in context.scan_files().photo_paths:
        photos_by_directory[photo.rpartition(os.sep)[0]].append(photo)
    root_path = str(context.root_directory).rstrip(os.sep)
    parts_by_directory = {
        directory: get_relative_name(context.root_directory, directory).split("/")
        for directory in photos_by_directory
        if directory != root_path
    }
    # The split level has several splits, or only splits: beside `boat` and `car`, `train` is a class.
    splits_by_depth: dict[int, dict[str, str | None]] = defaultdict(dict)
    for names in parts_by_directory.values():
        for depth, name in enumerate(names):
            splits_by_depth[depth][name] = parse_split_directory(name)
    max_depth = max(splits_by_depth, default=0)
    for depth in range(max_depth):  # Such as `seg_train` beside `seg_test`.
        if {"train"} < set(map(find_split_in_name, splits_by_depth[depth])) - {None}:
            splits_by_depth[depth] = {name: find_split_in_name(name) for name in splits_by_depth[depth]}
    split_depth = next(
        (
            depth
            for depth, splits in sorted(splits_by_depth.items())
            if len({*splits.values()} - {None}) > 1 or (all(splits.values()) and depth < max_depth)
        ),
        -1,
    )
    manifest = Manifest(
        description_lines=[f"Keywords are the names of the folders in {context.root_directory}."]
    )
    for directory, names in parts_by_directory.items():
        split = splits_by_depth[split_depth][names[split_depth]] if 0 <= split_depth < len(names) else None
        classes = [
            name
            for depth, name in enumerate(names)
            if not (split and depth == split_depth) and name.lower() not in _NON_CLASS_DIRECTORIES
        ]
        # Skip files without an extension: only their content would distinguish a photo from a README.
        for photo in (photo for photo in photos_by_directory[directory] if os.path.splitext(photo)[1]):  # noqa: PTH122
            if classes or split:
                manifest.keywords[photo] = classes[-1:]
            if split:
                manifest.splits[photo] = split
    return manifest
