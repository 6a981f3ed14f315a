"""The predicted words of a whole dataset, and queries that filter and rank its photos."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from engine.analysis.photo_trees import TreePath, find_photos_by_path, list_keyword_paths
from engine.analysis.region_sweep import RegionSweep
from engine.metrics.multilabel import compute_dice, divide_or_zero
from engine.models.predictions import Predictions
from engine.regions.regions import list_segments
from engine.types.dataset import Photo
from engine.types.thresholds import Thresholds
from engine.types.vocabulary import get_rejected_indices, has_complete_keywords

WORST_REGIONS_ORDER = "worst regions"
# The status of a photo's map. NEW is only a filter: a new photo also has one of the other three.
UNREVIEWED, EDITED, FINISHED, NEW = "unreviewed", "edited", "finished", "new"
_MIN_QUERY_LENGTH = 3  # Shorter search text is too ambiguous to identify a word.


class Outcomes(NamedTuple):
    """Photo indices for one word, best score first. Photos without keywords can only be suggestions."""

    true_positives: list[int]
    false_positives: list[int]
    false_negatives: list[int]
    suggestions: list[int]


@dataclass(frozen=True, eq=False)
class DatasetPredictions:
    """Predictions at all thresholds, without rejected words. Photo indices refer to `photos`."""

    photos: Sequence[Photo]
    vocabulary: tuple[str, ...]
    levels: tuple[int, ...]
    predictions: Predictions
    unverified_words: frozenset[str] = frozenset()  # `Space.unverified_words`.

    def with_photos(self, photos: Sequence[Photo]) -> "DatasetPredictions":
        """Return the same predictions with updated `photos`, as after a review."""
        return replace(self, photos=photos)

    def with_word_thresholds(self, word_thresholds: Thresholds) -> "DatasetPredictions":
        predictions = self.predictions.with_word_thresholds(word_thresholds, self.vocabulary)
        return replace(self, predictions=predictions)

    def get_predicted_words(self, threshold: float) -> np.ndarray:
        """Return the PREDICTED records of all photos at `threshold`."""
        return self._drop_rejected(self.predictions.get_words_at(threshold))

    def is_keyword(self, predicted: np.ndarray) -> np.ndarray:
        """Test whether each PREDICTED record is a keyword of its photo: bool, shape (record_count,)."""
        return self._keywords.contains_records(predicted)

    def find_predicted_photos(self, word: str, threshold: float) -> dict[int, tuple[int, int, float]]:
        """Map each photo with `word` predicted to its best (level, segment, score), by descending score."""
        ranked = self._rank_records(word, threshold)
        levels, segments = np.array(list_segments(self.levels))[ranked["row"]].T.tolist()
        locations = zip(levels, segments, ranked["score"].tolist(), strict=True)
        return dict(zip(ranked["photo"].tolist(), locations, strict=True))

    def find_undecided_photos(self, word: str, min_score: float, threshold: float) -> list[int]:
        """Find the photos where `word` scores at least `min_score` and is not a keyword, best first.

        A positive `min_score` overrides the word's own threshold. Test photos are excluded: accepting
        predictions there would bias the test metrics.
        """
        ranked = self._rank_records(word, threshold, use_word_threshold=not min_score)
        return [
            index
            for index in ranked["photo"][ranked["score"].astype(float) >= min_score].tolist()
            if word not in self.photos[index].keywords and self.photos[index].split != "test"
        ]

    def rank_photos(self, word: str, threshold: float) -> list[int]:
        """Return the indices of the photos with `word` predicted, by descending score."""
        return self._rank_records(word, threshold)["photo"].tolist()

    def find_photos_with_words(self, words: Sequence[str], threshold: float) -> set[int]:
        predicted = self.get_predicted_words(threshold)
        return set(
            predicted["photo"][
                np.isin(predicted["word"], [self._word_indices[word] for word in words])
            ].tolist()
        )

    def split_outcomes(self, word: str, threshold: float) -> Outcomes:
        predicted = self._rank_records(word, threshold)["photo"]
        if word in self._word_indices:
            has_keyword = self._keywords.get_column(self._word_indices[word])
        else:
            has_keyword = np.array([word in photo.keywords for photo in self.photos], bool)
        non_keyword_indices = predicted[~has_keyword[predicted]]
        true_positives, is_verified = (
            predicted[has_keyword[predicted]],
            self._has_complete_keywords[non_keyword_indices],
        )
        if word in self.unverified_words:
            is_verified = np.array(
                [self.photos[index].is_fully_keyworded for index in non_keyword_indices.tolist()], bool
            )
        has_keyword[predicted] = False
        groups = (
            true_positives,
            non_keyword_indices[is_verified],
            np.flatnonzero(has_keyword),
            non_keyword_indices[~is_verified],
        )
        return Outcomes(*(group.tolist() for group in groups))

    def compute_photo_f1(self, threshold: float) -> np.ndarray:
        """Compute the F1 of words against keywords: shape (photo_count,), NaN without complete keywords."""
        predicted = self.get_predicted_words(threshold)
        photo_count = len(self.photos)
        correct_counts = np.bincount(predicted["photo"], self.is_keyword(predicted), photo_count)
        f1 = compute_dice(
            correct_counts, np.bincount(predicted["photo"], minlength=photo_count), self._keywords.counts
        )
        return np.where(self._has_complete_keywords, f1, np.nan)

    def compute_mean_confidence(self, threshold: float) -> np.ndarray:
        """Compute the mean score of the predicted words: shape (photo_count,), 0 without words."""
        predicted = self.get_predicted_words(threshold)
        photo_count = len(self.photos)
        score_sums = np.bincount(predicted["photo"], predicted["score"], photo_count)
        return divide_or_zero(score_sums, np.bincount(predicted["photo"], minlength=photo_count))

    def rank_drafts(self, threshold: float) -> dict[int, float]:
        """Map the unfinished photos outside the test split to their drafts' confidence, highest first.

        The confidence is the mean score of the predicted words. A keyworded photo's draft uses its keywords,
        so it is their mean, with 0 for one that is not predicted. Photos with a confidence of 0 are omitted.
        """
        predicted, keyword_counts = self.get_predicted_words(threshold), self._keywords.counts
        keyword_scores = np.bincount(
            predicted["photo"], predicted["score"] * self.is_keyword(predicted), len(self.photos)
        )
        confidences = np.where(
            keyword_counts,
            divide_or_zero(keyword_scores, keyword_counts),
            self.compute_mean_confidence(threshold),
        )
        confidences[[photo.split == "test" or photo.edits.is_finished for photo in self.photos]] = 0
        indices = np.argsort(-confidences, kind="stable")[: np.count_nonzero(confidences)]
        return dict(zip(indices.tolist(), confidences[indices].tolist(), strict=True))

    def _rank_records(self, word: str, threshold: float, use_word_threshold: bool = True) -> np.ndarray:
        if use_word_threshold:
            threshold = self.predictions.word_thresholds.get(word, threshold)
        predicted = self.predictions.get_span_at(threshold)
        predicted = self._drop_rejected(predicted[predicted["word"] == self._word_indices.get(word, -1)])
        return predicted[np.argsort(-predicted["score"], kind="stable")]

    def _drop_rejected(self, predicted: np.ndarray) -> np.ndarray:
        candidate_indices = np.flatnonzero(self._rejected.counts[predicted["photo"]])
        rejected = candidate_indices[self._rejected.contains_records(predicted[candidate_indices])]
        # NumPy copies raw bytes many times faster than structured records.
        return (
            np.delete(predicted.view(f"V{predicted.itemsize}"), rejected).view(predicted.dtype)
            if len(rejected)
            else predicted
        )

    @cached_property
    def _word_indices(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary)}

    @cached_property
    def _keywords(self) -> "_WordBitMatrix":
        return _WordBitMatrix([photo.keywords for photo in self.photos], self._word_indices)

    @cached_property
    def _rejected(self) -> "_WordBitMatrix":
        return _WordBitMatrix(
            [photo.rejected and self._get_rejected_words(photo) for photo in self.photos], self._word_indices
        )

    def _get_rejected_words(self, photo: Photo) -> tuple[str, ...]:
        return tuple(self.vocabulary[word] for word in get_rejected_indices(photo, self.vocabulary))

    @cached_property
    def _has_complete_keywords(self) -> np.ndarray:
        return np.fromiter(map(has_complete_keywords, self.photos), bool, len(self.photos))


class _WordBitMatrix:
    """A photo × word indicator matrix, bit-packed. An extra column holds out-of-vocabulary words."""

    def __init__(self, words_by_photo: list[tuple[str, ...]], index_by_word: dict[str, int]) -> None:
        self.counts = np.fromiter(map(len, words_by_photo), int, len(words_by_photo))
        unknown_index = len(index_by_word)
        word_indices = np.fromiter(
            map(index_by_word.get, chain.from_iterable(words_by_photo), repeat(unknown_index)), int
        )
        photo_indices = np.repeat(np.arange(len(self.counts)), self.counts)
        self._bits = np.zeros((len(self.counts), unknown_index // 8 + 1), np.uint8)
        np.bitwise_or.at(
            self._bits, (photo_indices, word_indices >> 3), (1 << (word_indices & 7)).astype(np.uint8)
        )

    def get_column(self, word_index: int) -> np.ndarray:
        """Return the indicator of one word: bool, shape (photo_count,)."""
        return (self._bits[:, word_index >> 3] >> (word_index & 7) & 1).astype(bool)

    def contains_records(self, predicted: np.ndarray) -> np.ndarray:
        """Look up each PREDICTED record's (photo, word) pair: bool, shape (record_count,)."""
        word_indices = predicted["word"]
        return (self._bits[predicted["photo"], word_indices >> 3] >> (word_indices & 7) & 1).astype(bool)


