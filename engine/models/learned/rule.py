"""The `learned` rule: a word classifier for the photo, and segment and patch models for localization."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from engine.models.config import BasisConfig, TrainingConfig
from engine.models.learned.calibration import Candidates
from engine.models.learned.embedding import Embedding
from engine.models.learned.patch_classifier import PatchClassifier
from engine.models.learned.segment_model import SegmentModel
from engine.models.learned.training import SharedModels, fit_models
from engine.models.learned.validation import CrossValidation
from engine.models.learned.word_classifier import WordClassifier
from engine.models.method import RULES
from engine.models.predictions import PREDICTION_DTYPE, Predictions
from engine.models.rule import CAPTION_LENGTH, PatchLogits, Rule, Support, TrainingResult
from engine.models.training_set import TrainingSet, choose_dimensions
from engine.regions.features import Features
from engine.regions.regions import Regions
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.arrays import l2_normalize
from engine.utils.errors import Progress
from engine.utils.serialization import stored

_CANDIDATES_PER_BATCH = 5000


class CandidateBatch(NamedTuple):
    """The uncalibrated results for a batch of photos."""

    features: Features
    training_indices: np.ndarray  # (photo_count,)
    folds: np.ndarray  # (photo_count,)
    segment_embeddings: np.ndarray  # (photo_count, segment_count, feature_count)
    decision_scores: np.ndarray  # (photo_count, word_count)
    candidates: Candidates


@stored(
    "learned rule",
    "embedding words segments",
    added={"patches": None},
    attributes={"words": "word_classifier", "segments": "segment_model", "patches": "patch_classifier"},
)
@dataclass(frozen=True, eq=False)
class LearnedRule:
    """Implements `Rule`. `training_indices` holds each photo's training index, or NOT_IN_TRAINING_SET."""

    embedding: Embedding
    word_classifier: WordClassifier
    segment_model: SegmentModel
    patch_classifier: PatchClassifier | None = None  # Localizes the words, if the descriptor has patches.

    is_calibrated: ClassVar[bool] = RULES["learned"].is_calibrated

    @property
    def word_embeddings(self) -> np.ndarray | None:
        prior = self.word_classifier.prior
        return prior.classifier.word_embeddings if prior else None

    @property
    def has_patch_logits(self) -> bool:
        return self.patch_classifier is not None

    def get_word_descriptions(self, vocabulary: Sequence[str]) -> list[str]:
        texts = prior.classifier.texts if (prior := self.word_classifier.prior) else vocabulary
        return [text[len(word) :].removeprefix(", ") for word, text in zip(vocabulary, texts, strict=True)]

    @staticmethod
    def get_threshold_grid(features: Features) -> np.ndarray:
        return np.arange(10, 991, 5) / 1000

    @staticmethod
    def train_rule(
        training_set: TrainingSet,
        thresholds: np.ndarray,
        base_rule: Rule | None,
        config: TrainingConfig,
        progress: Progress,
    ) -> TrainingResult:
        """Fit the models, then calibrate and select the threshold on cross-validated scores."""
        shared = None
        if isinstance(base_rule, LearnedRule):
            shared = SharedModels(base_rule.word_classifier.ridge.parameters, base_rule.patch_classifier)
        embedding, word_result, segment_model, patch_classifier = fit_models(
            training_set, shared, config, progress
        )
        rule = LearnedRule(embedding, word_result.classifier, segment_model, patch_classifier)

        progress("Calibrating", 0, 0)
        validation = CrossValidation(training_set, rule.word_classifier, config.learned)
        indices, ood_fraction = validation.photo_indices, 0.0
        if batches := list(rule._compute_batches(training_set.features[indices], indices)):
            classifier, ood_fraction = validation.calibrate_classifier(
                [batch.candidates for batch in batches],
                np.concatenate([batch.decision_scores for batch in batches]),
                word_result.unlabeled_scores,
            )
            rule = replace(rule, word_classifier=classifier)
        curves = validation.compute_curves(rule._predict_batches(batches, len(indices), thresholds, progress))
        diagnostics = validation.collect_diagnostics(ood_fraction)
        return TrainingResult(rule, curves, validation.select_threshold(curves), diagnostics)

    def score_photos(self, features: Features, training_indices: np.ndarray) -> Iterator["LearnedScores"]:
        # In float32, a score's last digits would depend on the other photos in its batch.
        for batch in self._compute_batches(features, training_indices, np.float64):
            classifier, candidates = self.word_classifier, batch.candidates
            probabilities = classifier.expand_to_vocabulary(
                classifier.predict_probabilities(candidates), candidates, batch.decision_scores, batch.folds
            )
            for index, fold in enumerate(batch.folds):
                yield LearnedScores(
                    self,
                    batch.training_indices[index],
                    fold,
                    probabilities[index],
                    batch.features[index : index + 1],
                    batch.segment_embeddings[index],
                    candidates.word_indices[index],
                    candidates.log_densities[index],
                )

    def score_segments(
        self,
        features: Features,
        word_indices: np.ndarray,
        probabilities: np.ndarray,
        log_densities: np.ndarray,
    ) -> np.ndarray:
        """Return scores of shape (photo_count, candidate_count, segment_count)."""
        if self.patch_classifier:
            return self.patch_classifier.score_segments(features, word_indices, probabilities)
        return self.segment_model.score_segments(probabilities, log_densities)

    def compute_exemplar_logits(self, max_photo_count: int) -> dict[int, PatchLogits]:
        if not self.patch_classifier:
            return {}
        exemplars, logits_by_photo = self.segment_model.exemplars, {}
        class_count = exemplars.background_index + 1
        classes = np.repeat(np.arange(class_count), np.diff(exemplars.word_offsets))
        training_indices, rows = np.unique(exemplars.photo_indices, return_inverse=True)
        photo_classes = KeywordMatrix.from_pairs(rows, classes, len(training_indices), class_count)
        for row in choose_dimensions(photo_classes, BasisConfig(max_photo_count)):
            indices = np.flatnonzero(rows == row)
            _, first, columns = np.unique(
                exemplars.segment_indices[indices], return_index=True, return_inverse=True
            )
            is_exemplar = np.zeros((class_count, len(first)), bool)
            is_exemplar[classes[indices], columns] = True
            logits_by_photo[int(training_indices[row])] = self.patch_classifier.classify_exemplars(
                self.embedding.recover_descriptors(exemplars.embeddings[indices[first]]),
                is_exemplar[:-1],
                self.word_classifier.candidate_count,
            )
        return logits_by_photo

    def remove_prompts(self, digests: Collection[str]) -> "LearnedRule":
        classifier = self.patch_classifier
        if not (classifier and classifier.adapter):
            return self
        if (adapter := classifier.adapter.remove_photos(digests)) is classifier.adapter:
            return self
        return replace(self, patch_classifier=replace(classifier, adapter=adapter))

    def predict_words(
        self, features: Features, training_indices: np.ndarray, thresholds: np.ndarray, progress: Progress
    ) -> Predictions:
        batches = self._compute_batches(features, training_indices)
        return self._predict_batches(batches, len(training_indices), thresholds, progress)

    def predict_captions(
        self, features: Features, training_indices: np.ndarray, predicted_words: np.ndarray
    ) -> np.ndarray:
        records = [
            (photo_index, *word)
            for photo_index, scores in enumerate(self.score_photos(features, training_indices))
            for word in scores.select_words(0, CAPTION_LENGTH)
        ]
        return np.array(records, PREDICTION_DTYPE)

    def _compute_batches(
        self, features: Features, training_indices: np.ndarray, dtype: type[np.floating] = np.float32
    ) -> Iterator[CandidateBatch]:
        classifier = self.word_classifier
        batch_size = _CANDIDATES_PER_BATCH // classifier.candidate_count + 1
        for start in range(0, len(features), batch_size):
            batch = features[start : start + batch_size]
            indices = training_indices[start : start + batch_size]
            folds = classifier.get_folds(indices)
            embeddings = tuple(block.astype(dtype) for block in self.embedding.embed_photos(batch))
            proposal = classifier.propose_words(embeddings, batch, folds)
            segments = self.embedding.embed_segments(batch.descriptors)
            log_densities = self.segment_model.compute_log_densities(
                segments.astype(dtype), proposal.word_indices, folds
            )
            candidates = classifier.build_candidates(proposal, folds, log_densities, batch.areas)
            yield CandidateBatch(batch, indices, folds, segments, proposal.decision_scores, candidates)

    def _predict_batches(
        self, batches: Iterable[CandidateBatch], photo_count: int, thresholds: np.ndarray, progress: Progress
    ) -> Predictions:
        classifier, start = self.word_classifier, 0
        record_chunks, score_chunks = [np.zeros(0, PREDICTION_DTYPE)], [np.zeros(0, np.float32)]
        for features, _, folds, _, decision_scores, candidates in batches:
            progress("Labelling photos", start, photo_count)
            probabilities = classifier.predict_probabilities(candidates)
            word_indices = candidates.word_indices
            scores = self.score_segments(features, word_indices, probabilities, candidates.log_densities)
            photo_indices = np.arange(start, start + len(features))[:, None]
            records = np.zeros(probabilities.shape, PREDICTION_DTYPE)
            records["photo"], records["word"] = photo_indices, word_indices
            records["score"], records["row"] = probabilities, scores.argmax(axis=2)
            if thresholds[0] <= classifier.max_non_candidate_probability:  # Any word may pass.
                probabilities = classifier.expand_to_vocabulary(
                    probabilities, candidates, decision_scores, folds
                )
                candidate_records, records = records, np.zeros(probabilities.shape, PREDICTION_DTYPE)
                records["photo"], records["word"] = photo_indices, np.arange(probabilities.shape[1])
                records["score"] = probabilities
                np.put_along_axis(records, word_indices, candidate_records, axis=1)
            record_chunks.append(records[(probabilities > 0) & (probabilities >= np.float32(thresholds[0]))])
            score_chunks.append(scores.max(axis=1).ravel())
            start += len(features)
        return build_predictions(np.concatenate(record_chunks), np.concatenate(score_chunks), thresholds)


