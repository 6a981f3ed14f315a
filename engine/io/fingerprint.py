"""Perceptual fingerprints, which distinguish an edited photo from a different one.

A fingerprint holds a grayscale thumbnail, the mean color, the aspect ratio and the capture time. Thumbnails
are compared by the cosine similarity of their Laplacians, under all eight rotations and flips.
"""

import base64
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache as memoize
from typing import NamedTuple

import numpy as np
from PIL import Image

from engine.io.digest import compute_digest
from engine.io.images import load_image, open_photo
from engine.types.dataset import Photo
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError
from engine.utils.threads import read_files

_THUMBNAIL_SIZE = 24  # Pixels. Enough to locate a crop, and under a kilobyte in the review file.
_DECODE_SIZE = 8 * _THUMBNAIL_SIZE
_EXIF_IFD, _DATE_TIME_ORIGINAL, _SUBSEC_TIME_ORIGINAL = 0x8769, 0x9003, 0x9291

# Similarity thresholds. On validation photos, unrelated pairs stay below .42 whole and .83 cropped.
_MIN_SAME_FRAME_SCORE = 0.9
_MIN_RETOUCH_SCORE = 0.7
_MIN_CROP_SCORE = 0.87
_MIN_TRANSFORM_MARGIN = 0.03  # Over the second-best transform. A symmetric image has no such margin.
_ASPECT_RATIO_TOLERANCE = 0.02  # Rounding changes a resized photo's aspect ratio by less.
_CROP_SCALES = np.arange(1, 0.49, -0.05)
_CROP_SIZE = 14
_BATCH_SIZE = 32
_MAX_UNIFORM_DETAIL = 0.4  # Standard deviation of the Laplacian, in gray levels, of a uniform image.
_COLOR_TOLERANCE = 12
# An image with a smaller fraction of pixels above this Laplacian magnitude is low-texture.
_MIN_VISIBLE_DETAIL, _MIN_TEXTURED_FRACTION = 2, 0.3
_MIN_INTENSITY_CORRELATION, _CHROMATICITY_TOLERANCE = 0.97, 0.06
_MIN_CHROMA = (
    30  # Two colors with this chroma and hues over 90 degrees apart differ by more than white balance.
)


