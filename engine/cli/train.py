"""`regionlens train`: train a space and save it."""

import argparse
from contextlib import suppress
from pathlib import Path

from engine.cli.shared import build_method, get_trained_space, logger, open_dataset, show_progress
from engine.export.destination import check_destination
from engine.inference.space import Space
from engine.inference.space_file import is_space_file, load_space, save_space
from engine.models.diagnostics import Note
from engine.models.threshold_tuning import check_target_precision
from engine.types.vocabulary import MIN_EXAMPLE_COUNT, find_rare_keywords
from engine.utils.errors import RegionlensError
from engine.visualization.messages import (
    describe_held_out_metrics,
    describe_threshold_change,
    describe_tuning,
    summarize_words,
)


def run_command(args: argparse.Namespace) -> None:
    check_destination(args.out, is_space_file, args.overwrite)
    if args.target_precision is not None:
        check_target_precision(args.target_precision, build_method(args))
    with show_progress() as progress:
        dataset = open_dataset(args, progress)
        space = get_trained_space(dataset, args, progress)
    tuning = None if args.target_precision is None else space.tune_thresholds(args.target_precision)
    space = space.with_word_thresholds(tuning.thresholds) if tuning else space
    threshold_note = _compare_saved_threshold(args.out, space)
    save_space(space, args.out, overwrite=args.overwrite)
    if rare_words := [word for word in find_rare_keywords(dataset) if word in space.vocabulary]:
        logger.warning(
            "Words on fewer than %d photos are hard to learn %s",
            MIN_EXAMPLE_COUNT,
            summarize_words(rare_words),
        )
    metrics_summary = describe_held_out_metrics(next(iter(space.validation.values())), space.threshold)
    logger.info(
        f"Saved {args.out}: {space.method}, photos: {space.photo_count}, words: {len(space.vocabulary)}, "
        f"{space.method.threshold_name} {space.threshold:g}. {metrics_summary}"
    )
    for sentence in describe_tuning(tuning) if tuning else ():
        logger.info("%s", sentence)
    for note in filter(None, (*space.notes, threshold_note)):
        logger.warning("%s", note.text)


def _compare_saved_threshold(path: Path, space: Space) -> Note | None:
    """Describe how the threshold differs from that of the existing space at `path`, if any."""
    with suppress(RegionlensError):
        if (saved_space := load_space(path)).method == space.method:
            return describe_threshold_change(
                space.method.threshold_name, saved_space.threshold, space.threshold
            )
    return None
