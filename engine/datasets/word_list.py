"""Word lists for zero-shot learning: one `word` or `word: description` per line."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from engine.io.text_encoding import decode_file_text, read_bytes
from engine.types.vocabulary import clean_word, normalize_word
from engine.utils.errors import RegionlensError

_MAX_BYTES = 2**22
_HEADER_SEARCH_LINES = 5
_WORD_COLUMN_NAMES = {"word", "words", "keyword", "keywords", "tags", "labels", "vocabulary"}
_BULLET = re.compile(r"^\s*(?:[-*•]|\d{1,4}[.)])\s+")
_COLON = re.compile(r"[:\N{FULLWIDTH COLON}]")


def read_word_list(path: Path, encoding: str | None = None) -> tuple[str, ...]:
    """Read the entries of a plain list, or of a table with word and description columns."""
    lines = decode_file_text(read_bytes(path, _MAX_BYTES), path, encoding).text.splitlines()
    lines = ["" if line.startswith(("#", "```")) else line for line in lines]
    try:
        entries = _parse_table(lines) or _parse_list(lines, path)
    except csv.Error as error:
        raise RegionlensError(f"{path} is not a list of words: {error}.") from error
    if not parse_word_descriptions(entries):
        raise RegionlensError(f"{path} lists no words. Put one on each line.")
    return tuple(entries)


def parse_word_descriptions(entries: Iterable[str], keywords: Iterable[str] = ()) -> dict[str, str]:
    """Map each entry's word to its description, or "". A word in `keywords` takes that spelling."""
    spellings = {normalize_word(word): word for word in keywords}
    descriptions: dict[str, str] = {}
    for entry in entries:
        # A keyword may itself hold a colon.
        parts = [entry] if normalize_word(entry) in spellings else _COLON.split(entry, 1)
        if word := clean_word(parts[0]):
            word = spellings.setdefault(normalize_word(word), word)
            descriptions[word] = clean_word("".join(parts[1:])) or descriptions.get(word, "")
    return descriptions


def _parse_table(lines: list[str]) -> list[str]:
    """Parse the rows below a multi-column header that has a column such as `word`. Empty if there is none."""
    for line_index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        delimiter = _detect_delimiter(line)
        column_names = [normalize_word(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])]
        if len(list(filter(None, column_names))) > 1 and _WORD_COLUMN_NAMES.intersection(column_names):
            rows = csv.DictReader(
                (f"{row}\n" for row in lines[line_index + 1 :]), column_names, delimiter=delimiter
            )
            column = next(name for name in column_names if name in _WORD_COLUMN_NAMES)
            pairs = (
                (clean_word(row[column] or ""), clean_word(row.get("description") or "")) for row in rows
            )
            return [": ".join(filter(None, pair)) for pair in pairs if pair[0]]
    return []


def _parse_list(lines: list[str], path: Path) -> list[str]:
    entries = []
    for line_number, raw_line in enumerate(lines, 1):
        line = _BULLET.sub("", raw_line).strip().strip(",;")
        if not clean_word(line):
            continue
        cells = [line]  # After a colon, commas are part of the description.
        if line.startswith('"') or not re.match(f"[^,;\t]*{_COLON.pattern}", line):
            cells = next(csv.reader([line], delimiter=_detect_delimiter(line), skipinitialspace=True))
        cells = [cell for cell in map(clean_word, cells) if cell]
        if len(cells) > (2 if "\t" in line else 1):
            raise RegionlensError(
                f"{path}, line {line_number}: {clean_word(line)[:60]!r} may be several words. "
                "Put one on each line, "
                'a description after a colon ("crane: the bird"), and quotes around a word with a comma.'
            )
        entries.append(": ".join(cells))
    has_header = len(entries) > 1 and normalize_word(entries[0]).rstrip(":") in _WORD_COLUMN_NAMES
    return entries[has_header:]


def _detect_delimiter(line: str) -> str:
    outside_quotes = re.sub(r'"[^"]*"', "", line)
    return next((delimiter for delimiter in "\t;," if delimiter in outside_quotes), ",")
