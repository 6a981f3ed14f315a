"""Real processes that are killed, interrupted or run concurrently."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from engine import Cache, load_space
from engine.regions.extractor import Extractor
from tests.export.factories import snapshot_directory
from tests.synthetic_data import write_dataset

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

ROOT = Path(__file__).parents[2]
PHOTO_COUNT = 400
TRAIN_ARGUMENTS = ("train", "many", "--descriptor", "classic", "--rule", "paper", "--jobs", "2", "--out")


def start_python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen(
        command, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def count_segmented_photos():
    with suppress(sqlite3.Error), closing(sqlite3.connect(Cache.open().database_path)) as database:
        return database.execute("SELECT COUNT(*) FROM entries WHERE key LIKE 'classic%'").fetchone()[0]
    return 0


@pytest.fixture(name="large_dataset")
def create_large_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_dataset(tmp_path / "many", PHOTO_COUNT)


@pytest.mark.parametrize("stop_method", ["Ctrl+C", "killed"])
def test_stopped_extraction_leaves_no_worker_and_resumes(regionlens, large_dataset, monkeypatch, stop_method):
    with start_python(ROOT / "app.py", *TRAIN_ARGUMENTS, "a.space") as process:
        while not count_segmented_photos() and process.poll() is None:
            time.sleep(0.01)
        workers = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT) if stop_method == "Ctrl+C" else process.kill()
        # The workers hold stderr open until they exit.
        stderr = process.communicate(timeout=30)[1]
    assert len(workers) >= 2
    assert "Traceback" not in stderr
    if stop_method == "Ctrl+C":
        assert process.returncode == 130
        assert "Run the same command" in stderr

    cached_count, extracted_photos, describe = count_segmented_photos(), [], Extractor._describe
    monkeypatch.setattr(
        Extractor, "_describe", lambda self, photo: extracted_photos.append(photo) or describe(self, photo)
    )
    assert regionlens(*TRAIN_ARGUMENTS, "a.space", "--jobs", "1").status == 0
    assert len(extracted_photos) == PHOTO_COUNT - cached_count < PHOTO_COUNT


@pytest.mark.parametrize(
    ("function", "command"),
    [
        ("numpy.linalg.solve", "train photos --descriptor classic --leave-out red --out a.space"),
        ("os.replace", "train photos --descriptor classic --leave-out red --out a.space"),
        ("os.replace", "annotate a.space photos --top 1 --csv words.csv"),
        ("os.replace", "annotate a.space photos --threshold 1 --masks masks"),
        ("os.replace", "annotate a.space photos --top 5 --xmp"),
    ],
)
def test_kill_during_training_or_export_preserves_existing_files(
    regionlens, space, tmp_path, function, command
):
    def snapshot_complete_files():
        return {
            name: content
            for name, content in snapshot_directory(tmp_path).items()
            if not name.endswith(".part")
        }

    regionlens("annotate", space, "photos", "--top", 3, "--csv", "words.csv", "--masks", "masks", "--xmp")
    before = snapshot_complete_files()
    script = f"import os, numpy, app; {function} = lambda *_: os.kill(os.getpid(), 9); app.main()"
    with start_python("-c", script, *command.split()) as process:
        process.communicate(timeout=60)
    assert process.returncode == -signal.SIGKILL
    assert snapshot_complete_files() == before
    assert regionlens(*command.split()).status == 0
    assert snapshot_complete_files() != before


def test_command_and_script_without_main_guard_share_cache(large_dataset):
    Path("script.py").write_text(
        "from engine import *\n"
        "print('started', file=__import__('sys').stderr)\n"
        "save_space(train(load_dataset('many'), Method('classic', 'paper'), jobs=2), 'b.space')\n"
    )
    with (
        start_python(ROOT / "app.py", *TRAIN_ARGUMENTS, "a.space") as command,
        start_python("script.py") as script,
    ):
        assert "Cannot use the cache" not in command.communicate(timeout=120)[1]
        assert script.communicate(timeout=120)[1] == "started\n"
    assert load_space("a.space").photo_count == count_segmented_photos() == PHOTO_COUNT
    assert Path("a.space").read_bytes() == Path("b.space").read_bytes()
