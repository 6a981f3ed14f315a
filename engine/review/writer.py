"""Appending events to a dataset's review file, in steps that can be undone."""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from engine.io.directories import DirectoryListings
from engine.io.fingerprint import get_fingerprints
from engine.io.tags import Tags, find_common_parents
from engine.review.keyword_state import read_current_presence
from engine.review.log import ReviewLog
from engine.review.log_file import DAMAGED_STEP_PREFIX
from engine.review.log_locations import get_writable_log_path, register_directories
from engine.review.reader import ReviewReader
from engine.review.schema import LogLine
from engine.types.dataset import Dataset, Photo, get_relative_name
from engine.types.vocabulary import normalize_word
from engine.utils.cache import Cache

MIN_TIME_STEP = 1e-6  # Seconds that keep two lines in order when the clock has not moved, or was set back.


class ReviewWriter(ReviewReader):
    """Recording, undo and redo. `engine.editing.review.Review` adds the user's actions."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        # Steps that another window records from now on cannot be undone from this one.
        self._session_steps = {*self._log.steps.done, *self._log.steps.undone}
        self._redoable_steps = list(self._log.steps.redoable)
        self._pending_lines: list[LogLine] | None = None
        self._pending_photos: list[Photo] = []  # Those that the pending lines refer to.

    @property
    def file(self) -> Path:
        """The path of the file to which new decisions are appended."""
        return get_writable_log_path(self._log.directory)

    @property
    def can_undo(self) -> bool:
        return self._get_undo_step() is not None

    @property
    def can_redo(self) -> bool:
        return self._get_redo_step() is not None

    @contextmanager
    def together(self) -> Iterator[None]:
        """Make the decisions in a `with` block one undo step. They are saved at its end, unless it raises."""
        with self._lock:
            if self._pending_lines is not None:
                yield
                return
            lines = self._pending_lines = []
            self._pending_photos = []
            try:
                yield
            finally:
                self._pending_lines = None
            self._save_step(
                make_fingerprint_lines(self._log, self._pending_photos, self._dataset.cache) + lines
            )

    def undo(self) -> bool:
        """Undo the last step, except one that another window recorded after `open`. Return False if none."""
        with self._lock:
            self._log.read_new_lines()
            if step := self._get_undo_step():
                self._append_step([{"action": "undo"}], step)
                self._redoable_steps.append(step)
            return bool(step)

    def redo(self) -> bool:
        """Redo the last undone step. Return False if there is none."""
        with self._lock:
            self._log.read_new_lines()
            if step := self._get_redo_step():
                self._append_step([{"action": "redo"}], step)
                self._redoable_steps.remove(step)
            return bool(step)

    def _get_undo_step(self) -> str | None:
        session_steps = (step for step in reversed(self._log.steps.done) if step in self._session_steps)
        return next((step for step in session_steps if not step.startswith(DAMAGED_STEP_PREFIX)), None)

    def _get_redo_step(self) -> str | None:
        return next((step for step in reversed(self._redoable_steps) if step in self._log.steps.undone), None)

    @cached_property
    def _parent_paths(self) -> dict[str, tuple[str, ...]]:
        return find_common_parents(
            photo.file_keywords.tree for photo in self._dataset.photos if photo.file_keywords
        )

    def _split_keyword_path(self, word: str) -> tuple[str, ...]:
        """Split `Animals|cow` into its parents and its word, unless a photo has that exact keyword."""
        if "|" in word and not any(word in photo.source_keywords for photo in self._dataset.photos):
            return Tags.from_lists([word]).tree[0]
        return (word,)

    def _record_word_event(self, action: str, word: str, **fields: str) -> None:
        """Record an event that concerns the whole dataset."""
        self._record_line({"action": action, "word": word, **fields, "photos": []}, [])

    def _record_photo_event(self, action: str, photos: Sequence[Photo], fields: LogLine) -> None:
        """Record an event that concerns no keyword, and so has no presence flags."""
        if entries := [self._make_photo_entry(photo, "") for photo in photos]:
            self._record_line({"action": action, "word": "", "photos": entries} | fields, photos)

    def _record_decision(
        self, action: str, photos: Sequence[Photo], word: str, cause: str | None = None
    ) -> None:
        *parent_path, word = self._split_keyword_path(word)
        key, listings = normalize_word(word), DirectoryListings()
        line: LogLine = {"action": action, "word": word} | ({"cause": cause} if cause else {})
        if action == "accept" and (parents := parent_path or self._parent_paths.get(key)):
            line["place"] = parents
        line["photos"] = [
            self._make_photo_entry(
                photo, read_current_presence(photo, key, listings, is_rejection=action == "reject")
            )
            for photo in photos
        ]
        if photos:
            self._record_line(line, photos)

    def _make_photo_entry(self, photo: Photo, presence_flags: str) -> list[str]:
        return [get_relative_name(self._log.directory, photo.path), photo.digest, presence_flags]

    def _record_line(self, line: LogLine, photos: Sequence[Photo]) -> None:
        with self.together():
            assert self._pending_lines is not None
            self._pending_lines.append(line)
            self._pending_photos += photos

    def _save_step(self, lines: list[LogLine]) -> None:
        if not lines:
            return
        self._log.read_new_lines()
        step = secrets.token_hex(6)
        self._append_step(lines, step)
        self._session_steps.add(step)
        self._redoable_steps.clear()

    def _append_step(self, lines: list[LogLine], step: str) -> None:
        now = max(time.time(), *(log.latest_time + MIN_TIME_STEP for log in self._related_logs))
        lines = [line | {"time": now, "step": step} if "action" in line else line for line in lines]
        self._log.append_lines(lines, self.file)
        register_directories([self._log.directory])


def make_fingerprint_lines(log: ReviewLog, photos: Iterable[Photo], cache: Cache | None) -> list[LogLine]:
    """Make the log line with the fingerprints that `log` lacks, which identify `photos` after an edit."""
    new_photos = [photo for photo in photos if not log.has_fingerprint(photo.digest)]
    fingerprints = get_fingerprints(new_photos, cache or Cache.open()) if new_photos else {}
    return (
        [{"likenesses": {digest: str(fingerprint) for digest, fingerprint in fingerprints.items()}}]
        if fingerprints
        else []
    )
