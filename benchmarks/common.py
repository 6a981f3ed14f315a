"""Timing helpers, and running the command line in a subprocess."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

ResultRow = tuple[str, str, str]  # Measure, result, target.
ROOT = Path(__file__).parents[1]
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def measure_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the shortest wall time of `repeats` calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def format_speedup(milliseconds: float, peer_milliseconds: float) -> str:
    speedup = peer_milliseconds / milliseconds
    return f"{milliseconds:.4g} ms against {peer_milliseconds:.4g} ms: {speedup:.1f}×"


def run_python(*arguments: object, **environment: str) -> tuple[float, float]:
    """Run Python in the checkout. Return the seconds, and the peak memory of it and its workers in GB."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, *map(str, arguments)]
    null_device = subprocess.DEVNULL
    process = psutil.Popen(
        command, cwd=ROOT, env=os.environ | environment, stdout=null_device, stderr=null_device
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_info().rss for member in (process, *process.children())))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.1)
    if process.wait():
        raise RuntimeError(f"Failed: {' '.join(command)}")
    return time.perf_counter() - start, peak / 1e9


def run_regionlens(*arguments: object, **environment: str) -> tuple[float, float]:
    return run_python("app.py", *arguments, **environment)
