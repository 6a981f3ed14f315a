"""One decision on segments of many photos, stored as masks."""

from collections.abc import Mapping, Sequence

import numpy as np

from engine.editing.operations import paint_mask
from engine.editing.review import Review
from engine.inference.annotation import Annotation
from engine.io.fingerprint import get_fingerprints
from engine.regions.extractor import Extractor
from engine.types.dataset import Dataset
from engine.types.edits import MaskEdit
from engine.types.mask import Mask
from engine.utils.errors import PhotoError, Progress, ignore_progress

_MAX_MASK_LENGTH = 1024  # Pixels. Segments are computed at a lower resolution than this.


def record_segment_decisions(
    extractor: Extractor,
    segments_by_photo: Mapping[int, Sequence[tuple[int, int]]],
    word: str,
    is_accepted: bool,
    review: Review,
    dataset: Dataset,
    progress: Progress = ignore_progress,
) -> int:
    """Paint or exclude `word` on the union of each photo's (level, segment) pairs, as one undo step.

    Returns the number of photos changed. One that cannot be read is omitted.
    """
    edits_by_index = {}
    for position, (photo_index, segments) in enumerate(segments_by_photo.items()):
        progress("Tracing segments", position, len(segments_by_photo))
        photo = dataset.photos[photo_index]
        try:
            regions = extractor.regions(photo)
        except PhotoError:
            continue
        scale = min(1, _MAX_MASK_LENGTH / max(photo.width, photo.height))
        size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
        maps = {level: regions.segment_map(level, size) for level in {level for level, _ in segments}}
        mask = Mask.from_array(np.any([maps[level] == segment for level, segment in segments], axis=0))
        if mask.is_empty:
            continue
        edits_by_index[photo_index] = (
            paint_mask(Annotation.from_photo(photo), mask, word)
            if is_accepted
            else [MaskEdit("exclude", word, mask)]
        )
        get_fingerprints([photo], extractor.cache)  # Fills the cache before the review's lock is held.
    with review.together():
        for position, (photo_index, edits) in enumerate(edits_by_index.items()):
            progress("Saving masks", position, len(edits_by_index))
            review.record_edits(dataset.photos[photo_index], edits)
    return len(edits_by_index)
