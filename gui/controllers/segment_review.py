"""Decisions on the selected segment or point of the fused map, which are stored as masks."""

from collections.abc import Callable

from engine.editing.operations import paint_mask
from engine.editing.selection import select_region, select_segment
from engine.inference.annotation import Annotation
from engine.types.edits import MaskEdit, new_instance_id
from engine.types.mask import Mask
from gui.controllers.editing import EditingController
from gui.controllers.review import EXTERNAL_PHOTO_MESSAGE, ReviewController
from gui.state.app_state import AppState
from gui.state.updates import batch_updates


class SegmentReviewController:
    def __init__(self, state: AppState, review: ReviewController, editing: EditingController) -> None:
        self._state, self._review, self._editing = state, review, editing

    def accept_word(self) -> None:
        """Accept the word for the selected region, or else the word in review for the target photos."""
        state, selection = self._state, self._state.segment_selection
        if not (selection and selection.point):
            self._review.accept_word()
        elif state.main_model.fused_overlay if selection.is_on_map else state.main_model.annotation:
            self.assign_word(state.word_at_point)  # Only once the region's label is displayed.

    def reject_word(self) -> None:
        """Reject the word for the selected region, or else for the target photos.

        With a segment selected, the rejection never applies to the whole photo.
        """
        state = self._state
        if not state.selected_point:
            if not state.segment_selection or state.segment_selection.shows_heat_map:
                self._review.reject_word()
        elif word := state.word_at_point:
            self._submit_edit(
                lambda _, mask: [MaskEdit("exclude", word, mask)], f"This region is not “{word}”."
            )
        else:
            state.status_message.emit("This region has no word to reject. Press C to assign one.")

    def assign_word(self, word: str | None) -> str | None:
        """Give the selected region `word`, or no word. Return its instance id if the edit was queued."""
        instance_id = new_instance_id() if word else None
        is_queued = self._submit_edit(
            lambda annotation, mask: paint_mask(annotation, mask, word, instance_id),
            f"This region is “{word}”." if word else "This region has no word.",
        )
        return instance_id if is_queued else None

    def correct_region(self, word: str) -> None:
        """Give the selected region `word`, and open it in the mask editor."""
        if instance_id := self.assign_word(word):
            with batch_updates(self._state):
                self._editing.start_editing()
                self._editing.choose_word(word)
                self._editing.select_instances([instance_id])

    def _submit_edit(
        self, create_edits: Callable[[Annotation, Mask], list[MaskEdit]], status_message: str
    ) -> bool:
        state, selection, point = self._state, self._state.segment_selection, self._state.selected_point
        if state.photo_index is None or state.is_external(state.photo_index):
            state.status_message.emit(EXTERNAL_PHOTO_MESSAGE)
            return False
        if not (selection and point and (displayed := state.main_model.annotation)):
            return False

        def compute_edits(annotation: Annotation) -> list[MaskEdit]:
            size = annotation.photo.width, annotation.photo.height
            x, y = point.x * size[0], point.y * size[1]
            mask = (
                select_region(displayed, x, y)
                if selection.is_on_map
                else select_segment(displayed.regions, selection.level, x, y, size)
            )
            return create_edits(annotation, mask)

        self._editing.submit_operation(compute_edits, status_message)
        with batch_updates(state):
            state.reset_fields(AppState.segment_selection, AppState.hover_path)
        return True
