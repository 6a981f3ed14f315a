"""Thread counts, BLAS thread limits and bounded parallel maps."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Tag = TypeVar("Tag")

_MIN_THREADED_FILE_BYTES = 200_000  # Reading a smaller file mostly holds the GIL.
_MAX_READER_THREAD_COUNT = 8  # Each may hold a whole decoded photo.

_lock = threading.Lock()
_active_limits: dict[Any, Any] = {}
_reference_count = 0


def count_available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    thread_count: int,
    max_pending: int,
    is_large: Callable[[Item], bool],
) -> Generator[tuple[Item, Result], None, None]:
    """Yield each item with `function(item)`, in order, consuming `items` lazily.

    Args:
        max_pending: How many large items may be in the pool at once, which bounds memory.
        is_large: Selects the items for the thread pool. The others mostly hold the GIL, so they run faster
            in the calling thread.
    """
    # Each large item, with the results of the small items that follow it.
    pending: deque[tuple[Item, Future[Result], list[tuple[Item, Result]]]] = deque()

    def pop_oldest() -> list[tuple[Item, Result]]:
        large_item, future, small_results = pending.popleft()
        return [(large_item, future.result()), *small_results]

    pool = ThreadPoolExecutor(thread_count)
    try:
        for item in items:
            if thread_count > 1 and is_large(item):
                pending.append((item, pool.submit(function, item), []))
            elif pending:
                pending[-1][2].append((item, function(item)))
            else:
                yield item, function(item)
            while pending and (len(pending) > max_pending or pending[0][1].done()):
                yield from pop_oldest()
        while pending:
            yield from pop_oldest()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit BLAS to one thread. On small matrices, more only add contention, especially under load.

    The limit is process-wide, so it is reference-counted and lifted when the last context exits.
    """
    global _reference_count
    with _lock:
        controller = _get_blas_controller("scipy.linalg" in sys.modules)
        if controller not in _active_limits:
            _active_limits[controller] = controller.limit(limits=1, user_api="blas")
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            while _active_limits and not _reference_count:
                _active_limits.popitem()[1].restore_original_limits()


@cache
def _get_blas_controller(is_scipy_loaded: bool) -> Any:
    """Create a controller of the loaded BLAS libraries.

    It controls only libraries that are already loaded. SciPy has a separate BLAS, so `is_scipy_loaded` is the
    cache key.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def read_files(
    read_file: Callable[[str], Result], files: Iterable[tuple[Tag, str, int]], jobs: int | None
) -> Generator[tuple[Tag, Result], None, None]:
    """Yield `(tag, read_file(path))` for each `(tag, path, size in bytes)` in `files`, in order."""
    thread_count = jobs or min(_MAX_READER_THREAD_COUNT, count_available_cores())
    results = map_in_threads(
        lambda file: read_file(file[1]),
        files,
        thread_count=thread_count,
        max_pending=2 * thread_count,
        is_large=lambda file: file[2] >= _MIN_THREADED_FILE_BYTES,
    )
    with closing(results):
        for (tag, _, _), result in results:
            yield tag, result
