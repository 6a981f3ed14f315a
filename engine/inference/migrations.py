"""Migration of a space file's document to the current format, one version at a time.

A new field needs no migration: `stored(added=...)` supplies its default. The constants here are those of
released formats and must never change.
"""

from collections.abc import Callable
from typing import Any

from engine.utils.serialization import RECORD_KEY

Record = dict[str, Any]


def _make_record(name: str, fields: Record, **extra_fields: Any) -> Record:
    return {**fields, **extra_fields, RECORD_KEY: name}


def _migrate_space_v1(space: Record) -> Record:
    """Migrate format 1, which mirrored the class layout and did not store the scoring constants."""
    training_index, rule = space.pop("roster"), space["rule"]
    training_index["picture_keys"] = training_index.pop("fingerprints")
    return _make_record(
        "space",
        {key: space[key] for key in ("recipe", "vocabulary", "threshold")},
        method=_make_record("method", space["method"]),
        training_key=space["fingerprint"],
        examples=_make_record(
            "examples", training_index, keywords=_make_record("keywords", training_index["keywords"])
        ),
        rule=_migrate_learned_rule_v1(rule)
        if rule[RECORD_KEY] == "LearnedRule"
        else _make_record("paper rule", rule, keywords=_make_record("keywords", rule["keywords"])),
        validation={name: _make_record("sweep", curves) for name, curves in space["validation"].items()},
        outdated=True,
    )


def _migrate_learned_rule_v1(rule: Record) -> Record:
    matcher = rule["matcher"]
    kernel_parameters = _make_record("kernel", matcher["vectors"]["settings"], baseline=0.1)
    word_classifier = {
        "vectors": _make_record("word vectors", matcher["vectors"], settings=kernel_parameters),
        "candidate_count": matcher["candidate_count"],
        "calibration": _make_record("calibration", rule["calibration"], rivals=5),
    }
    exemplars = _make_record("exemplars", matcher["exemplars"], sharpness=12.0, no_match=1e-3)
    return _make_record(
        "learned rule",
        {},
        embedding=_make_record("embedding", matcher["embedding"]),
        words=_make_record("word model", word_classifier, worth_a_guess=0.05, most_for_others=0.005),
        segments=_make_record(
            "segment model", {}, exemplars=exemplars, chance_power=0.4, no_word_handicap=4.0
        ),
    )


# Maps a format version to the function that migrates its "space" record to the next version.
MIGRATIONS: dict[int, Callable[[Record], Record]] = {1: _migrate_space_v1}
FORMAT_VERSION = max(MIGRATIONS) + 1


def migrate_record(space: Record, version: int) -> Record:
    for source_version in range(version, FORMAT_VERSION):
        space = MIGRATIONS[source_version](space)
    _add_unverified_words(space)
    return space


def _add_unverified_words(space: Record) -> None:
    """Derive a missing "unverified" field of the validation curves from what training recorded."""
    is_partial = any(
        note["text"].startswith("No photos are fully keyworded") for note in space.get("notes", ())
    )
    review_only_indices = space["rule"].get("words", {}).get("newcomers", [])
    for curves in space["validation"].values():
        curves.setdefault(
            "unverified", list(range(len(space["vocabulary"]))) if is_partial else review_only_indices
        )
