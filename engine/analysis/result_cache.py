"""Disk cache for results that a space computes over many photos."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any

from engine.inference.space import Space
from engine.regions.extractor import Extractor, PackedRegions
from engine.types.dataset import Photo
from engine.utils.serialization import deserialize_document, serialize_document


def get_or_compute(
    space: Space,
    extractor: Extractor,
    kind: str,
    photos: Sequence[Photo],
    key_parts: Any,
    compute: Callable[[], tuple[Sequence[Photo], Any]],
) -> Any:
    """Return a cached result, or call `compute`, which returns (usable photos, result).

    The key covers `kind`, `space`, `photos` and `key_parts`, which holds all other inputs in JSON types. A
    result that omitted a photo is recomputed once that photo is readable, as after a drive is remounted.
    """
    result = find_result(space, extractor, kind, photos, key_parts)
    if result is None:
        usable_photos, result = compute()
        store_result(space, extractor, kind, photos, key_parts, usable_photos, result)
    return result


def find_result(
    space: Space, extractor: Extractor, kind: str, photos: Sequence[Photo], key_parts: Any
) -> Any:
    """Return the cached result, or None if there is none or if it omits a photo that is now readable."""
    key = _make_key(space, kind, photos, key_parts)
    if not (cached := deserialize_document(extractor.cache.get_values([key]).get(key))):
        return None
    missing_indices, result = cached
    missing_photos = [photos[index] for index in missing_indices]
    retried = list(extractor.iterate_regions(missing_photos)) if missing_photos else []
    return None if any(isinstance(regions, PackedRegions) for _, regions in retried) else result


def store_result(
    space: Space,
    extractor: Extractor,
    kind: str,
    photos: Sequence[Photo],
    key_parts: Any,
    usable_photos: Sequence[Photo],
    result: Any,
) -> None:
    usable_digests = {photo.digest for photo in usable_photos}
    missing_indices = [index for index, photo in enumerate(photos) if photo.digest not in usable_digests]
    key = _make_key(space, kind, photos, key_parts)
    extractor.cache.put_values({key: serialize_document([missing_indices, result])})


def _make_key(space: Space, kind: str, photos: Sequence[Photo], key_parts: Any) -> str:
    key_inputs = [
        space.training_key,
        space.vocabulary,  # A renaming keeps `training_key`.
        space.thresholds.tolist(),
        [photo.digest for photo in photos],
        key_parts,
    ]
    return f"study/{kind}/{hashlib.sha256(json.dumps(key_inputs).encode()).hexdigest()}"
