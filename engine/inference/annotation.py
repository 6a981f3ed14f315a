"""The predicted words, segment labels and label map of one photo at one threshold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from engine.inference.edit_overlay import (
    apply_edits_to_segments,
    extend_vocabulary,
    overlay_words,
)
from engine.inference.instance_layout import InstanceLayout
from engine.inference.label_trace import LabelTrace
from engine.inference.probability_map import ProbabilityMap
from engine.inference.refiner import RefinedMap, Refiner
from engine.models.diagnostics import UnlabeledCause, UnlabeledReason
from engine.models.rule import UNLABELED
from engine.models.training_index import WordUsage
from engine.regions.edge_refinement import get_detail_size
from engine.regions.regions import Regions, list_segments
from engine.types.dataset import Photo
from engine.types.edits import NO_WORD, MaskEdit, PhotoEdits
from engine.types.instances import Instances
from engine.types.mask import SampleGrid, Size
from engine.types.thresholds import NO_WORD_THRESHOLDS, Thresholds
from engine.types.vocabulary import get_word_index, index_vocabulary, normalize_word
from engine.utils.arrays import get_interpolated_size, interpolate_labels, to_pixel_index
from engine.utils.validation import parse_size

_MIN_SIMILAR_WORD_SCORE = 0.05
_BLANK_MAP_LENGTH = 256  # Long side of the working size if there are no regions.


@dataclass(frozen=True, slots=True)
class PredictedWord:
    """A word predicted for a photo, and the segment where it scores highest."""

    word: str
    score: float
    level: int
    segment: int


@dataclass(frozen=True, slots=True)
class SegmentLabel:
    """The top-scoring word of a segment. `word` is None if the segment is unlabeled at this threshold."""

    level: int
    segment: int
    word: str | None
    score: float
    is_edited: bool = False  # The user's edits decide the label.


@dataclass(frozen=True, eq=False, repr=False)
class Annotation:
    """The words of one photo at one threshold, and their regions. A notebook renders it as an image."""

    photo: Photo
    regions: Regions
    vocabulary: tuple[str, ...]  # The space's words, then words found only in this photo's edits.
    threshold: float
    words: tuple[PredictedWord, ...]  # In descending order of score.
    draft_scores: np.ndarray  # float32, shape (segment_count, word count of the model).
    segment_threshold: float  # Minimum score that labels a segment. A score of zero never does.
    word_usage: WordUsage | None = None  # The space's word statistics, for choosing colors.
    probability_map: ProbabilityMap | None = None
    is_known_words: bool = False  # The draft is restricted to the photo's keywords.
    countable_words: Mapping[str, bool] = field(default_factory=dict)  # See `Dataset.countable_words`.
    refiner: Refiner | None = None  # Gives the draft SAM's outlines.
    word_thresholds: Thresholds = NO_WORD_THRESHOLDS  # They override `threshold` and `segment_threshold`.

    def __repr__(self) -> str:
        words = ", ".join(f"{predicted.word} {predicted.score:.2f}" for predicted in self.words)
        return f"<Annotation of {self.photo.name}: {words or 'no words'}>"

    def _repr_png_(self) -> bytes:
        """Render the label map over the photo, for IPython's rich display."""
        from engine.visualization.colors import get_word_colors
        from engine.visualization.overlay import render_overlay_png

        colors = get_word_colors(self.word_usage, self.vocabulary)
        return render_overlay_png(self.photo.path, self.render_preview, self.vocabulary, colors)

    @classmethod
    def from_photo(cls, photo: Photo) -> "Annotation":
        """Create an annotation with an empty draft, to edit a photo without a space."""
        scale = min(1, _BLANK_MAP_LENGTH / max(photo.width, photo.height))
        maps = np.zeros(
            (1, max(1, round(photo.height * scale)), max(1, round(photo.width * scale))), np.uint8
        )
        regions = Regions((1,), maps, np.zeros((1, 1), np.float32), np.zeros(1, np.float32))
        return cls(photo, regions, extend_vocabulary((), photo.edits), 0, (), np.zeros((1, 0), np.float32), 0)

    def with_photo(self, photo: Photo) -> "Annotation":
        """Copy the annotation for the same photo with other edits, keeping the draft."""
        annotation = replace(self, photo=photo, vocabulary=extend_vocabulary(self.vocabulary, photo.edits))
        if "full_size_trace" in vars(self) and photo.edits.is_finished == self.photo.edits.is_finished:
            vars(annotation)["full_size_trace"] = self.full_size_trace
        return annotation

    def with_edits(self, edits: Iterable[MaskEdit]) -> "Annotation":
        """Copy the annotation with `edits` added to the photo's. Nothing is stored."""
        all_edits = PhotoEdits.from_history([*self.photo.edits.edits, *edits])
        return self.with_photo(replace(self.photo, edits=all_edits))

    @property
    def scores(self) -> np.ndarray:
        """The segment scores with the edits applied: float32, shape (segment_count, word_count)."""
        return self._edited_segments[0]

    @cached_property
    def _segment_thresholds(self) -> np.ndarray:
        """The minimum score that labels a segment or a pixel with each word: float32, shape (word_count,)."""
        return self.word_thresholds.resolve_array(self.vocabulary, self.segment_threshold)

    @cached_property
    def _edited_segments(self) -> tuple[np.ndarray, np.ndarray]:
        scores = self.draft_scores
        if new_word_count := len(self.vocabulary) - scores.shape[1]:
            scores = np.pad(scores, ((0, 0), (0, new_word_count)))
        if not self.photo.edits:
            return scores, np.zeros(len(scores), bool)
        return apply_edits_to_segments(scores, self.regions, self.photo.edits, self.vocabulary)

    @cached_property
    def labels(self) -> tuple[SegmentLabel, ...]:
        """The label of each segment, in order of segment index."""
        if not self.vocabulary:
            return ()
        best_word_indices = self.scores.argmax(axis=1).tolist()
        scores = self.scores.max(axis=1)
        is_labeled = _is_labeled(scores, self._segment_thresholds[best_word_indices])
        return tuple(
            SegmentLabel(
                level,
                segment,
                self.vocabulary[best_word_indices[segment_index]] if is_labeled[segment_index] else None,
                float(scores[segment_index]),
                bool(self._edited_segments[1][segment_index]),
            )
            for segment_index, (level, segment) in enumerate(list_segments(self.regions.levels))
        )

    def best_words(self, level: int, segment: int, count: int = 5) -> list[tuple[str, float]]:
        """Return a segment's `count` top-scoring (word, score) pairs, regardless of the threshold."""
        return self._rank_words(self.scores[self.regions.get_segment_index(level, segment)], count)

    def rank_words_at(self, x: float, y: float, count: int = 5) -> list[tuple[str, float]]:
        """Return the `count` top-scoring (word, score) pairs at normalized coordinates (x, y)."""
        return self._rank_words(self._get_scores_at(x, y)[0], count)

    def diagnose_segment(self, level: int, segment: int) -> UnlabeledReason | None:
        """Find why a segment is unlabeled. Returns None if it is labeled."""
        segment_index = self.regions.get_segment_index(level, segment)
        label = self.labels[segment_index]
        return None if label.word else self._diagnose_scores(self.scores[segment_index], label.is_edited)

    def diagnose_point(self, x: float, y: float) -> UnlabeledReason:
        """Find why the fused map has no word at normalized coordinates (x, y)."""
        return self._diagnose_scores(*self._get_scores_at(x, y))

    def compute_heat_map(self, word: str) -> np.ndarray:
        """Compute the draft's score of `word`: float, shape (height, width) at the working size."""
        word_index = get_word_index(word, self.vocabulary)
        if self.probability_map:
            return self.probability_map.get_score_maps(self.regions.size)[
                self.probability_map.channel_words[:-1] == word_index
            ].sum(axis=0)
        intersection_map, segment_indices = self.regions.level_intersection
        if word_index >= self.draft_scores.shape[1]:
            return np.zeros(intersection_map.shape, np.float32)
        return self.draft_scores[segment_indices, word_index].mean(axis=1)[intersection_map]

    def fused(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """Compute the label map: vocabulary indices or UNLABELED (-1), integer, shape (height, width).

        It is the model's draft with the photo's edits on top. Under the default method the draft is finer
        than the segments, and follows the photo's edges at any size.

        Args:
            size: (width, height). Defaults to the working size, that of the segment maps.
        """
        size = self._parse_size(size)
        trace = self._trace_visible_draft(size)
        labels = trace.enlarge_map(trace.labels)
        if self.photo.edits:
            overlay_words(labels, SampleGrid.from_size(size), self.photo.edits, self.vocabulary)
        return labels

    def get_draft(self, size: Size | None = None) -> np.ndarray:
        """Compute the label map of `fused` without the photo's edits."""
        trace = self._trace_draft(self._parse_size(size))
        return trace.enlarge_map(trace.labels)

    def get_instances(self, size: Size | None = None) -> Instances:
        """Divide the label map of `fused(size)` into the user's instances and then the draft's.

        A draft instance is a connected component, or all of an uncountable word such as `sky`. Refinement
        also divides a component that shows several objects.
        """
        layout, size = self.instance_layout, self._parse_size(size)
        trace = self._trace_visible_draft(size)
        index_map = trace.enlarge_map(layout.divide_draft(trace.labels))
        layout.overlay_instances(index_map, SampleGrid.from_size(size), self.photo.edits)
        return Instances.from_index_map(index_map, layout.ids, layout.words, layout.is_edited)

    def sample_instances(self, grid: SampleGrid) -> Instances:
        """Sample the full-size instances on `grid`, such as a view's pixels, at a cost that follows it."""
        layout = self.instance_layout
        return Instances.from_index_map(
            self.sample_instance_map(grid), layout.ids, layout.words, layout.is_edited
        )

    def sample_instance_map(self, grid: SampleGrid) -> np.ndarray:
        """Sample the full-size map on `grid`: indices into `instance_layout` or -1, shape `grid.shape`."""
        index_map = self.full_size_trace.sample_map(self.draft_instance_map, grid)
        self.instance_layout.overlay_instances(index_map, grid, self.photo.edits)
        return index_map

    @property
    def traced_size(self) -> Size:
        """The size at which the full-size draft's outlines are traced; at most the photo's."""
        size = self.photo.width, self.photo.height
        return get_detail_size(size) if self.probability_map else get_interpolated_size(size)

    def render_preview(self, size: Size | None = None) -> np.ndarray:
        """Compute a label map for display: `fused(size)`, but sampled from the full-size map if edited.

        The draft's outlines vary slightly with `size`, so `fused` can leave a rim around a deleted instance.
        """
        size = self._parse_size(size)
        if not self.photo.edits:
            return self.fused(size)
        trace, grid = self.full_size_trace, SampleGrid.from_size(size)
        labels = trace.sample_map(trace.labels, grid)
        overlay_words(labels, grid, self.photo.edits, self.vocabulary)
        return labels

    @cached_property
    def instance_layout(self) -> InstanceLayout:
        edits = self.photo.edits
        refined_map = None if edits.is_finished else self.compute_refined_map()
        object_map = refined_map.object_map if refined_map else None
        trace = self._trace_visible_draft(self.regions.size if object_map is None else object_map.shape[::-1])
        if self.probability_map and not edits.is_finished:
            word_indices = self.probability_map.channel_words[:-1].tolist()
        else:
            word_indices = np.unique(trace.labels[trace.labels != UNLABELED]).tolist()
        draft = trace.enlarge_map(trace.labels)
        return InstanceLayout.from_draft(
            draft, self.vocabulary, word_indices, edits, self.countable_words, object_map
        )

    @cached_property
    def full_size_trace(self) -> LabelTrace:
        """The draft that shows under the edits at the photo's size."""
        return self._trace_visible_draft((self.photo.width, self.photo.height))

    @cached_property
    def draft_instance_map(self) -> np.ndarray:
        """The index into `instance_layout` of each of `full_size_trace.labels`, or -1."""
        return self.instance_layout.divide_draft(self.full_size_trace.labels)

    def compute_refined_map(self) -> RefinedMap | None:
        """Refine the draft on the first call. Returns None without a `refiner`.

        Without a probability map, the draft of this threshold is refined, and channels are word indices.
        """
        if self.probability_map:
            return self.probability_map.compute_refined_map()
        if self.refiner and "_refined_map" not in vars(self):
            labels = fuse_levels(self.regions, self.draft_scores, self._segment_thresholds)
            vars(self)["_refined_map"] = self.refiner.refine_labels(self.photo, labels)
        return vars(self).get("_refined_map")

    def _parse_size(self, size: Size | None) -> Size:
        return self.regions.size if size is None else parse_size(size)

    def _trace_draft(self, size: Size) -> LabelTrace:
        if self.probability_map:
            channel_thresholds = self._segment_thresholds[self.probability_map.channel_words]
            return LabelTrace.from_nearest(self.probability_map.trace_labels(size, channel_thresholds), size)
        if not self.draft_scores.size:
            return self._trace_blank(size)
        if refined_map := self.compute_refined_map():
            labels = refined_map.channel_map
        else:
            labels = fuse_levels(self.regions, self.draft_scores, self._segment_thresholds)
        return LabelTrace(*interpolate_labels(labels, size))

    def _trace_visible_draft(self, size: Size) -> LabelTrace:
        return self._trace_blank(size) if self.photo.edits.is_finished else self._trace_draft(size)

    def _trace_blank(self, size: Size) -> LabelTrace:
        dtype = np.int16 if len(self.vocabulary) < 2**15 else np.int32
        return LabelTrace.from_nearest(np.full((1, 1), UNLABELED, dtype), size)

    def _get_scores_at(self, x: float, y: float) -> tuple[np.ndarray, bool]:
        """Return the scores at normalized (x, y), shape (word_count,), and whether an edit decides them."""
        scores = np.zeros(len(self.vocabulary), np.float32)
        edit_map = self.photo.edits.render_map(SampleGrid(*np.clip([[x], [y]], 0, 1)))
        if (index := edit_map.indices.item()) >= NO_WORD:
            if index != NO_WORD:
                scores[get_word_index(edit_map.words[index], self.vocabulary)] = 1
            return scores, True
        if self.probability_map:
            scores[self.probability_map.channel_words[:-1]] = self.probability_map.get_scores_at(x, y)
        else:
            intersection_map, segment_indices = self.regions.level_intersection
            indices = segment_indices[intersection_map[to_pixel_index(x, y, intersection_map.shape)]]
            scores[: self.draft_scores.shape[1]] = self.draft_scores[indices].max(axis=0)
        word_indices = index_vocabulary(self.vocabulary)
        keys = [normalize_word(word) for word, pixels in edit_map.exclusions.items() if pixels.item()]
        excluded_indices = [word_indices[key] for key in keys if key in word_indices]
        is_edited = scores.any() and scores.argmax() in excluded_indices
        scores[excluded_indices] = 0
        return scores, bool(is_edited)

    def _rank_words(self, scores: np.ndarray, count: int) -> list[tuple[str, float]]:
        order = np.argsort(-scores, kind="stable")[:count]
        return [(self.vocabulary[index], float(scores[index])) for index in order if scores[index] > 0]

    def _diagnose_scores(self, scores: np.ndarray, is_corrected: bool) -> UnlabeledReason:
        word, score = self.vocabulary[scores.argmax()], float(scores.max())
        threshold = self.word_thresholds.get(word, self.segment_threshold)
        if is_corrected:
            cause = UnlabeledCause.CORRECTED
        elif not self.segment_threshold and not score:
            cause = UnlabeledCause.NO_MATCH
        elif any(predicted.word == word for predicted in self.words) and score < threshold:
            cause = UnlabeledCause.CONTEXT
        elif score < _MIN_SIMILAR_WORD_SCORE:
            cause = UnlabeledCause.NO_SIMILAR_WORD
        else:
            cause = UnlabeledCause.BELOW_THRESHOLD if score < threshold else UnlabeledCause.BACKGROUND
        return UnlabeledReason(cause, word)


def fuse_levels(regions: Regions, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Fuse the levels' segment scores into one label map by inverse-area weighted voting.

    `scores` has shape (segment_count, word_count), and `thresholds` an entry for each word. Returns word
    indices or UNLABELED: int16 (int32 for a very large vocabulary), shape (height, width) at working size.
    """
    intersection_map, segment_indices = regions.level_intersection
    # Small segments have more weight, so that an object found at only one level is not outvoted.
    best_word_indices = (
        (scores[segment_indices] / regions.areas[segment_indices][:, :, None]).sum(axis=1).argmax(axis=1)
    )
    is_labeled = _is_labeled(
        scores[segment_indices, best_word_indices[:, None]].max(axis=1), thresholds[best_word_indices]
    )
    dtype = np.int16 if scores.shape[1] < 2**15 else np.int32
    return np.where(is_labeled, best_word_indices, UNLABELED).astype(dtype)[intersection_map]


def _is_labeled(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return (scores > 0) & (scores >= thresholds)


def find_segment_at(annotation: Annotation, x: float, y: float, word: str | None) -> tuple[int, int]:
    """Find the (level, segment) at normalized (x, y) with the top score for `word`, or else for any word."""
    regions = annotation.regions
    pixel = to_pixel_index(x, y, regions.maps.shape)
    candidates = [(level, int(regions.segment_map(level)[pixel])) for level in regions.levels]
    scores = annotation.scores[[regions.get_segment_index(*candidate) for candidate in candidates]]
    is_known = word in annotation.vocabulary
    candidate_scores = scores[:, annotation.vocabulary.index(word)] if is_known else scores.max(axis=1)
    return candidates[candidate_scores.argmax()]
