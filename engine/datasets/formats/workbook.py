"""Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from engine.datasets.formats.table_parser import (
    ParsedTable,
    TableRow,
    build_table,
    find_header,
    make_missing_column_error,
    trim_cells,
)
from engine.types.read_options import ReadOptions
from engine.utils.errors import RegionlensError

MAX_UNPACKED_BYTES = 500 * 2**20
# Counted from A1 to the last nonempty cell, since the reader allocates that whole range.
MAX_CELLS = 20_000_000

_EXCEL_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>/]*>""")
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)([\s/][^<>]*)?>")
_ODS_REPEATS = re.compile(rb"""-repeated=["'](\d{1,12})""")


def read_workbook(path: Path, options: ReadOptions) -> dict[str, ParsedTable]:
    """Read the visible worksheets that have a photo column, keyed by worksheet name."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    tables = {}
    try:
        _check_workbook_size(path)
        with (
            path.open("rb") as stream,
            CalamineWorkbook.from_filelike(stream) as workbook,
        ):
            for metadata in workbook.sheets_metadata:
                if metadata.visible == SheetVisibleEnum.Visible and metadata.typ == SheetTypeEnum.WorkSheet:
                    worksheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                    rows = list(_iterate_text_rows(worksheet.to_python(skip_empty_area=False)))
                    if header := find_header(rows, options.image_column):
                        description = f"a workbook, from its sheet {metadata.name}"
                        tables[metadata.name] = build_table(path, description, header[1], rows)
    except OSError as error:
        raise RegionlensError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise RegionlensError(
            f"{path} is damaged, locked with a password, or no workbook ({error}). Save it again, or as CSV."
        ) from error
    if not tables:
        raise make_missing_column_error(path, options.image_column)
    return tables


def _iterate_text_rows(rows: list[list]) -> Iterator[TableRow]:
    for row_number, row in enumerate(rows, 1):
        if cells := trim_cells(f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in row):
            yield row_number, cells


def _check_workbook_size(path: Path) -> None:
    size_error = RegionlensError(
        f"{path} is beyond the limit for a workbook: {MAX_UNPACKED_BYTES // 2**20} MB when unpacked, and "
        f"{MAX_CELLS:,} cells. Remove stray cells far from the table, or save it as CSV."
    )
    if path.stat().st_size > MAX_UNPACKED_BYTES:
        raise size_error
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise size_error
        cell_count = 0
        for member in archive.infolist():
            with archive.open(member) as stream:
                data = stream.read(member.file_size + 1)  # Fails if it exceeds its declared size.
            cell_count += (
                _count_ods_cells(data) if member.filename == "content.xml" else _count_excel_cells(data)
            )
            if cell_count > MAX_CELLS:
                raise size_error


def _count_excel_cells(data: bytes) -> int:
    row_count, column_names = 0, {b""}
    for cell in _EXCEL_CELL.finditer(data):
        column_names.add(cell[1])
        row_count = max(row_count, int(cell[2]))
    last_column = max(column_names, key=lambda letters: (len(letters), letters)).upper()
    return row_count * sum(
        26**position * (letter - ord("@")) for position, letter in enumerate(reversed(last_column))
    )


def _count_ods_cells(data: bytes) -> int:
    """Count the cells up to the last nonempty one in each worksheet.

    One tag may repeat a row a million times. Trailing empty rows are common and allocate nothing.
    """
    cell_count = row_number = column_number = row_count = column_count = 0
    for tag in _ODS_TAG.finditer(data):
        attributes = tag[2] or b""
        repeat_count = int(repeats[1]) if (repeats := _ODS_REPEATS.search(attributes)) else 1
        if tag[1] == b"table":
            cell_count, row_number, row_count, column_count = cell_count + row_count * column_count, 0, 0, 0
        elif tag[1] == b"table-row":
            row_number, column_number = row_number + repeat_count, 0
        else:
            column_number += repeat_count
            if b"value" in attributes or b"formula" in attributes:
                row_count, column_count = row_number, max(column_count, column_number)
    return cell_count + row_count * column_count
