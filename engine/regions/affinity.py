"""Affinity matrices between superpixels, for Normalized Cuts.

Each is the sum of a local term for adjacent superpixels, attenuated by the edge strength between them, and a
dense term for all pairs, attenuated by distance. Differences are normalized by the photo's contrast.
docs/method.md explains how the constants were chosen.
"""

import numpy as np

from engine.regions.superpixels import Superpixels
from engine.utils.arrays import l2_normalize

_MIN_AFFINITY = 1e-6  # Keeps the graph connected, so that the eigenvectors are well defined.
_MIN_CONTRAST = 1e-3  # Avoids division by zero in a uniform photo.


def compute_classic_affinity(
    superpixels: Superpixels, smooth_lab: np.ndarray, colors: np.ndarray, energy: np.ndarray
) -> np.ndarray:
    """Compute color and texture affinities, shape (superpixel_count, superpixel_count).

    Args:
        smooth_lab: The blurred L*a*b* image, float32, shape (3, height, width).
        colors: Mean L*a*b*, shape (superpixel_count, 3).
        energy: Mean oriented energy, shape (superpixel_count, 12).
    """
    appearance = np.hstack([colors * np.array([0.35, 1, 1], np.float32), 2.1 * np.log(energy + 2.5)])
    dissimilarity = np.sqrt(_compute_squared_distances(appearance))
    dissimilarity /= 2.4 * dissimilarity[superpixels.neighbors].mean() ** 0.62 + _MIN_CONTRAST
    local_affinity = _compute_local_affinity(superpixels, smooth_lab, 1.7 * dissimilarity, edge_weight=0.7)
    return local_affinity + 0.8 * _compute_dense_affinity(
        superpixels, 10 * dissimilarity, distance_weight=3.2, self_weight=0.008
    )


def compute_token_affinity(
    superpixels: Superpixels, smooth_lab: np.ndarray, tokens: np.ndarray
) -> np.ndarray:
    """Compute DINOv2 affinities, shape (superpixel_count, superpixel_count).

    Args:
        smooth_lab: The blurred L*a*b* image, float32, shape (3, height, width). Aligns boundaries to edges.
        tokens: The DINOv2 feature of each superpixel, shape (superpixel_count, 384).
    """
    color_distances = np.sqrt(
        _compute_squared_distances(superpixels.compute_means(smooth_lab) * np.array([0.46, 1, 1], np.float32))
    )
    color_distances /= color_distances[superpixels.neighbors].mean() + _MIN_CONTRAST
    # A patch on an object's boundary mixes both sides, which would cause a halo around the object.
    # Two diffusion steps first smooth the features over nearby superpixels of similar color.
    tokens = l2_normalize(tokens)
    diffusion = _compute_dense_affinity(
        superpixels,
        3.5 * color_distances + 0.75 * (1 - tokens @ tokens.T),
        distance_weight=130,
        self_weight=0.3,
    )
    diffusion /= diffusion.sum(axis=1, keepdims=True)
    tokens = l2_normalize(diffusion @ diffusion @ tokens)
    dissimilarity = np.maximum(1 - tokens @ tokens.T, 0)
    dissimilarity /= dissimilarity.mean() ** 0.55 + 1e-6
    local_affinity = _compute_local_affinity(
        superpixels, smooth_lab, 12 * dissimilarity + 0.45 * color_distances, edge_weight=1.1
    )
    return local_affinity + 17 * _compute_dense_affinity(
        superpixels, 22 * dissimilarity + 1.9 * color_distances, distance_weight=1.6, self_weight=0.01
    )


def _compute_local_affinity(
    superpixels: Superpixels, smooth_lab: np.ndarray, cost: np.ndarray, edge_weight: float
) -> np.ndarray:
    """Weight adjacent pairs by boundary length and exp(-(`cost` + `edge_weight` * edge strength))."""
    pixels = smooth_lab.reshape(3, -1)
    first_colors, second_colors = (
        pixels.take(indices, axis=1) for indices in superpixels.boundary_pixel_pairs
    )
    pairs = superpixels.neighbors
    lengths = superpixels.boundary_lengths[pairs]
    edge_strengths = (
        superpixels.sum_along_boundaries(np.sqrt(np.square(first_colors - second_colors).sum(axis=0)))[pairs]
        / lengths
    )
    edge_strengths /= edge_strengths.mean() + _MIN_CONTRAST
    affinity = np.zeros_like(cost)
    affinity[pairs] = (
        lengths / lengths.mean() * _convert_to_affinity(cost[pairs] + edge_weight * edge_strengths)
    )
    return affinity


def _compute_dense_affinity(
    superpixels: Superpixels, cost: np.ndarray, distance_weight: float, self_weight: float
) -> np.ndarray:
    """Weight all pairs by their areas and exp(-(`cost` + `distance_weight` * squared distance))."""
    distances = _compute_squared_distances(superpixels.centers / np.float32(superpixels.label_map.size**0.5))
    sizes = (superpixels.sizes / superpixels.sizes.mean()).astype(np.float32)
    affinity = (
        (_convert_to_affinity(cost + distance_weight * distances) + _MIN_AFFINITY) * sizes * sizes[:, None]
    )
    # A small self-loop prevents a single outlier superpixel from becoming a segment.
    np.fill_diagonal(affinity, self_weight * sizes)
    return affinity


def _convert_to_affinity(cost: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(cost, 25))  # Clamped, because denormal numbers are slow.


def _compute_squared_distances(points: np.ndarray) -> np.ndarray:
    points = points - points.mean(axis=0)
    squared_norms = np.square(points).sum(axis=1)
    return np.maximum(squared_norms + squared_norms[:, None] - 2 * points @ points.T, 0)
