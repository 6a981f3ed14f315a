"""Curves against the threshold, with draggable markers."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QFontMetricsF, QPainter
from PySide6.QtWidgets import QMenu, QWidget

from engine.models.predictions import find_nearest_step
from gui.plots.curves import Curve, CurveSet, create_curve_pen
from gui.plots.views.axes import Axis
from gui.plots.views.legend import Legend
from gui.plots.views.plot_view import PlotView
from gui.theme.text import escape_mnemonic
from gui.theme.theme import Theme, get_theme

_MARKER_RADIUS = 4
_Y_HEADROOM = 1.06
_TOP_MARGIN, _RIGHT_MARGIN = 7, 12


class CurveView(PlotView):
    marker_dragged = Signal(int, float)

    def __init__(self, parent: QWidget, x_axis_title: str) -> None:
        super().__init__(parent)
        self._x_axis_title = x_axis_title
        self._curve_set = CurveSet((), "")
        self._curve_items: list[pg.PlotCurveItem] = []
        self._marker_brushes: list[QBrush] = []
        self._hidden_names: set[str] = set()
        self._marker_thresholds: Sequence[float] = ()
        self._dragged_marker_index: int | None = None
        self._hovered_threshold: float | None = None
        self.legend = Legend(self.font(), self._hidden_names)
        self.addItem(self.legend)
        self._x_axis, self._y_axis = (Axis(side, self.view_box, self.font()) for side in ("bottom", "left"))
        self._x_axis.set_title(x_axis_title)
        self._x_axis.setTickDensity(2)
        self._y_axis.setTickDensity(2)
        self._y_axis.setGrid(255)
        self._saved_line = pg.InfiniteLine()
        self.view_box.addItem(self._saved_line)

    def set_curves(self, curve_set: CurveSet) -> None:
        self._curve_set, curves = curve_set, curve_set.curves
        for item in self._curve_items:
            self.view_box.removeItem(item)
        self._curve_items = [
            pg.PlotCurveItem(curve.thresholds, curve.values, connect="finite", antialias=True)
            for curve in curves
        ]
        self._marker_brushes = [create_curve_pen(index).brush() for index in range(len(curves))]
        for item in reversed(self._curve_items):
            self.view_box.addItem(item)
        self._x_axis.is_integer = np.issubdtype(curves[0].thresholds.dtype, np.integer)
        self._y_axis.set_title(curve_set.y_axis_title)
        self._saved_line.setVisible(curve_set.saved_threshold is not None)
        self._saved_line.setValue(curve_set.saved_threshold or 0)
        min_x = float(min(curve.thresholds[0] for curve in curves))
        max_x = float(max(curve.thresholds[-1] for curve in curves))
        max_y = float(max(np.nan_to_num(curve.values).max() for curve in curves))
        self._set_data_bounds(QRectF(min_x, 0, max(max_x - min_x, 1e-6), _Y_HEADROOM * max_y or 1))
        self._adjust_range()
        self._invalidate_layout()

    def set_markers(self, thresholds: Sequence[float]) -> None:
        self._marker_thresholds = thresholds
        self.viewport().update()

    @property
    def marker_points(self) -> list[QPointF]:
        """The (threshold, value) of the marker on each visible curve."""
        return [QPointF(*point) for point in self._get_marker_coordinates().values()]

    @property
    def visible_curves(self) -> list[Curve]:
        return [curve for curve in self._curve_set.curves if curve.name not in self._hidden_names]

    def toggle_curve(self, name: str) -> None:
        self._hidden_names.symmetric_difference_update({name})
        self._adjust_range()
        self._invalidate_layout()

    def add_menu_actions(self, menu: QMenu) -> None:
        for curve in self._curve_set.curves:
            action = menu.addAction(escape_mnemonic(curve.name), partial(self.toggle_curve, curve.name))
            action.setCheckable(True)
            action.setChecked(curve.name not in self._hidden_names)

    def _adjust_range(self) -> None:
        """Fit the y axis to the visible parts of the curves, so that a zoomed plot is never empty."""
        if not self.is_zoomed:
            self.reset_zoom()
            return
        min_x, max_x = self.view_box.viewRange()[0]
        values: list[float] = []
        for curve in self.visible_curves:
            samples = np.interp(np.clip(curve.thresholds, min_x, max_x), curve.thresholds, curve.values)
            values += samples[np.isfinite(samples)].tolist()
        if values:
            margin = max(0.08 * (max(values) - min(values)), 0.01 * self._data_bounds.height())
            self.view_box.setYRange(min(values) - margin, max(values) + margin, padding=0)

    def _lay_out_items(self, colors: Theme) -> None:
        self.legend.lay_out(self._curve_set, self.width())
        metrics = QFontMetricsF(self._x_axis.text_font)
        left = round(metrics.height() + metrics.horizontalAdvance("0.000") + 4)
        top, bottom = round(self.legend.height()) + _TOP_MARGIN, round(2 * metrics.height() + 4)
        width, height = self.width() - left - _RIGHT_MARGIN, self.height() - top - bottom
        plot_rect = QRectF(left, top, max(width, 1), max(height, 1))
        self.view_box.setGeometry(plot_rect)
        self._x_axis.lay_out(plot_rect, bottom, colors)
        self._y_axis.lay_out(plot_rect, left, colors)
        self._saved_line.setPen(pg.mkPen(colors.muted, style=Qt.PenStyle.DotLine))
        for curve, item in zip(self._curve_set.curves, self._curve_items, strict=True):
            item.setVisible(curve.name not in self._hidden_names)

    def _render_scene(self, painter: QPainter) -> None:
        for index, item in enumerate(self._curve_items):
            pen = create_curve_pen(index)
            pen.setWidthF(pen.widthF() * painter.device().devicePixelRatioF())  # It is in device pixels.
            item.setPen(pen)
        super()._render_scene(painter)

    def _get_marker_coordinates(self) -> dict[int, tuple[float, float]]:
        """Return the (threshold, value) of the marker on each visible curve, by curve index."""
        curves, thresholds = self._curve_set.curves, self._marker_thresholds
        if len(thresholds) == 1:
            thresholds = [*thresholds] * len(curves)
        return {
            index: (threshold, curve.get_value(threshold))
            for index, (curve, threshold) in enumerate(zip(curves, thresholds, strict=False))
            if curve.name not in self._hidden_names
        }

    def _paint_overlay(self, painter: QPainter) -> None:
        markers, colors = self._get_marker_coordinates(), get_theme()
        self.legend.paint_values(painter, {index: value for index, (_, value) in markers.items()})
        if self._hovered_threshold is not None:
            self._paint_vertical_line(painter, self._hovered_threshold, colors.muted)
        if is_shared_threshold := len(self._marker_thresholds) == 1:
            self._paint_vertical_line(painter, self._marker_thresholds[0], colors.text)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor(colors.panel))
        bounds = self._rendered_rect.adjusted(-1, -1, 1, 1)
        for index, point in reversed(markers.items()):
            if bounds.contains(center := self._rendered_transform.map(QPointF(*point))):
                radius = _MARKER_RADIUS - bool(index) if is_shared_threshold else _MARKER_RADIUS + 1
                painter.setBrush(self._marker_brushes[index])
                painter.drawEllipse(QPointF(int(center.x()) + 0.5, center.y()), radius, radius)

    def _paint_vertical_line(self, painter: QPainter, threshold: float, color: str) -> None:
        x, rect = int(self._rendered_transform.map(QPointF(threshold, 0)).x()), self._rendered_rect
        if rect.left() - 1 <= x <= rect.right():
            painter.fillRect(QRectF(x, rect.top(), 1, rect.height()), QColor(color))

    def _get_csv_rows(self) -> list[Sequence[object]]:
        rows: list[Sequence[object]] = [
            ("curve", self._x_axis_title.lower(), self._curve_set.title or self._curve_set.y_axis_title)
        ]
        for curve in self.visible_curves:
            for threshold, value in zip(curve.thresholds, curve.values, strict=True):
                rows.append((curve.name, threshold, value if np.isfinite(value) else ""))
        return rows

    def _on_pressed(self, position: QPointF) -> None:
        self._dragged_marker_index = None
        self._on_hovered(None)
        if position.y() < self.plot_rect.top() - _TOP_MARGIN:
            if name := self.legend.find_curve_name(position):
                self.toggle_curve(name)
        elif len(self._marker_thresholds) == 1:
            self._dragged_marker_index = 0
        elif markers := self._get_marker_coordinates():
            centers = {index: self.data_to_pixels.map(QPointF(*point)) for index, point in markers.items()}
            distances = {index: (center - position).manhattanLength() for index, center in centers.items()}
            self._dragged_marker_index = min(distances, key=distances.__getitem__)
        self._on_dragged(position)

    def _on_dragged(self, position: QPointF) -> None:
        if self._dragged_marker_index is not None:
            self.marker_dragged.emit(self._dragged_marker_index, self.map_to_data(position).x())

    def _on_hovered(self, position: QPointF | None) -> str:
        self._hovered_threshold = None
        self.viewport().update()
        if position is None:
            return ""
        if self.legend.find_curve_name(position):
            self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
            return ""
        self.viewport().setCursor(Qt.CursorShape.SizeHorCursor)
        curves = self.visible_curves
        if not (curves and self.plot_rect.contains(position)):
            return ""
        x = self.map_to_data(position).x()
        steps = [float(curve.thresholds[find_nearest_step(curve.thresholds, x)]) for curve in curves]
        self._hovered_threshold = threshold = min(steps, key=lambda step: abs(step - x))
        lines = [
            f"{curve.name}: {self._curve_set.format_value(curve.get_value(threshold))}"
            for curve in curves
            if curve.thresholds[0] <= threshold <= curve.thresholds[-1]
        ]
        return "\n".join([f"{self._x_axis_title} {threshold:.4g}", *lines])
