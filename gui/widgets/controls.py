"""Factories for layouts and buttons, and a combo box of values."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from PySide6.QtCore import QEvent, QSignalBlocker, Qt
from PySide6.QtGui import QKeyEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLayout,
    QPushButton,
    QStyledItemDelegate,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gui.theme.icons import get_icon
from gui.theme.text import escape_mnemonic, format_tooltip

BoxLayoutT = TypeVar("BoxLayoutT", bound=QBoxLayout)
# None adds a stretch; an integer adds fixed spacing in logical pixels.
LayoutItem = QWidget | QLayout | int | None


def create_row(
    *items: LayoutItem, margins: tuple[int, int, int, int] = (0, 0, 0, 0), spacing: int = 6
) -> QHBoxLayout:
    return _populate_layout(QHBoxLayout(), items, margins, spacing)


def create_column(
    *items: LayoutItem, margins: tuple[int, int, int, int] = (0, 0, 0, 0), spacing: int = 6
) -> QVBoxLayout:
    return _populate_layout(QVBoxLayout(), items, margins, spacing)


def wrap_layout(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def create_button(
    text: str, on_clicked: Callable[[], object], tooltip: str = "", *, primary: bool = False
) -> QPushButton:
    button = QPushButton(escape_mnemonic(text))
    button.setToolTip(format_tooltip(tooltip))
    button.setAutoDefault(False)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # A click must not take focus from the photo view.
    if primary:
        button.setProperty("role", "primary")
    button.clicked.connect(lambda: on_clicked())
    return button


def create_text_button(text: str, on_clicked: Callable[[], object], tooltip: str = "") -> QToolButton:
    """Create a flat, compact button for a bar."""
    button = QToolButton()
    button.setText(escape_mnemonic(text))
    button.setToolTip(format_tooltip(tooltip))
    button.setProperty("role", "link")
    button.clicked.connect(lambda: on_clicked())
    return button


def create_icon_button(icon_name: str, on_clicked: Callable[[], object], tooltip: str) -> QToolButton:
    button = QToolButton()
    button.setIcon(get_icon(icon_name))
    button.setToolTip(format_tooltip(tooltip))
    button.setAccessibleName(tooltip)
    button.clicked.connect(lambda: on_clicked())
    return button


class ChoiceBox(QComboBox):
    """A combo box of (text, value) options. Only a selection by the user calls `on_chosen`."""

    def __init__(
        self,
        accessible_name: str,
        options: Iterable[tuple[str, object]] = (),
        on_chosen: Callable[[], object] | None = None,
        *,
        min_characters: int = 0,
    ) -> None:
        """Size the box for `min_characters` if it is nonzero, or else for the longest option."""
        super().__init__()
        self._options: list[tuple[str, object]] = []
        self.setAccessibleName(accessible_name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setItemDelegate(QStyledItemDelegate(self))
        self.setMaxVisibleItems(16)
        policy = QComboBox.SizeAdjustPolicy
        self.setSizeAdjustPolicy(
            policy.AdjustToMinimumContentsLengthWithIcon if min_characters else policy.AdjustToContents
        )
        self.setMinimumContentsLength(min_characters)
        self.set_options(options)
        if on_chosen:
            self.currentIndexChanged.connect(lambda: on_chosen())

    @property
    def value(self) -> Any:
        return self._options[self.currentIndex()][1] if self.currentIndex() >= 0 else None

    def set_options(self, options: Iterable[tuple[str, object]]) -> None:
        options = list(options)
        if options != self._options:
            value, self._options = self.value, options
            with QSignalBlocker(self):
                self.clear()
                self.addItems([text for text, _ in options])
            self.set_value(value)

    def set_value(self, value: object) -> None:
        """Show the option with this value, or else the first."""
        with QSignalBlocker(self):
            self.setCurrentIndex(
                next(
                    (index for index, (_, option_value) in enumerate(self._options) if option_value == value),
                    0,
                )
            )

    def event(self, event: QEvent) -> bool:
        """Accept alphanumeric keys, so that typing "water" does not trigger the shortcuts W, A and R."""
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            is_letter = event.text().isalnum() and not event.modifiers() & ~Qt.KeyboardModifier.ShiftModifier
            event.setAccepted(is_letter)
            return True
        return super().event(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Ignore the wheel: an accidental selection while scrolling could start training."""
        event.ignore()


def _populate_layout(
    layout: BoxLayoutT, items: Iterable[LayoutItem], margins: tuple[int, int, int, int], spacing: int
) -> BoxLayoutT:
    layout.setContentsMargins(*margins)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, int):
            layout.addSpacing(item)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout
