"""Keywords read from ground-truth masks, so that a dataset with masks needs no others."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from engine.datasets.ground_truth import GroundTruth, find_ground_truth
from engine.models.method import Method
from engine.regions.descriptors import get_descriptor
from engine.types.dataset import Dataset, Photo
from engine.types.vocabulary import BACKGROUND, count_keywords, normalize_word
from engine.utils.errors import Progress, RegionlensError


def can_learn_from_masks(method: Method) -> bool:
    return bool(method.is_calibrated and get_descriptor(method.descriptor).all_networks)


def has_training_masks(dataset: Dataset, truth: GroundTruth) -> bool:
    return any(photo.split != "test" and photo.name in truth.mask_loaders for photo in dataset.photos)


def require_ground_truth(dataset: Dataset, method: Method) -> GroundTruth:
    """Load the masks for `use_masks`. Raises `RegionlensError` if `method` could learn from none."""
    if not can_learn_from_masks(method):
        raise RegionlensError(
            f"{method} cannot learn from masks. Use the learned rule with the dinov2 or semantic descriptor."
        )
    truth, message = find_ground_truth(dataset)
    if not truth:
        raise RegionlensError(f"There are no masks to learn from. {message}".strip())
    if not has_training_masks(dataset, truth):
        raise RegionlensError("There are no masks to learn from: only test photos have one.")
    return truth


def add_mask_keywords(
    dataset: Dataset, truth: GroundTruth, is_selected: Callable[[Photo], bool], progress: Progress
) -> Dataset:
    """Give each selected photo with a mask that mask's classes as keywords, and mark it fully keyworded.

    Words that are rejected or left out stay so. A finished photo keeps its keywords, since its map is newer.
    """
    photos = list(dataset.photos)
    source_keys = {normalize_word(word) for photo in photos for word in photo.source_keywords}
    left_out_keys = source_keys.difference(map(normalize_word, count_keywords(photos))) | dataset.leave_out
    for index, photo in enumerate(photos):
        progress("Reading masks", index, len(photos))
        if not is_selected(photo) or photo.edits.is_finished or (mask := truth.load_mask(photo)) is None:
            continue
        names = [truth.classes[class_index] for class_index in np.flatnonzero(np.bincount(mask[mask >= 0]))]
        decided_words = (*photo.keywords, *photo.source_keywords, *photo.rejected)
        skipped_keys = {BACKGROUND, *left_out_keys, *map(normalize_word, decided_words)}
        added_words = [name for name in names if normalize_word(name) not in skipped_keys]
        if names:
            photos[index] = replace(photo, keywords=(*photo.keywords, *added_words), is_fully_keyworded=True)
    return replace(dataset, photos=tuple(photos))
