"""Layers, which describe what a photo view draws, and the sources that build them from the state."""

from dataclasses import dataclass, field, replace

import numpy as np
from PySide6.QtCore import QPointF

from engine.metrics.segmentation import CORRECT, INCORRECT
from engine.visualization.colors import ERROR_COLOR
from gui.controllers.session import Session
from gui.rendering.overlays import LabelMapOverlay
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.values import NormalizedPoint, SegmentSelection
from gui.widgets.glossary import describe_terms


@dataclass(frozen=True)
class Layer:
    """What one view draws over the photo. A view repaints only when its layer compares unequal."""

    title: str
    subtitle: str = ""
    overlay: LabelMapOverlay | None = None
    words: dict[int, tuple[str, str]] = field(default_factory=dict)  # (word, color) by label map value.
    selected_value: int | None = None
    heat_map: bytes = b""  # A row-major uint8 heat map, `heat_map_width` pixels wide.
    heat_map_width: int = 0
    is_filled: bool = True  # False draws only outlines, for segments that no space has labeled yet.


class LayerSource:
    """The base class of the layer sources. By itself it shows the photo with no overlay."""

    explanation = ""

    def __init__(self, state: AppState, model: ModelState | None = None) -> None:
        self.state, self.model = state, model or state.main_model

    def build_layer(self) -> Layer:
        return Layer("Photo")

    def select_point(self, session: Session, point: NormalizedPoint) -> None:
        """Handle a click at `point`."""
        session.evidence.select_point(point)

    def set_display_size(self, session: Session, longer_side_pixels: float) -> None:
        """Receive the length of the photo's longer side on screen, in device pixels."""

    def describe_value(self, value: int) -> str:
        """Return the tooltip for `value` of the layer's label map; "" falls back to `explanation`."""
        return ""

    def _get_word_and_color(self, word: str) -> tuple[str, str]:
        """Return `word` and its color. The main model's color wins, so that compared views match."""
        return word, self.state.main_model.colors.get(word) or self.model.get_word_color(word)


class LevelLayerSource(LayerSource):
    """The segments of one level, each with its best word."""

    def __init__(self, state: AppState, level: int, model: ModelState | None = None) -> None:
        super().__init__(state, model)
        self.level = level
        self.explanation = (
            f"K = {level}: the photo divided into {level} segments, each with its best word. "
            "Hatched segments have no word at this threshold. Click a segment to see why."
        )

    def build_layer(self) -> Layer:
        state, title = self.state, f"K = {self.level}"
        selected_segment = (
            state.segment_selection.segment
            if state.segment_selection and self._is_selection_in_layer(state.segment_selection)
            else None
        )
        match = None if state.segment_selection or self.model is not state.main_model else state.search_match
        if match and match[0] == self.level:
            title, selected_segment = f"{title}: best match", match[1]
        if self.model.segmentation_method:
            return Layer(
                title,
                "",
                self.model.level_overlays.get(self.level),
                selected_value=selected_segment,
                is_filled=False,
            )
        if not (self.model.annotation and self.level in self.model.level_overlays):
            return Layer(title)
        words = {
            label.segment: self._get_word_and_color(label.word)
            for label in self.model.annotation.labels
            if label.level == self.level and label.word is not None
        }
        subtitle = f"{len(words)} of {self.level} labelled"
        return Layer(title, subtitle, self.model.level_overlays[self.level], words, selected_segment)

    def select_point(self, session: Session, point: NormalizedPoint) -> None:
        if self.model is not self.state.main_model:
            super().select_point(session, point)
        elif overlay := self.model.level_overlays.get(self.level):
            session.evidence.select_segment(
                SegmentSelection(self.level, overlay.get_value_at(QPointF(*point)), point=point)
            )

    def _is_selection_in_layer(self, selection: SegmentSelection) -> bool:
        return (
            not selection.is_on_map and selection.level == self.level and self.model is self.state.main_model
        )

    def describe_value(self, value: int) -> str:
        best_words = self.model.annotation.best_words(self.level, value, 3) if self.model.annotation else []
        return "\n".join(f"{word}  {score:.2f}" for word, score in best_words)


