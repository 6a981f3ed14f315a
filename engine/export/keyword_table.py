"""A dataset's keywords after review, as a CSV table that `load_dataset` reads back."""

import json
from collections.abc import Collection
from pathlib import Path

from engine.datasets.formats.table_cells import MISSING_VALUES, are_space_separated, parse_keyword_cells
from engine.datasets.load import resolve_dataset
from engine.export.destination import encode_csv
from engine.types.dataset import Dataset, get_relative_name
from engine.utils.atomic_io import check_not_inputs, write_atomically
from engine.utils.errors import OverwriteError, RegionlensError
from engine.utils.validation import parse_path

Words = tuple[str, ...]


def write_keyword_table(dataset: Dataset | Path | str, path: Path | str, *, overwrite: bool = False) -> None:
    """Write each photo's keywords after review, with its split and its rejected words.

    Args:
        dataset: A `Dataset`, or what `load_dataset` takes. Pass `review.apply(dataset)` after new decisions.
        path: A .csv file. Photo paths are written relative to its directory.
        overwrite: Replace an existing file. Even an earlier export needs it, since it may be in use as data.
    """
    path = parse_path("path", path).absolute()
    if path.suffix.lower() != ".csv":
        raise RegionlensError(f"Cannot save a keyword table as {path}: end its name with .csv.")
    if path.exists() and not overwrite:
        raise OverwriteError(f"{path} exists. Choose another name, or pass --overwrite.")
    photos = resolve_dataset(dataset).photos
    check_not_inputs([path], (photo.path for photo in photos))
    cells = _format_cells({words for photo in photos for words in (photo.keywords, photo.rejected)})
    directory, rows = path.parent.resolve(), []
    for photo in photos:
        name = get_relative_name(directory, photo.path.parent.resolve() / photo.path.name)
        rows.append((name, cells[photo.keywords], photo.split or "", ""))
        if photo.rejected:
            rows.append((name, cells[photo.rejected], photo.split or "", "0"))
    column_count = 4 if len(rows) > len(photos) else 3
    header = ("image", "keywords", "split", "confidence")[:column_count]
    # No checksum is recorded, so that other exports treat the table as the user's own.
    with write_atomically(path) as stream:
        stream.write(encode_csv(header, (row[:column_count] for row in rows)))


def _format_cells(word_lists: Collection[Words]) -> dict[Words, str]:
    """Join each list with semicolons or, if the table reader would misread any, encode all as JSON lists."""
    cells = {words: ";".join(words) for words in word_lists}
    is_ambiguous = all(len(words) < 2 for words in word_lists) and are_space_separated(set(cells.values()))
    if is_ambiguous or _find_misread_words(cells):
        cells = {words: json.dumps(words, ensure_ascii=False) if words else "" for words in word_lists}
    if misread_words := _find_misread_words(cells):
        raise RegionlensError(
            f"A table cannot hold the keyword {misread_words[0]!r}: it would be read back differently. "
            "Rename the keyword, then export again."
        )
    return cells


def _find_misread_words(cells: dict[Words, str]) -> list[str]:
    parsed = parse_keyword_cells(set(cells.values()), None)
    return sorted(
        word
        for words, cell in cells.items()
        for word in words
        if cell in MISSING_VALUES or word not in parsed[cell]
    )
