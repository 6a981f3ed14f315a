"""Conversion of a photo's EXIF, IPTC and XMP metadata to XMP properties for its sidecar.

Photo managers let a sidecar override the embedded metadata, so a property missing from the sidecar is lost.
"""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree
from PIL import Image

from engine.export.sidecars.xmp_dates import normalize_dates
from engine.export.sidecars.xmp_properties import XmpProperty, make_text_property, read_properties
from engine.io import xmp
from engine.io.digest import compute_digest
from engine.io.embedded_keywords import (
    add_legacy_keywords,
    collect_embedded_tags,
    decode_unambiguous_text,
    decode_windows_text,
    parse_xmp_packets,
    read_iptc_fields,
    read_xmp_packets,
)
from engine.io.images import open_photo, read_orientation
from engine.io.metadata_cache import has_changed_since
from engine.io.raw import RAW_METADATA_KEY
from engine.io.raw_metadata import RawMetadata, read_raw_metadata
from engine.io.tags import Tags, collect_normal_forms
from engine.io.text_encoding import LOCALE_CODE_PAGE, is_unicode
from engine.types.dataset import Photo
from engine.utils.errors import PhotoError

_EXIF_IFD, _GPS_IFD = 0x8769, 0x8825
_ORIENTATION, _COPYRIGHT, _USER_COMMENT, _ISO = 0x0112, 0x8298, 0x9286, 0x8827
# For each property: RDF container type, IPTC record 2 field, EXIF tag, and Windows Explorer's EXIF tag.
_TEXT_PROPERTIES: dict[str, tuple[str, Any, Any, Any]] = {
    "dc:title": ("Alt", 5, None, 0x9C9B),
    "dc:description": ("Alt", 120, 0x010E, 0x9C9F),
    "dc:creator": ("Seq", 80, 0x013B, 0x9C9D),
    "dc:rights": ("Alt", 116, _COPYRIGHT, None),
    "exif:UserComment": ("Alt", None, _USER_COMMENT, 0x9C9C),
    "xmp:CreatorTool": ("", None, 0x0131, None),
    "tiff:Make": ("", None, 0x010F, None),
    "tiff:Model": ("", None, 0x0110, None),
    "photoshop:Urgency": ("", 10, None, None),
    "photoshop:Category": ("", 15, None, None),
    "photoshop:SupplementalCategories": ("Bag", 20, None, None),
    "photoshop:Instructions": ("", 40, None, None),
    "photoshop:AuthorsPosition": ("", 85, None, None),
    "photoshop:City": ("", 90, None, None),
    "Iptc4xmpCore:Location": ("", 92, None, None),
    "photoshop:State": ("", 95, None, None),
    "Iptc4xmpCore:CountryCode": ("", 100, None, None),
    "photoshop:Country": ("", 101, None, None),
    "photoshop:TransmissionReference": ("", 103, None, None),
    "photoshop:Headline": ("", 105, None, None),
    "photoshop:Credit": ("", 110, None, None),
    "photoshop:Source": ("", 115, None, None),
    "photoshop:CaptionWriter": ("", 122, None, None),
}
# digiKam reads these from the photo even if its sidecar lacks them.
_NEVER_HIDDEN = ("xmp:CreatorTool", "tiff:Make", "tiff:Model")
# EXIF tags for the time, its fraction of a second, and its offset from UTC. See `xmp_dates`.
_TIME_PROPERTIES = {
    "exif:DateTimeOriginal": (0x9003, 0x9291, 0x9011),
    "exif:DateTimeDigitized": (0x9004, 0x9292, 0x9012),
    "xmp:ModifyDate": (0x0132, 0x9290, None),
    "xmp:CreateDate": (0x9004, 0x9292, None),
}
_RATIONAL_PROPERTIES = {"exif:ExposureTime": 0x829A, "exif:FNumber": 0x829D, "exif:FocalLength": 0x920A}
_GOOGLE_CAMERA = "{http://ns.google.com/photos/"
_DEVELOP_SETTINGS = f"{{{xmp.NAMESPACES['crs']}}}"
_HAS_EXTENDED_XMP = "{http://ns.adobe.com/xmp/note/}HasExtendedXMP"  # Refers to segments of one JPEG file.
_MAX_JPEG_SEGMENT_BYTES = 2**16  # Exiv2, and so digiKam, cannot write more XMP than this back into a JPEG.
_GPS_LATITUDE = 2
_RATING = 0x4746
_IPTC_DATE, _IPTC_TIME = 55, 60


