"""Dispatching a command and mapping its errors to an exit status."""

import argparse
import logging
import os
import sys
from collections.abc import Callable
from glob import glob
from importlib import import_module

from engine import __version__
from engine.cli.parser import parse_arguments
from engine.cli.shared import logger
from engine.utils.errors import RegionlensError

_INTERRUPTED_STATUS = 130


def run_command_line(arguments: list[str], open_window: Callable[[argparse.Namespace], int]) -> int:
    """Run a command and return its exit status: 0 success, 1 failure, 130 interrupted.

    A usage error exits with status 2.
    """
    args = parse_arguments(arguments)
    if sys.platform == "win32":
        expand_wildcards(args)
    # NumPy and SciPy each have an OpenBLAS thread pool, which by default busy-waits while the other runs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        return _dispatch_command(args, open_window)
    except RegionlensError as error:
        logger.error("regionlens: %s", error)
    except MemoryError:
        logger.error("regionlens: out of memory. Close other programs, or use fewer --jobs or photos.")
    except BrokenPipeError:  # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        logger.error("regionlens: %s", error)
    except KeyboardInterrupt:
        logger.error("Stopped. Run the same command to carry on from here.")
        return _INTERRUPTED_STATUS
    finally:
        logger.removeHandler(handler)
    return 1


def expand_wildcards(args: argparse.Namespace) -> None:
    """Expand * and ?, which Windows shells pass on unexpanded. [ is valid in file names, so it is escaped."""
    for name in ("images", "photos"):
        if patterns := getattr(args, name, None):
            setattr(args, name, [path for pattern in patterns for path in _expand_pattern(pattern)])


def _expand_pattern(pattern: str) -> list[str]:
    """Return the sorted paths that match `pattern`, or else `pattern` itself."""
    if not {"*", "?"} & set(pattern):
        return [pattern]
    return sorted(glob(os.path.expanduser(pattern).replace("[", "[[]"))) or [pattern]  # noqa: PTH111, PTH207


def _dispatch_command(args: argparse.Namespace, open_window: Callable[[argparse.Namespace], int]) -> int:
    if args.version:
        print("regionlens", __version__)
    elif args.command == "open":
        return open_window(args)
    else:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        import_module(f"engine.cli.{args.command}").run_command(args)
    return 0
