"""Notices about training results, and the replacement of a preliminary space."""

from dataclasses import replace
from pathlib import Path

from engine.analysis import preliminary_space as preliminary_training
from engine.models.diagnostics import UninformativeKeywords
from engine.types.runtime import RuntimeOptions
from engine.visualization.messages import describe_diagnostic
from gui.state.values import SegmentSelection
from gui.workers import tasks


def test_format_1_space_offers_retraining(driver):
    driver.drop_paths(Path(__file__).parents[1] / "models" / "format-1-learned.space")
    assert "earlier version" in driver.window.notice_bar.text_label.text()
    driver.click_notice_action("Train again")
    assert not driver.model.space.outdated
    assert all(notice.topic != "outdated" for notice in driver.state.notices)


def test_diagnostics_are_shown_once_and_threshold_change_is_revertible(driver):
    space, notice_bar = driver.model.space, driver.window.notice_bar

    def use_retrained_space(threshold):
        notes = (describe_diagnostic(UninformativeKeywords(("2024",))),)
        driver.session.training.use_space(
            replace(space, rule=replace(space.rule), threshold=threshold, notes=notes)
        )
        driver.wait_until_idle()

    use_retrained_space(space.threshold)
    assert "2024" in notice_bar.text_label.text()
    driver.click_widget(notice_bar.rows[0].dismiss_button)
    use_retrained_space(0.95)
    assert "to 0.95" in notice_bar.text_label.text()
    driver.click_notice_action("Go back")
    assert driver.model.threshold == space.threshold
    assert not notice_bar.isVisible()


def test_small_split_shows_reason_instead_of_metrics(driver):
    driver.choose_item(driver.window.plots.split_box, "Test")
    text = driver.window.threshold_bar.scores_label.text
    assert "too few photos" in text
    assert "1.000" not in text
    driver.send_keys("Ctrl+3")
    assert driver.window.inspector.word_table.get_row_values("sky")[1:4] == (None, None, None)


def test_final_space_replaces_preliminary_space_and_keeps_selection(driver, tmp_path, monkeypatch):
    monkeypatch.setattr(preliminary_training, "_MIN_SAMPLE_SIZE", 2)
    cache = type(driver.cache)(tmp_path / "empty")
    preliminary_space, final_space = tasks.generate_spaces(
        driver.state.dataset, driver.model.method, lambda *_: None, RuntimeOptions(cache, jobs=1)
    )
    assert preliminary_space.training_key != final_space.training_key == driver.model.space.training_key
    driver.session.training.use_space(preliminary_space)
    driver.send_keys("]")
    driver.session.evidence.select_segment(SegmentSelection(6, 2))
    threshold = driver.model.threshold
    driver.session.training._replace_space(final_space, 0)
    assert (driver.model.space.rule, driver.model.threshold, driver.state.segment_selection) == (
        final_space.rule,
        threshold,
        SegmentSelection(6, 2),
    )
