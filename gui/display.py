"""Display and system library checks, which turn a Qt abort into an error message."""

import ctypes
import os
import sys
from pathlib import Path

from engine.utils import resource_paths
from engine.utils.errors import RegionlensError

_COMMAND_LINE_HINT = "The other commands need no window: see `regionlens --help`."
_INSTALL_HINT = (
    "On Debian or Ubuntu, install Qt's libraries with\n"
    "  sudo apt install libegl1 libgl1 libdbus-1-3 libfontconfig1 libglib2.0-0 libxkbcommon-x11-0 "
    "libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
)


def check_display() -> None:
    """Raise `RegionlensError` if there is no display, or Qt lacks a system library."""
    platform = os.environ.get("QT_QPA_PLATFORM", "")
    uses_x11 = sys.platform == "linux" and (
        platform == "xcb" or not (platform or os.environ.get("WAYLAND_DISPLAY"))
    )
    if uses_x11 and not os.environ.get("DISPLAY"):
        raise RegionlensError(
            "There is no display to open the window on. Run regionlens on a desktop, or connect with "
            f"`ssh -X`. {_COMMAND_LINE_HINT}"
        )
    try:
        from PySide6 import QtCore, QtWidgets  # noqa: F401

        plugin_directory = QtCore.QLibraryInfo.path(QtCore.QLibraryInfo.LibraryPath.PluginsPath)
        if uses_x11 and (plugin_path := Path(plugin_directory, "platforms", "libqxcb.so")).exists():
            ctypes.CDLL(str(plugin_path))
    except (ImportError, OSError) as error:
        raise RegionlensError(
            f"The window cannot start: {error}.\n{_INSTALL_HINT}\n{_COMMAND_LINE_HINT}"
        ) from error


def start_qt() -> None:
    """Create the `QApplication`. If the display connection fails, print the reason and exit with status 1."""
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler
    from PySide6.QtGui import QIcon
    from PySide6.QtWidgets import QApplication

    messages: list[str] = []

    def on_qt_message(message_type: QtMsgType, context: object, message: str) -> None:
        messages.append(message)
        if message_type == QtMsgType.QtFatalMsg:
            print(
                f"The window cannot start: {messages[0].strip().rstrip('.')}.\nCheck that DISPLAY or "
                f"WAYLAND_DISPLAY names a running desktop. {_COMMAND_LINE_HINT}",
                file=sys.stderr,
                flush=True,
            )
            os._exit(1)

    if not QApplication.instance():
        if sys.platform == "win32":
            from engine.utils.windows import set_app_user_model_id

            set_app_user_model_id()
        qInstallMessageHandler(on_qt_message)
        QApplication.setDesktopFileName("regionlens")  # Wayland takes the icon from the desktop entry.
        QApplication(["regionlens"])
        if sys.platform == "darwin":
            # The Dock shows the application's icon.
            QApplication.setWindowIcon(QIcon(str(resource_paths.RESOURCE_DIRECTORY / "icon.png")))
        qInstallMessageHandler(None)
