"""Point and box prompts, with a fake SAM and without one, and Extend to Similar."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest

from engine.models.method import Method
from engine.types.mask import SampleGrid, find_box
from gui.canvas.edit_view import EditView
from gui.controllers import encoding
from gui.dialogs.input_dialogs import WordDialog
from gui.panels.photo.prompt_bar import PromptBar
from gui.rendering.viewport import Viewport
from gui.state.values import NormalizedPoint
from gui.workers import sam, worker
from tests.gui.fake_sam import FakePredictor, InlineExecutor

SIZE = 96, 64
LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton


@pytest.fixture(name="network")
def install_fake_network(monkeypatch):
    fake = FakePredictor()
    monkeypatch.setattr(encoding, "MaskPredictor", lambda **_: fake)
    for module in (sam, worker):
        monkeypatch.setattr(module, "ProcessExecutor", InlineExecutor)
    return fake


@pytest.fixture(name="editor")
def open_editor(network, driver):
    """Return a driver that edits p00.png, with sky above grass, and whose word is “sky”."""
    driver.send_keys("D")
    return driver


def locate_pixel(driver, x, y):
    view = driver.window.findChild(EditView)
    position = QPointF((x + 0.5) / SIZE[0], (y + 0.5) / SIZE[1])
    return view, view.view_transform.to_pixels.map(position).toPoint()


def send_click(driver, x, y, button=LEFT, modifier=Qt.KeyboardModifier.NoModifier):
    view, position = locate_pixel(driver, x, y)
    QTest.mouseClick(view, button, modifier, position)


def click_pixel(driver, *arguments):
    send_click(driver, *arguments)
    driver.wait_until_idle()


def hover_pixel(driver, x, y):
    view, position = locate_pixel(driver, x, y)
    for offset in (QPoint(0, -20), QPoint()):  # Qt sends no event if the pointer is already there.
        QTest.mouseMove(view, position + offset)
    driver.wait_until_idle()


def drag_box(driver, start, end):
    view, end_position = locate_pixel(driver, *end)
    QTest.mousePress(view, LEFT, pos=locate_pixel(driver, *start)[1])
    QTest.mouseMove(view, end_position)
    QTest.mouseRelease(view, LEFT, pos=end_position)
    driver.wait_until_idle()


def get_stored_boxes(driver, photo_index=0):
    edit_map = driver.state.get_photo(photo_index).edits.render_map(SampleGrid.from_size(SIZE))
    return [find_box(edit_map.indices == index) for index in range(len(edit_map.words))]


def get_words(driver):
    annotation = driver.state.edit_annotation
    return np.array([*annotation.vocabulary, ""])[annotation.fused(SIZE)]


def get_status_text(driver):
    return driver.window.findChild(PromptBar).status_label.text()


def get_notice_topics(driver):
    return [notice.topic for notice in driver.state.notices]


def test_each_prompt_refines_one_mask_and_undo_takes_its_point_back(editor, network):
    click_pixel(editor, 20, 50)
    click_pixel(editor, 30, 50)
    assert get_stored_boxes(editor) == [(14, 44, 37, 57)]
    click_pixel(editor, 14, 50, RIGHT)
    assert get_stored_boxes(editor) == [(21, 44, 37, 57)]
    assert get_words(editor)[50, 15] == "grass"
    editor.send_keys("Ctrl+Z", "Ctrl+Z", "Ctrl+Y")
    assert get_stored_boxes(editor) == [(14, 44, 37, 57)]
    assert len(editor.state.prompt_status.interactions) == 2
    click_pixel(editor, 36, 50, LEFT, Qt.KeyboardModifier.ShiftModifier)
    assert network.prompts[-1].points == ((20, 50), (30, 50), (36, 50))
    assert get_stored_boxes(editor) == [(14, 44, 30, 57)]
    assert editor.state.preview_mask is None


def test_prompt_that_changes_nothing_is_no_undo_step(editor):
    drag_box(editor, (10, 40), (40, 60))
    click_pixel(editor, 25, 50)
    assert get_stored_boxes(editor) == [(10, 40, 41, 61)]
    editor.send_keys("Ctrl+Z")
    assert get_stored_boxes(editor) == []
    assert editor.state.prompt_status.interactions == ()


def test_enter_or_another_word_starts_the_next_object(editor):
    click_pixel(editor, 20, 50)
    editor.send_keys("Return")
    click_pixel(editor, 50, 50)
    editor.send_keys("2")
    click_pixel(editor, 80, 10)
    assert get_stored_boxes(editor) == [(14, 44, 27, 57), (44, 44, 57, 57), (74, 4, 87, 17)]
    assert editor.state.photo.edits.words == ("sky", "grass")


def test_tab_cycles_the_preview_and_then_the_stored_mask(editor, network):
    hover_pixel(editor, 40, 50)
    assert editor.state.preview_mask.box == (34, 44, 47, 57)
    editor.send_keys("Tab")
    assert editor.state.preview_mask.box == (30, 40, 51, 61)
    assert (get_status_text(editor), get_stored_boxes(editor)) == ("Mask 2 of 3 (Tab)", [])
    prompt_count = len(network.prompts)
    click_pixel(editor, 40, 50)
    assert get_stored_boxes(editor) == [(30, 40, 51, 61)]
    editor.send_keys("Tab")
    assert get_stored_boxes(editor) == [(37, 47, 44, 54)]
    editor.send_keys("Ctrl+Z")
    assert get_stored_boxes(editor) == [(30, 40, 51, 61)]
    assert len(network.prompts) == prompt_count


def test_hover_skips_the_positions_that_the_pointer_has_left(editor, network):
    network.prompts.clear()
    for x in range(20, 60):
        editor.session.prompts.set_hover_point(NormalizedPoint((x + 0.5) / SIZE[0], 0.5))
    editor.wait_until_idle()
    assert [prompt.points for prompt in network.prompts] == [((20, 32),), ((59, 32),)]
    assert editor.state.preview_mask.box == (53, 26, 66, 39)


def test_first_negative_point_cuts_only_from_the_object_under_it(editor):
    before = get_words(editor)
    y = int((before[:, 40] == "sky").sum()) - 2
    click_pixel(editor, 40, y, RIGHT)
    editor.send_keys("Tab")
    is_cut = np.zeros(before.shape, bool)
    is_cut[y - 10 : y + 11, 30:51] = True
    assert np.array_equal(get_words(editor), np.where(is_cut & (before == "sky"), "", before))


def test_clicks_before_the_encoding_are_stored_in_their_own_photo(network, driver):
    network.close_gate()
    driver.window.action_registry["edit_masks"].trigger()
    driver.qtbot.waitUntil(lambda: bool(driver.state.instance_map and network.encoded))
    send_click(driver, 20, 50)
    assert get_status_text(driver) == "Encoding the photo…"
    assert locate_pixel(driver, 0, 0)[0].cursor().shape() == Qt.CursorShape.BusyCursor
    QTest.keyClick(driver.window.view_grid, Qt.Key.Key_Return)
    send_click(driver, 50, 50)
    for key in [Qt.Key.Key_Right] * 3:
        QTest.keyClick(driver.window.view_grid, key)
    network.gate.set()
    driver.wait_until_idle()
    assert get_stored_boxes(driver) == [(14, 44, 27, 57), (44, 44, 57, 57)]
    assert not driver.state.photo.edits
    assert [name for name, _ in network.encoded] == ["p00.png", "p03.png", "p04.png"]


def test_zoomed_view_is_encoded_as_a_crop_that_grows_with_the_object(editor, network):
    for zoom in (3, 3.5, 4):
        editor.session.view.set_viewport(Viewport(zoom, 0.25, 0.75))
    editor.wait_until_idle()
    (name, (left, top, right, bottom)), *others = network.encoded[2:]
    assert (name, others) == ("p00.png", [])
    assert left < 24 < right < 50 and 30 < top < 48 < bottom
    click_pixel(editor, 24, 48)
    editor.session.view.set_viewport(Viewport())
    click_pixel(editor, 80, 48)
    assert get_stored_boxes(editor) == [(18, 42, 87, 55)]


def test_prompts_run_in_worker_processes(monkeypatch, empty_driver, dataset_directory):
    monkeypatch.setattr(encoding, "MaskPredictor", FakePredictor)
    empty_driver.launch_window(dataset_directory)
    empty_driver.send_keys("D")
    send_click(empty_driver, 20, 50)
    empty_driver.launch_window(dataset_directory)  # Closing stores the unanswered click.
    assert get_stored_boxes(empty_driver) == [(14, 44, 27, 57)]


def test_download_is_offered_once_and_can_be_cancelled_or_retried(network, driver):
    network.missing_megabytes, network.is_online = 156, False
    driver.send_keys("D")
    assert "156 MB" in driver.window.notice_bar.text_label.text()
    driver.click_notice_action("Not now")
    driver.send_keys("D", "Right", "D", "Left")
    assert "sam" not in get_notice_topics(driver)
    download_button = driver.window.findChild(PromptBar).download_button
    driver.click_widget(download_button)
    network.close_gate()
    QTest.mouseClick(driver.window.notice_bar.buttons[0], LEFT)
    driver.qtbot.waitUntil(lambda: driver.state.jobs.running["sam"].progress[1:] == (1, 156))
    driver.run_action("cancel")
    network.gate = None
    driver.click_widget(download_button)
    driver.click_notice_action("Download")
    assert "there is no network" in driver.window.notice_bar.text_label.text()
    assert not network.encoded
    network.is_online = True
    driver.click_notice_action("Try again")
    click_pixel(driver, 20, 50)
    assert get_stored_boxes(driver) == [(14, 44, 27, 57)]
    assert not download_button.isVisible()


@pytest.mark.parametrize("rule", ["learned", "paper"])
def test_without_weights_clicks_add_and_cut_segments(empty_driver, dataset_directory, rule):
    driver = empty_driver
    driver.launch_window(dataset_directory, method=Method("classic", rule))
    segment_map = driver.model.prediction.regions.segment_map(8, SIZE)
    first, second = segment_map == segment_map[60, 5], segment_map == segment_map[3, 90]
    driver.send_keys("D")
    hover_pixel(driver, 5, 60)
    assert (driver.state.preview_mask.to_array(SIZE) != first).mean() < 0.01
    for x, y, button, expected in (
        (5, 60, LEFT, first),
        (90, 3, LEFT, first | second),
        (5, 60, RIGHT, second),
    ):
        click_pixel(driver, x, y, button)
        assert (driver.state.photo.edits.edits[-1].mask.to_array(SIZE) != expected).mean() < 0.01


def test_without_a_space_a_box_asks_for_a_word_and_takes_segments(empty_driver, tmp_path):
    driver = empty_driver
    (tmp_path / "photos").mkdir()
    driver.write_photo(tmp_path / "photos" / "a.png", "sky", "grass", 0)
    driver.launch_window(tmp_path / "photos")
    driver.send_keys("D")
    drag_box(driver, (0, 0), (95, 39))
    QTest.keyClicks(driver.window.findChild(WordDialog).word_edit, "kite\r")
    driver.wait_until_idle()
    words = get_words(driver)
    assert driver.model.space is None
    assert (words[:25] == "kite").all() and (words[45:] == "").all()


def test_extension_is_previewed_and_then_cancelled_or_applied(editor):
    click_pixel(editor, 20, 52)
    edits = editor.state.photo.edits
    editor.send_keys("Q")
    preview = editor.state.preview_mask.to_array(SIZE)
    assert preview[42:].mean() > 0.3 and not preview[:24].any()
    editor.send_keys("Esc")
    assert (editor.state.preview_mask, editor.state.photo.edits, editor.state.tool) == (None, edits, "points")
    before = get_words(editor)
    editor.send_keys("Q", "Return")
    assert np.array_equal(get_words(editor), np.where(preview, "sky", before))
    editor.send_keys("Ctrl+Z")
    assert editor.state.photo.edits == edits


def test_another_tool_removes_the_preview_and_the_points(editor):
    hover_pixel(editor, 40, 50)
    editor.send_keys("U")
    assert editor.state.preview_mask is None
    editor.send_keys("T")
    click_pixel(editor, 20, 50)
    editor.send_keys("U", "T")
    assert editor.state.prompt_status.interactions == ()


def test_negative_point_outside_the_mask_cuts_its_word_and_no_other(editor):
    click_pixel(editor, 20, 50)
    click_pixel(editor, 70, 52, RIGHT)
    assert get_words(editor)[52, 70] == "grass"
    click_pixel(editor, 70, 10, RIGHT)
    click_pixel(editor, 50, 50)
    assert get_words(editor)[[10, 50, 50], [70, 20, 50]].tolist() == ["", "sky", "sky"]
