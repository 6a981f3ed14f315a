"""Array operations: resizing, argmax over channels, L2 normalization and softmax."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image

_MAX_INTERPOLATED_PIXELS = 2_000_000


def resize_labels(labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize a label map by the argmax of its bilinearly interpolated one-hot masks.

    `labels` has shape (height, width), and `size` is the output's (width, height).
    """
    if size == labels.shape[::-1]:
        return labels
    resized, rows, columns = interpolate_labels(labels, size)
    return resized if size == resized.shape[::-1] else resized.take(columns, axis=1).take(rows, axis=0)


def interpolate_labels(
    labels: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Do `resize_labels` up to `_MAX_INTERPOLATED_PIXELS`.

    Returns:
        The interpolated map, and its row index and its column index for each row and column of `size`.
    """
    if size == labels.shape[::-1]:
        return labels, np.arange(size[1]), np.arange(size[0])
    width, height = get_interpolated_size(size)
    flat = labels.ravel()  # Run-length encoded below, since there are far fewer runs than pixels.
    run_starts = np.concatenate(([0], np.flatnonzero(flat[1:] != flat[:-1]) + 1))
    values, first_runs = np.unique(flat[run_starts], return_index=True)
    masks = (Image.fromarray((labels == label).view(np.uint8) * np.uint8(255)) for label in values)
    argmax_map = argmax_channels(
        np.asarray(mask.resize((width, height), Image.Resampling.BILINEAR)) for mask in masks
    )
    # A tiny region can lose the argmax everywhere. Keep one pixel of it, so that a level keeps K segments.
    for label_index, first_pixel in enumerate(run_starts[first_runs].tolist()):
        if not (argmax_map == label_index).any():
            y, x = divmod(first_pixel, labels.shape[1])
            argmax_map[
                int((y + 0.5) * height / labels.shape[0]), int((x + 0.5) * width / labels.shape[1])
            ] = label_index
    has_consecutive_labels = labels.dtype == argmax_map.dtype and values[-1] == len(values) - 1
    resized = argmax_map if has_consecutive_labels else values.take(argmax_map)
    return resized, np.arange(size[1]) * height // size[1], np.arange(size[0]) * width // size[0]


def get_interpolated_size(size: tuple[int, int]) -> tuple[int, int]:
    """Limit `size` to `_MAX_INTERPOLATED_PIXELS`, above which nearest-neighbor aliasing is invisible."""
    scale = min(1.0, (_MAX_INTERPOLATED_PIXELS / (size[0] * size[1])) ** 0.5)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def argmax_channels(channels: Iterable[np.ndarray]) -> np.ndarray:
    """Compute the argmax over `channels`, several times faster than NumPy for a few large arrays.

    The result has the shape of one channel, and is uint8 for up to 256 channels.
    """
    iterator = iter(channels)
    maximum = next(iterator).copy()
    argmax_map = np.zeros(maximum.shape, np.uint8)
    for index, channel in enumerate(iterator, 1):
        argmax_map = np.maximum(
            argmax_map, (channel > maximum).view(np.uint8) * np.min_scalar_type(index).type(index)
        )
        np.maximum(maximum, channel, out=maximum)
    return argmax_map


def resize_bilinear(channels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize an array of shape (..., height, width) bilinearly to `size` = (width, height)."""
    return (
        _build_resize_matrix(channels.shape[-2], size[1])
        @ channels
        @ _build_resize_matrix(channels.shape[-1], size[0]).T
    )


def resize_nearest(labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize a (height, width) array to `size` = (width, height) by nearest-neighbor sampling."""
    if size == labels.shape[::-1]:
        return labels
    rows, columns = map(get_nearest_indices, labels.shape, size[::-1])
    return labels.take(columns, axis=1).take(rows, axis=0)


def to_pixel_index(x: float, y: float, shape: Sequence[int]) -> tuple[int, int]:
    """Convert normalized (0..1) coordinates to a (row, column) index, clamped to `shape`."""
    height, width = shape[-2:]
    return int(min(max(y * height, 0), height - 1)), int(min(max(x * width, 0), width - 1))


def get_nearest_indices(input_length: int, output_length: int) -> np.ndarray:
    """Return the nearest input index for each output pixel along a resized axis."""
    return (2 * np.arange(output_length) + 1) * input_length // (2 * output_length)


@lru_cache(maxsize=32)
def _build_resize_matrix(input_length: int, output_length: int) -> np.ndarray:
    """Build the bilinear interpolation matrix of one axis, float32, shape (output_length, input_length)."""
    identity = Image.fromarray(np.eye(input_length, dtype=np.float32))
    return np.asarray(identity.resize((input_length, output_length), Image.Resampling.BILINEAR))


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Scale to unit length along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None], 1e-20)


def softmax(values: np.ndarray, axis: int = -1) -> np.ndarray:
    # The lower bound avoids denormal numbers, which would slow all later arithmetic.
    exponentials = np.exp(np.maximum(values - values.max(axis=axis, keepdims=True), -30))
    return exponentials / exponentials.sum(axis=axis, keepdims=True)
