"""A parallel map over worker processes, in which a crash fails only the current item."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.connection import wait
from typing import TypeVar

from engine.utils.errors import PhotoError, RegionlensError
from engine.utils.worker_process import Emit, WorkerProcess

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_QUEUE_LENGTH = 4  # Items sent ahead to each worker, so that none waits for the parent.
_POLL_SECONDS = 0.1
MAX_WORKER_COUNT = 61 if os.name == "nt" else sys.maxsize  # Windows waits on at most 63 pipes at once.
_START_FAILURE_MESSAGE = "A worker process could not start. Try --jobs 1."


def map_unordered(
    task: Callable[[Item], Result], items: Sequence[Item], jobs: int, on_idle: Callable[[], None]
) -> Iterator[tuple[Item, Result | PhotoError]]:
    """Yield each item with its result, in any order. An item that crashes its worker yields a `PhotoError`.

    `on_idle` is called after each poll interval without a result, and may raise to cancel the work.
    """
    jobs = min(jobs, MAX_WORKER_COUNT)
    pending = deque(items)
    queues: dict[WorkerProcess, deque[Item]] = {}  # The items sent to each worker and not yet answered.
    try:
        while pending or any(queues.values()):
            while pending and len(queues) < jobs:
                queues[WorkerProcess(partial(_apply_task, task))] = deque()
            for worker, queue in queues.items():
                # Near the end, items are sent singly so that all workers finish together.
                while worker.has_started and pending and len(queue) < _get_queue_limit(len(pending), jobs):
                    queue.append(pending.popleft())
                    worker.send_item(queue[-1])
            ready_pipes = wait([worker.pipe for worker in queues], _POLL_SECONDS)
            if not ready_pipes:
                if any(worker.has_failed_to_start for worker in queues):
                    raise RegionlensError(_START_FAILURE_MESSAGE)
                on_idle()
            for worker in [worker for worker in queues if worker.pipe in ready_pipes]:
                try:
                    event_name, result = worker.receive_event()
                except EOFError:
                    queue = queues.pop(worker)
                    worker.stop_process()
                    if not worker.has_started:
                        raise RegionlensError(_START_FAILURE_MESSAGE) from None
                    if queue:
                        fatal_item = queue.popleft()
                        pending.extend(queue)
                        yield fatal_item, PhotoError("the process reading it died; the file may be damaged")
                    continue
                if event_name == "errored" and not isinstance(result, PhotoError):
                    raise result
                if event_name != "started":
                    yield queues[worker].popleft(), result
    finally:
        for worker in queues:
            worker.stop_process()


def is_importable_in_worker(instance: object) -> bool:
    """Return whether the class of `instance` is importable: not defined in a script, notebook or function."""
    return type(instance).__module__ != "__main__" and "<locals>" not in type(instance).__qualname__


def _get_queue_limit(pending_count: int, worker_count: int) -> int:
    return min(_MAX_QUEUE_LENGTH, 1 + pending_count // worker_count)


def _apply_task(task: Callable[[Item], Result], item: Item, emit: Emit) -> Result:
    return task(item)