def build_predictions(records: np.ndarray, segment_scores: np.ndarray, thresholds: np.ndarray) -> Predictions:
    """Sort PREDICTION_DTYPE `records` by descending score, so that each threshold selects a prefix.

    `segment_scores` holds every segment's highest score, shape (photo_count × segment_count,).
    """
    records = records[np.argsort(-records["score"], kind="stable")]
    cutoffs = thresholds.astype(np.float32)
    stops = np.searchsorted(-records["score"], -cutoffs, side="right")
    labeled_fractions = 1 - np.searchsorted(np.sort(segment_scores), cutoffs) / max(1, len(segment_scores))
    spans = np.stack([np.zeros_like(stops), stops], axis=1)
    return Predictions(thresholds, records, spans, labeled_fractions)


@dataclass(frozen=True, eq=False)
class LearnedScores:
    """Implements `PhotoScores`: one photo's results before any threshold."""

    rule: LearnedRule
    training_index: int  # Or NOT_IN_TRAINING_SET.
    fold: int
    probabilities: np.ndarray  # float32, (word_count,)
    features: Features  # Of this photo alone.
    segment_embeddings: np.ndarray  # (segment_count, feature_count)
    candidate_indices: np.ndarray  # (candidate_count,): the words that compete for segments and patches.
    log_densities: np.ndarray  # (candidate_count + 1, segment_count)

    @property
    def patch_logits_factory(self) -> Callable[[Regions], PatchLogits] | None:
        return self._compute_patch_logits if self.rule.patch_classifier else None

    def with_known_words(self, present_indices: list[int], is_allowed: np.ndarray) -> "LearnedScores":
        word_count = len(self.probabilities)  # Later words occur only in masks, and have no score here.
        present_indices = [index for index in present_indices if index < word_count]
        probabilities = self.probabilities * is_allowed[:word_count]
        probabilities[present_indices] = 1
        indices = np.union1d(self.candidate_indices, present_indices).astype(np.intp)
        has_new_words = len(indices) != len(self.candidate_indices)
        return replace(
            self,
            probabilities=probabilities,
            candidate_indices=indices,
            log_densities=self._compute_log_densities(indices) if has_new_words else self.log_densities,
        )

    @cached_property
    def segment_logits(self) -> PatchLogits | None:
        classifier, indices = self.rule.patch_classifier, self.candidate_indices
        if classifier is None:
            return None
        return classifier.compute_segment_logits(self.features, indices, self.probabilities[indices])

    def compute_segment_scores(self, threshold: float) -> np.ndarray:
        return self._score_matrix

    def get_segment_threshold(self, threshold: float) -> float:
        return threshold

    def select_words(self, threshold: float, top: int | None) -> list[tuple[int, float, int]]:
        indices = self.rule.word_classifier.select_words(self.probabilities, self.fold, threshold, top)
        return [
            (index, float(self.probabilities[index]), self._find_best_segment(index)) for index in indices
        ]

    def find_support(
        self, segment_index: int, word_index: int, threshold: float, token: np.ndarray | None = None
    ) -> Support:
        classifier = self.rule.patch_classifier
        if classifier and classifier.support:
            token = self.features.descriptors[0, segment_index] if token is None else token
            return classifier.support.find_support(
                classifier.embed_tokens(token), word_index, self.training_index
            )
        embedding = self.segment_embeddings[segment_index]
        if token is not None:
            embedding = self.rule.embedding.embed_segments(l2_normalize(token)[None])[0]
        return self.rule.segment_model.exemplars.find_support(embedding, word_index, self.fold)

    def _compute_patch_logits(self, regions: Regions) -> PatchLogits:
        assert self.rule.patch_classifier
        indices = self.candidate_indices
        return self.rule.patch_classifier.compute_patch_logits(regions, indices, self.probabilities[indices])

    def _find_best_segment(self, word_index: int) -> int:
        scores = self._score_matrix[:, word_index]
        return int(
            (scores if scores.any() else self._compute_log_densities(np.array([word_index]))[0]).argmax()
        )

    def _compute_log_densities(self, word_indices: np.ndarray) -> np.ndarray:
        return self.rule.segment_model.compute_log_densities(
            self.segment_embeddings[None], word_indices[None], np.array([self.fold])
        )[0]

    @cached_property
    def _score_matrix(self) -> np.ndarray:
        """float32, shape (segment_count, word_count); 0 for words that are not candidates."""
        indices = self.candidate_indices[None]
        matrix = np.zeros((len(self.segment_embeddings), len(self.probabilities)), np.float32)
        scores = self.rule.score_segments(
            self.features, indices, self.probabilities[indices], self.log_densities[None]
        )
        matrix[:, self.candidate_indices] = scores[0].T
        return matrix
