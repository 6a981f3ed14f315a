"""The mask editor: its tools, its objects, and the persistence of edits."""

import threading
from functools import partial

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from engine.datasets.load import load_dataset
from engine.editing import operations
from engine.types.mask import SampleGrid
from gui.controllers import instance_map
from gui.dialogs.input_dialogs import WordDialog

LEFT_BUTTON, SHIFT = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier
SQUARE = [(0.2, 0.2), (0.8, 0.2), (0.8, 0.8), (0.2, 0.8)]


def get_view(driver):
    return driver.window.view_grid.views["editor"]


def to_view_pixel(driver, x, y):
    return get_view(driver).view_transform.to_pixels.map(QPointF(x, y)).toPoint()


def send_stroke(driver, *points, button=LEFT_BUTTON):
    """Drag through normalized `points`, without waiting for the result."""
    view, positions = get_view(driver), [to_view_pixel(driver, *point) for point in points]
    QTest.mousePress(view, button, pos=positions[0])
    for position in positions[1:]:
        QTest.mouseMove(view, position)
    QTest.mouseRelease(view, button, pos=positions[-1])


def paint_stroke(driver, *points):
    send_stroke(driver, *points)
    driver.wait_until_idle()


def click_points(driver, *points):
    for point in points:
        driver.click_photo("editor", *point)


def type_word(driver, word):
    QTest.keyClicks(driver.window.findChild(WordDialog).word_edit, f"{word}\r")
    driver.wait_until_idle()


def get_word_at(driver, x, y):
    instance = driver.state.instance_map.get_instance_at(x, y)
    return instance and instance.word


def get_word_map(annotation):
    """Return each pixel's word at full resolution, with "" for none."""
    photo = annotation.photo
    return np.array([*annotation.vocabulary, ""])[annotation.fused((photo.width, photo.height))]


def get_screen_color(driver, x, y):
    return get_view(driver).grab().toImage().pixelColor(to_view_pixel(driver, x, y)).name()


def get_listed_objects(driver):
    return [instance[1:3] for instance in driver.window.inspector.objects_panel.instances]


@pytest.fixture(name="editor")
def open_editor(driver):
    """Return a driver with a 6-pixel brush on a 96 × 64 photo of sky above grass."""
    driver.send_keys("U")
    driver.window.edit_bar.size_box.setValue(6)
    return driver


@pytest.fixture(name="kite_editor")
def open_kite_editor(editor):
    """Return `editor` with two separate kites, of which the second is selected."""
    editor.send_keys("C")
    type_word(editor, "kite")
    paint_stroke(editor, (0.2, 0.2), (0.3, 0.2))
    editor.send_keys("Return")
    paint_stroke(editor, (0.7, 0.2), (0.8, 0.2))
    return editor


def test_editor_fills_canvas_and_returns_to_panels(driver):
    window, keys = driver.window, list(driver.window.view_grid.views)
    page = window.inspector.currentWidget()
    driver.click_widget(driver.tool_bar.widgetForAction(window.action_registry["edit_masks"]))
    assert list(window.view_grid.views) == ["editor"]
    assert get_view(driver).width() > 0.9 * window.view_grid.width()
    assert get_view(driver).layer.title == "Keywords’ map"
    assert [chip.word for chip in window.word_picker.word_chips.chips[:2]] == ["sky", "grass"]
    assert window.inspector.objects_panel.isVisible()
    assert sorted(get_listed_objects(driver)) == [("grass", False), ("sky", False)]
    driver.go_to_photo("p50.png")
    assert get_view(driver).layer.title == "Prediction"
    driver.send_keys("Esc")
    assert (list(window.view_grid.views), window.inspector.currentWidget()) == (keys, page)
    assert not window.edit_bar.isVisible()


def test_brush_changes_only_pixels_under_it(editor):
    before = get_word_map(editor.state.edit_annotation)
    editor.send_keys("2")
    paint_stroke(editor, (24 / 96, 12 / 64), (48 / 96, 12 / 64), (72 / 96, 12 / 64))
    after = get_word_map(editor.state.edit_annotation)
    rows, columns = np.nonzero(before != after)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (9, 14, 21, 74)
    assert set(after[9:15, 24:72].ravel()) == {"grass"}
    assert get_view(editor).layer.title == "Keywords’ map, edited"


def test_each_stroke_is_one_undo_step(editor):
    editor.send_keys("I")
    for x in (0.2, 0.5, 0.8):
        send_stroke(editor, (x, 0.1), (x, 0.9))
    editor.send_keys("Ctrl+Z")  # Pressed while the strokes are still queued.
    assert [get_word_at(editor, x, 0.8) for x in (0.2, 0.5, 0.8)] == [None, None, "grass"]
    editor.send_keys("Ctrl+Z", "Ctrl+Z", "Ctrl+Shift+Z")
    assert [get_word_at(editor, x, 0.8) for x in (0.2, 0.5, 0.8)] == [None, "grass", "grass"]
    assert (editor.state.tool, editor.state.photo.name) == ("eraser", "p00.png")


