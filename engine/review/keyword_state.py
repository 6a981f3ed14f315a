"""The state of one word on one photo, replayed from its events. The latest user action takes precedence.

Users change keywords both in review and in the files. Every decision and every sidecar write therefore
records presence flags: where the word was in the files at that time. A difference between two consecutive
observations means that the user edited the files in between.

A write is logged before it is made, and stores a revision number in the sidecar. A sidecar whose revision
differs from the last one observed is stale: the write failed, or an earlier copy has replaced the file.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from engine.io.directories import DirectoryListings
from engine.io.file_keywords import get_sidecar_candidates, refresh_file_keywords
from engine.io.fingerprint import FingerprintMatch
from engine.io.sidecar_provenance import UNMODIFIED_0_1_DIGEST, hash_keyword
from engine.review.log import ReviewLog
from engine.review.schema import (
    CAUSE_MASK,
    CAUSE_RENAME,
    FULLY_KEYWORDED,
    NOT_FULLY_KEYWORDED,
    WRITTEN,
    LogLine,
)
from engine.types.dataset import FileKeywords, Photo
from engine.types.vocabulary import normalize_word

# Presence flags are a string of these letters. If any sidecar has a revision, "#" and the revisions of all
# sidecars follow.
KEYWORD = "k"  # A keyword after merging all sources.
IN_PHOTO = "p"
IN_SIDECAR = "s"
UNLISTED = "u"  # In a sidecar, but missing from the flat list of at least one.
SIDECAR = "x"  # One for each sidecar that the photo has.
OLD_SIDECAR = "o"  # Written by version 0.1, and not saved by another program since.
MANIFEST = "m"  # The keywords come from a manifest, and the files were not read.
_FORMAT_1 = "1"  # Nothing is known but `KEYWORD`.


class ReviewEvent(NamedTuple):
    line: LogLine
    log: ReviewLog
    path: str  # The photo's path at the time of the event.
    presence_flags: str | bool  # Format 1 stores only whether the word was a source keyword.
    match: FingerprintMatch

    @property
    def is_done(self) -> bool:
        """Whether this is a decision that is not undone."""
        return self.line["action"] != WRITTEN and self.line["step"] in self.log.steps.done


def encode_presence(file_keywords: FileKeywords, key: str) -> str:
    """Encode the presence flags of the normalized word `key`."""
    sources = (
        file_keywords.keywords,
        file_keywords.embedded_keywords,
        file_keywords.sidecar_keywords,
        file_keywords.unlisted_keywords,
    )
    letters = zip((KEYWORD, IN_PHOTO, IN_SIDECAR, UNLISTED), sources, strict=True)
    source_flags = "".join(
        [letter for letter, words in letters if words and key in map(normalize_word, words)]
    )
    flags = (
        source_flags
        + SIDECAR * len(file_keywords.sidecar_paths)
        + OLD_SIDECAR * (UNMODIFIED_0_1_DIGEST in file_keywords.written_digests)
    )
    revisions = sorted(
        {revisions_by_hash.get(hash_keyword(key), 0) for revisions_by_hash in file_keywords.revisions}
    )
    return f"{flags}#{','.join(map(str, revisions))}" if any(revisions) else flags


def _parse_presence(presence_flags: str) -> tuple[str, frozenset[int]]:
    """Split into the flag letters and the sidecars' revisions, with 0 for a sidecar that has none."""
    flags, _, revision_text = presence_flags.partition("#")
    if revision_text:
        return flags, frozenset(map(int, revision_text.split(",")))
    return flags, frozenset([0] if SIDECAR in flags else [])


def get_loaded_presence(photo: Photo, key: str) -> str:
    """Return the presence flags of the normalized word `key` at the time `photo` was loaded."""
    if photo.file_keywords is not None:
        return encode_presence(photo.file_keywords, key)
    return MANIFEST + KEYWORD * (key in map(normalize_word, photo.source_keywords))


def read_current_presence(photo: Photo, key: str, listings: DirectoryListings, *, is_rejection: bool) -> str:
    """Read the presence flags to store with a decision.

    A photo from a manifest gets the flags of the manifest, then a space and the flags of its files.
    """
    in_manifest = photo.file_keywords is None
    # Without a sidecar, there is no file edit that an acceptance has to be ordered against.
    needs_file_flags = (
        not in_manifest or is_rejection or any(map(os.path.exists, get_sidecar_candidates(str(photo.path))))
    )
    file_keywords = refresh_file_keywords(photo, listings) if needs_file_flags else None
    return " ".join(
        [get_loaded_presence(photo, key)] * in_manifest
        + ([encode_presence(file_keywords, key)] if file_keywords else [])
    )


