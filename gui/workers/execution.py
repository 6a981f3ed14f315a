"""Executing a task in this process or in another. Worker processes import this module, so it has no Qt."""

import inspect
import threading
import time
import traceback
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from engine.utils.errors import Cancelled, RegionlensError
from engine.utils.worker_process import Emit, WorkerProcess

# A callable without required arguments, usually a `functools.partial`. If it has a `progress` parameter, it
# gets a callback that raises `Cancelled` once the task is cancelled. A generator yields partial results.
Task = Callable[..., Any]

_PROGRESS_INTERVAL = 0.05  # Seconds between two reports of one stage.
_POLL_INTERVAL = 0.05  # Seconds between two checks for cancellation.


def execute_task(task: Task, emit: Emit) -> Any:
    """Call `task`, emit its "progressed" and "yielded" events, and return its result."""
    last_stage, last_time = "", 0.0

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal last_stage, last_time
        if stage != last_stage or time.monotonic() - last_time > _PROGRESS_INTERVAL:
            last_stage, last_time = stage, time.monotonic()
            emit("progressed", (stage, done, total))

    result = task(progress=report_progress) if _has_progress_parameter(task) else task()
    if not isinstance(result, Generator):
        return result
    with closing(result):
        for partial_result in result:
            emit("yielded", partial_result)
    return None


def _has_progress_parameter(task: Task) -> bool:
    try:
        return "progress" in inspect.signature(task).parameters
    except ValueError:  # Some built-in callables have no signature.
        return False


class ProcessExecutor:
    """Execute tasks one at a time in a `WorkerProcess`, which starts on first use and again after a crash.

    Args:
        is_job: See `WorkerProcess`. Otherwise the process stays, and keeps the networks that it has loaded.
    """

    def __init__(self, *, is_job: bool = False) -> None:
        self._is_job, self._is_closed = is_job, False
        self._process: WorkerProcess | None = None
        self._lock = threading.Lock()

    def execute_task(
        self, task: Task, emit: Emit = lambda *_: None, is_cancelled: Callable[[], bool] = lambda: False
    ) -> Any:
        """Block until `task` ends, so never call this in the GUI thread."""
        with self._lock:
            try:
                event_name, value = self._wait_for_result(task, emit, is_cancelled)
            except BaseException as error:
                self._stop_process()
                if not isinstance(error, EOFError):
                    raise
                raise RegionlensError(
                    "The background process ended unexpectedly, perhaps for lack of memory. "
                    "Try again: the photos it had finished are not repeated."
                ) from None
        if event_name == "errored":
            raise value
        return value

    def close(self) -> None:
        self._is_closed = True
        with self._lock:
            self._stop_process()

    def _wait_for_result(self, task: Task, emit: Emit, is_cancelled: Callable[[], bool]) -> tuple[str, Any]:
        if self._process:
            self._process.send_item(task)
        while not (self._is_closed or is_cancelled()):
            process = self._process = self._process or WorkerProcess(_execute_remotely, is_job=self._is_job)
            if process.pipe.poll(_POLL_INTERVAL):
                event_name, value = process.receive_event()
                if event_name in ("returned", "errored"):
                    return event_name, value
                process.send_item(task) if event_name == "started" else emit(event_name, value)
            elif process.has_failed_to_start:
                raise EOFError
        raise Cancelled

    def _stop_process(self) -> None:
        if self._process:
            self._process.stop_process()
        self._process = None


def _execute_remotely(task: Task, emit: Emit) -> Any:
    """Replace an unexpected exception, which may not be picklable, with one that carries its traceback."""
    try:
        return execute_task(task, emit)
    except (RegionlensError, Cancelled):
        raise
    except Exception as error:
        replacement = RuntimeError(f"{type(error).__name__}: {error}")
        replacement.add_note(traceback.format_exc())
        raise replacement from None
