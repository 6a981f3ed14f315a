"""Selection of a dataset's training photos, and extraction of their features."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.datasets.word_list import parse_word_descriptions
from engine.models.config import DEFAULT_CONFIG, TrainingConfig
from engine.models.method import Method
from engine.models.training_set import TrainingSet
from engine.models.zero_shot import ZeroShotClassifier
from engine.regions.extractor import Extractor, PackedRegions
from engine.regions.features import Features, extract_features
from engine.regions.regions import Regions
from engine.training.near_duplicates import group_near_duplicates
from engine.training.reference_photos import load_reference_photos
from engine.training.uninformative_words import drop_uninformative_words
from engine.types.dataset import Dataset, Photo
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.vocabulary import normalize_word
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.validation import parse_list

MAX_WORDS = 10_000


class TrainingInputs(NamedTuple):
    """Everything that a space depends on besides its method. Never contains a photo of the `test` split."""

    labeled_photos: list[Photo]
    unkeyworded: list[Photo]
    words: tuple[str, ...] = ()  # Zero-shot words; each may be "word: description".
    reference: tuple[Photo, ...] = ()  # Bundled photos that are not in the dataset; weak negatives.

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, method: Method, config: TrainingConfig = DEFAULT_CONFIG
    ) -> "TrainingInputs":
        if not method.is_calibrated:
            return cls(dataset.training, [])
        photos = [photo for photo in dataset.photos if photo.split != "test"]
        labeled_photos = list(filter(_has_supervision, photos))
        labeled_digests = {photo.digest for photo in labeled_photos}
        unlabeled_photos = {photo.digest: photo for photo in photos if photo.digest not in labeled_digests}
        words = dataset.words if method.supports_zero_shot else ()
        sample_count = config.sampling.unlabeled_count
        if words and not any(photo.keywords for photo in labeled_photos):
            sample_count = max(sample_count, config.sampling.min_zero_shot_count)
        # The lowest digests are a random sample, and stay nearly the same one as the collection grows.
        sample = [unlabeled_photos[digest] for digest in heapq.nsmallest(sample_count, unlabeled_photos)]
        digests = {photo.digest for photo in dataset.photos}
        reference = load_reference_photos(config.sampling.reference_set)
        return cls(
            labeled_photos, sample, words, tuple(photo for photo in reference if photo.digest not in digests)
        )


def add_zero_shot_words(dataset: Dataset, words: Iterable[str], method: Method) -> Dataset:
    """Copy `dataset` with `words` added to its zero-shot words."""
    if not (words := parse_list("words", words, str)):
        return dataset
    if not method.supports_zero_shot:
        raise RegionlensError(
            f"{method} learns only from keyworded photos. To learn words from their meaning, use the "
            "semantic descriptor (a 1.5 GB download) and the learned rule."
        )
    added_words = [
        entry for entry in words if normalize_word(entry.partition(":")[0]) not in dataset.leave_out
    ]
    return replace(dataset, words=(*dataset.words, *added_words))


def build_training_set(
    dataset: Dataset,
    method: Method,
    extractor: Extractor,
    progress: Progress,
    config: TrainingConfig = DEFAULT_CONFIG,
) -> TrainingSet:
    """Select the photos that the method's rule trains on, and extract their features."""
    inputs = TrainingInputs.from_dataset(dataset, method, config)
    if not method.is_calibrated:
        training_set = extract_training_set(inputs.labeled_photos, extractor, progress, config=config)
        duplicate_fraction = 1 - (training_set.group_ids.max() + 1) / len(training_set)
        is_grouped = duplicate_fraction >= config.holdout.min_duplicate_fraction
        return training_set if is_grouped else replace(training_set, group_ids=np.arange(len(training_set)))
    descriptions = parse_word_descriptions(
        inputs.words, {word for photo in dataset.photos for word in photo.keywords}
    )
    photos = inputs.labeled_photos + inputs.unkeyworded if descriptions else inputs.labeled_photos
    training_set = extract_training_set(photos, extractor, progress, descriptions, config)
    # At the default levels, for which the reference photos' regions are bundled.
    reference_extractor = Extractor(extractor.descriptor, runtime=extractor.runtime)
    training_set = replace(
        training_set,
        reference=_extract_optional_features(list(inputs.reference), reference_extractor, ignore_progress),
    )
    training_set = drop_uninformative_words(training_set, frozenset(descriptions), config)
    if method.supports_zero_shot:
        texts = [", ".join(filter(None, (word, descriptions.get(word)))) for word in training_set.vocabulary]
        training_set = replace(
            training_set,
            zero_shot_classifier=ZeroShotClassifier.from_texts(texts, extractor, config.zero_shot, progress),
        )
    if descriptions:
        return training_set
    has_supervision = np.array([_has_supervision(photo) for photo in training_set.photos])
    unlabeled_photos = [
        training_set.photos[index] for index in np.flatnonzero(~has_supervision)
    ] + inputs.unkeyworded
    unlabeled_photos = sorted(unlabeled_photos, key=lambda photo: photo.digest)[
        : config.sampling.unlabeled_count
    ]
    if not has_supervision.all():
        training_set = training_set.select_photos(np.flatnonzero(has_supervision))
        training_set = replace(training_set, group_ids=group_near_duplicates(training_set.features, config))
    return replace(
        training_set, unkeyworded=_extract_optional_features(unlabeled_photos, extractor, progress)
    )


