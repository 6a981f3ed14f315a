"""Drawing segments and their words over a photo."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QFontMetricsF, QImage, QPainter, QPainterPath, QPen, QTransform

from engine.visualization.colors import UNLABELED_COLOR, choose_text_color
from gui.rendering.overlays import LabelMapOverlay
from gui.theme.text import ALIGN_CENTER
from gui.theme.theme import with_opacity

_LABEL_MARGIN = 2
# RGB stops of increasing luminance, so that the heat map also reads in grayscale.
_HEAT_STOPS = np.array([(8, 6, 40), (110, 30, 110), (225, 85, 50), (255, 225, 80)])


class LabelBox(NamedTuple):
    box: QRectF
    text: str
    color: str
    anchor: QPointF | None


def draw_outlines(painter: QPainter, paths: Iterable[QPainterPath]) -> None:
    """Draw cosmetic hairlines, many times faster than wide pens, with a shadow for contrast on white."""
    paths = list(paths)
    pixel_size = 1 / painter.device().devicePixelRatioF()
    for shift, color in ((1, QColor(0, 0, 0, 70)), (0, QColor(255, 255, 255, 215))):
        for pixel_offset in range(round(1 / pixel_size)):
            painter.save()
            painter.translate(shift + pixel_offset * pixel_size, shift + pixel_offset * pixel_size)
            for path in paths:
                painter.strokePath(path, QPen(color, 0))
            painter.restore()


def draw_emphasis(
    painter: QPainter, path: QPainterPath, photo_rect: QRectF, width: float = 2.0, shade: int = 110
) -> None:
    """Outline one segment boldly, and dim the rest of the photo."""
    outside = QPainterPath(path)
    outside.addRect(photo_rect)
    painter.fillPath(outside, QColor(12, 14, 18, shade))
    for color, extra_width in ((QColor(0, 0, 0, 170), 2.2), (QColor("white"), 0)):
        pen = QPen(color, width + extra_width)
        pen.setJoinStyle(Qt.PenJoinStyle.BevelJoin)
        painter.strokePath(path, pen)


def draw_fills(
    painter: QPainter, paths: Mapping[int, QPainterPath], words: Mapping[int, tuple[str, str]], opacity: float
) -> None:
    painter.save()
    # The outlines cover the edges, so antialiasing is unnecessary.
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    for value, path in paths.items():
        if value in words:
            painter.fillPath(path, with_opacity(words[value][1], opacity))
        else:
            painter.fillPath(path, _create_hatch_brush(round(opacity, 2)))
    painter.restore()


def lay_out_labels(
    overlay: LabelMapOverlay,
    words: Mapping[int, tuple[str, str]],
    to_pixels: QTransform,
    visible_rect: QRectF,
    metrics: QFontMetricsF,
) -> list[LabelBox]:
    """Compute a label box, in view pixels, for each value of `words` = {value: (text, color)}.

    `to_pixels` maps normalized photo coordinates to view pixels, in which `visible_rect` is given.
    """
    height, padding = metrics.height() + 2, metrics.height() * 0.6
    max_text_width = min(visible_rect.width() - padding - 4 * _LABEL_MARGIN, 14 * metrics.height())
    texts = {
        value: metrics.elidedText(word, Qt.TextElideMode.ElideRight, max_text_width)
        for value, (word, _) in words.items()
    }
    widths = {value: metrics.horizontalAdvance(text) + padding for value, text in texts.items()}
    photo_rect, normalized_rect = (
        to_pixels.mapRect(QRectF(0, 0, 1, 1)),
        to_pixels.inverted()[0].mapRect(visible_rect),
    )
    sizes = {
        value: (
            (width + 2 * _LABEL_MARGIN) / photo_rect.width(),
            (height + 2 * _LABEL_MARGIN) / photo_rect.height(),
        )
        for value, width in widths.items()
    }
    view = (
        round(normalized_rect.left(), 9),
        round(normalized_rect.top(), 9),
        round(normalized_rect.right(), 9),
        round(normalized_rect.bottom(), 9),
    )
    labels = []
    for value, position in overlay.layout.compute_positions(sizes, view).items():
        box = QRectF(0, 0, widths[value], height)
        box.moveCenter(to_pixels.map(QPointF(position.x, position.y)))
        anchor = to_pixels.map(QPointF(*position.anchor)) if position.anchor else None
        labels.append(LabelBox(box, texts[value], words[value][1], anchor))
    return labels


def draw_labels(painter: QPainter, labels: Iterable[LabelBox]) -> None:
    for label in labels:
        if label.anchor is not None:
            painter.setPen(QPen(QColor("white"), 1.2))
            painter.setBrush(QColor(label.color))
            painter.drawLine(label.box.center(), label.anchor)
            painter.drawEllipse(label.anchor, 2.5, 2.5)
    for label in labels:
        painter.setPen(QPen(QColor(0, 0, 0, 90), 0))
        painter.setBrush(QColor(label.color))
        painter.drawRoundedRect(label.box, 4, 4)
        painter.setPen(QColor(choose_text_color(label.color)))
        painter.drawText(label.box, int(ALIGN_CENTER) | int(Qt.TextFlag.TextSingleLine), label.text)


def draw_point_marker(painter: QPainter, center: QPointF) -> None:
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for color, width in ((QColor(0, 0, 0, 190), 3.6), (QColor("white"), 1.6)):
        painter.setPen(QPen(color, width))
        painter.drawEllipse(center, 8, 8)
        painter.drawPoint(center)


def render_heat_map(intensities: bytes, width: int) -> QImage:
    """Apply the heat colormap to `intensities`: row-major uint8, `width` values per row."""
    image = QImage(intensities, width, len(intensities) // width, width, QImage.Format.Format_Indexed8)
    image.setColorTable(_build_heat_colormap())
    return image.convertToFormat(QImage.Format.Format_RGB32)


@cache
def _build_heat_colormap() -> list[int]:
    stops = np.linspace(0, 255, len(_HEAT_STOPS))
    channels = [np.interp(range(256), stops, channel).astype(int).tolist() for channel in _HEAT_STOPS.T]
    return [QColor(*color).rgb() for color in zip(*channels, strict=True)]


@cache
def _create_hatch_brush(opacity: float) -> QBrush:
    """Create the gray hatching of unlabeled regions, distinct from any word even without color vision."""
    tile = QImage(64, 64, QImage.Format.Format_ARGB32_Premultiplied)
    tile.fill(with_opacity(UNLABELED_COLOR, min(1.0, opacity * 1.4)))
    with QPainter(tile) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(with_opacity("#202020", min(1.0, 0.1 + opacity)), 1))
        for start in range(0, 136, 8):
            painter.drawLine(start + 4, -4, start - 68, 68)
    return QBrush(tile)
