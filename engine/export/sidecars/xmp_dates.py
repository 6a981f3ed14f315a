"""Normalizing the XMP dates that digiKam copies from a sidecar over the photo's EXIF times.

Exiv2, which digiKam uses, converts such a date to the computer's time zone if it has a UTC offset or no time
of day. A complete local time without an offset is the only form that it leaves unchanged.
"""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta

from engine.export.sidecars.xmp_properties import XmpProperty
from engine.io import xmp

# Each copied date, and the property that Exiv2 does not copy and that can therefore keep its UTC offset.
_OFFSET_PROPERTIES = {
    "photoshop:DateCreated": "exif:DateTimeOriginal",
    "xmp:CreateDate": "exif:DateTimeDigitized",
    "xmp:ModifyDate": None,
}
_DATE_PATTERN = re.compile(r"(\d{4}(?:-\d\d){0,2}(?:T[\d:.]+)?)(Z|[+-]\d\d:?\d\d)?")
_MAX_ZONE_DIFFERENCE, _ZONE_STEP = timedelta(hours=26), timedelta(minutes=15)


def normalize_dates(
    properties: Mapping[str, XmpProperty], exif_properties: Mapping[str, XmpProperty]
) -> dict[str, XmpProperty]:
    """Return `properties` with the copied dates as local times, equal to EXIF's where they are the same time.

    Args:
        properties: All of the sidecar's properties, by qualified name.
        exif_properties: Those converted from EXIF, before the photo's XMP replaced any.
    """
    normalized_properties = dict(properties)
    for name, offset_name in _OFFSET_PROPERTIES.items():
        local_time, offset = _parse_date(properties, name)
        if not local_time:
            continue
        exif_time, _ = _parse_date(exif_properties, offset_name or name)
        value = local_time
        if exif_time.startswith(local_time) or (offset and _is_zone_shift(local_time, exif_time)):
            value = exif_time
        elif len(local_time) == len("YYYY-MM-DD"):
            value += "T00:00:00"
        normalized_properties[xmp.qualify_name(name)] = XmpProperty(name, value)
        if offset and offset_name and value.startswith(local_time):
            other_time, other_offset = _parse_date(properties, offset_name)
            if not other_offset and other_time[:19] in ("", value[:19]):
                normalized_properties[xmp.qualify_name(offset_name)] = XmpProperty(
                    offset_name, value + offset
                )
    return normalized_properties


def _parse_date(properties: Mapping[str, XmpProperty], name: str) -> tuple[str, str]:
    """Return the property's local time and UTC offset; each is empty if missing or malformed."""
    value = properties.get(xmp.qualify_name(name), XmpProperty(name, "")).value
    match = _DATE_PATTERN.fullmatch((value if isinstance(value, str) else value.text or "").strip())
    return (match[1], match[2] or "") if match else ("", "")


def _is_zone_shift(first_time: str, second_time: str) -> bool:
    """Return True if two different local times can be the same instant in two time zones."""
    try:
        difference = abs(datetime.fromisoformat(first_time[:19]) - datetime.fromisoformat(second_time[:19]))
    except ValueError:
        return False
    return timedelta() < difference <= _MAX_ZONE_DIFFERENCE and not difference % _ZONE_STEP
