"""Matching a logged photo to a dataset's photos after it has been moved, renamed or edited."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from engine.io.fingerprint import (
    IDENTITY_MATCH,
    DihedralTransform,
    FingerprintMatch,
    ImageFingerprint,
    find_same_frames,
    get_fingerprints,
    has_same_aspect_ratio,
    match_fingerprints,
    read_capture_time,
)
from engine.io.images import open_photo
from engine.io.metadata_cache import has_changed_since, read_photo_headers
from engine.types.dataset import Dataset, Photo, get_relative_name
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError, ignore_progress

# Format 1 stored no fingerprint, so only the file name can be matched.
NAME_ONLY_MATCH = FingerprintMatch(False, None)


class PhotoReference(NamedTuple):
    """A photo's absolute path and digest at the time of a review event."""

    path: str
    digest: str


class PhotoMatcher:
    """Match references to photo indices by path, then by digest, then by perceptual fingerprint."""

    def __init__(self, dataset: Dataset) -> None:
        self._root, self._photos = dataset.root, dataset.photos
        self._cache = dataset.cache or Cache.open()
        self.matches: dict[PhotoReference, dict[int, FingerprintMatch]] = {}
        self.replacements: dict[PhotoReference, int] = {}  # The index of a different photo now at that path.

    def match_references(
        self,
        event_times: Mapping[PhotoReference, float],
        fingerprint_texts: Mapping[str, str],
        remote_references: Container[PhotoReference],
    ) -> None:
        """Add the given references to `matches` and `replacements`.

        Args:
            event_times: The time of the last event of each reference.
            fingerprint_texts: Serialized fingerprints, by digest.
            remote_references: References from other datasets, which are not searched for among edited photos.
        """
        modified: dict[PhotoReference, int] = {}
        absent = []
        for reference in event_times.keys() - self.matches.keys():
            index = self._index_by_name.get(get_relative_name(self._root, reference.path))
            if index is not None and self._photos[index].digest == reference.digest:
                self.matches[reference] = {index: IDENTITY_MATCH}
                continue
            self.matches[reference] = dict.fromkeys(
                self._indices_by_digest.get(reference.digest, ()), IDENTITY_MATCH
            )
            if index is not None:
                modified[reference] = index
            elif self.matches[reference] or reference not in remote_references:
                absent.append(reference)
        outside_dataset = {reference for reference in absent if os.path.exists(reference.path)}  # noqa: PTH110
        self._discard_copy_matches([reference for reference in outside_dataset if self.matches[reference]])
        unmatched = [
            reference
            for reference in absent
            if reference not in outside_dataset and not self.matches[reference]
        ]

        old_fingerprints = {
            reference: ImageFingerprint.from_text(fingerprint_texts.get(reference.digest, ""))
            for reference in (*modified, *unmatched)
        }
        comparisons = self._compare_fingerprints(
            {
                reference: (fingerprint, index)
                for reference, index in modified.items()
                if (fingerprint := old_fingerprints[reference])
            }
        )
        for reference, index in modified.items():
            if match := comparisons.get(reference, None if self.matches[reference] else NAME_ONLY_MATCH):
                self.matches[reference][index] = match
            elif reference in comparisons:
                self.replacements[reference] = index
                unmatched += [] if self.matches[reference] else [reference]
        if queries := {
            reference: (fingerprint, event_times[reference])
            for reference in unmatched
            if (fingerprint := old_fingerprints[reference])
        }:
            self._search_edited_photos(queries)

    def _discard_copy_matches(self, references: list[PhotoReference]) -> None:
        """Discard the matches of photos still at their logged path: they were copied, not moved."""
        headers = (
            read_photo_headers(
                {reference.path for reference in references}, self._cache, ignore_progress, False, None
            )
            if references
            else {}
        )
        for reference in references:
            if getattr(headers[reference.path], "digest", None) == reference.digest:
                self.matches[reference] = {}

    def _compare_fingerprints(
        self, pairs: Mapping[PhotoReference, tuple[ImageFingerprint, int]]
    ) -> dict[PhotoReference, FingerprintMatch | None]:
        """Compare each (old fingerprint, photo index) pair, with caching. Omit unreadable photos."""
        photos = {reference: self._photos[index] for reference, (_, index) in pairs.items()}
        keys = {
            reference: f"kinship-1/{reference.digest}/{photo.digest}" for reference, photo in photos.items()
        }
        cached = self._cache.get_values(list(keys.values())) if keys else {}
        fingerprints = get_fingerprints(
            (photos[reference] for reference, key in keys.items() if key not in cached), self._cache
        )
        computed = {
            key: json.dumps(
                match_fingerprints(pairs[reference][0], fingerprints[photos[reference].digest])
            ).encode()
            for reference, key in keys.items()
            if key not in cached and photos[reference].digest in fingerprints
        }
        self._cache.put_values(computed)
        cached |= computed
        results = {reference: json.loads(cached[key]) for reference, key in keys.items() if key in cached}
        return {
            reference: FingerprintMatch(result[0], result[1] and DihedralTransform(*result[1]))
            if result
            else None
            for reference, result in results.items()
        }

    def _search_edited_photos(self, queries: Mapping[PhotoReference, tuple[ImageFingerprint, float]]) -> None:
        """Search for photos that were both renamed and rotated or resized. Most were simply deleted.

        `queries` holds the fingerprint and the last event time of each reference.
        """
        queries_by_digest = {reference.digest: query for reference, query in queries.items()}
        key = f"sought-1/{hashlib.sha256(json.dumps(sorted(queries_by_digest)).encode()).hexdigest()}"
        old_digests_by_digest: dict[str, list[str]] = json.loads(
            self._cache.get_values([key]).get(key, b"{}")
        )
        unsearched_photos = [photo for photo in self._photos if photo.digest not in old_digests_by_digest]
        aspect_ratios = {
            aspect_ratio
            for old_fingerprint, _ in queries_by_digest.values()
            for aspect_ratio in (old_fingerprint.aspect_ratio, 1 / old_fingerprint.aspect_ratio)
        }
        capture_times = {old_fingerprint.capture_time for old_fingerprint, _ in queries_by_digest.values()}
        earliest_time = min(time for _, time in queries_by_digest.values())
        candidates = [
            photo
            for photo in unsearched_photos
            if _is_edit_candidate(photo, aspect_ratios, capture_times, earliest_time)
        ]
        old_digests_by_digest |= {photo.digest: [] for photo in unsearched_photos}
        old_digests = list(queries_by_digest)
        candidate_fingerprints = get_fingerprints(candidates, self._cache)
        candidate_digests = list(candidate_fingerprints)
        for old_index, new_index in find_same_frames(
            [queries_by_digest[digest][0] for digest in old_digests], list(candidate_fingerprints.values())
        ):
            old_digests_by_digest[candidate_digests[new_index]].append(old_digests[old_index])
        if unsearched_photos:
            self._cache.put_values({key: json.dumps(old_digests_by_digest).encode()})
        indices_by_old_digest = defaultdict(list)
        for index, photo in enumerate(self._photos):
            for old_digest in old_digests_by_digest[photo.digest]:
                indices_by_old_digest[old_digest].append(index)
        current_fingerprints = get_fingerprints(
            (self._photos[index] for indices in indices_by_old_digest.values() for index in indices),
            self._cache,
        )
        for reference, (old_fingerprint, _) in queries.items():
            for index in indices_by_old_digest[reference.digest]:
                if (current := current_fingerprints.get(self._photos[index].digest)) and (
                    match := match_fingerprints(old_fingerprint, current)
                ):
                    self.matches[reference][index] = match

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {photo.name: index for index, photo in enumerate(self._photos)}

    @cached_property
    def _indices_by_digest(self) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for index, photo in enumerate(self._photos):
            groups[photo.digest].append(index)
        return groups


def _is_edit_candidate(
    photo: Photo, aspect_ratios: Iterable[float], capture_times: set[str], earliest_time: float
) -> bool:
    """Filter by aspect ratio, change time and capture time, cheapest first and without decoding."""
    if not any(
        has_same_aspect_ratio(aspect_ratio, photo.width / photo.height) for aspect_ratio in aspect_ratios
    ):
        return False
    if has_changed_since(str(photo.path), earliest_time):
        with suppress(PhotoError), open_photo(photo.path) as (image, _):
            return read_capture_time(image) in capture_times | {""}
    return False
