"""A cached index of the first bytes of a review file, so that opening need not parse or replay them."""

import hashlib
import json
import marshal
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from engine.review.schema import LogLine
from engine.types.vocabulary import clean_word
from engine.utils.cache import Cache

_VERSION = 1  # Increase it when the fields, or the result of replaying events, change.


class LineIndex(NamedTuple):
    offsets: dict[str, tuple[int, ...]]  # By photo digest: the byte offsets of the events that name it.
    fingerprint_offsets: dict[str, int]  # Likewise, of the line that holds its fingerprint.
    edited_names: set[str]  # The photos that ever had a mask edit.

    def to_bytes(self) -> bytes:
        return marshal.dumps(tuple(self))


class LogSnapshot(NamedTuple):
    """What the first `byte_count` bytes of a review file hold. All fields are of built-in types."""

    byte_count: int
    checksum: int  # CRC-32 of those bytes.
    last_line: bytes
    version: int
    latest_time: float
    steps: tuple[Any, ...]  # See `UndoStack.to_tuple`.
    word_lines: list[LogLine]  # The events that concern no photo.
    line_index_data: bytes  # The marshaled fields of a `LineIndex`, which most loads do not need.
    unsummarized_digests: set[str]  # Of the photos that have events but no entry in `summaries`.
    event_spellings: dict[str, str]  # See `ReviewEventIndex.spellings`.
    summary_spellings: dict[str, str]  # By normalized word: its spelling in `summaries`.
    summaries: dict[
        str, tuple[Any, Any]
    ]  # By photo digest: `get_summary_inputs` and `PhotoSummary.to_record`.

    def save_to_cache(self, cache: Cache, path: Path) -> None:
        shared_values: dict[bytes, Any] = {}
        summaries = {digest: _share_tuples(entry, shared_values) for digest, entry in self.summaries.items()}
        cache.put_values({_get_cache_key(path): marshal.dumps(tuple(self._replace(summaries=summaries)))})


@dataclass(frozen=True, eq=False)
class DeferredLines:
    """The lines that a snapshot covers, parsed on demand. They were validated before it was taken."""

    content: bytes
    snapshot: LogSnapshot

    @cached_property
    def line_index(self) -> LineIndex:
        return LineIndex(*marshal.loads(self.snapshot.line_index_data))

    def parse_line(self, offset: int) -> LogLine:
        line: LogLine = json.loads(slice_line(self.content, offset))
        return line | {"offset": offset}

    def parse_events(self, digests: Set[str]) -> list[LogLine]:
        """Parse the events of the photos with `digests`, in file order and without other photos' entries."""
        offsets = {offset for digest in digests for offset in self.line_index.offsets[digest]}
        return [
            line
            | {
                "word": clean_word(line["word"]),
                "photos": [entry for entry in line["photos"] if entry[1] in digests],
            }
            for line in map(self.parse_line, sorted(offsets))
        ]

    def parse_fingerprints(self, digests: Set[str]) -> dict[str, str]:
        """Parse the fingerprints of `digests`, and any others that share their lines."""
        offsets = self.line_index.fingerprint_offsets
        lines = map(self.parse_line, sorted({offsets[digest] for digest in digests if digest in offsets}))
        return {digest: text for line in lines for digest, text in line["likenesses"].items()}

    def find_step_digests(self, step: str) -> set[str]:
        """Find the digests of the photos that `step` concerns in the snapshot."""
        done_steps, undone_steps, *_ = self.snapshot.steps
        if step not in done_steps and step not in undone_steps:
            return set()
        line_offsets = set(self._find_lines_with(json.dumps(step).encode()))
        return {
            digest
            for digest, offsets in self.line_index.offsets.items()
            if not line_offsets.isdisjoint(offsets)
        }

    def _find_lines_with(self, text: bytes) -> Iterator[int]:
        offset = -1
        while (offset := self.content.find(text, offset + 1, self.snapshot.byte_count)) >= 0:
            yield self.content.rfind(b"\n", 0, offset) + 1


def slice_line(content: bytes, offset: int) -> bytes:
    return content[offset : content.index(b"\n", offset) + 1]


def load_deferred_lines(cache: Cache, path: Path, read_content: Callable[[], bytes]) -> DeferredLines | None:
    """Load the snapshot of the review file at `path`, if the file still starts with the bytes it covers."""
    key = _get_cache_key(path)
    if not (data := cache.get_values([key]).get(key)):
        return None
    snapshot, content = LogSnapshot(*marshal.loads(data)), read_content()
    if zlib.crc32(memoryview(content)[: snapshot.byte_count]) != snapshot.checksum:
        return None
    return DeferredLines(content, snapshot)


def _share_tuples(value: Any, shared_values: dict[bytes, Any]) -> Any:
    """Replace equal nested tuples with one object, which `marshal` then stores and restores once."""
    if type(value) is not tuple:
        return value
    key = marshal.dumps(value, 2)  # This version has no back references, so equal values give equal keys.
    if key not in shared_values:
        shared_values[key] = tuple([_share_tuples(item, shared_values) for item in value])
    return shared_values[key]


def _get_cache_key(path: Path) -> str:
    """Include the Python version, on which the format of `marshal` depends."""
    path_digest = hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
    return f"review-snapshot-{_VERSION}/{sys.implementation.cache_tag}/{path_digest}"
