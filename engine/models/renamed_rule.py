"""An adapter that presents a trained rule under a renamed vocabulary, in which words may be merged."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.models.diagnostics import Note
from engine.models.learned.mask_adapter import MaskAdapter
from engine.models.predictions import Predictions
from engine.models.rule import PatchLogits, PhotoScores, Rule, Support
from engine.models.threshold_curves import ThresholdCurves
from engine.models.training_index import TrainingIndex
from engine.regions.features import Features
from engine.regions.regions import Regions
from engine.utils.errors import Progress
from engine.utils.serialization import stored


@stored(
    "renamed rule",
    "rule word_map renames vocabulary training_index validation classes notes saved_colors mask_adapter",
)
@dataclass(frozen=True, eq=False)
class RenamedRule:
    """A merged word scores the maximum of its source words.

    `vocabulary` and the fields after it hold the space's values before the renaming, for undo.
    """

    rule: Rule
    word_map: np.ndarray  # The new index of each of `rule`'s words: int32, shape (source_word_count,).
    renames: tuple[tuple[str, str], ...]  # The sorted items of the `Dataset.renamed_words` that it applies.
    vocabulary: tuple[str, ...]
    training_index: TrainingIndex
    validation: dict[str, ThresholdCurves]
    classes: tuple[str, ...]
    notes: tuple[Note, ...]
    saved_colors: tuple[tuple[str, str], ...]
    mask_adapter: MaskAdapter | None

    @cached_property
    def source_indices(self) -> np.ndarray:
        """The index of each new word's first source word: shape (word_count,)."""
        return np.unique(self.word_map, return_index=True)[1]

    @cached_property
    def is_merged(self) -> np.ndarray:
        """Whether each new word has several source words: bool, shape (word_count,)."""
        return np.bincount(self.word_map) > 1

    @property
    def is_calibrated(self) -> bool:
        return self.rule.is_calibrated

    @property
    def has_patch_logits(self) -> bool:
        return self.rule.has_patch_logits

    @property
    def word_embeddings(self) -> np.ndarray | None:
        embeddings = self.rule.word_embeddings
        return None if embeddings is None else embeddings[self.source_indices]

    def get_word_descriptions(self, vocabulary: Sequence[str]) -> list[str]:
        descriptions = self.rule.get_word_descriptions(self.vocabulary)
        return [descriptions[index] for index in self.source_indices]

    def score_photos(self, features: Features, training_indices: np.ndarray) -> Iterator[PhotoScores]:
        for scores in self.rule.score_photos(features, training_indices):
            yield _MergedScores(scores, self.word_map) if self.is_merged.any() else scores

    def predict_words(
        self, features: Features, training_indices: np.ndarray, thresholds: np.ndarray, progress: Progress
    ) -> Predictions:
        predictions = self.rule.predict_words(features, training_indices, thresholds, progress)
        records, spans = self._merge_records(predictions.words, predictions.spans)
        return replace(predictions, words=records, spans=spans)

    def predict_captions(
        self, features: Features, training_indices: np.ndarray, predicted_words: np.ndarray
    ) -> np.ndarray:
        source_records = predicted_words.copy()
        source_records["word"] = self.source_indices[predicted_words["word"]]
        captions = self.rule.predict_captions(features, training_indices, source_records)
        return self._merge_records(captions, np.array([[0, len(captions)]]))[0]

    def compute_exemplar_logits(self, max_photo_count: int) -> dict[int, PatchLogits]:
        source_logits = self.rule.compute_exemplar_logits(max_photo_count)
        return {index: _merge_logits(logits, self.word_map) for index, logits in source_logits.items()}

    def remove_prompts(self, digests: Collection[str]) -> "RenamedRule":
        rule = self.rule.remove_prompts(digests)
        return self if rule is self.rule else replace(self, rule=rule)

    def _merge_records(self, records: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Reindex PREDICTION_DTYPE `records`, and keep the first of each (photo, word) in each of `spans`."""
        records = records.copy()
        records["word"] = self.word_map[records["word"]]
        positions, is_kept = np.flatnonzero(self.is_merged[records["word"]]), np.ones(len(records), bool)
        keys = records["photo"][positions].astype(np.int64) * len(self.word_map) + records["word"][positions]
        for start, stop in np.searchsorted(positions, spans):
            first_offsets = np.unique(keys[start:stop], return_index=True)[1]
            is_kept[np.delete(positions[start:stop], first_offsets)] = False
        return records[is_kept], np.append(0, is_kept.cumsum())[spans]


@dataclass(frozen=True, eq=False)
class _MergedScores:
    """`PhotoScores` whose word indices are mapped by `word_map`."""

    scores: PhotoScores
    word_map: np.ndarray

    @property
    def patch_logits_factory(self) -> Callable[[Regions], PatchLogits] | None:
        factory = self.scores.patch_logits_factory
        return None if factory is None else lambda regions: _merge_logits(factory(regions), self.word_map)

    @cached_property
    def segment_logits(self) -> PatchLogits | None:
        logits = self.scores.segment_logits
        return None if logits is None else _merge_logits(logits, self.word_map)

    def with_known_words(self, present_indices: list[int], is_allowed: np.ndarray) -> PhotoScores:
        source_indices = np.flatnonzero(np.isin(self.word_map, present_indices)).tolist()
        return replace(self, scores=self.scores.with_known_words(source_indices, is_allowed[self.word_map]))

    def compute_segment_scores(self, threshold: float) -> np.ndarray:
        return _reduce_max(self.scores.compute_segment_scores(threshold).T, self.word_map).T

    def get_segment_threshold(self, threshold: float) -> float:
        return self.scores.get_segment_threshold(threshold)

    def select_words(self, threshold: float, top: int | None) -> list[tuple[int, float, int]]:
        duplicate_count = len(self.word_map) - int(self.word_map.max()) - 1
        selected: dict[int, tuple[int, float, int]] = {}
        for source_index, score, segment_index in self.scores.select_words(
            threshold, top and top + duplicate_count
        ):
            word_index = int(self.word_map[source_index])
            selected.setdefault(word_index, (word_index, score, segment_index))
        return list(selected.values())[:top]

    def find_support(
        self, segment_index: int, word_index: int, threshold: float, token: np.ndarray | None = None
    ) -> Support:
        source_indices = np.flatnonzero(self.word_map == word_index)
        source_scores = self.scores.compute_segment_scores(threshold)[segment_index, source_indices]
        return self.scores.find_support(
            segment_index, int(source_indices[source_scores.argmax()]), threshold, token
        )


def _merge_logits(source: PatchLogits, word_map: np.ndarray) -> PatchLogits:
    word_indices = word_map[source.word_indices]
    return source._replace(
        word_indices=np.unique(word_indices),
        probabilities=_reduce_max(source.probabilities, word_indices),
        logits=_reduce_max(source.logits, np.append(word_indices, len(word_map))),
    )


def _reduce_max(rows: np.ndarray, group_ids: np.ndarray) -> np.ndarray:
    """Take the maximum of the `rows` that share a group id, in ascending order of id."""
    order = np.argsort(group_ids)
    return np.maximum.reduceat(rows[order], np.unique(group_ids[order], return_index=True)[1])
