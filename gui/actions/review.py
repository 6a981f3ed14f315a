"""The Review menu."""

from PySide6.QtCore import Qt

from gui.dialogs.audit_dialog import AuditDialog
from gui.dialogs.finish_grid_dialog import FinishGridDialog
from gui.dialogs.grid_dialog import GridDialog
from gui.dialogs.input_dialogs import AddWordDialog
from gui.dialogs.rename_dialog import RenameDialog
from gui.main_window import MainWindow
from gui.widgets.action_registry import Key, MenuBuilder


def populate_menu(menu: MenuBuilder, window: MainWindow) -> None:
    state, session, review = window.state, window.session, window.session.review

    session.editing.queue.item_added.connect(window.action_registry.update_actions)

    def undo_step() -> None:
        if not window.view_grid.offer_key(Qt.Key.Key_Undo):  # A tool takes back its unstored input first.
            session.editing.undo_step()

    menu.with_condition(
        lambda: review.can_undo or state.edit_hint or session.editing.queue.has_items
    ).add_action("undo", "&Undo", undo_step, Key.Undo, "undo")
    menu.with_condition(lambda: review.can_redo).add_action(
        "redo", "Re&do", session.editing.redo_step, ("Ctrl+Shift+Z", "Ctrl+Y"), "redo"
    )
    menu.add_separator()
    add_action = menu.with_condition(lambda: state.photo).add_action
    word_menu = menu.with_condition(lambda: state.photo and not state.tool)
    word_menu.add_action("accept", "&Accept Word", session.segment_review.accept_word, "A", "right")
    word_menu.add_action("reject", "&Reject Word", session.segment_review.reject_word, "R", "wrong")
    add_action("add", "Add &Word…", lambda: AddWordDialog(window, session).open(), "W", "add")
    rename_action = add_action(
        "rename", "Rena&me or Merge Keyword…", lambda: RenameDialog(window, session).open(), "F2"
    )
    window.inspector.word_table.set_context_actions(rename_action)
    add_action(
        "fully_keyworded",
        "&Fully Keyworded",
        review.toggle_fully_keyworded,
        "L",
        checked=lambda: review.is_selection_fully_keyworded,
    )
    menu.add_separator()
    menu.with_condition(lambda: state.main_model.space).add_action(
        "check_next", "Chec&k Next", session.active_learning.check_next, "K"
    )
    menu.add_separator()
    space_menu = menu.with_condition(lambda: state.main_model.space)
    space_menu.add_action("grid", "Review in a &Grid…", lambda: GridDialog(window).open(), "Ctrl+G")
    space_menu.add_action("audit", "Audi&t Keywords…", lambda: AuditDialog(window).open())
    space_menu.add_action(
        "finish_grid", "F&inish in a Grid…", lambda: FinishGridDialog(window).open(), "Ctrl+Shift+G"
    )
    space_menu.add_action(
        "finish_selection",
        "Finish Selected &Photos",
        session.finishing.finish_selection,
        ("Ctrl+Shift+Return", "Ctrl+Shift+Enter"),
    )
    menu.add_separator()
    select_photos = session.browser.select_photos
    add_action(
        "select_all", "&Select All Listed Photos", lambda: select_photos(state.listed_indices), Key.SelectAll
    )
