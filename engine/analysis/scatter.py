"""The contents of a scatter plot: a projection's colors, legend and word positions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from engine.analysis.projection import Projection
from engine.analysis.study import Study
from engine.models.rule import UNLABELED
from engine.regions.regions import list_segments
from engine.types.dataset import Photo
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.vocabulary import get_word_index, has_complete_keywords
from engine.utils.validation import check_type, make_argument_error
from engine.visualization.colors import ERROR_COLOR, WORD_PALETTE, get_word_colors

COLOR_MODES = ("word", "keyword", "error", "level", "directory")
NO_CATEGORY = -1  # The point is drawn in gray, behind the others.
_ERROR_CATEGORIES = {"not checked": "#e0b040", "a keyword": "#56b4e9", "not a keyword": ERROR_COLOR}
_WORD_NEIGHBOR_COUNT = 100
_DENSITY_RADIUS = 0.04  # In the units of `Projection.positions`.


class Category(NamedTuple):
    name: str
    color: str
    point_count: int


class WordMarker(NamedTuple):
    word: str
    color: str
    x: float
    y: float


@dataclass(frozen=True, eq=False)
class Scatter:
    """All arrays have shape (point_count,), in the order of the projection's points."""

    projection: Projection
    photos: Sequence[Photo]
    segments: Sequence[tuple[int, int]]  # The (level, segment) of each segment index; empty for photos.
    color_by: str
    word_indices: np.ndarray  # Into `projection.labels.vocabulary`; UNLABELED below the threshold.
    scores: np.ndarray
    category_indices: np.ndarray  # Into `categories`, or NO_CATEGORY.
    categories: Sequence[Category]
    is_included: np.ndarray  # False for the points that the chosen word filters out.
    draw_order: np.ndarray  # Point indices, back to front.
    markers: Sequence[WordMarker]  # The chosen word, then by descending number of points.

    @property
    def legend(self) -> list[Category]:
        """The categories that have points, largest first. Predicted words have `markers` instead."""
        categories = [category for category in self.categories if category.point_count]
        return [] if self.color_by == "word" else sorted(categories, key=lambda entry: -entry.point_count)

    def get_word(self, point_index: int) -> str | None:
        word_index = self.word_indices[point_index]
        return None if word_index == UNLABELED else self.projection.labels.vocabulary[word_index]

    def get_segment(self, point_index: int) -> tuple[int, int] | None:
        """Return a point's (level, segment), or None if the points are photos."""
        return self.segments[self.projection.segment_indices[point_index]] if self.segments else None

    def get_photo(self, point_index: int) -> Photo:
        return self.photos[self.projection.photo_indices[point_index]]

    def group_by_photo(self, point_indices: Iterable[int]) -> dict[int, list[int]]:
        """Map each photo index to its points, in the order of `point_indices`."""
        points_by_photo: dict[int, list[int]] = {}
        for point_index in point_indices:
            points_by_photo.setdefault(int(self.projection.photo_indices[point_index]), []).append(
                point_index
            )
        return points_by_photo

    def list_segments(self, point_indices: Iterable[int]) -> list[tuple[int, int]]:
        return list(filter(None, map(self.get_segment, point_indices)))

    def find_commonest_word(self, point_indices: np.ndarray) -> str | None:
        word_indices = self.word_indices[point_indices]
        counts = np.bincount(word_indices[word_indices != UNLABELED])
        return self.projection.labels.vocabulary[counts.argmax()] if len(counts) else None

    def list_rows(self) -> list[Sequence[object]]:
        """List a header, and one row for each point."""
        rows: list[Sequence[object]] = [("image", "level", "segment", "x", "y", "word", "score")]
        for index, (x, y) in enumerate(self.projection.positions.astype(float).round(5).tolist()):
            word = self.get_word(index)
            score = round(float(self.scores[index]), 4) if word else ""
            rows.append(
                (self.get_photo(index).name, *(self.get_segment(index) or ("", "")), x, y, word, score)
            )
        return rows


