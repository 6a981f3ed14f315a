"""The photo views, in the grid that makes them largest."""

from functools import partial
from math import ceil

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent

from gui.canvas.edit_view import EditLayerSource, EditView
from gui.canvas.layers import (
    ErrorLayerSource,
    FusedLayerSource,
    GroundTruthLayerSource,
    LayerSource,
    LevelLayerSource,
    create_comparison_sources,
)
from gui.canvas.photo_view import PhotoView
from gui.canvas.tools.dispatcher import ToolDispatcher
from gui.canvas.tools.tool import KeyEvent
from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.theme import get_theme
from gui.widgets.panel import Panel

_SPACING = 10
_EMPTY_CELL_PENALTY = 0.94  # A grid with empty cells must give clearly larger views to be chosen.


class ViewGrid(Panel):
    watched_fields = (
        ModelState.space,
        ModelState.segmentation_method,
        AppState.photo_index,
        AppState.source,
        AppState.overlay,
        AppState.enlarged_view,
        AppState.ground_truth,
        AppState.segment_selection,
        AppState.tool,
        AppState.comparison_model,
        AppState.compared_level,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.views: dict[int | str, PhotoView] = {}  # The visible views.
        self._view_cache: dict[int | str, PhotoView] = {}
        self._last_pressed_key: int | str | None = None
        self.tools = ToolDispatcher(session, self)
        self.tools.overlay_changed.connect(self._on_overlay_changed)
        self.tools.cursor_changed.connect(self._on_cursor_changed)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Photo panels")
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(300, 200)

    def zoom_by(self, factor: float) -> None:
        if view := next(iter(self.views.values()), None):
            transform = view.view_transform
            center = transform.to_normalized.map(transform.visible_rect.center())
            self.session.view.set_viewport(transform.compute_zoomed_viewport(factor, center))

    def toggle_enlarged_view(self, view_key: int | str | None = None) -> None:
        """Show all views if one is enlarged; otherwise enlarge the view with `view_key`.

        `view_key` defaults to the view under the pointer, else the last pressed, the fused or the last one.
        """
        if self.state.tool:
            return
        hovered_keys = (key for key, view in self.views.items() if view.underMouse())
        keys = (view_key, *hovered_keys, self._last_pressed_key, "fused", *reversed(self.views))
        view_key = next((key for key in keys if key in self.views), None)
        self.session.view.set_enlarged_view(view_key if self.state.enlarged_view is None else None)

    def offer_key(self, key: int, modifiers: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier) -> bool:
        """Offer the tools a key, such as one that a shortcut has taken. Return whether one consumed it."""
        view = next(iter(self.views.values()), None)
        return view is not None and self.tools.dispatch_key(KeyEvent(view.context, key, modifiers))

    def refresh_view(self, changed: ChangedFields) -> None:
        sources = self._create_sources()
        if (enlarged_key := self.state.enlarged_view) is not None and sources:
            # Another model or overlay option may lack the view with `enlarged_key`.
            key = next(key for key in (enlarged_key, "fused", *sources) if key in sources)
            sources = {key: sources[key]}
        for key in [key for key, view in self._view_cache.items() if view.model not in self.state.models]:
            self._view_cache[key].hide()
            self._view_cache.pop(key).deleteLater()
        for key, source in sources.items():
            if key not in self._view_cache:
                self._view_cache[key] = view = (EditView if key == "editor" else PhotoView)(
                    self.session, source, self.tools
                )
                view.setParent(self)
                view.pressed.connect(partial(self._on_view_pressed, key))
                view.enlarge_toggled.connect(partial(self.toggle_enlarged_view, key))
        self.views = {key: self._view_cache[key] for key in sources}
        self._lay_out_views()
        self._on_cursor_changed()
        for key, view in self._view_cache.items():
            view.setVisible(key in sources)

    def _create_sources(self) -> dict[int | str, LayerSource]:
        """Return the layer source of each view to show in the current state, by view key."""
        state, model = self.state, self.model
        if not state.photo:
            return {}
        if state.tool:
            return {"editor": EditLayerSource(state)}
        if state.comparison_model and model.space:
            return create_comparison_sources(state, state.comparison_model)
        sources: dict[int | str, LayerSource] = {"photo": LayerSource(state)}
        if model.space:
            sources = {level: LevelLayerSource(state, level) for level in model.space.method.levels}
            if state.shows_fused or (state.segment_selection and state.segment_selection.shows_heat_map):
                sources["fused"] = FusedLayerSource(state)
        elif model.segmentation_method:
            sources = {level: LevelLayerSource(state, level) for level in model.segmentation_method.levels}
        if state.ground_truth and state.overlay.truth:
            sources["truth"] = GroundTruthLayerSource(state)
        if state.ground_truth and state.overlay.errors and model.space:
            sources["errors"] = ErrorLayerSource(state)
        return sources

    def _on_view_pressed(self, view_key: int | str) -> None:
        self._last_pressed_key = view_key

    def _on_overlay_changed(self) -> None:
        for view in self.views.values():
            view.update()

    def _on_cursor_changed(self) -> None:
        for view in self.views.values():
            view.setCursor(self.tools.cursor)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out_views()

    def _lay_out_views(self) -> None:
        views, photo = list(self.views.values()), self.state.photo
        if not (views and photo):
            return
        # A panorama gets a taller view than itself, which zooming then fills.
        aspect_ratio = min(max(photo.width / photo.height, 0.45), 3.0)
        title_height = views[0].title_height
        bounds = QRectF(self.rect()).adjusted(_SPACING, 2, -_SPACING, -_SPACING)

        if self.state.tool or self.state.enlarged_view is not None:
            views[0].setGeometry(bounds.toRect())
            return

        def compute_view_width(column_count: int) -> float:
            row_count = ceil(len(views) / column_count)
            max_height = (bounds.height() - (row_count - 1) * _SPACING / 2) / row_count - title_height
            max_width = (bounds.width() - (column_count - 1) * _SPACING) / column_count
            return min(max_width, max_height * aspect_ratio)

        column_count = max(
            range(1, len(views) + 1),
            key=lambda count: compute_view_width(count) * _EMPTY_CELL_PENALTY ** (-len(views) % count),
        )
        width = max(int(compute_view_width(column_count)), 8)
        height = round(width / aspect_ratio) + title_height
        rows = [views[start : start + column_count] for start in range(0, len(views), column_count)]
        top = bounds.center().y() - (len(rows) * (height + _SPACING / 2) - _SPACING / 2) / 2
        for row_index, row in enumerate(rows):
            left = bounds.center().x() - (len(row) * (width + _SPACING) - _SPACING) / 2
            for column_index, view in enumerate(row):
                x, y = left + column_index * (width + _SPACING), top + row_index * (height + _SPACING / 2)
                view.setGeometry(round(x), round(y), width, height)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(event.rect(), QColor(get_theme().stage))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.session.evidence.select_segment(None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Step through the photos and the segments with the arrow keys that no tool consumes."""
        if not self.views:
            event.ignore()
            return
        key_event = KeyEvent(next(iter(self.views.values())).context, event.key(), event.modifiers())
        if self.tools.dispatch_key(key_event):
            return
        if self.state.tool and key_event.is_enter:
            self.session.editing.start_new_instance()
        elif (direction := key_event.arrow_direction) is None:
            event.ignore()
        elif direction.x():
            self.session.browser.move_by_rows(direction.x())
        elif self.state.tool:
            self.session.editing.select_next_instance(direction.y())
        else:
            self.session.evidence.select_next_segment(direction.y())
