"""Computing mask edits outside the GUI thread, and storing them in the order they were made."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from engine.editing.coverage import mark_covered_instances
from engine.inference.annotation import Annotation
from engine.io.fingerprint import get_fingerprints
from engine.types.edits import MaskEdit
from engine.utils.cache import Cache
from gui.controllers.review import ReviewController
from gui.rendering.instance_map import PendingMask
from gui.state.app_state import AppState
from gui.workers.worker import Worker

Operation = Callable[[Annotation], Sequence[MaskEdit]]


class EditRequest(NamedTuple):
    photo_index: int
    annotation: Annotation  # The draft that was displayed. It gets the photo's latest edits when it is used.
    operation: Operation
    status_message: str
    pending_masks: tuple[PendingMask, ...] = ()


class EditQueue(QObject):
    """Each request is one undo step, and sees the edits of those before it."""

    item_added = Signal()
    request_ended = Signal(object)  # The `EditRequest`, whether it was stored or failed.

    def __init__(self, state: AppState, review: ReviewController) -> None:
        super().__init__(state)
        self._state, self._review = state, review
        self._items: deque[EditRequest | Callable[[], object]] = deque()
        self._worker = Worker(self)
        self._worker.returned.connect(self._on_result)
        self._worker.errored.connect(self._on_result)
        self._worker.finished.connect(self._start_next_item)
        review.flush_callbacks.append(self.flush_requests)

    @property
    def has_items(self) -> bool:
        return bool(self._items)

    @property
    def is_busy(self) -> bool:
        return self.has_items or self._worker.is_running

    def add_item(self, item: EditRequest | Callable[[], object]) -> None:
        """Queue a request, or a callback to run in the GUI thread once the earlier requests are stored."""
        self._items.append(item)
        self._start_next_item()
        self.item_added.emit()

    def flush_requests(self) -> None:
        """Store everything now, because the dataset or the window is about to close."""
        self._worker.close()
        while self._items:
            if isinstance(item := self._items[0], EditRequest):
                try:
                    result: Sequence[MaskEdit] | Exception = self._create_task(item)()
                except Exception as error:
                    result = error
                self._on_result(result)
            else:
                self._items.popleft()
                item()

    def _start_next_item(self) -> None:
        while self._items and not self._worker.is_running:
            if isinstance(item := self._items[0], EditRequest):
                self._worker.start_task(self._create_task(item))
            else:
                self._items.popleft()
                item()

    def _create_task(self, request: EditRequest) -> Callable[[], Sequence[MaskEdit]]:
        photo = self._state.get_photo(request.photo_index)
        cache = self._state.dataset.cache if self._state.dataset else None
        return partial(_compute_edits, request.operation, request.annotation.with_photo(photo), cache)

    def _on_result(self, result: Sequence[MaskEdit] | Exception) -> None:
        request = self._items.popleft()
        assert isinstance(request, EditRequest)
        if isinstance(result, Exception):
            self._state.failed.emit(result)
        elif result:
            photo = self._state.get_photo(request.photo_index)
            self._review.apply_decision(
                lambda review: review.record_edits(photo, result), request.status_message
            )
        self.request_ended.emit(request)


def _compute_edits(operation: Operation, annotation: Annotation, cache: Cache | None) -> Sequence[MaskEdit]:
    """Run `operation`, and fill the caches of the slow steps of `Review.record_edits`."""
    photo, edits = annotation.photo, list(operation(annotation))
    mark_covered_instances(photo, edits)
    if edits and cache and not photo.edits:
        get_fingerprints([photo], cache)
    return edits
