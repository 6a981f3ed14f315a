"""Choosing how a dataset is read."""

import pytest
from PySide6.QtCore import QPoint

from gui.dialogs.read_options_dialog import ReadOptionsDialog
from tests.factories import get_keywords, save_photo


@pytest.fixture(name="photo_directory")
def create_photo_directory(tmp_path):
    for name in ("heron/a.jpg", "boat/b.jpg"):
        save_photo(tmp_path / "set" / name)
    return tmp_path / "set"


def find_visible_dialog(driver):
    return next(
        (dialog for dialog in driver.window.findChildren(ReadOptionsDialog) if dialog.isVisible()), None
    )


def pick_answer(driver, dialog, value):
    driver.click_widget(
        next(button for choice, button in dialog.answers.items() if choice.value == value), QPoint(6, 9)
    )


def get_previewed_keywords(dialog):
    return [keywords.split("  ·  ") for _, _, keywords in dialog.table.row_model.texts]


def test_ambiguous_options_are_previewed_and_remembered(empty_driver, photo_directory):
    table_path = photo_directory / "tags.csv"
    table_path.write_bytes("image,tags\nheron/a.jpg,лес кот\nboat/b.jpg,кот <b>\n".encode("cp1251"))
    empty_driver.launch_window(table_path)
    dialog = find_visible_dialog(empty_driver)
    assert (empty_driver.state.dataset, get_previewed_keywords(dialog)) == (
        None,
        [["лес", "кот"], ["кот", "<b>"]],
    )
    pick_answer(empty_driver, dialog, "none")
    assert get_previewed_keywords(dialog) == [["лес кот"], ["кот <b>"]]
    pick_answer(empty_driver, dialog, "space")
    assert "in cp1251" in dialog.description_label.text()
    empty_driver.click_widget(dialog.open_button)
    expected = {"heron/a.jpg": {"лес", "кот"}, "boat/b.jpg": {"кот", "<b>"}}
    assert get_keywords(empty_driver.state.dataset) == expected
    empty_driver.launch_window(table_path)
    assert (get_keywords(empty_driver.state.dataset), find_visible_dialog(empty_driver)) == (expected, None)


def test_read_options_are_editable_and_requested_again_when_invalid(empty_driver, photo_directory):
    table_path = photo_directory / "camera.csv"
    table_path.write_text("File,Species,Weather\nheron/a.jpg,heron,fog\nboat/b.jpg,fox,sun\n")
    empty_driver.launch_window(table_path)
    assert any("keywords in Species" in notice.text for notice in empty_driver.state.notices)
    dialog = empty_driver.run_action("read_options", ReadOptionsDialog)
    empty_driver.choose_item(dialog.fields["keyword_column"], "Weather")
    empty_driver.click_widget(dialog.open_button)
    assert set(empty_driver.state.word_counts) == {"fog", "sun"}

    table_path.write_text(table_path.read_text().replace("Weather", "Sky"))
    empty_driver.launch_window(table_path)
    dialog = find_visible_dialog(empty_driver)
    assert "no column called 'Weather'" in dialog.description_label.text()
    assert not dialog.open_button.isEnabled()
    empty_driver.choose_item(dialog.fields["keyword_column"], "Automatic")
    empty_driver.click_widget(dialog.open_button)
    assert set(empty_driver.state.word_counts) == {"heron", "fox"}


def test_directory_names_are_offered_as_keywords(empty_driver, photo_directory):
    empty_driver.launch_window(photo_directory)
    empty_driver.click_notice_action("Use the folders")
    assert get_keywords(empty_driver.state.dataset) == {"heron/a.jpg": {"heron"}, "boat/b.jpg": {"boat"}}


def test_missing_photo_directory_can_be_chosen(empty_driver, photo_directory, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (table_path := tmp_path / "elsewhere/tags.csv").write_text("image,keywords\nheron/a.jpg,sky\n")
    empty_driver.launch_window(table_path)
    dialog = find_visible_dialog(empty_driver)
    assert "None of the photos" in dialog.description_label.text()
    empty_driver.set_file_dialog_result(photo_directory)
    empty_driver.click_widget(dialog.directory_button)
    assert get_previewed_keywords(dialog) == [["sky"]]
    dialog.reject()
    assert empty_driver.state.dataset is None
