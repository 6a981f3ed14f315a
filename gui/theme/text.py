"""Plain-text display. Qt would otherwise interpret tags as rich text and `&` as a mnemonic."""

import html

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget

from gui.theme.theme import get_theme

ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
ALIGN_CENTER = Qt.AlignmentFlag.AlignCenter


def format_tooltip(text: str) -> str:
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>" if text else ""


def escape_mnemonic(text: str) -> str:
    """Escape `&` for a button, tab or menu item, and replace tabs, which would start the shortcut text."""
    return text.replace("&", "&&").replace("\t", " ")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def create_label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """Create a plain-text label. `role` selects a style: "muted", "heading" or "warning"."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(text)
    label.setProperty("role", role)
    if wrap:
        label.setWordWrap(True)
        # One long word must not widen the panel.
        label.setMinimumWidth(1)
    return label


def scale_font(font: QFont, scale: float = 1.0, *, bold: bool = False) -> QFont:
    font = QFont(font)
    font.setPointSizeF(font.pointSizeF() * scale)
    if bold:
        font.setWeight(QFont.Weight.DemiBold)
    return font


def draw_text(
    painter: QPainter,
    area: QRectF,
    text: str,
    color: str,
    align: Qt.AlignmentFlag = ALIGN_LEFT,
    elide: Qt.TextElideMode = Qt.TextElideMode.ElideRight,
) -> None:
    painter.setPen(QColor(color))
    elided_text = painter.fontMetrics().elidedText(text, elide, int(area.width()) + 1)
    painter.drawText(area, int(align) | int(Qt.TextFlag.TextSingleLine), elided_text)


class ElidedLabel(QWidget):
    """Text elided to fit. Unlike with `QLabel`, changing it never triggers a new layout of the window."""

    def __init__(
        self, color_name: str = "text", *, bold: bool = False, scale: float = 1.0, line_count: int = 1
    ) -> None:
        """Use the `Theme` field `color_name` as the text color. The text wraps if `line_count` is above 1."""
        super().__init__()
        self.text = ""
        self._color_name, self._line_count = color_name, line_count
        self.setFont(scale_font(self.font(), scale, bold=bold))
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def set_text(self, text: str) -> None:
        if text != self.text:
            self.text = text
            self.setToolTip(format_tooltip(text))
            self.setAccessibleName(text)
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(40, self._line_count * self.fontMetrics().height() + 2)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self._line_count == 1:
                draw_text(painter, QRectF(self.rect()), self.text, getattr(get_theme(), self._color_name))
            else:
                painter.setPen(QColor(getattr(get_theme(), self._color_name)))
                painter.drawText(self.rect(), int(Qt.TextFlag.TextWordWrap), self.text)
