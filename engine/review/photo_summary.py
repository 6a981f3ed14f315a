"""What review changes in one photo, in a form that a snapshot can hold."""

import json
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

from engine.review.edit_records import replay_edit_lines
from engine.review.snapshot import slice_line
from engine.types.dataset import Photo
from engine.types.edits import MaskEdit, PhotoEdits
from engine.types.vocabulary import normalize_word

Words = tuple[str, ...]


class PhotoSummary(NamedTuple):
    """The values of the `Photo` fields of the same names. `keywords` includes those that are left out."""

    keywords: Words
    accepted: Words
    rejected: Words
    keywords_from_masks: Words
    rejected_before_masks: Words
    is_fully_keyworded: bool
    has_unaligned_edits: bool
    edits: PhotoEdits

    @classmethod
    def from_record(cls, record: tuple[Any, ...], content: bytes) -> "PhotoSummary":
        """Restore the result of `to_record` from the review file's `content`, without parsing the edits."""
        values, edit_record = record
        return cls._make((*values, _DeferredEdits(content, edit_record) if edit_record else _NO_EDITS))

    def to_record(self, edit_offsets: tuple[int, ...]) -> tuple[Any, ...]:
        """Convert to built-in types. `edit_offsets` locates the lines whose replay gives `edits`."""
        edits = self.edits
        edit_record = edit_offsets, edits.is_finished, edits.words, edits.named_words, edits.content_key
        return self[:-1], edit_record if edits else None

    def has_any_word(self, keys: set[str]) -> bool:
        return not keys.isdisjoint(
            map(normalize_word, self.keywords + self.rejected + self.edits.named_words)
        )

    def respell_words(self, spellings: Mapping[str, str]) -> "PhotoSummary":
        """Give each word the spelling that `spellings` has for its normalized form, if any."""
        word_lists = ([spellings.get(normalize_word(word), word) for word in words] for words in self[:5])
        return PhotoSummary._make(
            (*map(tuple, word_lists), *self[5:7], _respell_edits(self.edits, spellings))
        )

    def apply_to_photo(self, photo: Photo, excluded_keys: frozenset[str]) -> Photo:
        """Return `photo` with these values, less the keywords `excluded_keys`; itself if unchanged."""
        if excluded_keys:
            keywords = tuple([word for word in self.keywords if normalize_word(word) not in excluded_keys])
            return self._replace(keywords=keywords).apply_to_photo(photo, frozenset())
        if self == _get_summary_fields(photo):
            return photo
        # `dataclasses.replace` would take a third of the time that opening a reviewed dataset adds.
        return Photo(
            photo.path,
            photo.name,
            photo.digest,
            photo.width,
            photo.height,
            self.keywords,
            photo.split,
            self.accepted,
            self.rejected,
            is_fully_keyworded=self.is_fully_keyworded,
            edits=self.edits,
            keywords_from_masks=self.keywords_from_masks,
            rejected_before_masks=self.rejected_before_masks,
            has_unaligned_edits=self.has_unaligned_edits,
            keywords_before_review=photo.source_keywords,
            file_keywords=photo.file_keywords,
            manifest_rejected=photo.manifest_rejected,
        )


def get_summary_inputs(photo: Photo) -> tuple[Any, ...]:
    """Return all that a photo's summary depends on, apart from its events, in built-in types."""
    file_keywords = photo.file_keywords and tuple(photo.file_keywords._replace(read_at=0))
    return photo.name, photo.source_keywords, photo.manifest_rejected, file_keywords


def _respell_edits(edits: PhotoEdits, spellings: Mapping[str, str]) -> PhotoEdits:
    return edits.replace_words(
        {word: spellings.get(normalize_word(word), word) for word in edits.named_words}
    )


class _DeferredEdits(PhotoEdits):
    """Edits that are parsed on first use. What listing photos needs is known without parsing."""

    _content: bytes  # Of the review file.
    _record: tuple[Any, ...]

    def __init__(self, content: bytes, record: tuple[Any, ...]) -> None:
        vars(self).update(_content=content, _record=record)  # The base class is frozen.

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only this photo's lines, not the whole review file."""
        lines = self._get_lines()
        offsets = tuple(accumulate(map(len, lines[:-1]), initial=0))
        return _DeferredEdits, (b"".join(lines), (offsets, *self._record[1:]))

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        has_same_lines = (
            isinstance(other, _DeferredEdits)
            and self._record[1:] == other._record[1:]
            and self._get_lines() == other._get_lines()
        )
        return has_same_lines or super().__eq__(other)

    __hash__ = PhotoEdits.__hash__

    is_finished = property(lambda self: self._record[1])
    words = property(lambda self: self._record[2])
    named_words = property(lambda self: self._record[3])
    content_key = property(lambda self: self._record[4])

    @cached_property
    def edits(self) -> tuple[MaskEdit, ...]:
        edits = replay_edit_lines(map(json.loads, self._get_lines()))
        return _respell_edits(edits, {normalize_word(word): word for word in self.named_words}).edits

    def _get_lines(self) -> list[bytes]:
        return [slice_line(self._content, offset) for offset in self._record[0]]


_NO_EDITS = PhotoEdits()
_get_summary_fields = attrgetter(*PhotoSummary._fields)
