"""Review steps on many photos that report progress, and hold the review's lock only to save.

Finishing has two phases, so that the maps can be inspected before they are stored.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from engine.analysis.study import Study
from engine.editing.operations import finish_photo
from engine.editing.review import Review
from engine.io.fingerprint import get_fingerprints
from engine.types.dataset import Dataset, Photo
from engine.types.edits import PhotoEdits
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError, Progress, ignore_progress

_FINGERPRINT_BATCH_SIZE = 64


class FinishedMap(NamedTuple):
    """A photo's whole label map, not yet stored."""

    photo: Photo  # With the edits that it had when the map was computed.
    edits: PhotoEdits


def compute_finished_map(study: Study, threshold: float, photo: Photo) -> FinishedMap:
    """Compute the map that finishing `photo` stores: the known-words draft, with its edits on top."""
    annotation = study.place(photo).annotate(threshold, known_words=True)
    return FinishedMap(photo, PhotoEdits(tuple(finish_photo(annotation))))


def compute_finished_maps(
    study: Study, threshold: float, photos: Sequence[Photo], progress: Progress = ignore_progress
) -> list[FinishedMap]:
    """Call `compute_finished_map` for each of `photos`, omitting those that cannot be read."""
    if study.refiner:  # Fills the cache on all cores.
        study.annotations(photos, threshold, progress=progress, known_words=True)
    finished_maps = []
    for position, photo in enumerate(photos):
        progress("Tracing maps", position, len(photos))
        with suppress(PhotoError):
            finished_maps.append(compute_finished_map(study, threshold, photo))
    return finished_maps


def record_finished_maps(
    finished_maps: Sequence[FinishedMap],
    review: Review,
    dataset: Dataset,
    progress: Progress = ignore_progress,
) -> int:
    """Store `finished_maps` as one undo step, and return how many were stored.

    A photo of `dataset` that was reviewed after its map was computed is omitted, so that no edit is lost.
    """
    _cache_fingerprints([finished_map.photo for finished_map in finished_maps], dataset, progress)
    with review.together():
        progress("Saving maps", 0, len(finished_maps))
        photos_by_name = {photo.name: photo for photo in review.apply(dataset).photos}
        current_maps = [
            entry for entry in finished_maps if photos_by_name.get(entry.photo.name) == entry.photo
        ]
        for position, (photo, edits) in enumerate(current_maps):
            progress("Saving maps", position, len(current_maps))
            review.record_edits(photo, edits.edits)
    return len(current_maps)


def record_rename(
    old_word: str, new_word: str, review: Review, dataset: Dataset, progress: Progress = ignore_progress
) -> None:
    """Call `review.rename_word`, after the slow preparation for the photos of `dataset`."""
    _cache_fingerprints([photo for photo in dataset.photos if old_word in photo.keywords], dataset, progress)
    with review.together():
        progress("Saving", 0, 0)  # The last point at which a cancellation saves nothing.
        review.rename_word(old_word, new_word)


def _cache_fingerprints(photos: Sequence[Photo], dataset: Dataset, progress: Progress) -> None:
    """Compute the fingerprints that the review file stores with a photo's first decision."""
    for start in range(0, len(photos), _FINGERPRINT_BATCH_SIZE):
        progress("Reading photos", start, len(photos))
        get_fingerprints(photos[start : start + _FINGERPRINT_BATCH_SIZE], dataset.cache or Cache.open())
