"""Image loading for the current photo, and the overlay, viewport and color options."""

from functools import partial
from typing import Any

from PySide6.QtGui import QPainterPath

from engine.utils.errors import RegionlensError
from engine.visualization.colors import choose_colour, get_word_colors
from gui.controllers.browser import get_prefetch_photos
from gui.rendering.overlays import build_ground_truth_overlay, load_qimage
from gui.rendering.viewport import Viewport
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.updates import batch_updates
from gui.state.values import OverlayOptions
from gui.workers.async_cache import AsyncCache

_MAX_IMAGE_SIZE = 2048  # Longer edge, in pixels.
_MAX_DETAIL_IMAGE_SIZE = 8192


class ViewController:
    def __init__(self, state: AppState) -> None:
        self._state = state
        self._image_cache, self._detail_cache = AsyncCache(16, state), AsyncCache(1, state)
        for cache in (self._image_cache, self._detail_cache):
            cache.loaded.connect(lambda _: self._update_images())
        state.main_model.changed.connect(self._on_state_changed)

    def set_overlay(self, overlay: OverlayOptions) -> None:
        with batch_updates(self._state):
            self._state.overlay = overlay

    def set_viewport(self, viewport: Viewport) -> None:
        with batch_updates(self._state):
            self._state.viewport = viewport

    def set_enlarged_view(self, view_key: int | str | None) -> None:
        with batch_updates(self._state):
            self._state.enlarged_view = view_key

    def set_hover_path(self, path: QPainterPath | None) -> None:
        with batch_updates(self._state):
            self._state.hover_path = path

    def request_full_resolution(self) -> None:
        """Load the current photo at a higher resolution if it exceeds `_MAX_IMAGE_SIZE`."""
        photo = self._state.photo
        if photo and max(photo.width, photo.height) > _MAX_IMAGE_SIZE:
            self._detail_cache.request_items(
                {(photo.path, photo.digest): partial(load_qimage, photo, _MAX_DETAIL_IMAGE_SIZE)}
            )

    def _on_state_changed(self, changed: ChangedFields) -> None:
        if changed & {AppState.source, AppState.external_photos, AppState.ground_truth}:
            self._image_cache.clear_items()
        if changed & {AppState.photo_index, AppState.dataset, AppState.external_photos, AppState.image}:
            self._request_images()
            self._update_images()

    def _request_images(self) -> None:
        state = self._state
        loaders: dict[object, Any] = {}
        for index, photo in get_prefetch_photos(state):
            loaders[photo.path, photo.digest] = partial(load_qimage, photo, _MAX_IMAGE_SIZE)
            if state.ground_truth and not state.is_external(index):
                loaders[photo.path] = partial(build_ground_truth_overlay, state.ground_truth, photo)
        self._image_cache.request_items(loaders)

    def _update_images(self) -> None:
        state, photo = self._state, self._state.photo
        if not photo:
            return
        key = photo.path, photo.digest
        results = (
            self._image_cache.get_item(key),
            self._detail_cache.get_item(key),
            self._image_cache.get_item(photo.path),
        )
        error = next((result for result in results if isinstance(result, Exception)), None)
        if error and not state.photo_error and not isinstance(error, RegionlensError):
            state.failed.emit(error)
        image, detail_image, overlay = (
            None if isinstance(result, Exception) else result for result in results
        )
        with batch_updates(state):
            state.image, state.detail_image = image or state.image, detail_image or state.detail_image
            state.ground_truth_overlay = overlay or state.ground_truth_overlay
            state.photo_error = (state.photo_error or str(error)) if error else ""


def set_word_color(state: AppState, word: str, color: str | None) -> None:
    """Set and persist the color of `word` for all spaces. None restores the default."""
    try:
        choose_colour(word, color)
    except RegionlensError as error:
        state.failed.emit(error)
        return
    with batch_updates(state):
        for model in state.models:
            if not (model.space and model.study):
                continue
            # A color saved in the space would otherwise take precedence.
            if word in dict(model.space.saved_colors):
                model.space = model.space.with_colors({word: None})
                model.study = model.study.with_space(model.space)
            model.colors = get_word_colors(model.space.word_usage)
