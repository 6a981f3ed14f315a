"""`regionlens unannotate`: remove unreviewed words from XMP sidecars."""

import argparse
import sys
from collections.abc import Sequence
from typing import TextIO

from engine.cli.shared import logger, open_photos, show_progress
from engine.export.sidecars import SidecarChange, remove_predictions


def run_command(args: argparse.Namespace) -> None:
    with show_progress() as progress:
        dataset = open_photos(args, progress)
        changes = remove_predictions(
            dataset.photos, dry_run=args.dry_run, cache=dataset.cache, progress=progress
        )
    report_changes(changes, args.dry_run, sys.stdout)


def report_changes(changes: Sequence[SidecarChange], dry_run: bool, stream: TextIO) -> None:
    for change in changes:
        if change.action == "skip":
            logger.warning("Left alone %s: %s", change.path, change.reason)
        elif dry_run:
            print(change, file=stream)
    changed_count = sum(change.action != "skip" for change in changes)
    logger.info("Sidecars that would change: %d." if dry_run else "Sidecars changed: %d.", changed_count)
