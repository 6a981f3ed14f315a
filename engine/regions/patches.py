"""Clustering, encoding and decoding of a photo's patch tokens."""

import io
import struct

import numpy as np
from PIL import Image

from engine.regions.regions import Box, Patches
from engine.utils.arrays import l2_normalize, softmax

CLUSTER_COUNT = 32  # Also the rank of the stored tokens. A higher one had no measurable effect on maps.
_GUIDE_PIXELS_PER_PATCH = 8  # Guide image pixels per patch, along each axis.
_HEADER = struct.Struct("<3H4f")
_CENTERING_WEIGHT = 0.5  # Fraction of the mean token to subtract, which increases contrast within the photo.
_INVERSE_TEMPERATURE = 10.0  # Of the self-attention that smooths tokens before clustering.
_ITERATION_COUNT = 4
_ATTENTION_SCALE = 1 / 16
_GUIDE_JPEG_QUALITY = 75


def pack_patches(tokens: np.ndarray, attention: np.ndarray, picture: Image.Image, box: Box) -> bytes:
    """Serialize a low-rank int8 approximation of `tokens`, their clusters and a JPEG guide image.

    Args:
        tokens: Shape (rows, columns, feature_count).
        attention: The class token's attention, shape (rows, columns), with a sum of at most 1.
        box: The bounds of `picture` in the photo, in normalized (0..1) coordinates.
    """
    rows, columns, feature_count = tokens.shape
    tokens = l2_normalize(tokens.reshape(-1, feature_count))
    clusters = _compute_clusters(tokens)
    # The cluster means span nearly the same subspace as the tokens, and are far cheaper than PCA.
    basis = np.linalg.qr((build_cluster_membership(clusters) @ tokens).T)[0].T
    (basis, basis_scales), (weights, weight_scales) = (
        _convert_to_int8(basis),
        _convert_to_int8(basis @ tokens.T),
    )
    attention = np.log(attention / attention.mean() + 1e-9) / _ATTENTION_SCALE
    guide = io.BytesIO()
    thumbnail = picture.resize(
        (columns * _GUIDE_PIXELS_PER_PATCH, rows * _GUIDE_PIXELS_PER_PATCH), Image.Resampling.BILINEAR
    )
    thumbnail.save(guide, "JPEG", quality=_GUIDE_JPEG_QUALITY, subsampling=0, optimize=True)
    arrays = (
        (basis_scales * weight_scales).astype("<f4"),
        *(basis, weights),
        attention.round().clip(-127, 127).astype(np.int8),
        clusters.astype(np.int8),
    )
    header = _HEADER.pack(rows, columns, feature_count, *box)
    return b"".join([header, *(array.tobytes() for array in arrays), guide.getvalue()])


def unpack_patches(data: bytes) -> Patches:
    rows, columns, feature_count, *box = _HEADER.unpack_from(data)
    scales = np.frombuffer(data, "<f4", CLUSTER_COUNT, _HEADER.size)
    payload = np.frombuffer(data, np.int8, offset=_HEADER.size + scales.nbytes)
    sizes = [CLUSTER_COUNT * feature_count, CLUSTER_COUNT * rows * columns, rows * columns, rows * columns]
    basis, weights, attention, clusters, guide = np.split(payload, np.cumsum(sizes))
    return Patches(
        tuple(box),
        weights.reshape(-1, rows, columns).transpose(1, 2, 0) * scales,
        basis.reshape(-1, feature_count).astype(np.float32),
        attention.reshape(rows, columns) * np.float32(_ATTENTION_SCALE),
        clusters.reshape(rows, columns),
        guide.tobytes(),
    )


def build_cluster_membership(clusters: np.ndarray) -> np.ndarray:
    """Build the cluster indicator matrix, float32, shape (CLUSTER_COUNT, patch_count)."""
    return (clusters.ravel() == np.arange(CLUSTER_COUNT)[:, None]).astype(np.float32)


def _compute_clusters(tokens: np.ndarray) -> np.ndarray:
    """Run spherical k-means. Farthest-point initialization gives a small object a separate cluster."""
    points = l2_normalize(tokens - _CENTERING_WEIGHT * tokens.mean(axis=0))
    points = l2_normalize(softmax(_INVERSE_TEMPERATURE * (points @ points.T)) @ points)
    seed_similarities = [points @ points[(points @ points.mean(axis=0)).argmax()]]
    max_similarity = seed_similarities[0].copy()
    for _ in range(CLUSTER_COUNT - 1):
        seed_similarities.append(points @ points[max_similarity.argmin()])
        np.maximum(max_similarity, seed_similarities[-1], out=max_similarity)
    clusters = np.argmax(seed_similarities, axis=0)
    for _ in range(_ITERATION_COUNT):
        clusters = (l2_normalize(build_cluster_membership(clusters) @ points) @ points.T).argmax(axis=0)
    return clusters


def _convert_to_int8(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Quantize each row symmetrically. Return the int8 values and each row's scale."""
    scales = np.abs(matrix).max(axis=1) / 127 + 1e-12
    return np.round(matrix / scales[:, None]).astype(np.int8), scales
