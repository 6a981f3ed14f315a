"""The mask editor's current word, and the numbered words to choose from."""

from collections.abc import Iterable, Mapping

from engine.types.vocabulary import normalize_word
from gui.state.app_state import AppState
from gui.state.updates import batch_updates

_MIN_CHOICE_COUNT = 9


class WordChoiceController:
    """Words are only appended, so that no number key changes its word while a photo is edited."""

    def __init__(self, state: AppState) -> None:
        self._state = state
        self._renamed_words: Mapping[str, str] = {}
        state.watch_fields(self._on_source_changed, AppState.source)
        state.watch_fields(self._on_dataset_changed, AppState.dataset)

    def set_word(self, word: str) -> None:
        with batch_updates(self._state):
            self._state.edit_word = word
            self._append_choices([word])

    def reset_choices(self) -> None:
        """Offer the current photo's own words. `edit_word` stays if it is one of them, or there are none."""
        state, photo = self._state, self._state.photo
        own_words = [*photo.keywords, *photo.edits.words] if photo else []
        with batch_updates(state):
            if own_words and state.edit_word not in own_words:
                state.edit_word = own_words[0]
            state.word_choices = ()
            self._append_choices([*own_words, *filter(None, [state.edit_word])])

    def extend_choices(self) -> None:
        """Offer the displayed map's words, and then the dataset's most frequent ones."""
        state, photo, instance_map = self._state, self._state.photo, self._state.instance_map
        if not (photo and instance_map):
            return
        own_words = [*photo.keywords, *(instance.word for instance in instance_map.visible_instances)]
        self._append_choices(own_words)
        if own_words and not state.edit_word:
            self.set_word(own_words[0])
        if len(state.word_choices) < _MIN_CHOICE_COUNT:
            frequent_words = sorted(state.word_counts, key=lambda word: -state.word_counts[word])
            words = dict.fromkeys([*state.word_choices, *frequent_words, *state.main_model.colors])
            self._append_choices(list(words)[:_MIN_CHOICE_COUNT])

    def _append_choices(self, words: Iterable[str]) -> None:
        state = self._state
        if new_words := [word for word in dict.fromkeys(words) if word not in state.word_choices]:
            with batch_updates(state):
                state.word_choices = (*state.word_choices, *new_words)

    def _on_source_changed(self) -> None:
        with batch_updates(self._state):
            self._state.reset_fields(AppState.edit_word, AppState.word_choices)

    def _on_dataset_changed(self) -> None:
        """Follow a renamed keyword, so that its old name is not painted again."""
        state = self._state
        renamed_words = state.dataset.renamed_words if state.dataset else {}
        if renamed_words != self._renamed_words:
            self._renamed_words = renamed_words
            with batch_updates(state):
                state.edit_word = renamed_words.get(normalize_word(state.edit_word or ""), state.edit_word)
                self.reset_choices()
