"""Decisions on a selected segment or region, which are stored as masks."""

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gui.dialogs.input_dialogs import WordDialog


def get_fused_word(driver, x, y):
    return driver.window.view_grid.views["fused"].layer.overlay.get_word_at(QPointF(x, y))


def test_rejecting_segment_excludes_only_its_pixels_and_keeps_keyword(driver):
    before = driver.model.annotation.fused()
    driver.click_photo(8, 0.2, 0.1)
    segment = driver.model.annotation.regions.segment_map(8) == driver.state.segment_selection.segment
    driver.send_keys("R")
    after = driver.model.annotation.fused()
    assert np.mean(segment == (before != after)) > 0.98
    assert get_fused_word(driver, 0.2, 0.1) is None
    assert (driver.state.photo.keywords, driver.state.photo.rejected) == (("sky", "grass"), ())
    assert driver.state.tool is None


def test_accepting_region_stores_it_unchanged(driver):
    size = driver.state.photo.width, driver.state.photo.height
    before = driver.model.annotation.fused(size)
    driver.click_photo("fused", 0.5, 0.9)
    driver.send_keys("A")
    (edit,) = driver.state.photo.edits.edits
    assert edit.word == "grass"
    assert edit.mask.to_array(size)[57, 48]
    assert np.array_equal(driver.model.annotation.fused(size), before)
    assert driver.window.view_grid.views["fused"].layer.subtitle == "edited"


def test_context_menu_relabels_region_and_opens_it_in_editor(driver):
    view = driver.window.view_grid.views["fused"]
    position = view.view_transform.to_pixels.map(QPointF(0.2, 0.1)).toPoint()
    QTest.mouseClick(view, Qt.MouseButton.RightButton, pos=position)
    menu = QApplication.activePopupWidget()
    action = next(action for action in menu.actions() if action.text() == "This is “grass”")
    driver.click_widget(menu, menu.actionGeometry(action).center())
    assert list(driver.window.view_grid.views) == ["editor"]
    assert driver.state.selected_instances == [driver.state.instance_map.get_instance_at(0.2, 0.1)]
    assert driver.state.selected_instances[0].word == driver.state.edit_word == "grass"


def test_keyboard_assigns_new_word_and_no_word(driver):
    driver.send_keys("F", *["Ctrl+Up"] * 4)
    point = driver.state.selected_point
    evidence_panel = driver.window.inspector.evidence_panel
    assert evidence_panel.explanation_label.text == "Labelled “sky”"
    QTest.keyClicks(driver.run_action("correct", WordDialog).word_edit, "kite\r")
    driver.send_keys("D", "F")
    assert get_fused_word(driver, *point) == "kite"
    driver.click_photo("fused", *point)
    driver.send_keys("X")
    assert (get_fused_word(driver, *point), get_fused_word(driver, 0.2, 0.9)) == (None, "grass")
    driver.click_photo("fused", *point)
    assert evidence_panel.explanation_label.text.startswith("No word. You ")
    driver.send_keys("Ctrl+Z", "Ctrl+Z")
    assert get_fused_word(driver, *point) == "sky"


def test_fused_map_point_has_evidence(driver):
    driver.click_photo("fused", 0.5, 0.9)
    evidence_panel = driver.window.inspector.evidence_panel
    assert evidence_panel.title_label.text.startswith("This point")
    assert evidence_panel.sources
    assert all("grass" in source.evidence.keywords for source in evidence_panel.sources)
