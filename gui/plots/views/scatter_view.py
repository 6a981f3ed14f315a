"""The pyqtgraph view of the feature space: rasterized points, words, a lasso and a hover preview."""

from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen, QPolygonF, qGray
from PySide6.QtWidgets import QApplication, QWidget

from engine.analysis.scatter import Scatter
from gui.plots.views.plot_view import PlotView
from gui.rendering.point_raster import (
    find_nearest_point,
    find_points_in_polygon,
    rasterize_points,
    render_points,
)
from gui.theme.text import ALIGN_CENTER, draw_text, scale_font
from gui.theme.theme import Theme, get_theme, with_opacity
from gui.widgets.thumbnails import ImageResult, draw_image

_DATA_BOUNDS = QRectF(-0.04, -0.04, 1.08, 1.08)
_HOVER_RADIUS = 6  # Lengths are in logical pixels.
_PREVIEW_WIDTH, _PREVIEW_IMAGE_HEIGHT, _PREVIEW_OFFSET = 170, 120, 14
_MAX_TEXT_WIDTH = 140
_PIXELS_PER_WORD = 12_000  # Of the plot's area.
_MAX_LEGEND_COUNT = 8
_UNSELECTED_OPACITY = 0.3
_MIN_GRAY_ON_DARK, _LIGHTNESS_ON_DARK = 70, 0.6  # Of 255, and of 1.


