"""A cache of photo headers and sidecar summaries, so that an unchanged file is read only once."""

import ctypes
import hashlib
import json
import os
import stat
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import PIL

from engine.io import xmp
from engine.io.digest import compute_digest
from engine.io.embedded_keywords import read_embedded_tags
from engine.io.generator_marker import is_generated_image
from engine.io.images import describe_failure, get_upright_size, load_image, open_photo
from engine.io.sidecar_provenance import SidecarProvenance
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError, Progress
from engine.utils.threads import read_files

GENERATED_FILE_MESSAGE = "written by regionlens, so not a photo to learn from"

_VERSION = 2
_SAVE_INTERVAL_SECONDS = 10
_PROGRESS_INTERVAL = 500  # In cached files. Progress is reported for every file that is read.


class PhotoHeader(NamedTuple):
    digest: str
    width: int
    height: int
    flat: list[str]
    tree: list[list[str]]
    legacy_keywords: list[str]  # IPTC keywords in an old code page, in hexadecimal.


class SidecarSummary(NamedTuple):
    extension: str | None  # None if the file is empty, as after a power failure.
    flat: list[str]
    tree: list[list[str]]
    provenance_json: str


class _PendingFile(NamedTuple):
    path: str
    directory: str
    entries: dict[str, Any]  # The directory's cached (signature, result) pairs, by file name.
    name: str
    signature: str


def read_photo_headers(
    paths: Iterable[str], cache: Cache, progress: Progress, verify: bool, jobs: int | None
) -> dict[str, PhotoHeader | str]:
    """Read each photo's header, or the reason that it is unusable. `verify` also decodes the pixels."""
    reader_version = PIL.__version__
    results = read_files_cached(
        "Reading photos", reader_version, paths, read_photo_header_fields, cache, progress, jobs
    )
    if verify:
        usable_paths = (path for path, result in results.items() if not isinstance(result, str))
        decode_errors = read_files_cached(
            "Checking photos", reader_version, usable_paths, _verify_decoding, cache, progress, jobs
        )
        results |= {path: reason for path, reason in decode_errors.items() if reason}
    return {
        path: result if isinstance(result, str) else PhotoHeader(*result) for path, result in results.items()
    }


def read_sidecar_summaries(
    paths: Iterable[str], cache: Cache, progress: Progress
) -> dict[str, SidecarSummary | str]:
    results = read_files_cached("Reading sidecars", "", paths, summarize_sidecar, cache, progress, 1)
    return {
        path: result if isinstance(result, str) else SidecarSummary(*result)
        for path, result in results.items()
    }


def read_photo_header_fields(path: str) -> tuple[Any, ...]:
    """Read the fields of `PhotoHeader`, as a JSON-serializable tuple."""
    with open_photo(path) as (image, stream):
        if is_generated_image(image):
            raise PhotoError(GENERATED_FILE_MESSAGE)
        digest = compute_digest(image, stream)
        tags, legacy_keywords = read_embedded_tags(image, stream)
        return digest, *get_upright_size(image), tags.flat, tags.tree, legacy_keywords


def _verify_decoding(path: str) -> None:
    load_image(Path(path), 64)


def summarize_sidecar(path: str) -> tuple[Any, ...]:
    """Read the fields of `SidecarSummary`, as a JSON-serializable tuple."""
    data = xmp.read_sidecar(path)
    if not data.strip():
        return None, (), (), ""
    rdf = xmp.parse_rdf(data)
    tags = xmp.read_user_tags(rdf)
    return xmp.get_described_extension(rdf), tags.flat, tags.tree, SidecarProvenance.read_json(rdf)


