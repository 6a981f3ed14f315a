"""Plots of each approach's metrics against the threshold, as in the paper's Figures 2 and 3."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from engine.export.figures.fonts import measure_text_width
from engine.export.figures.page import LINE_HEIGHT, MUTED_TEXT_COLOR, TEXT_COLOR, Page, use_default_rc_params
from engine.export.figures.style import FigureStyle
from engine.export.inputs import describe_method, describe_split
from engine.inference.space import Space
from engine.models.threshold_curves import METRIC_NAMES, ThresholdCurves
from engine.utils.errors import RegionlensError
from engine.utils.validation import check_type
from engine.visualization.colors import get_approach_style
from engine.visualization.messages import find_unsupported_metrics

# Lengths in ems.
_MIN_PLOT_WIDTH = 20
_LEFT_MARGIN, _RIGHT_MARGIN, _BOTTOM_MARGIN = 3.4, 1.2, 3.4  # For ticks and axis titles.
_LEGEND_SAMPLE_LENGTH = 3.0
_MARKERS_PER_CURVE = 8


class Curve(NamedTuple):
    name: str
    x: np.ndarray
    y: np.ndarray
    markers: Any  # As matplotlib's `markevery`.


class CurvePlot(NamedTuple):
    title: str
    x_title: str
    lines: list[Curve]


@use_default_rc_params()
def curves_figure(
    curves: Mapping[str, ThresholdCurves],
    space: Space,
    split: str,
    threshold: float,
    style: FigureStyle | None = None,
) -> Figure:
    """Draw one plot for each of `style.measures`, with one curve for each approach.

    Args:
        curves: From `Study.curves(split)`.
        space: The study's space.
        split: The name of the split, for the footer.
        threshold: The position of the dashed vertical line.
        style: Figure size, font and metrics.
    """
    check_type("curves", curves, Mapping)
    if not any(approach_curves.photo_count for approach_curves in curves.values()):
        raise RegionlensError(
            "There are no curves yet, since no photo has a keyword to check against. "
            "Accept words on some photos, and train again."
        )
    page = Page(style or FigureStyle())
    check_measures(page.style.measures)
    first_curves = next(iter(curves.values()))
    reasons = {} if first_curves.is_precision_known else find_unsupported_metrics(first_curves)
    if measure := next((measure for measure in page.style.measures if measure in reasons), None):
        raise RegionlensError(f"Cannot plot {measure}. {reasons[measure]}")
    plots = [
        CurvePlot(METRIC_NAMES[measure], space.method.threshold_name, []) for measure in page.style.measures
    ]
    for index, (name, approach_curves) in enumerate(curves.items()):
        # Markers are staggered, so that curves which coincide can still be told apart.
        marker_stride = max(1, len(approach_curves.thresholds) // _MARKERS_PER_CURVE)
        markers = (marker_stride * index // len(curves), marker_stride)
        for plot, measure in zip(plots, page.style.measures, strict=True):
            plot.lines.append(
                Curve(name, approach_curves.thresholds, approach_curves.metrics[measure], markers)
            )
    line_styles = {name: get_line_style(index, page.em) for index, name in enumerate(curves)}
    provenance = [
        *describe_method(space.method, threshold),
        *["one threshold for all words"] * bool(space.word_thresholds),
        describe_split(split, approach_curves.photo_count),
    ]
    return page.finish_figure(draw_plots(page, plots, line_styles, threshold), provenance)


def draw_plots(
    page: Page, plots: list[CurvePlot], line_styles: dict[str, dict[str, Any]], threshold: float | None = None
) -> float:
    """Draw a legend and a grid of plots with as few rows as fit. Return the bottom y, in points."""
    em = page.em
    row_count = math.ceil(len(plots) / max(1, page.width // (_MIN_PLOT_WIDTH * em)))
    column_count = math.ceil(len(plots) / row_count)
    cell_width = page.width / column_count
    width = cell_width - (_LEFT_MARGIN + _RIGHT_MARGIN) * em
    height = min(0.62 * width, 0.4 * page.width) if column_count > 1 or row_count == 1 else 0.52 * width

    threshold_style: dict[str, Any] = {"color": MUTED_TEXT_COLOR, "linewidth": em / 10, "dashes": (2, 2)}
    legend = (
        line_styles if threshold is None else {**line_styles, f"threshold {threshold:g}": threshold_style}
    )
    top = _draw_legend(page, legend) + 0.4 * em
    for plot_index, plot in enumerate(plots):
        row, column = divmod(plot_index, column_count)
        left = column * cell_width + _LEFT_MARGIN * em
        title_top = top + row * (height + (1.6 + _BOTTOM_MARGIN) * em)
        page.write_lines([plot.title], left + width / 2, title_top, em, ha="center")
        axes = page.axes.inset_axes(
            (left, title_top + 1.6 * em, width, height), transform=page.axes.transData
        )
        for line in plot.lines:
            axes.plot(line.x, line.y, markevery=line.markers, label=line.name, **line_styles[line.name])
        if threshold is not None:
            axes.axvline(threshold, zorder=1.8, **threshold_style)
        _style_axes(axes, page, plot.x_title, is_count=line.y.dtype.kind != "f")
    return top + row_count * (height + (1.6 + _BOTTOM_MARGIN) * em) - 0.4 * em


def check_measures(measures: tuple[str, ...]) -> None:
    unknown = [measure for measure in measures if measure not in METRIC_NAMES]
    if unknown or not measures:
        problem = f"Unknown measure {unknown[0]!r}" if unknown else "There is no measure to plot"
        raise RegionlensError(f"{problem}: choose from {', '.join(METRIC_NAMES)}.")


def get_line_style(index: int, em: float) -> dict[str, Any]:
    """Return matplotlib line properties. Approach 0, which annotates, is thicker and drawn on top."""
    color, dashes, marker = get_approach_style(index)
    return {
        "color": color,
        "linestyle": (0, dashes) if dashes else "solid",
        "linewidth": em / (8 if index else 5.5),
        "marker": marker,
        "markersize": 0.4 * em,
        "markeredgewidth": em / 12,
        "markerfacecolor": "white" if index else color,
        "zorder": 2 if index else 2.4,
    }


def _draw_legend(page: Page, line_styles: dict[str, dict[str, Any]]) -> float:
    """Draw centered rows of line samples and names. Return the bottom y, in points."""
    font_size = max(page.small_font_size, 0.875 * page.em)
    sample_length, spacing = _LEGEND_SAMPLE_LENGTH * font_size, 1.2 * font_size
    widths = {
        name: sample_length + 0.4 * font_size + measure_text_width(name, font_size) + spacing
        for name in line_styles
    }
    lines: list[list[str]] = [[]]
    for name in line_styles:
        if lines[-1] and sum(widths[entry] for entry in [*lines[-1], name]) - spacing > page.width:
            lines.append([])
        lines[-1].append(name)
    for line_index, names in enumerate(lines):
        x = (page.width - sum(widths[name] for name in names) + spacing) / 2
        center_y = (line_index + 0.5) * LINE_HEIGHT * font_size
        for name in names:
            page.axes.plot(
                [x, x + sample_length / 2, x + sample_length],
                [center_y] * 3,
                markevery=[1],
                **line_styles[name],
            )
            page.write_text(name, x + sample_length + 0.4 * font_size, center_y, font_size)
            x += widths[name]
    return len(lines) * LINE_HEIGHT * font_size


def _style_axes(axes: Axes, page: Page, x_title: str, is_count: bool) -> None:
    em, line_width = page.em, page.em / 14
    font_size = max(page.small_font_size, 0.875 * em)
    axes.set_xlabel(x_title[0].upper() + x_title[1:], fontsize=font_size, color=TEXT_COLOR, labelpad=0.3 * em)
    axes.margins(x=0.01)
    axes.set_ylim(0, max(axes.get_ylim()[1], 1 if is_count else 0.1))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=is_count))
    axes.yaxis.set_major_formatter(
        lambda y, _: f"{y / 1000:g}k" if y and axes.get_ylim()[1] > 1e4 else f"{y:g}"
    )
    axes.tick_params(labelsize=font_size, length=0.3 * em, width=line_width, pad=0.25 * em, colors=TEXT_COLOR)
    axes.grid(axis="y", color="#e3e3e3", linewidth=line_width)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set(linewidth=line_width, color=TEXT_COLOR)
