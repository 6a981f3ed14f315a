"""Speed of decoding photos and reopening directories. Run as `python -m benchmarks.reading`."""

import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from unittest import mock

import numpy as np
from PIL import Image

from engine.datasets.load import load_dataset
from engine.io import metadata_cache
from engine.io.images import load_image
from engine.utils import resource_paths
from engine.utils.cache import Cache

_PHOTO_COUNT = 5_000


def measure_reading() -> list[tuple[str, str, str]]:
    """Return rows of (measure, result, target)."""
    photo = load_image(min((resource_paths.DEMO_DIRECTORY / "photos").glob("*.jpg")))
    with tempfile.TemporaryDirectory() as directory:
        return [_measure_decoding(photo, Path(directory)), *_measure_opening(photo, Path(directory))]


def _measure_min_seconds(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=5))


def _measure_decoding(photo: Image.Image, directory: Path) -> tuple[str, str, str]:
    # Grain makes the enlarged photo about as costly to decode as a camera's own file.
    grain = np.random.default_rng(0).integers(-6, 7, (4000, 6000, 1), np.int16)
    pixels = np.asarray(photo.resize((6000, 4000), Image.Resampling.BICUBIC)) + grain
    path = directory / "large.jpg"
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=92)

    def decode_full_size() -> None:
        with Image.open(path) as image:
            image.resize((480, 320), Image.Resampling.BICUBIC)

    full, reduced = (
        _measure_min_seconds(decode_full_size),
        _measure_min_seconds(lambda: load_image(path, 480)),
    )
    return (
        f"24-megapixel JPEG ({path.stat().st_size / 1e6:.1f} MB) to 480 pixels, against a full decode",
        f"{full / reduced:.1f}× ({1000 * reduced:.0f} ms against {1000 * full:.0f} ms)",
        "≥ 2×",
    )


def _measure_opening(photo: Image.Image, scratch: Path) -> list[tuple[str, str, str]]:
    directory, cache = scratch / "photos", Cache(scratch / "cache")
    directory.mkdir()
    photo = photo.resize((292, 178))
    for index in range(_PHOTO_COUNT):
        top, left = divmod(index, 100)
        photo.crop((left, top, left + 192, top + 128)).save(directory / f"{index}.jpg")
    rows = (f"{index}.jpg,word {index % 260};word {index % 7}\n" for index in range(_PHOTO_COUNT))
    (directory / "keywords.csv").write_text("image,keywords\n" + "".join(rows))

    start = perf_counter()
    load_dataset(directory, cache=cache)
    first_seconds = perf_counter() - start
    with (
        mock.patch.object(metadata_cache, "open_photo", wraps=metadata_cache.open_photo) as opened,
        mock.patch.object(Image, "open", wraps=Image.open) as identified,
    ):
        reopen_seconds = _measure_min_seconds(lambda: load_dataset(directory, cache=cache))
    return [
        (
            f"Opening a folder of {_PHOTO_COUNT:,} small photos for the first time",
            f"{first_seconds:.2f} s",
            "",
        ),
        ("Reopening it unchanged", f"{reopen_seconds:.2f} s", "≤ 0.2 s"),
        ("Photo files opened while reopening", str(max(opened.call_count, identified.call_count)), "0"),
    ]


if __name__ == "__main__":
    for row in measure_reading():
        print(" | ".join(row))
