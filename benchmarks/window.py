"""How quickly the real window answers, with all panels open.

python -m benchmarks.window DATASET [--space SPACE] [--descriptor D --rule R]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.window_driver import (
    WINDOW_SIZE,
    Environment,
    build_call_command,
    compute_p95,
    measure_latencies,
    measure_longest_stall,
    open_display,
    open_labeled_window,
    run_in_process,
    wait_until,
    wait_until_idle,
)
from engine.models.method import DESCRIPTORS, RULES, Method

if TYPE_CHECKING:
    from gui.main_window import MainWindow

Row = tuple[str, str, str]

_LAUNCH_COUNT = 5
_TRAINING_SECONDS = 20
_FRAME_MILLISECONDS = 16
_MILLISECONDS_BETWEEN_PHOTOS = 100  # A key held down, or pressed as fast as a photo can be glanced at.
_EXPORT_COUNT = 100
_BASELINE_SCRIPT = """
import os, pyqtgraph as pg
from PySide6.QtWidgets import QApplication
application = QApplication([])
window = pg.PlotWidget()
window.resize(%d, %d)
window.show()
while not window.windowHandle().isExposed():
    application.processEvents()
application.processEvents()
print(flush=True)
os._exit(0)
"""


def measure_window(
    dataset: str | Path,
    space: Path | None = None,
    method: Method | None = None,
    cache_directory: Path | None = None,
    training_seconds: int = _TRAINING_SECONDS,
) -> list[Row]:
    """Time the window on `dataset`. Without `space`, it is trained first unless a cached space exists."""
    method = method or Method()
    open_arguments = dataset, space, (method.descriptor, method.rule)
    with open_display(cache_directory) as environment:
        times, stalls = run_in_process(environment, _measure_session, *open_arguments, training_seconds)
        reopening = statistics.median(
            _measure_first_output(build_call_command(_launch_window, *open_arguments), environment)
            for _ in range(3)
        )
    return [
        ("Slider step with repaint, p95", f"{times['slider']:.1f} ms", "≤ 10 ms"),
        ("Slider at rest to its fused map, p95", f"{times['slid map']:.0f} ms", ""),
        ("Next photo, p95", f"{times['photo']:.1f} ms", "≤ 50 ms"),
        ("Next photo with its fused map, p95", f"{times['map']:.0f} ms", ""),
        ("Segment click to evidence, p95", f"{times['evidence']:.1f} ms", "≤ 100 ms"),
        ("Reopening the dataset", f"{reopening:.2f} s", ""),
        *((f"Longest stall while {job}", f"{stall:.0f} ms", "≤ 100 ms") for job, stall in stalls.items()),
    ]


def measure_on_corel(data_directory: Path) -> Iterator[Row]:
    for method in (Method(), Method("classic", "paper")):
        for name, *others in measure_window(data_directory / "corel5k", method=method):
            yield f"{name}, Corel5k, {method}", *others


def measure_slider(data_directory: Path) -> Iterator[Row]:
    """Time a slider step for every method, on VOC 2007."""
    with open_display() as environment:
        for method in (Method(descriptor, rule) for descriptor in DESCRIPTORS for rule in RULES):
            step = run_in_process(
                environment,
                _measure_slider_alone,
                data_directory / "voc2007",
                None,
                (method.descriptor, method.rule),
            )
            yield f"Slider step with repaint, p95, VOC 2007, {method}", f"{step:.1f} ms", "≤ 10 ms"


def measure_launch(data_directory: Path) -> Iterator[Row]:
    commands = (
        [sys.executable, "-c", _BASELINE_SCRIPT % WINDOW_SIZE],
        build_call_command(_launch_window, "demo"),
    )
    with open_display() as environment:
        rounds = [
            [_measure_first_output(command, environment) for command in commands]
            for _ in range(1 + _LAUNCH_COUNT)
        ]
    bare, demo = map(statistics.median, zip(*rounds[1:], strict=True))  # The first round compiles.
    result = f"{demo:.2f} s, {demo / bare:.2f}× a bare PySide6 and pyqtgraph window's {bare:.2f} s"
    yield "Launch to the labelled demo, fused map included", result, "≤ 1.7×"


def _measure_first_output(command: list[str], environment: Environment) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout
        if not process.stdout.readline():
            raise SystemExit(f"No window came from {command}.")
        seconds = time.perf_counter() - start
        process.communicate()
        return seconds


def _launch_window(dataset: str, space: str | None = None, method: Sequence[str] = ()) -> None:
    window = open_labeled_window(dataset, space, method)
    print(flush=True)
    window.close()


def _measure_slider_alone(dataset: str, space: str | None, method: Sequence[str]) -> float:
    window = open_labeled_window(dataset, space, method)
    _open_all_panels(window)
    wait_until_idle(window)
    step = _measure_slider(window)["slider"]
    window.close()
    return step


def _measure_session(
    dataset: str, space: str | None, method: Sequence[str], training_seconds: int
) -> list[dict[str, float]]:
    window = open_labeled_window(dataset, space, method)
    wait = partial(wait_until_idle, window)
    stalls = {"labelling all photos": measure_longest_stall(partial(_open_all_panels, window), wait)}
    times = _measure_slider(window) | _measure_navigation(window)
    with tempfile.TemporaryDirectory() as directory:
        for job, start in _create_job_starters(window, Path(directory), training_seconds).items():
            stalls[job] = measure_longest_stall(start, wait)
        window.close()
    return [times, stalls]


def _open_all_panels(window: "MainWindow") -> None:
    space = window.state.main_model.space
    assert space
    window.arrange_panels(plots_below=True)
    window.show_tab("Words")
    window.session.evidence.choose_word(space.vocabulary[space.example_counts.argmax()])


def _measure_slider(window: "MainWindow") -> dict[str, float]:
    """Time the slider's full range on six photos: three with the word table, three with evidence."""
    import numpy as np

    session, state, slider_widget = window.session, window.state, window.threshold_bar.slider
    slides, maps = [], []
    for position, index in enumerate(np.random.default_rng(0).choice(state.listed_indices, size=6).tolist()):
        session.browser.go_to_photo(index)
        wait_until_idle(window)
        if position >= 3:
            session.evidence.select_next_segment(1)
        steps = [partial(slider_widget.setValue, step) for step in range(0, slider_widget.maximum() + 1, 2)]
        slides += measure_latencies(steps, lambda: True, _FRAME_MILLISECONDS)
        prediction_controller = session.get_controllers(state.main_model).prediction
        maps += measure_latencies(steps[::-20], lambda: prediction_controller.is_map_current, 100)  # noqa: B023
    session.thresholds.reset_threshold()
    return {"slider": compute_p95(slides), "slid map": compute_p95(maps)}


