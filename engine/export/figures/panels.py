"""Rows of panels, each a photo overlaid with outlined and labeled segments."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.patheffects import withStroke

from engine.export.figures.arrangement import Panel, arrange_panels
from engine.export.figures.fonts import measure_text_width, truncate_text
from engine.export.figures.page import LINE_HEIGHT, TEXT_COLOR, Page, PageRect
from engine.export.figures.style import FONT_SIZE_RANGE
from engine.types.dataset import Photo
from engine.visualization.colors import ERROR_COLOR, UNLABELED_COLOR, VOID_COLOR, choose_text_color
from engine.visualization.contours import trace_contours
from engine.visualization.label_coverage import LabelCoverage
from engine.visualization.label_layout import LabelLayout

# Lengths in ems.
_SWATCH_WIDTH, _LEGEND_SPACING, _LEGEND_MARGIN = 1.3, 1.2, 0.4
_LABEL_HEIGHT, _LABEL_PADDING, _LABEL_MARGIN = 1.3, 0.3, 0.12
_MIN_EMS_PER_PANEL = 16  # Limits the label font size in a small panel.
_TINT_OPACITY = 0.65
_OMITTED_NOTE = "Labels left out for lack of room: {}"
_MAX_LABEL_COVERAGE = 0.1  # The fraction of a panel that labels may cover before the font shrinks.


def draw_rows(
    page: Page,
    rows: Sequence[tuple[Photo, list[Panel]]],
    colors: Mapping[str, str],
    label_count: int,
    provenance: Sequence[str],
) -> Figure:
    """Draw each photo's panels, wrapped so that each has room for `label_count` labels, and the footer."""
    panels = [panel for _, row_panels in rows for panel in row_panels]
    words = sorted(
        {word for panel in panels for word in panel.words.values()}, key=lambda word: (word.casefold(), word)
    )
    colors = {word: colors.get(word, UNLABELED_COLOR) for word in words}
    legend_lines = _wrap_legend(page, words) if page.style.legend else []
    tints = {tint for panel in panels for tint in panel.tints.values()}
    notes = {
        "Hatched: no word": any(_find_unlabeled_values(panel) for panel in panels),
        "Red: wrong": ERROR_COLOR in tints,
        "Dark: not scored": VOID_COLOR in tints,
    }
    footer_notes = [text for text, applies in notes.items() if applies]
    legend_height = (len(legend_lines) * LINE_HEIGHT + _LEGEND_MARGIN * bool(legend_lines)) * page.em
    # The number of omitted labels is not known yet, so room is left for that note too.
    footer_height = page.measure_footer(provenance, [*footer_notes, _OMITTED_NOTE.format(100)])
    frames, bottom = arrange_panels(page, rows, label_count, legend_height + footer_height)
    omitted_count = 0
    for (photo, row_panels), row_frames in zip(rows, frames, strict=True):
        page.draw_photo(photo, row_frames)
        for panel, frame in zip(row_panels, row_frames, strict=True):
            if panel.segments is not None:
                _draw_segments(page, frame, panel.segments, panel.words, colors, panel.tints)
                if panel.words and not page.style.legend:
                    coverage = LabelCoverage(panel.segments, [*panel.words, *_find_unlabeled_values(panel)])
                    omitted_count += _draw_words(page, frame, panel.segments, panel.words, colors, coverage)
            if panel.note:
                _draw_note(page, frame, panel.note)
    _draw_legend(page, legend_lines, colors, bottom + _LEGEND_MARGIN * page.em)
    footer_notes += [_OMITTED_NOTE.format(omitted_count)] * bool(omitted_count)
    return page.finish_figure(bottom + legend_height, provenance, footer_notes)


def _find_unlabeled_values(panel: Panel) -> list[int]:
    values = [] if panel.segments is None else np.unique(panel.segments).tolist()
    return [value for value in values if value not in panel.words and value not in panel.tints]


def _wrap_legend(page: Page, words: Sequence[str]) -> list[list[tuple[str, str, float]]]:
    """Break the legend into centered lines of (word, text, left x)."""
    swatch_width, spacing = _SWATCH_WIDTH * page.em, _LEGEND_SPACING * page.em
    lines: list[list[tuple[str, str, float]]] = []
    line_widths: list[float] = []
    for word in words:
        text = truncate_text(word, page.width - swatch_width - 1, page.em)
        width = swatch_width + measure_text_width(text, page.em)
        if not lines or line_widths[-1] + spacing + width > page.width:
            lines.append([])
            line_widths.append(-spacing)
        lines[-1].append((word, text, line_widths[-1] + spacing))
        line_widths[-1] += spacing + width
    return [
        [(word, text, left + (page.width - line_width) / 2) for word, text, left in line]
        for line, line_width in zip(lines, line_widths, strict=True)
    ]


