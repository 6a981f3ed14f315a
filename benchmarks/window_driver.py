"""Driving the real window, in a process of its own under Xvfb."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gui.main_window import MainWindow

WINDOW_SIZE = (1640, 1000)
Environment = dict[str, str]


@contextmanager
def open_display(cache_directory: Path | None = None) -> Iterator[Environment]:
    """Start Xvfb, and yield an environment that uses it with empty settings and data directories."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1920x1080x24", "-noreset", "-nolisten", "tcp"]
    with (
        tempfile.TemporaryDirectory() as settings_directory,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server,
    ):
        try:
            assert server.stdout
            display = f":{server.stdout.readline().strip()}"
            environment = os.environ | {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb"}
            environment |= {"XDG_CONFIG_HOME": settings_directory, "XDG_DATA_HOME": settings_directory}
            environment |= {"REGIONLENS_CACHE_DIR": str(cache_directory)} if cache_directory else {}
            environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed program is compiled once.
            yield environment
        finally:
            server.terminate()


def build_call_command(function: Callable[..., Any], *arguments: object) -> list[str]:
    """Build a command that calls `function` and prints its result. Arguments and result are JSON."""
    module = getattr(sys.modules[function.__module__].__spec__, "name", function.__module__)
    call = [f"{module}:{function.__name__}", json.dumps(arguments, default=str)]
    return [sys.executable, "-m", "benchmarks.window_driver", *call]


def run_in_process(environment: Environment, function: Callable[..., Any], *arguments: object) -> Any:
    command = build_call_command(function, *arguments)
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def open_labeled_window(
    dataset: str, space: str | None = None, method: Sequence[str] = (), threshold: float | None = None
) -> "MainWindow":
    """Open the window, and wait until it shows the first photo's fused map. Any error exits the process."""
    from engine.models.method import Method
    from engine.types.runtime import RuntimeOptions
    from engine.utils.cache import Cache
    from engine.utils.errors import Cancelled
    from engine.workspace import storage
    from gui.application import open_window

    # Treat the dataset as read-only, so that a run leaves no space beside it for the next run to find.
    storage.is_writable = lambda path: False  # type: ignore[attr-defined]
    window = open_window(
        dataset, Path(space) if space else None, Method(*method), threshold, RuntimeOptions(Cache.open())
    )
    window.resize(*WINDOW_SIZE)

    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication

    from gui.controllers.notices import BLOCKING_TOPIC
    from gui.state.app_state import AppState

    def exit_with_error(reason: object) -> None:
        print(reason, file=sys.stderr, flush=True)
        os._exit(1)

    state = window.state
    state.failed.connect(lambda error: isinstance(error, Cancelled) or exit_with_error(error))
    state.watch_fields(
        lambda: [exit_with_error(n.text) for n in state.notices if n.topic == BLOCKING_TOPIC],
        AppState.notices,
    )
    QTimer(window, interval=2).start()  # Wakes `wait_until`.
    wait_until(lambda: state.image and state.main_model.fused_overlay and window.windowHandle().isExposed())
    QApplication.processEvents()
    return window


def wait_until(condition: Callable[[], object]) -> None:
    from PySide6.QtCore import QEventLoop
    from PySide6.QtWidgets import QApplication

    while not condition():
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)


def wait_until_idle(window: "MainWindow") -> None:
    """Wait for background work, including work that starts within 0.35 s after other work ends."""
    for _ in range(2):
        end = time.perf_counter() + 0.35
        wait_until(lambda: time.perf_counter() > end and not window.session.is_busy)  # noqa: B023


def measure_latencies(
    actions: Sequence[Callable[[], object]], is_shown: Callable[[], object], interval_milliseconds: int = 0
) -> list[float]:
    """Time each action until `is_shown` holds and the X server has drawn the result, in milliseconds."""
    from PySide6.QtWidgets import QApplication

    times = []
    for action in actions:
        start = time.perf_counter()
        action()
        wait_until(is_shown)
        QApplication.sendPostedEvents()
        QApplication.sync()
        times.append(1000 * (time.perf_counter() - start))
        wait_until(lambda: time.perf_counter() - start > interval_milliseconds / 1000)  # noqa: B023
    return times


def compute_p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def measure_longest_stall(action: Callable[[], object], wait: Callable[[], object]) -> float:
    """Return the longest gap in event processing during `action` and then `wait`, in milliseconds."""
    from PySide6.QtCore import Qt, QTimer

    ticks = [time.perf_counter()]
    timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start()
    action()
    wait()
    count = len(ticks)
    wait_until(lambda: len(ticks) > count + 5)
    timer.stop()
    return 1000 * max(after - before for before, after in pairwise(ticks))


if __name__ == "__main__":
    print(json.dumps(resolve_name(sys.argv[1])(*json.loads(sys.argv[2]))), flush=True)
