"""Converting photos and label maps to Qt images and paths. Safe to call outside the GUI thread."""

import struct
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QByteArray, QDataStream, QPointF
from PySide6.QtGui import QImage, QPainterPath

from engine.datasets.ground_truth import GroundTruth
from engine.inference.annotation import UNLABELED
from engine.inference.photo_prediction import PhotoPrediction
from engine.io.images import load_image
from engine.metrics.segmentation import Confusion, compute_pixel_accuracy
from engine.types.dataset import Photo
from engine.utils.arrays import to_pixel_index
from engine.visualization.contours import subsample_labels, trace_contours
from engine.visualization.label_layout import LabelLayout

_MAX_GROUND_TRUTH_SIZE = 400
_PATH_ELEMENT = np.dtype([("is_line", ">i4"), ("point", ">f8", 2)])


class LabelMapOverlay:
    """An integer label map (height, width) with each value's contours, in normalized coordinates (0..1)."""

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = labels
        contours = trace_contours(labels)
        self.paths = {value: build_path(rings) for value, rings in contours.items()}
        self.layout = LabelLayout(labels, contours)
        self._interior_points: dict[int, tuple[float, float]] = {}

    def get_value_at(self, point: QPointF) -> int:
        return int(_get_grid_value(self.labels, point))

    def find_interior_point(self, value: int) -> tuple[float, float]:
        """Return a normalized (x, y) far from the boundary of the region labeled `value`."""
        if value not in self._interior_points:
            self._interior_points[value] = self.layout.compute_positions({value: (0, 0)})[value][:2]
        return self._interior_points[value]


class FusedOverlay(LabelMapOverlay):
    """An overlay whose values are indices into `vocabulary`, or UNLABELED."""

    def __init__(self, labels: np.ndarray, vocabulary: tuple[str, ...]) -> None:
        super().__init__(labels)
        self.vocabulary = vocabulary
        self.words = {value: vocabulary[value] for value in self.paths if value != UNLABELED}

    def get_word_at(self, point: QPointF) -> str | None:
        return self.words.get(self.get_value_at(point))


def _get_grid_value(grid: np.ndarray, point: QPointF) -> np.generic:
    return grid[to_pixel_index(point.x(), point.y(), grid.shape)]


def build_path(rings: Sequence[np.ndarray]) -> QPainterPath:
    """Build a path from `rings` of (x, y) points, each of shape (point_count, 2).

    Deserializing Qt's stream format is many times faster than adding the points one by one.
    """
    elements = np.ones(sum(map(len, rings)), _PATH_ELEMENT)
    elements["point"] = np.concatenate(rings)
    starts = np.cumsum([0, *map(len, rings[:-1])])
    elements["is_line"][starts] = 0
    data = struct.pack(">i", len(elements)) + elements.tobytes() + struct.pack(">ii", starts[-1], 0)
    path = QPainterPath()
    QDataStream(QByteArray(data)) >> path
    return path


def load_qimage(photo: Photo, max_size: int) -> QImage:
    image = load_image(photo.path, max_size)
    pixels = image.tobytes()
    qimage = QImage(pixels, image.width, image.height, 3 * image.width, QImage.Format.Format_RGB888)
    return qimage.convertToFormat(QImage.Format.Format_RGB32)


def build_ground_truth_overlay(truth: GroundTruth, photo: Photo) -> LabelMapOverlay | bool:
    """Build an overlay of the subsampled mask, or return False if the photo has no mask."""
    mask = truth.load_mask(photo)
    if mask is None:
        return False
    stride = -(-max(mask.shape) // _MAX_GROUND_TRUTH_SIZE)
    return LabelMapOverlay(mask[::stride, ::stride])


class ErrorOverlay(LabelMapOverlay):
    """An overlay whose values are CORRECT, INCORRECT and VOID."""

    pixel_accuracy: float


def build_error_overlay(
    truth: GroundTruth, prediction: PhotoPrediction, threshold: float
) -> ErrorOverlay | bool:
    """Build the error map of the fused prediction, or return False if the photo has no mask."""
    mask = truth.load_mask(prediction.photo)
    if mask is None:
        return False
    annotation = prediction.annotate(threshold)
    fused = annotation.fused((mask.shape[1], mask.shape[0]))
    error_map = Confusion(truth.classes, annotation.vocabulary).compute_error_map(mask, fused)
    overlay = ErrorOverlay(subsample_labels(error_map))
    overlay.pixel_accuracy = compute_pixel_accuracy(error_map)
    return overlay
