"""Themed axes with plain-text titles."""

import html
from collections.abc import Sequence

import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtGui import QFont, QFontMetricsF, QPainter

from gui.theme.text import ALIGN_LEFT, ALIGN_RIGHT, draw_text, scale_font
from gui.theme.theme import Theme, get_theme


class Axis(pg.AxisItem):
    def __init__(self, orientation: str, view_box: pg.ViewBox, font: QFont) -> None:
        super().__init__(orientation)
        self.is_integer = False  # Whether only integer ticks are labeled.
        self.text_font = scale_font(font, 0.8)
        self.label.setFont(self.text_font)
        self.enableAutoSIPrefix(False)
        self.setStyle(tickFont=self.text_font, maxTickLevel=0, tickLength=3, tickAlpha=255)
        self.setStyle(hideOverlappingLabels=False, autoExpandTextSpace=False)
        self.setZValue(view_box.zValue() - 1)  # Grid lines go behind the data.
        self.linkToView(view_box)
        view_box.scene().addItem(self)

    def set_title(self, title: str) -> None:
        self.setLabel(html.escape(title))

    def lay_out(self, plot_rect: QRectF, thickness: float, colors: Theme) -> None:
        """Attach the axis, `thickness` pixels deep with its title, to its side of `plot_rect`."""
        self.setPen(colors.line)
        self.setTextPen(colors.muted)
        if self.orientation == "left":
            self.setWidth(thickness)
            self.setGeometry(plot_rect.left() - thickness, plot_rect.top(), thickness, plot_rect.height())
        else:
            top = plot_rect.top() - thickness if self.orientation == "top" else plot_rect.bottom()
            self.setHeight(thickness)
            self.setGeometry(plot_rect.left(), top, plot_rect.width(), thickness)
        self.resizeEvent()
        # A title longer than the axis is centered on it, unless that would cut it off at the widget's edge.
        if self.orientation == "left":
            overflow = self.label.sceneBoundingRect().bottom() - self.getViewWidget().height()
            self.label.moveBy(1, -max(overflow, 0))

    def boundingRect(self) -> QRectF:
        """Leave room for the labels at both ends, which pyqtgraph drops from an axis with a grid."""
        return super().boundingRect().adjusted(0, -8, 0, 8)

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        texts = [
            f"{value / 1000:g}k" if spacing >= 1000 and value else f"{round(value, 9) + 0:g}"
            for value in values
        ]
        return ["" if self.is_integer and "." in text else text for text in texts]


class CategoryAxis(Axis):
    """Labels the interval from i to i + 1 with `names[i]`. A top axis has vertical labels."""

    def __init__(self, orientation: str, view_box: pg.ViewBox, font: QFont) -> None:
        super().__init__(orientation, view_box, font)
        self._base_font = font
        self._names: Sequence[str] = ()
        self._highlighted_index: int | None = None

    def set_names(self, names: Sequence[str]) -> None:
        # XML, and so SVG, cannot hold control characters.
        self._names = ["".join(char if char.isprintable() else " " for char in name) for name in names]

    def set_highlighted_index(self, index: int | None) -> None:
        self._highlighted_index = index

    def paint(self, painter: QPainter, *_: object) -> None:
        is_left, (start, end) = self.orientation == "left", sorted(self.range)
        length, thickness = (self.height(), self.width()) if is_left else (self.width(), self.height())
        cell_size, title_size = length / (end - start), QFontMetricsF(self.text_font).height()
        font_scale = min(0.85, (cell_size + 2) / QFontMetricsF(self._base_font).height())
        painter.setFont(scale_font(self._base_font, font_scale))
        if not is_left:
            painter.rotate(-90)
        left, alignment = (title_size, ALIGN_RIGHT) if is_left else (4 - thickness, ALIGN_LEFT)
        for index, name in enumerate(self._names):
            if start <= index + 0.2 and index + 0.8 <= end:
                rect = QRectF(
                    left, (index - start) * cell_size - 3, thickness - title_size - 4, cell_size + 5
                )
                color = get_theme().text if index == self._highlighted_index else get_theme().muted
                draw_text(painter, rect, name, color, alignment)
