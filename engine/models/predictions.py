"""The predicted words of many photos at every threshold."""

from dataclasses import dataclass, replace

import numpy as np

from engine.types.thresholds import NO_WORD_THRESHOLDS, Thresholds
from engine.utils.serialization import stored

# One predicted word: the photo index, the vocabulary index, the score and the source segment's index.
PREDICTION_DTYPE = np.dtype([("photo", "<i4"), ("word", "<i4"), ("score", "<f4"), ("row", "u1")])


def find_nearest_step(thresholds: np.ndarray, threshold: float) -> int:
    return int(np.abs(thresholds - threshold).argmin())


@stored(
    "predictions",
    "thresholds words spans labelled",
    added={"word_thresholds": NO_WORD_THRESHOLDS, "vocabulary": ()},
    attributes={"labelled": "labeled_fractions"},
)
@dataclass(frozen=True, eq=False)
class Predictions:
    thresholds: np.ndarray  # Ascending, shape (threshold_count,).
    words: np.ndarray  # PREDICTION_DTYPE. Within a span, each photo's words are sorted by descending score.
    spans: np.ndarray  # Shape (threshold_count, 2): start and stop in `words` for each threshold.
    labeled_fractions: np.ndarray  # Fraction of segments with a label, shape (threshold_count,).
    word_thresholds: Thresholds = NO_WORD_THRESHOLDS  # Only for a calibrated rule, whose spans are nested.
    vocabulary: tuple[str, ...] = ()  # Resolves `word_thresholds`.

    def with_word_thresholds(self, word_thresholds: Thresholds, vocabulary: tuple[str, ...]) -> "Predictions":
        return replace(self, word_thresholds=word_thresholds, vocabulary=vocabulary)

    def get_words_at(self, threshold: float) -> np.ndarray:
        """Return the records that reach their word's own threshold, or else the shared `threshold`."""
        if not self.word_thresholds:
            return self.get_span_at(threshold)
        shared_threshold = self.thresholds[find_nearest_step(self.thresholds, threshold)]
        thresholds = self.word_thresholds.resolve_array(self.vocabulary, shared_threshold)
        records = self.get_span_at(thresholds.min())
        return records[records["score"] >= thresholds[records["word"]]]

    def get_span_at(self, threshold: float) -> np.ndarray:
        """Return the records at `threshold`, ignoring `word_thresholds`."""
        start, stop = self.spans[find_nearest_step(self.thresholds, threshold)]
        return self.words[start:stop]
