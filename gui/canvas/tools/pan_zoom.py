"""The pan and zoom tool, which receives the events that the active tool does not consume."""

from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QApplication

from gui.canvas.tools.tool import KeyEvent, PointerEvent, Tool
from gui.rendering.viewport import Viewport

_DOUBLE_CLICK_ZOOM = 2.5
_ZOOM_PER_WHEEL_STEP = 1.25
_PAN_PIXELS_PER_KEY = 40


class PanZoomTool(Tool):
    _last_pixel_position = QPointF()
    _is_panning = False

    @property
    def cursor(self) -> Qt.CursorShape | None:
        return Qt.CursorShape.ClosedHandCursor if self._is_panning else None

    def handle_press(self, event: PointerEvent) -> bool:
        self._last_pixel_position, self._is_panning = event.pixel_position, False
        return self.state.viewport.zoom > 1

    def handle_move(self, event: PointerEvent) -> None:
        offset = event.pixel_position - self._last_pixel_position
        if self._is_panning or offset.manhattanLength() >= QApplication.startDragDistance():
            self._last_pixel_position, self._is_panning = event.pixel_position, True
            self.session.view.set_viewport(event.context.transform.compute_panned_viewport(offset))

    def handle_release(self, event: PointerEvent) -> bool:
        return self._is_panning

    def handle_double_click(self, event: PointerEvent) -> bool:
        self._last_pixel_position, self._is_panning = event.pixel_position, False
        if self.state.viewport.zoom > 1:
            self.session.view.set_viewport(Viewport())
        else:
            self._zoom_at_pointer(event, _DOUBLE_CLICK_ZOOM)
        return True

    def handle_wheel(self, event: PointerEvent, step_count: float) -> bool:
        self._zoom_at_pointer(event, _ZOOM_PER_WHEEL_STEP**step_count)
        return True

    def handle_key(self, event: KeyEvent) -> bool:
        direction = event.arrow_direction
        if direction is None or not event.modifiers & Qt.KeyboardModifier.ShiftModifier:
            return False
        offset = QPointF(direction) * -_PAN_PIXELS_PER_KEY
        self.session.view.set_viewport(event.context.transform.compute_panned_viewport(offset))
        return True

    def _zoom_at_pointer(self, event: PointerEvent, factor: float) -> None:
        self.session.view.set_viewport(
            event.context.transform.compute_zoomed_viewport(factor, event.position)
        )
