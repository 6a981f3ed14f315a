"""The base class of the dialogs, and their form layout."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QLayout, QPushButton, QWidget

from gui.theme.text import create_label
from gui.widgets.controls import create_button, create_column, create_row


class Dialog(QDialog):
    """A dialog that is deleted on close. Show it with `open`, so that background jobs keep reporting."""

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

    def set_content(
        self, body: QLayout, *buttons: QPushButton, close: str = "Cancel", note: QWidget | None = None
    ) -> None:
        """Lay out `body` above a close button and `buttons`, of which the last is the default.

        `close` is the text of the close button, and `note` is a widget to the left of the buttons.
        """
        close_button = create_button(close, self.reject)
        (close_button, *buttons)[-1].setDefault(True)
        layout = create_column(
            body, create_row(note, close_button, *buttons), margins=(16, 16, 16, 14), spacing=14
        )
        layout.setStretch(0, 1)
        self.setLayout(layout)


def create_form_layout(*rows: tuple[str, QWidget | QLayout]) -> QFormLayout:
    layout = QFormLayout()
    layout.setHorizontalSpacing(12)
    layout.setVerticalSpacing(7)
    for label_text, field in rows:
        layout.addRow(create_label(label_text, "muted"), field)
    return layout
