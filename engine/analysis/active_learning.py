"""Active learning: which photos to finish next, and which photos a mask has relabeled."""

import heapq
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from engine.analysis.study import Study
from engine.inference.photo_prediction import PhotoPrediction
from engine.inference.space import Space
from engine.models.rule import UNLABELED, PhotoScores
from engine.regions.features import extract_features
from engine.types.dataset import Photo
from engine.types.vocabulary import has_complete_keywords
from engine.utils.arrays import softmax
from engine.utils.errors import Progress, ignore_progress
from engine.utils.threads import limit_to_one_thread
from engine.utils.validation import (
    ArgumentError,
    check_count,
    check_threshold,
    check_type,
    make_argument_error,
    parse_list,
)

_MAX_SAMPLE_SIZE = 400
_SOFTMAX_TEMPERATURE = 4.0  # In logits: the margin over which a patch goes from uncertain to certain.
_FULL_EXAMPLE_AREA = 0.15  # A word that covers this fraction of a photo counts as one whole example.
_PRESENCE_EXPONENT = 0.3  # Below 1, since the words that most need masks have low probabilities.
_EXAMPLE_PSEUDOCOUNT = 0.5  # Added to each word's examples, which bounds the gain of its first one.
_BATCH_SIZE = 2000


class UncertainPoint(NamedTuple):
    """A photo to finish next, and the point where its draft is most uncertain."""

    photo: int  # Index into the dataset's photos.
    x: float  # Normalized coordinates (0..1) in the upright photo.
    y: float
    word: str | None  # The most probable word at the point; None is "no word".
    rival: str | None  # The runner-up.


class _Candidate(NamedTuple):
    proposal: UncertainPoint
    examples: np.ndarray  # (word_count,): how much of an example of each word the photo holds, from 0 to 1.
    uncertainties: np.ndarray  # (word_count,): the mean ratio of runner-up to winner over the word's area.


def check_next(
    study: Study, count: int = 20, among: Sequence[int] | None = None, progress: Progress = ignore_progress
) -> list[UncertainPoint]:
    """Choose the photos to finish next, by greedy maximization of how well their masks cover the words.

    A photo ranks high if it shows much of words that have few masks so far and an uncertain location. Test
    photos and edited photos are skipped. The list is empty for a method that does not learn from masks.

    Args:
        study: The photos and their space.
        count: The maximum number of photos, which are returned best first.
        among: The indices of the photos to choose from. By default, all; at most 400 are sampled.
        progress: Called with (stage, done, total).
    """
    check_type("study", study, Study)
    check_count("count", count)
    photos = study.dataset.photos
    indices = [
        i for i in _resolve_photo_indices(photos, among) if photos[i].split != "test" and not photos[i].edits
    ]
    if not study.space.rule.has_patch_logits:
        return []
    space = study.taught_space
    masked = space.mask_adapter.masked if space.mask_adapter else ()
    masked_digests = {samples.digest for samples in masked}
    index_by_digest = {
        photos[i].digest: i for i in reversed(indices) if photos[i].digest not in masked_digests
    }
    annotations = study.annotations(
        _sample_photos([photos[i] for i in index_by_digest.values()]), progress=progress
    )
    candidates = []
    with limit_to_one_thread():
        for position, photo in enumerate(annotations.photos):
            progress("Choosing photos to check", position, len(annotations))
            candidates.append(
                _describe_candidate(index_by_digest[photo.digest], annotations.get_prediction(position))
            )
    if not candidates:
        return []

    examples = np.stack([candidate.examples for candidate in candidates])
    uncertainties = np.stack([candidate.uncertainties for candidate in candidates])
    word_weights = (examples * uncertainties).sum(axis=0) / np.maximum(examples.sum(axis=0), 1e-9)
    mask_counts = Counter(word for samples in masked for word in samples.painted_words)
    example_counts = np.array([mask_counts[word] for word in space.label_vocabulary]) + _EXAMPLE_PSEUDOCOUNT
    chosen_positions: list[int] = []
    for _ in range(min(count, len(candidates))):
        gains = np.log1p(examples / example_counts) @ word_weights
        gains[chosen_positions] = -1
        chosen_positions.append(int(gains.argmax()))
        example_counts += examples[chosen_positions[-1]]
    return [candidates[position].proposal for position in chosen_positions]


def _sample_photos(photos: Sequence[Photo]) -> list[Photo]:
    """Sample in digest order, which is random, after reserving one photo for each keyword."""
    photos = sorted(photos, key=lambda photo: photo.digest)
    reserved_digests = set({word: photo.digest for photo in photos for word in photo.keywords}.values())
    return heapq.nsmallest(_MAX_SAMPLE_SIZE, photos, key=lambda photo: photo.digest not in reserved_digests)