@dataclass(frozen=True)
class PhotoQuery:
    """Filters and a sort order for photos. An empty field is not applied."""

    text: str = ""  # Each term must occur in the file name, a keyword, its parents or a predicted word.
    keyword: str = ""
    word: str = ""  # A predicted word.
    split: str = ""  # "train", "val", "test", or "none" for the photos without keywords.
    # "worst", WORST_REGIONS_ORDER or "least sure". Empty: dataset order, or best first for `word`.
    order: str = ""
    status: str = ""  # UNREVIEWED, EDITED, FINISHED or NEW.
    directory: TreePath = ()  # Relative to the dataset's root. Includes its subdirectories.
    keyword_path: TreePath = ()  # A node of the keyword hierarchy. Includes its descendants.

    @property
    def needs_predictions(self) -> bool:
        return bool(self.word) or self.order not in ("", WORST_REGIONS_ORDER)

    def match_words(self, vocabulary: Sequence[str]) -> list[str]:
        """Return the vocabulary words that contain a term of `text`, shortest first."""
        terms = _normalize_text(self.text).split()
        return sorted(
            (word for word in vocabulary if any(term in _normalize_text(word) for term in terms)), key=len
        )

    def find_match_locations(
        self, predictions: DatasetPredictions, threshold: float
    ) -> dict[int, tuple[int, int]]:
        """Map photo indices to the (level, segment) of the predicted word that best matches `text`."""
        words = (
            self.match_words(predictions.vocabulary) if len(self.text.strip()) >= _MIN_QUERY_LENGTH else []
        )
        matches = predictions.find_predicted_photos(words[0], threshold) if words else {}
        return {index: (level, segment) for index, (level, segment, _) in matches.items()}

    def find_photos(
        self,
        photos: Sequence[Photo],
        predictions: DatasetPredictions | None,
        threshold: float,
        sweeps: Sequence[RegionSweep] = (),
        *,
        new_indices: Collection[int] = (),
        kept_index: int | None = None,
        renamed_words: Mapping[str, str] | None = None,
    ) -> list[int]:
        """Return indices into `photos`. Without `predictions`, `word` matches nothing.

        `sweeps` supplies the order WORST_REGIONS_ORDER; the other orders need `predictions`. `new_indices`
        holds the photos that match the status NEW, and the photo at `kept_index` matches any status.
        `renamed_words` is `Dataset.renamed_words`, which links a renamed keyword to its parents.
        """
        photo_indices = list(range(len(photos)))
        if self.word:
            photo_indices = predictions.rank_photos(self.word, threshold) if predictions else []
        if self.keyword:
            photo_indices = [index for index in photo_indices if self.keyword in photos[index].keywords]
        if self.directory:
            prefix = "/".join((*self.directory, ""))
            photo_indices = [index for index in photo_indices if photos[index].name.startswith(prefix)]
        paths = list_keyword_paths(photos, renamed_words or {}) if self.keyword_path or self.text else []
        if node := self.keyword_path:
            node_indices = find_photos_by_path(paths, lambda path: path[: len(node)] == node)
            photo_indices = [index for index in photo_indices if index in node_indices]
        if self.split:
            photo_indices = [index for index in photo_indices if _get_split_name(photos[index]) == self.split]
        if self.status == NEW:
            photo_indices = [index for index in photo_indices if index in new_indices]
        elif self.status:
            photo_indices = [
                index
                for index in photo_indices
                if get_status(photos[index]) == self.status or index == kept_index
            ]
        for term in _normalize_text(self.text).split():
            words = (
                [word for word in predictions.vocabulary if term in _normalize_text(word)]
                if predictions
                else []
            )
            matched_indices = find_photos_by_path(paths, partial(_is_term_in_path, term)) | (
                predictions.find_photos_with_words(words, threshold) if predictions and words else set()
            )
            photo_indices = [
                i
                for i in photo_indices
                if i in matched_indices
                or term in _normalize_text(" ".join((photos[i].name, *photos[i].keywords)))
            ]
        if self.order == WORST_REGIONS_ORDER:
            accuracies = np.full(len(photos), np.nan)  # Photos without a mask come last.
            for sweep in sweeps:
                accuracies[sweep.photo_indices] = sweep.confusion(threshold).compute_photo_accuracies()
            return np.array(photo_indices, int)[np.argsort(accuracies[photo_indices], kind="stable")].tolist()
        if self.order and predictions:
            sort_keys = (
                predictions.compute_photo_f1(threshold)
                if self.order == "worst"
                else predictions.compute_mean_confidence(threshold)
            )
            indices = np.array(photo_indices, int)
            return indices[np.argsort(sort_keys[indices], kind="stable")].tolist()
        return photo_indices


def get_status(photo: Photo) -> str:
    """Return the status of the photo's map. Decisions on whole-photo keywords do not change it."""
    if not photo.edits.edits:
        return UNREVIEWED
    return FINISHED if photo.edits.is_finished else EDITED


def count_statuses(photos: Sequence[Photo]) -> dict[str, int]:
    statuses = list(map(get_status, photos))
    return {status: statuses.count(status) for status in (UNREVIEWED, EDITED, FINISHED)}


def _get_split_name(photo: Photo) -> str:
    return (photo.split or "train") if photo.keywords else "none"


def _is_term_in_path(term: str, path: TreePath) -> bool:
    return term in _normalize_text("|".join(path))


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
