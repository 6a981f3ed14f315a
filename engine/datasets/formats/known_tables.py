"""Conversion of tables from ExifTool, Open Images, Roboflow and Camtrap DP to the generic form."""

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import replace
from itertools import compress
from pathlib import Path

from engine.datasets.formats.table_cells import MISSING_VALUES, parse_flag, parse_keyword_cells, split_cells
from engine.datasets.formats.table_parser import (
    ParsedTable,
    iterate_rows,
    normalize_column_name,
    read_delimited_table,
)
from engine.datasets.load_context import LoadContext
from engine.io.directories import ROBOFLOW_CLASSES_NAME
from engine.io.tags import Tags
from engine.io.text_encoding import decode_file_text, read_bytes
from engine.types.read_options import SEPARATOR_NAMES
from engine.utils.errors import RegionlensError

CAMTRAP_FILES = ("media.csv", "observations.csv", "datapackage.json")
_EXIFTOOL_FLAT_TAGS = ("subject", "keywords", "xpkeywords")
_EXIFTOOL_HIERARCHY_SEPARATORS = {
    "hierarchicalsubject": "|",
    "catalogsets": "|",
    "tagslist": "/",
    "lastkeywordxmp": "/",
}
_LABEL_ID_PREFIXES = ("/m/", "/g/")


def adapt_known_table(table: ParsedTable, context: LoadContext) -> ParsedTable:
    if "sourcefile" in table.column_names and not context.options.keyword_column:
        return _convert_exiftool_table(table, context)
    if "labelname" in table.column_names and any(
        label.startswith(_LABEL_ID_PREFIXES) for label in table.get_named_column("labelname")
    ):
        return _convert_open_images_table(table, context)
    if table.path.name == ROBOFLOW_CLASSES_NAME and not context.options.keyword_column:
        return _convert_roboflow_table(table)
    return table


def _convert_roboflow_table(table: ParsedTable) -> ParsedTable:
    """Convert one-hot columns. Every column after the first is a class, even `score` or `has_helmet`."""
    if table.column_names[0] != "filename" or any(
        parse_flag(cell) is None for _, cells in table.rows for cell in cells[1:]
    ):
        return table
    classes = [None if name.lower() == "unlabeled" else name for name in table.header[1:]]
    rows = [
        (line_number, [cells[0], json.dumps(list(compress(classes, map(parse_flag, cells[1:]))))])
        for line_number, cells in table.rows
    ]
    header = [table.header[0], "a column for each class"]
    return replace(
        table,
        description=f"Roboflow's classes, {table.description}",
        header=header,
        rows=rows,
        keyword_column_index=1,
    )


def _convert_exiftool_table(table: ParsedTable, context: LoadContext) -> ParsedTable:
    """Merge ExifTool's redundant keyword fields into one column. Its `Label` is a color, not a keyword."""
    tags = {
        column_index: normalize_column_name(name.rpartition(":")[2])
        for column_index, name in enumerate(table.header)
    }
    keyword_columns = [
        column_index
        for column_index, tag in tags.items()
        if tag in _EXIFTOOL_FLAT_TAGS or tag in _EXIFTOOL_HIERARCHY_SEPARATORS
    ]
    if not keyword_columns or any(len(cells) > len(table.header) for _, cells in table.rows):
        return table
    separator = SEPARATOR_NAMES.get(context.options.separator or "", context.options.separator)
    parse_cells = (
        split_cells
        if any(tags[column_index] in _EXIFTOOL_HIERARCHY_SEPARATORS for column_index in keyword_columns)
        else parse_keyword_cells
    )
    words_by_cell = parse_cells(
        {cell for column_index in keyword_columns for cell in table.get_column(column_index)} | {""},
        separator,
    )
    words_by_cell |= {cell: [] for cell in MISSING_VALUES}
    other_columns = [column_index for column_index in tags if column_index not in keyword_columns]
    rows = []
    for line_number, cells in table.rows:
        row = cells + [""] * (len(tags) - len(cells))
        flat_keywords = [
            word
            for column_index in keyword_columns
            if tags[column_index] in _EXIFTOOL_FLAT_TAGS
            for word in words_by_cell[row[column_index]]
        ]
        keyword_paths = [
            [path]
            if path in flat_keywords and "|" not in path
            else path.split(_EXIFTOOL_HIERARCHY_SEPARATORS[tags[column_index]])
            for column_index in keyword_columns
            if tags[column_index] in _EXIFTOOL_HIERARCHY_SEPARATORS
            for path in words_by_cell[row[column_index]]
        ]
        source_column = table.column_names.index("sourcefile")
        # A sidecar's row applies to its photo.
        row[source_column] = row[source_column].removesuffix(".xmp").removesuffix(".XMP")
        rows.append(
            (
                line_number,
                [
                    *(row[column_index] for column_index in other_columns),
                    json.dumps(
                        Tags.from_lists(flat_keywords, keyword_paths).filter_user_tags().get_leaf_keywords()
                    ),
                ],
            )
        )
    header = [
        *(table.header[column_index] for column_index in other_columns),
        " and ".join(table.header[column_index] for column_index in keyword_columns),
    ]
    return replace(
        table,
        description=f"ExifTool's output, {table.description}",
        header=header,
        rows=rows,
        keyword_column_index=len(other_columns),
    )


