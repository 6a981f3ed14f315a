"""Saving figures as reproducible PNG, SVG or PDF files, with overwrite protection."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from engine.datasets.ground_truth import GroundTruth
from engine.export.checksums import (
    append_checksum,
    append_png_checksum,
    has_valid_checksum,
    is_unmodified_png,
)
from engine.export.destination import BatchResult, make_output_stems
from engine.export.figures.captions import captions_figure
from engine.export.figures.page import use_default_rc_params
from engine.export.figures.regions import regions_figure
from engine.export.figures.style import FORMATS, FigureStyle, check_pixel_count
from engine.inference.annotation import Annotation
from engine.inference.space import Space
from engine.io.generator_marker import GENERATOR_NAME
from engine.types.dataset import Photo, SkippedFile
from engine.utils.atomic_io import check_not_inputs, check_overwritable, write_atomically
from engine.utils.errors import PhotoError, Progress, RegionlensError, ignore_progress
from engine.utils.validation import check_type, parse_path

PHOTO_FIGURES = ("regions", "captions")


def make_photo_figure(
    kind: str,
    annotations: Sequence[Annotation],
    space: Space,
    style: FigureStyle | None,
    truth: GroundTruth | None,
) -> Figure:
    if kind == "regions":
        return regions_figure(annotations, space, style, truth)
    return captions_figure(annotations, space, style)


def figure_bytes(figure: Figure, format: str, dpi: float | None = None) -> bytes:
    """Encode `figure` in `format`. `dpi` defaults to that of the figure's style."""
    _check_format(format)
    dpi = figure.dpi if dpi is None else dpi
    check_pixel_count(figure.get_figwidth(), figure.get_figheight(), dpi)
    description = figure.get_label()
    metadata = {
        "png": {"Software": GENERATOR_NAME, "Description": description},
        "svg": {"Creator": GENERATOR_NAME, "Description": description, "Date": None},
        "pdf": {"Creator": GENERATOR_NAME, "Subject": description, "CreationDate": None},
    }
    stream = io.BytesIO()
    with use_default_rc_params():
        figure.savefig(stream, format=format, dpi=dpi, metadata=metadata[format])
    content = stream.getvalue()
    if format == "svg":
        return append_checksum(content, b"<!-- %s -->")
    return append_png_checksum(content) if format == "png" else content


def check_figure_path(path: Path, *, overwrite: bool = False) -> str:
    """Raise the error that `save_figure` would raise for `path`, or return the format of its extension."""
    format = path.suffix[1:].lower()
    if format not in FORMATS:
        raise RegionlensError(f"Cannot save a figure as {path}: end its name with .png, .svg or .pdf.")
    if not overwrite:
        check_overwritable(
            path, {"png": is_unmodified_png, "svg": has_valid_checksum, "pdf": _is_unmodified_pdf}[format]
        )
    return format


def save_figure(
    figure: Figure, path: Path | str, *, dpi: float | None = None, overwrite: bool = False
) -> None:
    """Write a figure as PNG, SVG or PDF.

    Args:
        figure: From `regions_figure` or another of the `*_figure` functions.
        path: The output file, whose extension selects the format.
        dpi: Overrides the DPI of the figure's style.
        overwrite: Replace a file that regionlens did not write, or that was modified since.
    """
    check_type("figure", figure, Figure)
    path = parse_path("path", path)
    content = figure_bytes(figure, check_figure_path(path, overwrite=overwrite), dpi)
    with write_atomically(path) as stream:
        stream.write(content)


def get_batch_paths(
    kind: str, photos: Sequence[Photo], output_directory: Path | str, format: str, *, overwrite: bool = False
) -> list[Path]:
    """Return `folder/<stem>.<kind>.<format>` for each photo. Raise if any may not be overwritten."""
    if kind not in PHOTO_FIGURES:
        raise RegionlensError(f"A batch is made of {' or '.join(PHOTO_FIGURES)} figures, not {kind}.")
    _check_format(format)
    paths = [Path(output_directory, f"{stem}.{kind}.{format}") for stem in make_output_stems(photos)]
    check_not_inputs(paths, (photo.path for photo in photos))
    for path in paths:
        check_figure_path(path, overwrite=overwrite)
    return paths


def save_batch(
    kind: str,
    annotations: Sequence[Annotation],
    space: Space,
    folder: Path | str,
    format: str = "png",
    style: FigureStyle | None = None,
    *,
    truth: GroundTruth | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> BatchResult:
    """Write one figure for each photo, at `get_batch_paths`. Unreadable photos are skipped."""
    photos: list[Photo] = []
    for annotation in annotations:
        progress("Naming figures", len(photos), len(annotations))
        photos.append(annotation.photo)
    paths = get_batch_paths(kind, photos, folder, format, overwrite=overwrite)
    batch = BatchResult([], [])
    for photo_index, path in enumerate(paths):
        progress("Drawing figures", photo_index, len(paths))
        try:
            figure = make_photo_figure(kind, [annotations[photo_index]], space, style, truth)
        except PhotoError as error:
            batch.skipped.append(SkippedFile(photos[photo_index].path, str(error.__cause__ or error)))
            continue
        save_figure(figure, path, overwrite=overwrite)
        figure.clear()  # Reference cycles would otherwise keep the pixel arrays alive.
        batch.written.append(path)
    progress("Drawing figures", len(paths), len(paths))
    return batch


def _check_format(format: str) -> None:
    if format not in FORMATS:
        raise RegionlensError(f"Unknown figure format {format!r}: use {', '.join(FORMATS)}.")


def _is_unmodified_pdf(path: Path) -> bool:
    """Return True for a generated, unedited PDF. Editors change /Producer or append a second %%EOF."""
    content = path.read_bytes()
    generator_match = re.search(
        rb"/Creator\s\(%s\)\s/Producer\s\(Matplotlib" % GENERATOR_NAME.encode(), content
    )
    return bool(generator_match) and content.count(b"%%EOF") == 1
