"""Drawing polygons, with holes."""

from PySide6.QtCore import QLineF, QObject, QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF

from gui.canvas.tools.tool import KeyEvent, PointerEvent, Tool, ViewContext
from gui.controllers.session import Session
from gui.state.values import NormalizedPoint
from gui.theme.theme import with_opacity

_SNAP_DISTANCE = 7  # In view pixels. A click this near to the first vertex closes the ring.
_MIN_VERTEX_COUNT = 3
_OPEN_HINT = (
    "Click the first vertex to close the ring. Enter fills, Backspace takes a vertex back, Esc cancels."
)
_CLOSED_HINT = "Enter fills the polygon, and Delete erases inside it. Another ring inside it cuts a hole."


class PolygonTool(Tool):
    """Rings are filled by the even-odd rule, so that an inner ring is a hole."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(session, parent)
        self.rings: list[list[NormalizedPoint]] = [[]]  # The last one is open.
        self._position: QPointF | None = None  # Of the pointer, in view pixels.

    @property
    def is_enabled(self) -> bool:
        return self.state.tool == "polygon"

    @property
    def cursor(self) -> Qt.CursorShape:
        return Qt.CursorShape.CrossCursor

    def handle_click(self, event: PointerEvent) -> bool:
        if event.button == Qt.MouseButton.RightButton:
            return self._remove_vertex()
        if event.button != Qt.MouseButton.LeftButton:
            return False
        if event.modifiers & Qt.KeyboardModifier.ControlModifier:
            self.session.editing.select_instance_at(event.point)
        elif self._is_closing(event.context, event.pixel_position):
            self.rings.append([])
        else:
            self.rings[-1].append(event.point)
        self._show_progress()
        return True

    def handle_double_click(self, event: PointerEvent) -> bool:
        """Fill the polygon, whose last vertex the first click has added."""
        if event.button == Qt.MouseButton.LeftButton:
            self._apply_polygon(is_erasing=False)
        else:
            self.handle_click(event)
        return True

    def handle_hover(self, event: PointerEvent | None) -> None:
        self._position = event.pixel_position if event else None
        if any(self.rings):
            self.overlay_changed.emit()

    def handle_key(self, event: KeyEvent) -> bool:
        if not any(self.rings):
            return False
        if event.is_enter or event.key == Qt.Key.Key_Delete:
            self._apply_polygon(is_erasing=not event.is_enter)
        elif event.key in (Qt.Key.Key_Backspace, Qt.Key.Key_Undo):
            self._remove_vertex()
        elif event.key == Qt.Key.Key_Escape:
            self.cancel_gesture()
        else:
            return False
        return True

    def cancel_gesture(self) -> None:
        if any(self.rings):
            self.rings = [[]]
            self._show_progress()

    def paint_overlay(self, painter: QPainter, context: ViewContext) -> None:
        *closed_rings, open_ring = (
            [context.transform.to_pixels.map(QPointF(*point)) for point in ring] for ring in self.rings
        )
        is_closing = self._position is not None and self._is_closing(context, self._position)
        pointer = [] if self._position is None or not open_ring else [self._position]
        path = QPainterPath()
        for ring in closed_rings:
            path.addPolygon(QPolygonF(ring))
            path.closeSubpath()
        path.addPolygon(QPolygonF(open_ring + (open_ring[:1] if is_closing else pointer)))
        color = self.state.get_edit_color(self.state.edit_word)
        painter.fillPath(path, with_opacity(color, 0.35))
        painter.strokePath(path, QPen(QColor(0, 0, 0, 150), 2.6))
        painter.strokePath(path, QPen(QColor("white"), 1))
        painter.setPen(QPen(QColor("white"), 1))
        painter.setBrush(QColor(color))
        for ring in (*closed_rings, open_ring):
            for vertex in ring:
                painter.drawEllipse(vertex, 3, 3)
        if open_ring:
            radius = _SNAP_DISTANCE if is_closing else 4.5
            painter.drawEllipse(open_ring[0], radius, radius)

    def _is_closing(self, context: ViewContext, pixel_position: QPointF) -> bool:
        if len(self.rings[-1]) < _MIN_VERTEX_COUNT:
            return False
        first_vertex = context.transform.to_pixels.map(QPointF(*self.rings[-1][0]))
        return QLineF(first_vertex, pixel_position).length() <= _SNAP_DISTANCE

    def _remove_vertex(self) -> bool:
        """Remove the last vertex, or reopen the last ring. Return False if there is none."""
        if not any(self.rings):
            return False
        (self.rings[-1] or self.rings).pop()
        self._show_progress()
        return True

    def _apply_polygon(self, is_erasing: bool) -> None:
        if rings := [ring for ring in self.rings if len(ring) >= _MIN_VERTEX_COUNT]:
            self.cancel_gesture()
            self.session.editing.apply_polygon(rings, is_erasing)

    def _show_progress(self) -> None:
        self.session.editing.set_hint(_OPEN_HINT if self.rings[-1] else _CLOSED_HINT if self.rings[0] else "")
        self.overlay_changed.emit()
