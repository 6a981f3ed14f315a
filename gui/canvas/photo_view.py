"""One view of the current photo. It paints a layer, and passes its input to the tools."""

from collections.abc import Callable
from typing import Any, ClassVar

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QHelpEvent,
    QImage,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QPixmap,
    QSinglePointEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QToolTip

from gui.canvas.layers import Layer, LayerSource
from gui.canvas.tools.dispatcher import ToolDispatcher
from gui.canvas.tools.tool import PointerEvent, ViewContext
from gui.canvas.view_transform import ViewTransform
from gui.controllers.session import Session
from gui.rendering import painting
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields, Field
from gui.state.model_state import ModelState
from gui.theme.icons import draw_icon
from gui.theme.text import ALIGN_RIGHT, draw_text, format_tooltip, scale_font
from gui.theme.theme import get_theme
from gui.widgets.panel import Panel
from gui.widgets.thumbnails import get_thumbnail

_HEAT_MAP_OPACITY = 0.68
_LAYER_FIELDS: ChangedFields = {
    ModelState.annotation,
    ModelState.fused_overlay,
    ModelState.error_overlay,
    AppState.compared_names,
    ModelState.level_overlays,
    AppState.search_results,
    AppState.dataset,
    AppState.segment_selection,
    AppState.ground_truth_overlay,
    ModelState.colors,
}


