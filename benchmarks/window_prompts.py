"""The time from a point prompt to its mask on screen, in the real window and with the real SAM."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from PIL import Image

from benchmarks.window_driver import (
    compute_p95,
    measure_latencies,
    measure_longest_stall,
    open_display,
    open_labeled_window,
    run_in_process,
    wait_until,
    wait_until_idle,
)
from engine import MaskPredictor

_PHOTO_COUNT, _OBJECT_COUNT, _CLICKS_PER_OBJECT = 12, 10, 3
_CLICK_INTERVAL_MILLISECONDS = 700
_LARGE_SIZE = 6000, 4000
_CASES = (
    ("a VOC photo", "small.jpg", 1),
    ("24 megapixels", "large.jpg", 1),
    ("24 megapixels, 4×", "large.jpg", 4),
)


def measure_prompt_latency(data_directory: Path) -> Iterator[tuple[str, str, str]]:
    """Click on copies of VOC 2007 photos, one of them enlarged. No click reuses a hover preview."""
    MaskPredictor().prepare_networks()
    voc = data_directory / "voc2007"
    with tempfile.TemporaryDirectory() as temporary, open_display() as environment:
        directory = Path(temporary)
        header, *rows = (voc / "keywords.csv").read_text().splitlines()[: _PHOTO_COUNT + 1]
        names = ["large.jpg", "small.jpg", *(f"{index}.jpg" for index in range(2, _PHOTO_COUNT))]
        for index, name in enumerate(names):
            source_name, columns = rows[index].split(",", 1)
            shutil.copyfile(voc / source_name, directory / name)
            rows[index] = f"{name},{columns}"
        (directory / "keywords.csv").write_text("\n".join([header, *rows]))
        with Image.open(directory / "large.jpg") as image:
            image.resize(_LARGE_SIZE, Image.Resampling.BICUBIC).save(directory / "large.jpg", quality=90)
        results = run_in_process(environment, _measure_prompts, directory)
    for (title, _, _), latency in zip(_CASES, results["latencies"], strict=True):
        yield f"Prompt to mask on screen, {title}, p95", f"{latency:.0f} ms", "≤ 60 ms"
    yield "Longest stall while SAM loads and encodes", f"{results['stall']:.0f} ms", "≤ 100 ms"


def _measure_prompts(directory: str) -> dict[str, object]:
    window = open_labeled_window(directory)

    import numpy as np
    from PySide6.QtCore import QPointF, Qt
    from PySide6.QtTest import QTest

    from gui.canvas.edit_view import EditView
    from gui.rendering.viewport import Viewport
    from gui.state.app_state import AppState
    from gui.workers.async_cache import AsyncCache

    session, state, random = window.session, window.state, np.random.default_rng(0)
    wait_until_idle(window)
    session.editing.start_editing("select")
    wait_until_idle(window)
    stall = measure_longest_stall(
        partial(session.editing.start_editing, "points"), partial(wait_until_idle, window)
    )
    view = window.findChild(EditView)
    assert view and state.dataset
    names, latencies = [photo.name for photo in state.dataset.photos], []

    previews = []
    state.watch_fields(lambda: previews.append(state.preview_mask), AppState.preview_mask)

    def is_encoded() -> bool:
        is_prefetching = any(cache.is_busy for cache in session.encodings.findChildren(AsyncCache))
        return bool(state.instance_map) and not (session.encodings.is_busy or is_prefetching)

    def click_view() -> None:
        previews.clear()
        rect, (x, y) = view.view_transform.visible_rect, random.uniform(0.15, 0.85, 2)
        position = rect.topLeft() + QPointF(x * rect.width(), y * rect.height())
        QTest.mouseClick(view, Qt.MouseButton.LeftButton, pos=position.toPoint())

    for _, name, zoom in _CASES:
        session.browser.go_to_photo(names.index(name))
        session.view.set_viewport(Viewport(zoom))
        wait_until(is_encoded)
        times = []
        for click_index in range(_OBJECT_COUNT * _CLICKS_PER_OBJECT):
            if click_index % _CLICKS_PER_OBJECT == 0:
                session.editing.start_new_instance()
            wait_until(lambda: not (session.editing.is_busy or state.preview_mask))
            times += measure_latencies([click_view], lambda: any(previews), _CLICK_INTERVAL_MILLISECONDS)
        latencies.append(compute_p95(times))
    window.close()
    return {"latencies": latencies, "stall": stall}
