"""Side-by-side comparison of the main space with a second one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer

from engine.analysis.comparison import Comparison, ThresholdPair, get_baseline_method, make_comparison_names
from engine.models.method import Method
from engine.utils.errors import Cancelled
from gui.controllers.downloads import DOWNLOAD_TOPIC
from gui.controllers.mask_scoring import DEBOUNCE_MILLISECONDS
from gui.controllers.model_controllers import ModelControllers
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import ComparisonDetails
from gui.workers import tasks
from gui.workers.async_cache import AsyncCache


class ComparisonController:
    def __init__(
        self,
        state: AppState,
        add_model: Callable[[], ModelControllers],
        remove_model: Callable[[ModelState], None],
    ) -> None:
        self._state, self._add_model, self._remove_model = state, add_model, remove_model
        self._controllers: ModelControllers | None = None
        self._details_cache = AsyncCache(4, state)
        self._details_cache.loaded.connect(lambda _: self._update_details())
        self._debounce_timer = QTimer(state, singleShot=True, interval=DEBOUNCE_MILLISECONDS)
        self._debounce_timer.timeout.connect(self._start_scoring)
        state.watch_fields(self.stop_comparison, AppState.source)
        state.watch_fields(self._restart_comparison, ModelState.space, ModelState.split)
        state.watch_fields(
            lambda: self._debounce_timer.start() if self._controllers else None, AppState.decision_count
        )
        state.watch_fields(self._update_details, ModelState.debounced_threshold, AppState.comparison)

    def toggle_comparison(self) -> None:
        if self._controllers:
            self.stop_comparison()
        else:
            self.use_method(get_baseline_method(self._state.main_model.method))

    def use_method(self, method: Method) -> None:
        self._ensure_controllers().training.switch_method(method)

    def use_file(self, path: Path) -> None:
        self._ensure_controllers().training.open_space(path)

    def show_level(self, level: int | None) -> None:
        """Show both models' segments at `level`, or their fused maps if `level` is None."""
        with batch_updates(self._state):
            self._state.compared_level = level

    def stop_comparison(self) -> None:
        if controllers := self._controllers:
            self._controllers = None
            self._state.jobs.discard_jobs("compare")
            with batch_updates(self._state):
                self._state.reset_fields(
                    AppState.comparison_model,
                    AppState.comparison,
                    AppState.comparison_details,
                    AppState.compared_level,
                )
                self._remove_model(controllers.model)

    def _ensure_controllers(self) -> ModelControllers:
        if not self._controllers:
            with batch_updates(self._state):
                self._controllers = self._add_model()
                self._state.comparison_model = model = self._controllers.model
            self._restart_comparison()
            model.watch_fields(self._restart_comparison, ModelState.space)
            model.watch_fields(self._update_details, ModelState.debounced_threshold)
            model.jobs.changed.connect(lambda: QTimer.singleShot(0, self._state, self._stop_if_empty))
        return self._controllers

    def _stop_if_empty(self) -> None:
        """Stop if the second model has no space and no pending job, as after failed or canceled training."""
        state, comparison_model = self._state, self._state.comparison_model
        is_download_pending = DOWNLOAD_TOPIC in (
            *state.jobs.running,
            *(notice.topic for notice in state.notices),
        )
        if comparison_model and not (
            comparison_model.space or comparison_model.jobs.running or is_download_pending
        ):
            self.stop_comparison()

    def _restart_comparison(self) -> None:
        state = self._state
        with batch_updates(state):
            state.reset_fields(AppState.comparison, AppState.comparison_details)
            if comparison_model := state.comparison_model:
                main_model = state.main_model
                names = make_comparison_names(
                    main_model.displayed_method,
                    comparison_model.displayed_method,
                    (main_model.path, comparison_model.path),
                )
                state.compared_names = (
                    names if comparison_model.space else (str(main_model.displayed_method), "…")
                )
        self._start_scoring()

    def _start_scoring(self) -> None:
        state = self._state
        main_model = self._state.main_model
        comparison_model = self._state.comparison_model
        state.jobs.discard_jobs("compare")
        if comparison_model and main_model.study and comparison_model.study:
            task = partial(
                tasks.generate_comparisons,
                main_model.study,
                comparison_model.study,
                main_model.split,
                state.compared_names,
            )
            state.jobs.start_job(
                "compare", "Comparing", task, lambda _: None, self._on_failed, on_yielded=self._set_comparison
            )

    def _set_comparison(self, comparison: Comparison) -> None:
        with batch_updates(self._state):
            self._state.comparison = comparison

    def _on_failed(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self._state.status_message.emit(str(error))

    def _update_details(self) -> None:
        state = self._state
        if not (state.comparison and state.comparison_model):
            return
        key = (
            state.comparison,
            (state.main_model.debounced_threshold, state.comparison_model.debounced_threshold),
        )
        details = self._details_cache.get_item(key)
        if details is None:
            self._details_cache.request_items({key: partial(_compute_details, *key)})
        elif isinstance(details, Exception):
            self._on_failed(details)
        else:
            with batch_updates(state):
                state.comparison_details = details


def _compute_details(comparison: Comparison, thresholds: ThresholdPair) -> ComparisonDetails:
    return ComparisonDetails(thresholds, comparison.table(thresholds)[-1], comparison.differences(thresholds))
