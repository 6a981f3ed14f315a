"""Detection of keywords that are independent of the picture, such as `2024` or `imported`."""

from dataclasses import replace

import numpy as np

from engine.models.config import DEFAULT_CONFIG, TrainingConfig, UninformativeConfig
from engine.models.learned.embedding import Embedding
from engine.models.learned.kernel_ridge import KernelParameters, predict_leave_one_out
from engine.models.rule import MIN_LEARNED_FEATURE_COUNT
from engine.models.training_set import TrainingSet
from engine.types.keyword_matrix import KeywordMatrix


def drop_uninformative_words(
    training_set: TrainingSet,
    protected_words: frozenset[str] = frozenset(),
    training_config: TrainingConfig = DEFAULT_CONFIG,
) -> TrainingSet:
    """Drop uninformative words other than `protected_words`, and list them in `uninformative_words`.

    Also marks photos with a single keyword as partly keyworded if they are indistinguishable from the photos
    that have that keyword and others.
    """
    fully_labeled_indices = training_set.fully_labeled_indices
    config = training_config.uninformative
    learned_config = training_config.learned
    sample_indices = training_set.select_group_representatives(fully_labeled_indices)[
        : config.max_photo_count
    ]
    if len(sample_indices) < 2 * config.min_sample_count or len(training_set.vocabulary) < 2:
        return training_set
    features = training_set.features[sample_indices]
    keywords = training_set.keywords.select_photos(sample_indices)
    parameters = KernelParameters.from_config(learned_config.kernel_ridge)
    embedding = Embedding.fit_model(features, config=learned_config.embedding)
    embeddings = parameters.concatenate_embeddings(embedding.embed_photos(features))
    tested_indices = np.flatnonzero(keywords.counts >= config.min_sample_count)
    targets = keywords.to_dense()[:, tested_indices] > 0

    is_uninformative = _find_chance_level_words(embeddings, targets, parameters, config)
    if features.descriptors.shape[2] < MIN_LEARNED_FEATURE_COUNT:
        # Short descriptors miss much content, so also require the word to be many photos' only keyword.
        is_uninformative &= targets[np.diff(keywords.row_offsets) == 1].sum(axis=0) >= config.min_sample_count
    if (is_ubiquitous := (~targets).sum(axis=0) < config.min_sample_count).any():
        # Without enough negatives, a word is kept if its photos are similar to each other.
        mean_cosine = 0.0
        if training_set.reference is not None:
            reference_embedding = Embedding.fit_model(training_set.reference, config=learned_config.embedding)
            centroid = reference_embedding.embed_photos(features)[1].mean(axis=0)
            mean_cosine = centroid @ centroid
        is_uninformative |= (
            is_ubiquitous
            & (targets.mean(axis=0) > config.ubiquitous_fraction)
            & (mean_cosine < config.min_mean_cosine)
        )
    is_uninformative &= np.array(
        [training_set.vocabulary[word] not in protected_words for word in tested_indices], bool
    )
    dropped_words = {training_set.vocabulary[word] for word in tested_indices[is_uninformative]}
    if len(dropped_words) == len(training_set.vocabulary):
        return training_set

    has_single_keyword = np.diff(keywords.row_offsets) - targets[:, is_uninformative].sum(axis=1) == 1
    bulk_keywords = {
        training_set.vocabulary[word]
        for word, has_word in zip(
            tested_indices[~is_uninformative], targets.T[~is_uninformative], strict=True
        )
        if config.min_sample_count
        <= has_single_keyword[has_word].sum()
        <= has_word.sum() - config.min_sample_count
        and _find_chance_level_words(
            embeddings[has_word], has_single_keyword[has_word, None], parameters, config
        )[0]
    }
    if not dropped_words and not bulk_keywords:
        return training_set
    photos = []
    for photo in training_set.photos:
        words = tuple(word for word in photo.keywords if word not in dropped_words)
        is_partly_keyworded = len(words) == 1 and words[0] in bulk_keywords
        photos.append(
            replace(photo, keywords=words, accepted=words if is_partly_keyworded else photo.accepted)
        )
    vocabulary = tuple(word for word in training_set.vocabulary if word not in dropped_words)
    return replace(
        training_set,
        photos=tuple(photos),
        vocabulary=vocabulary,
        keywords=KeywordMatrix.from_keywords((photo.keywords for photo in photos), vocabulary),
        uninformative_words=tuple(sorted(dropped_words)),
    )


def _find_chance_level_words(
    embeddings: np.ndarray, targets: np.ndarray, parameters: KernelParameters, config: UninformativeConfig
) -> np.ndarray:
    """Find the words whose leave-one-out ROC AUC is near chance level; bool, shape (word_count,).

    Args:
        embeddings: float32, shape (photo_count, feature_count).
        targets: Keyword indicator matrix, bool, shape (photo_count, word_count).
    """
    positive_counts, negative_counts = targets.sum(axis=0), (~targets).sum(axis=0)
    centered = (targets - targets.mean(axis=0)).astype(np.float32)
    ranks = predict_leave_one_out(embeddings, centered, parameters).argsort(axis=0).argsort(axis=0)
    pair_counts = np.maximum(positive_counts * negative_counts, 1)
    auc = ((ranks * targets).sum(axis=0) - positive_counts * (positive_counts - 1) / 2) / pair_counts
    upper_bound = auc + 2 * np.sqrt((len(targets) + 1) / (12 * pair_counts))
    has_enough_samples = np.minimum(positive_counts, negative_counts) >= config.min_sample_count
    return has_enough_samples & (auc < config.max_auc) & (upper_bound < config.max_auc_upper_bound)
