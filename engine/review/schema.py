"""The event types of a review file, and validation of their fields.

To add an event type, add it to `_EVENT_SCHEMAS`, and any new field to `_FIELD_VALIDATORS`.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from engine.types.vocabulary import normalize_word

LogLine = dict[str, Any]

WRITTEN = "written"  # The only event type that is not a decision, and so has no undo step.
FULLY_KEYWORDED = "fully keyworded"
NOT_FULLY_KEYWORDED = "not fully keyworded"
EDIT = "edit"  # One photo's mask edits. They share a line so that a torn write cannot apply only some.
RENAME_WORD = "rename word"  # For the whole dataset. The events that change its photos share its step.
RENAME_MASKS = "rename masks"
COUNTABLE, UNCOUNTABLE = "countable", "uncountable"

# The `cause` of an acceptance or rejection that is the side effect of another action.
CAUSE_MASK = "mask"  # The acceptance holds only while the photo has a mask of the word.
CAUSE_RENAME = "rename"  # The word is not listed as accepted or rejected.

_MAX_TIMESTAMP = 1e11  # Seconds since 1970: about the year 5000.
_PRESENCE_PATTERN = re.compile(r"[a-z]*( [a-z]*)?(#\d{1,9}(,\d{1,9})*)?")


class _EventSchema(NamedTuple):
    """An event type's fields, besides `action`, `word`, `time` and `photos`."""

    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ("step",)  # Format 1 has no `step`.
    has_word: bool = True  # If False, `word` is the empty string.


_EVENT_SCHEMAS = {
    "accept": _EventSchema(optional=("step", "at", "place", "cause")),
    "reject": _EventSchema(optional=("step", "at", "cause")),
    "no word": _EventSchema(required=("at",), has_word=False),
    "leave out": _EventSchema(),
    "bring back": _EventSchema(),
    "add word": _EventSchema(),
    "drop word": _EventSchema(),
    FULLY_KEYWORDED: _EventSchema(has_word=False),
    NOT_FULLY_KEYWORDED: _EventSchema(has_word=False),
    EDIT: _EventSchema(required=("step", "edits"), has_word=False),
    RENAME_WORD: _EventSchema(required=("step", "to")),
    RENAME_MASKS: _EventSchema(required=("step", "from", "to"), has_word=False),
    COUNTABLE: _EventSchema(),
    UNCOUNTABLE: _EventSchema(),
    WRITTEN: _EventSchema(required=("after", "own"), optional=("removed",)),
}


def is_timestamp(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < _MAX_TIMESTAMP


def is_nonempty_string(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


def _is_list_of(value: Any, is_item: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and all(map(is_item, value))


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and bool(normalize_word(value))


def _is_keyword_path(value: Any) -> bool:
    return _is_list_of(value, _is_word)


def _is_normalized_coordinate(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def _is_presence_flags(value: Any) -> bool:
    return isinstance(value, str) and bool(_PRESENCE_PATTERN.fullmatch(value))


def _is_photo_entry(value: Any) -> bool:
    if type(value) is not list or len(value) != 3:
        return False
    name, digest, presence_flags = value
    has_name = is_nonempty_string(name) and "\0" not in name
    has_digest = is_nonempty_string(digest) and digest.isascii()
    return has_name and has_digest and (type(presence_flags) is bool or _is_presence_flags(presence_flags))


_FIELD_VALIDATORS: dict[str, Callable[[Any], bool]] = {
    "word": lambda value: isinstance(value, str),
    "time": is_timestamp,
    "photos": lambda value: _is_list_of(value, _is_photo_entry),
    "step": is_nonempty_string,
    "at": lambda value: _is_list_of(value, _is_normalized_coordinate) and len(value) == 2,
    "place": _is_keyword_path,
    "cause": lambda value: value in (CAUSE_MASK, CAUSE_RENAME),
    "edits": lambda value: isinstance(value, list),  # Checked one by one, so a damaged edit costs no other.
    "from": _is_word,
    "to": _is_word,
    "after": _is_presence_flags,
    "own": lambda value: isinstance(value, bool),
    "removed": lambda value: _is_list_of(value, _is_keyword_path) and all(value),
}


def is_valid_event(line: LogLine) -> bool:
    """Check a decision or a sidecar write against its schema. Fields that no event type has are ignored."""
    action = line.get("action")
    if not isinstance(action, str) or action not in _EVENT_SCHEMAS:
        return False
    schema = _EVENT_SCHEMAS[action]
    required, fields = {"word", "time", "photos", *schema.required}, line.keys() & _FIELD_VALIDATORS.keys()
    is_format_1 = "step" not in line and action != WRITTEN  # Only format 1 has boolean presence flags.
    return (
        required <= fields <= required.union(schema.optional)
        and all(_FIELD_VALIDATORS[name](line[name]) for name in fields)
        and (is_format_1 or all(isinstance(presence_flags, str) for _, _, presence_flags in line["photos"]))
        and _is_word(line["word"]) == schema.has_word
        and all(
            normalize_word(keyword_path[-1]) == normalize_word(line["word"])
            for keyword_path in line.get("removed", ())
        )
    )
