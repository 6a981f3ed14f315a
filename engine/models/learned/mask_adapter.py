"""What masks teach a space: the model, its cross-validation, and the models that leave a photo out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from engine.metrics.segmentation import compute_mean_iou
from engine.models.learned.config import MaskAdapterConfig
from engine.models.learned.mask_model import MaskModel, fit_mask_model
from engine.models.learned.patch_samples import PatchSamples
from engine.models.rule import PatchLogits
from engine.types.thresholds import NO_WORD_THRESHOLDS, Thresholds
from engine.types.vocabulary import index_vocabulary, normalize_word
from engine.utils.serialization import stored

DEFAULT_ADAPTER_CONFIG = MaskAdapterConfig()


@stored("mask adapter", "masked anchors anchor_count model")
@dataclass(frozen=True, eq=False)
class MaskAdapter:
    """A fitted `MaskModel` with its training data, which later masks are added to."""

    masked: tuple[PatchSamples, ...]  # One for each photo, sorted by digest.
    anchors: tuple[PatchSamples, ...]
    anchor_count: float  # See `fit_mask_model`. A higher one makes masks weaker.
    model: MaskModel

    @classmethod
    def from_samples(
        cls,
        masked: Sequence[PatchSamples],
        anchors: Sequence[PatchSamples],
        config: MaskAdapterConfig = DEFAULT_ADAPTER_CONFIG,
    ) -> "MaskAdapter":
        """Choose the strength by cross-validation, then fit. `masked` must not be empty."""
        masked, anchors = tuple(sorted(masked, key=lambda samples: samples.digest)), tuple(anchors)
        complete = tuple(samples for samples in masked if samples.is_complete)
        anchor_count = _select_anchor_count(complete, anchors, config)
        model = fit_mask_model(masked, anchors, anchor_count, config)
        assert model
        return cls(masked, anchors, anchor_count, model)

    @property
    def has_ground_truth(self) -> bool:
        """Whether the space was trained with `use_masks`."""
        return any(samples.kind == "truth" for samples in self.masked)

    def get_held_out_model(self, digest: str) -> MaskModel | None:
        """Return the model for the photo with `digest`, fitted without its masks. None if none remain.

        For unfinished edits this is exactly the model from before they were made. A complete map is left out
        with its cross-validation fold, so that scoring many of them takes few fits.
        """
        if digest not in self._groups:
            return self.model
        masked = self.get_held_out_samples(digest)
        return fit_mask_model(masked, self.anchors, self.anchor_count, DEFAULT_ADAPTER_CONFIG)

    def get_held_out_samples(self, digest: str) -> tuple[PatchSamples, ...]:
        """Return the masks that `get_held_out_model(digest)` learns from."""
        group = self._groups.get(digest)
        return tuple(samples for samples in self.masked if self._groups[samples.digest] != group)

    @cached_property
    def _groups(self) -> dict[str, int | str]:
        """By digest: the fold of a complete map, or else the digest."""
        complete_digests = [samples.digest for samples in self.masked if samples.is_complete]
        fold_count = DEFAULT_ADAPTER_CONFIG.held_out_fold_count
        return {
            **{samples.digest: samples.digest for samples in self.masked},
            **{digest: index % fold_count for index, digest in enumerate(complete_digests)},
        }


def cross_validate(
    complete: tuple[PatchSamples, ...],
    anchors: tuple[PatchSamples, ...],
    anchor_count: float,
    fold_count: int,
    threshold: float,
    config: MaskAdapterConfig,
    max_training_count: int | None = None,
    word_thresholds: Thresholds = NO_WORD_THRESHOLDS,
) -> tuple[tuple[str, ...], np.ndarray]:
    """Score each photo's sampled patches with a model fitted on at most `max_training_count` other photos.

    Returns:
        The words, and the true, predicted and intersecting area of each word and last the background, in
        photos: shape (3, word_count + 1).
    """
    vocabulary = tuple(sorted({word for samples in complete for word in samples.words}))
    totals = np.zeros((3, len(vocabulary) + 1))
    for fold in range(min(fold_count, len(complete))):
        training = tuple(samples for index, samples in enumerate(complete) if index % fold_count != fold)
        model = fit_mask_model(training[:max_training_count], anchors, anchor_count, config)
        for samples in complete[fold::fold_count]:
            totals += _sum_areas(samples, model, vocabulary, threshold, word_thresholds)
    return vocabulary, totals


@lru_cache(maxsize=4)
def _select_anchor_count(
    complete: tuple[PatchSamples, ...], anchors: tuple[PatchSamples, ...], config: MaskAdapterConfig
) -> float:
    """Choose the strength with the best held-out mIoU. Unfinished edits take no part: they are no truth."""
    if len(complete) < config.min_selection_count:
        return config.anchor_counts[0]
    # Half of the photos train each fold, so the counts are halved to keep the anchors' relative weight.
    config = replace(config, iteration_count=config.selection_iteration_count)
    complete = complete[: config.max_selection_count]
    scores = [
        compute_mean_iou(cross_validate(complete, anchors, count / 2, 2, config.threshold, config)[1])
        for count in config.anchor_counts
    ]
    scores[0] += config.selection_margin
    return config.anchor_counts[int(np.argmax(scores))]


def _sum_areas(
    samples: PatchSamples,
    model: MaskModel | None,
    vocabulary: tuple[str, ...],
    threshold: float,
    word_thresholds: Thresholds,
) -> np.ndarray:
    indices_by_key, class_count = index_vocabulary(vocabulary), len(vocabulary) + 1
    word_indices = np.array([indices_by_key[normalize_word(word)] for word in samples.words], np.intp)
    logits = samples.logits.astype(np.float32)
    prediction = PatchLogits(word_indices, samples.probabilities, logits, samples.float_embeddings)
    targets = np.zeros((class_count, logits.shape[1]), np.float32)
    targets[prediction.candidate_indices] = samples.targets
    if model:
        prediction = model.adapt_logits(prediction, vocabulary)
    probabilities = word_thresholds.saturate_scores(
        vocabulary, prediction.word_indices, prediction.probabilities
    )
    labels = prediction._replace(probabilities=probabilities).select_labels(threshold) % class_count
    return np.stack(
        [
            targets.sum(axis=1),
            np.bincount(labels, targets.sum(axis=0), class_count),
            np.bincount(labels, targets[labels, np.arange(len(labels))], class_count),
        ]
    )