class _FileMetadata(NamedTuple):
    """The metadata blocks of one file, or of a JPEG and its raw files merged."""

    exif: Mapping[int, Any]
    gps: Mapping[int, Any]
    iptc: Mapping[int, list[bytes]]  # Record 2, by field number.
    xmp_properties: Callable[[], dict[str, XmpProperty]]
    orientation: int | None  # None if no single value is known to be right.
    error: str = ""  # Why some of the metadata cannot be copied.


@dataclass(frozen=True)
class PhotoMetadata:
    tags: Tags  # The user's embedded keywords.
    hierarchy_properties: tuple[
        str, ...
    ]  # Names of the embedded XMP properties that hold a keyword hierarchy.
    has_xmp: bool
    blocks: _FileMetadata
    encoding: str | None  # Of text that is not UTF-8.

    @cached_property
    def properties(self) -> dict[str, XmpProperty]:
        """The XMP properties for a sidecar, by qualified name."""
        exif, gps, iptc, get_xmp_properties, orientation, _ = self.blocks
        texts = [
            (name, _TEXT_PROPERTIES[name][0], values) for name, values in self._texts.items() if any(values)
        ]
        converted = {
            xmp.qualify_name(name): make_text_property(name, container_type, list(filter(None, values)))
            for name, container_type, values in (*texts, *_convert_numeric_fields(exif, gps, iptc))
        }
        return normalize_dates(
            converted | _select_xmp_properties(get_xmp_properties(), orientation), converted
        )

    @property
    def copy_error(self) -> str:
        """Why a sidecar with `properties` would hide some of the metadata; empty if it would not."""
        undecoded_names = [
            name
            for name, values in self._texts.items()
            if not (all(values) or name in _NEVER_HIDDEN)
            and xmp.qualify_name(name) not in self.blocks.xmp_properties()
        ]
        if undecoded_names and not self.blocks.error:
            return f"{', '.join(undecoded_names)}, whose text encoding is unknown; name it with --encoding"
        return self.blocks.error

    @cached_property
    def _texts(self) -> dict[str, list[str]]:
        return _decode_texts(self.blocks.exif, self.blocks.iptc, self.encoding)


def read_photo_metadata(photo: Photo) -> PhotoMetadata:
    """Read the embedded metadata. Raise `PhotoError` if the file is unreadable or its pixels have changed."""
    file_keywords = photo.file_keywords
    encoding = file_keywords.encoding if file_keywords else None
    with open_photo(photo.path) as (image, stream):
        # Decoding a TIFF for its digest removes the orientation tag.
        tiff_orientation = read_orientation(image) if image.format == "TIFF" else None
        # Computing the digest also loads the metadata that a PNG stores after its pixel data.
        is_unchanged = (
            file_keywords
            and image.format != "PNG"
            and not has_changed_since(str(photo.path), file_keywords.read_at)
        )
        if not is_unchanged and compute_digest(image, stream) != photo.digest:
            raise PhotoError("no longer as it was when it was opened; try again")
        rdf = parse_xmp_packets(read_xmp_packets(image, stream))
        tags = add_legacy_keywords(*collect_embedded_tags(rdf, image), encoding)
        blocks = _read_blocks(image, rdf, photo.path, tiff_orientation)
    hierarchy_properties = (
        ()
        if rdf is None
        else tuple(
            name
            for name in (*xmp.TREE_SEPARATORS, xmp.CATEGORIES_PROPERTY)
            if xmp.get_property_values(rdf, name)
        )
    )
    # The locale's code page may be only a guess from other photos' keywords.
    return PhotoMetadata(
        tags,
        hierarchy_properties,
        rdf is not None,
        blocks,
        None if encoding == LOCALE_CODE_PAGE else encoding,
    )


