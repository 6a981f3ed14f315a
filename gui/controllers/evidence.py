"""Selection of segments, points and words, and retrieval of their evidence."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QPointF

from engine.inference.annotation import find_segment_at
from engine.regions.regions import list_segments
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import NormalizedPoint, SegmentSelection
from gui.theme.text import format_count
from gui.workers import tasks
from gui.workers.async_cache import AsyncCache


class EvidenceController:
    def __init__(self, state: AppState) -> None:
        self._state, self._model = state, state.main_model
        self._evidence_target: object = None  # What `AppState.evidence` was computed for.
        self._evidence_cache = AsyncCache(32, state)
        self._evidence_cache.loaded.connect(lambda _: self._update_evidence())
        state.main_model.changed.connect(self._on_state_changed)

    def select_segment(self, selection: SegmentSelection | None) -> None:
        with batch_updates(self._state):
            self._state.segment_selection = selection

    def select_point(self, point: NormalizedPoint) -> None:
        """Select `point` in the fused map, or in the heat map if that is displayed."""
        state, annotation, fused_overlay = self._state, self._model.annotation, self._model.fused_overlay
        if annotation:
            shows_heat_map = bool(state.segment_selection and state.segment_selection.shows_heat_map)
            word = (
                state.explained_word
                if shows_heat_map
                else fused_overlay.get_word_at(QPointF(*point))
                if fused_overlay
                else None
            )
            self.select_segment(
                SegmentSelection(
                    *find_segment_at(annotation, *point, word),
                    word if shows_heat_map else None,
                    shows_heat_map,
                    point,
                    is_on_map=True,
                )
            )

    def choose_word(self, word: str | None) -> None:
        with batch_updates(self._state):
            self._state.selected_word = word

    def select_ranked_word(self, rank: int) -> None:
        """Toggle the segment and heat map of the photo's predicted word at `rank` (0 is the best)."""
        annotation = self._model.annotation
        if annotation and rank < len(annotation.words):
            predicted_word = annotation.words[rank]
            selection = SegmentSelection(
                predicted_word.level, predicted_word.segment, predicted_word.word, shows_heat_map=True
            )
            self.select_segment(None if selection == self._state.segment_selection else selection)

    def select_keyword(self, word: str) -> None:
        """Toggle the best segment and the heat map of `word`, whether or not it is predicted.

        A word outside the vocabulary is only selected, so that it can still be reviewed.
        """
        state, annotation = self._state, self._model.annotation
        if annotation and word in annotation.vocabulary:
            segment_index = annotation.scores[:, annotation.vocabulary.index(word)].argmax()
            selection = SegmentSelection(
                *list_segments(annotation.regions.levels)[segment_index], word, shows_heat_map=True
            )
            self.select_segment(None if selection == state.segment_selection else selection)
        else:
            with batch_updates(state):
                state.segment_selection, state.selected_word = None, word

    def select_next_segment(self, offset: int) -> None:
        if annotation := self._model.annotation:
            regions, selection = annotation.regions, self._state.segment_selection
            segments = list_segments(regions.levels)
            segment_index = (
                regions.get_segment_index(selection.level, selection.segment) + offset
                if selection
                else min(offset, 0)
            )
            level, segment = segments[segment_index % len(segments)]
            self.select_segment(
                SegmentSelection(
                    level,
                    segment,
                    point=NormalizedPoint(*self._model.level_overlays[level].find_interior_point(segment)),
                )
            )

    def find_training_photos(self, directory: Path) -> None:
        def on_finished(count: int) -> None:
            self._state.status_message.emit(
                f"Found {format_count(count, 'training photo')} in {directory.name}."
            )
            self._evidence_cache.clear_items()
            self._update_evidence()

        if study := self._model.study:
            # Run in a thread, because the paths are stored in this `Study` instance.
            task = partial(study.find_training_photos, directory)
            self._model.jobs.start_job(
                "locate", "Looking for training photos", task, on_finished, use_process=False
            )

    def _on_state_changed(self, changed: ChangedFields) -> None:
        if ModelState.study in changed:
            self._evidence_cache.clear_items()
        if changed & {AppState.segment_selection, ModelState.prediction, ModelState.debounced_threshold}:
            self._update_evidence()
        elif ModelState.threshold in changed and self._evidence_target != self._get_evidence_target():
            self._set_evidence(None)

    def _get_evidence_target(self) -> object:
        return self._model.prediction, self._state.segment_selection, self._state.explained_word

    def _update_evidence(self) -> None:
        state, model = self._state, self._model
        selection, word = state.segment_selection, state.explained_word
        if not (selection and word and model.prediction and model.study):
            self._evidence_target = None
            self._set_evidence(() if selection and model.prediction else None)
            return
        prediction = model.prediction
        location = (
            selection.point
            if selection.point and selection.is_on_map
            else (selection.level, selection.segment)
        )
        find_evidence = partial(
            prediction.find_evidence_at if selection.is_on_map else prediction.evidence, *location
        )
        key = (prediction, selection.is_on_map, location, word, model.threshold)
        self._evidence_cache.request_items(
            {
                key: partial(
                    tasks.find_evidence_sources, model.study, partial(find_evidence, word, model.threshold)
                )
            }
        )
        sources = self._evidence_cache.get_item(key)
        if isinstance(sources, Exception):
            state.failed.emit(sources)
            sources = ()
        # If only the threshold changed, keep the previous evidence until the new result is ready.
        if sources is not None or self._evidence_target != self._get_evidence_target():
            self._set_evidence(sources)
        self._evidence_target = self._get_evidence_target()

    def _set_evidence(self, sources: tuple[tasks.EvidenceSource, ...] | None) -> None:
        with batch_updates(self._state):
            self._state.evidence = sources
