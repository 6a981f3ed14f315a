"""A row-normalized confusion matrix."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QPainter, QPen
from PySide6.QtWidgets import QWidget

from engine.metrics.segmentation import ConfusionTable
from gui.plots.views.axes import CategoryAxis
from gui.plots.views.plot_view import PlotView
from gui.theme.theme import Theme, get_theme, with_opacity

_CELL_FILL = 0.94  # The rest of a cell's side is the gap to the next.
_MIN_OPACITY = 0.06


class ConfusionView(PlotView):
    """The cell (row, column) is the unit square at x = column, y = row in data coordinates."""

    cell_activated = Signal(int, int)
    description_changed = Signal(str)

    def __init__(self, parent: QWidget, axis_size: int) -> None:
        super().__init__(parent)
        self._axis_size = axis_size
        self._table = ConfusionTable((), [], [], np.zeros((0, 0)), False)
        self._current_cell = 0, 0
        self._is_highlighted = False
        self._cell_item: pg.BarGraphItem | None = None
        self.view_box.invertY()
        self._row_axis = CategoryAxis("left", self.view_box, self.font())
        self._column_axis = CategoryAxis("top", self.view_box, self.font())
        self._row_axis.set_title("True class")
        self._column_axis.set_title("Predicted word")
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)

    def set_table(self, table: ConfusionTable) -> None:
        self._table = table
        if self._current_cell[0] >= len(table.rows) or self._current_cell[1] >= len(table.columns):
            self._current_cell, self._is_highlighted = (0, 0), False
        self._row_axis.set_names([table.names[index] for index in table.rows])
        self._column_axis.set_names([table.names[index] for index in table.columns])
        self._set_data_bounds(QRectF(0, 0, len(table.columns), len(table.rows)))
        self._invalidate_layout()

    def get_cell_rect(self, row: int, column: int) -> QRectF:
        """Return the cell's area in pixels."""
        return self.data_to_pixels.mapRect(QRectF(column, row, _CELL_FILL, _CELL_FILL))

    def describe_cell(self, row: int, column: int) -> str:
        table = self._table
        true_name, predicted_name = table.names[table.rows[row]], table.names[table.columns[column]]
        return f"{table.fractions[row, column]:.1%} of {true_name} is labelled {predicted_name}"

    def move_current_cell(self, row_offset: int, column_offset: int) -> None:
        """Move the highlight, and pan to keep it in view."""
        last_cell = np.subtract(self._table.fractions.shape, 1)
        row, column = np.clip(np.add(self._current_cell, (row_offset, column_offset)), 0, last_cell).tolist()
        self._set_highlighted_cell((row, column))
        visible_rect, cell_rect = self.view_box.viewRect(), QRectF(column, row, 1, 1)
        if not visible_rect.contains(cell_rect):
            self.view_box.translateBy(cell_rect.center() - visible_rect.center())

    def activate_current_cell(self) -> None:
        row, column = self._current_cell
        self.cell_activated.emit(self._table.rows[row], self._table.columns[column])

    def _set_highlighted_cell(self, cell: tuple[int, int] | None) -> None:
        if cell != (self._current_cell if self._is_highlighted else None):
            self._current_cell, self._is_highlighted = cell or self._current_cell, cell is not None
            self.invalidate_cache()
        self.description_changed.emit(self.describe_cell(*cell) if cell else "")

    def _find_cell(self, position: QPointF | None) -> tuple[int, int] | None:
        if position is None or not self.plot_rect.contains(position):
            return None
        point, (row_count, column_count) = self.map_to_data(position), self._table.fractions.shape
        return min(int(point.y()), row_count - 1), min(int(point.x()), column_count - 1)

    def _lay_out_items(self, colors: Theme) -> None:
        table, axis_size = self._table, self._axis_size
        height = max(self.height() - axis_size - 1, 1)
        width = min(height * len(table.columns) / len(table.rows), max(self.width() - axis_size - 1, 1))
        plot_rect = QRectF(axis_size, axis_size, width, height)
        self.view_box.setGeometry(plot_rect)
        self.view_box.setBackgroundColor(colors.stage)
        self._row_axis.lay_out(plot_rect, axis_size, colors)
        self._column_axis.lay_out(plot_rect, axis_size, colors)
        if self._cell_item is not None:
            self.view_box.removeItem(self._cell_item)
        rows, columns = np.nonzero(table.fractions > 0)
        is_diagonal = np.take(table.rows, rows) == np.take(table.columns, columns)
        # The square root keeps an error of a few percent visible.
        opacities = _MIN_OPACITY + (1 - _MIN_OPACITY) * np.sqrt(table.fractions[rows, columns])
        brushes = [
            QBrush(with_opacity(colors.accent if is_correct else colors.bad, opacity))
            for is_correct, opacity in zip(is_diagonal, opacities.tolist(), strict=True)
        ]
        self._cell_item = pg.BarGraphItem(
            x0=columns, y0=rows, width=_CELL_FILL, height=_CELL_FILL, brushes=brushes, pen=pg.mkPen(None)
        )
        self.view_box.addItem(self._cell_item)

    def _render_scene(self, painter: QPainter) -> None:
        for axis, index in zip((self._row_axis, self._column_axis), self._current_cell, strict=True):
            axis.set_highlighted_index(index if self._is_highlighted else None)
        super()._render_scene(painter)

    def _paint_overlay(self, painter: QPainter) -> None:
        if self._is_highlighted or self.parentWidget().hasFocus():
            painter.setClipRect(self.plot_rect.adjusted(-1, -1, 1, 1))
            painter.setPen(QPen(QColor(get_theme().text), 1))
            painter.drawRect(self.get_cell_rect(*self._current_cell))

    def _get_csv_rows(self) -> list[Sequence[object]]:
        table = self._table
        header = ["true class", *(table.names[index] for index in table.columns)]
        rows = zip(table.rows, table.fractions.tolist(), strict=True)
        return [header, *([table.names[index], *fractions] for index, fractions in rows)]

    def _on_pressed(self, position: QPointF) -> None:
        if cell := self._find_cell(position):
            self._set_highlighted_cell(cell)
            self.activate_current_cell()

    def _on_hovered(self, position: QPointF | None) -> str:
        cell = self._find_cell(position)
        self._set_highlighted_cell(cell)
        return self.describe_cell(*cell) if cell else ""