class FusedLayerSource(LayerSource):
    """The fused label map of all levels, or the heat map of the explained word."""

    explanation = (
        f"{describe_terms('Fused')} Click a point to see why it got its word, and right-click to correct it."
    )

    def build_layer(self) -> Layer:
        state, annotation, overlay = self.state, self.model.annotation, self.model.fused_overlay
        word = (
            state.explained_word
            if state.segment_selection and state.segment_selection.shows_heat_map
            else None
        )
        if annotation and word and word in annotation.vocabulary:
            heat_map = annotation.compute_heat_map(word).clip(0)
            max_score = float(heat_map.max())
            intensities = (heat_map * (255 / max_score if max_score else 0)).astype(np.uint8)
            return Layer(
                f"Heat map: {word}",
                f"{max_score:.2f}",
                heat_map=intensities.tobytes(),
                heat_map_width=heat_map.shape[1],
            )
        if not (overlay and state.photo):
            return Layer("Fused")
        words = {value: self._get_word_and_color(word) for value, word in overlay.words.items()}
        edits = state.photo.edits
        subtitle = "finished" if edits.is_finished else "edited" if edits else "prediction"
        return Layer("Fused", subtitle, overlay, words)

    def set_display_size(self, session: Session, longer_side_pixels: float) -> None:
        if self.model in self.state.models:
            session.get_controllers(self.model).prediction.request_map(longer_side_pixels)


class GroundTruthLayerSource(LayerSource):
    explanation = (
        "The dataset's own mask for this photo. Hatched areas are void. It is never used for training."
    )

    def build_layer(self) -> Layer:
        ground_truth, overlay = self.state.ground_truth, self.state.ground_truth_overlay
        if not (ground_truth and overlay):
            return Layer("Ground truth")
        words = {
            value: self._get_word_and_color(ground_truth.classes[value])
            for value in overlay.paths
            if value >= 0
        }
        return Layer("Ground truth", "", overlay, words)


_ERROR_MAP_LABELS = {CORRECT: ("correct", "#ffffff"), INCORRECT: ("incorrect", ERROR_COLOR)}


class ErrorLayerSource(LayerSource):
    """The per-pixel agreement between the fused map and the ground truth."""

    explanation = (
        "Error map: where the fused map disagrees with the ground truth. The percentage is the pixel "
        "accuracy. Hatched pixels are void, and are not scored."
    )

    def build_layer(self) -> Layer:
        overlay = self.model.error_overlay
        title = (
            f"Errors: {self.state.get_model_name(self.model)}" if self.state.comparison_model else "Errors"
        )
        if not overlay:
            return Layer(title, "" if self.state.ground_truth_overlay else "no mask")
        words = {value: _ERROR_MAP_LABELS[value] for value in overlay.paths if value in _ERROR_MAP_LABELS}
        return Layer(title, f"{overlay.pixel_accuracy:.0%} correct", overlay, words)


class _ComparedFusedSource(FusedLayerSource):
    def build_layer(self) -> Layer:
        layer = super().build_layer()
        return (
            layer
            if layer.heat_map
            else replace(layer, title=self.state.get_model_name(self.model), subtitle="fused")
        )


class _ComparedLevelSource(LevelLayerSource):
    def build_layer(self) -> Layer:
        return replace(
            super().build_layer(), title=self.state.get_model_name(self.model), subtitle=f"K = {self.level}"
        )


def create_comparison_sources(state: AppState, comparison_model: ModelState) -> dict[int | str, LayerSource]:
    """Return the sources that show both models side by side, by view key."""
    level, sources = state.compared_level, dict[int | str, LayerSource]()
    for name, model in zip(("first", "second"), (state.main_model, comparison_model), strict=True):
        sources[f"{name} {level or 'fused'}"] = (
            _ComparedLevelSource(state, level, model) if level else _ComparedFusedSource(state, model)
        )
    if state.ground_truth and state.overlay.errors:
        sources |= {
            "errors": ErrorLayerSource(state),
            "second errors": ErrorLayerSource(state, comparison_model),
        }
    if state.ground_truth and state.overlay.truth:
        sources["truth"] = GroundTruthLayerSource(state)
    return sources
