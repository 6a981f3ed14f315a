"""Result tables as CSV for a spreadsheet, or as LaTeX for a paper."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from engine.analysis.comparison import Comparison, ThresholdPair
from engine.export.checksums import append_checksum, has_recorded_checksum, has_valid_checksum
from engine.export.destination import encode_csv, write_table
from engine.export.inputs import describe_method, describe_split
from engine.models.method import Method
from engine.models.threshold_curves import METRIC_NAMES, ThresholdCurves
from engine.utils.atomic_io import check_overwritable
from engine.utils.errors import RegionlensError
from engine.utils.validation import check_type, parse_path
from engine.visualization.messages import find_unsupported_metrics

Row = Sequence[object]
Metrics = Mapping[str, Any]  # Metrics by name; "intervals" maps each name to (low, high).

# The file format's names for the fields of `WordMetrics`, in order.
_WORD_COLUMNS = ("word", "examples", "predicted", "correct", "precision", "recall", "f1")
_PROVENANCE_COLUMNS = ("threshold", "method", "levels", "split")
_HEADINGS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "micro_f1": "Micro-F1",
    "mean_iou": "mIoU",
    "words_recalled": "Words recalled",
    "correct_words": "Correct words",
}
_MAX_ROWS_PER_PAGE = 40

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        # At the start of a row, LaTeX would parse these as options of the preceding line break.
        **{character: "{" + character + "}" for character in "[]*"},
        **dict.fromkeys(map(chr, range(32)), " "),
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)


class _RawLatex(str):
    """A cell that is already LaTeX and must not be escaped."""


def write_approach_table(
    curves: Mapping[str, ThresholdCurves],
    threshold: float,
    path: Path | str,
    *,
    method: Method,
    split: str,
    details: Mapping[str, Metrics] = {},
    overwrite: bool = False,
) -> None:
    """Write one row of metrics for each approach, as in the paper's Table 2.

    `details`, from `engine.analysis.table_details.compute_approach_details`, adds confidence intervals and
    mIoU.
    """
    first_curves = next(iter(curves.values()))
    threshold = first_curves.get_nearest_threshold(threshold)
    results = {
        name: {**approach_curves.get_metrics_at(threshold), **details.get(name, {})}
        for name, approach_curves in curves.items()
    }
    reasons = find_unsupported_metrics(first_curves)
    results = {name: _omit_unknown_precision(row, first_curves) for name, row in results.items()}
    mask_metrics = ("mean_iou",) * any("mean_iou" in row for row in results.values())
    if check_table_path(Path(path), overwrite=overwrite) == "csv":
        provenance, interval_metrics = (
            _get_provenance_cells(method, threshold, split),
            _find_interval_metrics(results.values()),
        )
        rows = [
            (
                name,
                *_get_cells(row, METRIC_NAMES),
                *provenance,
                *_get_cells(row, mask_metrics),
                *_get_interval_cells(row, interval_metrics),
                *_get_unsupported_notes(reasons),
            )
            for name, row in results.items()
        ]
        extra_columns = *mask_metrics, *_get_interval_columns(interval_metrics), *["note"] * bool(reasons)
        content = _encode_rounded_csv(("approach", *METRIC_NAMES, *_PROVENANCE_COLUMNS, *extra_columns), rows)
    else:
        metric_names = ("precision", "recall", "f1", "words_recalled", "correct_words", *mask_metrics)
        rows = [
            (name, *(_format_metric(row, key, reasons) for key in metric_names))
            for name, row in results.items()
        ]
        comments = [
            *describe_method(method, threshold, word_thresholds=first_curves.word_thresholds),
            describe_split(split, first_curves.photo_count),
            *_make_legend(results.values()),
            *_get_unsupported_notes(reasons),
        ]
        content = _encode_latex(("Approach", *(_HEADINGS[key] for key in metric_names)), rows, comments)
    write_table(path, content)


def write_word_table(
    sweep: ThresholdCurves,
    threshold: float,
    path: Path | str,
    *,
    method: Method,
    split: str,
    ious: Mapping[str, float] = {},
    overwrite: bool = False,
) -> None:
    """Write one row of metrics for each word, in alphabetical order.

    `ious`, from `engine.analysis.table_details.compute_word_ious`, adds an IoU column. A calibrated rule adds
    AP, and a word's own threshold replaces `threshold` in its row.
    """
    threshold = sweep.get_nearest_threshold(threshold)
    rows = sweep.compute_word_table(threshold)
    has_ap = method.is_calibrated and "precision" not in find_unsupported_metrics(sweep)
    optional_columns = {"IoU": ious, "AP": sweep.average_precisions if has_ap else {}}
    optional_columns = {name: values for name, values in optional_columns.items() if values}
    row_thresholds = {row.word: sweep.word_thresholds.get(row.word, threshold) for row in rows}
    if check_table_path(Path(path), overwrite=overwrite) == "csv":
        cells = [
            (
                *row,
                *_get_provenance_cells(method, row_thresholds[row.word], split),
                *(values.get(row.word, "") for values in optional_columns.values()),
            )
            for row in rows
        ]
        header = (*_WORD_COLUMNS, *_PROVENANCE_COLUMNS, *map(str.lower, optional_columns))
        content = _encode_rounded_csv(header, cells)
    else:
        comments = [*describe_method(method, threshold), describe_split(split, sweep.photo_count)]
        if "AP" in optional_columns:
            comments.append(f"mAP {sweep.mean_average_precision:.3f}")
        if sweep.word_thresholds:
            optional_columns["Threshold"] = row_thresholds
        cells = [(*row, *(values.get(row.word, "") for values in optional_columns.values())) for row in rows]
        content = _encode_latex([*map(str.capitalize, _WORD_COLUMNS), *optional_columns], cells, comments)
    write_table(path, content)


def write_comparison_table(
    comparison: Comparison,
    path: Path | str,
    thresholds: ThresholdPair | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write `comparison.table(thresholds)` to a `path` that ends in .csv or .tex."""
    check_type("comparison", comparison, Comparison)
    format = check_table_path(parse_path("path", path), overwrite=overwrite)
    results, photo_count = comparison.table(thresholds), len(comparison.photos)
    metric_names, reasons = list(results[0]["intervals"]), comparison.unsupported
    results = [_omit_unknown_precision(row, comparison.curves[0]) for row in results]
    if format == "csv":
        provenance = (
            comparison.split,
            photo_count,
            len(comparison.vocabulary),
            *_get_unsupported_notes(reasons),
        )
        rows = [
            (
                *_get_cells(row, ("name", "threshold", *metric_names)),
                *_get_interval_cells(row, metric_names),
                *provenance,
            )
            for row in results
        ]
        content = _encode_rounded_csv(
            (
                "space",
                "threshold",
                *metric_names,
                *_get_interval_columns(metric_names),
                "split",
                "photos",
                "words",
                *["note"] * bool(reasons),
            ),
            rows,
        )
    else:
        rows = [
            (
                *_get_cells(row, ("name", "threshold")),
                *(_format_metric(row, key, reasons) for key in metric_names),
            )
            for row in results
        ]
        comments = [
            describe_split(comparison.split, photo_count),
            f"{len(comparison.vocabulary):,} words",
            *_make_legend(results),
            *_get_unsupported_notes(reasons),
        ]
        content = _encode_latex(
            ("Space", "Threshold", *(_HEADINGS[key] for key in metric_names)), rows, comments
        )
    write_table(path, content)


