"""The notices above the photo views, at most one per topic."""

from engine.utils.errors import WeightsError
from gui.state.app_state import AppState
from gui.state.updates import batch_updates
from gui.state.values import Notice, NoticeAction

BLOCKING_TOPIC = "blocking_error"  # For errors that prevent training or using a space.
RETRY_ACTION = NoticeAction("Try again", "retry")


class NoticeController:
    def __init__(self, state: AppState) -> None:
        self._state = state

    def show_notice(self, notice: Notice) -> None:
        """Show `notice`. It replaces any notice with the same topic, at that one's position."""
        with batch_updates(self._state):
            notices_by_topic = {notice.topic: notice for notice in (*self._state.notices, notice)}
            self._state.notices = tuple(notices_by_topic.values())

    def dismiss_notice(self, topic: str) -> None:
        state = self._state
        if any(notice.topic == topic for notice in state.notices):
            with batch_updates(state):
                state.notices = tuple(notice for notice in state.notices if notice.topic != topic)

    def report_error(self, error: Exception) -> None:
        """Show a `WeightsError` as a notice with recovery actions, and any other error in a message box."""
        if isinstance(error, WeightsError):
            classic_action = NoticeAction("Use classic, which needs no download", "classic")
            directory_action = NoticeAction("Choose the weights’ folder…", "weights")
            self.show_notice(
                Notice(BLOCKING_TOPIC, str(error), (classic_action, directory_action, RETRY_ACTION))
            )
        else:
            self._state.failed.emit(error)
