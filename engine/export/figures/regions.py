"""The regions figure: outlined, labeled segments at each level, like the paper's Figure 1 with words."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from engine.datasets.ground_truth import VOID, GroundTruth
from engine.export.figures.arrangement import Panel
from engine.export.figures.page import Page, use_default_rc_params
from engine.export.figures.panels import draw_rows
from engine.export.figures.style import FigureStyle, check_photo_count
from engine.export.inputs import check_annotations, describe_method
from engine.inference.annotation import UNLABELED, Annotation
from engine.inference.space import Space
from engine.metrics.segmentation import CORRECT, INCORRECT, Confusion, compute_pixel_accuracy
from engine.utils.errors import RegionlensError
from engine.visualization.colors import ERROR_COLOR, VOID_COLOR, get_word_colors
from engine.visualization.contours import subsample_labels


@use_default_rc_params()
def regions_figure(
    annotations: Sequence[Annotation],
    space: Space,
    style: FigureStyle | None = None,
    truth: GroundTruth | None = None,
) -> Figure:
    """Draw a row for each photo and a column for each level, or for each of the style's `panels`.

    Args:
        annotations: Up to 40, from `Study.annotations` or `Space.annotate`.
        space: The space that made the annotations.
        style: Figure size, font and panels.
        truth: `study.truth`; required if `style` has the `truth` or `errors` panel.
    """
    annotations = check_annotations(annotations)
    check_photo_count(len(annotations))
    page = Page(style or FigureStyle())
    check_ground_truth(page.style, truth)
    panel_names = page.style.list_panels()
    rows = []
    for annotation in annotations:
        mask = truth.load_mask(annotation.photo) if truth and page.style.needs_ground_truth else None
        rows.append((annotation.photo, make_panels(panel_names, annotation, page.style, truth, mask)))
    words = [word for annotation in annotations for word in annotation.vocabulary]
    colors = get_word_colors(space.word_usage, list(dict.fromkeys(words)))
    thresholds = [annotation.threshold for annotation in annotations]
    provenance = describe_method(space.method, *thresholds, word_thresholds=space.word_thresholds)
    return draw_rows(page, rows, colors, max(space.method.levels), provenance)


def check_ground_truth(style: FigureStyle, truth: GroundTruth | None) -> None:
    if style.needs_ground_truth and not truth:
        raise RegionlensError("The ground-truth and error columns need a dataset with masks.")


def make_panels(
    names: Sequence[str | int],
    annotation: Annotation,
    style: FigureStyle,
    truth: GroundTruth | None,
    mask: np.ndarray | None,
) -> list[Panel]:
    """Make the panels of `names`, from `FigureStyle.list_panels`. `mask` is the photo's in `truth`."""
    panels = []
    for name in names:
        if name == "levels":
            panels += [_make_level_panel(annotation, level) for level in annotation.regions.levels]
        elif isinstance(name, int):
            panels.append(_make_level_panel(annotation, name))
        elif name == "original":
            panels.append(Panel("Photo"))
        elif name == "fused":
            panels.append(_make_fused_panel(annotation, style))
        elif truth and name == "truth":
            panels.append(_make_ground_truth_panel(mask, truth, style))
        elif truth:
            panels.append(_make_error_panel(annotation, mask, truth))
    return panels


def _make_level_panel(annotation: Annotation, level: int) -> Panel:
    if level not in (levels := annotation.regions.levels):
        raise RegionlensError(
            f"The space has no level {level}: its levels are {', '.join(map(str, levels))}."
        )
    words = {label.segment: label.word for label in annotation.labels if label.level == level and label.word}
    return Panel(f"K = {level}", annotation.regions.segment_map(level), words)


def _make_fused_panel(annotation: Annotation, style: FigureStyle) -> Panel:
    # Without the levels the panel is large, and the working size would show its pixels.
    is_detailed = annotation.photo.edits or (style.panels and "levels" not in style.panels)
    label_map = annotation.render_preview(annotation.traced_size if is_detailed else None)
    words = {
        value: annotation.vocabulary[value] for value in np.unique(label_map).tolist() if value != UNLABELED
    }
    return Panel("Fused", label_map, words, {} if style.hatch_background else {UNLABELED: None})


def _make_ground_truth_panel(mask: np.ndarray | None, truth: GroundTruth, style: FigureStyle) -> Panel:
    if mask is None:
        return Panel("Ground truth", note="no mask")
    subsampled_mask, background_index = subsample_labels(mask), Confusion(truth.classes, ()).unlabeled_column
    values = np.unique(subsampled_mask).tolist()
    words = {value: truth.classes[value] for value in values if value not in (VOID, background_index)}
    tints: dict[int, str | None] = {VOID: VOID_COLOR} if VOID in values else {}
    if not style.hatch_background:
        tints |= {value: None for value in values if value not in words and value != VOID}
    return Panel("Ground truth", subsampled_mask, words, tints)


def _make_error_panel(annotation: Annotation, mask: np.ndarray | None, truth: GroundTruth) -> Panel:
    if mask is None:
        return Panel("Errors", note="no mask")
    label_map = annotation.fused((mask.shape[1], mask.shape[0]))
    error_map = Confusion(truth.classes, annotation.vocabulary).compute_error_map(mask, label_map)
    tints = {CORRECT: None, INCORRECT: ERROR_COLOR} | ({VOID: VOID_COLOR} if VOID in mask else {})
    return Panel(
        "Errors", subsample_labels(error_map), {}, tints, f"{compute_pixel_accuracy(error_map):.0%} correct"
    )