def _measure_navigation(window: "MainWindow") -> dict[str, float]:
    import numpy as np
    from PySide6.QtCore import QPointF, Qt
    from PySide6.QtTest import QTest

    session, state, random = window.session, window.state, np.random.default_rng(0)
    session.browser.go_to_photo(state.listed_indices[len(state.listed_indices) // 3])
    wait_until_idle(window)
    keys, pause = (
        [partial(QTest.keyClick, window.view_grid, Qt.Key.Key_Right)] * 50,
        _MILLISECONDS_BETWEEN_PHOTOS,
    )
    photos = measure_latencies(keys, lambda: state.image and state.main_model.annotation, pause)
    maps = measure_latencies(keys, lambda: state.image and state.main_model.fused_overlay, pause)
    clicks = []
    for _ in range(60):
        session.browser.move_by_rows(-1)
        wait_until(lambda: not session.is_busy)
        view = window.view_grid.views[int(random.choice(state.main_model.method.levels))]
        point = view.view_transform.to_pixels.map(QPointF(*random.uniform(0.05, 0.95, 2))).toPoint()
        click = partial(QTest.mouseClick, view, Qt.MouseButton.LeftButton, pos=point)
        clicks += measure_latencies([click], partial(_has_evidence, window))
    return {"photo": compute_p95(photos), "map": compute_p95(maps), "evidence": compute_p95(clicks)}


def _has_evidence(window: "MainWindow") -> bool:
    """Return whether the evidence is listed and all of its visible thumbnails are loaded."""
    if window.state.evidence is None or window.session.cutouts.is_busy:
        return False
    window.inspector.evidence_panel.photo_gallery.viewport().repaint()
    return not window.session.cutouts.is_busy


def _create_job_starters(
    window: "MainWindow", directory: Path, training_seconds: int
) -> dict[str, Callable[[], object]]:
    """Return a function that starts each kind of background job, by its description."""
    from PIL import Image
    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication

    from engine.export import dispatch
    from engine.utils.cache import Cache

    session, state, model = window.session, window.state, window.state.main_model
    assert state.dataset and state.photo and model.study
    request = dispatch.ExportRequest(model.study, state.dataset.photos[:_EXPORT_COUNT], model.threshold)
    masks = partial(dispatch.write_results, request, "masks", directory / "masks", False)
    with Image.open(state.photo.path) as image:
        large_image = image.convert("RGB").resize((6000, 4000))
    large_image.putpixel((0, 0), tuple(time.time_ns().to_bytes(8)[-3:]))  # So that no cache has it.
    large_image.save(directory / "new.jpg", quality=95)

    def open_preview(command: str) -> None:
        window.action_registry[command].trigger()
        wait_until_idle(window)
        QApplication.activeModalWidget().close()

    def start_training() -> None:
        """Train with an empty cache, and cancel after `training_seconds`, which must not stall either."""
        state.options = replace(state.options, cache=Cache(directory / "cache"))
        session.training.train_space()
        QTimer.singleShot(1000 * training_seconds, session.jobs.cancel_all_jobs)

    return {
        "previewing a figure": partial(open_preview, "figure"),
        "drawing a grid of suggestions": partial(open_preview, "grid"),
        "exporting masks": partial(session.jobs.start_job, "export", "Exporting", masks, lambda _: None),
        "analysing a dropped 24-megapixel photo": partial(
            session.datasets.open_dropped_paths, [directory / "new.jpg"]
        ),
    } | ({"training": start_training} if training_seconds else {})


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the window.")
    parser.add_argument("dataset")
    parser.add_argument("--space", type=Path)
    parser.add_argument("--descriptor", choices=DESCRIPTORS, default=Method.descriptor)
    parser.add_argument("--rule", choices=RULES, default=Method.rule)
    parser.add_argument("--cache-dir", type=Path)
    parser.add_argument("--training-seconds", type=int, default=_TRAINING_SECONDS, help="0 does not train")
    arguments = parser.parse_args()
    method = Method(arguments.descriptor, arguments.rule)
    print("| Measure | Result | Target |\n|---|---|---|")
    for row in measure_window(
        arguments.dataset, arguments.space, method, arguments.cache_dir, arguments.training_seconds
    ):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
