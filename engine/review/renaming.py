"""Finding the photos that renaming a word changes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from engine.review.photo_state import PhotoState
from engine.review.schema import CAUSE_MASK, CAUSE_RENAME
from engine.types.dataset import Photo
from engine.types.vocabulary import normalize_word


@dataclass
class RenamePlan:
    """The photos that have the old word, grouped by the event that each needs."""

    # Those with the keyword, by the `cause` of the acceptance that keeps its origin under the new name.
    keyworded_photos: dict[str | None, list[Photo]] = field(default_factory=lambda: defaultdict(list))
    masked_photos: list[Photo] = field(default_factory=list)
    rejected_photos: list[Photo] = field(default_factory=list)  # Unless the new word is their keyword.
    decided_photos: list[Photo] = field(default_factory=list)  # Those with the keyword or a rejection of it.
    is_merge: bool = False

    @classmethod
    def from_states(
        cls, states: Iterable[tuple[Photo, PhotoState]], old_key: str, new_key: str
    ) -> "RenamePlan":
        """Plan renaming the normalized word `old_key` to `new_key`."""
        plan = cls()
        for photo, (keyword_states, edit_state) in states:
            source_keys = set(map(normalize_word, photo.source_keywords))
            has_old, has_new = (
                keyword_states[key].is_keyword if key in keyword_states else key in source_keys
                for key in (old_key, new_key)
            )
            is_rejected = old_key in map(normalize_word, photo.rejected)
            plan.is_merge |= has_new
            if has_old and (state := keyword_states.get(old_key)) and state.is_accepted:
                plan.keyworded_photos[CAUSE_MASK if state.is_from_mask else None].append(photo)
            elif has_old:
                plan.keyworded_photos[CAUSE_RENAME].append(photo)
            if is_rejected and not has_new:
                plan.rejected_photos.append(photo)
            if has_old or is_rejected:
                plan.decided_photos.append(photo)
            if old_key in {*edit_state.painted_keys, *map(normalize_word, edit_state.edits.named_words)}:
                plan.masked_photos.append(photo)
        return plan
