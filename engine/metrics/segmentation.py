"""Semantic segmentation metrics: label maps against ground-truth masks.

A mask holds class indices, negative where void. A label map holds vocabulary indices, -1 where unlabeled.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.metrics.bootstrap import Estimate, draw_bootstrap_weights
from engine.metrics.multilabel import divide_or_zero
from engine.types.vocabulary import BACKGROUND, VOID, normalize_word

CORRECT, INCORRECT = 0, 1  # With VOID, the values of an error map.
# One nonzero entry of one photo's confusion matrix. "column" is an index into `Confusion.columns`.
CELL = np.dtype([("photo", "<i4"), ("true", "<i4"), ("column", "<i4"), ("pixels", "<i4")])


class ConfusionTable(NamedTuple):
    """A row-normalized submatrix of a confusion matrix, for display."""

    names: tuple[str, ...]
    rows: list[int]  # Indices into `names`, of classes that occur in the masks.
    columns: list[int]
    fractions: np.ndarray  # (rows, columns) of each row's pixels.
    is_truncated: bool


class Confusion:
    """Per-photo pixel counts of true class against predicted word. Void pixels are not scored.

    An unlabeled pixel matches the class `background`. Without such a class it is an error.
    """

    def __init__(self, classes: Sequence[str], vocabulary: Sequence[str]) -> None:
        self.classes = tuple(classes)
        self.columns = (*classes, "no word", "another word")
        class_indices = {normalize_word(name): index for index, name in reversed(list(enumerate(classes)))}
        self.unlabeled_column = class_indices.get(BACKGROUND, len(classes))
        word_columns = (class_indices.get(normalize_word(word), len(classes) + 1) for word in vocabulary)
        self.column_of_word = np.array([*word_columns, self.unlabeled_column])  # Index -1 is unlabeled.
        self.photo_count = 0
        self._cells = [np.zeros(0, CELL)]

    def add_photo(self, mask: np.ndarray, label_map: np.ndarray) -> None:
        """Accumulate the next photo. Both arrays have shape (height, width)."""
        self.add_cells(self.count_cells(mask, label_map), 1)

    def add_cells(self, cells: np.ndarray, photo_count: int) -> None:
        """Accumulate the next `photo_count` photos, whose CELL records index them from 0."""
        self._cells.append(cells.copy())
        self._cells[-1]["photo"] += self.photo_count
        self.photo_count += photo_count

    def count_cells(
        self, mask: np.ndarray, label_map: np.ndarray, pixel_counts: np.ndarray | None = None
    ) -> np.ndarray:
        """Count one photo's CELL records. `pixel_counts`, shaped like the other two, weights each entry."""
        is_scored, column_count = mask >= 0, len(self.columns)
        codes = mask[is_scored].astype(np.int64) * column_count + self.column_of_word[label_map[is_scored]]
        counts = np.bincount(codes, None if pixel_counts is None else pixel_counts[is_scored])
        nonzero = np.flatnonzero(counts)
        cells = np.zeros(len(nonzero), CELL)
        (cells["true"], cells["column"]), cells["pixels"] = np.divmod(nonzero, column_count), counts[nonzero]
        return cells

    def compute_error_map(self, mask: np.ndarray, label_map: np.ndarray) -> np.ndarray:
        """Classify each pixel as CORRECT, INCORRECT or VOID: int8, shape (height, width)."""
        return np.where(mask < 0, VOID, mask != self.column_of_word[label_map]).astype(np.int8)

    def matrix(self) -> np.ndarray:
        """Sum the pixel counts of all photos: int64, shape (classes, columns)."""
        cells, shape = np.concatenate(self._cells), (len(self.classes), len(self.columns))
        return _sum_pixels(cells["true"], cells["column"], cells["pixels"], shape)

    def build_table(self, max_classes: int) -> ConfusionTable | None:
        """Select the `max_classes` largest classes, in class order. Return None if no pixel is scored."""
        matrix = self.matrix()
        class_sizes = matrix.sum(axis=1)
        class_count = np.count_nonzero(class_sizes)
        rows = np.sort(np.argsort(-class_sizes, kind="stable")[: min(class_count, max_classes)]).tolist()
        if not rows:
            return None
        extra_columns = [
            column for column in np.flatnonzero(matrix[rows].any(axis=0)).tolist() if column not in rows
        ]
        extra_columns = sorted(extra_columns, key=lambda column: -matrix[rows, column].sum())[
            : max_classes // 6
        ]
        columns = rows + sorted(extra_columns)
        fractions = divide_or_zero(matrix[np.ix_(rows, columns)], class_sizes[rows, None])
        return ConfusionTable(self.columns, rows, columns, fractions, bool(class_count > max_classes))

    def find_photos(self, class_index: int, column: int) -> list[int]:
        """Find the photos that contribute to one matrix entry, in descending order of pixel count."""
        cells = np.concatenate(self._cells)
        cells = cells[(cells["true"] == class_index) & (cells["column"] == column)]
        pixel_counts = np.bincount(cells["photo"], cells["pixels"], self.photo_count)
        return np.argsort(-pixel_counts, kind="stable")[: np.count_nonzero(pixel_counts)].tolist()

    def compute_photo_accuracies(self) -> np.ndarray:
        """Compute each photo's pixel accuracy: shape (photo_count,), NaN where all pixels are void."""
        support, _, intersection = self._sum_per_photo().sum(axis=2)
        return np.where(support > 0, divide_or_zero(intersection, support), np.nan)

    def estimate_mean_iou(self) -> Estimate:
        totals = self._sum_per_photo()
        resamples = compute_mean_iou(draw_bootstrap_weights(self.photo_count) @ totals.astype(float))
        return Estimate(float(compute_mean_iou(totals.sum(axis=1))), resamples)

    def compute_metrics(self) -> dict[str, Any]:
        support, _, intersection = totals = self._sum_per_photo().sum(axis=1)
        present_indices = np.flatnonzero(support)
        accuracies = divide_or_zero(intersection, support)
        ious = compute_iou(totals)
        return {
            "per_class_accuracy": float(accuracies.sum() / max(1, len(present_indices))),
            "per_pixel_accuracy": float(intersection.sum() / max(1, support.sum())),
            "mean_iou": float(compute_mean_iou(totals)),
            "mean_iou_interval": self.estimate_mean_iou().interval if self.photo_count > 1 else None,
            "photos": self.photo_count,
            "classes": {
                self.classes[index]: {"accuracy": float(accuracies[index]), "iou": float(ious[index])}
                for index in present_indices.tolist()
            },
        }

    def _sum_per_photo(self) -> np.ndarray:
        cells = np.concatenate(self._cells)
        return sum_class_totals(cells["photo"], cells, self.photo_count, len(self.classes))


