"""The `classic` descriptor: Normalized Cuts on color and texture, and the paper's 30 features (Table 1).

Columns: area; x, y; boundary/area; convexity; moment of inertia; mean RGB; RGB standard deviation; mean
L*a*b*; L*a*b* standard deviation; 12 oriented energies. docs/method.md gives the formulas.
"""

from itertools import chain

import numpy as np
from PIL import Image

from engine.regions.affinity import compute_classic_affinity
from engine.regions.image_filters import blur_planes, compute_oriented_energy, to_lab
from engine.regions.normalized_cuts import build_membership_matrix, compute_normalized_cuts, merge_islands
from engine.regions.regions import Regions
from engine.regions.superpixels import Superpixels, compute_superpixels

_SUPERPIXEL_COUNT = 170
_HULL_EDGE_COUNT = 16
_ANGLE_STEP = 2 * np.pi / _HULL_EDGE_COUNT
_HULL_NORMALS = np.stack(
    [np.sin(np.arange(_HULL_EDGE_COUNT) * _ANGLE_STEP), np.cos(np.arange(_HULL_EDGE_COUNT) * _ANGLE_STEP)],
    axis=1,
)


def compute_classic_regions(image: Image.Image, levels: tuple[int, ...]) -> Regions:
    rgb = np.ascontiguousarray(np.asarray(image).transpose(2, 0, 1))
    lab = to_lab(rgb)
    smooth_lab = blur_planes(lab)
    superpixels = compute_superpixels(smooth_lab, _SUPERPIXEL_COUNT, min_count=max(levels))
    moments = compute_superpixel_means(superpixels, rgb, lab)
    affinity = compute_classic_affinity(superpixels, smooth_lab, moments[:, 3:6], moments[:, 12:24])
    segments = merge_islands(compute_normalized_cuts(affinity, levels), superpixels, affinity)
    whole_photo = np.ones((1, len(superpixels.sizes)))
    features = compute_table_1_features(
        superpixels, moments, np.vstack([build_membership_matrix(segments, levels), whole_photo])
    )
    return Regions(
        levels, segments.astype(np.uint8).take(superpixels.label_map, axis=1), features[:-1], features[-1]
    )


def compute_superpixel_means(superpixels: Superpixels, rgb: np.ndarray, lab: np.ndarray) -> np.ndarray:
    """Average RGB, L*a*b*, their squares, the 12 oriented energies and y² + x² over each superpixel.

    `rgb` and `lab` have shape (3, height, width). The result has shape (superpixel_count, 25).
    """
    height, width = superpixels.label_map.shape
    colors = np.concatenate([rgb, lab], dtype=np.float32)
    squared_radii = np.arange(height)[:, None] ** 2 + np.arange(width) ** 2
    # Small groups of planes fit in the CPU cache.
    groups = chain(
        (colors, np.square(colors)), compute_oriented_energy(lab[0]), [squared_radii[None].astype(np.float32)]
    )
    return np.hstack([superpixels.compute_means(planes) for planes in groups])


def compute_table_1_features(
    superpixels: Superpixels, moments: np.ndarray, membership: np.ndarray
) -> np.ndarray:
    """Compute the paper's features, float32, shape (segment_count, 30).

    Args:
        moments: The result of `compute_superpixel_means`.
        membership: Indicator matrix, shape (segment_count, superpixel_count).
    """
    height, width = superpixels.label_map.shape
    area = membership @ superpixels.sizes
    area_weights = membership * superpixels.sizes / area[:, None]
    mean, centroid = area_weights @ moments, area_weights @ superpixels.centers
    std = np.sqrt(np.maximum(mean[:, 6:12] - np.square(mean[:, :6]), 0))
    image_border_labels = np.concatenate(
        [
            superpixels.label_map[0],
            superpixels.label_map[-1],
            superpixels.label_map[:, 0],
            superpixels.label_map[:, -1],
        ]
    )
    perimeter = (membership @ superpixels.boundary_lengths * (1 - membership)).sum(axis=1) + membership[
        :, image_border_labels
    ].sum(axis=1)
    inertia = mean[:, 24] - np.square(centroid).sum(axis=1) + 1 / 6  # 1/6 is a unit pixel's own moment.
    columns = [
        area / superpixels.label_map.size,
        (centroid[:, ::-1] + 0.5) / (width, height),
        perimeter / area * superpixels.label_map.size**0.5,
        area / _compute_hull_areas(superpixels, membership),
        inertia / area,
        *(mean[:, :3], std[:, :3], mean[:, 3:6], std[:, 3:]),
        mean[:, 12:24],
    ]
    return np.column_stack(columns).astype(np.float32)


def _compute_hull_areas(superpixels: Superpixels, membership: np.ndarray) -> np.ndarray:
    """Approximate each segment's convex hull area by its bounding polygon with 16 fixed edge normals."""
    flat, width = superpixels.label_map.ravel(), superpixels.label_map.shape[1]
    is_run_start = np.ones(flat.size + 1, bool)
    is_run_start[1:-1] = flat[1:] != flat[:-1]
    is_run_start[::width] = True
    # Only the endpoints of a superpixel's horizontal runs can lie on its hull.
    run_endpoints = np.flatnonzero(is_run_start[:-1] | is_run_start[1:])
    run_endpoints = run_endpoints[np.argsort(flat[run_endpoints].astype(np.int16), kind="stable")]
    projections = _HULL_NORMALS @ np.stack(np.divmod(run_endpoints, width))
    superpixel_support = np.maximum.reduceat(
        projections, np.searchsorted(flat[run_endpoints], np.arange(len(superpixels.sizes))), axis=1
    )
    support = (
        np.where(membership[:, None, :] > 0, superpixel_support, -np.inf).max(axis=2)
        + np.abs(_HULL_NORMALS).sum(axis=1) / 2
    )
    wrapped_support = np.hstack([support[:, -1:], support, support[:, :1]])
    scaled_edge_lengths = wrapped_support[:, :-2] + wrapped_support[:, 2:] - 2 * np.cos(_ANGLE_STEP) * support
    return (support * scaled_edge_lengths).sum(axis=1) / (2 * np.sin(_ANGLE_STEP))
