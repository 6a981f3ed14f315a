"""Refined outlines in the window, with a fake SAM."""

import numpy as np
import pytest
from PIL import Image
from PySide6.QtWidgets import QApplication

from engine.models.method import Method
from engine.types.mask import SampleGrid
from gui.dialogs.results_dialog import ResultsDialog
from gui.state.app_state import AppState
from gui.workers import worker
from tests.fake_refinement import FakeSam
from tests.gui.fake_sam import InlineExecutor


@pytest.fixture(name="network")
def install_fake_network(monkeypatch):
    monkeypatch.setattr(worker, "ProcessExecutor", InlineExecutor)
    return FakeSam(monkeypatch)


@pytest.fixture(name="demo_driver")
def create_demo_driver(network, empty_driver, tmp_path):
    empty_driver.cache = type(empty_driver.cache)(tmp_path / "cache")
    return empty_driver


def get_expected_map(driver, refine, size=None, known_words=False):
    prediction = driver.model.study.with_refinement(refine).place(driver.state.photo)
    size = size or driver.model.fused_overlay.labels.shape[::-1]
    return prediction.annotate(driver.model.threshold, known_words=known_words).fused(size)


def is_shown(driver, refine):
    return np.array_equal(driver.model.fused_overlay.labels, get_expected_map(driver, refine))


def test_draft_comes_first_then_refined_map_follows_slider_and_toggle(demo_driver, network):
    driver = demo_driver
    driver.launch_window(method=Method())
    network.gate.clear()
    driver.session.datasets.open_dataset("demo", None)
    driver.qtbot.waitUntil(lambda: bool(driver.model.fused_overlay and driver.state.refiner), timeout=60_000)
    QApplication.processEvents()
    is_draft_shown = is_shown(driver, refine=False)
    network.gate.set()
    driver.wait_until_idle()
    assert is_draft_shown
    assert is_shown(driver, refine=True)
    assert not is_shown(driver, refine=False)

    decoded_count = network.decoded_count
    driver.session.thresholds.set_threshold(1.0)
    driver.wait_until_idle()
    assert is_shown(driver, refine=True)
    driver.session.thresholds.set_threshold(0.3)
    driver.wait_until_idle()
    assert network.decoded_count == decoded_count

    driver.run_action("refined")
    assert is_shown(driver, refine=False)
    driver.launch_window("demo", method=Method())
    assert is_shown(driver, refine=False)


def test_toggle_offers_the_download_and_nothing_downloads_unasked(demo_driver, network):
    driver, network.missing_megabytes = demo_driver, 156
    driver.launch_window("demo", method=Method())
    assert is_shown(driver, refine=False)
    assert not any("SAM" in notice.text for notice in driver.state.notices)
    driver.run_action("refined")
    driver.wait_until_idle()
    assert (network.missing_megabytes, network.encoded_count) == (156, 0)
    driver.click_notice_action("Download 156 MB")
    driver.wait_until_idle()
    assert is_shown(driver, refine=True)


def test_export_and_finish_store_the_refined_map(demo_driver, tmp_path):
    driver = demo_driver
    driver.launch_window("demo", method=Method())
    photo, photo_index = driver.state.photo, driver.state.photo_index
    size = photo.width, photo.height
    dialog = driver.run_action("results", ResultsDialog)
    driver.choose_item(dialog.scope_box, "This photo")
    driver.choose_item(dialog.format_box, "Label maps")
    (tmp_path / "maps").mkdir()
    driver.set_file_dialog_result(tmp_path / "maps")
    driver.click_widget(dialog.export_button)
    (path,) = (tmp_path / "maps").rglob("*.png")
    with Image.open(path) as image:
        assert np.array_equal(np.asarray(image), get_expected_map(driver, True, size).astype(np.uint8))

    expected = get_expected_map(driver, True, size, known_words=True)
    assert not np.array_equal(expected, get_expected_map(driver, False, size, known_words=True))
    expected_words = np.array([*driver.model.prediction.vocabulary, ""])[expected]
    driver.send_keys("D")
    driver.session.editing.finish_photo()
    driver.wait_until_idle()
    edit_map = driver.state.get_photo(photo_index).edits.render_map(SampleGrid.from_size(size))
    assert np.array_equal(np.array([*edit_map.words, "", ""])[edit_map.indices], expected_words)


def test_editor_stays_refined_while_a_decision_changes_the_prediction(demo_driver):
    driver, refiners = demo_driver, []
    driver.launch_window("demo", method=Method())
    state = driver.state
    driver.send_keys("D")
    state.watch_fields(lambda: refiners.append(state.instance_map.annotation.refiner), AppState.instance_map)
    photo, word = state.photo, driver.model.annotation.words[0].word
    driver.session.review.apply_decision(lambda review: review.reject([photo], word), "")
    driver.wait_until_idle()
    assert set(refiners) == {state.refiner}
    driver.run_action("refined")
    assert refiners[-1] is None


def test_maps_made_of_segments_are_not_refined(network, driver):
    assert driver.state.refiner
    assert not driver.state.apply_refinement(driver.model.study).refiner
    assert network.encoded_count == 0
