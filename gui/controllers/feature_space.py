"""The scatter plot of the feature space: its projection, colors and selection."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QTimer

from engine.analysis.embeddings import PointLabels, label_points
from engine.analysis.projection import Projection, generate_projections
from engine.analysis.scatter import Scatter, build_scatter
from engine.analysis.study import Study
from engine.editing.segment_decisions import record_segment_decisions
from engine.types.dataset import Photo
from engine.utils.errors import Cancelled
from gui.controllers.browser import BrowserController
from gui.controllers.review import ReviewController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import SegmentSelection
from gui.theme.text import format_count

PROJECTION_JOB_KIND = "projection"
_LABEL_JOB_KIND, _COLOR_JOB_KIND = "point_labels", "point_colors"
_SUBSET_TITLE = "Lasso selection"
_MAX_THREAD_PHOTO_COUNT = 8


class FeatureSpaceController:
    def __init__(self, state: AppState, browser: BrowserController, review: ReviewController) -> None:
        self._state, self._model, self._browser, self._review = state, state.main_model, browser, review
        self._projection: Projection | None = None
        self._points_key: object = None  # What the point ids depend on.
        self._layout_key: object = None  # What the positions depend on.
        self._job_photos: Sequence[Photo] = ()  # The review state when the projection job started.
        self._labeled_photos: Sequence[Photo] = ()  # The review state of `_projection.labels`.
        self._update_timer = QTimer(state, singleShot=True, interval=0)
        self._update_timer.timeout.connect(self._update_projection)
        state.watch_fields(
            self._on_inputs_changed,
            AppState.scatter_options,
            ModelState.study,
            ModelState.colors,
            ModelState.debounced_threshold,
        )

    @property
    def study(self) -> Study | None:
        """The main model's study, at the threshold that the plot shows."""
        study = self._model.study
        return study and study.with_space(study.space.with_threshold(self._model.debounced_threshold))

    def set_options(self, **changes: Any) -> None:
        options = replace(self._state.scatter_options, **changes)
        if (options.unit, options.color_by) == ("photos", "level"):
            options = replace(options, color_by="word")
        if options != self._state.scatter_options:
            with batch_updates(self._state):
                self._state.scatter_options = options

    def open_point(self, point_index: int) -> None:
        if scatter := self._state.scatter:
            segment = scatter.get_segment(point_index)
            photo_index = int(scatter.projection.photo_indices[point_index])
            self._browser.visit_photo(photo_index, SegmentSelection(*segment) if segment else None)

    def select_points(self, point_indices: np.ndarray) -> None:
        """Select points, and list and select their photos in the browser. With none, list all photos."""
        state, scatter = self._state, self._state.scatter
        if not scatter:
            return
        with batch_updates(state):
            state.selected_points = point_indices
        if len(point_indices):
            photo_indices = np.unique(scatter.projection.photo_indices[point_indices]).tolist()
            self._browser.list_subset(_SUBSET_TITLE, photo_indices)
            self._browser.select_photos(photo_indices)
        elif state.photo_subset and state.photo_subset.title == _SUBSET_TITLE:
            self._browser.list_all()
            self._browser.select_photos(() if state.photo_index is None else (state.photo_index,))

    def decide_points(
        self, scatter: Scatter, point_indices: Sequence[int], word: str, is_accepted: bool
    ) -> bool:
        """Give `word` to points of `scatter` or reject it, as one undo step. Return False if not started."""
        study, photo_indices = self._model.study, scatter.projection.photo_indices[point_indices].tolist()
        if not (study and photo_indices and self._review.check_idle()):
            return False
        if not scatter.segments:
            if is_accepted:
                return self._review.record_word_decisions(word, accepted=photo_indices)
            return self._review.record_word_decisions(word, rejected=photo_indices)
        segments_by_photo = {
            index: scatter.list_segments(points)
            for index, points in scatter.group_by_photo(point_indices).items()
        }
        verb = "Assigned" if is_accepted else "Rejected"
        self._review.apply_in_background(
            f"Reviewing {format_count(len(point_indices), 'segment')}",
            partial(record_segment_decisions, study.extractor, segments_by_photo, word, is_accepted),
            lambda photo_count: self._state.status_message.emit(
                f"{verb} “{word}” for the selected segments of {format_count(photo_count, 'photo')}."
            ),
        )
        return True

    def _on_inputs_changed(self) -> None:
        """Drop outdated points at once, since their indices may now refer to other photos."""
        state, study, options = self._state, self._model.study, self._state.scatter_options
        points_key = None
        if study and options.is_visible:
            photo_keys = [(photo.path, photo.digest) for photo in study.dataset.photos]
            points_key = options.unit, study.space.method, photo_keys
        if points_key != self._points_key:
            self._points_key, self._layout_key, self._projection = points_key, None, None
            self._model.jobs.discard_jobs(PROJECTION_JOB_KIND, _LABEL_JOB_KIND, _COLOR_JOB_KIND)
            with batch_updates(state):
                state.reset_fields(AppState.scatter, AppState.selected_points, AppState.scatter_error)
        if points_key:
            self._update_timer.start()

    def _update_projection(self) -> None:
        if not (self._points_key and (study := self.study)):
            return
        space = study.space
        layout_key = space.training_key, space.vocabulary, space.rule.is_calibrated or space.threshold
        if layout_key == self._layout_key:
            self._update_labels()
            return
        self._layout_key, self._projection, self._job_photos = layout_key, None, study.dataset.photos
        self._model.jobs.discard_jobs(_LABEL_JOB_KIND, _COLOR_JOB_KIND)
        self._model.jobs.start_job(
            PROJECTION_JOB_KIND,
            "Projecting the feature space",
            partial(generate_projections, study, self._state.scatter_options.unit),
            lambda _: None,
            self._on_failed,
            on_yielded=self._on_projected,
        )

    def _on_projected(self, projection: Projection) -> None:
        self._projection, self._labeled_photos = projection, self._job_photos
        self._update_labels()

    def _on_failed(self, error: Exception) -> None:
        with batch_updates(self._state):
            self._state.scatter_error = "Stopped. Open the plot again to continue."
        if not isinstance(error, Cancelled):
            self._state.failed.emit(error)

    def _update_labels(self) -> None:
        """Label again the photos that were reviewed since their points were labeled, and then color."""
        projection, study = self._projection, self.study
        self._model.jobs.discard_jobs(_LABEL_JOB_KIND, _COLOR_JOB_KIND)
        if projection is None or not study:
            return
        pairs = enumerate(zip(self._labeled_photos, study.dataset.photos, strict=True))
        if not (changed_indices := [index for index, (old, new) in pairs if old is not new and old != new]):
            self._update_colors(projection, study)
            return

        def on_labeled(labels: PointLabels) -> None:
            self._projection, self._labeled_photos = replace(projection, labels=labels), study.dataset.photos
            self._update_colors(self._projection, study)

        self._model.jobs.start_job(
            _LABEL_JOB_KIND,
            "Labelling the reviewed photos",
            partial(label_points, study, projection.unit, changed_indices, projection.labels),
            on_labeled,
            self._on_failed,
            use_process=len(changed_indices) > _MAX_THREAD_PHOTO_COUNT,
        )

    def _update_colors(self, projection: Projection, study: Study) -> None:
        options = self._state.scatter_options
        word = options.word if options.word in projection.labels.vocabulary else None
        self._model.jobs.start_job(
            _COLOR_JOB_KIND,
            "Colouring the points",
            partial(build_scatter, projection, study, options.color_by, word),
            self._set_scatter,
            self._on_failed,
            use_process=False,
        )

    def _set_scatter(self, scatter: Scatter) -> None:
        """Show `scatter`. The selected points stay selected, wherever they have moved."""
        state = self._state
        with batch_updates(state):
            if state.scatter and len(state.selected_points):
                selected_ids = state.scatter.projection.point_ids[state.selected_points]
                state.selected_points = np.flatnonzero(np.isin(scatter.projection.point_ids, selected_ids))
            state.scatter, state.scatter_error = scatter, ""
