"""Renaming and merging keywords in the window."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from engine.analysis.dataset_predictions import PhotoQuery
from gui.controllers.view import set_word_color
from gui.dialogs.rename_dialog import RenameDialog


def enter_name(driver, old_word, new_word):
    driver.session.evidence.choose_word(old_word)
    driver.window.show_tab("Words")
    driver.click_widget(driver.window.inspector.word_view.rename_button)
    dialog = driver.window.findChild(RenameDialog)
    assert dialog.word_box.value == old_word
    dialog.name_edit.setText(new_word)
    QTest.keyClick(dialog.name_edit, Qt.Key.Key_Return)
    driver.wait_until_idle()
    return dialog


def get_labels(driver, view_key):
    return dict(driver.window.view_grid.views[view_key].layer.words.values())


def test_rename_shows_everywhere_with_its_color_and_is_undone(driver):
    driver.window.show_tab("Words")
    set_word_color(driver.state, "sky", "#123456")
    driver.session.browser.set_query(PhotoQuery(word="sky"))
    driver.wait_until_idle()
    driver.go_to_photo("p00.png")
    colors, listed_names, rule = dict(driver.model.colors), driver.listed_names, driver.model.space.rule
    word_table = driver.window.inspector.word_table
    driver.qtbot.waitUntil(lambda: None not in word_table.get_row_values("sky"), timeout=60_000)
    row_values = word_table.get_row_values("sky")

    def assert_name(name, other_name):
        expected_labels = {name: colors["sky"], "grass": colors["grass"]}
        assert [get_labels(driver, key) for key in (4, "fused", "truth")] == [expected_labels] * 3
        assert driver.keywords == {name, "grass"} and driver.predicted_words[name] == "right"
        assert name in word_table.words and other_name not in word_table.words
        driver.qtbot.waitUntil(lambda: word_table.get_row_values(name) == row_values, timeout=60_000)
        assert driver.state.selected_word == driver.state.query.word == name
        assert driver.listed_names == listed_names

    inspector_width = driver.window.inspector.width()
    enter_name(driver, "sky", "heavens")
    assert driver.window.inspector.width() == inspector_width
    assert_name("heavens", "sky")
    assert driver.model.space.rule.rule is rule  # Not retrained.
    assert not driver.state.notices
    driver.send_keys("Ctrl+Z")
    assert_name("sky", "heavens")
    driver.send_keys("Ctrl+Shift+Z")
    assert_name("heavens", "sky")


def test_merge_is_announced_first_and_survives_reopening(driver, dataset_directory):
    color = driver.model.colors["sand"]
    dialog = enter_name(driver, "grass", "Sand")
    assert dialog.rename_button.text() == "Merge" and "“sand” exists" in dialog.message_label.text()
    assert "grass" in driver.keywords
    driver.click_widget(dialog.rename_button)
    assert {notice.topic for notice in driver.state.notices} == {"merged", "changes"}
    for _ in range(2):
        assert driver.keywords == set(driver.predicted_words) == {"sky", "sand"}
        assert get_labels(driver, "fused")["sand"] == get_labels(driver, "truth")["sand"] == color
        assert "grass" not in driver.model.space.vocabulary
        driver.launch_window(dataset_directory)


def test_rename_can_change_only_the_spelling(driver):
    enter_name(driver, "sky", "Sky")
    assert driver.keywords == set(driver.predicted_words) == {"Sky", "grass"}
    driver.send_keys("Ctrl+Z")
    assert driver.keywords == set(driver.predicted_words) == {"sky", "grass"}
