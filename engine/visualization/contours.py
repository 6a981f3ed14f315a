"""Smooth vector contours of a label map.

Pixel edges are traced into rings, whose corners are then Laplacian-smoothed. Adjacent regions smooth the same
corners between the same fixed junctions, so they share one curve and leave no gap.
"""

import numpy as np

_SMOOTHING_ROUNDS = 12
_MAX_SHIFT = 0.48  # In pixels. Under a half, so that a line one pixel wide cannot vanish.
# End point of a pixel edge, as x + iy, traversed clockwise heading east, south, west or north.
_EDGE_END_OFFSETS = np.array([1, 1 + 1j, 1j, 0])


def subsample_labels(labels: np.ndarray, longest_side: int = 500) -> np.ndarray:
    """Subsample a (height, width) label map by an integer stride, to speed up tracing and drawing."""
    step = -(-max(labels.shape) // longest_side)
    return labels[::step, ::step]


def trace_contours(labels: np.ndarray) -> dict[int, list[np.ndarray]]:
    """Trace each label of a (height, width) map as rings of normalized (x, y): float64, shape (n, 2).

    A ring's last point repeats its first. Holes wind against the rings around them, so both the even-odd
    and the non-zero rule fill them correctly.
    """
    height, width = labels.shape
    values, corners, next_indices, is_junction, is_turn = _find_boundary_edges(labels)
    is_on_border = (corners.real % width == 0) | (corners.imag % height == 0)
    previous_indices = np.empty_like(next_indices)
    previous_indices[next_indices] = np.arange(len(next_indices))
    smoothed = _smooth_corners(corners, next_indices, previous_indices, is_junction | is_on_border)
    points = np.column_stack((smoothed.real / width, smoothed.imag / height))
    # On gentle curves every other corner is enough; a checkerboard picks the same ones on both sides.
    is_sampled = ((corners.real + corners.imag).astype(int) & 1 == 0) | (abs(smoothed - corners) > _MAX_SHIFT)
    is_vertex = is_junction | np.where(is_on_border, is_turn, is_sampled)

    rings: dict[int, list[np.ndarray]] = {}
    for ring in _find_cycles(previous_indices):
        vertex_indices = ring[is_vertex[ring]]
        vertex_indices = vertex_indices if len(vertex_indices) > 2 else ring
        rings.setdefault(int(values[ring[0]]), []).append(
            points[np.append(vertex_indices, vertex_indices[0])]
        )
    return dict(sorted(rings.items()))


def _find_boundary_edges(labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Find the directed pixel edges between different labels.

    Returns five arrays of shape (edge_count,): the pixel's label, the end corner as x + iy in pixels, the
    next edge's index, whether three or more boundaries meet at the corner, and whether the ring turns there.
    """
    padding_label = int(labels.min()) - 1
    stride = labels.shape[1] + 2
    padded = np.full((labels.shape[0] + 2, stride), padding_label, np.int32)
    padded[1:-1, 1:-1] = labels
    flat = padded.ravel()
    steps = np.array([1, stride, -1, -stride])

    horizontal_edges = np.flatnonzero(flat[:-stride] != flat[stride:])
    vertical_edges = np.flatnonzero(flat[:-1] != flat[1:])
    by_heading = (horizontal_edges + stride, vertical_edges, horizontal_edges, vertical_edges + 1)
    keys = np.concatenate(
        [
            direction * flat.size + pixels[flat[pixels] != padding_label]
            for direction, pixels in enumerate(by_heading)
        ]
    )
    heading, pixel = np.divmod(keys, flat.size)

    forward, leftward = steps[heading], steps[heading - 1]
    own_label, left_label = flat[pixel], flat[pixel + leftward]
    ahead_label, diagonal_label = flat[pixel + forward], flat[pixel + forward + leftward]
    is_continuing = ahead_label == own_label
    turns_left = is_continuing & (diagonal_label == own_label)
    next_heading = (heading + ~is_continuing - turns_left) % 4
    next_pixel = pixel + forward * is_continuing + leftward * turns_left
    next_indices = np.searchsorted(keys, next_heading * flat.size + next_pixel)

    is_junction = (~is_continuing).astype(int) + (ahead_label != diagonal_label) + (
        diagonal_label != left_label
    ) > 1
    row, column = np.divmod(pixel, stride)
    corners = column - 1 + 1j * (row - 1) + _EDGE_END_OFFSETS[heading]
    return own_label, corners, next_indices, is_junction, next_heading != heading


def _smooth_corners(
    corners: np.ndarray, next_indices: np.ndarray, previous_indices: np.ndarray, is_fixed: np.ndarray
) -> np.ndarray:
    """Apply Laplacian smoothing, moving each coordinate by at most `_MAX_SHIFT`."""
    own_indices = np.arange(len(corners))
    next_neighbors = np.where(is_fixed, own_indices, next_indices)
    previous_neighbors = np.where(is_fixed, own_indices, previous_indices)
    lower_bounds, upper_bounds = corners.view(float) - _MAX_SHIFT, corners.view(float) + _MAX_SHIFT
    for _ in range(_SMOOTHING_ROUNDS):
        mean = (corners.take(next_neighbors) + corners.take(previous_neighbors) + corners).view(float) / 3
        corners = np.minimum(np.maximum(mean, lower_bounds), upper_bounds).view(complex)
    return corners


def _find_cycles(previous_indices: np.ndarray) -> list[np.ndarray]:
    """Find each ring's edge indices in order, starting at the lowest, by pointer jumping."""
    stride = 2 * len(previous_indices)
    # A key is the lowest edge index seen × stride + the number of steps from that edge.
    sort_keys, jump_length = np.arange(len(previous_indices)) * stride, 1
    while jump_length < len(previous_indices):
        np.minimum(sort_keys, sort_keys.take(previous_indices) + jump_length, out=sort_keys)
        previous_indices, jump_length = previous_indices.take(previous_indices), 2 * jump_length
    order = np.argsort(sort_keys)
    return np.split(order, np.flatnonzero(sort_keys[order] % stride == 0)[1:])
