"""Normalized Cuts at several levels from one eigen-decomposition.

Shi and Malik (2000), with the discretization of Yu and Shi (2003).
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageFilter
from scipy.linalg import eigh
from scipy.linalg.lapack import dgeqp3, dgesvd

from engine.regions.image_filters import blur_planes
from engine.regions.superpixels import Superpixels, join_fragments

_MAX_ITERATION_COUNT = 20
_MIN_ISLAND_FRACTION = 0.01  # Of the photo's area.
_STRONG_EDGE_GRADIENT = 5.0  # The L*a*b* difference between adjacent pixels at which a boundary is fixed.


def compute_normalized_cuts(affinity: np.ndarray, levels: Sequence[int]) -> np.ndarray:
    """Partition a graph into exactly K non-empty segments for each K in `levels`.

    Args:
        affinity: Symmetric, shape (node_count, node_count), with at least `max(levels)` nodes.

    Returns:
        Segment labels, shape (level_count, node_count).
    """
    node_count = len(affinity)
    inverse_sqrt_degree = 1 / np.sqrt(affinity.sum(axis=1) + np.float32(1e-20))
    eigenvalue_range = (node_count - max(levels), node_count - 1)
    _, eigenvectors = eigh(
        affinity * inverse_sqrt_degree * inverse_sqrt_degree[:, None],
        subset_by_index=eigenvalue_range,
        driver="evx",
        check_finite=False,
    )
    eigenvectors = eigenvectors[:, ::-1].astype(np.float64)
    return np.stack([_discretize_eigenvectors(eigenvectors[:, :level]) for level in levels])


def _discretize_eigenvectors(eigenvectors: np.ndarray) -> np.ndarray:
    """Convert (node_count, K) eigenvectors to labels, alternating argmax and Procrustes rotation."""
    level = eigenvectors.shape[1]
    directions = eigenvectors / (np.linalg.norm(eigenvectors, axis=1, keepdims=True) + 1e-30)
    # Pivoted QR selects K well-separated nodes, which makes the initialization deterministic.
    pivots = dgeqp3(eigenvectors.T)[1][:level] - 1
    centers, identity = directions[pivots], np.eye(level)
    segments = np.full(len(eigenvectors), -1)
    for _ in range(_MAX_ITERATION_COUNT):
        left, _, right, _ = dgesvd(centers)
        scores = directions @ (left @ right).T
        previous, segments = segments, scores.argmax(axis=1)
        if previous.tobytes() == segments.tobytes():
            break
        centers = identity.take(segments, axis=0).T @ directions
    for empty_label in np.flatnonzero(np.bincount(segments, minlength=level) == 0):
        is_movable = np.bincount(segments, minlength=level)[segments] > 1
        segments[np.where(is_movable, scores[:, empty_label], -np.inf).argmax()] = empty_label
    return segments


def merge_islands(segments: np.ndarray, superpixels: Superpixels, affinity: np.ndarray) -> np.ndarray:
    """Merge each segment's small disconnected components into neighbors, and relabel in raster order.

    `segments` and the result are labels of shape (level_count, superpixel_count).
    """
    sources, targets = superpixels.neighbors
    merged = np.empty_like(segments)
    for level_index, labels in enumerate(segments):
        is_same_segment = labels[sources] == labels[targets]
        components = _find_connected_components(
            len(labels), sources[is_same_segment], targets[is_same_segment]
        )
        areas = np.bincount(components, superpixels.sizes)[components]
        max_areas = np.zeros(labels.max() + 1)
        np.maximum.at(max_areas, labels, areas)
        is_assigned = areas >= np.minimum(
            max_areas[labels], _MIN_ISLAND_FRACTION * superpixels.label_map.size
        )
        labels = labels.copy()
        while not is_assigned.all():
            unassigned = np.flatnonzero(~is_assigned)
            neighbor_affinity = (
                (superpixels.boundary_lengths[unassigned] > 0) * is_assigned * (affinity[unassigned] + 1e-20)
            )
            has_neighbor = neighbor_affinity.any(axis=1)
            labels[unassigned[has_neighbor]] = labels[neighbor_affinity.argmax(axis=1)[has_neighbor]]
            is_assigned[unassigned[has_neighbor]] = True
        merged[level_index] = np.unique(labels, return_index=True)[1].argsort().argsort()[labels]
    return merged


def _find_connected_components(node_count: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Label each node with the lowest index in its connected component, given edges in both directions.

    For so few nodes, this is faster than building a sparse matrix.
    """
    roots = np.arange(node_count)
    while ((source_roots := roots[sources]) != (target_roots := roots[targets])).any():
        np.minimum.at(roots, source_roots, target_roots)
        roots = roots[roots[roots]]
    return roots


def build_membership_matrix(segments: np.ndarray, levels: Sequence[int]) -> np.ndarray:
    """Build the segment indicator matrix of all levels, float32, shape (segment_count, node_count)."""
    indicators = [labels == np.arange(level)[:, None] for labels, level in zip(segments, levels, strict=True)]
    return np.vstack(indicators).astype(np.float32)


def smooth_segment_maps(segments: np.ndarray, superpixels: Superpixels, smooth_lab: np.ndarray) -> np.ndarray:
    """Rasterize `segments` and smooth their boundaries with a majority filter, except on strong edges.

    Args:
        segments: Labels, shape (level_count, superpixel_count).
        smooth_lab: The blurred L*a*b* image, float32, shape (3, height, width).

    Returns:
        uint8, shape (level_count, height, width).
    """
    segments = segments.astype(np.uint8)
    combinations, intersection_map = np.unique(segments, axis=1, return_inverse=True)
    intersection_map = intersection_map.ravel().astype(np.int16)[superpixels.label_map]
    superpixel_length = (superpixels.label_map.size / len(superpixels.sizes)) ** 0.5
    squared_gradients = np.zeros(superpixels.label_map.shape, np.float32)
    squared_gradients[1:] = np.square(np.diff(smooth_lab, axis=1)).sum(axis=0)
    squared_gradients[:, 1:] += np.square(np.diff(smooth_lab, axis=2)).sum(axis=0)
    edge_bonus = (
        np.minimum(blur_planes(blur_planes(squared_gradients), 2) / _STRONG_EDGE_GRADIENT**2, 1) * 255
    ).astype(np.int16)

    radius = round(0.45 * superpixel_length)
    max_scores, smoothed_map = np.zeros_like(intersection_map), intersection_map.copy()
    for label in range(combinations.shape[1]):
        mask = intersection_map == label
        rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
        box = tuple(
            slice(max(0, indices[0] - radius), indices[-1] + radius + 1) for indices in (rows, columns)
        )
        coverage = Image.fromarray(mask[box].view(np.uint8) * np.uint8(255)).filter(
            ImageFilter.BoxBlur(radius)
        )
        scores = np.asarray(coverage) + edge_bonus[box] * mask[box]
        smoothed_map[box][scores > max_scores[box]] = label
        np.maximum(max_scores[box], scores, out=max_scores[box])
    components, component_labels = join_fragments(
        smoothed_map, smooth_lab, min_size=0.2 * superpixel_length**2
    )
    component_segments = combinations[:, component_labels]
    if any(
        len(set(before)) > len(set(after)) for before, after in zip(segments, component_segments, strict=True)
    ):
        return segments.take(superpixels.label_map, axis=1)  # Smoothing would erase a thin segment.
    return component_segments.take(components.label_map, axis=1)
