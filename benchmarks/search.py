"""Search: ranking quality, latency on 50,000 cached photos, and the peak memory of `semantic`."""

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import ResultRow, run_regionlens
from engine import Cache, Extractor, Search, load_dataset
from engine.datasets.ground_truth import load_ground_truth
from engine.regions.descriptors import SEMANTIC
from engine.regions.features import extract_features
from engine.regions.text_embeddings import embed_texts

_PHOTO_COUNT = 50_000
_PHRASES = (
    "a tiger in the grass",
    "boats at dusk",
    "snowy peaks",
    "Brücke",
    "a crowded market",
    "red petals",
)


def measure_ranking(data_directory: Path) -> Iterator[ResultRow]:
    from sklearn.metrics import average_precision_score

    voc = load_dataset(data_directory / "voc2007")
    voc = replace(voc, photos=tuple(voc.test))
    search, ground_truth = Search(voc), load_ground_truth(voc)
    words = sorted({word for photo in voc.photos for word in photo.keywords})
    image_embeddings = extract_features(voc.photos, search.extractor, lambda *_: None)[1].siglip_embeddings
    baseline_scores = image_embeddings.astype(np.float32) @ embed_texts(words, search.extractor).T
    own_precisions, baseline_precisions, is_localized = [], [], []
    for word, cosines in zip(words, baseline_scores.T, strict=True):
        matches = sorted(search.find(word, top=None), key=lambda match: match.index)
        is_relevant = [word in photo.keywords for photo in voc.photos]
        own_precisions.append(average_precision_score(is_relevant, [match.score for match in matches]))
        baseline_precisions.append(average_precision_score(is_relevant, cosines))
        for match in (match for match in matches if is_relevant[match.index]):
            is_localized.append(
                (ground_truth.load_mask(match.photo)[match.mask()] == ground_truth.classes.index(word)).mean()
                > 0.5
            )
    yield "VOC 2007 test, search by class name: mAP", f"{np.mean(own_precisions):.3f}", ""
    yield "The same by SigLIP 2's photo embedding alone", f"{np.mean(baseline_precisions):.3f}", ""
    yield "The segment shown is mostly the thing", f"{np.mean(is_localized):.0%}", ""


def measure_latency(data_directory: Path) -> Iterator[ResultRow]:
    """Time queries on Corel5k's regions, cached ten times under different digests."""
    corel, source = load_dataset(data_directory / "corel5k"), Extractor("semantic")
    with tempfile.TemporaryDirectory() as directory:
        cache, photos = Cache(Path(directory)), []
        for index, packed in source.iterate_regions(corel.photos, features_only=True):
            original = corel.photos[index]
            copies = [replace(original, digest=f"{n}{original.digest}") for n in range(11)]
            copies = copies[: 10 + (index < _PHOTO_COUNT - 10 * len(corel.photos))]
            pairs = list(zip(packed.parts, packed.data, strict=True))
            cache.put_values(
                {source.get_cache_key(photo, part): value for photo in copies for part, value in pairs}
            )
            photos += copies
        start = time.process_time()
        search = Search(replace(corel, photos=tuple(photos)), cache=cache)
        yield f"Indexing {len(photos):,} analysed photos", f"{time.process_time() - start:.1f} s", ""
        search.find("the text side is loaded now")
        training_set = corel.test[: len(_PHRASES)]
        list(source.iterate_regions(training_set))
        cache.put_values(
            source.cache.get_values(
                [source.get_cache_key(photo, part) for photo in training_set for part in SEMANTIC.parts]
            )
        )
        for name, function, inputs in (
            ("A new phrase to 200 ranked results", lambda text: search.find(text, 200), _PHRASES),
            ("More like a photo", lambda photo: search.like(photo, top=200), training_set),
            ("More like a segment", lambda photo: search.like(photo, (6, 2), 200), training_set),
        ):
            yield (
                name,
                f"{np.median([_measure_cpu_milliseconds(function, item) for item in inputs]):.0f} ms",
                "≤ 200 ms",
            )


def measure_memory(data_directory: Path) -> Iterator[ResultRow]:
    photos = [photo.path for photo in load_dataset(data_directory / "voc2007").test[:40]]
    with tempfile.TemporaryDirectory() as directory:
        _, peak = run_regionlens(
            "search", "a red bus", *photos, "--cache-dir", directory, "--jobs", SEMANTIC.max_jobs
        )
    name = f"Peak memory of `search`: building three networks, then {SEMANTIC.max_jobs} workers"
    yield name, f"{peak:.1f} GB", "≤ 4 GB"


def _measure_cpu_milliseconds(function: Callable, argument: object) -> float:
    start = time.process_time()
    function(argument)
    return 1000 * (time.process_time() - start)
