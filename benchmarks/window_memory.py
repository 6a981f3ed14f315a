"""Resident memory of the window during a long session of seeded random user events.

python -m benchmarks.window_memory [EVENT_COUNT]
"""

import random
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import psutil

from benchmarks.common import ResultRow
from benchmarks.window_driver import (
    open_display,
    open_labeled_window,
    run_in_process,
    wait_until,
    wait_until_idle,
)

if TYPE_CHECKING:
    from gui.main_window import MainWindow

_BASELINE_EVENT_COUNT = 500  # The caches have filled by then.
_SAMPLE_INTERVAL = 250  # In events.
_EVENT_TIMEOUT = 0.1  # Seconds that the user waits for background work before the next event.


def measure_memory(event_count: int = 3000) -> Iterator[ResultRow]:
    """Measure on the demo, whose review file goes to the temporary data directory of `open_display`."""
    with open_display() as environment:
        samples = dict(run_in_process(environment, _sample_memory, event_count))
    baseline = samples[_BASELINE_EVENT_COUNT]
    peak = max(megabytes for count, megabytes in samples.items() if count >= _BASELINE_EVENT_COUNT)
    series = ", ".join(f"{megabytes:.0f}" for megabytes in samples.values())
    yield f"Resident memory every {_SAMPLE_INTERVAL} random events", f"{series} MB", ""
    name = f"Peak growth from event {_BASELINE_EVENT_COUNT} to {event_count:,}"
    yield name, f"{peak / baseline - 1:.0%}", "≤ 15%"


def _sample_memory(event_count: int) -> list[tuple[int, float]]:
    """Return (events so far, resident megabytes of the window's process) pairs."""
    window = open_labeled_window("demo")
    wait_until_idle(window)
    generator, process = random.Random(0), psutil.Process()
    events, weights = zip(*_create_events(window, generator), strict=True)
    samples = [(0, process.memory_info().rss / 1e6)]
    for count, event in enumerate(generator.choices(events, weights, k=event_count), 1):
        event()
        _wait_after_event(window)
        if count % _SAMPLE_INTERVAL == 0:
            samples.append((count, process.memory_info().rss / 1e6))
    window.close()
    return samples


def _wait_after_event(window: "MainWindow") -> None:
    from PySide6.QtCore import QEvent
    from PySide6.QtWidgets import QApplication

    deadline = time.perf_counter() + _EVENT_TIMEOUT
    QApplication.processEvents()
    wait_until(lambda: not window.session.is_busy or time.perf_counter() > deadline)
    # `QApplication.exec` does this, and `processEvents` does not.
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def _create_events(window: "MainWindow", generator: random.Random) -> list[tuple[Callable[[], object], int]]:
    """Return each kind of user event with its relative frequency."""
    from gui.state.values import NormalizedPoint

    session, state, slider = window.session, window.state, window.threshold_bar.slider
    editing = session.editing

    def choose_point() -> NormalizedPoint:
        return NormalizedPoint(generator.random(), generator.random())

    def select_point() -> None:
        session.evidence.select_point(choose_point())

    def correct_region() -> None:
        select_point()
        session.segment_review.correct_region(generator.choice(state.main_model.space.vocabulary))

    def paint_stroke() -> None:
        editing.start_editing(generator.choice(("brush", "eraser")))
        editing.choose_word(generator.choice(state.main_model.space.vocabulary))
        editing.start_stroke(choose_point(), state.tool == "eraser")
        for _ in range(5):
            editing.extend_stroke(choose_point())
        editing.end_stroke()

    def fill_polygon() -> None:
        editing.start_editing("polygon")
        editing.choose_word(generator.choice(state.main_model.space.vocabulary))
        editing.apply_polygon([[choose_point() for _ in range(5)]])

    def change_instances() -> None:
        editing.start_editing("select")
        for _ in range(2):
            editing.select_instance_at(choose_point(), is_toggle=True)
        generator.choice((editing.merge_selection, editing.delete_selection))()

    return [
        (correct_region, 2),
        (paint_stroke, 6),
        (fill_polygon, 1),
        (change_instances, 2),
        (editing.finish_photo, 1),
        (editing.stop_editing, 3),
        (lambda: window.view_grid.zoom_by(generator.choice((0.5, 2))), 2),
        (editing.undo_step, 8),
        (editing.redo_step, 1),
        (session.segment_review.accept_word, 1),
        (session.segment_review.reject_word, 1),
        (select_point, 4),
        (partial(session.browser.move_by_rows, 1), 3),
        (lambda: session.browser.go_to_photo(generator.choice(state.listed_indices)), 4),
        (lambda: slider.setValue(generator.randint(0, slider.maximum())), 4),
        (lambda: session.evidence.select_ranked_word(generator.randrange(3)), 2),
        (lambda: session.evidence.choose_word(generator.choice(state.main_model.space.vocabulary)), 2),
        (lambda: window.inspector.setCurrentIndex(generator.randrange(window.inspector.count())), 2),
        (session.comparison.toggle_comparison, 1),
    ]


if __name__ == "__main__":
    for row in measure_memory(*map(int, sys.argv[1:])):
        print("|", " | ".join(row), "|")
