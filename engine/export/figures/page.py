"""A figure canvas of fixed width and growing height. Coordinates are points from the top left corner."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from engine.export.figures.fonts import (
    FONT_FAMILY,
    find_missing_glyphs,
    replace_unprintable,
    select_font,
    suppress_glyph_warnings,
    truncate_text,
    wrap_text,
)
from engine.export.figures.style import FigureStyle, check_pixel_count
from engine.io.images import load_image
from engine.types.dataset import Photo
from engine.utils.errors import PhotoError
from engine.utils.validation import check_type

TEXT_COLOR = "#1a1a1a"
MUTED_TEXT_COLOR = "#595959"
LINE_HEIGHT = 1.35  # In ems.

_RC_PARAMS = {
    "font.sans-serif": [FONT_FAMILY, "Verdana", "Arial"],
    "text.hinting": "none",  # Text is then as wide as measured, at any DPI.
    "image.composite_image": False,
    "hatch.linewidth": 0.4,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "regionlens",
}
_RC_PARAMS_LOCK = threading.RLock()


@contextmanager
def use_default_rc_params() -> Iterator[None]:
    """Lock matplotlib's global rcParams, replace the user's with fixed ones, and restore them on exit."""
    with _RC_PARAMS_LOCK, matplotlib.style.context(["default", _RC_PARAMS]), suppress_glyph_warnings():
        yield


class PageRect(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class Page:
    def __init__(self, style: FigureStyle) -> None:
        check_type("style", style, FigureStyle)
        self.style = style
        self.width = style.inches * 72
        self.em = style.font_size
        self.small_font_size = max(5.0, 0.8 * self.em)
        self.figure = Figure(dpi=style.dpi, facecolor="white")
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()
        self.axes.set_autoscale_on(False)

    def write_text(
        self, text: str, x: float, center_y: float, font_size: float, *, bold: bool = False, **options: Any
    ) -> None:
        """Write one line of literal text, with its capital letters centered vertically on `center_y`."""
        text = replace_unprintable(text)
        font = select_font(text, font_size, bold)
        options = {"color": TEXT_COLOR, "zorder": 5, **options}
        self.axes.text(x, center_y + 0.33 * font_size, text, fontproperties=font, parse_math=False, **options)

    def write_lines(
        self, lines: Sequence[str], x: float, top: float, font_size: float, **options: Any
    ) -> float:
        """Write `lines` downward from `top`, and return the bottom y."""
        for line_index, line in enumerate(lines):
            self.write_text(line, x, top + (line_index + 0.5) * LINE_HEIGHT * font_size, font_size, **options)
        return top + len(lines) * LINE_HEIGHT * font_size

    def write_name(self, photo: Photo, left: float, top: float, width: float) -> float:
        """Write the photo's name if `style.names` is set, and return the bottom y."""
        lines = [truncate_text(photo.name, width, self.small_font_size)] if self.style.names else []
        return self.write_lines(lines, left, top, self.small_font_size, color=MUTED_TEXT_COLOR)

    def draw_photo(self, photo: Photo, frames: Sequence[PageRect]) -> None:
        """Draw the photo in each of `frames`, which must have equal sizes."""
        check_pixel_count(self.style.inches, (frames[-1].top + frames[-1].height) / 72, self.style.dpi)
        width, height = (max(1, round(length / 72 * self.style.dpi)) for length in frames[0][2:])
        try:
            image = load_image(photo.path, max(width, height))
        except PhotoError as error:
            raise PhotoError(f"Cannot draw {photo.name}: {error}") from error
        pixels = np.asarray(image.resize((width, height), Image.Resampling.LANCZOS))
        for frame in frames:
            extent = (frame.left, frame.left + frame.width, frame.top + frame.height, frame.top)
            self.axes.imshow(pixels, extent=extent, aspect="auto", interpolation="hanning")

    def measure_footer(self, provenance: Sequence[str], legend: Sequence[str]) -> float:
        return 0.5 * self.em + len(self._wrap_footer(provenance, legend)) * LINE_HEIGHT * self.small_font_size

    def _wrap_footer(self, provenance: Sequence[str], legend: Sequence[str]) -> list[str]:
        return wrap_text(
            [*legend, *(provenance if self.style.footer else ())],
            "  ·  ",
            self.width - 1,
            self.small_font_size,
        )

    def finish_figure(self, bottom: float, provenance: Sequence[str], legend: Sequence[str] = ()) -> Figure:
        """Write the footer, with `legend` and the `provenance` phrases, and set the figure's final height."""
        if lines := self._wrap_footer(provenance, legend):
            bottom = self.write_lines(
                lines, 0, bottom + 0.5 * self.em, self.small_font_size, color=MUTED_TEXT_COLOR
            )
        check_pixel_count(self.style.inches, bottom / 72, self.style.dpi)
        if missing_glyphs := find_missing_glyphs("".join(text.get_text() for text in self.axes.texts)):
            logging.getLogger("regionlens").warning(
                "No font was found for %s, so PNG and PDF show boxes. Install one, such as Noto Sans for "
                "that script, and delete fontlist-*.json in %s.",
                " ".join(sorted(missing_glyphs)),
                matplotlib.get_cachedir(),
            )
        self.figure.set_size_inches(self.style.inches, bottom / 72)
        self.axes.set(xlim=(0, self.width), ylim=(bottom, 0))
        self.figure.set_label("; ".join(provenance))  # Saved as the file's description.
        return self.figure
