"""Resolving `--against` to the other studies of a comparison."""

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path

from engine.analysis.comparison import get_baseline_method, make_space_names
from engine.analysis.study import Study
from engine.cli.shared import make_runtime_options, open_cache
from engine.inference.space import Space
from engine.inference.space_file import SPACE_SUFFIX, load_space
from engine.models.method import Method
from engine.training.train import find_trained_space, train
from engine.utils.errors import Progress, RegionlensError


def load_comparison_studies(
    args: argparse.Namespace, sources: Sequence[str], first: Study, progress: Progress
) -> tuple[list[Study], tuple[str, ...]]:
    """Load or train a study for each of `sources`, or the baseline. Also return all display names."""
    first_method = first.space.method
    # Parse every source before the first is trained.
    parsed_sources = [_parse_source(text, first_method) for text in sources] or [
        get_baseline_method(first_method)
    ]
    spaces = [_load_or_train_space(args, source, first, progress) for source in parsed_sources]
    files = [args.space, *(source if isinstance(source, Path) else None for source in parsed_sources)]
    names = make_space_names([first_method, *(space.method for space in spaces)], files)
    return [first.with_space(space) for space in spaces], names


def _load_or_train_space(
    args: argparse.Namespace, source: Path | Method, first: Study, progress: Progress
) -> Space:
    if isinstance(source, Path):
        return load_space(source)
    cached_space = find_trained_space(first.dataset, source, cache=open_cache(args))
    return cached_space or train(first.dataset, source, runtime=make_runtime_options(args), progress=progress)


def _parse_source(text: str, reference_method: Method) -> Path | Method:
    if os.path.isfile(text) or text.lower().endswith(SPACE_SUFFIX):  # noqa: PTH113
        return Path(text)
    parts = re.split(r"[\s+,]+", text.strip().lower())
    if len(parts) != 2:
        raise RegionlensError(f"--against {text} is neither a file nor a method such as classic+paper.")
    return Method(parts[0], parts[1], reference_method.levels)
