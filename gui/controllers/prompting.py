"""Point and box prompts: the object being refined, its candidates, and the preview under the pointer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from engine.editing.interactive import Interaction, drop_superseded, join_boxes, predict_with_segments
from engine.editing.mask_candidate import MaskCandidate
from engine.editing.operations import paint_mask
from engine.inference.annotation import Annotation
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.types.edits import MaskEdit, new_instance_id
from engine.types.mask import Box, Mask, SampleGrid
from engine.types.vocabulary import normalize_word
from engine.utils.arrays import to_pixel_index
from gui.controllers.edit_queue import EditRequest, Operation
from gui.controllers.editing import EditingController
from gui.controllers.encoding import Encoding, EncodingController
from gui.controllers.review import ReviewController
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.updates import batch_updates
from gui.state.values import NormalizedPoint, PromptStatus
from gui.workers.async_cache import AsyncCache
from gui.workers.lazy_result import LazyResult
from gui.workers.sam import RemoteMaskPredictor

_PREVIEW_SIZE = 768  # Longer edge of the encoded area, in pixels.


@dataclass(eq=False)
class _Step:
    """The state of an object after a click, a box or a change of candidate: one undo step."""

    photo: Photo
    interactions: tuple[Interaction, ...]
    crop: Box
    candidates: LazyResult[list[MaskCandidate]]
    candidate_index: int = 0
    stored_mask: Mask | None = None  # Set by the edit queue's thread.

    def __post_init__(self) -> None:
        # Refers to no step, so that a discarded step releases its embedding without a garbage collection.
        self._preview = LazyResult(partial(_create_preview, self.candidates, self.candidate_index))

    @property
    def preview(self) -> Mask | None:
        return self._preview.value

    def get_candidate(self) -> MaskCandidate:
        """Block until the prompt is answered."""
        return _select_candidate(self.candidates, self.candidate_index)

    def get_preview(self) -> Mask:
        """Block until the prompt is answered, and return the mask at a resolution that suits the screen."""
        return self._preview.get_value()

    def with_next_candidate(self, offset: int) -> "_Step":
        return _Step(self.photo, self.interactions, self.crop, self.candidates, self.candidate_index + offset)


@dataclass(eq=False)
class _PromptedObject:
    """A mask and its refinements. With no `word`, the mask is cut from the instance."""

    word: str | None
    instance_id: str
    prompt_id: str = field(default_factory=new_instance_id)
    steps: list[_Step] = field(default_factory=list)
    step_count: int = 0  # The steps after these have been undone.
    requests: list[Operation] = field(default_factory=list)  # Those still in the edit queue.


class PromptController:
    """Each prompt enters the edit queue at once, so it keeps its order among other edits, undo and Finish.

    Its operation blocks until the photo is encoded. Meanwhile another thread computes the preview.
    """

    def __init__(
        self,
        state: AppState,
        editing: EditingController,
        review: ReviewController,
        encodings: EncodingController,
    ) -> None:
        self._state, self._editing, self._review, self._encodings = state, editing, review, encodings
        self._object: _PromptedObject | None = None
        self._hover_interaction: Interaction | None = None
        self._hover_step: _Step | None = None  # The latest one requested.
        self._preview_cache = AsyncCache(2, state)
        self._preview_cache.loaded.connect(self._on_preview_loaded)
        editing.instance_started.connect(self._end_object)
        editing.queue.request_ended.connect(self._on_request_ended)
        encodings.changed.connect(self._update_preview)
        encodings.invalidated.connect(self._end_object)
        state.main_model.changed.connect(self._on_state_changed)

    @property
    def _step(self) -> _Step | None:
        prompted = self._object
        return prompted.steps[prompted.step_count - 1] if prompted and prompted.step_count else None

    def set_hover_point(self, point: NormalizedPoint | None) -> None:
        """Preview the mask that a click at `point` would start."""
        self._hover_interaction = point and Interaction(self._get_pixel_box(point, point))
        self._update_preview()

    def add_point(self, point: NormalizedPoint, is_positive: bool) -> None:
        """Refine the current mask. A negative point outside it cuts from the instance under `point`."""
        state, prompted, step = self._state, self._object, self._step
        click = Interaction(self._get_pixel_box(point, point))
        instance = state.instance_map and state.instance_map.get_instance_at(*point)
        is_outside = bool(step and step.preview and not _contains_point(step.preview, point))
        is_cutting = bool(step and prompted and not prompted.word)
        if is_positive:
            if step and not (is_cutting and is_outside):
                self._add_interaction(click._replace(is_positive=not is_cutting))
            else:
                self._start_object(click)
        elif step and not is_cutting and not (is_outside and instance and instance.word == state.edit_word):
            self._add_interaction(click._replace(is_positive=False))
        elif instance:
            self._object = _PromptedObject(None, instance.instance_id)
            self._add_interaction(click)
        else:
            state.status_message.emit("This point has no mask to cut from.")

    def add_box(self, start: NormalizedPoint, end: NormalizedPoint) -> None:
        box = Interaction(self._get_pixel_box(start, end), is_box=True)
        if self._step and self._object and self._object.word:
            self._add_interaction(box)
        else:
            self._start_object(box)

    def cycle_candidates(self, offset: int) -> None:
        """Choose another candidate of the last prompt or of the preview."""
        if self._step:
            self._submit_step(self._step.with_next_candidate(offset))
        elif self._hover_step:
            self._hover_step = self._hover_step.with_next_candidate(offset)
            self._update_preview()

    def _get_pixel_box(self, *corners: NormalizedPoint) -> Box:
        photo = self._state.photo
        assert photo
        rows, columns = zip(
            *(to_pixel_index(*corner, (photo.height, photo.width)) for corner in corners), strict=True
        )
        return min(columns), min(rows), max(columns) + 1, max(rows) + 1

    def _start_object(self, interaction: Interaction) -> None:
        if target := self._editing.capture_target():
            self._object = _PromptedObject(target.word, target.instance_id)
            self._add_interaction(interaction)
        else:
            self._editing.word_requested.emit(partial(self._start_object, interaction))

    def _end_object(self) -> None:
        self._object = self._hover_step = None
        self._update_preview()

    def _add_interaction(self, interaction: Interaction) -> None:
        photo, previous, hover_step = self._state.photo, self._step, self._hover_step
        assert photo and self._object
        if self._encodings.is_busy:
            self._encodings.update_view_crop()
        # An object keeps its crop while it can, so that zooming in to refine it does not clip it.
        crop = view_crop = self._encodings.get_view_crop(photo)
        if previous:
            is_inside = join_boxes(previous.crop, interaction.area) == previous.crop
            crop = previous.crop if is_inside else join_boxes(previous.crop, view_crop)
        crop = join_boxes(crop, interaction.area)
        if hover_step and self._object.word and not previous:
            if (hover_step.interactions, hover_step.crop) == ((interaction,), crop):
                self._submit_step(hover_step)
                return
            candidate_index = 0 if interaction.is_box else hover_step.candidate_index
        else:
            candidate_index = 0
        self._submit_step(self._create_step(photo, crop, interaction, previous, candidate_index))

    def _create_step(
        self, photo: Photo, crop: Box, interaction: Interaction, previous: _Step | None, candidate_index: int
    ) -> _Step:
        state, prompted = self._state, self._object
        interactions = (*(previous.interactions if previous else ()), interaction)
        # The draft ranks only the candidates of a first click, which is the ambiguous prompt.
        is_ranked = not (previous or interaction.is_box or (prompted and prompted.word is None))
        predict = partial(
            _predict_candidates,
            self._encodings.predictor,
            self._encodings.get_encoding(photo, crop),
            photo,
            interactions,
            previous,
            partial(
                _compute_word_probabilities, state.edit_annotation if is_ranked else None, state.edit_word
            ),
        )
        return _Step(photo, interactions, crop, LazyResult(predict), candidate_index)

    def _submit_step(self, step: _Step) -> None:
        prompted = self._object
        assert prompted
        prompted.steps[prompted.step_count :] = [step]
        prompted.step_count += 1
        prompted.requests.append(partial(_paint_step, prompted, step))
        self._hover_step = None
        self._update_preview()
        message = f"Painted “{prompted.word}”." if prompted.word else "Erased."
        self._editing.submit_operation(prompted.requests[-1], message)

    def _follow_history(self) -> None:
        """Return to the step whose mask is stored, after an undo, a redo or a failure."""
        prompted, photo = self._object, self._state.photo
        if not (prompted and photo) or prompted.requests:
            return
        mask = _find_stored_mask(photo, prompted.prompt_id)
        counts = [count for count, step in enumerate(prompted.steps, 1) if mask and step.stored_mask == mask]
        # Several steps may have one mask. Undo and redo move to the nearest.
        origin = prompted.step_count if self._review.can_redo else len(prompted.steps)
        prompted.step_count = min(counts, key=lambda count: abs(count - origin), default=0)

    def _update_hover_step(self, photo: Photo) -> None:
        interaction, step, crop = (
            self._hover_interaction,
            self._hover_step,
            self._encodings.get_view_crop(photo),
        )
        if (
            self._step
            or not interaction
            or join_boxes(crop, interaction.area) != crop
            or not self._encodings.get_encoding(photo, crop).value
        ):
            self._hover_step = None
        elif not step or (step.interactions, step.crop) != ((interaction,), crop):
            self._hover_step = self._create_step(
                photo, crop, interaction, None, step.candidate_index if step else 0
            )

    def _update_preview(self) -> None:
        """Request the current step's preview, and show the latest one until the map includes its mask."""
        state, photo = self._state, self._state.photo
        if not (photo and state.tool == "points") or state.extension:
            if not state.extension:
                self._editing.set_preview(None)
            self._preview_cache.request_items({})
            self._set_status(PromptStatus())
            return
        self._update_hover_step(photo)
        step = self._step or self._hover_step
        self._preview_cache.request_items({step: step.get_preview} if step and not step.preview else {})
        is_stored = self._step and self._object and not self._object.requests
        is_on_map = is_stored and state.edit_annotation and state.edit_annotation.photo.edits == photo.edits
        with batch_updates(state):
            if not step or is_on_map:
                self._editing.set_preview(None)
            elif step.preview:  # Until then the previous one stays, which avoids flicker.
                self._editing.set_preview(step.preview)
            self._set_status(self._describe_status(photo, step))

    def _describe_status(self, photo: Photo, step: _Step | None) -> PromptStatus:
        crop = step.crop if step else self._encodings.get_view_crop(photo)
        encoding, candidates = self._encodings.get_encoding(photo, crop), step and step.candidates.value
        count = len(candidates) if candidates else self._state.prompt_status.candidate_count if step else 0
        return PromptStatus(
            tuple(drop_superseded(self._step.interactions)) if self._step else (),
            is_cutting=bool(self._step and self._object and not self._object.word),
            is_encoding=not (candidates or encoding.value or self._encodings.has_failed(encoding)),
            candidate_number=step.candidate_index % count + 1 if step and count else 0,
            candidate_count=count,
        )

    def _set_status(self, status: PromptStatus) -> None:
        if status != self._state.prompt_status:
            with batch_updates(self._state):
                self._state.prompt_status = status

    def _on_preview_loaded(self, step: _Step) -> None:
        # The pointer may have moved on, but this preview is newer than the displayed one.
        if step.preview and self._hover_step and step.photo is self._state.photo:
            self._editing.set_preview(step.preview)
        self._update_preview()

    def _on_request_ended(self, request: EditRequest) -> None:
        if self._object and request.operation in self._object.requests:
            self._object.requests.remove(request.operation)
            self._follow_history()
            self._update_preview()

    def _on_state_changed(self, changed: ChangedFields) -> None:
        state, word = self._state, self._object and self._object.word
        if changed & {AppState.photo_index, AppState.source, AppState.tool, AppState.extension}:
            self._hover_interaction = None
            self._end_object()
        elif AppState.edit_word in changed and not (
            word and normalize_word(word) == normalize_word(state.edit_word or "")
        ):
            self._end_object()
        elif changed & {AppState.dataset, AppState.instance_map}:
            self._follow_history()
            self._update_preview()


