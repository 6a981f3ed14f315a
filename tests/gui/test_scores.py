"""The Errors and Compare tabs, and word colors."""

import csv
from functools import partial

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QColorDialog

from engine import Method, load_space, save_space
from engine.regions.descriptors import register, unregister
from gui.dialogs.figure_dialog import FigureDialog
from gui.rendering.viewport import Viewport
from tests.regions.test_descriptors import StripeDescriptor


@pytest.fixture(name="masked_driver")
def create_masked_driver(empty_driver, dataset_directory):
    """Return a driver on a dataset where p00 and p09 show sky over grass, and p09's mask is inverted."""
    Image.fromarray(np.repeat(np.uint8([1, 0]), 32 * 96).reshape(64, 96)).save(
        dataset_directory / "masks" / "p09.png"
    )
    empty_driver.launch_window(dataset_directory)
    empty_driver.qtbot.waitUntil(lambda: len(empty_driver.model.region_sweeps) == 2, timeout=60_000)
    return empty_driver


def get_tab_titles(driver):
    return [driver.window.inspector.tabText(index) for index in range(driver.window.inspector.count())]


def test_errors_follow_threshold_and_link_to_photos(masked_driver):
    window = masked_driver.window
    window.show_tab("Errors")
    errors_panel = window.score_tabs.errors_panel
    # Half of each class is swapped, so its IoU is (1/2) / (3/2).
    assert float(errors_panel.summary_label.text.split()[1]) == pytest.approx(1 / 3, abs=0.03)
    assert errors_panel.summary_label.text.partition(" on")[0] in window.threshold_bar.scores_label.text
    matrix = masked_driver.wait_for_view(errors_panel.matrix)
    assert matrix.describe_cell(0, 1).endswith("of sky is labelled grass")
    masked_driver.click_widget(matrix.viewport(), matrix.get_cell_rect(0, 1).center().toPoint())
    assert (masked_driver.state.photo.name, masked_driver.state.photo_subset.title) == (
        "p09.png",
        "sky labelled grass",
    )
    masked_driver.click_widget(errors_panel.errors_button)
    assert masked_driver.model.error_overlay.pixel_accuracy < 0.1
    assert window.view_grid.views["errors"].layer.subtitle.endswith("% correct")
    masked_driver.click_widget(errors_panel.worst_button)
    assert masked_driver.listed_names[:2] == ["p09.png", "p00.png"]
    window.show_tab("Words")
    get_row_values = window.inspector.word_table.get_row_values
    assert (get_row_values("sky")[4], get_row_values("sand")[4]) == (pytest.approx(1 / 3, abs=0.05), None)
    before = masked_driver.model.region_sweep.mean_iou_at(masked_driver.model.threshold)
    window.threshold_bar.slider.setValue(window.threshold_bar.slider.maximum())
    masked_driver.wait_until_idle()
    after = masked_driver.model.region_sweep.mean_iou_at(masked_driver.model.threshold)
    assert after < before and f"mIoU {after:.3f}" in window.threshold_bar.scores_label.text


