"""The mask editor's latency: on a 24-megapixel photo, and on the metrics of a large collection."""

import math
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.common import ResultRow
from benchmarks.window_driver import (
    compute_p95,
    measure_latencies,
    measure_longest_stall,
    open_display,
    open_labeled_window,
    run_in_process,
    wait_until,
    wait_until_idle,
)

if TYPE_CHECKING:
    from gui.main_window import MainWindow

_PHOTO_COUNT = 5000
_EDITED_PHOTO_COUNT, _STROKES_PER_PHOTO = 12, 4
_LARGE_PHOTO_SIZE = (6000, 4000)
_LARGE_PHOTO_STROKE_COUNT = 10  # At each zoom.
_STEPS_PER_STROKE = 40
_STEP_INTERVAL_MILLISECONDS = 8  # A mouse that reports at 125 Hz.
_STROKE_INTERVAL_MILLISECONDS = 700


def measure_brush_latency() -> Iterator[ResultRow]:
    """Paint on a demo photo enlarged to 24 megapixels. No stroke waits for the previous one to be stored."""
    from PIL import Image

    from engine.utils.resource_paths import DEMO_DIRECTORY

    with tempfile.TemporaryDirectory() as temporary, open_display() as environment:
        directory = shutil.copytree(DEMO_DIRECTORY, Path(temporary) / "demo")
        with Image.open(directory / "photos" / "calf.jpg") as image:
            image.resize(_LARGE_PHOTO_SIZE).save(directory / "large.jpg")
        times = run_in_process(environment, _measure_brush, directory)
    yield "Brush step at 24 megapixels, whole photo, p95", f"{times['whole']:.1f} ms", "≤ 16 ms"
    yield "Brush step at 24 megapixels, 8× zoom, p95", f"{times['zoomed']:.1f} ms", "≤ 16 ms"
    yield "Ending a stroke, p95", f"{times['release']:.1f} ms", "≤ 16 ms"
    yield "A stroke's end to its stored map on screen", f"{times['stored']:.0f} ms", ""
    yield "Longest stall while a stroke is stored", f"{times['stall']:.0f} ms", "≤ 100 ms"


def measure_edit_latency(data_directory: Path) -> Iterator[ResultRow]:
    """VOC 2007, filled up with Corel5k's photos. It is made of links, so that no decision goes to either."""
    with tempfile.TemporaryDirectory() as temporary, open_display() as environment:
        directory, voc = Path(temporary), data_directory / "voc2007"
        for file in filter(Path.is_file, voc.rglob("*")):
            _link_file(file, directory / file.relative_to(voc))
        missing_count = _PHOTO_COUNT - len(list((directory / "images").iterdir()))
        for photo in sorted((data_directory / "corel5k" / "images").iterdir())[:missing_count]:
            _link_file(photo, directory / "more" / photo.name)
        times = run_in_process(environment, _measure_edits, directory)
    yield "A stroke to this photo's stored map, p95", f"{times['map']:.0f} ms", "≤ 100 ms"
    yield "Finish to the next photo's map, p95", f"{times['next']:.0f} ms", "≤ 200 ms"
    yield f"A stroke to the photos that it changed, of {_PHOTO_COUNT:,}", f"{times['changed']:.1f} s", "≤ 3 s"
    yield (
        "A stroke to the mIoU curve, with the changed photos scored again",
        f"{times['curve']:.1f} s",
        "≤ 3 s",
    )
    yield "The same with every masked validation photo scored again", f"{times['whole']:.1f} s", "≤ 3 s"
    yield "Longest stall meanwhile", f"{times['stall']:.0f} ms", "≤ 100 ms"


def _link_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.symlink_to(source)


def _draw_stroke(window: "MainWindow", generator: random.Random) -> list[float]:
    """Press and drag along a random curve across the view. Return each step's latency in milliseconds."""
    from PySide6.QtCore import QPointF, Qt
    from PySide6.QtTest import QTest

    view = window.view_grid.views["editor"]
    rect = view.view_transform.visible_rect
    x_phase, y_phase = generator.uniform(0, math.tau), generator.uniform(0, math.tau)
    offsets = [
        QPointF(rect.width() * math.sin(x_phase + step / 20), rect.height() * math.sin(y_phase + step / 13))
        for step in range(_STEPS_PER_STROKE + 1)
    ]
    start, *positions = ((rect.center() + 0.4 * offset).toPoint() for offset in offsets)
    QTest.mousePress(view, Qt.MouseButton.LeftButton, pos=start)
    moves = [partial(QTest.mouseMove, view, position) for position in positions]
    return measure_latencies(moves, lambda: True, _STEP_INTERVAL_MILLISECONDS)


