"""Writing sidecar plans to disk, with a write-ahead log and detection of concurrent edits."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache as memoize
from pathlib import Path

from engine.analysis.annotations import WordsAndLabels
from engine.export.sidecars.plan import SidecarChange, SidecarDraft, SidecarPlan
from engine.inference.annotation import Annotation
from engine.io import xmp
from engine.io.directories import DirectoryListings, find_enclosing_library
from engine.io.tags import find_common_parents
from engine.review.keyword_state import ReviewEvent
from engine.review.log import ReviewLog
from engine.review.log_locations import get_writable_log_path
from engine.review.reader import ReviewReader
from engine.review.schema import LogLine
from engine.review.writer import make_fingerprint_lines
from engine.types.dataset import Dataset, Photo, get_relative_name
from engine.utils.atomic_io import write_atomically
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError, Progress, RegionlensError, ignore_progress
from engine.utils.validation import parse_list

_PROGRESS_STAGE = "Writing sidecars"
_MAX_ATTEMPTS = 3
_BATCH_SIZE = 32  # Photos whose intent records share one fsync of the review file.


def write_sidecars(
    annotations: Sequence[Annotation | WordsAndLabels],
    *,
    accepted_only: bool = False,
    dry_run: bool = False,
    cache: Cache | None = None,
    progress: Progress = ignore_progress,
) -> list[SidecarChange]:
    """Write suggestions under their own branch, add accepted words as keywords, and remove rejected ones.

    An up-to-date sidecar is neither written nor listed. If some cannot be written, the others still are, and
    a `RegionlensError` then names the first failure.

    Args:
        accepted_only: Write the review decisions, and leave no suggestion in the sidecars.
        dry_run: Only list the changes.
    """
    requests = [
        (annotation.photo, [] if accepted_only else [word.word for word in annotation.words])
        for annotation in annotations
    ]
    return _update_sidecars(requests, dry_run, cache, progress)


def write_decisions(
    photos: Sequence[Photo],
    *,
    dry_run: bool = False,
    cache: Cache | None = None,
    progress: Progress = ignore_progress,
) -> list[SidecarChange]:
    """Write review decisions like `write_sidecars` with `accepted_only`, but without annotations."""
    return _update_sidecars(
        [(photo, []) for photo in parse_list("photos", photos, Photo)], dry_run, cache, progress
    )


def remove_predictions(
    photos: Sequence[Photo],
    *,
    dry_run: bool = False,
    cache: Cache | None = None,
    progress: Progress = ignore_progress,
) -> list[SidecarChange]:
    """Remove suggestions from the photos' sidecars, and delete sidecars created only to hold them."""
    return _update_sidecars(
        [(photo, None) for photo in parse_list("photos", photos, Photo)], dry_run, cache, progress
    )


class _ConcurrentWriteError(Exception):
    """Another program modified the sidecar after it was read."""


class _IntentLog:
    """The write-ahead log: a plan is on disk in the review files before any of its sidecars changes."""

    def __init__(self, cache: Cache | None) -> None:
        self._cache = cache
        self.errors: dict[SidecarPlan, RegionlensError] = {}  # The plans that could not be recorded.

    def record_plans(self, plans: Iterable[tuple[Photo, SidecarPlan]]) -> None:
        records: dict[ReviewLog, list[tuple[Photo, SidecarPlan, LogLine]]] = defaultdict(list)
        for photo, plan in plans:
            for review_log, line in plan.iterate_log_lines():
                records[review_log].append((photo, plan, line))
        for review_log, log_records in records.items():
            photos, log_plans, lines = zip(*log_records, strict=True)
            try:
                review_log.append_lines(
                    [*make_fingerprint_lines(review_log, photos, self._cache), *lines],
                    get_writable_log_path(review_log.directory),
                    "the record that must precede changes to sidecars",
                )
            except RegionlensError as error:
                self.errors |= dict.fromkeys(log_plans, error)


