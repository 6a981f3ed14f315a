"""Applying indexed review events to a dataset's photos, and caching the result in a snapshot."""

import logging
from dataclasses import replace
from itertools import chain

from engine.review.edit_records import get_edit_events
from engine.review.event_index import ReviewEventIndex
from engine.review.log import ReviewLog
from engine.review.photo_state import PhotoState
from engine.review.photo_summary import PhotoSummary, get_summary_inputs
from engine.types.dataset import Dataset, Photo
from engine.types.vocabulary import normalize_word
from engine.utils.cache import Cache

_MIN_SNAPSHOT_EVENT_COUNT = 200  # Fewer are replayed faster than a snapshot is saved.


class IncrementalApplier:
    """Apply events to a dataset. Applying to the previous result updates only the photos that changed."""

    def __init__(self, dataset: Dataset, event_index: ReviewEventIndex, log: ReviewLog) -> None:
        self.event_index, self._log = event_index, log
        self._deferred_lines = log.deferred_lines
        self._rejected_spellings = {
            normalize_word(word): word for photo in dataset.photos for word in photo.manifest_rejected
        }
        self._words = sorted(set(chain.from_iterable(photo.source_keywords for photo in dataset.photos)))
        self._photos: tuple[Photo, ...] = ()
        self._settings: object = None

    def apply_events(self, dataset: Dataset, excluded_words: frozenset[str]) -> Dataset:
        changed_indices, events = self.event_index.index_new_lines(), self.event_index.events
        photos, cached_summaries = list(dataset.photos), self.event_index.cached_summaries
        known_words = (*self._words, *dataset.renamed_words.values(), *dataset.spellings)
        spellings = (
            self._rejected_spellings
            | self.event_index.spellings
            | {normalize_word(word): word for word in known_words}
        )
        settings = excluded_words, dataset.spellings, dataset.renamed_words
        if self._settings != settings:
            outdated_words = {
                word
                for word in known_words
                if (key := normalize_word(word)) in excluded_words or spellings[key] != word
            }
            changed_indices = {
                index
                for index, photo in enumerate(photos)
                if index in cached_summaries
                or index in events
                or photo.keywords_before_review is not None
                or not outdated_words.isdisjoint(photo.keywords)
            }
        elif dataset.photos is not self._photos:
            changed_indices |= {
                index for index, photo in enumerate(photos) if photo is not self._photos[index]
            }
        lines, new_summaries = self._deferred_lines, {}
        is_respelled = lines and any(
            spellings.get(key, word) != word for key, word in lines.snapshot.summary_spellings.items()
        )
        for index in changed_indices:
            if index in cached_summaries:
                summary = self.get_cached_summary(index)
                summary = summary.respell_words(spellings) if is_respelled else summary
            else:
                state = PhotoState.from_events(photos[index], events.get(index, {}), dataset)
                summary = new_summaries[index] = state.summarize_photo(photos[index]).respell_words(spellings)
            photos[index] = summary.apply_to_photo(photos[index], excluded_words)
            if photos[index].has_unaligned_edits and not dataset.photos[index].has_unaligned_edits:
                logging.getLogger("regionlens").warning(
                    f"The masks of {photos[index].name} are not applied, because the photo was cropped or "
                    "otherwise changed after they were drawn. They apply again if you restore the original."
                )
        if self._settings is None:
            self._save_snapshot(dataset, new_summaries, spellings)
        self._photos, self._settings = tuple(photos), settings
        return replace(dataset, photos=self._photos)

    def get_cached_summary(self, index: int) -> PhotoSummary:
        assert self._deferred_lines is not None
        return PhotoSummary.from_record(
            self.event_index.cached_summaries[index][1], self._deferred_lines.content
        )

    def _save_snapshot(
        self, dataset: Dataset, new_summaries: dict[int, PhotoSummary], spellings: dict[str, str]
    ) -> None:
        """Cache the photos' summaries, if enough events were replayed to make that worthwhile."""
        file, photos, events = self._log.snapshot_file, dataset.photos, self.event_index.events
        if not (
            new_summaries and file and self._log.can_save_snapshot and self._log.latest_time < dataset.read_at
        ):
            return
        indices = self.event_index.find_cacheable_photos()
        event_count = sum(len(word_events) for index in indices for word_events in events[index].values())
        if event_count < _MIN_SNAPSHOT_EVENT_COUNT:
            return
        records = {}
        for index in indices:
            edit_offsets = tuple(event.line["offset"] for event in get_edit_events(events[index]))
            records[index] = new_summaries[index].to_record(edit_offsets)
        for index, (_, (_, edit_record)) in self.event_index.cached_summaries.items():
            summary = self.get_cached_summary(index).respell_words(spellings)
            records[index] = summary.to_record(edit_record[0] if edit_record else ())
        summaries = {
            photos[index].digest: (get_summary_inputs(photos[index]), records[index]) for index in records
        }
        file.save_snapshot(dataset.cache or Cache.open(), self.event_index.spellings, spellings, summaries)
