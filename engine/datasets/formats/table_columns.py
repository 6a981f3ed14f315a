"""Conversion of a parsed table to a `Manifest`, by assigning a role to each column."""

from collections.abc import Iterator
from itertools import compress

from engine.datasets.formats.keyword_columns import choose_keyword_columns, group_keyword_columns
from engine.datasets.formats.table_cells import (
    MISSING_VALUES,
    are_space_separated,
    parse_flag,
    parse_keyword_cells,
    parse_number,
    strip_formula_guard,
)
from engine.datasets.formats.table_parser import (
    DELIMITER_NAMES,
    IMAGE_COLUMNS,
    ParsedTable,
    is_photo_name,
    normalize_column_name,
)
from engine.datasets.load_context import SPLIT_ALIASES, LoadContext, PathResolver
from engine.datasets.manifest import (
    Manifest,
    ManifestRow,
    create_path_resolver,
    make_generated_file_error,
    resolve_manifest_rows,
)
from engine.io.generator_marker import RESULT_COLUMNS
from engine.types.read_options import NO_SEPARATOR, SEPARATOR_NAMES, AmbiguousError, OptionChoice
from engine.types.vocabulary import normalize_word
from engine.utils.errors import RegionlensError

_DIRECTORY_COLUMNS = ("relativepath", "directory", "folder", "dir", "subfolder", "path")
_SPLIT_COLUMNS = ("split", "subset", "partition", "set")
_CONFIDENCE_COLUMNS = ("confidence", "conf", "probability", "prob", "present", "ispresent", "presence")
_TOTAL_ROW_NAMES = ("total", "totals", "sum")
_MIN_CONFIDENCE = 0.5  # A row with a nonzero confidence below this neither adds nor rejects its keywords.


def convert_table_to_manifest(table: ParsedTable, context: LoadContext) -> Manifest:
    if set(RESULT_COLUMNS) <= set(table.column_names):
        raise make_generated_file_error(table.path)
    options = context.options
    separator = SEPARATOR_NAMES.get(options.separator or "", options.separator)
    for _, cells in table.rows:
        if not MISSING_VALUES.isdisjoint(cells):
            cells[:] = ("" if cell in MISSING_VALUES else cell for cell in cells)
    split_column = _find_split_column(table)
    requested_columns = _find_named_columns(table, options.keyword_column) if options.keyword_column else []
    keyword_like_columns = [index for columns in group_keyword_columns(table).values() for index in columns]
    _normalize_row_lengths(table, requested_columns or keyword_like_columns, split_column, separator)
    image_column = (
        _find_named_columns(table, options.image_column)[0]
        if options.image_column
        else _find_image_column(table)
    )
    if (
        table.rows
        and normalize_column_name(table.rows[-1][1][image_column] or table.rows[-1][1][0]) in _TOTAL_ROW_NAMES
    ):
        table.rows.pop()
    directory_column, photo_names, resolver = _resolve_photo_names(table, image_column, context)
    confidence_column = (
        next(iter(table.find_columns(_CONFIDENCE_COLUMNS)), None)
        if requested_columns or keyword_like_columns
        else None
    )
    # A class or station column may be both the directory name and the keyword.
    assigned_columns = {
        image_column,
        split_column,
        confidence_column,
        directory_column if directory_column in table.find_columns(_DIRECTORY_COLUMNS) else None,
    }
    candidate_columns = [index for index in range(len(table.header)) if index not in assigned_columns]
    photo_rows = list(compress(table.rows, photo_names))
    columns = requested_columns or choose_keyword_columns(table, candidate_columns, photo_rows)
    negative_names = []
    if set(columns) - set(keyword_like_columns) and all(
        parse_flag(row[index]) is not None for _, row in photo_rows for index in columns
    ):
        keywords_by_row = [
            [strip_formula_guard(table.header[index]) for index in columns if parse_flag(row[index])]
            for _, row in table.rows
        ]
        keyword_description, confidence_column = (
            f"a word for each of the columns {_format_column_names(table, columns)}",
            None,
        )
        rows_with_words = zip(photo_names, keywords_by_row, table.rows, strict=True)
        negative_names = [
            name
            for name, row_keywords, (_, row) in rows_with_words
            if name and not row_keywords and all(row[index] for index in columns)
        ]
    else:
        keywords_by_row, separator_description = _parse_keyword_columns(
            table, columns, separator, has_one_row_per_photo=len(set(photo_names)) == len(photo_names)
        )
        keyword_description = (
            f"keywords in {_format_column_names(table, columns)} ({separator_description})"
            if columns
            else "no keywords"
        )

    rows = [
        _apply_confidence(
            ManifestRow(
                photo,
                row_keywords,
                None if split_column is None else _parse_split(table, line_number, cells[split_column]),
                line_number,
            ),
            "" if confidence_column is None else cells[confidence_column],
        )
        for (line_number, cells), photo, row_keywords in zip(
            table.rows, photo_names, keywords_by_row, strict=True
        )
    ]
    photo_columns = [index for index in (directory_column, image_column) if index is not None]
    role_descriptions = [f"photos in {_format_column_names(table, photo_columns)}", keyword_description]
    role_descriptions += [] if split_column is None else [f"splits in {table.header[split_column]}"]
    if confidence_column is not None:
        role_descriptions.append(
            f"{table.header[confidence_column]} rejects a word at 0 and gives it from {_MIN_CONFIDENCE}"
        )
    unused_columns = [
        index
        for index in candidate_columns
        if index not in (*columns, directory_column) and table.header[index]
    ]
    description = f"{table.description}: {'; '.join(role_descriptions)}." + (
        f" Not used: {_format_column_names(table, unused_columns)}." if unused_columns else ""
    )
    manifest = resolve_manifest_rows(table.path, rows, context, description, resolver)
    manifest.negatives.update(map(resolver.resolve_path, negative_names))
    manifest.columns = tuple(filter(None, table.header))
    return manifest


