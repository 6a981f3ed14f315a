"""Tuning of the C allocator and of the garbage collector."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

_BLOCK_BYTES = 30 * 10**6  # Just under 32 MiB, the maximum of glibc's dynamic mmap threshold.
_M_ARENA_MAX = -8  # From malloc.h.


@cache
def raise_mmap_threshold() -> None:
    """Make glibc reuse freed arrays, which avoids page faults for every photo. Other allocators ignore this.

    Freeing a memory-mapped block raises the process's dynamic mmap threshold to its size: see mallopt(3).
    """
    np.empty(_BLOCK_BYTES, np.uint8)


def use_single_arena() -> None:
    """Make glibc serve all threads from one arena.

    By default there are up to eight arenas per core, and each keeps the peak that its threads have reached.
    """
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Return the free pages between live allocations to the system."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(function_name: str, *arguments: int) -> None:
    """Do nothing under another C library."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), function_name, None)):
        function(*arguments)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Allocate many long-lived objects without the full collections that they would trigger."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
