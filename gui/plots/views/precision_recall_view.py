"""One word's precision-recall curve, with a draggable marker."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFontMetricsF, QMouseEvent, QPainter
from PySide6.QtWidgets import QWidget

from engine.metrics.threshold_curves import find_peak_index
from engine.models.predictions import find_nearest_step
from gui.plots.curves import PrecisionRecallCurve, format_score
from gui.plots.views.axes import Axis
from gui.plots.views.plot_view import PlotView
from gui.theme.text import ALIGN_LEFT, draw_text
from gui.theme.theme import Theme, get_theme

_MARKER_RADIUS = 5
_DATA_BOUNDS = QRectF(0, 0, 1.03, 1.08)  # Leaves room for the marker at a precision or recall of 1.
_TOP_MARGIN, _RIGHT_MARGIN = 4, 10


class PrecisionRecallView(PlotView):
    marker_dragged = Signal(float)
    marker_released = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._curve = PrecisionRecallCurve(np.zeros(1), np.zeros(1), np.zeros(1))
        self._marker_threshold = 0.0
        self._curve_item = pg.PlotCurveItem(connect="finite", antialias=True)
        self.view_box.addItem(self._curve_item)
        self._x_axis, self._y_axis = (Axis(side, self.view_box, self.font()) for side in ("bottom", "left"))
        for axis, title in ((self._x_axis, "Recall"), (self._y_axis, "Precision")):
            axis.set_title(title)
            axis.setTickDensity(2)
        self._y_axis.setGrid(255)
        self._set_data_bounds(_DATA_BOUNDS)
        self.viewport().setCursor(Qt.CursorShape.CrossCursor)

    def set_curve(self, curve: PrecisionRecallCurve) -> None:
        self._curve = curve
        self._curve_item.setData(curve.recall, curve.precision)
        self.invalidate_cache()

    def set_marker(self, threshold: float) -> None:
        self._marker_threshold = threshold
        self.viewport().update()

    @property
    def marker_point(self) -> QPointF:
        """The marker's (recall, precision). Without predictions, it is at (0, 1) by convention."""
        index = find_nearest_step(self._curve.thresholds, self._marker_threshold)
        return QPointF(self._curve.recall[index], np.nan_to_num(self._curve.precision[index], nan=1))

    def _lay_out_items(self, colors: Theme) -> None:
        metrics = QFontMetricsF(self._x_axis.text_font)
        left = round(metrics.height() + metrics.horizontalAdvance("0.00") + 4)
        bottom = round(2 * metrics.height() + 4)
        width, height = self.width() - left - _RIGHT_MARGIN, self.height() - _TOP_MARGIN - bottom
        plot_rect = QRectF(left, _TOP_MARGIN, max(width, 1), max(height, 1))
        self.view_box.setGeometry(plot_rect)
        self._x_axis.lay_out(plot_rect, bottom, colors)
        self._y_axis.lay_out(plot_rect, left, colors)

    def _render_scene(self, painter: QPainter) -> None:
        pen_width = 2 * painter.device().devicePixelRatioF()  # It is in device pixels.
        self._curve_item.setPen(pg.mkPen(get_theme().accent, width=pen_width))
        super()._render_scene(painter)

    def _paint_overlay(self, painter: QPainter) -> None:
        colors, rect = get_theme(), self._rendered_rect
        painter.setFont(self._x_axis.text_font)
        line_height = painter.fontMetrics().height()
        text_rect = QRectF(rect.left() + 6, rect.bottom() - line_height - 2, rect.width() - 6, line_height)
        index = find_nearest_step(self._curve.thresholds, self._marker_threshold)
        draw_text(painter, text_rect, self._describe_point(index), colors.text, ALIGN_LEFT)
        center = self._rendered_transform.map(self.marker_point)
        if rect.adjusted(-1, -1, 1, 1).contains(center):
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(colors.panel))
            painter.setBrush(QColor(colors.text))
            painter.drawEllipse(center, _MARKER_RADIUS, _MARKER_RADIUS)

    def _describe_point(self, index: int) -> str:
        precision, recall = self._curve.precision[index], self._curve.recall[index]
        if np.isnan(precision):
            return "No predictions"
        return f"Precision {format_score(precision)}  ·  recall {format_score(recall)}"

    def _find_nearest_index(self, position: QPointF) -> int:
        """Find the curve's point nearest to the pixel `position`; of equal points, the middle threshold."""
        point, transform = self.map_to_data(position), self.data_to_pixels
        distances = np.hypot(
            (self._curve.recall - point.x()) * transform.m11(),
            (np.nan_to_num(self._curve.precision, nan=1) - point.y()) * transform.m22(),
        )
        return find_peak_index(distances.max() - distances)

    def _get_csv_rows(self) -> list[Sequence[object]]:
        curve = self._curve
        points = zip(curve.thresholds, curve.precision, curve.recall, strict=True)
        return [("threshold", "precision", "recall"), *(point for point in points if np.isfinite(point[1]))]

    def _on_pressed(self, position: QPointF) -> None:
        self._on_dragged(position)

    def _on_dragged(self, position: QPointF) -> None:
        self.marker_dragged.emit(float(self._curve.thresholds[self._find_nearest_index(position)]))

    def _on_hovered(self, position: QPointF | None) -> str:
        if position is None or not self.plot_rect.contains(position):
            return ""
        index = self._find_nearest_index(position)
        return f"Threshold {self._curve.thresholds[index]:.4g}\n{self._describe_point(index)}"

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        self.marker_released.emit()
