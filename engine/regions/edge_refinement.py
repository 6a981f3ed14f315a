"""Edge-aware refinement of coarse maps: color-guided propagation and joint bilateral upsampling."""

from functools import lru_cache, reduce

import numpy as np
from numpy.lib.stride_tricks import as_strided
from PIL import Image

from engine.regions.image_filters import pad_edges, to_lab
from engine.utils.arrays import argmax_channels, resize_bilinear

_CHANNEL_WEIGHTS = np.array([0.58, 1, 1], np.float32)[:, None, None]  # Downweights lightness.
_COLOR_GAIN, _COLOR_NOISE_FLOOR = 9.0, 3.0
_MAX_REFINED_LENGTH = 2048  # Above this length, the aliasing of nearest-neighbor upsampling is invisible.
_KERNEL_RADIUS = 2  # In coarse pixels.
_KERNEL_SIGMA, _KERNEL_COLOR_GAIN, _KERNEL_NOISE_FLOOR = 1.1, 2.5, 12.0
_BATCH_SIZE = 2048  # Pixels per batch, so that their weights fit in the CPU cache.


def propagate_by_color(
    probabilities: np.ndarray, picture: Image.Image, distances: tuple[int, ...], rounds: int
) -> np.ndarray:
    """Resize `probabilities` to `picture`, and repeatedly average them over neighbors of similar color.

    Args:
        probabilities: float32, shape (channel_count, height, width).
        picture: The RGB guide image.
        distances: The dilations of the 3 × 3 neighborhoods, in pixels.
        rounds: The number of iterations.

    Returns:
        float32, shape (channel_count, picture.height, picture.width).
    """
    padding, (width, height) = max(distances), picture.size
    # In the padded, flattened image each neighbor has a constant offset, which keeps inner loops long.
    stride = width + 2 * padding
    start, count = padding * stride + padding, (height - 1) * stride + width
    lab = to_lab(np.asarray(picture).transpose(2, 0, 1)) * _CHANNEL_WEIGHTS
    offsets = [dilation * (y * stride + x) for dilation in distances for y in (-1, 0, 1) for x in (-1, 0, 1)]
    weights = _compute_neighbor_weights(pad_edges(lab, padding).reshape(3, -1), offsets, start, count)
    probabilities = resize_bilinear(probabilities, picture.size)
    for _ in range(rounds):
        flat = pad_edges(probabilities, padding).reshape(len(probabilities), -1)
        total = np.zeros((len(probabilities), height * stride), flat.dtype)
        for dilation, dilation_weights in zip(distances, weights.reshape(-1, 3, 3, count), strict=True):
            strides = flat.strides[0], *(step * flat.itemsize for step in (dilation * stride, dilation, 1))
            neighborhoods = as_strided(
                flat[:, start - dilation * stride - dilation :], (len(flat), 3, 3, count), strides
            )
            # In this order the loop over pixels is innermost, which is five times faster.
            total[:, :count] += np.einsum("yxn,lyxn->nl", dilation_weights, neighborhoods, order="F").T
        probabilities = total.reshape(-1, height, stride)[:, :, :width]
    return probabilities


def _compute_neighbor_weights(lab: np.ndarray, offsets: list[int], start: int, count: int) -> np.ndarray:
    """Compute a softmax over each pixel's negative color distances to its neighbors at the flat `offsets`.

    `lab` is the padded, flattened image, shape (3, padded_pixel_count). The result is float32, shape
    (len(offsets), count), for the pixels from `start`. An offset of 0 has weight 0.
    """
    color_distances = np.empty((len(offsets), count), np.float32)
    for offset in {abs(offset) for offset in offsets} - {0}:
        difference = lab[:, start : start + count + offset] - lab[:, start - offset : start + count]
        distance = np.sqrt(np.einsum("cn,cn->n", difference, difference))
        for neighbor_index, signed_offset in enumerate(offsets):
            if abs(signed_offset) == offset:  # The distance is symmetric.
                color_distances[neighbor_index] = distance[offset:] if signed_offset > 0 else distance[:count]
    center_indices = [neighbor_index for neighbor_index, offset in enumerate(offsets) if not offset]
    color_distances[center_indices] = 0
    inverse_temperature = _COLOR_GAIN / (
        color_distances.sum(axis=0) / (len(offsets) - len(center_indices)) + _COLOR_NOISE_FLOOR
    )
    color_distances[center_indices] = color_distances[0]
    np.subtract(color_distances.min(axis=0), color_distances, out=color_distances)
    color_distances *= inverse_temperature
    weights = np.exp(color_distances, out=color_distances)
    weights[center_indices] = 0
    weights *= 1 / weights.sum(axis=0)
    return weights