def compute_pixel_accuracy(error_map: np.ndarray) -> float:
    return int((error_map == CORRECT).sum()) / max(1, int((error_map != VOID).sum()))


def sum_class_totals(
    group_indices: np.ndarray, cells: np.ndarray, group_count: int, class_count: int
) -> np.ndarray:
    """Sum true, predicted and intersecting pixels of CELL records: int64, (3, group_count, class_count)."""
    true_classes, column, pixels = cells["true"], cells["column"], cells["pixels"]
    terms = (true_classes, pixels), (column, pixels), (true_classes, pixels * (true_classes == column))
    shape = group_count, class_count + 2
    sums = np.stack([_sum_pixels(group_indices, classes, counts, shape) for classes, counts in terms])
    return np.ascontiguousarray(sums[..., :class_count])


def compute_iou(totals: np.ndarray) -> np.ndarray:
    """Compute each class's intersection over union from `sum_class_totals`, shape (3, ..., class_count)."""
    support, predicted, intersection = totals
    return divide_or_zero(intersection, support + predicted - intersection)


def compute_mean_iou(totals: np.ndarray) -> np.ndarray:
    """Average `compute_iou` over the classes that occur in the masks."""
    return divide_or_zero(compute_iou(totals).sum(axis=-1), (totals[0] > 0).sum(axis=-1))


def _sum_pixels(
    rows: np.ndarray, columns: np.ndarray, pixel_counts: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    sums = np.bincount(rows.astype(np.int64) * shape[1] + columns, pixel_counts, shape[0] * shape[1])
    return sums.astype(np.int64).reshape(shape)
