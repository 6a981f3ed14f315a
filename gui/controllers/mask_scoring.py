"""Scoring of one space's label maps against the ground-truth masks and the finished photos."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QTimer

from engine.analysis.incremental_scoring import iterate_region_sweeps
from engine.analysis.region_sweep import RegionSweep
from engine.analysis.study import Study
from engine.types.dataset import Photo
from engine.utils.errors import Cancelled, WeightsError
from gui.rendering.overlays import ErrorOverlay, build_error_overlay
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.workers.async_cache import AsyncCache

DEBOUNCE_MILLISECONDS = 500  # Lets the current photo update first, and coalesces consecutive clicks.


def get_corrections(state: AppState) -> list[object]:
    """Return each corrected photo's name and edits, the only decisions that affect map scores."""
    photos = state.dataset.photos if state.dataset else ()
    return [(photo.name, photo.edits) for photo in photos if photo.edits]


def get_finished_maps(photos: Iterable[Photo]) -> list[object]:
    """Return the name and edits of each finished photo outside the test split."""
    return [
        (photo.name, photo.edits) for photo in photos if photo.edits.is_finished and photo.split != "test"
    ]


class MaskScoringController:
    def __init__(self, state: AppState, model: ModelState) -> None:
        self._state, self._model = state, model
        self._scored_inputs: object = None
        self._scored_maps: list[object] = []  # `get_finished_maps` at the last scoring.
        self._studies: dict[str, Study] = {}  # The study that produced each split's sweep.
        self._overlay_cache = AsyncCache(4, model)
        self._overlay_cache.loaded.connect(lambda _: self._update_error_overlay())
        model.watch_fields(
            self._update_error_overlay,
            ModelState.prediction,
            ModelState.debounced_threshold,
            AppState.overlay,
            AppState.ground_truth,
        )
        self._debounce_timer = QTimer(model, singleShot=True, interval=DEBOUNCE_MILLISECONDS)
        self._debounce_timer.timeout.connect(self._rescore_if_stale)
        if model is state.main_model:
            model.watch_fields(self._on_study_changed, ModelState.study, AppState.dataset, AppState.tool)

    def start_scoring(self) -> None:
        """Score the displayed split first, then the other split."""
        model = self._model
        if model.study and self._state.has_scorable_masks:
            self._scored_inputs = self._get_inputs(model.study)
            self._scored_maps = get_finished_maps(model.study.dataset.photos)
            previous_study = self._studies.get(model.split)
            baseline = (previous_study, model.region_sweeps.get(model.split)) if previous_study else None
            task = partial(iterate_region_sweeps, model.study, model.split, baseline)
            on_yielded = partial(self._set_region_sweep, model.study)
            model.jobs.start_job(
                "regions", "Scoring maps", task, lambda _: None, self._on_failed, on_yielded=on_yielded
            )

    def _get_inputs(self, study: Study) -> object:
        return study.space, get_corrections(self._state), bool(study.pinned_photos)

    def _on_study_changed(self) -> None:
        state, model = self._state, self._model
        finished_maps = get_finished_maps(state.dataset.photos if state.dataset else ())
        with batch_updates(state):
            state.has_finished_photos = bool(finished_maps)
            if not state.has_scorable_masks and self._scored_inputs:
                model.jobs.discard_jobs("regions")
                model.region_sweeps, self._scored_inputs, self._scored_maps = {}, None, []
        # In the editor, strokes on an unfinished photo must not compete with scoring for the CPU.
        is_deferred = state.tool and not state.ground_truth and finished_maps == self._scored_maps
        if state.has_scorable_masks and not (is_deferred and model.region_sweeps):
            self._debounce_timer.start()

    def _rescore_if_stale(self) -> None:
        model = self._model
        is_current = model.study and self._scored_inputs == self._get_inputs(model.study)
        if not (is_current and (model.region_sweeps or "regions" in model.jobs.running)):
            self.start_scoring()

    def _set_region_sweep(self, study: Study, split_and_sweep: tuple[str, RegionSweep | None]) -> None:
        self._studies[split_and_sweep[0]] = study
        with batch_updates(self._state):
            self._model.region_sweeps = {**self._model.region_sweeps, split_and_sweep[0]: split_and_sweep[1]}

    def _on_failed(self, error: Exception) -> None:
        # Scoring starts automatically, so an invalid mask gets a status message, not a message box.
        if not isinstance(error, Cancelled | WeightsError):
            self._state.status_message.emit(f"The maps could not be scored: {error}")

    def _update_error_overlay(self) -> None:
        state, model = self._state, self._model
        if not (state.ground_truth and state.overlay.errors and model.prediction) or state.is_external(
            state.photo_index or 0
        ):
            return
        key = model.prediction, model.debounced_threshold, state.ground_truth.classes
        overlay = self._overlay_cache.get_item(key)
        if overlay is None:
            self._overlay_cache.request_items(
                {key: partial(build_error_overlay, state.ground_truth, *key[:2])}
            )
        else:
            with batch_updates(state):
                model.error_overlay = overlay if isinstance(overlay, ErrorOverlay) else None
