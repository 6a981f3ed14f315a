"""Calibration and threshold selection on cross-validated scores of the training photos."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.models.diagnostics import Diagnostic, OutOfDistributionPhotos, PartialLabels, ZeroShotScores
from engine.models.learned.calibration import Calibrator, Candidates
from engine.models.learned.config import LearnedConfig
from engine.models.learned.out_of_distribution import OutOfDistributionDetector
from engine.models.learned.word_classifier import WordClassifier
from engine.models.predictions import Predictions
from engine.models.threshold_curves import ThresholdCurves, compute_threshold_curves
from engine.models.training_set import TrainingSet
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.vocabulary import find_unverified_words


class CrossValidation:
    """The training photos at `photo_indices`, each scored by the fit of `classifier` that excludes it."""

    def __init__(self, training_set: TrainingSet, classifier: WordClassifier, config: LearnedConfig) -> None:
        self._training_set, self._classifier, self._config = training_set, classifier, config
        self.photo_indices = training_set.validation_indices[: config.validation.max_photo_count]
        self._keywords = training_set.keywords.select_photos(self.photo_indices)
        self._is_partly_labeled = len(training_set.fully_labeled_indices) < 2
        # A review-only word may be missing from photos that were keyworded before it was introduced.
        # Counting those as false positives would lower the scores of all words.
        self._is_established = ~training_set.review_only_words
        # bool, (photo_count, word_count): whether the fit that scores the photo has seen the word.
        self._has_positives = classifier.ridge.positive_counts[classifier.get_folds(self.photo_indices)] > 0

    def calibrate_classifier(
        self, batches: Sequence[Candidates], decision_scores: np.ndarray, unlabeled_scores: np.ndarray
    ) -> tuple[WordClassifier, float]:
        """Fit the calibrator and the OOD detector.

        Args:
            batches: The held-out photos' candidates, in order.
            decision_scores: Of the same photos, shape (photo_count, word_count).
            unlabeled_scores: Of a sample of photos without keywords, shape (unlabeled_count, word_count).

        Returns:
            The calibrated classifier, and the estimated OOD fraction of the photos without keywords.
        """
        classifier, rejected = self._classifier, self._training_set.rejected
        candidates = Candidates(*map(np.concatenate, zip(*batches, strict=True)))
        word_indices = candidates.word_indices
        targets = self._keywords.has_entries(np.arange(len(self.photo_indices))[:, None], word_indices)
        mask = self._is_established[word_indices]
        if self._is_partly_labeled:
            # Reviewers accept true positives and often skip the rest. So decisions are the targets only for
            # words that were also rejected somewhere; elsewhere the target is the current prediction.
            if classifier.prior:
                predicted = candidates.decision_scores.clip(0, 1)
            else:
                predicted = classifier.predict_probabilities(candidates)
            is_reviewed = targets | rejected.has_entries(self.photo_indices[:, None], word_indices)
            is_reviewed &= rejected.counts[word_indices] > 0
            targets, mask = np.where(is_reviewed, targets, predicted), np.ones_like(mask)
        calibrator = Calibrator.from_held_out(candidates, targets, mask, self._config.calibration)
        detector, ood_fraction = OutOfDistributionDetector.fit_model(
            decision_scores,
            (self._keywords.to_dense() > 0) & self._has_positives,
            unlabeled_scores,
            self._config.out_of_distribution,
        )
        return replace(classifier, calibrator=calibrator, ood_detector=detector), ood_fraction

    def compute_curves(self, predictions: Predictions) -> ThresholdCurves:
        """Count the held-out photos' true and false positives at each threshold."""
        training_set, keywords = self._training_set, self._keywords
        if not self._classifier.prior:  # As on test photos, a word that the fit has not seen is not scored.
            is_scored = self._has_positives[keywords.photo_indices, keywords.word_indices]
            keywords = KeywordMatrix.from_pairs(
                keywords.photo_indices[is_scored],
                keywords.word_indices[is_scored],
                len(keywords),
                keywords.word_count,
            )
        photos = (training_set.photos[index] for index in self.photo_indices)
        unverified_indices = find_unverified_words(photos, training_set.vocabulary, training_set.photos)
        return compute_threshold_curves(predictions, keywords, training_set.vocabulary, unverified_indices)

    def select_threshold(self, curves: ThresholdCurves) -> float:
        """Select half the best micro-F1, which maximizes F1 for calibrated probabilities.

        The curve's own peak is flat, so a few more photos can move it far.
        """
        config = self._config.validation
        mask = self._is_established & (self._training_set.keywords.counts > 0) & (not self._is_partly_labeled)
        prior_f1 = config.zero_shot_prior_f1 if self._classifier.prior else 1
        true_positives = curves.correct_counts[:, mask].sum(axis=1) + prior_f1 * config.prior_keyword_count
        totals = curves.predicted_counts[:, mask].sum(axis=1) + curves.keyword_counts[mask].sum()
        half_f1 = (true_positives / (totals + 2 * config.prior_keyword_count)).max()
        return float(curves.thresholds[np.abs(curves.thresholds - half_f1).argmin()])

    def collect_diagnostics(self, ood_fraction: float) -> tuple[Diagnostic, ...]:
        """Collect the limits of what the held-out photos measure."""
        training_set, photo_count = self._training_set, len(self.photo_indices)
        diagnostics: list[Diagnostic] = []
        if self._is_partly_labeled:
            if photo_count and any(photo.is_partly_keyworded for photo in training_set.photos):
                diagnostics.append(PartialLabels())
        elif ood_fraction >= self._config.validation.min_reported_ood_fraction:
            diagnostics.append(OutOfDistributionPhotos(ood_fraction))
        if self._classifier.prior:
            words = (
                training_set.vocabulary[index] for index in np.flatnonzero(training_set.keywords.counts == 0)
            )
            diagnostics.append(ZeroShotScores(photo_count, training_set.vocabulary, tuple(words)))
        return tuple(diagnostics)
