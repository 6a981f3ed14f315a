"""Font fallback, text measurement, truncation and wrapping. Widths and font sizes are in points."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache

from matplotlib.font_manager import FontProperties, fontManager, get_font
from matplotlib.textpath import text_to_path

from engine.utils.warning_filters import suppress_warning

FONT_FAMILY = "DejaVu Sans"  # Comes with matplotlib, so a figure is the same on every machine.

# Control characters and lone surrogates, which no font draws and XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_MAX_LINE_LENGTH = 400

_MISSING_GLYPH_FILTER = ("ignore", re.compile(r"Glyph \d+ .* missing from"), UserWarning, None, 0)


@contextmanager
def suppress_glyph_warnings() -> Iterator[None]:
    """Suppress matplotlib's repeated missing-glyph warnings; `Page.finish_figure` logs one instead."""
    with suppress_warning(_MISSING_GLYPH_FILTER):
        yield


def replace_unprintable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def select_font(text: str, font_size: float, bold: bool = False) -> FontProperties:
    """Select the default font, followed by installed fallbacks for any glyphs that it lacks."""
    fallbacks = (_find_font_family(character) for character in text if not character.isascii())
    families = dict.fromkeys([FONT_FAMILY, *filter(None, fallbacks)])
    # Fallback fonts seldom have a bold face. The generic name is for SVG viewers without these fonts.
    weight = "bold" if bold and len(families) == 1 else "normal"
    return FontProperties(family=[*families, "sans-serif"], size=font_size, weight=weight)


def find_missing_glyphs(text: str) -> set[str]:
    """Return the characters of `text` for which no installed font has a glyph."""
    return {character for character in text if not character.isascii() and not _find_font_family(character)}


def measure_text_width(text: str, font_size: float, bold: bool = False) -> float:
    return font_size * _measure_width_in_ems(replace_unprintable(text), bold)


def truncate_text(text: str, width: float, font_size: float, bold: bool = False) -> str:
    """Truncate `text` with an ellipsis if it is wider than `width`."""
    text = text[:_MAX_LINE_LENGTH]
    if measure_text_width(text, font_size, bold) <= width:
        return text
    overflow_length = bisect_left(
        range(len(text)),
        True,
        key=lambda length: measure_text_width(text[:length] + "…", font_size, bold) > width,
    )
    return text[: max(overflow_length - 1, 0)] + "…"


def wrap_text(
    parts: list[str], separator: str, width: float, font_size: float, bold: bool = False
) -> list[str]:
    """Wrap `parts` greedily to `width`. A part is split at its spaces only if it exceeds a whole line."""
    lines: list[str] = []
    for part in parts:
        if lines and measure_text_width(lines[-1] + separator + part, font_size, bold) <= width:
            lines[-1] += separator + part
        elif " " in part and measure_text_width(part, font_size, bold) > width:
            lines += wrap_text(part.split(" "), " ", width, font_size, bold)
        else:
            lines.append(truncate_text(part, width, font_size, bold))
    return lines


@lru_cache(4096)
@suppress_glyph_warnings()
def _measure_width_in_ems(text: str, bold: bool) -> float:
    return (
        text_to_path.get_text_width_height_descent(text, select_font(text, 100, bold), ismath=False)[0] / 100
    )


@cache
def _find_font_family(character: str) -> str | None:
    for family in _list_font_families():
        if get_font(fontManager.findfont(FontProperties(family=[family]))).get_char_index(ord(character)):
            return family
    return None


@cache
def _list_font_families() -> list[str]:
    """List font families by preference: TrueType embeds best in PDF, and sans-serif matches the default."""
    regular_fonts = [
        font
        for font in fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and not font.name.startswith("Last Resort")
    ]
    regular_fonts.sort(
        key=lambda font: (not font.fname.lower().endswith(".ttf"), "Sans" not in font.name, font.name)
    )
    return list(dict.fromkeys([FONT_FAMILY, *(font.name for font in regular_fonts)]))
