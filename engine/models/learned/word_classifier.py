"""Photo-level multi-label classification: which words a photo has.

Kernel ridge regression proposes candidates. A candidate's score is its calibrated probability times the
probability that the photo is in distribution.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.models.learned.calibration import Calibrator, Candidates, compute_sigmoid
from engine.models.learned.embedding import PhotoEmbeddings
from engine.models.learned.kernel_ridge import KernelRidgeModel
from engine.models.learned.out_of_distribution import OutOfDistributionDetector
from engine.models.learned.zero_shot_prior import ZeroShotPrior
from engine.models.rule import NOT_IN_TRAINING_SET
from engine.regions.features import Features
from engine.utils.serialization import stored

_EPSILON = 1e-4


class Proposal(NamedTuple):
    decision_scores: np.ndarray  # (photo_count, word_count)
    zero_shot_logits: np.ndarray  # (photo_count, word_count)
    word_indices: np.ndarray  # (photo_count, candidate_count), ascending in each row.


@stored(
    "word model",
    "vectors candidate_count calibration worth_a_guess most_for_others",
    added={
        "bursts": None,
        "familiarity": None,
        "prior": None,
        "newcomers": (),
        "likely": 0.5,
        "rarity_power": 0.5,
    },
    attributes={
        "vectors": "ridge",
        "calibration": "calibrator",
        "worth_a_guess": "min_probability",
        "most_for_others": "max_non_candidate_probability",
        "bursts": "group_ids",
        "familiarity": "ood_detector",
        "newcomers": "review_only_words",
        "likely": "confident_probability",
        "rarity_power": "rarity_exponent",
    },
)
@dataclass(frozen=True, eq=False)
class WordClassifier:
    """The fitted photo-level models. `WordClassifierConfig` and `RankingConfig` describe the scalars."""

    ridge: KernelRidgeModel
    candidate_count: int
    calibrator: Calibrator
    min_probability: float
    confident_probability: float
    rarity_exponent: float
    max_non_candidate_probability: float
    group_ids: np.ndarray | None = None  # Of the training photos. None if each is its own group.
    ood_detector: OutOfDistributionDetector | None = None
    prior: ZeroShotPrior | None = None  # None unless the descriptor has a text encoder.
    review_only_words: tuple[int, ...] = ()  # See `Candidates.is_review_only`.

    def get_folds(self, training_indices: np.ndarray) -> np.ndarray:
        """Return the index of the fit that excludes each photo; the last fit for NOT_IN_TRAINING_SET."""
        group_ids, fold_count = training_indices, self.ridge.fold_count
        if self.group_ids is not None:
            group_ids = np.append(self.group_ids, NOT_IN_TRAINING_SET)[training_indices]
        return np.where(training_indices == NOT_IN_TRAINING_SET, fold_count, group_ids % fold_count)

    def propose_words(self, embeddings: PhotoEmbeddings, features: Features, folds: np.ndarray) -> Proposal:
        scores = self.ridge.predict_scores(embeddings, folds)
        logits = np.zeros_like(scores)
        if self.prior:
            logits = self.prior.classifier.compute_logits(features, embeddings[0].dtype.type).astype(
                np.float32
            )
            scores += self.prior.weights[folds] * compute_sigmoid(logits)
        top_indices = np.argsort(-scores, axis=1, kind="stable")[:, : self.candidate_count]
        return Proposal(scores, logits, np.sort(top_indices, axis=1))

    def build_candidates(
        self, proposal: Proposal, folds: np.ndarray, log_densities: np.ndarray, areas: np.ndarray
    ) -> Candidates:
        indices = proposal.word_indices
        scores = np.take_along_axis(proposal.decision_scores, indices, 1)
        return Candidates(
            indices,
            scores,
            self.ridge.positive_counts[folds[:, None], indices],
            log_densities,
            areas,
            np.take_along_axis(proposal.zero_shot_logits, indices, 1),
            self.prior.reliabilities[folds[:, None], indices] if self.prior else np.zeros_like(scores),
            np.isin(indices, self.review_only_words),
        )

    def predict_probabilities(self, candidates: Candidates) -> np.ndarray:
        """Return float32 of shape (photo_count, candidate_count)."""
        probabilities = self.calibrator.predict_probabilities(candidates)
        if self.ood_detector:
            probabilities *= self.ood_detector.predict_inlier_probability(candidates)
        if self.prior:
            # Without positives, the decision score is the zero-shot probability, lowered by rejections.
            pseudo_counts = self.prior.half_weight_count * candidates.reliabilities
            weights = (pseudo_counts / (pseudo_counts + candidates.positive_counts)).astype(np.float32)
            uncalibrated = np.clip(candidates.decision_scores, _EPSILON, 1 - _EPSILON)
            probabilities += weights * (uncalibrated - probabilities)
        return probabilities

    def expand_to_vocabulary(
        self,
        probabilities: np.ndarray,
        candidates: Candidates,
        decision_scores: np.ndarray,
        folds: np.ndarray,
    ) -> np.ndarray:
        """Return shape (photo_count, word_count). Other words keep their order, below all candidates."""
        lowest = np.where(probabilities > 0, probabilities, 1).min(axis=1, keepdims=True)
        gaps = np.minimum(decision_scores - candidates.decision_scores.min(axis=1, keepdims=True), 0)
        expanded = lowest.clip(max=self.max_non_candidate_probability) * np.exp(gaps - 0.1)
        if not self.prior:
            expanded *= self.ridge.positive_counts[folds] > 0
        np.put_along_axis(expanded, candidates.word_indices, probabilities, axis=1)
        return expanded

    def select_words(
        self, probabilities: np.ndarray, fold: int, threshold: float, top: int | None
    ) -> list[int]:
        """Rank one photo's words from `probabilities`, shape (word_count,), and cut at `top` or `threshold`.

        With `top`, confident words come first. Of two equally unlikely words the rarer comes next, since it
        adds more to the expected macro precision and recall.
        """
        if top is None:
            ranking, top = probabilities, int(np.count_nonzero(probabilities >= np.float32(threshold)))
        else:
            precise = probabilities.astype(np.float64)
            counts = self.ridge.positive_counts[fold] + (self.prior.pseudo_counts[fold] if self.prior else 0)
            gains = (precise - self.min_probability) / np.maximum(counts, 1) ** self.rarity_exponent
            is_confident = precise >= self.confident_probability
            ranking = np.where(is_confident, 1 + precise, np.where(gains > 0, gains, precise - 1))
        ranked_indices = np.argsort(-ranking, kind="stable")[:top].tolist()
        return [word_index for word_index in ranked_indices if probabilities[word_index] > 0]
