"""The captions figure: photos above their keywords and predicted words, as in the paper's Figure 4."""

import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from engine.export.figures.fonts import measure_text_width, wrap_text
from engine.export.figures.page import (
    LINE_HEIGHT,
    MUTED_TEXT_COLOR,
    TEXT_COLOR,
    Page,
    PageRect,
    use_default_rc_params,
)
from engine.export.figures.style import FigureStyle, check_photo_count
from engine.export.inputs import check_annotations, describe_method
from engine.inference.annotation import Annotation
from engine.inference.space import Space
from engine.types.dataset import Photo
from engine.types.vocabulary import classify_prediction

# Lengths in ems.
_GAP = 0.8
_PHOTO_HEIGHT = 9.5  # The target; each row is then scaled to fill the width.
_MIN_CELL_ASPECT = 0.75  # Leaves room for the text under a portrait photo.
_MAX_WORD_COUNT = 15


class _WordStyle(NamedTuple):
    prefix: str
    color: str
    bold: bool = False


_CORRECT = _WordStyle("✓\N{NO-BREAK SPACE}", "#005a9c", bold=True)
_INCORRECT = _WordStyle("✗\N{NO-BREAK SPACE}", "#b34700")
_PLAIN = _WordStyle("", TEXT_COLOR)
_MUTED = _WordStyle("", MUTED_TEXT_COLOR)
_OUTCOME_STYLES = {"right": _CORRECT, "wrong": _INCORRECT, "": _PLAIN}
_LEGEND = {_CORRECT: "✓ among the keywords", _INCORRECT: "✗ not among them"}

_Entry = tuple[str, _WordStyle]


@use_default_rc_params()
def captions_figure(
    annotations: Sequence[Annotation], space: Space, style: FigureStyle | None = None
) -> Figure:
    """Draw photos above their words, each marked right or wrong where the keywords determine it.

    Args:
        annotations: Up to 40, from `Study.annotations` or `Space.annotate`.
        space: The space that made the annotations.
        style: Figure size and font.
    """
    annotations = check_annotations(annotations)
    check_photo_count(len(annotations))
    annotations = list(annotations)
    page = Page(style or FigureStyle())
    font_size, gap = max(page.small_font_size, 0.875 * page.em), _GAP * page.em
    margin = measure_text_width("Keywords", font_size) + gap
    top = 0.0
    used_styles: set[_WordStyle] = set()
    for row in _break_into_rows(annotations, (page.width - margin) / (_PHOTO_HEIGHT * page.em)):
        photos = [annotation.photo for annotation in row]
        cells = _lay_out_cells(photos, margin, top, page)
        for photo, cell in zip(photos, cells, strict=True):
            width = min(cell.width, cell.height * photo.width / photo.height)
            page.draw_photo(photo, [cell._replace(width=max(width, 1))])
            top = page.write_name(photo, cell.left, cell.top + cell.height, cell.width)
        sections = {
            "Keywords": [[(keyword, _PLAIN) for keyword in photo.keywords] for photo in photos],
            "Predicted": [
                [
                    (
                        word.word,
                        _OUTCOME_STYLES[
                            classify_prediction(word.word, annotation.photo, space.unverified_words)
                        ],
                    )
                    for word in annotation.words
                ]
                for annotation in row
            ],
        }
        used_styles |= {word_style for entries in sections["Predicted"] for _, word_style in entries}
        if not any(sections["Keywords"]):
            del sections["Keywords"]
        for heading, entries_by_photo in sections.items():
            top += 0.3 * page.em
            page.write_lines([heading], 0, top, font_size, color=MUTED_TEXT_COLOR)
            top = max(
                _write_words(page, entries, cell._replace(top=top), font_size)
                for entries, cell in zip(entries_by_photo, cells, strict=True)
            )
        top += gap
    provenance = describe_method(
        space.method,
        *(annotation.threshold for annotation in annotations),
        word_thresholds=space.word_thresholds,
    )
    return page.finish_figure(
        top - gap, provenance, [text for word_style, text in _LEGEND.items() if word_style in used_styles]
    )


def _get_cell_aspect(photo: Photo) -> float:
    """Return the width of a photo's cell divided by the row height."""
    return max(photo.width / photo.height, _MIN_CELL_ASPECT)


def _break_into_rows(annotations: list[Annotation], capacity: float) -> list[list[Annotation]]:
    """Break photos into rows by dynamic programming, so that aspect ratios sum to about `capacity`."""
    best_layouts: list[tuple[float, list[list[Annotation]]]] = [(0.0, [])]
    for end in range(1, len(annotations) + 1):
        candidates = []
        for start, (cost, rows) in enumerate(best_layouts):
            row = annotations[start:end]
            fill_ratio = sum(_get_cell_aspect(annotation.photo) for annotation in row) / capacity
            # A panorama alone in its row has no better layout.
            penalty = 0 if len(row) == 1 and fill_ratio > 1 else math.log(fill_ratio) ** 2
            candidates.append((cost + penalty * len(row), [*rows, row]))
        best_layouts.append(min(candidates, key=lambda candidate: candidate[0]))
    return best_layouts[-1][1]


def _lay_out_cells(photos: list[Photo], left: float, top: float, page: Page) -> list[PageRect]:
    """Lay out cells of equal height that together fill the row."""
    gap = _GAP * page.em
    unclamped_height = (page.width - left - gap * (len(photos) - 1)) / sum(map(_get_cell_aspect, photos))
    height = max(1, min(unclamped_height, 2.5 * _PHOTO_HEIGHT * page.em))
    cells = []
    for photo in photos:
        cells.append(PageRect(left, top, unclamped_height * _get_cell_aspect(photo), height))
        left += cells[-1].width + gap
    return cells


def _write_words(page: Page, entries: list[_Entry], cell: PageRect, font_size: float) -> float:
    """Write words with line wrapping from the top of `cell`. Return the bottom y, in points."""
    visible_entries = entries[:_MAX_WORD_COUNT] or [("none", _MUTED)]
    if len(entries) > _MAX_WORD_COUNT:
        visible_entries.append((f"and {len(entries) - _MAX_WORD_COUNT} more", _MUTED))
    x, center_y = 0.0, cell.top + LINE_HEIGHT * font_size / 2
    for position, (word, word_style) in enumerate(visible_entries, 1):
        comma = "," if word_style is _PLAIN and position < len(visible_entries) else ""
        # Without U+200E, a right-to-left word would swap sides with its check mark or comma.
        is_right_to_left = any(unicodedata.bidirectional(character) in ("R", "AL") for character in word)
        entry = "\N{LEFT-TO-RIGHT MARK}" * is_right_to_left + word_style.prefix + word + comma
        for line in wrap_text([entry], " ", cell.width, font_size, word_style.bold):
            width = measure_text_width(line, font_size, word_style.bold)
            if x and x + width > cell.width:
                x, center_y = 0.0, center_y + LINE_HEIGHT * font_size
            page.write_text(
                line, cell.left + x, center_y, font_size, bold=word_style.bold, color=word_style.color
            )
            x += width + (0.7 if word_style.prefix else 0.35) * font_size
    return center_y + LINE_HEIGHT * font_size / 2
