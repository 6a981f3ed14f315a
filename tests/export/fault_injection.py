"""Context managers that interrupt the code inside them. Operations are counted from 0."""

import errno
import itertools
import os
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from engine.utils.errors import RegionlensError
from tests.export.factories import snapshot_directory


@contextmanager
def intercept_disk_operations(callback):
    """Call `callback(name, index)` before each fsync, rename and deletion."""
    counter = itertools.count()

    def wrap_function(name, function):
        def call_function(*args, **kwargs):
            callback(name, next(counter))
            return function(*args, **kwargs)

        return call_function

    with pytest.MonkeyPatch.context() as patch:
        for name in ("fsync", "replace", "unlink"):
            patch.setattr(os, name, wrap_function(name, getattr(os, name)))
        yield


@contextmanager
def simulate_kill(directory, operation_index, *, tears_append=False):
    """Leave the files as they were just before that operation, so that no cleanup handler has any effect.

    `tears_append` also cuts off the end of a line that was appended but not yet synced.
    """
    roots = [directory, Path(os.environ["XDG_DATA_HOME"])]
    snapshot, synced_files = {}, {}

    def read_files():
        return {root / name: data for root in roots for name, data in snapshot_directory(root).items()}

    def take_snapshot(_, index):
        if index < operation_index:
            synced_files.update(read_files())
        elif index == operation_index:
            for path, data in read_files().items():
                is_torn = tears_append and path.suffix == ".jsonl" and data != synced_files.get(path)
                snapshot[path] = data[:-9] if is_torn else data

    synced_files.update(read_files())
    with intercept_disk_operations(take_snapshot):
        yield
    if snapshot:
        current_files = read_files()
        for path in current_files.keys() - snapshot.keys():
            path.unlink()
        for path, data in snapshot.items():
            if current_files.get(path) != data:
                path.write_bytes(data)


@contextmanager
def simulate_full_disk(operation_index):
    """Fail that operation and all later ones, except deletions, and suppress the resulting error."""

    def raise_disk_full(name, index):
        if index >= operation_index and name != "unlink":
            raise OSError(errno.ENOSPC, "No space left on device")

    with intercept_disk_operations(raise_disk_full), suppress(RegionlensError):
        yield


@contextmanager
def make_read_only(*paths):
    """Remove write permission from those of `paths` that exist, and suppress the resulting error."""
    modes = {path: path.stat().st_mode for path in paths if path.exists()}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        with suppress(RegionlensError):
            yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)
