"""Proposing an initial vocabulary for a dataset without keywords."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.analysis.search.index import SAMPLE_SIZE
from engine.regions.extractor import Extractor
from engine.regions.features import extract_features
from engine.regions.text_embeddings import embed_texts
from engine.types.dataset import Photo
from engine.utils.errors import Progress, ignore_progress
from engine.utils.resource_paths import RESOURCE_DIRECTORY

DEFAULT_WORD_COUNT = 24
_MIN_SAMPLE_SIZE = 64  # Photos that are extracted even if uncached: a few seconds.
_LOGIT_SCALE = 100  # Approximately the logit scale of SigLIP 2's training.
# Fraction of the photo's similarity subtracted from a segment's. Without it, the sky above a tiger matches
# "tiger".
_CONTEXT_WEIGHT = 0.4
_MIN_GAIN = 0.005  # Minimum marginal coverage of a proposed word, as a fraction of the dataset.


class StarterWord(NamedTuple):
    word: str
    example_index: int  # The index of the photo that shows it best.


def load_common_words() -> list[str]:
    lines = (RESOURCE_DIRECTORY / "starter-words.txt").read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def propose_starter_words(
    photos: Sequence[Photo],
    extractor: Extractor,
    progress: Progress = ignore_progress,
    count: int = DEFAULT_WORD_COUNT,
) -> list[StarterWord]:
    """Select words by greedy coverage of zero-shot SigLIP scores, which suppresses synonyms."""
    words = load_common_words()
    text_embeddings = embed_texts(words, extractor, progress)
    sample_indices = _sample_photo_indices(photos, extractor)
    usable_indices, features = extract_features(
        [photos[index] for index in sample_indices], extractor, progress
    )
    if features.siglip_embeddings is None or features.segment_siglip_embeddings is None:
        return []
    photo_scores = features.siglip_embeddings.astype(np.float32) @ text_embeddings.T
    segment_scores = features.segment_siglip_embeddings.astype(np.float32) @ text_embeddings.T
    similarities = np.concatenate(
        [photo_scores, (segment_scores - _CONTEXT_WEIGHT * photo_scores[:, None]).reshape(-1, len(words))]
    )
    # Photos get half of the total weight, and segments the other half in proportion to their area.
    weights = np.concatenate(
        [np.full(len(photo_scores), 1 / len(photo_scores)), features.areas.ravel() / features.areas.sum()]
    )
    selected_indices = select_greedy_cover(
        np.exp(_LOGIT_SCALE * (similarities - similarities.max(axis=1, keepdims=True))), weights / 2, count
    )
    example_indices = usable_indices[(photo_scores + segment_scores.max(axis=1)).argmax(axis=0)]
    return [
        StarterWord(words[word_index], sample_indices[example_indices[word_index]])
        for word_index in selected_indices
    ]


def select_greedy_cover(scores: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Select up to `count` word indices by greedy maximization of the facility-location objective.

    Args:
        scores: How well each word covers each item, in 0..1, shape (item_count, word_count).
        weights: Item weights that sum to 1, shape (item_count,).
    """
    selected_indices: list[int] = []
    coverage = np.zeros(len(scores), scores.dtype)
    while len(selected_indices) < count:
        gains = weights @ np.maximum(scores - coverage[:, None], 0)
        if gains.max() < _MIN_GAIN:
            break
        selected_indices.append(int(gains.argmax()))
        coverage = np.maximum(coverage, scores[:, selected_indices[-1]])
    return selected_indices


def _sample_photo_indices(photos: Sequence[Photo], extractor: Extractor) -> list[int]:
    """Sample photo indices in digest order, which is pseudorandom and independent of file names."""
    candidate_indices = sorted(range(len(photos)), key=lambda index: photos[index].digest)[:SAMPLE_SIZE]
    cached_positions = set(extractor.find_cached_photos([photos[index] for index in candidate_indices]))
    return [
        index
        for position, index in enumerate(candidate_indices)
        if position < _MIN_SAMPLE_SIZE or position in cached_positions
    ]
