"""The browser's status counts, filters and badges, and masks on thumbnails."""

import numpy as np
from PySide6.QtGui import QColor

from engine.analysis.map_previews import render_map_preview
from engine.datasets.load import load_photos
from engine.types.edits import MaskEdit
from engine.types.mask import Mask
from gui.state.updates import batch_updates
from gui.theme.theme import get_theme

LEFT_HALF = Mask.from_array(np.tile(np.arange(96) < 48, (64, 1)))
PAINT = [MaskEdit("paint", "sand", LEFT_HALF, "a")]
FINISH = [MaskEdit("finish"), *PAINT]


def record_edits(driver, photo_index, edits):
    photo = driver.state.get_photo(photo_index)
    assert driver.session.review.apply_decision(lambda review: review.record_edits(photo, edits), "")
    driver.wait_until_idle()


def has_tile_color(driver, row, color):
    gallery = driver.window.browser.gallery
    image = gallery.viewport().grab(gallery.visualRect(gallery.get_model_index(row))).toImage()
    return QColor(color).rgb() in np.frombuffer(image.constBits(), np.uint32)


def get_mask_word(driver, photo_index, x, y):
    """Return the word whose color the thumbnail's mask has at normalized (x, y), or None."""
    masks, photo = driver.window.browser.thumbnail_masks, driver.state.get_photo(photo_index)
    masks.get_image(photo)
    driver.wait_until_idle()
    image = masks.get_image(photo)
    pixel = image.pixelColor(int(x * image.width()), int(y * image.height()))
    words = [
        word
        for word, color in driver.model.colors.items()
        if np.allclose(QColor(color).getRgb()[:3], pixel.getRgb()[:3], atol=3)
    ]
    return words[0] if pixel.alpha() else None


def test_counts_badges_and_filters_follow_edits(driver):
    buttons = driver.window.browser.status_counts.buttons
    assert not buttons["new"].isVisible()
    record_edits(driver, 1, PAINT)
    record_edits(driver, 2, FINISH)
    with batch_updates(driver.state):
        driver.state.new_photo_indices = frozenset({2, 3})
    counts = {status: button.text() for status, button in buttons.items()}
    assert counts == {"unreviewed": "52", "edited": "1", "finished": "1", "new": "2"}
    for color, rows in ((get_theme().warning, [1]), (get_theme().good, [2]), (get_theme().accent, [2, 3])):
        assert [row for row in range(1, 5) if has_tile_color(driver, row, color)] == rows
    for status, names in (
        ("edited", ["p01.png"]),
        ("finished", ["p02.png"]),
        ("new", ["p02.png", "p03.png"]),
    ):
        driver.click_widget(buttons[status])
        assert driver.listed_names == names
        assert driver.window.browser.filters.status_box.value == status
    driver.click_widget(buttons["new"])
    assert len(driver.listed_names) == 54


def test_status_change_keeps_the_position_in_a_filtered_list(driver):
    gallery = driver.window.browser.gallery
    driver.click_widget(driver.window.browser.status_counts.buttons["unreviewed"])
    driver.go_to_photo("p30.png")
    gallery.scroll_tile_to(30, 120)
    for photo_index in (30, 31, 32):
        top = gallery.get_tile_top(gallery.currentIndex().row())
        record_edits(driver, photo_index, FINISH)
        assert driver.listed_names[29:32] == ["p29.png", f"p{photo_index}.png", f"p{photo_index + 1}.png"]
        assert gallery.get_tile_top(gallery.currentIndex().row()) == top
        driver.send_keys("N")
        assert driver.state.photo_index == photo_index + 1


def test_thumbnail_masks_follow_edits_and_the_threshold(driver):
    gallery = driver.window.browser.gallery
    plain_image = gallery.grab().toImage()
    driver.send_keys("Ctrl+M")
    assert gallery.grab().toImage() != plain_image
    assert [get_mask_word(driver, 45, 0.25, y) for y in (0.1, 0.9)] == ["sky", "grass"]
    record_edits(driver, 45, PAINT)
    assert [get_mask_word(driver, 45, x, 0.1) for x in (0.25, 0.75)] == ["sand", "sky"]
    driver.session.thresholds.set_threshold(1.0)
    driver.wait_until_idle()
    assert [get_mask_word(driver, 45, x, 0.1) for x in (0.25, 0.75)] == ["sand", None]
    driver.click_widget(driver.window.browser.masks_button)
    assert gallery.grab().toImage() == plain_image


def test_preview_does_not_analyze_a_photo(driver, tmp_path):
    driver.write_photo(tmp_path / "other.png", "sky", "sand", 9001)
    (photo,), study = load_photos([tmp_path / "other.png"], cache=driver.cache).photos, driver.model.study
    labels, _ = render_map_preview(study, 0.5, photo, (30, 20))
    assert (labels == -1).all() and not study.extractor.is_cached(photo)
    study.place(photo)
    labels, words = render_map_preview(study, 0.5, photo, (30, 20))
    assert (words[labels[0, 0]], words[labels[-1, 0]]) == ("sky", "sand")
