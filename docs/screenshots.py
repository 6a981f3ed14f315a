"""Make the screenshots in docs/images from the demo.

python docs/screenshots.py        # under `xvfb-run -s "-screen 0 1920x1080x24"` if there is no display
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from string import ascii_lowercase

from PIL import Image, ImageQt
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

sys.path.insert(0, str(Path(__file__).parents[1]))

from engine import Study, load_dataset, train, write_masks
from engine.models.method import Method
from engine.types.runtime import RuntimeOptions
from engine.utils import resource_paths
from engine.utils.cache import Cache
from engine.utils.resource_paths import DEMO_DIRECTORY
from gui.actions.menu_bar import create_main_window
from gui.dialogs.grid_dialog import GridDialog
from gui.dialogs.starter_dialog import StarterDialog
from gui.main_window import MainWindow
from gui.panels.frame.preferences import Preferences
from gui.state.values import NormalizedPoint

IMAGE_DIRECTORY = Path(__file__).parent / "images"
# The water above the fish in fish-04, in percent of its width and height.
WATER_POLYGON = (
    (0, 0), (100, 0), (100, 65), (99, 63), (99, 57), (95, 53), (89, 47), (81, 42), (73, 38),
    (65, 37), (52, 37), (54, 35), (59, 35), (59, 31), (65, 29), (68, 29), (67, 23), (68, 17),
    (64, 18), (58, 22), (52, 23), (49, 21), (47, 14), (42, 11), (39, 15), (37, 11), (32, 10),
    (29, 6), (26, 11), (26, 19), (21, 25), (16, 33), (12, 38), (10, 46), (11, 50), (0, 51),
)  # fmt: skip


def run_event_loop(milliseconds: int) -> None:
    """Unlike `QTest.qWait`, release the GIL, which the thread that imports pyqtgraph needs."""
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait_until_idle(window: MainWindow) -> None:
    for _ in range(3):
        run_event_loop(250)
        while window.session.is_busy:
            run_event_loop(50)


def show_photo(window: MainWindow, stem: str) -> None:
    assert window.state.dataset
    window.session.browser.go_to_photo([photo.path.stem for photo in window.state.dataset.photos].index(stem))
    wait_until_idle(window)


def save_screenshot(window: MainWindow, name: str, widget: QWidget | None = None) -> None:
    window.session.view.set_hover_path(None)
    wait_until_idle(window)
    image: Image.Image = ImageQt.fromqpixmap((widget or window).grab()).convert("RGB")
    image.save(IMAGE_DIRECTORY / f"{name}.png", optimize=True)


def create_demo_with_masks(directory: Path) -> Path:
    """Copy the demo into `directory`, with the default method's label maps as its ground-truth masks."""
    demo_copy, cache = shutil.copytree(resource_paths.DEMO_DIRECTORY, directory / "demo"), Cache(directory)
    write_masks(
        Study(demo_copy, train(demo_copy, cache=cache), cache=cache).annotations(known_words=True),
        demo_copy / "masks",
    )
    for path in (demo_copy / "masks").rglob("*.png"):  # Strip the marker that identifies predictions.
        with Image.open(path) as image:
            image.copy().save(path)
    return demo_copy


def capture_review_screenshots(window: MainWindow, directory: Path) -> None:
    """Capture the mask editor and grid review on a copy of the demo, so that the demo gains no decisions.

    The copy's test photos lose their keywords, which gives them suggestions to review.
    """
    session, demo_copy = window.session, shutil.copytree(DEMO_DIRECTORY, directory / "to review")
    rows = (demo_copy / "keywords.csv").read_text("utf-8").splitlines(keepends=True)
    (demo_copy / "keywords.csv").write_text("".join(row for row in rows if ",test" not in row), "utf-8")
    session.datasets.open_dataset(str(demo_copy), method=Method())
    wait_until_idle(window)
    show_photo(window, "fish-04")
    session.evidence.select_point(NormalizedPoint(0.45, 0.08))
    save_screenshot(window, "window-wrong")
    session.editing.start_editing("polygon")
    wait_until_idle(window)
    session.editing.choose_word("water")
    session.editing.apply_polygon([[NormalizedPoint(x / 100, y / 100) for x, y in WATER_POLYGON]])
    save_screenshot(window, "window-corrected")

    session.editing.stop_editing()
    session.evidence.choose_word("sky")
    window.action_registry["grid"].trigger()
    wait_until_idle(window)
    grid_dialog, keywords_by_digest = (
        window.findChild(GridDialog),
        {photo.digest: photo.keywords for photo in load_dataset(DEMO_DIRECTORY).photos},
    )
    for letter, tile in zip(ascii_lowercase, grid_dialog.tiles.tiles, strict=False):
        if "sky" not in keywords_by_digest[window.state.get_photo(tile.photo_index).digest]:
            QTest.keyClicks(grid_dialog.tiles, letter)
    save_screenshot(window, "window-grid", grid_dialog)
    grid_dialog.close()


def capture_feature_space(window: MainWindow) -> None:
    window.action_registry["feature_space"].trigger()
    show_photo(window, "aitzgorri-mountain")
    while not window.feature_space_panel.plot.view:
        run_event_loop(50)
    save_screenshot(window, "window-feature-space")
    window.action_registry["feature_space"].trigger()


def capture_screenshots(directory: Path) -> None:
    window = create_main_window(RuntimeOptions(Cache(directory)), Preferences(directory / "window.ini"))
    session = window.session
    window.use_theme("light")
    window.arrange_panels(plots_below=True)
    window.resize(1400, 968)
    window.show()
    session.datasets.open_dataset("demo")
    wait_until_idle(window)

    show_photo(window, "calf")
    window.view_grid.views[6].source.select_point(session, NormalizedPoint(0.5, 0.3))
    save_screenshot(window, "window")

    window.action_registry["plots_below"].trigger()
    window.resize(1366, 740)
    window.use_theme("dark")
    show_photo(window, "chenonceau")
    window.show_tab("Words")
    session.evidence.choose_word("water")
    session.evidence.select_keyword("water")
    save_screenshot(window, "window-words")
    capture_feature_space(window)

    window.use_theme("light")
    session.training.switch_method(Method("classic", "paper"))
    wait_until_idle(window)
    show_photo(window, "mysore-palace")
    window.show_tab("Tuning")
    session.thresholds.move_by_steps(50)
    save_screenshot(window, "window-tuning")

    session.training.switch_method(Method())
    wait_until_idle(window)
    show_photo(window, "aitzgorri-mountain")
    window.action_registry["compare"].trigger()
    save_screenshot(window, "window-compare")

    session.datasets.open_dataset(str(create_demo_with_masks(directory)), method=Method("classic", "learned"))
    wait_until_idle(window)
    show_photo(window, "chenonceau")
    window.show_tab("Errors")
    window.action_registry["errors"].trigger()
    save_screenshot(window, "window-errors")
    window.action_registry["errors"].trigger()

    capture_review_screenshots(window, directory)

    session.datasets.open_dataset(
        str(shutil.copytree(DEMO_DIRECTORY / "photos", directory / "no keywords")), method=Method()
    )
    wait_until_idle(window)
    window.action_registry["choose_words"].trigger()
    wait_until_idle(window)
    save_screenshot(window, "starter-words", window.findChild(StarterDialog))
    window.close()


if __name__ == "__main__":
    application = QApplication([])
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["XDG_DATA_HOME"] = temporary_directory  # Otherwise the demo opens as it was last left.
        capture_screenshots(Path(temporary_directory))
