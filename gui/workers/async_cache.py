"""An LRU cache whose items are computed in the background."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from gui.workers.execution import Task
from gui.workers.worker import Worker

_MAX_QUEUE_LENGTH = 200
_MAX_IMAGE_BYTES = 96 * 2**20  # Five photos of 2048 × 2048 pixels, or several screens of thumbnails.


class AsyncCache(QObject):
    """Compute items one at a time. They are read by key, so a late result cannot be mistaken for another.

    The item of a task that raises is its exception. The cache is bounded by its item count and by the
    bytes of its images, but always keeps the newest item.
    """

    loaded = Signal(object)  # The key.

    def __init__(self, max_item_count: int, parent: QObject) -> None:
        super().__init__(parent)
        self._max_item_count = max_item_count
        self._items: OrderedDict[Hashable, Any] = OrderedDict()
        self._queue: OrderedDict[Hashable, Task] = OrderedDict()  # The last runs first.
        self._image_bytes = 0
        self._running_key: Hashable = None
        self._is_closed = False
        self._worker = Worker(self)
        self._worker.returned.connect(self._on_result)
        self._worker.errored.connect(self._on_result)
        self._worker.finished.connect(self._start_next_task)

    @property
    def is_busy(self) -> bool:
        return bool(self._queue) or self._running_key is not None

    def get_item(self, key: Hashable) -> Any:
        if key in self._items:
            self._items.move_to_end(key)
        return self._items.get(key)

    def request_items(self, tasks: Mapping[Any, Task]) -> None:
        """Replace the queue with the missing items of `tasks`, which are computed in order."""
        self._queue = OrderedDict((key, tasks[key]) for key in reversed([*tasks]) if self._is_missing(key))
        self._start_next_task()

    def request_item(self, key: Hashable, task: Task) -> None:
        """Put a missing item at the front of the queue."""
        if self._is_missing(key):
            self._queue[key] = task
            self._queue.move_to_end(key)
            if len(self._queue) > _MAX_QUEUE_LENGTH:
                self._queue.popitem(last=False)
            self._start_next_task()

    def clear_items(self) -> None:
        self._worker.cancel_task()
        self._running_key = None
        self._queue.clear()
        self._items.clear()
        self._image_bytes = 0

    def close(self) -> None:
        self._is_closed = True
        self.clear_items()
        self._worker.close()

    def _is_missing(self, key: Hashable) -> bool:
        return not self._is_closed and self.get_item(key) is None and key != self._running_key

    def _start_next_task(self) -> None:
        if self._queue and not self._worker.is_running:
            self._running_key, task = self._queue.popitem()
            self._worker.start_task(task)

    def _on_result(self, result: object) -> None:
        key, self._running_key = self._running_key, None
        self._items[key] = result
        self._image_bytes += _count_image_bytes(result)
        while len(self._items) > (1 if self._image_bytes > _MAX_IMAGE_BYTES else self._max_item_count):
            self._image_bytes -= _count_image_bytes(self._items.popitem(last=False)[1])
        self.loaded.emit(key)


def _count_image_bytes(item: object) -> int:
    """Count the bytes of `item` if it is an image, or of the images in a tuple."""
    parts = item if isinstance(item, tuple) else (item,)
    return sum(part.sizeInBytes() for part in parts if isinstance(part, QImage))