def check_table_path(path: Path, *, overwrite: bool = False) -> str:
    """Raise the error that the table writers would raise for `path`, or return "csv" or "tex"."""
    format = path.suffix[1:].lower()
    if format not in ("csv", "tex"):
        raise RegionlensError(f"Cannot save a table as {path}: end its name with .csv or .tex.")
    if not overwrite:
        check_overwritable(path, has_recorded_checksum if format == "csv" else has_valid_checksum)
    return format


def _omit_unknown_precision(row: Metrics, curves: ThresholdCurves) -> dict[str, Any]:
    """Blank the metrics in which unreviewed words would count as false positives."""
    omitted = dict.fromkeys(() if curves.is_precision_known else find_unsupported_metrics(curves))
    intervals = {
        key: None if key in omitted else interval for key, interval in row.get("intervals", {}).items()
    }
    return {**row, **omitted, "intervals": intervals}


def _get_cells(row: Metrics, keys: Iterable[str]) -> list[object]:
    return ["" if row.get(key) is None else row[key] for key in keys]


def _find_interval_metrics(rows: Iterable[Metrics]) -> list[str]:
    """Return the names of the metrics that have a confidence interval in any row."""
    return list({key: None for row in rows for key, interval in row.get("intervals", {}).items() if interval})


def _get_interval_columns(metric_names: Iterable[str]) -> list[str]:
    return [f"{key}_{end}" for key in metric_names for end in ("low", "high")]