def build_scatter(
    projection: Projection, study: Study, color_by: str = "word", word: str | None = None
) -> Scatter:
    """Color the points at the thresholds of the study's space.

    Args:
        color_by: One of COLOR_MODES. A photo with several keywords gets the color of its rarest.
        word: Color only the points with this predicted word or, by "keyword", with this keyword.
    """
    check_type("projection", projection, Projection)
    if color_by not in COLOR_MODES:
        raise make_argument_error("color_by", color_by, f"one of {', '.join(COLOR_MODES)}")
    if color_by == "level" and projection.unit == "photos":
        raise make_argument_error("color_by", color_by, "another mode for photos, which have no level")
    space, photos, labels = study.space, study.dataset.photos, projection.labels
    photo_indices, vocabulary, point_ids = projection.photo_indices, labels.vocabulary, projection.point_ids
    word_indices, scores = labels.word_indices.take(point_ids), labels.scores.take(point_ids)
    if space.rule.is_calibrated:
        thresholds = space.word_thresholds.resolve_array(vocabulary, space.threshold)
        word_indices = np.where(scores >= thresholds[word_indices], word_indices, UNLABELED)
    colors_by_word = get_word_colors(space.word_usage, vocabulary)
    word_colors = [colors_by_word[name] for name in vocabulary]
    chosen_index = None if word is None else get_word_index(word, vocabulary)
    is_included = np.ones(len(projection), bool) if word is None else word_indices == chosen_index
    segments = list_segments(space.method.levels) if projection.unit == "segments" else []

    names, colors, category_indices = list(vocabulary), word_colors, word_indices
    if color_by == "keyword":
        keywords = KeywordMatrix.from_keywords((photo.keywords for photo in photos), vocabulary)
        if chosen_index is None:
            category_indices = _find_rarest_keywords(keywords)[photo_indices]
        else:
            category_indices = np.full(len(projection), chosen_index)
            is_included = keywords.has_entries(photo_indices, category_indices)
    elif color_by == "error":
        names, colors = list(_ERROR_CATEGORIES), list(_ERROR_CATEGORIES.values())
        category_indices = _classify_errors(study, vocabulary, photo_indices, word_indices)
    elif color_by != "word":
        if color_by == "level":
            values, indices = np.unique([level for level, _ in segments], return_inverse=True)
            names, category_indices = (
                [f"K = {level}" for level in values],
                indices[projection.segment_indices],
            )
        else:
            directories = [str(PurePosixPath(photo.name).parent) for photo in photos]
            values, indices = np.unique(directories, return_inverse=True)
            names, category_indices = values.tolist(), indices[photo_indices]
        colors = [WORD_PALETTE[index % len(WORD_PALETTE)] for index in range(len(names))]
    category_indices = np.where(is_included, category_indices, NO_CATEGORY)
    counts = np.bincount(category_indices + 1, minlength=len(names) + 1)[1:].tolist()
    depths = category_indices if color_by == "error" else category_indices != NO_CATEGORY
    markers = [
        WordMarker(vocabulary[index], word_colors[index], x, y)
        for index, x, y in _locate_words(projection.positions, word_indices, scores)
    ]
    markers.sort(key=lambda marker: chosen_index is None or marker.word != vocabulary[chosen_index])
    return Scatter(
        projection,
        photos,
        segments,
        color_by,
        word_indices,
        scores,
        category_indices,
        list(map(Category, names, colors, counts)),
        is_included,
        np.argsort(depths, kind="stable"),
        markers,
    )


def _find_rarest_keywords(keywords: KeywordMatrix) -> np.ndarray:
    """Find each photo's least frequent keyword, or NO_CATEGORY: shape (photo_count,)."""
    order = np.argsort(keywords.counts[keywords.word_indices], kind="stable")
    photo_indices, first_entries = np.unique(keywords.photo_indices[order], return_index=True)
    word_indices = np.full(len(keywords), NO_CATEGORY)
    word_indices[photo_indices] = keywords.word_indices[order[first_entries]]
    return word_indices


def _classify_errors(
    study: Study, vocabulary: Sequence[str], photo_indices: np.ndarray, word_indices: np.ndarray
) -> np.ndarray:
    """Return each point's index in _ERROR_CATEGORIES. A missing keyword counts only if it means absence."""
    photos, valid_indices = study.dataset.photos, np.maximum(word_indices, 0)
    keywords = KeywordMatrix.from_keywords((photo.keywords for photo in photos), vocabulary)
    is_verified = np.array([word not in study.space.unverified_words for word in vocabulary])[valid_indices]
    is_complete = np.array([has_complete_keywords(photo) for photo in photos])[photo_indices]
    is_marked = np.array([photo.is_fully_keyworded for photo in photos])[photo_indices]
    is_keyword = keywords.has_entries(photo_indices, valid_indices)
    return np.select(
        [word_indices == UNLABELED, is_keyword, is_marked | (is_complete & is_verified)], [NO_CATEGORY, 1, 2]
    )


def _locate_words(
    positions: np.ndarray, word_indices: np.ndarray, scores: np.ndarray
) -> list[tuple[int, float, float]]:
    """List (word index, x, y) by descending point count: the density mode of its highest-scoring points.

    A mean position could fall between two clusters, on points that have nothing to do with the word.
    """
    order = np.lexsort((-scores, word_indices))
    indices, starts, counts = np.unique(word_indices[order], return_index=True, return_counts=True)
    locations = []
    for group in np.argsort(-counts, kind="stable"):
        if indices[group] != UNLABELED:
            start = starts[group]
            neighbors = positions[order[start : start + min(counts[group], _WORD_NEIGHBOR_COUNT)]]
            squared_distances = np.square(neighbors[:, None] - neighbors).sum(axis=2)
            densities = (1 / (1 + squared_distances / _DENSITY_RADIUS**2)).sum(axis=1)
            x, y = neighbors[densities.argmax()].tolist()
            locations.append((int(indices[group]), x, y))
    return locations
