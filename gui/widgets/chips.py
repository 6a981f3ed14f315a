"""A row of word chips, each with a color, an outcome icon and a score."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from gui.theme.icons import draw_icon
from gui.theme.text import ALIGN_CENTER, ALIGN_RIGHT, draw_text, format_tooltip, scale_font
from gui.theme.theme import get_theme

# Horizontal sizes in logical pixels.
_MARK_WIDTH = 16
_DOT_WIDTH = 13
_PADDING = 7
_SPACING = 5
_OVERFLOW_WIDTH = 40
_MARK_COLORS = {"right": "good", "wrong": "bad", "missed": "warning"}


class Chip(NamedTuple):
    word: str
    color: str
    mark: str = ""  # "right", "wrong" or "missed".
    score: str = ""
    tooltip: str = ""
    is_current: bool = False
    is_struck_out: bool = False


class ChipRow(QWidget):
    """A row of fixed height, so that the photo views never shift. A click pages through the overflow."""

    chip_chosen = Signal(int)

    def __init__(self, accessible_name: str) -> None:
        super().__init__()
        self.chips: Sequence[Chip] = ()
        self._placeholder_text = ""
        self._first_visible_index = 0
        self._cursor_index = 0
        self.setAccessibleName(accessible_name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def set_chips(self, chips: Sequence[Chip], placeholder_text: str) -> None:
        if (chips, placeholder_text) != (self.chips, self._placeholder_text):
            if [chip.word for chip in chips] != [chip.word for chip in self.chips]:
                self._first_visible_index = self._cursor_index = 0
            self.chips, self._placeholder_text = chips, placeholder_text
            self.setAccessibleDescription(
                ", ".join(f"{chip.word} {chip.mark}" for chip in chips) or placeholder_text
            )
            self._scroll_to_chip(
                next(
                    (index for index, chip in enumerate(chips) if chip.is_current), self._first_visible_index
                )
            )

    def get_chip_rects(self) -> dict[int, QRectF]:
        """Return each visible chip's rectangle in widget coordinates, by chip index."""
        metrics, left, rects = self.fontMetrics(), 1.0, dict[int, QRectF]()
        for chip_index in range(self._first_visible_index, len(self.chips)):
            chip = self.chips[chip_index]
            width = 2 * _PADDING + _DOT_WIDTH + min(metrics.horizontalAdvance(chip.word) + 1, 200)
            width += _MARK_WIDTH * bool(chip.mark) + (metrics.horizontalAdvance(chip.score) + 4) * bool(
                chip.score
            )
            is_last_of_all = self._first_visible_index == 0 and chip_index == len(self.chips) - 1
            if rects and left + width > self.width() - (1 if is_last_of_all else _OVERFLOW_WIDTH):
                break
            rects[chip_index] = QRectF(left + 0.5, 1.5, width, self.height() - 3)
            left += width + _SPACING
        return rects

    def sizeHint(self) -> QSize:
        return QSize(120, self.fontMetrics().height() + 11)

    def paintEvent(self, event: QPaintEvent) -> None:
        rects = self.get_chip_rects()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if not self.chips:
                draw_text(painter, QRectF(self.rect()), self._placeholder_text, get_theme().muted)
            for chip_index, rect in rects.items():
                self._draw_chip(
                    painter,
                    self.chips[chip_index],
                    rect,
                    self.hasFocus() and chip_index == self._cursor_index,
                )
            if hidden_count := len(self.chips) - len(rects):
                overflow_rect = QRectF(rects[max(rects)].right(), 0, _OVERFLOW_WIDTH, self.height())
                draw_text(painter, overflow_rect, f"+{hidden_count}", get_theme().accent, ALIGN_CENTER)

    def _draw_chip(self, painter: QPainter, chip: Chip, rect: QRectF, has_cursor: bool) -> None:
        theme = get_theme()
        border_color = theme.text if has_cursor else theme.accent if chip.is_current else theme.line
        painter.setPen(QPen(QColor(border_color), 1))
        painter.setBrush(QColor(theme.tint if chip.is_current else theme.field))
        painter.drawRoundedRect(rect, 6, 6)
        content_rect = rect.adjusted(_PADDING, 0, -_PADDING, 0)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(chip.color))
        painter.drawEllipse(QPointF(content_rect.left() + 4, content_rect.center().y()), 4.5, 4.5)
        content_rect.adjust(_DOT_WIDTH, 0, 0, 0)
        if chip.mark:
            icon_rect = QRectF(content_rect.right() - 12, content_rect.center().y() - 7, 14, 14)
            draw_icon(painter, chip.mark, icon_rect, getattr(theme, _MARK_COLORS[chip.mark]), 2.4)
            content_rect.adjust(0, 0, -_MARK_WIDTH, 0)
        if chip.score:
            painter.setFont(scale_font(self.font(), 0.9))
            draw_text(painter, content_rect, chip.score, theme.muted, ALIGN_RIGHT)
            content_rect.adjust(0, 0, -self.fontMetrics().horizontalAdvance(chip.score) - 4, 0)
        font = self.font()
        font.setStrikeOut(chip.is_struck_out)
        painter.setFont(font)
        draw_text(painter, content_rect, chip.word, theme.muted if chip.is_struck_out else theme.text)
        painter.setFont(self.font())

    def _scroll_to_chip(self, chip_index: int) -> None:
        if self.chips and chip_index not in self.get_chip_rects():
            self._first_visible_index = chip_index
        self.update()

    def _find_chip_at(self, position: QPointF) -> int | None:
        return next(
            (chip_index for chip_index, rect in self.get_chip_rects().items() if rect.contains(position)),
            None,
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (chip_index := self._find_chip_at(event.position())) is not None:
            self.chip_chosen.emit(chip_index)
        elif self.chips:
            self._first_visible_index = (max(self.get_chip_rects()) + 1) % len(self.chips)
            self.update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.chips and event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._cursor_index = (self._cursor_index + (1 if event.key() == Qt.Key.Key_Right else -1)) % len(
                self.chips
            )
            self._scroll_to_chip(self._cursor_index)
        elif self.chips and event.key() in (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.chip_chosen.emit(self._cursor_index)
        else:
            event.ignore()

    def event(self, event: QEvent) -> bool:
        if not (isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip):
            return super().event(event)
        chip_index = self._find_chip_at(QPointF(event.pos()))
        text = (
            ", ".join(chip.word for chip in self.chips)
            if chip_index is None
            else self.chips[chip_index].tooltip
        )
        QToolTip.showText(event.globalPos(), format_tooltip(text), self)
        return True
