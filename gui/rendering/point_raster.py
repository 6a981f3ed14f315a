"""Rasterization of many points with NumPy, which is far quicker than painting each of them."""

import numpy as np
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QImage, QPainter, QPolygonF

NO_POINT = -1
_COVERAGE = 0.22  # The total area of the visible points, as a fraction of the plot's.
_MIN_DIAMETER, _MAX_DIAMETER = 2, 7  # In logical pixels.


def rasterize_points(
    pixels: np.ndarray, draw_order: np.ndarray, size: QSize, pixel_ratio: float
) -> np.ndarray:
    """Draw points as discs, which are larger when fewer are visible.

    Args:
        pixels: Each point's (x, y) in logical pixels, shape (point_count, 2).
        draw_order: Point indices, back to front.

    Returns:
        The index of the front point at each device pixel, or NO_POINT: int32, shape (height, width).
    """
    width, height = round(size.width() * pixel_ratio), round(size.height() * pixel_ratio)
    x, y = ((pixels[:, axis].take(draw_order) * pixel_ratio).astype(np.int32) for axis in (0, 1))
    is_visible = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    area = _COVERAGE * size.width() * size.height() / max(1, int(np.count_nonzero(is_visible)))
    diameter = round(float(np.clip(area**0.5, _MIN_DIAMETER, _MAX_DIAMETER)) * pixel_ratio)
    rows, columns = np.indices((diameter, diameter))
    is_in_disc = np.hypot(rows - (diameter - 1) / 2, columns - (diameter - 1) / 2) <= diameter / 2
    stride, margin = width + diameter, diameter // 2
    offsets = (rows * stride + columns)[is_in_disc]
    index_map = np.full((height + diameter, stride), NO_POINT, np.int32)
    targets = (y * stride + x)[is_visible, None] + offsets
    index_map.put(targets, draw_order[is_visible].astype(np.int32).repeat(len(offsets)))
    return index_map[margin : margin + height, margin : margin + width]


def render_points(index_map: np.ndarray, colors: np.ndarray, background: int, pixel_ratio: float) -> QImage:
    """Color the result of `rasterize_points`. `colors` is 0xffRRGGBB, uint32, shape (point_count,)."""
    height, width = index_map.shape
    image = QImage(width, height, QImage.Format.Format_RGB32)
    image_pixels = np.frombuffer(image.bits(), np.uint32).reshape(height, width)
    np.append(colors, np.uint32(background)).take(index_map, out=image_pixels, mode="wrap")
    image.setDevicePixelRatio(pixel_ratio)
    return image


def find_nearest_point(index_map: np.ndarray, x: int, y: int, radius: int) -> int | None:
    """Find the point drawn nearest to the device pixel (x, y), within `radius` pixels along each axis."""
    left, top = max(0, x - radius), max(0, y - radius)
    window = index_map[top : max(0, y + radius + 1), left : max(0, x + radius + 1)]
    rows, columns = np.nonzero(window != NO_POINT)
    if not len(rows):
        return None
    nearest = np.hypot(rows + top - y, columns + left - x).argmin()
    return int(window[rows[nearest], columns[nearest]])


def find_points_in_polygon(pixels: np.ndarray, polygon: QPolygonF, size: QSize) -> np.ndarray:
    """Return whether each of `pixels`, (point_count, 2), is inside both `polygon` and a plot of `size`."""
    image = QImage(size, QImage.Format.Format_Grayscale8)
    image.fill(0)
    with QPainter(image) as painter:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(Qt.GlobalColor.white)
        painter.drawPolygon(polygon, Qt.FillRule.WindingFill)
    mask = np.frombuffer(image.constBits(), np.uint8).reshape(size.height(), image.bytesPerLine())
    x, y = np.floor(pixels).astype(np.int32).T
    is_inside = (x >= 0) & (x < size.width()) & (y >= 0) & (y < size.height())
    is_inside[is_inside] = mask[y[is_inside], x[is_inside]] > 0
    return is_inside
