"""The brush and the eraser."""

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from gui.canvas.tools.tool import KeyEvent, PointerEvent, Tool, ViewContext


class BrushTool(Tool):
    """A left drag paints. Other buttons pan, Ctrl+click selects, and Ctrl+wheel changes the size."""

    _position: QPointF | None = None  # Of the size cursor, in view pixels.

    @property
    def is_enabled(self) -> bool:
        return self.state.tool in ("brush", "eraser")

    @property
    def cursor(self) -> Qt.CursorShape:
        return Qt.CursorShape.CrossCursor

    def handle_press(self, event: PointerEvent) -> bool:
        if event.button != Qt.MouseButton.LeftButton:
            return False
        if event.modifiers & Qt.KeyboardModifier.ControlModifier:
            self.session.editing.select_instance_at(event.point)
        else:
            has_shift = bool(event.modifiers & Qt.KeyboardModifier.ShiftModifier)
            self.session.editing.start_stroke(event.point, has_shift or self.state.tool == "eraser")
        return True

    def handle_double_click(self, event: PointerEvent) -> bool:
        return self.handle_press(event)

    def handle_move(self, event: PointerEvent) -> None:
        self.session.editing.extend_stroke(event.point)
        self.handle_hover(event)

    def handle_release(self, event: PointerEvent) -> bool:
        self.session.editing.end_stroke()
        return True

    def handle_hover(self, event: PointerEvent | None) -> None:
        self._position = event.pixel_position if event else None
        self.overlay_changed.emit()

    def handle_wheel(self, event: PointerEvent, step_count: float) -> bool:
        if not event.modifiers & Qt.KeyboardModifier.ControlModifier:
            return False
        if step_count:
            self.session.editing.step_brush_size(1 if step_count > 0 else -1)
        return True

    def handle_key(self, event: KeyEvent) -> bool:
        return event.key == Qt.Key.Key_Escape and self.session.editing.cancel_stroke()

    def cancel_gesture(self) -> None:
        self.session.editing.cancel_stroke()

    def paint_overlay(self, painter: QPainter, context: ViewContext) -> None:
        state, photo = self.state, self.state.photo
        if self._position is None or not photo:
            return
        radius = state.brush_size / 2 * context.transform.photo_rect.width() / photo.width
        is_painting = state.tool == "brush" and state.edit_word
        color = state.get_edit_color(state.edit_word) if is_painting else "black"
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for pen_color, offset in ((QColor(color), 1.2), (QColor("white"), 0)):
            painter.setPen(QPen(pen_color, 1.2))
            painter.drawEllipse(self._position, radius + offset, radius + offset)
