"""Checksums of a dataset's labels, for finding what has changed since a space was trained."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from engine.types.dataset import Dataset, Photo
from engine.types.vocabulary import normalize_word
from engine.utils.serialization import stored


@stored("label snapshot", "checksums keywords words")
@dataclass(frozen=True, eq=False)
class LabelSnapshot:
    """The labels of the photos outside the test split. It holds no photo names."""

    # int64, shape (photo_count, 3), sorted: `compute_photo_id`, then the checksums of the photo's keywords
    # and of its masks, which are 0 if it has none.
    checksums: np.ndarray
    keywords: tuple[str, ...]  # Normalized.
    words: tuple[str, ...]  # The zero-shot entries; each may be "word: description".

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "LabelSnapshot":
        photos = [photo for photo in dataset.photos if photo.split != "test"]
        keywords = {word for photo in photos for word in photo.keywords}
        return cls(
            np.array(sorted(map(_compute_checksums, photos)), np.int64).reshape(-1, 3),
            tuple(sorted(set(map(normalize_word, keywords)))),
            tuple(sorted(dataset.words)),
        )


def compute_photo_id(digest: str) -> int:
    """Shorten a hexadecimal photo digest to 60 bits."""
    return int(digest[:15], 16)


def _compute_checksums(photo: Photo) -> tuple[int, int, int]:
    labels = [
        *(f"+{normalize_word(word)}" for word in photo.keywords),
        *(f"-{normalize_word(word)}" for word in photo.rejected),
        *(["fully keyworded"] if photo.is_fully_keyworded and not photo.edits.is_finished else []),
    ]
    mask_keys = [photo.edits.content_key] if photo.edits else []
    return compute_photo_id(photo.digest), _compute_checksum(labels), _compute_checksum(mask_keys)


def _compute_checksum(texts: Iterable[str]) -> int:
    return zlib.crc32("\n".join(sorted(texts)).encode(errors="surrogatepass"))
