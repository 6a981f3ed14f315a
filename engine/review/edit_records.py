"""The stored form of mask edits, and their replay from a photo's events."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from engine.io.fingerprint import DihedralTransform
from engine.review.keyword_state import ReviewEvent
from engine.review.point_masks import LabeledPoint
from engine.review.schema import EDIT, RENAME_MASKS, LogLine
from engine.types.edits import MaskEdit, PhotoEdits
from engine.types.mask import Mask
from engine.types.vocabulary import clean_word, normalize_word

EditHistory = list[tuple[MaskEdit, bool]]  # Each edit, and whether it is aligned with the current photo.
PointMaskFactory = Callable[[Sequence[LabeledPoint]], list[Mask]]

_EMPTY_MASK = Mask((1, 1), (0, 0, 0, 0), "")
_TEXT_KEYS = {"instance": "instance_id", "target": "target_id", "prompt": "prompt_id"}


class EditState(NamedTuple):
    """The result of replaying one photo's edit events."""

    edits: PhotoEdits
    painted_keys: frozenset[str]  # The normalized words of all instances, aligned or not.
    has_unaligned_edits: bool


_NO_EDITS = EditState(PhotoEdits(), frozenset(), False)


def serialize_edit(edit: MaskEdit) -> dict[str, Any]:
    """Convert `edit` to a JSON object without its empty fields."""
    mask = edit.mask and edit.mask.apply_transform().to_json()
    record = {"op": edit.action, "word": edit.word, "mask": mask, "covers": list(edit.covered_ids)}
    record |= {key: getattr(edit, name) for key, name in _TEXT_KEYS.items()}
    return {key: value for key, value in record.items() if value}


def parse_edit(record: Any) -> MaskEdit:
    """Parse the result of `serialize_edit` without decompressing. Raise `ValueError` if it is malformed."""
    if not isinstance(record, dict) or not all(
        isinstance(record.get(key, ""), str) for key in ("op", "word", *_TEXT_KEYS)
    ):
        raise ValueError("An edit's action, word and IDs must be strings.")
    action, word = record.get("op"), clean_word(record.get("word", "")) or None
    if action not in ("paint", "exclude", "assign", "finish", "reset"):
        raise ValueError(f"Unknown edit action {action!r}.")
    if isinstance(record.get("mask"), list) != (action in ("paint", "exclude")):
        raise ValueError("The actions 'paint' and 'exclude' require a mask, and no other accepts one.")
    if action == "exclude" and not word:
        raise ValueError("The action 'exclude' requires a word.")
    mask = Mask.from_json(record["mask"]) if action in ("paint", "exclude") else None
    covered_ids = record.get("covers", [])
    if not (isinstance(covered_ids, list) and all(isinstance(value, str) for value in covered_ids)):
        raise ValueError("An edit's `covers` must be a list of instance IDs.")
    ids = {name: record.get(key, "") for key, name in _TEXT_KEYS.items()}
    return MaskEdit(action, word, mask, **ids, covered_ids=tuple(covered_ids))


def _make_empty_masks(points: Sequence[LabeledPoint]) -> list[Mask]:
    return [_EMPTY_MASK] * len(points)


def replay_edit_events(
    events: Mapping[str, list[ReviewEvent]], make_point_masks: PointMaskFactory = _make_empty_masks
) -> EditState:
    """Replay one photo's events, keyed by normalized word. Edits are unaligned if it was cropped since.

    Args:
        make_point_masks: Converts the points of format 2. The default serves callers that need only words.
    """
    history = _convert_points(events, make_point_masks)
    for event in get_edit_events(events):
        _extend_history(history, event.line, event.match.transform)
    if not history:
        return _NO_EDITS
    all_edits = PhotoEdits.from_history(edit for edit, _ in history)
    edits = PhotoEdits.from_history(edit for edit, is_aligned in history if is_aligned)
    return EditState(
        edits, frozenset(map(normalize_word, all_edits.visible_words)), bool(all_edits) and all_edits != edits
    )


def get_edit_events(events: Mapping[str, list[ReviewEvent]]) -> list[ReviewEvent]:
    """Return the edits and renames that are in effect, among one photo's events."""
    return [
        event
        for event in events.get("", ())
        if event.line["action"] in (EDIT, RENAME_MASKS) and event.is_done
    ]


def replay_edit_lines(lines: Iterable[LogLine]) -> PhotoEdits:
    """Replay the lines of `get_edit_events` for a photo that has not changed since."""
    history: EditHistory = []
    for line in lines:
        _extend_history(history, line, DihedralTransform())
    return PhotoEdits.from_history(edit for edit, _ in history)


def _convert_points(
    events: Mapping[str, list[ReviewEvent]], make_point_masks: PointMaskFactory
) -> EditHistory:
    """Convert the points of format 2 to edits, oldest first."""
    point_events = sorted(
        (
            event
            for word_events in events.values()
            for event in word_events
            if "at" in event.line
            and event.is_done
            and not (event.line["action"] == "accept" and _is_rejected_last(word_events))
        ),
        key=lambda event: event.line["time"],
    )
    points = [
        LabeledPoint(
            *transform.transform_point(*line["at"]),
            normalize_word(line["word"]) or None,
            line["action"] != "reject",
        )
        for line, *_, (_, transform) in point_events
        if transform
    ]
    masks = iter(make_point_masks(points) if points else ())
    history = []
    for line, *_, (_, transform) in point_events:
        word, mask = line["word"] or None, next(masks) if transform else _EMPTY_MASK
        # A point marks part of an object, so the points of one word form one instance.
        instance_id = f"points:{normalize_word(word)}" if word else ""
        edit = (
            MaskEdit("exclude", word, mask)
            if line["action"] == "reject"
            else MaskEdit("paint", word, mask, instance_id)
        )
        history.append((edit, transform is not None))
    return history


def _is_rejected_last(word_events: list[ReviewEvent]) -> bool:
    """Check whether the last decision rejects the word for the whole photo, which disables its points."""
    actions = [
        event.line["action"]
        for event in word_events
        if event.is_done
        and "cause" not in event.line
        and (event.line["action"] == "accept" or "at" not in event.line)
    ]
    return actions[-1:] == ["reject"]


def _extend_history(history: EditHistory, line: LogLine, transform: DihedralTransform | None) -> None:
    """Apply an edit or a rename. `transform` maps its masks to the current photo, or is None if none does."""
    if line["action"] == RENAME_MASKS:
        old_key, new_word = normalize_word(line["from"]), clean_word(line["to"])
        for index, (edit, is_aligned) in enumerate(history):
            if normalize_word(edit.word or "") == old_key:
                history[index] = edit._replace(word=new_word), is_aligned
        return
    for record in line["edits"]:
        try:
            edit = parse_edit(record)
        except ValueError as error:
            logging.getLogger("regionlens").warning(
                f"Ignoring a damaged edit of {line['photos'][0][0]}: {error}"
            )
            continue
        if edit.mask and transform and any(transform):
            edit = edit._replace(mask=edit.mask.with_transform(*transform))
        history.append((edit, transform is not None))
