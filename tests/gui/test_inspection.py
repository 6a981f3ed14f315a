"""Browsing photos, and inspecting their labels and evidence."""

import shutil
from itertools import combinations

import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QTextDocument, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel

from engine.models.method import Method
from gui.theme.text import format_tooltip


def get_label_texts(view):
    return {label.text for label in view.label_boxes}


def test_photo_is_labeled_at_every_level(driver):
    views = driver.window.view_grid.views
    assert list(views) == [4, 6, 8, "fused", "truth"]
    assert all(get_label_texts(view) == {"sky", "grass"} for view in views.values())
    assert driver.predicted_words == {"sky": "right", "grass": "right"}
    assert "without its own keywords" in driver.window.heading.details


def test_demo_opens_labeled_with_both_methods(empty_driver):
    empty_driver.launch_window("demo", method=Method())
    assert empty_driver.model.annotation.words
    empty_driver.choose_item(empty_driver.tool_bar.rule_box, "paper")
    empty_driver.choose_item(empty_driver.tool_bar.descriptor_box, "classic")
    assert empty_driver.model.space.method == Method("classic", "paper")
    assert empty_driver.model.annotation


def test_arrow_keys_navigate_photos(driver):
    driver.send_keys("Right", "Right", "Right", "Left")
    assert driver.window.heading.name == "p02.png"
    assert driver.window.browser.gallery.currentIndex().row() == 2
    driver.window.browser.gallery.setFocus()
    driver.send_keys("Right", "Right")
    assert driver.window.heading.name == "p04.png"
    assert set(driver.predicted_words) == {"空", "sand"}


def test_rapid_navigation_never_shows_stale_labels(driver):
    state, photo_pairs = driver.state, []
    state.main_model.changed.connect(
        lambda _: (
            state.main_model.annotation
            and photo_pairs.append((state.main_model.annotation.photo, state.photo))
        )
    )
    for index in range(40):
        QTest.keyClick(driver.window.view_grid, Qt.Key.Key_Right)
        overlay = driver.window.view_grid.views[4].layer.overlay
        assert overlay is state.main_model.level_overlays.get(4)
        if index % 3:
            QTest.qWait(index % 5)
    driver.wait_until_idle()
    assert photo_pairs[-1][1].name == "p40.png"
    assert all(annotated_photo == current_photo for annotated_photo, current_photo in photo_pairs)


def test_segment_evidence_navigates_to_training_photo_and_back(driver):
    driver.click_photo(6, 0.5, 0.1)
    evidence_panel = driver.window.inspector.evidence_panel
    assert evidence_panel.isVisible()
    assert evidence_panel.best_words[0][0] == "sky"
    assert evidence_panel.sources
    assert all(
        "sky" in source.evidence.keywords and source.photo.name != "p00.png"
        for source in evidence_panel.sources
    )
    selection, first_evidence = driver.state.segment_selection, evidence_panel.sources[0].evidence
    driver.click_tile(evidence_panel.photo_gallery, 0)
    assert driver.window.heading.name == first_evidence.name
    assert driver.window.view_grid.views[first_evidence.level].layer.selected_value == first_evidence.segment
    driver.send_keys("Backspace")
    assert (driver.window.heading.name, driver.state.segment_selection) == ("p00.png", selection)


def test_moved_training_photos_can_be_located(driver, dataset_directory, tmp_path):
    driver.set_file_dialog_result(tmp_path / "mine.space")
    driver.run_action("save")
    moved_directory, other_directory = shutil.move(dataset_directory, tmp_path / "moved"), tmp_path / "other"
    other_directory.mkdir()
    driver.write_photo(other_directory / "new.png", "sky", "sand", 99)
    driver.launch_window(other_directory, tmp_path / "mine.space")
    driver.click_photo(4, 0.5, 0.1)
    evidence_panel = driver.window.inspector.evidence_panel
    assert evidence_panel.moved_notice.isVisible()
    driver.set_file_dialog_result(moved_directory)
    driver.run_action("locate")
    assert not evidence_panel.moved_notice.isVisible()
    driver.send_keys("A")  # A review decision must keep the located paths.
    driver.click_photo(4, 0.5, 0.9)
    assert not evidence_panel.moved_notice.isVisible()
    driver.click_tile(evidence_panel.photo_gallery, 0)
    assert driver.state.photo.path.parent == moved_directory


def test_predicted_word_shows_segment_and_heat_map(driver):
    driver.send_keys("F")
    assert "fused" not in driver.window.view_grid.views
    chips = driver.window.caption.word_chips
    index = [chip.word for chip in chips.chips].index("grass")
    driver.click_widget(chips, chips.get_chip_rects()[index].center().toPoint())
    predicted_word, views = driver.model.annotation.words[index], driver.window.view_grid.views
    assert views[predicted_word.level].layer.selected_value == predicted_word.segment
    heat_map = views["fused"].layer.heat_map
    assert heat_map[-200] > heat_map[200]
    driver.send_keys("Esc")
    assert "fused" not in driver.window.view_grid.views


