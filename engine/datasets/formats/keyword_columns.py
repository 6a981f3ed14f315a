"""Detection of a table's keyword columns, by name or by content. Ambiguity raises `AmbiguousError`."""

import re
from collections import defaultdict
from collections.abc import Iterable

from engine.datasets.formats.table_cells import parse_flag
from engine.datasets.formats.table_parser import (
    IMAGE_COLUMNS,
    KEYWORD_COLUMNS,
    KEYWORD_LIKE_COLUMNS,
    ParsedTable,
    TableRow,
)
from engine.types.read_options import AmbiguousError, OptionChoice
from engine.utils.errors import RegionlensError

# Metadata column names such as "is_group_of" or "delete_flag". "Orchid" and "american flag" must not match.
_METADATA_COLUMNS = re.compile(
    r"(is|has|num|n)_.*|(.*_)?(id|idx|index|count|confidence|conf|score|public|flagged|favou?rite)|.*_flag|"
    r"unnamed.*|rating|width|height|k?fold|[xy]_?(min|max)|difficult|truncated|occluded|iscrowd|verified|"
    r"reviewed|checked|approved|deleted?|unlabell?ed|"
)
# Free-text columns that do not prevent the others from being read as one-hot keyword columns.
_FREE_TEXT_COLUMNS = re.compile(
    r"(note|comment|remark|description|caption|title|author|photographer|by|source|licen[cs]e|url|camera|"
    r"location|place|site|station|album|date|time)s?"
)
_COLOR_LABELS = {"red", "yellow", "green", "blue", "purple", "orange", "gray", "grey", "none", ""}


class NoKeywordsError(AmbiguousError):
    """No column can be identified as the keyword column."""


def group_keyword_columns(table: ParsedTable) -> dict[str, list[int]]:
    """Group the indices of the columns with keyword-like names, so that `tag 1` and `tag 2` are together."""
    if table.keyword_column_index is not None:
        return {"keyword": [table.keyword_column_index]}
    groups = defaultdict(list)
    for column_index, name in enumerate(table.column_names):
        if match := KEYWORD_COLUMNS.fullmatch(name) or KEYWORD_LIKE_COLUMNS.fullmatch(name):
            groups[match[1]].append(column_index)
    if "keyword" in groups:
        return {name: columns for name, columns in groups.items() if KEYWORD_COLUMNS.fullmatch(name)}
    return groups


