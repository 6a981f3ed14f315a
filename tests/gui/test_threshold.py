"""Setting the threshold, and choosing the evaluation split."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from engine.inference.space_file import load_space
from gui.dialogs.input_dialogs import PrecisionDialog


def test_labels_caption_scores_and_plots_follow_the_slider(driver):
    window = driver.window
    driver.choose_item(driver.tool_bar.rule_box, "paper")
    bar, view = window.threshold_bar, driver.wait_for_view(window.plots.plots[1].plot)
    before = (len(window.view_grid.views[8].label_boxes), bar.scores_label.text, view.marker_points[0].y())
    bar.slider.setFocus()
    driver.send_keys("End")
    assert bar.spin_box.value() == pytest.approx(driver.model.space.thresholds[-1])
    assert len(window.view_grid.views[8].label_boxes) < before[0]
    assert bar.scores_label.text != before[1]
    assert view.marker_points[0].y() < before[2]
    assert list(driver.predicted_words) == [
        word.word for word in driver.model.prediction.annotate(bar.spin_box.value()).words
    ]
    assert "lost: " in window.plots.lost_label.text


def test_switching_method_keeps_the_photo_and_renames_the_slider(driver):
    driver.send_keys("Right", "]")
    tuned_threshold = driver.model.threshold
    assert driver.window.threshold_bar.name_label.text() == "Confidence threshold"
    driver.choose_item(driver.tool_bar.rule_box, "paper")
    assert driver.window.threshold_bar.name_label.text() == "Match threshold t"
    assert driver.model.annotation.photo.name == "p01.png"
    assert [len(driver.wait_for_view(panel.plot).marker_points) for panel in driver.window.plots.plots] == [
        4
    ] * 4
    driver.choose_item(driver.tool_bar.rule_box, "learned")
    assert driver.model.threshold == tuned_threshold


def test_threshold_is_set_by_marker_drag_and_spin_box(driver):
    plot = driver.wait_for_view(driver.window.plots.plots[0].plot).viewport()
    spin_box, thresholds = driver.window.threshold_bar.spin_box, driver.model.space.thresholds
    QTest.mousePress(plot, Qt.MouseButton.LeftButton, pos=plot.rect().center())
    QTest.mouseMove(plot, QPoint(plot.width() - 1, 50))
    QTest.mouseRelease(plot, Qt.MouseButton.LeftButton, pos=QPoint(plot.width() - 1, 50))
    assert driver.model.threshold == thresholds[-1]
    spin_box.setFocus()
    spin_box.selectAll()
    QTest.keyClicks(spin_box, spin_box.textFromValue(thresholds[40]) + "\r")
    assert driver.model.threshold == thresholds[40]
    assert driver.window.threshold_bar.slider.value() == 40


def test_split_defaults_to_validation_and_switches_to_test(driver):
    assert driver.window.threshold_bar.scores_label.text.startswith("Validation")
    driver.choose_item(driver.window.plots.split_box, "Test")
    assert driver.window.threshold_bar.scores_label.text.startswith("Test")
    assert driver.window.plots.split_box.currentText() == "Test · 9 photos"


def test_test_metrics_ignore_review_of_test_photos(driver):
    driver.choose_item(driver.window.plots.split_box, "Test")
    before = driver.model.sweep.keyword_counts.sum()
    driver.go_to_photo("p36.png")
    driver.send_keys("1", "R")
    assert driver.state.dataset.photos[36].rejected
    assert driver.model.sweep.keyword_counts.sum() == before


def test_threshold_jumps_to_best_metric_or_target_precision(driver):
    driver.session.thresholds.set_threshold(0)
    assert driver.model.sweep.get_metrics_at(driver.model.threshold)["micro_precision"] < 0.99
    dialog = driver.run_action("target_precision", PrecisionDialog)
    QTest.keyClicks(dialog.percent_box, "99\r")
    assert driver.model.sweep.get_metrics_at(driver.model.threshold)["micro_precision"] >= 0.99
    driver.run_action("best_recall")
    assert (
        driver.model.sweep.get_metrics_at(driver.model.threshold)["recall"]
        == driver.model.sweep.metrics["recall"].max()
    )
    driver.run_action("saved")
    assert driver.model.threshold == driver.model.space.threshold


def test_saving_stores_threshold_in_space(driver, tmp_path):
    driver.send_keys("[", "[")
    driver.set_file_dialog_result(tmp_path / "tuned.space")
    driver.click_widget(driver.window.threshold_bar.save_button)
    assert load_space(tmp_path / "tuned.space").threshold == driver.model.threshold
    driver.set_file_dialog_result(tmp_path / "not asked again")
    driver.send_keys("[", "Ctrl+S")
    assert load_space(tmp_path / "tuned.space").threshold == driver.model.threshold
    assert driver.window.plots.baseline_label.text == "At the saved threshold"