def extract_training_set(
    photos: Sequence[Photo],
    extractor: Extractor,
    progress: Progress,
    extra_words: Collection[str] = (),
    config: TrainingConfig = DEFAULT_CONFIG,
) -> TrainingSet:
    """Extract features and merge identical pictures. The vocabulary is the keywords plus `extra_words`."""
    words = {word for photo in photos for word in photo.keywords}.union(extra_words)
    if not words:
        raise RegionlensError(
            "No training photo has a keyword, so there is nothing to learn from. "
            "Keyword some photos (20 or more work best), or list their keywords in a keywords.csv. "
            "Or start from words alone, with the semantic descriptor."
        )
    if len(words) > MAX_WORDS:
        raise RegionlensError(f"There are {len(words):,} different keywords; the limit is {MAX_WORDS:,}.")
    photos = sorted(photos, key=lambda photo: (photo.digest, photo.name))
    readable_indices, features = extract_features(photos, extractor, progress)
    if not any(extra_words or photos[index].keywords for index in readable_indices):
        description = "photos outside the test split" if extra_words else "keyworded photos"
        raise RegionlensError(f"None of the {description} could be read, so there is nothing to learn from.")
    duplicates: dict[str, list[int]] = {}
    for index in range(len(readable_indices)):
        duplicates.setdefault(features.get_content_key(index), []).append(index)
    if len(duplicates) < len(readable_indices):
        features = features[np.array([duplicate_indices[0] for duplicate_indices in duplicates.values()])]
    merged_photos = tuple(
        _merge_duplicates([photos[readable_indices[index]] for index in duplicate_indices])
        for duplicate_indices in duplicates.values()
    )
    vocabulary = tuple(
        sorted({word for photo in merged_photos for word in photo.keywords}.union(extra_words))
    )
    keywords = KeywordMatrix.from_keywords((photo.keywords for photo in merged_photos), vocabulary)
    regions = partial(_iterate_regions, extractor)
    return TrainingSet(
        merged_photos,
        vocabulary,
        keywords,
        features,
        group_near_duplicates(features, config),
        regions=regions,
    )


def _iterate_regions(extractor: Extractor, photos: Sequence[Photo]) -> Iterator[tuple[int, Regions]]:
    for index, packed in extractor.iterate_regions(photos):
        if isinstance(packed, PackedRegions):
            yield index, packed.unpack_regions()


def _has_supervision(photo: Photo) -> bool:
    return bool(photo.keywords or photo.rejected or photo.edits or photo.is_fully_keyworded)


def _merge_duplicates(duplicates: list[Photo]) -> Photo:
    if len(duplicates) == 1:
        return duplicates[0]
    keywords = tuple(sorted({word for photo in duplicates for word in photo.keywords}))
    is_partly_keyworded = all(photo.is_partly_keyworded or not photo.keywords for photo in duplicates)
    return replace(
        duplicates[0],
        keywords=keywords,
        accepted=keywords if is_partly_keyworded else (),
        is_fully_keyworded=any(photo.is_fully_keyworded for photo in duplicates),
        rejected=tuple(
            sorted({word for photo in duplicates for word in photo.rejected}.difference(keywords))
        ),
        edits=max((photo.edits for photo in duplicates), key=lambda edits: (edits.is_finished, bool(edits))),
    )


def _extract_optional_features(
    photos: list[Photo], extractor: Extractor, progress: Progress
) -> Features | None:
    readable_indices, features = extract_features(photos, extractor, progress)
    return features if len(readable_indices) else None
