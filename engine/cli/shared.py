"""Helpers shared by the commands. Heavy modules are imported lazily, to keep `--help` fast."""

from __future__ import annotations

import argparse
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from engine.models.method import Method
from engine.utils.atomic_io import check_not_inputs
from engine.utils.errors import Progress, RegionlensError

if TYPE_CHECKING:
    from engine.inference.space import Space
    from engine.types.dataset import Dataset, SkippedFile
    from engine.types.runtime import RuntimeOptions
    from engine.utils.cache import Cache

logger = logging.getLogger("regionlens")
_PROGRESS_DELAY_SECONDS = 0.5
_LOG_INTERVAL_SECONDS = 5


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Show a progress bar on a terminal, or periodic lines otherwise. A short job shows neither."""
    bar, current_stage, next_report_time = None, "", monotonic() + _PROGRESS_DELAY_SECONDS

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal bar, current_stage, next_report_time
        if monotonic() < next_report_time:
            return
        if not sys.stderr.isatty():
            print(f"{stage}: {done} of {total}" if total else stage, file=sys.stderr)
            next_report_time = monotonic() + _LOG_INTERVAL_SECONDS
            return
        from tqdm import tqdm

        if bar is None or stage != current_stage:
            if bar is not None:
                bar.close()
            bar_format = None if total else "{desc}"
            bar, current_stage = (
                tqdm(desc=stage, total=total, initial=done, unit="", leave=False, bar_format=bar_format),
                stage,
            )
        bar.update(done - bar.n)

    try:
        yield report_progress
    finally:
        if bar is not None:
            bar.close()


def parse_nonempty(text: str) -> str:
    """Reject a blank argument: an unset shell variable must not mean the current directory or no output."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text


def parse_output_path(text: str) -> Path:
    """Parse an output path for which standard output (-) is not allowed."""
    if parse_nonempty(text) == "-":
        raise argparse.ArgumentTypeError("this cannot go to standard output; give it a name")
    return Path(text)


def open_cache(args: argparse.Namespace) -> Cache:
    from engine.utils.cache import Cache

    return Cache.open(args.cache_dir)


def make_runtime_options(args: argparse.Namespace) -> RuntimeOptions:
    from engine.types.runtime import RuntimeOptions

    return RuntimeOptions(open_cache(args), args.jobs, args.weights)


def get_method_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the `Method` fields that were given on the command line."""
    return {name: value for name in ("descriptor", "rule", "levels") if (value := getattr(args, name, None))}


def build_method(args: argparse.Namespace) -> Method:
    implied: dict[str, Any] = {"descriptor": "semantic"} if getattr(args, "words", None) else {}
    return Method(**implied | get_method_options(args))


def get_read_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the dataset reading options that were given on the command line."""
    from engine.types.read_options import OPTION_NAMES

    return {name: value for name in OPTION_NAMES if (value := getattr(args, name, None)) is not None}


def open_dataset(args: argparse.Namespace, progress: Progress, verify: bool = False) -> Dataset:
    from engine.datasets.load import load_dataset

    leave_out = getattr(args, "leave_out", ())
    dataset = load_dataset(
        args.dataset,
        **get_read_options(args),
        cache=open_cache(args),
        leave_out=leave_out,
        verify=verify,
        jobs=args.jobs,
        progress=progress,
    )
    if args.dataset != "demo" and (args.command != "inspect" or args.json):  # `inspect` prints it itself.
        logger.info("%s", dataset.origin)
    log_skipped_files(dataset.skipped)
    _check_outputs_are_not_photos(args, dataset)
    if getattr(args, "words", None):
        from engine.datasets.word_list import read_word_list
        from engine.training.inputs import add_zero_shot_words

        return add_zero_shot_words(dataset, read_word_list(args.words, args.encoding), build_method(args))
    return dataset


def open_photos(args: argparse.Namespace, progress: Progress, use_manifest: bool = True) -> Dataset:
    from engine.datasets.load import load_photos

    dataset = load_photos(
        args.images,
        cache=open_cache(args),
        use_manifest=use_manifest,
        jobs=args.jobs,
        progress=progress,
        **get_read_options(args),
    )
    log_skipped_files(dataset.skipped)
    _check_outputs_are_not_photos(args, dataset)
    require_photos(len(dataset.photos))
    return dataset


def open_space(args: argparse.Namespace) -> Space:
    """Load `args.space`, check it against the method options and apply `--threshold`."""
    space = _load_space_or_dataset_space(args.space)
    for name, requested in get_method_options(args).items():
        if requested != (actual := getattr(space.method, name)):
            if name == "levels":
                actual, requested = (",".join(map(str, levels)) for levels in (actual, requested))
            raise RegionlensError(
                f"{args.space} was trained with {name} {actual}, not {requested}. "
                f"Leave out --{name}, or train again."
            )
    return _apply_threshold_option(space, args)


def get_trained_space(dataset: Dataset, args: argparse.Namespace, progress: Progress) -> Space:
    from engine.training.train import find_trained_space, train

    method = build_method(args)
    use_masks = getattr(args, "use_masks", False)
    space = None if use_masks else find_trained_space(dataset, method, cache=open_cache(args))
    threshold = getattr(args, "threshold", None)
    if space is None or (threshold is not None and threshold not in space.thresholds):
        # Held-out metrics exist only at the thresholds that training swept.
        space = train(
            dataset,
            method,
            threshold=threshold,
            use_masks=use_masks,
            runtime=make_runtime_options(args),
            progress=progress,
        )
    return _apply_threshold_option(space, args)


def log_skipped_files(skipped: tuple[SkippedFile, ...] | list[SkippedFile]) -> None:
    for skip in skipped:
        logger.warning("Skipped %s: %s", skip.path, skip.reason)


def require_photos(photo_count: int) -> None:
    if not photo_count:
        raise RegionlensError("There is no photo that could be used.")


def _load_space_or_dataset_space(path: Path) -> Space:
    """Load a space file or, if `path` is a dataset, the space that the window uses for it."""
    from engine.datasets.manifest import MANIFEST_EXTENSIONS
    from engine.inference.space_file import is_space_file, load_space

    if path.is_dir() or (
        path.suffix.lower() in MANIFEST_EXTENSIONS and path.is_file() and not is_space_file(path)
    ):
        from engine.workspace.workspace import Workspace

        workspace = Workspace(path)
        for warning in workspace.warnings:
            logger.warning("%s", warning)
        if path.is_dir() or workspace.find_space(None):  # Any other file is reported as not a space.
            return workspace.load_space()
    return load_space(path)


def _check_outputs_are_not_photos(args: argparse.Namespace, dataset: Dataset) -> None:
    outputs = [Path(path) for name in ("out", "json", "csv", "coco") if (path := getattr(args, name, None))]
    check_not_inputs(outputs, (photo.path for photo in dataset.photos))


def _apply_threshold_option(space: Space, args: argparse.Namespace) -> Space:
    threshold = getattr(args, "threshold", None)
    return space if threshold is None else space.with_threshold(threshold)
