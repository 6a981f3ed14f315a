"""Observable fields, and the state of a second model."""

import pytest

from engine.models.method import Method
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates


def test_fields_change_only_in_batch_and_notify_together(empty_driver):
    empty_driver.launch_window()
    state, notifications = empty_driver.state, []
    with pytest.raises(AttributeError, match="Only a controller"):
        state.selected_word = "sky"
    state.main_model.changed.connect(notifications.append)
    with batch_updates(state):
        state.selected_word = "sky"
        with batch_updates(state):
            state.main_model.split, state.decision_count = "test", 0
        assert not notifications
    assert notifications == [{AppState.selected_word, ModelState.split}]


def test_second_model_follows_photo_with_separate_threshold_and_jobs(driver):
    second_controllers = driver.session.add_model()
    second_controllers.training.switch_method(Method("classic", "paper"))
    driver.wait_until_idle()
    notifications, threshold = [], driver.model.threshold
    driver.model.watch_fields(lambda: notifications.append(True), ModelState.threshold, ModelState.annotation)
    second_controllers.thresholds.move_by_steps(-3)
    assert (notifications, driver.model.threshold) == ([], threshold)
    second_controllers.batch_prediction.request_predictions()
    driver.model.jobs.discard_jobs("batch_prediction")
    assert [job.manager for job in driver.session.jobs.all_jobs] == [second_controllers.model.jobs]
    driver.send_keys("Right")
    assert second_controllers.model.annotation.photo == driver.model.annotation.photo == driver.state.photo
    assert second_controllers.model.annotation.threshold == second_controllers.model.threshold != threshold
    assert second_controllers.model.dataset_predictions is not driver.model.dataset_predictions
    driver.session.remove_model(second_controllers.model)
    driver.send_keys("Right")
    assert driver.state.models == (driver.model,)
