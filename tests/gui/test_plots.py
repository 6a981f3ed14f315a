"""Zoom, hover, legends and export of the pyqtgraph plots, and their deferred import."""

import csv
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QObject, QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QContextMenuEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QToolTip

from engine.metrics.segmentation import ConfusionTable
from gui.plots.confusion_plot import ConfusionPlot
from gui.plots.curve_plot import CurvePlot
from gui.plots.curves import Curve, CurveSet
from gui.theme.theme import DARK, LIGHT
from gui.workers.async_cache import AsyncCache

LEFT_BUTTON, NO_MODIFIER = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
THRESHOLDS = np.linspace(0, 1, 5)
RISING, FALLING = Curve("rising", THRESHOLDS, THRESHOLDS), Curve("falling", THRESHOLDS, 1 - THRESHOLDS)
MARKUP_NAME = "=<b>&\x01"
IMPORT_ORDER_SCRIPT = """
import sys
from gui.application import open_window
from engine.utils.cache import Cache
from engine.types.runtime import RuntimeOptions

window = open_window("demo", None, None, None, RuntimeOptions(Cache.open()))
from PySide6.QtCore import QEvent, QEventLoop, QObject
from PySide6.QtWidgets import QApplication

class PaintFilter(QObject):
    def eventFilter(self, watched, event):
        if event.type() == QEvent.Type.Paint:
            import_states.append("pyqtgraph" in sys.modules)
        return False

import_states = []
window.installEventFilter(PaintFilter(window))
while not window.plots.plots[0].plot.view:
    QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
assert import_states[0] is False, "imported before the first paint"
assert "pyqtgraph" in sys.modules
window.close()
"""


@pytest.fixture
def show_plot(qtbot):
    """Return a function that shows a plot with no main window, and waits for its view."""
    owner = QObject()

    def show_and_wait(create_plot, set_data):
        qtbot.addWidget(plot := create_plot(owner))
        plot.resize(400, 250)
        set_data(plot)
        plot.show()
        qtbot.waitUntil(lambda: plot.view is not None, timeout=60_000)
        return plot

    yield show_and_wait
    QToolTip.hideText()
    owner.findChild(AsyncCache).close()


@pytest.fixture(name="curve_plot")
def create_curve_plot(show_plot):
    curve_set = CurveSet([RISING, FALLING], "Score")
    plot = show_plot(lambda owner: CurvePlot(owner, "curves"), lambda plot: plot.set_curves(curve_set))
    plot.set_markers(0.25, 0.5)
    return plot


@pytest.fixture(name="confusion_plot")
def create_confusion_plot(show_plot):
    fractions = np.array([[0.75, 0.25, 0], [0, 0.5, 0.5]])
    table = ConfusionTable(("unused", "sky", MARKUP_NAME, "no word"), [1, 2], [1, 2, 3], fractions, False)
    return show_plot(ConfusionPlot, lambda plot: plot.set_table(table))


def get_pixel_position(view, x, y):
    return view.data_to_pixels.map(QPointF(x, y)).toPoint()


def send_drag(view, start, end, modifier=NO_MODIFIER):
    QTest.mousePress(view.viewport(), LEFT_BUTTON, modifier, start)
    QTest.mouseMove(view.viewport(), end)
    QTest.mouseRelease(view.viewport(), LEFT_BUTTON, modifier, end)


def send_wheel_event(view, position, step_count):
    angle, phase = QPoint(0, 120 * step_count), Qt.ScrollPhase.NoScrollPhase
    event = QWheelEvent(
        position, position, QPoint(), angle, Qt.MouseButton.NoButton, NO_MODIFIER, phase, False
    )
    QApplication.sendEvent(view.viewport(), event)


def click_menu_action(driver, plot, text):
    position = plot.rect().center()
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, plot.mapToGlobal(position))
    QApplication.sendEvent(plot.view.viewport(), event)
    menu = QApplication.activePopupWidget()
    action = next(action for action in menu.actions() if action.text().replace("&", "").startswith(text))
    QTest.mouseClick(menu, LEFT_BUTTON, pos=menu.actionGeometry(action).center())
    driver.wait_until_idle()


def parse_csv(content):
    return list(csv.reader(content.decode("utf-8-sig").splitlines()))


def get_svg_texts(content):
    return {element.text for element in ElementTree.fromstring(content).findall(".//{*}text")}


def test_pyqtgraph_is_imported_only_after_the_first_paint(tmp_path, monkeypatch):
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "REGIONLENS_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    command = [sys.executable, "-c", IMPORT_ORDER_SCRIPT]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr


def test_slider_step_moves_the_marker_without_rendering_the_scene(driver, monkeypatch):
    view = driver.wait_for_view(driver.window.plots.plots[0].plot)
    before, renders = view.grab().toImage(), []
    monkeypatch.setattr(view, "_render_scene", renders.append)
    driver.send_keys("]", "]", "]", "]")
    assert view.grab().toImage() != before
    assert not renders


def test_dragging_moves_the_nearest_visible_marker(curve_plot):
    view, drags = curve_plot.view, []
    curve_plot.marker_dragged.connect(lambda *arguments: drags.append(arguments))
    send_drag(view, get_pixel_position(view, 0.5, 0.5), get_pixel_position(view, 0.1, 0.2))
    assert drags[-1] == (1, pytest.approx(0.1, abs=0.01))
    view.toggle_curve("falling")
    send_drag(view, get_pixel_position(view, 0.5, 0.5), get_pixel_position(view, 0.9, 0.2))
    assert drags[-1] == (0, pytest.approx(0.9, abs=0.01))


