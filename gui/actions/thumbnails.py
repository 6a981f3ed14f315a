"""The context menu of the browser's thumbnails."""

from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QMenu

from gui.main_window import MainWindow
from gui.state.app_state import AppState
from gui.theme.text import format_count
from gui.widgets.action_registry import MenuBuilder

_SHARED_ACTION_GROUPS = (
    ("edit_masks", "add", "finish_selection", "fully_keyworded"),
    ("search_similar", "figure"),
)


def connect_context_menu(window: MainWindow) -> None:
    """Create the menu. Call it after the menu bar has registered the actions that both contain."""
    state, registry, gallery = window.state, window.action_registry, window.browser.gallery
    menu = QMenu(gallery)
    for action_names in _SHARED_ACTION_GROUPS:
        menu.addActions([registry[name] for name in action_names])
        menu.addSeparator()
    add_action = MenuBuilder(registry, menu, lambda: state.photo).add_action
    add_action("copy_paths", "&Copy Path", partial(_copy_paths, state))
    add_action("show_directory", "&Show in File Manager", partial(_show_directory, state))
    gallery.menu_requested.connect(lambda global_position: menu.popup(global_position))


def _copy_paths(state: AppState) -> None:
    paths = [str(state.get_photo(index).path) for index in state.target_indices]
    QGuiApplication.clipboard().setText("\n".join(paths))
    state.status_message.emit(f"Copied {format_count(len(paths), 'path')}.")


def _show_directory(state: AppState) -> None:
    assert state.photo
    directory = state.photo.path.parent
    if not (directory.is_dir() and QDesktopServices.openUrl(QUrl.fromLocalFile(directory))):
        state.status_message.emit(f"Could not open {directory} in a file manager.")
