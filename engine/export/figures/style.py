"""Figure options and their limits. Does not import matplotlib, so `--help` and the launch stay fast."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from engine.utils.errors import RegionlensError

# Inches: one column of a two-column paper, the text of a one-column paper, and both columns.
WIDTHS = {"column": 3.25, "text": 5.5, "page": 6.875}
FORMATS = ("png", "svg", "pdf")
PAPER_MEASURES = ("words_recalled", "correct_words")  # Figures 2 and 3.
PANEL_NAMES = ("original", "levels", "fused", "truth", "errors")  # A number names a single level.
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    # Fits a 16:9 slide of 13.33 by 7.5 inches, or 1920 by 1080 pixels.
    "slide": {
        "width": 40 / 3,
        "max_height": 7.5,
        "dpi": 144,
        "font_size": 20.0,
        "footer": False,
        "panels": ("fused",),
    },
}

WIDTH_RANGE = (2.0, 48.0)
DPI_RANGE = (30, 1200)
FONT_SIZE_RANGE = (5.0, 48.0)
MAX_PHOTOS = 40
MAX_COMPARED_SPACES = 4
MAX_MEGAPIXELS = 80

_UNITS_PER_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # TeX's point, as \the\linewidth prints.
_MIN_WIDTH_IN_EMS = 18


@dataclass(frozen=True)
class FigureStyle:
    """A figure's appearance. Each field is an option of `regionlens figure`; see docs/figures.md."""

    width: str | float = "page"  # A key of WIDTHS, inches, or a length such as "84mm".
    dpi: int = 300  # Of a PNG, and of the photos inside an SVG or a PDF.
    font_size: float = 8.0  # Points.
    footer: bool = True  # Print the method and threshold. The metadata holds them either way.
    names: bool = False  # Print each photo's name.
    # For `regions`:
    opacity: float = 0.4
    outlines_only: bool = False
    original: bool = False  # Add a panel with the photo alone.
    fused: bool = False  # Add a panel with all levels fused.
    truth: bool = False  # Add a panel with the ground truth.
    errors: bool = False  # Add a panel with the pixels that the fused map gets wrong.
    # For `curves`:
    measures: tuple[str, ...] = PAPER_MEASURES
    # For `regions` and `comparison`:
    panels: tuple[str | int, ...] = ()  # Of PANEL_NAMES and levels, in order, instead of the figure's own.
    legend: bool = False  # List the words' colors below the panels, instead of labels on them.
    hatch_background: bool = False  # Hatch what has no word in the fused map and the ground truth too.
    max_height: float | None = None  # Inches. The panels shrink to fit.

    @classmethod
    def from_preset(cls, name: str, **options: Any) -> "FigureStyle":
        """Create the style of "paper" or "slide", with `options` in place of the preset's values."""
        if name not in PRESETS:
            raise RegionlensError(f"Unknown preset {name!r}: use {' or '.join(PRESETS)}.")
        return cls(**PRESETS[name] | options)

    def __post_init__(self) -> None:
        object.__setattr__(self, "panels", _parse_panels(self.panels))
        if self.max_height is not None:
            _check_range("maximum height in inches", self.max_height, WIDTH_RANGE)
        _check_range("width in inches", self.inches, WIDTH_RANGE)
        _check_range("DPI", self.dpi, DPI_RANGE)
        _check_range("font size", self.font_size, FONT_SIZE_RANGE)
        _check_range("opacity", self.opacity, (0, 1))
        if self.inches * 72 < _MIN_WIDTH_IN_EMS * self.font_size:
            raise RegionlensError(
                f"{self.font_size:g}-point type is too large for a figure {self.inches:g} inches wide. "
                "Choose a smaller font size or a larger width."
            )

    def list_panels(self, default: str = "levels") -> tuple[str | int, ...]:
        """List `panels`, or else `default`, and the panels that the flags such as `original` add."""
        panels = self.panels or (default,)
        added = [name for name in ("fused", "truth", "errors") if getattr(self, name)]
        return tuple(
            dict.fromkeys([*["original"] * (self.original and "original" not in panels), *panels, *added])
        )

    @property
    def needs_ground_truth(self) -> bool:
        return not {"truth", "errors"}.isdisjoint(self.list_panels())

    @property
    def inches(self) -> float:
        text = str(self.width).strip().lower()
        number, unit = (text[:-2], text[-2:]) if text[-2:] in _UNITS_PER_INCH else (text, "in")
        try:
            return WIDTHS.get(text) or float(number.replace(",", ".")) / _UNITS_PER_INCH[unit]
        except ValueError:
            raise RegionlensError(
                f"Unknown width {self.width!r}: use {', '.join(WIDTHS)}, or a length such as 84mm or 5in."
            ) from None


def check_space_names(space_count: int, names: Sequence[str] | None) -> None:
    if space_count > MAX_COMPARED_SPACES:
        raise RegionlensError(f"One figure compares {MAX_COMPARED_SPACES} spaces at most, not {space_count}.")
    if names and (
        len(set(names)) != space_count or len(names) != space_count or not all(map(str.strip, names))
    ):
        raise RegionlensError(f"Give {space_count} different names, one for each space; got {list(names)}.")


def _parse_panels(panels: object) -> tuple[str | int, ...]:
    """Convert a sequence of panels, or text such as "original,8,fused", to names and integer levels."""
    items = panels if isinstance(panels, list | tuple) else str(panels).replace(",", " ").split()
    names = [str(item).lower() for item in items]
    for name in names:
        if name not in PANEL_NAMES and not name.isdecimal():
            raise RegionlensError(
                f"Unknown panel {name!r}: use {', '.join(PANEL_NAMES)}, or a level such as 8."
            )
    return tuple(int(name) if name.isdecimal() else name for name in names)


def check_photo_count(photo_count: int) -> None:
    if not photo_count:
        raise RegionlensError("There is no photo to draw. Choose at least one.")
    if photo_count > MAX_PHOTOS:
        raise RegionlensError(
            f"One figure holds {MAX_PHOTOS} photos at most, not {photo_count:,}. "
            "Choose fewer, or export a batch with one figure for each photo."
        )


def check_pixel_count(width: float, height: float, dpi: float) -> None:
    """Raise if a figure of `width` by `height` inches at `dpi` exceeds `MAX_MEGAPIXELS`."""
    _check_range("DPI", dpi, DPI_RANGE)
    if width * height * dpi**2 > MAX_MEGAPIXELS * 1e6:
        raise RegionlensError(
            f"At {dpi:g} DPI this figure would exceed the limit of {MAX_MEGAPIXELS} megapixels. "
            "Choose a lower DPI, a smaller width or fewer photos."
        )


def _check_range(name: str, value: float, limits: tuple[float, float]) -> None:
    if not limits[0] <= value <= limits[1]:
        raise RegionlensError(f"The {name} must be between {limits[0]:g} and {limits[1]:g}, not {value:g}.")
