"""The shared threshold, the per-word thresholds, and the evaluation split that the plots show."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QTimer

from engine.inference.space import Space
from engine.models.predictions import find_nearest_step
from engine.models.threshold_curves import ThresholdCurves
from engine.visualization.messages import describe_tuning
from gui.controllers.notices import NoticeController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import Notice, NoticeAction

_DEBOUNCE_MILLISECONDS = 200
_TUNING_TOPIC = "word thresholds"


class ThresholdController:
    def __init__(self, state: AppState, model: ModelState, notices: NoticeController) -> None:
        self._state, self._model, self._jobs, self._notices = state, model, model.jobs, notices
        self._debounce_timer = QTimer(model, singleShot=True, interval=_DEBOUNCE_MILLISECONDS)
        self._debounce_timer.timeout.connect(self._update_debounced_threshold)
        model.watch_fields(self._on_decision_made, AppState.decision_count)

    def set_threshold(self, threshold: float) -> None:
        """Snap `threshold` to the nearest of the space's steps, at which the metrics are exact."""
        self._snap_threshold(threshold, 0)

    def move_by_steps(self, step_offset: int) -> None:
        self._snap_threshold(self._model.threshold, step_offset)

    def reset_threshold(self) -> None:
        if self._model.space:
            self._apply_threshold(self._model.space.threshold)

    def go_to_best(self, metric: str) -> None:
        if reason := self._model.unsupported_metrics.get(metric):
            self._state.status_message.emit(reason)
        elif self._model.sweep:
            self.set_threshold(self._model.sweep.find_best_threshold(metric))

    def go_to_best_mean_iou(self) -> None:
        if self._model.region_sweep:
            self.set_threshold(self._model.region_sweep.find_best_threshold())

    def set_word_threshold(self, word: str, threshold: float | None) -> None:
        """Give `word` its own threshold. None returns it to the shared threshold."""
        if space := self._model.space:
            self._apply_word_thresholds(space.with_word_thresholds({word: threshold}))

    def reset_word_thresholds(self) -> None:
        if space := self._model.space:
            self._notices.dismiss_notice(_TUNING_TOPIC)
            self._apply_word_thresholds(space.with_word_thresholds(None))

    def tune_word_thresholds(self, target_precision: float) -> None:
        """Set every word's threshold for `target_precision`, from the validation photos."""
        if space := self._model.space:
            tuning = space.tune_thresholds(target_precision)
            self._apply_word_thresholds(space.with_word_thresholds(tuning.thresholds))
            text = " ".join((*describe_tuning(tuning), "The slider no longer applies."))
            actions = (NoticeAction("Reset all", "reset_word_thresholds"),)
            self._notices.show_notice(Notice(_TUNING_TOPIC, text, actions))

    def _apply_word_thresholds(self, space: Space) -> None:
        """Switch to `space`, which differs from the current one in its `word_thresholds` only."""
        model, word_thresholds = self._model, space.word_thresholds
        if not (model.space and model.study) or word_thresholds == model.space.word_thresholds:
            return
        self._jobs.discard_jobs("regions")
        with batch_updates(self._state):
            model.space, model.study = space, model.study.with_space(space)
            self._set_curves(model.curves)
            if model.dataset_predictions:
                model.dataset_predictions = model.dataset_predictions.with_word_thresholds(word_thresholds)
            model.reset_fields(ModelState.region_sweeps)  # The new study is scored in the background.

    def _set_curves(self, curves: Mapping[str, ThresholdCurves]) -> None:
        """Show `curves` with the current word thresholds, which may have changed during their job."""
        if space := self._model.space:
            with batch_updates(self._state):
                self._model.curves = {
                    name: sweep.with_word_thresholds(space.word_thresholds) for name, sweep in curves.items()
                }

    def go_to_precision(self, target_precision: float) -> None:
        if reason := self._model.unsupported_metrics.get("precision"):
            self._state.status_message.emit(reason)
        if reason or not self._model.sweep:
            return
        threshold = self._model.sweep.find_threshold_for_precision(target_precision)
        if threshold is None:
            self._state.status_message.emit(
                f"No threshold reaches a precision of {target_precision:.0%} on this split."
            )
        else:
            self.set_threshold(threshold)

    def show_split(self, split: str) -> None:
        if split != self._model.split:
            self._score_split(split)

    def _on_decision_made(self) -> None:
        """Recompute test metrics, which depend on review of training photos. Validation metrics are fixed."""
        model = self._model
        if model.study and model.split == "test":
            self._score_split(model.study.splits[-1])

    def _score_split(self, split: str) -> None:
        state, model = self._state, self._model
        self._jobs.discard_jobs("curves")
        if not model.study:
            return
        if split == "validation":
            with batch_updates(state):
                model.split, model.curves = split, model.study.curves(split)
            return

        def on_failed(error: Exception) -> None:
            self.show_split("validation")
            state.failed.emit(error)

        with batch_updates(state):
            model.split, model.curves = split, {}
        self._jobs.start_job(
            "curves",
            "Scoring the test photos",
            partial(model.study.curves, split),
            self._set_curves,
            on_failed,
        )

    def _snap_threshold(self, threshold: float, step_offset: int) -> None:
        if self._model.space:
            thresholds = self._model.space.thresholds
            step_index = min(
                max(find_nearest_step(thresholds, threshold) + step_offset, 0), len(thresholds) - 1
            )
            self._apply_threshold(float(thresholds[step_index]))

    def _apply_threshold(self, threshold: float) -> None:
        model = self._model
        if threshold != model.threshold:
            with batch_updates(self._state):
                model.threshold = threshold
                model.annotation = model.prediction.annotate(threshold) if model.prediction else None
            self._debounce_timer.start()

    def _update_debounced_threshold(self) -> None:
        with batch_updates(self._state):
            self._model.debounced_threshold = self._model.threshold