def _select_candidate(candidates: LazyResult[list[MaskCandidate]], index: int) -> MaskCandidate:
    return candidates.get_value()[index % len(candidates.get_value())]


def _create_preview(candidates: LazyResult[list[MaskCandidate]], index: int) -> Mask:
    return _select_candidate(candidates, index).to_mask(_PREVIEW_SIZE)


def _contains_point(mask: Mask, point: NormalizedPoint) -> bool:
    return bool(mask.sample_window(SampleGrid(np.array([point.x]), np.array([point.y])))[1].any())


def _find_stored_mask(photo: Photo, prompt_id: str) -> Mask | None:
    return next((edit.mask for edit in photo.edits.edits if edit.prompt_id == prompt_id), None)


def _predict_candidates(
    predictor: RemoteMaskPredictor,
    encoding: Encoding,
    photo: Photo,
    interactions: tuple[Interaction, ...],
    previous_step: _Step | None,
    get_probabilities: Callable[[], np.ndarray | None],
) -> list[MaskCandidate]:
    previous, features = previous_step.get_candidate() if previous_step else None, encoding.get_value()
    if isinstance(features, Regions):
        return predict_with_segments(features, (photo.width, photo.height), interactions[-1], previous)
    return predictor.predict_candidates(features, interactions, previous, get_probabilities())


def _compute_word_probabilities(annotation: Annotation | None, word: str | None) -> np.ndarray | None:
    if annotation and word and annotation.probability_map and word in annotation.vocabulary:
        return annotation.compute_heat_map(word).clip(0, 1)
    return None


def _paint_step(prompted: _PromptedObject, step: _Step, annotation: Annotation) -> list[MaskEdit]:
    """Compute the edits of `step` at full resolution; none if its mask is the one already stored."""
    step.get_preview()  # First, so that the full resolution never delays it.
    edits = paint_mask(
        annotation, step.get_candidate().to_mask(), prompted.word, prompted.instance_id, prompted.prompt_id
    )
    step.stored_mask = edits[-1].mask if edits else None
    return [] if step.stored_mask == _find_stored_mask(annotation.photo, prompted.prompt_id) else edits
