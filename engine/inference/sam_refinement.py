"""Fusion of per-pixel word probabilities with SAM's masks, and separation of touching objects.

Prompts are made on a square grid that is stretched over the photo, as the network's input is.
The constants were chosen on VOC 2007 and MSRC-21 `val`.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from engine.networks.sam_runtime import Decoder
from engine.types.mask import Size, find_box
from engine.utils.arrays import argmax_channels, resize_bilinear, resize_labels, resize_nearest, softmax

_GRID_LENGTH = 192
_GRID_SIZE = _GRID_LENGTH, _GRID_LENGTH
_BOX_CORNER_LABELS, _POINT_LABELS = np.array([2, 3]), np.array([1])

_MIN_AREA_FRACTION, _MAX_BOX_COUNT = 0.001, 8
_BOX_MARGIN = 5  # Grid cells. A draft often misses thin parts, such as legs.
_MAX_PROMPT_LOGIT = 6
_LOGIT_OFFSET, _LOGIT_SCALE = 0.3, 2
_MIN_IOU = 0.3  # A component that no mask matches this well keeps its outline.
_PREDICTED_IOU_WEIGHT, _CANDIDATE_SHARPNESS = 0.5, 10
_INSIDE_WEIGHT, _OUTSIDE_WEIGHT = (
    2.5,
    2.0,
)  # The most that a mask adds to or subtracts from a log-probability.
_OUTSIDE_WINDOW = 15  # Grid cells. Farther from its component, a mask says nothing against the word.
_MIN_PROBABILITY = 0.01

_MIN_DIVIDED_AREA_FRACTION, _MAX_DIVIDED_COUNT, _MAX_POINT_COUNT = 0.01, 3, 5
_MIN_PREDICTED_IOU = 0.75
_SINGLE_OBJECT_IOU = 0.75  # A component that a confident mask for its box matches this well is one object.
_MIN_OBJECT_PRECISION = (
    0.75  # The fraction of an object's mask that is in the unassigned part of a component.
)
_MIN_OBJECT_FRACTION = 0.1  # Of its component.
_MAX_OBJECT_FRACTION = 0.7  # A mask that covers more of a component shows that this is one object.
_MIN_COVERED_FRACTION = 0.4  # Of a component, by all of its objects.


def refine_probabilities(
    decode: Decoder, logits_length: int, probabilities: np.ndarray, priorities: np.ndarray, size: Size
) -> tuple[np.ndarray, np.ndarray]:
    """Add the evidence of SAM's masks to the log-probabilities, take the argmax, and divide it into objects.

    Replacing each component by its mask scores lower: the sum keeps what the draft is sure of.

    Args:
        decode: Decodes a prompt on the photo.
        logits_length: The side of the decoder's logits.
        probabilities: float32, shape (channel_count, height, width); the last channel is the background.
        priorities: Shape (channel_count,): the weight of each channel's area in choosing prompts.
        size: The results' (width, height).

    Returns:
        The fields of a `RefinedMap`.
    """
    grid_probabilities = resize_bilinear(probabilities, _GRID_SIZE)
    argmax_map = argmax_channels(grid_probabilities)
    inside, outside = np.zeros((2, *grid_probabilities.shape), np.float32)
    for channel, component in _find_components(argmax_map, priorities, _MIN_AREA_FRACTION, _MAX_BOX_COUNT):
        is_sibling = (argmax_map == channel) & ~component
        evidence = _decode_component(
            decode, logits_length, component, is_sibling, grid_probabilities[channel]
        )
        if evidence is not None:
            np.maximum(inside[channel], evidence, out=inside[channel])
            is_near = ndimage.maximum_filter(component, _OUTSIDE_WINDOW)
            np.minimum(outside[channel], evidence * is_near, out=outside[channel])
    log_odds = np.where(inside > 0, _INSIDE_WEIGHT * inside, _OUTSIDE_WEIGHT * outside)
    channel_map = argmax_channels(
        np.log(resize_bilinear(channel, size) + _MIN_PROBABILITY) + resize_bilinear(channel_log_odds, size)
        for channel, channel_log_odds in zip(probabilities, log_odds, strict=True)
    )
    return channel_map, _separate_objects(decode, channel_map, priorities)


def _find_components(
    channel_map: np.ndarray, priorities: np.ndarray, min_area_fraction: float, max_count: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the channel and pixels of the words' 8-connected components, by descending weighted area."""
    entries = []
    for channel in np.flatnonzero(np.bincount(channel_map.ravel())[: len(priorities) - 1]).tolist():
        components = ndimage.label(channel_map == channel, np.ones((3, 3)))[0]
        areas = np.bincount(components.ravel())[1:]
        for index in np.flatnonzero(areas >= min_area_fraction * channel_map.size):
            entries.append((areas[index] * priorities[channel], channel, components, index + 1))
    for _, channel, components, label in sorted(entries, key=lambda entry: -entry[0])[:max_count]:
        yield channel, components == label