def _end_stroke(window: "MainWindow") -> None:
    from PySide6.QtCore import Qt
    from PySide6.QtTest import QTest

    QTest.mouseRelease(window.view_grid.views["editor"], Qt.MouseButton.LeftButton)


def _is_map_current(window: "MainWindow") -> bool:
    return bool(window.state.instance_map) and not window.session.editing.is_busy


def _measure_brush(directory: str) -> dict[str, float]:
    window, generator = open_labeled_window(directory), random.Random(0)
    session, state = window.session, window.state
    assert state.dataset
    session.browser.go_to_photo([photo.name for photo in state.dataset.photos].index("large.jpg"))
    session.editing.start_editing("brush")
    times, release_times, end_stroke = {}, [], partial(_end_stroke, window)
    for name, zoom in (("whole", 1), ("zoomed", 8)):
        window.view_grid.zoom_by(zoom)
        wait_until_idle(window)
        step_times = []
        for stroke_index in range(_LARGE_PHOTO_STROKE_COUNT):
            session.editing.choose_numbered_word(stroke_index % 3)
            step_times += _draw_stroke(window, generator)
            release_times += measure_latencies([end_stroke], lambda: True)
        times[name] = compute_p95(step_times)
    wait_until_idle(window)
    _draw_stroke(window, generator)
    (times["stored"],) = measure_latencies([end_stroke], partial(_is_map_current, window))
    _draw_stroke(window, generator)
    times["stall"] = measure_longest_stall(end_stroke, partial(wait_until_idle, window))
    assert state.photo
    if len(state.photo.edits.edits) < 2 * _LARGE_PHOTO_STROKE_COUNT:
        raise RuntimeError(f"Only {len(state.photo.edits.edits)} strokes were stored.")
    window.close()
    return times | {"release": compute_p95(release_times)}


def _measure_edits(directory: str) -> dict[str, float]:
    window, generator = open_labeled_window(directory), random.Random(0)
    session, state, is_map_current = window.session, window.state, partial(_is_map_current, window)
    end_stroke = partial(_end_stroke, window)
    wait_until_idle(window)
    assert state.dataset
    training_indices = [index for index, photo in enumerate(state.dataset.photos) if photo.split == "train"]
    session.editing.start_editing("brush")
    maps, nexts, later = [], [], []
    for number, index in enumerate(generator.sample(training_indices, _EDITED_PHOTO_COUNT)):
        session.browser.go_to_photo(index)
        wait_until(is_map_current)
        for _ in range(_STROKES_PER_PHOTO):
            _draw_stroke(window, generator)
            maps += measure_latencies([end_stroke], is_map_current, _STROKE_INTERVAL_MILLISECONDS)
        if number >= _EDITED_PHOTO_COUNT - 3:
            wait_until_idle(window)
            _draw_stroke(window, generator)
            later.append(_measure_metric_updates(end_stroke, window))
        nexts += measure_latencies([session.editing.finish_photo], is_map_current)
    window.close()
    medians = {
        name: statistics.median(timings[name] for timings in later) for name in ("changed", "curve", "whole")
    }
    return {
        "map": compute_p95(maps),
        "next": compute_p95(nexts),
        "stall": max(timings["stall"] for timings in later),
        **medians,
    }


def _measure_metric_updates(end_stroke: Callable[[], None], window: "MainWindow") -> dict[str, float]:
    """Seconds to the changed photos and to each state of the curve; the longest stall in milliseconds."""
    state, model = window.state, window.state.main_model
    sweeps, times, start = [model.region_sweeps[model.split]], {}, time.perf_counter()

    def is_finished() -> bool:
        if state.changed_photos is not None:
            times.setdefault("changed", time.perf_counter() - start)
        if model.region_sweeps[model.split] is not sweeps[-1]:
            sweeps.append(model.region_sweeps[model.split])
            times.setdefault("curve", time.perf_counter() - start)
            times["whole"] = time.perf_counter() - start
        return len(times) == 3 and not window.session.is_busy

    return {"stall": measure_longest_stall(end_stroke, partial(wait_until, is_finished)), **times}
