"""SLIC superpixels, which are the nodes of the Normalized Cuts graph."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from skimage.measure import label

_ITERATION_COUNT = 3
_COMPACTNESS = 12.0  # The L*a*b* distance that counts as much as one grid step.
_MIN_SIZE_FRACTION = 0.2  # Of a grid cell's area.


@dataclass(frozen=True, eq=False)
class Superpixels:
    label_map: np.ndarray  # (height, width), with consecutive labels from 0.

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.label_map.ravel())

    @cached_property
    def centers(self) -> np.ndarray:
        """The centroids as (y, x) in pixels, shape (superpixel_count, 2)."""
        return self.compute_means(np.indices(self.label_map.shape, np.float32))

    def _compute_sums(self, planes: np.ndarray) -> np.ndarray:
        """Sum `planes`, shape (channel_count, height, width), to shape (superpixel_count, channel_count)."""
        # Stacking transposes a few long rows several times faster than copying does.
        return self._membership @ np.stack(list(planes.reshape(len(planes), -1)), axis=1)

    def compute_means(self, planes: np.ndarray) -> np.ndarray:
        return self._compute_sums(planes) / self.sizes[:, None].astype(np.float32)

    @cached_property
    def boundary_pixel_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The flat indices of each pair of 4-adjacent pixels that lie in different superpixels."""
        flat, width = self.label_map.ravel(), self.label_map.shape[1]
        is_boundary = flat[:-1] != flat[1:]
        is_boundary[width - 1 :: width] = False
        horizontal, vertical = np.flatnonzero(is_boundary), np.flatnonzero(flat[:-width] != flat[width:])
        return np.concatenate([horizontal, vertical]), np.concatenate([horizontal + 1, vertical + width])

    @cached_property
    def boundary_label_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The superpixel labels of `boundary_pixel_pairs`."""
        return self.label_map.take(self.boundary_pixel_pairs[0]), self.label_map.take(
            self.boundary_pixel_pairs[1]
        )

    @cached_property
    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        """The labels of each pair of adjacent superpixels, in both orders."""
        return np.divmod(np.flatnonzero(self.boundary_lengths > 0), len(self.sizes))

    @cached_property
    def boundary_lengths(self) -> np.ndarray:
        """The shared boundary lengths in pixels, shape (superpixel_count, superpixel_count)."""
        return self.sum_along_boundaries(None)

    def sum_along_boundaries(self, values: np.ndarray | None) -> np.ndarray:
        """Sum `values`, one for each of `boundary_pixel_pairs`, by superpixel pair. None counts the pairs.

        The result is symmetric, float32, shape (superpixel_count, superpixel_count).
        """
        count = len(self.sizes)
        first_labels, second_labels = self.boundary_label_pairs
        totals = (
            np.bincount(first_labels * count + second_labels, values, count * count)
            .reshape(count, -1)
            .astype(np.float32)
        )
        return totals + totals.T

    @cached_property
    def _membership(self) -> sparse.csc_array:
        pixel_count = self.label_map.size
        csc_arrays = (np.ones(pixel_count, np.float32), self.label_map.ravel(), np.arange(pixel_count + 1))
        return sparse.csc_array(csc_arrays, shape=(len(self.sizes), pixel_count))


def compute_superpixels(lab: np.ndarray, target_count: int, min_count: int) -> Superpixels:
    """Compute about `target_count` superpixels by SLIC (Achanta et al., 2012).

    `lab` has shape (3, height, width). There are at least `min_count` superpixels if it has that many pixels.
    """
    _, height, width = lab.shape
    step = round((height * width / target_count) ** 0.5)
    if step < 2:
        return Superpixels(np.arange(height * width).reshape(height, width))
    superpixels, _ = join_fragments(
        _run_slic(lab, step), lab, _MIN_SIZE_FRACTION * step * min(step, height, width)
    )
    if len(superpixels.sizes) < min_count:
        grid_labels = np.arange(height)[:, None] // step * -(-width // step) + np.arange(width) // step
        return Superpixels(grid_labels)
    return superpixels


def _run_slic(lab: np.ndarray, step: int) -> np.ndarray:
    """Run SLIC's local k-means as one small matrix product for each grid cell of `step` × `step` pixels.

    Returns cluster labels, int16, shape (height, width). A cluster may be disconnected.
    """
    _, height, width = lab.shape
    rows, columns = -(-height // step), -(-width // step)
    # Padding pixels stay zero in every plane, so they have no weight.
    planes = np.zeros((6, rows * step, columns * step), np.float32)
    unpadded = planes[:, :height, :width]
    unpadded[:3] = lab
    unpadded[3] = np.arange(height)[:, None] * (_COMPACTNESS / step)
    unpadded[4] = np.arange(width) * (_COMPACTNESS / step)
    unpadded[5] = 1
    cells = planes.reshape(6, rows, step, columns, step).transpose(1, 3, 0, 2, 4).reshape(-1, 6, step * step)
    pixels = np.ascontiguousarray(cells.transpose(0, 2, 1))
    candidates, is_unique, bin_indices = _build_candidate_grid(rows, columns)

    sums = cells.sum(axis=2)
    # With the nine candidate centers on the first axis, reductions over them have long inner loops.
    scores = np.empty((9, len(cells), step * step), np.float32)
    scores_by_cell = scores.swapaxes(0, 1)
    for remaining_iterations in reversed(range(_ITERATION_COUNT)):
        centers = (sums / np.maximum(sums[:, 5:], 1e-6)).astype(np.float32)
        centers[:, 5] = -0.5 * np.square(centers[:, :5]).sum(axis=1)
        np.matmul(centers.take(candidates, axis=0), cells, out=scores_by_cell)
        is_nearest = (scores == scores.max(axis=0)).view(np.uint8)
        if remaining_iterations:
            scores[...] = is_nearest
            sums = np.bincount(bin_indices, (scores_by_cell @ pixels * is_unique).ravel()).reshape(-1, 6)
    # A tie goes to the center with the highest index.
    labels = (is_nearest * candidates.T.astype(np.int16)[:, :, None]).max(axis=0)
    return labels.reshape(rows, columns, step, step).swapaxes(1, 2).reshape(planes.shape[1:])[:height, :width]


@lru_cache(maxsize=64)
def _build_candidate_grid(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each grid cell's nine candidate centers, a mask of the unique ones, and their bincount bins."""
    grid = np.pad(np.arange(rows * columns).reshape(rows, columns), 1, mode="edge")
    candidates = np.lib.stride_tricks.sliding_window_view(grid, (3, 3)).reshape(-1, 9)
    # At the image border, edge padding repeats some centers. Each must count once.
    is_unique = ~np.triu(candidates[:, :, None] == candidates[:, None, :], 1).any(axis=1)
    return candidates, is_unique[:, :, None], (candidates[:, :, None] * 6 + np.arange(6)).ravel()