class ScatterView(PlotView):
    """A drag draws a lasso, and a click opens a point. `PlotView` pans and zooms."""

    def __init__(
        self,
        parent: QWidget,
        get_thumbnail: Callable[[int], ImageResult],
        on_clicked: Callable[[int], object],
        on_selected: Callable[[np.ndarray], object],
    ) -> None:
        super().__init__(parent)
        self._get_thumbnail, self._on_clicked, self._on_selected = get_thumbnail, on_clicked, on_selected
        self._scatter: Scatter | None = None
        self._selected_points = self.marked_points = np.zeros(0, int)
        self._point_colors = np.zeros(0, np.uint32)
        self._draw_order = np.zeros(0, int)
        self._index_map = np.zeros((0, 0), np.int32)  # Of the last rendering.
        self._lasso: QPolygonF | None = None
        self.hovered_point: int | None = None
        self.visible_words: list[str] = []
        self.setCursor(Qt.CursorShape.CrossCursor)
        self._set_data_bounds(_DATA_BOUNDS)

    def set_data(self, scatter: Scatter, selected_points: np.ndarray, photo_index: int | None) -> None:
        if not self._scatter or scatter.projection.positions is not self._scatter.projection.positions:
            self.hovered_point, self._lasso, self._index_map = None, None, self._index_map[:0]
            self.reset_zoom()
        if scatter is not self._scatter or selected_points is not self._selected_points:
            self._scatter, self._selected_points = scatter, selected_points
            self._invalidate_layout()
        self.marked_points = np.flatnonzero(scatter.projection.photo_indices == photo_index)
        self.viewport().update()

    def map_points(self, point_indices: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the points' (x, y) in logical pixels: float32, shape (point_count, 2)."""
        assert self._scatter
        transform, (x, y) = self.data_to_pixels, self._scatter.projection.positions[point_indices].T
        return np.array([x * transform.m11() + transform.dx(), y * transform.m22() + transform.dy()]).T

    def _lay_out_items(self, colors: Theme) -> None:
        self.view_box.setGeometry(QRectF(self.rect()))
        if not (scatter := self._scatter):
            return
        category_colors = [_limit_lightness(category.color, colors) for category in scatter.categories]
        palette = np.array([color.rgb() for color in (*category_colors, QColor(colors.line))], np.uint32)
        self._point_colors, self._draw_order = palette[scatter.category_indices], scatter.draw_order
        if len(self._selected_points):
            palette[-1] = QColor(colors.muted).rgb()
            selected_colors = palette[scatter.category_indices[self._selected_points]]
            background = np.array([QColor(colors.panel).rgb()], np.uint32).view(np.uint8)
            channels = palette.view(np.uint8).reshape(-1, 4)
            faded = channels * _UNSELECTED_OPACITY + background * (1 - _UNSELECTED_OPACITY)
            self._point_colors = faded.round().astype(np.uint8).view(np.uint32)[scatter.category_indices, 0]
            self._point_colors[self._selected_points] = selected_colors
            is_selected = np.isin(scatter.draw_order, self._selected_points, kind="table")
            self._draw_order = np.append(scatter.draw_order[~is_selected], scatter.draw_order[is_selected])

    def _render_scene(self, painter: QPainter) -> None:
        if not (scatter := self._scatter):
            return
        pixel_ratio, background = self.devicePixelRatioF(), QColor(get_theme().panel).rgb()
        self._index_map = rasterize_points(self.map_points(), self._draw_order, self.size(), pixel_ratio)
        painter.drawImage(0, 0, render_points(self._index_map, self._point_colors, background, pixel_ratio))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setFont(scale_font(self.font(), 0.92))
        self._draw_words(painter, scatter, self._draw_legend(painter, scatter))

    def _draw_legend(self, painter: QPainter, scatter: Scatter) -> QRectF:
        """Draw the legend in the top left corner, and return its rectangle."""
        theme, metrics, legend = get_theme(), painter.fontMetrics(), scatter.legend
        entries = [(f"{name}  {count:,}", color) for name, color, count in legend[:_MAX_LEGEND_COUNT]]
        if len(legend) > len(entries):
            entries.append((f"and {len(legend) - len(entries):,} more", "transparent"))
        if not entries:
            return QRectF()
        text_width = min(2 * _MAX_TEXT_WIDTH, max(metrics.horizontalAdvance(text) for text, _ in entries)) + 2
        rect = QRectF(6, 6, text_width + 26, len(entries) * metrics.height() + 8)
        _draw_box(painter, rect, theme.line)
        for row, (text, color) in enumerate(entries):
            text_rect = QRectF(26, 10 + row * metrics.height(), text_width, metrics.height())
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(_limit_lightness(color, theme))
            painter.drawEllipse(QPointF(17, text_rect.center().y()), 4, 4)
            draw_text(painter, text_rect, text, theme.text, elide=Qt.TextElideMode.ElideMiddle)
        return rect

    def _draw_words(self, painter: QPainter, scatter: Scatter, legend_rect: QRectF) -> None:
        """Draw the most frequent words that do not overlap. Zooming in reveals the others."""
        theme, metrics, transform = get_theme(), painter.fontMetrics(), self.data_to_pixels
        bounds, occupied, self.visible_words = QRectF(self.rect()), [legend_rect], []
        for marker in scatter.markers:
            if len(self.visible_words) * _PIXELS_PER_WORD > self.width() * self.height():
                break
            if not bounds.contains(center := transform.map(QPointF(marker.x, marker.y))):
                continue
            width = min(_MAX_TEXT_WIDTH, metrics.horizontalAdvance(marker.word)) + 10
            left = max(0, min(center.x() - width / 2, self.width() - width))
            rect = QRectF(left, center.y() - metrics.height() / 2, width, metrics.height() + 1)
            if not any(map(rect.intersects, occupied)):
                occupied.append(rect)
                self.visible_words.append(marker.word)
                color = marker.color if scatter.color_by in ("word", "keyword") else theme.muted
                _draw_box(painter, rect, _limit_lightness(color, theme).name())
                draw_text(painter, rect, marker.word, theme.text, ALIGN_CENTER)

    def _paint_overlay(self, painter: QPainter) -> None:
        if not self._scatter:
            return
        theme = get_theme()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        centers = [QPointF(x, y) for x, y in self.map_points(self.marked_points).tolist()]
        for color, width in ((theme.panel, 3.5), (theme.text, 1.5)):
            painter.setPen(QPen(QColor(color), width))
            for center in centers:
                painter.drawEllipse(center, 5, 5)
        if self._lasso is not None:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            painter.setPen(QPen(QColor(theme.accent), 1))
            painter.setBrush(with_opacity(theme.accent, 0.15))
            painter.drawPolygon(self._lasso, Qt.FillRule.WindingFill)
        elif self.hovered_point is not None:
            self._draw_preview(painter, self._scatter, self.hovered_point)

    def _draw_preview(self, painter: QPainter, scatter: Scatter, point_index: int) -> None:
        theme, center = get_theme(), QPointF(*self.map_points(np.array([point_index]))[0].tolist())
        painter.setPen(QPen(QColor(theme.accent), 2))
        painter.drawEllipse(center, 6, 6)
        painter.setFont(scale_font(self.font(), 0.92))
        photo, word = scatter.get_photo(point_index), scatter.get_word(point_index)
        lines = (
            (f"{word}  {scatter.scores[point_index]:.2f}" if word else "No word", theme.text),
            (", ".join(photo.keywords) or "No keywords", theme.muted),
            (photo.name, theme.muted),
        )
        line_height = painter.fontMetrics().height()
        rect = QRectF(0, 0, _PREVIEW_WIDTH, _PREVIEW_IMAGE_HEIGHT + len(lines) * line_height + 12)
        rect.moveTopLeft(center + QPointF(_PREVIEW_OFFSET, _PREVIEW_OFFSET))
        if rect.right() > self.width():
            rect.moveLeft(max(0, center.x() - _PREVIEW_OFFSET - rect.width()))
        if rect.bottom() > self.height():
            rect.moveTop(max(0, center.y() - _PREVIEW_OFFSET - rect.height()))
        _draw_box(painter, rect, theme.muted, opacity=1)
        image_rect = QRectF(rect.left() + 5, rect.top() + 5, rect.width() - 10, _PREVIEW_IMAGE_HEIGHT)
        draw_image(painter, image_rect, self._get_thumbnail(point_index))
        for row, (text, color) in enumerate(lines):
            top = image_rect.bottom() + 3 + row * line_height
            draw_text(painter, QRectF(image_rect.left(), top, image_rect.width(), line_height), text, color)

    def _find_point(self, position: QPointF) -> int | None:
        x, y, radius = (
            round(length * self.devicePixelRatioF()) for length in (position.x(), position.y(), _HOVER_RADIUS)
        )
        return find_nearest_point(self._index_map, x, y, radius)

    def _on_hovered(self, position: QPointF | None) -> str:
        point_index = None if position is None else self._find_point(position)
        if point_index != self.hovered_point:
            self.hovered_point = point_index
            self.viewport().update()
        return ""

    def _on_pressed(self, position: QPointF) -> None:
        self._lasso = QPolygonF([position])

    def _on_dragged(self, position: QPointF) -> None:
        if self._lasso is not None:
            self._lasso.append(position)
            self.viewport().update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        lasso, self._lasso = self._lasso, None
        self.viewport().update()
        if lasso is None or not self._scatter:
            return
        extent = lasso.boundingRect()
        if max(extent.width(), extent.height()) >= QApplication.startDragDistance():
            is_inside = find_points_in_polygon(self.map_points(), lasso, self.size())
            self.hovered_point = None
            self._on_selected(np.flatnonzero(is_inside & self._scatter.is_included))
        elif (point_index := self._find_point(lasso.first())) is not None:
            self._on_clicked(point_index)
        else:
            self._on_selected(np.zeros(0, int))

    def _get_csv_rows(self) -> Sequence[Sequence[object]]:
        assert self._scatter
        return self._scatter.list_rows()


def _limit_lightness(color_name: str, theme: Theme) -> QColor:
    """Lighten a color whose points would be hard to see on a dark background."""
    color = QColor(color_name)
    if QColor(theme.panel).lightnessF() < 0.5 and qGray(color.rgb()) < _MIN_GRAY_ON_DARK:
        color.setHslF(color.hslHueF(), color.hslSaturationF(), _LIGHTNESS_ON_DARK, color.alphaF())
    return color


def _draw_box(painter: QPainter, rect: QRectF, border_color: str, opacity: float = 0.88) -> None:
    painter.setPen(QPen(QColor(border_color), 1))
    painter.setBrush(with_opacity(get_theme().panel, opacity))
    painter.drawRoundedRect(rect, 3, 3)
