"""The window shows only the metrics that the labels support."""

import re

from PySide6.QtCore import QPoint

from gui.dialogs.input_dialogs import PrecisionDialog
from gui.panels.inspector.review import ReviewPanel


def test_photo_is_marked_by_key_and_unmarked_by_checkbox(driver):
    panel = driver.window.findChild(ReviewPanel)
    driver.go_to_photo("p45.png")
    driver.send_keys("Ctrl+4")
    assert set(driver.predicted_words.values()) == {""}
    driver.send_keys("L")
    assert "fully keyworded" in driver.window.heading.details
    assert (
        panel.fully_keyworded_checkbox.isChecked()
        and driver.window.action_registry["fully_keyworded"].isChecked()
    )
    assert set(driver.predicted_words.values()) == {"wrong"}
    driver.click_widget(
        panel.fully_keyworded_checkbox, QPoint(8, panel.fully_keyworded_checkbox.height() // 2)
    )
    assert "fully keyworded" not in driver.window.heading.details
    driver.send_keys("Ctrl+Z")
    assert driver.state.photo.is_fully_keyworded


def test_word_added_in_review_has_no_precision_until_photos_are_marked(driver):
    driver.session.review.record_word_decisions("horizon", accepted=range(0, 36, 2))
    driver.run_action("train")
    word_table = driver.window.inspector.word_table
    driver.send_keys("Ctrl+3")
    assert word_table.get_row_values("horizon")[1] is None and word_table.get_row_values("sky")[1] is not None
    assert driver.model.dataset_predictions.split_outcomes("horizon", 0.1).false_positives == []
    driver.session.browser.select_photos(range(36))
    driver.send_keys("L")
    driver.run_action("train")
    assert word_table.get_row_values("horizon")[1] is not None
    assert driver.model.dataset_predictions.split_outcomes("horizon", 0.1).false_positives


def test_readout_shows_precision_at_selected_threshold(driver):
    driver.run_action("target_precision", PrecisionDialog).accept()
    driver.wait_until_idle()
    displayed = float(
        re.search(r"micro precision ([\d.]+)", driver.window.threshold_bar.scores_label.text)[1]
    )
    assert (
        displayed
        == round(driver.model.sweep.get_metrics_at(driver.model.threshold)["micro_precision"], 3)
        >= 0.9
    )
