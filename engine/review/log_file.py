"""One review file: an append-only log in JSON Lines format."""

import json
import logging
import os
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

from engine.review.schema import WRITTEN, LogLine, is_nonempty_string, is_timestamp, is_valid_event
from engine.review.snapshot import DeferredLines, LineIndex, LogSnapshot, load_deferred_lines
from engine.review.undo_stack import StepTransition, UndoStack
from engine.types.vocabulary import clean_word
from engine.utils.cache import Cache
from engine.utils.errors import RegionlensError

VERSION = 3
DAMAGED_STEP_PREFIX = "damaged "
_FORMAT = "regionlens-review"
_LOCK_OFFSET = 2**31 - 2  # Far past the end, because on Windows a lock also stops others from reading.


class ReviewFile:
    """An incremental reader and a durable writer. A torn or invalid line is skipped."""

    def __init__(self, path: Path, *, quiet: bool = False) -> None:
        self.path, self._quiet = path, quiet
        self.restart_count = 0  # How often the file was found replaced or truncated.
        self._reset_state()

    def _reset_state(self) -> None:
        self.lines: list[LogLine] = []
        self.transitions: list[StepTransition] = []  # Their times never decrease.
        self.fingerprints: dict[str, str] = {}  # By digest.
        self.deferred_lines: DeferredLines | None = None  # Precede `lines`, `transitions` and `fingerprints`.
        self._offsets: dict[str, list[int]] = defaultdict(list)  # Of `lines`, by photo digest.
        self._fingerprint_offsets: dict[str, int] = {}
        self.latest_time = 0.0
        self._steps = UndoStack()  # Of this file alone: format 1 undoes by position.
        self._step_counts_by_time: Counter[float] = Counter()
        self._version = self._read_offset = self._checksum = 0
        self._last_line = b""
        self._ends_with_newline = self._has_whole_lines = True

    def read_new_lines(self) -> None:
        """Parse the lines appended since the last call, by this process or by another."""
        for line in self._read_new_bytes().splitlines(keepends=True):
            self._ends_with_newline = line.endswith(b"\n")
            try:
                content = json.loads(line)
            except (ValueError, RecursionError):
                if not self._ends_with_newline:  # Torn by a crash, or still being written.
                    break
                self._skip_line(line.strip(), is_torn=not line.strip().endswith(b"}"))
            else:
                if not self._apply_line(content):
                    self._skip_line(line.strip(), is_torn=False)
            self._read_offset += len(line)
            self._checksum = zlib.crc32(line, self._checksum)
            self._last_line = line
            self._has_whole_lines &= self._ends_with_newline

    def restore_snapshot(self, cache: Cache) -> None:
        """Skip the lines that a cached snapshot covers, if the file still starts with them. Call it first."""
        if deferred_lines := load_deferred_lines(cache, self.path, self._read_new_bytes):
            snapshot = deferred_lines.snapshot
            self.deferred_lines, self.lines = deferred_lines, list(snapshot.word_lines)
            self._steps = UndoStack.from_tuple(snapshot.steps)
            self._read_offset, self._checksum, self._last_line, self._version, self.latest_time = snapshot[:5]

    def save_snapshot(
        self,
        cache: Cache,
        event_spellings: dict[str, str],
        summary_spellings: dict[str, str],
        summaries: dict[str, Any],
    ) -> None:
        """Cache a snapshot of all that was read. Format 1 has no step IDs, and so gets none."""
        if self._step_counts_by_time or not self._has_whole_lines:
            return
        old_index = self.deferred_lines.line_index if self.deferred_lines else LineIndex({}, {}, set())
        offsets = old_index.offsets | {
            digest: (*old_index.offsets.get(digest, ()), *new_offsets)
            for digest, new_offsets in self._offsets.items()
        }
        fingerprint_offsets = old_index.fingerprint_offsets | self._fingerprint_offsets
        LogSnapshot(
            self._read_offset,
            self._checksum,
            self._last_line,
            self._version,
            self.latest_time,
            self._steps.to_tuple(),
            [line for line in self.lines if not line["photos"]],
            LineIndex(offsets, fingerprint_offsets, self.find_edited_names()).to_bytes(),
            offsets.keys() - summaries.keys(),
            event_spellings,
            summary_spellings,
            summaries,
        ).save_to_cache(cache, self.path)

    def find_edited_names(self) -> set[str]:
        """Find the names of the photos that ever had a mask edit."""
        names = {
            name for line in self.lines if "at" in line or "edits" in line for name, _, _ in line["photos"]
        }
        return names | self.deferred_lines.line_index.edited_names if self.deferred_lines else names

    def append_lines(self, lines: Sequence[LogLine], description: str) -> None:
        """Append `lines` and fsync. On failure, roll back and raise an error that names `description`."""
        self.read_new_lines()
        header = [] if self._version == VERSION else [{"format": _FORMAT, "version": VERSION}]
        text = ("" if self._ends_with_newline else "\n") + "".join(
            json.dumps(line) + "\n" for line in (*header, *lines)
        )
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab", buffering=0) as stream, _acquire_file_lock(stream):
                start_offset, data, written_count = stream.seek(0, os.SEEK_END), text.encode(), 0
                try:
                    while written_count < len(data):
                        written_count += stream.write(data[written_count:])
                    os.fsync(stream.fileno())
                except OSError:
                    with suppress(OSError):
                        stream.truncate(start_offset)
                    raise
        except OSError as error:
            raise RegionlensError(
                f"Cannot save {description} in {self.path}: {error.strerror}. Earlier decisions are safe. "
                "Free some space or make the folder writable, and try again."
            ) from error

    def _read_new_bytes(self) -> bytes:
        """Read from the last offset, or from the start if the file was replaced or truncated."""
        try:
            with self.path.open("rb") as stream:
                stream.seek(self._read_offset - len(self._last_line))
                if stream.read(len(self._last_line)) != self._last_line:
                    self._restart_reading()
                    stream.seek(0)
                return stream.read()
        except (FileNotFoundError, NotADirectoryError):
            self._restart_reading()
            return b""
        except OSError as error:
            raise RegionlensError(
                f"Cannot read the review decisions in {self.path}: {error.strerror}."
            ) from error

    def _restart_reading(self) -> None:
        self.restart_count += bool(self._read_offset)
        self._reset_state()

    def _skip_line(self, line: bytes, *, is_torn: bool) -> None:
        if not (is_torn or self._quiet):
            logging.getLogger("regionlens").warning(f"Ignoring a damaged line in {self.path}: {line[:80]!r}")
        if (
            self._version == 1
            and line
            and not any(marker in line for marker in (b'undo"', b'redo"', b'format"'))
        ):
            # Format 1 undoes by position, so a damaged decision must keep its position.
            self._add_transition("do", f"{DAMAGED_STEP_PREFIX}{self._read_offset}", 0)

    def _apply_line(self, line: Any) -> bool:
        """Apply one parsed line. Return False, with nothing applied, if it is invalid."""
        match line:
            case {"action": "undo" | "redo" as action}:
                step, time = line.get("step", self._get_positional_step(action)), line.get("time", 0)
                if not (is_nonempty_string(step) and is_timestamp(time)):
                    return False
                self._add_transition(action, step, time)
            case {"action": _} if is_valid_event(line):
                line["word"] = clean_word(line["word"])
                line["offset"] = self._read_offset
                self.lines.append(line)
                for _, digest, _ in line["photos"]:
                    self._offsets[digest].append(self._read_offset)
                self.latest_time = max(self.latest_time, line["time"])
                if line["action"] != WRITTEN:
                    self._add_transition(
                        "do", line.get("step") or self._assign_legacy_step_id(line), line["time"]
                    )
            case {"format": name, "version": int(version)} if name == _FORMAT:
                if version > VERSION:
                    raise RegionlensError(
                        f"{self.path} was written by a newer regionlens (review format {version}). "
                        "Upgrade regionlens to use these decisions."
                    )
                self._version = max(self._version, version)
            case {"likenesses": dict(fingerprints)} if all(
                isinstance(text, str) for text in fingerprints.values()
            ):
                self.fingerprints |= fingerprints
                self._fingerprint_offsets |= dict.fromkeys(fingerprints, self._read_offset)
            case _:
                return False
        return True

    def _get_positional_step(self, action: str) -> str | None:
        """Return the target of an undo or redo line that has no `step`, which only format 1 allows."""
        steps = self._steps.done if action == "undo" else self._steps.redoable
        return next(reversed(steps), None) if self._version <= 1 else None

    def _add_transition(self, action: Literal["do", "undo", "redo"], step: str, time: float) -> None:
        """Append a transition. Line order overrides timestamps, which undo and redo lack before format 3."""
        transition = StepTransition(max(time, self._steps.time), action, step)
        self.transitions.append(transition)
        self._steps.apply_transition(transition)
        self.latest_time = max(self.latest_time, time)

    def _assign_legacy_step_id(self, line: LogLine) -> str:
        self._version = self._version or 1
        self._step_counts_by_time[line["time"]] += 1
        line["step"] = f"{line['time']}#{self._step_counts_by_time[line['time']]}"
        return str(line["step"])


@contextmanager
def _acquire_file_lock(stream: IO[bytes]) -> Iterator[None]:
    """Lock the file against other writers. Continue unlocked on network drives that have no locks."""
    if sys.platform == "win32":
        import msvcrt

        def set_lock(mode: int) -> None:
            with suppress(OSError):
                stream.seek(_LOCK_OFFSET)
                msvcrt.locking(stream.fileno(), mode, 1)

        set_lock(msvcrt.LK_LOCK)
        try:
            yield
        finally:
            set_lock(msvcrt.LK_UNLCK)
    else:
        import fcntl

        with suppress(OSError):
            fcntl.flock(stream, fcntl.LOCK_EX)  # Until the file is closed.
        yield
