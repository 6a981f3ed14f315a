"""Prediction of the current photo with one space: levels first, then the fused map, then its refinement."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QTimer

from engine.analysis.study import Study
from engine.inference.photo_prediction import PhotoPrediction
from engine.inference.refiner import Refiner
from engine.types.dataset import Photo
from engine.utils.errors import PhotoError, RegionlensError, WeightsError
from gui.controllers.browser import get_prefetch_photos
from gui.controllers.downloads import confirm_download
from gui.controllers.notices import NoticeController
from gui.rendering.overlays import FusedOverlay, LabelMapOverlay
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.workers import tasks
from gui.workers.async_cache import AsyncCache

_MISSING_WEIGHTS_MESSAGE = "Labels for this photo need the network’s weights."
_MAP_SIZES = (512, 1024, 2048)  # Longer edge of the fused map, in pixels. The smallest sufficient is used.
_MAX_UPSCALE_FACTOR = 1.5  # Contour smoothing hides upscaling by up to this factor.
_MAP_THROTTLE_MILLISECONDS = 50  # While the slider is dragged.


class _MapKey(NamedTuple):
    prediction: PhotoPrediction
    threshold: float
    size: tuple[int, int] | None


class PredictionController:
    def __init__(self, state: AppState, model: ModelState, notices: NoticeController) -> None:
        self._state, self._model, self._notices = state, model, notices
        self._has_fetched_weights = False
        self._map_size, self._map_request_time = _MAP_SIZES[0], 0.0
        # Separate caches, so that the map never queues behind the analysis of a prefetched photo.
        self._prediction_cache, self._map_cache = AsyncCache(12, model), AsyncCache(6, model)
        self._prediction_cache.loaded.connect(lambda _: self._update_prediction())
        self._map_cache.loaded.connect(self._on_map_loaded)
        self._refinement_cache = AsyncCache(12, model)  # Refined predictions, by unrefined prediction.
        self._refinement_cache.loaded.connect(self._on_refinement_loaded)
        self._has_reported_refinement_error = False
        self._map_timer = QTimer(model, singleShot=True)
        self._map_timer.timeout.connect(self._request_results)
        model.changed.connect(self._on_state_changed)

    @property
    def is_map_current(self) -> bool:
        """Whether the displayed fused map reflects the current threshold and edits."""
        key = None if self._state.photo_index is None else self._get_map_key(self._state.photo_index)
        return bool(
            key and self._model.fused_overlay and self._model.fused_overlay is self._map_cache.get_item(key)
        )

    def request_map(self, display_size: float) -> None:
        """Choose the fused map's resolution for a view whose longer edge is `display_size` pixels."""
        map_size = next(
            (size for size in _MAP_SIZES if size * _MAX_UPSCALE_FACTOR >= display_size), _MAP_SIZES[-1]
        )
        if map_size != self._map_size:
            self._map_size = map_size
            self._map_timer.start(0)

    def _on_state_changed(self, changed: ChangedFields) -> None:
        if changed & {ModelState.study, AppState.refiner}:
            self._refinement_cache.clear_items()
            self._prediction_cache.clear_items()
            self._map_cache.clear_items()
        if ModelState.space in changed:
            self._has_fetched_weights = False
        if AppState.refiner in changed:
            self._has_reported_refinement_error = False
        if changed & {
            AppState.refiner,
            AppState.photo_index,
            ModelState.study,
            AppState.dataset,
            AppState.external_photos,
        }:
            self._update_prediction()
        elif AppState.pending_masks in changed and not self._state.pending_masks:
            self._request_results()
        elif changed & {
            ModelState.threshold,
            AppState.overlay,
            AppState.tool,
            AppState.segment_selection,
        }:
            # Defer until this update is painted, because a busy worker thread slows painting.
            elapsed_milliseconds = 1000 * (time.monotonic() - self._map_request_time)
            is_due = elapsed_milliseconds > _MAP_THROTTLE_MILLISECONDS and not self._map_cache.is_busy
            self._map_timer.start(0 if is_due else _MAP_THROTTLE_MILLISECONDS)

    def _get_result(self, index: int | None) -> Any:
        """Return photo `index`'s prediction, refined if that is ready, and overlays; an error; or None."""
        result = self._prediction_cache.get_item(index)
        if isinstance(result, tuple):
            refined = self._refinement_cache.get_item(result[0])
            return (refined, result[1]) if isinstance(refined, PhotoPrediction) else result
        return result

    def _on_refinement_loaded(self, prediction: PhotoPrediction) -> None:
        error = self._refinement_cache.get_item(prediction)
        # The draft stays. The view reports an unreadable photo.
        is_reportable = isinstance(error, Exception) and not isinstance(error, PhotoError)
        if is_reportable and not self._has_reported_refinement_error:
            self._has_reported_refinement_error = True
            self._state.status_message.emit(f"The outlines could not be refined: {error}")
        self._update_prediction()

    def _request_refinements(self, indices: Sequence[int]) -> None:
        state, requests = self._state, {}
        if state.refiner and (state.shows_fused or state.tool or state.overlay.errors):
            for result in map(self._prediction_cache.get_item, indices):
                if isinstance(result, tuple) and result[0].probability_map and not result[0].refiner:
                    requests[result[0]] = partial(_refine_prediction, result[0], state.refiner)
        self._refinement_cache.request_items(requests)

    def _update_prediction(self) -> None:
        state = self._state
        model = self._model
        result = self._get_result(self._state.photo_index)
        if isinstance(result, Exception):
            if not model.error_message:
                self._report_error(result)
        elif result and result[0] is not model.prediction:
            with batch_updates(state):
                model.prediction, model.level_overlays = result
                model.annotation, model.error_message = result[0].annotate(model.threshold), ""
        self._request_results()

    def _request_results(self) -> None:
        """Request the current photo's results, and only then prefetch, because threads compete for CPU."""
        model, photos = self._model, get_prefetch_photos(self._state)
        if not (model.study and photos):
            return
        if self._state.pending_masks and model.prediction:  # Leave the CPU to the stroke and its map.
            return
        if self._state.tool:  # The next edit would invalidate prefetched predictions.
            photos = photos[:2]
        is_ready = self._prediction_cache.get_item(photos[0][0]) is not None
        if key := self._get_map_key(photos[0][0]):
            is_ready = self._map_cache.get_item(key) is not None
            if is_ready:
                self._show_map(key)
                key = (
                    self._get_map_key(photos[1][0])
                    if photos[1:] and model.debounced_threshold == model.threshold
                    else None
                )
            else:
                self._map_request_time = time.monotonic()
        self._map_cache.request_items(
            {key: partial(_build_fused_overlay, key, model.fused_overlay)} if key else {}
        )
        self._request_refinements([index for index, _ in photos[: 2 if is_ready else 1]])
        predict = partial(
            _predict_with_overlays,
            model.study,
            self._state.refiner,
            self._has_fetched_weights,
            model.level_overlays,
        )
        self._prediction_cache.request_items(
            {index: partial(predict, photo) for index, photo in photos[: None if is_ready else 1]}
        )

    def _get_map_key(self, index: int) -> _MapKey | None:
        """Return the map's cache key, or None if photo `index` has no prediction or no view shows the map."""
        result, model = self._get_result(index), self._model
        if not isinstance(result, tuple) or (model is self._state.main_model and not self._state.shows_fused):
            return None
        if not (result[0].probability_map or result[0].photo.edits):  # No more detail than the segments.
            return _MapKey(result[0], model.threshold, None)
        photo = result[0].photo
        scale = min(1, self._map_size / max(photo.width, photo.height))
        size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
        return _MapKey(result[0], model.threshold, size)

    def _on_map_loaded(self, key: _MapKey) -> None:
        # During a drag the threshold has changed again, but this map is newer than the displayed one.
        if key.prediction is self._model.prediction:
            self._show_map(key)
        if not self._map_timer.isActive():
            self._request_results()

    def _show_map(self, key: _MapKey) -> None:
        overlay = self._map_cache.get_item(key)
        if not isinstance(overlay, Exception):
            with batch_updates(self._state):
                self._model.fused_overlay = overlay
        elif not self._model.error_message:
            self._report_error(overlay)

    def _report_error(self, error: Exception) -> None:
        needs_weights = isinstance(error, tasks.NetworkNotReady | WeightsError)
        with batch_updates(self._state):
            self._model.error_message = _MISSING_WEIGHTS_MESSAGE if needs_weights else str(error)
        if isinstance(error, tasks.NetworkNotReady):
            self._fetch_weights()
        elif needs_weights or not isinstance(error, RegionlensError):
            self._notices.report_error(error)

    def _fetch_weights(self) -> None:
        state, model = self._state, self._model

        def on_finished(_: None) -> None:
            self._has_fetched_weights = True
            with batch_updates(state):
                model.study = model.study and model.study.with_weights(state.options.weights)

        def start_download() -> None:
            if model.study and "weights" not in model.jobs.running:
                task = model.study.extractor.prepare_networks
                model.jobs.start_job(
                    "weights", "Fetching the weights", task, on_finished, self._notices.report_error
                )

        if state.photo:
            confirm_download(
                state,
                self._notices,
                model.displayed_method,
                ([state.photo], ()),
                "Labelling this photo",
                start_download,
            )


