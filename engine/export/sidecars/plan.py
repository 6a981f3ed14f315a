"""Planning of the changes to one photo's sidecars, from the current contents of the files."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from engine.export.sidecars.photo_metadata import PhotoMetadata, merge_raw_metadata, read_photo_metadata
from engine.export.sidecars.update import SidecarTarget, SidecarUpdate
from engine.export.sidecars.xmp_editing import XmpDocument
from engine.export.sidecars.xmp_properties import XmpProperty
from engine.io import xmp
from engine.io.directories import PHOTO_EXTENSIONS, DirectoryListing, is_writable, split_extension
from engine.io.file_keywords import SidecarTags, merge_file_keywords, read_paired_raw_tags
from engine.io.images import describe_failure
from engine.io.raw import RAW_EXTENSIONS
from engine.io.sidecar_provenance import PROVENANCE_PROPERTY, hash_keyword
from engine.io.tags import (
    KeywordPath,
    Tags,
    collect_normal_forms,
    is_prediction,
    is_suggestion,
    make_suggestion_path,
)
from engine.review.edit_records import replay_edit_events
from engine.review.keyword_state import KeywordState, ReviewEvent, encode_presence
from engine.review.log import ReviewLog
from engine.review.schema import WRITTEN, LogLine
from engine.review.writer import MIN_TIME_STEP
from engine.types.dataset import FileKeywords, Photo, get_relative_name
from engine.types.vocabulary import normalize_word
from engine.utils.errors import PhotoError

_AMBIGUOUS_KEYWORD_REASON = (
    "{} may be your own or a photo manager's copy of an old suggestion, so both were kept. "
    "Accept or reject each to settle it"
)
_HIDDEN_METADATA_REASON = "a sidecar would hide from photo managers what cannot be copied into it: {}"
_UNCERTAIN_MATCH_REASON = (
    "the photo may be another than the one that {} was decided for. Decide again to have it written"
)


@dataclass(frozen=True, slots=True)
class SidecarChange:
    """A change to one sidecar, applied or, in a dry run, planned."""

    path: Path
    action: Literal["create", "update", "delete", "skip"]
    added: tuple[str, ...] = ()  # Keywords, and suggestions as `regionlens|heron (regionlens)`.
    removed: tuple[str, ...] = ()
    reason: str = ""  # What was skipped, and why.
    fields: tuple[str, ...] = ()  # Synchronized properties: "+xmp:Rating", "~...", "-...".

    @property
    def field_summary(self) -> str:
        """A description of the change, apart from the keywords."""
        if self.action == "create" and self.fields:
            return f"a copy of the photo's other fields ({len(self.fields)})"
        if self.fields or self.reason or self.added or self.removed:
            return self.reason or ", ".join(self.fields)
        return "it only repeats the photo" if self.action == "delete" else "the same words, listed afresh"

    def __str__(self) -> str:
        details = [*(f"+{word}" for word in self.added), *(f"-{word}" for word in self.removed)]
        return f"{self.action} {self.path}: {', '.join(filter(None, [*details, self.field_summary]))}"


@dataclass
class SidecarDraft:
    """A sidecar edited in memory, with its original content for detecting concurrent writes."""

    path: Path
    data: bytes | None  # The original content; None if the file does not exist.
    document: XmpDocument
    before: SidecarTags
    change: SidecarChange | None = None
    after: SidecarTags | None = None
    is_written: bool = False


class SidecarPlan:
    """The drafts of one photo's sidecars.

    Args:
        predicted_words: The suggestions to write. None removes suggestions and writes no review decisions.
        events: The photo's review events, by normalized word.
        listing: The photo's directory.
        parent_paths: The parent in the keyword hierarchy for each normalized word.
    """

    def __init__(
        self,
        photo: Photo,
        predicted_words: Sequence[str] | None,
        events: Mapping[str, list[ReviewEvent]],
        listing: DirectoryListing,
        parent_paths: Mapping[str, KeywordPath],
    ) -> None:
        self._photo, self._predicted_words, self._events = photo, predicted_words, events
        self._listing, self._parent_paths = listing, parent_paths
        self.skipped_changes: list[SidecarChange] = []
        self.drafts = list(self._read_drafts())
        self._is_fully_read = not self.skipped_changes
        # By normalized word: its state, its current presence flags, and the last recorded flags.
        self._word_states: dict[str, tuple[KeywordState, str, str | None]] = {}
        has_updates = predicted_words is not None and (
            predicted_words or events or photo.accepted or photo.rejected
        )
        if not (self.drafts or self.skipped_changes) and has_updates:
            self.drafts = [_make_draft(photo.path.with_name(self._choose_sidecar_name()), None)]
        try:
            if any(has_updates or _has_generated_content(draft) for draft in self.drafts):
                redirect_skips = self._redirect_raw_sidecar()
                self._edit_drafts()
                self._set_revisions()
                self.skipped_changes += redirect_skips if self.drafts[0].change else []
        except PhotoError as error:
            self.skipped_changes += [
                SidecarChange(draft.path, "skip", reason=f"its photo is {error}") for draft in self.drafts
            ]
            self.drafts, self._word_states = [], {}

    def iterate_log_lines(self) -> Iterator[tuple[ReviewLog, LogLine]]:
        """Yield log records of each reviewed word's presence before and after the drafts are written."""
        if not self._word_states:
            return
        file_keywords = self._merge_planned_sidecars()
        for key, (state, presence, last_presence) in self._word_states.items():
            # An unreadable sidecar may still hold the word, so record only this plan's changes.
            if (planned_presence := encode_presence(file_keywords, key)) != presence or (
                presence != last_presence and self._is_fully_read
            ):
                event = self._events[key][-1]
                name = get_relative_name(event.log.directory, self._photo.path)
                line = {
                    "action": WRITTEN,
                    "word": event.line["word"],
                    "own": state.is_in_files,
                    "after": planned_presence,
                }
                if key in self._target.removed_keywords:
                    branches = Tags(
                        self._original_keywords.keywords, self._original_keywords.tree
                    ).get_keyword_paths()
                    if removed := [branch for branch in branches if normalize_word(branch[-1]) == key]:
                        line["removed"] = removed
                line["time"] = max(time.time(), event.line["time"] + MIN_TIME_STEP)
                yield event.log, line | {"photos": [[name, self._photo.digest, presence]]}

    def _read_drafts(self) -> Iterator[SidecarDraft]:
        path, listing = self._photo.path, self._listing
        names = listing.find_sidecars(path.name)
        if not names or path.name + ".xmp" not in names:
            # Another program may have created one since the directory was listed.
            candidate_names = [
                f"{name}.xmp" for name in (path.name, *listing.find_paired_raw_files(path.name), path.stem)
            ]
            known_keys = {*map(normalize_word, names)}
            names += [
                name
                for name in candidate_names
                if name not in listing.names
                and normalize_word(name) not in known_keys
                and os.path.lexists(os.path.join(os.path.dirname(path), name))  # noqa: PTH118, PTH120
            ]
        for name in names:
            try:
                draft = _make_draft(path.with_name(name), xmp.read_sidecar(path.with_name(name)))
                extension = xmp.get_described_extension(draft.document.rdf)
                if listing.is_sidecar_of(name, path.name, extension) and not self._is_for_other_photo(
                    name, extension
                ):
                    yield draft
            except FileNotFoundError:
                continue
            except (PhotoError, OSError) as error:
                reason = describe_failure(error) if isinstance(error, OSError) else str(error)
                self.skipped_changes.append(SidecarChange(path.with_name(name), "skip", reason=reason))

    def _is_for_other_photo(self, name: str, extension: str) -> bool:
        """Return True if a shared sidecar belongs to another photo.

        A raw file's `a.xmp` applies to both `a.jpg` and `a.png`, but can hold the keywords of only one.
        """
        path = self._photo.path
        is_shared = (
            normalize_word(name[:-4]) == normalize_word(path.stem)
            and self._listing.find_entry(path.stem) is None
        )
        return is_shared and extension != path.suffix.lower() and path.suffix.lower() in PHOTO_EXTENSIONS

    def _choose_sidecar_name(self) -> str:
        """Name a new sidecar. Lightroom reads only `a.xmp`, and only for raw files other than DNG."""
        path, listing = self._photo.path, self._listing
        raw_names = [
            name
            for name in (path.name, *listing.find_paired_raw_files(path.name))
            if _is_proprietary_raw(name)
        ]
        if (
            not raw_names
            or listing.find_entry(path.stem) != path.name
            or listing.find_entry(f"{path.stem}.xmp")
        ):
            return f"{path.name}.xmp"
        return f"{raw_names[0]}.xmp" if listing.has_full_name_sidecars else f"{path.stem}.xmp"

    @cached_property
    def _metadata(self) -> PhotoMetadata:
        metadata, file_keywords = read_photo_metadata(self._photo), self._photo.file_keywords
        raw_tags = read_paired_raw_tags(
            self._photo.path, self._listing, file_keywords.encoding if file_keywords else None
        )
        return replace(metadata, tags=metadata.tags + raw_tags)

    def _get_metadata(self, sidecar_path: Path) -> PhotoMetadata:
        """Return the metadata to copy, merged with the raw file's if the sidecar belongs to that file."""
        path = self._photo.path
        raw_names = self._listing.find_paired_raw_files(path.name)
        if not raw_names or normalize_word(sidecar_path.stem) == normalize_word(path.name):
            return self._metadata
        return merge_raw_metadata(self._metadata, [path.with_name(name) for name in raw_names])

    def _redirect_raw_sidecar(self) -> list[SidecarChange]:
        """Draft a sidecar for the JPEG if a new one for its raw file would hide metadata. Return the skip."""
        draft, path = self.drafts[0], self._photo.path
        if (
            draft.data is not None
            or not self._listing.find_paired_raw_files(path.name)
            or self._metadata.copy_error
        ):
            return []
        if not (error := self._get_metadata(draft.path).copy_error):
            return []
        self.drafts = [_make_draft(path.with_name(f"{path.name}.xmp"), None)]
        return [SidecarChange(draft.path, "skip", reason=_HIDDEN_METADATA_REASON.format(error))]

    def _merge_keywords(self, sidecars: Sequence[SidecarTags | None]) -> FileKeywords:
        return merge_file_keywords(
            self._metadata.tags, self._photo.digest, list(filter(None, sidecars)), FileKeywords()
        )

    def _edit_drafts(self) -> None:
        self._original_keywords = self._merge_keywords([_get_original_tags(draft) for draft in self.drafts])
        self._target = self._compute_target()
        for draft in self.drafts:
            metadata = self._get_metadata(draft.path)
            sidecar, path = draft.document, draft.path
            old_words = _list_words(sidecar)
            old_flat_words = sidecar.tags.flat
            update = SidecarUpdate(sidecar, metadata, self._target)
            if update.ambiguous_keywords:
                self.skipped_changes.append(
                    SidecarChange(
                        path,
                        "skip",
                        reason=_AMBIGUOUS_KEYWORD_REASON.format(_quote_words(update.ambiguous_keywords)),
                    )
                )
            is_redundant = update.is_redundant
            if (is_redundant and sidecar.is_new) or not (sidecar.is_modified or is_redundant):
                continue
            if sidecar.is_new and metadata.copy_error:
                self.skipped_changes.append(
                    SidecarChange(path, "skip", reason=_HIDDEN_METADATA_REASON.format(metadata.copy_error))
                )
                continue
            if draft.data is not None and not is_writable(path):
                self.skipped_changes.append(SidecarChange(path, "skip", reason="it is read-only"))
                continue
            new_words = _list_words(sidecar)
            added = tuple(word for word in new_words if word not in old_words)
            removed = [word for word in old_words if word not in new_words]
            removed += [word for word in old_flat_words if word not in sidecar.tags.flat]
            action: Literal["create", "update", "delete"] = (
                "delete" if is_redundant else "create" if draft.data is None else "update"
            )
            fields = () if is_redundant else tuple(update.fields)
            draft.change = SidecarChange(
                path, action, () if is_redundant else added, (*dict.fromkeys(removed),), "", fields
            )
            draft.after = (
                None if is_redundant else SidecarTags(str(path), sidecar.user_tags, update.provenance)
            )

    def _merge_planned_sidecars(self) -> FileKeywords:
        return self._merge_keywords(
            [draft.after if draft.change else _get_original_tags(draft) for draft in self.drafts]
        )

    def _set_revisions(self) -> None:
        """Give each reviewed word that the drafts change a new revision number in them."""
        if not (self._word_states and any(draft.change for draft in self.drafts)):
            return
        planned = self._merge_planned_sidecars()
        revisions = {
            hash_keyword(key): state.next_revision
            for key, (state, presence, _) in self._word_states.items()
            if encode_presence(planned, key) != presence
        }
        for draft in self.drafts:
            if revisions and draft.after:
                all_revisions = (draft.after.provenance.revisions or {}) | revisions
                provenance = draft.after.provenance._replace(
                    digest=self._photo.digest, revisions=all_revisions
                )
                draft.document.set_property(
                    xmp.qualify_name(PROVENANCE_PROPERTY), XmpProperty(PROVENANCE_PROPERTY, str(provenance))
                )
                draft.after = draft.after._replace(provenance=provenance)

    def _compute_target(self) -> SidecarTarget:
        """Compute the target keywords and suggestions from the files, review events and predictions."""
        photo, file_keywords = self._photo, self._original_keywords
        present_keys = frozenset(map(normalize_word, file_keywords.keywords))
        # For words without review events, use the photo's accepted and rejected lists.
        added_paths = {
            key: self._make_keyword_paths(word)
            for word in photo.accepted
            if (key := normalize_word(word)) not in self._events
        }
        rejected_keys = set(map(normalize_word, photo.rejected)).difference(self._events)
        removed_keys = rejected_keys.difference(map(normalize_word, photo.manifest_rejected))
        spellings = {normalize_word(word): word for word in photo.keywords}
        painted_keys = replay_edit_events(self._events).painted_keys
        for key, events in self._events.items():
            state = KeywordState.from_events(events, in_manifest=False, has_mask=key in painted_keys)
            last_presence, presence = state.last_presence, encode_presence(file_keywords, key)
            state.observe_presence(presence, str(photo.path))
            word = spellings.get(key) or str(events[-1].line["word"])
            rejected_keys.update([key] if state.decision is False else [])
            if state.is_uncertain and state.decision is not None:
                if self._predicted_words is not None and state.decision != (key in present_keys):
                    self.skipped_changes.append(
                        SidecarChange(
                            self.drafts[0].path,
                            "skip",
                            reason=_UNCERTAIN_MATCH_REASON.format(_quote_words([word])),
                        )
                    )
                continue
            if key:
                self._word_states[key] = state, presence, last_presence
            if not state.is_keyword:
                removed_keys.update([key] if key and (key in present_keys or state.decision is False) else [])
            elif key not in present_keys or (state.is_accepted and not state.is_in_files):
                restored_paths = tuple(map(tuple, state.removed_paths)) if state.is_in_files else ()
                added_paths[key] = restored_paths or self._make_keyword_paths(word, state.parent_path)
        if self._predicted_words is None:
            return SidecarTarget(photo.digest, present_keys, {}, frozenset(), ())
        keywords = (present_keys - removed_keys).union(added_paths)
        decided_keys = keywords | rejected_keys | collect_normal_forms(file_keywords.tree) - removed_keys
        suggested_words = (word for word in self._predicted_words if normalize_word(word) not in decided_keys)
        suggestions = tuple(dict.fromkeys(map(make_suggestion_path, suggested_words)))
        return SidecarTarget(photo.digest, keywords, added_paths, frozenset(removed_keys), suggestions)

    def _make_keyword_paths(self, word: str, parent_path: KeywordPath = ()) -> tuple[KeywordPath, ...]:
        return Tags.from_lists(
            tree=[(*(parent_path or self._parent_paths.get(normalize_word(word), ())), *word.split("|"))]
        ).tree


def _make_draft(path: Path, data: bytes | None) -> SidecarDraft:
    sidecar = XmpDocument(data or b"")
    return SidecarDraft(
        path,
        data,
        sidecar,
        SidecarTags(str(path), sidecar.user_tags, sidecar.provenance),
    )


def _has_generated_content(draft: SidecarDraft) -> bool:
    tags = draft.document.tags
    has_suggestion = any(map(is_prediction, tags.tree)) or any(map(is_suggestion, tags.flat))
    return has_suggestion or bool(draft.before.provenance.digest)


def _get_original_tags(draft: SidecarDraft) -> SidecarTags | None:
    return None if draft.document.is_new else draft.before


def _is_proprietary_raw(name: str) -> bool:
    return (extension := split_extension(name)[1]) in RAW_EXTENSIONS and extension != ".dng"


def _list_words(sidecar: XmpDocument) -> list[str]:
    return [
        *sidecar.user_tags.get_leaf_keywords(),
        *("|".join(branch) for branch in sidecar.tags.tree if is_prediction(branch)),
    ]


def _quote_words(words: Sequence[str]) -> str:
    return ", ".join(f"“{word}”" for word in words)
