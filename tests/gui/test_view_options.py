"""Enlarging a panel, and hiding the labels or the overlay."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest


def test_key_enlarges_the_last_clicked_panel_across_photos(driver):
    grid = driver.window.view_grid
    view_keys = list(grid.views)
    driver.click_photo(6, 0.5, 0.2)
    driver.send_keys("Z", "Right")
    assert [view for view in grid.findChildren(type(grid.views[6])) if view.isVisible()] == [grid.views[6]]
    assert grid.views[6].width() > 0.95 * grid.width() and grid.views[6].height() > 0.95 * grid.height()
    driver.send_keys("Left", "Z")
    assert list(grid.views) == view_keys


def test_title_button_and_double_click_toggle_the_enlarged_panel(driver):
    grid = driver.window.view_grid
    view = grid.views["truth"]
    driver.click_widget(view, view.enlarge_button_rect.center().toPoint())
    assert list(grid.views) == ["truth"] and driver.state.segment_selection is None
    driver.send_keys("G")  # Hides the ground truth.
    assert list(grid.views) == ["fused"]
    driver.send_keys("G")
    QTest.mouseDClick(view, Qt.MouseButton.LeftButton, pos=view.title_rect.center().toPoint())
    assert len(grid.views) == 5 and driver.state.viewport.zoom == 1


def test_labels_and_overlay_are_hidden_independently(driver):
    view = driver.window.view_grid.views["fused"]
    with_labels = view.grab().toImage()
    driver.send_keys("Shift+H")
    without_labels = view.grab().toImage()
    assert without_labels != with_labels and not view.label_boxes
    driver.send_keys("H")
    assert view.grab().toImage() not in (with_labels, without_labels)
    driver.send_keys("H")
    assert view.grab().toImage() == without_labels
    driver.send_keys("Shift+H")
    assert view.grab().toImage() == with_labels
