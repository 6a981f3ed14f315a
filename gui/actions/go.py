"""The Go menu: navigation between photos, segments and tabs."""

from functools import partial

from PySide6.QtCore import Qt

from gui.actions import search
from gui.main_window import MainWindow
from gui.widgets.action_registry import Key, MenuBuilder


def populate_menu(menu: MenuBuilder, window: MainWindow) -> None:
    state, browser = window.state, window.session.browser
    menu.with_condition(lambda: state.navigation_history).add_action(
        "back", "&Back", browser.go_back, "Alt+Left", "back"
    )
    menu.with_hidden_actions().add_action(
        "backspace",
        "",
        lambda: window.view_grid.offer_key(Qt.Key.Key_Backspace) if state.tool else browser.go_back(),
        "Backspace",
    )
    menu = menu.with_condition(lambda: state.photo)
    menu.add_action("previous", "&Previous Photo", partial(browser.move_by_rows, -1), "P", "previous")
    menu.add_action("next", "&Next Photo", partial(browser.move_by_rows, 1), "N", "next")
    menu.add_action("find", "&Find Photos", window.focus_search, Key.Find)
    search.add_search_actions(menu, window)
    menu.add_separator()
    menu.add_action("next_segment", "Next &Segment", partial(_select_next_region, window, 1), "S")
    menu.add_action(
        "previous_segment", "Previous Se&gment", partial(_select_next_region, window, -1), "Shift+S"
    )
    menu.add_action("deselect", "&Deselect", window.clear_selection, "Escape")
    menu.add_separator()
    for shortcut_digit, tab_name in enumerate(("Tuning", "Why", "Words", "Review"), 1):
        menu.add_action(
            f"show_{tab_name.lower()}", tab_name, partial(window.show_tab, tab_name), f"Ctrl+{shortcut_digit}"
        )
    for rank in range(9):
        menu.with_hidden_actions().add_action(
            f"word_{rank + 1}", "", partial(_choose_numbered_word, window, rank), str(rank + 1)
        )


def _select_next_region(window: MainWindow, offset: int) -> None:
    if window.state.tool:
        window.session.editing.select_next_instance(offset)
    else:
        window.session.evidence.select_next_segment(offset)


def _choose_numbered_word(window: MainWindow, index: int) -> None:
    if window.state.tool:
        window.session.editing.choose_numbered_word(index)
    else:
        window.session.evidence.select_ranked_word(index)
