"""The keywords inside a photo file: XMP, IPTC and Windows' XPKeywords."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO

from PIL import Image, TiffTags

from engine.io import xmp
from engine.io.images import read_exif
from engine.io.tags import IPTC_MAX_KEYWORD_BYTES, Tags
from engine.io.text_encoding import CODE_PAGES, decode_bytes, is_unicode, make_encoding_error
from engine.types.vocabulary import normalize_word
from engine.utils.errors import PhotoError, RegionlensError

if TYPE_CHECKING:
    from lxml.etree import _Element

_XP_KEYWORDS = 0x9C9E
_TIFF_IPTC = 33723
_PHOTOSHOP_IPTC = 0x0404
_IPTC_KEYWORD = (2, 25)
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_KEYWORD_MARKERS = (b"ubject", b"TagsList", b"KeywordXMP", b"CatalogSets", b"acdsee")


def read_embedded_tags(image: Image.Image, stream: BinaryIO) -> tuple[Tags, list[str]]:
    """Read the user's tags from a photo file. Corrupt metadata gives no keywords and raises no error.

    Returns:
        The tags, and separately the IPTC keywords in a legacy code page, in hexadecimal: one photo has too
        few to detect the code page.
    """
    packets = read_xmp_packets(image, stream)
    has_keywords = any(marker in packet for packet in packets for marker in _KEYWORD_MARKERS)
    return collect_embedded_tags(parse_xmp_packets(packets) if has_keywords else None, image)


def collect_embedded_tags(rdf: "_Element | None", image: Image.Image) -> tuple[Tags, list[str]]:
    """Return the same as `read_embedded_tags`, for a photo whose XMP is already parsed."""
    tags = Tags() if rdf is None else xmp.read_tags(rdf)
    fields, windows_keywords = read_iptc_fields(image).get(_IPTC_KEYWORD, []), _read_windows_keywords(image)
    legacy_keywords: list[str] = []
    if fields or windows_keywords:
        known_words = [
            *tags.flat,
            *("/".join(keyword_path) for keyword_path in tags.tree),
            *tags.get_leaf_keywords(),
        ]
        encoded_copies = _encode_variants(known_words) if not all(map(bytes.isascii, fields)) else set()
        fields = [_trim_partial_character(field) for field in fields if field not in encoded_copies]
        legacy_keywords = [field.hex() for field in fields if not is_unicode(field)]
        iptc_keywords = _filter_new_words(
            (field.decode() for field in fields if is_unicode(field)), known_words
        )
        windows_keywords = [
            word for word in windows_keywords if not _is_copy(word, known_words + iptc_keywords)
        ]
        if len(windows_keywords) == 1:
            windows_keywords = windows_keywords[0].split(",")
        tags += Tags.from_lists(iptc_keywords + windows_keywords)
    return tags.filter_user_tags(), legacy_keywords


def detect_iptc_encoding(legacy_keywords: Mapping[str, Sequence[str]], encoding: str | None) -> str | None:
    """Detect the code page of a dataset's IPTC keywords, which are given in hexadecimal by photo path.

    Raises:
        AmbiguousError: `encoding` does not name the code page, and detection is uncertain.
    """
    if not legacy_keywords:
        return encoding
    paths_by_keyword = {
        bytes.fromhex(word): path for path, words in reversed(list(legacy_keywords.items())) for word in words
    }
    data = b"\n".join(sorted(paths_by_keyword))
    try:
        decoded = decode_bytes(
            data, None if encoding and codecs.lookup(encoding).name.startswith("utf") else encoding
        )
    except UnicodeError:
        if encoding:
            return encoding  # Keywords that it cannot decode are omitted.
        raise RegionlensError(
            f"The IPTC keywords of {min(legacy_keywords)} are in no known encoding. Name it with --encoding."
        ) from None
    if decoded.is_ambiguous:
        count_suffix = f" and {len(legacy_keywords) - 1:,} more" if len(legacy_keywords) > 1 else ""
        raise make_encoding_error(
            data, decoded.encoding, f"The IPTC text in {min(legacy_keywords)}{count_suffix}"
        )
    return decoded.encoding


def add_legacy_keywords(tags: Tags, legacy_keywords: Sequence[str], encoding: str | None) -> Tags:
    """Add to `tags` the legacy IPTC keywords that decode unambiguously."""
    if not legacy_keywords:
        return tags
    texts = filter(None, (decode_unambiguous_text(bytes.fromhex(word), encoding) for word in legacy_keywords))
    return (
        tags
        + Tags.from_lists(
            _filter_new_words(texts, [*tags.flat, *tags.get_leaf_keywords()])
        ).filter_user_tags()
    )


def decode_unambiguous_text(data: bytes, encoding: str | None) -> str:
    """Decode `data` as UTF-8, or else in `encoding`. Return "" if it is invalid or ambiguous."""
    with suppress(UnicodeError):
        decoded = decode_bytes(data, "utf-8" if is_unicode(data) else encoding)
        return "" if decoded.is_ambiguous else decoded.text
    return ""


def read_xmp_packets(image: Image.Image, stream: BinaryIO) -> list[bytes]:
    """Read the main XMP packet, then the Extended XMP that exceeds a JPEG's 64 KB segment."""
    packet = image.info.get("xmp") or _read_png_profile(image, "xmp")
    if image.format == "GIF":
        stream.seek(0)
        packet = stream.read().partition(b"XMP DataXMP")[2].partition(b"<?xpacket end")[0]
    packet = packet.encode() if isinstance(packet, str) else packet
    if not isinstance(packet, bytes):
        return []
    return [
        data[data.find(b"<") : data.rfind(b">") + 1]
        for data in (packet, _read_extended_xmp(image, packet))
        if data
    ]


