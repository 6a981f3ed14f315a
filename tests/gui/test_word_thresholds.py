"""Giving a word its own threshold in the Words tab, and tuning all words for a target precision."""

import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from engine.inference.space_file import load_space
from engine.workspace.workspace import Workspace
from gui.dialogs.input_dialogs import WordPrecisionDialog


def select_word(driver, word):
    driver.window.show_tab("Words")
    word_table = driver.window.inspector.word_table
    table = word_table.table
    driver.click_widget(
        table.viewport(), table.visualRect(table.row_model.index(word_table.words.index(word), 0)).center()
    )
    return driver.window.inspector.word_view.threshold_panel


def enter_threshold(driver, panel, threshold):
    panel.spin_box.setFocus()
    panel.spin_box.selectAll()
    QTest.keyClicks(panel.spin_box, panel.spin_box.textFromValue(threshold) + "\r")
    driver.wait_until_idle()


def get_labeled_words(driver):
    overlay = driver.model.fused_overlay
    map_words = {overlay.vocabulary[index] for index in set(overlay.labels.ravel().tolist()) - {-1}}
    return set(driver.predicted_words) | {label.word for label in driver.model.annotation.labels} | map_words


def test_dragging_the_marker_changes_one_word_until_reset(driver):
    panel, shared_threshold = select_word(driver, "sky"), driver.model.threshold
    view, word_view = driver.wait_for_view(panel.plot), driver.window.inspector.word_view
    assert {"sky", "grass"} <= get_labeled_words(driver)
    assert not panel.reset_button.isVisible()
    start, end = (view.data_to_pixels.map(point).toPoint() for point in (view.marker_point, QPointF(0, 1)))
    QTest.mousePress(view.viewport(), Qt.MouseButton.LeftButton, pos=start)
    QTest.mouseMove(view.viewport(), end)
    QTest.mouseRelease(view.viewport(), Qt.MouseButton.LeftButton, pos=end)
    driver.wait_until_idle()
    assert dict(driver.model.space.word_thresholds) == {"sky": pytest.approx(panel.spin_box.value())}
    assert driver.model.threshold == shared_threshold
    recall = driver.window.inspector.word_table.get_row_values("sky")[2]
    assert recall == view.marker_point.x() < 0.5
    assert len(word_view.photo_indices) < 9
    assert get_labeled_words(driver) & {"sky", "grass"} == {"grass"}
    assert driver.window.threshold_bar.scores_label.text.endswith("own threshold for 1 word")
    driver.click_widget(panel.reset_button)
    assert panel.spin_box.value() == pytest.approx(shared_threshold)
    assert "sky" in get_labeled_words(driver)
    assert len(word_view.photo_indices) == 18


def test_slider_moves_only_the_other_words_and_plots_stay(driver):
    plotted_values = driver.model.sweep.metrics["correct_words"].tolist()
    enter_threshold(driver, select_word(driver, "sky"), 0.3)
    driver.window.threshold_bar.slider.setFocus()
    driver.send_keys("End")
    assert get_labeled_words(driver) & {"sky", "grass"} == {"sky"}
    driver.window.show_tab("Tuning")
    assert driver.window.plots.plots[1].plot.curve_set.curves[0].values.tolist() == plotted_values


def test_threshold_survives_reopening_retraining_and_saving(driver, dataset_directory, tmp_path):
    enter_threshold(driver, select_word(driver, "sky"), 0.8)
    driver.launch_window(dataset_directory)
    assert dict(driver.model.space.word_thresholds) == {"sky": 0.8}
    assert dict(Workspace(dataset_directory).load_space().word_thresholds) == {"sky": 0.8}
    driver.run_action("train")
    driver.set_file_dialog_result(tmp_path / "tuned.space")
    driver.run_action("save")
    assert dict(load_space(tmp_path / "tuned.space").word_thresholds) == {"sky": 0.8}
    driver.run_action("reset_word_thresholds")
    driver.launch_window(dataset_directory)
    assert not driver.model.space.word_thresholds
    driver.launch_window(dataset_directory, tmp_path / "tuned.space")
    assert dict(driver.model.space.word_thresholds) == {"sky": 0.8}


def test_target_precision_tunes_all_words_and_names_rare_ones(driver):
    QTest.keyClicks(driver.run_action("tune_words", WordPrecisionDialog).percent_box, "80\r")
    driver.wait_until_idle()
    assert driver.model.space.word_thresholds == driver.model.space.tune_thresholds(0.8).thresholds
    assert any("examples to check it (1): rare" in notice.text for notice in driver.state.notices)
    assert select_word(driver, "rare").note_label.isVisible()
    assert not select_word(driver, "sky").note_label.isVisible()


def test_paper_rule_has_no_word_thresholds_or_ap(driver):
    panel, word_table = select_word(driver, "sky"), driver.window.inspector.word_table
    assert word_table.get_row_values("sky")[5] == 1
    assert "mAP" in word_table.summary_label.text
    driver.choose_item(driver.tool_bar.rule_box, "paper")
    assert not select_word(driver, "grass").spin_box.isVisible()
    assert not panel.plot.isVisible()
    assert word_table.get_row_values("sky")[5] is None
    assert not driver.window.action_registry["tune_words"].isEnabled()


def test_jump_to_best_mean_iou(driver):
    driver.qtbot.waitUntil(lambda: driver.model.region_sweep is not None, timeout=60_000)
    driver.window.threshold_bar.slider.setFocus()
    driver.send_keys("End")
    sweep = driver.model.region_sweep
    assert sweep.mean_iou_at(driver.model.threshold) < sweep.mean_iou.max()
    driver.run_action("best_mean_iou")
    assert sweep.mean_iou_at(driver.model.threshold) == sweep.mean_iou.max()