def merge_raw_metadata(metadata: PhotoMetadata, raw_paths: Sequence[Path]) -> PhotoMetadata:
    """Return the metadata for the sidecar of the raw files that are paired with a JPEG.

    A raw file's EXIF takes precedence. So do the JPEG's IPTC and XMP, which people edit, except for the
    develop settings, which would be applied twice.
    """
    exif, gps, iptc, get_xmp_properties, orientation, error = metadata.blocks
    properties = {
        tag: value for tag, value in get_xmp_properties().items() if not tag.startswith(_DEVELOP_SETTINGS)
    }
    for path in raw_paths:
        raw, raw_tags = _read_paired_raw(path, metadata.encoding)
        exif = {**exif, **{tag: value for tag, value in raw.exif.items() if not _is_blank(tag, value)}}
        gps, iptc = raw.gps if _GPS_LATITUDE in raw.gps else gps, {**raw.iptc, **iptc}
        properties = raw.xmp_properties() | properties
        orientation = (
            orientation if orientation == raw.orientation else None
        )  # If they differ, each file keeps its own.
        error = error or raw.error
        if collect_normal_forms(raw_tags.get_keyword_paths()) - collect_normal_forms(
            metadata.tags.get_keyword_paths()
        ):
            error = error or f"the keywords that only {path.name} holds"
    return replace(metadata, blocks=_FileMetadata(exif, gps, iptc, lambda: properties, orientation, error))


def _read_paired_raw(path: Path, encoding: str | None) -> tuple[_FileMetadata, Tags]:
    """Read only the container, since the JPEG supplies the pixels and LibRaw need not know the camera."""
    raw, image = RawMetadata(), Image.Image()
    with suppress(OSError), path.open("rb") as stream:
        raw = read_raw_metadata(stream)
    image.info = {RAW_METADATA_KEY: raw, **raw.image_info}
    rdf = parse_xmp_packets(read_xmp_packets(image, io.BytesIO()))
    return _read_blocks(image, rdf, path), add_legacy_keywords(*collect_embedded_tags(rdf, image), encoding)


def _read_blocks(
    image: Image.Image, rdf: etree._Element | None, path: Path, known_orientation: int | None = None
) -> _FileMetadata:
    iptc = {field: values for (record, field), values in read_iptc_fields(image).items() if record == 2}

    def get_xmp_properties() -> dict[str, XmpProperty]:
        return {} if rdf is None else read_properties(rdf)

    if raw := image.info.get(RAW_METADATA_KEY):  # The image's orientation may be that of an embedded preview.
        orientation = raw.exif.get(_ORIENTATION)
        error = "" if raw.is_complete else f"the metadata of {path.name}, which cannot be read"
        return _FileMetadata(
            raw.exif,
            raw.gps,
            iptc,
            get_xmp_properties,
            orientation if orientation in range(1, 9) else None,
            error,
        )
    # The HEIF decoder rotates the pixels and resets the tag, so the file's own value is unknown.
    orientation = None if image.format == "HEIF" else known_orientation or read_orientation(image)
    return _FileMetadata(*_read_exif_tags(image), iptc, get_xmp_properties, orientation)


def _is_blank(tag: int, value: Any) -> bool:
    """Return True for a text tag that the camera reserved and left empty."""
    is_text = isinstance(value, str) or tag == _USER_COMMENT
    return is_text and not _extract_exif_text(tag, value)


