"""Workers, the job manager, the asynchronous cache, and the release of replaced objects."""

import gc
import io
import multiprocessing
import os
import pickle
import threading
import time
import weakref
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest
from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from engine import load_dataset
from engine.models.method import Method
from engine.regions.extractor import Extractor
from engine.types.runtime import RuntimeOptions
from engine.utils.cache import Cache
from engine.utils.errors import Cancelled, PhotoError, RegionlensError
from engine.utils.worker_process import _SnapshotPickler
from gui.state.values import NormalizedPoint
from gui.workers import async_cache, workload
from gui.workers.async_cache import AsyncCache
from gui.workers.execution import ProcessExecutor
from gui.workers.manager import JobManager
from gui.workers.worker import Worker


class MutatingPickleValue:
    """Mutate `owner` while being pickled, as another thread might."""

    def __init__(self, owner):
        self.owner = owner

    def __reduce__(self):
        self.owner.cached = 1
        self.owner.found[len(self.owner.found)] = 2
        return int, ()


def test_task_is_pickled_consistently_during_concurrent_mutation():
    study = SimpleNamespace(found={})
    study.found |= {"a": MutatingPickleValue(study), "b": 3}
    study.first, study.last = MutatingPickleValue(study), "kept"
    stream = io.BytesIO()
    _SnapshotPickler(stream, 5).dump(study)
    assert vars(pickle.loads(stream.getvalue())) == {"found": {"a": 0, "b": 3}, "first": 0, "last": "kept"}


def test_only_network_inference_uses_run_network_callback(monkeypatch, tmp_path):
    def reject_task(task):
        raise PhotoError("run elsewhere")

    photo, cache = load_dataset("demo").photos[0], Cache(tmp_path, bundled_directory=None)
    runtime = RuntimeOptions(cache, jobs=1, run_network=reject_task)
    extractor = Extractor("dinov2", runtime=runtime)
    for network in extractor.descriptor.all_networks:
        monkeypatch.setattr(type(network), "prepare_graph", lambda *_: None)
    assert Extractor("classic", runtime=runtime).regions(photo).levels == (4, 6, 8)
    with pytest.raises(PhotoError, match="run elsewhere"):
        extractor.regions(photo)


@pytest.fixture(name="owner")
def create_owner(qapp):
    owner = QObject()
    yield owner
    for worker in owner.findChildren(Worker):
        worker.close()
    owner.deleteLater()


def collect_garbage():
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()


def generate_two_values(progress):
    progress("Counting", 0, 2)
    yield from (1, 2)


def write_partial_file_and_block(path, progress):
    try:
        path.touch()
        progress("Writing", 0, 1)
        time.sleep(600)
    finally:
        path.unlink()


@pytest.mark.parametrize("use_process", [False, True])
def test_worker_emits_events_in_order(qtbot, owner, use_process):
    worker, events = Worker(owner), []
    for signal in (worker.progressed, worker.yielded, worker.returned, worker.errored):
        signal.connect(events.append)
    with qtbot.waitSignal(worker.finished, timeout=60_000):
        worker.start_task(generate_two_values, lambda: use_process)
    assert events == [("Counting", 0, 2), 1, 2, None]


def test_cancelled_process_removes_its_partial_file(qtbot, owner, tmp_path):
    errors, path = [], tmp_path / "partial"
    manager = JobManager(errors.append, owner)
    manager.start_job("export", "Exporting", partial(write_partial_file_and_block, path), errors.append)
    qtbot.waitUntil(path.exists, timeout=60_000)
    manager.cancel_all_jobs()
    manager.close()
    assert [type(error) for error in errors] == [Cancelled]
    assert not path.exists()
    assert not multiprocessing.active_children()


def test_persistent_process_survives_errors_and_restarts_after_crash():
    with closing(ProcessExecutor()) as executor:
        process_id = executor.execute_task(os.getpid)
        with pytest.raises(RegionlensError, match="Unknown descriptor"):
            executor.execute_task(partial(Extractor, "nothing"))
        assert executor.execute_task(os.getpid) == process_id != os.getpid()
        with pytest.raises(RegionlensError, match="ended unexpectedly"):
            executor.execute_task(partial(os._exit, 1))
        assert executor.execute_task(partial(pow, 2, 5)) == 32
    with pytest.raises(Cancelled):
        executor.execute_task(os.getpid)
    assert not multiprocessing.active_children()


def test_cache_discards_result_computed_before_clear(qtbot, owner):
    cache, release_event = AsyncCache(4, owner), threading.Event()
    cache.request_item("key", lambda: release_event.wait() and "stale")
    cache.clear_items()
    cache.request_item("key", lambda: "fresh")
    release_event.set()
    qtbot.waitUntil(lambda: not cache.is_busy)
    assert cache.get_item("key") == "fresh"


def test_cache_is_bounded_in_image_bytes(qtbot, owner, monkeypatch):
    monkeypatch.setattr(async_cache, "_MAX_IMAGE_BYTES", 1000)
    cache = AsyncCache(100, owner)
    for key, (height, expected_keys) in enumerate([(10, [0]), (10, [0, 1]), (10, [1, 2]), (50, [3])]):
        with qtbot.waitSignal(cache.loaded):
            cache.request_item(key, partial(QImage, 10, height, QImage.Format.Format_RGB32))
        assert [key for key in range(4) if cache.get_item(key) is not None] == expected_keys


def test_large_sources_are_recognized_before_loading(tmp_path, monkeypatch):
    monkeypatch.setattr(workload, "_MAX_THREAD_FILE_COUNT", 4)
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.jpg").write_bytes(bytes(2**21))
    assert not workload.is_large_source(tmp_path, tmp_path / "missing")
    (tmp_path / "labels.json").write_bytes(bytes(2**21))
    assert workload.is_large_source(tmp_path)
    assert workload.is_large_source(tmp_path / "labels.json")
    for name in "bcd":
        (tmp_path / "photos" / f"{name}.jpg").touch()
    assert workload.is_large_source(tmp_path / "photos")


def test_closed_comparison_is_deleted(driver):
    driver.session.comparison.use_method(Method("classic", "paper"))
    driver.qtbot.waitUntil(lambda: driver.state.comparison_model.prediction is not None, timeout=60_000)
    references = [
        weakref.ref(driver.state.comparison_model),
        weakref.ref(driver.state.comparison_model.space),
    ]
    driver.session.comparison.stop_comparison()
    driver.qtbot.waitUntil(lambda: collect_garbage() or not any(ref() for ref in references), timeout=30_000)


def test_correct_and_undo_release_replaced_studies(driver):
    references = []
    for _ in range(4):
        driver.session.evidence.select_point(NormalizedPoint(0.5, 0.1))
        for action in (
            partial(driver.session.segment_review.assign_word, "grass"),
            driver.session.review.undo_decision,
        ):
            action()
            driver.wait_until_idle()
            references.append((weakref.ref(driver.model.study), weakref.ref(driver.model.prediction)))
    assert driver.state.decision_count == 8
    collect_garbage()
    assert not any(prediction_reference() for _, prediction_reference in references[:-1])
    # The current study, and at most one each to which the changed photos and the map scores refer.
    assert sum(study_reference() is not None for study_reference, _ in references) <= 3
