"""A dataset reopens as it was left, and is retrained only on request."""

import json
import shutil
from dataclasses import replace

import pytest

from engine import Workspace, choose_colour, load_dataset, save_space, train
from engine.models.method import Method
from engine.utils.cache import Cache
from engine.visualization.colors import get_word_colors
from gui.controllers.view import set_word_color
from gui.panels.frame.preferences import Preferences
from gui.state.values import Notice, NoticeAction
from tests.factories import save_photo

LEARNED, PAPER = Method("classic", "learned"), Method("classic", "paper")


def get_session_summary(driver):
    model = driver.model
    return (
        model.space.method,
        model.space.training_key,
        model.space.vocabulary,
        model.threshold,
        dict(model.colors),
        driver.state.photo.name,
    )


def get_notice_texts(driver):
    return [row.text_label.text() for row in driver.window.notice_bar.rows]


def add_word(driver, word, photo_indices):
    driver.session.review.record_word_decisions(word, photo_indices)
    driver.wait_until_idle()


def use_other_account(driver, monkeypatch, directory):
    """Give the next window an empty cache, and no preferences or user data."""
    driver.close_window()
    for name in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCALAPPDATA"):
        monkeypatch.setenv(name, str(directory / "data"))
    driver.cache, driver._settings_path = Cache(directory / "cache"), directory / "window.ini"


def test_quit_keeps_method_threshold_and_photo(driver, dataset_directory):
    driver.choose_item(driver.tool_bar.rule_box, "paper")
    driver.send_keys("Right", "Right")
    driver.session.thresholds.move_by_steps(-3)  # Quit before the change is debounced.
    expected = get_session_summary(driver)
    driver.launch_window(dataset_directory, method=Method())
    assert get_session_summary(driver) == expected
    assert driver.model.threshold != driver.model.space.threshold
    driver.run_action("saved")
    driver.launch_window(dataset_directory)
    assert driver.model.threshold == driver.model.space.threshold


def test_copy_made_without_quitting_opens_the_same_for_another_user(
    driver, dataset_directory, tmp_path, monkeypatch
):
    set_word_color(driver.state, "sky", "#123456")
    driver.send_keys("Right", "[", "[")
    add_word(driver, "kite", [3, 4])
    expected = get_session_summary(driver)
    copy_directory = shutil.copytree(dataset_directory, tmp_path / "copy")  # What a kill would leave.
    use_other_account(driver, monkeypatch, tmp_path / "colleague")
    driver.launch_window(copy_directory, method=Method())
    assert get_session_summary(driver) == expected
    assert len(driver.state.dataset.photos) == 54
    assert "Since this space was trained: 2 photos have new keywords; 1 new word." in get_notice_texts(driver)


def test_opened_space_is_restored_and_its_file_is_saved_to(driver, dataset_directory, tmp_path):
    dataset = load_dataset(dataset_directory, cache=driver.cache, leave_out=["sand"])
    save_space(train(dataset, PAPER, cache=driver.cache, jobs=1), path := tmp_path / "mine.space")
    driver.drop_paths(path)
    expected = get_session_summary(driver)
    driver.launch_window(dataset_directory)
    assert (get_session_summary(driver), driver.model.path) == (expected, path)
    assert any("1 new word" in text for text in get_notice_texts(driver))
    save_space(train(dataset_directory, PAPER, cache=driver.cache, jobs=1), path)
    driver.launch_window(dataset_directory)
    assert (get_session_summary(driver), driver.model.path) == (expected, None)


def test_saved_and_moved_thresholds_are_both_restored(driver, dataset_directory, tmp_path):
    driver.set_file_dialog_result(tmp_path / "tuned.space")
    driver.send_keys("[", "Ctrl+S", "[")
    expected = driver.model.space.threshold, driver.model.threshold
    driver.launch_window(dataset_directory)
    assert (driver.model.space.threshold, driver.model.threshold) == expected


def test_retraining_is_offered_and_keeps_threshold_and_colors(driver, dataset_directory):
    driver.send_keys("[", "[")
    threshold, colors, rule = driver.model.threshold, dict(driver.model.colors), driver.model.space.rule
    add_word(driver, "aardvark", range(30))
    assert driver.model.space.rule is rule
    new_color = get_word_colors(driver.model.study.space.word_usage, ["aardvark"])["aardvark"]
    assert new_color not in colors.values()

    driver.window.action_registry["train"].trigger()
    driver.run_action("cancel")
    assert driver.model.space.rule is rule
    assert "aardvark" not in Workspace(dataset_directory).load_space().vocabulary

    driver.click_notice_action("Retrain")
    expected_colors = colors | {"aardvark": new_color}
    assert (driver.model.threshold, driver.model.colors) == (threshold, expected_colors)
    assert get_word_colors(driver.model.study.space.word_usage) == expected_colors  # Used by figures.
    assert all(notice.topic != "changes" for notice in driver.state.notices)
    driver.choose_item(driver.tool_bar.rule_box, "paper")
    assert driver.model.colors == expected_colors


def test_undoing_a_new_word_withdraws_the_offer(driver):
    add_word(driver, "kite", [0])
    assert "Retrain" in [button.text() for button in driver.window.notice_bar.buttons]
    driver.send_keys("Ctrl+Z")
    assert all(notice.topic != "changes" for notice in driver.state.notices)


