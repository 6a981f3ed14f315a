"""Construction of the main window with its menus and toolbar."""

from engine.types.runtime import RuntimeOptions
from gui.actions import file, go, help, masks, plots, review, space, thumbnails, view
from gui.actions.tool_bar import ToolBar
from gui.main_window import MainWindow
from gui.panels.frame.preferences import Preferences
from gui.widgets.action_registry import MenuBuilder

_MENUS = {
    "&File": file.populate_menu,
    "&Review": review.populate_menu,
    "&Masks": masks.populate_menu,
    "&View": view.populate_menu,
    "&Go": go.populate_menu,
    "&Space": space.populate_menu,
    "&Help": help.populate_menu,
}


def create_main_window(options: RuntimeOptions, preferences: Preferences) -> MainWindow:
    window = MainWindow(options, preferences)
    for title, populate_menu in _MENUS.items():
        populate_menu(MenuBuilder(window.action_registry, window.menuBar().addMenu(title)), window)
    window.addToolBar(ToolBar(window.session, window.action_registry))
    plots.connect_context_menus(window)
    thumbnails.connect_context_menu(window)
    window.action_registry.update_actions()
    return window
