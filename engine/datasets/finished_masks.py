"""The maps of finished photos, as ground truth."""

from functools import partial

import numpy as np

from engine.datasets.ground_truth import GroundTruth
from engine.datasets.mask_files import ClassIndexer
from engine.types.dataset import Dataset, Photo
from engine.types.mask import SampleGrid
from engine.types.vocabulary import BACKGROUND, VOID, normalize_word


def add_finished_masks(truth: GroundTruth | None, dataset: Dataset) -> GroundTruth | None:
    """Extend `truth` with the finished photos outside the test split. Their maps replace any other mask.

    Existing classes keep their indices. Pixels with no word have the class `background`.
    """
    photos = [photo for photo in dataset.photos if photo.edits.is_finished and photo.split != "test"]
    if not photos:
        return truth
    truth = truth or GroundTruth((), {})
    words = sorted({word for photo in photos for word in photo.edits.words if word in photo.keywords})
    added_classes = {
        normalize_word(word): word for word in (BACKGROUND, *words) if truth.get_class_index(word) == VOID
    }
    mask_loaders = {photo.name: partial(_render_mask, photo) for photo in photos}
    return GroundTruth((*truth.classes, *added_classes.values()), {**truth.mask_loaders, **mask_loaders})


def _render_mask(finished_photo: Photo, photo: Photo, get_class_index: ClassIndexer) -> np.ndarray:
    """Render the edits of `finished_photo`; scoring passes `photo` without them. Left-out words are void."""
    edit_map = finished_photo.edits.render_map(SampleGrid.from_size((photo.width, photo.height)))
    class_indices = [
        get_class_index(word) if word in finished_photo.keywords else VOID for word in edit_map.words
    ]
    return np.array([*class_indices, get_class_index(BACKGROUND)], np.int32)[edit_map.indices]
