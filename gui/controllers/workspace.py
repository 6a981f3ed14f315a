"""Keeping the open dataset's settings and spaces on disk, so that it reopens as it was left."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Qt, Signal

from engine.inference.space import Space
from engine.models.method import Method
from engine.types.dataset import Dataset
from engine.types.vocabulary import normalize_word
from engine.visualization.colors import get_word_colors
from engine.workspace.settings import DatasetSettings, get_method_key
from engine.workspace.workspace import Workspace
from gui.controllers.notices import NoticeController
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import Notice

_TOPIC = "workspace"


class WorkspaceController(QObject):
    """All reads and writes of workspaces run in one thread, in order, so a read sees every earlier write."""

    _write_failed = Signal(str)

    def __init__(self, state: AppState, notices: NoticeController) -> None:
        super().__init__(state)
        self._state, self._model, self._notices = state, state.main_model, notices
        self._workspace: Workspace | None = None
        self.settings = DatasetSettings()
        self._executor = ThreadPoolExecutor(1)
        self._last_write: Future[None] | None = None
        self._settings_write: Future[None] | None = None
        self._has_reported_failure = False
        self._write_failed.connect(self._on_write_failed, Qt.ConnectionType.QueuedConnection)
        self._model.changed.connect(self._on_state_changed)

    @property
    def is_busy(self) -> bool:
        return bool(self._last_write and not self._last_write.done())

    def close(self) -> None:
        """Finish all writes."""
        self._store_settings()
        self._workspace = None
        self._executor.shutdown()

    def make_open_task(self, source: str) -> Callable[[], Workspace]:
        future = self._executor.submit(Workspace, source)
        return lambda: future.result()

    def make_space_task(self, method: Method | None) -> Callable[[], Space | None]:
        """Return a task that calls `Workspace.find_space`."""
        assert self._workspace
        future = self._executor.submit(self._workspace.find_space, method)
        return lambda: future.result()

    def set_workspace(self, workspace: Workspace, settings: DatasetSettings, dataset: Dataset) -> None:
        """Switch to the workspace of the newly opened `dataset`, in the batch that sets it in the state."""
        self._workspace, self.settings = workspace, settings
        self._settings_write, self._has_reported_failure = None, False
        self._start_write(partial(workspace.store_seen_photos, dataset))
        if workspace.warnings:
            self._notices.show_notice(Notice(_TOPIC, " ".join(workspace.warnings)))

    def store_space(self, space: Space) -> None:
        if self._workspace:
            self._start_write(partial(self._workspace.store_space, space))

    def set_threshold(self, method: Method, threshold: float | None) -> None:
        """Record the user's threshold for every space of `method`. None returns to the space's own."""
        self.settings = self.settings.with_threshold(method, threshold)

    def forget_word_thresholds(self, method: Method) -> None:
        """Let the next space of `method` keep its own per-word thresholds."""
        self.settings = self.settings.with_word_thresholds(method, None)

    def set_use_masks(self, use_masks: bool) -> None:
        self.settings = replace(self.settings, use_masks=use_masks)
        self._store_settings()

    def apply_colors(self, space: Space) -> Space:
        """Copy `space` with the dataset's colors, after assigning one to each new word."""
        photos = self._state.dataset.photos if self._state.dataset else ()
        self._assign_colors(space, {word for photo in photos for word in photo.keywords})
        return self.settings.apply_colors(space)

    def _assign_colors(self, space: Space, words: Iterable[str]) -> None:
        renamed_words = self._state.dataset.renamed_words if self._state.dataset else {}
        self.settings = self.settings.with_assigned_colors(space, words, renamed_words)

    def _color_new_words(self) -> None:
        state, space = self._state, self._model.space
        words = {*state.word_counts, *(state.photo.keywords if state.photo else ())}
        words.update(state.dataset.renamed_words.values() if state.dataset else ())
        if not space or all(normalize_word(word) in self.settings.assigned_colors for word in words):
            return
        self._assign_colors(space, words)
        with batch_updates(state):
            for model in state.models:
                if model.space and model.study:
                    model.space = self.settings.apply_colors(model.space)
                    model.study = model.study.with_space(model.space)
                    model.colors = get_word_colors(model.study.space.word_usage)

    def _on_state_changed(self, changed: ChangedFields) -> None:
        model = self._model
        if space := model.space:
            if ModelState.threshold in changed and ModelState.space not in changed:
                is_moved = model.threshold != space.threshold
                self.set_threshold(space.method, model.threshold if is_moved else None)
            if ModelState.space in changed and (
                space.word_thresholds or get_method_key(space.method) in self.settings.word_thresholds
            ):
                self.settings = self.settings.with_word_thresholds(space.method, space.word_thresholds)
            if ModelState.colors in changed and model.study:
                self.settings = self.settings.with_chosen_colors(model.study.space)
            if AppState.dataset in changed:
                self._color_new_words()
        if changed & {
            AppState.dataset,
            AppState.photo_index,
            ModelState.space,
            ModelState.segmentation_method,
            ModelState.debounced_threshold,
            ModelState.colors,
        }:
            self._store_settings()

    def _store_settings(self) -> None:
        state, model = self._state, self._model
        if not self._workspace:
            return
        # `model.method` may still be in training, which can fail.
        if method := (model.space.method if model.space else model.segmentation_method):
            self.settings = replace(self.settings, method=method)
        if state.photo and state.photo_index is not None and not state.is_external(state.photo_index):
            self.settings = replace(self.settings, current_photo=state.photo.name)
        if self._settings_write:
            self._settings_write.cancel()  # Superseded, unless it has started.
        self._settings_write = self._start_write(partial(self._workspace.store_settings, self.settings))

    def _start_write(self, write: Callable[[], None]) -> Future[None]:
        def run_write() -> None:
            try:
                write()
            except Exception as error:
                self._write_failed.emit(str(error))

        self._last_write = self._executor.submit(run_write)
        return self._last_write

    def _on_write_failed(self, reason: str) -> None:
        if not self._has_reported_failure:
            self._has_reported_failure = True
            self._notices.show_notice(Notice(_TOPIC, f"This dataset may not reopen as it is now. {reason}"))
