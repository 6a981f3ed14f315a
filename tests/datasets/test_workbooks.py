"""Workbooks, and files that are damaged or too large."""

import io
import zipfile

import pytest

from engine.datasets.load import load_dataset
from engine.utils.errors import RegionlensError
from tests.factories import get_keywords, save_photo

EXPECTED_KEYWORDS = {"images/a.jpg": {"red fox", "sky"}, "images/b.jpg": {"sea"}}


def make_zip(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return stream.getvalue()


def make_xlsx(worksheets, extra_xml=""):
    def format_row(row_number, cells):
        values = (
            f'<c r="{column}{row_number}" t="inlineStr"><is><t>{cell}</t></is></c>'
            if isinstance(cell, str)
            else f'<c r="{column}{row_number}"><v>{cell}</v></c>'
            for column, cell in zip("ABCD", cells, strict=False)
        )
        return f'<row r="{row_number}">{"".join(values)}</row>'

    type_name = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    sheet_elements = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in worksheets)
    relationships = "".join(
        f'<Relationship Id="{name}" Type="{type_name}/worksheet" Target="worksheets/{name}.xml"/>'
        for name in worksheets
    )
    workbook_relationship = (
        f'<Relationship Id="b" Type="{type_name}/officeDocument" Target="xl/workbook.xml"/>'
    )
    members = {
        "_rels/.rels": f"<Relationships>{workbook_relationship}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{type_name}"><sheets>{sheet_elements}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{relationships}</Relationships>",
    }
    for name, rows in worksheets.items():
        data = "".join(format_row(row_number, cells) for row_number, cells in enumerate(rows, 2)) + extra_xml
        members[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
    return make_zip(members)


def make_ods(rows, repeat_count=1):
    cell_template = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    row_tag = f'<table:table-row table:number-rows-repeated="{repeat_count}">'
    body = "".join(
        f"{row_tag}{''.join(map(cell_template.format, cells))}</table:table-row>" for cells in rows
    )
    body += '<table:table-row table:number-rows-repeated="1048000">'  # As LibreOffice ends a sheet.
    body += '<table:table-cell table:number-columns-repeated="1024"/></table:table-row>'
    content = (
        f'<office:document-content><table:table table:name="s">{body}</table:table></office:document-content>'
    )
    type_name = "application/vnd.oasis.opendocument.spreadsheet"
    return make_zip(
        {"mimetype": type_name, "META-INF/manifest.xml": "<manifest:manifest/>", "content.xml": content}
    )


ROWS = [["My photos"], ["File", "Tags"], ["a.jpg", "red fox; sky"], ["b.jpg", "sea"]]


@pytest.mark.parametrize("name", ["keywords.xlsx", "any.xlsx", "any.ods"])
def test_workbook_loads_directly_and_from_directory(load_table, tmp_path, name):
    content = make_ods(ROWS) if name.endswith("ods") else make_xlsx({"Notes": [["Hello"]], "Photos": ROWS})
    assert (
        get_keywords(load_table(content, name)) == get_keywords(load_dataset(tmp_path)) == EXPECTED_KEYWORDS
    )


def test_workbook_reads_worksheets_as_splits_and_numbers_as_text(load_table, tmp_path):
    save_photo(tmp_path / "images/100200300.jpg")
    worksheets = {
        "train": [["image", "label"], [100200300, 2024]],
        "Test": [["image", "label"], ["b", "sea"]],
    }
    photos = load_table(make_xlsx(worksheets), "a.xlsx").photos
    assert [(photo.keywords, photo.split) for photo in photos] == [(("2024",), "train"), (("sea",), "test")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", make_xlsx({"s": ROWS}, '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'), "limit"),
        ("a.ods", make_ods(ROWS, 10**8), "limit"),
        ("a.xlsx", make_xlsx({"s": ROWS})[:300], "damaged"),
        ("a.xlsx", b"image,tags", "no workbook"),
        ("a.json", b"[" * 200_000, "nested too deeply"),
        ("a.jsonl", b'{"image": "a.jpg"}\n{', "line 2, is not valid JSON"),
        ("a.xml", b"<annotations>" + b"<a>" * 300 + b"</a>" * 300 + b"</annotations>", "not well-formed"),
        ("a.xml", b'<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "entities"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_dataset_rejects_corrupt_or_oversized_file(load_table, name, content, message):
    with pytest.raises(RegionlensError, match=message):
        load_table(content, name)


def test_workbook_rejects_excessive_unpacked_size(load_table, monkeypatch):
    monkeypatch.setattr("engine.datasets.formats.workbook.MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(RegionlensError, match="1 MB when unpacked"):
        load_table(make_xlsx({"s": ROWS}, " " * 2**20), "a.xlsx")