class ImageFingerprint(NamedTuple):
    aspect_ratio: float  # Width over height, upright.
    capture_time: str  # The digits of the EXIF time; empty if it is missing.
    pixels: str  # Base64: the mean red, green and blue, then the grayscale thumbnail.

    @classmethod
    def from_image(cls, image: Image.Image, capture_time: str = "") -> "ImageFingerprint":
        thumbnail = image.resize((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), Image.Resampling.BILINEAR)
        data = thumbnail.reduce(_THUMBNAIL_SIZE).tobytes() + thumbnail.convert("L").tobytes()
        return cls(round(image.width / image.height, 4), capture_time, base64.b64encode(data).decode())

    @classmethod
    def from_text(cls, text: str) -> "ImageFingerprint | None":
        with suppress(ValueError):
            aspect_ratio, capture_time, pixels = text.split("|")
            if len(base64.b64decode(pixels)) == 3 + _THUMBNAIL_SIZE**2 and 0 < float(aspect_ratio) < np.inf:
                return cls(float(aspect_ratio), capture_time, pixels)
        return None

    def __str__(self) -> str:
        return f"{self.aspect_ratio}|{self.capture_time}|{self.pixels}"

    def decode_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Decode the mean RGB color, shape (3,), and the thumbnail, shape (24, 24); float32, 0 to 255."""
        data = np.frombuffer(base64.b64decode(self.pixels), np.uint8).astype(np.float32)
        return data[:3], data[3:].reshape(_THUMBNAIL_SIZE, _THUMBNAIL_SIZE)


class DihedralTransform(NamedTuple):
    """One of the eight rotations and reflections of an image: transpose first, then flip."""

    transposed: bool = False
    flips_x: bool = False
    flips_y: bool = False

    def transform_point(self, x: float, y: float) -> tuple[float, float]:
        """Transform a point in normalized coordinates, 0 to 1 from the top left."""
        x, y = (y, x) if self.transposed else (x, y)
        return 1 - x if self.flips_x else x, 1 - y if self.flips_y else y

    def transform_pixels(self, gray: np.ndarray) -> np.ndarray:
        return (gray.T if self.transposed else gray)[:: 1 - 2 * self.flips_y, :: 1 - 2 * self.flips_x]

    def transform_aspect_ratio(self, aspect_ratio: float) -> float:
        return 1 / aspect_ratio if self.transposed else aspect_ratio


_TRANSFORMS = [DihedralTransform(*map(bool, flags)) for flags in np.ndindex(2, 2, 2)]


class FingerprintMatch(NamedTuple):
    """The relation of an image to the earlier one from which it is derived."""

    is_certain: bool  # False if only the file name matches.
    transform: DihedralTransform | None  # None if points of the old image cannot be mapped to the new.


IDENTITY_MATCH = FingerprintMatch(True, DihedralTransform())


def match_fingerprints(
    old: ImageFingerprint, new: ImageFingerprint, *, whole_only: bool = False
) -> FingerprintMatch | None:
    """Match `new` as an edit of `old`. Return None if it is not; with `whole_only`, also for a crop."""
    (old_color, old_gray), (new_color, new_gray) = old.decode_arrays(), new.decode_arrays()
    scores = _compute_similarity(
        np.stack([transform.transform_pixels(old_gray) for transform in _TRANSFORMS]), new_gray
    )
    if max(_compute_laplacian(old_gray).std(), _compute_laplacian(new_gray).std()) < _MAX_UNIFORM_DETAIL:
        scores[:] = np.abs(old_color - new_color).max() < _COLOR_TOLERANCE
    elif _has_opposite_hue(old_color, new_color):
        scores[:] = -1
    elif _is_low_texture(old_gray) and _is_low_texture(new_gray):
        # Low-texture images have similar edges, such as a horizon, so the intensities must also agree.
        transformed = np.stack([transform.transform_pixels(old_gray).ravel() for transform in _TRANSFORMS])
        intensity_correlations = _standardize_rows(transformed) @ _standardize_rows(new_gray.ravel())
        if np.abs(old_color - new_color).max() > _COLOR_TOLERANCE:
            scores[
                (intensity_correlations < _MIN_INTENSITY_CORRELATION)
                | (not _has_same_chromaticity(old_color, new_color))
            ] = -1
    same_aspect_scores = np.where(
        [
            has_same_aspect_ratio(transform.transform_aspect_ratio(old.aspect_ratio), new.aspect_ratio)
            for transform in _TRANSFORMS
        ],
        scores,
        -1,
    )
    second_score, best_score = np.sort(same_aspect_scores)[-2:]
    if best_score >= _MIN_SAME_FRAME_SCORE:
        return FingerprintMatch(
            True,
            _TRANSFORMS[same_aspect_scores.argmax()]
            if best_score - second_score >= _MIN_TRANSFORM_MARGIN
            else None,
        )
    if whole_only:
        return None
    is_edit = (
        (old.capture_time and old.capture_time == new.capture_time)
        or scores.max() >= _MIN_RETOUCH_SCORE
        or (scores.max() > -1 and (_is_crop(old, new) or _is_crop(new, old)))
    )
    return FingerprintMatch(True, None) if is_edit else None


def find_same_frames(
    old_fingerprints: Sequence[ImageFingerprint], new_fingerprints: Sequence[ImageFingerprint]
) -> Iterator[tuple[int, int]]:
    """Yield each (old index, new index) of an uncropped match whose capture times do not conflict."""
    if not (old_fingerprints and new_fingerprints):
        return
    targets = _compute_descriptor(np.stack([new.decode_arrays()[1] for new in new_fingerprints])).T
    for start in range(0, len(old_fingerprints), _BATCH_SIZE):
        thumbnails = [old.decode_arrays()[1] for old in old_fingerprints[start : start + _BATCH_SIZE]]
        transformed = _compute_descriptor(
            np.stack([transform.transform_pixels(gray) for gray in thumbnails for transform in _TRANSFORMS])
        )
        scores = (transformed @ targets).reshape(len(thumbnails), len(_TRANSFORMS), -1).max(axis=1)
        for row, column in np.argwhere(scores >= _MIN_SAME_FRAME_SCORE).tolist():
            old, new = old_fingerprints[start + row], new_fingerprints[column]
            # The next frame of a burst looks the same, but has a different capture time.
            if new.capture_time in ("", old.capture_time) and match_fingerprints(old, new, whole_only=True):
                yield start + row, column


def has_same_aspect_ratio(first: float, second: float) -> bool:
    return abs(first / second - 1) <= _ASPECT_RATIO_TOLERANCE


def read_capture_time(image: Image.Image) -> str:
    """Read the digits of the EXIF capture time, or "" if it is missing or invalid."""
    with suppress(Exception):  # Corrupt EXIF does not make the photo unusable.
        tags = Image.Image.getexif(image).get_ifd(_EXIF_IFD)  # The PNG override would decode.
        digits = "".join(
            filter(str.isdecimal, f"{tags[_DATE_TIME_ORIGINAL]}{tags.get(_SUBSEC_TIME_ORIGINAL, '')}")
        )
        return digits if digits[8:].strip("0") else ""  # Midnight is what a camera without a clock writes.
    return ""


def serialize_fingerprint(photo: Photo, image: Image.Image, capture_time: str) -> bytes:
    """Serialize the cache value for `get_fingerprint_key`.

    Callers that decode the photo anyway store it, so that a review decision need not decode it again.
    """
    return str(
        ImageFingerprint.from_image(image, capture_time)._replace(
            aspect_ratio=round(photo.width / photo.height, 4)
        )
    ).encode()


def get_fingerprints(photos: Iterable[Photo], cache: Cache) -> dict[str, ImageFingerprint]:
    """Get or compute fingerprints, by digest. Omit photos that are unreadable or changed after loading."""
    photos_by_key = {get_fingerprint_key(photo): photo for photo in photos}
    cached = cache.get_values(list(photos_by_key)) if photos_by_key else {}
    missing = {str(photo.path): photo for key, photo in photos_by_key.items() if key not in cached}

    def compute_cache_entry(path: str) -> dict[str, bytes]:
        with suppress(PhotoError):
            with open_photo(path) as (image, stream):
                capture_time, digest = read_capture_time(image), compute_digest(image, stream)
            if digest == (photo := missing[path]).digest:
                return {
                    get_fingerprint_key(photo): serialize_fingerprint(
                        photo, load_image(photo.path, _DECODE_SIZE), capture_time
                    )
                }
        return {}

    files = ((None, path, photo.width * photo.height // 4) for path, photo in missing.items())
    computed = {
        key: value
        for _, entry in read_files(compute_cache_entry, files, None)
        for key, value in entry.items()
    }
    cache.put_values(computed)
    parsed = {
        photos_by_key[key].digest: ImageFingerprint.from_text(value.decode())
        for key, value in (cached | computed).items()
    }
    return {digest: fingerprint for digest, fingerprint in parsed.items() if fingerprint}


def get_fingerprint_key(photo: Photo) -> str:
    return f"likeness-1/{photo.digest}"


def _has_opposite_hue(first: np.ndarray, second: np.ndarray) -> bool:
    first, second = first - first.mean(), second - second.mean()
    return bool(min(np.linalg.norm(first), np.linalg.norm(second)) > _MIN_CHROMA and first @ second < 0)


def _has_same_chromaticity(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare two RGB colors independently of brightness. Gray matches any color."""
    differences = np.abs(first / (first.sum() + 1) - second / (second.sum() + 1))
    return bool(min(np.ptp(first), np.ptp(second)) <= 1 or differences.max() < _CHROMATICITY_TOLERANCE)


