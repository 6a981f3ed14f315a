"""Finding and validating a dataset's ground-truth segmentation masks."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine.datasets.mask_files import ClassIndexer, MaskFile, pair_masks_with_photos, read_class_list
from engine.io.directories import CLASS_LIST_NAMES, DirectoryListings
from engine.io.generator_marker import is_generated_image_file
from engine.types.dataset import Dataset, Photo, get_relative_name
from engine.types.vocabulary import BACKGROUND, VOID, count_keywords, normalize_word, rename_classes
from engine.utils.errors import RegionlensError

_MASK_SAMPLE_COUNT = 6  # The number of masks to compare with their photos' keywords.

# Returns one photo's mask, as `GroundTruth.load_mask` does. It must be picklable.
MaskLoader = Callable[[Photo, ClassIndexer], np.ndarray]


class GroundTruthSource(NamedTuple):
    """The ground truth of one annotation file or mask directory."""

    description: str
    classes: Iterable[str | None]
    mask_loaders: Mapping[str, MaskLoader]  # Keyed by the photo's absolute path.


GroundTruthProvider = Callable[[Dataset], GroundTruthSource | None]


class GroundTruthError(RegionlensError):
    """There are masks, but they cannot be matched to the photos or their words."""


@dataclass(frozen=True)
class GroundTruth:
    classes: tuple[str, ...]  # Spelled like the dataset's keywords.
    mask_loaders: Mapping[str, MaskLoader]  # Keyed by photo name.
    renamed_words: Mapping[str, str] = field(default_factory=dict)  # The files still have the former names.

    def load_mask(self, photo: Photo) -> np.ndarray | None:
        """Load class indices or `VOID`: int32, upright (height, width). None if the photo has no mask."""
        mask_loader = self.mask_loaders.get(photo.name)
        return None if mask_loader is None else mask_loader(photo, self._get_file_class_index)

    def get_class_index(self, name: str | None) -> int:
        return self._class_indices.get(normalize_word(name or ""), VOID)

    def _get_file_class_index(self, name: str | None) -> int:
        return self.get_class_index(self.renamed_words.get(normalize_word(name or ""), name))

    @cached_property
    def _class_indices(self) -> dict[str, int]:
        return {normalize_word(name): class_index for class_index, name in enumerate(self.classes)}


def load_ground_truth(dataset: Dataset) -> GroundTruth | None:
    """Load the dataset's masks, polygons or run-length encodings. Log a warning if they are unusable."""
    truth, message = find_ground_truth(dataset)
    if message and not truth:
        logging.getLogger("regionlens").warning(message)
    return truth


def get_class_names(dataset: Dataset) -> tuple[str, ...]:
    """Return the dataset's declared classes in order, even without masks. Empty if it declares none."""
    return rename_classes(_read_class_names(dataset), dataset.renamed_words)


def _read_class_names(dataset: Dataset) -> tuple[str, ...]:
    listings = DirectoryListings()
    for directory in (dataset.root, dataset.root / "masks"):
        if file := listings.find_child(directory, *CLASS_LIST_NAMES):
            with suppress(RegionlensError):  # Without masks, a file of that name may be unrelated.
                return tuple(filter(None, read_class_list(file, dataset.origin.options.encoding).names))
    return dataset.origin.classes


def find_ground_truth(dataset: Dataset) -> tuple[GroundTruth | None, str]:
    """Return the ground truth, and a message that gives its location or the reason it is unusable."""
    try:
        directory_source = _find_masks_directory(dataset)
        truth_sources = (
            [directory_source]
            if directory_source
            else [source for provide in dataset.origin.ground_truth_providers if (source := provide(dataset))]
        )
        return _merge_sources(dataset, truth_sources) if truth_sources else (None, "")
    except GroundTruthError as error:
        return None, f"The ground truth is not used: {error}"


