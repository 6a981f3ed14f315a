"""Keeping the mask editor's instance map in step with the photo's edits, its draft and the viewport."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from engine.inference.annotation import Annotation
from engine.inference.photo_prediction import PhotoPrediction
from engine.types.dataset import Photo
from gui.rendering.instance_map import InstanceMap, PendingMask, ScreenGrid
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.workers.worker import Worker


class _MapInputs(NamedTuple):
    prediction: PhotoPrediction | None
    photo: Photo
    threshold: float
    countable_words: Mapping[str, bool]


class InstanceMapController(QObject):
    """Owns `AppState.instance_map` and `AppState.pending_masks`.

    A pending mask is removed in the same batch that shows a map which includes it, so it never flickers.
    """

    map_caught_up = Signal()  # Inside the batch that shows a map with all stored edits.

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self._state, self._model = state, state.main_model
        # Kept while the photo and the space stay, so that no edit moves the draft under the user's hand.
        self._prediction: PhotoPrediction | None = None
        self._is_prediction_outdated = False
        self.grid: ScreenGrid | None = None
        self._shown_inputs: _MapInputs | None = None
        self._running_inputs: _MapInputs | None = None
        self._stored_masks: set[PendingMask] = set()
        self._running_masks: set[PendingMask] = set()  # Those that the running task's map includes.
        self._worker = Worker(self)
        self._worker.returned.connect(self._on_map_built)
        self._worker.errored.connect(self._on_map_failed)
        self._worker.finished.connect(self._request_map)
        self._model.changed.connect(self._on_state_changed)

    @property
    def is_busy(self) -> bool:
        return self._worker.is_running

    def set_grid(self, grid: ScreenGrid) -> None:
        """Request exact samples for the pixels that the editor's view shows."""
        if grid != self.grid:
            self.grid = grid
            self._request_map()

    def add_pending_mask(self, pending_mask: PendingMask) -> None:
        with batch_updates(self._state):
            self._state.pending_masks = (*self._state.pending_masks, pending_mask)

    def remove_pending_masks(self, pending_masks: set[PendingMask]) -> None:
        state = self._state
        self._stored_masks -= pending_masks
        if pending_masks:
            with batch_updates(state):
                state.pending_masks = tuple(mask for mask in state.pending_masks if mask not in pending_masks)

    def mark_stored(self, pending_masks: Sequence[PendingMask]) -> None:
        """Remove `pending_masks` as soon as a map of the photo's present edits is shown."""
        self._stored_masks.update(pending_masks)
        inputs = self._get_inputs()
        if inputs and inputs == self._running_inputs:
            self._running_masks.update(pending_masks)
        elif not self._state.tool or (inputs and inputs == self._shown_inputs):
            self.remove_pending_masks(set(pending_masks))

    def close(self) -> None:
        self._model.changed.disconnect(self._on_state_changed)
        self._worker.finished.disconnect(self._request_map)
        self._worker.close()

    def _on_state_changed(self, changed: ChangedFields) -> None:
        state = self._state
        is_new_photo = changed & {AppState.photo_index, AppState.source}
        if is_new_photo or (AppState.tool in changed and not state.tool):
            self._worker.cancel_task()
            self._prediction = self._shown_inputs = self._running_inputs = None
            self._stored_masks.clear()
            if state.instance_map or state.pending_masks:
                with batch_updates(state):
                    state.reset_fields(AppState.instance_map, AppState.pending_masks)
        # A new space's prediction may come in a later batch, and the old one may show until then.
        self._is_prediction_outdated |= ModelState.space in changed
        if self._is_prediction_outdated and ModelState.prediction in changed:
            self._prediction, self._is_prediction_outdated = None, False
        if is_new_photo or changed & {
            AppState.tool,
            AppState.dataset,
            ModelState.space,
            ModelState.prediction,
            ModelState.threshold,
            ModelState.error_message,
        }:
            self._request_map()

    def _get_inputs(self) -> _MapInputs | None:
        """Return what the map depends on, or None if there is no editor or its draft is still to come."""
        state, model, photo = self._state, self._model, self._state.photo
        if not (state.tool and photo and state.dataset):
            return None
        self._prediction = self._prediction or model.prediction
        if self._prediction and model.prediction:
            # A refined draft stays refined while a later prediction of the photo awaits its refinement.
            refiner = state.refiner if self._prediction.refiner or model.prediction.refiner else None
            if refiner != self._prediction.refiner:
                self._prediction = self._prediction.with_refiner(refiner)
        if not self._prediction and model.space and not (model.error_message or photo.edits.is_finished):
            return None
        return _MapInputs(self._prediction, photo, model.threshold, state.dataset.countable_words)

    def _request_map(self) -> None:
        if self._worker.is_running or not (inputs := self._get_inputs()):
            return
        shown_map = self._state.instance_map
        if inputs != self._shown_inputs:
            task = partial(_build_instance_map, inputs, self.grid)
        elif shown_map and shown_map.detail_grid != self.grid:
            task = partial(shown_map.with_detail, self.grid)
        else:
            return
        self._running_inputs, self._running_masks = inputs, set(self._stored_masks)
        self._worker.start_task(task)

    def _on_map_built(self, instance_map: InstanceMap) -> None:
        self._shown_inputs, self._running_inputs = self._running_inputs, None
        with batch_updates(self._state):
            self._state.instance_map = instance_map
            self.remove_pending_masks(self._running_masks)
            if self._shown_inputs == self._get_inputs():
                self.map_caught_up.emit()

    def _on_map_failed(self, error: Exception) -> None:
        self._shown_inputs, self._running_inputs = self._running_inputs, None
        with batch_updates(self._state):
            self._state.instance_map = None
        self._state.failed.emit(error)


def _build_instance_map(inputs: _MapInputs, grid: ScreenGrid | None) -> InstanceMap:
    if prediction := inputs.prediction:
        # The first call caches the draft in `prediction`; the copy shares it unless the keywords changed.
        prediction.annotate(inputs.threshold, known_words=True)
        annotation = prediction.with_photo(inputs.photo).annotate(inputs.threshold, known_words=True)
    else:
        annotation = Annotation.from_photo(inputs.photo)
    annotation = replace(annotation, countable_words=inputs.countable_words)
    return InstanceMap.from_annotation(annotation).with_detail(grid)
