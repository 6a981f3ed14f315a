"""`regionlens annotate`: words for photos and segments, in any of the export formats."""

import argparse
import sys

from engine.analysis.study import Study
from engine.cli.shared import (
    log_skipped_files,
    logger,
    make_runtime_options,
    open_photos,
    open_space,
    require_photos,
    show_progress,
)
from engine.cli.unannotate import report_changes
from engine.datasets.corrected_photos import add_corrected_photos
from engine.export.destination import STANDARD_OUTPUT
from engine.export.dispatch import RESULT_FORMATS, ExportRequest, update_sidecars, write_results
from engine.export.label_maps import ClassNumbering
from engine.export.masks import check_masks
from engine.export.results import check_csv, check_json
from engine.inference.edit_overlay import list_edited_words


def run_command(args: argparse.Namespace) -> None:
    space, overwrite = open_space(args), args.overwrite
    for path, check in ((args.json, check_json), (args.coco, check_json), (args.csv, check_csv)):
        if path:
            check(path, overwrite=overwrite)
    with show_progress() as progress:
        dataset = open_photos(args, progress)
    if args.accepted_only and not any(getattr(args, format) for format in RESULT_FORMATS):
        require_photos(len(dataset.photos))
        with show_progress() as progress:  # Decisions need no feature extraction.
            changes = update_sidecars(dataset.photos, "decisions", dataset.cache, args.dry_run, progress)
        report_changes(changes, args.dry_run, sys.stdout)
        return
    with show_progress() as progress:
        refine = args.refine and bool(args.masks or args.coco)  # The other outputs have no label map.
        study = Study(add_corrected_photos(dataset), space, refine=refine, runtime=make_runtime_options(args))
        if args.masks:
            edited_words = list_edited_words(study.dataset.photos)
            class_names = ClassNumbering(study.space.vocabulary, study.classes, edited_words).names
            check_masks(dataset.photos, class_names, args.masks, overwrite=overwrite)
        requested_photos = study.dataset.photos[: len(dataset.photos)]
        request = ExportRequest(study, requested_photos, top=args.top, known_words=args.known_words)
        annotations = request.annotate(progress)
        log_skipped_files(annotations.skipped)
        require_photos(len(annotations))
        paths = {format: path for format in RESULT_FORMATS if (path := getattr(args, format))}
        for format, path in paths.items():
            write_results(request, format, path, overwrite, progress, dataset.skipped)
        summaries = annotations.collect_words_and_labels(progress)
    outputs = [str(path) for path in (args.json, args.csv, args.masks, args.coco) if path]
    if output_files := [path for path in outputs if path != STANDARD_OUTPUT]:
        logger.info("Photos annotated: %d. Wrote %s", len(summaries), ", ".join(output_files))
    if args.xmp:
        with show_progress() as progress:
            if args.accepted_only:
                changes = update_sidecars(
                    annotations.photos, "decisions", dataset.cache, args.dry_run, progress
                )
            else:
                changes = update_sidecars(request, "suggest", dataset.cache, args.dry_run, progress)
        reported_paths = {skip.path for skip in annotations.skipped}
        changes = [change for change in changes if change.path not in reported_paths]
        report_changes(changes, args.dry_run, sys.stderr if STANDARD_OUTPUT in outputs else sys.stdout)
    elif not outputs:
        for summary in summaries:
            words = ", ".join(f"{word.word} {word.score:.2f}" for word in summary.words)
            print(f"{summary.photo.name}: {words or '(no words)'}")
