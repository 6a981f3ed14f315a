"""How much of each region the labels of a regions figure cover."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from scipy import ndimage

from benchmarks.common import ResultRow
from engine import FigureStyle, Study, load_dataset, regions_figure, train
from engine.export.figures.regions import make_panels

_PHOTO_COUNT = 50
_MIN_REGION_AREA = 1e-4  # Of the photo: 19 pixels of a VOC photo.
_STYLES = {"default": FigureStyle(dpi=30), "fused alone": FigureStyle("column", dpi=30, panels=("fused",))}


def measure_label_coverage(data_directory: Path) -> Iterator[ResultRow]:
    """Count the connected regions of which the drawn label boxes cover more than a quarter."""
    dataset = load_dataset(data_directory / "voc2007")
    study = Study(dataset, train(dataset))
    indices = np.random.default_rng(0).choice(len(dataset.test), _PHOTO_COUNT, replace=False)
    annotations = [study.place(dataset.test[index]).annotate(study.space.threshold) for index in indices]
    for name, style in _STYLES.items():
        fractions: list[float] = []
        label_count = word_count = 0
        for annotation in annotations:
            figure = regions_figure([annotation], study.space, style)
            label_count += sum(isinstance(patch, FancyBboxPatch) for patch in figure.axes[0].patches)
            for index, panel in enumerate(make_panels(style.list_panels(), annotation, style, None, None)):
                assert panel.segments is not None
                word_count += len(panel.words)
                is_covered = _rasterize_labels(figure, index, panel.segments.shape)
                for value in set(np.unique(panel.segments).tolist()) - panel.tints.keys():
                    components = ndimage.label(panel.segments == value)[0].ravel()
                    areas, covered_areas = (
                        np.bincount(components)[1:],
                        np.bincount(components, is_covered.ravel())[1:],
                    )
                    fractions += (covered_areas / areas)[areas >= _MIN_REGION_AREA * components.size].tolist()
        yield (
            f"Figures of {_PHOTO_COUNT} VOC photos, {name}: regions more than a quarter covered by labels",
            f"{sum(fraction > 0.25 for fraction in fractions)} of {len(fractions):,}; "
            f"{label_count} of {word_count} labels drawn",
            "0",
        )


def _rasterize_labels(figure: Figure, panel_index: int, shape: tuple[int, ...]) -> np.ndarray:
    """Mark the pixels of a panel's map whose centers are under a label: bool, of `shape`."""
    axes = figure.axes[0]
    left, right, bottom, top = axes.images[panel_index].get_extent()
    x = left + (np.arange(shape[1]) + 0.5) / shape[1] * (right - left)
    y = top + (np.arange(shape[0]) + 0.5) / shape[0] * (bottom - top)
    is_covered = np.zeros(shape, bool)
    for patch in axes.patches:
        if isinstance(patch, FancyBboxPatch):
            box = patch.get_bbox()
            is_covered |= np.outer((y >= box.y0) & (y <= box.y1), (x >= box.x0) & (x <= box.x1))
    return is_covered