def _decode_component(
    decode: Decoder,
    logits_length: int,
    component: np.ndarray,
    is_sibling: np.ndarray,
    probabilities: np.ndarray,
) -> np.ndarray | None:
    """Prompt with a component's box and its word's logits, and average the masks that match it best.

    All arrays have the grid's shape. `is_sibling` marks the word's other components, which are not scored.

    Returns:
        From -1 outside the object to 1 inside it, or None if no mask matches.
    """
    corners = np.reshape(find_box(component), (2, 2)) + np.array([[-_BOX_MARGIN], [_BOX_MARGIN]])
    word_logits = np.log((probabilities + 1e-4) / (1 + 1e-4 - probabilities))
    word_logits = np.where(is_sibling, -np.inf, word_logits).clip(-_MAX_PROMPT_LOGIT, _MAX_PROMPT_LOGIT)
    logits, predicted_ious = decode(
        (corners / _GRID_LENGTH).clip(0, 1),
        _BOX_CORNER_LABELS,
        resize_bilinear(word_logits, (logits_length, logits_length)),
    )
    logits = resize_bilinear(logits, _GRID_SIZE) + _LOGIT_OFFSET
    ious = _compute_ious((logits > 0) & ~is_sibling, component)
    scores = ious + _PREDICTED_IOU_WEIGHT * predicted_ious
    if ious[scores.argmax()] < _MIN_IOU:
        return None
    weights = softmax(_CANDIDATE_SHARPNESS * scores).astype(np.float32)
    return np.tensordot(weights, np.tanh(logits / _LOGIT_SCALE), 1)


def _separate_objects(decode: Decoder, channel_map: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Number the objects within each large component: uint8, shaped like `channel_map`."""
    object_map = np.zeros(channel_map.shape, np.uint8)
    for _, component in _find_components(
        channel_map, priorities, _MIN_DIVIDED_AREA_FRACTION, _MAX_DIVIDED_COUNT
    ):
        grid_component = resize_nearest(component, _GRID_SIZE)
        if _is_single_object(decode, grid_component):
            continue
        if (seeds := _find_objects(decode, grid_component)) is not None:
            nearest = ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True)
            object_map[component] = resize_labels(seeds[*nearest], channel_map.shape[::-1])[component]
    return object_map


def _is_single_object(decode: Decoder, component: np.ndarray) -> bool:
    corners = np.reshape(find_box(component), (2, 2)) / _GRID_LENGTH
    logits, predicted_ious = decode(corners, _BOX_CORNER_LABELS, None)
    ious = _compute_ious(resize_bilinear(logits, _GRID_SIZE) > 0, component)
    return bool(((predicted_ious >= _MIN_PREDICTED_IOU) & (ious > _SINGLE_OBJECT_IOU)).any())


def _compute_ious(masks: np.ndarray, component: np.ndarray) -> np.ndarray:
    return (masks & component).sum(axis=(1, 2)) / np.maximum((masks | component).sum(axis=(1, 2)), 1)


def _find_objects(decode: Decoder, component: np.ndarray) -> np.ndarray | None:
    """Cover a component greedily, with the largest confident mask at its innermost uncovered point.

    Returns:
        uint8, the grid's shape: the objects' numbers from 1, and 0 elsewhere. None for a single object.
    """
    seeds, is_untried, area = np.zeros(component.shape, np.uint8), component.copy(), component.sum()
    for _ in range(_MAX_POINT_COUNT):
        if is_untried.sum() <= _MIN_OBJECT_FRACTION * area:
            break
        depths = ndimage.distance_transform_cdt(np.pad(is_untried, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(depths.argmax(), depths.shape)
        logits, predicted_ious = decode((np.array([[column, row]]) + 0.5) / _GRID_LENGTH, _POINT_LABELS, None)
        masks = resize_bilinear(logits, _GRID_SIZE) > 0
        is_confident = predicted_ious >= _MIN_PREDICTED_IOU
        if (is_confident & ((masks & component).sum(axis=(1, 2)) > _MAX_OBJECT_FRACTION * area)).any():
            return None
        is_free = component & (seeds == 0)
        gains = (masks & is_free).sum(axis=(1, 2))
        gains *= is_confident & (gains >= _MIN_OBJECT_PRECISION * masks.sum(axis=(1, 2)))
        if gains.max() >= _MIN_OBJECT_FRACTION * area:
            seeds[masks[gains.argmax()] & is_free] = seeds.max() + 1
        is_untried &= (seeds == 0) & ~masks[masks.sum(axis=(1, 2)).argmin()]
        is_untried[row, column] = False
    return seeds if seeds.max() > 1 and np.count_nonzero(seeds) >= _MIN_COVERED_FRACTION * area else None