def test_renamed_word_keeps_its_color_after_retraining(driver):
    color = driver.model.colors["dusk"]
    driver.session.review.apply_decision(lambda review: review.rename_word("dusk", "water"), "")
    driver.run_action("train")
    assert driver.model.colors["water"] == color


def test_color_chosen_elsewhere_applies_and_can_be_reset_after_reopening(driver, dataset_directory):
    default_color = driver.model.colors["sky"]
    choose_colour("sky", "#123456")
    driver.launch_window(dataset_directory)
    assert driver.model.colors["sky"] == "#123456"
    set_word_color(driver.state, "sky", None)
    driver.launch_window(dataset_directory)
    assert driver.model.colors["sky"] == default_color


def test_added_photos_are_new_once_and_do_not_start_training(driver, dataset_directory):
    training_key = driver.model.space.training_key
    assert not driver.state.new_photo_indices
    driver.write_photo(dataset_directory / "a.png", "sky", "sand", 100)
    (dataset_directory / "p53.png").rename(dataset_directory / "renamed.png")
    driver.launch_window(dataset_directory)
    assert (driver.state.new_photo_indices, driver.model.space.training_key) == ({0}, training_key)
    assert "Since this space was trained: 1 new photo." in get_notice_texts(driver)
    driver.launch_window(dataset_directory)
    assert not driver.state.new_photo_indices


def test_explicit_options_override_and_keep_the_other_space(driver, dataset_directory):
    add_word(driver, "kite", [0])
    training_key = driver.model.space.training_key
    driver.session.datasets.open_dataset(str(dataset_directory), threshold=0.5, method=PAPER)
    driver.wait_until_idle()
    assert (driver.model.space.method, driver.model.threshold) == (PAPER, 0.5)
    driver.choose_item(driver.tool_bar.rule_box, "learned")
    assert driver.model.space.training_key == training_key


def test_damaged_settings_cost_only_a_message(driver, dataset_directory):
    add_word(driver, "kite", [0])
    training_key = driver.model.space.training_key
    driver.close_window()
    (dataset_directory / ".regionlens/settings.json").write_text('{"format": "regionl')
    driver.launch_window(dataset_directory, method=Method())
    assert driver.model.space.training_key == training_key
    assert any("not valid JSON" in notice.text for notice in driver.state.notices)


def test_damaged_space_is_not_retrained_unasked(driver, dataset_directory):
    add_word(driver, "kite", [0])
    driver.close_window()
    (path,) = dataset_directory.glob(".regionlens/*.space")
    path.write_bytes(path.read_bytes()[:500])
    driver.launch_window(dataset_directory)
    assert driver.model.space is None
    driver.click_notice_action("Train again")
    assert "kite" in Workspace(dataset_directory).load_space().vocabulary


def test_preferences_of_earlier_releases_give_method_space_and_read_options(
    empty_driver, dataset_directory, tmp_path
):
    space = replace(train(dataset_directory, PAPER, cache=empty_driver.cache, jobs=1), threshold=0.5)
    save_space(space, path := tmp_path / "old.space")
    values = {
        "opened": [[str(dataset_directory), str(path), "classic", "paper", [4, 6, 8]]],
        "readings": {str(dataset_directory): {"separator": ";"}},
    }
    lines = [f"{name}={json.dumps(json.dumps(value))}" for name, value in values.items()]
    (tmp_path / "window.ini").write_text("\n".join(["[version1]", *lines, ""]))
    empty_driver.launch_window(dataset_directory)
    assert (empty_driver.model.path, empty_driver.model.threshold) == (path, 0.5)
    assert Workspace(dataset_directory).settings.read_options.separator == ";"


@pytest.fixture(name="unkeyworded_directory")
def create_unkeyworded_directory(tmp_path):
    for name in ("heron/a.jpg", "boat/b.jpg"):
        save_photo(tmp_path / "set" / name)
    return tmp_path / "set"


def test_directory_without_a_space_is_not_written_to(
    driver, dataset_directory, unkeyworded_directory, tmp_path
):
    for source in (unkeyworded_directory, dataset_directory, unkeyworded_directory):
        driver.drop_paths(source)
    driver.send_keys("Right")
    driver.launch_window(unkeyworded_directory, method=Method())
    assert (driver.state.photo.name, driver.model.method) == ("heron/a.jpg", LEARNED)
    assert sorted(path.name for path in unkeyworded_directory.iterdir()) == ["boat", "heron"]
    assert next(iter(Preferences(tmp_path / "window.ini").recent)) == str(unkeyworded_directory)


def test_no_notice_hides_the_actions_of_another(empty_driver, unkeyworded_directory):
    empty_driver.launch_window(unkeyworded_directory)
    empty_driver.session.notices.show_notice(
        Notice("other", "A later notice.", (NoticeAction("Go", "demo"),))
    )
    empty_driver.session.notices.show_notice(Notice("plain", "A notice without actions."))
    empty_driver.wait_until_idle()
    visible_texts = {button.text() for button in empty_driver.window.notice_bar.buttons if button.isVisible()}
    assert {"Propose words…", "Use the folders’ names", "Go"} <= visible_texts
