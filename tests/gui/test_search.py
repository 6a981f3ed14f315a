"""Search and starter words. The demo's regions are bundled, so no test needs network weights."""

import shutil

import pytest
from huggingface_hub import constants
from PySide6.QtTest import QTest

from engine import Method, load_dataset
from engine.regions.descriptors import register, unregister
from engine.utils.resource_paths import DEMO_DIRECTORY
from gui.dialogs.starter_dialog import StarterDialog
from gui.state.app_state import AppState
from tests.regions.test_descriptors import StripeDescriptor

PHOTO_PATTERNS = ("fish-0[1-8]", "windmill-0[1-8]", "solar-panels-*", "pyramid-*", "penguin")


@pytest.fixture(autouse=True)
def enable_offline_mode(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture(name="unlabeled_dataset")
def create_unlabeled_dataset(tmp_path):
    """Return a directory of numbered photos without keywords, and the subject of each file name."""
    (dataset_directory := tmp_path / "holiday").mkdir()
    paths = sorted(
        path for pattern in PHOTO_PATTERNS for path in DEMO_DIRECTORY.glob(f"photos/{pattern}.jpg")
    )
    stem_by_name = {
        shutil.copy(path, dataset_directory / f"{index:02}.jpg").name: path.stem
        for index, path in enumerate(paths)
    }
    return dataset_directory, {name: stem.partition("-")[0] for name, stem in stem_by_name.items()}


def submit_search(driver, text):
    driver.send_keys("Ctrl+F")
    QTest.keyClicks(driver.window.browser.filters.search_edit, text)
    driver.send_keys("Return")


def test_search_finds_predicted_word_and_highlights_segment(driver):
    submit_search(driver, "sand")
    assert {"p48.png", "p49.png", "p50.png"} <= set(driver.listed_names)
    assert "p45.png" not in driver.listed_names
    driver.go_to_photo("p48.png")
    level, segment = driver.state.search_match
    layer = driver.window.view_grid.views[level].layer
    assert (layer.selected_value, layer.words[segment][0]) == (segment, "sand")
    driver.window.browser.filters.search_edit.clear()
    driver.qtbot.waitUntil(lambda: len(driver.listed_names) == 54)
    assert driver.window.view_grid.views[level].layer.selected_value is None


def test_similar_segment_search_with_classic_descriptor(driver):
    driver.go_to_photo("p00.png")
    driver.click_photo(4, 0.5, 0.9)
    driver.send_keys("M")
    assert driver.window.browser.subset_label.isVisible()
    assert not driver.window.browser.learn_button.isVisible()
    assert all(int(name[1:3]) // 3 % 3 == 0 for name in driver.listed_names[:10])  # The photos with grass.
    driver.go_to_photo(driver.listed_names[3])
    level, segment = driver.state.search_match
    assert driver.model.level_overlays[level].find_interior_point(segment)[1] > 0.5
    driver.click_widget(driver.window.browser.list_all_button)
    assert (len(driver.listed_names), driver.state.search_match) == (54, None)


@pytest.mark.parametrize("descriptor", ["classic", "dinov2"])
def test_unlabeled_dataset_shows_segments_and_is_searchable(empty_driver, unlabeled_dataset, descriptor):
    dataset_directory, subject_by_name = unlabeled_dataset
    empty_driver.launch_window(dataset_directory, method=Method(descriptor))
    assert "no keywords yet" in empty_driver.window.notice_bar.text_label.text()
    for _ in range(2):
        views = empty_driver.window.view_grid.views
        assert {level: len(view.layer.overlay.paths) for level, view in views.items()} == {
            4: 4,
            6: 6,
            8: 8,
        }
        empty_driver.send_keys("N")
    empty_driver.send_keys("M")
    assert [subject_by_name[name] for name in empty_driver.listed_names[:3]] == ["fish"] * 3


def test_phrase_search_result_becomes_word(empty_driver, unlabeled_dataset):
    dataset_directory, subject_by_name = unlabeled_dataset
    empty_driver.launch_window(dataset_directory, method=Method())
    submit_search(empty_driver, "Solar panels")
    assert [subject_by_name[name] for name in empty_driver.listed_names] == ["solar"] * 4
    level, segment = empty_driver.state.search_match
    assert empty_driver.window.view_grid.views[level].layer.selected_value == segment
    empty_driver.click_widget(empty_driver.window.browser.learn_button)
    assert empty_driver.model.space.method == Method("semantic")
    assert list(empty_driver.predicted_words) == ["Solar panels"]
    assert load_dataset(dataset_directory).words == ("Solar panels",)
    assert not any(photo.keywords for photo in empty_driver.state.dataset.photos)


def test_starter_words_are_selected_typed_and_shown_as_estimates(empty_driver, unlabeled_dataset):
    dataset_directory, subject_by_name = unlabeled_dataset
    empty_driver.launch_window(dataset_directory, method=Method())
    empty_driver.click_notice_action("Propose words")
    dialog = empty_driver.window.findChild(StarterDialog)
    assert {"fish", "windmill", "pyramid"} <= set(dialog.selected_words)
    empty_driver.click_widget(dialog.none_button)
    for word in ("fish", "windmill"):
        empty_driver.click_tile(dialog.gallery, dialog.words.index(word))
    QTest.keyClicks(dialog.word_edit, "sky, Sky, grass\r")
    empty_driver.wait_until_idle()
    assert empty_driver.model.space.vocabulary == ("fish", "grass", "sky", "windmill")
    for subject in ("fish", "windmill"):
        empty_driver.go_to_photo(next(name for name in subject_by_name if subject_by_name[name] == subject))
        assert subject in empty_driver.predicted_words
        assert subject in [word for word, _ in empty_driver.window.view_grid.views[6].layer.words.values()]
    assert all(chip.score.startswith("≈") for chip in empty_driver.window.caption.word_chips.chips)
    assert "estimates" in empty_driver.window.threshold_bar.scores_label.accessibleName()


def test_large_download_needs_confirmation_and_reports_failure(driver):
    submit_search(driver, "a red kite")
    assert "1.6 GB" in driver.window.notice_bar.text_label.text()
    assert not driver.session.jobs.all_jobs
    driver.click_notice_action("Download 1.6 GB")
    assert "could not be downloaded" in driver.window.notice_bar.text_label.text()
    assert driver.model.annotation
    driver.choose_item(driver.tool_bar.descriptor_box, "semantic")
    assert "1.6 GB" in driver.window.notice_bar.text_label.text()
    assert driver.tool_bar.descriptor_box.value == "classic"


def test_demo_needs_no_download_for_semantic_descriptor(empty_driver):
    empty_driver.launch_window("demo", method=Method("semantic"))
    assert empty_driver.model.space.method == Method("semantic")
    submit_search(empty_driver, "swan")
    empty_driver.run_action("search_text")
    assert empty_driver.listed_names[0] == "photos/swans.jpg"
    assert "palace" in empty_driver.run_action("choose_words", StarterDialog).words
    assert not empty_driver.state.notices


def test_unlabeled_segments_can_be_selected_and_keyworded(empty_driver, unlabeled_dataset):
    dataset_directory, subject_by_name = unlabeled_dataset
    empty_driver.launch_window(dataset_directory, method=Method())
    empty_driver.click_photo(4, 0.5, 0.5)
    empty_driver.send_keys("S", "1", "A", "R", "X", "]", "F", "Ctrl+2", "Ctrl+3", "Ctrl+4")
    empty_driver.click_photo(6, 0.5, 0.5)
    empty_driver.send_keys("M")
    assert empty_driver.window.browser.subset_label.text == "Like part of 00.jpg"
    empty_driver.click_widget(empty_driver.window.browser.list_all_button)
    for subject in ("fish", "windmill"):
        indices = [
            index for index, name in enumerate(empty_driver.listed_names) if subject_by_name[name] == subject
        ]
        empty_driver.session.review.record_word_decisions(subject, indices[:5])
    empty_driver.click_notice_action("Train")
    assert empty_driver.model.space.vocabulary == ("fish", "windmill")
    (notice,) = (notice for notice in empty_driver.state.notices if notice.topic == "start")
    assert "semantic" in notice.text
    assert [action.text for action in notice.actions] == ["Use semantic"]


def test_custom_descriptor_is_trained_and_displayed(empty_driver, dataset_directory):
    register(stripes := StripeDescriptor())
    try:
        empty_driver.launch_window(dataset_directory, method=Method("stripes"))
        assert empty_driver.tool_bar.descriptor_box.value == "stripes"
        assert empty_driver.model.annotation.regions.recipe == "stripes-1"
        assert "sky" in empty_driver.predicted_words
        empty_driver.close_window()
    finally:
        unregister(stripes)


def test_search_results_grow_as_photos_are_indexed(empty_driver, tmp_path):
    (dataset_directory := tmp_path / "new").mkdir()
    for photo_index in range(9):
        empty_driver.write_photo(
            dataset_directory / f"{photo_index}.png",
            "sky",
            ("grass", "sand")[photo_index % 2],
            200 + photo_index,
        )
    empty_driver.launch_window(dataset_directory)
    result_counts = []
    empty_driver.state.watch_fields(
        lambda: result_counts.append(len(empty_driver.state.search_results.segment_ids)),
        AppState.search_results,
    )
    empty_driver.send_keys("M")
    assert result_counts[0] < result_counts[-1] == 9
    assert empty_driver.listed_names[0] == "0.png"
