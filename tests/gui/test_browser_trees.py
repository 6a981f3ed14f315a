"""The browser's directory tree, keyword hierarchy and context menu."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent, QDesktopServices, QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu, QScrollArea

from tests.factories import make_xmp

MARKUP_NAME = "<b>R&D"
SEA, LAKE, COW = "2023/coast/a.png", "2023/b.png", "2023 farm/c.png"
PATHS_BY_PHOTO = {
    SEA: ["Landscape|Water|sea", "Landscape|sand"],
    LAKE: ["Landscape|Water|lake"],
    COW: [f"{MARKUP_NAME}|cow"],
    "d.png": [],
}


@pytest.fixture(name="tree_driver")
def create_tree_driver(empty_driver, tmp_path, monkeypatch):
    """Return a driver with the filters unfolded. Training is disabled, so no predicted word matches."""
    for seed, (name, paths) in enumerate(PATHS_BY_PHOTO.items()):
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        empty_driver.write_photo(path, "sky", "sand", seed)
        if paths:
            path.with_suffix(".png.xmp").write_bytes(make_xmp(tree=paths))
    empty_driver.launch_window()
    monkeypatch.setattr(empty_driver.session.training, "load_initial_space", lambda *_, **__: None)
    empty_driver.session.datasets.open_dataset(str(tmp_path / "photos"))
    empty_driver.wait_until_idle()
    assert not empty_driver.window.browser.trees.isVisible()
    empty_driver.click_widget(empty_driver.window.browser.filters.more_button)
    return empty_driver


def get_counts(tree):
    return {"|".join(path): int(item.text(1)) for path, item in tree.items_by_path.items()}


def click_node(driver, tree, *path):
    item = tree.items_by_path[path]
    tree.scrollToItem(item)
    driver.click_widget(tree.viewport(), tree.visualItemRect(item).center())
    return set(driver.listed_names)


def search_photos(driver, text):
    driver.send_keys("Ctrl+F")
    QTest.keyClicks(driver.window.browser.filters.search_edit, text)
    driver.qtbot.waitUntil(lambda: driver.state.query.text == text)
    return set(driver.listed_names)


def open_context_menu(gallery, position=None):
    """Right-click at `position`, or without one send the event of the Menu key."""
    if position is None:
        target, reason, position = gallery, QContextMenuEvent.Reason.Keyboard, QPoint()
    else:
        target, reason = gallery.viewport(), QContextMenuEvent.Reason.Mouse
        QTest.mouseClick(target, Qt.MouseButton.RightButton, pos=position)
    QApplication.sendEvent(target, QContextMenuEvent(reason, position, target.mapToGlobal(position)))
    return gallery.findChild(QMenu)


def click_menu_item(driver, menu, text):
    assert menu.isVisible()
    action = next(action for action in menu.actions() if action.iconText() == text)
    driver.click_widget(menu, menu.actionGeometry(action).center())


def test_nodes_list_their_descendants_photos(tree_driver):
    driver, browser = tree_driver, tree_driver.window.browser
    directories, keywords = browser.trees.directory_tree, browser.trees.keyword_tree
    assert click_node(driver, directories, "2023") == {SEA, LAKE}
    driver.send_keys("Right", "Down")
    assert driver.listed_names == [SEA]
    assert get_counts(directories) == {"": 4, "2023": 2, "2023|coast": 1, "2023 farm": 1}
    assert click_node(driver, directories) == set(PATHS_BY_PHOTO)

    assert get_counts(keywords) == {"": 4, MARKUP_NAME: 1, "Landscape": 2}
    tooltip = QTextDocument()
    tooltip.setHtml(keywords.items_by_path[MARKUP_NAME,].toolTip(0))
    assert tooltip.toPlainText() == MARKUP_NAME
    assert click_node(driver, keywords, "Landscape") == {SEA, LAKE}
    assert click_node(driver, directories, "2023", "coast") == {SEA}

    driver.click_widget(browser.filters.more_button)
    assert not keywords.isVisible() and len(driver.listed_names) == 4
    driver.click_widget(browser.filters.more_button)
    assert [item.text(0) for item in keywords.selectedItems()] == ["All keywords"]


def test_hierarchy_and_search_follow_review(tree_driver):
    driver, keywords = tree_driver, tree_driver.window.browser.trees.keyword_tree
    photos = {photo.name: photo for photo in driver.state.dataset.photos}
    click_node(driver, keywords, "Landscape")
    driver.send_keys("Right")
    click_node(driver, keywords)
    assert search_photos(driver, "Water") == {SEA, LAKE}

    driver.session.review.apply_decision(lambda review: review.reject([photos[SEA]], "sea"), "")
    driver.wait_until_idle()
    assert driver.listed_names == [LAKE]
    assert (get_counts(keywords)["Landscape"], get_counts(keywords)["Landscape|Water"]) == (2, 1)

    driver.session.review.apply_decision(lambda review: review.accept([photos["d.png"]], "lake"), "")
    driver.wait_until_idle()
    assert set(driver.listed_names) == {LAKE, "d.png"}

    driver.session.renaming.rename_word("lake", "pond")
    driver.wait_until_idle()
    click_node(driver, keywords, "Landscape", "Water")
    driver.send_keys("Right")
    assert get_counts(keywords)["Landscape|Water|pond"] == 2
    assert click_node(driver, keywords, "Landscape", "Water", "pond") == {LAKE, "d.png"}


def test_flat_dataset_has_no_trees(driver):
    browser = driver.window.browser
    driver.click_widget(browser.filters.more_button)
    assert browser.trees.isVisible()
    assert not browser.trees.directory_tree.isVisible() and not browser.trees.keyword_tree.isVisible()


def test_context_menu_applies_to_the_selection(driver, dataset_directory, monkeypatch):
    gallery, opened_urls = driver.window.browser.gallery, []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened_urls.append(url) or True)
    menu = open_context_menu(gallery, gallery.visualRect(gallery.get_model_index(3)).center())
    assert all(action.isEnabled() for action in menu.actions())
    click_menu_item(driver, menu, "Copy Path")
    assert QApplication.clipboard().text() == str(dataset_directory / "p03.png")

    driver.click_tile(gallery, 5, Qt.KeyboardModifier.ControlModifier)
    menu = open_context_menu(gallery, gallery.visualRect(gallery.get_model_index(3)).center())
    click_menu_item(driver, menu, "Fully Keyworded")
    photos = driver.state.dataset.photos
    assert [photo.name for photo in photos if photo.is_fully_keyworded] == ["p03.png", "p05.png"]

    click_menu_item(driver, open_context_menu(gallery), "Copy Path")
    assert sorted(QApplication.clipboard().text().splitlines()) == [str(photos[3].path), str(photos[5].path)]
    click_menu_item(driver, open_context_menu(gallery), "Show in File Manager")
    assert [url.toLocalFile() for url in opened_urls] == [dataset_directory.as_posix()]


def test_tuning_plots_fit_a_small_window(driver):
    driver.window.resize(1366, 740)
    driver.send_keys("Ctrl+1")
    scroll_area = driver.window.plots.findChild(QScrollArea)
    assert scroll_area.isVisible() and scroll_area.verticalScrollBar().maximum() == 0
