"""Rendering a whole label map at thumbnail size. Safe to call outside the GUI thread."""

from collections.abc import Mapping, Sequence

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QFont, QFontMetricsF, QImage, QPainter, QTransform

from engine.types.dataset import Photo
from engine.types.mask import Size
from gui.rendering import painting
from gui.rendering.overlays import FusedOverlay


def compute_fitted_size(photo: Photo, max_size: Size) -> Size:
    scale = min(max_size[0] / photo.width, max_size[1] / photo.height)
    return max(1, round(photo.width * scale)), max(1, round(photo.height * scale))


def draw_label_map(
    image: QImage,
    labels: np.ndarray,
    vocabulary: Sequence[str],
    colors: Mapping[str, str],
    opacity: float,
    font: QFont | None = None,
) -> None:
    """Fill and outline the words of `labels` over all of `image`, and write them if `font` is given.

    `labels` holds indices into `vocabulary` or UNLABELED, which stays clear: shape (height, width).
    """
    overlay, to_pixels = (
        FusedOverlay(labels, tuple(vocabulary)),
        QTransform.fromScale(image.width(), image.height()),
    )
    words = {value: (word, colors[word]) for value, word in overlay.words.items()}
    paths = {value: to_pixels.map(overlay.paths[value]) for value in words}
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painting.draw_fills(painter, paths, words, opacity)
        painting.draw_outlines(painter, paths.values())
        if font:
            painter.setFont(font)
            painting.draw_labels(
                painter,
                painting.lay_out_labels(overlay, words, to_pixels, QRectF(image.rect()), QFontMetricsF(font)),
            )
