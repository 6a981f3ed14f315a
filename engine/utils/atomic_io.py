"""Atomic file writes, which leave the old file intact after a failure or a crash, and overwrite checks."""

import os
import secrets
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from engine.utils.errors import OverwriteError, RegionlensError

_PARTIAL_FILE_NAME = ".regionlens-{}.part"
_STALE_AGE_SECONDS = 3600
_FILE_IN_USE_ERRORS = (5, 32)  # Windows' "access denied" and "sharing violation".
_RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.2, 0.5)


@contextmanager
def write_atomically(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a stream whose content atomically replaces `path` when the block ends.

    `durable` calls fsync before the rename, so that a power failure cannot leave an empty file.
    """
    partial_path = None
    try:
        target, mode = _resolve_symlink(path)
        if mode and not stat.S_ISREG(mode):
            raise RegionlensError(
                f"Cannot write {path}: it is a folder or a device. Give the name of a file."
            )
        if not target.parent.is_dir():
            target = Path(os.path.realpath(target))
            target.parent.mkdir(parents=True, exist_ok=True)
        directory = target.parent
        _remove_stale_partial_files(directory)
        partial_path = directory / _PARTIAL_FILE_NAME.format(secrets.token_hex(6))
        with partial_path.open("xb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if mode:
            partial_path.chmod(stat.S_IMODE(mode))
        _replace_with_retries(partial_path, target)
        partial_path = None
    except OSError as error:
        remedy = "Free some space or choose a folder you can write to."
        if getattr(error, "winerror", None) in _FILE_IN_USE_ERRORS:
            remedy = "It may be read-only, or open in another program such as Excel."
        raise RegionlensError(
            f"Cannot write {path}: {error.strerror or error}. Nothing there was changed. {remedy}"
        ) from error
    finally:
        if partial_path:
            with suppress(OSError):
                partial_path.chmod(0o600)  # Windows cannot delete a read-only file.
            with suppress(OSError):
                partial_path.unlink()


def _resolve_symlink(path: Path) -> tuple[Path, int]:
    """Return `path`, resolved if it is a symlink, and its `st_mode`, or 0 if the file does not exist."""
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            path = Path(os.path.realpath(path))
            mode = path.stat().st_mode
    except FileNotFoundError:
        mode = 0
    return path, mode


def _replace_with_retries(source: Path, target: Path) -> None:
    """Replace `target` with `source`, retrying on Windows, where scanners and indexers briefly lock files."""
    for delay in _RETRY_DELAYS_SECONDS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay)
    source.replace(target)


@cache
def _remove_stale_partial_files(directory: Path) -> None:
    """Delete the partial files of killed processes. A recent file may belong to a running process."""
    for partial_path in directory.glob(_PARTIAL_FILE_NAME.format("[0-9a-f]" * 12)):
        with suppress(OSError):
            if partial_path.stat().st_mtime < time.time() - _STALE_AGE_SECONDS:
                partial_path.unlink()


def check_writable(path: Path, *, is_directory: bool = False) -> None:
    """Raise `RegionlensError` if an output cannot be created at `path`. Call it before a long job."""
    real_path = Path(os.path.realpath(path))
    directory = next(
        filter(os.path.exists, [real_path, *real_path.parents] if is_directory else real_path.parents),
        real_path.parent,
    )
    if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
        raise RegionlensError(f"Cannot write {path}: {directory} is not a folder you can write to.")


def check_overwritable(path: Path, is_generated: Callable[[Path], bool]) -> None:
    """Raise `OverwriteError` if `path` exists, unless it is an empty file or `is_generated(path)`."""
    try:
        is_protected = path.exists() and not (
            path.is_file() and (path.stat().st_size == 0 or is_generated(path))
        )
    except OSError:
        is_protected = True
    if is_protected:
        raise OverwriteError(
            f"{path} exists and was not written by regionlens, or has been changed since. "
            "Choose another name, or pass --overwrite."
        )


def check_not_inputs(outputs: Iterable[Path], photos: Iterable[Path]) -> None:
    """Raise `OverwriteError` if an output is one of the photos, under any name.

    Compares file identities, not names: on macOS and Windows, `IMG.png` is `IMG.PNG`.
    """
    outputs_by_identity = {identity: path for path in outputs if (identity := _get_file_identity(path))}
    for photo in photos if outputs_by_identity else ():
        if (identity := _get_file_identity(photo)) in outputs_by_identity:
            raise OverwriteError(
                f"{outputs_by_identity[identity]} is one of the photos, and photos are never replaced. "
                "Choose another name or folder."
            )


def _get_file_identity(path: Path) -> object:
    """Return a hashable identity of the file at `path`, or None if it cannot be accessed."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    # Some network drives report no inode numbers.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path).casefold()
