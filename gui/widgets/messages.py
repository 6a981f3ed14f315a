"""Error and confirmation dialogs."""

import logging
import re
import traceback
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox, QWidget

from engine.utils.errors import Cancelled, RegionlensError

_MAX_OPEN_DIALOGS = 3


def strip_option_hints(message: str) -> str:
    """Remove the hints about command-line options from an engine message."""
    return re.sub(r" \(--[^)]*\)|, or pass --overwrite", "", message)


def show_error(window: QWidget, error: BaseException) -> None:
    if isinstance(error, Cancelled):
        return
    text, details = strip_option_hints(str(error)), ""
    if not isinstance(error, RegionlensError):
        text = f"Something went wrong that should not have: {error}\nYour photos and decisions are unharmed."
        details = "".join(traceback.format_exception(error))
        logging.getLogger("regionlens").error(details)
    # Deduplicate and limit the dialogs: an error in a paint event would otherwise open them endlessly.
    visible_texts = [
        message_box.text() for message_box in window.findChildren(QMessageBox) if message_box.isVisible()
    ]
    if text not in visible_texts and len(visible_texts) < _MAX_OPEN_DIALOGS:
        message_box = _create_message_box(window, QMessageBox.Icon.Warning, text)
        message_box.setDetailedText(details)
        message_box.open()


def ask_confirmation(
    window: QWidget, text: str, button_text: str, on_confirmed: Callable[[], object]
) -> None:
    message_box = _create_message_box(window, QMessageBox.Icon.Question, text)
    message_box.addButton(button_text, QMessageBox.ButtonRole.DestructiveRole).clicked.connect(
        lambda: on_confirmed()
    )
    message_box.setDefaultButton(message_box.addButton(QMessageBox.StandardButton.Cancel))
    message_box.open()


def _create_message_box(window: QWidget, icon: QMessageBox.Icon, text: str) -> QMessageBox:
    message_box = QMessageBox(QApplication.activeModalWidget() or window)
    message_box.setWindowTitle("regionlens")
    message_box.setIcon(icon)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    message_box.setText(text)
    message_box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return message_box
