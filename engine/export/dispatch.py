"""Writer selection for exports, shared by the command line and the window.

Writers are imported on first use, because matplotlib and lxml would slow the launch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from engine.utils.errors import Progress, RegionlensError, ignore_progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from engine.analysis.annotations import Annotations
    from engine.analysis.comparison import Comparison
    from engine.analysis.projection import Projection
    from engine.analysis.study import Study
    from engine.datasets.ground_truth import GroundTruth
    from engine.export.figures.style import FigureStyle
    from engine.export.sidecars import SidecarChange
    from engine.inference.annotation import Annotation
    from engine.models.threshold_curves import ThresholdCurves
    from engine.types.dataset import Photo, SkippedFile
    from engine.utils.cache import Cache

# Formats with label maps come first, so that the others reuse the scores computed for them.
RESULT_FORMATS = ("masks", "coco", "json", "csv")


@dataclass(frozen=True)
class ExportRequest:
    """The arguments of `Study.annotations`, in a form that can be sent to a worker process."""

    study: Study
    photos: Sequence[Photo]
    threshold: float | None = None
    top: int | None = None
    known_words: bool = False

    def annotate(self, progress: Progress) -> Annotations:
        """Annotate the photos on the first call; later calls return the same object."""
        if "_annotations" not in vars(self):
            vars(self)["_annotations"] = self.study.annotations(
                self.photos, self.threshold, self.top, progress, known_words=self.known_words
            )
        return vars(self)["_annotations"]


@dataclass(frozen=True, kw_only=True)
class FigureRequest(ExportRequest):
    kind: str  # "regions", "captions", "curves", "comparison", "comparison-curves" or "cutouts".
    style: FigureStyle
    split: str = ""  # The split on which `curves` were computed.
    curves: Mapping[str, ThresholdCurves] | None = None
    other_studies: Sequence[Study | Path] = ()  # Or space files. Each is compared at its own threshold.
    names: Sequence[str] | None = None  # Display names of `study` and `other_studies`.
    word: str | None = None  # The only word to cut out.
    instances: bool = False  # Cut out each instance on its own.
    comparison: Comparison | None = None

    @property
    def truth(self) -> GroundTruth | None:
        return self.study.truth if self.style.needs_ground_truth else None


def write_results(
    request: ExportRequest,
    format: str,
    path: Path | str,
    overwrite: bool,
    progress: Progress,
    skipped: Sequence[SkippedFile] = (),
) -> Sequence[SkippedFile]:
    """Write one of `RESULT_FORMATS`, and return the photos that could not be annotated.

    JSON also lists `skipped`, the files that were left out when the dataset was loaded.
    """
    from engine.export.coco import write_coco
    from engine.export.masks import write_masks
    from engine.export.results import write_csv, write_json

    annotations = request.annotate(progress)
    if format == "csv":
        write_csv(annotations.collect_words_and_labels(progress), path, overwrite=overwrite)
    elif format == "json":
        skipped = (*skipped, *annotations.skipped)
        write_json(annotations.collect_words_and_labels(progress), path, skipped=skipped, overwrite=overwrite)
    else:
        writer = {"masks": write_masks, "coco": write_coco}[format]
        writer(annotations, path, overwrite=overwrite, progress=progress)
    return tuple(annotations.skipped)


def update_sidecars(
    source: ExportRequest | Sequence[Photo],
    action: Literal["suggest", "decisions", "remove"],
    cache: Cache | None,
    dry_run: bool,
    progress: Progress,
) -> list[SidecarChange]:
    """Update the photos' sidecars. A photo that could not be annotated is listed as a skip.

    Args:
        source: Must be a request for "suggest". The other actions need only photos.
        action: Write review decisions and suggestions, write decisions only, or remove suggestions.
    """
    from engine.export.sidecars import SidecarChange, remove_predictions, write_decisions, write_sidecars

    options: dict[str, Any] = {"dry_run": dry_run, "cache": cache, "progress": progress}
    if action != "suggest":
        photos = source.photos if isinstance(source, ExportRequest) else source
        return (write_decisions if action == "decisions" else remove_predictions)(photos, **options)
    assert isinstance(source, ExportRequest)
    annotations = source.annotate(progress)
    changes = write_sidecars(annotations.collect_words_and_labels(progress), **options)
    return changes + [
        SidecarChange(skipped_file.path, "skip", reason=skipped_file.reason)
        for skipped_file in annotations.skipped
    ]


def build_figure(request: FigureRequest, annotations: Sequence[Annotation] | None = None) -> Figure:
    """Build the requested figure. Without `annotations`, its photos are annotated in the calling thread."""
    from engine.export.figures.comparison import comparison_curves_figure, comparison_figure
    from engine.export.figures.curves import curves_figure
    from engine.export.figures.save import make_photo_figure
    from engine.export.figures.style import check_space_names

    study, space, style, names = request.study, request.study.space, request.style, request.names
    others = [
        _load_compared_study(request, other) if isinstance(other, Path) else other
        for other in request.other_studies
    ]
    threshold = space.threshold if request.threshold is None else request.threshold
    if request.kind == "comparison" and others:
        if threshold != space.threshold:
            study = study.with_space(space.with_threshold(threshold))
        return comparison_figure(study, others[0], request.photos, style, names=names, others=others[1:])
    if request.kind == "comparison-curves" and others and (comparison := request.comparison):
        check_space_names(2, names)
        comparison = replace(comparison, names=(names[0], names[1])) if names else comparison
        return comparison_curves_figure(comparison, (threshold, others[0].space.threshold), style)
    if request.kind == "curves" and request.curves:
        return curves_figure(request.curves, space, request.split, threshold, style)
    if request.kind.endswith("curves"):
        raise RegionlensError("The curves are not ready yet.")
    if annotations is None:
        annotations = [study.place(photo).annotate(threshold, request.top) for photo in request.photos]
    return make_photo_figure(request.kind, annotations, space, style, request.truth)


def _load_compared_study(request: FigureRequest, path: Path) -> Study:
    """Load a space file for a preview, which must not start a large download that nobody confirmed."""
    from engine.inference.space_file import load_space
    from engine.networks.weights import LARGE_DOWNLOAD_MEGABYTES
    from engine.regions.download_size import estimate_download_megabytes

    study = request.study.with_space(load_space(path))
    if estimate_download_megabytes(study.extractor, request.photos, ()) > LARGE_DOWNLOAD_MEGABYTES:
        raise RegionlensError(
            f"{path.name} needs weights that are not downloaded yet. Choose the "
            f"{study.space.method.descriptor} descriptor in the window once, to download them."
        )
    return study


def render_png(request: FigureRequest, progress: Progress = ignore_progress) -> bytes:
    from engine.export.cutouts import render_cutout_preview
    from engine.export.figures.save import figure_bytes

    if request.kind == "cutouts":
        threshold = request.study.space.threshold if request.threshold is None else request.threshold
        return render_cutout_preview(request.study.place(request.photos[0]).annotate(threshold), request.word)
    return figure_bytes(build_figure(request), "png")


def write_figure(
    request: FigureRequest,
    path: Path,
    overwrite: bool,
    annotations: Sequence[Annotation] | None = None,
) -> None:
    from engine.export.figures.save import save_figure

    save_figure(build_figure(request, annotations), path, overwrite=overwrite)


def write_figure_batch(
    request: FigureRequest, format: str, output_directory: Path, overwrite: bool, progress: Progress
) -> tuple[SkippedFile, ...]:
    """Write one figure for each photo, and return the photos that could not be annotated or drawn."""
    from engine.export.figures.save import save_batch

    annotations = request.annotate(progress)
    batch = save_batch(
        request.kind,
        annotations,
        request.study.space,
        output_directory,
        format,
        request.style,
        truth=request.truth,
        overwrite=overwrite,
        progress=progress,
    )
    return (*annotations.skipped, *batch.skipped)


def write_cutout_batch(
    request: FigureRequest, output_directory: Path, overwrite: bool, progress: Progress
) -> tuple[SkippedFile, ...]:
    """Write the cut-outs of each photo, and return the photos that could not be annotated or read."""
    from engine.export.cutouts import write_cutouts

    annotations = request.annotate(progress)
    batch = write_cutouts(
        annotations,
        output_directory,
        word=request.word,
        instances=request.instances,
        overwrite=overwrite,
        progress=progress,
    )
    return (*annotations.skipped, *batch.skipped)


def write_score_table(
    study: Study,
    rows: str,
    split: str,
    path: Path,
    overwrite: bool,
    progress: Progress,
) -> None:
    """Write the scores of `split` at the study's threshold, with `rows` of "approaches" or "words"."""
    from engine.analysis.table_details import compute_approach_details, compute_word_ious
    from engine.export.tables import write_approach_table, write_word_table

    space, curves = study.space, study.curves(split, progress)
    options: dict[str, Any] = {"method": space.method, "split": split, "overwrite": overwrite}
    if rows == "words":
        ious = compute_word_ious(study, split, progress)
        write_word_table(next(iter(curves.values())), space.threshold, path, ious=ious, **options)
    else:
        details = compute_approach_details(study, split, progress)
        write_approach_table(curves, space.threshold, path, details=details, **options)


def write_projection_figure(
    projection: Projection,
    study: Study,
    color_by: str,
    word: str | None,
    path: Path,
    overwrite: bool,
    style: FigureStyle | None = None,
) -> None:
    from engine.export.figures.projection import projection_figure
    from engine.export.figures.save import save_figure

    save_figure(projection_figure(projection, study, color_by, word, style), path, overwrite=overwrite)
