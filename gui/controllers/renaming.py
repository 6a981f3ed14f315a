"""Renaming and merging keywords, and updating the state that refers to them by name."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from engine.datasets.ground_truth import GroundTruth, find_ground_truth
from engine.editing.bulk_review import record_rename
from engine.types.vocabulary import normalize_word
from gui.controllers.model_controllers import ModelControllers
from gui.controllers.review import ReviewController
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates

_GROUND_TRUTH_JOB_KIND = "ground_truth"


class RenamingController:
    def __init__(
        self,
        state: AppState,
        review: ReviewController,
        get_controllers: Callable[[ModelState], ModelControllers],
    ) -> None:
        self._state, self._review, self._get_controllers = state, review, get_controllers
        self._renamed_words: Mapping[str, str] = {}  # Those that the state reflects.
        state.main_model.changed.connect(self._on_state_changed)

    def rename_word(self, old_word: str, new_word: str) -> None:
        """Rename `old_word`, or merge it into `new_word` if that exists, as one undo step."""
        self._review.apply_in_background(
            f"Renaming “{old_word}”",
            partial(record_rename, old_word, new_word),
            lambda _: self._state.status_message.emit(f"“{old_word}” is now “{new_word}”."),
        )

    def _on_state_changed(self, changed: ChangedFields) -> None:
        """Follow `Dataset.renamed_words`, which undo and redo change too."""
        state, dataset = self._state, self._state.dataset
        if AppState.source in changed:
            state.jobs.discard_jobs(_GROUND_TRUTH_JOB_KIND)
            self._renamed_words = dataset.renamed_words if dataset else {}
        if not (AppState.dataset in changed and dataset) or dataset.renamed_words == self._renamed_words:
            return
        previous_renames, self._renamed_words = self._renamed_words, dataset.renamed_words
        get_name = partial(_get_current_name, previous_renames, dataset.renamed_words, state.word_counts)
        with batch_updates(state):
            for model in state.models:
                self._get_controllers(model).training.reapply_renames(previous_renames)
            state.selected_word = state.selected_word and get_name(state.selected_word)
            state.edit_word = state.edit_word and get_name(state.edit_word)
            state.query = replace(
                state.query, keyword=get_name(state.query.keyword), word=get_name(state.query.word)
            )
        if state.ground_truth:
            task = partial(find_ground_truth, dataset)
            state.jobs.start_job(
                _GROUND_TRUTH_JOB_KIND,
                "Reading the ground truth",
                task,
                self._on_truth_loaded,
                use_process=False,
            )

    def _on_truth_loaded(self, result: tuple[GroundTruth | None, str]) -> None:
        with batch_updates(self._state):
            self._state.ground_truth = result[0]


def _get_current_name(
    previous_renames: Mapping[str, str], renames: Mapping[str, str], keywords: Mapping[str, int], word: str
) -> str:
    """Return the name of `word` after `previous_renames` changed to `renames`."""
    if not word or word in keywords:
        return word
    # An undone rename leaves only the normalized former name, so its spelling comes from `keywords`.
    keys = [normalize_word(word), *(key for key, name in previous_renames.items() if name == word)]
    spellings = {normalize_word(keyword): keyword for keyword in keywords}
    names = (spellings.get(normalize_word(renames.get(key, key))) for key in keys)
    return next(filter(None, names), renames.get(keys[0], word))
