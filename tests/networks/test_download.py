"""Downloads of weights from a loopback HTTP server."""

import errno
import hashlib
import logging
import os
import pickle
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import WeakFileLock

from engine.networks.weights import Weights, WeightsFile
from engine.utils.errors import Cancelled, NetworkUnavailableError, WeightsError, ignore_progress

CONTENT = bytes(range(250)) * 16_000
SHA256 = hashlib.sha256(CONTENT).hexdigest()
FILE_NAME = "model.safetensors"
TOY_WEIGHTS = Weights(
    "Toy",
    "makers/toy",
    "a" * 40,
    (WeightsFile(FILE_NAME, len(CONTENT), SHA256),),
    "or use --descriptor classic",
)


class RangeRequestHandler(BaseHTTPRequestHandler):
    """Redirects to the file, as the hub does, and serves byte ranges of it."""

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers))
        if self.path != "/blob":
            self.send_response(302)
            self.send_header("Location", "/blob")
            self.end_headers()
            return
        offset = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.supports_ranges else 0
        server.offsets.append(offset)
        self.send_response(server.status or (206 if offset else 200))
        self.send_header("Content-Length", len(server.content) - offset)
        self.end_headers()
        self.wfile.write(server.content[offset:][: server.bytes_per_connection])

    def log_message(self, *_):
        pass


