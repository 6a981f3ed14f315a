"""The locations of review files, and discovery of those that may refer to a dataset's photos."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs

from engine.io.directories import is_writable
from engine.review.log import REVIEW_FILE_NAME, ReviewLog
from engine.types.dataset import Dataset
from engine.utils import resource_paths
from engine.utils.cache import Cache
from engine.utils.errors import RegionlensError

_MAX_SUBSTRING_SEARCHES = 10  # Splitting a file costs about as much as searching it this many times.


def get_writable_log_path(directory: Path) -> Path:
    """Return the path for new decisions: in `directory`, or the fallback if it is read-only or the demo."""
    local_path = directory / REVIEW_FILE_NAME
    writable = is_writable(local_path if os.path.exists(local_path) else directory)  # noqa: PTH110
    is_demo = directory.resolve().is_relative_to(resource_paths.DEMO_DIRECTORY.resolve())
    return local_path if writable and not is_demo else _get_fallback_path(directory)


def open_log(directory: Path, *, quiet: bool = False, cache: Cache | None = None) -> ReviewLog:
    """Read the review file in `directory` and its fallback in the user's data. Neither need exist."""
    return ReviewLog(
        directory, [directory / REVIEW_FILE_NAME, _get_fallback_path(directory)], quiet=quiet, cache=cache
    )


def find_related_logs(dataset: Dataset, excluded_path: Path) -> tuple[list[ReviewLog], "RemoteLogs"]:
    """Find the review logs for `dataset`, except that of the directory `excluded_path`.

    Returns:
        The logs in, above and below the photos' directories, and the logs of other registered directories,
        from which photos may have been moved.
    """
    relative_directories = {photo.name.rpartition("/")[0] for photo in dataset.photos} | {""}
    directories = {Path(os.path.normpath(dataset.root / name)) for name in relative_directories}
    directories |= {parent for directory in directories for parent in directory.parents}
    registered_directories = _read_registered_directories()
    # A directory whose photos have all been moved still holds their decisions.
    directories |= {
        child
        for directory in directories
        if directory.is_relative_to(dataset.root)
        for child in _list_subdirectories(directory)
    }
    directories |= {
        directory for directory in registered_directories if directory.is_relative_to(dataset.root)
    }
    log_files = _find_log_files(directories)
    related_logs = [
        open_log(directory)
        for directory in dict.fromkeys(directory for directory, _ in log_files)
        if directory != excluded_path
    ]
    register_directories(directory for directory, _ in log_files)
    return related_logs, RemoteLogs(_find_log_files(registered_directories - directories))


class RemoteLogs:
    """Other datasets' review files. They can be large, so only those that refer to a photo are parsed."""

    def __init__(self, log_files: list[tuple[Path, Path]]) -> None:
        self._log_files = log_files
        self._logs: dict[Path, ReviewLog] = {}  # By directory.

    def select_for_dataset(self, dataset: Dataset) -> list[ReviewLog]:
        digests = {photo.digest.encode() for photo in dataset.photos} if self._log_files else set()
        for directory, log_path in self._log_files:
            with suppress(RegionlensError, OSError):  # An unreadable log of another dataset is no error here.
                if directory not in self._logs and _can_refer_to_photos(log_path.read_bytes(), digests):
                    self._logs[directory] = open_log(directory, quiet=True)
        return [self._logs[directory] for directory in sorted(self._logs)]


def _can_refer_to_photos(content: bytes, digests: set[bytes]) -> bool:
    """Check whether `content` contains one of `digests`, or a path outside the log's directory."""
    if any(marker in content for marker in (b"../", b":/", b'"/')):
        return True
    if len(digests) < _MAX_SUBSTRING_SEARCHES:
        return any(digest in content for digest in digests)
    return not digests.isdisjoint(content.split(b'"'))


def register_directories(directories: Iterable[Path]) -> None:
    """Register directories that have review files, so that decisions follow a photo moved elsewhere."""
    if new_directories := set(directories) - _read_registered_directories():
        with suppress(OSError):
            _get_fallback_directory().mkdir(parents=True, exist_ok=True)
            with _get_registry_path().open("a", encoding="ascii") as stream:
                stream.write(
                    "".join(f"{json.dumps(str(directory))}\n" for directory in sorted(new_directories))
                )


def _read_registered_directories() -> set[Path]:
    directories = set()
    with suppress(OSError):
        for line in _get_registry_path().read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                directories.add(Path(json.loads(line)))
    return directories


def _list_subdirectories(directory: Path) -> list[Path]:
    with suppress(OSError, ValueError), os.scandir(directory) as entries:
        return [Path(entry.path) for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []


def _find_log_files(directories: Iterable[Path]) -> list[tuple[Path, Path]]:
    first_fallback_path = next(_get_fallback_directory().glob("*.jsonl"), None)
    return [
        (directory, log_path)
        for directory in sorted(directories)
        for log_path in (
            directory / REVIEW_FILE_NAME,
            *([_get_fallback_path(directory)] if first_fallback_path else []),
        )
        if os.path.isfile(log_path)  # noqa: PTH113 (Path.is_file raises for an inaccessible directory)
    ]


def _get_fallback_directory() -> Path:
    return platformdirs.user_data_path("regionlens") / "reviews"


def _get_registry_path() -> Path:
    return _get_fallback_directory() / "folders.txt"


def _get_fallback_path(directory: Path) -> Path:
    return (
        _get_fallback_directory()
        / f"{hashlib.sha256(os.fsencode(directory.resolve())).hexdigest()[:24]}.jsonl"
    )
