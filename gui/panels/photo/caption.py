"""The photo's keywords above its predicted words."""

from PySide6.QtWidgets import QGridLayout

from engine.types.dataset import Photo
from engine.types.vocabulary import classify_prediction
from engine.visualization.colors import UNLABELED_COLOR
from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import create_label, format_tooltip
from gui.widgets.chips import Chip, ChipRow
from gui.widgets.glossary import describe_terms
from gui.widgets.panel import Panel

_ZERO_SHOT_TOOLTIP = "This is a zero-shot estimate. Review some photos to have it checked."
_MARK_TOOLTIPS = {
    "right": "True positive: it is a keyword.",
    "wrong": "False positive: it is not among the keywords.",
    "": "A suggestion: A accepts it and R rejects it.",
}


class Caption(Panel):
    watched_fields = (
        ModelState.annotation,
        AppState.photo_index,
        AppState.dataset,
        AppState.segment_selection,
        AppState.selected_word,
        AppState.selected_indices,
        AppState.photo_error,
        ModelState.error_message,
        ModelState.space,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.keyword_chips, self.word_chips = ChipRow("Keywords"), ChipRow("Predicted words")
        self.keyword_chips.chip_chosen.connect(self._on_keyword_chosen)
        self.word_chips.chip_chosen.connect(session.evidence.select_ranked_word)
        grid = QGridLayout(self)
        grid.setContentsMargins(12, 6, 10, 6)
        grid.setVerticalSpacing(2)
        grid.setHorizontalSpacing(10)
        for row, (title, tooltip, chips) in enumerate(
            (
                ("Keywords", describe_terms("Keyword"), self.keyword_chips),
                ("Predicted", "The words predicted at the current threshold, best first.", self.word_chips),
            )
        ):
            heading = create_label(title, "muted")
            heading.setToolTip(format_tooltip(tooltip))
            grid.addWidget(heading, row, 0)
            grid.addWidget(chips, row, 1)

    def refresh_view(self, changed: ChangedFields) -> None:
        state, photo = self.state, self.state.photo
        current_word = state.word_at_point if state.selected_point else state.word_in_review
        self.keyword_chips.set_chips(
            self._build_keyword_chips(photo, current_word) if photo else [], "None yet. Press W to add one."
        )
        if self.model.annotation:
            placeholder_text = "No word at this threshold."
        else:
            placeholder_text = state.error_message or (
                "Labelling…" if self.model.space else "Nothing is learned yet."
            )
        self.word_chips.set_chips(
            self._build_word_chips(photo, current_word) if photo else [], placeholder_text
        )

    def _build_keyword_chips(self, photo: Photo, current_word: str | None) -> list[Chip]:
        annotation = self.model.annotation
        predicted_words = {prediction.word for prediction in annotation.words} if annotation else set()
        chips = []
        for word in photo.keywords:
            mark, tooltip = "right", "True positive: it is predicted"
            if word not in predicted_words:
                mark, tooltip = (
                    ("missed", "False negative: it is not predicted") if annotation else ("", "A keyword")
                )
            tooltip += ". Accepted in review." if word in photo.accepted else "."
            chips.append(
                Chip(
                    word,
                    self._get_color(word),
                    mark,
                    "",
                    tooltip,
                    word == current_word and word not in predicted_words,
                )
            )
        return chips + [
            Chip(
                word, UNLABELED_COLOR, "", "", "Rejected in review.", word == current_word, is_struck_out=True
            )
            for word in photo.rejected
        ]

    def _build_word_chips(self, photo: Photo, current_word: str | None) -> list[Chip]:
        chips = []
        unverified_words = self.model.space.unverified_words if self.model.space else frozenset()
        for prediction in self.model.annotation.words if self.model.annotation else ():
            mark = classify_prediction(prediction.word, photo, unverified_words)
            tooltip = f"{_MARK_TOOLTIPS[mark]}\nFrom K = {prediction.level}. Click to see where."
            color = self._get_color(prediction.word)
            score = f"{prediction.score:.2f}"
            if prediction.word in self.model.zero_shot_words:
                score, tooltip = f"≈{prediction.score:.1f}", f"{tooltip}\n{_ZERO_SHOT_TOOLTIP}"
            chips.append(Chip(prediction.word, color, mark, score, tooltip, prediction.word == current_word))
        return chips

    def _get_color(self, word: str) -> str:
        return self.model.get_word_color(word)

    def _on_keyword_chosen(self, chip_index: int) -> None:
        self.session.evidence.select_keyword(self.keyword_chips.chips[chip_index].word)
