"""The dialog that renames a keyword, or merges it into another."""

from PySide6.QtWidgets import QWidget

from engine.types.vocabulary import clean_word
from gui.controllers.session import Session
from gui.dialogs.dialog import Dialog, create_form_layout
from gui.theme.text import create_label, format_count
from gui.widgets.controls import ChoiceBox, create_button, create_column
from gui.widgets.word_edit import WordEdit

_RENAME_MESSAGE = (
    "Its keywords, masks and decisions follow, as one undo step. An existing name merges the two."
)


class RenameDialog(Dialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent, "Rename or merge a keyword")
        self._session, state = session, session.state
        vocabulary = state.main_model.space.vocabulary if state.main_model.space else ()
        self._words = sorted({*state.word_counts, *state.excluded_words, *vocabulary}, key=str.casefold)
        self._is_merge_announced = False
        self.word_box = ChoiceBox("Keyword", ((word, word) for word in self._words), self._on_input_changed)
        self.word_box.set_value(state.selected_word or state.word_in_review)
        self.name_edit = WordEdit(self._words)
        self.name_edit.setAccessibleName("New name")
        self.name_edit.textChanged.connect(self._on_input_changed)
        self.name_edit.entered.connect(self._submit_name)
        self.message_label = create_label(wrap=True)
        self.message_label.setMinimumHeight(3 * self.fontMetrics().height())
        self.rename_button = create_button("Rename", self._submit_name, primary=True)
        form = create_form_layout(("Keyword", self.word_box), ("New name", self.name_edit))
        self.set_content(create_column(form, self.message_label), self.rename_button)
        self.setMinimumWidth(440)
        self.name_edit.setFocus()
        self._on_input_changed()

    def _on_input_changed(self) -> None:
        self._is_merge_announced = False
        self.rename_button.setText("Rename")
        self.rename_button.setEnabled(bool(self.name_edit.words and self._words))
        self.message_label.setText(_RENAME_MESSAGE)

    def _submit_name(self) -> None:
        old_word, names = self.word_box.value, self.name_edit.words
        if not (old_word and names):
            return
        if len(names) > 1:
            self.message_label.setText('Enter one name. "Quotes" keep a comma in it.')
            return
        new_word = names[0]
        if (
            new_word == old_word
        ):  # `WordEdit.words` respells known words, but here the spelling is the change.
            new_word = clean_word(self.name_edit.text()).strip('"“”')
        if new_word != old_word and new_word in self._words and not self._is_merge_announced:
            self._announce_merge(old_word, new_word)
            return
        self.accept()
        if new_word != old_word:
            self._session.renaming.rename_word(old_word, new_word)

    def _announce_merge(self, old_word: str, new_word: str) -> None:
        counts = self._session.state.word_counts
        self._is_merge_announced = True
        self.rename_button.setText("Merge")
        self.message_label.setText(
            f"“{new_word}” exists, on {format_count(counts.get(new_word, 0), 'training photo')}. "
            f"Merge “{old_word}”, on {counts.get(old_word, 0):,}, into it? Only Undo separates them again."
        )
