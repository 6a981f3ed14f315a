"""Checksums for overwrite protection: an export may replace a generated file only if it is unmodified."""

import hashlib
import os
import zlib
from contextlib import suppress
from pathlib import Path

import platformdirs

from engine.io.generator_marker import (
    GENERATOR_NAME,
    is_generated_image_file,
    is_generated_json,
    read_file_head,
)
from engine.utils.atomic_io import write_atomically
from engine.utils.errors import RegionlensError

_CHECKSUM_PREFIX = f"{GENERATOR_NAME} checksum ".encode()
_CHECKSUM_LENGTH = 16
_JSON_KEY = b',\n "checksum": "'
_JSON_END = b'"\n}\n'
_PNG_KEY = b"tEXtChecksum\0"
_IEND_LENGTH = 12
_CHECKSUM_CHUNK_LENGTH = 4 + len(_PNG_KEY) + _CHECKSUM_LENGTH + 4


def append_checksum(content: bytes, comment: bytes) -> bytes:
    """Append a checksum line to SVG or LaTeX. `comment` is the format's comment syntax, with a `%s`."""
    return content + comment % (_CHECKSUM_PREFIX + _compute_checksum(content)) + b"\n"


def has_valid_checksum(path: Path) -> bool:
    """Return True if the file ends with a matching checksum line from `append_checksum`."""
    content, newline, last_line = _read_with_lf_newlines(path).rstrip().rpartition(b"\n")
    return _CHECKSUM_PREFIX + _compute_checksum(content + newline) in last_line


def make_json_checksum(hasher: "hashlib._Hash") -> bytes:
    """Make the final "checksum" member and closing brace from the SHA-256 of the preceding bytes."""
    return _JSON_KEY + hasher.hexdigest()[:_CHECKSUM_LENGTH].encode() + _JSON_END


def is_unmodified_json(path: Path) -> bool:
    if not is_generated_json(path):
        return False
    content = _read_with_lf_newlines(path)
    if b'"checksum":' not in content:  # Version 0.1 wrote no checksum; detect reformatting instead.
        return content.startswith(b'{\n "generator"') and b"\n  {\n" not in content
    body = content.rpartition(_JSON_KEY)[0]
    return content == body + make_json_checksum(hashlib.sha256(body))


def append_png_checksum(content: bytes) -> bytes:
    """Insert a tEXt chunk before IEND, with the checksum of all preceding bytes."""
    chunk = _PNG_KEY + _compute_checksum(content[:-_IEND_LENGTH])
    length, crc = (number.to_bytes(4) for number in (len(chunk) - 4, zlib.crc32(chunk)))
    return content[:-_IEND_LENGTH] + length + chunk + crc + content[-_IEND_LENGTH:]


def is_unmodified_png(path: Path) -> bool:
    """Return True for a generated, unedited PNG. Editors drop the marker or keep a stale checksum."""
    if not (read_file_head(path).startswith(b"\x89PNG") and is_generated_image_file(path)):
        return False
    content = path.read_bytes()
    if _PNG_KEY[4:] not in content:  # Version 0.1 wrote no checksum.
        return True
    return content == append_png_checksum(
        content[: -_IEND_LENGTH - _CHECKSUM_CHUNK_LENGTH] + content[-_IEND_LENGTH:]
    )


def record_checksum(path: Path, content: bytes) -> None:
    """Store the checksum of a CSV file, which cannot embed one, in the user's data directory."""
    # If this fails, the file is merely protected from overwriting.
    with suppress(RegionlensError), write_atomically(_get_checksum_path(path), durable=False) as stream:
        stream.write(_compute_checksum(content))


def has_recorded_checksum(path: Path) -> bool:
    return _get_checksum_path(path).is_file() and _get_checksum_path(path).read_bytes() == _compute_checksum(
        path.read_bytes()
    )


def _get_checksum_path(path: Path) -> Path:
    name = _compute_checksum(os.fsencode(os.path.normcase(os.path.realpath(path)))).decode()
    return platformdirs.user_data_path("regionlens") / "written" / name


def _read_with_lf_newlines(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n")


def _compute_checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:_CHECKSUM_LENGTH].encode()