def _get_interval_cells(row: Metrics, metric_names: Iterable[str]) -> list[object]:
    return [bound for key in metric_names for bound in row.get("intervals", {}).get(key) or ("", "")]


def _get_unsupported_notes(reasons: Mapping[str, str]) -> list[str]:
    """Return a list with the first reason why a metric is unsupported, or an empty list."""
    return list(reasons.values())[:1]


def _format_metric(row: Metrics, key: str, reasons: Mapping[str, str]) -> object:
    if key in reasons:
        return _RawLatex("\\textendash")
    interval = row.get("intervals", {}).get(key)
    return (
        _RawLatex(rf"${row[key]:.3f}_{{{interval[0]:.3f}}}^{{{interval[1]:.3f}}}$")
        if interval
        else row.get(key, "")
    )


def _make_legend(rows: Iterable[Metrics]) -> list[str]:
    intervals = ["small figures bound 95 percent bootstrap intervals"] * bool(_find_interval_metrics(rows))
    return ["precision and recall are means per word", *intervals]


def _get_provenance_cells(method: Method, threshold: float, split: str) -> Row:
    return threshold, str(method), " ".join(map(str, method.levels)), split


def _encode_rounded_csv(header: Sequence[str], rows: Sequence[Row]) -> bytes:
    return encode_csv(
        header, [[round(cell, 6) if isinstance(cell, float) else cell for cell in row] for row in rows]
    )


def _encode_latex(header: Sequence[str], rows: Sequence[Row], comments: Sequence[str]) -> bytes:
    is_multipage = len(rows) > _MAX_ROWS_PER_PAGE
    environment = "longtable" if is_multipage else "tabular"
    lines = [
        f"% {'; '.join(comments)}",
        rf"% Needs \usepackage{{booktabs{',longtable' * is_multipage}}}",
        rf"\begin{{{environment}}}{{l{'r' * (len(header) - 1)}}}",
        r"\toprule",
        _format_latex_row(header),
        r"\midrule" + r"\endhead" * is_multipage,
        *map(_format_latex_row, rows),
        r"\bottomrule",
        rf"\end{{{environment}}}",
        "",
    ]
    return append_checksum("\n".join(lines).encode(errors="replace"), b"%% %s")


def _format_latex_row(row: Row) -> str:
    cells = map(_format_latex_cell, row)
    # Prevent the ligatures of doubled hyphens and commas.
    return re.sub(r"([-,])(?=\1)", r"\1{}", " & ".join(cells)) + r" \\"


def _format_latex_cell(cell: object) -> str:
    if isinstance(cell, _RawLatex):
        return cell
    if cell is None:
        return "\\textendash"
    return f"{cell:.3f}" if isinstance(cell, float) else str(cell).translate(_LATEX_ESCAPES)
