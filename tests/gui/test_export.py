"""Exporting figures, predictions, masks and tables from the window."""

import json

import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QMessageBox

from engine import save_space
from engine.export.figures import fonts
from gui.dialogs.figure_dialog import FigureDialog
from gui.dialogs.results_dialog import ResultsDialog


def test_figure_is_previewed_exported_and_copied(driver, tmp_path):
    driver.go_to_photo("p06.png")
    dialog = driver.run_action("figure", FigureDialog)
    for kind in ("Curves", "Captions", "Regions"):
        before = dialog.preview.image
        driver.choose_item(dialog.kind_box, kind)
        assert dialog.preview.image not in (None, before)
    driver.choose_item(dialog.format_box, "SVG")
    driver.set_file_dialog_result(tmp_path / "figure.svg")
    driver.click_widget(dialog.export_button)
    assert "$5 &amp; &lt;b&gt;50%_off" in (tmp_path / "figure.svg").read_text("utf-8")

    dialog = driver.run_action("figure", FigureDialog)
    driver.choose_item(dialog.width_box, "Text")
    dialog.dpi_box.setValue(100)
    driver.click_widget(dialog.copy_button)
    assert QGuiApplication.clipboard().image().width() == 550
    QGuiApplication.clipboard().clear()


def test_slide_preset_exports_one_picture_and_panels_are_required(driver, tmp_path, missing_cjk_font):
    dialog = driver.run_action("figure", FigureDialog)
    driver.choose_item(dialog.preset_box, "Slide")
    assert dialog.panel_chooser.panels == ("fused",)
    dialog.panel_chooser.checkboxes["fused"].click()
    assert (dialog.preview.message, dialog.export_button.isEnabled()) == ("Choose at least one panel.", False)
    dialog.panel_chooser.checkboxes[4].click()
    dialog.legend_checkbox.click()
    driver.wait_until_idle()
    driver.set_file_dialog_result(tmp_path / "slide.png")
    driver.click_widget(dialog.export_button)
    with Image.open(tmp_path / "slide.png") as image:
        assert image.width == 1920 and image.height <= 1080


def test_four_spaces_are_compared_under_given_names(driver, tmp_path, missing_cjk_font):
    dialog = driver.run_action("figure", FigureDialog)
    driver.choose_item(dialog.kind_box, "Comparison")
    assert dialog.preview.message == "Add a space to compare with."
    for name in ("second", "third", "fourth"):
        save_space(driver.state.main_model.space, tmp_path / f"{name}.space")
        driver.set_file_dialog_result(tmp_path / f"{name}.space")
        driver.click_widget(dialog.space_list.add_button)
    assert dialog.space_list.add_button.isHidden()
    next(iter(dialog.space_list.name_edits)).setText("Ours")
    driver.choose_item(dialog.format_box, "SVG")
    driver.set_file_dialog_result(tmp_path / "four.svg")
    driver.click_widget(dialog.export_button)
    svg = (tmp_path / "four.svg").read_text("utf-8")
    assert all(f">{name}<" in svg for name in ("Ours", "second", "third", "fourth"))


def test_cutouts_are_previewed_and_exported(driver, tmp_path):
    dialog = driver.run_action("figure", FigureDialog)
    driver.choose_item(dialog.kind_box, "Cut-outs")
    word = next(iter(driver.predicted_words))
    driver.choose_item(dialog.word_box, word)
    assert dialog.preview.image.hasAlphaChannel()
    driver.set_file_dialog_result(tmp_path / "out")
    driver.click_widget(dialog.export_button)
    assert [path.name for path in (tmp_path / "out").iterdir()] == [f"p00.{word}.png"]


@pytest.fixture(name="missing_cjk_font")
def hide_cjk_font(monkeypatch):
    """Simulate a machine with no font for the keyword 空."""
    monkeypatch.setattr(fonts, "_find_font_family", lambda character: None)


def test_selection_is_exported_as_batch(driver, tmp_path, missing_cjk_font):
    driver.click_tile(driver.window.browser.gallery, 1)
    driver.click_tile(driver.window.browser.gallery, 3, Qt.KeyboardModifier.ControlModifier)
    dialog = driver.run_action("figure", FigureDialog)
    dialog.batch_checkbox.click()
    driver.wait_until_idle()
    assert (dialog.preview.message, dialog.export_button.isEnabled()) == ("", True)
    driver.set_file_dialog_result(tmp_path / "out")
    driver.click_widget(dialog.export_button)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "p01.regions.png",
        "p03.regions.png",
    ]


def test_exported_words_match_displayed_words(driver, tmp_path):
    driver.session.thresholds.set_threshold(0)
    dialog = driver.run_action("results", ResultsDialog)
    driver.choose_item(dialog.format_box, "JSON")
    driver.set_file_dialog_result(tmp_path / "words.json")
    driver.click_widget(dialog.export_button)
    images = json.loads((tmp_path / "words.json").read_text())["images"]
    assert len(images) == 54
    assert [word["word"] for word in images[0]["words"]] == list(driver.predicted_words)


def test_mask_export_overwrites_unrelated_file_only_after_confirmation(driver, tmp_path):
    Image.new("RGB", (5, 5)).save(tmp_path / "p00.png")
    dialog = driver.run_action("results", ResultsDialog)
    driver.choose_item(dialog.scope_box, "This photo")
    driver.choose_item(dialog.format_box, "Label maps")
    driver.set_file_dialog_result(tmp_path)
    driver.click_widget(dialog.export_button)
    with Image.open(tmp_path / "p00.png") as existing_image:
        assert existing_image.size == (5, 5)
    driver.click_widget(
        next(
            button for button in driver.window.findChild(QMessageBox).buttons() if button.text() == "Replace"
        )
    )
    with Image.open(tmp_path / "p00.png") as mask:
        assert mask.size == (96, 64)


def test_tables_and_view_are_saved(driver, tmp_path):
    for action_name, name in (
        ("word_table", "words.csv"),
        ("approach_table", "table.tex"),
        ("save_view", "view.png"),
    ):
        driver.set_file_dialog_result(tmp_path / name)
        driver.run_action(action_name)
    assert driver.markup_word in (tmp_path / "words.csv").read_text("utf-8")
    assert "Multi-Seg" in (tmp_path / "table.tex").read_text("utf-8")
    with Image.open(tmp_path / "view.png") as view:
        assert view.width == driver.window.photo_area.width()