def _update_sidecars(
    requests: Sequence[tuple[Photo, Sequence[str] | None]],
    dry_run: bool,
    cache: Cache | None,
    progress: Progress,
) -> list[SidecarChange]:
    """Plan, log and write sidecars in batches, retrying a photo after a concurrent write.

    Each request is a photo and the `predicted_words` of its `SidecarPlan`.
    """
    changes: list[SidecarChange] = []
    failures: list[RegionlensError] = []
    photos = [photo for photo, _ in requests]
    events, parent_paths = (
        _read_review_events(photos, cache),
        find_common_parents(photo.file_keywords.tree for photo in photos if photo.file_keywords),
    )
    listings, find_library = DirectoryListings(), memoize(find_enclosing_library)
    reported_libraries: set[Path] = set()

    def make_plan(index: int) -> SidecarPlan:
        photo, predicted_words = requests[index]
        return SidecarPlan(
            photo,
            predicted_words,
            events.get(index, {}),
            listings.get_listing(photo.path.parent),
            parent_paths,
        )

    for start in range(0, len(requests), _BATCH_SIZE):
        indices = range(start, min(start + _BATCH_SIZE, len(requests)))
        plans = {index: make_plan(index) for index in indices if not find_library(photos[index].path.parent)}
        intent_log = _IntentLog(cache)
        if not dry_run:
            intent_log.record_plans((photos[index], plan) for index, plan in plans.items())
        for index in indices:
            progress(_PROGRESS_STAGE, index, len(requests))
            if library := find_library(photos[index].path.parent):
                if library not in reported_libraries:
                    changes.append(SidecarChange(library, "skip", reason="it is another program's library"))
                reported_libraries.add(library)
                continue
            plan = plans[index]
            for attempt in range(1, _MAX_ATTEMPTS + 1):
                conflicting_paths = (
                    [] if dry_run else _write_drafts(plan.drafts, intent_log.errors.get(plan), failures)
                )
                if (
                    not conflicting_paths
                    or attempt == _MAX_ATTEMPTS
                    or any(draft.is_written for draft in plan.drafts)
                ):
                    break
                plan = make_plan(index)
                intent_log.record_plans([(photos[index], plan)])
            changes += [
                draft.change for draft in plan.drafts if draft.change and (dry_run or draft.is_written)
            ]
            changes += [
                SidecarChange(path, "skip", reason="another program is changing it")
                for path in conflicting_paths
            ]
            changes += plan.skipped_changes
    progress(_PROGRESS_STAGE, len(requests), len(requests))
    if failures:
        written = sum(change.action != "skip" for change in changes)
        raise RegionlensError(f"{failures[0]} Sidecars that failed: {len(failures):,}; written: {written:,}.")
    return changes


def _read_review_events(
    photos: Sequence[Photo], cache: Cache | None
) -> Mapping[int, Mapping[str, list[ReviewEvent]]]:
    """Read review events by photo index and word. The logs may have changed since the photos were loaded."""
    if not photos:
        return {}
    directories = {os.path.dirname(photo.path) for photo in photos}  # noqa: PTH120 (a Path costs more)
    first_directory = Path(min(directories))
    root_directory = Path(
        os.path.commonpath(
            [directory for directory in directories if directory.startswith(first_directory.anchor)]
        )
    )
    renamed_photos = tuple(
        photo
        if (name := get_relative_name(root_directory, photo.path)) == photo.name
        else replace(photo, name=name)
        for photo in photos
    )
    return ReviewReader(Dataset(root_directory, root_directory, renamed_photos, cache=cache)).collect_events()


def _write_drafts(
    drafts: Iterable[SidecarDraft], intent_error: RegionlensError | None, failures: list[RegionlensError]
) -> list[Path]:
    """Write the drafts, unless recording them failed. Return the paths that another program saved first."""
    if intent_error:
        failures += [intent_error for draft in drafts if draft.change]
        return []
    conflicting_paths = []
    for draft in drafts:
        try:
            if draft.change:
                _write_draft(draft, draft.change.action)
                draft.is_written = True
        except _ConcurrentWriteError:
            conflicting_paths.append(draft.path)
        except RegionlensError as error:
            failures.append(error)
    return conflicting_paths


def _write_draft(draft: SidecarDraft, action: str) -> None:
    if action == "delete":
        try:
            _check_unchanged(draft)
            draft.path.unlink()
        except OSError as error:
            raise RegionlensError(f"Cannot delete {draft.path}: {error.strerror}.") from error
        return
    with write_atomically(draft.path, durable=False) as stream:
        stream.write(draft.document.to_bytes())
        if action == "update":  # Only an update needs fsync: an empty new file loses no data.
            stream.flush()
            os.fsync(stream.fileno())
        _check_unchanged(draft)  # Check last, so that only the rename can race.


def _check_unchanged(draft: SidecarDraft) -> None:
    try:
        current_data = xmp.read_sidecar(draft.path)
    except FileNotFoundError:
        current_data = None
    except PhotoError:
        raise _ConcurrentWriteError from None
    if current_data != draft.data:
        raise _ConcurrentWriteError