def _draw_legend(
    page: Page, lines: Sequence[Sequence[tuple[str, str, float]]], colors: Mapping[str, str], top: float
) -> None:
    size = 0.9 * page.em
    for line_index, line in enumerate(lines):
        y = top + (line_index + 0.5) * LINE_HEIGHT * page.em
        for word, text, left in line:
            page.axes.add_artist(
                Rectangle((left, y - size / 2), size, size, fc=colors[word], ec=TEXT_COLOR, lw=page.em / 25)
            )
            page.write_text(text, left + _SWATCH_WIDTH * page.em, y, page.em)


def _draw_note(page: Page, frame: PageRect, note: str) -> None:
    font_size = page.small_font_size
    text = truncate_text(note, frame.width - font_size, font_size)
    width, height = (
        measure_text_width(text, font_size) + 2 * _LABEL_PADDING * font_size,
        _LABEL_HEIGHT * font_size,
    )
    top = frame.top + frame.height - height
    page.axes.add_artist(Rectangle((frame.left, top), width, height, fc="white", alpha=0.9, lw=0, zorder=4))
    page.write_text(text, frame.left + _LABEL_PADDING * font_size, top + height / 2, font_size)


def _draw_segments(
    page: Page,
    frame: PageRect,
    segments: np.ndarray,
    words: Mapping[int, str],
    colors: Mapping[str, str],
    tints: Mapping[int, str | None],
) -> None:
    """Fill and outline `segments`, integers of shape (height, width)."""
    style, line_width = page.style, min(page.em / 14, max(frame.width, frame.height) / 200)
    opacity = 0 if style.outlines_only else style.opacity
    outlines = {
        value: Path.make_compound_path(*(Path(ring * frame[2:] + frame[:2], closed=True) for ring in rings))
        for value, rings in trace_contours(segments).items()
    }
    for value, outline in outlines.items():
        if value in tints:
            fill = PathPatch(outline, fc=(tints[value] or "white", _TINT_OPACITY * bool(tints[value])), lw=0)
        elif value not in words:
            fill = PathPatch(outline, fc=(UNLABELED_COLOR, opacity), ec=("white", 0.5), lw=0, hatch="///")
        elif style.outlines_only:
            # Clip to the interior, so that both neighbors' colors show along a boundary.
            fill = PathPatch(
                outline, fc="none", ec=colors[words[value]], lw=4.5 * line_width, joinstyle="round"
            )
            fill.set_clip_path(outline, page.axes.transData)
        else:
            fill = PathPatch(outline, fc=(colors[words[value]], opacity), lw=0)
        fill.set_snap(False)
        page.axes.add_artist(fill)
    boundaries = Path.make_compound_path(*outlines.values())
    page.axes.add_artist(
        PathPatch(boundaries, fc="none", ec="white", lw=line_width, joinstyle="round", snap=False)
    )


def _draw_words(
    page: Page,
    frame: PageRect,
    segments: np.ndarray,
    words: Mapping[int, str],
    colors: Mapping[str, str],
    coverage: LabelCoverage,
) -> int:
    """Label the segments at the largest font size that fits. Return the number of omitted labels."""
    layout = LabelLayout(segments)
    min_font_size = max(FONT_SIZE_RANGE[0], 0.625 * page.em)
    max_font_size = max(
        min_font_size, min(0.875 * page.em, max(frame.width, frame.height) / _MIN_EMS_PER_PANEL)
    )
    for font_size in np.linspace(max_font_size, min_font_size, 5).tolist():
        padding, margin, height = (
            2 * _LABEL_PADDING * font_size,
            2 * _LABEL_MARGIN * font_size,
            _LABEL_HEIGHT * font_size,
        )
        texts = {
            value: truncate_text(word, frame.width - padding - margin, font_size)
            for value, word in words.items()
        }
        widths = {value: measure_text_width(text, font_size) + padding for value, text in texts.items()}
        boxes = {
            value: ((box_width + margin) / frame.width, (height + margin) / frame.height)
            for value, box_width in widths.items()
        }
        positions = layout.compute_positions(boxes, coverage=coverage)
        if (
            texts == words
            and len(positions) == len(words)
            and not coverage.is_exceeded
            and sum(box_width * box_height for box_width, box_height in boxes.values()) <= _MAX_LABEL_COVERAGE
        ):
            break
    for value, position in positions.items():
        color = colors[words[value]]
        x, y = frame.left + position.x * frame.width, frame.top + position.y * frame.height
        if position.anchor:
            page.axes.plot(
                [frame.left + position.anchor[0] * frame.width, x],
                [frame.top + position.anchor[1] * frame.height, y],
                color=color,
                lw=font_size / 10,
                marker="o",
                markersize=font_size / 4,
                markevery=[0],
                path_effects=[withStroke(linewidth=font_size / 5, foreground=TEXT_COLOR)],
            )
        corner = (x - widths[value] / 2, y - height / 2)
        box_style = f"round,pad=0,rounding_size={font_size / 4}"
        page.axes.add_artist(
            FancyBboxPatch(
                corner, widths[value], height, box_style, fc=color, ec=TEXT_COLOR, lw=font_size / 25, zorder=4
            )
        )
        page.write_text(texts[value], x, y, font_size, color=choose_text_color(color), ha="center")
    return len(words) - len(positions)
