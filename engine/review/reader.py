"""Reading review decisions and applying them to a dataset."""

import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from engine.review.applier import IncrementalApplier
from engine.review.event_index import ReviewEventIndex
from engine.review.keyword_state import ReviewEvent
from engine.review.log import ReviewLog
from engine.review.log_locations import find_related_logs, open_log
from engine.review.photo_state import PhotoState
from engine.review.schema import COUNTABLE, RENAME_WORD, UNCOUNTABLE, LogLine
from engine.types.dataset import Dataset, Photo
from engine.types.vocabulary import clean_word, normalize_word
from engine.utils.allocator import pause_garbage_collection
from engine.utils.cache import Cache


class ReviewReader:
    """The saved decisions on a dataset. `ReviewWriter` adds recording, undo and redo."""

    @pause_garbage_collection()
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._log = open_log(dataset.root, cache=dataset.cache or Cache.open())
        related_logs, self._remote_logs = find_related_logs(dataset, excluded_path=dataset.root)
        self._related_logs = [*related_logs, self._log]
        self._lock = threading.RLock()
        self._applier: IncrementalApplier | None = None

    @property
    def left_out(self) -> tuple[str, ...]:
        """The words that are not learned, in alphabetical order."""
        return self._get_active_words("leave out", "bring back")

    @property
    def words(self) -> tuple[str, ...]:
        """The words that were added with `set_words`, in alphabetical order."""
        return self._get_active_words("add word", "drop word")

    def _get_active_words(self, action: str, inverse_action: str) -> tuple[str, ...]:
        """Return the words whose latest event in effect is `action` and not `inverse_action`."""
        lines = _find_active_lines([self._log], action, inverse_action)
        last_lines = {normalize_word(line["word"]): line for line in lines}
        return tuple(
            last_lines[key]["word"] for key in sorted(last_lines) if last_lines[key]["action"] == action
        )

    def _get_countable_words(self) -> dict[str, bool]:
        lines = _find_active_lines(self._related_logs, COUNTABLE, UNCOUNTABLE)
        return {normalize_word(line["word"]): line["action"] == COUNTABLE for line in lines}

    def _get_renamed_words(self) -> dict[str, str]:
        """Return the current name of each normalized word that was renamed, following chains of renames."""
        names: dict[str, str] = {}
        for line in _find_active_lines(self._related_logs, RENAME_WORD):
            old_key, new_word = normalize_word(line["word"]), clean_word(line["to"])
            names = {old_key: new_word} | {
                key: new_word if normalize_word(name) == old_key else name for key, name in names.items()
            }
        return names

    @pause_garbage_collection()
    def apply(self, dataset: Dataset) -> Dataset:
        """Apply the current decisions to `dataset`, replacing any that were applied before."""
        with self._lock:
            for log in self._related_logs:
                log.read_new_lines()
            if not (self._applier and self._applier.event_index.is_valid_for(dataset)):
                self._applier = IncrementalApplier(dataset, self._create_event_index(dataset), self._log)
            self._dataset = dataset
            excluded_words = dataset.leave_out | set(map(normalize_word, self.left_out))
            words = (
                word for word in self.words if normalize_word(word.partition(":")[0]) not in excluded_words
            )
            dataset = replace(
                dataset,
                words=tuple(words),
                countable_words=self._get_countable_words(),
                renamed_words=self._get_renamed_words(),
            )
            return self._applier.apply_events(dataset, excluded_words)

    def _create_event_index(self, dataset: Dataset) -> ReviewEventIndex:
        return ReviewEventIndex(dataset, self._related_logs, self._remote_logs.select_for_dataset(dataset))

    def _replay_photos(self, keys: set[str]) -> Iterator[tuple[Photo, PhotoState]]:
        """Yield the current state of at least the photos that have one of the normalized words `keys`."""
        dataset = self.apply(self._dataset)
        assert self._applier is not None
        event_index = self._applier.event_index
        event_index.load_events(
            [
                index
                for index in event_index.cached_summaries
                if self._applier.get_cached_summary(index).has_any_word(keys)
            ]
        )
        for index, photo in enumerate(dataset.photos):
            if index not in event_index.cached_summaries:
                yield photo, PhotoState.from_events(photo, event_index.events.get(index, {}), dataset)

    def collect_events(self) -> dict[int, dict[str, list[ReviewEvent]]]:
        """Collect the events by photo index and normalized word, for the dataset last opened or applied."""
        event_index = self._create_event_index(self._dataset)
        event_index.load_events(event_index.cached_summaries)
        event_index.index_new_lines()
        return event_index.events

    def find_corrected_paths(self) -> set[Path]:
        """Find the photos that ever had a mask edit in this directory's log or a related one."""
        return {
            Path(os.path.normpath(log.directory / name))
            for log in self._related_logs
            for name in log.find_edited_names()
        }


def _find_active_lines(logs: Iterable[ReviewLog], *actions: str) -> list[LogLine]:
    """Find the lines with one of `actions` that are not undone, in time order."""
    lines = (
        line
        for log in logs
        for line in log.lines
        if line["action"] in actions and line["step"] in log.steps.done
    )
    return sorted(lines, key=lambda line: line["time"])
