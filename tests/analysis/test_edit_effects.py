"""The effect of edits on other photos and on held-out metrics, under the default method."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from app import main
from engine import Review, Study, compare, evaluate, load_dataset, save_space, train, write_masks
from engine.analysis.table_details import compute_approach_details
from engine.utils import resource_paths
from tests.synthetic_data import strip_png_metadata


@pytest.fixture(name="study", scope="module")
def create_study(tmp_path_factory):
    """A study of the demo's fish and windmill photos, with its own predictions as ground truth."""
    directory = shutil.copytree(resource_paths.DEMO_DIRECTORY, tmp_path_factory.mktemp("corrected") / "demo")
    for photo in (directory / "photos").iterdir():
        if not photo.name.startswith(("fish-0", "windmill-")):
            photo.unlink()
    dataset = load_dataset(directory)
    space = train(dataset)
    write_masks(Study(dataset, space).annotations(dataset.test), directory / "masks")
    strip_png_metadata(directory / "masks")
    return Study(load_dataset(directory), space)


def add_center_clicks(study, photos):
    review = Review.open(study.dataset)
    with review.together():
        for photo in photos:
            review.no_word(photo, (photo.width // 2, photo.height // 2))
    dataset = review.apply(study.dataset)
    review.undo()
    return dataset


def test_test_photo_corrections_do_not_change_test_metrics(study):
    corrected_study = study.with_dataset(add_center_clicks(study, study.dataset.test[:-1]))
    assert corrected_study.taught_space is corrected_study.space
    assert (
        corrected_study.region_sweep("test").mean_iou.tolist() == study.region_sweep("test").mean_iou.tolist()
    )
    assert compare(corrected_study, corrected_study).table() == compare(study, study).table()
    assert compute_approach_details(corrected_study, "test") == compute_approach_details(study, "test")


def test_evaluate_applies_training_photo_corrections(study):
    dataset = add_center_clicks(study, study.dataset.training[::3])
    trained, report = Study(dataset, train(dataset)), evaluate(dataset)["approaches"]
    mean_iou = trained.region_sweep("test").mean_iou_at(trained.space.threshold)
    assert report["Multi-Seg"]["label_maps"]["mean_iou"] == pytest.approx(mean_iou)
    unadapted = Study(replace(dataset, photos=study.dataset.photos), trained.space)
    assert unadapted.region_sweep("test").mean_iou_at(trained.space.threshold) != pytest.approx(mean_iou)


def test_annotate_applies_corrections_of_photos_not_on_command_line(study, tmp_path):
    clicked_photo, other_photo = (
        photo for photo in study.dataset.photos if photo.path.stem in ("windmill-12", "windmill-13")
    )

    def export_mask(space, *photo_paths):
        save_space(space, tmp_path / "a.space")
        arguments = ["annotate", tmp_path / "a.space", *photo_paths, "--masks", tmp_path / "m", "--overwrite"]
        assert main([*map(str, arguments), "--jobs", "1"]) == 0
        return np.array(Image.open(tmp_path / "m" / "windmill-13.png"))

    mask_before, review = export_mask(study.space, other_photo.path), Review.open(study.dataset)
    review.no_word(clicked_photo, (clicked_photo.width // 2, clicked_photo.height // 2))
    mask_after = export_mask(study.space, other_photo.path)
    assert [path.name for path in (tmp_path / "m").glob("*.png")] == ["windmill-13.png"]
    assert not np.array_equal(mask_after, mask_before)
    assert np.array_equal(mask_after, export_mask(study.space, other_photo.path, clicked_photo.path))
    adapted_space = study.with_dataset(review.apply(study.dataset)).taught_space
    review.undo()
    assert np.array_equal(export_mask(adapted_space, other_photo.path), mask_before)
