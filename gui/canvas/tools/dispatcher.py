"""Routing the input of all photo views to the tools."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QPoint, Qt, Signal
from PySide6.QtGui import QCursor

from gui.canvas.tools.brush import BrushTool
from gui.canvas.tools.extension import ExtensionTool
from gui.canvas.tools.instance_select import InstanceSelectTool
from gui.canvas.tools.pan_zoom import PanZoomTool
from gui.canvas.tools.polygon import PolygonTool
from gui.canvas.tools.prompt import PromptTool
from gui.canvas.tools.select import SelectTool
from gui.canvas.tools.tool import KeyEvent, PointerEvent, Tool
from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields


class ToolDispatcher(QObject):
    """Offers each event to the active tool, and then to `PanZoomTool`."""

    overlay_changed = Signal()
    cursor_changed = Signal()
    menu_requested = Signal(QPoint)  # In global screen coordinates.

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.select_tool = SelectTool(session, self)
        self._pan_zoom_tool = PanZoomTool(session, self)
        self._tools: list[Tool] = []
        self.active_tool: Tool = self.select_tool
        self._capturing_tool: Tool | None = None
        self._is_click_pending = False
        self.add_tool(self.select_tool)
        for tool_type in (InstanceSelectTool, BrushTool, PolygonTool, PromptTool, ExtensionTool):
            self.add_tool(tool_type(session, self))
        session.state.main_model.changed.connect(self._on_state_changed)

    def add_tool(self, tool: Tool) -> None:
        """Give `tool` priority over those added before it."""
        self._tools.insert(0, tool)
        tool.overlay_changed.connect(self.overlay_changed)
        tool.menu_requested.connect(self.menu_requested)
        tool.overlay_changed.connect(self.cursor_changed)
        self._update_active_tool()

    @property
    def cursor(self) -> QCursor | Qt.CursorShape:
        cursors = (tool.cursor for tool in (self._capturing_tool, self.active_tool) if tool)
        return next((cursor for cursor in cursors if cursor is not None), Qt.CursorShape.ArrowCursor)

    def dispatch_press(self, event: PointerEvent) -> None:
        self._is_click_pending = True
        self._capturing_tool = self._capturing_tool or self._find_consumer(
            lambda tool: tool.handle_press(event)
        )

    def dispatch_double_click(self, event: PointerEvent) -> None:
        self._is_click_pending = False
        self._capturing_tool = self._find_consumer(lambda tool: tool.handle_double_click(event))

    def dispatch_move(self, event: PointerEvent) -> None:
        if self._capturing_tool:
            self._capturing_tool.handle_move(event)
            self.cursor_changed.emit()
        else:
            self.active_tool.handle_hover(event)

    def dispatch_release(self, event: PointerEvent) -> None:
        capturing_tool, is_click = self._capturing_tool, self._is_click_pending
        self._release_capture()
        is_consumed = capturing_tool is not None and capturing_tool.handle_release(event)
        if is_click and not is_consumed:
            self._find_consumer(lambda tool: tool.handle_click(event))

    def dispatch_leave(self) -> None:
        self.active_tool.handle_hover(None)

    def dispatch_wheel(self, event: PointerEvent, step_count: float) -> None:
        self._find_consumer(lambda tool: tool.handle_wheel(event, step_count))

    def dispatch_key(self, event: KeyEvent) -> bool:
        """Return whether a tool consumed `event`."""
        return self._find_consumer(lambda tool: tool.handle_key(event)) is not None

    def _find_consumer(self, handle: Callable[[Tool], bool]) -> Tool | None:
        return next(filter(handle, (self.active_tool, self._pan_zoom_tool)), None)

    def _release_capture(self) -> None:
        self._capturing_tool, self._is_click_pending = None, False
        self.cursor_changed.emit()

    def _update_active_tool(self) -> None:
        previous_tool, self.active_tool = (
            self.active_tool,
            next(tool for tool in self._tools if tool.is_enabled),
        )
        if self.active_tool is not previous_tool:
            self._cancel_gesture(previous_tool)

    def _cancel_gesture(self, tool: Tool) -> None:
        self._release_capture()
        tool.cancel_gesture()
        self.overlay_changed.emit()

    def _on_state_changed(self, changed: ChangedFields) -> None:
        if AppState.photo_index in changed:
            self._cancel_gesture(self.active_tool)
        self._update_active_tool()
