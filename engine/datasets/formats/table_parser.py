"""Parsing of delimited text into a header and rows, with delimiter and header detection."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from engine.datasets.load_context import SPLIT_ALIASES
from engine.datasets.manifest import MAX_ROWS, make_row_limit_error
from engine.io.directories import PHOTO_EXTENSIONS, split_extension
from engine.io.text_encoding import decode_file_text, read_bytes
from engine.types.read_options import ReadOptions
from engine.types.vocabulary import normalize_word
from engine.utils.errors import RegionlensError

MAX_ROWS_ABOVE_HEADER = 50
IMAGE_COLUMNS = (
    *("image", "imagepath", "filepath", "path", "sourcefile", "filename", "file", "imagename", "imagefile"),
    *("imagefilename", "photo", "picture", "img", "images", "files", "filenames", "photos", "imageid"),
    *("name", "id"),
)
KEYWORD_COLUMNS = re.compile(r"(?:image)?(keyword|tag|label)(?:s|names?)?\d*")
KEYWORD_LIKE_COLUMNS = re.compile(
    r"(word|subject|class|categor|annotation|choice|object|species|scientific|common|vernacular)"
    r"(?:s|es|y|ies|names?)?\d*"
)
DELIMITER_NAMES = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_EXTENSION_THEN_DELIMITER = re.compile(
    rf"({'|'.join(map(re.escape, sorted(PHOTO_EXTENSIONS)))})\"?[,;\t|]", re.IGNORECASE
)

TableRow = tuple[int, list[str]]  # The 1-based line number and the cells.


@dataclass
class ParsedTable:
    path: Path
    description: str  # For the load report: "a table in utf-8, with commas between its columns".
    header: list[str]
    rows: list[TableRow]
    delimiter: str = ""
    keyword_column_index: int | None = None  # Set if the table's format is known.

    @cached_property
    def column_names(self) -> list[str]:
        return list(map(normalize_column_name, self.header))

    def get_column(self, column_index: int) -> list[str]:
        return [cells[column_index] if column_index < len(cells) else "" for _, cells in self.rows]

    def find_columns(self, names: Iterable[str]) -> list[int]:
        """Return the index of the first column with each of `names`, omitting the missing ones."""
        return [self.column_names.index(name) for name in names if name in self.column_names]

    def get_named_column(self, name: str) -> list[str]:
        """Return a column's cells, or empty cells if there is no such column."""
        return (
            self.get_column(self.column_names.index(name))
            if name in self.column_names
            else [""] * len(self.rows)
        )


def normalize_column_name(cell: str) -> str:
    return re.sub(r"\([^()]*\)|[\s_.:#*'\"-]", "", normalize_word(cell))


def is_photo_name(cell: str) -> bool:
    return (
        split_extension(cell.partition("?")[0] if "://" in cell and "?d=" not in cell else cell)[1]
        in PHOTO_EXTENSIONS
    )


def read_delimited_table(path: Path, options: ReadOptions, known_column: str | None = None) -> ParsedTable:
    """Read CSV or similar text. The header is the row that has a photo column, or `known_column`."""
    data = read_bytes(path)
    # Count line endings to reject a huge table unparsed. In UTF-16, these bytes also occur inside characters.
    line_endings = (b"\n\0", b"\r\0") if b"\0" in data[:100] else (b"\n", b"\r")
    if max(map(data.count, line_endings)) > MAX_ROWS + MAX_ROWS_ABOVE_HEADER:
        raise make_row_limit_error(path)
    text, encoding, _ = decode_file_text(data, path, options.encoding)
    required_column = known_column or options.image_column
    candidates = {
        candidate_delimiter: find_header(
            iterate_rows(path, text[:1_000_000], candidate_delimiter, strict=False), required_column
        )
        for candidate_delimiter in DELIMITER_NAMES
    }
    headers = {candidate_delimiter: header for candidate_delimiter, header in candidates.items() if header}
    if not headers:
        raise make_missing_column_error(path, required_column)
    delimiter = max(headers, key=lambda candidate_delimiter: headers[candidate_delimiter][0])
    description = f"a table in {encoding}, with {DELIMITER_NAMES[delimiter]} between its columns"
    return build_table(
        path, description, headers[delimiter][1], iterate_rows(path, text, delimiter), delimiter
    )


def make_missing_column_error(path: Path, required_column: str | None) -> RegionlensError:
    return RegionlensError(
        f"{path} has no column called {required_column!r}."
        if required_column
        else f"{path} has no column of photos. Start it with a header row such as `image,keywords`, "
        "or name the column with --image-column."
    )