def _is_low_texture(gray: np.ndarray) -> bool:
    return bool(np.mean(np.abs(_compute_laplacian(gray)) > _MIN_VISIBLE_DETAIL) < _MIN_TEXTURED_FRACTION)


def _standardize_rows(values: np.ndarray) -> np.ndarray:
    centered = values - values.mean(axis=-1, keepdims=True)
    return centered / (np.linalg.norm(centered, axis=-1, keepdims=True) + 1e-6)


def _compute_laplacian(gray: np.ndarray) -> np.ndarray:
    """Subtract from each interior pixel the mean of its 4 neighbors: (..., h, w) to (..., h - 2, w - 2).

    This removes the low frequencies, which are often similar in unrelated landscapes.
    """
    neighbor_sum = gray[..., :-2, 1:-1] + gray[..., 2:, 1:-1] + gray[..., 1:-1, :-2] + gray[..., 1:-1, 2:]
    return gray[..., 1:-1, 1:-1] - neighbor_sum / 4


def _compute_descriptor(gray: np.ndarray) -> np.ndarray:
    """Compress, flatten and L2-normalize the Laplacian: (..., h, w) to (..., (h - 2) * (w - 2))."""
    detail = _compute_laplacian(gray)
    detail = detail / np.sqrt(np.abs(detail) + 1)  # So that one strong edge does not dominate.
    detail = detail.reshape(*detail.shape[:-2], -1)
    return detail / (np.linalg.norm(detail, axis=-1, keepdims=True) + 1e-6)


