"""`regionlens figure`: publication figures and result tables, with no display."""

from __future__ import annotations

import argparse
import os
from dataclasses import fields
from typing import TYPE_CHECKING

from engine.cli.figure_arguments import TABLE_KINDS
from engine.cli.shared import (
    get_trained_space,
    log_skipped_files,
    logger,
    make_runtime_options,
    open_cache,
    open_dataset,
    open_space,
    require_photos,
    show_progress,
)
from engine.export.dispatch import (
    FigureRequest,
    write_cutout_batch,
    write_figure,
    write_figure_batch,
    write_score_table,
)
from engine.export.figures.style import (
    FORMATS,
    FigureStyle,
    check_photo_count,
    check_space_names,
)
from engine.utils.atomic_io import check_writable
from engine.utils.errors import RegionlensError

if TYPE_CHECKING:
    from engine.analysis.study import Study
    from engine.datasets.ground_truth import GroundTruth
    from engine.types.dataset import Dataset, Photo
    from engine.utils.errors import Progress

_DEFAULT_PHOTO_COUNTS = {"regions": 4, "captions": 6, "comparison": 4}  # Photo counts without --photos.
_COMPARISON_KINDS = ("comparison", "comparison-curves", "comparison-table")


def run_command(args: argparse.Namespace) -> None:
    # Unlike Path.is_dir, os.path.isdir never raises.
    args.batch |= args.kind in ("regions", "captions") and os.path.isdir(args.out)  # noqa: PTH112
    args.batch |= args.kind == "cutouts"
    try:
        style = _build_style(args)
        _check_options(args)
    except RegionlensError as error:
        args.exit_with_usage_error(str(error))
    _check_output_path(args)
    with show_progress() as progress:
        dataset = open_dataset(args, progress)
        if args.kind in _COMPARISON_KINDS:
            output_description = _write_comparison(args, dataset, style, progress)
        elif args.kind == "projection":
            output_description = _write_projection(args, dataset, style, progress)
        elif args.kind == "cutouts":
            output_description = _write_cutouts(args, dataset, style, progress)
        elif args.kind not in _DEFAULT_PHOTO_COUNTS:
            output_description = _write_scores(args, dataset, style, progress)
        elif args.batch:
            output_description = _write_batch(args, dataset, style, progress)
        else:
            output_description = _write_photos(args, dataset, style, progress)
    logger.info("Wrote %s", output_description)


def _build_style(args: argparse.Namespace) -> FigureStyle:
    options = {field.name: getattr(args, field.name) for field in fields(FigureStyle)}
    options["fused"] |= args.refine and not args.panels  # Only that column is refined.
    return FigureStyle.from_preset(
        args.preset, **{name: value for name, value in options.items() if value is not None}
    )


def _check_options(args: argparse.Namespace) -> None:
    from engine.export.figures.curves import check_measures

    check_measures(args.measures)
    extension = args.out.suffix[1:].lower()
    if args.kind not in (*_DEFAULT_PHOTO_COUNTS, "cutouts") and (
        args.photos or args.batch or args.top is not None
    ):
        raise RegionlensError(f"--photos, --batch and --top are for regions and captions, not {args.kind}.")
    if args.kind == "comparison" and (args.batch or args.top is not None):
        raise RegionlensError("--batch and --top are for regions and captions, not comparison.")
    if (args.against or args.space_names) and args.kind not in _COMPARISON_KINDS:
        option = "--against" if args.against else "--space-names"
        raise RegionlensError(f"{option} is for {', '.join(_COMPARISON_KINDS)}, not {args.kind}.")
    if len(args.against) > 1 and args.kind != "comparison":
        raise RegionlensError(f"{args.kind} compares two spaces, so it takes one --against.")
    check_space_names(1 + max(1, len(args.against)), args.space_names)
    if args.kind not in ("regions", "comparison") and (
        args.panels or args.legend or args.hatch_background or args.max_height
    ):
        raise RegionlensError(
            "--panels, --legend, --hatch-background and --max-height are for regions and comparison, "
            f"not {args.kind}."
        )
    if args.instances and args.kind != "cutouts":
        raise RegionlensError(f"--instances is for cutouts, not {args.kind}.")
    if args.kind == "cutouts" and (args.format not in (None, "png") or extension in FORMATS):
        raise RegionlensError("Cut-outs are PNG files, and --out is the folder for them.")
    if (args.truth or args.errors) and args.kind not in ("regions", "comparison"):
        raise RegionlensError(f"--truth and --errors are for regions and comparison, not {args.kind}.")
    if args.kind != "projection" and (args.unit or args.colour_by or (args.word and args.kind != "cutouts")):
        raise RegionlensError(f"--unit, --colour-by and --word are for projection, not {args.kind}.")
    if args.kind == "projection" and args.split:
        raise RegionlensError("A projection shows all photos, and takes no --split.")
    if (args.unit, args.colour_by) == ("photos", "level"):
        raise RegionlensError("Photos have no level. Use --colour-by level with --unit segments.")
    _parse_colors(args)
    if args.top is not None and args.top < 1:
        raise RegionlensError(f"--top must be 1 or more; got {args.top}.")
    if args.batch and extension in FORMATS:
        raise RegionlensError(f"A batch goes into a folder, not {args.out}. --format sets the files' type.")
    if not args.batch and args.format not in (None, extension):
        raise RegionlensError(
            f"End the name {args.out} with .{args.format}, or add --batch if it is a folder."
        )


