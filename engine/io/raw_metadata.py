"""Reading EXIF, XMP and IPTC from the containers of camera raw files, without decoding pixels."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, BinaryIO

from PIL import ExifTags, JpegImagePlugin, TiffImagePlugin, TiffTags
from PIL.ExifTags import Base as Tag

from engine.io.decoders import suppress_pillow_warnings

PHOTOSHOP_IPTC_RESOURCE = 0x0404
_XMP_SEARCH_BYTES = 2**20
_MAX_BLOCK_BYTES = 2**26  # Bounds the allocation for a corrupt length field.
_TIFF_HEADERS = {b"II": b"II*\0", b"MM": b"MM\0*"}
_RW2_SIGNATURE, _RW2_JPEG_TAG = b"IIU\0", 0x002E
_TIFF_TYPE_SIZES = dict(enumerate((1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4), start=1))
_BLOCK_TAGS = (Tag.XMLPacket, Tag.IPTCNAA, _RW2_JPEG_TAG)
_MAX_TAG_BYTES = 2**16  # Larger values of other tags are maker notes, color tables or image data.
_RAF_JPEG_POINTER_OFFSET = 84
_CR3_METADATA_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_CR3_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_CIFF_IMAGE_PROPERTIES, _CIFF_CAMERA_OBJECT = 0x300A, 0x2807
_CIFF_COMMENT, _CIFF_MAKE_MODEL, _CIFF_CAPTURE_TIME, _CIFF_IMAGE_INFO = 0x0805, 0x080A, 0x180E, 0x1810
_CIFF_INLINE_FLAG = 0x4000
_ORIENTATION_BY_DEGREES = {0: 1, 90: 6, 180: 3, 270: 8}
_X3F_IMAGE_HEADER_BYTES = 28


@dataclass
class RawMetadata:
    exif: dict[int, Any] = field(default_factory=dict)  # IFD0 and the Exif IFD, with Pillow's value types.
    gps: dict[int, Any] = field(default_factory=dict)
    xmp: bytes = b""
    iptc: bytes = b""
    is_complete: bool = False  # False if the container is unknown or its metadata is corrupt.

    @property
    def image_info(self) -> dict[Any, Any]:
        """The XMP and IPTC blocks, under the keys that Pillow uses for a JPEG's."""
        return {"xmp": self.xmp, "photoshop": {PHOTOSHOP_IPTC_RESOURCE: self.iptc}}


def read_raw_metadata(stream: BinaryIO) -> RawMetadata:
    """Identify the container by its signature, and return as much of its metadata as can be parsed."""
    metadata = RawMetadata()
    stream.seek(0)
    signature = stream.read(16)
    with (
        suppress(Exception),
        suppress_pillow_warnings(),
    ):  # Pillow raises nearly every exception type on corrupt metadata.
        if signature[6:14] == b"HEAPCCDR":
            _read_crw(stream, metadata)
        elif signature[:2] in _TIFF_HEADERS:
            _read_tiff(stream, metadata)
        elif signature[4:12] == b"ftypcrx ":
            _read_cr3(stream, metadata)
        elif signature.startswith(b"FUJIFILM"):
            offset, length = _unpack_at(stream, _RAF_JPEG_POINTER_OFFSET, ">II")
            _read_jpeg(_read_block(stream, offset, length), metadata)
        elif signature.startswith(b"\0MRM"):
            _read_mrw(stream, metadata)
        elif signature.startswith(b"FOVb"):
            _read_x3f(stream, metadata)
        else:
            raise ValueError(f"unknown raw container signature {signature!r}")
        metadata.is_complete = True
    if not (metadata.is_complete or metadata.xmp):
        metadata.xmp = _find_xmp_packet(stream, 0)
    return metadata


def _read_tiff(stream: BinaryIO, metadata: RawMetadata) -> None:
    """Read a TIFF-based container. ORF and RW2 differ from TIFF only in their magic number."""
    tags: dict[int, Any] = {}
    try:
        _read_ifd(stream, tags)
    finally:
        if _read_block(stream, 0, 4) == _RW2_SIGNATURE and _RW2_JPEG_TAG in tags:
            _read_jpeg(tags[_RW2_JPEG_TAG], metadata)  # Panasonic stores most of the EXIF only there.
        metadata.xmp = tags.get(Tag.XMLPacket) or metadata.xmp
        metadata.iptc = tags.get(Tag.IPTCNAA) or metadata.iptc
        metadata.exif |= tags
    for group, target in ((ExifTags.IFD.Exif, metadata.exif), (ExifTags.IFD.GPSInfo, metadata.gps)):
        if tags.get(group):
            _read_ifd(stream, target, tags[group], group)