def get_detail_size(size: tuple[int, int]) -> tuple[int, int]:
    """Halve `size` = (width, height) until neither length exceeds `_MAX_REFINED_LENGTH`."""
    while max(size) > _MAX_REFINED_LENGTH:
        size = _get_half_size(size)
    return size


def upsample_labels(labels: np.ndarray, picture: Image.Image) -> np.ndarray:
    """Upsample a label map to the size of the RGB `picture`, in joint bilateral steps of at most 2×.

    `labels` has shape (height, width) and contains small non-negative integers.
    """
    if picture.width > 2 * labels.shape[1]:
        is_odd = picture.width % 2 or picture.height % 2
        half_picture = (
            picture.resize(_get_half_size(picture.size), Image.Resampling.BOX)
            if is_odd
            else picture.reduce(2)
        )
        return _upsample_joint_bilateral(upsample_labels(labels, half_picture), half_picture, picture)
    return _upsample_joint_bilateral(
        labels, picture.resize(labels.shape[::-1], Image.Resampling.BOX), picture
    )


def _upsample_joint_bilateral(labels: np.ndarray, coarse: Image.Image, fine: Image.Image) -> np.ndarray:
    """Upsample `labels` from the size of `coarse` to that of `fine`.

    Each fine pixel near a boundary takes the label with the largest sum of bilateral (spatial and color)
    weights among the nearby coarse pixels. The others take the nearest label.
    """
    (coarse_rows, y_offsets), (coarse_columns, x_offsets) = map(
        _compute_coarse_coordinates, fine.size[::-1], labels.shape
    )
    result = labels.take(coarse_columns, axis=1).take(coarse_rows, axis=0)
    padded, (height, width) = pad_edges(labels, 1), labels.shape
    shifted_labels = [padded[y : y + height, x : x + width] for y in range(3) for x in range(3)]
    is_boundary = reduce(np.maximum, shifted_labels) != reduce(np.minimum, shifted_labels)
    rows, columns = np.divmod(
        np.flatnonzero(is_boundary.take(coarse_columns, axis=1).take(coarse_rows, axis=0)), fine.width
    )
    window_offsets = np.arange(-_KERNEL_RADIUS, _KERNEL_RADIUS + 1)
    flat_offsets = (window_offsets[:, None] * (width + 2 * _KERNEL_RADIUS) + window_offsets).reshape(-1, 1)
    padded_labels = pad_edges(labels, _KERNEL_RADIUS)
    coarse_bands = [pad_edges(np.asarray(band), _KERNEL_RADIUS).astype(np.int16) for band in coarse.split()]
    fine_pixels = np.frombuffer(fine.tobytes("raw", "RGBX"), np.uint32)
    for start in range(0, len(rows), _BATCH_SIZE):
        y, x = rows[start : start + _BATCH_SIZE], columns[start : start + _BATCH_SIZE]
        neighbor_indices = flat_offsets + (
            (coarse_rows[y] + _KERNEL_RADIUS) * (width + 2 * _KERNEL_RADIUS)
            + coarse_columns[x]
            + _KERNEL_RADIUS
        )
        fine_colors = (
            fine_pixels.take(y * fine.width + x).view(np.uint8).reshape(-1, 4).T.astype(np.int16, order="C")
        )
        color_distances = sum(
            np.abs(band.take(neighbor_indices) - fine_band)
            for band, fine_band in zip(coarse_bands, fine_colors[:3], strict=True)
        )
        log_weights = np.asarray(color_distances, np.float32)
        log_weights *= -_KERNEL_COLOR_GAIN / (log_weights.mean(axis=0) + _KERNEL_NOISE_FLOOR)
        squared_offsets = [
            np.square(window_offsets[:, None].astype(np.float32) - subpixel_offsets)
            for subpixel_offsets in (y_offsets[y], x_offsets[x])
        ]
        log_weights -= (squared_offsets[0][:, None] + squared_offsets[1]).reshape(log_weights.shape) / (
            2 * _KERNEL_SIGMA**2
        )
        weights, neighbor_labels = np.exp(log_weights, out=log_weights), padded_labels.take(neighbor_indices)
        label_values = range(int(neighbor_labels.max()) + 1)
        result[y, x] = argmax_channels(
            (weights * (neighbor_labels == label)).sum(axis=0) for label in label_values
        )
    return result


@lru_cache(maxsize=16)
def _compute_coarse_coordinates(fine_length: int, coarse_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each fine pixel on an axis, its coarse pixel's index and the offset from that center."""
    position = (np.arange(fine_length, dtype=np.float32) + 0.5) * coarse_length / fine_length
    return position.astype(np.intp), position % 1 - 0.5


def _get_half_size(size: tuple[int, int]) -> tuple[int, int]:
    return (size[0] + 1) // 2, (size[1] + 1) // 2
