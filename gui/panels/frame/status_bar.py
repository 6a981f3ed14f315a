"""The status bar: transient messages, job progress and a summary of the current space."""

from PySide6.QtWidgets import QStatusBar

from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.theme.text import create_label, format_count, scale_font
from gui.widgets.job_bar import JobBar

_MESSAGE_TIMEOUT_MS = 8000


class StatusBar(QStatusBar):
    def __init__(self, session: Session, job_bar: JobBar) -> None:
        super().__init__(sizeGripEnabled=False)
        self._state = session.state
        self.setFont(scale_font(self.font(), 0.92))
        self.job_bar, self.space_label = job_bar, create_label(role="muted")
        self.space_label.setFont(self.font())
        self.space_label.setContentsMargins(10, 0, 8, 0)
        self.space_label.setMinimumWidth(1)  # A long summary must not widen the window.
        job_bar.setFixedWidth(560)
        self.setFixedHeight(self.fontMetrics().height() + 14)
        self.addPermanentWidget(job_bar)
        self.addPermanentWidget(self.space_label)
        job_bar.hide()
        self._state.status_message.connect(lambda text: self.showMessage(f"  {text}", _MESSAGE_TIMEOUT_MS))
        self._state.watch_fields(
            self._update_space_label,
            ModelState.space,
            ModelState.path,
            AppState.dataset_changes,
        )

    def _update_space_label(self) -> None:
        state, space = self._state, self._state.main_model.space
        summary_parts = [state.main_model.path.name] if state.main_model.path else []
        if space:
            summary_parts.append(str(space.method))
            source = format_count(space.photo_count, "photo") if space.photo_count else "text (zero-shot)"
            summary_parts.append(f"{format_count(len(space.vocabulary), 'word')} from {source}")
            if space.mask_adapter and space.mask_adapter.has_ground_truth:
                summary_parts[-1] += " and the dataset’s masks"
            if state.dataset_changes:
                summary_parts.append(f"since training: {state.dataset_changes}")
        self.space_label.setText("  ·  ".join(summary_parts))
