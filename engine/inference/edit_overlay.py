"""Application of a photo's stored edits to a draft's pixels and segment scores."""

from collections.abc import Iterable, Sequence

import numpy as np

from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.types.edits import NO_WORD, NOT_EDITED, PhotoEdits
from engine.types.mask import SampleGrid
from engine.types.vocabulary import get_word_index, index_vocabulary, normalize_word

_MIN_EDITED_FRACTION = 0.5  # Edits decide a segment's label if they cover more of it than this.


def extend_vocabulary(vocabulary: tuple[str, ...], edits: PhotoEdits) -> tuple[str, ...]:
    """Append the words of `edits` that `vocabulary` lacks."""
    word_indices = index_vocabulary(vocabulary) if edits else {}
    new_words = {key: word for word in edits.words if (key := normalize_word(word)) not in word_indices}
    return (*vocabulary, *new_words.values()) if new_words else vocabulary


def list_edited_words(photos: Iterable[Photo]) -> tuple[str, ...]:
    """List the distinct words of the photos' stored instances."""
    return tuple(dict.fromkeys(word for photo in photos if photo.edits for word in photo.edits.words))


def overlay_edits(
    draft: np.ndarray,
    grid: SampleGrid,
    edits: PhotoEdits,
    words: Sequence[str],
    instance_values: Sequence[int],
) -> None:
    """Draw `edits` on `draft`, in place. Time and memory follow the edits' bounding box.

    Args:
        draft: Indices into `words`, or NO_WORD; signed integers of shape `grid.shape`.
        instance_values: The value to draw for each of `edits.instance_words`.
    """
    rows, columns = edits.get_window(grid)
    index_dtype = np.min_scalar_type(NOT_EDITED - len(edits.edits))
    edit_map = edits.render_map(SampleGrid(grid.x[columns], grid.y[rows]), index_dtype)
    window = draft[rows, columns]
    for excluded_word, is_excluded in edit_map.exclusions.items():
        for value, word in enumerate(words):
            if normalize_word(word) == normalize_word(excluded_word):
                np.copyto(window, NO_WORD, where=is_excluded & (window == value))
    lookup_table = np.array([*instance_values, NOT_EDITED, NO_WORD], draft.dtype)
    for top in range(0, len(window), 64):  # `take` widens its indices to 8 bytes, so keep them in the cache.
        indices = edit_map.indices[top : top + 64]
        np.copyto(window[top : top + 64], lookup_table.take(indices), where=indices != NOT_EDITED)


def overlay_words(
    draft: np.ndarray, grid: SampleGrid, edits: PhotoEdits, vocabulary: tuple[str, ...]
) -> None:
    """Draw `edits` on a map of indices into `vocabulary`, in place."""
    word_indices = [get_word_index(word, vocabulary) for word in edits.instance_words.values()]
    overlay_edits(draft, grid, edits, vocabulary, word_indices)


def apply_edits_to_segments(
    scores: np.ndarray, regions: Regions, edits: PhotoEdits, vocabulary: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Give a segment that edits mostly cover their most frequent label, with a score of 1.

    A word that is excluded from most of a segment scores 0 there.

    Args:
        scores: float32, shape (segment_count, len(vocabulary)).

    Returns:
        The new scores, and whether edits decide each segment's label: bool, shape (segment_count,).
    """
    scores, is_edited = scores.copy(), np.zeros(len(scores), bool)
    edit_map = edits.render_map(SampleGrid.from_size(regions.size))
    instance_labels = [get_word_index(word, vocabulary) for word in edit_map.words]
    labels, label_indices = np.unique([*instance_labels, NOT_EDITED, NO_WORD], return_inverse=True)
    label_map = label_indices[edit_map.indices]  # Index 0 is NOT_EDITED, the lowest label.
    for level, segment_map in zip(regions.levels, regions.maps, strict=True):
        start = regions.get_segment_index(level, 0)
        level_scores, level_is_edited = scores[start : start + level], is_edited[start : start + level]
        counts = np.bincount((label_map * level + segment_map).ravel(), minlength=len(labels) * level)
        counts = counts.reshape(len(labels), level)
        min_counts = _MIN_EDITED_FRACTION * counts.sum(axis=0)
        for word, is_excluded in edit_map.exclusions.items():
            if (word_index := index_vocabulary(vocabulary).get(normalize_word(word))) is not None:
                is_covered = np.bincount(segment_map[is_excluded], minlength=level) > min_counts
                level_scores[is_covered, word_index] = 0
                level_is_edited |= is_covered & ~level_scores.any(axis=1)
        for segment in np.flatnonzero(counts[1:].sum(axis=0) > min_counts):
            level_scores[segment], level_is_edited[segment] = 0, True
            if (label := labels[1 + counts[1:, segment].argmax()]) != NO_WORD:
                level_scores[segment, label] = 1
    return scores, is_edited
