"""State shared by all displayed models: the dataset, the current photo and the selections."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, QPointF, Signal
from PySide6.QtGui import QImage, QPainterPath

from engine.analysis.active_learning import UncertainPoint
from engine.analysis.comparison import Comparison
from engine.analysis.dataset_predictions import PhotoQuery
from engine.analysis.learning_curve import LearningCurve
from engine.analysis.scatter import Scatter
from engine.analysis.search.starter import StarterWord
from engine.analysis.study import Study
from engine.datasets.ground_truth import GroundTruth
from engine.inference.annotation import Annotation
from engine.inference.refiner import Refiner
from engine.types.dataset import Dataset, Photo
from engine.types.mask import Mask
from engine.types.runtime import RuntimeOptions
from engine.visualization.colors import UNLABELED_COLOR, get_word_colors
from engine.visualization.messages import describe_unlabeled_reason
from engine.workspace.changes import DatasetChanges
from gui.rendering.instance_map import InstanceInfo, InstanceMap, PendingMask
from gui.rendering.overlays import LabelMapOverlay
from gui.rendering.viewport import Viewport
from gui.state.fields import Field, Observable, PendingChanges
from gui.state.model_state import ModelState
from gui.state.scatter_options import ScatterOptions
from gui.state.values import (
    ComparisonDetails,
    EditTool,
    Extension,
    NormalizedPoint,
    Notice,
    OverlayOptions,
    PhotoSubset,
    PromptStatus,
    SearchResults,
    SegmentId,
    SegmentSelection,
)
from gui.workers.manager import JobManager
from gui.workers.tasks import EvidenceSource


class AppState(Observable):
    failed = Signal(object)  # An exception to show in a message box.
    status_message = Signal(str)  # Temporary text for the status bar.

    notices = Field[tuple[Notice, ...]](())  # The last one is displayed.
    models = Field[tuple[ModelState, ...]](())  # `main_model`, then any comparison model.
    comparison_model = Field[ModelState | None](None)
    compared_names = Field(("", ""))
    comparison = Field[Comparison | None](None)
    comparison_details = Field[ComparisonDetails | None](None)
    compared_level = Field[int | None](None)  # None shows the two fused maps.

    source = Field("")
    dataset = Field[Dataset | None](None)  # With review decisions applied.
    ground_truth = Field[GroundTruth | None](None)
    word_counts = Field[Mapping[str, int]]({})  # Number of training photos per keyword.
    new_photo_indices = Field[frozenset[int]](frozenset())  # Absent when the dataset was last open.
    excluded_words = Field[frozenset[str]](frozenset())
    decision_count = Field(0)  # Review decisions since launch.
    dataset_changes = Field(DatasetChanges())  # Since the main model's space was trained.
    has_finished_photos = Field(False)  # Outside the test split.
    has_previous_model = Field(False)  # Whether edits have changed the main model since it was opened.
    learning_curve = Field[LearningCurve | str]("")  # Or else the reason that there is none.

    external_photos = Field[tuple[Photo, ...]](())  # Indexed after the dataset's photos.
    query = Field(PhotoQuery())
    photo_subset = Field[PhotoSubset | None](None)
    search_results = Field[SearchResults | None](None)
    starter_words = Field[Sequence[StarterWord]](())  # The most recent proposal.
    listed_indices = Field[Sequence[int]](())
    selected_indices = Field[Sequence[int]](())
    photo_index = Field[int | None](None)
    navigation_history = Field[tuple[tuple[int, SegmentSelection | None], ...]](())  # Stack for Back.

    image = Field[QImage | None](None)
    detail_image = Field[QImage | None](None)  # Higher resolution, loaded on zoom.
    ground_truth_overlay = Field[LabelMapOverlay | None](None)
    photo_error = Field("")  # Why the current photo is not shown.
    segment_selection = Field[SegmentSelection | None](None)  # A segment of the main model.
    evidence = Field[tuple[EvidenceSource, ...] | None](None)  # For the selection; None while loading.
    uncertain_point = Field[UncertainPoint | None](None)  # Selected by Check next.
    changed_photos = Field[Sequence[int] | None](None)  # Between the previous and the latest model.
    selected_word = Field[str | None](None)  # Chosen in the word table or for review.

    tool = Field[EditTool | None](None)  # None unless the mask editor is open.
    edit_word = Field[str | None](None)  # The word of the next mask.
    word_choices = Field[tuple[str, ...]](())  # The editor's words, in the order of their number keys.
    edit_hint = Field("")  # Replaces the tool's own hint.
    brush_size = Field(1)  # Diameter, in pixels of the photo.
    instance_map = Field[InstanceMap | None](None)  # None while loading.
    pending_masks = Field[tuple[PendingMask, ...]](())  # Drawn, but not yet in `instance_map`.
    preview_mask = Field[Mask | None](None)  # Shown, but not stored.
    selected_instance_ids = Field[tuple[str, ...]](())  # In the order of selection.
    hovered_instance_id = Field("")
    prompt_status = Field(PromptStatus())
    refiner = Field[Refiner | None](None)  # Set while drafts get SAM's outlines.
    missing_sam_megabytes = Field(0)  # The download that SAM needs; 0 if it is here, or not yet looked for.
    extension = Field[Extension | None](None)

    scatter_options = Field(ScatterOptions())
    scatter = Field[Scatter | None](None)  # The feature space plot; None while it is hidden or loading.
    scatter_error = Field("")  # Why the projection did not finish.
    selected_points = Field[np.ndarray](np.zeros(0, int))  # Point indices of `scatter`.

    overlay = Field(OverlayOptions())
    viewport = Field(Viewport())
    enlarged_view = Field[int | str | None](None)  # The key of the view that fills the canvas.
    hover_path = Field[QPainterPath | None](None)

    def __init__(self, options: RuntimeOptions, parent: QObject) -> None:
        super().__init__(PendingChanges(), parent)
        self.options = options
        self.jobs = JobManager(self.failed.emit, self)  # Jobs that belong to no model.
        self.main_model = ModelState(self, self.jobs.create_child())
        vars(self)["models"] = (self.main_model,)

    def watch_fields(self, callback: Callable[[], object], *fields: Field[Any]) -> None:
        """Call `callback` after each batch that changes any of `fields`, here or in `main_model`."""
        self.main_model.watch_fields(callback, *fields)

    def get_photo(self, index: int) -> Photo:
        dataset_photos = self.dataset.photos if self.dataset else ()
        return (
            dataset_photos[index]
            if index < len(dataset_photos)
            else self.external_photos[index - len(dataset_photos)]
        )

    def get_model_name(self, model: ModelState) -> str:
        return self.compared_names[model is not self.main_model]

    def is_external(self, index: int) -> bool:
        return not self.dataset or index >= len(self.dataset.photos)

    @property
    def photo(self) -> Photo | None:
        return None if self.photo_index is None else self.get_photo(self.photo_index)

    @property
    def search_match(self) -> SegmentId | None:
        """The segment of the current photo that matches the search."""
        results = self.search_results
        if (
            results
            and self.photo_index is not None
            and results.method.has_same_segmentation(self.main_model.displayed_method)
        ):
            return results.segment_ids.get(self.photo_index)
        return None

    @property
    def has_scorable_masks(self) -> bool:
        return bool(self.ground_truth) or self.has_finished_photos

    @property
    def uses_previous_model(self) -> bool:
        return bool(self.main_model.study and self.main_model.study.pinned_photos)

    @property
    def error_message(self) -> str:
        return self.photo_error or self.main_model.error_message

    def get_best_words(self, count: int) -> list[tuple[str, float]]:
        """Return the `count` best (word, score) pairs of the selected segment or point."""
        selection, annotation = self.segment_selection, self.main_model.annotation
        if selection and selection.point and selection.is_on_map and annotation:
            return annotation.rank_words_at(*selection.point, count)
        return (
            annotation.best_words(selection.level, selection.segment, count)
            if selection and annotation
            else []
        )

    @property
    def explained_word(self) -> str | None:
        if not (self.segment_selection and self.main_model.annotation):
            return None
        return self.segment_selection.word or next((word for word, _ in self.get_best_words(1)), None)

    @property
    def edit_annotation(self) -> Annotation | None:
        """The annotation that the mask editor shows."""
        return self.instance_map.annotation if self.instance_map else None

    @property
    def selected_instances(self) -> list[InstanceInfo]:
        """The selected instances that `instance_map` already has."""
        instance_map = self.instance_map
        return (
            list(filter(None, map(instance_map.find_instance, self.selected_instance_ids)))
            if instance_map
            else []
        )

    def apply_refinement(self, study: Study) -> Study:
        """Return `study` with the outlines that the window shows. Maps made of segments are not refined."""
        return study.with_refinement(bool(self.refiner) and study.space.rule.has_patch_logits)

    def get_edit_color(self, word: str | None) -> str:
        """Return the color of `word` on the current photo. A new word keeps it once it is painted."""
        model, photo = self.main_model, self.photo
        if not (word and photo) or word in model.colors:
            return model.colors.get(word or "", UNLABELED_COLOR)
        return get_word_colors(model.space.word_usage if model.space else None, (*photo.edits.words, word))[
            word
        ]

    @property
    def shows_fused(self) -> bool:
        return not self.tool and bool(
            self.overlay.fused
            or self.comparison_model
            or (self.segment_selection and self.segment_selection.is_on_map)
        )

    @property
    def selected_point(self) -> NormalizedPoint | None:
        """The point whose region a decision applies to. None for a heat map, which covers the photo."""
        if not self.segment_selection:
            return None
        overlay = self.main_model.level_overlays.get(self.segment_selection.level)
        if self.segment_selection.point or self.segment_selection.shows_heat_map or not overlay:
            return self.segment_selection.point
        return NormalizedPoint(*overlay.find_interior_point(self.segment_selection.segment))

    @property
    def label_at_point(self) -> str | None:
        """The label of the selected segment, or of the selected point of the fused map."""
        selection, model = self.segment_selection, self.main_model
        if selection and selection.point and selection.is_on_map:
            return model.fused_overlay.get_word_at(QPointF(*selection.point)) if model.fused_overlay else None
        if selection and model.annotation:
            return model.annotation.labels[
                model.annotation.regions.get_segment_index(selection.level, selection.segment)
            ].word
        return None

    @property
    def unlabeled_reason(self) -> str:
        selection, annotation = self.segment_selection, self.main_model.annotation
        if not (selection and annotation):
            return ""
        if selection.point and selection.is_on_map:
            return describe_unlabeled_reason(annotation.diagnose_point(*selection.point))
        return describe_unlabeled_reason(annotation.diagnose_segment(selection.level, selection.segment))

    @property
    def word_at_point(self) -> str | None:
        """The word to accept or reject at the point: the selection's, or else the label."""
        return (self.segment_selection and self.segment_selection.word) or self.label_at_point

    @property
    def target_indices(self) -> Sequence[int]:
        """The photos that a decision applies to: the selected photos, or else the current one."""
        return self.selected_indices or (() if self.photo_index is None else (self.photo_index,))

    @property
    def pending_words(self) -> list[str]:
        """The current photo's predicted words that are neither keywords nor rejected, best first."""
        photo, annotation = self.photo, self.main_model.annotation
        if not (photo and annotation):
            return []
        return [
            prediction.word
            for prediction in annotation.words
            if prediction.word not in (*photo.keywords, *photo.rejected)
        ]

    @property
    def word_in_review(self) -> str | None:
        """The word that Accept and Reject apply to: the selected one, else the best pending one."""
        if self.explained_word or not self.photo:
            return self.explained_word
        pending_words = self.pending_words
        if self.selected_word and len(self.selected_indices) > 1:
            return self.selected_word
        for word in (self.query.word, self.selected_word):
            if word in pending_words:
                return word
        is_keyword_selected = self.selected_word in self.photo.keywords and not (
            pending_words and self.selected_word in self.photo.accepted
        )
        return self.selected_word if is_keyword_selected else next(iter(pending_words), None)
