"""One photo's scores with the mask adapter applied to where its words go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.models.learned.mask_model import MaskModel
from engine.models.learned.patch_classifier import compute_position_scores
from engine.models.rule import PatchLogits, PhotoScores, Support
from engine.regions.regions import Regions


@dataclass(frozen=True, eq=False)
class AdaptedScores:
    """Implements `PhotoScores`. The photo's list of words is unadapted."""

    scores: PhotoScores
    model: MaskModel  # Fitted without the photo's own masks.
    vocabulary: tuple[str, ...]  # `Space.label_vocabulary`
    present_indices: Sequence[int] = ()
    is_allowed: np.ndarray | None = None

    @property
    def patch_logits_factory(self) -> Callable[[Regions], PatchLogits] | None:
        return self._compute_patch_logits

    def with_known_words(self, present_indices: list[int], is_allowed: np.ndarray) -> "AdaptedScores":
        scores = self.scores.with_known_words(present_indices, is_allowed)
        return replace(self, scores=scores, present_indices=present_indices, is_allowed=is_allowed)

    @property
    def segment_logits(self) -> PatchLogits:
        assert self.scores.segment_logits
        return self._adapt_logits(self.scores.segment_logits)

    def compute_segment_scores(self, threshold: float) -> np.ndarray:
        return self._score_matrix

    def get_segment_threshold(self, threshold: float) -> float:
        return self.scores.get_segment_threshold(threshold)

    def select_words(self, threshold: float, top: int | None) -> list[tuple[int, float, int]]:
        segment_scores = self.compute_segment_scores(threshold)
        return [
            (
                index,
                score,
                int(segment_scores[:, index].argmax()) if segment_scores[:, index].any() else segment,
            )
            for index, score, segment in self.scores.select_words(threshold, top)
        ]

    def find_support(
        self, segment_index: int, word_index: int, threshold: float, token: np.ndarray | None = None
    ) -> Support:
        return self.scores.find_support(segment_index, word_index, threshold, token)

    @cached_property
    def _score_matrix(self) -> np.ndarray:
        word_indices, probabilities, logits, _ = self.segment_logits
        matrix = np.zeros((logits.shape[1], len(self.vocabulary)), np.float32)
        matrix[:, word_indices] = compute_position_scores(logits, probabilities).T
        return matrix

    def _compute_patch_logits(self, regions: Regions) -> PatchLogits:
        assert self.scores.patch_logits_factory
        return self._adapt_logits(self.scores.patch_logits_factory(regions))

    def _adapt_logits(self, logits: PatchLogits) -> PatchLogits:
        adapted = self.model.adapt_logits(logits, self.vocabulary, self.is_allowed)
        adapted.probabilities[np.isin(adapted.word_indices, self.present_indices)] = 1
        return adapted
