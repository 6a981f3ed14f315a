"""The vectors and predicted words of a dataset's segments or photos, in the feature space of a study."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.analysis.study import Study
from engine.models.feature_space import compute_vectors, compute_word_vectors
from engine.models.rule import UNLABELED
from engine.regions.features import Features, extract_features
from engine.types.dataset import Photo
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.validation import check_type, make_argument_error

UNITS = ("segments", "photos")
_PHOTOS_PER_BATCH = 128


@dataclass(frozen=True, eq=False, repr=False)
class Embeddings:
    """The vectors of all readable photos, or of their segments.

    Attributes:
        photos: The photos, in the dataset's order.
        vectors: Shape (photo_count, segment_count, dimension_count), or (photo_count, dimension_count) for
            photos. They are bool under `paper`, and float32 unit vectors under `learned`.
        levels: Segments are in the order of these levels, and then of their labels.
        vocabulary: The words of `word_vectors`.
        word_vectors: Under `paper`: bool, shape (word_count, dimension_count). Otherwise None.
    """

    photos: tuple[Photo, ...]
    vectors: np.ndarray
    levels: tuple[int, ...]
    vocabulary: tuple[str, ...]
    word_vectors: np.ndarray | None

    def __repr__(self) -> str:
        return f"<Embeddings of {len(self.photos)} photos, shape {self.vectors.shape}>"


class PointLabels(NamedTuple):
    """The best word of each point. Both arrays have shape (photo_count, points_per_photo)."""

    vocabulary: tuple[str, ...]  # The space's words, then those that occur only in masks.
    word_indices: np.ndarray  # int32; UNLABELED where no word has a positive score.
    scores: np.ndarray  # float32


def compute_embeddings(
    study: Study, unit: str = "segments", progress: Progress = ignore_progress
) -> Embeddings:
    """Compute the vectors of each `unit`, "segments" or "photos", at the threshold of the `study`'s space.

    Example:
        >>> from engine import Study, train
        >>> compute_embeddings(Study("demo", train("demo"))).vectors.shape[1]
        18
    """
    check_arguments(study, unit)
    photos, space = study.dataset.photos, study.space
    batches = list(iterate_vectors(study, unit, range(len(photos)), progress))
    vectors = np.concatenate([vectors for _, vectors in batches])
    return Embeddings(
        tuple(photos[index] for photo_indices, _ in batches for index in photo_indices),
        vectors[:, 0] if unit == "photos" else vectors,
        space.method.levels,
        space.vocabulary,
        compute_word_vectors(space.rule),
    )


def check_arguments(study: Study, unit: str) -> None:
    check_type("study", study, Study)
    if unit not in UNITS:
        raise make_argument_error("unit", unit, '"segments" or "photos"')


def count_points_per_photo(study: Study, unit: str) -> int:
    return 1 if unit == "photos" else sum(study.space.method.levels)


def iterate_vectors(
    study: Study, unit: str, photo_indices: Sequence[int], progress: Progress
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of the readable photos' indices and their `compute_vectors`. Raise if there is none."""
    space, is_empty = study.space, True
    for indices, features, training_indices in _iterate_features(study, photo_indices, "Embedding", progress):
        is_empty = False
        yield (
            indices,
            compute_vectors(
                space.rule, features, training_indices, space.threshold, per_photo=unit == "photos"
            ),
        )
    if is_empty:
        raise RegionlensError("None of the photos could be read.")


def label_points(
    study: Study,
    unit: str,
    photo_indices: Sequence[int],
    labels: PointLabels | None = None,
    progress: Progress = ignore_progress,
) -> PointLabels:
    """Predict the best word of the points of `photo_indices`, with review applied; others keep `labels`.

    A calibrated rule's threshold is not applied, so that the result holds at every threshold.
    """
    space, photos = study.taught_space, study.dataset.photos
    threshold = space.get_ranking_threshold(space.threshold)
    shape = len(photos), count_points_per_photo(study, unit)
    labels = labels or PointLabels((), np.full(shape, UNLABELED, np.int32), np.zeros(shape, np.float32))
    word_indices, scores = labels.word_indices.copy(), labels.scores.copy()
    index_by_word = {word: index for index, word in enumerate(labels.vocabulary)}

    def index_words(words: Sequence[str]) -> np.ndarray:
        return np.array([index_by_word.setdefault(word, len(index_by_word)) for word in words], np.int32)

    space_word_indices = index_words(space.label_vocabulary)
    for indices, features, training_indices in _iterate_features(study, photo_indices, "Labelling", progress):
        for index, rule_scores in zip(
            indices, space.rule.score_photos(features, training_indices), strict=True
        ):
            photo, word_map = photos[index], space_word_indices
            if photo.rejected or photo.edits:
                annotation = study.place(photo).annotate(threshold, top=1)
                word_map, matrix = index_words(annotation.vocabulary), annotation.scores
                words = [(annotation.vocabulary.index(word.word), word.score) for word in annotation.words]
            elif unit == "photos":
                words = [entry[:2] for entry in rule_scores.select_words(threshold, 1)]
            else:
                matrix = space.adapt_scores(rule_scores, photo).compute_segment_scores(threshold)
            if unit == "photos":
                best_indices, scores[index] = words[0] if words else (0, 0)
            else:
                best_indices, scores[index] = matrix.argmax(axis=1), matrix.max(axis=1)
            word_indices[index] = np.where(scores[index] > 0, word_map[best_indices], UNLABELED)
    return PointLabels(tuple(index_by_word), word_indices, scores)


def _iterate_features(
    study: Study, photo_indices: Sequence[int], stage: str, progress: Progress
) -> Iterator[tuple[np.ndarray, Features, np.ndarray]]:
    """Yield batches of the readable photos' indices, features and training indices."""
    photos = study.dataset.photos
    for start in range(0, len(photo_indices), _PHOTOS_PER_BATCH):

        def report_progress(*_: object, done_count: int = start) -> None:
            progress(f"{stage} photos", done_count, len(photo_indices))

        indices = np.array(photo_indices[start : start + _PHOTOS_PER_BATCH])
        usable, features = extract_features([photos[i] for i in indices], study.extractor, report_progress)
        if len(usable):
            usable_photos = [photos[index] for index in indices[usable]]
            training_indices = study.space.training_index.find_training_indices(usable_photos, features)
            yield indices[usable], features, training_indices
