"""The mask editor's view, which draws the photo's instances at its full resolution."""

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QImage, QPainter

from gui.canvas.layers import Layer, LayerSource
from gui.canvas.photo_view import PhotoView
from gui.canvas.view_transform import ViewTransform
from gui.rendering.instance_image import InstanceImage, InstanceStyle, render_preview
from gui.rendering.instance_map import ScreenGrid
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.theme.text import format_count

_LABELED_TOOLS = ("select", "points")  # With the others, labels would hide the pixels being drawn on.


class EditLayerSource(LayerSource):
    """The editor's instances. The title says which map they are."""

    def build_layer(self) -> Layer:
        instance_map = self.state.instance_map
        if not instance_map:
            return Layer("Preparing the map…")
        annotation, edits = instance_map.annotation, instance_map.annotation.photo.edits
        if edits.is_finished:
            title = "Finished"
        elif annotation.is_known_words:
            title = "Keywords’ map"
        else:
            title = "Prediction" if self.model.prediction else "No draft"
        if edits and not edits.is_finished:
            title += ", edited"
        words = {
            index: (word, self.state.get_edit_color(word))
            for index, (_, word, *_) in enumerate(instance_map.instances)
            if index in instance_map.overlay.paths
        }
        subtitle = format_count(len(instance_map.visible_instances), "object")
        return Layer(title, subtitle, instance_map.overlay, words)


class EditView(PhotoView):
    is_enlargeable = False
    layer_fields = frozenset({*PhotoView.layer_fields, AppState.instance_map})
    watched_fields = (
        *PhotoView.watched_fields,
        AppState.instance_map,
        AppState.pending_masks,
        AppState.preview_mask,
        AppState.selected_instance_ids,
        AppState.hovered_instance_id,
        AppState.edit_word,
        AppState.brush_size,
        AppState.tool,
    )

    def refresh_view(self, changed: ChangedFields) -> None:
        super().refresh_view(changed)
        if AppState.preview_mask in changed and self.state.preview_mask:
            self.repaint()  # A deferred paint could wait behind the storing of this mask.

    def _draw_layer(self, painter: QPainter, transform: ViewTransform, geometry_key: object) -> None:
        state, pixel_ratio, origin = self.state, self.devicePixelRatioF(), transform.visible_rect.topLeft()
        size = (transform.visible_rect.size() * pixel_ratio).toSize()
        if size.isEmpty():
            return
        rect = transform.to_normalized.mapRect(transform.visible_rect)
        grid = ScreenGrid(rect.left(), rect.top(), rect.right(), rect.bottom(), size.width(), size.height())
        self.session.editing.maps.set_grid(grid)
        painter.drawImage(transform.visible_rect, self._render_instances(grid))
        if mask := state.preview_mask:
            color = state.get_edit_color(None if state.prompt_status.is_cutting else state.edit_word)
            offset, image = self._get_or_compute(
                "preview", (mask, grid, color), lambda: render_preview(mask, grid, color)
            )
            image_size = image.size().toSizeF() / pixel_ratio
            painter.drawImage(QRectF(origin + QPointF(offset) / pixel_ratio, image_size), image)
        if state.tool in _LABELED_TOOLS:
            self._draw_labels(painter, transform, geometry_key)

    def _render_instances(self, grid: ScreenGrid) -> QImage:
        state = self.state

        def get_image() -> InstanceImage:
            key = state.instance_map, grid
            image: InstanceImage = self._get_or_compute("instances", key, lambda: InstanceImage(*key))
            return image

        drawn_masks = get_image().pending_masks
        if drawn_masks != state.pending_masks[: len(drawn_masks)]:
            del self._cache["instances"]
        opacity = 0 if state.overlay.outlines_only else state.overlay.opacity
        style = InstanceStyle(opacity, state.selected_instance_ids, state.hovered_instance_id)
        return get_image().render_image(state.pending_masks, style, self.state.get_edit_color)
