"""The widget that plots a confusion matrix."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent

from engine.metrics.segmentation import ConfusionTable
from gui.plots.lazy_plot import LazyPlot
from gui.theme.text import format_tooltip

if TYPE_CHECKING:
    from gui.plots.views.confusion_view import ConfusionView

_AXIS_SIZE = 76  # Pixels for the class names and the axis title, to the left and above.
_MAX_CELL_SIZE = 24
_ARROW_KEY_OFFSETS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (0, -1),
    Qt.Key.Key_Right: (0, 1),
    Qt.Key.Key_Up: (-1, 0),
    Qt.Key.Key_Down: (1, 0),
}


class ConfusionPlot(LazyPlot["ConfusionView"]):
    """A cell is activated by a click, or with the arrow keys and Enter."""

    # The true and the predicted class, as indices into `ConfusionTable.names`.
    cell_activated = Signal(int, int)
    description_changed = Signal(str)  # Of the current cell; empty when the pointer leaves.

    def __init__(self, session: QObject) -> None:
        super().__init__(session, "Confusion matrix")
        self.table: ConfusionTable | None = None
        self.setToolTip(
            format_tooltip(
                "Confusion matrix: rows are the ground-truth classes, and columns the predicted words. "
                "A cell shows the fraction of its row's pixels."
            )
        )
        self._update_height()

    @property
    def has_data(self) -> bool:
        return bool(self.table and self.table.rows)

    def set_table(self, table: ConfusionTable | None) -> None:
        self.table = table
        self._update_height()
        self._on_data_changed()

    def _update_height(self) -> None:
        """Keep the cells square."""
        height = 0
        if self.table:
            cell_size = min(_MAX_CELL_SIZE, (self.width() - _AXIS_SIZE - 1) / len(self.table.columns))
            height = _AXIS_SIZE + max(round(len(self.table.rows) * cell_size), 0) + 1
        self.setFixedHeight(height)

    def _create_view(self) -> "ConfusionView":
        from gui.plots.views.confusion_view import ConfusionView

        view = ConfusionView(self, _AXIS_SIZE)
        view.cell_activated.connect(self.cell_activated)
        view.description_changed.connect(self.description_changed)
        view.description_changed.connect(self.setAccessibleDescription)
        return view

    def _update_view(self, view: "ConfusionView") -> None:
        assert self.table
        view.set_table(self.table)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_height()
        super().resizeEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        view = self.view if self.has_data else None
        if view and (offset := _ARROW_KEY_OFFSETS.get(event.key())):
            view.move_current_cell(*offset)
        elif view and event.key() in (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            view.activate_current_cell()
        else:
            event.ignore()