def test_stroke_stays_on_screen_until_stored_map_has_it(editor, monkeypatch):
    gates = {name: threading.Event() for name in ("paint_mask", "_build_instance_map")}

    def run_after_gate(function, *args):
        gates[function.__name__].wait(60)
        return function(*args)

    for module, name in zip((operations, instance_map), gates, strict=True):
        monkeypatch.setattr(module, name, partial(run_after_gate, getattr(module, name)))
    editor.send_keys("2")
    colors = [get_screen_color(editor, 0.4, 0.2)]
    send_stroke(editor, (0.2, 0.2), (0.8, 0.2))
    colors.append(get_screen_color(editor, 0.4, 0.2))
    gates["paint_mask"].set()
    editor.qtbot.waitUntil(lambda: bool(editor.state.photo.edits))
    colors.append(get_screen_color(editor, 0.4, 0.2))
    gates["_build_instance_map"].set()
    editor.wait_until_idle()
    assert colors[0] != colors[1] == colors[2] == get_screen_color(editor, 0.4, 0.2)
    assert editor.state.pending_masks == ()


def test_brush_extends_object_under_it_unless_next_object_was_started(kite_editor):
    kite_editor.send_keys("Esc")
    paint_stroke(kite_editor, (0.3, 0.2), (0.3, 0.4))
    paint_stroke(kite_editor, (0.7, 0.2), (0.7, 0.4))
    get_instance = kite_editor.state.instance_map.get_instance_at
    assert (
        get_instance(0.3, 0.4) == get_instance(0.2, 0.2) != get_instance(0.7, 0.4) == get_instance(0.8, 0.2)
    )
    kite_editor.send_keys("Return")
    paint_stroke(kite_editor, (0.3, 0.4), (0.4, 0.4))
    assert get_listed_objects(kite_editor).count(("kite", True)) == 3


def test_right_drag_pans_and_keys_resize_brush(editor):
    editor.send_keys("+", "+", ".", ".", ",")
    assert editor.window.edit_bar.size_box.value() == 8
    send_stroke(editor, (0.5, 0.5), (0.6, 0.5), button=Qt.MouseButton.RightButton)
    editor.wait_until_idle()
    assert editor.state.viewport.x == pytest.approx(0.4, abs=0.01)
    assert not editor.state.photo.edits


def test_polygon_has_hole_and_takes_vertices_back(editor):
    editor.send_keys("Y", "C")
    type_word(editor, "frame")
    click_points(editor, *SQUARE, (0.05, 0.5))
    editor.send_keys("Backspace")
    click_points(editor, SQUARE[0], (0.4, 0.4), (0.6, 0.4), (0.9, 0.9))
    editor.send_keys("Ctrl+Z")
    click_points(editor, (0.6, 0.6), (0.4, 0.6))
    editor.send_keys("Return")
    expected = np.zeros((64, 96), bool)
    expected[13:51, 19:77], expected[26:38, 38:58] = True, False
    assert np.array_equal(get_word_map(editor.state.edit_annotation) == "frame", expected)


def test_escape_cancels_polygon_and_delete_erases_inside_it(editor):
    editor.send_keys("Y")
    click_points(editor, *SQUARE)
    editor.send_keys("Esc", "Return")
    assert (editor.state.tool, bool(editor.state.photo.edits)) == ("polygon", False)
    click_points(editor, *SQUARE)
    editor.send_keys("Del")
    assert (get_word_at(editor, 0.5, 0.7), get_word_at(editor, 0.5, 0.9)) == (None, "grass")


def test_object_list_follows_canvas_and_merges_relabels_and_deletes(kite_editor):
    editor, panel = kite_editor, kite_editor.window.inspector.objects_panel
    editor.send_keys("V")
    click_points(editor, (0.25, 0.2))
    assert [index.row() for index in panel.gallery.selectedIndexes()] == [0]
    editor.click_tile(panel.gallery, 1, Qt.KeyboardModifier.ControlModifier)
    editor.send_keys("J")
    assert get_listed_objects(editor).count(("kite", True)) == 1
    editor.click_widget(panel.relabel_button)
    type_word(editor, editor.markup_word)
    assert get_word_at(editor, 0.25, 0.2) == get_word_at(editor, 0.75, 0.2) == editor.markup_word
    QTest.mouseClick(get_view(editor), LEFT_BUTTON, SHIFT, to_view_pixel(editor, 0.5, 0.9))
    editor.send_keys("Del")
    assert get_listed_objects(editor) == [("sky", False)]
    editor.send_keys("Ctrl+Z")
    assert (get_word_at(editor, 0.25, 0.2), get_word_at(editor, 0.5, 0.9)) == (editor.markup_word, "grass")


