"""Learning from masks in the window: model history, `use_masks`, the learning curve and evidence."""

import shutil

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTabWidget

from engine import Method, Study, load_dataset, save_space, train, write_masks
from engine.analysis.learning_curve import LearningCurve, compute_learning_curve
from engine.training.train import find_trained_space
from engine.utils.resource_paths import DEMO_DIRECTORY
from gui.panels.inspector.evidence import EvidencePanel
from gui.panels.scores.errors import ErrorsPanel
from tests.gui.test_active_learning import WINDMILL_POINTS
from tests.gui.test_mask_editor import paint_stroke
from tests.synthetic_data import strip_png_metadata

TIMEOUT_MILLISECONDS = 60_000


def get_segment_words(driver):
    return [label.word for label in driver.model.annotation.labels]


def get_tab_titles(tabs):
    return [tabs.tabText(index) for index in range(tabs.count())]


def test_previous_model_restores_other_photos_and_keeps_the_edit(demo_driver):
    driver, state, bar = demo_driver, demo_driver.state, demo_driver.window.learning_bar
    unedited_study = driver.model.study
    assert not driver.window.action_registry["previous_model"].isEnabled()
    driver.go_to_photo("photos/windmill-13.jpg")
    edited_index = state.photo_index
    driver.send_keys("I")
    driver.window.edit_bar.size_box.setValue(state.photo.height // 4)
    paint_stroke(driver, *WINDMILL_POINTS)
    driver.qtbot.waitUntil(lambda: bool(state.changed_photos), timeout=TIMEOUT_MILLISECONDS)
    driver.send_keys("D")
    driver.click_widget(bar.changed_button)
    latest_words = get_segment_words(driver)
    previous_words = [
        label.word for label in unedited_study.place(state.photo).annotate(driver.model.threshold).labels
    ]
    assert latest_words != previous_words
    assert bar.changed_button.isVisible()  # The list belongs to the model, not to the current photo.

    driver.click_widget(bar.model_button)
    assert (get_segment_words(driver), bar.model_button.text()) == (previous_words, "Latest model")
    assert state.get_photo(edited_index).edits
    driver.session.review.record_word_decisions("sky", [0])  # Replaces the study.
    driver.wait_until_idle()
    assert get_segment_words(driver) == previous_words
    driver.click_widget(bar.model_button)
    assert (get_segment_words(driver), bar.model_button.text()) == (latest_words, "Previous model")


def test_finished_photos_get_an_errors_tab_and_a_learning_curve(demo_driver):
    driver, state = demo_driver, demo_driver.state
    errors_panel = driver.window.findChild(ErrorsPanel)
    tabs, panel = driver.window.findChild(QTabWidget), errors_panel.learning_panel
    assert "Errors" not in get_tab_titles(tabs)
    indices = [
        index
        for index, photo in enumerate(state.dataset.photos)
        if "windmill-" in photo.name and photo.split != "test"
    ]
    driver.session.browser.list_subset("Windmills", indices)
    driver.click_tile(driver.window.browser.gallery, 0)
    driver.click_tile(driver.window.browser.gallery, 3, Qt.KeyboardModifier.ShiftModifier)
    driver.run_action("finish_selection")
    tabs.setCurrentIndex(get_tab_titles(tabs).index("Errors"))
    driver.qtbot.waitUntil(
        lambda: isinstance(state.learning_curve, LearningCurve) and bool(driver.model.region_sweep),
        timeout=TIMEOUT_MILLISECONDS,
    )
    assert errors_panel.summary_label.text.endswith("on 4 photos")
    driver.choose_item(panel.word_box, "windmill")
    expected = compute_learning_curve(driver.model.study)
    mean_curve, word_curve = driver.wait_for_view(panel.plot).visible_curves
    assert mean_curve.thresholds.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(mean_curve.values, expected.mean_iou)
    np.testing.assert_allclose(word_curve.values, expected.word_ious["windmill"])

    driver.send_keys("Ctrl+Z")
    assert "Errors" not in get_tab_titles(tabs)
    assert not driver.model.region_sweeps


def test_why_tab_lists_the_mask_that_taught_a_new_word(demo_driver):
    driver, state = demo_driver, demo_driver.state
    driver.go_to_photo("photos/windmill-13.jpg")
    photo, annotation = state.photo, driver.model.annotation
    mask = annotation.fused((photo.width, photo.height)) == annotation.vocabulary.index("windmill")
    driver.session.review.apply_decision(lambda review: review.accept(photo, "mill", mask=mask), "")
    driver.go_to_photo("photos/windmill-05.jpg")
    driver.session.evidence.select_keyword("mill")
    driver.wait_until_idle()
    panel = driver.window.findChild(EvidencePanel)
    ((evidence, source_photo),) = panel.sources
    assert (evidence.name, evidence.is_from_mask, evidence.share) == (photo.name, True, 1)
    assert source_photo.path == photo.path
    driver.click_tile(panel.photo_gallery, 0)
    assert state.photo.name == photo.name
    segment_index = annotation.regions.get_segment_index(evidence.level, evidence.segment)
    assert get_segment_words(driver)[segment_index] == "mill"
    assert not state.evidence  # A photo's own mask is held out.


@pytest.fixture(name="small_directory")
def create_small_directory(tmp_path):
    """Return a directory of eight demo photos without keywords, whose regions are bundled."""
    (directory := tmp_path / "small").mkdir()
    for pattern in ("fish-0[1-4]", "windmill-0[1-4]"):
        for path in DEMO_DIRECTORY.glob(f"photos/{pattern}.jpg"):
            shutil.copy(path, directory)
    return directory


def test_use_masks_is_remembered_with_the_dataset(empty_driver, small_directory):
    driver, space = empty_driver, find_trained_space(load_dataset("demo"), Method())
    write_masks(Study(small_directory, space).annotations(), small_directory / "masks")
    strip_png_metadata(small_directory / "masks")
    rows = "".join(f"{path.name},{path.stem[:-3]}\n" for path in sorted(small_directory.glob("*.jpg")))
    (small_directory / "keywords.csv").write_text(f"image,keywords\n{rows}")
    driver.launch_window(small_directory, method=Method())
    assert driver.model.space.vocabulary == ("fish", "windmill")
    driver.run_action("use_masks")
    assert "sky" in driver.model.space.vocabulary
    assert driver.window.status_bar.space_label.text().endswith("and the dataset’s masks")

    driver.launch_window(small_directory, method=Method())
    assert driver.window.action_registry["use_masks"].isChecked()
    driver.send_keys("Ctrl+T")
    assert driver.model.space.mask_adapter.has_ground_truth
    driver.run_action("use_masks")
    assert driver.model.space.mask_adapter is None


def test_retraining_keeps_unlisted_zero_shot_words_until_excluded(empty_driver, small_directory, tmp_path):
    driver, words = empty_driver, ("fish", "grass", "sky", "windmill")
    space = train(small_directory, Method("semantic"), words=words[:3], cache=driver.cache)
    save_space(space, tmp_path / "words.space")
    driver.launch_window(small_directory, tmp_path / "words.space")
    driver.session.starter_words.learn_words(["windmill"])
    driver.wait_until_idle()
    assert driver.model.space.vocabulary == words

    driver.launch_window(small_directory)
    driver.session.review.exclude_word("grass")
    driver.session.starter_words.learn_words([])
    driver.wait_until_idle()
    assert driver.model.space.vocabulary == ("fish", "sky")


def test_status_bar_summarizes_changes_without_a_notice(driver):
    label = driver.window.status_bar.space_label
    driver.session.review.record_word_decisions("sky", [1, 2])
    driver.qtbot.waitUntil(lambda: label.text().endswith("since training: 2 photos have new keywords"))
    assert not any(notice.topic == "changes" for notice in driver.state.notices)
    driver.send_keys("Ctrl+Z")
    driver.qtbot.waitUntil(lambda: "since training" not in label.text())
