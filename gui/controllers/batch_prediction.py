"""Background prediction of the whole dataset with one space."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QTimer

from engine.analysis.dataset_predictions import DatasetPredictions
from engine.utils.errors import WeightsError
from gui.controllers.notices import NoticeController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.workers import tasks
from gui.workers.workload import is_large_study

_PREFETCH_DELAY_MILLISECONDS = 300  # Lets the current photo be predicted first.


class BatchPredictionController:
    def __init__(self, state: AppState, model: ModelState, notices: NoticeController) -> None:
        self._state, self._model, self._notices = state, model, notices
        self.failure_callbacks: list[Callable[[], object]] = []  # Also called on cancellation.
        self._is_requested = False
        self._prefetch_timer = QTimer(model, singleShot=True, interval=_PREFETCH_DELAY_MILLISECONDS)
        self._prefetch_timer.timeout.connect(self._prefetch_predictions)
        if model is state.main_model:
            model.watch_fields(self._prefetch_timer.start, ModelState.space)

    def request_predictions(self) -> None:
        """Start predicting all photos, if needed. `ModelState.dataset_predictions` grows incrementally."""
        self._is_requested = True
        self._start_job()

    def _prefetch_predictions(self) -> None:
        """Start without a request if any photo lacks keywords, because review will need the results."""
        dataset = self._state.dataset
        if "space" in self._model.jobs.running:  # Another space is being loaded or trained.
            self._prefetch_timer.start()
        elif dataset and not all(photo.keywords for photo in dataset.photos):
            self._is_requested = self._is_requested and "batch_prediction" in self._model.jobs.running
            self._start_job()

    def _start_job(self) -> None:
        model = self._model
        if model.study and not model.has_all_predictions and "batch_prediction" not in model.jobs.running:
            model.jobs.start_job(
                "batch_prediction",
                "Labelling all photos",
                partial(tasks.generate_dataset_predictions, model.study),
                self._on_finished,
                self._on_failed,
                use_process=partial(is_large_study, model.study),
                on_yielded=self._set_predictions,
            )

    def _set_predictions(self, predictions: DatasetPredictions) -> None:
        assert self._state.dataset and self._model.space
        # The word thresholds may have changed since the job started.
        predictions = predictions.with_word_thresholds(self._model.space.word_thresholds)
        with batch_updates(self._state):
            self._model.dataset_predictions = predictions.with_photos(self._state.dataset.photos)

    def _on_finished(self, _: None) -> None:
        with batch_updates(self._state):
            self._model.has_all_predictions = True

    def _on_failed(self, error: Exception) -> None:
        for callback in self.failure_callbacks:
            callback()
        if self._is_requested or not isinstance(error, WeightsError):
            self._notices.report_error(error)
