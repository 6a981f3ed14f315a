"""The cost of stored masks when a dataset opens."""

import gc
import pickle
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from itertools import cycle
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from benchmarks.common import ResultRow
from engine import Workspace
from engine.datasets.load import load_dataset
from engine.editing.review import Review
from engine.types.dataset import Photo
from engine.types.edits import MaskEdit, new_instance_id
from engine.types.mask import Mask
from engine.utils.cache import Cache
from gui.workers.tasks import prepare_dataset

_PHOTO_COUNT = 5_000
_SESSION_PHOTO_COUNT = 20
_REPEAT_COUNT = 9
_VOID = 255


def measure_opening(data_directory: Path) -> list[ResultRow]:
    """Open two copies of one dataset, of which one has every photo finished with VOC's instance masks."""
    with tempfile.TemporaryDirectory() as scratch, _use_own_data_directory(Path(scratch, "finished")):
        plain, finished, cache = (
            Path(scratch, "plain"),
            Path(scratch, "finished"),
            Cache(Path(scratch, "cache")),
        )
        instance_masks = _load_instance_masks(data_directory / "voc2007")
        for seed, directory in enumerate((plain, finished)):
            _write_photos(directory, seed)
        dataset = load_dataset(finished, cache=cache)
        review = Review.open(dataset)

        def finish_photos(photo_count: int) -> None:
            for index, photo in enumerate(dataset.photos[:photo_count]):
                review.record_edits(photo, _make_edits(photo, instance_masks[index % len(instance_masks)]))

        finish_photos(_PHOTO_COUNT)
        megabytes = review.file.stat().st_size / 1e6
        first_seconds = _measure_cpu_seconds(lambda: load_dataset(finished, cache=cache))
        rows = [
            (
                f"First opening of {_PHOTO_COUNT:,} finished photos ({megabytes:.0f} MB)",
                f"{first_seconds:.2f} s",
                "",
            )
        ]
        openers: dict[str, Callable[[Path], object]] = {
            "`load_dataset`": lambda directory: load_dataset(directory, cache=cache),
            "The window's loading": partial(_open_as_window, cache=cache),
        }
        for condition in ("unchanged", f"after finishing {_SESSION_PHOTO_COUNT} again"):
            rows += [
                _compare_opening(f"{name}, {condition}", opener, plain, finished)
                for name, opener in openers.items()
            ]
            finish_photos(_SESSION_PHOTO_COUNT)
        return rows


def _open_as_window(directory: Path, cache: Cache) -> object:
    """Do the window's steps. It loads a dataset of this size in a worker process, which pickles it."""
    dataset = pickle.loads(pickle.dumps(load_dataset(directory, cache=cache, apply_review=False)))
    return prepare_dataset(dataset, Workspace(directory))


def _compare_opening(name: str, opener: Callable[[Path], object], *directories: Path) -> ResultRow:
    times = np.zeros((_REPEAT_COUNT, len(directories)))
    for repeat, index in np.ndindex(times.shape):
        with _use_own_data_directory(directories[index]):
            times[repeat, index] = _measure_cpu_seconds(partial(opener, directories[index]))
    plain_seconds, finished_seconds = times.min(axis=0)
    result = (
        f"{finished_seconds / plain_seconds:.2f}× ({finished_seconds:.3f} s against {plain_seconds:.3f} s)"
    )
    return f"{name}, against none finished", result, "≤ 1.5×"


def _use_own_data_directory(directory: Path) -> AbstractContextManager[object]:
    """Hide other datasets' review files, which opening would search for moved photos."""
    return mock.patch("platformdirs.user_data_path", return_value=directory.with_suffix(".data"))


def _measure_cpu_seconds(function: Callable[[], object]) -> float:
    gc.collect()
    start = time.process_time()
    function()
    return time.process_time() - start


def _load_instance_masks(directory: Path) -> list[list[Mask]]:
    instance_maps = (np.asarray(Image.open(path)) for path in sorted((directory / "instances").glob("*.png")))
    return [
        [Mask.from_array(instance_map == value) for value in np.setdiff1d(instance_map, (0, _VOID))]
        for instance_map in instance_maps
    ]


def _write_photos(directory: Path, seed: int) -> None:
    """Write small distinct photos, whose size does not matter once their headers are cached."""
    directory.mkdir()
    generator = np.random.default_rng(seed)
    for index in range(_PHOTO_COUNT):
        Image.fromarray(generator.integers(0, 256, (24, 32, 3), np.uint8)).save(directory / f"{index}.jpg")
    rows = (f"{index}.jpg,word {index % 260};word {index % 7}\n" for index in range(_PHOTO_COUNT))
    (directory / "keywords.csv").write_text("image,keywords\n" + "".join(rows))


def _make_edits(photo: Photo, masks: list[Mask]) -> list[MaskEdit]:
    words = cycle((*photo.source_keywords, "painted word"))
    return [MaskEdit("finish"), *(MaskEdit("paint", next(words), mask, new_instance_id()) for mask in masks)]
