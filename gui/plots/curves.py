"""The data and pens of a plot of metrics against the threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPen

from engine.models.predictions import find_nearest_step
from engine.visualization.colors import get_approach_style


@dataclass(frozen=True, eq=False)
class Curve:
    """`thresholds` (ascending) and `values` are float arrays of shape (step_count,)."""

    name: str
    thresholds: np.ndarray
    values: np.ndarray

    def get_value(self, threshold: float) -> float:
        """Return the value at the step nearest to `threshold`."""
        return float(self.values[find_nearest_step(self.thresholds, threshold)])


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurve:
    """Float arrays of shape (step_count,), by ascending threshold. Precision is NaN without predictions."""

    thresholds: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


def format_score(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


@dataclass(frozen=True)
class CurveSet:
    curves: Sequence[Curve]
    y_axis_title: str
    title: str = ""
    subtitle: str = ""
    saved_threshold: float | None = None  # Drawn as a dotted line.
    format_value: Callable[[float], str] = format_score


def create_curve_pen(curve_index: int) -> QPen:
    style = get_approach_style(curve_index)
    pen = QPen(QColor(style.color), 2.0 if curve_index == 0 else 1.3)
    pen.setCapStyle(Qt.PenCapStyle.FlatCap)
    pen.setCosmetic(True)
    if style.dashes:
        pen.setDashPattern(list(style.dashes))
    return pen
