"""The default tool: highlight the hovered segment, and select a segment or a point to explain it."""

from PySide6.QtCore import QObject, QPointF, Qt
from PySide6.QtGui import QPainter

from gui.canvas.tools.tool import KeyEvent, PointerEvent, Tool, ViewContext
from gui.controllers.session import Session
from gui.rendering import painting
from gui.state.app_state import AppState
from gui.state.values import NormalizedPoint

_MOVE_PIXELS_PER_KEY = 12  # In view pixels, so that zooming in makes the step finer.


class SelectTool(Tool):
    """Paints the marked point, moves it with Ctrl+arrow keys, and clears it on a click off the photo."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(session, parent)
        self.state.watch_fields(self.overlay_changed.emit, AppState.segment_selection)

    def handle_hover(self, event: PointerEvent | None) -> None:
        outline = None
        if event and event.is_on_photo and (label_map := event.context.layer.overlay):
            outline = label_map.paths[label_map.get_value_at(event.position)]
        self.session.view.set_hover_path(outline)

    def cancel_gesture(self) -> None:
        self.handle_hover(None)

    def handle_click(self, event: PointerEvent) -> bool:
        if event.button not in (Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton):
            return False
        if event.is_on_photo:
            event.context.source.select_point(self.session, event.point)
            if event.button == Qt.MouseButton.RightButton and self.state.selected_point:
                self.menu_requested.emit(event.global_position)
        else:
            self.session.evidence.select_segment(None)
        return True

    def handle_key(self, event: KeyEvent) -> bool:
        direction, modifier = event.arrow_direction, Qt.KeyboardModifier
        has_control, has_shift = (
            event.modifiers & flag for flag in (modifier.ControlModifier, modifier.ShiftModifier)
        )
        if direction is None or not has_control or has_shift:
            return False
        transform = event.context.transform
        bounds = transform.visible_rect.adjusted(1, 1, -1, -1)
        pixel = bounds.center()
        if point := self.state.selected_point:
            pixel = transform.to_pixels.map(QPointF(*point)) + QPointF(direction) * _MOVE_PIXELS_PER_KEY
        x = min(max(pixel.x(), bounds.left()), bounds.right())
        y = min(max(pixel.y(), bounds.top()), bounds.bottom())
        position = transform.to_normalized.map(QPointF(x, y))
        self.session.evidence.select_point(NormalizedPoint(position.x(), position.y()))
        return True

    def paint_overlay(self, painter: QPainter, context: ViewContext) -> None:
        # A segment selected with the keyboard is outlined, and has no marker.
        if (selection := self.state.segment_selection) and selection.point:
            painting.draw_point_marker(painter, context.transform.to_pixels.map(QPointF(*selection.point)))
