"""Review decisions on keywords, with undo and redo."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from engine.analysis.suggestions import get_pending_suggestions, update_keyword_counts
from engine.editing.review import Review
from engine.types.dataset import Photo
from engine.utils.errors import RegionlensError
from gui.controllers.browser import BrowserController
from gui.state.app_state import AppState
from gui.state.updates import batch_updates
from gui.theme.text import format_count

EXTERNAL_PHOTO_MESSAGE = "Only the open dataset’s own photos can be reviewed."
REVIEW_JOB_KIND = "review"
ReviewOperation = Callable[[Review, list[Photo], str], object]


class ReviewController:
    def __init__(self, state: AppState, browser: BrowserController) -> None:
        self._state, self._browser = state, browser
        self._review: Review | None = None
        self.flush_callbacks: list[Callable[[], None]] = []  # Store queued decisions before `set_review`.

    @property
    def can_undo(self) -> bool:
        return bool(self._review and self._review.can_undo)

    @property
    def can_redo(self) -> bool:
        return bool(self._review and self._review.can_redo)

    @property
    def is_busy(self) -> bool:
        return REVIEW_JOB_KIND in self._state.jobs.running

    def check_idle(self) -> bool:
        """Return False, with a status message, if a decision is being recorded in the background."""
        if self.is_busy:
            self._state.status_message.emit("Wait for the previous step on many photos, or cancel it.")
        return not self.is_busy

    def set_review(self, review: Review) -> None:
        self._state.jobs.discard_jobs(REVIEW_JOB_KIND)
        for flush_decisions in self.flush_callbacks:
            flush_decisions()
        self._review = review

    def accept_word(self) -> None:
        """Accept the word in review for the target photos."""
        self._decide_word_in_review(Review.accept, "Accepted")

    def reject_word(self) -> None:
        self._decide_word_in_review(Review.reject, "Rejected")

    def add_words(self, words: Sequence[str]) -> None:
        self._decide_words(Review.accept, "Added", words, self._state.target_indices)

    @property
    def is_selection_fully_keyworded(self) -> bool:
        photos = self._get_dataset_photos(self._state.target_indices)
        return bool(photos) and all(photo.is_fully_keyworded for photo in photos)

    def toggle_fully_keyworded(self) -> None:
        """Mark the selected photos as fully keyworded, or clear the mark if all of them have it."""
        photos = self._get_dataset_photos(self._state.target_indices)
        is_marked = not self.is_selection_fully_keyworded
        if not photos:
            self._state.status_message.emit(EXTERNAL_PHOTO_MESSAGE)
            return
        verb = "Marked" if is_marked else "Unmarked"
        status_message = f"{verb} {format_count(len(photos), 'photo')} as fully keyworded."
        self.apply_decision(lambda review: review.mark_fully_keyworded(photos, is_marked), status_message)

    def record_word_decisions(
        self, word: str, accepted: Sequence[int] = (), rejected: Sequence[int] = ()
    ) -> bool:
        """Accept and reject `word` for the given photo indices as one undo step. Return True if saved."""
        accepted_photos = self._get_dataset_photos(accepted)
        rejected_photos = self._get_dataset_photos(rejected)

        def record_decisions(review: Review) -> None:
            with review.together():
                review.accept(accepted_photos, word)
                review.reject(rejected_photos, word)

        groups = (("accepted", accepted_photos), ("rejected", rejected_photos))
        status_message = ", ".join(
            f"{verb} for {format_count(len(photos), 'photo')}" for verb, photos in groups if photos
        )
        return bool(status_message) and self.apply_decision(
            record_decisions, f"“{word}” is {status_message}."
        )

    def record_keyword_decisions(self, decisions: Sequence[tuple[int, str, bool]]) -> bool:
        """Record (photo index, word, is_accepted) triples as one undo step. Return True if saved."""

        def record_decisions(review: Review) -> None:
            with review.together():
                for index, word, is_accepted in decisions:
                    (review.accept if is_accepted else review.reject)([self._state.get_photo(index)], word)

        return self.apply_decision(record_decisions, f"Recorded {format_count(len(decisions), 'decision')}.")

    def undo_decision(self) -> None:
        if self.can_undo:
            self._apply_history_step(Review.undo, "Undone.")

    def redo_decision(self) -> None:
        if self.can_redo:
            self._apply_history_step(Review.redo, "Redone.")

    def exclude_word(self, word: str) -> None:
        self.apply_decision(
            lambda review: review.leave_out(word), f"“{word}” is excluded from the next training."
        )

    def restore_word(self, word: str) -> None:
        self.apply_decision(
            lambda review: review.bring_back(word), f"“{word}” is restored for the next training."
        )

    def apply_decision(self, decision: Callable[[Review], object], status_message: str) -> bool:
        """Save `decision` and update all dependent state. Return False if it could not be saved."""
        state = self._state
        if not (self._review and state.dataset):
            return False
        try:
            decision(self._review)
        except RegionlensError as error:
            state.failed.emit(error)
            return False
        previous_dataset = state.dataset
        with batch_updates(state):
            state.dataset = dataset = self._review.apply(previous_dataset)
            for model in state.models:
                model.study = model.study and model.study.with_dataset(dataset)
                model.dataset_predictions = (
                    model.dataset_predictions and model.dataset_predictions.with_photos(dataset.photos)
                )
            state.word_counts = update_keyword_counts(state.word_counts, previous_dataset, dataset)
            state.excluded_words = frozenset(self._review.left_out)
            state.decision_count += 1
        state.status_message.emit(status_message)
        return True

    def apply_in_background(
        self, title: str, decision: Callable[..., object], on_saved: Callable[[Any], object]
    ) -> None:
        """Run `decision(review, dataset, progress)` as a job, and pass its result to `on_saved`."""
        state = self._state
        if not (self._review and state.dataset and self.check_idle()):
            return

        def apply_result(callback: Callable[[Any], object], result: object) -> None:
            self.apply_decision(lambda _: None, "")
            callback(result)

        state.jobs.start_job(
            REVIEW_JOB_KIND,
            title,
            partial(decision, self._review, state.dataset),
            partial(apply_result, on_saved),
            partial(
                apply_result, state.failed.emit
            ),  # A cancellation can arrive after the decision is saved.
            use_process=False,
        )

    def _get_dataset_photos(self, indices: Sequence[int]) -> list[Photo]:
        return [self._state.get_photo(index) for index in indices if not self._state.is_external(index)]

    def _decide_word_in_review(self, operation: ReviewOperation, verb: str) -> None:
        state, word, indices = self._state, self._state.word_in_review, self._state.target_indices
        if not word:
            state.status_message.emit(
                "No suggestion is pending for this photo. Click a word, or press its number."
            )
            return
        was_pending = len(indices) == 1 and indices[0] == state.photo_index and word in state.pending_words
        is_saved = self._decide_words(operation, verb, [word], indices)
        if is_saved and was_pending and (word == state.query.word or not state.pending_words):
            self._go_to_next_pending()

    def _decide_words(
        self, operation: ReviewOperation, verb: str, words: Sequence[str], indices: Sequence[int]
    ) -> bool:
        state, photos = self._state, self._get_dataset_photos(indices)
        if not photos:
            state.status_message.emit(EXTERNAL_PHOTO_MESSAGE)
            return False

        def record_decisions(review: Review) -> None:
            with review.together():
                for word in words:
                    operation(review, photos, word)

        target_text = photos[0].name if len(photos) == 1 else format_count(len(photos), "photo")
        is_saved = self.apply_decision(
            record_decisions, f"{verb} {', '.join(f'“{word}”' for word in words)} for {target_text}."
        )
        with batch_updates(state):
            state.segment_selection = None
        return is_saved

    def _go_to_next_pending(self) -> None:
        """Go to the next listed photo with a pending suggestion, or the next if predictions are partial."""
        model, word = self._state.main_model, self._state.query.word
        following_indices = self._browser.get_following_photos()
        if model.dataset_predictions and model.has_all_predictions:
            suggestions = get_pending_suggestions(model.dataset_predictions, model.threshold)
            if word in model.dataset_predictions.vocabulary:
                suggestions = suggestions[
                    suggestions["word"] == model.dataset_predictions.vocabulary.index(word)
                ]
            pending_indices = set(suggestions["photo"].tolist())
            following_indices = [index for index in following_indices if index in pending_indices]
        if following_indices:
            self._browser.go_to_photo(following_indices[0])

    def _apply_history_step(self, decision: Callable[[Review], object], status_message: str) -> None:
        """Apply an undo or redo. If it changes one photo, go to it, because deciding advanced past it."""
        state = self._state
        previous_photos = state.dataset.photos if state.dataset else ()
        if self.apply_decision(decision, status_message) and state.dataset:
            pairs = enumerate(zip(previous_photos, state.dataset.photos, strict=True))
            changed_indices = [index for index, (old, new) in pairs if old is not new and old != new]
            if len(changed_indices) == 1:
                self._browser.go_to_photo(changed_indices[0])
