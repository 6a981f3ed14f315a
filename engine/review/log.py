"""One directory's review events, merged from all of its review files."""

import os
from collections import ChainMap
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path

from engine.review.log_file import ReviewFile
from engine.review.schema import LogLine
from engine.review.snapshot import DeferredLines
from engine.review.undo_stack import UndoStack
from engine.utils.cache import Cache

REVIEW_FILE_NAME = "regionlens-review.jsonl"


class ReviewLog:
    """The decisions and sidecar writes of one directory. Photo names are relative to `directory`.

    `paths` are the file beside the photos and its fallback. They share one undo stack, ordered by time, so an
    undo in one file can refer to a step in the other.

    With a `cache`, and if only one of the files exists, its snapshot replaces the lines that it covers.
    """

    def __init__(
        self, directory: Path, paths: Sequence[Path], *, quiet: bool = False, cache: Cache | None = None
    ) -> None:
        self.directory = directory
        self._files = {path: ReviewFile(path, quiet=quiet) for path in paths}
        self.restart_count = 0  # How often a file was replaced or truncated, which resets `lines`.
        existing_files = [file for path, file in self._files.items() if cache and os.path.exists(path)]  # noqa: PTH110
        self.snapshot_file = existing_files[0] if len(existing_files) == 1 else None
        if cache and self.snapshot_file:
            self.snapshot_file.restore_snapshot(cache)
        self.can_save_snapshot = True  # Until the other file has events too.
        self._reset_state()
        self.read_new_lines()

    @property
    def deferred_lines(self) -> DeferredLines | None:
        """The events of photos that are missing from `lines`, because a snapshot covers them."""
        return self.snapshot_file.deferred_lines if self.snapshot_file else None

    def create_initial_steps(self) -> UndoStack:
        """Create the undo stack as it was before the first transition that was read."""
        return (
            UndoStack.from_tuple(self.deferred_lines.snapshot.steps) if self.deferred_lines else UndoStack()
        )

    def find_edited_names(self) -> set[str]:
        return {name for file in self._files.values() for name in file.find_edited_names()}

    def _reset_state(self) -> None:
        self.lines: list[LogLine] = []  # Decisions, undone ones too, and writes to sidecars.
        self.steps = self.create_initial_steps()
        self._line_counts = dict.fromkeys(self._files, 0)
        self._transition_counts = dict.fromkeys(self._files, 0)

    def has_fingerprint(self, digest: str) -> bool:
        if self.deferred_lines and digest in self.deferred_lines.line_index.fingerprint_offsets:
            return True
        return any(digest in file.fingerprints for file in self._files.values())

    def get_fingerprints(self, digests: set[str]) -> dict[str, str]:
        """Return the serialized image fingerprints that the log has for `digests`, by digest."""
        texts = ChainMap(*(file.fingerprints for file in self._files.values()))
        deferred_texts = self.deferred_lines.parse_fingerprints(digests) if self.deferred_lines else {}
        return {
            digest: text for digest in digests if (text := texts.get(digest) or deferred_texts.get(digest))
        }

    @property
    def latest_time(self) -> float:
        """The greatest timestamp of any line."""
        return max(file.latest_time for file in self._files.values())

    def read_new_lines(self) -> None:
        """Read what has been appended, by this process or by another."""
        files = self._files.values()
        for file in files:
            file.read_new_lines()
        if (restart_count := sum(file.restart_count for file in files)) != self.restart_count:
            self.restart_count = restart_count
            self._reset_state()
        if any(file.transitions or file.lines for file in files if file is not self.snapshot_file):
            self.can_save_snapshot = False
        transitions = []
        for path, file in self._files.items():
            self.lines += file.lines[self._line_counts[path] :]
            transitions += file.transitions[self._transition_counts[path] :]
            self._line_counts[path], self._transition_counts[path] = len(file.lines), len(file.transitions)
        if any(transition.time < self.steps.time for transition in transitions):
            self.steps, transitions = (
                self.create_initial_steps(),
                [*chain.from_iterable(file.transitions for file in files)],
            )
        for transition in sorted(transitions, key=attrgetter("time")):
            self.steps.apply_transition(transition)

    def append_lines(self, lines: Sequence[LogLine], path: Path, description: str = "this decision") -> None:
        """Append `lines` durably to `path`, one of the log's files. Errors name `description`."""
        self._files[path].append_lines(lines, description)
        self.read_new_lines()