def _compute_similarity(candidates: np.ndarray, gray: np.ndarray) -> np.ndarray:
    return _compute_descriptor(candidates) @ _compute_descriptor(gray).T


def _is_crop(original: ImageFingerprint, crop: ImageFingerprint) -> bool:
    return _compute_crop_score(original, crop) >= _MIN_CROP_SCORE


def _compute_crop_score(original: ImageFingerprint, crop: ImageFingerprint) -> float:
    """Return the best similarity of `crop` to a window of `original`, over scales and transforms."""
    gray, resize_weights = original.decode_arrays()[1], _make_crop_weights(1.0)[0]
    thumbnail = resize_weights @ crop.decode_arrays()[1] @ resize_weights.T
    best_score = -1.0
    for transposed in (False, True):
        transforms = [transform for transform in _TRANSFORMS if transform.transposed == transposed]
        targets = np.stack([transform.transform_pixels(thumbnail) for transform in transforms])
        ratio = transforms[0].transform_aspect_ratio(crop.aspect_ratio) / original.aspect_ratio
        for scale in _CROP_SCALES:
            width, height = round(scale * min(1, ratio), 2), round(scale * min(1, 1 / ratio), 2)
            if min(width, height) >= _CROP_SCALES[-1] - 0.1:
                crops = (_make_crop_weights(height) @ gray)[:, None] @ _make_crop_weights(width).transpose(
                    0, 2, 1
                )
                best_score = max(best_score, float(_compute_similarity(crops, targets).max()))
    return best_score


@memoize
def _make_crop_weights(fraction: float) -> np.ndarray:
    """Make Gaussian weights that resample windows of `fraction` of an axis, at half-pixel offsets.

    Returns:
        float32, shape (offset_count, _CROP_SIZE, _THUMBNAIL_SIZE).
    """
    length = fraction * _THUMBNAIL_SIZE
    step = length / _CROP_SIZE
    starts = np.linspace(0, _THUMBNAIL_SIZE - length, 1 + round(2 * (_THUMBNAIL_SIZE - length)))
    centers = starts[:, None] + step * (np.arange(_CROP_SIZE) + 0.5)
    weights = np.exp(
        -0.5 * ((centers[..., None] - np.arange(_THUMBNAIL_SIZE) - 0.5) / (0.65 * max(step, 0.9))) ** 2
    )
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)
