"""Suppression of a library's warning that preserves the host program's warning filters."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def suppress_warning(filter_entry: tuple[Any, ...]) -> Iterator[None]:
    """Temporarily insert `filter_entry` into `warnings.filters`.

    `warnings.catch_warnings` would also discard the filters that other threads add meanwhile.
    """
    filters: Any = warnings.filters
    filters.insert(0, filter_entry)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(filter_entry)
