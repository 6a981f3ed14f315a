"""Annotation time of each rule on photos with cached features."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import ResultRow
from engine import Method, Study, load_dataset, train
from engine.training.train import find_trained_space
from engine.utils.errors import ignore_progress

_REPEAT_COUNT = 3


def measure_annotation_speed(data_directory: Path) -> Iterator[ResultRow]:
    corel, milliseconds_by_rule = load_dataset(data_directory / "corel5k"), {}
    for rule in ("paper", "learned"):
        method = Method("dinov2", rule)
        study, times = Study(corel, find_trained_space(corel, method) or train(corel, method)), []
        for _ in range(_REPEAT_COUNT):
            start = time.perf_counter()
            study.annotations(corel.test).collect_words_and_labels(ignore_progress)
            times.append(1000 * (time.perf_counter() - start) / len(corel.test))
        milliseconds_by_rule[rule] = min(times)
    paper, learned = milliseconds_by_rule.values()
    result = f"{paper:.1f} ms a photo against {learned:.1f} ms: {paper / learned:.1f}×"
    yield "Words and labels of analysed Corel5k photos, `dinov2`, `paper` against `learned`", result, "≤ 3×"
