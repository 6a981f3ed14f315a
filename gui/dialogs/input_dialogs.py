"""Dialogs that ask for one value."""

from collections.abc import Callable

from PySide6.QtWidgets import QSpinBox, QWidget

from gui.controllers.session import Session
from gui.dialogs.dialog import Dialog
from gui.theme.text import ElidedLabel, create_label
from gui.widgets.controls import create_button, create_column
from gui.widgets.word_edit import WordEdit


class AddWordDialog(Dialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent, "Add a word")
        state = session.state
        self._session = session
        self.word_edit = WordEdit((*state.word_counts, *state.main_model.colors))
        self.hint_label = ElidedLabel("muted")
        self.word_edit.textChanged.connect(self._update_hint)
        self.word_edit.entered.connect(self._add_words)
        photo_count = len(state.selected_indices)
        question = (
            f"Keywords for the {photo_count:,} selected photos:"
            if photo_count > 1
            else "Keywords for this photo:"
        )
        self.set_content(
            create_column(create_label(question), self.word_edit, self.hint_label),
            create_button("Add", self._add_words, primary=True),
        )
        self.setMinimumWidth(400)
        self.word_edit.setFocus()
        self._update_hint()

    def _update_hint(self) -> None:
        words = self.word_edit.words
        summary = f"{len(words)} keywords: {'  ·  '.join(words)}"
        self.hint_label.set_text(
            summary if len(words) > 1 else 'Commas separate them. "Quotes" keep one whole.'
        )

    def _add_words(self) -> None:
        self.accept()
        if words := self.word_edit.words:
            self._session.review.add_words(words)


class WordDialog(Dialog):
    """Asks `question`, and passes one known or new word to `on_chosen`."""

    def __init__(
        self, parent: QWidget, session: Session, question: str, on_chosen: Callable[[str], object]
    ) -> None:
        super().__init__(parent, "Choose a word")
        self._on_chosen, state = on_chosen, session.state
        self.word_edit = WordEdit((*state.word_counts, *state.main_model.colors, *state.word_choices))
        self.hint_label = ElidedLabel("muted")
        self.word_edit.entered.connect(self._choose_word)
        self.hint_label.set_text("A known word, or a new one.")
        self.set_content(
            create_column(create_label(question), self.word_edit, self.hint_label),
            create_button("Choose", self._choose_word, primary=True),
        )
        self.setMinimumWidth(400)
        self.word_edit.setFocus()

    def _choose_word(self) -> None:
        if len(words := self.word_edit.words) == 1:
            self.accept()
            self._on_chosen(*words)
        elif words:
            self.hint_label.set_text('A region has one word. "Quotes" keep a comma in it.')


class PrecisionDialog(Dialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent, "Target precision")
        self.percent_box = QSpinBox(minimum=1, maximum=100, singleStep=5, suffix=" %", value=90)
        question_label = create_label(
            "Target micro precision: the fraction of predicted words that are correct."
        )
        note_label = create_label(
            "Of the thresholds that reach this, the one with the most true positives is used.",
            "muted",
            wrap=True,
        )
        self.set_content(
            create_column(question_label, self.percent_box, note_label),
            create_button("Jump", self.accept, primary=True),
        )
        self.percent_box.setFocus()
        self.percent_box.selectAll()
        self.accepted.connect(lambda: session.thresholds.go_to_precision(self.percent_box.value() / 100))


class WordPrecisionDialog(Dialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent, "Tune each word")
        self.percent_box = QSpinBox(minimum=1, maximum=99, singleStep=5, suffix=" %", value=90)
        question_label = create_label("Target precision of each word on new photos:")
        note_label = create_label(
            "Every word gets its own threshold, chosen on validation photos, in place of the slider's. "
            "Reset Word Thresholds, in the Space menu, removes them.",
            "muted",
            wrap=True,
        )
        self.set_content(
            create_column(question_label, self.percent_box, note_label),
            create_button("Tune", self.accept, primary=True),
        )
        self.percent_box.setFocus()
        self.percent_box.selectAll()
        self.accepted.connect(lambda: session.thresholds.tune_word_thresholds(self.percent_box.value() / 100))
