"""Training of the photo-level classifier, up to its uncalibrated decision scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.models.config import TrainingConfig
from engine.models.learned.calibration import Calibrator, compute_sigmoid
from engine.models.learned.embedding import Embedding
from engine.models.learned.kernel_ridge import (
    KernelParameters,
    RegressionTargets,
    choose_fold_count,
    count_positives_by_fit,
    fit_kernel_ridge,
    select_kernel_parameters,
)
from engine.models.learned.self_training import SelfTrainingSet, run_self_training
from engine.models.learned.word_classifier import WordClassifier
from engine.models.learned.zero_shot_prior import ZeroShotPrior, fit_zero_shot_scale
from engine.models.training_set import TrainingSet, choose_dimensions
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.errors import Progress


class WordTrainingResult(NamedTuple):
    classifier: WordClassifier  # With the prior calibrator.
    pseudo_keywords: KeywordMatrix  # The training photos' keywords and their confidently predicted words.
    unlabeled_scores: np.ndarray  # Decision scores, (unlabeled_count, word_count).


def fit_word_classifier(
    training_set: TrainingSet,
    embedding: Embedding,
    parameters: KernelParameters | None,
    config: TrainingConfig,
    progress: Progress,
) -> WordTrainingResult:
    """Fit the zero-shot prior and the kernel ridge model, then self-train. None for `parameters` searches."""
    progress("Choosing settings", 0, 0)
    learned_config, min_score = config.learned, config.learned.self_training.pseudo_keyword_score
    labeled, group_ids = training_set.fully_labeled_indices, training_set.group_ids
    keywords, rejected = training_set.keywords, training_set.rejected
    sample = training_set.select_group_representatives(labeled)[: learned_config.sample_count]
    embeddings = embedding.embed_photos(training_set.features)
    parameters = parameters or select_kernel_parameters(
        tuple(block[sample] for block in embeddings),
        keywords.select_photos(sample),
        learned_config.kernel_ridge,
    )
    inputs = parameters.concatenate_embeddings(embeddings)
    del embeddings
    reviewed, unlabeled = _select_self_training_photos(training_set, config)
    incomplete = np.r_[reviewed, unlabeled]
    extra_sets = [
        features for features in (training_set.unkeyworded, training_set.reference) if features is not None
    ]
    extra_inputs = (parameters.concatenate_embeddings(embedding.embed_photos(extra)) for extra in extra_sets)
    targets = RegressionTargets(keywords.select_photos(labeled))
    counts = targets.keywords.counts
    self_training_set = SelfTrainingSet(
        np.vstack([inputs[incomplete], *extra_inputs]),
        group_ids[incomplete],
        keywords.select_photos(reviewed),
        rejected.select_photos(reviewed),
        len(unlabeled) + len(training_set.unkeyworded or ()),
        (counts > 0) & (len(labeled) - counts >= learned_config.self_training.min_negative_count),
    )
    basis_indices = choose_dimensions(targets.keywords, config.basis)
    basis_count = len(basis_indices) + len(self_training_set.inputs)
    fold_count = choose_fold_count(
        int(group_ids.max()) + 1, basis_count, keywords.word_count, learned_config.kernel_ridge
    )

    prior, zero_shot_pairs = None, np.zeros((0, 2), np.intp)
    if training_set.zero_shot_classifier:
        progress("Reading the words' meanings", 0, 0)
        zero_shot = training_set.zero_shot_classifier.fit_offsets(
            training_set.features[: learned_config.sample_count], *extra_sets, config=config.zero_shot
        )
        probabilities = compute_sigmoid(zero_shot.compute_logits(training_set.features))
        extra_probabilities = [compute_sigmoid(zero_shot.compute_logits(extra)) for extra in extra_sets]
        base_rates = np.vstack([probabilities[: learned_config.sample_count], *extra_probabilities]).mean(
            axis=0
        )
        folds, prior_config = group_ids % fold_count, learned_config.zero_shot_prior
        prior = ZeroShotPrior.fit_model(
            zero_shot, probabilities, base_rates, keywords, folds, fold_count, prior_config
        )
        # Fully labeled photos are negatives only for the words that were in use when they were labeled.
        is_in_use = _find_words_in_use(training_set)
        scale = fit_zero_shot_scale(
            inputs[sample],
            keywords.select_photos(sample).to_dense()[:, is_in_use],
            (probabilities[sample] * prior.reliabilities[-1])[:, is_in_use],
            parameters,
            prior_config,
        )
        prior = replace(prior, weights=prior.reliabilities * np.where(is_in_use, scale, 1).astype(np.float32))
        is_labeled = is_in_use | (
            targets.keywords.to_dense() + rejected.select_photos(labeled).to_dense() > 0
        )
        targets = RegressionTargets(targets.keywords, probabilities[labeled] * is_labeled, prior.weights)
        self_training_set = self_training_set._replace(
            zero_shot_probabilities=np.vstack([probabilities[incomplete], *extra_probabilities]),
            zero_shot_weights=prior.weights,
        )
        zero_shot_pairs = np.argwhere((probabilities[labeled] * prior.weights[-1] >= min_score) & ~is_labeled)

    inputs = inputs[labeled]
    ridge = fit_kernel_ridge(
        inputs,
        targets,
        basis_indices=basis_indices,
        group_ids=group_ids[labeled],
        fold_count=fold_count,
        parameters=parameters,
        config=learned_config.kernel_ridge,
        progress=progress,
    )
    ridge = replace(ridge, positive_counts=count_positives_by_fit(keywords, group_ids, fold_count))
    scores = np.zeros((0, keywords.word_count), np.float32)
    if len(self_training_set.inputs):
        ridge, scores = run_self_training(
            ridge,
            group_ids[labeled[basis_indices]],
            self_training_set,
            learned_config.self_training,
            progress,
        )

    # Without pseudo-keywords, accepting "heron" on many photos would make their water a negative for "water".
    incomplete_scores = scores[: len(incomplete)] - rejected.select_photos(incomplete).to_dense()
    if not len(keywords.word_indices):  # Localization needs at least one positive.
        min_score = min(min_score, incomplete_scores.max())
    rows, word_indices = np.nonzero(incomplete_scores >= min_score)
    pseudo_keywords = KeywordMatrix.from_pairs(
        np.r_[keywords.photo_indices, incomplete[rows], labeled[zero_shot_pairs[:, 0]]],
        np.r_[keywords.word_indices, word_indices, zero_shot_pairs[:, 1]],
        len(keywords),
        keywords.word_count,
    )
    classifier_config = learned_config.word_classifier
    max_keyword_count = int(np.diff(pseudo_keywords.row_offsets).max())
    ranking = classifier_config.ranking
    if prior:
        is_calibrated = len(labeled) > 1
        ranking = (
            classifier_config.zero_shot_ranking if is_calibrated else classifier_config.uncalibrated_ranking
        )
    classifier = WordClassifier(
        ridge,
        min(keywords.word_count, max(classifier_config.min_candidate_count, 2 * max_keyword_count)),
        Calibrator.from_prior(learned_config.calibration),
        ranking.min_probability,
        ranking.confident_probability,
        ranking.rarity_exponent,
        classifier_config.max_non_candidate_probability,
        group_ids,
        prior=prior,
        review_only_words=tuple(np.flatnonzero(training_set.review_only_words).tolist()),
    )
    unlabeled_scores = scores[len(reviewed) :][: self_training_set.unlabeled_count]
    return WordTrainingResult(classifier, pseudo_keywords, unlabeled_scores)


def _select_self_training_photos(
    training_set: TrainingSet, config: TrainingConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the partly labeled photos and of the unlabeled photos, each up to its limit."""
    incomplete = training_set.exclude_indices(training_set.fully_labeled_indices)
    decision_counts = (
        np.diff(training_set.keywords.row_offsets) + np.diff(training_set.rejected.row_offsets)
    )[incomplete]
    reviewed = incomplete[decision_counts > 0]
    accepted = training_set.keywords.select_photos(reviewed)
    rejected = training_set.rejected.select_photos(reviewed)
    # Stratify by (word, decision), so that each word keeps both accepted and rejected photos.
    decisions = KeywordMatrix.from_pairs(
        np.r_[accepted.photo_indices, rejected.photo_indices],
        np.r_[accepted.word_indices, rejected.word_indices + accepted.word_count],
        len(reviewed),
        2 * accepted.word_count,
    )
    limit = replace(config.basis, max_photo_count=config.learned.self_training.max_reviewed_count)
    unlabeled = incomplete[decision_counts == 0][: config.learned.sample_count]
    return reviewed[choose_dimensions(decisions, limit)], unlabeled


def _find_words_in_use(training_set: TrainingSet) -> np.ndarray:
    """Find the words that a fully labeled photo has other than by review; bool, shape (word_count,)."""
    photos = (training_set.photos[index] for index in training_set.fully_labeled_indices)
    original_keywords = (set(photo.keywords).difference(photo.accepted) for photo in photos)
    return KeywordMatrix.from_keywords(original_keywords, training_set.vocabulary).counts > 0
