"""The mask editor: its tool, word and selection, and the operations on a photo's instances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from engine.editing import operations
from engine.editing.shapes import rasterize_polygon, rasterize_stroke
from engine.inference.annotation import Annotation
from engine.types.edits import MaskEdit, new_instance_id
from engine.types.mask import Mask
from gui.controllers.browser import BrowserController
from gui.controllers.edit_queue import EditQueue, EditRequest, Operation
from gui.controllers.instance_map import InstanceMapController
from gui.controllers.review import EXTERNAL_PHOTO_MESSAGE, ReviewController
from gui.controllers.word_choices import WordChoiceController
from gui.rendering.instance_map import PendingMask
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.updates import batch_updates
from gui.state.values import EditTool, NormalizedPoint
from gui.theme.text import format_count

MAX_BRUSH_SIZE = 1000  # Diameter, in pixels of the photo.
_BRUSH_SIZE_FRACTION = 1 / 40  # The first diameter, relative to the photo's longer edge.
_BRUSH_SIZE_FACTOR = 1.25


class EditTarget(NamedTuple):
    """The photo and the instance that a mask goes to."""

    photo_index: int
    annotation: Annotation
    word: str | None = None  # None erases.
    instance_id: str = ""


@dataclass
class _Stroke:
    target: EditTarget
    radius: float
    points: list[tuple[float, float]] = field(default_factory=list)  # In pixels of the photo.
    pending_masks: list[PendingMask] = field(default_factory=list)


class EditingController(QObject):
    instance_started = Signal()  # The next mask belongs to another instance, so a prompt must start anew.
    history_changed = Signal()  # After an undo, a redo or a reset.
    word_requested = Signal(object)  # A callback to run once the user has chosen a word.

    def __init__(self, state: AppState, review: ReviewController, browser: BrowserController) -> None:
        super().__init__(state)
        self._state, self._review, self._browser = state, review, browser
        self.queue, self.maps = EditQueue(state, review), InstanceMapController(state)
        self._words = WordChoiceController(state)
        self._last_tool: EditTool = "points"
        self._stroke: _Stroke | None = None
        self._is_new_instance_requested = False
        self._is_selection_implicit = False  # A stroke selected the instance that it started on.
        self._brush_photo_length = 0  # The longer edge of the photo for which `brush_size` was set.
        self.queue.request_ended.connect(lambda request: self.maps.mark_stored(request.pending_masks))
        self.maps.map_caught_up.connect(self._on_map_caught_up)
        state.main_model.changed.connect(self._on_state_changed)

    @property
    def is_busy(self) -> bool:
        return self.queue.is_busy or self.maps.is_busy

    def start_editing(self, tool: EditTool | None = None) -> None:
        """Show the editor with `tool`, or with the one that was used last."""
        state = self._state
        if state.photo_index is None or state.is_external(state.photo_index):
            state.status_message.emit(EXTERNAL_PHOTO_MESSAGE)
            return
        with batch_updates(state):
            if not state.tool:
                self._prepare_photo()
            state.tool = self._last_tool = tool or self._last_tool
            state.reset_fields(AppState.segment_selection, AppState.hover_path)

    def stop_editing(self) -> None:
        with batch_updates(self._state):
            self._state.reset_fields(AppState.tool, AppState.selected_instance_ids, AppState.preview_mask)

    def choose_word(self, word: str) -> None:
        """Use `word` for the next mask. The selected instance keeps its word, and is deselected."""
        with batch_updates(self._state):
            if word != self._state.edit_word:
                self.select_instances(())
            self._words.set_word(word)

    def choose_numbered_word(self, index: int) -> None:
        if index < len(self._state.word_choices):
            self.choose_word(self._state.word_choices[index])

    def set_brush_size(self, size: int) -> None:
        with batch_updates(self._state):
            self._state.brush_size = min(max(size, 1), MAX_BRUSH_SIZE)

    def step_brush_size(self, step_count: int) -> None:
        size = self._state.brush_size
        scaled_size = round(size * _BRUSH_SIZE_FACTOR**step_count)
        self.set_brush_size(size + step_count if scaled_size == size else scaled_size)

    def set_preview(self, mask: Mask | None) -> None:
        """Show `mask` over the map, without storing it."""
        with batch_updates(self._state):
            self._state.preview_mask = mask

    def set_hint(self, text: str) -> None:
        """Replace the tool's own hint until the tool changes. "" restores it."""
        with batch_updates(self._state):
            self._state.edit_hint = text

    def set_hovered_instance(self, instance_id: str) -> None:
        if instance_id != self._state.hovered_instance_id:
            with batch_updates(self._state):
                self._state.hovered_instance_id = instance_id

    def select_instances(self, instance_ids: Sequence[str]) -> None:
        self._is_new_instance_requested = self._is_selection_implicit = False
        with batch_updates(self._state):
            self._state.selected_instance_ids = tuple(instance_ids)
            if instances := self._state.selected_instances:
                self._words.set_word(instances[0].word)
        self.instance_started.emit()

    def select_instance_at(self, point: NormalizedPoint, is_toggle: bool = False) -> None:
        instance_map, selected_ids = self._state.instance_map, self._state.selected_instance_ids
        instance = instance_map.get_instance_at(*point) if instance_map else None
        if not is_toggle:
            self.select_instances([instance.instance_id] if instance else [])
        elif instance and instance.instance_id in selected_ids:
            self.select_instances([other_id for other_id in selected_ids if other_id != instance.instance_id])
        elif instance:
            self.select_instances([*selected_ids, instance.instance_id])

    def select_next_instance(self, offset: int) -> None:
        state = self._state
        if instances := state.instance_map and state.instance_map.visible_instances:
            selected = [instance for instance in state.selected_instances if instance in instances]
            index = instances.index(selected[0]) + offset if selected else min(offset, 0)
            self.select_instances([instances[index % len(instances)].instance_id])

    def start_new_instance(self) -> None:
        self.select_instances(())
        self._is_new_instance_requested = True

    def capture_target(self) -> EditTarget | None:
        """Return where the next mask goes: the selected instance, or a new one that is now selected.

        Returns None if there is no photo or no `edit_word`.
        """
        state = self._state
        if not (state.edit_word and (target := self._get_photo_target())):
            return None
        if len(state.selected_instance_ids) != 1:
            with batch_updates(state):
                state.selected_instance_ids = (new_instance_id(),)
        return target._replace(word=state.edit_word, instance_id=state.selected_instance_ids[0])

    def apply_mask(self, mask: Mask, is_erasing: bool = False) -> None:
        """Paint `mask` into the target of `capture_target`, or erase its pixels."""
        if not (target := self._get_photo_target() if is_erasing else self.capture_target()):
            self.word_requested.emit(partial(self.apply_mask, mask))
            return
        pending_mask = PendingMask(mask, target.word, target.instance_id)
        with batch_updates(self._state):
            self._state.preview_mask = None
            self.maps.add_pending_mask(pending_mask)
        self._submit_paint(target, lambda: mask, [pending_mask])

    def apply_polygon(self, rings: Sequence[Sequence[NormalizedPoint]], is_erasing: bool = False) -> None:
        if photo := self._state.photo:
            pixel_rings = [[(x * photo.width, y * photo.height) for x, y in ring] for ring in rings]
            self.apply_mask(rasterize_polygon(pixel_rings, (photo.width, photo.height)), is_erasing)

    def start_stroke(self, point: NormalizedPoint, is_erasing: bool) -> None:
        """Start a brush stroke.

        Unless the user has selected or started an instance, it extends the one of `edit_word` under `point`.
        """
        state = self._state
        has_explicit_selection = state.selected_instance_ids and not self._is_selection_implicit
        if not (is_erasing or has_explicit_selection or self._is_new_instance_requested):
            instance = state.instance_map.get_instance_at(*point) if state.instance_map else None
            if instance and instance.word == state.edit_word:
                self.select_instances([instance.instance_id])
                self._is_selection_implicit = True
        if target := self._get_photo_target() if is_erasing else self.capture_target():
            self._stroke = _Stroke(target, state.brush_size / 2)
            self.extend_stroke(point)
        else:
            self.word_requested.emit(lambda: None)

    def extend_stroke(self, point: NormalizedPoint) -> None:
        if (stroke := self._stroke) and (photo := self._state.photo):
            stroke.points.append((point.x * photo.width, point.y * photo.height))
            mask = rasterize_stroke(stroke.points[-2:], stroke.radius, (photo.width, photo.height))
            stroke.pending_masks.append(PendingMask(mask, stroke.target.word, stroke.target.instance_id))
            self.maps.add_pending_mask(stroke.pending_masks[-1])

    def end_stroke(self) -> None:
        stroke, self._stroke = self._stroke, None
        if stroke and (photo := self._state.photo):
            rasterize = partial(rasterize_stroke, stroke.points, stroke.radius, (photo.width, photo.height))
            self._submit_paint(stroke.target, rasterize, stroke.pending_masks)

    def cancel_stroke(self) -> bool:
        """Discard the stroke in progress. Return False if there is none."""
        stroke, self._stroke = self._stroke, None
        if stroke:
            self.maps.remove_pending_masks(set(stroke.pending_masks))
        return stroke is not None

    def relabel_selection(self, word: str) -> None:
        if self._state.selected_instance_ids:
            self._words.set_word(word)
            self._submit_for_selection(partial(operations.relabel_instance, word=word), "Relabelled")

    def delete_selection(self) -> None:
        self._submit_for_selection(operations.delete_instance, "Deleted")
        self.select_instances(())

    def merge_selection(self) -> None:
        """Merge the selected instances into the one that was selected first."""
        if len(instance_ids := self._state.selected_instance_ids) > 1:
            merge = partial(operations.merge_instances, instance_ids=instance_ids)
            self.submit_operation(merge, f"Merged {len(instance_ids)} objects.")
            self.select_instances(instance_ids[:1])

    def set_countable(self, word: str, is_countable: bool) -> None:
        message = f"“{word}” {'has separate objects' if is_countable else 'is one region'} in every photo."
        self._review.apply_decision(lambda review: review.set_countable(word, is_countable), message)

    def finish_photo(self) -> None:
        """Store the displayed map, and go to the next listed photo that is not finished."""
        state, photo = self._state, self._state.photo
        if not (photo and state.instance_map):
            state.status_message.emit("This photo’s map is not ready yet.")
            return
        following_indices = self._browser.get_following_photos()
        next_index = next(
            (
                index
                for indices in (following_indices, state.listed_indices)
                for index in indices
                if index != state.photo_index
                and not (state.is_external(index) or state.get_photo(index).edits.is_finished)
            ),
            None,
        )
        suffix = " All listed photos are finished." if next_index is None else ""
        self.submit_operation(_finish_once, f"Finished {photo.name}.{suffix}")
        if next_index is not None:
            self._browser.go_to_photo(next_index)

    def reset_photo(self) -> None:
        if photo := self._state.photo:
            message = f"Reset {photo.name} to its draft."
            self._change_history(
                lambda: self._review.apply_decision(lambda review: review.reset_edits([photo]), message)
            )

    def undo_step(self) -> None:
        self._change_history(self._review.undo_decision)

    def redo_step(self) -> None:
        self._change_history(self._review.redo_decision)

    def submit_operation(self, operation: Operation, status_message: str) -> None:
        """Compute `operation` on the displayed map in the background, and store it as one undo step."""
        if target := self._get_photo_target():
            self.queue.add_item(EditRequest(target.photo_index, target.annotation, operation, status_message))

    def close(self) -> None:
        self.maps.close()
        self.queue.flush_requests()

    def _change_history(self, change: Callable[[], object]) -> None:
        self.queue.add_item(change)
        self.history_changed.emit()

    def _get_photo_target(self) -> EditTarget | None:
        state, photo = self._state, self._state.photo
        if not photo or state.photo_index is None:
            return None
        return EditTarget(state.photo_index, state.edit_annotation or Annotation.from_photo(photo))

    def _submit_paint(
        self,
        target: EditTarget,
        get_mask: Callable[[], Mask],
        pending_masks: Sequence[PendingMask],
    ) -> None:
        def compute_edits(annotation: Annotation) -> list[MaskEdit]:
            return operations.paint_mask(annotation, get_mask(), target.word, target.instance_id)

        message = f"Painted “{target.word}”." if target.word else "Erased."
        self.queue.add_item(
            EditRequest(target.photo_index, target.annotation, compute_edits, message, tuple(pending_masks))
        )

    def _submit_for_selection(
        self, operation: Callable[[Annotation, str], list[MaskEdit]], verb: str
    ) -> None:
        def compute_edits(annotation: Annotation) -> list[MaskEdit]:
            layout = annotation.instance_layout
            # A selected id may be one part of an uncountable word's instance, or have been undone.
            own_ids = {stored_id: layout.ids[index] for stored_id, index in layout.index_by_stored_id.items()}
            target_ids = dict.fromkeys(own_ids.get(instance_id, instance_id) for instance_id in instance_ids)
            return [
                edit
                for instance_id in target_ids
                if instance_id in layout.ids
                for edit in operation(annotation, instance_id)
            ]

        if instance_ids := self._state.selected_instance_ids:
            self.submit_operation(compute_edits, f"{verb} {format_count(len(instance_ids), 'object')}.")

    def _prepare_photo(self) -> None:
        """Choose the words and the brush size for the current photo."""
        state, photo = self._state, self._state.photo
        if not photo:
            return
        self._stroke = None
        self._is_new_instance_requested = self._is_selection_implicit = False
        state.reset_fields(
            AppState.selected_instance_ids,
            AppState.hovered_instance_id,
            AppState.preview_mask,
        )
        self._words.reset_choices()
        length = max(photo.width, photo.height)
        fraction = state.brush_size / self._brush_photo_length if self._brush_photo_length else None
        self._brush_photo_length = length
        self.set_brush_size(round(length * (fraction or _BRUSH_SIZE_FRACTION)))

    def _on_map_caught_up(self) -> None:
        """Offer the map's words, and drop the selected ids that no longer exist."""
        state = self._state
        self._words.extend_choices()
        if not (self.queue.has_items or self._stroke):
            instances = dict.fromkeys(state.selected_instances)
            instance_ids = tuple(instance.instance_id for instance in instances)
            if instance_ids != state.selected_instance_ids:
                state.selected_instance_ids = instance_ids
            if instances:
                self._words.set_word(next(iter(instances)).word)

    def _on_state_changed(self, changed: ChangedFields) -> None:
        state = self._state
        if AppState.tool in changed and state.edit_hint:
            self.set_hint("")
        if not state.tool:
            return
        if (
            AppState.source in changed
            or state.photo_index is None
            or state.is_external(state.photo_index)
            or state.segment_selection
            or (AppState.comparison_model in changed and state.comparison_model)
        ):
            self.stop_editing()
        elif AppState.photo_index in changed:
            with batch_updates(state):
                self._prepare_photo()


def _finish_once(annotation: Annotation) -> list[MaskEdit]:
    return [] if annotation.photo.edits.is_finished else operations.finish_photo(annotation)
