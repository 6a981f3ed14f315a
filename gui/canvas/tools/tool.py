"""The interface between a photo view and the tools that handle its input."""

from dataclasses import dataclass
from typing import NamedTuple

from PySide6.QtCore import QObject, QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QCursor, QPainter

from gui.canvas.layers import Layer, LayerSource
from gui.canvas.view_transform import ViewTransform
from gui.controllers.session import Session
from gui.state.values import NormalizedPoint

_ARROW_KEY_DIRECTIONS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


class ViewContext(NamedTuple):
    """What a tool knows of the photo view that an event came from, or that it paints on."""

    transform: ViewTransform
    source: LayerSource
    layer: Layer


@dataclass(frozen=True)
class PointerEvent:
    """`position` is in normalized photo coordinates. Beside the photo it lies outside 0 to 1."""

    context: ViewContext
    position: QPointF
    pixel_position: QPointF
    global_position: QPoint
    button: Qt.MouseButton  # The one that was pressed or released.
    modifiers: Qt.KeyboardModifier

    @property
    def point(self) -> NormalizedPoint:
        return NormalizedPoint(self.position.x(), self.position.y())

    @property
    def is_on_photo(self) -> bool:
        return self.context.transform.visible_rect.contains(self.pixel_position)


@dataclass(frozen=True)
class KeyEvent:
    context: ViewContext
    key: int
    modifiers: Qt.KeyboardModifier

    @property
    def is_enter(self) -> bool:
        return self.key in (Qt.Key.Key_Return, Qt.Key.Key_Enter)

    @property
    def arrow_direction(self) -> QPoint | None:
        """A unit vector with y pointing down, or None if `key` is no arrow key."""
        direction = _ARROW_KEY_DIRECTIONS.get(self.key)
        return QPoint(*direction) if direction else None


class Tool(QObject):
    """One mode of interaction, shared by all photo views.

    A handler returns True if it consumed the event; otherwise the event goes to `PanZoomTool`. The tool that
    consumes a press or a double click captures the pointer, and alone gets the moves and the release.
    """

    overlay_changed = Signal()  # Repaints all views.
    menu_requested = Signal(QPoint)  # In global screen coordinates.

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.state = session, session.state

    @property
    def is_enabled(self) -> bool:
        """Whether the tool applies in the current state. The first enabled tool is the active one."""
        return True

    @property
    def cursor(self) -> QCursor | Qt.CursorShape | None:
        """The cursor while the tool is active or has captured the pointer. None defers to the active tool."""
        return None

    def handle_press(self, event: PointerEvent) -> bool:
        return False

    def handle_move(self, event: PointerEvent) -> None:
        """Handle a move while this tool has captured the pointer."""

    def handle_release(self, event: PointerEvent) -> bool:
        """End the capture. If this returns False, the press and release count as a click."""
        return False

    def handle_click(self, event: PointerEvent) -> bool:
        return False

    def handle_double_click(self, event: PointerEvent) -> bool:
        """Handle the second press of a double click. The first has been handled as usual."""
        return False

    def handle_hover(self, event: PointerEvent | None) -> None:
        """Handle a move while no tool has captured the pointer. None means that it left the view."""

    def handle_wheel(self, event: PointerEvent, step_count: float) -> bool:
        """`step_count` is positive for a turn away from the user."""
        return False

    def handle_key(self, event: KeyEvent) -> bool:
        return False

    def cancel_gesture(self) -> None:
        """Discard any unfinished gesture or preview, because the photo or the active tool has changed."""

    def paint_overlay(self, painter: QPainter, context: ViewContext) -> None:
        """Paint on top of a view while active. `painter` is in view pixels, clipped to the photo."""
