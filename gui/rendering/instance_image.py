"""Rendering an instance map at a view's device pixels, so that it is exact at any zoom."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPoint
from PySide6.QtGui import QColor, QImage

from engine.types.edits import NO_WORD
from engine.types.mask import Mask
from gui.rendering.instance_map import InstanceMap, PendingMask, ScreenGrid
from gui.theme.theme import with_opacity

_HIGHLIGHT_OPACITY = 0.14  # Added to the fill of a selected or hovered instance.
_PREVIEW_OPACITY = 0.5
_OUTLINE_COLOR, _SELECTED_OUTLINE_COLOR = "#d0000000", "#ffffff"


class InstanceStyle(NamedTuple):
    opacity: float
    selected_ids: tuple[str, ...]
    hovered_id: str


class InstanceImage:
    """A translucent image of an instance map and its pending masks. A new mask redraws only its own box."""

    def __init__(self, instance_map: InstanceMap | None, grid: ScreenGrid) -> None:
        self._samples = grid.get_samples()
        self._instances = [instance[:2] for instance in instance_map.instances] if instance_map else []
        self._indices = (
            instance_map.sample_indices(self._samples)
            if instance_map
            else np.full(self._samples.shape, NO_WORD, np.int32)
        )
        self._codes = _encode_outlines(self._indices)
        self._pixels = np.zeros(self._samples.shape, np.uint32)
        self._palette = np.zeros(0, np.uint32)
        self.pending_masks: Sequence[PendingMask] = ()

    def render_image(
        self, pending_masks: Sequence[PendingMask], style: InstanceStyle, get_color: Callable[[str], str]
    ) -> QImage:
        """Return an image that shares this object's memory. `pending_masks` must extend the last ones."""
        windows = [self._paint_mask(pending) for pending in pending_masks[len(self.pending_masks) :]]
        self.pending_masks = pending_masks
        palette = self._build_palette(style, get_color)
        if not (len(self._palette) and np.array_equal(palette[: len(self._palette)], self._palette)):
            windows = [np.s_[:, :]]
        self._palette = palette
        for window in windows:
            self._pixels[window] = palette.take(self._codes[window])
        return _wrap_pixels(self._pixels)

    def _paint_mask(self, pending: PendingMask) -> tuple[slice, slice]:
        """Paint `pending`, and return the window whose codes may have changed."""
        index = NO_WORD
        if pending.word:
            if (instance := (pending.instance_id, pending.word)) not in self._instances:
                self._instances.append(instance)
            index = self._instances.index(instance)
        (rows, columns), pixels = pending.mask.sample_window(self._samples)
        self._indices[rows, columns][pixels] = index
        # An outline pixel depends on its neighbors, so the window grows by one and its input by two.
        top, left = max(rows.start - 2, 0), max(columns.start - 2, 0)
        codes = _encode_outlines(self._indices[top : rows.stop + 2, left : columns.stop + 2])
        inner_top, inner_left = max(rows.start - 1, 0), max(columns.start - 1, 0)
        window = slice(inner_top, rows.stop + 1), slice(inner_left, columns.stop + 1)
        height, width = self._codes[window].shape
        self._codes[window] = codes[inner_top - top :, inner_left - left :][:height, :width]
        return window

    def _build_palette(self, style: InstanceStyle, get_color: Callable[[str], str]) -> np.ndarray:
        """Return the premultiplied ARGB value of each code of `_encode_outlines`."""
        colors = [QColor(0, 0, 0, 0), with_opacity("#000000", 0.35)]
        for instance_id, word in self._instances:
            color, is_selected = get_color(word), instance_id in style.selected_ids
            is_highlighted = instance_id == style.hovered_id or (is_selected and style.opacity > 0)
            fill = with_opacity(color, min(1, style.opacity + _HIGHLIGHT_OPACITY * is_highlighted))
            colors += [fill, QColor(_SELECTED_OUTLINE_COLOR if is_selected else color)]
        return _premultiply_colors(colors)


def render_preview(mask: Mask, grid: ScreenGrid, color: str) -> tuple[QPoint, QImage]:
    """Render `mask` with a white outline. Return its top left corner in `grid`'s pixels, and the image."""
    (rows, columns), pixels = mask.sample_window(grid.get_samples())
    colors = [
        QColor(0, 0, 0, 0),
        QColor(_OUTLINE_COLOR),
        with_opacity(color, _PREVIEW_OPACITY),
        QColor("white"),
    ]
    codes = _encode_outlines(np.pad(pixels, 1).view(np.int8) - 1)
    pixel_values = _premultiply_colors(colors).take(codes)
    return QPoint(columns.start - 1, rows.start - 1), _wrap_pixels(pixel_values).copy()


def _encode_outlines(indices: np.ndarray) -> np.ndarray:
    """Return 2 × (index + 1), plus 1 where a 4-neighbor has another index. The shape is that of `indices`."""
    is_outline = np.zeros(indices.shape, bool)
    is_outline[1:] = is_different = indices[1:] != indices[:-1]
    is_outline[:-1] |= is_different
    is_different = indices[:, 1:] != indices[:, :-1]
    is_outline[:, 1:] |= is_different
    is_outline[:, :-1] |= is_different
    return 2 * indices + 2 + is_outline


def _premultiply_colors(colors: Sequence[QColor]) -> np.ndarray:
    pixels = np.array([color.rgba() for color in colors], np.uint32)
    image = QImage(pixels.data, len(pixels), 1, QImage.Format.Format_ARGB32)
    image = image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)
    return np.frombuffer(image.constBits(), np.uint32).copy()


def _wrap_pixels(pixels: np.ndarray) -> QImage:
    height, width = pixels.shape
    return QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_ARGB32_Premultiplied)
