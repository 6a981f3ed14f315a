"""The effect of edits on other photos, and Check next."""

import shutil

from engine import Review, Study, load_dataset, write_masks
from engine.analysis.incremental_scoring import iterate_region_sweeps
from engine.inference.space_file import load_space
from engine.models.method import Method
from engine.training.train import find_trained_space
from engine.utils import resource_paths
from engine.utils.errors import ignore_progress
from tests.gui.test_mask_editor import paint_stroke
from tests.synthetic_data import strip_png_metadata

WINDMILL_POINTS = (0.4, 0.5), (0.5, 0.5), (0.6, 0.5)


def test_edit_changes_other_photos_and_is_saved(demo_driver, tmp_path):
    state, bar = demo_driver.state, demo_driver.window.learning_bar
    demo_driver.go_to_photo("photos/windmill-13.jpg")
    demo_driver.send_keys("I")
    demo_driver.window.edit_bar.size_box.setValue(state.photo.height // 4)
    paint_stroke(demo_driver, *WINDMILL_POINTS)
    demo_driver.qtbot.waitUntil(lambda: state.changed_photos is not None, timeout=30_000)
    changed_indices, adapted_study = list(state.changed_photos), demo_driver.model.study
    assert bar.changed_button.text() == f"{len(changed_indices)} other photos changed"
    demo_driver.set_file_dialog_result(tmp_path / "taught.space")
    demo_driver.run_action("save")
    demo_driver.click_widget(bar.changed_button)
    assert (list(state.listed_indices), state.photo_index) == (changed_indices, changed_indices[0])
    labels = demo_driver.model.annotation.labels
    saved_prediction = load_space(tmp_path / "taught.space").extract_and_predict(
        state.photo, adapted_study.extractor
    )
    assert [label.word for label in saved_prediction.annotate(demo_driver.model.threshold).labels] == [
        label.word for label in labels
    ]
    demo_driver.click_widget(demo_driver.window.browser.list_all_button)
    demo_driver.send_keys("Ctrl+Z")
    demo_driver.session.browser.go_to_photo(changed_indices[0])
    demo_driver.wait_until_idle()
    assert [label.word for label in demo_driver.model.annotation.labels] != [label.word for label in labels]


def test_check_next_selects_uncertain_point(demo_driver):
    state = demo_driver.state
    demo_driver.send_keys("K")
    uncertain_point = state.uncertain_point
    assert (state.photo_index, state.selected_point) == (
        uncertain_point.photo,
        (uncertain_point.x, uncertain_point.y),
    )
    assert state.photo.split != "test"
    demo_driver.send_keys("K")
    assert state.uncertain_point.photo == state.photo_index != uncertain_point.photo


def test_check_next_is_unavailable_with_paper_rule(driver):
    driver.choose_item(driver.tool_bar.rule_box, "paper")
    driver.send_keys("K")
    assert "only with the learned rule" in driver.window.status_bar.currentMessage()


def test_incremental_sweep_precedes_full_sweep(tmp_path):
    dataset_directory = shutil.copytree(resource_paths.DEMO_DIRECTORY, tmp_path / "demo")
    dataset = load_dataset(dataset_directory)
    windmills = [photo for photo in dataset.photos if "windmill-" in photo.name]
    space = find_trained_space(dataset, Method())
    write_masks(Study(dataset, space).annotations(windmills), dataset_directory / "masks")
    strip_png_metadata(dataset_directory / "masks")
    study_before = Study(load_dataset(dataset_directory), space)
    review, old_sweep = Review.open(study_before.dataset), study_before.region_sweep("validation")
    (photo,) = (photo for photo in study_before.dataset.photos if "windmill-13" in photo.name)
    for x, y in WINDMILL_POINTS:
        review.no_word(photo, (int(x * photo.width), int(y * photo.height)))
    study_after = study_before.with_dataset(review.apply(study_before.dataset))
    (_, incremental_sweep), (_, full_sweep), _ = iterate_region_sweeps(
        study_after, "validation", (study_before, old_sweep), ignore_progress
    )
    scores = [sweep.mean_iou_at(space.threshold) for sweep in (old_sweep, incremental_sweep, full_sweep)]
    assert scores[0] > scores[1]
    assert abs(scores[1] - scores[2]) < abs(scores[0] - scores[2])