def _describe_candidate(photo_index: int, prediction: PhotoPrediction) -> _Candidate:
    photo, vocabulary = prediction.photo, prediction.model_vocabulary
    probability_map = prediction.annotate(0, 1, has_complete_keywords(photo)).probability_map
    assert probability_map
    patch_logits = probability_map.patch_logits
    presence = np.append(patch_logits.probabilities, 1)
    probabilities = softmax(patch_logits.logits / _SOFTMAX_TEMPERATURE, axis=0) * presence[:, None] + 1e-9
    top_two = np.argsort(-probabilities, axis=0)[:2]
    best, second = np.take_along_axis(probabilities, top_two, 0)
    patch_uncertainties, word_probabilities = second / best, (probabilities / probabilities.sum(axis=0))[:-1]

    examples, uncertainties = np.zeros((2, len(vocabulary)))
    areas = word_probabilities.mean(axis=1)
    examples[patch_logits.word_indices] = presence[:-1] ** _PRESENCE_EXPONENT * np.sqrt(
        np.minimum(areas / _FULL_EXAMPLE_AREA, 1)
    )
    uncertainties[patch_logits.word_indices] = (word_probabilities * patch_uncertainties).mean(axis=1) / areas
    # Density weighting: prefer a patch that many other uncertain patches resemble.
    densities = patch_logits.vectors @ (patch_uncertainties @ patch_logits.vectors)
    patch_index = int((densities * patch_uncertainties).argmax())
    word, rival = (
        None if word_index == UNLABELED else vocabulary[word_index]
        for word_index in patch_logits.candidate_indices[top_two[:, patch_index]]
    )
    center = probability_map.patches.get_patch_center(patch_index)
    return _Candidate(UncertainPoint(photo_index, *center, word, rival), examples, uncertainties)


def changed_photos(
    before: Study,
    after: Study,
    threshold: float | None = None,
    among: Sequence[int] | None = None,
    progress: Progress = ignore_progress,
) -> list[int]:
    """Return the indices of the photos without edits in which other photos' masks changed a segment label.

    Args:
        before, after: The same space on the same photos, before and after some edits.
        threshold: Overrides the space's threshold.
        among: The indices of the photos to check, such as those already analyzed. By default, all.
        progress: Called with (stage, done, total).
    """
    check_type("before", before, Study)
    check_type("after", after, Study)
    if [photo.digest for photo in before.dataset.photos] != [photo.digest for photo in after.dataset.photos]:
        raise ArgumentError("`before` and `after` must be studies of the same photos.")
    if before.space.vocabulary != after.space.vocabulary or before.space.method != after.space.method:
        raise ArgumentError("`before` and `after` must be studies with the same space.")
    space, previous_space, photos = after.taught_space, before.taught_space, after.dataset.photos
    previous_space = previous_space.replace_word_thresholds(space.word_thresholds)
    threshold = space.threshold if threshold is None else threshold
    check_threshold(threshold)
    indices = [
        i
        for i in _resolve_photo_indices(photos, among)
        if not (photos[i].edits or before.dataset.photos[i].edits)
    ]
    changed_indices: list[int] = []
    if space.training_key == previous_space.training_key:
        return changed_indices
    for start in range(0, len(indices), _BATCH_SIZE):
        progress("Finding the photos that changed", start, len(indices))
        batch_indices = np.array(indices[start : start + _BATCH_SIZE])
        usable_indices, features = extract_features(
            [photos[index] for index in batch_indices], after.extractor, ignore_progress
        )
        if not len(usable_indices):
            continue
        batch_indices = batch_indices[usable_indices]
        training_indices = space.training_index.find_training_indices(
            [photos[i] for i in batch_indices], features
        )
        with limit_to_one_thread():
            changed_indices += [
                index
                for index, scores in zip(
                    batch_indices.tolist(), space.rule.score_photos(features, training_indices), strict=True
                )
                if _label_segments(space, photos[index], scores, threshold)
                != _label_segments(previous_space, photos[index], scores, threshold)
            ]
    return changed_indices


def _label_segments(space: Space, photo: Photo, scores: PhotoScores, threshold: float) -> list[str | None]:
    segment_scores = space.adapt_scores(scores, photo).compute_segment_scores(threshold)
    best_scores, best_indices = segment_scores.max(axis=1), segment_scores.argmax(axis=1).tolist()
    thresholds = space.word_thresholds.resolve_array(
        space.label_vocabulary, scores.get_segment_threshold(threshold)
    )
    is_labeled = (best_scores > 0) & (best_scores >= thresholds[best_indices])
    return [
        space.label_vocabulary[index] if flag else None
        for index, flag in zip(best_indices, is_labeled, strict=True)
    ]


def _resolve_photo_indices(photos: Sequence[Photo], among: Sequence[int] | None) -> Sequence[int]:
    if among is None:
        return range(len(photos))
    indices: list[int] = parse_list("among", among, Integral)
    for index in indices:
        if not 0 <= index < len(photos):
            raise make_argument_error("among", index, f"indices of photos, from 0 to {len(photos) - 1}")
    return indices