def _select_xmp_properties(
    properties: Mapping[str, XmpProperty], orientation: int | None
) -> dict[str, XmpProperty]:
    """Select the embedded XMP properties to copy, and correct their orientation and edit history."""
    copied_properties = {
        tag: xmp_property
        for tag, xmp_property in properties.items()
        if tag != _HAS_EXTENDED_XMP and not _is_oversized(tag, xmp_property)
    }
    # A sidecar's orientation overrides EXIF's, and programs that rotate a photo often leave its XMP stale.
    # darktable would apply the edit history again to an image that was exported with it.
    for name, value in (("tiff:Orientation", orientation), ("darktable:history_end", 0)):
        if value is None:
            copied_properties.pop(xmp.qualify_name(name), None)
        elif xmp.qualify_name(name) in copied_properties:
            copied_properties[xmp.qualify_name(name)] = make_text_property(name, "", [str(value)])
    return copied_properties


def _is_oversized(tag: str, xmp_property: XmpProperty) -> bool:
    """Return True for a phone's depth map or second image, or a value too large for a sidecar."""
    size = len(
        xmp_property.value if isinstance(xmp_property.value, str) else etree.tostring(xmp_property.value)
    )
    return size > (_MAX_JPEG_SEGMENT_BYTES if tag.startswith(_GOOGLE_CAMERA) else xmp.MAX_SIDECAR_BYTES // 4)


def _read_exif_tags(image: Image.Image) -> tuple[dict[int, Any], Mapping[int, Any]]:
    """Read the main and EXIF IFDs, merged, and the GPS IFD, each by tag number."""
    tags: dict[int, Any] = {}
    gps: Mapping[int, Any] = {}
    with suppress(Exception):  # Keep the readable part of corrupt EXIF.
        if exif := Image.Image.getexif(image):
            tags |= exif
            tags |= exif.get_ifd(_EXIF_IFD)
            gps = exif.get_ifd(_GPS_IFD)
    return tags, gps


def _decode_texts(
    exif: Mapping[int, Any], iptc: Mapping[int, list[bytes]], encoding: str | None
) -> dict[str, list[str]]:
    """Return each text property's values. A value whose encoding is uncertain is an empty string."""
    if not (exif or iptc):
        return {}
    encoded_texts = {
        name: iptc.get(field)
        or _extract_exif_text(tag, exif.get(tag))
        or _extract_windows_text(exif.get(windows_tag))
        for name, (_, field, tag, windows_tag) in _TEXT_PROPERTIES.items()
    }
    if not encoding:
        encoded_texts = {
            name: list(map(_convert_copyright_sign, values)) for name, values in encoded_texts.items()
        }
    legacy_bytes = b"\n".join(
        value for values in encoded_texts.values() for value in values if not is_unicode(value)
    )
    if legacy_bytes and not encoding and decode_unambiguous_text(legacy_bytes, None):
        encoding = LOCALE_CODE_PAGE
    texts = {
        name: [
            decode_unambiguous_text(value, encoding).strip() if encoding or is_unicode(value) else ""
            for value in values
            if value.strip()
        ]
        for name, values in encoded_texts.items()
    }
    # EXIF and Windows keep a list of creators in one field.
    texts["dc:creator"] = [
        creator
        for text in texts["dc:creator"]
        for creator in [part.strip() for part in text.split(";") if part.strip()] or [text]
    ]
    return texts


def _convert_copyright_sign(value: bytes) -> bytes:
    """Convert to UTF-8 if the only non-ASCII byte is 0xA9, which is © in Windows and Mac code pages."""
    return value.decode("latin-1").encode() if value.replace(b"\xa9", b"").isascii() else value


def _extract_exif_text(tag: int, value: Any) -> list[bytes]:
    if isinstance(value, str):
        value = value.encode("latin-1", "replace")  # Reverses Pillow's decoding.
    if not isinstance(value, bytes):
        return []
    if tag == _USER_COMMENT:  # An 8-byte prefix names the encoding, but not the UTF-16 byte order.
        charset, value = value[:8], value[8:]
        if charset.startswith(b"UNICODE"):
            is_big_endian = value[::2].count(0) > value[1::2].count(0)
            value = value.decode("utf-16-be" if is_big_endian else "utf-16-le", "ignore").encode()
    # Copyright holds the photographer's notice and then the editor's.
    parts = [part.strip() for part in value.split(b"\0")[: 2 if tag == _COPYRIGHT else 1]]
    return list(filter(None, [b"\n".join(filter(None, parts))]))


def _extract_windows_text(value: Any) -> list[bytes]:
    return [decode_windows_text(value).encode()] if isinstance(value, bytes | tuple) else []


def _convert_numeric_fields(
    exif: Mapping[int, Any], gps: Mapping[int, Any], iptc: Mapping[int, list[bytes]]
) -> Iterator[tuple[str, str, Sequence[str]]]:
    """Yield (name, container type, values) for dates, exposure, rating and GPS, skipping malformed ones."""
    formatters: dict[str, Callable[[], str]] = {}
    if iptc:
        formatters["photoshop:DateCreated"] = partial(_format_iptc_time, iptc, exif)
    if exif:
        formatters |= {
            name: partial(_format_exif_time, exif, *tags) for name, tags in _TIME_PROPERTIES.items()
        }
        formatters |= {
            name: partial(_format_rational, exif.get(tag)) for name, tag in _RATIONAL_PROPERTIES.items()
        }
        formatters["xmp:Rating"] = lambda: f"{exif[_RATING]:d}"
    if gps:
        formatters["exif:GPSLatitude"] = lambda: _format_gps_coordinate(gps[_GPS_LATITUDE], gps[1])
        formatters["exif:GPSLongitude"] = lambda: _format_gps_coordinate(gps[4], gps[3])
        formatters["exif:GPSAltitude"] = lambda: _format_rational(gps[6])
        formatters["exif:GPSAltitudeRef"] = lambda: str(int(gps[5] in (1, b"\x01")))
    for name, formatter in formatters.items():
        with suppress(KeyError, IndexError, ValueError, TypeError, AttributeError, ZeroDivisionError):
            yield name, "", [formatter()]
    if isinstance(iso_speed := exif.get(_ISO), int):
        yield "exif:ISOSpeedRatings", "Seq", [str(iso_speed)]


def _format_exif_time(exif: Mapping[int, Any], *tags: Any) -> str:
    """Format the EXIF tags for time, subseconds and UTC offset as ISO 8601."""
    date_time, fraction, offset = (str(exif.get(tag, "")).strip("\0 ") for tag in tags)
    timestamp = datetime.fromisoformat(date_time.replace(":", "-", 2)).isoformat()
    return timestamp + f".{fraction}" * fraction.isdecimal() + offset * offset[1:3].isdecimal()


def _format_iptc_time(iptc: Mapping[int, list[bytes]], exif: Mapping[int, Any]) -> str:
    """Format the IPTC creation time as ISO 8601. Raise `ValueError` if it contradicts EXIF's."""
    date = datetime.fromisoformat(iptc[_IPTC_DATE][0].decode()).date().isoformat()
    time_of_day = iptc.get(_IPTC_TIME, [b""])[0][:6].decode()
    timestamp = datetime.fromisoformat(f"{date}T{time_of_day}").isoformat() if time_of_day else date
    tags = _TIME_PROPERTIES["exif:DateTimeOriginal"]
    capture_time = _format_exif_time(exif, *tags[:2], None) if tags[0] in exif else timestamp
    if not capture_time.startswith(timestamp):
        raise ValueError(timestamp)
    return capture_time


def _format_rational(value: Any) -> str:
    return f"{value.numerator:d}/{value.denominator:d}"


def _format_gps_coordinate(parts: Sequence[Any], hemisphere: str) -> str:
    """Format (degrees, minutes, seconds) as an XMP GPS coordinate, "degrees,minutes" plus N, S, E or W."""
    degrees, minutes = divmod(60 * float(parts[0]) + float(parts[1]) + float(parts[2]) / 60, 60)
    if hemisphere[0] not in "NSEW":
        raise ValueError(hemisphere)
    return f"{int(degrees)},{minutes:.8f}{hemisphere[0]}"
