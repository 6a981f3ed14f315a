"""The Space menu: training, saving and setting the threshold."""

from functools import partial

from gui.actions import scores, search
from gui.dialogs import files
from gui.dialogs.input_dialogs import PrecisionDialog, WordPrecisionDialog
from gui.main_window import MainWindow
from gui.widgets.action_registry import Key, MenuBuilder
from gui.widgets.glossary import METRIC_TITLES

_OPTIMIZABLE_METRICS = ("f1", "micro_f1", "precision", "recall", "words_recalled", "correct_words")


def populate_menu(menu: MenuBuilder, window: MainWindow) -> None:
    session, model, thresholds = window.session, window.state.main_model, window.session.thresholds
    add_action = menu.with_condition(lambda: window.state.dataset).add_action
    add_action("train", "&Train Again", session.training.train_space, "Ctrl+T")
    menu.with_condition(lambda: session.training.can_use_masks(model.method)).add_action(
        "use_masks",
        "Lear&n from the Dataset’s Masks",
        session.training.toggle_use_masks,
        checked=lambda: session.training.uses_masks(model.method),
    )
    menu.with_condition(lambda: window.state.has_previous_model).add_action(
        "previous_model",
        "Use the &Previous Model",
        session.active_learning.toggle_previous_model,
        checked=lambda: window.state.uses_previous_model,
    )
    add_action("open_space", "&Open Space…", partial(files.open_space, window))
    search.add_starter_word_actions(menu, window)
    space_menu = menu.with_condition(lambda: model.space)
    space_menu.add_action(
        "save", "&Save Space with This Threshold", partial(files.save_space, window), Key.Save
    )
    space_menu.add_action(
        "save_as", "Save Space &As…", partial(files.save_space, window, ask=True), "Ctrl+Shift+S"
    )
    menu.add_separator()
    space_menu.add_action("lower", "&Lower Threshold", partial(thresholds.move_by_steps, -1), "[")
    space_menu.add_action("raise", "&Raise Threshold", partial(thresholds.move_by_steps, 1), "]")
    _populate_jump_menu(space_menu.add_submenu("jump", "&Jump To"), window)
    window.threshold_bar.jump_button.setMenu(window.action_registry["jump"].menu())  # type: ignore[arg-type]
    menu.with_condition(lambda: model.space and model.space.rule.is_calibrated).add_action(
        "tune_words", "Tune &Each Word…", lambda: WordPrecisionDialog(window, session).open()
    )
    menu.with_condition(lambda: model.space and model.space.word_thresholds).add_action(
        "reset_word_thresholds", "Reset Word Threshol&ds", thresholds.reset_word_thresholds
    )
    menu.add_separator()
    scores.add_comparison_actions(menu, window)
    menu.add_separator()
    space_menu.add_action("locate", "&Find Training Photos…", partial(files.find_training_photos, window))
    menu.add_action("weights", "&Weights from a Folder…", partial(files.choose_weights, window))
    menu.add_action("cancel", "&Cancel Background Work", session.jobs.cancel_all_jobs, "Ctrl+.")
    menu.with_hidden_actions().add_action("classic", "", session.training.use_classic)
    menu.with_hidden_actions().add_action("retry", "", session.training.retry_failed_job)


def _populate_jump_menu(menu: MenuBuilder, window: MainWindow) -> None:
    thresholds = window.session.thresholds
    menu.add_action("saved", "&Saved Threshold", thresholds.reset_threshold)
    menu = menu.with_condition(lambda: window.state.main_model.sweep)
    menu.add_action(
        "target_precision", "Target &Precision…", lambda: PrecisionDialog(window, window.session).open()
    )
    menu.add_separator()
    for metric in _OPTIMIZABLE_METRICS:
        menu.add_action(
            f"best_{metric}", f"Best: {METRIC_TITLES[metric]}", partial(thresholds.go_to_best, metric)
        )
    menu.with_condition(lambda: window.state.main_model.region_sweep).add_action(
        "best_mean_iou", f"Best: {METRIC_TITLES['mean_iou']}", thresholds.go_to_best_mean_iou
    )
