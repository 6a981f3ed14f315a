"""Exports replace neither a file that the user has edited nor an input photo."""

import json
import os
from pathlib import Path

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

ANNOTATE = "annotate a.space photos/000.png"
FIGURE = "photos --space a.space --dpi 40 --out"


def edit_last_number(path):
    path.write_bytes(b"7".join(path.read_bytes().rsplit(b"0.", 1)))


def edit_pixel(path):
    """Change one pixel and keep the PNG text chunks, as some image editors do."""
    with Image.open(path) as image:
        png_info = PngInfo()
        for key, text in image.text.items():
            png_info.add_text(key, text)
        image.putpixel((0, 0), 9)
        image.save(path, pnginfo=png_info)


def edit_json(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"checked": True}, indent=1))


@pytest.mark.parametrize(
    ("command", "file_name", "edit"),
    [
        (f"{ANNOTATE} --csv a.csv", "a.csv", lambda path: path.write_bytes(path.read_bytes() + b"x,y\r\n")),
        (f"{ANNOTATE} --json a.json", "a.json", edit_last_number),
        (f"{ANNOTATE} --coco a.json", "a.json", edit_json),
        (f"{ANNOTATE} --masks out", "out/000.png", edit_pixel),
        (f"figure word-table {FIGURE} a.csv", "a.csv", edit_last_number),
        (f"figure curves {FIGURE} a.png", "a.png", edit_pixel),
    ],
)
def test_export_is_replaced_only_while_unedited(regionlens, space, command, file_name, edit):
    assert [regionlens(*command.split()).status for _ in range(2)] == [0, 0]
    edit(Path(file_name))
    edited = Path(file_name).read_bytes()
    assert "has been changed since" in regionlens(*command.split()).err
    assert Path(file_name).read_bytes() == edited
    assert regionlens(*command.split(), "--overwrite").status == 0
    assert Path(file_name).read_bytes() != edited


@pytest.mark.parametrize(
    "command",
    [f"{ANNOTATE} --masks out", f"{ANNOTATE} --csv out/000.png", f"figure curves {FIGURE} out/000.png"],
)
def test_export_does_not_overwrite_hard_linked_photo(regionlens, space, photos, command):
    Path("out").mkdir()
    os.link(photos / "000.png", "out/000.png")  # A hard link simulates a case-insensitive file system.
    assert "is one of the photos" in regionlens(*command.split(), "--overwrite").err
    assert Path("out/000.png").samefile(photos / "000.png")
