"""The tool interface of the photo views."""

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest

from gui.canvas.tools.tool import Tool

LEFT_BUTTON, MIDDLE_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton


class RecordingTool(Tool):
    """Captures left drags, and paints a square at the hovered position."""

    cursor = Qt.CursorShape.BlankCursor

    def __init__(self, session, parent):
        super().__init__(session, parent)
        self.events, self.hover_position = [], None

    def record_event(self, name, event):
        self.events.append((name, round(event.position.x(), 1), round(event.position.y(), 1)))
        return True

    def handle_press(self, event):
        return event.button == LEFT_BUTTON and self.record_event("press", event)

    def handle_move(self, event):
        self.record_event("move", event)

    def handle_release(self, event):
        return self.record_event("release", event)

    def handle_hover(self, event):
        self.hover_position = event and event.position
        self.overlay_changed.emit()

    def cancel_gesture(self):
        self.events.append("cancel")

    def paint_overlay(self, painter, context):
        if self.hover_position:
            center = context.transform.to_pixels.map(self.hover_position).toPoint()
            painter.fillRect(center.x() - 3, center.y() - 3, 6, 6, QColor("magenta"))


@pytest.fixture(name="tool")
def create_tool(driver):
    tools = driver.window.view_grid.tools
    tools.add_tool(tool := RecordingTool(driver.session, tools))
    return tool


def get_pixel_position(view, x, y):
    return view.view_transform.to_pixels.map(QPointF(x, y)).toPoint()


def send_drag(view, start, end, button=LEFT_BUTTON):
    QTest.mousePress(view, button, pos=start)
    QTest.mouseMove(view, end)
    QTest.mouseRelease(view, button, pos=end)


def test_dragging_a_zoomed_photo_pans_and_only_a_click_selects(driver):
    view = driver.window.view_grid.views[4]
    center = get_pixel_position(view, 0.5, 0.5)
    QTest.mouseDClick(view, LEFT_BUTTON, pos=center)
    driver.send_keys("Esc")
    assert driver.state.viewport.zoom == 2.5
    left = view.view_transform.photo_rect.left()
    send_drag(view, center, center + QPoint(30, 0))
    assert view.view_transform.photo_rect.left() == left + 30
    assert driver.state.segment_selection is None
    assert view.cursor().shape() == Qt.CursorShape.ArrowCursor
    send_drag(view, center, center + QPoint(1, 0))
    assert driver.state.segment_selection.level == 4


def test_active_tool_gets_drags_in_normalized_coordinates_and_leaves_others_to_pan(driver, tool):
    driver.window.view_grid.zoom_by(2)
    view = driver.window.view_grid.views[4]
    start, end = get_pixel_position(view, 0.4, 0.4), get_pixel_position(view, 0.6, 0.7)
    send_drag(view, start, end)
    assert tool.events == [("press", 0.4, 0.4), ("move", 0.6, 0.7), ("release", 0.6, 0.7)]
    assert (driver.state.viewport.x, driver.state.segment_selection) == (0.5, None)
    send_drag(view, start, end, MIDDLE_BUTTON)
    assert driver.state.viewport.x == pytest.approx(0.3, abs=0.01)
    assert len(tool.events) == 3


def test_active_tool_sets_the_cursor_and_previews_in_every_view(driver, tool):
    views = driver.window.view_grid.views
    QTest.mouseMove(views[4], get_pixel_position(views[4], 0.2, 0.8))
    assert views[8].cursor().shape() == Qt.CursorShape.BlankCursor
    assert views[8].grab().toImage().pixelColor(get_pixel_position(views[8], 0.2, 0.8)) == QColor("magenta")


def test_changing_the_photo_cancels_an_unfinished_drag(driver, tool):
    view = driver.window.view_grid.views[4]
    center = get_pixel_position(view, 0.5, 0.5)
    QTest.mousePress(view, LEFT_BUTTON, pos=center)
    driver.send_keys("Right")
    QTest.mouseRelease(view, LEFT_BUTTON, pos=center)
    assert tool.events == [("press", 0.5, 0.5), "cancel"]