def _predict_with_overlays(
    study: Study,
    refiner: Refiner | None,
    has_fetched_weights: bool,
    previous_overlays: Mapping[int, LabelMapOverlay],
    photo: Photo,
) -> tuple[PhotoPrediction, dict[int, LabelMapOverlay]]:
    # Without a disk cache, the readiness check cannot see what the download job prepared. Skip the check
    # after a download, or the download would repeat forever.
    prediction = study.place(photo) if has_fetched_weights else tasks.predict_photo(study, photo)
    if refiner and prediction.probability_map:
        refined = prediction.with_refiner(refiner)
        # Showing the unrefined draft first would make the outlines flicker after each edit.
        if refined.probability_map and refined.probability_map.has_cached_refinement:
            prediction = _refine_prediction(refined, refiner)
    prediction.annotate(study.space.threshold)  # Warm-up: the first call is slow with edits.
    overlays = {}
    for level in prediction.regions.levels:
        labels, previous = prediction.regions.segment_map(level), previous_overlays.get(level)
        # An edit does not change the segments, so their overlay can be reused.
        overlays[level] = (
            previous if previous and np.array_equal(previous.labels, labels) else LabelMapOverlay(labels)
        )
    return prediction, overlays


def _refine_prediction(prediction: PhotoPrediction, refiner: Refiner) -> PhotoPrediction:
    """Return a copy whose refined map is computed, so that reading it never blocks the GUI thread."""
    refined = prediction.with_refiner(refiner)
    if refined.probability_map:
        refined.probability_map.compute_refined_map()
    return refined


def _build_fused_overlay(key: _MapKey, previous_overlay: FusedOverlay | None) -> FusedOverlay:
    annotation = key.prediction.annotate(key.threshold)
    labels = annotation.render_preview(key.size)
    if (
        previous_overlay
        and previous_overlay.vocabulary == annotation.vocabulary
        and np.array_equal(previous_overlay.labels, labels)
    ):
        return previous_overlay
    return FusedOverlay(labels, annotation.vocabulary)
