"""Interactive segmentation as a sequence of clicks and boxes, answered by SAM or by the photo's segments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.editing.mask_candidate import MaskCandidate
from engine.editing.mask_predictor import ImageEmbedding, MaskPredictor
from engine.regions.regions import Regions
from engine.types.mask import Box, Size
from engine.utils.arrays import to_pixel_index

_MAX_CROPPED_FRACTION = 0.35  # Of the photo's area. A larger view with its margins is most of the photo.
_CROP_MARGIN = 0.15  # On each side, relative to the visible area. Allows short pans without encoding again.
_MAX_CROP_RATIO = 4.0  # A crop is reused until its area is this many times the visible area.


class Interaction(NamedTuple):
    """One click or one drawn box, in pixels of the upright photo."""

    area: Box  # One pixel for a click.
    is_box: bool = False
    is_positive: bool = True


def choose_view_crop(photo_size: Size, visible_area: Sequence[float], current: Box | None) -> Box:
    """Choose the area to encode for a view of `visible_area`: (left, top, right, bottom), normalized.

    Returns `current` if it covers the view with enough detail, so that its embedding can be reused.
    """
    start, stop = np.reshape(visible_area, (2, 2)).clip(0, 1)
    visible_fraction = np.prod(stop - start)
    if visible_fraction > _MAX_CROPPED_FRACTION:
        return 0, 0, *photo_size
    if current and join_boxes(current, _to_pixel_box(start, stop, photo_size)) == current:
        crop_fraction = np.prod(np.subtract(current[2:], current[:2]) / photo_size)
        if crop_fraction <= _MAX_CROP_RATIO * visible_fraction:
            return current
    margin = _CROP_MARGIN * (stop - start)
    return _to_pixel_box(start - margin, stop + margin, photo_size)


def _to_pixel_box(start: np.ndarray, stop: np.ndarray, photo_size: Size) -> Box:
    """Round normalized (x, y) corners outward to pixels, within the photo."""
    corners = np.floor(start.clip(0, 1) * photo_size), np.ceil(stop.clip(0, 1) * photo_size)
    left, top, right, bottom = np.concatenate(corners).astype(int).tolist()
    return left, top, right, bottom


def join_boxes(*boxes: Box) -> Box:
    """Return the smallest box that contains all `boxes`."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def drop_superseded(interactions: Sequence[Interaction]) -> Sequence[Interaction]:
    """Drop the interactions before the last box, unless it is the only box: SAM takes one box."""
    box_indices = [index for index, interaction in enumerate(interactions) if interaction.is_box]
    return interactions[box_indices[-1] :] if len(box_indices) > 1 else interactions


def predict_with_sam(
    predictor: MaskPredictor,
    embedding: ImageEmbedding,
    interactions: Sequence[Interaction],
    previous: MaskCandidate | None,
    probability_map: np.ndarray | None,
) -> list[MaskCandidate]:
    """Predict the candidates of `interactions`, best first. `previous` answered all but the last one."""
    interactions = drop_superseded(interactions)
    clicks = [interaction for interaction in interactions if not interaction.is_box]
    is_refinement = len(interactions) > 1 and previous is not None and previous.crop == embedding.crop
    return predictor.predict_candidates(
        embedding,
        [click.area[:2] for click in clicks],
        [click.is_positive for click in clicks],
        next((interaction.area for interaction in interactions if interaction.is_box), None),
        previous=previous if is_refinement else None,
        probability_map=probability_map,
    )


def predict_with_segments(
    regions: Regions, photo_size: Size, interaction: Interaction, previous: MaskCandidate | None
) -> list[MaskCandidate]:
    """Add to `previous`, or cut from it, the segment under a click or the segments mostly inside a box.

    Returns one candidate for each level: from fine to coarse. Levels that would change nothing come last.
    """
    before = np.zeros(regions.size[::-1], bool) if previous is None else previous.logits > 0
    masks = []
    for level in sorted(regions.levels, reverse=True):
        selected = _select_segments(regions.segment_map(level), photo_size, interaction)
        masks.append(before | selected if interaction.is_positive else before & ~selected)
    masks.sort(key=lambda mask: np.array_equal(mask, before))
    return [
        MaskCandidate(np.where(mask, np.float32(1), np.float32(-1)), 1.0, (0, 0, *photo_size), photo_size)
        for mask in masks
    ]


def _select_segments(segment_map: np.ndarray, photo_size: Size, interaction: Interaction) -> np.ndarray:
    (width, height), (left, top, right, bottom) = photo_size, interaction.area
    first = to_pixel_index((left + 0.5) / width, (top + 0.5) / height, segment_map.shape)
    if not interaction.is_box:
        return segment_map == segment_map[first]
    last = to_pixel_index((right - 0.5) / width, (bottom - 0.5) / height, segment_map.shape)
    areas = np.bincount(segment_map.ravel())
    window = segment_map[first[0] : last[0] + 1, first[1] : last[1] + 1]
    return (2 * np.bincount(window.ravel(), minlength=len(areas)) > areas)[segment_map]
