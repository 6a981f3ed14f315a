"""Segmentation quality on BSDS500, and segmentation speed."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat

from benchmarks import segmentation_peers
from benchmarks.common import ONE_THREAD, ResultRow, run_python, run_regionlens
from engine import Extractor, load_photos

_PEER_NAMES = {
    "spectral": "SLIC and `spectral_clustering` with `cluster_qr`",
    "spectral-3": "the same with SLIC cut from 10 rounds to 3",
}


def compute_covering(labels: np.ndarray, reference: np.ndarray) -> float:
    """Compute segmentation covering (Arbeláez et al., 2011): the area-weighted best IoU of each region."""
    intersections = np.zeros((reference.max() + 1, labels.max() + 1))
    np.add.at(intersections, (reference, labels), 1)
    union = intersections.sum(axis=1, keepdims=True) + intersections.sum(axis=0) - intersections
    return float(
        intersections.sum(axis=1) @ (intersections / np.maximum(union, 1)).max(axis=1) / reference.size
    )


def measure_covering(data_directory: Path) -> Iterator[ResultRow]:
    photos = load_photos([data_directory / "bsds500-val" / "images"]).photos
    for name, target in (("dinov2", "≥ .55"), ("classic", "≥ .479"), ("spectral", ""), ("spectral-3", "")):
        scores = []
        for photo in photos:
            if target:
                regions = Extractor(name).regions(photo)
                maps = [regions.segment_map(level, (photo.width, photo.height)) for level in regions.levels]
            else:
                maps = segmentation_peers.PEERS[name](np.asarray(Image.open(photo.path)))
            references = loadmat(data_directory / "bsds500-val" / "groundTruth" / f"{photo.path.stem}.mat")[
                "groundTruth"
            ][0]
            scores.append(
                max(np.mean([compute_covering(m, p["Segmentation"][0, 0]) for p in references]) for m in maps)
            )
        # The affinities' constants were chosen on every other photo, starting with the first.
        result = f"{np.mean(scores):.3f}; on the 50 photos not tuned on, {np.mean(scores[1::2]):.3f}"
        yield f"BSDS500 val covering, best level, {_PEER_NAMES.get(name, name)}", result, target


def measure_segmentation_speed(data_directory: Path) -> Iterator[ResultRow]:
    """Time whole commands, start-up included, each with an empty cache."""
    photos = sorted((data_directory / "corel5k" / "images").iterdir())

    def measure_regionlens(count: int, descriptor: str, jobs: int) -> float:
        with tempfile.TemporaryDirectory() as directory:
            options = (
                "--descriptor",
                descriptor,
                "--jobs",
                jobs,
                "--out",
                directory,
                "--cache-dir",
                directory,
            )
            return (
                run_regionlens("segment", *photos[:: len(photos) // count][:count], *options, **ONE_THREAD)[0]
                / count
            )

    def measure_peer(count: int, name: str) -> float:
        with tempfile.TemporaryDirectory() as directory:
            sample = photos[:: len(photos) // count][:count]
            return (
                run_python("-m", "benchmarks.segmentation_peers", name, directory, *sample, **ONE_THREAD)[0]
                / count
            )

    classic = measure_regionlens(1000, "classic", 1)
    yield "`segment --descriptor classic --jobs 1`, a Corel photo", f"{1000 * classic:.1f} ms", ""
    for name, label, count, target in (
        ("spectral", _PEER_NAMES["spectral"], 1000, "≥ 3.5×"),
        ("spectral-3", _PEER_NAMES["spectral-3"], 1000, "≥ 3.5×"),
        ("normalized", "`cut_normalized`, one level, 200 cells", 60, "≥ 50×"),
        ("gallery", "`cut_normalized`, one level, as in its gallery example (400 cells)", 40, "≥ 50×"),
    ):
        seconds = measure_peer(count, name)
        yield f"Against {label}", f"{seconds / classic:.1f}× ({1000 * seconds:.0f} ms)", target
    for descriptor, count in (("classic", 4999), ("dinov2", 1500)):
        one_core_seconds, two_core_seconds = (measure_regionlens(count, descriptor, jobs) for jobs in (1, 2))
        yield (
            f"Two cores against one, {descriptor}, {count} photos",
            f"{one_core_seconds / two_core_seconds:.2f}×",
            "≥ 1.8×",
        )