def choose_keyword_columns(
    table: ParsedTable, candidate_columns: list[int], photo_rows: list[TableRow]
) -> list[int]:
    """Choose the keyword columns among `candidate_columns`: by name, else one-hot columns, else raise."""
    distinct_values = {index: {cells[index] for _, cells in photo_rows} for index in candidate_columns}
    named_groups = [
        columns for columns in group_keyword_columns(table).values() if set(columns) <= set(candidate_columns)
    ]
    if len(named_groups) > 1 or "sourcefile" in table.column_names:  # Photo managers' `Label` is a color.
        color_columns = [
            index
            for index in table.find_columns(["label"])
            if set(map(str.lower, table.get_column(index))) <= _COLOR_LABELS
        ]
        named_groups, candidate_columns = (
            [group for group in named_groups if group != color_columns],
            sorted({*candidate_columns} - {*color_columns}),
        )
    data_columns = [
        index
        for index in candidate_columns
        if not _is_metadata_column(table.header[index], len(candidate_columns))
    ]
    text_columns = [
        index
        for index in data_columns
        if 2 * sum(map(_is_text, distinct_values[index])) > len(distinct_values[index] - {"", "0", "1"})
    ]
    keyword_groups = [
        group for group in named_groups if any(distinct_values[index] - {"", "0", "1"} for index in group)
    ]
    # Prefer text to numeric ids.
    keyword_groups = [group for group in keyword_groups if set(group) & set(text_columns)] or keyword_groups
    if len(keyword_groups) > 1:
        all_columns = sorted(index for group in keyword_groups for index in group)
        raise AmbiguousError(
            f"{table.path} has several columns that may hold the keywords.",
            _make_column_choices(table, [*keyword_groups, all_columns]),
        )
    if keyword_groups:
        return keyword_groups[0]
    flag_columns = [index for index in data_columns if _is_flag_column(table, index, photo_rows)]
    # A keyword such as "label" or "class" may itself be the name of a one-hot column.
    if named_groups and not any(
        any(distinct_values[index]) for index in set(flag_columns).difference(*named_groups)
    ):
        return max(named_groups, key=lambda group: any(any(distinct_values[index]) for index in group))
    has_true_flag = any(parse_flag(cell) for index in flag_columns for cell in distinct_values[index])
    # A single flag among other columns, such as `flash` or `nsfw`, is metadata.
    is_single_flag = (
        len(candidate_columns) > 1 and sum(any(distinct_values[index]) for index in flag_columns) == 1
    )
    if (
        has_true_flag
        and not is_single_flag
        and all(_FREE_TEXT_COLUMNS.fullmatch(table.column_names[index]) for index in text_columns)
    ):
        return flag_columns
    if not candidate_columns or (flag_columns and not has_true_flag and not text_columns):
        return []
    if len(table.header) == 2 and text_columns and set(table.column_names).isdisjoint(IMAGE_COLUMNS):
        return text_columns  # A photo column and a keyword column, with headers in another language.
    numeric_columns = [
        index for index in data_columns if index not in text_columns and index not in flag_columns
    ]
    groups = [
        *([index] for index in text_columns),
        *([flag_columns] if has_true_flag else []),
        *([index] for index in numeric_columns),
    ]
    question = f"{table.path} has no keywords column. Its columns are {', '.join(filter(None, table.header))}"
    raise NoKeywordsError(
        question + ("." if groups else ": call one `keywords`, or name it with --keyword-column."),
        _make_column_choices(table, groups),
    )


def _is_text(cell: str) -> bool:
    return parse_flag(cell) is None and not re.fullmatch(r"[\d.,:/TZ+eE -]*\d[Z]?", cell.replace(" ", "", 1))


def _is_metadata_column(header: str, candidate_count: int) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", header).lower()
    if name == "flag":  # Among several one-hot columns, "flag" is a keyword.
        return candidate_count < 3
    return bool(_METADATA_COLUMNS.fullmatch(name if name.endswith(" flag") else name.replace(" ", "_")))


def _make_column_choices(table: ParsedTable, groups: Iterable[list[int]]) -> list[OptionChoice]:
    def format_preview(columns: list[int]) -> str:
        cells = dict.fromkeys(
            cells[index] for _, cells in table.rows[:200] for index in columns if cells[index]
        )
        if all(parse_flag(cell) is not None for cell in cells):
            return "a word for each column"
        return " | ".join(" ".join(cell.split())[:40] for cell in list(cells)[:3])

    return [
        OptionChoice(
            "keyword_column", ",".join(table.header[index] for index in columns), format_preview(columns)
        )
        for columns in groups
    ]


def _is_flag_column(table: ParsedTable, column_index: int, photo_rows: list[TableRow]) -> bool:
    """Check whether all cells are Boolean. Raise if at least half are, since the rest are probably typos."""
    nonempty_cells = [
        (line_number, cells[column_index]) for line_number, cells in photo_rows if cells[column_index]
    ]
    invalid_cells = [(line_number, cell) for line_number, cell in nonempty_cells if parse_flag(cell) is None]
    if 0 < 2 * len(invalid_cells) <= len(nonempty_cells):
        line_number, cell = invalid_cells[0]
        raise RegionlensError(
            f"{table.path}, line {line_number}: the column {table.header[column_index]!r} holds {cell!r}. "
            "Use 1 or 0, or name the keywords' column with --keyword-column."
        )
    return not invalid_cells
