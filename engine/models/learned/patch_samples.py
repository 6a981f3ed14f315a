"""One photo's sampled patches with their soft targets: the training data of the mask adapter."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.models.learned.config import MaskAdapterConfig
from engine.models.rule import PatchLogits
from engine.utils.arrays import softmax
from engine.utils.serialization import stored

EMBEDDING_SCALE = 400  # int8 steps per unit. Components of unit embeddings rarely exceed 127 / 400.

# anchor: The positions are a training photo's exemplar segments, and the targets their unadapted prediction.
# edits: The targets are a photo's unfinished edits, and the prediction elsewhere.
# finished, truth: They are a complete map, from review or from the dataset's ground truth.
SampleKind = Literal["anchor", "edits", "finished", "truth"]


@stored(
    "patch samples",
    "key digest kind words painted_words removed_words probabilities embeddings logits targets",
    added={"name": "", "level": 0, "segments": None},
)
@dataclass(frozen=True)
class PatchSamples:
    """Instances with the same `key` are equal. The class axis holds `words`, then the background."""

    key: str  # Hash of the model, the photo and its masks.
    digest: str  # Of the photo.
    kind: SampleKind
    words: tuple[str, ...]  # The photo's candidate words, then the other words in its masks.
    painted_words: tuple[str, ...]  # The words that its masks give.
    removed_words: tuple[
        str, ...
    ]  # The other words, if its masks exclude them or overwrite their prediction.
    probabilities: np.ndarray  # float32, (word_count,): the unadapted photo-level probabilities.
    embeddings: np.ndarray  # int8, (sample_count, feature_count): unit vectors times EMBEDDING_SCALE.
    logits: np.ndarray  # float16, (word_count + 1, sample_count): see `to_relative_logits`.
    targets: np.ndarray  # float32, (word_count + 1, sample_count): the area fraction that each stands for.
    # For evidence only; anchors have none of these.
    name: str = ""  # Of the photo.
    level: int = 0
    segments: np.ndarray | None = None  # uint8, (sample_count,): each patch's segment at `level`.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PatchSamples) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def is_complete(self) -> bool:
        return self.kind in ("finished", "truth")

    @property
    def float_embeddings(self) -> np.ndarray:
        return self.embeddings * np.float32(1 / EMBEDDING_SCALE)


def to_relative_logits(logits: np.ndarray, min_logit: float) -> np.ndarray:
    """Subtract each position's maximum from `logits`, (class_count, position_count), and clip below."""
    return np.maximum(logits - logits.max(axis=0), np.float32(min_logit))


def append_words(patch_logits: PatchLogits, word_indices: np.ndarray, min_logit: float) -> PatchLogits:
    """Convert to relative logits, and append the missing `word_indices` at `min_logit` and probability 0."""
    added_indices = np.setdiff1d(word_indices, patch_logits.word_indices).astype(np.intp)
    logits = to_relative_logits(patch_logits.logits, min_logit)
    return PatchLogits(
        np.append(patch_logits.word_indices, added_indices),
        np.pad(patch_logits.probabilities, (0, len(added_indices))),
        np.insert(logits, np.full(len(added_indices), len(logits) - 1), min_logit, axis=0),
        patch_logits.vectors,
    )


def complete_partial_targets(
    painted: np.ndarray, excluded: np.ndarray, patch_logits: PatchLogits, config: MaskAdapterConfig
) -> np.ndarray:
    """Add pseudo-labels for the part of a photo that its edits leave open.

    An excluded area takes the prediction without the excluded word. An unedited patch that resembles a
    painted word is ignored, since it may be more of that word. The other unedited patches take the
    prediction without the painted words, so that a word that was predicted on its surroundings leaves them.

    Args:
        painted, excluded: Each class's fraction of each patch, shape (class_count, patch_count).

    Returns:
        Targets of that shape.
    """
    logits, vectors = patch_logits.logits, patch_logits.vectors
    open_fractions = np.maximum(1 - painted.sum(axis=0), 0)
    excluded_fractions = np.minimum(excluded.max(axis=0), open_fractions)
    targets = painted + excluded_fractions * softmax(np.where(excluded > 0, -np.inf, logits), axis=0)
    is_painted_word = np.append(painted[:-1].any(axis=1), False)
    edited_fractions = targets.sum(axis=0)
    is_core = edited_fractions >= edited_fractions.max() / 2
    is_distinct = (vectors[is_core] @ vectors.T).max(axis=0) < config.same_object_cosine
    # A small touch-up says little about the rest of its photo.
    weight = min(config.max_unedited_weight, config.unedited_weight_per_area * edited_fractions.mean())
    unedited_weights = weight * (open_fractions - excluded_fractions) * is_distinct
    return targets + unedited_weights * softmax(np.where(is_painted_word[:, None], -np.inf, logits), axis=0)


def sample_patches(targets: np.ndarray, sample_count: int, balance: float) -> tuple[np.ndarray, np.ndarray]:
    """Draw at most `sample_count` patches by systematic sampling, stratified by majority class.

    Args:
        targets: Shape (class_count, patch_count). A patch whose targets are all 0 is never drawn.
        balance: 0 draws each class in proportion to its area, and 1 draws all classes equally often.

    Returns:
        The patch indices, and their targets scaled to area fractions: (class_count, len(indices)).
    """
    patch_indices = np.random.default_rng(0).permutation(np.flatnonzero(targets.any(axis=0)))
    if not len(patch_indices):
        return patch_indices, targets[:, :0]
    labels = targets.argmax(axis=0)
    patch_indices = patch_indices[np.argsort(labels[patch_indices], kind="stable")]
    class_sizes = np.bincount(labels[patch_indices])
    cumulative = np.cumsum(class_sizes[labels[patch_indices]] ** -balance)
    positions = (np.arange(sample_count) + 0.5) / sample_count * cumulative[-1]
    indices = np.unique(patch_indices[np.searchsorted(cumulative, positions)])
    drawn_labels = labels[indices]
    weights = class_sizes[drawn_labels] / np.bincount(drawn_labels)[drawn_labels] / targets.shape[1]
    return indices, (targets[:, indices] * weights).astype(np.float32)


def quantize_embeddings(embeddings: np.ndarray) -> np.ndarray:
    return np.round(embeddings * EMBEDDING_SCALE).clip(-127, 127).astype(np.int8)
