"""What masks change in other photos, reverting to the previous model, and which photo to check next."""

from functools import partial

from PySide6.QtCore import QTimer

from engine.analysis.active_learning import UncertainPoint
from engine.analysis.study import Study
from gui.controllers.browser import BrowserController
from gui.controllers.evidence import EvidenceController
from gui.controllers.mask_scoring import get_corrections
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import NormalizedPoint
from gui.theme.text import format_count
from gui.workers import tasks
from gui.workers.workload import is_large_study

_DEBOUNCE_MILLISECONDS = 250  # Lets the current photo's map update first.
_EDITING_DEBOUNCE_MILLISECONDS = 1000  # Lets the next stroke follow without competition for the CPU.
_RESAMPLING_INTERVAL = 5  # In visited photos. Each mask changes the ranking.


class ActiveLearningController:
    def __init__(
        self,
        state: AppState,
        browser: BrowserController,
        evidence: EvidenceController,
    ) -> None:
        self._state, self._model = state, state.main_model
        self._browser, self._evidence = browser, evidence
        self._previous_study: Study | None = None
        self._corrections: list[object] = []
        self._baseline_study: Study | None = None  # The study before the corrections to this photo:
        self._corrected_photo_index: int | None = None
        self._uncertain_points: list[UncertainPoint] = []
        self._visited_indices: set[int] = set()
        self._debounce_timer = QTimer(state, singleShot=True)
        self._debounce_timer.timeout.connect(self._propagate_corrections)
        state.watch_fields(self._visited_indices.clear, AppState.source)
        state.watch_fields(self._on_study_changed, ModelState.study)
        state.watch_fields(self._select_uncertain_point, ModelState.prediction, AppState.uncertain_point)

    def show_changed_photos(self) -> None:
        if changed_indices := self._state.changed_photos:
            self._browser.list_subset(
                f"{format_count(len(changed_indices), 'photo')} changed", changed_indices
            )

    def toggle_previous_model(self) -> None:
        """Switch between the latest model and the one from before the edits to the last edited photo."""
        state, study, baseline = self._state, self._model.study, self._baseline_study
        if not (study and baseline):
            return
        with batch_updates(state):
            self._model.study = study.with_pinned_photos(
                None if study.pinned_photos else baseline.dataset.photos
            )
        state.status_message.emit(
            "Using the previous model. Your masks are kept, but new ones teach nothing until you switch back."
            if state.uses_previous_model
            else "Using the latest model."
        )

    def check_next(self) -> None:
        """Go to the photo whose mask would teach most, and select its most uncertain point."""
        if self._model.prediction and not self._model.prediction.probability_map:
            self._state.status_message.emit(
                "Masks teach other photos only with the learned rule and a network."
            )
        elif self._uncertain_points:
            self._visit_point(self._uncertain_points.pop(0))
        else:
            self._find_uncertain_points(visit_first=True)

    def _find_uncertain_points(self, *, visit_first: bool) -> None:
        state, photo_index = self._state, self._state.photo_index

        def on_finished(uncertain_points: list[UncertainPoint]) -> None:
            self._uncertain_points = [
                uncertain_point
                for uncertain_point in uncertain_points
                if uncertain_point.photo not in self._visited_indices
            ]
            if visit_first and not self._uncertain_points:
                state.status_message.emit("No photos are left to check.")
            elif visit_first and state.photo_index == photo_index and self._corrections is corrections:
                self._visit_point(self._uncertain_points.pop(0))

        if study := self._model.study:
            corrections = self._corrections
            task = partial(tasks.find_uncertain_points, study, frozenset(self._visited_indices))
            self._model.jobs.start_job("uncertain_points", "Choosing photos to check", task, on_finished)

    def _visit_point(self, uncertain_point: UncertainPoint) -> None:
        self._visited_indices.add(uncertain_point.photo)
        self._browser.visit_photo(uncertain_point.photo)
        with batch_updates(self._state):
            self._state.segment_selection = None
            self._state.uncertain_point = uncertain_point
        if len(self._visited_indices) % _RESAMPLING_INTERVAL == 0:
            self._find_uncertain_points(visit_first=False)

    def _select_uncertain_point(self) -> None:
        state = self._state
        if state.uncertain_point and self._model.prediction and not state.segment_selection:
            self._evidence.select_point(NormalizedPoint(state.uncertain_point.x, state.uncertain_point.y))

    def _on_study_changed(self) -> None:
        state, study, previous_study = self._state, self._model.study, self._previous_study
        corrections, self._previous_study = get_corrections(state), study
        if not (study and previous_study and study.space.rule is previous_study.space.rule):
            self._baseline_study, self._uncertain_points, self._corrections = None, [], corrections
            self._set_changed_photos(None)
        elif corrections != self._corrections and not study.pinned_photos:
            is_new_photo = not self._baseline_study or self._corrected_photo_index != state.photo_index
            if is_new_photo and not previous_study.pinned_photos:
                self._baseline_study = previous_study
            self._corrections, self._corrected_photo_index = corrections, state.photo_index
            self._model.jobs.discard_jobs("changed_photos")
            self._set_changed_photos(None)
            self._start_debounce()
        with batch_updates(state):
            state.has_previous_model = bool(
                study and self._baseline_study and study.space.rule.has_patch_logits
            )

    def _start_debounce(self) -> None:
        self._debounce_timer.start(
            _EDITING_DEBOUNCE_MILLISECONDS if self._state.tool else _DEBOUNCE_MILLISECONDS
        )

    def _propagate_corrections(self) -> None:
        model = self._model
        if not (model.study and self._baseline_study):
            return
        if self._state.pending_masks:
            self._start_debounce()
        elif not model.prediction or model.prediction.probability_map:
            latest_study = model.study.with_pinned_photos(None) if model.study.pinned_photos else model.study
            task = partial(tasks.find_changed_photos, self._baseline_study, latest_study, model.threshold)
            title = "Learning from masks"
            model.jobs.start_job(
                "changed_photos",
                title,
                task,
                self._set_changed_photos,
                use_process=partial(is_large_study, model.study),
            )

    def _set_changed_photos(self, changed_indices: list[int] | None) -> None:
        with batch_updates(self._state):
            self._state.changed_photos = changed_indices
        if changed_indices:
            self._state.status_message.emit(f"{format_count(len(changed_indices), 'other photo')} changed.")
