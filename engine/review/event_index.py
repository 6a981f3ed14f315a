"""An index of review events by photo and word, built from all logs that refer to a dataset."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from engine.io.fingerprint import IDENTITY_MATCH
from engine.review.keyword_state import ReviewEvent
from engine.review.log import ReviewLog
from engine.review.photo_matching import NAME_ONLY_MATCH, PhotoMatcher, PhotoReference
from engine.review.photo_summary import get_summary_inputs
from engine.review.schema import WRITTEN, LogLine
from engine.review.snapshot import LogSnapshot
from engine.types.dataset import Dataset
from engine.types.vocabulary import clean_word, normalize_word


class ReviewEventIndex:
    """Index log lines incrementally. Photos from `remote_logs` are not searched for among edited photos.

    The last of `related_logs` is the dataset's own. If it has a snapshot, a photo is in `cached_summaries`
    instead of `events` until something changes it.
    """

    def __init__(
        self, dataset: Dataset, related_logs: Sequence[ReviewLog], remote_logs: Sequence[ReviewLog]
    ) -> None:
        # By photo index, then by normalized word, in time order. Events without a word are under "".
        self.events: dict[int, dict[str, list[ReviewEvent]]] = defaultdict(dict)
        self.spellings: dict[str, str] = {}
        self._photos, self._related_logs, self._remote_logs = dataset.photos, related_logs, remote_logs
        self._matcher = PhotoMatcher(dataset)
        self._line_counts = dict.fromkeys((*related_logs, *remote_logs), 0)
        self._restart_counts = [log.restart_count for log in self._line_counts]
        self._own_log = related_logs[-1]
        self._undone_steps: set[str] = set()
        self._photos_by_step: dict[str, set[int]] = defaultdict(set)
        self._deferred_digests: set[str] = set()  # Of the snapshot's photos whose events are not indexed.
        self.cached_summaries: dict[int, tuple[Any, Any]] = {}  # Entries of the snapshot's, by photo index.
        if self._own_log.deferred_lines:
            self._restore_summaries(self._own_log.deferred_lines.snapshot, dataset.read_at)

    def _restore_summaries(self, snapshot: LogSnapshot, read_at: float) -> None:
        self.spellings, self._deferred_digests = (
            dict(snapshot.event_spellings),
            snapshot.unsummarized_digests.union(snapshot.summaries),
        )
        self._undone_steps = set(snapshot.steps[1])
        if snapshot.latest_time < read_at:  # Otherwise the events know more of the files than the photos do.
            self.cached_summaries = {
                index: entry
                for index, photo in enumerate(self._photos)
                if (entry := snapshot.summaries.get(photo.digest)) and entry[0] == get_summary_inputs(photo)
            }
        summarized_digests = {self._photos[index].digest for index in self.cached_summaries}
        self._index_with_deferred([], self._deferred_digests - summarized_digests)

    def is_valid_for(self, dataset: Dataset) -> bool:
        """Check that `dataset` is from the same load as the indexed one, and that no log was replaced."""
        indexed_photos, photos = self._photos, dataset.photos
        return (
            self._restart_counts == [log.restart_count for log in self._line_counts]
            and len(indexed_photos) == len(photos)
            and all(
                indexed is photo or indexed.path is photo.path
                for indexed, photo in zip(indexed_photos, photos, strict=True)
            )
        )

    def index_new_lines(self) -> set[int]:
        """Index the lines appended since the last call, and return the indices of the affected photos."""
        new_lines = [(line, log) for log, count in self._line_counts.items() for line in log.lines[count:]]
        self._line_counts = {log: len(log.lines) for log in self._line_counts}
        digests = {digest for line, _ in new_lines for _, digest, _ in line["photos"]}
        undone_steps = {step for log in self._line_counts for step in log.steps.undone}
        changed_steps, self._undone_steps = undone_steps ^ self._undone_steps, undone_steps
        if self._deferred_digests and self._own_log.deferred_lines:
            digests = digests.union(*map(self._own_log.deferred_lines.find_step_digests, changed_steps))
        changed_indices = self._index_with_deferred(new_lines, digests)
        return changed_indices.union(*(self._photos_by_step[step] for step in changed_steps))

    def load_events(self, indices: Iterable[int]) -> None:
        """Replace the `cached_summaries` of these photos with their `events`."""
        self._index_with_deferred([], {self._photos[index].digest for index in indices})

    def find_cacheable_photos(self) -> list[int]:
        """Find the photos whose events are all in the own log, under their current name and digest.

        Those with points of format 2 are excluded, since their masks are not in the log.
        """
        reference_counts = Counter(reference.digest for reference in self._matcher.matches)
        match_counts = Counter(index for matches in self._matcher.matches.values() for index in matches)
        return [
            index
            for index, events in self.events.items()
            if match_counts[index] == reference_counts[(photo := self._photos[index]).digest] == 1
            and PhotoReference(str(photo.path), photo.digest) in self._matcher.matches
            and all(
                event.log is self._own_log and event.match == IDENTITY_MATCH and "at" not in event.line
                for event in chain.from_iterable(events.values())
            )
        ]

    def _index_with_deferred(self, lines: list[tuple[LogLine, ReviewLog]], digests: set[str]) -> set[int]:
        """Index `lines`, with the deferred events of `digests` and of each photo that gains an event."""
        changed_indices: set[int] = set()
        while (digests := digests & self._deferred_digests) or lines:
            if digests and (deferred_lines := self._own_log.deferred_lines):
                lines = [(line, self._own_log) for line in deferred_lines.parse_events(digests)] + lines
            self._deferred_digests -= digests
            changed_indices |= self._index_lines(sorted(lines, key=lambda pair: pair[0]["time"]))
            lines, digests = [], {self._photos[index].digest for index in changed_indices}
        for index in changed_indices:
            self.cached_summaries.pop(index, None)
        return changed_indices

    def _index_lines(self, new_lines: list[tuple[LogLine, ReviewLog]]) -> set[int]:
        references_by_line = [_get_photo_references(line, log) for line, log in new_lines]
        event_times: dict[PhotoReference, float] = {}
        remote_references: set[PhotoReference] = set()
        for (line, log), references in zip(new_lines, references_by_line, strict=True):
            event_times |= dict.fromkeys(references, float(line["time"]))
            remote_references.update(references if log in self._remote_logs else ())
        if event_times:
            digests = {reference.digest for reference in event_times.keys() - self._matcher.matches.keys()}
            fingerprint_texts = {
                digest: text
                for log in self._line_counts
                for digest, text in log.get_fingerprints(digests).items()
            }
            self._matcher.match_references(event_times, fingerprint_texts, remote_references)
        changed_indices: set[int] = set()
        for (line, log), references in zip(new_lines, references_by_line, strict=True):
            changed_indices |= self._index_line(line, log, references)
        return changed_indices

    def _index_line(self, line: LogLine, log: ReviewLog, references: list[PhotoReference]) -> set[int]:
        """Add an event for each photo that `line` matches, and return the indices of those photos."""
        key, changed_indices = normalize_word(line["word"]), set()
        for reference, (*_, presence_flags) in zip(references, line["photos"], strict=True):
            matches = self._matcher.matches[reference]
            if (
                line["action"] == WRITTEN
                and (replacement_index := self._matcher.replacements.get(reference)) is not None
            ):
                # A word written for a replaced photo must not pass to its replacement through the sidecar.
                file_keywords = self._photos[replacement_index].file_keywords
                if (
                    file_keywords
                    and reference.digest in file_keywords.written_digests
                    and not line.get("own")
                ):
                    matches = matches | {replacement_index: NAME_ONLY_MATCH}
            for index, match in matches.items():
                events = self.events[index].setdefault(key, [])
                events.append(ReviewEvent(line, log, reference.path, presence_flags, match))
                if len(events) > 1 and events[-2].line["time"] > line["time"]:
                    events.sort(key=lambda event: event.line["time"])
                changed_indices.add(index)
        if changed_indices:
            self.spellings.setdefault(key, line["word"])
            for branch in line.get("removed", ()):
                self.spellings[key] = clean_word(branch[-1])
            self._photos_by_step[line.get("step", "")] |= changed_indices
        return changed_indices


def _get_photo_references(line: LogLine, log: ReviewLog) -> list[PhotoReference]:
    directory = str(log.directory).rstrip(os.sep)
    return [
        PhotoReference(os.path.normpath(name if os.path.isabs(name) else f"{directory}/{name}"), digest)  # noqa: PTH117
        for name, digest, _ in line["photos"]
    ]