def _read_ifd(
    stream: BinaryIO, tags: dict[int, Any], offset: int | None = None, group: int | None = None
) -> None:
    """Add the IFD at `offset`, by default the first, to `tags`. Raise `ValueError` if it is truncated."""
    header = _read_block(stream, 0, 8)
    directory = TiffImagePlugin.ImageFileDirectory_v2(_TIFF_HEADERS[header[:2]] + header[4:], group=group)
    offset = directory.next if offset is None else offset
    byte_order, file_size = "<" if header[:2] == b"II" else ">", stream.seek(0, io.SEEK_END)
    (entry_count,) = _unpack_at(stream, offset, f"{byte_order}H")
    entries = struct.iter_unpack(f"{byte_order}HHII", _read_block(stream, offset + 2, 12 * entry_count))
    stream.seek(offset)
    directory.load(stream)
    is_truncated = False  # Pillow skips or empties such a value without an exception.
    for tag, value_type, count, value_offset in entries:
        size = count * _TIFF_TYPE_SIZES.get(value_type, 0)
        if size > 4 and value_offset + size > file_size:
            is_truncated = True
        elif tag in directory and (size <= _MAX_TAG_BYTES or tag in _BLOCK_TAGS):
            if tag in _BLOCK_TAGS:  # Writers declare these bytes with various integer types.
                directory.tagtype[tag] = TiffTags.UNDEFINED
            value = directory[tag]
            tags[tag] = value[0] if isinstance(value, tuple) and len(value) == 1 else value
    if is_truncated:
        raise ValueError(f"the IFD at offset {offset} has a value beyond the end of the file")


def _read_jpeg(data: bytes, metadata: RawMetadata) -> None:
    with JpegImagePlugin.JpegImageFile(io.BytesIO(data)) as image:
        metadata.xmp = image.info.get("xmp", b"")
        metadata.iptc = image.info.get("photoshop", {}).get(PHOTOSHOP_IPTC_RESOURCE, b"")
        if exif := image.info.get("exif"):
            _read_tiff(io.BytesIO(exif.removeprefix(b"Exif\0\0")), metadata)


def _read_cr3(stream: BinaryIO, metadata: RawMetadata) -> None:
    """Read ISO base media boxes. CMT1, CMT2 and CMT4 each hold one IFD as a TIFF file."""
    boxes = dict(_iterate_boxes(stream, 0, stream.seek(0, io.SEEK_END)))
    if _CR3_XMP_UUID in boxes:
        metadata.xmp = _read_block(stream, *boxes[_CR3_XMP_UUID])
    for box_type in (b"moov", _CR3_METADATA_UUID):
        boxes = dict(_iterate_boxes(stream, *boxes[box_type]))
    _read_tiff(io.BytesIO(_read_block(stream, *boxes[b"CMT1"])), metadata)
    for box_type, group, target in (
        (b"CMT2", ExifTags.IFD.Exif, metadata.exif),
        (b"CMT4", ExifTags.IFD.GPSInfo, metadata.gps),
    ):
        if box_type in boxes:
            _read_ifd(io.BytesIO(_read_block(stream, *boxes[box_type])), target, group=group)


def _iterate_boxes(stream: BinaryIO, offset: int, length: int) -> Iterator[tuple[bytes, tuple[int, int]]]:
    """Yield each box's type, or its UUID if it has one, with the (offset, length) of its payload."""
    end = offset + length
    while offset + 8 <= end:
        (size, box_type), header_size = _unpack_at(stream, offset, ">I4s"), 8
        if size == 1:
            (size,), header_size = _unpack_at(stream, offset + 8, ">Q"), 16
        if box_type == b"uuid":
            box_type, header_size = _read_block(stream, offset + header_size, 16), header_size + 16
        size = size or end - offset
        if size < header_size:
            raise ValueError(f"box size {size} is smaller than its header")
        yield box_type, (offset + header_size, size - header_size)
        offset += size


def _read_mrw(stream: BinaryIO, metadata: RawMetadata) -> None:
    """Read the TTW block, which is a TIFF file, from Minolta's sequence of tagged blocks."""
    offset, end = 8, 8 + _unpack_at(stream, 4, ">I")[0]
    while offset < end:
        block_type, length = _unpack_at(stream, offset, ">4sI")
        if block_type == b"\0TTW":
            _read_tiff(io.BytesIO(_read_block(stream, offset + 8, length)), metadata)
        offset += 8 + length


