"""Typed findings of training and prediction. `engine.visualization.messages` turns them into sentences."""

from dataclasses import dataclass
from enum import Enum, auto

from engine.utils.serialization import stored


@dataclass(frozen=True)
class PartialLabels:
    """No training photo is fully keyworded."""


@dataclass(frozen=True)
class OutOfDistributionPhotos:
    """Many photos without keywords show none of the words."""

    fraction: float


@dataclass(frozen=True)
class ZeroShotScores:
    """Scores depend on the zero-shot classifier."""

    held_out_photo_count: int
    vocabulary: tuple[str, ...]
    words_without_positives: tuple[str, ...]


@dataclass(frozen=True)
class UninformativeKeywords:
    """These keywords are independent of the picture, and were not learned."""

    words: tuple[str, ...]


Diagnostic = PartialLabels | OutOfDistributionPhotos | ZeroShotScores | UninformativeKeywords


class UnlabeledCause(Enum):
    """Why a segment or a point has no word."""

    CORRECTED = auto()  # An edit says so.
    NO_MATCH = auto()  # No training segment reaches the `paper` rule's threshold.
    CONTEXT = auto()  # The photo has the best word, but not here.
    NO_SIMILAR_WORD = auto()
    BELOW_THRESHOLD = auto()
    BACKGROUND = auto()  # The background class wins.


@dataclass(frozen=True)
class UnlabeledReason:
    cause: UnlabeledCause
    best_word: str


@stored("note", "kind text words")
@dataclass(frozen=True)
class Note:
    """A `Diagnostic` as a space file and a report store it."""

    kind: str  # "uninformative", "partial", "estimates" or "threshold".
    text: str  # Whole sentences, as plain text.
    words: tuple[str, ...] = ()  # The words that it refers to.
