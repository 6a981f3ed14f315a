"""Decoding of one prompt, and ranking of the decoder's four masks."""

import numpy as np

from engine.editing.mask_prompt import MaskPrompt
from engine.networks.sam_runtime import Decoder
from engine.types.mask import Box

_BOX_CORNER_LABELS = (2, 3)
# Chosen on VOC 2007 `val`.
_PROBABILITY_WEIGHT = 1.0  # Of the mean probability within a mask.
_LOGIT_OFFSET = 1.0  # At a threshold of 0, masks have gaps and end short of the object's boundary.
_LOG_AREA_WEIGHT = 0.2  # A first click more often means the whole object than a part of it.


def decode_prompt(
    decode: Decoder,
    prompt: MaskPrompt,
    crop: Box,
    previous_logits: np.ndarray | None,
    probabilities: np.ndarray | None,
) -> list[tuple[np.ndarray, float]]:
    """Decode a prompt, and return each mask's logits and predicted IoU, best first.

    Masks that contradict fewer points rank higher. Among those, the predicted IoU decides, with a preference
    for the single-mask output given a box alone, and given one click, for large masks with a high mean of
    `probabilities`. That map, `previous_logits` and the returned logits have one shape and cover `crop`.
    """
    # A point is a pixel's center, while a box's corners lie between pixels.
    points = np.reshape(prompt.points, (-1, 2)) + 0.5
    corners = np.reshape(prompt.box or (), (-1, 2))
    coordinates = (np.vstack([points, corners]) - crop[:2]) / np.subtract(crop[2:], crop[:2])
    labels = np.array(prompt.point_labels + _BOX_CORNER_LABELS[: len(corners)])
    logits, predicted_ious = decode(coordinates, labels, previous_logits)
    areas = (logits > 0).sum(axis=(1, 2))  # Before the offset, which inflates a low-contrast mask.
    logits = logits + _LOGIT_OFFSET

    ranking_scores = predicted_ious.astype(float)
    if not prompt.points:
        ranking_scores[0] += 1
    elif len(labels) == 1:
        ranking_scores += _LOG_AREA_WEIGHT * np.log1p(areas)
        if probabilities is not None:
            ranking_scores += _PROBABILITY_WEIGHT * _compute_mean_probabilities(logits > 0, probabilities)
    error_counts = _count_contradicted_points(logits, coordinates[: len(points)], labels[: len(points)])
    order = np.lexsort((-ranking_scores, error_counts))
    return [(logits[index], float(predicted_ious[index])) for index in order]


def _count_contradicted_points(logits: np.ndarray, coordinates: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Count each mask's excluded positive and included negative points; `coordinates` are (x, y) in 0..1."""
    from scipy import ndimage

    cells = (coordinates[:, ::-1] * logits.shape[1:] - 0.5).T
    values = np.array([ndimage.map_coordinates(mask, cells, order=1, mode="nearest") for mask in logits])
    return ((values > 0) != labels).sum(axis=1)


def _compute_mean_probabilities(masks: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Average `probabilities` within each mask. An IoU would reward masks that merge a word's instances."""
    return (masks * probabilities).sum(axis=(1, 2)) / np.maximum(masks.sum(axis=(1, 2)), 1)
