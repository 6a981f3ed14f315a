"""Segmentation metrics of label maps against ground-truth masks, at every threshold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.inference.photo_prediction import PhotoPrediction
from engine.metrics.segmentation import CELL, Confusion, compute_iou, compute_mean_iou, sum_class_totals
from engine.metrics.threshold_curves import (
    compute_deltas_from_maps,
    compute_deltas_from_scores,
    find_peak_index,
)
from engine.models.predictions import find_nearest_step
from engine.utils.serialization import stored


@stored(
    "region sweep", "thresholds classes vocabulary photos changes", attributes={"photos": "photo_indices"}
)
@dataclass(frozen=True, eq=False)
class RegionSweep:
    """Confusion counts, delta-encoded by threshold. A threshold argument snaps to the nearest swept one."""

    thresholds: np.ndarray  # Shape (threshold_count,), ascending.
    classes: tuple[str, ...]
    vocabulary: tuple[str, ...]
    # Indices into the dataset's photos. The "photo" field of `changes` indexes this array.
    photo_indices: np.ndarray
    changes: np.ndarray  # CELL_DELTA records.

    @cached_property
    def mean_iou(self) -> np.ndarray:
        """The mIoU at each threshold, shape (threshold_count,)."""
        return compute_mean_iou(self._totals)

    def mean_iou_at(self, threshold: float) -> float:
        return float(self.mean_iou[find_nearest_step(self.thresholds, threshold)])

    def find_best_threshold(self) -> float:
        """Find the threshold that maximizes mIoU; the middle one if several tie."""
        return float(self.thresholds[find_peak_index(self.mean_iou)])

    def ious(self, threshold: float) -> dict[str, float]:
        """Return the IoU of each class that occurs in the masks."""
        totals = self._totals[:, find_nearest_step(self.thresholds, threshold)]
        class_results = zip(self.classes, compute_iou(totals).tolist(), totals[0].tolist(), strict=True)
        return {name: iou for name, iou, pixel_count in class_results if pixel_count}

    def confusion(self, threshold: float) -> Confusion:
        confusion = Confusion(self.classes, self.vocabulary)
        changes = self.changes[self.changes["step"] <= find_nearest_step(self.thresholds, threshold)]
        confusion.add_cells(changes[list(CELL.names or ())].astype(CELL), len(self.photo_indices))
        return confusion

    def merge_newer(self, newer: "RegionSweep") -> "RegionSweep":
        """Return a copy with the results of `newer`, whose photos must be a subset of this sweep's."""
        position_by_photo = {
            photo_index: position for position, photo_index in enumerate(self.photo_indices.tolist())
        }
        positions = np.array([position_by_photo[photo_index] for photo_index in newer.photo_indices.tolist()])
        changes = newer.changes.copy()
        changes["photo"] = positions[changes["photo"]]
        kept_changes = self.changes[~np.isin(self.changes["photo"], positions)]
        return replace(self, changes=np.concatenate([kept_changes, changes]))

    @cached_property
    def _totals(self) -> np.ndarray:
        steps = self.changes["step"]
        return sum_class_totals(steps, self.changes, len(self.thresholds), len(self.classes)).cumsum(axis=1)


def compute_photo_deltas(
    confusion: Confusion,
    mask: np.ndarray,
    prediction: PhotoPrediction,
    thresholds: np.ndarray,
    exact_threshold: float,
) -> np.ndarray:
    """Compute one photo's CELL_DELTA records against its `mask`, shape (height, width).

    Without a probability map, each threshold has its own label map. Smoothing all of their contours
    would take ten times as long, so only the map at `exact_threshold` is drawn at full size.
    """
    size = mask.shape[1], mask.shape[0]
    if prediction.probability_map:
        label_map, scores = prediction.probability_map.get_argmax_map(size)
        scores = prediction.word_thresholds.saturate_scores(prediction.vocabulary, label_map, scores)
        return compute_deltas_from_scores(confusion, mask, label_map, scores, thresholds)
    label_maps = [prediction.annotate(threshold).fused() for threshold in thresholds.tolist()]
    full_size_maps = {
        find_nearest_step(thresholds, exact_threshold): prediction.annotate(exact_threshold).fused(size)
    }
    return compute_deltas_from_maps(confusion, mask, label_maps, full_size_maps)
