"""The Help menu."""

from gui.dialogs.about import AboutDialog, HelpDialog
from gui.main_window import MainWindow
from gui.widgets.action_registry import Key, MenuBuilder


def populate_menu(menu: MenuBuilder, window: MainWindow) -> None:
    menu.add_action("terms", "&Keys and Terms", lambda: HelpDialog(window).open(), Key.HelpContents)
    menu.add_action("about", "&About regionlens", lambda: AboutDialog(window).open())
