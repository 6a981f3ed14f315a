"""Tracking of what has changed since training, and the notice that offers to retrain."""

from functools import partial

from PySide6.QtCore import QTimer

from engine.workspace.changes import DatasetChanges, find_changes
from gui.controllers.notices import NoticeController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import Notice, NoticeAction
from gui.workers.async_cache import AsyncCache

_TOPIC = "changes"
_DEBOUNCE_MILLISECONDS = 400  # Coalesces consecutive decisions, since each comparison reads every photo.


class RetrainingOfferController:
    """Updates `AppState.dataset_changes`. Shows the notice only when a space is opened or a word is new."""

    def __init__(self, state: AppState, notices: NoticeController) -> None:
        self._state, self._model, self._notices = state, state.main_model, notices
        self._rule: object = None  # Identifies the space, whatever its threshold and colors.
        self._seen_words: set[str] = set()
        self._is_loading_space = False
        self._request_count = 0
        self._is_notice_due = False
        self._debounce_timer = QTimer(state, singleShot=True, interval=_DEBOUNCE_MILLISECONDS)
        self._debounce_timer.timeout.connect(self._request_changes)
        self._changes_cache = AsyncCache(1, state)
        self._changes_cache.loaded.connect(self._on_changes_found)
        state.watch_fields(self._on_inputs_changed, ModelState.space, AppState.dataset)
        self._model.jobs.changed.connect(self._on_jobs_changed)

    def _on_inputs_changed(self) -> None:
        state, model = self._state, self._model
        rule = model.space and model.space.rule
        words = {*state.word_counts, *(state.dataset.words if state.dataset else ())}
        has_new_word = bool(model.study and words.difference(self._seen_words, model.study.space.vocabulary))
        is_new_space, self._rule = rule is not self._rule, rule
        self._seen_words = words
        if is_new_space:
            self._notices.dismiss_notice(_TOPIC)
            self._set_changes(DatasetChanges())
        self._is_notice_due |= is_new_space or has_new_word
        if self._is_notice_due or self._is_notice_shown:
            self._request_changes()
        else:
            self._debounce_timer.start()

    @property
    def _is_notice_shown(self) -> bool:
        return any(notice.topic == _TOPIC for notice in self._state.notices)

    def _set_changes(self, changes: DatasetChanges) -> None:
        with batch_updates(self._state):
            self._state.dataset_changes = changes

    def _on_jobs_changed(self) -> None:
        """Withdraw the offer during training, and renew it if training fails or is cancelled."""
        if (is_loading_space := "space" in self._model.jobs.running) != self._is_loading_space:
            self._is_loading_space, self._is_notice_due = is_loading_space, True
            self._notices.dismiss_notice(_TOPIC)
            self._request_changes()

    def _request_changes(self) -> None:
        space, dataset = self._model.space, self._state.dataset
        self._request_count += 1
        if space and space.label_snapshot and dataset and not self._is_loading_space:
            self._changes_cache.request_items({self._request_count: partial(find_changes, space, dataset)})

    def _on_changes_found(self, request_number: int) -> None:
        state, changes = self._state, self._changes_cache.get_item(request_number)
        if request_number != self._request_count:
            return
        should_notify, self._is_notice_due = self._is_notice_due or self._is_notice_shown, False
        self._set_changes(changes if isinstance(changes, DatasetChanges) else DatasetChanges())
        if state.dataset_changes and should_notify:
            can_train = state.word_counts or (state.dataset and state.dataset.words)
            actions = (NoticeAction("Retrain", "train"),) if can_train else ()
            self._notices.show_notice(Notice(_TOPIC, f"Since this space was trained: {changes}.", actions))
            return
        self._notices.dismiss_notice(_TOPIC)
        if isinstance(changes, Exception):
            state.failed.emit(changes)
