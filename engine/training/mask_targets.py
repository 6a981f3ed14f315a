"""Conversion of one photo's masks to soft targets on its patch grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.datasets.ground_truth import GroundTruth
from engine.models.learned.config import MaskAdapterConfig
from engine.models.learned.patch_samples import (
    PatchSamples,
    SampleKind,
    append_words,
    complete_partial_targets,
    quantize_embeddings,
    sample_patches,
    to_relative_logits,
)
from engine.models.rule import PatchLogits
from engine.regions.regions import Patches, Regions
from engine.types.dataset import Photo
from engine.types.edits import NO_WORD
from engine.types.mask import SampleGrid, to_pixel_indices
from engine.types.vocabulary import BACKGROUND, normalize_word
from engine.utils.arrays import softmax

_POINTS_PER_PATCH = 4  # Along each axis.
_NO_WORD_NAME = ""


class MaskSource(NamedTuple):
    """A photo that the mask adapter learns from."""

    key: str  # See `PatchSamples.key`.
    photo: Photo
    kind: SampleKind
    truth: GroundTruth | None = None  # If `kind` is "truth".


def build_samples(
    source: MaskSource,
    regions: Regions,
    patch_logits: PatchLogits,
    vocabulary: Sequence[str],
    config: MaskAdapterConfig,
) -> PatchSamples:
    """Sample a photo's patches. `patch_logits` are unadapted, and index the space's `vocabulary`."""
    patches, level = regions.patches, regions.levels[-1]
    assert patches
    painted, excluded = _read_masks(source, patches)
    masked_words = tuple(sorted({*painted, *excluded} - {_NO_WORD_NAME}))
    all_words = [*vocabulary, *(word for word in masked_words if word not in vocabulary)]
    masked_indices = np.array([all_words.index(word) for word in masked_words], np.intp)
    patch_logits = append_words(patch_logits, masked_indices, config.min_logit)
    words = tuple(all_words[index] for index in patch_logits.word_indices)

    def stack_fractions(fractions: dict[str, np.ndarray]) -> np.ndarray:
        zeros = np.zeros(patches.clusters.size, np.float32)
        return np.stack([fractions.get(word, zeros) for word in (*words, _NO_WORD_NAME)])

    targets = stack_fractions(painted)
    labels = patch_logits.select_labels(config.threshold)
    overwritten_areas = [
        targets[:, labels == index].sum() / len(labels) for index in patch_logits.word_indices
    ]
    painted_words = tuple(word for word in masked_words if word in painted)
    removed_words = tuple(
        word
        for word, area in zip(words, overwritten_areas, strict=True)
        if word not in painted and (word in excluded or area > config.min_removed_area)
    )
    if source.kind == "edits":
        targets = complete_partial_targets(targets, stack_fractions(excluded), patch_logits, config)
    indices, targets = sample_patches(targets, config.mask_sample_count, config.sampling_balance)
    return PatchSamples(
        source.key,
        source.photo.digest,
        source.kind,
        words,
        painted_words,
        removed_words,
        patch_logits.probabilities,
        quantize_embeddings(patch_logits.vectors[indices]),
        patch_logits.logits[:, indices].astype(np.float16),
        targets,
        level=level,
        segments=patches.get_segment_membership(regions)[-level:, indices].argmax(axis=0).astype(np.uint8),
    )


def build_anchor(
    key: str, digest: str, exemplar_logits: PatchLogits, vocabulary: Sequence[str], config: MaskAdapterConfig
) -> PatchSamples:
    """Label a training photo's exemplar segments with their own prediction. They share its area equally."""
    word_indices, probabilities, logits, embeddings = exemplar_logits
    return PatchSamples(
        key,
        digest,
        "anchor",
        tuple(vocabulary[index] for index in word_indices),
        (),
        (),
        probabilities,
        quantize_embeddings(embeddings),
        to_relative_logits(logits, config.min_logit).astype(np.float16),
        softmax(logits, axis=0) / len(embeddings),
    )


def _read_masks(source: MaskSource, patches: Patches) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the fraction of each patch that each word is given, and is excluded from: (patch_count,).

    A given word that is not among the photo's keywords was rejected or left out, so its pixels are void.
    """
    (row_count, column_count), (left, top, right, bottom) = patches.clusters.shape, patches.box
    unit_grid = SampleGrid.from_size((column_count * _POINTS_PER_PATCH, row_count * _POINTS_PER_PATCH))
    grid = SampleGrid(left + unit_grid.x * (right - left), top + unit_grid.y * (bottom - top))
    photo, pixels_by_word = source.photo, {}
    exclusions: dict[str, np.ndarray] = {}
    if source.truth and (mask := source.truth.load_mask(photo)) is not None:
        labels = mask[np.ix_(*map(to_pixel_indices, (grid.y, grid.x), mask.shape))]
        for class_index in np.unique(labels[labels >= 0]):
            name = source.truth.classes[class_index]
            if normalize_word(name) == BACKGROUND and name not in photo.keywords:
                pixels_by_word[_NO_WORD_NAME] = labels == class_index
            elif name in photo.keywords:
                pixels_by_word[name] = labels == class_index
    else:
        labels, _, instance_words, exclusions = photo.edits.render_map(grid)
        # `exclude` clears a painted instance, but only says which word its pixels do not have.
        is_excluded = np.any(list(exclusions.values()), axis=0) & (source.kind == "edits")
        pixels_by_word[_NO_WORD_NAME] = (labels == NO_WORD) & ~is_excluded
        for word in set(instance_words).intersection(photo.keywords):
            pixels_by_word[word] = np.isin(labels, np.flatnonzero(np.array(instance_words) == word))

    def pool_patches(pixels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        shape = row_count, _POINTS_PER_PATCH, column_count, _POINTS_PER_PATCH
        return {
            word: is_set.reshape(shape).mean(axis=(1, 3), dtype=np.float32).ravel()
            for word, is_set in pixels.items()
            if is_set.any()
        }

    return pool_patches(pixels_by_word), pool_patches(exclusions if source.kind == "edits" else {})
