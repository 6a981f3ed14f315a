"""Shared code for the formats that have one annotation file per photo."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from engine.datasets.ground_truth import GroundTruthSource
from engine.datasets.load_context import LoadContext, parse_split_directory
from engine.datasets.manifest import Manifest
from engine.datasets.mask_files import ClassList, MaskFile
from engine.io.directories import PHOTO_EXTENSIONS, split_extension
from engine.io.generator_marker import is_generated_image_file
from engine.io.metadata_cache import read_files_cached
from engine.types.dataset import Dataset, SkippedFile, get_relative_name
from engine.types.read_options import AmbiguousError
from engine.types.vocabulary import BACKGROUND
from engine.utils.errors import PhotoError, RegionlensError

_CACHE_VERSION = 1


def read_annotation_files(
    stage: str,
    files: Iterable[str],
    read_file: Callable[[Path], Any],
    context: LoadContext,
    manifest: Manifest,
    cache_settings: object = "",
) -> dict[str, Any]:
    """Map each file to `read_file(file)`, cached while the file and `cache_settings` are unchanged.

    An invalid file is added to `manifest.skipped` and affects no other photo. None results are omitted.
    """

    def try_read_file(file: str) -> Any:
        try:
            return read_file(Path(file))
        except AmbiguousError:
            raise
        except RegionlensError as error:
            raise PhotoError(str(error).replace(file, "it").rstrip(".")) from error.__cause__
        except (KeyError, TypeError, AttributeError, ValueError, IndexError) as error:
            raise PhotoError(f"a value is missing or of the wrong type ({error})") from None

    cache_key = f"{_CACHE_VERSION}:{context.options.encoding}:{cache_settings}"
    results = read_files_cached(stage, cache_key, files, try_read_file, context.cache, context.progress, 1)
    manifest.skipped += [
        SkippedFile(Path(file), f"its keywords were not read: {result}")
        for file, result in results.items()
        if isinstance(result, str)
    ]
    return {file: result for file, result in results.items() if not isinstance(result, str | None)}


def find_photo_by_name(directory: str, names: Iterable[str], context: LoadContext) -> str | None:
    """Find the first of `names`, with or without an extension, that is a photo in `directory`."""
    listing = context.listings[directory]
    for name in names:
        if (file := listing.find_entry(name)) and split_extension(file)[1] in PHOTO_EXTENSIONS:
            return f"{directory}{os.sep}{listing.get_primary_name(file)}"
    return None


def assign_splits_by_directory(manifest: Manifest, root_directory: Path) -> None:
    """Assign splits by directory name if there are several splits: `train` alone may be a class."""
    directories = {photo.rpartition(os.sep)[0] for photo in manifest.keywords}
    splits = {
        directory: next(
            filter(None, map(parse_split_directory, get_relative_name(root_directory, directory).split("/"))),
            None,
        )
        for directory in directories
    }
    if len(set(splits.values()) - {None}) > 1:
        for photo in manifest.keywords:
            if split := splits[photo.rpartition(os.sep)[0]]:
                manifest.splits.setdefault(photo, split)


def exclude_predictions(masks: Sequence[Path], context: LoadContext) -> list[Path]:
    """Drop the label maps that regionlens wrote, which are neither ground truth nor a source of keywords."""
    is_prediction = read_annotation_files(
        "Checking masks", map(str, masks), is_generated_image_file, context, Manifest()
    )
    return [mask for mask in masks if not is_prediction.get(str(mask))]


def add_masks(
    manifest: Manifest,
    source_name: str,
    masks_by_photo: dict[str, Path],
    classes: ClassList,
    context: LoadContext,
) -> None:
    """Register masks as ground truth. A photo that `manifest` lacks gets its mask's classes as keywords."""

    def read_mask_classes(file: Path) -> list[int]:
        return np.flatnonzero(
            np.bincount(MaskFile(file, classes).read_class_indices().ravel() + 1)[1:]
        ).tolist()

    unlisted_photos_by_mask = {
        str(file): photo for photo, file in masks_by_photo.items() if photo not in manifest.keywords
    }
    cache_settings = f"{len(classes.names)}:{hash(classes.colors)}"
    for file, class_indices in read_annotation_files(
        "Reading masks", unlisted_photos_by_mask, read_mask_classes, context, manifest, cache_settings
    ).items():
        names = (classes.names[class_index] for class_index in class_indices)
        manifest.keywords[unlisted_photos_by_mask[file]] = [
            name for name in names if name and name != BACKGROUND
        ]
    mask_loaders = {photo: MaskFile(file, classes) for photo, file in masks_by_photo.items()}
    manifest.classes = list(filter(None, classes.names))
    manifest.ground_truth_providers.append(
        partial(get_fixed_ground_truth, GroundTruthSource(source_name, classes.names, mask_loaders))
    )


def get_fixed_ground_truth(source: GroundTruthSource, dataset: Dataset) -> GroundTruthSource:
    return source
