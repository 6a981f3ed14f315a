"""Computation of the learning curve, on request."""

from functools import partial

from PySide6.QtCore import QTimer

from engine.analysis.learning_curve import LearningCurve
from engine.utils.errors import Cancelled
from gui.controllers.mask_scoring import DEBOUNCE_MILLISECONDS, get_finished_maps
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.workers import tasks
from gui.workers.workload import is_large_study

_JOB_KIND = "learning_curve"
_PENDING_MESSAGE = "Computing…"
_TOO_FEW_PHOTOS_MESSAGE = "Finish two or more photos to see what your masks teach."


class LearningCurveController:
    def __init__(self, state: AppState) -> None:
        self._state, self._model = state, state.main_model
        self._rule: object = None  # Identifies the space, whatever its threshold and colors.
        self._inputs: object = None  # Of the last job.
        self._debounce_timer = QTimer(state, singleShot=True, interval=DEBOUNCE_MILLISECONDS)
        self._debounce_timer.timeout.connect(self._compute_if_stale)
        state.watch_fields(self._on_space_changed, ModelState.space)

    def request_curve(self) -> None:
        """Bring `AppState.learning_curve` up to date, after a debounce interval."""
        self._debounce_timer.start()

    def _on_space_changed(self) -> None:
        if (rule := self._model.space and self._model.space.rule) is not self._rule:
            self._rule, self._inputs = rule, None
            self._model.jobs.discard_jobs(_JOB_KIND)
            self._set_curve(_PENDING_MESSAGE)

    def _compute_if_stale(self) -> None:
        model, study = self._model, self._model.study
        if not (study and study.space.rule.has_patch_logits):
            return
        inputs = get_finished_maps(study.pinned_photos or study.dataset.photos), model.debounced_threshold
        previous_inputs, self._inputs = self._inputs, inputs
        if len(inputs[0]) < 2 and not study.space.mask_adapter:
            model.jobs.discard_jobs(_JOB_KIND)
            self._set_curve(None)
        elif inputs != previous_inputs:
            model.jobs.start_job(
                _JOB_KIND,
                "Computing the learning curve",
                partial(tasks.compute_learning_curve_at, study, model.debounced_threshold),
                self._set_curve,
                self._on_failed,
                use_process=partial(is_large_study, study),
            )

    def _on_failed(self, error: Exception) -> None:
        self._inputs = None
        self._set_curve(
            "Cancelled." if isinstance(error, Cancelled) else f"It could not be computed: {error}"
        )

    def _set_curve(self, curve: LearningCurve | str | None) -> None:
        with batch_updates(self._state):
            self._state.learning_curve = curve or _TOO_FEW_PHOTOS_MESSAGE
