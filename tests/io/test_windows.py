"""Windows file system behavior, simulated with mocks."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from engine.datasets.load import load_dataset
from engine.editing.review import Review
from engine.io import directories, metadata_cache
from engine.review import log, log_file
from engine.utils import atomic_io
from tests.factories import save_photo

pytestmark = pytest.mark.skipif(
    sys.platform == "win32", reason="on Windows the other tests cover this natively"
)
WINDOWS = SimpleNamespace(platform="win32")


@pytest.mark.parametrize("is_denied", [False, True])
def test_log_location_depends_on_probe_write_not_read_only_attribute(tmp_path, monkeypatch, is_denied):
    dataset = load_dataset(save_photo(tmp_path / "a.jpg").parent)
    stat = Path.stat

    def get_read_only_status(path, **options):
        status = stat(path, **options)
        return os.stat_result((status.st_mode & ~0o222, *status[1:])) if path == tmp_path else status

    def raise_access_denied(*_, **__):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(directories, "sys", WINDOWS)
    monkeypatch.setattr(
        Path, *(("touch", raise_access_denied) if is_denied else ("stat", get_read_only_status))
    )
    Review.open(dataset).accept(dataset.photos, "heron")
    assert (
        sorted(path.name for path in tmp_path.iterdir()) == ["a.jpg", log.REVIEW_FILE_NAME][: 2 - is_denied]
    )
    assert Review.open(dataset).undo()


def test_get_change_time_queries_ntfs(tmp_path, monkeypatch):
    def fill_basic_info(handle, info_class, info, size):
        info[3] = 116_444_736_000_000_000 + 10**7  # One second into 1970.

    kernel = SimpleNamespace(
        CreateFileW=lambda *_: 4, GetFileInformationByHandleEx=fill_basic_info, CloseHandle=id
    )
    monkeypatch.setattr(metadata_cache, "sys", WINDOWS)
    monkeypatch.setattr(metadata_cache, "_load_kernel32", lambda: kernel)
    assert metadata_cache.get_change_time(str(tmp_path), tmp_path.stat()) == 10**9


def test_append_lock_does_not_block_readers(tmp_path, monkeypatch):
    calls = []
    locking = lambda file, mode, _: calls.append((mode, os.lseek(file, 0, 1) > os.fstat(file).st_size))  # noqa: E731
    dataset = load_dataset(save_photo(tmp_path / "a.jpg").parent)
    monkeypatch.setattr(log_file, "sys", WINDOWS)
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(locking=locking, LK_LOCK="on", LK_UNLCK="off"))
    Review.open(dataset).accept(dataset.photos, "heron")
    assert calls == [("on", True), ("off", True)]
    assert load_dataset(tmp_path).photos[0].accepted == ("heron",)


def test_write_atomically_retries_while_file_is_in_use(tmp_path, monkeypatch):
    pending_errors, replace = [PermissionError(13, "in use")] * 2, os.replace

    def replace_unless_busy(*paths):
        if pending_errors:
            raise pending_errors.pop()
        replace(*paths)

    monkeypatch.setattr(atomic_io, "sys", WINDOWS)
    monkeypatch.setattr(os, "replace", replace_unless_busy)
    with atomic_io.write_atomically(tmp_path / "a.xmp") as stream:
        stream.write(b"new")
    assert (tmp_path / "a.xmp").read_bytes() == b"new"