def read_files_cached(
    stage: str,
    reader_version: str,
    paths: Iterable[str],
    read: Callable[[str], Any],
    cache: Cache,
    progress: Progress,
    jobs: int | None,
) -> dict[str, Any]:
    """Return `read(path)` or its error message, by path. One cache entry holds a directory's results."""
    paths_by_directory: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        paths_by_directory[path.rpartition(os.sep)[0]].append(path)
    prefix = f"files:{_VERSION}:{stage}:{reader_version}"
    keys = {
        directory: f"{prefix}:{hashlib.sha256(os.fsencode(directory)).hexdigest()[:32]}"
        for directory in paths_by_directory
    }
    cached = cache.get_values(list(keys.values()))
    total_count = sum(map(len, paths_by_directory.values()))
    results: dict[str, Any] = {}
    unsaved: dict[str, dict[str, Any]] = {}
    saved_at = monotonic()

    def save_entries() -> None:
        cache.put_values(
            {
                keys[directory]: _serialize_entries(directory, entries)
                for directory, entries in unsaved.items()
            }
        )
        unsaved.clear()

    def iterate_pending_files() -> Iterator[tuple[_PendingFile, str, int]]:
        for directory, directory_paths in paths_by_directory.items():
            entries = json.loads(cached.pop(keys[directory], b"{}"))
            for path in directory_paths:
                name = path[len(directory) + 1 :]
                if len(results) % _PROGRESS_INTERVAL == 0:
                    progress(stage, len(results), total_count)
                try:
                    signature, size = _get_file_signature(path)
                except OSError as error:
                    results[path] = describe_failure(error)
                    continue
                if (entry := entries.get(name)) and entry[0] == signature:
                    results[path] = entry[1]
                else:
                    results[path] = None  # Preserves the input order, whichever read finishes first.
                    yield _PendingFile(path, directory, entries, name, signature), path, size

    try:
        with closing(read_files(partial(_try_read, read), iterate_pending_files(), jobs)) as read_results:
            for file, (result, is_cacheable) in read_results:
                results[file.path] = result
                if is_cacheable:
                    file.entries[file.name] = (file.signature, result)
                    unsaved[file.directory] = file.entries
                if monotonic() > saved_at + _SAVE_INTERVAL_SECONDS:
                    save_entries()
                    saved_at = monotonic()
                progress(stage, len(results), total_count)
    finally:
        save_entries()
    if total_count:
        progress(stage, total_count, total_count)
    return results


def _get_file_signature(path: str) -> tuple[str, int]:
    """Return a signature that changes whenever the file does, and the file's size in bytes."""
    try:
        status = os.stat(path)  # noqa: PTH116 (Path objects would double the time to reload a directory)
    except ValueError:
        raise OSError(0, "no file can have this name here; check it, and that the locale is UTF-8") from None
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "not an ordinary file")
    return f"{status.st_size} {status.st_mtime_ns} {get_change_time(path, status)}", status.st_size


def _try_read(read: Callable[[str], Any], path: str) -> tuple[Any, bool]:
    """Return the result or error message, and whether to cache it. I/O and memory errors are transient."""
    try:
        return read(path), True
    except (OSError, MemoryError) as error:
        return describe_failure(error), False
    except PhotoError as error:
        cause = error.__cause__
        if isinstance(cause, MemoryError) or (isinstance(cause, OSError) and cause.strerror):
            return describe_failure(cause), False
        return str(error), True


def _serialize_entries(directory: str, entries: dict[str, Any]) -> bytes:
    """Serialize `entries` as JSON, without those of deleted files."""
    with suppress(OSError):
        entries = {name: entries[name] for name in os.listdir(directory + os.sep) if name in entries}  # noqa: PTH208
    return json.dumps(entries, separators=(",", ":")).encode()


CLOCK_SLACK = 2  # Seconds: the timestamp resolution of memory cards.
_READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _BASIC_INFO = 0x80, 7, 3, 0
_INVALID_HANDLE = ctypes.c_void_p(-1).value
_TICKS_BEFORE_1970 = 116_444_736 * 10**9  # Windows counts tenths of a microsecond from 1601.


def get_change_time(path: str, status: os.stat_result) -> int:
    """Return the change time in nanoseconds. On Windows `st_ctime` is the creation time, so query NTFS."""
    return (
        _get_windows_change_time(path) or status.st_ctime_ns
        if sys.platform == "win32"
        else status.st_ctime_ns
    )


def has_changed_since(path: str, timestamp: float, existed: bool = True) -> bool:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs more)
    except (OSError, ValueError):
        return existed
    return max(status.st_mtime_ns, get_change_time(path, status)) > (timestamp - CLOCK_SLACK) * 1e9


def _get_windows_change_time(path: str) -> int:
    """Return the change time in nanoseconds since 1970, or 0 if the file system has none."""
    kernel = _load_kernel32()
    handle = kernel.CreateFileW(path, _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
    if handle == _INVALID_HANDLE:
        return 0
    info = (ctypes.c_int64 * 5)()  # FILE_BASIC_INFO: creation, access, write and change times, attributes.
    kernel.GetFileInformationByHandleEx(ctypes.c_void_p(handle), _BASIC_INFO, info, ctypes.sizeof(info))
    kernel.CloseHandle(ctypes.c_void_p(handle))
    return max(0, 100 * (info[3] - _TICKS_BEFORE_1970))


@cache
def _load_kernel32() -> Any:
    kernel = ctypes.WinDLL("kernel32")  # type: ignore[attr-defined, unused-ignore]
    kernel.CreateFileW.restype = ctypes.c_void_p
    return kernel
