"""The browser's search box, filters and sort order."""

from dataclasses import replace

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFormLayout, QLineEdit

from engine.analysis.dataset_predictions import (
    EDITED,
    FINISHED,
    NEW,
    UNREVIEWED,
    WORST_REGIONS_ORDER,
    PhotoQuery,
)
from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import create_label, format_tooltip
from gui.widgets.controls import (
    ChoiceBox,
    create_column,
    create_icon_button,
    create_row,
    create_text_button,
    wrap_layout,
)
from gui.widgets.glossary import describe_terms
from gui.widgets.panel import Panel

_SPLIT_OPTIONS = (
    ("Any", ""),
    ("Training", "train"),
    ("Validation", "val"),
    ("Test", "test"),
    ("No keywords", "none"),
)
_STATUS_OPTIONS = (("Any", ""), *((status.title(), status) for status in (UNREVIEWED, EDITED, FINISHED, NEW)))
_ORDER_OPTIONS = (("Default", ""), ("Worst first", "worst"), ("Least confident", "least sure"))
_ORDER_OPTIONS_WITH_MASKS = (*_ORDER_OPTIONS[:2], ("Worst regions", WORST_REGIONS_ORDER), *_ORDER_OPTIONS[2:])
_SEMANTIC_SEARCH_TOOLTIP = "Text search: find the photos that show this, whatever their words (Ctrl+Enter)."
_DEBOUNCE_MS = 150


class FilterPanel(Panel):
    watched_fields = (
        AppState.query,
        AppState.search_results,
        AppState.dataset,
        AppState.has_finished_photos,
        ModelState.space,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.search_edit = QLineEdit(placeholderText="Name, word or phrase", clearButtonEnabled=True)
        self.search_edit.setAccessibleName("Search photos")
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._apply_query)
        self.search_edit.textChanged.connect(lambda: self._debounce_timer.start())
        self.search_edit.editingFinished.connect(self._flush_pending_query)

        self.keyword_box = ChoiceBox("Keyword", on_chosen=self._apply_query, min_characters=6)
        self.word_box = ChoiceBox("Predicted", on_chosen=self._apply_query, min_characters=6)
        self.split_box = ChoiceBox("Split", _SPLIT_OPTIONS, self._apply_query, min_characters=6)
        self.status_box = ChoiceBox("Status", _STATUS_OPTIONS, self._apply_query, min_characters=6)
        self.order_box = ChoiceBox("Order", _ORDER_OPTIONS, self._apply_query, min_characters=6)
        self.order_box.setToolTip(
            format_tooltip(
                "Worst first: lowest F1 between the predicted words and the keywords.\n"
                "Worst regions, with masks: lowest pixel accuracy.\n"
                "Least confident: lowest mean score of the predicted words."
            )
        )
        self.split_box.setToolTip(format_tooltip(describe_terms("Validation", "Test")))
        form = QFormLayout()
        form.setContentsMargins(2, 0, 0, 0)
        form.setVerticalSpacing(4)
        for choice_box in (self.keyword_box, self.word_box, self.split_box, self.status_box, self.order_box):
            form.addRow(create_label(choice_box.accessibleName(), "muted"), choice_box)
        self._form_widget = wrap_layout(form)
        self._form_widget.hide()
        self.more_button = create_icon_button("filter", self._toggle_filters, "Filter and sort")
        self.more_button.setCheckable(True)
        self.semantic_search_button = create_text_button(
            "Search by meaning", self.search_by_text, _SEMANTIC_SEARCH_TOOLTIP
        )
        self.semantic_search_button.hide()
        self.search_edit.textChanged.connect(
            lambda text: self.semantic_search_button.setVisible(bool(text.strip()))
        )
        self.search_edit.returnPressed.connect(self._on_return_pressed)
        self.setLayout(
            create_column(
                create_row(self.search_edit, self.more_button, spacing=4),
                self.semantic_search_button,
                self._form_widget,
                margins=(8, 8, 8, 2),
            )
        )

    def refresh_view(self, changed: ChangedFields) -> None:
        state, query = self.state, self.state.query
        if query.keyword or query.word or query.split or query.status or query.order:
            self.more_button.setChecked(True)
            self._form_widget.show()
        if changed & {AppState.query, AppState.search_results} and not self._debounce_timer.isActive():
            self.search_edit.setText(query.text or self._search_phrase)
            self._debounce_timer.stop()
            self.semantic_search_button.setVisible(bool(query.text.strip()))
        if self.more_button.isChecked():
            words = self.model.space.vocabulary if self.model.space else ()
            self.keyword_box.set_options(_build_word_options({*state.word_counts, query.keyword}))
            self.word_box.set_options(_build_word_options({*words, query.word}))
        self.order_box.set_options(_ORDER_OPTIONS_WITH_MASKS if state.has_scorable_masks else _ORDER_OPTIONS)
        for choice_box, value in (
            (self.keyword_box, query.keyword),
            (self.word_box, query.word),
            (self.split_box, query.split),
            (self.status_box, query.status),
            (self.order_box, query.order),
        ):
            choice_box.set_value(value)
        self.word_box.setEnabled(bool(self.model.space))
        self.order_box.setEnabled(bool(self.model.space))

    @property
    def _search_phrase(self) -> str:
        """The phrase of the current text search. It stays in the search box, so that it can be edited."""
        return self.state.search_results.phrase if self.state.search_results else ""

    def search_by_text(self) -> None:
        self._flush_pending_query()
        if self.search_edit.text().strip():
            self.session.search.search_text(self.search_edit.text())
        else:
            self.search_edit.setFocus()

    def _on_return_pressed(self) -> None:
        """Fall back to a text search if no file name or word matches the text."""
        self._flush_pending_query()
        if not self.state.listed_indices:
            self.search_by_text()

    def _toggle_filters(self) -> None:
        """Show or hide the filters, and reset them, so that a hidden filter is never active."""
        self._form_widget.setVisible(self.more_button.isChecked())
        self.session.browser.set_query(PhotoQuery(text=self.state.query.text))

    def _flush_pending_query(self) -> None:
        """Apply a debounced query at once, so that a review key pressed next acts on the final list."""
        if self._debounce_timer.isActive():
            self._debounce_timer.stop()
            self._apply_query()

    def _apply_query(self) -> None:
        text = self.search_edit.text()
        query = replace(
            self.state.query,
            text="" if text == self._search_phrase else text,
            keyword=self.keyword_box.value or "",
            word=self.word_box.value or "",
            split=self.split_box.value,
            status=self.status_box.value,
            order=self.order_box.value,
        )
        is_new_search = self._search_phrase not in ("", text)
        self.session.browser.set_query(query)
        if is_new_search:
            self.session.browser.list_all()


def _build_word_options(words: set[str]) -> list[tuple[str, str]]:
    return [("Any", ""), *((word, word) for word in sorted(words - {""}, key=str.casefold))]
