"""Parsing of keywords, numbers and Boolean flags in table cells."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from engine.io.tags import PREDICTION_BRANCH, is_suggestion
from engine.types.read_options import NO_SEPARATOR
from engine.types.vocabulary import clean_word, normalize_word

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
# Placeholders for an empty cell. `NA` and `null` are excluded because they may be keywords.
MISSING_VALUES = frozenset(("#N/A", "<NA>", "NaN", "\\N", "-"))

_FULL_WIDTH_SEPARATORS = str.maketrans(
    "\uff1b\uff0c\u3001", ";,,"
)  # Full-width Chinese and Japanese punctuation.
_FLAG_VALUES = {
    **dict.fromkeys(("true", "yes", "y", "x", "✓", "wahr", "vrai"), True),
    **dict.fromkeys(("", "false", "no", "n", "falsch", "faux"), False),
}
# The keys under which Label Studio, Hugging Face, FiftyOne and Create ML nest labels.
_LABEL_KEYS = re.compile(r"choices|\w*labels?|categor(y|ies)|taxonomy|tags|result|value|classifications")
# A list, tuple or set as Python, NumPy or R prints it, and one as a database or a person writes it.
_QUOTED = r"""'[^']*'|"[^"]*\""""
_QUOTED_LIST = re.compile(rf"(?:[\[({{]|c\()(?:(?:{_QUOTED})[,\s]*)+[\])}}]")
_UNQUOTED_LIST = re.compile(r"[\[{][^\[\]{}]*[\]}]")


def parse_number(cell: str) -> float | None:
    cell, divisor = (cell[:-1].rstrip(), 100) if cell.endswith("%") else (cell, 1)
    try:
        return float(cell.replace(",", ".")) / divisor if cell[-1:].isdigit() else None  # Not "infinity".
    except ValueError:
        return None


@lru_cache(maxsize=256)
def parse_flag(cell: str) -> bool | None:
    """Parse a Boolean cell, or return None. PASCAL VOC's lists use -1 for False."""
    number = parse_number(cell)
    return (
        _FLAG_VALUES.get(normalize_word(cell))
        if number is None
        else {1: True, 0: False, -1: False}.get(number)  # type: ignore[call-overload]
    )


def strip_formula_guard(cell: str) -> str:
    """Remove the apostrophe that stops a spreadsheet from evaluating text as a formula."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(FORMULA_PREFIXES) else cell


def split_cells(cells: Collection[str], separator: str | None) -> dict[str, list[str]]:
    """Split at semicolons, or else at commas, unless some cell shows "Smith, John" to be one word."""
    unsplittable_words = {
        normalize_word(word) for cell in cells if ";" in cell and "," in cell for word in cell.split(";")
    }
    return {
        cell: list(
            filter(
                None, map(clean_word, _split_cell(strip_formula_guard(cell), separator, unsplittable_words))
            )
        )
        for cell in cells
    }


def parse_keyword_cells(cells: Collection[str], separator: str | None) -> dict[str, list[str]]:
    """Split as `split_cells` does, and also at `|`, dropping the predictions that regionlens wrote."""
    words_by_cell = split_cells(cells, None if separator == "|" else separator)
    if separator in (None, "|"):
        for cell in (cell for cell in cells if "|" in cell):
            parts = [cell] if separator else words_by_cell[cell]
            user_parts = (
                part for part in parts if not normalize_word(part).startswith(f"{PREDICTION_BRANCH}|")
            )
            words_by_cell[cell] = list(
                filter(None, (clean_word(word) for part in user_parts for word in part.split("|")))
            )
    for cell in (cell for cell in cells if PREDICTION_BRANCH in cell):  # A photo manager's flat copies.
        words_by_cell[cell] = [
            word for word in words_by_cell[cell] if not is_suggestion(word) and word != PREDICTION_BRANCH
        ]
    return words_by_cell


def _split_cell(cell: str, separator: str | None, unsplittable_words: set[str]) -> list[str]:
    if cell[:1] + cell[-1:] in ("[]", "{}"):
        with suppress(ValueError, RecursionError):
            return list(_iterate_json_labels(json.loads(" ".join(cell.split()))))
    if _QUOTED_LIST.fullmatch(cell):
        return [quoted[1:-1] for quoted in re.findall(_QUOTED, cell)]
    if separator == NO_SEPARATOR:
        return cell.splitlines()
    if _UNQUOTED_LIST.fullmatch(cell):
        cell = cell[1:-1]
    cell = cell if separator else cell.translate(_FULL_WIDTH_SEPARATORS)
    delimiter = separator or (";" if ";" in cell or normalize_word(cell) in unsplittable_words else ",")
    return [part for line in cell.splitlines() for part in line.split(delimiter)]


def _iterate_json_labels(value: Any) -> Iterator[str]:
    """Yield the labels in a nested JSON value, except canceled ones and those with confidence 0."""
    if isinstance(value, dict):
        if value.get("confidence") != 0 and not value.get("was_cancelled"):
            keys = [key for key in value if _LABEL_KEYS.fullmatch(key)] or ["name"]
            yield from _iterate_json_labels([value.get(key) for key in keys])
    elif isinstance(value, list):
        for item in value:
            yield from _iterate_json_labels(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def are_space_separated(cells: Collection[str]) -> bool:
    """Guess whether distinct cells are lists ("heron reed water") rather than phrases ("red fox").

    In phrases a word has a fixed position: "red" is first and "fox" last. In lists, the same few words recur
    in any position.
    """
    word_lists = [parts for parts in map(str.split, cells) if 1 < len(parts) == len(set(parts))]
    word_positions = {
        (word, index == 0, index == len(parts) - 1)
        for parts in word_lists
        for index, word in enumerate(parts)
    }
    position_counts = Counter(word for word, *_ in word_positions)
    list_like_count = sum(
        any(position_counts[word] > 1 or "_" in word or word[0] == "#" for word in parts)
        or all(word in cells or word.isdecimal() for word in parts)
        for parts in word_lists
    )
    return bool(word_lists) and (
        2 * list_like_count >= len(word_lists) or len(position_counts) <= len(word_lists)
    )
