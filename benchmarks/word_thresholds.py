"""Whether per-word thresholds, chosen on held-out training photos, keep their precision on test photos."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import ResultRow
from engine import Method, Study, load_dataset, train
from engine.models.threshold_curves import ThresholdCurves, compute_threshold_curves
from engine.training.train import find_trained_space
from engine.types.keyword_matrix import KeywordMatrix

_TARGET_PRECISION, _MIN_TEST_PRECISION = 0.9, 0.85


def measure_target_precision(data_directory: Path) -> Iterator[ResultRow]:
    for name in ("voc2007", "msrc21"):
        dataset = load_dataset(data_directory / name)
        space = find_trained_space(dataset, Method()) or train(dataset)
        _, predictions = Study(dataset, space).predict_words(dataset.test)
        targets = KeywordMatrix.from_keywords([photo.keywords for photo in dataset.test], space.vocabulary)
        curves = compute_threshold_curves(predictions, targets, space.vocabulary)
        tuned_curves = curves.with_word_thresholds(space.tune_thresholds(_TARGET_PRECISION).thresholds)
        title = f"Target precision {_TARGET_PRECISION}, {name} test"
        yield f"{title}, per word", _summarize_words(tuned_curves, space.threshold), "≥ 90%; ≥ .70"
        if threshold := space.validation["Multi-Seg"].find_threshold_for_precision(_TARGET_PRECISION):
            yield f"{title}, one threshold for micro precision", _summarize_words(curves, threshold), ""
        yield f"mAP, {name} test", f"{curves.mean_average_precision:.3f}", ""


def _summarize_words(curves: ThresholdCurves, threshold: float) -> str:
    """Summarize the words that the test photos have. A word without predictions has a precision of 0."""
    rows = [row for row in curves.compute_word_table(threshold) if row.keyword_count]
    passing_count = sum((row.precision or 0) >= _MIN_TEST_PRECISION for row in rows)
    return (
        f"{passing_count} of {len(rows)} words reach {_MIN_TEST_PRECISION}; "
        f"mean recall {np.mean([row.recall for row in rows]):.3f}"
    )
