"""Running a task outside the GUI thread."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress

from PySide6.QtCore import QObject, Qt, Signal

from engine.utils.errors import Cancelled
from gui.workers.execution import ProcessExecutor, Task, execute_task

_CLOSE_TIMEOUT = 2.0  # Seconds.


class Worker(QObject):
    """Run one task at a time, and emit its events in the GUI thread. A cancelled task emits only `finished`.

    It uses a daemon thread, because `QThreadPool` would block exit on a task that cannot be interrupted.
    """

    progressed = Signal(object)  # (stage, done, total)
    yielded = Signal(object)
    returned = Signal(object)
    errored = Signal(object)
    finished = Signal()
    _event_posted = Signal(str, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._thread: threading.Thread | None = None
        self._is_cancelled = False
        self._event_posted.connect(self._on_event_posted, Qt.ConnectionType.QueuedConnection)

    @property
    def is_running(self) -> bool:
        """True until `finished` is emitted."""
        return self._thread is not None

    def start_task(self, task: Task, use_process: bool | Callable[[], bool] = False) -> None:
        """Run `task` in a thread, or in a process of its own, where it cannot hold the window's GIL.

        A callable `use_process` is evaluated in the thread, so it may read the disk.
        """
        assert not self.is_running
        self._is_cancelled = False
        self._thread = threading.Thread(target=self._run_task, args=(task, use_process), daemon=True)
        self._thread.start()

    def cancel_task(self) -> None:
        self._is_cancelled = True

    def close(self) -> None:
        """Cancel the task and wait for its thread."""
        self.cancel_task()
        if self._thread:
            self._thread.join(_CLOSE_TIMEOUT)

    def _run_task(self, task: Task, use_process: bool | Callable[[], bool]) -> None:
        try:
            if use_process() if callable(use_process) else use_process:
                with closing(ProcessExecutor(is_job=True)) as executor:
                    result = executor.execute_task(task, self._send_event, lambda: self._is_cancelled)
                    self._send_event("returned", result)
            else:
                self._send_event("returned", execute_task(task, self._send_event))
        except Exception as error:
            with suppress(Cancelled):
                self._send_event("errored", error)
        with suppress(RuntimeError):  # The window was deleted after `close` timed out.
            self._event_posted.emit("finished", None)

    def _send_event(self, name: str, value: object) -> None:
        if self._is_cancelled:
            raise Cancelled
        self._event_posted.emit(name, value)

    def _on_event_posted(self, name: str, value: object) -> None:
        if name == "finished" and self._thread:
            self._thread.join()
            self._thread = None
            self.finished.emit()
        elif not self._is_cancelled:
            getattr(self, name).emit(value)
