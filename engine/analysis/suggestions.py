"""Suggestions that await review, incremental prediction of a dataset, and keyword counts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from operator import is_not

import numpy as np

from engine.analysis.dataset_predictions import DatasetPredictions
from engine.analysis.study import Study
from engine.regions.extractor import Extractor
from engine.types.dataset import Dataset, Photo
from engine.types.vocabulary import count_keywords
from engine.utils.errors import PhotoError, Progress, ignore_progress

_FIRST_BATCH_SIZE = 64
# Each batch starts workers and predicts all earlier photos again, so batches grow with the dataset.
_BASE_BATCH_SIZE = 512
_BATCH_GROWTH_FRACTION = 0.25


def get_pending_suggestions(predictions: DatasetPredictions, threshold: float) -> np.ndarray:
    """Return the PREDICTED records that are neither keywords nor rejected, excluding test photos."""
    predicted = predictions.get_predicted_words(threshold)
    is_test = np.array([photo.split == "test" for photo in predictions.photos], bool)
    return predicted[~predictions.is_keyword(predicted) & ~is_test[predicted["photo"]]]


def count_pending_suggestions(predictions: DatasetPredictions, threshold: float) -> dict[str, int]:
    """Count the photos with a pending suggestion of each word, most frequent word first."""
    counts = np.bincount(get_pending_suggestions(predictions, threshold)["word"])
    return {
        predictions.vocabulary[word_index]: int(counts[word_index])
        for word_index in np.argsort(-counts, kind="stable")
        if counts[word_index]
    }


def find_uncached_photos(photos: Sequence[Photo], extractor: Extractor) -> list[int]:
    """Return the indices of the photos whose regions are not in the cache."""
    keys = [extractor.get_cache_key(photo) for photo in photos]
    cached_keys = extractor.cache.find_cached_keys(keys)
    return [index for index, key in enumerate(keys) if key not in cached_keys]


def predict_incrementally(study: Study, progress: Progress = ignore_progress) -> Iterator[DatasetPredictions]:
    """Yield predictions for growing subsets of the photos, cached ones first, and finally for all."""
    photos, pending_indices = (
        study.dataset.photos,
        find_uncached_photos(study.dataset.photos, study.extractor),
    )
    ready_indices, batch_size = sorted(set(range(len(photos))).difference(pending_indices)), _FIRST_BATCH_SIZE

    def report_extraction(completed_count: int, stage: str, done: int, total: int) -> None:
        # A weights download reports its own total.
        progress(stage, *((completed_count + done, len(photos)) if total == batch_size else (done, total)))

    def report_prediction(completed_count: int, *_: object) -> None:
        progress("Labelling", completed_count, len(photos))

    while len(pending_indices) > batch_size:
        completed_count = len(photos) - len(pending_indices)
        if ready_indices:
            yield study.predict_dataset(partial(report_prediction, completed_count), among=ready_indices)
        batch, pending_indices = pending_indices[:batch_size], pending_indices[batch_size:]
        results = study.extractor.iterate_regions(
            [photos[index] for index in batch],
            partial(report_extraction, completed_count),
            features_only=True,
        )
        ready_indices += sorted(
            batch[position] for position, result in results if not isinstance(result, PhotoError)
        )
        batch_size = min(
            2 * batch_size, max(_BASE_BATCH_SIZE, round(_BATCH_GROWTH_FRACTION * len(ready_indices)))
        )
    yield study.predict_dataset(progress)


def count_training_keywords(dataset: Dataset) -> dict[str, int]:
    """Count the training photos of each keyword. A keyword of test photos only has the count 0."""
    return dict.fromkeys(count_keywords(dataset.test), 0) | count_keywords(dataset.training)


def update_keyword_counts(counts: Mapping[str, int], before: Dataset, after: Dataset) -> dict[str, int]:
    """Compute `count_training_keywords(after)` from the `counts` of `before` and the changed photos."""
    is_changed = list(map(is_not, before.photos, after.photos))
    old_subset, new_subset = (
        replace(dataset, photos=tuple(compress(dataset.photos, is_changed))) for dataset in (before, after)
    )
    totals = Counter(dict.fromkeys(count_keywords(new_subset.test), 0) | dict(counts))
    totals.update(count_keywords(new_subset.training))
    totals.subtract(count_keywords(old_subset.training))
    for word in count_keywords(old_subset.photos):
        if not (totals[word] or any(word in photo.keywords for photo in after.photos)):
            del totals[word]
    return dict(totals)