@dataclass(slots=True)
class KeywordState:
    is_in_files: bool = False  # Whether the user has the word in the files, ignoring our own writes.
    decision: bool | None = None  # The last decision in effect: True accepts and False rejects.
    is_accepted: bool = False
    cause: str | None = None  # Of `decision`, if it is the side effect of a mask or a rename.
    was_rejected: bool = False  # Before `decision`.
    is_uncertain: bool = False  # The decision matched by file name only, so may be for another photo.
    decided_at: float = 0
    parent_path: tuple[str, ...] = ()  # Its parents in the keyword tree.
    removed_paths: list[list[str]] = field(default_factory=list)  # The tree paths that we last removed.
    last_presence: str | None = None  # The presence flags last observed.
    is_fully_keyworded: bool = False  # Set only for the empty word, which holds photo-level events.
    _path: str = ""
    _is_present: bool = False
    _written_sidecar_count: int = 0  # How many sidecars we wrote the word to.
    _has_unlogged_write: bool = False  # Accepted by version 0.1, which did not log its writes.
    # Whether a sidecar can be stale: one has had a revision, or regionlens has created or deleted one.
    _has_revisions: bool = False
    # By revision: whether the sidecars contained the word when that revision was last observed.
    _presence_by_revision: dict[int, bool] = field(default_factory=dict)

    @classmethod
    def from_events(cls, events: Iterable[ReviewEvent], in_manifest: bool, has_mask: bool) -> "KeywordState":
        """Replay `events` in time order. `has_mask` says whether the photo has a mask of the word now."""
        state = cls()
        for event in events:
            state._apply_event(event, in_manifest, has_mask)
        return state

    @property
    def is_keyword(self) -> bool:
        return self.is_in_files if self.decision is None else self.decision

    @property
    def is_from_mask(self) -> bool:
        """Whether the word is a keyword only because it was painted."""
        return self.cause == CAUSE_MASK and (self.was_rejected or (self.is_accepted and not self.is_in_files))

    @property
    def is_rejected(self) -> bool:
        return self.decision is False and self.cause != CAUSE_RENAME

    @property
    def next_revision(self) -> int:
        return max(self._presence_by_revision, default=0) + 1

    def observe_presence(self, presence_flags: str, path: str) -> None:
        """Update the state from the word's presence flags in the files of the photo at `path`."""
        flags, revisions = _parse_presence(presence_flags)
        last_flags, last_revisions = _parse_presence(self.last_presence or "")
        self._has_revisions |= any(revisions)
        if self.last_presence is not None and self._has_revisions and revisions != last_revisions:
            self._compare_stale_presence(last_flags, flags, revisions)
        else:
            self._compare_presence(None if self.last_presence is None else last_flags, flags, path)
        # The sidecar may still withhold the word, if no write came between its removal and its return.
        if (
            self.last_presence is not None
            and _FORMAT_1 not in last_flags
            and IN_PHOTO in {*flags} - {*last_flags}
        ):
            self._apply_file_edit(True)
        self._path = path
        self._set_last_presence(presence_flags)

    def _set_last_presence(self, presence_flags: str) -> None:
        self.last_presence = presence_flags
        self._presence_by_revision |= dict.fromkeys(
            _parse_presence(presence_flags)[1], IN_SIDECAR in presence_flags
        )

    def _compare_stale_presence(self, last_flags: str, current_flags: str, revisions: frozenset[int]) -> None:
        """Detect edits in stale sidecars: a missing word is no deletion, but a new one is an addition."""
        presences = [
            self._presence_by_revision[number] for number in revisions if number in self._presence_by_revision
        ]
        is_copy_of_photo = IN_PHOTO in current_flags and not presences
        self._is_present, self._written_sidecar_count = KEYWORD in current_flags, 0
        if self._is_present:
            if IN_SIDECAR in current_flags and not (any(presences) or is_copy_of_photo):
                self._apply_file_edit(True)
        elif IN_PHOTO in last_flags and IN_PHOTO not in current_flags:
            self._apply_file_edit(False)

    def _apply_file_edit(self, is_present: bool) -> None:
        self.is_in_files = is_present
        if self.decision not in (None, is_present):
            self._set_decision(None)

    def _compare_presence(self, last_flags: str | None, presence_flags: str, path: str) -> None:
        if self._has_unlogged_write and MANIFEST not in presence_flags and _FORMAT_1 not in presence_flags:
            self._has_unlogged_write = False
            if (
                IN_SIDECAR in presence_flags
                and IN_PHOTO not in presence_flags
                and {OLD_SIDECAR, UNLISTED} & {*presence_flags}
            ):
                self.is_in_files, self._is_present, self._written_sidecar_count = (
                    False,
                    True,
                    presence_flags.count(SIDECAR),
                )
                last_flags = presence_flags.replace(UNLISTED, "")
        # ExifTool's -Subject-=word removes the word from the flat list only, which still counts as removal.
        is_delisted = (
            UNLISTED in presence_flags and presence_flags.count(SIDECAR) == self._written_sidecar_count
        )
        is_present = KEYWORD in presence_flags and not is_delisted
        if last_flags is None:
            self.is_in_files = is_present
        elif (presence_flags, path) != (last_flags, self._path):
            if self._is_manual_edit(last_flags, presence_flags, path, is_present):
                self._apply_file_edit(is_present)
            elif is_present != self._is_present:
                self.is_in_files = is_present
        self._is_present = is_present

    def _is_manual_edit(self, last_flags: str, current_flags: str, path: str, is_present: bool) -> bool:
        """Check whether the change from `last_flags` to `current_flags` is a keyword edit by the user."""
        if MANIFEST in current_flags or _FORMAT_1 in last_flags + current_flags:
            return is_present != self._is_present
        if is_present:
            # A new sidecar that repeats the photo's keyword is a photo manager's copy.
            is_copy = IN_PHOTO in last_flags and current_flags.count(SIDECAR) > last_flags.count(SIDECAR)
            is_listed, was_listed = (
                IN_SIDECAR in flags and UNLISTED not in flags for flags in (current_flags, last_flags)
            )
            is_new_in_sidecar = IN_SIDECAR in current_flags and (
                IN_SIDECAR not in last_flags or (is_listed and not self._is_present)
            )
            return is_new_in_sidecar and not is_copy and not was_listed
        if IN_PHOTO in last_flags and IN_PHOTO not in current_flags:
            return True
        has_all_sidecars = current_flags.count(SIDECAR) >= last_flags.count(
            SIDECAR
        ) and not _has_orphaned_sidecar(self._path, path)
        return self._is_present and has_all_sidecars

    def _apply_event(self, event: ReviewEvent, in_manifest: bool, has_mask: bool) -> None:
        line, presence_flags = event.line, event.presence_flags
        action = line["action"]
        if not isinstance(presence_flags, str):
            # Format 1 stores False for an accepted word, even once it is in the sidecar.
            if self._has_unlogged_write:
                self.is_in_files, self.last_presence = bool(presence_flags), None
            else:
                self.observe_presence(_FORMAT_1 + KEYWORD * bool(presence_flags), event.path)
            self._has_unlogged_write |= action == "accept" and not presence_flags
        elif source_flags := [
            flags for flags in presence_flags.split(" ") if (MANIFEST in flags) == in_manifest
        ]:
            is_first_observation = self.last_presence is None
            self.observe_presence(source_flags[0], event.path)
            if action == WRITTEN:
                self._apply_sidecar_write(line, is_first_observation)
        if not event.is_done:
            return
        cause = line.get("cause")
        if cause == CAUSE_MASK and (self.decision or not has_mask):
            return
        if action in (FULLY_KEYWORDED, NOT_FULLY_KEYWORDED):
            self.is_fully_keyworded = action == FULLY_KEYWORDED
        if action == "accept" or (action == "reject" and "at" not in line):
            self._set_decision(action == "accept", cause)
            self.is_uncertain, self.decided_at = not event.match.is_certain, line["time"]
            self.parent_path = tuple(line.get("place", self.parent_path))

    def _apply_sidecar_write(self, line: LogLine, is_first_observation: bool) -> None:
        flags_after = line["after"]
        self._has_revisions |= _parse_presence(flags_after)[1] != _parse_presence(self.last_presence or "")[1]
        self._set_last_presence(flags_after)
        self.is_in_files = line["own"] if is_first_observation else self.is_in_files
        self.removed_paths = line.get("removed", self.removed_paths)
        self._is_present = KEYWORD in flags_after
        self._written_sidecar_count = flags_after.count(SIDECAR) * (
            IN_SIDECAR in flags_after and UNLISTED not in flags_after
        )

    def _set_decision(self, decision: bool | None, cause: str | None = None) -> None:
        if decision and self.decision and self.cause == CAUSE_RENAME:
            return  # A renamed keyword stays the user's own.
        self.was_rejected = self.is_rejected
        self.is_accepted = (
            bool(decision) and cause != CAUSE_RENAME and (self.is_accepted or not self.is_in_files)
        )
        self.decision, self.cause = decision, cause


def _has_orphaned_sidecar(old_path: str, new_path: str) -> bool:
    """Check whether a photo was renamed without its sidecar."""
    pairs = zip(get_sidecar_candidates(old_path), get_sidecar_candidates(new_path), strict=True)
    return any(
        old_sidecar != new_sidecar and os.path.exists(old_sidecar)  # noqa: PTH110
        for old_sidecar, new_sidecar in pairs
    )
