"""Read speed of published annotation formats. Run as `python -m benchmarks.formats`."""

import json
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from time import process_time
from unittest import mock

import numpy as np

from benchmarks.common import ResultRow
from engine.datasets.formats import labelme, voc
from engine.datasets.formats.detection import read_detected_format
from engine.datasets.formats.manifest_files import read_manifest_file
from engine.datasets.load_context import LoadContext
from engine.utils.cache import Cache

_COCO_PHOTO_COUNT = 100_000
_FILE_COUNT = 10_000


def measure_format_readers() -> list[ResultRow]:
    """Time the readers on empty photo files, which are resolved but not opened."""
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        (directory / "images").mkdir()
        for index in range(_COCO_PHOTO_COUNT):
            (directory / f"images/{index:012}.jpg").touch()
        return [
            _measure_coco(directory, "an outline", point_count=20),
            _measure_coco(directory, "a box", point_count=0),
            *_measure_per_photo_files(directory, "VOC"),
            *_measure_per_photo_files(directory, "labelme"),
        ]


def _measure_cpu_seconds(function: Callable[[], object]) -> float:
    start = process_time()
    function()
    return process_time() - start


def _measure_peak_bytes(function: Callable[[], object]) -> int:
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _measure_coco(directory: Path, kind: str, point_count: int) -> ResultRow:
    outline = (
        [np.random.default_rng(0).uniform(0, 480, 2 * point_count).round(2).tolist()] if point_count else []
    )
    shape = {"segmentation": outline, "area": 702.1, "iscrowd": 0, "bbox": [473.07, 395.93, 38.65, 28.67]}
    document = {
        "images": [
            {"id": n, "file_name": f"{n:012}.jpg", "width": 640, "height": 480}
            for n in range(_COCO_PHOTO_COUNT)
        ],
        "annotations": [
            {**shape, "id": n, "image_id": n, "category_id": n % 79} for n in range(_COCO_PHOTO_COUNT)
        ],
        "categories": [{"id": n, "name": f"word {n}"} for n in range(79)],
    }
    path = directory / "instances.json"
    path.write_text(json.dumps(document))
    del document

    def load_json() -> object:
        with path.open() as stream:
            return json.load(stream)

    def read_manifest() -> object:
        return read_manifest_file(path, LoadContext(directory, cache=Cache(directory / "cache")))

    time_ratio = min(_measure_cpu_seconds(read_manifest) for _ in range(2)) / min(
        _measure_cpu_seconds(load_json) for _ in range(2)
    )
    memory_ratio = _measure_peak_bytes(read_manifest) / _measure_peak_bytes(load_json)
    return (
        f"COCO JSON of {_COCO_PHOTO_COUNT:,} photos with {kind} each ({path.stat().st_size / 1e6:.0f} MB), "
        "against `json.load`",
        f"{time_ratio:.2f}× the time, {memory_ratio:.2f}× the memory",
        "≤ 2×",
    )


def _measure_per_photo_files(scratch: Path, kind: str) -> list[ResultRow]:
    seconds = []
    for count in (_FILE_COUNT // 4, _FILE_COUNT):
        directory = scratch / f"{kind} {count}"
        _write_dataset(directory, kind, count)

        def read_dataset(directory: Path = directory) -> object:
            return read_detected_format(LoadContext(directory, cache=Cache(scratch / "cache")))

        seconds.append(_measure_cpu_seconds(read_dataset))
    with (
        mock.patch.object(voc, "read_xml", wraps=voc.read_xml) as xml,
        mock.patch.object(labelme, "read_json", wraps=labelme.read_json) as documents,
    ):
        reopen_seconds = _measure_cpu_seconds(read_dataset)
    return [
        (
            f"{_FILE_COUNT:,} {kind} files, against {_FILE_COUNT // 4:,}",
            f"{seconds[1] / seconds[0]:.1f}× ({seconds[1]:.2f} s)",
            "about 4×",
        ),
        (
            "Reopening them",
            f"{reopen_seconds:.2f} s, {xml.call_count + documents.call_count} files read",
            "0 files",
        ),
    ]


def _write_dataset(directory: Path, kind: str, count: int) -> None:
    for name in ("JPEGImages", "Annotations"):
        (directory / name).mkdir(parents=True)
    for index in range(count):
        words = [f"word {index % prime}" for prime in (7, 19, 79)]
        (directory / f"JPEGImages/{index}.jpg").touch()
        if kind == "VOC":
            box = "<bndbox><xmin>48</xmin><ymin>240</ymin><xmax>195</xmax><ymax>371</ymax></bndbox>"
            objects = "".join(f"<object><name>{word}</name>{box}</object>" for word in words)
            (directory / f"Annotations/{index}.xml").write_text(f"<annotation>{objects}</annotation>")
        else:
            shapes = [{"label": word, "points": [[12.5, 340.25]] * 20} for word in words]
            document = {"shapes": shapes, "imagePath": f"{index}.jpg"}
            (directory / f"JPEGImages/{index}.json").write_text(json.dumps(document))


if __name__ == "__main__":
    for row in measure_format_readers():
        print(" | ".join(row))
