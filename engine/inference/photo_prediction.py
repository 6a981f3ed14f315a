"""The threshold-independent scores of one photo, from which annotations and evidence are derived."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from engine.inference.annotation import Annotation, PredictedWord
from engine.inference.edit_overlay import extend_vocabulary
from engine.inference.evidence import Evidence, add_mask_evidence
from engine.inference.probability_map import ProbabilityMap
from engine.inference.refiner import Refiner
from engine.models.config import DEFAULT_CONFIG, TrainingConfig
from engine.models.learned.mask_adapter import MaskAdapter
from engine.models.rule import PhotoScores, Support
from engine.models.training_index import TrainingIndex, WordUsage
from engine.regions.regions import Regions, list_segments
from engine.types.dataset import Photo
from engine.types.thresholds import NO_WORD_THRESHOLDS, Thresholds
from engine.types.vocabulary import get_rejected_indices, get_word_index, index_vocabulary, normalize_word
from engine.utils.arrays import to_pixel_index
from engine.utils.validation import check_count, check_threshold


@dataclass(frozen=True, eq=False)
class PhotoPrediction:
    """The scores of one photo under one space, before any threshold is applied."""

    photo: Photo
    regions: Regions
    is_held_out: bool  # A training photo, which is scored without its own keywords.
    model_vocabulary: tuple[str, ...]
    training_index: TrainingIndex
    scores: PhotoScores
    word_usage: WordUsage
    known_words: bool = False  # Restrict the draft to the photo's keywords.
    config: TrainingConfig = DEFAULT_CONFIG
    countable_words: Mapping[str, bool] = field(default_factory=dict)  # See `Dataset.countable_words`.
    refiner: Refiner | None = None  # Gives the draft SAM's outlines.
    word_thresholds: Thresholds = NO_WORD_THRESHOLDS  # The space's; they override the `threshold` arguments.
    mask_adapter: MaskAdapter | None = None  # The space's, for evidence; `scores` already include it.

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The model's words, then those that occur only in this photo's edits."""
        return extend_vocabulary(self.model_vocabulary, self.photo.edits)

    def with_photo(self, photo: Photo) -> "PhotoPrediction":
        """Copy the prediction for the same photo after review, reusing the draft if that is unchanged."""
        prediction = replace(self, photo=photo)
        if np.array_equal(prediction._is_allowed, self._is_allowed):
            for name in vars(self).keys() & {"probability_map", "_localization_scores"}:
                vars(prediction)[name] = vars(self)[name]
        if "_with_known_words" in vars(self):
            vars(prediction)["_with_known_words"] = self._with_known_words.with_photo(photo)
        return prediction

    def with_refiner(self, refiner: Refiner | None) -> "PhotoPrediction":
        """Copy the prediction with another `refiner`, reusing the unrefined probabilities."""
        prediction = replace(self, refiner=refiner)
        if probability_map := vars(self).get("probability_map"):
            vars(prediction)["probability_map"] = probability_map.with_refiner(refiner)
        return prediction

    def annotate(self, threshold: float, top: int | None = None, known_words: bool = False) -> Annotation:
        """Select the words at `threshold`, or the `top` highest-scoring ones, excluding rejected words.

        With `known_words`, the draft of a photo that has keywords is restricted to those keywords.
        """
        check_threshold(threshold)
        check_count("top", top)
        if known_words and self._draft_keywords and not self.known_words:
            return self._with_known_words.annotate(threshold, top)
        rejected_indices = self._rejected_indices
        selected = self._select_words(threshold, top and top + len(rejected_indices))
        selected = [entry for entry in selected if entry[0] not in rejected_indices][:top]
        segments = list_segments(self.regions.levels)
        words = tuple(
            PredictedWord(self.vocabulary[word_index], score, *segments[segment_index])
            for word_index, score, segment_index in sorted(selected, key=lambda entry: -entry[1])
        )
        segment_threshold = self.scores.get_segment_threshold(threshold)
        scores = self._localization_scores.compute_segment_scores(threshold)
        if not self._is_allowed.all():
            scores = scores * self._is_allowed[: scores.shape[1]]
        return Annotation(
            self.photo,
            self.regions,
            self.vocabulary,
            threshold,
            words,
            scores,
            segment_threshold,
            self.word_usage,
            self.probability_map,
            self.known_words,
            self.countable_words,
            self.refiner,
            word_thresholds=self.word_thresholds,
        )

    def _select_words(self, threshold: float, top: int | None) -> list[tuple[int, float, int]]:
        if top or not self.word_thresholds:
            return self.scores.select_words(threshold, top)
        thresholds = self.word_thresholds.resolve_array(self.model_vocabulary, threshold)
        candidates = self.scores.select_words(float(thresholds.min()), None)
        return [entry for entry in candidates if entry[1] >= thresholds[entry[0]]]

    @cached_property
    def probability_map(self) -> ProbabilityMap | None:
        """The per-pixel probabilities, or None if the rule or the descriptor has no patch-level output."""
        if self.regions.patches is None or self._localization_scores.patch_logits_factory is None:
            return None
        patch_logits_factory = partial(self._localization_scores.patch_logits_factory, self.regions)
        return ProbabilityMap(
            self.photo,
            self.regions,
            self.regions.patches,
            patch_logits_factory,
            self.config.probability_map,
            self.refiner,
        )

    def evidence(
        self, level: int, segment: int, word: str, threshold: float, count: int = 6
    ) -> list[Evidence]:
        """Find the `count` training photos that contribute most to a segment's score for `word`.

        Photos whose masks taught `word` are included. Ties are broken by similarity.
        """
        segment_index = self.regions.get_segment_index(level, segment)
        return self._find_evidence(segment_index, None, word, threshold)[:count]

    def find_evidence_at(
        self, x: float, y: float, word: str, threshold: float, count: int = 6
    ) -> list[Evidence]:
        """Find the evidence for `word` at normalized coordinates (x, y) of the label map. See `evidence`."""
        regions, patches = self.regions, self.probability_map and self.probability_map.patches
        segment_index = regions.get_segment_index(
            regions.levels[-1], regions.maps[-1][to_pixel_index(x, y, regions.maps.shape)]
        )
        patch_index = patches.get_patch_index(x, y) if patches else None
        return self._find_evidence(segment_index, patch_index, word, threshold)[:count]

    def _find_evidence(
        self, segment_index: int, patch_index: int | None, word: str, threshold: float
    ) -> list[Evidence]:
        word_index, evidence = get_word_index(word, self.vocabulary), []
        probability_map = None if patch_index is None else self.probability_map
        if word_index < self._learned_word_count:
            token = probability_map.patches.tokens[patch_index] if probability_map else None
            evidence = self._list_evidence(
                self.scores.find_support(segment_index, word_index, threshold, token)
            )
        if self.mask_adapter and (logits := self.scores.segment_logits):
            position = segment_index
            if probability_map and patch_index is not None:
                logits, position = probability_map.patch_logits, patch_index
            evidence = add_mask_evidence(
                evidence, self.mask_adapter, self.photo.digest, logits, position, word, word_index
            )
        return sorted(evidence, key=lambda entry: (-entry.share, -entry.similarity))

    def _list_evidence(self, support: Support) -> list[Evidence]:
        index, segments = self.training_index, list_segments(self.regions.levels)
        total_weight = support.weights.sum()
        return [
            Evidence(
                index.names[photo_index],
                index.digests[photo_index],
                tuple(self.vocabulary[keyword] for keyword in index.keywords.get_photo_words(photo_index)),
                *segments[int(segment_index)],
                float(similarity),
                float(weight / total_weight),
            )
            for photo_index, segment_index, similarity, weight in zip(*support, strict=True)
        ]

    @cached_property
    def _rejected_indices(self) -> list[int]:
        """Include rejections that a mask has lifted, which must not change the draft outside that mask."""
        rejected = self.photo.rejected + self.photo.rejected_before_masks
        return get_rejected_indices(replace(self.photo, rejected=rejected), self.model_vocabulary)

    @property
    def _learned_word_count(self) -> int:
        """The size of the rule's vocabulary. Words with higher indices occur only in masks."""
        return self.training_index.keywords.word_count

    @property
    def _draft_keywords(self) -> list[str]:
        """The keywords without those from edits, which must not change the draft outside their masks."""
        painted_keys = set(map(normalize_word, self.photo.keywords_from_masks))
        return [key for key in map(normalize_word, self.photo.keywords) if key not in painted_keys]

    @cached_property
    def _known_indices(self) -> list[int]:
        word_indices = index_vocabulary(self.model_vocabulary)
        keys = self._draft_keywords if self.known_words else ()
        return [word_indices[key] for key in keys if key in word_indices]

    @cached_property
    def _is_allowed(self) -> np.ndarray:
        is_allowed = np.full(len(self.model_vocabulary), not self.known_words)
        is_allowed[self._known_indices], is_allowed[self._rejected_indices] = True, False
        return is_allowed

    @cached_property
    def _localization_scores(self) -> PhotoScores:
        """The scores for the draft: conditioned on keywords and rejections, but not on its edits."""
        if self._is_allowed.all():
            return self.scores
        return self.scores.with_known_words(self._known_indices, self._is_allowed)

    @cached_property
    def _with_known_words(self) -> "PhotoPrediction":
        return replace(self, known_words=True)
