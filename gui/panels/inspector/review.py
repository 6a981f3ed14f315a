"""The Review tab: accepting and rejecting words, for the selected photos or in bulk."""

from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QPushButton

from engine.analysis.dataset_predictions import PhotoQuery
from engine.analysis.suggestions import get_pending_suggestions
from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ElidedLabel, create_label, format_count, format_tooltip
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import ChoiceBox, create_button, create_column, create_icon_button, create_row
from gui.widgets.panel import Panel


class ReviewPanel(Panel):
    watched_fields = (
        ModelState.annotation,
        AppState.segment_selection,
        AppState.selected_word,
        AppState.selected_indices,
        AppState.dataset,
        AppState.listed_indices,
        ModelState.dataset_predictions,
        ModelState.has_all_predictions,
        ModelState.debounced_threshold,
        ModelState.space,
        ModelState.trained_decision_count,
    )

    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__(session)
        self.matches: list[int] = []  # The photo indices that Accept all and Reject all apply to.
        self._candidate_indices: list[int] = []  # `matches` before deselection and filtering.
        self._shown_query: PhotoQuery | None = None  # The query that the Show button set.
        review = session.review

        def create_action_button(
            text: str, action_name: str, tooltip: str = "", *, primary: bool = False
        ) -> QPushButton:
            return create_button(text, action_registry.make_trigger(action_name), tooltip, primary=primary)

        self.scope_label, self.question = ElidedLabel(bold=True), ElidedLabel(scale=1.15)
        self.accept_button = create_action_button("Accept", "accept", "Make it a keyword (A)", primary=True)
        self.reject_button = create_action_button("Reject", "reject", "Never suggest it here again (R)")
        self.fully_keyworded_checkbox = QCheckBox("Fully keyworded")
        self.fully_keyworded_checkbox.setToolTip(
            format_tooltip("No other word applies, so precision can be measured here (L)")
        )
        self.fully_keyworded_checkbox.clicked.connect(self._on_fully_keyworded_clicked)
        self.undo_button = create_icon_button("undo", review.undo_decision, "Undo")
        self.redo_button = create_icon_button("redo", review.redo_decision, "Redo")
        shortcut_hint = "A accepts, R rejects, W adds a word. 1 to 9 choose a word, and ← → another photo."

        self.word_box = ChoiceBox(
            "Word", on_chosen=lambda: session.evidence.choose_word(self.word_box.value), min_characters=8
        )
        self.min_score_box = QDoubleSpinBox(minimum=0, maximum=1, singleStep=0.05, value=0.9)
        self.min_score_box.setAccessibleName("Minimum score")
        self.min_score_box.valueChanged.connect(self._find_candidates)
        self.found_label = create_label(role="muted", wrap=True)
        self.show_all_button = create_button(
            "Show", self._select_candidates, "Select them in the browser, to deselect the wrong ones."
        )
        self.accept_all_button = create_button(
            "Accept all", lambda: review.record_word_decisions(self.word_box.value, self.matches)
        )
        self.reject_all_button = create_button(
            "Reject all", lambda: review.record_word_decisions(self.word_box.value, (), self.matches)
        )
        self.grid_button = create_action_button(
            "Review in a grid…", "grid", "One word at a time, highest score first (Ctrl+G)"
        )
        check_next_button = create_action_button(
            "Check next", "check_next", "Active learning: go to the point where a click helps most (K)"
        )
        check_next_button.setFixedWidth(self.grid_button.sizeHint().width() + 8)
        self.grid_button.setFixedWidth(check_next_button.width())
        self.suggestion_count_label = ElidedLabel("muted")

        self.pending_label = create_label(role="muted", wrap=True)
        self.setLayout(
            create_column(
                create_row(self.scope_label, self.undo_button, self.redo_button, spacing=0),
                self.question,
                create_row(
                    self.accept_button,
                    self.reject_button,
                    create_action_button("Add word…", "add", "Give a word of your own (W)"),
                ),
                self.fully_keyworded_checkbox,
                create_label(shortcut_hint, "muted", wrap=True),
                14,
                create_label("Many photos", "heading"),
                create_row(self.grid_button, self.suggestion_count_label, spacing=10),
                create_row(
                    check_next_button, create_label("an uncertain point", "muted", wrap=True), spacing=10
                ),
                14,
                create_label("Every photo where", "heading"),
                create_row(self.word_box, create_label("scores at least"), self.min_score_box),
                self.found_label,
                create_row(self.show_all_button, self.accept_all_button, self.reject_all_button),
                14,
                create_label("Next steps", "heading"),
                self.pending_label,
                create_row(
                    create_action_button(
                        "Retrain", "train", "Learn from the decisions. No photo is read again."
                    ),
                    create_action_button(
                        "Write sidecars…", "sidecars", "Write the words to XMP files, for your photo manager."
                    ),
                ),
                None,
                margins=(12, 8, 12, 8),
                spacing=7,
            )
        )

    def _on_fully_keyworded_clicked(self) -> None:
        review = self.session.review
        review.toggle_fully_keyworded()
        # Read the value back, because saving it may have failed.
        self.fully_keyworded_checkbox.setChecked(review.is_selection_fully_keyworded)

    def refresh_view(self, changed: ChangedFields) -> None:
        state, review, word = self.state, self.session.review, self.state.word_in_review
        has_multiple_photos = len(state.selected_indices) > 1
        if state.selected_point:
            word, scope, subject = state.word_at_point, "The selected region", "Does it"
        else:
            scope, subject = (
                (f"{len(state.selected_indices):,} selected photos", "Do they")
                if has_multiple_photos
                else ("This photo", "Does it")
            )
        self.scope_label.set_text(scope)
        self.question.set_text(f"{subject} show “{word}”?" if word else "No word is pending.")
        self.accept_button.setEnabled(bool(word))
        self.reject_button.setEnabled(bool(word))
        self.fully_keyworded_checkbox.setChecked(review.is_selection_fully_keyworded)
        self.undo_button.setEnabled(review.can_undo)
        self.redo_button.setEnabled(review.can_redo)
        new_decision_count = state.decision_count - self.model.trained_decision_count
        changes_text = (
            f"{format_count(new_decision_count, 'change')} since training. " if new_decision_count else ""
        )
        self.pending_label.setText(f"{changes_text}Decisions are saved as you make them.")
        if changed & {ModelState.space, AppState.selected_word}:
            words = sorted(self.model.space.vocabulary, key=str.casefold) if self.model.space else []
            self.word_box.set_options([("a word…", None), *zip(words, words, strict=True)])
            self.word_box.set_value(state.selected_word)
        if changed & {
            ModelState.dataset_predictions,
            ModelState.has_all_predictions,
            ModelState.debounced_threshold,
        }:
            predictions = self.model.dataset_predictions
            text = (
                f"{len(get_pending_suggestions(predictions, self.model.threshold)):,} pending"
                if predictions
                else ""
            )
            self.suggestion_count_label.set_text(
                text + " so far" * bool(predictions and not self.model.has_all_predictions)
            )
        if changed & {
            ModelState.space,
            AppState.selected_word,
            ModelState.dataset_predictions,
            ModelState.has_all_predictions,
            ModelState.debounced_threshold,
        }:
            self._find_candidates(
                request_predictions=bool(changed & {ModelState.space, AppState.selected_word})
            )
        elif changed & {AppState.selected_indices, AppState.listed_indices}:
            self._update_matches()

    def _select_candidates(self) -> None:
        self.session.browser.list_word_photos(self.word_box.value, self._candidate_indices)
        self._shown_query = self.state.query
        self._update_matches()

    def _find_candidates(self, *_: object, request_predictions: bool = True) -> None:
        """Find the undecided photos on which the chosen word reaches the minimum score."""
        model, word = self.model, self.word_box.value
        self._candidate_indices = []
        if word and model.dataset_predictions and model.space:
            threshold = model.space.get_ranking_threshold(model.threshold)
            self._candidate_indices = model.dataset_predictions.find_undecided_photos(
                word, self.min_score_box.value(), threshold
            )
        if word and request_predictions:
            self.session.batch_prediction.request_predictions()
        self._update_matches()

    def _update_matches(self) -> None:
        """Restrict `matches` to the selected or listed photos, and update the bulk controls."""
        state, model = self.state, self.model
        uses_selection = len(state.selected_indices) > 1 or (
            self._shown_query and self._shown_query.word == state.query.word
        )
        allowed_indices = (
            set(state.selected_indices if uses_selection else state.listed_indices)
            if self._candidate_indices
            else set()
        )
        self.matches = [index for index in self._candidate_indices if index in allowed_indices]
        is_restricted = len(self.matches) < len(self._candidate_indices)
        text = "For example, every photo where “heron” scores at least 0.9."
        if self.word_box.value and model.dataset_predictions:
            text = f"{format_count(len(self._candidate_indices), 'photo')} without this keyword"
            text += "" if model.has_all_predictions else " so far"
            text += (
                f", {len(self.matches):,} of them {'selected' if uses_selection else 'listed'}."
                if is_restricted
                else "."
            )
            if model.study and "test" in model.study.splits:
                text += " Test photos are excluded."
        elif self.word_box.value:
            text = "Counted once the photos are labelled."
        self.found_label.setText(text)
        self.show_all_button.setEnabled(bool(self._candidate_indices))
        for button, verb in ((self.accept_all_button, "Accept"), (self.reject_all_button, "Reject")):
            button.setText(f"{verb} {len(self.matches):,}" if is_restricted else f"{verb} all")
            button.setEnabled(bool(self.matches))
