"""Training of the `learned` rule's models, in order: embedding, words, segments and patches."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.models.config import TrainingConfig
from engine.models.learned.embedding import Embedding
from engine.models.learned.kernel_ridge import KernelParameters
from engine.models.learned.patch_classifier import PatchClassifier
from engine.models.learned.patch_training import fit_patch_classifier
from engine.models.learned.segment_model import Exemplars, SegmentModel
from engine.models.learned.word_training import WordTrainingResult, fit_word_classifier
from engine.models.training_set import TrainingSet, choose_dimensions
from engine.utils.errors import Progress


class SharedModels(NamedTuple):
    """The results that do not depend on the levels, and that single-level approaches reuse."""

    kernel_parameters: KernelParameters
    patch_classifier: PatchClassifier | None


def fit_models(
    training_set: TrainingSet, shared: SharedModels | None, config: TrainingConfig, progress: Progress
) -> tuple[Embedding, WordTrainingResult, SegmentModel, PatchClassifier | None]:
    """Fit everything except the calibrator and the OOD detector, which need held-out scores."""
    learned_config, all_indices = config.learned, np.arange(len(training_set))
    # Reviewed photos are often similar. Centering on them, or letting them take segments from established
    # words, would lower the scores of the words that were not reviewed.
    indices = (
        training_set.fully_labeled_indices
        if len(training_set.fully_labeled_indices) >= learned_config.min_fully_labeled_count
        else all_indices
    )
    samples = [training_set.features[indices[: learned_config.sample_count]]]
    samples += [] if training_set.unkeyworded is None else [training_set.unkeyworded]
    embedding = Embedding.fit_model(
        *samples, config=learned_config.embedding, reference=training_set.reference
    )
    parameters = shared.kernel_parameters if shared else None
    word_result = fit_word_classifier(training_set, embedding, parameters, config, progress)
    keywords = word_result.pseudo_keywords

    def fit_exemplars(photo_indices: np.ndarray) -> Exemplars:
        progress("Finding each keyword's segments", 0, 0)
        photo_indices = photo_indices[np.diff(keywords.row_offsets)[photo_indices] > 0]
        selected = photo_indices[choose_dimensions(keywords.select_photos(photo_indices), config.basis)]
        return Exemplars.from_segments(
            embedding.embed_segments(training_set.features.descriptors[selected]),
            training_set.features.areas[selected],
            keywords.select_photos(selected),
            training_indices=selected,
            group_ids=training_set.group_ids[selected],
            fold_count=word_result.classifier.ridge.fold_count,
            config=learned_config,
        )

    exemplars = fit_exemplars(indices)
    if (is_review_only := training_set.review_only_words).any() and len(indices) < len(training_set):
        exemplars = exemplars.replace_words(fit_exemplars(all_indices), is_review_only)
    segment_model = SegmentModel(
        exemplars,
        learned_config.segment_model.probability_exponent,
        learned_config.segment_model.background_penalty,
    )
    if shared:  # The segment indices in `support` are those of other levels.
        classifier = shared.patch_classifier and replace(shared.patch_classifier, support=None)
        return embedding, word_result, segment_model, classifier
    return (
        embedding,
        word_result,
        segment_model,
        fit_patch_classifier(training_set, keywords, config, progress),
    )
