"""The `paper` rule: equations 1 to 6 of Tang and Lewis (CIVR 2007)."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from engine.models.config import DEFAULT_CONFIG, BasisConfig, TrainingConfig
from engine.models.method import RULES
from engine.models.paper_sweep import add_keywords, compute_inverse_norm, sweep_thresholds
from engine.models.predictions import PREDICTION_DTYPE, Predictions
from engine.models.rule import (
    CAPTION_LENGTH,
    MIN_LEARNED_FEATURE_COUNT,
    NOT_IN_TRAINING_SET,
    PatchLogits,
    Rule,
    Support,
    TrainingResult,
    fit_z_scores,
)
from engine.models.threshold_curves import ThresholdCurves, compute_threshold_curves, merge_curves
from engine.models.training_set import TrainingSet, choose_dimensions
from engine.regions.features import Features
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.vocabulary import find_unverified_words, has_complete_keywords
from engine.utils.arrays import l2_normalize
from engine.utils.errors import Progress
from engine.utils.serialization import stored

_MAX_BATCH_SCORE_COUNT = 70_000  # Photos × segments × words that fit in the CPU cache.
_MAX_BATCH_SIZE = 64
_SIMILARITY_BATCH_SIZE = 32  # Smaller matrix products are bound by memory bandwidth.
_COSINE_TOLERANCE = 3e-6  # Upper bound on the float32 rounding error of a cosine.


@stored("paper rule", "dimensions descriptors keywords mean scale")
@dataclass(frozen=True, eq=False)
class PaperRule:
    """An image-based feature space: each dimension is a training photo, and words and segments are binary."""

    dimensions: np.ndarray  # Indices of the training photos that are dimensions.
    descriptors: np.ndarray  # Shape (dimension_count, segment_count, feature_count).
    keywords: KeywordMatrix  # One row per dimension.
    mean: np.ndarray
    scale: np.ndarray

    is_calibrated: ClassVar[bool] = RULES["paper"].is_calibrated
    has_patch_logits: ClassVar[bool] = False

    @property
    def word_embeddings(self) -> None:
        return None

    def get_word_descriptions(self, vocabulary: Sequence[str]) -> list[str]:
        return [""] * len(vocabulary)

    @staticmethod
    def get_threshold_grid(features: Features) -> np.ndarray:
        """Return the thresholds to sweep, starting lower for long descriptors, which have low cosines."""
        is_short = features.descriptors.shape[-1] < MIN_LEARNED_FEATURE_COUNT
        return (np.arange(650, 999, 2) if is_short else np.arange(100, 996, 5)) / 1000

    @staticmethod
    def train_rule(
        training_set: TrainingSet,
        thresholds: np.ndarray,
        base_rule: Rule | None,
        config: TrainingConfig,
        progress: Progress,
    ) -> TrainingResult:
        curves = _compute_validation_curves(training_set, thresholds, config, progress)
        # Use the paper's step of 0.01: a finer one would fit noise.
        threshold = curves.find_best_threshold("f1", is_eligible=np.isclose(thresholds, thresholds.round(2)))
        return TrainingResult(
            PaperRule.from_features(training_set.features, training_set.keywords, config.basis),
            curves,
            threshold,
        )

    @classmethod
    def from_features(
        cls, features: Features, keywords: KeywordMatrix, config: BasisConfig = DEFAULT_CONFIG.basis
    ) -> "PaperRule":
        dimensions = choose_dimensions(keywords, config)
        descriptors = features.descriptors[dimensions]
        return cls(dimensions, descriptors, keywords.select_photos(dimensions), *fit_z_scores(descriptors))

    def score_photos(self, features: Features, training_indices: np.ndarray) -> Iterator["PaperScores"]:
        for start in range(0, len(features), _SIMILARITY_BATCH_SIZE):
            batch = slice(start, start + _SIMILARITY_BATCH_SIZE)
            segments = self.standardize_descriptors(features.descriptors[batch])
            for photo_arrays in zip(
                segments, *self.compute_similarities(features[batch], training_indices[batch]), strict=True
            ):
                yield PaperScores(self, *photo_arrays)

    def predict_words(
        self, features: Features, training_indices: np.ndarray, thresholds: np.ndarray, progress: Progress
    ) -> Predictions:
        segment_count = features.descriptors.shape[1]
        predicted = np.zeros(
            (len(thresholds), len(features), min(CAPTION_LENGTH, self.keywords.word_count)), PREDICTION_DTYPE
        )
        predicted["photo"] = np.arange(len(features))[:, None]
        labeled_counts = np.zeros(len(thresholds))
        for batch in self.split_batches(len(features)):
            progress("Sweeping thresholds", batch.start, len(features))
            max_similarities, example_counts = self.compute_similarities(
                features[batch], training_indices[batch]
            )
            labeled_counts += sweep_thresholds(
                max_similarities, example_counts, self.keywords, thresholds, predicted[:, batch]
            )
        is_scored = predicted["score"] > 0
        stops = np.cumsum(is_scored.sum(axis=(1, 2)))
        spans = np.stack([np.concatenate([[0], stops[:-1]]), stops], axis=1)
        return Predictions(
            thresholds, predicted[is_scored], spans, labeled_counts / max(1, len(features) * segment_count)
        )

    def compute_exemplar_logits(self, max_photo_count: int) -> dict[int, PatchLogits]:
        return {}

    def remove_prompts(self, digests: Collection[str]) -> "PaperRule":
        return self

    def predict_captions(
        self, features: Features, training_indices: np.ndarray, predicted_words: np.ndarray
    ) -> np.ndarray:
        return predicted_words

    def split_batches(self, photo_count: int) -> list[slice]:
        scores_per_photo = self.descriptors.shape[1] * self.keywords.word_count
        batch_size = int(np.clip(_MAX_BATCH_SCORE_COUNT // scores_per_photo, 1, _MAX_BATCH_SIZE))
        return [slice(start, start + batch_size) for start in range(0, photo_count, batch_size)]

    def compute_similarities(
        self, features: Features, training_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute equation 4's maximum cosines, excluding a training photo's own dimension.

        Returns:
            The cosines, float32, shape (photo_count, segment_count, dimension_count), and each word's number
            of training photos, integer, shape (photo_count, word_count).
        """
        descriptors = features.descriptors
        first_indices = _find_first_duplicates(descriptors)
        is_distinct = first_indices == np.arange(descriptors.shape[1])
        unit_descriptors = self.standardize_descriptors(descriptors[is_distinct])
        layers, dimension_positions = self._segment_layers
        max_similarities = unit_descriptors @ layers[0].T
        for layer in layers[1:]:
            np.maximum(
                max_similarities[:, : len(layer)],
                unit_descriptors @ layer.T,
                out=max_similarities[:, : len(layer)],
            )
        distinct_indices = is_distinct.cumsum().reshape(is_distinct.shape) - 1
        max_similarities = max_similarities.take(dimension_positions, axis=1)[
            np.take_along_axis(distinct_indices, first_indices, axis=1)
        ]
        example_counts = np.tile(self.keywords.counts, (len(features), 1))
        for photo_index, dimension in zip(
            *np.nonzero(training_indices[:, None] == self.dimensions), strict=True
        ):
            max_similarities[photo_index, :, dimension] = -np.inf
            example_counts[photo_index, self.keywords.get_photo_words(dimension)] -= 1
        return max_similarities, example_counts

    def standardize_descriptors(self, descriptors: np.ndarray) -> np.ndarray:
        return l2_normalize((descriptors - self.mean) * self.scale)

    @cached_property
    def _segment_layers(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The distinct training segments as unit Z-scores, in layers, and each dimension's row in the layers.

        Levels often contain identical segments, which are compared only once. Layer i holds the i-th distinct
        segment of each dimension that has one. Dimensions are sorted by descending count of distinct
        segments.
        """
        is_distinct = _find_first_duplicates(self.descriptors) == np.arange(self.descriptors.shape[1])
        counts, segment_indices = is_distinct.sum(axis=1), np.argsort(~is_distinct, axis=1, kind="stable")
        order = np.argsort(-counts, kind="stable")
        dimension_indices = (order[: np.count_nonzero(counts > layer)] for layer in range(counts.max()))
        layers = [
            self.standardize_descriptors(
                self.descriptors[layer_dimensions, segment_indices[layer_dimensions, layer_index]]
            )
            for layer_index, layer_dimensions in enumerate(dimension_indices)
        ]
        return layers, np.argsort(order)


def _find_first_duplicates(descriptors: np.ndarray) -> np.ndarray:
    """Find each segment's first identical segment in its photo: intp, shape (photo_count, segment_count)."""
    photo_count, segment_count, _ = descriptors.shape
    descriptor_bytes = (
        np.ascontiguousarray(descriptors).view(f"V{descriptors[0, 0].nbytes}")[:, :, 0].tolist()
        if photo_count
        else []
    )
    return np.array(
        [[photo.index(descriptor) for descriptor in photo] for photo in descriptor_bytes], np.intp
    ).reshape(photo_count, segment_count)


def _compute_validation_curves(
    training_set: TrainingSet, thresholds: np.ndarray, config: TrainingConfig, progress: Progress
) -> ThresholdCurves:
    """Compute threshold curves on the `val` split if there is one, and otherwise on held-out folds."""
    validation_indices = np.flatnonzero(
        [photo.split == "val" and has_complete_keywords(photo) for photo in training_set.photos]
    )
    fold_curves = []
    for fold in (
        [validation_indices]
        if 0 < len(validation_indices) < len(training_set)
        else training_set.split_folds(config.holdout)
    ):
        training_indices = (
            training_set.exclude_indices(fold)
            if fold is validation_indices
            else training_set.exclude_groups(fold)
        )
        rule = PaperRule.from_features(
            training_set.features[training_indices],
            training_set.keywords.select_photos(training_indices),
            config.basis,
        )
        predictions = rule.predict_words(
            training_set.features[fold], np.full(len(fold), NOT_IN_TRAINING_SET), thresholds, progress
        )
        scored_photos = (training_set.photos[index] for index in fold)
        unverified_indices = find_unverified_words(
            scored_photos, training_set.vocabulary, training_set.photos
        )
        fold_curves.append(
            compute_threshold_curves(
                predictions,
                training_set.keywords.select_photos(fold),
                training_set.vocabulary,
                unverified_indices,
            )
        )
    return merge_curves(fold_curves, thresholds, training_set.vocabulary)


@dataclass(frozen=True, eq=False)
class PaperScores:
    rule: PaperRule
    segments: np.ndarray  # Unit Z-scores, shape (segment_count, feature_count).
    max_similarities: np.ndarray  # Shape (segment_count, dimension_count).
    example_counts: np.ndarray  # Shape (word_count,).
    _score_cache: dict[float, np.ndarray] = field(default_factory=dict)

    patch_logits_factory: ClassVar[None] = None

    @property
    def segment_logits(self) -> None:
        return None

    def with_known_words(self, present_indices: list[int], is_allowed: np.ndarray) -> "PaperScores":
        return self  # Words are scored independently, so excluding some does not affect the others.

    def compute_segment_scores(self, threshold: float) -> np.ndarray:
        """Compute the cosine of each segment and each word: float32, shape (segment_count, word_count)."""
        score_cache = self._score_cache  # Labeling and word selection use the same threshold.
        if (scores := score_cache.get(threshold)) is None:
            score_cache.clear()
            scores = score_cache[threshold] = self._compute_cosines(threshold)
        return scores

    def _find_matches(self, threshold: float) -> np.ndarray:
        """Find the flat indices of the `max_similarities` that exceed `threshold`.

        A cosine's rounding depends on the other photos in its batch, so borderline values are recomputed in
        float64.
        """
        limit = np.float32(threshold)
        matches = np.flatnonzero(self.max_similarities > limit - _COSINE_TOLERANCE)
        borderline_indices = np.flatnonzero(self.max_similarities.take(matches) < limit + _COSINE_TOLERANCE)
        if not len(borderline_indices):
            return matches
        segment_indices, dimensions = np.divmod(matches[borderline_indices], self.max_similarities.shape[1])
        training_segments = self.rule.standardize_descriptors(self.rule.descriptors[dimensions])
        exact_similarities = np.einsum(
            "nrf,nf->nr", training_segments, self.segments[segment_indices], dtype=np.float64
        ).max(axis=1)
        return np.delete(matches, borderline_indices[exact_similarities.astype(np.float32) <= limit])

    def _compute_cosines(self, threshold: float) -> np.ndarray:
        segment_count, dimension_count = self.max_similarities.shape
        matches = self._find_matches(threshold)
        segment_indices = matches // dimension_count
        cooccurrence_counts = np.zeros((segment_count, len(self.example_counts) + 1))
        add_keywords(
            cooccurrence_counts,
            segment_indices,
            matches - segment_indices * dimension_count,
            self.rule.keywords,
        )
        match_counts = np.diff(np.searchsorted(segment_indices, np.arange(segment_count + 1)))
        scaled = cooccurrence_counts[:, :-1] * compute_inverse_norm(match_counts)[:, None]
        return (scaled * compute_inverse_norm(self.example_counts)).astype(np.float32)

    def get_segment_threshold(self, threshold: float) -> float:
        return 0.0

    def select_words(self, threshold: float, top: int | None) -> list[tuple[int, float, int]]:
        scores = self.compute_segment_scores(threshold)
        best_scores = scores.max(axis=0)
        word_indices = np.argsort(-best_scores, kind="stable")[: top or CAPTION_LENGTH].tolist()
        return [
            (word_index, float(best_scores[word_index]), int(scores[:, word_index].argmax()))
            for word_index in word_indices
            if best_scores[word_index] > 0
        ]

    def find_support(
        self, segment_index: int, word_index: int, threshold: float, token: np.ndarray | None = None
    ) -> Support:
        dimension_indices = self.rule.keywords.transposed.get_photo_words(word_index)
        dimension_indices = dimension_indices[
            np.isin(
                segment_index * self.max_similarities.shape[1] + dimension_indices,
                self._find_matches(threshold),
            )
        ]
        segment_indices = (
            self.rule.standardize_descriptors(self.rule.descriptors[dimension_indices])
            @ self.segments[segment_index]
        ).argmax(axis=1)
        return Support(
            self.rule.dimensions[dimension_indices],
            segment_indices,
            self.max_similarities[segment_index, dimension_indices],
            np.ones(len(dimension_indices)),
        )
