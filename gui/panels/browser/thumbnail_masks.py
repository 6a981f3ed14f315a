"""Label map overlays for the browser's thumbnails, rendered in the background when first painted."""

from collections.abc import Hashable, Mapping
from functools import partial

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtGui import QImage

from engine.analysis.map_previews import render_map_preview
from engine.analysis.study import Study
from engine.types.dataset import Photo
from engine.visualization.colors import get_word_colors
from gui.controllers.session import Session
from gui.rendering.map_images import compute_fitted_size, draw_label_map
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.widgets.thumbnails import get_device_size
from gui.workers.async_cache import AsyncCache

_MAX_CACHED_COUNT = 400
_OPACITY = 0.55  # Higher than on the canvas, because a thumbnail has no labels.
# Any edit may change all drafts. They are rendered again only after this pause, not during the editing.
_DRAFT_DEBOUNCE_MILLISECONDS = 1500


class ThumbnailMasks(QObject):
    changed = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._state, self._model = session.state, session.state.main_model
        self._cache = AsyncCache(_MAX_CACHED_COUNT, session)  # The session closes its child caches.
        self._cache.loaded.connect(lambda _: self.changed.emit())
        self._draft_revision = self._color_revision = 0
        self._displayed_keys: dict[str, Hashable] = {}  # By photo name.
        self._opened_digests: set[str] = set()  # Opening a photo analyzes it, which gives it a draft.
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DRAFT_DEBOUNCE_MILLISECONDS)
        self._debounce_timer.timeout.connect(self._invalidate_drafts)
        self._model.changed.connect(self._on_state_changed)

    def get_image(self, photo: Photo) -> QImage | None:
        """Get or request the transparent overlay of `photo`. An outdated one is returned while it loads."""
        model = self._model
        key: Hashable = (photo.digest, photo.edits.content_key, self._color_revision)
        if not photo.edits.is_finished:
            was_opened = photo.digest in self._opened_digests
            key = (key, photo.keywords, photo.rejected, self._draft_revision, was_opened)
        if self._cache.get_item(key) is None:
            task = partial(
                _render_overlay,
                model.study,
                model.debounced_threshold,
                photo,
                model.colors,
                get_device_size(),
            )
            self._cache.request_item(key, task)
        else:
            self._displayed_keys[photo.name] = key
        image = self._cache.get_item(self._displayed_keys.get(photo.name))
        return image if isinstance(image, QImage) else None

    def _on_state_changed(self, changed: ChangedFields) -> None:
        is_enabled = self._state.overlay.thumbnail_masks
        if AppState.source in changed or (AppState.overlay in changed and not is_enabled):
            self._cache.clear_items()
            self._displayed_keys.clear()
        if not is_enabled:
            return
        if ModelState.colors in changed:
            self._color_revision += 1
        if changed & {ModelState.space, ModelState.debounced_threshold, ModelState.colors}:
            self._invalidate_drafts()
        elif changed & {ModelState.study, ModelState.dataset_predictions}:
            self._debounce_timer.start()
        if ModelState.prediction in changed and self._model.prediction:
            self._opened_digests.add(self._model.prediction.photo.digest)
            self.changed.emit()

    def _invalidate_drafts(self) -> None:
        self._debounce_timer.stop()
        self._draft_revision += 1
        self._opened_digests.clear()
        self._cache.request_items({})
        self.changed.emit()


def _render_overlay(
    study: Study | None, threshold: float, photo: Photo, colors: Mapping[str, str], longer_side: int
) -> QImage:
    size = compute_fitted_size(photo, (longer_side, longer_side))
    labels, words = render_map_preview(study, threshold, photo, size)
    image = QImage(*size, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(Qt.GlobalColor.transparent)
    all_colors = get_word_colors(study.space.word_usage if study else None, words) | dict(colors)
    draw_label_map(image, labels, words, all_colors, _OPACITY)
    return image
