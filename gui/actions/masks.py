"""The Masks menu, and the context menus of the photo views."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QMenu

from gui.dialogs.input_dialogs import WordDialog
from gui.main_window import MainWindow
from gui.state.values import EditTool
from gui.theme.text import escape_mnemonic
from gui.widgets.action_registry import MenuBuilder

_MAX_MENU_WORDS = 6
_TOOLS: tuple[tuple[EditTool, str, str], ...] = (
    ("select", "&Select", "V"),
    ("points", "Poin&ts and Box", "T"),
    ("brush", "&Brush", "U"),
    ("eraser", "&Eraser", "I"),
    ("polygon", "Pol&ygon", "Y"),
)


def populate_menu(menu: MenuBuilder, window: MainWindow) -> None:
    state, editing = window.state, window.session.editing
    photo_menu, editor_menu = (
        menu.with_condition(lambda: state.photo),
        menu.with_condition(lambda: state.tool),
    )

    def choose_tool(tool: EditTool | None) -> None:
        editing.start_editing(tool)
        window.action_registry.update_actions()  # Qt has toggled the check mark, even if no state changed.

    photo_menu.add_action(
        "edit_masks",
        "E&dit Masks",
        lambda: editing.stop_editing() if state.tool else choose_tool(None),
        "D",
        "edit",
        checked=lambda: state.tool,
    )
    menu.add_separator()
    for tool, text, key in _TOOLS:
        is_current = partial(lambda tool: state.tool == tool, tool)
        photo_menu.add_action(f"tool_{tool}", text, partial(choose_tool, tool), key, tool, checked=is_current)
    editor_menu.add_action("smaller_brush", "Sm&aller Brush", partial(editing.step_brush_size, -1), ",")
    editor_menu.add_action("larger_brush", "&Larger Brush", partial(editing.step_brush_size, 1), ".")
    menu.add_separator()
    prompt_menu = menu.with_condition(
        lambda: state.prompt_status.interactions or state.prompt_status.candidate_count
    )
    cycle_candidates = window.session.prompts.cycle_candidates
    prompt_menu.add_action("next_candidate", "Next Mas&k", partial(cycle_candidates, 1), "Tab")
    prompt_menu.with_hidden_actions().add_action(
        "previous_candidate", "", partial(cycle_candidates, -1), "Shift+Tab"
    )
    editor_menu.add_action(
        "extend_similar", "E&xtend to Similar", partial(_preview_extension, window), "Q", "similar"
    )
    editor_menu.add_action("next_object", "Next &Object\tEnter", editing.start_new_instance)
    region_menu = menu.with_condition(
        lambda: state.tool or (state.main_model.prediction and state.selected_point)
    )
    region_menu.add_action("correct", "&Change Word…", partial(_change_word, window), "C")
    region_menu.add_action("no_word", "&No Word (Delete)", partial(_remove_word, window), ("X", "Delete"))
    menu.with_condition(lambda: len(state.selected_instance_ids) > 1).add_action(
        "merge_instances", "&Merge Objects", editing.merge_selection, "J"
    )
    menu.add_separator()
    editor_menu.add_action(
        "finish_photo", "&Finish Photo", partial(_finish_photo, window), ("Shift+Return", "Shift+Enter")
    )
    menu.with_condition(lambda: state.photo and state.photo.edits).add_action(
        "reset_edits", "&Reset to Draft", editing.reset_photo
    )
    editing.word_requested.connect(partial(_ask_for_edit_word, window))
    window.view_grid.tools.menu_requested.connect(partial(_show_context_menu, window))


def _ask_for_edit_word(window: MainWindow, on_chosen: Callable[[], object] = lambda: None) -> None:
    def choose_word(word: str) -> None:
        window.session.editing.choose_word(word)
        on_chosen()

    WordDialog(window, window.session, "Which word do you want to paint?", choose_word).open()


def _change_word(window: MainWindow) -> None:
    state, session = window.state, window.session
    if not state.tool:
        WordDialog(window, session, "What is this region?", session.segment_review.correct_region).open()
    elif state.selected_instance_ids:
        WordDialog(window, session, "What is the selection?", session.editing.relabel_selection).open()
    else:
        _ask_for_edit_word(window)


def _remove_word(window: MainWindow) -> None:
    if not window.state.tool:
        window.session.segment_review.assign_word(None)
    elif not window.view_grid.offer_key(Qt.Key.Key_Delete):
        window.session.editing.delete_selection()


def _preview_extension(window: MainWindow) -> None:
    window.view_grid.setFocus()  # So that Enter applies it.
    window.session.extension.preview_extension()


def _finish_photo(window: MainWindow) -> None:
    window.view_grid.offer_key(Qt.Key.Key_Return)  # An unfilled polygon is part of what is displayed.
    window.session.editing.finish_photo()


def _show_context_menu(window: MainWindow, global_position: QPoint) -> None:
    state, session, registry = window.state, window.session, window.action_registry
    menu = QMenu(window)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    if not state.tool:
        best_words = [word for word, _ in state.get_best_words(3)]
        words = list(dict.fromkeys((*best_words, *(state.photo.keywords if state.photo else ()))))
    else:
        words = list(state.word_choices) if state.selected_instance_ids else []
    assign_word = session.editing.relabel_selection if state.tool else session.segment_review.correct_region
    for word in words[:_MAX_MENU_WORDS]:
        menu.addAction(escape_mnemonic(f"This is “{word}”"), partial(assign_word, word))
    menu.addSeparator()
    menu.addAction("Another Word…\tC", registry.make_trigger("correct"))
    if not state.tool:
        menu.addAction("No Word\tX", registry.make_trigger("no_word"))
        menu.addSeparator()
        menu.addAction("Edit Masks\tD", registry.make_trigger("edit_masks"))
        menu.addAction("More Like This\tM", registry.make_trigger("search_similar"))
    elif state.selected_instance_ids:
        menu.addAction(registry["merge_instances"])
        menu.addAction("Delete\tDel", registry.make_trigger("no_word"))
    menu.popup(global_position)