def test_compare_action_shows_paper_rule_beside_default(masked_driver, tmp_path):
    window = masked_driver.window
    masked_driver.run_action("compare")
    masked_driver.qtbot.waitUntil(lambda: bool(masked_driver.state.comparison_details), timeout=60_000)
    masked_driver.wait_until_idle()
    panel, comparison_model = window.score_tabs.compare_panel, masked_driver.state.comparison_model
    first, second = (window.view_grid.views[key] for key in ("first fused", "second fused"))
    assert (first.layer.title, second.layer.title) == ("classic + learned", "classic + paper")
    assert panel.scored_label.text.startswith("The same 36 validation photos")
    assert [row[0] for row in panel.metric_table.rows] == [
        "F1",
        "Macro precision",
        "Macro recall",
        "Micro-F1",
        "mIoU",
    ]
    window.view_grid.zoom_by(2)
    assert (
        first.view_transform.photo_rect == second.view_transform.photo_rect
        and masked_driver.state.viewport != Viewport()
    )

    before, main_threshold = panel.metric_table.rows, masked_driver.model.threshold
    panel.slider.setValue(0)
    masked_driver.qtbot.waitUntil(
        lambda: (
            masked_driver.state.comparison_details.thresholds
            == (main_threshold, comparison_model.space.thresholds[0])
        )
    )
    assert [row[1] for row in panel.metric_table.rows] == [row[1] for row in before]
    assert [row[2] for row in panel.metric_table.rows] != [row[2] for row in before]
    masked_driver.click_widget(panel.differences_button)
    assert masked_driver.state.listed_indices == [
        difference.photo for difference in masked_driver.state.comparison_details.differences
    ]

    masked_driver.set_file_dialog_result(tmp_path / "both.csv")
    masked_driver.click_widget(panel.table_button)
    rows = list(csv.DictReader((tmp_path / "both.csv").read_text("utf-8-sig").splitlines()))
    assert [f"{float(row['f1']):.3f}" for row in rows[:2]] == list(panel.metric_table.rows[0][1:3])
    masked_driver.set_file_dialog_result(tmp_path / "both.svg")
    dialog = masked_driver.run_action("figure", FigureDialog)
    dialog.panel_chooser.checkboxes["errors"].setChecked(True)
    masked_driver.choose_item(dialog.format_box, "SVG")
    masked_driver.click_widget(dialog.export_button)
    assert all(
        text in (tmp_path / "both.svg").read_text("utf-8") for text in ("classic + paper", "% correct")
    )

    masked_driver.send_keys("B")
    assert (
        "Compare" not in get_tab_titles(masked_driver)
        and 4 in window.view_grid.views
        and len(masked_driver.state.models) == 1
    )


def test_saved_space_is_compared_and_invalid_file_is_rejected(driver, tmp_path):
    (tmp_path / "bad.space").write_text("no space")
    driver.set_file_dialog_result(tmp_path / "bad.space")
    driver.run_action("compare_file")
    assert "is not a regionlens space" in driver.pop_error_message()
    driver.qtbot.waitUntil(lambda: driver.state.comparison_model is None)
    save_space(driver.model.space, tmp_path / "yesterday.space")
    driver.set_file_dialog_result(tmp_path / "yesterday.space")
    driver.run_action("compare_file")
    driver.choose_item(driver.window.score_tabs.compare_panel.level_box, "K = 6")
    first, second = (driver.window.view_grid.views[key].layer for key in ("first 6", "second 6"))
    assert (second.title, second.words) == ("yesterday", first.words)
    driver.session.datasets.open_dataset("demo")
    driver.wait_until_idle()
    assert get_tab_titles(driver)[-1] == "Review"


def test_custom_color_is_drawn_saved_and_kept_after_training(driver, tmp_path):
    driver.session.evidence.choose_word("sky")
    default_color = driver.model.colors["sky"]
    dialog = driver.run_action("choose_color", QColorDialog)
    dialog.setCurrentColor(QColor("#123456"))
    dialog.accept()
    driver.wait_until_idle()
    assert ("sky", "#123456") in driver.window.view_grid.views[4].layer.words.values()
    driver.set_file_dialog_result(tmp_path / "a.space")
    driver.run_action("save")
    assert load_space(tmp_path / "a.space").saved_colors == (("sky", "#123456"),)
    driver.run_action("train")
    assert driver.model.colors["sky"] == "#123456"
    driver.session.training.open_space(tmp_path / "a.space")
    driver.wait_until_idle()
    driver.session.evidence.choose_word("sky")
    driver.run_action("reset_color")
    assert driver.model.colors["sky"] == default_color


def test_custom_descriptor_segments_are_displayed(empty_driver, dataset_directory, request):
    register(stripes := StripeDescriptor())
    request.addfinalizer(partial(unregister, stripes))
    empty_driver.launch_window(dataset_directory, method=Method("stripes", "paper"))
    overlay = empty_driver.window.view_grid.views[4].layer.overlay
    assert [overlay.get_value_at(QPointF(x, 0.5)) for x in (0.1, 0.4, 0.6, 0.9)] == [0, 1, 2, 3]
    assert empty_driver.predicted_words
