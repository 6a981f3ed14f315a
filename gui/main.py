"""The `regionlens` entry points. A top-level app.py could be shadowed by a user's own `app` module."""

import argparse
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout

from engine.cli.main import run_command_line
from engine.cli.shared import build_method, get_method_options, get_read_options, make_runtime_options

_LOG_TAIL_CHARACTERS = 1000


def main(arguments: list[str] | None = None) -> int:
    """Run the command line. Return 0 on success and 1 on failure; a usage error exits with 2."""
    return run_command_line(sys.argv[1:] if arguments is None else arguments, _open_window)


def run_windowed() -> int:
    """Run `regionlens-window [DATASET]`, for launchers. Without a console (Windows), log to a file."""
    if sys.stderr is not None:
        return main(["open", *sys.argv[1:]])
    import platformdirs

    log_path = platformdirs.user_log_path("regionlens", ensure_exists=True) / "window.log"
    exit_status = 1
    stream = log_path.open("w", encoding="utf-8", errors="backslashreplace", buffering=1)
    with stream, redirect_stdout(stream), redirect_stderr(stream):
        try:
            exit_status = main(["open", *sys.argv[1:]])
        except SystemExit:
            pass  # argparse has logged the usage error.
        except Exception:
            traceback.print_exc()
    if exit_status and sys.platform == "win32":
        from engine.utils.windows import show_error

        show_error(f"{log_path.read_text('utf-8')[-_LOG_TAIL_CHARACTERS:]}\nThis is also in {log_path}.")
    return exit_status


def _open_window(args: argparse.Namespace) -> int:
    from engine.types.read_options import ReadOptions
    from gui.application import run_application

    method = build_method(args) if get_method_options(args) else None
    read_options = ReadOptions(**read_arguments) if (read_arguments := get_read_options(args)) else None
    return run_application(
        args.dataset, args.space, method, args.threshold, make_runtime_options(args), read_options
    )
