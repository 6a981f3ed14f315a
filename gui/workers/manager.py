"""Named background jobs, which the user sees and can cancel."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from PySide6.QtCore import QObject, Signal

from engine.utils.errors import Cancelled
from gui.workers.execution import Task
from gui.workers.worker import Worker


@dataclass
class Job:
    manager: "JobManager"
    kind: str
    title: str
    worker: Worker
    on_returned: Callable[[Any], object]
    on_errored: Callable[[Exception], object]
    on_yielded: Callable[[Any], object]
    progress: tuple[str, int, int] = ("", 0, 0)  # (stage, done, total)
    sequence_number: int = field(default_factory=itertools.count().__next__)


class JobManager(QObject):
    """Run at most one job of each kind. A new job replaces the old one, whose result is discarded.

    A manager whose parent is a manager has its own kinds, and is listed, cancelled and closed with it.
    """

    changed = Signal()

    def __init__(self, on_errored: Callable[[Exception], object], parent: QObject) -> None:
        super().__init__(parent)
        self.running: dict[str, Job] = {}
        self._on_errored = on_errored

    def create_child(self) -> "JobManager":
        child = JobManager(self._on_errored, self)
        child.changed.connect(self.changed)
        return child

    @property
    def all_jobs(self) -> list[Job]:
        """The running jobs of this manager and its children, oldest first."""
        managers = self, *self.findChildren(JobManager)
        jobs = [job for manager in managers for job in manager.running.values()]
        return sorted(jobs, key=lambda job: job.sequence_number)

    def start_job(
        self,
        kind: str,
        title: str,
        task: Task,
        on_returned: Callable[[Any], object],
        on_errored: Callable[[Exception], object] | None = None,
        *,
        on_yielded: Callable[[Any], object] = lambda _: None,
        use_process: bool | Callable[[], bool] = True,
    ) -> None:
        """Run `task` as `Worker.start_task` does. `on_errored` gets `Cancelled` if the user cancels."""
        self.discard_jobs(kind)
        worker, on_errored = Worker(self), on_errored or self._on_errored
        self.running[kind] = Job(self, kind, title, worker, on_returned, on_errored, on_yielded)
        worker.setObjectName(kind)
        worker.progressed.connect(self._on_progressed)
        worker.yielded.connect(self._on_yielded)
        worker.returned.connect(self._on_returned)
        worker.errored.connect(self._on_task_errored)
        worker.finished.connect(worker.deleteLater)
        worker.start_task(task, use_process)
        self.changed.emit()

    def cancel_job(self, kind: str) -> None:
        if kind in self.running:
            self._remove_job(kind).on_errored(Cancelled())

    def cancel_all_jobs(self) -> None:
        for job in self.all_jobs:
            job.manager.cancel_job(job.kind)

    def discard_jobs(self, *kinds: str) -> None:
        """Stop the jobs of these kinds without calling their callbacks."""
        for kind in kinds:
            if kind in self.running:
                self._remove_job(kind)

    def close(self) -> None:
        for job in self.all_jobs:
            job.manager.discard_jobs(job.kind)
        for worker in self.findChildren(Worker):
            worker.close()

    def _remove_job(self, kind: str) -> Job:
        job = self.running.pop(kind)
        job.worker.cancel_task()
        self.changed.emit()
        return job

    # A removed job's worker is cancelled and emits none of these, so the sender's kind identifies its job.

    def _on_progressed(self, progress: tuple[str, int, int]) -> None:
        self.running[self.sender().objectName()].progress = progress
        self.changed.emit()

    def _on_yielded(self, result: object) -> None:
        self.running[self.sender().objectName()].on_yielded(result)

    def _on_returned(self, result: object) -> None:
        self._remove_job(self.sender().objectName()).on_returned(result)

    def _on_task_errored(self, error: Exception) -> None:
        self._remove_job(self.sender().objectName()).on_errored(error)
