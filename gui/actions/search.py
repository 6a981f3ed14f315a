"""Actions for text search, similarity search and zero-shot words."""

from gui.dialogs.starter_dialog import StarterDialog
from gui.main_window import MainWindow
from gui.state.app_state import AppState
from gui.widgets.action_registry import MenuBuilder


def add_search_actions(menu: MenuBuilder, window: MainWindow) -> None:
    state, search = window.state, window.session.search
    menu.with_condition(lambda: state.dataset).add_action(
        "search_text", "Search by &Meaning", window.browser.filters.search_by_text, "Ctrl+Return"
    )
    menu.with_condition(lambda: state.photo).add_action(
        "search_similar", "M&ore Like This", search.search_similar, "M"
    )


def add_starter_word_actions(menu: MenuBuilder, window: MainWindow) -> None:
    state, session = window.state, window.session
    menu.with_condition(lambda: state.dataset).add_action(
        "choose_words", "Choose Wo&rds…", session.starter_words.propose_words
    )
    menu.with_condition(lambda: state.search_results and state.search_results.phrase).add_action(
        "learn_phrase", "&Make the Search a Word", session.starter_words.learn_phrase
    )
    state.watch_fields(lambda: StarterDialog(window, session).open(), AppState.starter_words)
