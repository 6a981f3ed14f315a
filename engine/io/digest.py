"""A photo's content digest and a truncation check, in one pass and without decoding."""

import hashlib
import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

from PIL import Image

from engine.io.images import read_orientation

_JPEG_METADATA_MARKERS = {*range(0xE0, 0xEE), 0xEF, 0xFE}  # Not APP14, which specifies the color transform.
_JPEG_START_OF_SCAN = 0xDA
_PNG_METADATA_CHUNKS = {b"tEXt", b"zTXt", b"iTXt", b"eXIf", b"tIME"}
_TIFF_OFFSETS_AND_LENGTHS = ((273, 279), (324, 325))


def compute_digest(image: Image.Image, stream: BinaryIO) -> str:
    """Compute a truncated SHA-256 that ignores a JPEG's or PNG's keywords. Other formats are hashed whole.

    The image is decoded only if its file appears truncated, so that the decoder decides, or if a PNG has
    metadata after its pixels, where Pillow finds it only by decoding.
    """
    stream.seek(0)
    if image.format in ("JPEG", "MPO", "PNG"):
        digest = hashlib.sha256()
        chunks, can_skip_decoding = (_split_png if image.format == "PNG" else _split_jpeg)(stream.read())
        for chunk in chunks:
            digest.update(chunk)
    else:
        digest = hashlib.file_digest(stream, "sha256")  # type: ignore[call-overload]
        can_skip_decoding = _is_complete(image, stream)
    orientation = read_orientation(image)
    if not can_skip_decoding:
        image.load()
        if image.format == "PNG":
            image._exif = None  # Discard the EXIF cached before the trailing chunks were read.
            orientation = read_orientation(image)
    profile = image.info.get("icc_profile")
    digest.update(bytes([orientation]) + (profile if isinstance(profile, bytes) else b""))
    return digest.hexdigest()[:32]


def _split_jpeg(data: bytes) -> tuple[list[memoryview], bool]:
    """Return the segments that are not metadata, and whether the end-of-image marker is present."""
    view, chunks, offset = memoryview(data), [], 2
    while (
        offset + 4 <= len(data)
        and data[offset] == 0xFF
        and data[offset + 1] not in (_JPEG_START_OF_SCAN, 0xFF)
    ):
        end = offset + 2 + int.from_bytes(data[offset + 2 : offset + 4])
        if data[offset + 1] not in _JPEG_METADATA_MARKERS:
            chunks.append(view[offset:end])
        offset = end
    return [*chunks, view[offset:]], data.rfind(b"\xff\xd9", offset) >= 0


def _split_png(data: bytes) -> tuple[list[memoryview], bool]:
    """Return the chunks that are not metadata, and whether IEND is reached with no trailing metadata."""
    view, offset = memoryview(data), 8
    chunks: list[memoryview] = []
    is_past_pixels = has_trailing_metadata = False
    while offset + 12 <= len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        if chunk_type == b"IEND":
            return chunks, not has_trailing_metadata
        is_past_pixels |= chunk_type == b"IDAT"
        if chunk_type not in _PNG_METADATA_CHUNKS:
            chunks.append(view[offset + 8 : offset + 8 + length])
        elif is_past_pixels and (
            chunk_type == b"eXIf" or data.startswith((b"XML:", b"Raw profile"), offset + 8)
        ):
            has_trailing_metadata = True
        offset += 12 + length
    return chunks, False


def _is_complete(image: Image.Image, stream: BinaryIO) -> bool:
    file_size = stream.seek(0, os.SEEK_END)
    if tags := getattr(image, "tag_v2", None):
        return all(
            offset + length <= file_size
            for offsets_tag, lengths_tag in _TIFF_OFFSETS_AND_LENGTHS
            for offset, length in zip(tags.get(offsets_tag, ()), tags.get(lengths_tag, ()), strict=False)
        )
    if image.format in ("AVIF", "HEIF"):
        return all(end <= file_size for end in _iterate_box_ends(stream, file_size))
    # A truncated WebP fails to open, and BMP and GIF decode about as fast as they are read.
    return image.format == "WEBP"


def _iterate_box_ends(stream: BinaryIO, file_size: int) -> Iterator[int]:
    offset = 0
    while offset + 16 <= file_size:
        stream.seek(offset)
        length, _, long_length = struct.unpack(">I4sQ", stream.read(16))
        offset += max(8, {0: file_size - offset, 1: long_length}.get(length, length))
        yield offset
