"""Switching SAM's outlines on once its weights are present, and offering their download."""

from dataclasses import replace

from engine.inference.refiner import Refiner
from gui.controllers.encoding import EncodingController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.workers.async_cache import AsyncCache

_DOWNLOAD_PURPOSE = "To refine the outlines of the fused map"


class RefinementController:
    """Owns `AppState.refiner`. Looking for the weights reads the disk, so it runs in the background."""

    def __init__(self, state: AppState, encodings: EncodingController) -> None:
        self._state, self._encodings = state, encodings
        self._is_offer_pending = False
        self._missing_megabytes = AsyncCache(1, state)  # By refiner.
        self._missing_megabytes.loaded.connect(lambda _: self._update_refiner())
        encodings.downloaded.connect(self._look_for_weights)
        state.main_model.watch_fields(self._update_refiner, AppState.overlay, ModelState.study)

    def toggle_refinement(self) -> None:
        state = self._state
        self._is_offer_pending = not state.refiner
        self._missing_megabytes.clear_items()
        with batch_updates(state):
            state.overlay = replace(state.overlay, refined=not state.refiner)
        self._update_refiner()

    def _look_for_weights(self) -> None:
        self._missing_megabytes.clear_items()
        self._update_refiner()

    def _update_refiner(self) -> None:
        state, refiner, is_available = self._state, Refiner(self._state.options), False
        if state.overlay.refined and (state.main_model.study or state.refiner or self._is_offer_pending):
            megabytes = self._missing_megabytes.get_item(refiner)
            if megabytes is None:
                self._missing_megabytes.request_items({refiner: refiner.count_download_megabytes})
                return
            is_available = megabytes == 0
            if self._is_offer_pending and isinstance(megabytes, int) and megabytes:
                self._encodings.offer_download_for(Refiner, _DOWNLOAD_PURPOSE, megabytes)
            self._is_offer_pending = False
        if state.refiner != (new_refiner := refiner if is_available else None):
            with batch_updates(state):
                state.refiner = new_refiner