class PhotoView(Panel):
    pressed = Signal()
    enlarge_toggled = Signal()

    is_enlargeable = True
    layer_fields = frozenset(_LAYER_FIELDS)  # A change to any of these rebuilds the layer.
    watched_fields: ClassVar[tuple[Field[Any], ...]] = (
        *_LAYER_FIELDS,
        AppState.photo_index,
        AppState.image,
        AppState.detail_image,
        AppState.viewport,
        AppState.enlarged_view,
        AppState.overlay,
        AppState.hover_path,
    )

    def __init__(self, session: Session, source: LayerSource, tools: ToolDispatcher) -> None:
        super().__init__(session, source.model)
        self.source, self._tools = source, tools
        self.layer = Layer("")
        self.label_boxes: list[painting.LabelBox] = []
        self._cache: dict[str, tuple[object, Any]] = {}
        self._is_button_pressed = False
        self.setMouseTracking(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    @property
    def title_height(self) -> int:
        return self.fontMetrics().height() + 6

    @property
    def view_transform(self) -> ViewTransform:
        photo = self.state.photo
        photo_size = QSizeF(photo.width, photo.height) if photo else QSizeF(3, 2)
        view_rect = QRectF(self.rect()).adjusted(0, self.title_height, 0, 0)
        return ViewTransform(view_rect, photo_size, self.state.viewport)

    @property
    def title_rect(self) -> QRectF:
        """The strip above the visible part of the photo, in view pixels."""
        visible_rect = self.view_transform.visible_rect
        left, width = (
            (visible_rect.left(), visible_rect.width()) if visible_rect.width() >= 160 else (0, self.width())
        )
        return QRectF(left, visible_rect.top() - self.title_height, width, self.title_height - 2)

    @property
    def enlarge_button_rect(self) -> QRectF:
        rect = self.title_rect
        return rect.adjusted(rect.width() - rect.height() * self.is_enlargeable, 0, 0, 0)

    @property
    def context(self) -> ViewContext:
        return ViewContext(self.view_transform, self.source, self.layer)

    def refresh_view(self, changed: ChangedFields) -> None:
        layer = self.source.build_layer() if changed & self.layer_fields else self.layer
        if layer != self.layer or changed - self.layer_fields:
            self.layer = layer
            self.setAccessibleName(f"{layer.title}: {', '.join(word for word, _ in layer.words.values())}")
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        state, context, pixel_ratio = self.state, self.context, self.devicePixelRatioF()
        transform = context.transform
        photo_rect, visible_rect = transform.photo_rect, transform.visible_rect
        geometry_key = (photo_rect, visible_rect, pixel_ratio)
        self.source.set_display_size(self.session, max(photo_rect.width(), photo_rect.height()) * pixel_ratio)
        image = state.image or (state.photo and get_thumbnail(self.session, state.photo))
        if state.image and photo_rect.width() * pixel_ratio > state.image.width():
            self.session.view.request_full_resolution()
            image = state.detail_image or image
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(get_theme().stage))
            self._draw_title(painter)
            if not isinstance(image, QImage):
                painter.fillRect(visible_rect, QColor(get_theme().hover))
                return
            is_grayscale = bool(self.layer.heat_map) and state.overlay.is_visible
            key = (image.cacheKey(), geometry_key, is_grayscale)
            pixmap = self._get_or_compute("photo", key, lambda: self._render_photo(image, is_grayscale))
            painter.drawPixmap(visible_rect.topLeft(), pixmap)
            painter.setClipRect(visible_rect)
            painter.setRenderHints(QPainter.RenderHint.Antialiasing)
            self.label_boxes = []
            if state.overlay.is_visible:
                self._draw_layer(painter, transform, geometry_key)
            self._tools.active_tool.paint_overlay(painter, context)

    def _draw_title(self, painter: QPainter) -> None:
        rect, button_rect = self.title_rect, self.enlarge_button_rect
        icon_name = "enlarge" if self.state.enlarged_view is None else "restore"
        if self.is_enlargeable:
            draw_icon(painter, icon_name, button_rect.adjusted(4, 2, 0, -2), get_theme().muted)
        rect.setRight(button_rect.left())
        painter.setFont(scale_font(self.font(), 0.92))
        title_width = rect.width() - painter.fontMetrics().horizontalAdvance(self.layer.subtitle) - 8
        if title_width > 60:
            draw_text(painter, rect, self.layer.subtitle, get_theme().muted, ALIGN_RIGHT)
            if self.layer.heat_map:
                color_bar_rect = QRectF(rect.left() + title_width - 56, rect.center().y() - 4, 56, 8)
                painter.drawImage(color_bar_rect, painting.render_heat_map(bytes(range(256)), 256))
                zero_label_rect = rect.adjusted(0, 0, color_bar_rect.left() - rect.right() - 5, 0)
                draw_text(painter, zero_label_rect, "0", get_theme().muted, ALIGN_RIGHT)
                title_width -= 74
            rect.setWidth(title_width)
        painter.setFont(scale_font(self.font(), bold=True))
        draw_text(painter, rect, self.layer.title, get_theme().text)

    def _draw_layer(self, painter: QPainter, transform: ViewTransform, geometry_key: object) -> None:
        state, layer, label_map, to_pixels = self.state, self.layer, self.layer.overlay, transform.to_pixels
        if layer.heat_map:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.setOpacity(_HEAT_MAP_OPACITY)
            painter.drawImage(
                transform.photo_rect, painting.render_heat_map(layer.heat_map, layer.heat_map_width)
            )
            painter.setOpacity(1)
        if label_map:
            paths = self._get_or_compute(
                "paths",
                (label_map, geometry_key),
                lambda: {label: to_pixels.map(path) for label, path in label_map.paths.items()},
            )
            if layer.is_filled and not state.overlay.outlines_only:
                painting.draw_fills(painter, paths, layer.words, state.overlay.opacity)
            painting.draw_outlines(painter, paths.values())
            if layer.selected_value is not None:
                selection = self._get_or_compute(
                    "selection",
                    (label_map, layer.selected_value, geometry_key),
                    lambda: self._render_selection(paths[layer.selected_value]),
                )
                painter.drawPixmap(transform.visible_rect.topLeft(), selection)
        if state.hover_path is not None:
            path = to_pixels.map(state.hover_path)
            painter.fillPath(path, QColor(255, 255, 255, 70))
            painter.strokePath(path, QPen(QColor("white"), 1.8))
        self._draw_labels(painter, transform, geometry_key)

    def _draw_labels(self, painter: QPainter, transform: ViewTransform, geometry_key: object) -> None:
        layer, label_map, to_pixels = self.layer, self.layer.overlay, transform.to_pixels
        if label_map and self.state.overlay.shows_labels:
            font = self._get_label_font(transform.visible_rect)
            self.label_boxes = self._get_or_compute(
                "labels",
                (label_map, layer.words, geometry_key),
                lambda: painting.lay_out_labels(
                    label_map, layer.words, to_pixels, transform.visible_rect, QFontMetricsF(font)
                ),
            )
            painter.setFont(font)
            painting.draw_labels(painter, self.label_boxes)

    def _get_label_font(self, visible_rect: QRectF) -> QFont:
        mean_side_length = (visible_rect.width() * visible_rect.height()) ** 0.5
        return scale_font(self.font(), min(max(mean_side_length / 330, 0.85), 1.15))

    def _get_or_compute(self, name: str, key: object, compute: Callable[[], Any]) -> Any:
        """Cache one value for each `name`, until its `key` changes."""
        if name not in self._cache or self._cache[name][0] != key:
            self._cache[name] = key, compute()
        return self._cache[name][1]

    def _render_pixmap(self, draw: Callable[[QPainter], None], background: QColor) -> QPixmap:
        """Render the visible part of the photo. `draw` paints in view pixels."""
        visible_rect, pixel_ratio = self.view_transform.visible_rect, self.devicePixelRatioF()
        pixmap = QPixmap((visible_rect.size() * pixel_ratio).toSize().expandedTo(QSize(1, 1)))
        pixmap.setDevicePixelRatio(pixel_ratio)
        pixmap.fill(background)
        with QPainter(pixmap) as painter:
            painter.setRenderHints(
                QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
            )
            painter.translate(-visible_rect.topLeft())
            draw(painter)
        return pixmap

    def _render_photo(self, image: QImage, is_grayscale: bool) -> QPixmap:
        transform = self.view_transform
        to_image = transform.to_normalized * QTransform.fromScale(image.width(), image.height())
        crop_rect = to_image.mapRect(transform.visible_rect).toAlignedRect().adjusted(-1, -1, 1, 1)
        crop_rect &= image.rect()
        target_rect = to_image.inverted()[0].mapRect(QRectF(crop_rect))
        image = image if crop_rect == image.rect() else image.copy(crop_rect)
        target_size = (target_rect.size() * self.devicePixelRatioF()).toSize()
        # QPainter's bilinear sampling aliases when it shrinks an image by much.
        if 1.5 * target_size.width() < image.width():
            image = image.scaled(target_size, mode=Qt.TransformationMode.SmoothTransformation)
        if is_grayscale:
            image = image.convertToFormat(QImage.Format.Format_Grayscale8)
        return self._render_pixmap(
            lambda painter: painter.drawImage(target_rect, image), QColor(get_theme().stage)
        )

    def _render_selection(self, path: QPainterPath) -> QPixmap:
        photo_rect = self.view_transform.photo_rect
        return self._render_pixmap(
            lambda painter: painting.draw_emphasis(painter, path, photo_rect), QColor(0, 0, 0, 0)
        )

    def _convert_event(self, event: QSinglePointEvent) -> PointerEvent:
        context = self.context
        return PointerEvent(
            context,
            position=context.transform.to_normalized.map(event.position()),
            pixel_position=event.position(),
            global_position=event.globalPosition().toPoint(),
            button=event.button(),
            modifiers=event.modifiers(),
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.pressed.emit()
        self._is_button_pressed = self.enlarge_button_rect.contains(event.position())
        if not self.title_rect.contains(event.position()):
            self._tools.dispatch_press(self._convert_event(event))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._tools.dispatch_move(self._convert_event(event))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._tools.dispatch_release(self._convert_event(event))
        was_button_pressed, self._is_button_pressed = self._is_button_pressed, False
        if was_button_pressed and self.enlarge_button_rect.contains(event.position()):
            self.enlarge_toggled.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if not self.title_rect.contains(event.position()):
            self._tools.dispatch_double_click(self._convert_event(event))
        elif not self.enlarge_button_rect.contains(event.position()):
            self.enlarge_toggled.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._tools.dispatch_wheel(self._convert_event(event), event.angleDelta().y() / 120)

    def leaveEvent(self, event: QEvent) -> None:
        self._tools.dispatch_leave()

    def event(self, event: QEvent) -> bool:
        if not (isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip):
            return super().event(event)
        transform, label_map, position = self.view_transform, self.layer.overlay, QPointF(event.pos())
        description = ""
        if self.enlarge_button_rect.contains(position):
            description = (
                "Enlarge this panel (Z)" if self.state.enlarged_view is None else "Show all panels (Z)"
            )
        elif label_map and transform.visible_rect.contains(position):
            description = self.source.describe_value(
                label_map.get_value_at(transform.to_normalized.map(position))
            )
        QToolTip.showText(event.globalPos(), format_tooltip(description or self.source.explanation), self)
        return True
