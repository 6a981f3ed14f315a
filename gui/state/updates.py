"""Batched state updates. The import contract allows only controllers to import this module."""

from collections.abc import Iterator
from contextlib import contextmanager

from gui.state.app_state import AppState


@contextmanager
def batch_updates(state: AppState) -> Iterator[None]:
    """Allow field writes, and notify when the outermost batch ends, so observers see no partial update."""
    pending = state.pending
    pending.depth += 1
    try:
        yield
    finally:
        pending.depth -= 1
        if not pending.depth:
            changed, pending.changed = pending.changed, {}
            for model in state.models:
                if fields := changed.get(state, set()) | changed.get(model, set()):
                    model.changed.emit(fields)