def find_header(
    rows: Iterable[TableRow], required_column: str | None
) -> tuple[tuple[int, ...], TableRow] | None:
    """Return the best header candidate as (sort key, row), or None.

    For a table without a header, the row is an empty one just above the first photo.
    """
    candidates: list[tuple[tuple[int, ...], TableRow]] = []
    previous_row: TableRow = (0, [])
    is_photo_row_split = False
    for line_number, cells in islice(rows, MAX_ROWS_ABOVE_HEADER):
        if photo_columns := [column_index for column_index, cell in enumerate(cells) if is_photo_name(cell)]:
            is_photo_row_split = len(cells) > 1
            if is_photo_row_split and _can_be_header(previous_row[1], cells, photo_columns[0]):
                candidates.append(((2, 0, 0, len(previous_row[1])), previous_row))
            elif photo_columns[0] == 0:
                candidates.append(((0, 0, 0, 0), (line_number - 1, [])))
            break
        if any(map(_EXTENSION_THEN_DELIMITER.search, cells)):
            break  # This is a data row, split at the wrong delimiter.
        names = set(map(normalize_column_name, cells))
        if required_column and normalize_column_name(required_column) in names:
            candidates.append(((4, 0, 0, len(cells)), (line_number, cells)))
        elif not names.isdisjoint(IMAGE_COLUMNS):
            # A title such as "Photos" ranks below the header that follows it, and so does a data row
            # that has the keyword "picture".
            has_keyword_column = any(
                KEYWORD_COLUMNS.fullmatch(name) or KEYWORD_LIKE_COLUMNS.fullmatch(name) for name in names
            )
            candidates.append(
                (
                    (
                        3 if len(cells) > 1 else 1,
                        has_keyword_column,
                        -line_number * has_keyword_column,
                        len(cells),
                    ),
                    (line_number, cells),
                )
            )
        previous_row = (line_number, cells)
    if not candidates:
        return None
    rank, header = max(candidates, key=lambda candidate: candidate[0])
    return (
        is_photo_row_split and bool(header[1]),
        rank[0] > 1 and rank[1],
        is_photo_row_split,
        *rank,
    ), header


def _can_be_header(names: list[str], cells: list[str], photo_column: int) -> bool:
    """Check whether a row of unrecognized `names` can be the header of `cells` rather than a title."""
    is_data_row = photo_column == 0 and (
        len(names) < len(cells) or _infer_header([(0, cells)])[-1] == "split"
    )
    return len(names) > max(1, photo_column) and not is_data_row and not any(map(str.isdecimal, names))


def build_table(
    path: Path, description: str, header: TableRow, rows: Iterable[TableRow], delimiter: str = ""
) -> ParsedTable:
    header_line_number, names = header
    data_rows = [
        row for row in rows if row[0] > header_line_number and not (names and row[1][: len(names)] == names)
    ]
    if len(data_rows) > MAX_ROWS:
        raise make_row_limit_error(path)
    if not names:
        description, names = f"{description} and no header", _infer_header(data_rows)
    return ParsedTable(path, description, names, data_rows, delimiter)


def _infer_header(rows: list[TableRow]) -> list[str]:
    first_cells = rows[0][1]
    if len(first_cells) > 2 and normalize_word(first_cells[-1]) in SPLIT_ALIASES:
        return ["image", "keywords", "split"]
    if len(first_cells) == 6 and all(cell.replace(".", "").isdigit() for cell in first_cells[1:5]):
        return ["image", "xmin", "ymin", "xmax", "ymax", "keywords"]  # One box per row, as for RetinaNet.
    return ["image", "keywords"]


def trim_cells(cells: Iterable[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def iterate_rows(path: Path, text: str, delimiter: str, *, strict: bool = True) -> Iterator[TableRow]:
    """Yield the nonempty rows with their line numbers, without trailing blank cells."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    try:
        for row in reader:
            if (cells := trim_cells(row)) and not cells[0].startswith("```"):
                if strict and reader.line_num > line_number and _has_embedded_rows(cells, delimiter):
                    raise csv.Error
                yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error:
        if strict:
            raise RegionlensError(
                f'{path}, line {line_number}: a quotation mark (") is never closed, or a cell is very long.'
            ) from None


def _has_embedded_rows(cells: list[str], delimiter: str) -> bool:
    """Detect an unclosed quotation mark: a multi-line cell whose later lines contain photo names."""
    later_lines = (line for cell in cells for line in cell.splitlines()[1:])
    return any(is_photo_name(part.strip('" ')) for line in later_lines for part in line.split(delimiter))