def test_uncountable_word_is_one_region(kite_editor):
    checkbox = kite_editor.window.inspector.objects_panel.countable_checkbox
    assert checkbox.isChecked()
    checkbox.click()
    kite_editor.wait_until_idle()
    assert get_listed_objects(kite_editor).count(("kite", True)) == 1
    assert not checkbox.isChecked()
    assert [instance.word for instance in kite_editor.state.selected_instances] == ["kite"]


def test_renamed_word_is_renamed_in_draft_and_word_picker(editor):
    editor.send_keys("2")
    editor.session.review.apply_decision(lambda review: review.rename_word("grass", "lawn"), "")
    editor.wait_until_idle()
    assert (editor.state.edit_word, get_word_at(editor, 0.5, 0.9)) == ("lawn", "lawn")
    assert "grass" not in editor.state.word_choices


def test_finish_stores_displayed_map_and_skips_finished_photos(editor):
    editor.send_keys("N", "Shift+Return", "P", "P", "2")
    paint_stroke(editor, (0.2, 0.2), (0.8, 0.2))
    expected = get_word_map(editor.state.edit_annotation)
    editor.click_widget(editor.window.edit_bar.finish_button)
    assert (editor.state.photo.name, editor.state.tool) == ("p02.png", "brush")
    editor.go_to_photo("p00.png")
    assert get_view(editor).layer.title == "Finished"
    assert np.array_equal(get_word_map(editor.state.edit_annotation), expected)
    editor.click_widget(editor.window.edit_bar.reset_button)
    assert (get_view(editor).layer.title, get_word_at(editor, 0.5, 0.2)) == ("Keywords’ map", "sky")
    editor.send_keys("Ctrl+Z")
    assert np.array_equal(get_word_map(editor.state.edit_annotation), expected)


def test_edited_pixels_survive_quit_retraining_and_another_method(kite_editor, dataset_directory):
    editor = kite_editor
    editor.send_keys("I")
    paint_stroke(editor, (0.5, 0.1), (0.5, 0.9))
    expected = get_word_map(editor.state.edit_annotation)
    is_edited = editor.state.photo.edits.render_map(SampleGrid.from_size((96, 64))).indices > -2
    assert set(expected[is_edited]) == {"kite", ""}

    def check_edited_pixels():
        for annotation in (editor.state.edit_annotation, editor.model.annotation):
            assert np.array_equal(get_word_map(annotation)[is_edited], expected[is_edited])

    editor.launch_window(dataset_directory)
    editor.send_keys("D")
    check_edited_pixels()
    space = editor.model.space
    editor.run_action("train")
    assert editor.model.space is not space
    check_edited_pixels()
    editor.choose_item(editor.tool_bar.rule_box, "paper")
    assert editor.model.space.method.rule == "paper"
    check_edited_pixels()
    editor.window.threshold_bar.slider.setValue(editor.window.threshold_bar.slider.maximum())
    editor.wait_until_idle()
    check_edited_pixels()


@pytest.mark.parametrize("way_out", ["quit", "next_photo"])
def test_queued_strokes_are_stored_on_their_own_photo(editor, dataset_directory, way_out):
    for y in (0.2, 0.5, 0.8):
        send_stroke(editor, (0.2, y), (0.8, y))
    editor.close_window() if way_out == "quit" else editor.send_keys("N")
    photos = load_dataset(dataset_directory, cache=editor.cache).photos
    assert [len(photo.edits.edits) for photo in photos[:2]] == [3, 0]


def test_large_photo_without_space_is_edited_and_drawn_pixel_exact(empty_driver, tmp_path):
    driver, size = empty_driver, (4800, 3200)
    (tmp_path / "large").mkdir()
    Image.new("RGB", size, "gray").save(tmp_path / "large" / "gray.jpg")
    driver.launch_window(tmp_path / "large")
    driver.send_keys("U", "Shift+H")
    driver.window.edit_bar.size_box.setValue(1)
    driver.window.view_grid.zoom_by(24)
    driver.wait_until_idle()
    point = 2400.5 / size[0], 1600.5 / size[1]
    paint_stroke(driver, point)
    type_word(driver, "speck")
    paint_stroke(driver, point)
    (edit,) = driver.state.photo.edits.edits
    assert (edit.mask.canvas_size, edit.mask.box) == (size, (2400, 1600, 2401, 1601))
    driver.send_keys("V")
    QApplication.processEvents()
    colors = [get_screen_color(driver, point[0] + offset / size[0], point[1]) for offset in (-2, 0, 2)]
    assert colors[0] == colors[2] == "#808080" != colors[1]
    assert get_listed_objects(driver) == [("speck", True)]
