"""The feature space plot, used with the mouse and the keyboard."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, QRect, QSize, Qt
from PySide6.QtGui import QPolygonF
from PySide6.QtTest import QTest

from engine.models.method import Method
from gui.dialogs.selection_grid_dialog import SelectionGridDialog
from gui.dialogs.tiles import TileMark
from gui.rendering.point_raster import find_nearest_point, find_points_in_polygon, rasterize_points

LEFT_BUTTON = Qt.MouseButton.LeftButton


def open_plot(driver):
    driver.send_keys("F7")
    panel = driver.window.feature_space_panel
    view = driver.wait_for_view(panel.plot)
    view.grab()
    return panel, view


def drag_around(driver, view, rect):
    QTest.mousePress(view.viewport(), LEFT_BUTTON, pos=rect.topLeft())
    for corner in (rect.topRight(), rect.bottomRight(), rect.bottomLeft()):
        QTest.mouseMove(view.viewport(), corner)
    QTest.mouseRelease(view.viewport(), LEFT_BUTTON, pos=rect.bottomLeft())
    driver.wait_until_idle()


def open_grid(driver, panel, word):
    driver.click_widget(panel.review_button)
    dialog = driver.window.findChild(SelectionGridDialog)
    dialog.word_edit.insert(word)
    QTest.keyClick(dialog.word_edit, Qt.Key.Key_Return)
    return dialog


def test_raster_keeps_the_front_point_and_clips_at_the_edges():
    pixels = np.float32([[10, 10], [10, 10], [39, 0], [-50, 10], [25, 20]])
    index_map = rasterize_points(pixels, np.array([1, 0, 2, 3, 4]), QSize(40, 30), 2)
    assert index_map.shape == (60, 80)
    assert set(index_map.flat) == {-1, 0, 2, 4}
    assert (index_map[:, :10] == -1).all()
    assert [find_nearest_point(index_map, x, y, 4) for x, y in ((20, 29), (79, 0), (2, 58))] == [0, 2, None]
    triangle = QPolygonF([QPointF(-99, 0), QPointF(30, 0), QPointF(0, 30)])
    assert find_points_in_polygon(pixels, triangle, QSize(40, 30)).tolist() == [1, 1, 0, 0, 0]


def test_hover_click_and_lasso_then_assign_a_word_to_segments(driver):
    state = driver.state
    assert not driver.window.feature_space_panel.isVisible()
    panel, view = open_plot(driver)
    scatter = state.scatter
    assert scatter.projection.is_final and len(scatter.projection) == 54 * 18
    assert not driver.window.inspector.isVisible()
    assert view.visible_words and set(view.visible_words) <= set(driver.model.space.vocabulary)

    position = QPoint(*view.map_points()[500].astype(int).tolist())
    QTest.mouseMove(view.viewport(), position)
    point_index = view.hovered_point
    assert np.abs(view.map_points()[point_index] - position.toTuple()).max() < 8
    view.grab()
    driver.click_widget(view.viewport(), position)
    assert state.photo == scatter.get_photo(point_index)
    assert (state.segment_selection.level, state.segment_selection.segment) == scatter.get_segment(
        point_index
    )
    assert [scatter.get_photo(index) for index in view.marked_points] == [state.photo] * 18

    rect = QRect(position - QPoint(14, 14), position + QPoint(14, 14))
    drag_around(driver, view, rect)
    selected = state.selected_points
    distances = np.abs(view.map_points() - position.toTuple()).max(axis=1)
    assert set(np.flatnonzero(distances < 13)) <= set(selected) <= set(np.flatnonzero(distances < 15))
    photo_indices = sorted(set(scatter.projection.photo_indices[selected]))
    assert list(state.listed_indices) == list(state.selected_indices) == photo_indices

    dialog = open_grid(driver, panel, "moss")
    assert sorted(tile.photo_index for tile in dialog.tiles.tiles) == photo_indices
    driver.wait_until_idle()
    assert dialog.tiles.get_marked_photos(TileMark.ACCEPT) and dialog.tiles.is_loaded
    assert dialog.assign_button.text() == f"Assign to {len(selected)} segments"
    driver.click_widget(dialog.assign_button)
    assert [i for i, photo in enumerate(state.dataset.photos) if "moss" in photo.edits.words] == photo_indices
    assert {state.scatter.get_word(index) for index in selected} == {"moss"}
    assert state.scatter.projection.positions is scatter.projection.positions
    driver.send_keys("Ctrl+Z")
    assert not any(photo.edits for photo in state.dataset.photos)
    assert np.array_equal(state.scatter.word_indices, scatter.word_indices)

    word = scatter.find_commonest_word(selected)
    driver.click_widget(open_grid(driver, panel, word).reject_button)
    assert word not in {state.scatter.get_word(index) for index in selected}
    assert not any(photo.rejected for photo in state.dataset.photos)

    driver.click_widget(view.viewport(), QPoint(1, 1))
    assert len(state.listed_indices) == 54 and not panel.review_button.isEnabled()
    driver.send_keys("F7")
    assert driver.window.inspector.isVisible() and state.scatter is None


def test_reject_a_word_for_the_selected_photos_except_one(driver, tmp_path):
    state = driver.state
    driver.session.feature_space.set_options(unit="photos")
    panel, view = open_plot(driver)
    driver.choose_item(panel.color_box, "By keyword")
    driver.choose_item(panel.word_box, "sky")
    drag_around(driver, view, view.rect().adjusted(2, 2, -2, -2))
    assert driver.listed_names == [f"p{index:02}.png" for index in range(0, 45, 3)]

    dialog = open_grid(driver, panel, "sky")
    QTest.keyClick(dialog.tiles, Qt.Key.Key_A)
    expected = set(state.listed_indices) - {dialog.tiles.tiles[0].photo_index}
    driver.click_widget(dialog.reject_button)
    assert {index for index, photo in enumerate(state.dataset.photos) if "sky" in photo.rejected} == expected

    driver.set_file_dialog_result(tmp_path / "plot.svg")
    driver.click_widget(panel.export_button)
    assert "t-SNE of 54 photos" in (tmp_path / "plot.svg").read_text("utf-8")


@pytest.mark.parametrize("rule", ["paper", "learned"])
def test_threshold_moves_the_points_only_under_paper(empty_driver, dataset_directory, rule):
    driver = empty_driver
    driver.launch_window(dataset_directory, method=Method("classic", rule))
    driver.session.feature_space.set_options(unit="photos")
    open_plot(driver)
    before = driver.state.scatter
    driver.session.thresholds.set_threshold(0.99)
    driver.wait_until_idle()
    after = driver.state.scatter
    assert after is not before
    assert np.array_equal(after.projection.positions, before.projection.positions) == (rule == "learned")
