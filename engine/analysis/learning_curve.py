"""The learning curve of a user's masks: held-out IoU against the number of finished photos."""

from dataclasses import dataclass

import numpy as np

from engine.analysis.study import Study
from engine.metrics.segmentation import compute_iou, compute_mean_iou
from engine.models.learned.mask_adapter import DEFAULT_ADAPTER_CONFIG, cross_validate
from engine.utils.errors import Progress, ignore_progress
from engine.utils.threads import limit_to_one_thread
from engine.utils.validation import check_type

_PHOTO_COUNTS = (0, 1, 2, 5, 10, 25, 50, 100, 200, 400)


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """Cross-validated scores on sampled patches. Every point scores the same photos.

    Attributes:
        photo_counts: The number of finished photos learned from, ascending from 0: int, shape (point_count,).
        mean_iou: Over the words in the masks, and the background if they have any: shape (point_count,).
        word_ious: The IoU of each word in the masks: shape (point_count,).
        word_photo_counts: The number of scored photos that show each of those words.
        scored_photo_count: The number of finished photos.
    """

    photo_counts: np.ndarray
    mean_iou: np.ndarray
    word_ious: dict[str, np.ndarray]
    word_photo_counts: dict[str, int]
    scored_photo_count: int


def compute_learning_curve(study: Study, progress: Progress = ignore_progress) -> LearningCurve | None:
    """Score each finished photo with models that learned from growing numbers of the others.

    A dataset's own masks count as finished photos if the space was trained with `use_masks`. Unfinished edits
    take no part. Returns None if fewer than two finished photos have been learned from.

    Args:
        study: The photos and their space, at whose thresholds the maps are scored.
        progress: Called with (stage, done, total).
    """
    check_type("study", study, Study)
    adapter, config = study.taught_space.mask_adapter, DEFAULT_ADAPTER_CONFIG
    complete = tuple(samples for samples in adapter.masked if samples.is_complete) if adapter else ()
    if adapter is None or len(complete) < 2:
        return None
    fold_count = config.held_out_fold_count
    max_count = len(complete) - len(complete[::fold_count])  # Outside the largest fold.
    photo_counts = [*(count for count in _PHOTO_COUNTS if count < max_count), max_count]
    point_totals: list[np.ndarray] = []
    for count in photo_counts:
        progress("Computing the learning curve", len(point_totals), len(photo_counts))
        with limit_to_one_thread():
            vocabulary, totals = cross_validate(
                complete,
                adapter.anchors,
                adapter.anchor_count,
                fold_count,
                study.space.threshold,
                config,
                count,
                study.space.word_thresholds,
            )
        point_totals.append(totals)
    totals = np.stack(point_totals, axis=1)
    word_ious = {
        word: ious
        for word, ious, area in zip(vocabulary, compute_iou(totals).T, totals[0, 0], strict=False)
        if area
    }
    word_photo_counts = {
        word: sum(word in samples.painted_words for samples in complete) for word in word_ious
    }
    return LearningCurve(
        np.array(photo_counts), compute_mean_iou(totals), word_ious, word_photo_counts, len(complete)
    )
