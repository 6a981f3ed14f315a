"""The mapping between normalized photo coordinates (0 to 1 on both axes) and a view's pixels."""

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QTransform

from gui.rendering.viewport import Viewport

_MAX_ZOOM = 24.0


class ViewTransform:
    """Fits a photo of `photo_size` into `view_rect`, then applies `viewport`.

    Attributes:
        viewport: The given viewport, clamped so that panning leaves no gap beside the photo.
        photo_rect: The whole photo, in view pixels.
        visible_rect: The part of `photo_rect` inside `view_rect`.
        to_pixels: From normalized photo coordinates to view pixels.
        to_normalized: The inverse of `to_pixels`.
    """

    def __init__(self, view_rect: QRectF, photo_size: QSizeF, viewport: Viewport) -> None:
        self._view_rect, self._photo_size = view_rect, photo_size
        size = photo_size.scaled(view_rect.size(), Qt.AspectRatioMode.KeepAspectRatio) * viewport.zoom
        width, height = max(1, round(size.width())), max(1, round(size.height()))
        x = _clamp_center(viewport.x, view_rect.width() / width)
        y = _clamp_center(viewport.y, view_rect.height() / height)
        self.viewport = Viewport(viewport.zoom, x, y)
        left, top = round(view_rect.center().x() - x * width), round(view_rect.center().y() - y * height)
        self.photo_rect = QRectF(left, top, width, height)
        self.visible_rect = self.photo_rect.intersected(view_rect)
        self.to_pixels = QTransform(width, 0, 0, height, left, top)
        self.to_normalized = self.to_pixels.inverted()[0]

    def compute_zoomed_viewport(self, factor: float, anchor: QPointF) -> Viewport:
        """Zoom by `factor`, keeping the normalized point `anchor` at the same pixel."""
        zoom = min(max(self.viewport.zoom * factor, 1.0), _MAX_ZOOM)
        scale = self.viewport.zoom / zoom
        x = anchor.x() + (self.viewport.x - anchor.x()) * scale
        y = anchor.y() + (self.viewport.y - anchor.y()) * scale
        return self._clamp_viewport(Viewport(zoom, x, y))

    def compute_panned_viewport(self, pixel_offset: QPointF) -> Viewport:
        """Move the photo by `pixel_offset`."""
        x = self.viewport.x - pixel_offset.x() / self.photo_rect.width()
        y = self.viewport.y - pixel_offset.y() / self.photo_rect.height()
        return self._clamp_viewport(Viewport(self.viewport.zoom, x, y))

    def _clamp_viewport(self, viewport: Viewport) -> Viewport:
        return ViewTransform(self._view_rect, self._photo_size, viewport).viewport


def _clamp_center(center: float, visible_fraction: float) -> float:
    if visible_fraction >= 1:
        return 0.5
    return min(max(center, visible_fraction / 2), 1 - visible_fraction / 2)