def _format_column_names(table: ParsedTable, columns: list[int], max_count: int = 12) -> str:
    overflow_note = f" and {len(columns) - max_count} more" if len(columns) > max_count else ""
    return ", ".join(table.header[index] for index in columns[:max_count]) + overflow_note


def _find_named_columns(table: ParsedTable, requested_names: str) -> list[int]:
    columns = []
    for name in (
        [requested_names]
        if normalize_column_name(requested_names) in table.column_names
        else requested_names.split(",")
    ):
        if normalize_column_name(name) not in table.column_names:
            all_columns = _format_column_names(table, list(range(len(table.header))), 50)
            raise RegionlensError(
                f"{table.path} has no column called {name!r}. Its columns are {all_columns}."
            )
        columns += [
            index
            for index, column_name in enumerate(table.column_names)
            if column_name == normalize_column_name(name)
        ]
    return columns


def _normalize_row_lengths(
    table: ParsedTable, keyword_columns: list[int], split_column: int | None, separator: str | None
) -> None:
    """Pad short rows in place, and merge a long row's extra cells, which are unquoted keywords."""
    column_count = len(table.header)
    last_keyword_column = max(keyword_columns, default=1 if column_count == 2 else -1)
    for line_number, cells in table.rows:
        if (extra_count := len(cells) - column_count) <= 0:
            cells += [""] * -extra_count
        elif last_keyword_column >= 0 and (
            last_keyword_column == column_count - 1
            or (last_keyword_column, split_column) == (column_count - 2, column_count - 1)
        ):
            keyword_cells = slice(last_keyword_column, last_keyword_column + extra_count + 1)
            cells[keyword_cells] = [("\n" if separator else ";").join(cells[keyword_cells])]
        elif keyword_columns:
            raise RegionlensError(
                f"{table.path}, line {line_number}: {len(cells)} cells under {column_count} column names. "
                "Put quotation marks around a cell that holds the separator."
            )


def _find_image_column(table: ParsedTable) -> int:
    columns = [*table.find_columns(IMAGE_COLUMNS), *range(len(table.column_names))]
    return max(columns, key=lambda index: any(is_photo_name(cells[index]) for _, cells in table.rows[:100]))


def _resolve_photo_names(
    table: ParsedTable, image_column: int, context: LoadContext
) -> tuple[int | None, list[str], PathResolver]:
    """Return the directory column's index or None, each row's photo name, and their resolver.

    Camera-trap programs store the directory in a separate column, because file names repeat.
    """
    names = list(map(strip_formula_guard, table.get_column(image_column)))
    for column_index in (
        *table.find_columns(_DIRECTORY_COLUMNS),
        *_find_directory_columns(table, names, context),
    ):
        if column_index != image_column and any(directories := table.get_column(column_index)):
            paths = [
                f"{parent}/{name}" if parent and name else name
                for parent, name in zip(directories, names, strict=True)
            ]
            if (resolver := PathResolver(table.path, list(filter(None, paths)), context)).base_directory:
                return column_index, paths, resolver
    return None, names, create_path_resolver(table.path, names, context)


