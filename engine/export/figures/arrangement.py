"""The arrangement of panels in lines and columns. Lengths are points, unless a constant says ems."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from engine.export.figures.fonts import truncate_text
from engine.export.figures.page import LINE_HEIGHT, Page, PageRect
from engine.types.dataset import Photo
from engine.utils.errors import RegionlensError

# Lengths in ems.
_GAP = 0.4
_MIN_PANEL_WIDTH, _MIN_PANEL_HEIGHT = 9.0, 5.0  # Panels that would be smaller wrap onto more lines.
_AREA_PER_LABEL = 5.5
_MIN_PHOTO_HEIGHT = 3.5  # An extremely narrow photo is stretched to this, to leave room for labels.


class Panel(NamedTuple):
    heading: str
    segments: np.ndarray | None = None  # Integers, shape (height, width); None for the photo alone.
    words: Mapping[int, str] = {}  # By segment value; unlabeled segments are absent.
    tints: Mapping[int, str | None] = {}  # A fill color, or None for no fill, instead of a word.
    note: str = ""  # Written in a corner.


class _Line(NamedTuple):
    cells: list[tuple[int, Panel]]  # Each panel with the index of its row.
    column_width: float
    headings: list[str]  # Empty if the line above has the same, or if each photo has one panel.
    has_names: bool  # The photos' names are written under this line.


def arrange_panels(
    page: Page, rows: Sequence[tuple[Photo, list[Panel]]], label_count: int, reserved_height: float
) -> tuple[list[list[PageRect]], float]:
    """Write the headings and names, and return the frames of each row's panels and the bottom y.

    Args:
        label_count: Panels wrap so that each has room for this many labels.
        reserved_height: The part of the style's `max_height` that is needed below the panels.
    """
    gap, min_height = _GAP * page.em, _MIN_PHOTO_HEIGHT * page.em
    lines = _break_lines(page, rows, label_count)
    max_height = _compute_max_height(page, lines, reserved_height)
    max_aspect = max(photo.width / photo.height for photo, _ in rows)
    # Next to landscape photos, full-width portrait photos would fill most of the page.
    max_height_ratio = 1.1 if max_aspect > 1 else 1.6
    frames: list[list[PageRect]] = [[] for _ in rows]
    top = 0.0
    for cells, full_width, headings, has_names in lines:
        # Panels that `max_height` has shrunk move together, to the middle of the page.
        column_width = min(full_width, max(max_height * max_aspect, _MIN_PANEL_WIDTH * page.em))
        margin = (full_width - column_width) * (page.width + gap) / (full_width + gap) / 2
        lefts = [margin + column_index * (column_width + gap) for column_index in range(len(cells))]
        for heading, left in zip(headings, lefts, strict=False):
            text = truncate_text(heading, column_width, page.em)
            page.write_lines([text], left + column_width / 2, top, page.em, ha="center")
        top += LINE_HEIGHT * page.em * bool(headings)
        name_frames: dict[int, PageRect] = {}
        for (row_index, _), left in zip(cells, lefts, strict=True):
            aspect = rows[row_index][0].width / rows[row_index][0].height
            height = max(min(column_width / aspect, column_width * max_height_ratio, max_height), min_height)
            width = min(max(height * aspect, 2 * min_height), column_width)
            frames[row_index].append(PageRect(left + (column_width - width) / 2, top, width, height))
            name_frames.setdefault(row_index, frames[row_index][-1])
        bottom = top + max(frame.height for frame in name_frames.values())
        for row_index, frame in name_frames.items() if has_names else ():
            width = frame.width if len(name_frames) > 1 else page.width - frame.left
            bottom = max(bottom, page.write_name(rows[row_index][0], frame.left, top + frame.height, width))
        top = bottom + gap
    return frames, top - gap


def _break_lines(page: Page, rows: Sequence[tuple[Photo, list[Panel]]], label_count: int) -> list[_Line]:
    """Start a line for each photo, or tile the photos if each has a single panel."""
    if all(len(panels) == 1 for _, panels in rows):
        cells = [(row_index, panels[0]) for row_index, (_, panels) in enumerate(rows)]
        max_column_count = len(rows) if len(rows) <= 3 else math.ceil(math.sqrt(len(rows)))
        aspect = max(photo.width / photo.height for photo, _ in rows)
        column_count, column_width = _compute_columns(page, max_column_count, aspect, label_count)
        return [
            _Line(cells[start : start + column_count], column_width, [], True)
            for start in range(0, len(cells), column_count)
        ]
    lines, previous_headings = [], None
    for row_index, (photo, panels) in enumerate(rows):
        column_count, column_width = _compute_columns(
            page, len(panels), photo.width / photo.height, label_count
        )
        for start in range(0, len(panels), column_count):
            cells = [(row_index, panel) for panel in panels[start : start + column_count]]
            headings = [panel.heading for _, panel in cells]
            is_last = start + column_count >= len(panels)
            lines.append(_Line(cells, column_width, headings * (headings != previous_headings), is_last))
            previous_headings = headings
    return lines


def _compute_max_height(page: Page, lines: Sequence[_Line], reserved_height: float) -> float:
    """Divide the style's `max_height`, less the text and gaps, evenly among the lines."""
    if page.style.max_height is None:
        return math.inf
    text_height = LINE_HEIGHT * sum(
        page.em * bool(line.headings) + page.small_font_size * (line.has_names and page.style.names)
        for line in lines
    )
    gap_height = (len(lines) - 1) * _GAP * page.em
    height = (page.style.max_height * 72 - reserved_height - text_height - gap_height) / len(lines)
    if height < _MIN_PHOTO_HEIGHT * page.em:
        raise RegionlensError(
            f"{len(lines)} lines of panels do not fit in a height of {page.style.max_height:g} inches. "
            "Choose fewer photos or panels, or a smaller font size."
        )
    return height


def _compute_columns(page: Page, panel_count: int, aspect: float, label_count: int) -> tuple[int, float]:
    """Return the number of panels that fit legibly on a line, and their width in points."""
    for column_count in range(panel_count, 0, -1):
        if -panel_count % column_count >= column_count / 2:  # The last line would be half empty.
            continue
        column_width = (page.width - (column_count - 1) * _GAP * page.em) / column_count
        width, height = column_width / page.em, column_width / page.em / max(aspect, 1)
        if (
            width >= _MIN_PANEL_WIDTH
            and height >= _MIN_PANEL_HEIGHT
            and width * height >= label_count * _AREA_PER_LABEL
        ):
            break
    return column_count, column_width