def _parse_colors(args: argparse.Namespace) -> dict[str, str | None]:
    from engine.visualization.colors import parse_color

    pairs = [text.rpartition("=") for text in args.colour]
    if not all(word for word, _, _ in pairs):
        raise RegionlensError(
            f"--colour takes a word and its colour, such as sky=#87ceeb; got {args.colour}."
        )
    return {word: parse_color(color) for word, _, color in pairs}


def _load_required_ground_truth(dataset: Dataset, style: FigureStyle) -> GroundTruth | None:
    from engine.datasets.ground_truth import load_ground_truth
    from engine.export.figures.regions import check_ground_truth

    truth = load_ground_truth(dataset) if style.needs_ground_truth else None
    check_ground_truth(style, truth)
    return truth


def _check_output_path(args: argparse.Namespace) -> None:
    from engine.export.figures.save import check_figure_path
    from engine.export.tables import check_table_path

    check_writable(args.out, is_directory=args.batch)
    if not args.batch:
        check_path = check_table_path if args.kind in TABLE_KINDS else check_figure_path
        check_path(args.out, overwrite=args.overwrite)


def _resolve_split(args: argparse.Namespace, dataset: Dataset) -> str:
    if args.split == "test" and not dataset.test:
        raise RegionlensError("This dataset has no keyworded test photos. Use --split validation.")
    return args.split or ("test" if dataset.test else "validation")


def _select_photos(args: argparse.Namespace, dataset: Dataset, truth: GroundTruth | None) -> list[Photo]:
    from engine.export.figures.selection import find_named_photos, select_example_photos

    if args.photos:
        return find_named_photos(dataset, args.photos, open_cache(args))
    if args.batch and not args.split:
        return list(dataset.photos)
    # A training photo is held out too: it is scored without its own keywords.
    photos = dataset.test if _resolve_split(args, dataset) == "test" else dataset.training
    masked_photos = [photo for photo in photos if truth and photo.name in truth.mask_loaders]
    return (
        photos
        if args.batch
        else select_example_photos(
            masked_photos or photos or dataset.photos, _DEFAULT_PHOTO_COUNTS[args.kind]
        )
    )


def _build_study(args: argparse.Namespace, dataset: Dataset, progress: Progress) -> Study:
    """Load or train the space. Training is slow, so validate all arguments before calling this."""
    from engine.analysis.study import Study

    space = open_space(args) if args.space else get_trained_space(dataset, args, progress)
    study = Study(dataset, space, refine=args.refine, runtime=make_runtime_options(args))
    return study.with_space(study.space.with_colors(_parse_colors(args)))


