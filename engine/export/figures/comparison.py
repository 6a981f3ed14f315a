"""Figures that compare spaces on the same photos: label maps and threshold curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from engine.analysis.comparison import Comparison, ThresholdPair, make_space_names
from engine.analysis.study import Study
from engine.export.figures.curves import Curve, CurvePlot, draw_plots, get_line_style
from engine.export.figures.page import Page, use_default_rc_params
from engine.export.figures.panels import draw_rows
from engine.export.figures.regions import check_ground_truth, make_panels
from engine.export.figures.style import FigureStyle, check_photo_count, check_space_names
from engine.export.inputs import describe_method, describe_split
from engine.models.predictions import find_nearest_step
from engine.types.dataset import Photo
from engine.utils.errors import RegionlensError
from engine.utils.validation import check_type, parse_list
from engine.visualization.colors import get_word_colors

_EXPECTED_LABEL_COUNT = 5
_SHARED_PANELS = ("original", "truth")


@use_default_rc_params()
def comparison_figure(
    first: Study,
    second: Study,
    photos: Sequence[Photo],
    style: FigureStyle | None = None,
    *,
    names: Sequence[str] | None = None,
    others: Sequence[Study] = (),
) -> Figure:
    """Draw a row for each photo and a column for each study's fused label map.

    Args:
        first, second: Studies of one dataset, each drawn at its space's threshold.
        photos: Up to 40 photos.
        style: Figure size and font, and panels. The photo and the ground truth are drawn once.
        names: A column heading for each study; by default the names of the methods.
        others: A third and a fourth study.
    """
    check_type("first", first, Study)
    check_type("second", second, Study)
    photos = parse_list("photos", photos, Photo)
    check_photo_count(len(photos))
    page, studies = Page(style or FigureStyle()), (first, second, *parse_list("others", others, Study))
    names = None if names is None else parse_list("names", names, str)
    check_space_names(len(studies), names)
    style, names = page.style, names or make_space_names([study.space.method for study in studies])
    truth = first.truth if style.needs_ground_truth else None
    check_ground_truth(style, truth)
    panel_names = style.list_panels("fused")
    shared_names = [name for name in panel_names if name in _SHARED_PANELS]
    own_names = [name for name in panel_names if name not in _SHARED_PANELS]
    if not own_names:
        raise RegionlensError("A comparison needs a panel for each space: fused, errors or a level.")
    rows = []
    for photo in photos:
        mask = truth.load_mask(photo) if truth else None
        annotations = [study.place(photo).annotate(study.space.threshold) for study in studies]
        panels = make_panels(shared_names, annotations[0], style, truth, mask)
        for name, annotation in zip(names, annotations, strict=True):
            panels += [
                panel._replace(heading=name if panel.heading == "Fused" else f"{name}: {panel.heading}")
                for panel in make_panels(own_names, annotation, style, truth, mask)
            ]
        rows.append((photo, panels))
    colors: dict[str, str] = {}
    for study in reversed(studies):
        colors |= get_word_colors(study.space.word_usage)
    provenance = [
        ", ".join(describe_method(space.method, space.threshold, word_thresholds=space.word_thresholds))
        for space in (study.space for study in studies)
    ]
    return draw_rows(page, rows, colors, _EXPECTED_LABEL_COUNT, provenance)


@use_default_rc_params()
def comparison_curves_figure(
    comparison: Comparison, thresholds: ThresholdPair | None = None, style: FigureStyle | None = None
) -> Figure:
    """Plot precision against recall, and F1 and mIoU against the threshold, for both spaces.

    Args:
        comparison: From `compare`.
        thresholds: The thresholds to mark; by default those of the two spaces.
        style: Figure size and font.
    """
    check_type("comparison", comparison, Comparison)
    page, thresholds = Page(style or FigureStyle()), thresholds or comparison.thresholds
    plots = [
        CurvePlot("Precision over all words given", "Recall over all keywords", []),
        CurvePlot("F1 of the per-word means", "Each rule's own threshold", []),
    ]
    plots += [CurvePlot("mIoU", "Each rule's own threshold", [])] if comparison.region_sweeps else []
    line_styles = {
        name: get_line_style(space_index, page.em) for space_index, name in enumerate(comparison.names)
    }
    for space_index, (name, threshold_curves) in enumerate(
        zip(comparison.names, (curves.effective_curves for curves in comparison.curves), strict=True)
    ):
        threshold_index, metrics = (
            find_nearest_step(threshold_curves.thresholds, thresholds[space_index]),
            threshold_curves.metrics,
        )
        # Precision is undefined where no word is predicted.
        precision = np.where(
            threshold_curves.predicted_counts.any(axis=1), metrics["micro_precision"], np.nan
        )
        curves = [(metrics["micro_recall"], precision), (threshold_curves.thresholds, metrics["f1"])]
        curves += (
            [(threshold_curves.thresholds, comparison.region_sweeps[space_index].mean_iou)]
            if comparison.region_sweeps
            else []
        )
        for plot, (x, y) in zip(plots, curves, strict=True):
            plot.lines.append(Curve(name, x, y, [threshold_index]))
    provenance = [
        ", ".join(describe_method(method, threshold, word_thresholds=curves.word_thresholds))
        for method, threshold, curves in zip(comparison.methods, thresholds, comparison.curves, strict=True)
    ]
    provenance.append(describe_split(comparison.split, len(comparison.photos)))
    return page.finish_figure(
        draw_plots(page, plots, line_styles), provenance, ["Markers: the thresholds in use"]
    )