def _read_crw(stream: BinaryIO, metadata: RawMetadata) -> None:
    """Convert CIFF records to their EXIF equivalents. XMP can only be in a trailer."""
    byte_order = "<" if _read_block(stream, 0, 2) == b"II" else ">"
    (offset,), file_size = _unpack_at(stream, 2, f"{byte_order}I"), stream.seek(0, io.SEEK_END)
    metadata.xmp = _find_xmp_packet(stream, max(0, file_size - _XMP_SEARCH_BYTES))
    records = _read_ciff_heap(stream, byte_order, offset, file_size - offset)
    records = _read_ciff_heap(stream, byte_order, *records[_CIFF_IMAGE_PROPERTIES])
    if _CIFF_CAMERA_OBJECT in records:
        records |= _read_ciff_heap(stream, byte_order, *records[_CIFF_CAMERA_OBJECT])
    exif = metadata.exif
    if _CIFF_COMMENT in records:
        exif[Tag.UserComment] = bytes(8) + _read_block(stream, *records[_CIFF_COMMENT])
    if _CIFF_MAKE_MODEL in records:
        exif[Tag.Make], exif[Tag.Model], *_ = _read_block(stream, *records[_CIFF_MAKE_MODEL]).split(b"\0")
    if _CIFF_CAPTURE_TIME in records:  # The camera's local time, counted as if it were UTC.
        (seconds,) = _unpack_at(stream, records[_CIFF_CAPTURE_TIME][0], f"{byte_order}I")
        exif[Tag.DateTimeOriginal] = f"{datetime.fromtimestamp(seconds, UTC):%Y:%m:%d %H:%M:%S}"
    if _CIFF_IMAGE_INFO in records:
        (degrees,) = _unpack_at(stream, records[_CIFF_IMAGE_INFO][0] + 12, f"{byte_order}i")
        exif[Tag.Orientation] = _ORIENTATION_BY_DEGREES.get(degrees % 360)


def _read_ciff_heap(
    stream: BinaryIO, byte_order: str, offset: int, length: int
) -> dict[int, tuple[int, int]]:
    """Return the (offset, length) of each record by tag. A heap's last four bytes locate its table."""
    table_offset = offset + _unpack_at(stream, offset + length - 4, f"{byte_order}I")[0]
    records = {}
    for index in range(_unpack_at(stream, table_offset, f"{byte_order}H")[0]):
        entry_offset = table_offset + 2 + 10 * index
        tag, size, relative_offset = _unpack_at(stream, entry_offset, f"{byte_order}HII")
        is_inline = tag & _CIFF_INLINE_FLAG
        records[tag & 0x3FFF] = (entry_offset + 2, 8) if is_inline else (offset + relative_offset, size)
    return records


def _read_x3f(stream: BinaryIO, metadata: RawMetadata) -> None:
    """Read the EXIF of the JPEG section. Raise `ValueError` for early files, which have none."""
    (directory_offset,) = _unpack_at(stream, stream.seek(-4, io.SEEK_END), "<I")
    for index in range(_unpack_at(stream, directory_offset + 8, "<I")[0]):
        offset, length, section_type = _unpack_at(stream, directory_offset + 12 + 12 * index, "<II4s")
        offset, length = offset + _X3F_IMAGE_HEADER_BYTES, length - _X3F_IMAGE_HEADER_BYTES
        if section_type == b"IMA2" and _read_block(stream, offset, 4) == b"\xff\xd8\xff\xe1":
            _read_jpeg(_read_block(stream, offset, length), metadata)
            return
    raise ValueError("no JPEG section with EXIF")


def _find_xmp_packet(stream: BinaryIO, offset: int) -> bytes:
    stream.seek(offset)
    data = stream.read(_XMP_SEARCH_BYTES)
    start, end = data.find(b"<x:xmpmeta"), data.find(b"</x:xmpmeta>")
    return data[start:end] + b"</x:xmpmeta>" if 0 <= start < end else b""


def _read_block(stream: BinaryIO, offset: int, length: int) -> bytes:
    stream.seek(offset)
    if not 0 <= length <= _MAX_BLOCK_BYTES or len(data := stream.read(length)) < length:
        raise ValueError(f"cannot read {length} bytes at offset {offset}")
    return data


def _unpack_at(stream: BinaryIO, offset: int, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, _read_block(stream, offset, struct.calcsize(layout)))
