"""Photo-level annotation accuracy with default settings."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import baselines
from benchmarks.common import ResultRow
from benchmarks.photo_words import build_probe_inputs, compute_micro_f1, train_photo_level_space
from engine import Method, Study, evaluate, load_dataset, train

_TABLE_2 = {
    "Multi-Seg": ".107 / .139",
    "4-Seg": ".103 / .129",
    "6-Seg": ".106 / .128",
    "8-Seg": ".100 / .127",
}
_FEW_PHOTO_COUNT, _DRAW_COUNT = 300, 3


def measure_paper_method(data_directory: Path) -> Iterator[ResultRow]:
    report = evaluate(load_dataset(data_directory / "corel5k"), Method("classic", "paper"))
    for name, row in report["approaches"].items():
        result = ", ".join(
            f"{key[0].upper()} {_format_interval(row, key)}" for key in ("precision", "recall")
        )
        details = f"F1 {row['f1']:.3f}, N+ {row['words_recalled']}, t = {row['threshold']}"
        yield f"Corel5k, classic + paper, {name}", f"{result}, {details}", f"the paper: {_TABLE_2[name]}"
    yield from _format_multi_seg_differences(report)


def measure_top_five(data_directory: Path) -> Iterator[ResultRow]:
    corel = load_dataset(data_directory / "corel5k")
    report = evaluate(corel)
    for name, row in report["approaches"].items():
        target = "F1 ≥ .54, N+ ≥ 205" if name == "Multi-Seg" else ""
        yield f"Corel5k top five, dinov2 + learned, {name}", _format_top_five(row), target
    yield from _format_multi_seg_differences(report)
    multi_seg = report["approaches"]["Multi-Seg"]
    yield "Corel5k F1, 95% interval", _format_interval(multi_seg, "f1"), ""
    yield "Corel5k micro-F1 at the default threshold", f"{multi_seg['at_threshold']['micro_f1']:.3f}", ""
    yield "Corel5k calibration error", f"{multi_seg['calibration_error']:.3f}", "≤ .05"
    for method, target in ((Method("dinov2", "paper"), ""), (Method("classic", "learned"), "F1 ≥ .25")):
        yield (
            f"Corel5k top five, {method}",
            _format_top_five(evaluate(corel, method)["approaches"]["Multi-Seg"]),
            target,
        )

    training_set, test_inputs, targets = build_probe_inputs(corel)
    study = Study(corel, train(corel))
    probabilities = np.array([study.place(photo).scores.probabilities for photo in corel.test])
    yield (
        "Corel5k, dinov2 + learned, the five most confident",
        _format_top_five(baselines.evaluate_top_five(probabilities, targets)),
        "",
    )
    for name, taggers in (("2PKNN", baselines.TWO_PASS_KNNS), ("logistic probe", baselines.PROBES)):
        scores = baselines.predict_scores(
            baselines.select_by_top_five(taggers, training_set), training_set, test_inputs
        )
        yield (
            f"Corel5k top five, {name} on the same features",
            _format_top_five(baselines.evaluate_top_five(scores, targets)),
            "",
        )


def measure_few_photos(data_directory: Path) -> Iterator[ResultRow]:
    for source in (data_directory / "corel5k", data_directory / "msrc21", "demo"):
        dataset, own_scores, probe_scores = load_dataset(source), [], []
        for seed in range(_DRAW_COUNT if len(dataset.training) > _FEW_PHOTO_COUNT else 1):
            training = dataset.training
            sample = [
                training[i] for i in np.random.default_rng(seed).permutation(len(training))[:_FEW_PHOTO_COUNT]
            ]
            subset = replace(dataset, photos=(*sample, *dataset.test))
            own_scores.append(compute_micro_f1(train_photo_level_space(subset), subset.test))
            training_set, test_inputs, targets = build_probe_inputs(subset)
            probe, threshold = baselines.select_by_micro_f1(baselines.PROBES, training_set)
            probe_scores.append(
                baselines.compute_metrics(
                    baselines.predict_scores(probe, training_set, test_inputs) >= threshold, targets
                )["micro_f1"]
            )
        result = f"{np.mean(own_scores):.3f}; logistic probe {np.mean(probe_scores):.3f}"
        yield f"Micro-F1 from {len(sample)} photos, {Path(source).name}", result, "no worse than the probe"


def _format_multi_seg_differences(report: dict) -> Iterator[ResultRow]:
    (_, multi_seg), *single_levels = report["approaches"].items()
    for name, row in single_levels:
        low, high = row["intervals"]["multi_seg_lead"]
        yield (
            f"Multi-Seg's lead in F1 over {name}",
            f"{multi_seg['f1'] - row['f1']:+.3f} [{low:+.3f}, {high:+.3f}]",
            "",
        )


def _format_interval(row: dict, key: str) -> str:
    return "{:.3f} [{:.3f}, {:.3f}]".format(row[key], *row["intervals"][key])


def _format_top_five(row: dict) -> str:
    return f"P {row['precision']:.3f}, R {row['recall']:.3f}, F1 {row['f1']:.3f}, N+ {row['words_recalled']}"
