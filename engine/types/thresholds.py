"""Per-word thresholds, which override the shared threshold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from engine.types.vocabulary import normalize_word
from engine.utils.serialization import stored


@stored("thresholds", "entries")
@dataclass(frozen=True)
class Thresholds(Mapping[str, float]):
    """An immutable mapping from words to their own thresholds. Any other word uses the shared threshold.

    Lookups normalize the word, so they ignore its case.
    """

    entries: tuple[tuple[str, float], ...] = ()  # (normalized word, threshold), sorted.

    def __getitem__(self, word: str) -> float:
        return self._by_key[normalize_word(word)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key)

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def _by_key(self) -> dict[str, float]:
        return dict(self.entries)

    def with_values(self, values: Mapping[str, float | None]) -> "Thresholds":
        """Copy the mapping with `values` added. None removes a word's threshold."""
        merged = {**self._by_key, **{normalize_word(word): value for word, value in values.items()}}
        return Thresholds(
            tuple(sorted((key, float(value)) for key, value in merged.items() if value is not None))
        )

    def resolve_array(self, vocabulary: Sequence[str], shared_threshold: float) -> np.ndarray:
        """Return the threshold in effect for each word: float32 like the scores, shape (word_count,)."""
        thresholds = np.full(len(vocabulary), shared_threshold, np.float32)
        if self:
            word_indices, values = _index_entries(self, tuple(vocabulary))
            thresholds[word_indices] = values
        return thresholds

    def saturate_scores(
        self, vocabulary: Sequence[str], word_indices: np.ndarray, scores: np.ndarray
    ) -> np.ndarray:
        """Set the scores of words with their own threshold to 1 or 0, so that no shared threshold matters.

        `word_indices` index `vocabulary`, with -1 for no word, and have the shape of `scores`.
        """
        if not self:
            return scores
        thresholds = np.append(self.resolve_array(vocabulary, np.nan), np.float32("nan"))[word_indices]
        return np.where(np.isnan(thresholds), scores, scores >= thresholds)


NO_WORD_THRESHOLDS = Thresholds()


@lru_cache(maxsize=16)  # Called at every slider step.
def _index_entries(thresholds: Thresholds, vocabulary: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    word_indices = [index for index, word in enumerate(vocabulary) if word in thresholds]
    values = [thresholds[vocabulary[index]] for index in word_indices]
    return np.array(word_indices, np.intp), np.array(values, np.float32)
