"""`regionlens inspect`: what was read, and what was skipped."""

import argparse
from collections import Counter

from engine.cli.shared import open_dataset, show_progress
from engine.datasets.ground_truth import find_ground_truth
from engine.export.results import check_json, describe_dataset, get_mask_status, write_report
from engine.types.vocabulary import MIN_EXAMPLE_COUNT, count_keywords, find_rare_keywords
from engine.utils.errors import RegionlensError


def run_command(args: argparse.Namespace) -> None:
    if args.json:
        check_json(args.json, overwrite=args.overwrite)
    with show_progress() as progress:
        dataset = open_dataset(args, progress, verify=True)
    if args.json:
        write_report(describe_dataset(dataset), args.json, overwrite=args.overwrite)
        return
    keyworded_count = sum(bool(photo.keywords) for photo in dataset.photos)
    print(
        f"Photos: {len(dataset.photos)} ({keyworded_count} with keywords). Skipped: {len(dataset.skipped)}."
    )
    if split_counts := Counter(photo.split for photo in dataset.photos if photo.split):
        print("Splits:", ", ".join(f"{count} {split}" for split, count in split_counts.most_common()))
    if status_counts := Counter(filter(None, map(get_mask_status, dataset.photos))):
        print(f"Photos with masks: {status_counts['edited']} edited, {status_counts['finished']} finished.")
    print(dataset.origin)
    try:
        ground_truth_summary = find_ground_truth(dataset)[1]
    except RegionlensError as error:
        ground_truth_summary = f"The ground truth is not used: {error}"
    if ground_truth_summary:
        print(ground_truth_summary)
    rare_words = set(find_rare_keywords(dataset))
    for word, count in sorted(
        count_keywords(dataset.photos).items(), key=lambda entry: (-entry[1], entry[0])
    ):
        print(
            f"{count:7}  {word}"
            + (f"  (fewer than {MIN_EXAMPLE_COUNT} training photos)" if word in rare_words else "")
        )
