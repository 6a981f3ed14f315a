"""Detecting the encoding of text from users, spreadsheets and photo managers, and decoding it."""

import codecs
import io
import locale
import os
import sys
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from engine.types.read_options import AmbiguousError, OptionChoice
from engine.utils.errors import RegionlensError

MAX_BYTES = 2**30
CODE_PAGES = {
    "cp1252": "Western",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
    "cp1258": "Vietnamese",
    "cp874": "Thai",
    "cp932": "Japanese",
    "cp949": "Korean",
    "gb18030": "Simplified Chinese",
    "big5hkscs": "Traditional Chinese",
}
_UNICODE_ENCODINGS = (
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
)
_PREVIEW_LENGTH = 40
_LANGUAGES_BY_CODE_PAGE = {
    "cp1250": "bs cs hr hu pl ro sk sl sq",
    "cp1251": "be bg kk ky mk mn ru sr uk",
    "cp1253": "el",
    "cp1254": "az tr",
    "cp1255": "he",
    "cp1256": "ar fa ur",
    "cp1257": "et lt lv",
    "cp1258": "vi",
    "cp874": "th",
    "cp932": "ja",
    "cp949": "ko",
    "big5hkscs": "zh_HK zh_MO zh_TW",
    "gb18030": "zh",
}
# Not "|", which is also a trail byte in East Asian encodings.
_DELIMITERS_TO_SPACES = bytes.maketrans(b',;"<>/', b"      ")
_MAX_SAMPLE_WORDS = 5_000
# Priors, because a few words are weak evidence. Western text often scores slightly higher as
# Turkish or Baltic, and Turkish or Baltic text as Icelandic.
_WESTERN_WEIGHT, _ICELANDIC_WEIGHT = 1.6, 0.5


def get_code_page(locale_name: str) -> str:
    """Return the code page of Excel's plain "CSV" format in a locale such as pl_PL.UTF-8."""
    names = {locale_name[:5], locale_name.partition("_")[0]}
    return next(
        (
            code_page
            for code_page, languages in _LANGUAGES_BY_CODE_PAGE.items()
            if names & set(languages.split())
        ),
        "cp1252",
    )


LOCALE_CODE_PAGE = (
    locale.getencoding()
    if sys.platform == "win32"
    else get_code_page(os.environ.get("LC_ALL") or os.environ.get("LANG", ""))
)


class DecodedText(NamedTuple):
    text: str
    encoding: str
    is_ambiguous: (
        bool  # Detection is unreliable on keywords, so True for a code page other than the locale's.
    )


def decode_bytes(data: bytes, encoding: str | None = None) -> DecodedText:
    """Decode `data` as Unicode, or else in `encoding`, or else as detected. Raise `UnicodeError` if none."""
    detected = _detect_encoding(data)
    # Detected Unicode overrides `encoding`, so that a table since saved as UTF-8 is not misdecoded.
    if not (selected := detected if detected in _UNICODE_ENCODINGS or not encoding else encoding):
        raise UnicodeError("not text")
    text = data.decode(selected).removeprefix("\ufeff")
    is_certain = (
        bool(encoding) or selected in _UNICODE_ENCODINGS or text == data.decode(LOCALE_CODE_PAGE, "replace")
    )
    return DecodedText(
        text,
        LOCALE_CODE_PAGE if is_certain and not encoding and selected in CODE_PAGES else selected,
        not is_certain,
    )


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            size = "1 GB" if limit == MAX_BYTES else f"{limit // 2**20} MB"
            raise RegionlensError(f"{path} is larger than the limit of {size}. Split it into smaller files.")
        if not path.is_file():  # Reading a pipe could block indefinitely.
            raise RegionlensError(f"Cannot read {path}: it is not an ordinary file.")
        return path.read_bytes()
    except OSError as error:
        raise RegionlensError(f"Cannot read {path}: {error.strerror}.") from error