def _write_photos(args: argparse.Namespace, dataset: Dataset, style: FigureStyle, progress: Progress) -> str:
    truth = _load_required_ground_truth(dataset, style)
    photos = _select_photos(args, dataset, truth)
    check_photo_count(len(photos))
    study = _build_study(args, dataset, progress)
    request = FigureRequest(study, photos, top=args.top, kind=args.kind, style=style)
    annotations = request.annotate(progress)
    if annotations.skipped:
        raise RegionlensError(f"Cannot draw {annotations.skipped[0].path}: {annotations.skipped[0].reason}")
    write_figure(request, args.out, args.overwrite, annotations)
    return f"{args.out} with {', '.join(photo.name for photo in photos)}"


def _write_batch(args: argparse.Namespace, dataset: Dataset, style: FigureStyle, progress: Progress) -> str:
    from engine.export.figures.save import get_batch_paths

    truth = _load_required_ground_truth(dataset, style)
    photos, format = _select_photos(args, dataset, truth), args.format or "png"
    get_batch_paths(args.kind, photos, args.out, format, overwrite=args.overwrite)
    study = _build_study(args, dataset, progress)
    request = FigureRequest(study, photos, top=args.top, kind=args.kind, style=style)
    skipped = write_figure_batch(request, format, args.out, args.overwrite, progress)
    log_skipped_files(skipped)
    figure_count = len(photos) - len(skipped)
    require_photos(figure_count)
    return f"{figure_count:,} figure{'s' * (figure_count > 1)} in {args.out}"


def _write_cutouts(args: argparse.Namespace, dataset: Dataset, style: FigureStyle, progress: Progress) -> str:
    photos = _select_photos(args, dataset, None)
    study = _build_study(args, dataset, progress)
    request = FigureRequest(
        study, photos, top=args.top, kind=args.kind, style=style, word=args.word, instances=args.instances
    )
    skipped = write_cutout_batch(request, args.out, args.overwrite, progress)
    log_skipped_files(skipped)
    require_photos(len(photos) - len(skipped))
    return f"cut-outs in {args.out}"


def _write_scores(args: argparse.Namespace, dataset: Dataset, style: FigureStyle, progress: Progress) -> str:
    split = _resolve_split(args, dataset)
    study = _build_study(args, dataset, progress)
    if args.kind == "curves":
        curves = study.curves(split, progress)
        request = FigureRequest(study, (), kind=args.kind, style=style, split=split, curves=curves)
        write_figure(request, args.out, args.overwrite)
    else:
        row_kind = "words" if args.kind == "word-table" else "approaches"
        write_score_table(study, row_kind, split, args.out, args.overwrite, progress)
    return str(args.out)


def _write_projection(
    args: argparse.Namespace, dataset: Dataset, style: FigureStyle, progress: Progress
) -> str:
    from engine.analysis.projection import compute_projection
    from engine.export.dispatch import write_projection_figure

    study = _build_study(args, dataset, progress)
    projection = compute_projection(study, args.unit or "segments", progress)
    write_projection_figure(
        projection, study, args.colour_by or "word", args.word, args.out, args.overwrite, style
    )
    return str(args.out)


def _write_comparison(
    args: argparse.Namespace, dataset: Dataset, style: FigureStyle, progress: Progress
) -> str:
    from engine.analysis.comparison import compare
    from engine.cli.against import load_comparison_studies
    from engine.export.tables import write_comparison_table

    split, truth = _resolve_split(args, dataset), _load_required_ground_truth(dataset, style)
    photos = _select_photos(args, dataset, truth) if args.photos else []
    first = _build_study(args, dataset, progress)
    others, default_names = load_comparison_studies(args, args.against, first, progress)
    names = args.space_names or default_names
    comparison = None
    if not photos:
        comparison = compare(first, others[0], split, names=(names[0], names[1]), progress=progress)
        if args.kind == "comparison-table":
            write_comparison_table(comparison, args.out, overwrite=args.overwrite)
            return str(args.out)
        if args.kind == "comparison":
            photos = [
                dataset.photos[difference.photo]
                for difference in comparison.differences()[: _DEFAULT_PHOTO_COUNTS[args.kind]]
            ]
    request = FigureRequest(
        first, photos, kind=args.kind, style=style, other_studies=others, names=names, comparison=comparison
    )
    write_figure(request, args.out, args.overwrite)
    return f"{args.out} with {', '.join(photo.name for photo in photos)}" if photos else str(args.out)