def _convert_open_images_table(table: ParsedTable, context: LoadContext) -> ParsedTable:
    """Replace label ids such as /m/01g317 with their names from the class descriptions file."""
    directory = table.path.parent
    files = [
        candidate / name
        for candidate in (
            directory,
            directory.parent,
            directory.parent / "metadata",
            directory.parent / "annotations",
        )
        for name in sorted(context.listings.get_listing(candidate).names)
        if name.endswith(".csv") and ("class-descriptions" in name or name == "classes.csv")
    ]
    if not files:
        raise RegionlensError(
            f"{table.path} gives Open Images' ids for its labels. Put class-descriptions.csv beside it."
        )
    label_names = {
        cells[0]: json.dumps(cells[1:2])
        for file in files
        for _, cells in iterate_rows(
            file, decode_file_text(read_bytes(file), file, context.options.encoding).text, ","
        )
    }
    column_index = table.column_names.index("labelname")
    unknown_ids = {
        label for label in table.get_column(column_index) if label.startswith(_LABEL_ID_PREFIXES)
    } - label_names.keys()
    label_names |= dict.fromkeys(unknown_ids, "")
    for _, cells in table.rows:
        cells[column_index : column_index + 1] = [
            label_names.get(label, label) for label in cells[column_index : column_index + 1]
        ]
    unknown_ids_note = f" (ids that it lacks are left out: {len(unknown_ids):,})" if unknown_ids else ""
    return replace(
        table,
        description=f"{table.description}, and labels named by {files[0].name}{unknown_ids_note}",
        keyword_column_index=column_index,
    )


def read_camtrap_dp(directory: Path, context: LoadContext) -> ParsedTable | None:
    """Join Camtrap DP's media.csv (photos) with observations.csv (per photo, sequence or time interval)."""
    files = [context.listings.find_child(directory, name) for name in CAMTRAP_FILES[:2]]
    if not (files[0] and files[1]):
        return None
    media = read_delimited_table(files[0], context.options)
    if "mediaid" not in media.column_names:
        return None
    observations = read_delimited_table(files[1], context.options, "observationID")
    keyword_column = context.options.keyword_column or "scientificName"
    if normalize_column_name(keyword_column) not in observations.column_names:
        raise RegionlensError(f"{files[1]} has no column called {keyword_column!r}.")
    media_ids, media_by_deployment, media_by_sequence = (
        media.get_named_column("mediaid"),
        defaultdict(list),
        defaultdict(list),
    )
    for media_id, deployment_id, timestamp, sequence_id in zip(
        media_ids, *map(media.get_named_column, ("deploymentid", "timestamp", "sequenceid")), strict=True
    ):
        media_by_deployment[deployment_id].append((timestamp, media_id))
        media_by_sequence[sequence_id].append(media_id)
    for timeline in media_by_deployment.values():
        timeline.sort()
    media_keywords: dict[str, list[str]] = defaultdict(list)
    event_keywords: dict[str, list[str]] = defaultdict(list)
    fields = (
        normalize_column_name(keyword_column),
        "mediaid",
        "deploymentid",
        "eventstart",
        "eventend",
        "sequenceid",
    )
    for word, media_id, deployment_id, start, end, sequence_id in zip(
        *map(observations.get_named_column, fields), strict=True
    ):
        if media_id:
            media_keywords[media_id].append(word)
            continue
        timeline = media_by_deployment[deployment_id] if start and end else []
        event_media = timeline[
            bisect_left(timeline, (start, "")) : bisect_right(timeline, (end, "\U0010ffff"))
        ]
        for member_id in (
            media_by_sequence[sequence_id] if sequence_id else [member_id for _, member_id in event_media]
        ):
            event_keywords[member_id].append(word)
    rows = [
        (line_number, [path, name, json.dumps(media_keywords.get(media_id) or event_keywords[media_id])])
        for (line_number, _), media_id, path, name, media_type in zip(
            media.rows,
            media_ids,
            *map(media.get_named_column, ("filepath", "filename", "filemediatype")),
            strict=True,
        )
        if not media_type.startswith(("video", "audio"))
    ]
    description = f"Camtrap DP, joined to {files[1].name}"
    return ParsedTable(
        media.path, description, ["filePath", "fileName", keyword_column], rows, keyword_column_index=2
    )
