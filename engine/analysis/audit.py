"""The keyword audit: keywords that are probably wrong or missing, and near-duplicates across splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from engine.analysis.search.matches import compute_bounding_box
from engine.datasets.load import resolve_dataset
from engine.models.config import DEFAULT_CONFIG
from engine.models.label_noise import estimate_label_noise
from engine.models.method import Method
from engine.models.training_set import choose_dimensions
from engine.regions.extractor import Extractor, PackedRegions
from engine.regions.features import Features, extract_features
from engine.regions.regions import list_segments
from engine.training.near_duplicates import find_cross_split_pairs, group_near_duplicates
from engine.types.dataset import Dataset, Photo
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.runtime import RuntimeOptions
from engine.types.vocabulary import has_complete_keywords
from engine.utils.cache import Cache
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.validation import check_type

MIN_ISSUE_SCORE = 0.01
_MIN_TRAINING_PHOTO_COUNT = 5
_SPLIT_INDICES = {None: 0, "train": 0, "val": 1, "test": 2}


@dataclass(frozen=True)
class KeywordIssue:
    photo: Photo
    photo_index: int  # In `dataset.photos`.
    word: str
    kind: Literal["wrong", "missing"]
    score: float  # The estimated probability that this is an error.
    level: int  # Of the segment that is most like the word.
    segment: int
    box: tuple[int, int, int, int]  # The segment's (x, y, width, height), in pixels of the upright photo.


@dataclass(frozen=True)
class CrossSplitDuplicate:
    photo: Photo  # In the val or test split.
    photo_index: int
    other_photo: Photo  # Its nearest neighbor in an earlier split.
    other_index: int
    similarity: float  # A cosine.


@dataclass(frozen=True)
class KeywordAudit:
    issues: tuple[KeywordIssue, ...]  # By descending score.
    duplicates: tuple[CrossSplitDuplicate, ...]  # By descending similarity.


def audit_keywords(
    dataset: Dataset | Path | str,
    method: Method = Method(),  # noqa: B008 - frozen
    *,
    cache: Cache | None = None,
    jobs: int | None = None,
    weights: Path | None = None,
    runtime: RuntimeOptions | None = None,
    progress: Progress = ignore_progress,
) -> KeywordAudit:
    """Rank wrong and missing keywords by held-out probabilities, and find near-duplicates across splits.

    Test photos are audited, but never fitted on. A word that was decided in review is not reported, and
    one is missing only from a photo whose keywords are complete for it.

    Args:
        dataset: A `Dataset`, or what `load_dataset` takes: a directory, a manifest or "demo".
        method: Gives the descriptor and levels. The audit fits its own model, so the rule has no effect.
        cache: The cache for regions. Defaults to the user's cache.
        jobs: Number of feature extraction processes. Defaults to one per core.
        weights: A directory with the network's weights, used instead of a download.
        runtime: Defaults for `cache`, `jobs` and `weights`, as one object.
        progress: Called with (stage, done, total).
    """
    check_type("method", method, Method)
    runtime = RuntimeOptions.from_arguments(runtime, cache, jobs, weights)
    all_photos = resolve_dataset(dataset, runtime, progress).photos
    _find_training_indices(all_photos)  # Fail before the slow feature extraction.
    extractor = Extractor(method.descriptor, method.levels, runtime=runtime)
    indices = sorted(
        (
            index
            for index, photo in enumerate(all_photos)
            if photo.keywords or photo.is_fully_keyworded or photo.split
        ),
        key=lambda index: (all_photos[index].digest, all_photos[index].name),
    )
    usable_rows, features = extract_features([all_photos[index] for index in indices], extractor, progress)
    indices = [indices[row] for row in usable_rows]
    photos = [all_photos[index] for index in indices]

    suspects, segments, issues = (
        find_suspect_keywords(photos, features, progress),
        list_segments(method.levels),
        [],
    )
    rows = list(suspects)
    for position, packed in extractor.iterate_regions([photos[row] for row in rows], progress):
        if not isinstance(packed, PackedRegions):
            continue  # Removed from both the cache and the disk since its features were read.
        row, regions = rows[position], packed.unpack_regions()
        for word, score, segment_index in suspects[row]:
            photo, (level, segment) = photos[row], segments[segment_index]
            box = compute_bounding_box(regions.segment_map(level) == segment, photo)
            kind: Literal["wrong", "missing"] = "wrong" if word in photo.keywords else "missing"
            issues.append(KeywordIssue(photo, indices[row], word, kind, score, level, segment, box))
    issues.sort(key=lambda issue: (-issue.score, issue.photo.name, issue.word))

    progress("Finding near-duplicates", 0, 0)
    pairs = find_cross_split_pairs(features, np.array([_SPLIT_INDICES[photo.split] for photo in photos]))
    duplicates = (
        CrossSplitDuplicate(photos[row], indices[row], photos[other_row], indices[other_row], similarity)
        for similarity, row, other_row in pairs
    )
    return KeywordAudit(tuple(issues), tuple(duplicates))


def find_suspect_keywords(
    photos: Sequence[Photo], features: Features, progress: Progress = ignore_progress
) -> dict[int, list[tuple[str, float, int]]]:
    """Map indices of `photos`, which are in digest order, to (word, score, segment index) triples."""
    training_indices = _find_training_indices(photos)
    vocabulary = sorted({word for index in training_indices for word in photos[index].keywords})
    keywords = KeywordMatrix.from_keywords((photo.keywords for photo in photos), vocabulary)
    basis_rows = choose_dimensions(keywords.select_photos(training_indices), DEFAULT_CONFIG.basis)
    labels = keywords.matrix.toarray()
    estimate = estimate_label_noise(
        features, labels, training_indices[basis_rows], group_near_duplicates(features), progress
    )
    # A word that only review has used was not in use when the other photos were keyworded.
    original_words = {word for photo in photos for word in photo.keywords if word not in photo.accepted}
    suspects = {}
    for index, (photo, scores) in enumerate(zip(photos, estimate.error_probabilities, strict=True)):
        word_indices = [
            word_index
            for word_index in np.flatnonzero(scores >= MIN_ISSUE_SCORE).tolist()
            if _is_reportable(photo, vocabulary[word_index], vocabulary[word_index] in original_words)
        ]
        if word_indices:
            segment_indices = estimate.find_best_segments(features[index : index + 1], np.array(word_indices))
            suspects[index] = [
                (vocabulary[word_index], float(scores[word_index]), int(segment_index))
                for word_index, segment_index in zip(word_indices, segment_indices, strict=True)
            ]
    return suspects


def _is_reportable(photo: Photo, word: str, is_original_word: bool) -> bool:
    if word in photo.accepted or word in photo.rejected or word in photo.keywords_from_masks:
        return False
    return (
        word in photo.keywords
        or photo.is_fully_keyworded
        or (is_original_word and has_complete_keywords(photo))
    )


def _find_training_indices(photos: Sequence[Photo]) -> np.ndarray:
    """Find the photos with complete keywords outside the test split, or raise if there are too few."""
    indices = np.flatnonzero([photo.split != "test" and has_complete_keywords(photo) for photo in photos])
    photo_count = sum(bool(photos[index].keywords) for index in indices.tolist())
    if photo_count < _MIN_TRAINING_PHOTO_COUNT:
        raise RegionlensError(
            f"The audit needs {_MIN_TRAINING_PHOTO_COUNT} keyworded photos outside the test split, and found "
            f"{photo_count}. A photo keyworded only in review counts once it is marked as fully keyworded."
        )
    return indices
