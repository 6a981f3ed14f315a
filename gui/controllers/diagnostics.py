"""Non-modal notices about the results of training."""

from functools import partial

from engine.inference.space import Space
from engine.visualization.messages import describe_threshold_change
from gui.controllers.notices import NoticeController
from gui.controllers.threshold import ThresholdController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.values import Notice, NoticeAction

_OUTDATED_MESSAGE = (
    "This space was trained by an earlier version. Trained again, it leaves the background without a word "
    "and draws finer maps."
)
_KINDS_WITHOUT_NOTICE = ("estimates",)  # The threshold bar shows these.


class DiagnosticsController:
    def __init__(self, state: AppState, notices: NoticeController, thresholds: ThresholdController) -> None:
        self._state, self._notices, self._thresholds = state, notices, thresholds
        self._space: Space | None = None
        self._threshold = 0.0  # The last threshold used with `_space`.
        self._reported_texts: set[str] = set()  # Not repeated after retraining.
        self._topics: list[str] = []
        state.main_model.changed.connect(
            lambda changed: (
                self._on_model_changed() if changed & {ModelState.space, ModelState.threshold} else None
            )
        )
        state.watch_fields(self._reported_texts.clear, AppState.source)

    def _on_model_changed(self) -> None:
        model, previous_space, previous_threshold = self._state.main_model, self._space, self._threshold
        self._space, self._threshold = model.space, model.threshold
        if model.space is previous_space or (
            previous_space and model.space and previous_space.rule is model.space.rule
        ):
            return  # Saving copies the space, with no new diagnostics.
        notices = self._build_notices(model.space, previous_space, previous_threshold) if model.space else []
        displayed_texts = {notice.text for notice in self._state.notices}
        for topic in self._topics:
            self._notices.dismiss_notice(topic)
        self._topics = [notice.topic for notice in notices]
        for notice in notices:
            if notice.actions or notice.text in displayed_texts or notice.text not in self._reported_texts:
                self._reported_texts.add(notice.text)
                self._notices.show_notice(notice)

    def _build_notices(
        self, space: Space, previous_space: Space | None, previous_threshold: float
    ) -> list[Notice]:
        model = self._state.main_model
        notices = [
            Notice(note.kind, note.text) for note in space.notes if note.kind not in _KINDS_WITHOUT_NOTICE
        ]
        is_retrained = previous_space and previous_space.method == space.method and not model.path
        if is_retrained and (
            note := describe_threshold_change(
                space.method.threshold_name, previous_threshold, model.threshold
            )
        ):
            restore_action = NoticeAction(
                f"Go back to {previous_threshold:g}", partial(self._restore_threshold, previous_threshold)
            )
            notices.append(Notice(note.kind, note.text, (restore_action,)))
        if space.outdated:
            actions = (
                (NoticeAction("Train again on these photos", "train"),) if self._state.word_counts else ()
            )
            notices.append(Notice("outdated", _OUTDATED_MESSAGE, actions))
        return notices

    def _restore_threshold(self, threshold: float) -> None:
        self._thresholds.set_threshold(threshold)
        self._notices.dismiss_notice("threshold")