def test_views_zoom_together_and_labels_stay_disjoint_and_visible(driver):
    views = list(driver.window.view_grid.views.values())
    anchor = views[0].view_transform.to_pixels.map(QPointF(0.3, 0.5))
    for _ in range(4):
        buttons, modifiers = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
        wheel = QWheelEvent(
            anchor, anchor, QPoint(), QPoint(0, 240), buttons, modifiers, Qt.ScrollPhase.NoScrollPhase, False
        )
        QApplication.sendEvent(views[0], wheel)
        driver.wait_until_idle()
        for view in views:
            assert view.view_transform.to_normalized.map(anchor).x() == pytest.approx(0.3, abs=0.01)
            assert view.label_boxes
            assert all(view.view_transform.visible_rect.contains(label.box) for label in view.label_boxes)
            assert not any(
                first_label.box.intersects(second_label.box)
                for first_label, second_label in combinations(view.label_boxes, 2)
            )
    assert driver.state.viewport.zoom == pytest.approx(1.25**8)
    driver.send_keys("0")
    assert driver.state.viewport.zoom == 1


def test_zoom_loads_full_resolution(driver, tmp_path):
    Image.open(driver.state.photo.path).resize((3000, 2000)).save(tmp_path / "large.jpg")
    driver.drop_paths(tmp_path / "large.jpg")
    assert driver.state.detail_image is None
    driver.send_keys(*"+" * 12)
    assert driver.state.detail_image.width() == 3000


def test_hover_highlights_same_area_in_other_levels(driver):
    views = driver.window.view_grid.views
    before = views[8].grab().toImage()
    QTest.mouseMove(views[4], views[4].view_transform.to_pixels.map(QPointF(0.5, 0.9)).toPoint())
    after = views[8].grab().toImage()
    inside, outside = (views[8].view_transform.to_pixels.map(QPointF(0.5, y)).toPoint() for y in (0.93, 0.03))
    assert after.pixelColor(inside).lightness() > before.pixelColor(inside).lightness()
    assert after.pixelColor(outside) == before.pixelColor(outside)


def test_shortcut_hides_overlay(driver):
    driver.send_keys("H")
    views = driver.window.view_grid.views
    images = [views[key].grab(views[key].view_transform.visible_rect.toRect()).toImage() for key in (4, 8)]
    assert images[0] == images[1]
    assert not views[4].label_boxes


def test_word_table_sorts_and_shows_word_outcomes(driver):
    driver.send_keys("Ctrl+3")
    table, view = driver.window.inspector.word_table, driver.window.inspector.word_view
    assert table.words[-1] == "rare"
    assert "1 rare" in table.summary_label.text
    driver.send_keys("Space")
    assert table.words[0] == "rare"
    table.search_edit.setText("SAND")
    driver.click_widget(table.table.viewport(), QPoint(30, 8))
    driver.click_widget(view.kind_buttons.button(1))
    assert len(view.photo_indices) == 15
    assert all("sand" in driver.state.get_photo(index).keywords for index in view.photo_indices)
    driver.click_tile(view.gallery, 2)
    assert (driver.state.photo_index, driver.state.segment_selection.word) == (view.photo_indices[2], "sand")
    assert view.isVisible()


def test_browser_searches_filters_and_sorts(driver):
    filters = driver.window.browser.filters
    driver.send_keys("Ctrl+F")
    QTest.keyClicks(filters.search_edit, "SAND p0")
    driver.qtbot.waitUntil(lambda: driver.listed_names == ["p03.png", "p04.png", "p05.png"])
    assert driver.state.photo.name == "p03.png"
    filters.search_edit.clear()
    driver.click_widget(filters.more_button)
    driver.choose_item(filters.split_box, "Test")
    driver.choose_item(filters.word_box, "dusk")
    assert sorted(driver.listed_names) == ["p38.png", "p41.png", "p44.png"]
    driver.click_widget(filters.more_button)
    driver.click_widget(filters.more_button)
    driver.choose_item(filters.order_box, "Worst")
    assert set(driver.listed_names[:2]) == {"p01.png", "p02.png"}  # Nothing in them shows "rare".


def test_dropped_photo_is_annotated(driver, tmp_path):
    driver.write_photo(tmp_path / "new.png", "dusk", "sand", 99)
    driver.drop_paths(tmp_path / "new.png")
    assert driver.predicted_words == {"dusk": "", "sand": ""}
    assert driver.listed_names[0] == "new.png"
    (tmp_path / "notes.png").write_text("hello")
    driver.drop_paths(tmp_path / "notes.png")
    assert "notes.png" in driver.pop_error_message()


def test_keywords_are_displayed_as_plain_text(driver):
    driver.go_to_photo("p06.png")
    driver.click_photo(4, 0.5, 0.9)
    assert driver.markup_word in driver.predicted_words
    assert driver.markup_word in get_label_texts(driver.window.view_grid.views[4])
    assert driver.markup_word in driver.window.inspector.evidence_panel.explanation_label.text
    assert {label.textFormat() for label in driver.window.findChildren(QLabel)} == {Qt.TextFormat.PlainText}
    document = QTextDocument()
    document.setHtml(format_tooltip(driver.markup_word))
    assert document.toPlainText() == driver.markup_word


def test_deselecting_segment_restores_plots(driver):
    driver.send_keys("S")
    assert not driver.window.plots.isVisible()
    driver.send_keys("Esc")
    assert driver.window.plots.isVisible()
