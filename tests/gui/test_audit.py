"""The audit grid, the grids' shared controls, and the position in a sorted list."""

import shutil

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from engine import Method, load_dataset, save_space
from engine.analysis.dataset_predictions import PhotoQuery
from engine.training.train import find_trained_space
from gui.dialogs.audit_dialog import AuditDialog
from gui.dialogs.grid_dialog import GridDialog


def test_letters_fix_keywords_and_the_table_is_exported(empty_driver, dataset_directory, tmp_path):
    driver, table = empty_driver, dataset_directory / "keywords.csv"
    space = find_trained_space(load_dataset(dataset_directory), Method("classic"), cache=driver.cache)
    save_space(space, tmp_path / "trained.space")  # So that the window does not retrain on the changed table.
    table.write_bytes(table.read_bytes().replace(b"p03.png,sky;sand", b"p03.png,sky;grass"))
    shutil.copy(dataset_directory / "p04.png", dataset_directory / "p40.png")
    driver.launch_window(dataset_directory, tmp_path / "trained.space")
    dialog = driver.run_action("audit", AuditDialog)
    tiles = dialog.tiles
    assert {(tile.photo_index, tile.caption) for tile in tiles.tiles[:2]} == {
        (3, "Remove “grass”"),
        (3, "Add “sand”"),
    }
    QTest.keyClicks(tiles, "ab")
    assert dialog.accept_button.text() == "Apply 2"
    QTest.keyClick(tiles, Qt.Key.Key_Return)
    assert [photo.name for photo in driver.state.dataset.photos if photo.accepted or photo.rejected] == [
        "p03.png"
    ]
    assert [tile.caption for tile in tiles.tiles[:2]] == ["test: p40.png", "train: p04.png"]
    driver.set_file_dialog_result(tmp_path / "corrected.csv")
    driver.click_widget(dialog.export_button)
    assert load_dataset(tmp_path / "corrected.csv", apply_review=False).photos[3].keywords == ("sky", "sand")

    QTest.keyClick(tiles, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert driver.state.dataset.photos[3].keywords == ("sky", "grass")
    driver.wait_until_idle()
    for key in (Qt.Key.Key_A, Qt.Key.Key_B):
        QTest.keyClick(tiles, key, Qt.KeyboardModifier.ShiftModifier)
    QTest.keyClick(tiles, Qt.Key.Key_Return)
    photo = driver.state.dataset.photos[3]
    assert (photo.keywords, photo.rejected) == (("sky", "grass"), ("sand",))


def test_grid_enlarges_a_tile_and_rejects_all(driver):
    driver.session.evidence.choose_word("sand")
    grid = driver.run_action("grid", GridDialog)
    tiles = grid.tiles
    sample_pixel = tiles.width() // 2, tiles.height() * 3 // 4  # Below the only row of tiles.
    background_color = tiles.grab().toImage().pixelColor(*sample_pixel)
    QTest.keyClick(tiles, Qt.Key.Key_Space)
    QTest.keyClick(tiles, Qt.Key.Key_Right)
    driver.wait_until_idle()
    assert tiles.enlarged_tile is tiles.tiles[1]
    assert tiles.grab().toImage().pixelColor(*sample_pixel) != background_color
    QTest.keyClick(tiles, Qt.Key.Key_Escape)
    assert grid.isVisible() and not tiles.enlarged_tile
    driver.click_widget(grid.mark_all_button)
    assert grid.accept_button.text() == "Accept 0, reject 3"
    QTest.keyClick(tiles, Qt.Key.Key_Return)
    rejected_names = [photo.name for photo in driver.state.dataset.photos if "sand" in photo.rejected]
    assert rejected_names == ["p48.png", "p49.png", "p50.png"]


def test_decision_keeps_the_position_in_a_sorted_list(driver):
    driver.session.browser.set_query(PhotoQuery(order="worst"))
    driver.wait_until_idle()
    expected_names = driver.listed_names
    assert driver.state.photo.name == expected_names[0]
    for word in driver.state.photo.keywords:  # Without keywords, the photo would sort last.
        driver.session.evidence.choose_word(word)
        driver.send_keys("R")
    assert (driver.state.photo.keywords, driver.listed_names) == ((), expected_names)
    driver.send_keys("N")
    assert driver.state.photo.name == expected_names[1]
