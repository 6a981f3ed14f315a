"""The incremental threshold sweep of the `paper` rule, against a dense product for each threshold."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import ResultRow, measure_seconds
from engine import Extractor, Method, load_dataset
from engine.models.paper import PaperRule
from engine.models.paper_sweep import sweep_thresholds
from engine.models.predictions import PREDICTION_DTYPE
from engine.models.rule import NOT_IN_TRAINING_SET
from engine.regions.features import extract_features
from engine.training.inputs import extract_training_set
from engine.utils.errors import ignore_progress


def measure_threshold_sweep(data_directory: Path) -> Iterator[ResultRow]:
    corel, extractor, method = (
        load_dataset(data_directory / "corel5k"),
        Extractor("classic"),
        Method("classic", "paper"),
    )
    training_set = extract_training_set(corel.training, extractor, ignore_progress)
    _, test = extract_features(corel.test, extractor, ignore_progress)
    times = np.sum(
        [_measure_sweeps(training_set, test, levels, method) for levels in method.approaches.values()], axis=0
    )
    result = f"{times[0]:.1f} s against {times[1]:.0f} s: {times[1] / times[0]:.0f}×"
    yield (
        f"Four approaches' curves on Corel5k, {len(PaperRule.get_threshold_grid(test))} thresholds",
        result,
        "≥ 20×",
    )


def _measure_sweeps(training_set, test, levels, method) -> tuple[float, float]:
    rule, thresholds = (
        PaperRule.from_features(training_set.features.select_levels(levels), training_set.keywords),
        PaperRule.get_threshold_grid(test),
    )
    max_similarities, counts = rule.compute_similarities(
        test.select_levels(levels), np.full(len(test), NOT_IN_TRAINING_SET)
    )
    predicted, dense_best = (
        np.zeros((len(thresholds), len(test), 5), PREDICTION_DTYPE),
        np.zeros((len(thresholds), len(test))),
    )
    words = training_set.keywords.to_dense() / np.sqrt(training_set.keywords.counts, dtype=np.float32)

    def run_incremental_sweep() -> None:
        for batch in rule.split_batches(len(test)):
            sweep_thresholds(
                max_similarities[batch], counts[batch], rule.keywords, thresholds, predicted[:, batch]
            )

    def run_dense_sweep() -> None:
        for step, threshold in enumerate(thresholds.astype(np.float32)):
            coordinates = (max_similarities > threshold).reshape(-1, len(words)).astype(np.float32)
            scores = coordinates @ words / np.sqrt(np.maximum(coordinates.sum(axis=1, keepdims=True), 1))
            top_five = np.partition(scores.reshape(len(test), -1, words.shape[1]).max(axis=1), -5)[:, -5:]
            dense_best[step] = top_five.max(axis=1)

    times = measure_seconds(run_incremental_sweep), measure_seconds(run_dense_sweep)
    np.testing.assert_allclose(predicted["score"][:, :, 0], dense_best, atol=1e-5)
    return times
