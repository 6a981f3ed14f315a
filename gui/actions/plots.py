"""The context menu of every plot."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QMenu

from engine.utils.atomic_io import write_atomically
from engine.utils.errors import RegionlensError
from gui.dialogs import files
from gui.main_window import MainWindow
from gui.plots.lazy_plot import LazyPlot

_ZOOM_FACTOR = 2


def connect_context_menus(window: MainWindow) -> None:
    for plot in window.findChildren(LazyPlot):
        plot.customContextMenuRequested.connect(partial(_show_context_menu, window, plot))


def _show_context_menu(window: MainWindow, plot: LazyPlot, position: QPoint) -> None:
    if not (plot.has_data and (view := plot.view)):
        return
    menu = QMenu(window)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    view.add_menu_actions(menu)
    menu.addSeparator()
    menu.addAction("Zoom &In", partial(view.zoom_by, _ZOOM_FACTOR, view.map_to_data(position.toPointF())))
    menu.addAction("Zoom &Out", partial(view.zoom_by, 1 / _ZOOM_FACTOR)).setEnabled(view.is_zoomed)
    menu.addAction("&Reset Zoom", view.reset_zoom).setEnabled(view.is_zoomed)
    menu.addSeparator()
    for suffix, encode_plot in {
        "png": view.encode_png,
        "svg": view.encode_svg,
        "csv": view.encode_csv,
    }.items():
        menu.addAction(f"Export as &{suffix.upper()}…", partial(_export_plot, window, suffix, encode_plot))
    menu.popup(plot.mapToGlobal(position))


def _export_plot(window: MainWindow, suffix: str, encode_plot: Callable[[], bytes]) -> None:
    content = encode_plot()  # Before the dialog opens, since a background job may change the plot meanwhile.
    name_filter = f"{suffix.upper()} (*.{suffix})"
    for path in files.ask_paths(
        window, "Export the plot", files.Mode.AnyFile, [name_filter], f"plot.{suffix}"
    ):
        try:
            with write_atomically(path) as stream:
                stream.write(content)
        except RegionlensError as error:
            window.state.failed.emit(error)
        else:
            window.state.status_message.emit(f"Exported to {path}.")
