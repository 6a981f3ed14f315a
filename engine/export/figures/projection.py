"""A scatter plot of the feature space, with the words among the points."""

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.transforms import Bbox

from engine.analysis.projection import Projection
from engine.analysis.scatter import Scatter, build_scatter
from engine.analysis.study import Study
from engine.export.figures.fonts import measure_text_width, truncate_text
from engine.export.figures.page import LINE_HEIGHT, Page, use_default_rc_params
from engine.export.figures.style import FigureStyle
from engine.export.inputs import describe_method
from engine.utils.errors import RegionlensError

_ASPECT_RATIO = 4 / 3
_GRAY = "#d4d4d4"
_MAX_MARKER_COUNT, _MAX_LEGEND_COUNT = 40, 24
_COLOR_DESCRIPTIONS = {"word": "predicted word", "error": "whether the predicted word is a keyword"}


@use_default_rc_params()
def projection_figure(
    projection: Projection,
    study: Study,
    color_by: str = "word",
    word: str | None = None,
    style: FigureStyle | None = None,
) -> Figure:
    """Draw a scatter plot of `projection`. In SVG and PDF the points are an image, and the text is text.

    Args:
        projection: From `compute_projection(study)`.
        color_by: "word", "keyword", "error", "level" or "directory".
        word: Color only the points with this predicted word or, by "keyword", with this keyword.
        style: Figure size and font.
    """
    scatter, page = build_scatter(projection, study, color_by, word), Page(style or FigureStyle())
    if not len(projection):
        raise RegionlensError("There is no point to draw: nothing matches at this threshold. Lower it.")
    height, order = page.width / _ASPECT_RATIO, scatter.draw_order
    scale, offset = np.array([page.width - 2 * page.em, 2 * page.em - height]), (page.em, height - page.em)
    palette = to_rgba_array([*(category.color for category in scatter.categories), _GRAY])
    points = projection.positions[order] * scale + offset
    page.axes.scatter(
        points[:, 0],
        points[:, 1],
        s=np.clip(0.15 * page.width * height / len(projection), 0.3, 16),
        c=palette[scatter.category_indices[order]],
        linewidths=0,
        rasterized=True,
    )
    boxes: list[Bbox] = []
    for marker in scatter.markers[:_MAX_MARKER_COUNT]:
        text = truncate_text(marker.word, page.width / 3, page.em)
        width, line_height = measure_text_width(text, page.em) + 0.6 * page.em, LINE_HEIGHT * page.em
        x, y = np.array([marker.x, marker.y]) * scale + offset
        box = Bbox.from_bounds(
            np.clip(x - width / 2, 1, page.width - width - 1), y - line_height / 2, width, line_height
        )
        if not box.count_overlaps(boxes):
            boxes.append(box)
            edge_color = marker.color if color_by in ("word", "keyword") else _GRAY
            page.axes.add_patch(
                Rectangle((box.x0, box.y0), width, line_height, fc="#ffffffe0", ec=edge_color, zorder=4)
            )
            page.write_text(text, box.x0 + 0.3 * page.em, y, page.em)
    description = [
        f"{'t-SNE' if projection.is_final else 'PCA'} of {len(projection):,} {projection.unit}",
        f"coloured by {_COLOR_DESCRIPTIONS.get(color_by, color_by)}"
        + (f", for “{word}” only" if word else ""),
    ]
    space = study.space
    provenance = [
        *description,
        *describe_method(space.method, space.threshold, word_thresholds=space.word_thresholds),
    ]
    return page.finish_figure(_draw_legend(page, scatter, height), provenance)


def _draw_legend(page: Page, scatter: Scatter, top: float) -> float:
    """Draw the legend in rows below `top`, and return the bottom y."""
    left, line_height, legend = 0.0, LINE_HEIGHT * page.em, scatter.legend
    entries = [(category.name, category.color) for category in legend[:_MAX_LEGEND_COUNT]]
    if len(legend) > len(entries):
        entries.append((f"and {len(legend) - len(entries):,} more", "none"))
    for name, color in entries:
        text = truncate_text(name, page.width - 2 * page.em, page.em)
        width = measure_text_width(text, page.em) + 1.2 * page.em
        if left + width > page.width:
            left, top = 0, top + line_height
        page.axes.scatter(left + 0.5 * page.em, top + line_height / 2, (0.7 * page.em) ** 2, color, lw=0)
        page.write_text(text, left + 1.2 * page.em, top + line_height / 2, page.em)
        left += width + page.em
    return top + line_height * bool(entries)