def _merge_sources(dataset: Dataset, truth_sources: list[GroundTruthSource]) -> tuple[GroundTruth, str]:
    source_name = ", ".join(source.description for source in truth_sources)
    loaders_by_path = {
        path: mask_loader for source in truth_sources for path, mask_loader in source.mask_loaders.items()
    }
    mask_loaders = {
        photo.name: mask_loader
        for photo in dataset.photos
        if (mask_loader := loaders_by_path.get(str(photo.path)))
    }
    if not mask_loaders:
        raise GroundTruthError(
            f"none of the masks in {source_name} is named like a photo. The mask of a.jpg is a.png."
        )
    spellings = {normalize_word(word): word for word in count_keywords(dataset.photos)}
    file_names = (name for source in truth_sources for name in source.classes if name)
    names = (dataset.renamed_words.get(normalize_word(name), name) for name in file_names)
    class_names = {normalize_word(name): name for name in names}
    if spellings and spellings.keys().isdisjoint(class_names):
        example_class = next((name for name in class_names.values() if name != BACKGROUND), BACKGROUND)
        raise GroundTruthError(
            f"none of the classes of the masks in {source_name}, such as {example_class!r}, is a keyword."
        )
    classes = tuple(spellings.get(key, name) for key, name in class_names.items())
    truth = GroundTruth(classes, mask_loaders, dataset.renamed_words)
    if _has_keyword_mismatch(truth, dataset):
        raise GroundTruthError(
            f"the masks in {source_name} show none of their photos' keywords. "
            "Check that classes.txt beside them names each mask value, from 0 on."
        )
    return (
        truth,
        f"Ground truth for {len(mask_loaders):,} photos, in {len(class_names):,} classes, "
        f"is in {source_name}.",
    )


def _has_keyword_mismatch(truth: GroundTruth, dataset: Dataset) -> bool:
    """Check whether no sampled mask contains any keyword of its photo.

    This detects a class list in the wrong order, which would otherwise silently score 0.
    """
    photos = [
        photo
        for photo in dataset.photos
        if photo.name in truth.mask_loaders and set(photo.keywords) & set(truth.classes)
    ]
    if len(photos) < _MASK_SAMPLE_COUNT:
        return False
    with suppress(RegionlensError):  # An unreadable mask is reported when it is loaded for scoring.
        for photo in photos[:: len(photos) // _MASK_SAMPLE_COUNT]:
            class_indices = np.unique(truth.mask_loaders[photo.name](photo, truth.get_class_index))
            if any(
                truth.classes[class_index] in photo.keywords
                for class_index in class_indices[class_indices != VOID]
            ):
                return False
        return True
    return False


def _find_masks_directory(dataset: Dataset) -> GroundTruthSource | None:
    """Find the masks in `masks/` beside the manifest, with a class list beside or inside that directory."""
    listings = DirectoryListings()
    directory = listings.find_child(dataset.root, "masks")
    if not directory or not directory.is_dir():
        return None
    class_list_paths = [
        file
        for parent in (dataset.root, directory)
        if (file := listings.find_child(parent, *CLASS_LIST_NAMES))
    ]
    png_paths = [
        file for file in directory.rglob("*") if file.suffix.lower() == ".png" and file.name[0] != "."
    ]
    mask_paths = [file for file in png_paths if not is_generated_image_file(file)]
    if png_paths and not mask_paths and not dataset.origin.ground_truth_providers:
        raise GroundTruthError(
            f"the masks in {directory} are predictions that regionlens wrote. To use a corrected one, "
            "save it without its PNG text metadata."
        )
    photo_paths = {photo.name: str(photo.path) for photo in dataset.photos}
    masks_by_photo = pair_masks_with_photos(
        (name for name in photo_paths if not name.startswith(f"{directory.name}/")), directory, mask_paths
    )
    if (
        not mask_paths
        or not (class_list_paths or masks_by_photo)
        or (dataset.origin.ground_truth_providers and not class_list_paths)
    ):
        return None
    if not class_list_paths:
        raise GroundTruthError(f"no classes.txt beside {directory} names the values in its masks.")
    classes = read_class_list(class_list_paths[0], dataset.origin.options.encoding)
    mask_loaders = {photo_paths[name]: MaskFile(file, classes) for name, file in masks_by_photo.items()}
    return GroundTruthSource(get_relative_name(dataset.root, directory), classes.names, mask_loaders)
