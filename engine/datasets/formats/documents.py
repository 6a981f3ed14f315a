"""JSON and XML parsing with size limits."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.datasets.formats.table_parser import ParsedTable, TableRow, trim_cells
from engine.datasets.manifest import MAX_ROWS, make_generated_file_error, make_row_limit_error
from engine.io.generator_marker import GENERATOR_NAME
from engine.io.text_encoding import MAX_BYTES, decode_file_text, read_bytes
from engine.utils.errors import RegionlensError

if TYPE_CHECKING:
    from lxml.etree import _Element

MAX_ANNOTATION_FILE_BYTES = 100 * 2**20  # labelme embeds a copy of the photo in its file.
_MAX_FIELDS = 2_000


def read_json(
    path: Path,
    encoding: str | None = None,
    object_hook: Callable[[dict], Any] | None = None,
    max_bytes: int = MAX_BYTES,
) -> Any:
    text = decode_file_text(read_bytes(path, max_bytes), path, encoding).text
    document = _parse_json(text, str(path), object_hook)
    # Checked after parsing, so that a reformatted file is recognized too.
    if isinstance(document, dict) and document.get("generator") == GENERATOR_NAME:
        raise make_generated_file_error(path)
    return document


def read_json_lines(path: Path, encoding: str | None) -> ParsedTable:
    data = read_bytes(path)
    if data.count(b"\n") > MAX_ROWS:
        raise make_row_limit_error(path)
    lines = enumerate(
        decode_file_text(data, path, encoding).text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1
    )
    records = {
        record_number: _parse_json(line, f"{path}, line {record_number},")
        for record_number, line in lines
        if line.strip()
    }
    return convert_records_to_table(path, "JSON lines", records)


def convert_records_to_table(path: Path, description: str, records: dict[int, Any]) -> ParsedTable:
    """Build a table with one column per field. Label Studio nests the photo's name in `data`."""
    column_indices: dict[str, int] = {}
    rows: list[TableRow] = []
    for record_number, record in records.items():
        if not isinstance(record, dict):
            raise RegionlensError(
                f'{path}: entry {record_number} is not an object such as {{"image": "a.jpg"}}.'
            )
        if isinstance(nested_fields := record.get("data"), dict):
            record = nested_fields | {"annotations": record.get("annotations")}
        cells = {
            column_indices.setdefault(name, len(column_indices)): _format_cell(value)
            for name, value in record.items()
        }
        if len(column_indices) > _MAX_FIELDS:
            raise RegionlensError(f"{path} has more than {_MAX_FIELDS:,} fields, which is the limit.")
        rows.append(
            (
                record_number,
                trim_cells(cells.get(column_index, "") for column_index in range(len(column_indices))),
            )
        )
    return ParsedTable(path, description, list(column_indices) or ["image"], rows)


def _format_cell(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _parse_json(text: str, source_name: str, object_hook: Callable[[dict], Any] | None = None) -> Any:
    try:
        return json.loads(text, object_hook=object_hook)
    except ValueError as error:
        raise RegionlensError(f"{source_name} is not valid JSON: {error}.") from error
    except RecursionError:
        raise RegionlensError(f"{source_name} is not valid JSON: it is nested too deeply.") from None


def read_xml(path: Path, encoding: str | None = None, max_bytes: int = MAX_BYTES) -> "_Element":
    """Parse XML without expanding or fetching entities. The parser limits nesting to 256 levels."""
    from lxml import etree

    data = read_bytes(path, max_bytes)
    # Windows tools write the local code page without declaring it.
    text = (
        data
        if b"encoding=" in data[:100] and not encoding
        else decode_file_text(data, path, encoding).text.encode()
    )
    if b"<!ENTITY" in text.replace(b"\0", b""):
        raise RegionlensError(f"{path} defines XML entities, which are never expanded.")
    parser = etree.XMLParser(
        resolve_entities=False,
        no_network=True,
        encoding=None if text is data else "utf-8",
        remove_comments=True,
    )
    try:
        return etree.fromstring(text.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise RegionlensError(f"{path} is not well-formed XML: {error.msg}.") from error
