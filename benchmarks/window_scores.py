"""Slider latency while mIoU is displayed, and while two methods are compared."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import ResultRow
from benchmarks.window_driver import (
    compute_p95,
    measure_latencies,
    open_display,
    open_labeled_window,
    run_in_process,
    wait_until,
    wait_until_idle,
)

_FRAME_MILLISECONDS = 16
_PHOTO_COUNT = 4


def measure_slider(data_directory: Path) -> Iterator[ResultRow]:
    with open_display() as environment:
        for description, step in run_in_process(
            environment, _measure_sliders, data_directory / "msrc21"
        ).items():
            yield f"Slider step with repaint, p95, MSRC-21, {description}", f"{step:.1f} ms", "≤ 16 ms"


def _measure_sliders(dataset: str) -> dict[str, float]:
    window = open_labeled_window(dataset)
    state, session = window.state, window.session

    def measure_slider(slider_widget) -> float:
        times = []
        for index in state.listed_indices[:: len(state.listed_indices) // _PHOTO_COUNT][:_PHOTO_COUNT]:
            session.browser.go_to_photo(index)
            wait_until_idle(window)
            steps = [
                partial(slider_widget.setValue, step) for step in range(0, slider_widget.maximum() + 1, 2)
            ]
            times += measure_latencies(steps, lambda: True, _FRAME_MILLISECONDS)
        return compute_p95(times)

    wait_until(lambda: len(state.main_model.region_sweeps) == len(state.main_model.study.splits))
    window.action_registry["errors"].trigger()
    results = {}
    for tab in ("Errors", "Words"):
        window.show_tab(tab)
        results[f"mIoU, wrong pixels and the {tab} tab"] = measure_slider(window.threshold_bar.slider)
    session.thresholds.reset_threshold()
    window.action_registry["compare"].trigger()
    wait_until(lambda: state.comparison and state.comparison.region_sweeps)
    results["two methods, the first one's slider"] = measure_slider(window.threshold_bar.slider)
    results["two methods, the second one's slider"] = measure_slider(window.score_tabs.compare_panel.slider)
    window.close()
    return results
