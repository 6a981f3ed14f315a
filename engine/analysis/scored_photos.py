"""Which photos a split is scored on, and with which keywords."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from engine.datasets.ground_truth import GroundTruth
from engine.types.dataset import Dataset, Photo
from engine.types.edits import PhotoEdits
from engine.types.vocabulary import BACKGROUND, VOID, normalize_word
from engine.utils.errors import RegionlensError


def get_content_sort_key(photo: Photo) -> tuple[str, str]:
    """Return a sort key that makes bootstrap intervals independent of the order of files."""
    return photo.digest, photo.name


def revert_test_review(dataset: Dataset) -> Dataset:
    """Return `dataset` with no review decision on any test photo; the same object if there was none.

    Decisions follow the model's suggestions, so they would bias the test metrics. So would excluding the
    reviewed photos, since people correct the worst ones.
    """
    photos = tuple(
        _revert_review(photo, dataset.renamed_words) if photo.split == "test" else photo
        for photo in dataset.photos
    )
    return dataset if photos == dataset.photos else replace(dataset, photos=photos)


def find_negative_photos(dataset: Dataset, truth: GroundTruth | None, *, is_test: bool) -> list[Photo]:
    """Find the photos, in or outside the test split, whose annotations state that they show no word.

    They are returned marked as fully keyworded. A photo that merely has no keywords is not among them.
    """
    return [
        replace(photo, is_fully_keyworded=True)
        for photo in dataset.photos
        if (photo.split == "test") == is_test
        and not (photo.keywords or photo.source_keywords)
        and (
            photo.is_fully_keyworded
            or str(photo.path) in dataset.origin.negatives
            or _has_empty_mask(photo, truth)
        )
    ]


def _has_empty_mask(photo: Photo, truth: GroundTruth | None) -> bool:
    with suppress(RegionlensError):  # An unreadable mask states nothing.
        if truth and (mask := truth.load_mask(photo)) is not None:
            return np.unique(mask[mask != VOID]).tolist() == [truth.get_class_index(BACKGROUND)]
    return False


def _revert_review(photo: Photo, renamed_words: Mapping[str, str]) -> Photo:
    if not (photo.accepted or photo.rejected or photo.edits or photo.is_fully_keyworded):
        return photo
    # A keyword that was read but is now in neither list is left out of the vocabulary, and stays so.
    spellings = {normalize_word(word): word for word in photo.keywords + photo.rejected}
    # A renaming is no decision on this photo, so its keywords keep their new names.
    spellings |= {
        key: spellings[normalize_word(name)]
        for key, name in renamed_words.items()
        if normalize_word(name) in spellings
    }
    return replace(
        photo,
        keywords=tuple(
            dict.fromkeys(
                spellings[key] for key in map(normalize_word, photo.source_keywords) if key in spellings
            )
        ),
        accepted=(),
        rejected=tuple(renamed_words.get(normalize_word(word), word) for word in photo.manifest_rejected),
        edits=PhotoEdits(),
        keywords_from_masks=(),
        rejected_before_masks=(),
        is_fully_keyworded=False,
    )
