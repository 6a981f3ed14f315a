"""Replaying one photo's events to the state of its words and masks."""

import time
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from engine.review.edit_records import EditState, replay_edit_events
from engine.review.keyword_state import KeywordState, ReviewEvent, get_loaded_presence
from engine.review.photo_summary import PhotoSummary
from engine.review.point_masks import compute_point_masks
from engine.types.dataset import Dataset, Photo
from engine.types.vocabulary import normalize_word
from engine.utils.cache import Cache


class PhotoState(NamedTuple):
    keyword_states: dict[str, KeywordState]  # By normalized word. The empty word holds photo-level events.
    edit_state: EditState

    @classmethod
    def from_events(
        cls, photo: Photo, events: Mapping[str, list[ReviewEvent]], dataset: Dataset
    ) -> "PhotoState":
        """Replay the `events` of one of the photos of `dataset`, which are keyed by normalized word."""
        states = {}
        edit_state = replay_edit_events(
            events, partial(compute_point_masks, photo, cache=dataset.cache or Cache.open())
        )
        for key, word_events in events.items():
            state = states[key] = KeywordState.from_events(
                word_events, in_manifest=photo.file_keywords is None, has_mask=key in edit_state.painted_keys
            )
            # An event later than the load has newer presence flags. A time in the future is a clock error.
            if (
                state.last_presence is None
                or not dataset.read_at < word_events[-1].line["time"] < time.time() + 1
            ):
                state.observe_presence(get_loaded_presence(photo, key), str(photo.path))
        return cls(states, edit_state)

    def summarize_photo(self, photo: Photo) -> PhotoSummary:
        """Combine this state with the keywords that `photo` was loaded with."""
        states, edits = self.keyword_states, self.edit_state.edits
        keys = sorted(states, key=lambda key: states[key].decided_at)
        all_keys = dict.fromkeys((*map(normalize_word, photo.source_keywords), *keys))
        manifest_rejected = list(map(normalize_word, photo.manifest_rejected))
        mask_keys = tuple([key for key in keys if states[key].is_from_mask])
        return PhotoSummary(
            keywords=tuple([key for key in all_keys if key not in states or states[key].is_keyword]),
            accepted=tuple([key for key in keys if states[key].is_accepted]),
            rejected=(
                *(key for key in manifest_rejected if key not in states or states[key].decision is None),
                *(key for key in keys if states[key].is_rejected),
            ),
            keywords_from_masks=mask_keys,
            rejected_before_masks=tuple(
                [key for key in mask_keys if states[key].was_rejected or key in manifest_rejected]
            ),
            is_fully_keyworded=edits.is_finished or ("" in states and states[""].is_fully_keyworded),
            has_unaligned_edits=self.edit_state.has_unaligned_edits,
            edits=edits,
        )
