"""Output names, overwrite checks, and CSV and JSON output to a file or to standard output."""

import csv
import hashlib
import io
import json
import math
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from engine.datasets.formats.table_cells import FORMULA_PREFIXES
from engine.export.checksums import make_json_checksum, record_checksum
from engine.io.generator_marker import GENERATOR_NAME
from engine.types.dataset import Photo, SkippedFile
from engine.utils.atomic_io import check_overwritable, check_writable, write_atomically
from engine.utils.errors import RegionlensError
from engine.utils.validation import check_path

STANDARD_OUTPUT = "-"


class BatchResult(NamedTuple):
    written: list[Path]
    skipped: list[SkippedFile]


def check_destination(path: Path | str, is_unmodified: Callable[[Path], bool], overwrite: bool) -> None:
    """Raise unless `path` is writable and is new, passes `is_ours`, or may be overwritten."""
    if str(path) == STANDARD_OUTPUT:
        return
    check_path("path", path)
    check_writable(Path(path))
    if Path(path).is_dir():
        raise RegionlensError(f"{path} is a folder. Give the name of a file.")
    if not overwrite:
        check_overwritable(Path(path), is_unmodified)


@contextmanager
def _open_output(path: Path | str) -> Iterator[BinaryIO]:
    if str(path) == STANDARD_OUTPUT:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with write_atomically(Path(path)) as stream:
            yield stream


def write_table(path: Path | str, content: bytes) -> None:
    """Write a table file and record its checksum, so that a later export may replace it if unmodified."""
    with _open_output(path) as stream:
        stream.write(content)
    if str(path) != STANDARD_OUTPUT:
        record_checksum(Path(path), content)


def write_document(path: Path | str, fields: Iterable[tuple[str, Any]]) -> None:
    """Stream a JSON object with a generator marker and a checksum.

    Iterators and lists of objects are written one item to a line. Iterators are consumed lazily.
    """
    with _open_output(path) as stream:
        hasher = hashlib.sha256()

        def write_and_hash(data: bytes) -> None:
            hasher.update(data)
            stream.write(data)

        write_and_hash(b'{\n "generator": ' + _encode_json(GENERATOR_NAME))
        for key, value in fields:
            write_and_hash(b",\n " + _encode_json(key) + b": ")
            if isinstance(value, Iterator) or (
                isinstance(value, list) and value and isinstance(value[0], dict)
            ):
                write_and_hash(b"[")
                for index, item in enumerate(value):
                    write_and_hash((b",\n  " if index else b"\n  ") + _encode_json(item))
                write_and_hash(b"\n ]")
            else:
                write_and_hash(_encode_json(value))
        stream.write(make_json_checksum(hasher))


def _encode_json(value: Any) -> bytes:
    # ASCII, because many readers, pycocotools among them, open JSON in the system's code page.
    try:
        return json.dumps(value, allow_nan=False).encode()
    except (TypeError, ValueError):
        return json.dumps(_to_json_value(value)).encode()


def _to_json_value(value: Any) -> Any:
    """Convert arrays to lists, paths to strings, and NaN and infinity to None, recursively."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {_to_json_value(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def make_output_stems(photos: Iterable[Photo]) -> list[str]:
    """Make a relative output name without extension for each photo, unique even if case is ignored.

    Subdirectories are preserved. `a.jpg` becomes `a`, or stays `a.jpg` if there is also an `a.png`. Names
    that still collide get the suffixes `-2`, `-3` and so on.
    """
    names = [photo.name for photo in photos]
    paths = [_sanitize_path(name) for name in names]
    base_stems = [path.removesuffix(PurePosixPath(path).suffix) for path in paths]
    stem_counts = Counter(map(_normalize_stem, base_stems))
    stems = [
        stem if stem_counts[_normalize_stem(stem)] == 1 else path
        for stem, path in zip(base_stems, paths, strict=True)
    ]
    reserved_keys, used_keys = set(map(_normalize_stem, stems)), set()
    collision_counts: Counter[str] = Counter()
    for index in sorted(range(len(names)), key=names.__getitem__):
        stem = stems[index]
        while _normalize_stem(stems[index]) in used_keys or (
            stems[index] != stem and _normalize_stem(stems[index]) in reserved_keys
        ):
            collision_counts[_normalize_stem(stem)] += 1
            stems[index] = f"{stem}-{collision_counts[_normalize_stem(stem)] + 1}"
        used_keys.add(_normalize_stem(stems[index]))
    return stems


def _sanitize_path(name: str) -> str:
    """Remove the drive and any component, such as `..`, that could escape the output directory."""
    parts = re.split(r"[\\/]", re.sub(r"^[A-Za-z]:(?=[\\/])", "", name))
    return "/".join(part for part in parts if part.strip(". ")) or "photo"


def _normalize_stem(stem: str) -> str:
    return unicodedata.normalize("NFD", stem).casefold()


def encode_csv(header: Sequence[object], rows: Iterable[Sequence[object]]) -> bytes:
    """Encode CSV as UTF-8 with the byte order mark that Excel needs.

    Text that a spreadsheet could evaluate as a formula gets a leading apostrophe.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_escape_formula, header))
    writer.writerows(map(_escape_formula, row) for row in rows)
    return buffer.getvalue().encode("utf-8-sig", "backslashreplace")


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip("' ").startswith(FORMULA_PREFIXES) else cell
