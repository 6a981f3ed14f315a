"""Finishing many drafts at once, in the grid and from the browser's selection."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from engine.editing.bulk_review import compute_finished_maps, record_finished_maps
from engine.editing.review import Review
from gui.dialogs.finish_grid_dialog import FinishGridDialog

CONTROL = Qt.KeyboardModifier.ControlModifier


def get_finished_indices(driver):
    return {index for index, photo in enumerate(driver.state.dataset.photos) if photo.edits.is_finished}


def compute_map(driver, photo_index, threshold):
    annotation = driver.model.study.place(driver.state.get_photo(photo_index)).annotate(
        threshold, known_words=True
    )
    return np.array([*annotation.vocabulary, ""])[annotation.fused((96, 64))]


def test_grid_finishes_the_unmarked_maps_as_shown_in_one_undo_step(driver):
    threshold = driver.model.threshold
    grid = driver.run_action("finish_grid", FinishGridDialog)
    tiles, scores = grid.tiles, [tile.score for tile in grid.tiles.tiles]
    indices = [tile.photo_index for tile in tiles.tiles]
    assert len(scores) == 12 and scores == sorted(scores, reverse=True)
    assert grid.remaining_label.text == "45 drafts left"  # Without the 9 test photos.
    drafts = {index: compute_map(driver, index, threshold) for index in indices[2:]}
    driver.click_widget(tiles, tiles.get_tile_rects()[0].center().toPoint())
    QTest.keyClick(tiles, Qt.Key.Key_B)
    assert grid.accept_button.text() == "Finish 10"
    driver.session.thresholds.set_threshold(1.0)  # The drafts are now empty, unlike the displayed ones.
    QTest.keyClick(tiles, Qt.Key.Key_Return)
    QTest.keyClick(tiles, Qt.Key.Key_Return)  # Ignored while the page is being stored.
    driver.wait_until_idle()
    assert get_finished_indices(driver) == set(drafts)
    for index, draft in drafts.items():
        assert (draft != "").any() and (compute_map(driver, index, 1.0) == draft).all()
    assert not {tile.photo_index for tile in tiles.tiles} & set(indices)
    QTest.keyClick(tiles, Qt.Key.Key_Z, CONTROL)
    driver.wait_until_idle()
    assert not get_finished_indices(driver)
    assert [tile.photo_index for tile in tiles.tiles] == indices and grid.accept_button.text() == "Finish 10"


def test_grid_offers_only_listed_unfinished_photos(driver):
    driver.go_to_photo("p45.png")
    driver.run_action("finish_selection")
    driver.session.browser.list_subset("Some", [40, 45, 46, 47])
    grid = driver.run_action("finish_grid", FinishGridDialog)
    assert sorted(tile.name for tile in grid.tiles.tiles) == ["p46.png", "p47.png"]


def test_selection_is_finished_in_one_undo_step(driver):
    gallery = driver.window.browser.gallery
    driver.click_tile(gallery, 44)
    driver.click_tile(gallery, 53, Qt.KeyboardModifier.ShiftModifier)
    driver.send_keys("Ctrl+Shift+Return")
    assert get_finished_indices(driver) == set(range(44, 54))
    assert set(driver.state.get_photo(45).keywords) == {"sky", "grass"}
    driver.send_keys("Ctrl+Z")
    assert not get_finished_indices(driver)


def test_photo_that_is_reviewed_during_the_computation_is_not_finished(driver):
    dataset = driver.state.dataset
    finished_maps = compute_finished_maps(driver.model.study, driver.model.threshold, dataset.photos[45:47])
    review = Review.open(dataset)
    review.reject(dataset.photos[45], "sky")
    assert record_finished_maps(finished_maps, review, dataset) == 1
    assert [photo.edits.is_finished for photo in review.apply(dataset).photos[45:47]] == [False, True]
