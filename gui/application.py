"""Application startup: signal handling, the main window and garbage collection."""

import gc
import os
import signal
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from engine.models.method import Method
from engine.types.read_options import ReadOptions
from engine.types.runtime import RuntimeOptions
from gui.display import check_display, start_qt

if TYPE_CHECKING:
    from gui.main_window import MainWindow

_STARTUP_TIMEOUT_MS = 300
_GC_INTERVAL_MS = 20_000
_IDLE_POLL_INTERVAL_MS = 500


def run_application(
    source: str | None,
    space_path: Path | None,
    method: Method | None,
    threshold: float | None,
    options: RuntimeOptions,
    read_options: ReadOptions | None = None,
) -> int:
    """Show the window until it is closed, and return the exit status."""
    # A timer polls for signals, because Qt discards an exception raised inside one of its callbacks.
    received_signals: list[int] = []
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda signal_number, _: received_signals.append(signal_number))
    gc.disable()  # Startup allocates many objects and no garbage.

    window = open_window(source, space_path, method, threshold, options, read_options)

    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication

    sys.excepthook = lambda _, error, __: window.state.failed.emit(error)
    signal_timer = QTimer(window, interval=100)
    signal_timer.timeout.connect(
        lambda: QApplication.exit(128 + received_signals[0]) if received_signals else None
    )
    signal_timer.start()
    exit_status = QApplication.exec()
    window.close()
    return exit_status


def open_window(
    source: str | None,
    space_path: Path | None,
    method: Method | None,
    threshold: float | None,
    options: RuntimeOptions,
    read_options: ReadOptions | None = None,
) -> "MainWindow":
    """Show the main window and start loading `source`: by default the last dataset, or at first the demo.

    Qt is imported only after `check_display` passes.
    """
    gc.disable()
    from engine.utils.allocator import use_single_arena

    use_single_arena()
    check_display()
    start_qt()

    from PySide6.QtCore import QEventLoop, QTimer
    from threadpoolctl import threadpool_limits

    from gui.actions.menu_bar import create_main_window
    from gui.panels.frame.preferences import Preferences
    from gui.state.app_state import AppState
    from gui.state.model_state import ModelState
    from gui.state.values import Notice, NoticeAction
    from gui.workers.execution import ProcessExecutor

    # While a worker thread holds the GIL, every callback from Qt waits up to this many seconds for it.
    sys.setswitchinterval(0.0005)
    # This process predicts one photo at a time; idle BLAS threads would spin and slow the GUI thread.
    threadpool_limits(1, "blas")
    preferences = Preferences(platformdirs.user_config_path("regionlens") / "window.ini")
    options = replace(options, run_network=ProcessExecutor().execute_task)  # It exits with this process.
    window = create_main_window(options, preferences)
    last_source = next(iter(preferences.recent), "demo")
    if source or last_source == "demo" or os.path.exists(last_source):  # noqa: PTH110 (Path.exists may raise)
        window.session.datasets.open_dataset(
            source or last_source, space_path, threshold, method=method, read_options=read_options
        )
    else:
        message = f"{last_source}, which was open last, cannot be found."
        action = NoticeAction("Try again", partial(window.session.datasets.open_dataset, last_source))
        window.session.notices.show_notice(Notice("launch", message, (action,)))

    # Wait briefly for the first annotation, so that a dataset that loads quickly appears in a single paint.
    startup_loop = QEventLoop(window)
    window.state.watch_fields(startup_loop.quit, ModelState.annotation, AppState.notices)
    window.state.failed.connect(startup_loop.quit)
    QTimer.singleShot(_STARTUP_TIMEOUT_MS, startup_loop.quit)
    startup_loop.exec()
    window.show()
    _collect_garbage_when_idle(window)
    return window


def _collect_garbage_when_idle(window: "MainWindow") -> None:
    """Run full garbage collections only while no job is running.

    With 50,000 photos being loaded, one collection blocks every thread for 0.2 s.
    """
    from PySide6.QtCore import QTimer

    from engine.utils.allocator import release_free_memory

    def collect_garbage() -> None:
        if window.session.is_busy:
            timer.start(_IDLE_POLL_INTERVAL_MS)
        else:
            gc.collect()
            release_free_memory()
            timer.start(_GC_INTERVAL_MS)

    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], 10**9)
    gc.enable()
    timer = QTimer(window, interval=_GC_INTERVAL_MS)
    timer.timeout.connect(collect_garbage)
    timer.start()
