"""The comparison actions of the Space menu, and the error map and color actions of the View menu."""

from dataclasses import replace
from functools import partial

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QColorDialog

from gui.controllers.view import set_word_color
from gui.dialogs import files
from gui.main_window import MainWindow
from gui.state.app_state import AppState
from gui.widgets.action_registry import MenuBuilder
from gui.workers import tasks


def add_comparison_actions(menu: MenuBuilder, window: MainWindow) -> None:
    state = window.state
    add_action = menu.with_condition(lambda: state.main_model.space or state.comparison_model).add_action
    toggle_comparison = window.session.comparison.toggle_comparison
    add_action(
        "compare",
        "Co&mpare Methods",
        toggle_comparison,
        "B",
        "compare",
        checked=lambda: state.comparison_model,
    )
    add_action("compare_file", "Compare with a Sa&ved Space…", partial(_compare_with_file, window))
    add_action = menu.with_condition(lambda: state.comparison).add_action
    add_action("comparison_table", "Export Comparison Ta&ble…", partial(_export_comparison, window))


def add_error_and_color_actions(menu: MenuBuilder, window: MainWindow) -> None:
    state, set_overlay = window.state, window.session.view.set_overlay
    errors_action = menu.add_action(
        "errors",
        "&Error Map",
        lambda: set_overlay(replace(state.overlay, errors=not state.overlay.errors)),
        "E",
        checked=lambda: state.overlay.errors,
    )
    errors_action.setVisible(False)
    state.watch_fields(lambda: errors_action.setVisible(bool(state.ground_truth)), AppState.ground_truth)
    add_action = menu.with_condition(lambda: _get_current_word(state)).add_action
    add_action("choose_color", "Choose Word &Colour…", partial(_choose_color, window))
    add_action(
        "reset_color", "Reset Word Colou&r", lambda: set_word_color(state, _get_current_word(state), None)
    )
    window.inspector.word_table.set_context_actions(
        window.action_registry["choose_color"], window.action_registry["reset_color"]
    )


def _get_current_word(state: AppState) -> str:
    """Return the word selected in the table, else the explained word; "" if it has no color."""
    word = state.selected_word or state.explained_word or ""
    return word if word in state.main_model.colors else ""


def _choose_color(window: MainWindow) -> None:
    state, word = window.state, _get_current_word(window.state)
    dialog = QColorDialog(QColor(state.main_model.colors[word]), window)
    dialog.setWindowTitle(f"The colour of “{word}”")
    dialog.colorSelected.connect(lambda color: set_word_color(state, word, color.name()))
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


def _compare_with_file(window: MainWindow) -> None:
    for path in files.ask_space(window, "Compare with a space"):
        window.session.comparison.use_file(path)


def _export_comparison(window: MainWindow) -> None:
    state = window.state
    if state.comparison and state.comparison_model:
        task = partial(
            tasks.write_comparison,
            state.comparison,
            (state.main_model.threshold, state.comparison_model.threshold),
        )
        files.start_export(window, task, "comparison", *files.TABLE_FILTERS)