def _find_directory_columns(table: ParsedTable, names: list[str], context: LoadContext) -> Iterator[int]:
    """Yield the indices of the columns (station, class, split) that name every photo's directory."""
    root_directory, get_listing = table.path.parent, context.listings.get_listing
    root_listing = get_listing(root_directory)
    if any(names) and not context.options.photos_in and not any(map(root_listing.find_entry, names[:100])):
        for column_index in range(len(table.header)):
            rows = (
                (cells[column_index], name)
                for (_, cells), name in zip(table.rows, names, strict=True)
                if name
            )
            if all(
                parent in root_listing.names and get_listing(root_directory / parent).find_entry(name)
                for parent, name in rows
            ):
                yield column_index


def _parse_keyword_columns(
    table: ParsedTable, columns: list[int], separator: str | None, has_one_row_per_photo: bool
) -> tuple[list[list[str]], str]:
    """Return each row's keywords, and a description of their separators."""
    cells = {cell for index in columns for cell in table.get_column(index)}
    if separator and separator == table.delimiter and not any(separator in cell for cell in cells):
        separator = None  # The user meant the column delimiter.
    words_by_cell = parse_keyword_cells(cells, separator)
    list_cells = [
        cell
        for cell in cells
        if words_by_cell[cell] and words_by_cell[cell] != [" ".join(strip_formula_guard(cell).split())]
    ]
    if (
        not (separator or list_cells)
        and has_one_row_per_photo
        and len(columns) == 1
        and are_space_separated(cells)
    ):
        cell = next(cell for cell in table.get_column(columns[0]) if " " in cell)
        raise AmbiguousError(
            f"In {table.path}, the cells of {table.header[columns[0]]} look like lists joined by spaces.",
            [
                OptionChoice(
                    "separator", "space", f"{len(cell.split())} keywords: {', '.join(cell.split())}"
                ),
                OptionChoice("separator", NO_SEPARATOR, f"1 keyword: {cell}"),
            ],
        )
    separator_names = {**DELIMITER_NAMES, " ": "spaces", "\n": "new lines"}
    unbracketed_cells = [cell for cell in list_cells if cell[-1] not in "]}"]
    used_separators = [
        candidate
        for candidate in ([separator] if separator else [*DELIMITER_NAMES, "\n"])
        if any(candidate in cell for cell in unbracketed_cells)
    ]
    separator_text = " or ".join(
        separator_names.get(candidate, repr(candidate)) for candidate in used_separators
    )
    description = (
        f"separated by {separator_text}" if used_separators else "as lists" if list_cells else "one in a cell"
    )
    return [
        [word for index in columns for word in words_by_cell[row[index]]] for _, row in table.rows
    ], description


def _apply_confidence(row: ManifestRow, confidence: str) -> ManifestRow:
    """Reject the row's keywords at confidence 0, and drop them below `_MIN_CONFIDENCE`."""
    if not confidence:
        return row
    if parse_flag(confidence) is False:
        return row._replace(keywords=(), rejected=row.keywords)
    return row._replace(keywords=()) if (parse_number(confidence) or 1) < _MIN_CONFIDENCE else row


def _find_split_column(table: ParsedTable) -> int | None:
    """Find the split column. Unless it is named `split` it must contain a split: `set` may name an album."""
    for column_index in table.find_columns(_SPLIT_COLUMNS):
        if table.column_names[column_index] == "split" or any(
            normalize_word(cell) in SPLIT_ALIASES for cell in table.get_column(column_index)
        ):
            return column_index
    return None


def _parse_split(table: ParsedTable, line_number: int, cell: str) -> str | None:
    if cell and normalize_word(cell) not in SPLIT_ALIASES:
        raise RegionlensError(
            f"{table.path}, line {line_number}: the split is {cell!r}. "
            "Use train, val or test, or leave it empty."
        )
    return SPLIT_ALIASES.get(normalize_word(cell))
