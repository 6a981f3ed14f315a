"""The protocols that every rule implements, and the types that they exchange."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from engine.models.config import TrainingConfig
from engine.models.diagnostics import Diagnostic
from engine.models.predictions import Predictions
from engine.models.threshold_curves import ThresholdCurves
from engine.models.training_set import TrainingSet
from engine.regions.features import Features
from engine.regions.regions import Regions
from engine.utils.errors import Progress

CAPTION_LENGTH = 5
MIN_LEARNED_FEATURE_COUNT = 128  # Shorter descriptors are handcrafted features, not network embeddings.
UNLABELED = -1  # Sentinel word index.
NOT_IN_TRAINING_SET = -1  # Sentinel training index.


class Support(NamedTuple):
    """The training photos that contribute to a segment's score for a word, as parallel arrays."""

    photo_indices: np.ndarray
    segment_indices: np.ndarray  # Of each photo's segment that contributes most.
    similarities: np.ndarray
    weights: np.ndarray


class PatchLogits(NamedTuple):
    """The logits of a photo's candidate words at each patch, or at each segment."""

    word_indices: np.ndarray
    probabilities: np.ndarray
    logits: np.ndarray  # Shape (word_count + 1, patch_count); the last row is the background.
    vectors: np.ndarray  # Unit patch embeddings, shape (patch_count, feature_count).

    @property
    def candidate_indices(self) -> np.ndarray:
        """The vocabulary index of each row of `logits`."""
        return np.append(self.word_indices, UNLABELED)

    def select_labels(self, threshold: float) -> np.ndarray:
        """Return each patch's best word if its probability reaches `threshold`, or else UNLABELED."""
        labels = np.where(self.probabilities >= threshold, self.word_indices, UNLABELED)
        return np.append(labels, UNLABELED)[self.logits.argmax(axis=0)]


class PhotoScores(Protocol):
    """The scores of one photo under one rule."""

    @property
    def patch_logits_factory(self) -> Callable[[Regions], PatchLogits] | None:
        """The function that computes patch logits, or None if the rule has no patch-level output."""

    @property
    def segment_logits(self) -> PatchLogits | None:
        """The logits of the segments, or None if the rule has no patch-level output."""

    def with_known_words(self, present_indices: list[int], is_allowed: np.ndarray) -> "PhotoScores":
        """Condition the scores for localization on words known to be present, and on a mask of words.

        `is_allowed` is bool, shape (word_count,).
        """

    def compute_segment_scores(self, threshold: float) -> np.ndarray:
        """Compute the scores: float32, shape (segment_count, word_count)."""

    def get_segment_threshold(self, threshold: float) -> float:
        """Return the minimum score that labels a segment."""

    def select_words(self, threshold: float, top: int | None) -> list[tuple[int, float, int]]:
        """Select (word index, score, segment index) triples, in order of rank."""

    def find_support(
        self, segment_index: int, word_index: int, threshold: float, token: np.ndarray | None = None
    ) -> Support:
        """Find the support for a segment or, if the rule has patch logits, for a patch `token` in it."""


class Rule(Protocol):
    """A model that learns scores from keywords. Each implementation is `stored`.

    `training_indices` holds each photo's index in the training set, or NOT_IN_TRAINING_SET. A training photo
    is scored without its own keywords.
    """

    @property
    def is_calibrated(self) -> bool:
        """Whether scores are probabilities that do not depend on the threshold."""

    @property
    def word_embeddings(self) -> np.ndarray | None:
        """The text embedding of each word, if the rule uses them."""

    @property
    def has_patch_logits(self) -> bool:
        """Whether its scores have logits for patches and segments, which masks can adapt."""

    def get_word_descriptions(self, vocabulary: Sequence[str]) -> list[str]:
        """Return the description that was embedded with each word of the space's `vocabulary`, or ""."""

    def score_photos(self, features: Features, training_indices: np.ndarray) -> Iterator[PhotoScores]: ...

    def predict_words(
        self, features: Features, training_indices: np.ndarray, thresholds: np.ndarray, progress: Progress
    ) -> Predictions: ...

    def predict_captions(
        self, features: Features, training_indices: np.ndarray, predicted_words: np.ndarray
    ) -> np.ndarray:
        """Predict CAPTION_LENGTH words per photo, given those at the threshold; both PREDICTION_DTYPE."""

    def compute_exemplar_logits(self, max_photo_count: int) -> dict[int, PatchLogits]:
        """Classify the stored segments of training photos that cover the vocabulary, by training index."""

    def remove_prompts(self, digests: Collection[str]) -> "Rule":
        """Drop a version 0.2 space's point prompts on these photos. Returns this rule if it has none."""


class TrainableRule(Rule, Protocol):
    """A rule that a method can name. `rule_types` lists them."""

    @staticmethod
    def get_threshold_grid(features: Features) -> np.ndarray:
        """Return the thresholds to sweep, in ascending order."""

    @staticmethod
    def train_rule(
        training_set: TrainingSet,
        thresholds: np.ndarray,
        base_rule: "Rule | None",
        config: TrainingConfig,
        progress: Progress,
    ) -> "TrainingResult":
        """Fit and validate, optionally reusing hyperparameters of `base_rule`, trained at other levels."""


class TrainingResult(NamedTuple):
    rule: Rule
    validation: ThresholdCurves
    threshold: float  # The best threshold on the validation photos.
    diagnostics: tuple[Diagnostic, ...] = ()


def fit_z_scores(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit equation 11's mean and inverse standard deviation over all segments.

    Both are float32, shape (feature_count,). A constant feature gets a scale of 0.
    """
    values = descriptors.reshape(-1, descriptors.shape[-1]).astype(np.float32, copy=False)
    mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
    deviation = np.sqrt(np.square(values - mean).mean(axis=0, dtype=np.float64))
    is_varying = deviation > 1e-6 * np.abs(mean) + 1e-12
    return mean, np.divide(1, deviation, out=np.zeros_like(deviation), where=is_varying).astype(np.float32)
