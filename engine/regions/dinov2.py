"""The `dinov2` descriptor: Normalized Cuts and segment descriptors from DINOv2 patch tokens."""

import numpy as np
from PIL import Image

from engine.regions.affinity import compute_token_affinity
from engine.regions.image_filters import blur_planes, to_lab
from engine.regions.normalized_cuts import (
    build_membership_matrix,
    compute_normalized_cuts,
    merge_islands,
    smooth_segment_maps,
)
from engine.regions.regions import Regions
from engine.regions.superpixels import Superpixels, compute_superpixels
from engine.utils.arrays import l2_normalize

_SUPERPIXEL_COUNT = 280
_CENTERING_WEIGHT = 0.4  # Fraction of the mean token to subtract, which increases contrast within the photo.


def compute_dinov2_regions(
    image: Image.Image, levels: tuple[int, ...], class_tokens: np.ndarray, patch_tokens: np.ndarray
) -> Regions:
    """Segment an RGB `image`, and pool the tokens that `Dinov2Encoder` returned for it over each segment."""
    smooth_lab = blur_planes(to_lab(np.asarray(image).transpose(2, 0, 1)))
    superpixels = compute_superpixels(smooth_lab, _SUPERPIXEL_COUNT, min_count=max(levels))
    overlap = _compute_patch_overlap(superpixels, *patch_tokens.shape[:2])
    tokens = l2_normalize(patch_tokens.reshape(overlap.shape[1], -1))
    affinity = compute_token_affinity(
        superpixels, smooth_lab, overlap @ (tokens - _CENTERING_WEIGHT * tokens.mean(axis=0))
    )
    segments = merge_islands(compute_normalized_cuts(affinity, levels), superpixels, affinity)
    # Squaring downweights the patches that straddle a segment's boundary.
    descriptors = l2_normalize(np.square(build_membership_matrix(segments, levels) @ overlap) @ tokens)
    maps = smooth_segment_maps(segments, superpixels, smooth_lab)
    return Regions(
        levels, maps, descriptors.astype(np.float16), l2_normalize(class_tokens).ravel().astype(np.float16)
    )


def _compute_patch_overlap(superpixels: Superpixels, rows: int, columns: int) -> np.ndarray:
    """Sum each patch's bilinear weights over each superpixel: float32, (superpixel_count, patch_count)."""
    height, width = superpixels.label_map.shape
    top, y_fraction = _compute_interpolation_weights(height, rows)
    left, x_fraction = _compute_interpolation_weights(width, columns)
    bin_indices = (superpixels.label_map * (rows * columns) + (top[:, None] * columns + left)).ravel()
    overlap = np.zeros(len(superpixels.sizes) * rows * columns)
    for row_offset, y_weights in enumerate((1 - y_fraction, y_fraction)):
        for column_offset, x_weights in enumerate((1 - x_fraction, x_fraction)):
            shift = row_offset * columns + column_offset
            overlap[shift:] += np.bincount(
                bin_indices, np.outer(y_weights, x_weights).ravel(), len(overlap) - shift
            )
    return overlap.reshape(-1, rows * columns).astype(np.float32)


def _compute_interpolation_weights(pixel_count: int, patch_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each pixel on an axis, the preceding patch's index and the next patch's linear weight."""
    position = np.clip((np.arange(pixel_count) + 0.5) * patch_count / pixel_count - 0.5, 0, patch_count - 1)
    lower_index = np.minimum(position.astype(int), patch_count - 2)
    return lower_index, position - lower_index
