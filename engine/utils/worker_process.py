"""A spawned process that applies a function to the items it is sent, and never outlives its parent."""

import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from queue import SimpleQueue
from types import FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from engine.utils.errors import Cancelled

# Sends an event to the parent: a name, such as "returned", and a value.
Emit = Callable[[str, Any], object]

_SINGLE_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_CLEANUP_TIMEOUT = 0.7  # Seconds between SIGTERM and SIGKILL.
_PICKLE_PROTOCOL = 5  # The first with out-of-band buffers.
_MIN_OUT_OF_BAND_BYTES = 2**20
_CHUNK_BYTES = 2**22
_spawn_lock = threading.Lock()


class WorkerProcess:
    """Call `function(item, emit)` in a new process for each item sent.

    The process emits "started" once. For each item it then emits whatever `function` emits, and last
    "returned" with the result or "errored" with the exception.

    Args:
        is_job: The process handles one item at a lower priority, may use all cores and start workers, and
            gets `Cancelled` when it is stopped, so that it can remove partial files.
    """

    def __init__(self, function: Callable[[Any, Emit], Any], *, is_job: bool = False) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe: Any  # Its class differs on Windows.
        self.pipe, child_pipe = context.Pipe()
        self.has_started, self._is_job = False, is_job
        self._process = context.Process(
            target=_run_worker, args=(child_pipe, function, is_job), daemon=not is_job
        )
        with child_pipe, _prepare_spawn(() if is_job else _SINGLE_THREAD_VARIABLES):
            self._process.start()

    @property
    def has_failed_to_start(self) -> bool:
        """On Windows the pipe does not show this: the parent holds both ends until the child takes one."""
        return not self.has_started and not self._process.is_alive()

    def send_item(self, item: Any) -> None:
        with suppress(ConnectionError):  # `receive_event` reports a dead process.
            _send_object(self.pipe, item)

    def receive_event(self) -> tuple[str, Any]:
        """Block until the next event. Raises `EOFError` if the process has died."""
        try:
            data, buffers = _read_pickle(self.pipe)
        except OSError as error:
            raise EOFError from error
        self.has_started = True
        return pickle.loads(data, buffers=buffers)

    def stop_process(self) -> None:
        if self._is_job:
            self._process.terminate()
            self._process.join(_CLEANUP_TIMEOUT)
        self._process.kill()
        self._process.join()
        self.pipe.close()


@contextmanager
def _prepare_spawn(single_thread_variables: tuple[str, ...]) -> Iterator[None]:
    """Set the state that a child process inherits, and restore it afterwards."""
    with _spawn_lock, ExitStack() as stack:
        if sys.platform != "win32":  # Block SIGINT, so that Ctrl+C cannot interrupt the child's imports.
            resource_tracker.ensure_running()  # Starting it later would unblock SIGINT.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        # Hiding the main module stops the child from running the user's script again.
        stack.callback(sys.modules.update, __main__=sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
        for name in single_thread_variables:
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            else:
                stack.callback(os.environ.pop, name)
            os.environ[name] = "1"
        yield


def _run_worker(pipe: Connection, function: Callable[[Any, Emit], Any], is_job: bool) -> None:
    def emit_event(name: str, value: Any) -> None:
        _send_object(pipe, (name, value))

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl+C.
    if is_job and hasattr(os, "nice"):
        os.nice(5)
    # A pipe buffers only 8 KB on Windows and macOS. Receiving in a thread prevents a deadlock in which both
    # sides are sending.
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_read_items, args=(pipe, inbox), daemon=True).start()
    with suppress(OSError):
        emit_event("started", None)
        for data, buffers in iter(inbox.get, None):
            try:
                if is_job:
                    signal.signal(signal.SIGTERM, _raise_cancelled)
                event = "returned", function(pickle.loads(data, buffers=buffers), emit_event)
            except Exception as error:
                event = "errored", error
            finally:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            emit_event(*event)
            if is_job:
                return


def _raise_cancelled(*_: object) -> NoReturn:
    raise Cancelled


def _read_items(pipe: Connection, inbox: SimpleQueue[Any]) -> NoReturn:
    with suppress(EOFError, OSError):  # The pipe closes when the parent dies.
        while True:
            inbox.put(_read_pickle(pipe))
    os._exit(1)


class _SnapshotPickler(pickle.Pickler):
    """Copy each object's attributes, and the containers among them, before pickling them.

    Other threads fill an object's caches while it is being pickled, and `copy` is atomic.
    """

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) or not getattr(value, "__dict__", None):
            return NotImplemented
        reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
        if isinstance(reduced, str) or len(reduced) < 3 or not isinstance(reduced[2], dict):
            return reduced
        attributes = {
            name: attribute.copy() if isinstance(attribute, dict | set) else attribute
            for name, attribute in reduced[2].copy().items()
        }
        return (*reduced[:2], attributes, *reduced[3:])


def _send_object(pipe: Connection, value: object) -> None:
    """Send large arrays out of band, because copying them into the pickle would hold the GIL."""
    buffers: list[memoryview] = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _MIN_OUT_OF_BAND_BYTES:
            return True
        buffers.append(buffer.raw())
        return False

    stream = io.BytesIO()
    _SnapshotPickler(stream, _PICKLE_PROTOCOL, buffer_callback=is_in_band).dump(value)
    pipe.send([buffer.nbytes for buffer in buffers])
    for chunk in _split_buffers(buffers):
        pipe.send_bytes(chunk)
    pipe.send_bytes(stream.getbuffer())


def _read_pickle(pipe: Connection) -> tuple[bytes, list[memoryview]]:
    buffers = [np.empty(size, np.uint8).data for size in pipe.recv()]
    for chunk in _split_buffers(buffers):
        pipe.recv_bytes_into(chunk)
    return pipe.recv_bytes(), buffers


def _split_buffers(buffers: list[memoryview]) -> Iterator[memoryview]:
    for buffer in buffers:
        for start in range(0, len(buffer), _CHUNK_BYTES):
            yield buffer[start : start + _CHUNK_BYTES]
