"""A result that several threads may need, computed by the first."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class LazyResult(Generic[Value]):
    """`value` is None until `compute` has returned. An exception is not kept, so the next call retries."""

    def __init__(self, compute: Callable[[], Value]) -> None:
        self.value: Value | None = None
        self._compute: Callable[[], Value] | None = compute
        self._lock = threading.Lock()

    def get_value(self) -> Value:
        """Block until the value is computed."""
        with self._lock:
            if self._compute:
                self.value, self._compute = self._compute(), None  # Releases the inputs.
            assert self.value is not None
            return self.value
