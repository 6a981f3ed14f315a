"""The base class of the pyqtgraph views: cached rendering, zoom, pan and export."""

from collections.abc import Sequence

import pyqtgraph as pg
from PySide6.QtCore import QBuffer, QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QHelpEvent,
    QImage,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPixmap,
    QTransform,
    QWheelEvent,
)
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QGraphicsView, QMenu, QScrollArea, QToolTip, QWidget

from engine.export.destination import encode_csv
from gui.theme.text import format_tooltip
from gui.theme.theme import Theme, get_theme

_MAX_ZOOM = 50
_ZOOM_PER_WHEEL_STEP = 1.25
_PNG_SCALE = 3


class PlotView(pg.GraphicsView):
    """A `ViewBox` whose scene is rendered once into a pixmap, with a fast overlay painted on top.

    Painting a pyqtgraph scene takes several milliseconds, so whatever follows the slider or the pointer
    belongs in `_paint_overlay`. Call `invalidate_cache` after changing an item of the scene.
    Scene coordinates equal widget pixels.
    """

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, background=None)
        self.view_box = pg.ViewBox(enableMenu=False, enableMouse=False, defaultPadding=0)
        self.view_box.disableAutoRange()
        self.view_box.sigRangeChanged.connect(self.invalidate_cache)
        self.addItem(self.view_box)
        self._data_bounds = QRectF()
        self._pixmap: QPixmap | None = None
        # `plot_rect` and `data_to_pixels` at the last rendering, which are quicker for the overlay to read.
        self._rendered_rect, self._rendered_transform = QRectF(), QTransform()
        self._layout_key: object = None
        self._pan_position: QPointF | None = None
        # The parent widget takes the keys and the context menu, and the window takes drops.
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setAcceptDrops(False)
        self.viewport().setAcceptDrops(False)
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.NoViewportUpdate)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def _lay_out_items(self, colors: Theme) -> None:
        """Set the geometry and colors of the scene's items."""
        raise NotImplementedError

    def _paint_overlay(self, painter: QPainter) -> None:
        raise NotImplementedError

    def _get_csv_rows(self) -> Sequence[Sequence[object]]:
        """Return the plotted data, header first."""
        raise NotImplementedError

    def _on_pressed(self, position: QPointF) -> None:
        """Handle a press of the left button at the pixel `position`."""

    def _on_dragged(self, position: QPointF) -> None:
        """Handle a move to the pixel `position` with the left button held."""

    def _on_hovered(self, position: QPointF | None) -> str:
        """Return the tooltip for the pixel `position`, which is None when the pointer leaves."""
        return ""

    def _adjust_range(self) -> None:
        """Correct the visible range after a zoom or a pan."""

    def add_menu_actions(self, menu: QMenu) -> None:
        """Add the actions specific to this kind of plot to its context menu."""

    @property
    def plot_rect(self) -> QRectF:
        """The area inside the axes, in pixels."""
        self._update_layout()
        return self.view_box.geometry()

    @property
    def data_to_pixels(self) -> QTransform:
        origin = self.plot_rect.topLeft()
        return self.view_box.childTransform() * QTransform.fromTranslate(origin.x(), origin.y())

    def map_to_data(self, position: QPointF) -> QPointF:
        return self.data_to_pixels.inverted()[0].map(position)

    @property
    def is_zoomed(self) -> bool:
        return self.view_box.viewRect().width() < self._data_bounds.width() * (1 - 1e-6)

    def zoom_by(self, factor: float, center: QPointF | None = None) -> None:
        """Magnify by `factor` about `center`, in data coordinates; by default, the middle of the view."""
        factor = min(factor, _MAX_ZOOM * self.view_box.viewRect().width() / self._data_bounds.width())
        self.view_box.scaleBy((1 / factor, 1 / factor), center)
        self._adjust_range()

    def reset_zoom(self) -> None:
        self.view_box.setRange(self._data_bounds, padding=0)

    def _set_data_bounds(self, bounds: QRectF) -> None:
        """Limit zoom and pan to `bounds`. The zoom is reset if they changed."""
        if bounds != self._data_bounds:
            self._data_bounds = bounds
            self.view_box.setLimits(
                xMin=bounds.left(), xMax=bounds.right(), yMin=bounds.top(), yMax=bounds.bottom()
            )
            self.reset_zoom()

    def invalidate_cache(self) -> None:
        self._pixmap = None
        self.viewport().update()

    def _invalidate_layout(self) -> None:
        self._layout_key = None
        self.invalidate_cache()

    def _update_layout(self) -> None:
        key = self.size(), self.devicePixelRatioF(), get_theme()
        if key != self._layout_key:
            self._layout_key, self._pixmap = key, None
            self._lay_out_items(get_theme())

    def _render_scene(self, painter: QPainter) -> None:
        self._update_layout()
        self._rendered_rect, self._rendered_transform = self.plot_rect, self.data_to_pixels
        rect = QRectF(self.rect())
        painter.fillRect(rect, QColor(get_theme().panel))
        self.scene().prepareForPaint()
        self.scene().render(painter, rect, rect)

    def paintEvent(self, event: QPaintEvent) -> None:
        self._update_layout()
        if self._pixmap is None:
            pixmap = QPixmap(self.size() * self.devicePixelRatioF())
            pixmap.setDevicePixelRatio(self.devicePixelRatioF())
            with QPainter(pixmap) as painter:
                self._render_scene(painter)
            self._pixmap = pixmap
        with QPainter(self.viewport()) as painter:
            painter.drawPixmap(0, 0, self._pixmap)
            self._paint_overlay(painter)

    def encode_png(self) -> bytes:
        image, buffer = QImage(self.size() * _PNG_SCALE, QImage.Format.Format_RGB32), QBuffer()
        image.setDevicePixelRatio(_PNG_SCALE)
        self._render_to(image)
        image.save(buffer, "PNG")  # type: ignore[call-overload]
        return bytes(buffer.data().data())

    def encode_svg(self) -> bytes:
        # SVG Tiny, the default, has no clip paths, which a zoomed plot needs.
        generator, buffer = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11), QBuffer()
        generator.setOutputDevice(buffer)
        generator.setResolution(self.logicalDpiX())
        generator.setSize(self.size())
        generator.setViewBox(self.rect())
        self._render_to(generator)
        return bytes(buffer.data().data())

    def encode_csv(self) -> bytes:
        header, *rows = self._get_csv_rows()
        return encode_csv(header, rows)

    def _render_to(self, device: QImage | QSvgGenerator) -> None:
        self._on_hovered(None)
        with QPainter(device) as painter:
            self._render_scene(painter)
            self._paint_overlay(painter)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_left = event.button() == Qt.MouseButton.LeftButton
        has_shift = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        if event.button() == Qt.MouseButton.MiddleButton or (is_left and has_shift):
            self._pan_position = event.position()
        elif is_left:
            self._on_pressed(event.position())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pan_position is not None:
            offset = self.map_to_data(self._pan_position) - self.map_to_data(event.position())
            self._pan_position = event.position()
            self.view_box.translateBy(offset)
            self._adjust_range()
        elif event.buttons() & Qt.MouseButton.LeftButton:
            self._on_dragged(event.position())
        else:
            text = format_tooltip(self._on_hovered(event.position()))
            QToolTip.showText(event.globalPosition().toPoint(), text, self.viewport())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._pan_position = None

    def leaveEvent(self, event: QEvent) -> None:
        self._on_hovered(None)

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            # Inside the axes, the parent's help text must not replace the hovered values.
            event.setAccepted(self.plot_rect.contains(QPointF(event.pos())))
            return event.isAccepted()
        return super().viewportEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Zoom about the pointer. Inside an area that can scroll, the wheel scrolls unless Ctrl is held."""
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier or not self._has_scrollable_ancestor():
            factor = _ZOOM_PER_WHEEL_STEP ** (event.angleDelta().y() / 120)
            self.zoom_by(factor, self.map_to_data(event.position()))
        else:
            event.ignore()

    def _has_scrollable_ancestor(self) -> bool:
        ancestor = self.parentWidget()
        while ancestor and not isinstance(ancestor, QScrollArea):
            ancestor = ancestor.parentWidget()
        return bool(ancestor and ancestor.verticalScrollBar().maximum())
