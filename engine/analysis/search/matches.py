"""Two-stage retrieval by text, photo or segment: a shortlist from the index, reranked with full features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil

import numpy as np

from engine.analysis.search.index import SearchIndex
from engine.regions.extractor import Extractor, PackedRegions
from engine.regions.regions import Regions, list_segments
from engine.regions.text_embeddings import embed_texts
from engine.types.dataset import Photo
from engine.utils.errors import PhotoError

# Localization subtracts the similarity to these prompts, which most segments match weakly.
BACKGROUND_PROMPTS = (
    "sky",
    "grass",
    "tree",
    "wall",
    "floor",
    "road",
    "water",
    "building",
    "soil",
    "window",
    "field",
)
_MIN_SHORTLIST_SIZE = 200  # Photos that are reranked.
_MAX_UNRELATED_SCORE = 0.05  # Typical upper bound of the cosine between a text and an unrelated photo.
_AREA_EXPONENT = 0.1  # Area weighting: at equal similarity, a whole object outranks its part.

# Maps (position in the index, feature arrays) to (photo score, segment scores of shape (segment_count,)).
_PhotoScorer = Callable[[int, dict[str, np.ndarray]], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Match:
    """A photo that a search found.

    Attributes:
        photo: The `Photo`.
        index: Its index in the searched photos.
        score: A cosine similarity, comparable within one search. A good text match is about 0.1.
        level, segment: The best-matching segment.
    """

    photo: Photo
    index: int
    score: float
    level: int
    segment: int
    _packed: PackedRegions = field(repr=False, compare=False)

    def mask(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """Return the segment's mask: bool, shape (height, width).

        `size` is (width, height), and defaults to the size of the upright photo.
        """
        size = size or (self.photo.width, self.photo.height)
        return self._packed.unpack_regions().segment_map(self.level, size) == self.segment

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        """The segment's bounding box (x, y, width, height), in pixels of the upright photo."""
        mask = self._packed.unpack_regions().segment_map(self.level) == self.segment
        return compute_bounding_box(mask, self.photo)


@dataclass(frozen=True, eq=False)
class SearchRanker:
    photos: Sequence[Photo]
    extractor: Extractor
    index: SearchIndex

    def rank_by_text(self, text: str, top: int | None, *, close_matches_only: bool = False) -> list[Match]:
        """Rank the photos by SigLIP similarity to `text`.

        `close_matches_only` keeps those that score nearer to the best match than to an unrelated photo.
        """
        text_embeddings = embed_texts([text, *BACKGROUND_PROMPTS], self.extractor)
        query, background = text_embeddings[0], text_embeddings[1:].mean(axis=0)
        assert self.index.siglip_embeddings is not None
        photo_scores, directions = (
            self.index.siglip_embeddings @ query,
            np.stack([query, query - background], axis=1),
        )

        def score_photo(position: int, features: dict[str, np.ndarray]) -> tuple[float, np.ndarray]:
            segment_scores, contrast_scores = (features["segment_meanings"].astype(np.float32) @ directions).T
            return (
                photo_scores[position] + segment_scores.max()
            ) / 2, contrast_scores  # The photo embedding alone misses small objects.

        matches = self._rerank_shortlist(photo_scores, score_photo, top)
        if close_matches_only and matches:
            min_score = (matches[0].score + min(matches[len(matches) // 2].score, _MAX_UNRELATED_SCORE)) / 2
            return [match for match in matches if match.score >= min(min_score, matches[0].score)]
        return matches

    def rank_by_example(
        self, regions: Regions, segment: tuple[int, int] | None, top: int | None
    ) -> list[Match]:
        """Rank the photos by similarity to `regions`, or to its `segment` = (level, segment index)."""
        if segment is None:
            return self._rank_by_photo(regions, top)
        return self._rank_by_segment(regions.descriptors[regions.get_segment_index(*segment)], top)

    def _rank_by_photo(self, regions: Regions, top: int | None) -> list[Match]:
        index = self.index
        photo_scores = index.global_embeddings @ index.global_standardizer(regions.scene)
        if index.siglip_embeddings is not None and regions.meaning is not None:
            photo_scores = (photo_scores + index.siglip_embeddings @ regions.meaning.astype(np.float32)) / 2
        query_segments = index.segment_standardizer(regions.descriptors)

        def score_photo(position: int, features: dict[str, np.ndarray]) -> tuple[float, np.ndarray]:
            return photo_scores[position], (
                index.segment_standardizer(features["descriptors"]) @ query_segments.T
            ).max(axis=1)

        return self._rerank_shortlist(photo_scores, score_photo, top)

    def _rank_by_segment(self, descriptor: np.ndarray, top: int | None) -> list[Match]:
        index = self.index
        query = index.segment_standardizer(descriptor)
        coarse_scores = index.segment_projections.reshape(-1, index.basis.shape[1]) @ (query @ index.basis)

        def score_photo(position: int, features: dict[str, np.ndarray]) -> tuple[float, np.ndarray]:
            segment_scores = index.segment_standardizer(features["descriptors"]) @ query
            return segment_scores.max(), segment_scores == segment_scores.max()

        return self._rerank_shortlist(
            coarse_scores.reshape(len(index.photo_indices), -1).max(axis=1), score_photo, top
        )

    def _rerank_shortlist(
        self, coarse_scores: np.ndarray, score_photo: _PhotoScorer, top: int | None
    ) -> list[Match]:
        positions = np.argsort(-coarse_scores, kind="stable")[
            : top and max(_MIN_SHORTLIST_SIZE, top)
        ].tolist()
        indices = self.index.photo_indices[positions].tolist()
        segments, matches = list_segments(self.extractor.levels), []
        for rank, packed in self.extractor.iterate_regions(
            [self.photos[index] for index in indices], features_only=True
        ):
            if isinstance(packed, PhotoError):
                continue  # Removed from both the cache and the disk since the index was built.
            features = packed.unpack_features()
            score, segment_scores = score_photo(positions[rank], features)
            segment_index = (
                (segment_scores - float(segment_scores.min())) * features["areas"] ** _AREA_EXPONENT
            ).argmax()
            index, (level, segment) = indices[rank], segments[segment_index]
            matches.append(Match(self.photos[index], index, float(score), level, segment, packed))
        return sorted(matches, key=lambda match: (-match.score, match.index))[:top]


def compute_bounding_box(mask: np.ndarray, photo: Photo) -> tuple[int, int, int, int]:
    """Bound `mask` (bool, 2-D, spanning the upright photo) by (x, y, width, height) in the photo's pixels."""
    x, right = _compute_extent(mask.max(axis=0), photo.width)
    y, bottom = _compute_extent(mask.max(axis=1), photo.height)
    return x, y, right - x, bottom - y


def _compute_extent(is_occupied: np.ndarray, pixel_count: int) -> tuple[int, int]:
    """Return the range [start, stop) of True values in 1-D `is_occupied`, scaled to `pixel_count`."""
    first, last = np.flatnonzero(is_occupied)[[0, -1]].tolist()
    return first * pixel_count // len(is_occupied), ceil((last + 1) * pixel_count / len(is_occupied))
