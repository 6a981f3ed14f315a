"""Review in the real window. Decisions are written to a temporary directory, never to the dataset."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import ascii_uppercase

import numpy as np

from benchmarks.common import ResultRow
from benchmarks.window_driver import (
    measure_longest_stall,
    open_display,
    open_labeled_window,
    run_in_process,
    wait_until,
    wait_until_idle,
)
from engine import Study, load_dataset, save_space, train
from engine.export.destination import encode_csv
from engine.regions.extractor import Extractor
from engine.types.dataset import Photo
from engine.utils.cache import Cache

_KEYWORDED_COUNT = 300
_SUGGESTION_COUNT, _PRECISION = 400, 0.9


def count_review_keys(data_directory: Path) -> Iterator[ResultRow]:
    """Count the keys that a simulated user, who knows VOC's keywords, presses to clear the grid."""
    dataset = load_dataset(data_directory / "voc2007")
    space = train(replace(dataset, photos=tuple(dataset.training[:_KEYWORDED_COUNT])))
    others = replace(dataset, photos=tuple(dataset.training[_KEYWORDED_COUNT:]))
    predictions = Study(others, space).predict_dataset()

    def get_first_suggestions(threshold: float) -> np.ndarray:
        predicted = predictions.get_predicted_words(threshold)
        return predicted[predicted["photo"] <= np.sort(predicted["photo"])[:_SUGGESTION_COUNT].max(initial=0)]

    usable = (t for t in space.thresholds.tolist() if len(get_first_suggestions(t)) >= _SUGGESTION_COUNT)
    threshold = min(
        usable, key=lambda t: abs(predictions.is_keyword(get_first_suggestions(t)).mean() - _PRECISION)
    )
    photos = others.photos[: get_first_suggestions(threshold)["photo"].max() + 1]
    with tempfile.TemporaryDirectory() as directory, open_display() as environment:
        _link_photos(photos, Path(directory), keyworded_count=0)
        save_space(space, file := Path(directory, "first.space"))
        keywords_by_digest = {photo.digest: photo.keywords for photo in photos}
        key_count, accepted_count, wrong = run_in_process(
            environment, _review_in_grid, directory, file, threshold, keywords_by_digest
        )
    yield (
        f"Keys to review {accepted_count + wrong} suggestions, {wrong} of them wrong",
        str(key_count),
        "≤ 100",
    )


def measure_first_suggestion(data_directory: Path) -> Iterator[ResultRow]:
    """Compare opening with feature extraction alone. Both caches hold only the built network."""
    photos = load_dataset(data_directory / "corel5k").photos
    photos = [photos[index] for index in np.random.default_rng(0).permutation(len(photos))]
    with tempfile.TemporaryDirectory() as directory:
        caches = [Path(directory, name) for name in ("alone", "window")]
        for cache in caches:
            Extractor(cache=Cache(cache)).prepare_networks()
        _link_photos(photos, collection := Path(directory, "photos"), keyworded_count=_KEYWORDED_COUNT)
        start = time.perf_counter()
        list(Extractor(cache=Cache(caches[0])).iterate_regions(photos[:_KEYWORDED_COUNT]))
        extraction_seconds = time.perf_counter() - start
        with open_display(caches[1]) as environment:
            seconds, stall = run_in_process(environment, _measure_first_open, collection)
    ratio = seconds / extraction_seconds
    result = f"{seconds:.1f} s, {ratio:.2f}× the {extraction_seconds:.1f} s to analyse those"
    yield (
        f"Opening {len(photos):,} photos, {_KEYWORDED_COUNT} keyworded, to the first suggestion",
        result,
        "≤ 1.5×",
    )
    yield "Longest stall meanwhile", f"{stall:.0f} ms", "≤ 100 ms"


def _link_photos(photos: Sequence[Photo], directory: Path, keyworded_count: int) -> None:
    """Link `photos` into `directory`, with keywords for only the first `keyworded_count`."""
    directory.mkdir(exist_ok=True)
    names = [photo.name.replace("/", "-") for photo in photos]
    for photo, name in zip(photos, names, strict=True):
        (directory / name).symlink_to(photo.path)
    if rows := [
        (name, ";".join(photo.keywords)) for photo, name in zip(photos[:keyworded_count], names, strict=False)
    ]:
        (directory / "keywords.csv").write_bytes(encode_csv(("image", "keywords"), rows))


def _review_in_grid(
    directory: str, space: str, threshold: float, keywords_by_digest: dict[str, list[str]]
) -> list[int]:
    window = open_labeled_window(directory, space, threshold=threshold)

    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    state, key_count = window.state, 1  # Ctrl+G.
    wait_until_idle(window)
    window.action_registry["grid"].trigger()
    grid = QApplication.activeModalWidget()
    while grid.tiles.tiles:
        wait_until(grid.accept_button.isEnabled)
        pairs = zip(ascii_uppercase, grid.tiles.tiles, strict=False)
        wrong = [
            key
            for key, tile in pairs
            if grid.word_box.value not in keywords_by_digest[state.get_photo(tile.photo_index).digest]
        ]
        QTest.keyClicks(grid.tiles, "".join(wrong).lower() + "\r")
        key_count += len(wrong) + 1
    photos = state.dataset.photos
    assert all(set(photo.accepted) <= set(keywords_by_digest[photo.digest]) for photo in photos)
    window.close()
    return [key_count + 1, sum(len(p.accepted) for p in photos), sum(len(p.rejected) for p in photos)]  # Esc.


def _measure_first_open(directory: str) -> list[float]:
    window = open_labeled_window("demo")
    state, times = window.state, []
    wait_until_idle(window)

    def wait_for_suggestion() -> None:
        wait_until(lambda: state.source == directory and state.main_model.space)
        # As a user would, if the photo on show has nothing to review.
        while True:
            wait_until(lambda: state.main_model.annotation)
            if state.pending_words and not state.photo.keywords:
                break
            window.session.browser.move_by_rows(1)
        times.append(time.perf_counter() - start)

    start = time.perf_counter()
    times.append(
        measure_longest_stall(partial(window.session.datasets.open_dataset, directory), wait_for_suggestion)
    )
    window.close()
    return times