def decode_file_text(data: bytes, path: Path, encoding: str | None = None) -> DecodedText:
    """Decode `data`, the content of `path`. Raise `AmbiguousError` if the encoding is uncertain."""
    try:
        decoded = decode_bytes(data, encoding)
    except UnicodeError:
        raise RegionlensError(
            f"{path} is not text in {encoding or 'a known encoding'}. "
            "Save it as CSV UTF-8, or name its encoding with --encoding."
        ) from None
    if decoded.is_ambiguous:
        raise make_encoding_error(data, decoded.encoding, str(path))
    if decoded.encoding == "cp1252" and not encoding:
        for line_number, line in enumerate(io.BytesIO(data), 1):
            if not line.isascii() and is_unicode(line):
                raise RegionlensError(
                    f"{path} mixes encodings: line {line_number} is in UTF-8, but others are not. "
                    "Correct it and save it as UTF-8, or name one encoding with --encoding."
                )
    return decoded


def make_encoding_error(data: bytes, detected: str, source_name: str) -> AmbiguousError:
    """Make the error that asks for an encoding, with one line of `data` decoded in each candidate."""
    line = next(
        line
        for line in data.splitlines()
        if line.decode(detected, "replace") != line.decode(LOCALE_CODE_PAGE, "replace")
    )
    choices = []
    for name in dict.fromkeys((detected, LOCALE_CODE_PAGE, *CODE_PAGES)):
        text = line.decode(name, "replace")
        if "\ufffd" not in text or name == LOCALE_CODE_PAGE:
            first_non_ascii = next(
                (index for index, character in enumerate(text) if not character.isascii()), 0
            )
            start = max(text.rfind(delimiter, 0, first_non_ascii) for delimiter in ',;\t"') + 1
            start = max(start, first_non_ascii - _PREVIEW_LENGTH // 2)
            choices.append(
                OptionChoice(
                    "encoding", name, f"{text[start:][:_PREVIEW_LENGTH]} ({CODE_PAGES.get(name, name)})"
                )
            )
    question = f"{source_name} does not say which encoding it is in."
    return AmbiguousError(question, choices, likely=2)


def is_unicode(data: bytes) -> bool:
    """Check whether `data` is valid UTF-8, which many programs write without declaring it."""
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeError:
        return False


def _detect_encoding(data: bytes) -> str | None:
    is_wide_encoding = b"\0" in data or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not is_wide_encoding and is_unicode(data):
        return "utf-8"  # Loading the detector takes a tenth of a second.
    import chardet

    # Sample only non-ASCII words: file names and headers would outweigh them.
    lines = (line.translate(_DELIMITERS_TO_SPACES).replace(b"|", b"| ") for line in io.BytesIO(data))
    words = (word for line in lines for word in line.split() if not word.isascii())
    sample = list(islice(words, _MAX_SAMPLE_WORDS))
    # Likewise `Mühle`, which decodes identically in cp1250 and cp1252, would outweigh `żółw`.
    distinctive_words = [
        word for word in sample if word.decode("cp1250", "replace") != word.decode("cp1252", "replace")
    ]
    sample_bytes = data if is_wide_encoding else b" ".join(distinctive_words or sample)
    candidates = chardet.detect_all(
        sample_bytes,
        ignore_threshold=True,
        include_encodings=(*_UNICODE_ENCODINGS, *CODE_PAGES),
        compat_names=False,
        no_match_encoding=None,
    )

    def compute_posterior(candidate: "chardet.DetectionDict") -> float:
        is_western = sample_bytes.decode(candidate["encoding"] or "ascii", "replace") == sample_bytes.decode(
            "cp1252", "replace"
        )
        weight = _ICELANDIC_WEIGHT if candidate["language"] == "is" else _WESTERN_WEIGHT if is_western else 1
        return weight * candidate["confidence"]

    return max(candidates, key=compute_posterior)["encoding"]