def _read_extended_xmp(image: Image.Image, packet: bytes) -> bytes:
    """Join the Extended XMP chunks whose GUID is in `packet`; the others are stale.

    Each chunk starts with the GUID (32 bytes), the total length (4) and its offset (4).
    """
    segments = (data for _, data in getattr(image, "applist", ()) if data.startswith(_EXTENDED_XMP))
    chunks = (data[len(_EXTENDED_XMP) :] for data in segments)
    return b"".join(chunk[40:] for chunk in sorted(set(chunks)) if chunk[:32] in packet)


def parse_xmp_packets(packets: Sequence[bytes]) -> "_Element | None":
    """Parse and merge `packets` into one rdf:RDF element, skipping invalid ones."""
    rdf = None
    for packet in packets:
        with suppress(PhotoError):
            if rdf is None:
                rdf = xmp.parse_rdf(packet)
            else:
                rdf.extend(xmp.get_descriptions(xmp.parse_rdf(packet)))
    return rdf


def read_iptc_fields(image: Image.Image) -> dict[tuple[int, int], list[bytes]]:
    """Read the IPTC-IIM values by (record number, field number)."""
    # Pillow's IPTC reader skips PNG, and rejects a whole block for one invalid field or for padding.
    data = image.info.get("photoshop", {}).get(_PHOTOSHOP_IPTC) or _read_png_profile(image, "iptc")
    if not data and (tags := getattr(image, "tag_v2", None)):
        tags.tagtype[_TIFF_IPTC] = TiffTags.UNDEFINED  # Writers declare these bytes as integers.
        data = tags.get(_TIFF_IPTC, b"")
    offset = max(0, data.find(b"\x1c", data.find(b"8BIM\x04\x04") + 12) if data.startswith(b"8BIM") else 0)
    fields: dict[tuple[int, int], list[bytes]] = {}
    while data.startswith(b"\x1c", offset) and offset + 5 <= len(data):
        end = offset + 5 + int.from_bytes(data[offset + 3 : offset + 5])
        fields.setdefault((data[offset + 1], data[offset + 2]), []).append(
            data[offset + 5 : end].rstrip(b"\0")
        )
        offset = end
    return fields


def decode_windows_text(value: object) -> str:
    with suppress(TypeError, ValueError):
        return bytes(value).decode("utf-16-le", "ignore").rstrip("\0")  # type: ignore[call-overload]
    return ""


def _read_png_profile(image: Image.Image, profile_type: str) -> bytes:
    """Read a raw profile as ImageMagick and Exiv2 write it: three header lines, then hexadecimal."""
    if text := image.info.get(f"Raw profile type {profile_type}"):
        with suppress(ValueError):
            return bytes.fromhex("".join(text.split("\n")[3:]))
    return b""


def _read_windows_keywords(image: Image.Image) -> list[str]:
    value = read_exif(image).get(_XP_KEYWORDS)
    return (
        list(filter(None, decode_windows_text(value).split(";"))) if isinstance(value, bytes | tuple) else []
    )


def _trim_partial_character(field: bytes) -> bytes:
    """Remove the partial UTF-8 character left by truncation at IPTC's length limit."""
    return (
        field[: codecs.utf_8_decode(field, "ignore", False)[1]]
        if len(field) == IPTC_MAX_KEYWORD_BYTES
        else field
    )


def _encode_variants(words: Iterable[str]) -> set[bytes]:
    """Encode the non-ASCII `words` in every encoding that IPTC writers use, whole and truncated."""
    return {
        word.encode(encoding, "replace")[:length]
        for word in words
        if not word.isascii()
        for encoding in ("utf-8", "mac-roman", *CODE_PAGES)
        for length in (None, IPTC_MAX_KEYWORD_BYTES)
    }


def _filter_new_words(fields: Iterable[str], known_words: list[str]) -> list[str]:
    """Split `fields` at semicolons, which some programs use for lists, and drop copies of known words."""
    parts = (part for field in fields if not _is_copy(field, known_words) for part in field.split(";"))
    return [part for part in parts if not _is_copy(part, known_words)]


def _is_copy(word: str, originals: list[str]) -> bool:
    """Check whether `word` is one of `originals`: identical, truncated, misdecoded or joined to others."""
    keys = {normalize_word(original) for original in originals}
    if normalize_word(word) in keys or keys.issuperset(
        map(normalize_word, word.replace(",", ";").split(";"))
    ):
        return True
    is_truncated = len(word.encode()) > IPTC_MAX_KEYWORD_BYTES - 4
    return any(
        (is_truncated and original.startswith(word))
        or _replace_non_ascii(original) == _replace_non_ascii(word)
        for original in originals
        if is_truncated or (not original.isascii() and _has_mojibake_characters(word))
    )


def _has_mojibake_characters(word: str) -> bool:
    return "?" in word or "\ufffd" in word or any("\x80" <= character <= "\xff" for character in word)


def _replace_non_ascii(word: str) -> str:
    return word.encode("ascii", "replace").decode()
