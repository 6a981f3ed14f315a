"""`regionlens evaluate`: the paper's Table 2, and as JSON the data of its Figures 2 and 3."""

import argparse
from typing import Any

from engine.analysis.evaluation import evaluate
from engine.cli.shared import build_method, make_runtime_options, open_dataset, show_progress
from engine.export.destination import STANDARD_OUTPUT
from engine.export.results import check_json, write_report

_TOP_FIVE_COLUMNS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "words_recalled": "Recall>0",
    "correct_words": "Correct",
}
_THRESHOLD_COLUMNS = {
    "micro_precision": "Precision",
    "micro_recall": "Recall",
    "micro_f1": "Micro-F1",
    "calibration_error": "ECE",
    "mean_average_precision": "mAP",
}
_LABEL_MAP_COLUMNS = {
    "per_class_accuracy": "Per class",
    "per_pixel_accuracy": "Per pixel",
    "mean_iou": "mIoU",
}


def run_command(args: argparse.Namespace) -> None:
    if args.json:
        check_json(args.json, overwrite=args.overwrite)
    method = build_method(args)
    with show_progress() as progress:
        dataset = open_dataset(args, progress)
        report = evaluate(
            dataset,
            method,
            threshold=args.threshold,
            target_precision=args.target_precision,
            use_masks=args.use_masks,
            refine=args.refine,
            runtime=make_runtime_options(args),
            progress=progress,
        )
    if args.json:
        write_report(report, args.json, overwrite=args.overwrite)
    if args.json == STANDARD_OUTPUT:
        return
    photo_count, word_count = report["scored_photos"], report["scored_words"]
    print(f"{method}. Scored {report['split']} photos: {photo_count}, words: {word_count}.")
    if report["unseen_words"]:
        print(f"Keywords on no training photo, and so not scored: {len(report['unseen_words'])}")
    for text in (*(note["text"] for note in report["notes"]), *dict.fromkeys(report["unsupported"].values())):
        print(text)
    placeholders = dict.fromkeys(report["unsupported"], "-")
    if "precision" in placeholders:
        placeholders["calibration_error"] = placeholders["mean_average_precision"] = "-"
    approaches = {name: {**row, **placeholders} for name, row in report["approaches"].items()}
    _print_table(
        "Five words a photo, mean per word", {"threshold": "Threshold", **_TOP_FIVE_COLUMNS}, approaches
    )
    if method.is_calibrated:
        rows = {name: {**row, **row["at_threshold"], **placeholders} for name, row in approaches.items()}
        _print_table("Words above the threshold, all counted alike", _THRESHOLD_COLUMNS, rows)
    if label_map_rows := {name: row["label_maps"] for name, row in approaches.items() if "label_maps" in row}:
        _print_table("Label maps against the masks", _LABEL_MAP_COLUMNS, label_map_rows)


def _print_table(title: str, columns: dict[str, str], rows: dict[str, dict[str, Any]]) -> None:
    print(f"\n{title}\n{'':10}" + "".join(f"{heading:>11}" for heading in columns.values()))
    for name, row in rows.items():
        values = ("-" if row[key] is None else row[key] for key in columns)
        cells = (f"{value:11.3f}" if isinstance(value, float) else f"{value:>11}" for value in values)
        print(f"{name:10}" + "".join(cells))
