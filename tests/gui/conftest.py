"""Fixtures for the window tests: a synthetic dataset, and a driver that sends input events."""

import multiprocessing
import shutil
import threading

import numpy as np
import pyqtgraph  # noqa: F401  Otherwise the first test could end while a thread is still importing it.
import pytest
from PIL import Image
from PySide6.QtCore import QEvent, QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox

from engine.datasets.load import load_dataset
from engine.export.destination import encode_csv
from engine.models.method import Method
from engine.training.train import train
from engine.types.runtime import RuntimeOptions
from engine.utils.cache import Cache
from engine.utils.resource_paths import DEMO_DIRECTORY
from gui.actions.menu_bar import create_main_window
from gui.actions.tool_bar import ToolBar
from gui.dialogs import files
from gui.panels.frame.preferences import Preferences

MARKUP_WORD = "$5 & <b>50%_off"
TOP_COLORS = {"sky": (70, 130, 230), "空": (240, 240, 245), "dusk": (120, 40, 130)}
BOTTOM_COLORS = {"grass": (40, 150, 50), "sand": (225, 195, 110), MARKUP_WORD: (200, 30, 30)}
METHOD = Method("classic", "learned")


def write_photo(path, top_word, bottom_word, seed):
    rng = np.random.default_rng(seed)
    pixels = np.empty((64, 96, 3))
    horizon = rng.integers(26, 38)
    pixels[:horizon], pixels[horizon:] = TOP_COLORS[top_word], BOTTOM_COLORS[bottom_word]
    pixels += rng.normal(0, 6, pixels.shape) + rng.normal(0, 8, 3)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


