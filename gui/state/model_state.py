"""State of one displayed space. A comparison has two instances."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal

from engine.analysis.dataset_predictions import DatasetPredictions
from engine.analysis.region_sweep import RegionSweep
from engine.analysis.study import Study
from engine.inference.annotation import Annotation
from engine.inference.photo_prediction import PhotoPrediction
from engine.inference.space import Space
from engine.models.method import Method
from engine.models.threshold_curves import METRIC_NAMES, ThresholdCurves
from engine.visualization.colors import UNLABELED_COLOR, get_word_colors
from engine.visualization.messages import find_unsupported_metrics
from gui.rendering.overlays import ErrorOverlay, FusedOverlay, LabelMapOverlay
from gui.state.fields import Field, Observable
from gui.workers.manager import JobManager

_NO_VALIDATION_PHOTOS_MESSAGE = "Needs validation photos: review ten or more, and train again."
_find_unsupported_metrics_cached = lru_cache(maxsize=2)(find_unsupported_metrics)  # For slider steps.


class ModelState(Observable):
    changed = Signal(object)  # The fields of this model and of `AppState` that a batch changed.

    method = Field(Method())  # Differs from the space's while another is being trained.
    space = Field[Space | None](None)
    path = Field[Path | None](None)  # The space's file, if it has one.
    study = Field[Study | None](None)
    colors = Field[Mapping[str, str]]({})
    # The method whose unlabeled segments are shown when there is no training data.
    segmentation_method = Field[Method | None](None)
    trained_decision_count = Field(0)  # `AppState.decision_count` when training started.

    threshold = Field(0.0)
    debounced_threshold = Field(0.0)  # For updates that are too slow to run at every slider step.
    split = Field("validation")
    curves = Field[Mapping[str, ThresholdCurves]]({})
    dataset_predictions = Field[DatasetPredictions | None](None)  # Of the photos analyzed so far.
    has_all_predictions = Field(False)  # Whether `dataset_predictions` covers every photo.
    region_sweeps = Field[Mapping[str, RegionSweep | None]]({})  # By split, as each is scored.

    # This space's results for the current photo.
    prediction = Field[PhotoPrediction | None](None)
    level_overlays = Field[Mapping[int, LabelMapOverlay]]({})  # By level.
    annotation = Field[Annotation | None](None)
    fused_overlay = Field[FusedOverlay | None](None)  # Computed asynchronously from `annotation`.
    error_overlay = Field[ErrorOverlay | None](None)
    error_message = Field("")  # Why the photo has no labels.

    def __init__(self, state: Observable, jobs: JobManager) -> None:
        super().__init__(state.pending, state)
        self.jobs = jobs

    def watch_fields(self, callback: Callable[[], object], *fields: Field[Any]) -> None:
        """Call `callback` after each batch that changes any of `fields`, in this model or in `AppState`."""
        self.changed.connect(lambda changed: changed.isdisjoint(fields) or callback())

    def clear_photo(self) -> None:
        self.reset_fields(
            ModelState.prediction,
            ModelState.level_overlays,
            ModelState.annotation,
            ModelState.fused_overlay,
            ModelState.error_overlay,
            ModelState.error_message,
        )

    def get_word_color(self, word: str) -> str:
        """Return the color of `word`; for a word known only from edits, use the annotation."""
        if word in self.colors or not (annotation := self.annotation):
            return self.colors.get(word, UNLABELED_COLOR)
        return get_word_colors(annotation.word_usage, annotation.vocabulary).get(word, UNLABELED_COLOR)

    @property
    def displayed_method(self) -> Method:
        """The method that produced the displayed segments."""
        return self.space.method if self.space else self.segmentation_method or self.method

    @property
    def unsupported_metrics(self) -> Mapping[str, str]:
        """The reason, by metric name, for each metric that the current split cannot support."""
        if self.sweep and not self.sweep.photo_count:
            return dict.fromkeys(METRIC_NAMES, _NO_VALIDATION_PHOTOS_MESSAGE)
        return _find_unsupported_metrics_cached(self.sweep) if self.sweep else {}

    @property
    def average_precisions(self) -> Mapping[str, float]:
        """The AP of each word for which the rule and the current split support it."""
        is_supported = self.displayed_method.is_calibrated and "precision" not in self.unsupported_metrics
        return self.sweep.average_precisions if self.sweep and is_supported else {}

    @property
    def region_sweep(self) -> RegionSweep | None:
        return self.region_sweeps.get(self.split)

    @property
    def zero_shot_words(self) -> tuple[str, ...]:
        """The words that are scored from text embeddings and have not been validated on photos."""
        notes = self.space.notes if self.space else ()
        return next((note.words for note in notes if note.kind == "estimates"), ())

    @property
    def sweep(self) -> ThresholdCurves | None:
        """The threshold curves of the approach that is used for annotation."""
        return next(iter(self.curves.values()), None)
