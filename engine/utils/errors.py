"""Exceptions with user-facing messages, and the progress callback type."""

from collections.abc import Callable


class RegionlensError(Exception):
    """An error that the user can correct. The message names the cause and the remedy."""


class PhotoError(RegionlensError):
    """One photo cannot be used. The message is the reason; callers skip the photo and continue."""


class WeightsError(RegionlensError):
    """A network's weights are needed, and are missing or damaged or cannot be downloaded."""


class NetworkUnavailableError(WeightsError):
    """Weights cannot be downloaded because offline mode is on or the server is unreachable."""


class OverwriteError(RegionlensError):
    """An export would replace a file that regionlens did not write."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the job that called it."""


# Called often with (stage, done, total); total is 0 when unknown. It may raise `Cancelled`.
Progress = Callable[[str, int, int], None]


def ignore_progress(stage: str, done: int, total: int) -> None:
    """Discard a progress report."""
