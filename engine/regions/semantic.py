"""Pooling and serialization of the SigLIP 2 embeddings of a photo and its segments."""

import numpy as np

from engine.utils.arrays import l2_normalize, resize_bilinear

EMBEDDING_SIZE = 768
# Segment embeddings are stored as int8 offsets from their mean, which changes a cosine by about 0.001.
_QUANTIZATION_STEP = 0.004


def pack_embeddings(photo_embedding: np.ndarray, segment_embeddings: np.ndarray) -> bytes:
    mean = segment_embeddings.mean(axis=0)
    quantized = np.clip(np.round((segment_embeddings - mean) / _QUANTIZATION_STEP), -127, 127)
    return np.stack([photo_embedding, mean]).astype("<f2").tobytes() + quantized.astype(np.int8).tobytes()


def unpack_embeddings(data: bytes) -> dict[str, np.ndarray]:
    photo_embedding, mean = header = np.frombuffer(data, "<f2", 2 * EMBEDDING_SIZE).reshape(2, EMBEDDING_SIZE)
    quantized = np.frombuffer(data, np.int8, offset=header.nbytes).reshape(-1, EMBEDDING_SIZE)
    segment_embeddings = mean.astype(np.float32) + np.float32(_QUANTIZATION_STEP) * quantized
    return {"meaning": photo_embedding, "segment_meanings": segment_embeddings.astype(np.float16)}


def compute_segment_means(
    patch_embeddings: np.ndarray, maps: np.ndarray, levels: tuple[int, ...]
) -> np.ndarray:
    """Pool patch embeddings over each segment into unit vectors, shape (segment_count, feature_count).

    Args:
        patch_embeddings: Shape (rows, columns, feature_count), covering the same area as `maps`.
        maps: Segment labels, shape (level_count, height, width).
    """
    masks = [
        segments == np.arange(level)[:, None, None] for segments, level in zip(maps, levels, strict=True)
    ]
    coverage = resize_bilinear(
        np.concatenate(masks).astype(np.float32), (patch_embeddings.shape[1], len(patch_embeddings))
    )
    coverage = coverage.reshape(sum(levels), -1)
    # Squaring downweights the patches that straddle a segment's boundary.
    return l2_normalize(np.square(l2_normalize(coverage)) @ patch_embeddings.reshape(coverage.shape[1], -1))
