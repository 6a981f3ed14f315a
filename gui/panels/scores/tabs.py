"""Shows the Errors tab only with masks to score, and the Compare tab only during a comparison."""

from PySide6.QtWidgets import QTabWidget, QWidget

from gui.controllers.session import Session
from gui.panels.scores.compare import ComparePanel
from gui.panels.scores.errors import ErrorsPanel
from gui.state.app_state import AppState
from gui.widgets.action_registry import ActionRegistry


class ScoreTabs:
    def __init__(self, tabs: QTabWidget, session: Session, action_registry: ActionRegistry) -> None:
        self._tabs, state = tabs, session.state
        self.errors_panel, self.compare_panel = (
            ErrorsPanel(session, action_registry),
            ComparePanel(session, action_registry),
        )
        for page in (self.errors_panel, self.compare_panel):
            page.setParent(tabs)
            page.hide()
        state.watch_fields(
            lambda: self._set_tab_visible(self.errors_panel, "Errors", state.has_scorable_masks),
            AppState.ground_truth,
            AppState.has_finished_photos,
        )
        state.watch_fields(
            lambda: self._set_tab_visible(
                self.compare_panel, "Compare", bool(state.comparison_model), activate=True
            ),
            AppState.comparison_model,
        )

    def _set_tab_visible(
        self, page: QWidget, title: str, is_visible: bool, *, activate: bool = False
    ) -> None:
        tabs = self._tabs
        if is_visible and tabs.indexOf(page) < 0:
            tabs.addTab(page, title)
            if activate:
                tabs.setCurrentWidget(page)
        elif not is_visible and tabs.indexOf(page) >= 0:
            if tabs.currentWidget() is page:
                tabs.setCurrentIndex(0)
            tabs.removeTab(tabs.indexOf(page))
