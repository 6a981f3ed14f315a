"""Extend to similar regions: a preview that the user applies or cancels."""

from functools import partial

from engine.editing.operations import extend_instance
from engine.editing.selection import find_extension
from engine.inference.annotation import Annotation
from engine.inference.photo_prediction import PhotoPrediction
from gui.controllers.editing import EditingController
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.updates import batch_updates
from gui.state.values import Extension

_JOB_KIND = "extension"


class ExtensionController:
    def __init__(self, state: AppState, editing: EditingController) -> None:
        self._state, self._editing = state, editing
        editing.instance_started.connect(self.cancel_extension)
        editing.history_changed.connect(self.cancel_extension)
        state.main_model.changed.connect(self._on_state_changed)

    def preview_extension(self) -> None:
        """Find the regions that resemble the selected instance, once its queued edits are stored."""
        self._editing.queue.add_item(self._start_search)

    def apply_extension(self) -> None:
        if extension := self._state.extension:
            self.cancel_extension()
            operation = partial(extend_instance, instance_id=extension.instance_id, mask=extension.mask)
            self._editing.submit_operation(operation, "Extended to the similar regions.")

    def cancel_extension(self) -> None:
        self._state.jobs.discard_jobs(_JOB_KIND)
        if self._state.extension:
            with batch_updates(self._state):
                self._state.reset_fields(AppState.extension, AppState.preview_mask)

    def _start_search(self) -> None:
        state, prediction, annotation = (
            self._state,
            self._state.main_model.prediction,
            self._state.edit_annotation,
        )
        if not (prediction and annotation and state.photo):
            state.status_message.emit("Finding similar regions needs a space, and this photo’s draft.")
        elif len(state.selected_instance_ids) != 1:
            state.status_message.emit("Select one object to extend: Ctrl+click it.")
        else:
            task = partial(
                _create_extension,
                prediction,
                annotation.with_photo(state.photo),
                state.selected_instance_ids[0],
            )
            state.jobs.start_job(
                _JOB_KIND, "Finding similar regions", task, self._on_found, use_process=False
            )

    def _on_found(self, extension: Extension | None) -> None:
        if not extension or extension.mask.is_empty:
            self._state.status_message.emit("No other region of this photo is similar.")
            return
        with batch_updates(self._state):
            self._state.extension, self._state.preview_mask = extension, extension.mask

    def _on_state_changed(self, changed: ChangedFields) -> None:
        if changed & {AppState.photo_index, AppState.tool, AppState.dataset}:
            self.cancel_extension()


def _create_extension(
    prediction: PhotoPrediction, annotation: Annotation, selected_id: str
) -> Extension | None:
    layout = annotation.instance_layout
    index = layout.index_by_stored_id.get(selected_id)
    instance_id = selected_id if index is None else layout.ids[index]
    if instance_id not in layout.ids:
        return None
    return Extension(instance_id, find_extension(prediction, annotation, instance_id))
