"""Progress and Cancel for background jobs."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QProgressBar, QToolButton, QWidget

from gui.theme.text import ElidedLabel, capitalize_first
from gui.widgets.controls import create_row
from gui.workers.manager import Job, JobManager

# The bar appears only after this delay, so that short jobs do not make it flicker.
_SHOW_DELAY_MS = 250


class JobBar(QWidget):
    """Shows the newest job whose kind satisfies `is_kind_shown`."""

    def __init__(
        self, jobs: JobManager, is_kind_shown: Callable[[str], bool], *, prominent: bool = False
    ) -> None:
        super().__init__()
        self._jobs, self._is_kind_shown = jobs, is_kind_shown
        self.text_label = ElidedLabel()
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedWidth(300 if prominent else 110)
        self.cancel_button = QToolButton()
        self.cancel_button.setText("Cancel")
        self.cancel_button.clicked.connect(
            lambda: self.job.manager.cancel_job(self.job.kind) if self.job else None
        )
        margins = (12, 7, 8, 7) if prominent else (0, 0, 0, 0)
        self.setLayout(create_row(self.text_label, self.bar, self.cancel_button, margins=margins, spacing=10))
        if prominent:
            self.setObjectName("notice")
            self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self._show_timer = QTimer(self, singleShot=True, interval=_SHOW_DELAY_MS)
        self._show_timer.timeout.connect(self.show)
        jobs.changed.connect(self._on_jobs_changed)
        self.hide()

    @property
    def job(self) -> Job | None:
        return next((job for job in reversed(self._jobs.all_jobs) if self._is_kind_shown(job.kind)), None)

    def _on_jobs_changed(self) -> None:
        if not (job := self.job):
            self._show_timer.stop()
            self.hide()
            return
        stage, done, total = job.progress
        count_text = f" {done:,} of {total:,}" if total else ""
        self.text_label.set_text(
            f"{job.title}  ·  {capitalize_first(stage)}{count_text}" if stage else f"{job.title}…"
        )
        self.bar.setRange(0, total)
        self.bar.setValue(done)
        if self.isHidden() and not self._show_timer.isActive():
            self._show_timer.start()
