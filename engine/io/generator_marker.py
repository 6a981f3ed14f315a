"""Markers that identify regionlens output, so that it can be overwritten and is never read as input."""

import re
from pathlib import Path

from PIL import Image

from engine.io.images import open_photo, read_exif
from engine.utils.errors import PhotoError

GENERATOR_NAME = "regionlens"
RESULT_COLUMNS = ("image", "word", "score", "rank", "level", "segment")
_EXIF_SOFTWARE = 305


def read_file_head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(256)


def is_generated_json(path: Path) -> bool:
    return re.match(rb'\{\s*"generator":\s*"%b"' % GENERATOR_NAME.encode(), read_file_head(path)) is not None


def is_generated_table(path: Path) -> bool:
    header = ",".join(RESULT_COLUMNS).encode("utf-8-sig")
    # Up to version 0.2 there was no `source` column.
    return read_file_head(path).startswith((header + b",source\r\n", header + b"\r\n"))


def is_generated_image(image: Image.Image) -> bool:
    return str(image.info.get("Software") or read_exif(image).get(_EXIF_SOFTWARE)).startswith(GENERATOR_NAME)


def is_generated_image_file(path: Path) -> bool:
    try:
        with open_photo(path) as (image, _):
            return is_generated_image(image)
    except PhotoError:
        return False
