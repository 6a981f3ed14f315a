"""Review decisions, and writing them to sidecars."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from engine.analysis.dataset_predictions import PhotoQuery
from gui.dialogs.input_dialogs import AddWordDialog
from gui.dialogs.sidecar_dialog import SidecarDialog
from gui.dialogs.text_table import SkippedDialog


def test_words_are_accepted_rejected_added_and_undone_by_keyboard(driver, dataset_directory):
    driver.go_to_photo("p45.png")
    first, second = driver.predicted_words
    driver.send_keys("A", "R", "Left")
    assert driver.predicted_words == {first: "right"}
    driver.send_keys("Ctrl+Z")
    assert second in driver.predicted_words
    driver.send_keys("Ctrl+Shift+Z", "W")
    QTest.keyClicks(driver.window.findChild(AddWordDialog).word_edit, "Hill & dale\r")
    driver.launch_window(dataset_directory, method=driver.model.method)
    driver.go_to_photo("p45.png")
    assert driver.keywords == {first, "Hill & dale"}
    assert second not in driver.predicted_words


def test_decision_applies_to_selected_photos(driver):
    driver.go_to_photo("p45.png")
    driver.click_tile(driver.window.browser.gallery, 48, Qt.KeyboardModifier.ControlModifier)
    driver.send_keys(str(list(driver.predicted_words).index("sky") + 1), "A")
    assert [photo.name for photo in driver.state.dataset.photos if photo.accepted] == ["p45.png", "p48.png"]


def test_photos_above_min_score_are_accepted_and_trained_on(driver):
    driver.send_keys("Ctrl+4")
    review_panel = driver.window.inspector.review_panel
    driver.choose_item(review_panel.word_box, "sand")
    review_panel.min_score_box.setValue(0.6)
    driver.click_widget(review_panel.show_all_button)
    assert sorted(driver.state.get_photo(index).name for index in driver.state.selected_indices) == [
        "p48.png",
        "p49.png",
        "p50.png",
    ]
    driver.click_widget(review_panel.accept_all_button)
    assert not review_panel.accept_all_button.isEnabled()
    assert "1 change since training" in review_panel.pending_label.text()
    driver.send_keys("Ctrl+T")
    space = driver.model.space
    assert space.example_counts[space.vocabulary.index("sand")] == 15
    assert "since training" not in review_panel.pending_label.text()


def test_rare_word_is_excluded_and_restored(driver):
    driver.send_keys("Ctrl+3")
    table, view = driver.window.inspector.word_table, driver.window.inspector.word_view
    table.search_edit.setText("rare")
    driver.send_keys("Down")
    driver.click_widget(view.leave_out_button)
    assert "rare" not in driver.state.dataset.photos[1].keywords
    assert (table.words, view.leave_out_button.text()) == (["rare"], "Include")
    driver.click_widget(view.leave_out_button)
    assert "rare" in driver.state.dataset.photos[1].keywords


def test_sidecars_are_previewed_written_and_removed(driver, dataset_directory):
    driver.window.session.browser.set_query(PhotoQuery(split="none"))
    dialog = driver.run_action("sidecars", SidecarDialog)
    driver.choose_item(dialog.scope_box, "The 9 listed")
    assert len(dialog.table.row_model.texts) == 9
    assert dialog.table.row_model.texts[0][2] in ("+ suggestions: sky, grass", "+ suggestions: grass, sky")
    assert not list(dataset_directory.glob("*.xmp"))
    driver.click_widget(dialog.write_button)
    assert len(list(dataset_directory.glob("*.xmp"))) == 9
    driver.choose_item(dialog.mode_box, "Remove")
    driver.click_widget(dialog.write_button)
    assert not list(dataset_directory.glob("*.xmp"))


def test_only_accepted_words_are_written_and_undo_removes_them(driver, dataset_directory):
    driver.go_to_photo("p45.png")
    word, _ = driver.predicted_words
    driver.send_keys("A")
    for action, expected in (("Create", ["p45.png.xmp"]), ("Delete", [])):
        dialog = driver.run_action("sidecars", SidecarDialog)
        driver.choose_item(dialog.mode_box, "Write accepted")
        sign = "+" if expected else "−"
        assert dialog.table.row_model.texts == [("p45.png.xmp", action, f"{sign} keywords: {word}")]
        driver.click_widget(dialog.write_button)
        assert [path.name for path in dataset_directory.glob("*.xmp")] == expected
        dialog.close()
        driver.send_keys("Ctrl+Z")


def test_sidecar_dialog_writes_accepted_words_that_the_browser_filter_hides(driver, dataset_directory):
    driver.go_to_photo("p45.png")
    driver.send_keys("A")
    driver.window.session.browser.set_query(PhotoQuery(split="test"))
    driver.wait_until_idle()
    assert "p45.png" not in [driver.state.get_photo(index).name for index in driver.state.listed_indices]
    dialog = driver.run_action("sidecars", SidecarDialog)
    driver.choose_item(dialog.mode_box, "Write accepted")
    driver.click_widget(dialog.write_button)
    assert [path.name for path in dataset_directory.glob("*.xmp")] == ["p45.png.xmp"]


def test_skipped_files_are_listed_with_reasons(driver):
    assert driver.window.browser.skipped_button.text() == "1 skipped"
    driver.click_widget(driver.window.browser.skipped_button)
    ((name, reason),) = driver.window.findChild(SkippedDialog).table.row_model.texts
    assert name == "broken.jpg"
    assert reason


def test_typing_in_combo_box_triggers_no_decision(driver):
    driver.go_to_photo("p45.png")
    driver.send_keys("Ctrl+4")
    driver.window.inspector.review_panel.word_box.setFocus()
    driver.send_keys()
    QTest.keyClicks(driver.window.inspector.review_panel.word_box, "gra")
    driver.wait_until_idle()
    assert driver.state.selected_word == "grass"
    assert not driver.session.review.can_undo


def test_selection_is_restricted_to_listed_photos(driver):
    driver.send_keys("Ctrl+A")
    driver.session.browser.set_query(PhotoQuery(text="p0"))
    assert len(driver.state.selected_indices) == 10
