"""The base class of the plot widgets."""

from typing import TYPE_CHECKING, Generic, TypeVar

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from gui.plots.loader import PyqtgraphLoader
from gui.theme.text import ALIGN_CENTER, draw_text, scale_font
from gui.theme.theme import get_theme

if TYPE_CHECKING:
    from gui.plots.views.plot_view import PlotView

ViewType = TypeVar("ViewType", bound="PlotView")


class LazyPlot(QWidget, Generic[ViewType]):
    """Holds a plot's data, and creates its pyqtgraph `view` after it has first been painted with data.

    Without data it shows a placeholder. `gui.actions.plots` provides the context menu.
    """

    def __init__(self, session: QObject, name: str) -> None:
        super().__init__()
        self.view: ViewType | None = None
        self._placeholder_title = self._placeholder_text = ""
        self._loader = PyqtgraphLoader.get_or_create(session)
        self._loader.loaded.connect(self.update)
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)

    @property
    def has_data(self) -> bool:
        raise NotImplementedError

    def _create_view(self) -> ViewType:
        raise NotImplementedError

    def _update_view(self, view: ViewType) -> None:
        """Pass the current data to `view`. Called only while `has_data` is true."""
        raise NotImplementedError

    def show_placeholder(self, text: str, title: str = "") -> None:
        """Set what is shown while there is no data."""
        self._placeholder_text, self._placeholder_title = text, title
        self.update()

    def _on_data_changed(self) -> None:
        if self.view:
            if self.has_data:
                self._update_view(self.view)
            self.view.setVisible(self.has_data)
        self.update()

    def _attach_view(self) -> None:
        if not self.view:
            self.view = self._create_view()
            self.view.setGeometry(self.rect())
            self._on_data_changed()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.view:
            self.view.setGeometry(self.rect())

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.has_data and self.view:
            return
        self._loader.start_import()
        if self.has_data and self._loader.is_loaded:
            QTimer.singleShot(0, self, self._attach_view)
        line_height = self.fontMetrics().height()
        with QPainter(self) as painter:
            painter.setPen(QColor(get_theme().muted))
            flags = int(ALIGN_CENTER) | int(Qt.TextFlag.TextWordWrap)
            text = "" if self.has_data else self._placeholder_text
            painter.drawText(self.rect().adjusted(8, line_height, -8, 0), flags, text)
            painter.setFont(scale_font(self.font(), 0.95, bold=True))
            title_rect = self.rect().toRectF()
            title_rect.setHeight(line_height + 2)
            draw_text(painter, title_rect, self._placeholder_title, get_theme().text)
