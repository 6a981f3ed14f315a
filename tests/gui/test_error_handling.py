"""Missing weights, failed jobs, invalid input, interruption and restart."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from engine.models.method import Method
from engine.utils.errors import RegionlensError
from gui.display import check_display
from gui.theme.theme import DARK, get_theme

APP_PATH = Path(__file__).parents[2] / "app.py"


@pytest.fixture(name="offline_mode")
def enable_offline_mode(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)


def test_missing_weights_offer_classic_without_switching(empty_driver, dataset_directory, offline_mode):
    empty_driver.launch_window(dataset_directory, method=Method())
    notice_bar = empty_driver.window.notice_bar
    assert empty_driver.model.space is None
    assert empty_driver.state.image
    assert "classic" in notice_bar.text_label.text()
    assert empty_driver.tool_bar.descriptor_box.value == "dinov2"
    empty_driver.click_notice_action("Use classic")
    assert empty_driver.model.space.method == Method("classic")
    assert not notice_bar.isVisible()


def test_canceled_training_keeps_previous_method(driver, offline_mode):
    driver.tool_bar.descriptor_box.setCurrentText("dinov2")
    driver.qtbot.waitUntil(lambda: bool(multiprocessing.active_children()))
    driver.click_widget(driver.window.job_bar.cancel_button)
    driver.qtbot.waitUntil(lambda: not multiprocessing.active_children())
    assert driver.tool_bar.descriptor_box.value == "classic"
    assert driver.predicted_words


def test_killed_job_is_reported(driver):
    driver.qtbot.waitUntil(lambda: not multiprocessing.active_children())  # A finished job may be exiting.
    driver.session.jobs.start_job("space", "Training", partial(time.sleep, 600), print)
    driver.qtbot.waitUntil(lambda: bool(multiprocessing.active_children()))
    multiprocessing.active_children()[0].kill()
    driver.wait_until_idle()
    assert "ended unexpectedly" in driver.pop_error_message()


def test_superseded_job_result_is_discarded(driver):
    results = []
    driver.session.jobs.start_job(
        "job", "Old", lambda progress: time.sleep(0.05), results.append, use_process=False
    )
    driver.session.jobs.start_job("job", "New", lambda progress: "new", results.append, use_process=False)
    driver.qtbot.wait(150)
    assert results == ["new"]


def test_invalid_input_keeps_open_dataset(driver, tmp_path):
    (tmp_path / "empty").mkdir()
    driver.drop_paths(tmp_path / "empty")
    assert "no photos" in driver.pop_error_message()
    (tmp_path / "bad.space").write_text("<b>not a space")
    driver.drop_paths(tmp_path / "bad.space")
    assert "bad.space" in driver.pop_error_message()
    assert driver.predicted_words


def test_deleted_photo_is_reported_as_missing(driver, dataset_directory):
    (dataset_directory / "p30.png").unlink()
    driver.go_to_photo("p30.png")
    assert "missing" in driver.window.heading.details
    driver.send_keys("Right")
    assert driver.predicted_words


@pytest.mark.parametrize("keywords", [[""] * 3, ["sky"], ["sky"] * 6], ids=["none", "one photo", "one word"])
def test_degenerate_datasets_open_with_explanation(empty_driver, tmp_path, keywords):
    dataset_directory = tmp_path / "few"
    dataset_directory.mkdir()
    for index in range(len(keywords)):
        empty_driver.write_photo(dataset_directory / f"{index}.png", "sky", "sand", index)
    if any(keywords):
        rows = (f"{index}.png,{word}\n" for index, word in enumerate(keywords))
        (dataset_directory / "keywords.csv").write_text("image,keywords\n" + "".join(rows))
    empty_driver.launch_window(dataset_directory)
    empty_driver.send_keys("S", "Ctrl+1", "]", "Ctrl+3", "Ctrl+4", "Right", "1")
    assert empty_driver.state.image
    assert empty_driver.model.annotation or "keyword" in empty_driver.window.notice_bar.text_label.text()


def test_layout_theme_and_recent_datasets_are_remembered(driver, dataset_directory):
    driver.send_keys("F8", "F9", "O")
    driver.run_action("dark")
    driver.launch_window(method=Method("classic", "paper"))
    window = driver.window
    assert window.browser.isHidden()
    assert window.inspector.indexOf(window.plots) == -1
    assert driver.state.overlay.outlines_only
    assert get_theme() is DARK
    menu = window.action_registry["recent"].menu()
    menu.aboutToShow.emit()
    assert menu.actions()[0].text().endswith("my && photos  with  classic + learned")
    menu.actions()[0].trigger()
    driver.wait_until_idle()
    assert (driver.state.dataset.root, driver.model.space.method.rule) == (dataset_directory, "learned")


@pytest.mark.skipif(sys.platform != "linux", reason="Only X11 can lack a display.")
def test_missing_display_is_reported():
    unset_names = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in unset_names}
    result = subprocess.run([sys.executable, APP_PATH], env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert "no display" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="Only X11 needs these libraries.")
def test_missing_x11_library_is_named(monkeypatch):
    def raise_load_error(path):
        raise OSError("libxcb-cursor.so.0: cannot open shared object file")

    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    monkeypatch.setenv("DISPLAY", "never connected to")
    monkeypatch.setattr("ctypes.CDLL", raise_load_error)
    with pytest.raises(RegionlensError, match=r"(?s)libxcb-cursor\.so.*apt install.*libxcb-cursor0"):
        check_display()


@pytest.mark.skipif(sys.platform == "win32", reason="Needs process groups.")
def test_sigint_during_training_leaves_no_process(dataset_directory, tmp_path, qtbot):
    command = [sys.executable, APP_PATH, "open", dataset_directory, "--descriptor", "classic"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as window:
        try:
            process = psutil.Process(window.pid)
            qtbot.waitUntil(lambda: len(process.children()) >= 2, timeout=30_000)
            children = process.children(recursive=True)
            os.killpg(window.pid, signal.SIGINT)
            stderr = window.communicate(timeout=20)[1]
        finally:
            window.kill()
    assert window.returncode == 130
    assert "Traceback" not in stderr
    surviving_children = psutil.wait_procs(children, timeout=1)[1]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in surviving_children)


def test_external_photo_without_weights_offers_classic(empty_driver, tmp_path, offline_mode, monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    empty_driver.launch_window("demo", method=Method("dinov2", "learned"))
    empty_driver.write_photo(tmp_path / "new.png", "sky", "sand", 99)
    empty_driver.drop_paths(tmp_path / "new.png")
    assert empty_driver.state.image
    assert not empty_driver.predicted_words
    assert empty_driver.window.notice_bar.buttons[0].text().startswith("Use classic")