@pytest.fixture(name="hub")
def start_hub(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), RangeRequestHandler)
    server.requests, server.offsets, server.content, server.status = [], [], CONTENT, None
    server.supports_ranges, server.bytes_per_connection = True, None
    server.handle_error = lambda *_: None
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.blob_directory = tmp_path / "hub/models--makers--toy/blobs"
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
    }.items():
        monkeypatch.setattr(constants, name, value)
    for name in [name for name in os.environ if name.lower().endswith(("_proxy", "_offline"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_TOKEN", "made-up")
    huggingface_hub.close_session()
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    huggingface_hub.close_session()
    server.shutdown()
    server.server_close()


def download_content():
    return TOY_WEIGHTS.fetch_files(None, ignore_progress)[FILE_NAME].read_bytes()


def list_partial_files(hub):
    return list(hub.blob_directory.glob("*.incomplete"))


def write_partial_file(hub, name, content):
    hub.blob_directory.mkdir(parents=True, exist_ok=True)
    path = hub.blob_directory / f"{name}.incomplete"
    path.write_bytes(content)
    return path


def cancel_download_at(megabytes):
    def report_progress(stage, done, total):
        if done >= megabytes:
            raise Cancelled

    with pytest.raises(Cancelled):
        TOY_WEIGHTS.fetch_files(None, report_progress)


def get_download_error():
    with pytest.raises(
        WeightsError, match=r"\(4 MB\) could not be downloaded.*--descriptor classic"
    ) as raised:
        download_content()
    assert TOY_WEIGHTS.find_local_files(None) is None
    return raised.value


def test_download_requests_only_the_pinned_file_without_a_token(hub):
    reports = []
    paths = TOY_WEIGHTS.fetch_files(None, lambda stage, done, total: reports.append((done, total)))
    assert paths[FILE_NAME].read_bytes() == CONTENT
    assert reports == sorted(reports)
    assert (reports[0], reports[-1]) == ((0, 4), (4, 4))
    assert [path for path, _ in hub.requests] == [
        f"/makers/toy/resolve/{TOY_WEIGHTS.revision}/{FILE_NAME}",
        "/blob",
    ]
    assert not any("made-up" in str(headers) or "agent/" in str(headers) for _, headers in hub.requests)
    assert TOY_WEIGHTS.fetch_files(None, ignore_progress) == paths
    assert len(hub.requests) == 2
    assert huggingface_hub.scan_cache_dir(constants.HF_HUB_CACHE).size_on_disk == len(CONTENT)


def test_large_download_warns_of_its_size_before_the_first_request(hub, caplog):
    def raise_cancelled(*_):
        raise Cancelled

    with pytest.raises(Cancelled):
        replace(TOY_WEIGHTS, files=(WeightsFile(FILE_NAME, 300 * 10**6, SHA256),)).fetch_files(
            None, raise_cancelled
        )
    assert not hub.requests
    message = "Downloading the Toy weights (300 MB) from huggingface.co."
    assert caplog.record_tuples == [("regionlens", logging.WARNING, message)]


def test_cancelled_download_resumes(hub):
    cancel_download_at(1)
    cancel_download_at(3)
    assert TOY_WEIGHTS.find_local_files(None) is None
    (partial_path,) = list_partial_files(hub)
    partial_size = partial_path.stat().st_size
    assert download_content() == CONTENT
    assert 0 == hub.offsets[0] < hub.offsets[1] < hub.offsets[2] == partial_size
    assert not list_partial_files(hub)


def test_killed_download_resumes(hub):
    script = (
        "import os, pickle, sys; "
        "weights = pickle.load(sys.stdin.buffer); "
        "weights.fetch_files(None, lambda stage, done, total: done >= 2 and os._exit(9))"
    )
    process = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps(TOY_WEIGHTS),
        cwd=Path(__file__).parents[2],
        env=os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": constants.HF_HUB_CACHE},
    )
    assert process.returncode == 9
    assert download_content() == CONTENT
    assert hub.offsets[1] >= 1_500_000
    assert not list_partial_files(hub)


def test_dropped_connections_are_resumed(hub):
    hub.bytes_per_connection = 1_500_000
    assert download_content() == CONTENT
    assert hub.offsets == [0, 1_500_000, 3_000_000]


def test_download_completes_if_the_server_ignores_ranges(hub):
    hub.supports_ranges = False
    cancel_download_at(2)
    assert download_content() == CONTENT
    assert hub.offsets == [0, 0]


def test_longest_partial_file_of_an_earlier_release_is_resumed(hub):
    write_partial_file(hub, f"{SHA256}.0a1b2c3d", CONTENT[:3000])
    write_partial_file(hub, f"{SHA256}.4e5f6a7b", CONTENT[:1000])
    unrelated_path = write_partial_file(hub, "b" * 64, b"another program's download")
    assert download_content() == CONTENT
    assert hub.offsets == [3000]
    assert list_partial_files(hub) == [unrelated_path]


def test_orphaned_files_are_removed_unless_their_download_is_running(hub):
    download_content()
    path = write_partial_file(hub, f"{SHA256}.0a1b2c3d", CONTENT[:3000])
    with WeakFileLock(Path(constants.HF_HUB_CACHE) / f".locks/models--makers--toy/{SHA256}.lock"):
        TOY_WEIGHTS.remove_orphaned_files(None)
    assert path.exists()
    TOY_WEIGHTS.remove_orphaned_files(None)
    assert not path.exists()


@pytest.mark.parametrize("size", [1000, len(CONTENT), len(CONTENT) + 1])
def test_corrupt_partial_file_is_downloaded_again(hub, size):
    write_partial_file(hub, SHA256, bytes(size))
    assert download_content() == CONTENT
    assert hub.offsets[-1] == 0


def test_corrupt_cached_file_is_downloaded_again(hub):
    TOY_WEIGHTS.fetch_files(None, ignore_progress)[FILE_NAME].write_bytes(CONTENT[::-1])
    assert download_content() == CONTENT


def test_wrong_checksum_is_not_a_network_error(hub):
    hub.content = CONTENT[::-1]
    error = get_download_error()
    assert "wrong SHA-256 checksum" in str(error)
    assert not isinstance(error, NetworkUnavailableError)
    assert not list_partial_files(hub)
    hub.content = CONTENT
    assert download_content() == CONTENT


@pytest.mark.parametrize(("status", "expected"), [(403, "HTTP 403"), (200, "offered 6 bytes")])
def test_error_page_is_reported_and_keeps_the_partial_file(hub, status, expected):
    path = write_partial_file(hub, SHA256, CONTENT[:3])
    hub.status, hub.content, hub.supports_ranges = status, b"<html>", False
    error = get_download_error()
    assert expected in str(error)
    assert not isinstance(error, NetworkUnavailableError)
    assert path.read_bytes() == CONTENT[:3]


def test_offline_mode_is_reported(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    error = get_download_error()
    assert isinstance(error, NetworkUnavailableError)
    assert "Unset HF_HUB_OFFLINE" in str(error)
    assert not hub.requests


def test_unreachable_server_is_reported(hub):
    hub.shutdown()
    hub.server_close()
    error = get_download_error()
    assert isinstance(error, NetworkUnavailableError)
    assert "no connection to the server" in str(error)


def test_missing_socks_package_is_reported(hub, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{hub.server_port}")
    monkeypatch.setitem(sys.modules, "socksio", None)
    assert "pip install socksio" in str(get_download_error())


def test_full_disk_is_reported_before_the_request(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=len(CONTENT) - 1))
    assert f"the disk that holds {constants.HF_HUB_CACHE} is full" in str(get_download_error())
    assert not hub.requests


def test_disk_that_fills_during_the_download_is_reported(hub, monkeypatch):
    open_path = Path.open

    def open_on_full_disk(path, *args, **kwargs):
        if path.suffix == ".incomplete":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return open_path(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_on_full_disk)
    assert "is full" in str(get_download_error())


def test_unwritable_cache_is_reported(hub):
    Path(constants.HF_HUB_CACHE).write_text("a file where the directory belongs")
    assert "cannot be written" in str(get_download_error())
