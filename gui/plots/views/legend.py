"""The title and legend above a curve plot."""

from collections.abc import Mapping

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter

from gui.plots.curves import CurveSet, create_curve_pen
from gui.theme.text import ALIGN_RIGHT, draw_text, scale_font
from gui.theme.theme import get_theme

_SWATCH_WIDTH = 15
_ENTRY_SPACING = 6
_HIDDEN_OPACITY = 0.35


class Legend(pg.GraphicsWidget):
    """A wrapping row of entries, each with room for a value that the view's overlay paints.

    `pg.LegendItem` would cover the curves of so small a plot, and lays itself out again for each new value.
    """

    def __init__(self, font: QFont, hidden_names: set[str]) -> None:
        super().__init__()
        self.entry_rects: list[QRectF] = []
        self._hidden_names = hidden_names
        self._curve_set = CurveSet((), "")
        self._labels: list[str] = []
        self._value_positions: list[QPointF] = []
        self._title_font, self._label_font = scale_font(font, 0.95, bold=True), scale_font(font, 0.85)
        self._value_font = scale_font(self._label_font, bold=True)
        self._title_height = QFontMetricsF(font).height() + 2

    def lay_out(self, curve_set: CurveSet, width: float) -> None:
        """Fit the entries into `width` pixels: in one row if possible, else in equal columns."""
        self._curve_set, metrics = curve_set, QFontMetricsF(self._label_font)
        max_value = max(np.nan_to_num(curve.values).max() for curve in curve_set.curves)
        value_width = QFontMetricsF(self._value_font).horizontalAdvance(curve_set.format_value(max_value))

        def get_entry_width(label: str) -> float:
            return _SWATCH_WIDTH + metrics.horizontalAdvance(f"{label} ") + value_width + _ENTRY_SPACING

        names = [curve.name for curve in curve_set.curves]
        candidates = names, [name.replace("Multi-Seg", "Multi") for name in names]
        max_right = width + _ENTRY_SPACING
        single_row = next((row for row in candidates if sum(map(get_entry_width, row)) <= max_right), None)
        self._labels = single_row or names
        column_width = max(*map(get_entry_width, names), width * 0.4)
        x, y = 0.0, self._title_height if curve_set.title else 0.0
        self.entry_rects, self._value_positions = [], []
        for label in self._labels:
            entry_width = get_entry_width(label) if single_row else column_width
            if x and x + entry_width > max_right:
                x, y = 0, y + metrics.height()
            self.entry_rects.append(QRectF(x, y, entry_width, metrics.height()))
            value_x = x + _SWATCH_WIDTH + metrics.horizontalAdvance(f"{label} ")
            self._value_positions.append(QPointF(value_x, y + metrics.ascent()))
            x += entry_width
        self.setGeometry(0, 0, width, y + metrics.height())

    def find_curve_name(self, position: QPointF) -> str | None:
        entries = zip(self._curve_set.curves, self.entry_rects, strict=True)
        return next((curve.name for curve, rect in entries if rect.contains(position)), None)

    def paint(self, painter: QPainter, *_: object) -> None:
        curve_set = self._curve_set
        rect = QRectF(0, 0, self.width() - 10, self._title_height)
        painter.setFont(self._title_font)
        draw_text(painter, rect, curve_set.title, get_theme().text)
        rect.setLeft(painter.fontMetrics().horizontalAdvance(curve_set.title) + 8)
        painter.setFont(self._label_font)
        if rect.width() > painter.fontMetrics().horizontalAdvance(curve_set.subtitle):
            draw_text(painter, rect, curve_set.subtitle, get_theme().muted, ALIGN_RIGHT)
        for index, (curve, rect) in enumerate(zip(curve_set.curves, self.entry_rects, strict=True)):
            painter.setOpacity(_HIDDEN_OPACITY if curve.name in self._hidden_names else 1)
            painter.setPen(create_curve_pen(index))
            y = round(rect.center().y())
            painter.drawLine(QLineF(rect.left(), y, rect.left() + _SWATCH_WIDTH - 3, y))
            painter.setPen(QColor(get_theme().muted))
            baseline = QPointF(rect.left() + _SWATCH_WIDTH, self._value_positions[index].y())
            painter.drawText(baseline, self._labels[index])

    def paint_values(self, painter: QPainter, values_by_curve_index: Mapping[int, float]) -> None:
        painter.setFont(self._value_font)
        painter.setPen(QColor(get_theme().text))
        for index, value in values_by_curve_index.items():
            painter.drawText(self._value_positions[index], self._curve_set.format_value(value))
