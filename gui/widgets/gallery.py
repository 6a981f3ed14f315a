"""A virtualized list or grid of tiles painted by a callback, as fast with 50,000 tiles as with 50."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import (
    QModelIndex,
    QPersistentModelIndex,
    QPoint,
    QRectF,
    QSize,
    QStringListModel,
    Qt,
    Signal,
)
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import (
    QAbstractItemView,
    QListView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolTip,
)

from gui.theme.text import ALIGN_CENTER, format_tooltip
from gui.theme.theme import get_theme

ModelIndex = QModelIndex | QPersistentModelIndex


class Gallery(QListView):
    """A tile view over a C++ string list model, so that layout makes no Python call per tile."""

    item_chosen = Signal(int)  # By a click, Space or Enter.
    menu_requested = Signal(QPoint)  # For the selected tiles, at this global position.

    def __init__(
        self,
        accessible_name: str,
        draw_tile: Callable[[QPainter, QRectF, int], None],
        get_tile_height: Callable[[int], int],
        *,
        min_tile_width: int = 10**6,
        get_tooltip: Callable[[int], str] | None = None,
    ) -> None:
        """Take callbacks: `draw_tile` and `get_tooltip` receive a row, and `get_tile_height` a tile width."""
        super().__init__()
        self.draw_tile, self.get_tooltip = draw_tile, get_tooltip
        self.placeholder_text = ""
        self._get_tile_height, self._min_tile_width = get_tile_height, min_tile_width
        self._name_model = QStringListModel(self)
        self.setObjectName("gallery")
        self.setAccessibleName(accessible_name)
        self.setModel(self._name_model)
        self.setItemDelegate(_TileDelegate(self))
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setUniformItemSizes(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.clicked.connect(lambda index: self.item_chosen.emit(index.row()))

    def set_names(self, names: Sequence[str], placeholder_text: str = "") -> None:
        self.placeholder_text = placeholder_text
        self._name_model.setStringList(names)
        self.viewport().update()

    def get_model_index(self, row: int) -> QModelIndex:
        return self._name_model.index(row)

    def get_visible_rows(self) -> range:
        first_row = max(self.indexAt(QPoint(1, 1)).row(), 0)
        rows = range(first_row, self._name_model.rowCount())
        height = self.viewport().height()
        return range(first_row, next((row for row in rows if self.get_tile_top(row) >= height), rows.stop))

    def get_tile_top(self, row: int) -> int:
        """Return the y coordinate of the tile in the viewport."""
        return self.visualRect(self.get_model_index(row)).top()

    def scroll_tile_to(self, row: int, top: int) -> None:
        """Scroll so that `get_tile_top(row)` is `top`, as far as the scroll range allows."""
        self.executeDelayedItemsLayout()
        scroll_bar = self.verticalScrollBar()
        scroll_bar.setValue(scroll_bar.value() + self.get_tile_top(row) - top)

    def resizeEvent(self, event: QResizeEvent) -> None:
        # Reserve the scroll bar's width, so that showing or hiding it never reflows the tiles.
        available_width = self.width() - self.verticalScrollBar().sizeHint().width() - 3
        width = max(1, available_width // max(1, available_width // self._min_tile_width))
        super().resizeEvent(event)
        if width != self.gridSize().width():
            self.setGridSize(QSize(width, self._get_tile_height(width)))
            self.scrollTo(self.currentIndex())

    def updateGeometries(self) -> None:
        super().updateGeometries()
        self.verticalScrollBar().setSingleStep(30)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._name_model.rowCount():
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(get_theme().muted))
                area = self.viewport().rect().adjusted(16, 0, -16, 0)
                painter.drawText(
                    area, int(ALIGN_CENTER) | int(Qt.TextFlag.TextWordWrap), self.placeholder_text
                )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if self.currentIndex().isValid():
                self.item_chosen.emit(self.currentIndex().row())
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        """Request a menu for the tile under the pointer, or for the current tile after the Menu key."""
        is_keyboard = event.reason() == QContextMenuEvent.Reason.Keyboard
        index = self.currentIndex() if is_keyboard else self.indexAt(event.pos())
        if not index.isValid():
            return
        if not self.selectionModel().isSelected(index):
            self.setCurrentIndex(index)
        self.scrollTo(index)
        tile_center = self.viewport().mapToGlobal(self.visualRect(index).center())
        self.menu_requested.emit(tile_center if is_keyboard else event.globalPos())

    def keyboardSearch(self, search: str) -> None:
        """Disable type-ahead search, because letter keys are the window's shortcuts."""

    def moveCursor(
        self, action: QAbstractItemView.CursorAction, modifiers: Qt.KeyboardModifier
    ) -> QModelIndex:
        """Wrap Left and Right to the previous or next row."""
        step = {action.MoveLeft: -1, action.MoveRight: 1}.get(action)
        if not step:
            return super().moveCursor(action, modifiers)
        return self.get_model_index(
            min(max(self.currentIndex().row() + step, 0), self._name_model.rowCount() - 1)
        )


class _TileDelegate(QStyledItemDelegate):
    def __init__(self, gallery: Gallery) -> None:
        super().__init__(gallery)
        self._gallery = gallery

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return self._gallery.gridSize()

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        area, state = QRectF(option.rect), option.state
        is_selected = state & QStyle.StateFlag.State_Selected
        has_focus = state & QStyle.StateFlag.State_HasFocus
        if is_selected or has_focus:
            painter.setPen(QPen(QColor(get_theme().accent if has_focus else get_theme().tint), 1.5))
            painter.setBrush(QColor(get_theme().tint if is_selected else get_theme().panel))
            painter.drawRoundedRect(area.adjusted(1, 1, -1, -1), 5, 5)
        self._gallery.draw_tile(painter, area.adjusted(4, 4, -4, -4), index.row())
        painter.restore()

    def helpEvent(
        self, event: QHelpEvent, view: QAbstractItemView, option: QStyleOptionViewItem, index: ModelIndex
    ) -> bool:
        text = self._gallery.get_tooltip(index.row()) if self._gallery.get_tooltip and index.isValid() else ""
        QToolTip.showText(event.globalPos(), format_tooltip(text), view)
        return True
