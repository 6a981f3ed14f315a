"""Image filters: binomial blur, oriented energy, L*a*b* conversion and black-frame detection."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

_ANGLES = np.deg2rad([0, 45, 90, 135])
_STEERING = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).astype(np.float32)


def blur_planes(planes: np.ndarray, dilation: int = 1) -> np.ndarray:
    """Apply the binomial filter [1, 2, 1] / 4 along the last two axes, with taps `dilation` pixels apart."""
    padded = pad_edges(planes, dilation)
    rows = padded[..., : -2 * dilation, :] + padded[..., 2 * dilation :, :]
    rows += 2 * padded[..., dilation:-dilation, :]
    # Filtering the flattened array is faster. Values that wrap around a row's end land in the padding.
    flat = rows.ravel()
    total = flat[: -2 * dilation] + flat[2 * dilation :]
    total += 2 * flat[dilation:-dilation]
    np.multiply(total, 1 / 16, out=flat[: -2 * dilation])
    return flat.reshape(rows.shape)[..., : -2 * dilation].copy()


def compute_oriented_energy(lightness: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the absolute derivative of `lightness` in four directions, at three scales an octave apart.

    `lightness` has shape (height, width). Each result is float32, shape (4, height, width).
    """
    gradients = np.empty((2, *lightness.shape), np.float32)
    for dilation in (1, 2, 4):
        if dilation > 1:
            lightness = blur_planes(lightness, dilation // 2)
        padded = pad_edges(lightness, dilation)
        np.subtract(
            padded[dilation:-dilation, 2 * dilation :],
            padded[dilation:-dilation, : -2 * dilation],
            out=gradients[0],
        )
        np.subtract(
            padded[2 * dilation :, dilation:-dilation],
            padded[: -2 * dilation, dilation:-dilation],
            out=gradients[1],
        )
        energy = _STEERING @ gradients.reshape(2, -1)
        yield np.abs(energy, out=energy).reshape(4, *lightness.shape)


def pad_edges(planes: np.ndarray, padding: int) -> np.ndarray:
    """Pad the last two axes by edge replication, with less call overhead than `np.pad`."""
    *leading_shape, height, width = planes.shape
    padded = np.empty((*leading_shape, height + 2 * padding, width + 2 * padding), planes.dtype)
    middle = padded[..., padding:-padding, :]
    middle[..., padding:-padding] = planes
    middle[..., :padding], middle[..., -padding:] = planes[..., :1], planes[..., -1:]
    padded[..., :padding, :], padded[..., -padding:, :] = middle[..., :1, :], middle[..., -1:, :]
    return padded


_SRGB_VALUES = np.arange(256) / 255
_SRGB_TO_LINEAR = np.where(
    _SRGB_VALUES > 0.04045, ((_SRGB_VALUES + 0.055) / 1.055) ** 2.4, _SRGB_VALUES / 12.92
).astype(np.float32)
_RGB_TO_XYZ = np.array(
    [[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_RGB_TO_RELATIVE_XYZ = (_RGB_TO_XYZ / _RGB_TO_XYZ.sum(axis=1, keepdims=True)).astype(np.float32)
_XYZ_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]], np.float32)


def to_lab(rgb: np.ndarray) -> np.ndarray:
    """Convert sRGB, uint8, shape (3, height, width), to CIE L*a*b*, float32, of the same shape."""
    xyz = _RGB_TO_RELATIVE_XYZ @ _SRGB_TO_LINEAR.take(rgb.reshape(3, -1))
    threshold = np.float32(0.008856)
    # A cube root above the threshold, linear below it. NumPy vectorizes exp and log, but not cbrt.
    compressed = np.exp(np.log(np.maximum(xyz, threshold)) / 3) + 7.787 * np.minimum(xyz - threshold, 0)
    lab = _XYZ_TO_LAB @ compressed
    lab[0] -= 16
    return lab.reshape(rgb.shape)


_MAX_FRAME_FRACTION = 0.15  # Of the width or height. A wider dark band is content.
_MIN_DARK_FRACTION = 0.85  # Of a frame's row or column; scans are slightly skewed and dusty.
_MIN_FRAMED_LENGTH = 32


def detect_content_box(image: Image.Image) -> tuple[int, int, int, int]:
    """Return the (left, top, right, bottom) pixel bounds inside a black frame, or those of the image."""
    width, height = image.size
    if min(width, height) < _MIN_FRAMED_LENGTH:
        return 0, 0, width, height
    gray = np.asarray(image.convert("L"))
    is_dark = (gray < np.clip(0.5 * gray.mean(), 12, 40)).view(np.uint8)
    dark_columns = is_dark.sum(axis=0, dtype=np.int32) >= _MIN_DARK_FRACTION * height
    dark_rows = is_dark.sum(axis=1, dtype=np.int32) >= _MIN_DARK_FRACTION * width
    return (
        _measure_frame(dark_columns),
        _measure_frame(dark_rows),
        width - _measure_frame(dark_columns[::-1]),
        height - _measure_frame(dark_rows[::-1]),
    )


def _measure_frame(dark_lines: np.ndarray) -> int:
    """Measure the frame's thickness in pixels, from a bool for each row or column, outermost first."""
    # The outermost line of a scan is sometimes the light film holder.
    start = 0 if dark_lines[0] else 1
    run_length = int(dark_lines[start:].argmin())
    # One extra line covers the frame's blurred inner edge.
    return start + run_length + 1 if 0 < run_length <= _MAX_FRAME_FRACTION * len(dark_lines) else 0
