"""Counts at every threshold, and the choice of a threshold from the resulting curves."""

from collections.abc import Mapping, Sequence

import numpy as np

from engine.metrics.segmentation import CELL, Confusion

# From threshold index "step" upward, a confusion cell's pixel count changes by "pixels".
CELL_DELTA = np.dtype([*CELL.descr, ("step", "<i4")])


def count_per_threshold(
    word_indices: np.ndarray, is_correct: np.ndarray, spans: np.ndarray, word_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Count each word's predictions and true positives: both int32, shape (threshold_count, word_count).

    Args:
        word_indices, is_correct: Shape (prediction_count,).
        spans: Shape (threshold_count, 2): the slice of predictions that holds at each threshold.
    """
    slices = [slice(*span) for span in spans]
    predicted = [np.bincount(word_indices[span], minlength=word_count) for span in slices]
    correct = [np.bincount(word_indices[span][is_correct[span]], minlength=word_count) for span in slices]
    return np.array(predicted, np.int32), np.array(correct, np.int32)


def compute_average_precision(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    """Compute non-interpolated average precision (AP): precision weighted by each decrease in recall.

    Both arrays have shape (threshold_count, word_count), by ascending threshold. Returns shape (word_count,).
    """
    return -(np.diff(recall, axis=0, append=0) * precision).sum(axis=0) + 0.0


def find_peak_index(curve: np.ndarray, is_eligible: np.ndarray | bool = True) -> int:
    """Find the maximum of a non-negative curve among eligible indices; of several, the middle one."""
    curve = np.where(is_eligible, curve, -1)
    peaks = np.flatnonzero(curve == curve.max())
    return int(peaks[len(peaks) // 2])


def find_precision_index(curves: Mapping[str, np.ndarray], min_precision: float) -> int | None:
    """Find the index with most true positives at a micro precision of at least `min_precision`."""
    true_positives = np.where(curves["micro_precision"] >= min_precision, curves["correct_words"], 0)
    return int(true_positives.argmax()) if true_positives.any() else None


def compute_deltas_from_scores(
    confusion: Confusion, mask: np.ndarray, label_map: np.ndarray, scores: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Compute CELL_DELTA records for a map whose pixels are unlabeled once the threshold exceeds their score.

    `mask`, `label_map` and `scores` have shape (height, width). `thresholds` is ascending.
    """
    is_scored = mask >= 0
    true_classes, labels, scores = mask[is_scored], label_map[is_scored], scores[is_scored]
    end_steps = np.searchsorted(thresholds.astype(scores.dtype), scores, side="right") * (scores > 0)
    shape = len(thresholds) + 1, len(confusion.classes), len(confusion.columns)
    codes = np.ravel_multi_index((end_steps, true_classes, confusion.column_of_word[labels]), shape)
    codes, pixel_counts = np.unique(codes, return_counts=True)
    end_steps, true_classes, columns = np.unravel_index(codes, shape)
    terms = (
        (0 * end_steps, true_classes, columns, pixel_counts),
        (end_steps, true_classes, columns, -pixel_counts),
        (end_steps, true_classes, np.full_like(columns, confusion.unlabeled_column), pixel_counts),
    )
    return _sum_deltas(terms, shape)


def compute_deltas_from_maps(
    confusion: Confusion,
    mask: np.ndarray,
    label_maps: Sequence[np.ndarray],
    full_size_maps: Mapping[int, np.ndarray],
) -> np.ndarray:
    """Compute CELL_DELTA records from one label map for each threshold.

    Args:
        mask: Shape (height, width).
        label_maps: All of one shape, which is resampled to the mask's by nearest neighbor.
        full_size_maps: By threshold index, maps of the mask's shape to use instead.
    """
    class_count, map_shape = len(confusion.classes), label_maps[0].shape
    rows, columns = (
        np.arange(1, 2 * mask_length, 2) * map_length // (2 * mask_length)
        for mask_length, map_length in zip(mask.shape, map_shape, strict=True)
    )
    flat_indices = (rows[:, None] * map_shape[1] + columns)[mask >= 0]
    codes, pixel_counts = np.unique(flat_indices * class_count + mask[mask >= 0], return_counts=True)
    flat_indices, true_classes = np.divmod(codes, class_count)
    cells_by_step: list[np.ndarray] = []
    for step, label_map in enumerate(label_maps):
        if step and np.array_equal(label_map, label_maps[step - 1]):
            cells_by_step.append(cells_by_step[-1])
        else:
            cells_by_step.append(
                confusion.count_cells(true_classes, label_map.ravel()[flat_indices], pixel_counts)
            )
    for step, label_map in full_size_maps.items():
        cells_by_step[step] = confusion.count_cells(mask, label_map)
    steps = np.repeat(np.arange(len(label_maps)), list(map(len, cells_by_step)))
    cells = np.concatenate(cells_by_step)
    terms = [
        (steps + offset, cells["true"], cells["column"], sign * cells["pixels"])
        for offset, sign in ((0, 1), (1, -1))
    ]
    return _sum_deltas(terms, (len(label_maps) + 1, class_count, len(confusion.columns)))


def _sum_deltas(terms: Sequence[tuple[np.ndarray, ...]], shape: tuple[int, int, int]) -> np.ndarray:
    """Sum (steps, true classes, columns, pixel counts) by cell. The last step is past every threshold."""
    steps, true_classes, columns, pixel_counts = map(np.concatenate, zip(*terms, strict=True))
    codes, groups = np.unique(
        np.ravel_multi_index((steps, true_classes, columns), shape), return_inverse=True
    )
    deltas = np.zeros(len(codes), CELL_DELTA)
    deltas["step"], deltas["true"], deltas["column"] = np.unravel_index(codes, shape)
    deltas["pixels"] = np.bincount(groups, pixel_counts, len(codes))
    return deltas[(deltas["pixels"] != 0) & (deltas["step"] < shape[0] - 1)]