@pytest.fixture(name="trained_dataset", scope="session")
def create_trained_dataset(tmp_path_factory):
    """Return a dataset directory and a cache that holds its `learned` and `paper` spaces.

    The dataset has 36 training, 9 test and 9 unkeyworded photos, each with two color bands.
    """
    dataset_directory, cache = tmp_path_factory.mktemp("photos"), Cache(tmp_path_factory.mktemp("cache"))
    (dataset_directory / "masks").mkdir()
    rows = []
    for photo_index in range(54):
        top_word, bottom_word = list(TOP_COLORS)[photo_index % 3], list(BOTTOM_COLORS)[photo_index // 3 % 3]
        write_photo(dataset_directory / f"p{photo_index:02}.png", top_word, bottom_word, photo_index)
        keywords = f"{top_word};{bottom_word}" + ";rare" * (photo_index in (1, 2))
        if photo_index < 45:
            rows.append((f"p{photo_index:02}.png", keywords, "train" if photo_index < 36 else "test"))
    (dataset_directory / "keywords.csv").write_bytes(encode_csv(("image", "keywords", "split"), rows))
    Image.fromarray(np.repeat(np.uint8([0, 1]), 32 * 96).reshape(64, 96)).save(
        dataset_directory / "masks" / "p00.png"
    )
    (dataset_directory / "classes.txt").write_text("sky\ngrass\n")
    (dataset_directory / "broken.jpg").write_bytes(b"\xff\xd8 not a photo")
    for rule in ("learned", "paper"):
        train(load_dataset(dataset_directory, cache=cache), Method("classic", rule), cache=cache, jobs=1)
    return dataset_directory, cache


@pytest.fixture(name="dataset_directory")
def create_dataset_directory(trained_dataset, tmp_path):
    return shutil.copytree(trained_dataset[0], tmp_path / "my & photos")


class WindowDriver:
    """Drive one main window with key and mouse events."""

    markup_word = MARKUP_WORD
    write_photo = staticmethod(write_photo)

    def __init__(self, qtbot, monkeypatch, cache, settings_path):
        self.qtbot, self._monkeypatch, self.cache, self._settings_path = (
            qtbot,
            monkeypatch,
            cache,
            settings_path,
        )
        self.window = None

    def launch_window(self, source=None, space=None, method=METHOD):
        self.close_window()
        self.window = create_main_window(RuntimeOptions(self.cache, jobs=1), Preferences(self._settings_path))
        self.state, self.session = self.window.state, self.window.session
        self.model, self.tool_bar = self.state.main_model, self.window.findChild(ToolBar)
        self.window.resize(1366, 768)
        self.window.show()
        self.qtbot.waitUntil(self.window.isActiveWindow)
        self.session.training.switch_method(method)
        if source:
            self.session.datasets.open_dataset(str(source), space)
            self.wait_until_idle()

    def close_window(self):
        if self.window:
            self.window.close()
            self.window.deleteLater()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            self.window = None

    def wait_until_idle(self):
        """Wait until all background work has finished and its results are painted."""
        for _ in range(2):
            QApplication.processEvents()
            self.qtbot.waitUntil(
                lambda: not self.session.is_busy and self.model.debounced_threshold == self.model.threshold,
                timeout=60_000,
            )

    def send_keys(self, *keys):
        self.window.activateWindow()
        self.qtbot.waitUntil(self.window.isActiveWindow)
        for key in keys:
            combination = QKeySequence(key)[0]
            target = QApplication.focusWidget() or self.window
            QTest.keyClick(target, combination.key(), combination.keyboardModifiers())
            self.wait_until_idle()

    def click_widget(self, widget, position=None):
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=position or widget.rect().center())
        self.wait_until_idle()

    def click_tile(self, gallery, row, modifier=Qt.KeyboardModifier.NoModifier):
        gallery.scrollTo(gallery.get_model_index(row))
        center = gallery.visualRect(gallery.get_model_index(row)).center()
        QTest.mouseClick(gallery.viewport(), Qt.MouseButton.LeftButton, modifier, center)
        self.wait_until_idle()

    def click_photo(self, view_key, x, y):
        view = self.window.view_grid.views[view_key]
        self.click_widget(view, view.view_transform.to_pixels.map(QPointF(x, y)).toPoint())

    def wait_for_view(self, plot):
        """Return the pyqtgraph view that `plot` creates after its first paint."""
        self.qtbot.waitUntil(lambda: plot.view is not None, timeout=60_000)
        return plot.view

    def choose_item(self, combo_box, text):
        combo_box.setCurrentIndex(
            next(index for index in range(combo_box.count()) if combo_box.itemText(index).startswith(text))
        )
        self.wait_until_idle()

    def run_action(self, action_name, dialog_type=None):
        self.window.action_registry[action_name].trigger()
        self.wait_until_idle()
        return dialog_type and self.window.findChild(dialog_type)

    def set_file_dialog_result(self, path):
        """Make all later file dialogs return `path`."""
        self._monkeypatch.setattr(files, "ask_paths", lambda *_: [path])

    def drop_paths(self, *paths):
        mime_data = QMimeData()
        mime_data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        actions = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction
        event = QDropEvent(
            QPointF(), actions, mime_data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier
        )
        self.window.dropEvent(event)
        assert event.dropAction() == Qt.DropAction.CopyAction
        self.wait_until_idle()

    def go_to_photo(self, name):
        self.click_tile(self.window.browser.gallery, self.listed_names.index(name))

    def click_notice_action(self, text):
        self.click_widget(
            next(button for button in self.window.notice_bar.buttons if button.text().startswith(text))
        )

    def pop_error_message(self):
        """Close the open message box and return its text."""
        (box,) = (box for box in self.window.findChildren(QMessageBox) if box.isVisible())
        assert box.textFormat() == Qt.TextFormat.PlainText
        text = box.text()
        box.reject()
        return text

    @property
    def listed_names(self):
        return [self.state.get_photo(index).name for index in self.state.listed_indices]

    @property
    def predicted_words(self):
        return {chip.word: chip.mark for chip in self.window.caption.word_chips.chips}

    @property
    def keywords(self):
        return {chip.word for chip in self.window.caption.keyword_chips.chips if not chip.is_struck_out}


@pytest.fixture(name="empty_driver")
def create_empty_driver(qtbot, monkeypatch, trained_dataset, tmp_path):
    """Yield a driver with no window. Fail on an unread error, or a leaked thread, process or widget."""
    threads, processes = set(threading.enumerate()), set(multiprocessing.active_children())
    widgets = set(QApplication.topLevelWidgets())
    driver = WindowDriver(qtbot, monkeypatch, trained_dataset[1], tmp_path / "window.ini")
    yield driver
    message_boxes = driver.window.findChildren(QMessageBox) if driver.window else []
    unread_messages = [box.text() + box.detailedText() for box in message_boxes if box.isVisible()]
    driver.close_window()
    assert not unread_messages
    assert set(threading.enumerate()) <= threads
    assert set(multiprocessing.active_children()) <= processes
    assert set(QApplication.topLevelWidgets()) <= widgets


@pytest.fixture(name="driver")
def create_driver(empty_driver, dataset_directory):
    """Return a driver whose window has the synthetic dataset open."""
    empty_driver.launch_window(dataset_directory)
    return empty_driver


@pytest.fixture(name="demo_driver")
def create_demo_driver(empty_driver, tmp_path):
    """Return a driver whose window has a copy of the demo open, with the default method."""
    empty_driver.launch_window(shutil.copytree(DEMO_DIRECTORY, tmp_path / "demo"), method=Method())
    return empty_driver
