"""The command line on 20, 5,000 and 50,000 photos, and on 24-megapixel files. For timing only."""

import csv
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks import window
from benchmarks.common import ResultRow, run_regionlens
from engine import Cache, Extractor, load_dataset
from engine.models.method import RULES
from engine.types.dataset import Photo


def write_collection(
    photos: tuple[Photo, ...], count: int, directory: Path, size: tuple[int, int] | None = None
) -> Path:
    """Write `count` distinct photos by cropping and mirroring `photos`. Every tenth is a test photo."""
    rows = [("image", "keywords", "split")]
    for index, photo in zip(range(count), itertools.cycle(photos)):
        cycle_index, name = index // len(photos), f"{index // 1000:02}/{index:05}.jpg"
        image = ImageOps.crop(
            Image.open(photo.path), (3 * cycle_index, 2 * cycle_index, cycle_index, cycle_index)
        )
        image = ImageOps.mirror(image) if cycle_index % 2 else image
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (image.resize(size) if size else image).save(directory / name, quality=90)
        rows.append((name, ";".join(photo.keywords), "" if index % 10 else "test"))
    with (directory / "keywords.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    return directory


def measure_commands(data_directory: Path) -> Iterator[ResultRow]:
    photos = load_dataset(data_directory / "corel5k").photos
    yield "`--help`", f"{min(run_regionlens('--help')[0] for _ in range(3)):.2f} s", ""
    for label, count, size in (
        ("20 photos", 20, None),
        ("20 of 24 MP", 20, (6000, 4000)),
        ("5,000", 5000, None),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            work_directory = Path(scratch)
            directory, space = (
                write_collection(photos, count, work_directory / "photos", size),
                work_directory / "a.space",
            )
            annotate = ("annotate", space, directory)
            steps = {
                "inspect": ("inspect", directory),
                "train": ("train", directory, "--out", space),
                "annotate": (*annotate, "--json", work_directory / "a.json"),
                "masks": (*annotate, "--masks", work_directory / "masks"),
                "COCO": (*annotate, "--coco", work_directory / "coco.json"),
                "XMP": (*annotate, "--xmp"),
                "evaluate": ("evaluate", directory),
                "figure": (
                    "figure",
                    "regions",
                    directory,
                    "--space",
                    space,
                    "--out",
                    work_directory / "a.pdf",
                ),
                "review": ("review", directory, "--space", space, "--accept", "water", "--above", "0.5"),
                "retrain": ("train", directory, "--out", space),
            }
            times = {
                name: run_regionlens(*step, "--cache-dir", work_directory)[0] for name, step in steps.items()
            }
        yield (
            f"Seconds a command, {label}",
            ", ".join(f"{name} {time:.1f}" for name, time in times.items()),
            "",
        )
    result = (
        f"{times['retrain']:.1f} s against {times['train']:.0f} s: {times['train'] / times['retrain']:.1f}×"
    )
    yield "Retraining after a review, 5,000 photos", result, "≥ 10×"


def measure_growth(data_directory: Path, descriptor: str) -> Iterator[ResultRow]:
    """Time training and annotation. Photos are segmented once, and that time counts for both rules."""
    photos, results = load_dataset(data_directory / "corel5k").photos, {rule: [] for rule in RULES}
    for count in (5000, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            work_directory = Path(scratch)
            directory, space = (
                write_collection(photos, count, work_directory / "photos"),
                work_directory / "a.space",
            )
            common_options = ("--descriptor", descriptor, "--cache-dir", work_directory)
            extraction = run_regionlens(
                "segment", directory, "--out", work_directory / "maps", *common_options
            )
            for rule in RULES:
                training = run_regionlens("train", directory, "--rule", rule, "--out", space, *common_options)
                annotating = run_regionlens(
                    "annotate", space, directory, "--csv", work_directory / "a.csv", *common_options
                )
                seconds, peaks = zip(extraction, training, annotating, strict=True)
                results[rule].append((sum(seconds), max(peaks)))
                parts = "segment {:.0f} s, train {:.0f} s, annotate {:.0f} s".format(*seconds)
                yield f"{count:,} photos, {descriptor} + {rule}", f"{parts}, peak {max(peaks):.1f} GB", ""
                if count == 50_000 and rule == "learned":
                    for name, result, _ in window.measure_window(
                        directory, space, cache_directory=work_directory
                    ):
                        yield f"{name}, {count:,} photos", result, ""
    for rule, ((small, _), (large, peak)) in results.items():
        result = f"{small:.0f} s to {large:.0f} s: {large / small:.1f}×, peak {peak:.1f} GB"
        yield f"5,000 to 50,000 photos, {descriptor} + {rule}", result, "≤ 12×, ≤ 4 GB"


def measure_cached_growth(data_directory: Path) -> Iterator[ResultRow]:
    """Time the default method on cached features: each photo has its original's regions, plus noise."""
    corel, results = load_dataset(data_directory / "corel5k"), []
    originals = dict(Extractor().iterate_regions(corel.photos))
    for count in (5000, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            work_directory, random = Path(scratch), np.random.default_rng(0)
            directory, space = (
                write_collection(corel.photos, count, work_directory / "photos"),
                work_directory / "a.space",
            )
            extractor, entries = Extractor(cache=Cache(work_directory)), {}
            for index, photo in enumerate(load_dataset(directory, cache=extractor.cache).photos, 1):
                packed = originals[int(photo.path.stem) % len(originals)]
                regions = packed.unpack_regions()
                noisy = regions.descriptors + random.normal(0, 0.01, regions.descriptors.shape)
                stored = replace(regions, descriptors=noisy.astype(np.float16)).to_bytes(), *packed.data[1:]
                entries |= {
                    extractor.get_cache_key(photo, part): part_bytes
                    for part, part_bytes in zip(packed.parts, stored, strict=True)
                }
                if index % 1000 == 0:
                    extractor.cache.put_values(entries)
                    entries = {}
            training = run_regionlens("train", directory, "--out", space, "--cache-dir", work_directory)
            annotating = run_regionlens(
                "annotate", space, directory, "--csv", work_directory / "a.csv", "--cache-dir", work_directory
            )
            size = extractor.cache.get_size_bytes() / 1e9
        results.append(training[0] + annotating[0])
        peak = max(training[1], annotating[1])
        parts = f"train {training[0]:.0f} s, annotate {annotating[0]:.0f} s"
        yield f"{count:,} analysed photos", f"{parts}, peak {peak:.1f} GB, cache {size:.1f} GB", "≤ 4 GB"
    yield "5,000 to 50,000 analysed photos", f"{results[1] / results[0]:.1f}×", "≤ 12×"
