"""Two spaces' metrics side by side, with a confidence interval for each difference."""

from collections.abc import Mapping, Sequence
from typing import Any

from PySide6.QtCore import QLineF, QRectF
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gui.plots.curves import create_curve_pen
from gui.theme.text import ALIGN_LEFT, ALIGN_RIGHT, draw_text, format_tooltip, scale_font
from gui.theme.theme import get_theme
from gui.widgets.glossary import METRIC_TITLES, describe_metrics

COMPARED_METRICS = ("f1", "precision", "recall", "micro_f1", "mean_iou")
# Each column's left edge and width, as fractions of the table's width.
_COLUMN_SPANS = ((0, 0.32), (0.32, 0.13), (0.45, 0.13), (0.58, 0.42))


class MetricTable(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.names: Sequence[str] = ()
        self.rows: list[tuple[str, ...]] = []
        self._line_height = self.fontMetrics().height() + 2
        self.setFixedHeight((len(COMPARED_METRICS) + 3) * self._line_height + 4)
        self.setToolTip(
            format_tooltip(
                f"{describe_metrics(*COMPARED_METRICS)}\n"
                "Difference: A minus B, with its 95% bootstrap interval over the photos."
            )
        )

    def set_metrics(
        self,
        names: Sequence[str],
        values: Mapping[str, Sequence[float]] | None,
        difference_row: Mapping[str, Any] | None,
    ) -> None:
        self.names, self.rows = names, []
        for metric in COMPARED_METRICS:
            if values and metric in values:
                value_a, value_b = values[metric]
                interval = difference_row["intervals"].get(metric) if difference_row else None
                interval_text = f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else ""
                self.rows.append(
                    (
                        METRIC_TITLES[metric],
                        f"{value_a:.3f}",
                        f"{value_b:.3f}",
                        f"{value_a - value_b:+.2f}{interval_text}".replace("-", "−"),
                    )
                )
        self.setAccessibleName("; ".join(" ".join(cells) for cells in self.rows))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setFont(scale_font(self.font(), 0.92))
            for index, (letter, name) in enumerate(zip("AB", self.names, strict=False)):
                rect = QRectF(24, index * self._line_height, self.width() - 24, self._line_height)
                painter.setPen(create_curve_pen(index))
                painter.drawLine(QLineF(0, rect.center().y(), 18, rect.center().y()))
                draw_text(
                    painter,
                    rect,
                    name if name.startswith(f"{letter}: ") else f"{letter}: {name}",
                    get_theme().text,
                )
            for row, cells in enumerate([("", "A", "B", "Difference"), *self.rows] if self.rows else []):
                top = (row + 2) * self._line_height + 4
                for column, ((left, width), text) in enumerate(zip(_COLUMN_SPANS, cells, strict=True)):
                    rect = QRectF(left * self.width(), top, width * self.width(), self._line_height)
                    color = get_theme().text if row and column else get_theme().muted
                    draw_text(painter, rect, text, color, ALIGN_RIGHT if column else ALIGN_LEFT)
