"""Reviewing many suggestions: the grid, Accept all, and keyboard focus."""

from dataclasses import replace
from itertools import pairwise

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from engine.analysis import suggestions
from engine.analysis.dataset_predictions import PhotoQuery
from gui.dialogs.grid_dialog import GridDialog
from gui.dialogs.input_dialogs import AddWordDialog

CONTROL = Qt.KeyboardModifier.ControlModifier


def get_decided_names(driver, word):
    photos = driver.state.dataset.photos
    return [photo.name for photo in photos if word in photo.accepted], [
        photo.name for photo in photos if word in photo.rejected
    ]


def test_grid_accepts_unmarked_tiles_as_one_undo_step(driver):
    driver.session.evidence.choose_word("sand")
    grid = driver.run_action("grid", GridDialog)
    tiles = grid.tiles
    first, second, third = (tile.name for tile in tiles.tiles)
    assert sorted([first, second, third]) == ["p48.png", "p49.png", "p50.png"]
    assert [tile.score for tile in tiles.tiles] == sorted((tile.score for tile in tiles.tiles), reverse=True)
    driver.click_widget(tiles, tiles.get_tile_rects()[1].center().toPoint())
    QTest.keyClick(tiles, Qt.Key.Key_C, Qt.KeyboardModifier.ShiftModifier)
    assert grid.accept_button.text() == "Accept 1, reject 1"
    QTest.keyClick(tiles, Qt.Key.Key_Return)
    assert get_decided_names(driver, "sand") == ([first], [second])
    assert grid.word_box.value != "sand"
    assert tiles.tiles
    QTest.keyClick(tiles, Qt.Key.Key_Z, CONTROL)
    assert get_decided_names(driver, "sand") == ([], [])
    assert (grid.word_box.value, grid.accept_button.text()) == ("sand", "Accept 1, reject 1")
    for _ in range(10):
        driver.wait_until_idle()
        QTest.keyClick(tiles, Qt.Key.Key_Return)
    assert grid.remaining_label.text == "1 suggestion pending"
    assert not any(photo.accepted for photo in driver.state.dataset.test)


def test_grid_page_is_not_accepted_before_it_is_drawn(driver):
    driver.session.batch_prediction.request_predictions()
    driver.wait_until_idle()
    driver.window.action_registry["grid"].trigger()
    QTest.keyClick(driver.window.findChild(GridDialog).tiles, Qt.Key.Key_Return)
    assert not driver.session.review.can_undo


def test_decision_advances_and_undo_returns(driver):
    driver.qtbot.waitUntil(lambda: driver.model.has_all_predictions)  # Batch prediction starts automatically.
    driver.go_to_photo("p45.png")
    driver.send_keys("A")
    assert driver.state.photo.name == "p45.png"
    driver.send_keys("R")
    assert driver.state.photo.name == "p46.png"
    driver.send_keys("Ctrl+Z")
    assert driver.state.photo.name == "p45.png"
    driver.session.browser.set_query(PhotoQuery(word="sand", split="none"))
    driver.wait_until_idle()
    driver.send_keys("A", "A", "A")
    assert get_decided_names(driver, "sand") == (["p48.png", "p49.png", "p50.png"], [])


def test_accept_all_excludes_deselected_photos(driver):
    driver.send_keys("Ctrl+4")
    review_panel, gallery = driver.window.inspector.review_panel, driver.window.browser.gallery
    driver.choose_item(review_panel.word_box, "sand")
    review_panel.min_score_box.setValue(0.6)
    driver.click_widget(review_panel.show_all_button)
    for name in ("p48.png", "p49.png", "p50.png"):
        assert review_panel.accept_all_button.isEnabled()
        driver.click_tile(gallery, driver.listed_names.index(name), CONTROL)
    assert not review_panel.accept_all_button.isEnabled()
    driver.click_widget(review_panel.show_all_button)
    driver.click_tile(gallery, driver.listed_names.index("p49.png"), CONTROL)
    assert review_panel.accept_all_button.text() == "Accept 2"
    driver.click_widget(review_panel.accept_all_button)
    assert get_decided_names(driver, "sand") == (["p48.png", "p50.png"], [])


def test_typed_words_are_split_and_need_one_enter(driver):
    driver.go_to_photo("p45.png")
    driver.send_keys("W")
    word_edit = driver.window.findChild(AddWordDialog).word_edit
    QTest.keyClicks(word_edit, "trees, SAND")
    assert word_edit.completer().popup().isVisible()
    QTest.keyClick(QApplication.activePopupWidget(), Qt.Key.Key_Return)
    assert driver.state.photo.keywords == ("trees", "sand")
    driver.send_keys("Ctrl+Z")
    assert driver.state.photo.keywords == ()


def test_text_boxes_release_keyboard_focus(driver):
    window = driver.window
    driver.send_keys("Ctrl+4")
    for text_box, release_focus in (
        (
            window.browser.filters.search_edit,
            lambda: driver.click_widget(window.inspector.review_panel.scope_label),
        ),
        (window.browser.filters.search_edit, lambda: driver.click_widget(window.caption.word_chips)),
        (window.browser.filters.search_edit, lambda: driver.send_keys("Esc")),
        (window.threshold_bar.spin_box, lambda: driver.send_keys("Return")),
    ):
        text_box.setFocus()
        release_focus()
        assert window.view_grid.hasFocus()
    driver.send_keys("Ctrl+F")
    QTest.keyClicks(window.browser.filters.search_edit, "p48\r")
    driver.wait_until_idle()
    driver.send_keys("A")
    assert window.browser.filters.search_edit.text() == "p48"
    assert driver.state.dataset.photos[48].accepted


def test_switching_method_under_worst_first_keeps_the_photo(driver):
    driver.session.browser.set_query(PhotoQuery(order="worst"))
    driver.wait_until_idle()
    driver.send_keys("Right", "Right", "Right")
    photo = driver.state.photo
    driver.choose_item(driver.tool_bar.rule_box, "paper")
    assert driver.model.has_all_predictions
    assert driver.state.photo == photo


def test_suggestions_arrive_before_all_photos_are_analyzed(driver, dataset_directory, monkeypatch):
    monkeypatch.setattr(suggestions, "_FIRST_BATCH_SIZE", 2)
    for photo_index in range(8):
        driver.write_photo(dataset_directory / f"a{photo_index}.png", "sky", "sand", 200 + photo_index)
    driver.launch_window(dataset_directory)
    driver.session.jobs.cancel_all_jobs()
    study = driver.model.study
    cache = type(driver.cache)(dataset_directory / ".cache")
    monkeypatch.setattr(study.extractor, "runtime", replace(study.extractor.runtime, cache=cache))
    partial_predictions = list(suggestions.predict_incrementally(study))
    index_sets = [
        set(predictions.rank_photos("sand", driver.model.threshold)) for predictions in partial_predictions
    ]
    assert len(index_sets) > 2
    assert index_sets[0] == {0, 1}
    assert all(earlier <= later for earlier, later in pairwise(index_sets))
    assert (
        index_sets[-1]
        == set(study.predict_dataset().rank_photos("sand", driver.model.threshold))
        >= set(range(8))
    )