def join_fragments(clusters: np.ndarray, lab: np.ndarray, min_size: float) -> tuple[Superpixels, np.ndarray]:
    """Split `clusters`, shape (height, width), into connected components.

    A component of fewer than `min_size` pixels is merged into the neighbor with the closest mean color in
    `lab`, shape (3, height, width).

    Returns:
        The components, and the cluster label of each, shape (component_count,).
    """
    components = Superpixels(label(clusters, background=-1, connectivity=1) - 1)
    count = len(components.sizes)
    is_assigned = components.sizes >= min(min_size, components.sizes.max())
    first_labels, second_labels = components.boundary_label_pairs
    sources, neighbors = (
        np.concatenate([first_labels, second_labels]),
        np.concatenate([second_labels, first_labels]),
    )
    is_pending = ~is_assigned[sources]
    sources, neighbors = sources[is_pending], neighbors[is_pending]
    colors = components.compute_means(lab).T.copy()
    roots = np.arange(count)
    while len(sources):
        has_assigned_neighbor = is_assigned[neighbors]
        merge_sources, merge_targets = sources[has_assigned_neighbor], roots[neighbors[has_assigned_neighbor]]
        distance = np.square(colors.take(merge_sources, axis=1) - colors.take(merge_targets, axis=1)).sum(
            axis=0
        )
        min_codes = np.full(count, np.iinfo(np.int64).max)
        np.minimum.at(min_codes, merge_sources, distance.astype(np.int64) * count + merge_targets)
        roots[merge_sources] = min_codes[merge_sources] % count
        is_assigned[merge_sources] = True
        is_pending = ~is_assigned[sources]
        sources, neighbors = sources[is_pending], neighbors[is_pending]
    is_root = roots == np.arange(count)
    superpixels = Superpixels((np.cumsum(is_root) - 1).take(roots).take(components.label_map))
    component_clusters = np.empty(count, clusters.dtype)
    component_clusters[components.label_map.ravel()] = clusters.ravel()
    return superpixels, component_clusters[is_root]