def test_wheel_zooms_about_the_pointer_and_shift_drag_pans(curve_plot):
    view = curve_plot.view
    anchor = view.data_to_pixels.map(QPointF(0.25, 0.5))
    send_wheel_event(view, anchor, 2)
    assert view.view_box.viewRange()[0] == pytest.approx([0.25 - 0.25 * 0.64, 0.25 + 0.75 * 0.64])
    assert view.plot_rect.contains(get_pixel_position(view, 0.25, 0.75))
    start = anchor.toPoint()
    send_drag(view, start, start + QPoint(20, 0), Qt.KeyboardModifier.ShiftModifier)
    assert view.data_to_pixels.map(QPointF(0.25, 0.5)).x() == pytest.approx(anchor.x() + 20)
    send_wheel_event(view, anchor, -9)
    assert view.view_box.viewRange()[0] == pytest.approx([0, 1])


def test_zoomed_y_axis_fits_the_visible_curves(curve_plot):
    view = curve_plot.view
    view.zoom_by(4, QPointF(0, 0.5))
    view.toggle_curve("rising")
    assert view.view_box.viewRange()[1] == pytest.approx([0.75, 1], abs=0.03)
    view.reset_zoom()
    assert view.view_box.viewRange()[1] == pytest.approx([0, 1.06])


def test_hover_shows_the_values_at_the_nearest_step(curve_plot):
    view = curve_plot.view
    QTest.mouseMove(view.viewport(), get_pixel_position(view, 0.7, 0.5))
    assert "Threshold 0.75\nrising: .750\nfalling: .250" in QToolTip.text()


def test_legend_click_hides_a_curve_and_moves_no_marker(curve_plot):
    view, drags = curve_plot.view, []
    curve_plot.marker_dragged.connect(lambda *arguments: drags.append(arguments))
    on_curve = get_pixel_position(view, 0.9, 0.9)
    before = view.grab().toImage()
    entry = view.legend.entry_rects[0].center().toPoint()
    QTest.mouseClick(view.viewport(), LEFT_BUTTON, pos=entry)
    assert view.grab().toImage().pixelColor(on_curve) != before.pixelColor(on_curve)
    assert [row[0] for row in parse_csv(view.encode_csv())] == ["curve"] + ["falling"] * 5
    QTest.mouseClick(view.viewport(), LEFT_BUTTON, pos=entry)
    assert view.grab().toImage() == before
    assert not drags


def test_confusion_cells_are_reached_with_the_keyboard(confusion_plot):
    activated_cells = []
    confusion_plot.cell_activated.connect(lambda *cell: activated_cells.append(cell))
    confusion_plot.view.zoom_by(2, QPointF(0, 0))
    for key in [Qt.Key.Key_Down] * 2 + [Qt.Key.Key_Right] * 3 + [Qt.Key.Key_Return]:
        QTest.keyClick(confusion_plot, key)
    assert activated_cells == [(2, 3)]
    assert confusion_plot.accessibleDescription() == f"50.0% of {MARKUP_NAME} is labelled no word"
    assert confusion_plot.view.plot_rect.contains(confusion_plot.view.get_cell_rect(1, 2).center())


def test_class_names_stay_plain_text_in_tooltips_and_exports(confusion_plot):
    view = confusion_plot.view
    QTest.mouseMove(view.viewport(), view.get_cell_rect(0, 1).center().toPoint())
    assert "25.0% of sky is labelled =&lt;b&gt;&amp;" in QToolTip.text()
    assert get_svg_texts(view.encode_svg()) >= {"sky", "=<b>& "}
    assert view.encode_svg().count(b">sky<") == 2  # Once on each axis.
    assert parse_csv(view.encode_csv()) == [
        ["true class", "sky", f"'{MARKUP_NAME}", "no word"],
        ["sky", "0.75", "0.25", "0.0"],
        [f"'{MARKUP_NAME}", "0.0", "0.5", "0.5"],
    ]


def test_context_menu_zooms_resets_and_exports(driver, tmp_path):
    plot = driver.window.plots.plots[2].plot
    view = driver.wait_for_view(plot)
    click_menu_action(driver, plot, "Zoom In")
    assert view.is_zoomed
    click_menu_action(driver, plot, "Reset Zoom")
    assert not view.is_zoomed
    click_menu_action(driver, plot, "4-Seg")
    for suffix in ("png", "svg", "csv"):
        driver.set_file_dialog_result(tmp_path / f"plot.{suffix}")
        click_menu_action(driver, plot, f"Export as {suffix.upper()}")
    with Image.open(tmp_path / "plot.png") as image:
        assert image.size == (3 * plot.width(), 3 * plot.height())
    texts = {text.strip() for text in get_svg_texts((tmp_path / "plot.svg").read_bytes())}
    assert texts >= {"F1", "Threshold", "Score"}
    header, *rows = parse_csv((tmp_path / "plot.csv").read_bytes())
    assert header == ["curve", "threshold", "F1"]
    assert {row[0] for row in rows} == set(driver.model.curves) - {"4-Seg"}
    values = [float(row[2]) for row in rows if row[0] == "Multi-Seg"]
    assert values == pytest.approx(driver.model.sweep.metrics["f1"])
    driver.set_file_dialog_result(tmp_path)
    click_menu_action(driver, plot, "Export as CSV")
    assert "Cannot write" in driver.pop_error_message()


def test_plots_follow_the_theme(driver):
    view = driver.wait_for_view(driver.window.plots.plots[0].plot)
    for choice, colors in (("dark", DARK), ("light", LIGHT)):
        driver.window.use_theme(choice)
        assert view.grab().toImage().pixelColor(view.rect().bottomLeft()) == QColor(colors.panel)
