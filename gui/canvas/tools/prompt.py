"""The tool for point and box prompts."""

from PySide6.QtCore import QObject, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QTransform
from PySide6.QtWidgets import QApplication

from gui.canvas.tools.tool import KeyEvent, PointerEvent, Tool, ViewContext
from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.values import NormalizedPoint

_POSITIVE_COLOR, _NEGATIVE_COLOR = "#1a8f3c", "#d62839"


class PromptTool(Tool):
    """A click is a positive point, a right click or Shift+click a negative one, and a drag a box.

    Other buttons pan, and Ctrl+click selects.
    """

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(session, parent)
        self._press: PointerEvent | None = None
        self._dragged_rect: QRectF | None = None  # In normalized photo coordinates.
        self.state.watch_fields(self.overlay_changed.emit, AppState.prompt_status)

    @property
    def is_enabled(self) -> bool:
        return self.state.tool == "points"

    @property
    def cursor(self) -> Qt.CursorShape:
        return (
            Qt.CursorShape.BusyCursor if self.state.prompt_status.is_encoding else Qt.CursorShape.CrossCursor
        )

    def handle_hover(self, event: PointerEvent | None) -> None:
        self.session.prompts.set_hover_point(event.point if event and event.is_on_photo else None)

    def handle_press(self, event: PointerEvent) -> bool:
        self._press = event if event.button == Qt.MouseButton.LeftButton else None
        return self._press is not None

    def handle_double_click(self, event: PointerEvent) -> bool:
        return True  # Its first click was a prompt, so it must not zoom as well.

    def handle_move(self, event: PointerEvent) -> None:
        if not self._press:
            return
        distance = (event.pixel_position - self._press.pixel_position).manhattanLength()
        if self._dragged_rect is not None or distance >= QApplication.startDragDistance():
            self._dragged_rect = QRectF(self._press.position, event.position).normalized()
            self.session.prompts.set_hover_point(None)
            self.overlay_changed.emit()

    def handle_release(self, event: PointerEvent) -> bool:
        press, rect = self._press, self._dragged_rect
        self._clear_drag()
        if rect is not None:
            transform = event.context.transform
            rect &= transform.to_normalized.mapRect(transform.visible_rect)
            if not rect.isEmpty():
                corners = (
                    NormalizedPoint(point.x(), point.y()) for point in (rect.topLeft(), rect.bottomRight())
                )
                self.session.prompts.add_box(*corners)
        return press is None or rect is not None

    def handle_click(self, event: PointerEvent) -> bool:
        is_left = event.button == Qt.MouseButton.LeftButton
        if not (event.is_on_photo and (is_left or event.button == Qt.MouseButton.RightButton)):
            return False
        if event.modifiers & Qt.KeyboardModifier.ControlModifier:
            self.session.editing.select_instance_at(event.point)
        else:
            has_shift = event.modifiers & Qt.KeyboardModifier.ShiftModifier
            self.session.prompts.add_point(event.point, is_left and not has_shift)
        return True

    def handle_key(self, event: KeyEvent) -> bool:
        if event.key == Qt.Key.Key_Escape and self._dragged_rect is not None:
            self._clear_drag()
            return True
        return False

    def cancel_gesture(self) -> None:
        self._clear_drag()

    def paint_overlay(self, painter: QPainter, context: ViewContext) -> None:
        photo, status, to_pixels = self.state.photo, self.state.prompt_status, context.transform.to_pixels
        if not photo:
            return
        photo_to_view = QTransform.fromScale(1 / photo.width, 1 / photo.height) * to_pixels
        for (left, top, right, bottom), is_box, is_positive in status.interactions:
            rect = photo_to_view.mapRect(QRectF(left, top, right - left, bottom - top))
            if is_box:
                _draw_box(painter, rect)
            else:
                _draw_point(painter, rect.center(), is_positive != status.is_cutting)
        if self._dragged_rect is not None:
            _draw_box(painter, to_pixels.mapRect(self._dragged_rect))

    def _clear_drag(self) -> None:
        self._press = self._dragged_rect = None
        self.overlay_changed.emit()


def _draw_box(painter: QPainter, rect: QRectF) -> None:
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for color, style in (("black", Qt.PenStyle.SolidLine), ("white", Qt.PenStyle.DashLine)):
        painter.setPen(QPen(QColor(color), 1, style))
        painter.drawRect(rect)


def _draw_point(painter: QPainter, center: QPointF, is_positive: bool) -> None:
    """Draw a dot with a plus or a minus, which tells the two apart without color vision."""
    painter.setPen(QPen(QColor("white"), 1.3))
    painter.setBrush(QColor(_POSITIVE_COLOR if is_positive else _NEGATIVE_COLOR))
    painter.drawEllipse(center, 5.5, 5.5)
    for arm in (QPointF(2.6, 0), QPointF(0, 2.6))[: 1 + is_positive]:
        painter.drawLine(center - arm, center + arm)
