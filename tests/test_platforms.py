"""Platform-specific behavior on Linux, Windows and macOS, simulated on the other platforms where possible."""

import argparse
import configparser
import multiprocessing
import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from engine.cli import shortcut
from engine.cli.main import expand_wildcards
from engine.utils import process_pool
from engine.utils.atomic_io import write_atomically
from engine.utils.errors import RegionlensError
from gui import main

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


@pytest.fixture(name="launcher_path")
def write_launcher(tmp_path, monkeypatch):
    """A stub `regionlens-window` that prints its arguments, in a directory whose name needs quoting."""
    path = tmp_path / "Zoë's 100% $HOME" / (shortcut.PROGRAM_NAME + ".exe" * (os.name == "nt"))
    path.parent.mkdir()
    path.write_bytes(b'#!/bin/sh\necho started "$@"\n')
    path.chmod(0o755)
    monkeypatch.setattr(sys, "argv", [str(path.with_name("regionlens"))])
    monkeypatch.setenv("HOME", str(tmp_path))
    return path.resolve()


@pytest.mark.skipif(sys.platform != "linux", reason="needs XDG directories")
def test_shortcut_adds_and_removes_linux_desktop_entry(launcher_path):
    assert main.main(["shortcut"]) == 0
    file_path = Path(os.environ["XDG_DATA_HOME"], "applications/regionlens.desktop")
    (entry := configparser.ConfigParser(interpolation=None)).read(file_path, "utf-8")
    # The Desktop Entry Specification decodes string escapes, then quoting, then %%.
    command = shlex.split(entry["Desktop Entry"]["Exec"].replace("\\\\", "\\").replace("\\$", "$"))
    assert [command[0].replace("%%", "%"), command[1]] == [str(launcher_path), "%f"]
    assert Path(entry["Desktop Entry"]["Icon"]).is_file()
    assert (main.main(["shortcut", "--remove"]), file_path.exists()) == (0, False)


@requires_posix
def test_shortcut_adds_and_removes_only_its_own_macos_bundle(launcher_path, tmp_path, monkeypatch):
    contents = tmp_path / "Applications/regionlens.app/Contents"
    monkeypatch.setattr(shortcut, "_get_entry_path", lambda: contents.parent)
    shortcut.run_command(argparse.Namespace(remove=False))
    bundle_info = plistlib.loads((contents / "Info.plist").read_bytes())
    assert (
        subprocess.check_output([contents / "MacOS" / bundle_info["CFBundleExecutable"], "a b"])
        == b"started a b\n"
    )
    with Image.open(contents / "Resources" / bundle_info["CFBundleIconFile"]) as icon:
        assert icon.format == "ICNS"
    shortcut.run_command(argparse.Namespace(remove=True))
    assert not contents.parent.exists()

    contents.mkdir(parents=True)
    with pytest.raises(RegionlensError, match="left alone"):
        shortcut.run_command(argparse.Namespace(remove=True))


@pytest.mark.skipif(os.name != "nt", reason="needs Windows' shell")
def test_shortcut_adds_and_removes_windows_start_menu_link(launcher_path):
    assert main.main(["shortcut"]) == 0
    (link,) = Path(os.environ["WIN_PD_OVERRIDE_APPDATA"]).rglob("Programs/regionlens.lnk")
    assert b"regionlens-window.exe" in link.read_bytes().replace(b"\0", b"")
    assert b"regionlens.ico" in link.read_bytes().replace(b"\0", b"")
    assert (main.main(["shortcut", "--remove"]), link.exists()) == (0, False)


def test_run_windowed_logs_errors_without_console(tmp_path, monkeypatch):
    shown_errors = []
    monkeypatch.setattr("platformdirs.user_log_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr("engine.utils.windows.show_error", shown_errors.append, raising=False)
    monkeypatch.setattr(sys, "argv", ["regionlens-window", "demo", "--encoding", "żadne"])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None), patch.setattr(sys, "stderr", None)
        status = main.run_windowed()
    assert status == 1
    assert "no encoding called 'żadne'" in (tmp_path / "window.log").read_text("utf-8")
    assert ["żadne" in text for text in shown_errors] == [True] * (os.name == "nt")


def test_expand_wildcards_keeps_brackets_and_unmatched_patterns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b.jpg", "[1] a.jpg", "c.png"):
        (tmp_path / name).touch()
    args = argparse.Namespace(images=["*.jpg", "[1]*", "*.gif", "c.png"])
    expand_wildcards(args)
    assert args.images == ["[1] a.jpg", "b.jpg", "[1] a.jpg", "*.gif", "c.png"]


def test_map_unordered_limits_worker_count(monkeypatch):
    monkeypatch.setattr(process_pool, "MAX_WORKER_COUNT", 1)
    initial_count = len(multiprocessing.active_children())
    counts = {
        len(multiprocessing.active_children())
        for _ in process_pool.map_unordered(abs, range(6), 100, lambda: None)
    }
    assert counts == {initial_count + 1}


class ExitOnUnpickle:
    """Terminate the process that unpickles this object."""

    def __reduce__(self):
        return os._exit, (1,)


def test_map_unordered_detects_dead_worker_with_open_pipe(monkeypatch):
    context = multiprocessing.get_context("spawn")
    (pipe, open_end), (_, unrelated_end) = context.Pipe(), context.Pipe()
    monkeypatch.setattr(type(context), "Pipe", lambda _: (pipe, unrelated_end))
    with open_end, pytest.raises(RegionlensError, match="could not start"):
        list(process_pool.map_unordered(ExitOnUnpickle(), [1], 1, lambda: None))


def test_map_unordered_does_not_deadlock_on_payloads_larger_than_pipe_buffer():
    items = [bytes([letter]) * 2**21 for letter in b"abcdef"]
    results = dict(process_pool.map_unordered(bytes.upper, items, 1, lambda: None))
    assert [results[item][:1] for item in items] == [b"A", b"B", b"C", b"D", b"E", b"F"]


@pytest.mark.skipif(os.name != "nt", reason="only Windows refuses to replace an open file")
def test_write_atomically_preserves_file_open_in_another_program(tmp_path):
    (path := tmp_path / "words.csv").write_bytes(b"old")
    with (
        path.open("rb"),
        pytest.raises(RegionlensError, match="another program"),
        write_atomically(path) as stream,
    ):
        stream.write(b"new")
    assert [file_path.read_bytes() for file_path in tmp_path.iterdir()] == [b"old"]
