"""Finishing many photos as one undo step, in the background."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal

from engine.editing.bulk_review import FinishedMap, compute_finished_maps, record_finished_maps
from gui.controllers.review import REVIEW_JOB_KIND, ReviewController
from gui.state.app_state import AppState
from gui.theme.text import format_count

_MAX_THREAD_PHOTO_COUNT = 8  # More take longer than starting a process, which leaves the GIL to the window.


class FinishingController(QObject):
    finished = Signal(int)  # The number of photos that were stored.

    def __init__(self, state: AppState, review: ReviewController) -> None:
        super().__init__(state)
        self._state, self._review = state, review

    def finish_selection(self) -> None:
        """Finish the selected photos that are not finished yet."""
        state, model = self._state, self._state.main_model
        photos = [state.get_photo(index) for index in state.target_indices if not state.is_external(index)]
        photos = [photo for photo in photos if not photo.edits.is_finished]
        if not photos:
            state.status_message.emit("No unfinished photo of this dataset is selected.")
        elif model.study and self._review.check_idle():
            state.jobs.start_job(
                REVIEW_JOB_KIND,
                f"Finishing {format_count(len(photos), 'photo')}",
                partial(compute_finished_maps, state.apply_refinement(model.study), model.threshold, photos),
                partial(self.store_maps, requested_count=len(photos)),
                use_process=len(photos) > _MAX_THREAD_PHOTO_COUNT,
            )

    def store_maps(self, finished_maps: Sequence[FinishedMap], requested_count: int | None = None) -> None:
        """Store `finished_maps` unchanged, and then emit `finished`."""

        def on_stored(stored_count: int) -> None:
            message = f"Finished {format_count(stored_count, 'photo')}."
            if omitted_count := (requested_count or len(finished_maps)) - stored_count:
                message += f" Omitted {omitted_count:,} that changed meanwhile or could not be read."
            self._state.status_message.emit(message)
            self.finished.emit(stored_count)

        title = f"Finishing {format_count(len(finished_maps), 'photo')}"
        self._review.apply_in_background(title, partial(record_finished_maps, finished_maps), on_stored)
