"""The tabs beside the photo."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTabWidget, QWidget

from gui.controllers.session import Session
from gui.panels.inspector.evidence import EvidencePanel
from gui.panels.inspector.objects import ObjectsPanel
from gui.panels.inspector.review import ReviewPanel
from gui.panels.inspector.word_table import WordTable
from gui.panels.inspector.word_view import WordView
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.widgets.action_registry import ActionRegistry


class Inspector(QTabWidget):
    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__()
        self._state = session.state
        self._previous_page: QWidget | None = None  # Restored when the segment is deselected.
        self.evidence_panel = EvidencePanel(session, action_registry)
        self.word_table, self.word_view = (
            WordTable(session),
            WordView(session, action_registry.make_trigger("rename")),
        )
        self.words_splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        self.words_splitter.addWidget(self.word_table)
        self.words_splitter.addWidget(self.word_view)
        self.words_splitter.setSizes([320, 330])
        self.review_panel = ReviewPanel(session, action_registry)
        self.objects_panel = ObjectsPanel(session, action_registry)
        self.objects_panel.setParent(self)
        self.objects_panel.hide()
        self._page_before_editing: QWidget | None = None
        self.addTab(self.evidence_panel, "Why")
        self.addTab(self.words_splitter, "Words")
        self.addTab(self.review_panel, "Review")
        self.setUsesScrollButtons(False)
        self._state.main_model.changed.connect(self._on_state_changed)
        self._state.watch_fields(self._on_tool_changed, AppState.tool)

    def _on_tool_changed(self) -> None:
        """While masks are edited, show the Objects tab in place of the Why tab."""
        pages = [(self.evidence_panel, "Why"), (self.objects_panel, "Objects")]
        (old_page, _), (new_page, title) = pages if self._state.tool else reversed(pages)
        if (index := self.indexOf(old_page)) < 0:
            return
        current_page = self.currentWidget()
        self.insertTab(index, new_page, title)
        self.removeTab(index + 1)
        if self._state.tool:
            self._page_before_editing = current_page
            self.setCurrentWidget(new_page)
        elif current_page is old_page and self._page_before_editing:
            self.setCurrentWidget(new_page if self._state.segment_selection else self._page_before_editing)

    def _on_state_changed(self, changed: ChangedFields) -> None:
        """Switch to the Why tab when a segment is selected, and back when it is deselected.

        The tab stays if the selection comes from browsing a word's segments, or from reviewing a word.
        """
        selection = self._state.segment_selection
        page = self.currentWidget()
        if AppState.segment_selection in changed and not selection:
            if self._previous_page and page is self.evidence_panel and self.indexOf(self._previous_page) >= 0:
                self.setCurrentWidget(self._previous_page)
            self._previous_page = None
        elif AppState.segment_selection in changed and selection and page is not self.evidence_panel:
            is_browsing_word = (
                page is self.words_splitter and selection.word == self._state.selected_word and selection.word
            )
            if not (is_browsing_word or (page is self.review_panel and selection.shows_heat_map)):
                self._previous_page = page
                self.setCurrentWidget(self.evidence_panel)
