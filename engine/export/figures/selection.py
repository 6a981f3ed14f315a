"""Selection of the photos for a figure, by keyword coverage or by name."""

import os
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

from engine.datasets.load import load_photos
from engine.types.dataset import Dataset, Photo
from engine.types.vocabulary import count_keywords, normalize_word
from engine.utils.cache import Cache
from engine.utils.errors import RegionlensError


def select_example_photos(photos: Sequence[Photo], count: int) -> list[Photo]:
    """Select photos greedily to cover many frequent keywords, regardless of prediction quality."""
    keyword_weights = count_keywords(photos)
    landscape_photos = [photo for photo in photos if 1 < photo.width / photo.height < 2]
    candidates = landscape_photos if len(landscape_photos) >= count else list(photos)
    selected_photos = []
    for _ in range(min(count, len(candidates))):
        # The square root keeps a few very frequent keywords from dominating.
        best_photo = max(
            candidates, key=lambda photo: sum(keyword_weights[word] ** 0.5 for word in photo.keywords)
        )
        candidates.remove(best_photo)
        selected_photos.append(best_photo)
        for word in best_photo.keywords:
            keyword_weights[word] //= 4
    return selected_photos


def find_named_photos(dataset: Dataset, names: Sequence[str], cache: Cache | None = None) -> list[Photo]:
    """Find photos by dataset name, by file name with or without extension, or by the path of any photo."""
    photos_by_name = {photo.name: photo for photo in dataset.photos}
    photos_by_key: dict[str, list[Photo]] = {}
    for photo in dataset.photos:
        path = PurePosixPath(normalize_word(photo.name))
        for key in {str(path), str(path.parent / path.stem), path.name, path.stem}:
            photos_by_key.setdefault(key, []).append(photo)
    photos = []
    for name in names:
        if name in photos_by_name:
            photos.append(photos_by_name[name])
        elif os.path.exists(name) and (loaded_photos := _load_photos_at(Path(name), dataset, cache)):  # noqa: PTH110 (never raises)
            photos += loaded_photos
        else:
            photos.append(_find_unique_match(name, photos_by_key))
    return list(dict.fromkeys(photos))


def _load_photos_at(path: Path, dataset: Dataset, cache: Cache | None) -> list[Photo]:
    """Load the photos at `path`, preferring the dataset's entries, which have the keywords."""
    loaded = load_photos([path], cache=cache, encoding=dataset.origin.options.encoding)
    if loaded.skipped and not loaded.photos and path.is_file():
        raise RegionlensError(f"Cannot use {path}: {loaded.skipped[0].reason}")
    photos_by_digest = {photo.digest: photo for photo in dataset.photos}
    photos_by_path = {photo.path: photo for photo in dataset.photos}
    return [
        photos_by_path.get(photo.path) or photos_by_digest.get(photo.digest, photo) for photo in loaded.photos
    ]


def _find_unique_match(name: str, photos_by_key: dict[str, list[Photo]]) -> Photo:
    key = normalize_word(name.replace("\\", "/"))
    matches = photos_by_key.get(key, [])
    if len(matches) > 1:
        raise RegionlensError(
            f"{name} fits {len(matches)} photos, such as {matches[0].name} and {matches[1].name}. "
            "Give the whole name."
        )
    if not matches:
        close_matches = get_close_matches(key, photos_by_key, n=1)
        hint = (
            f"Did you mean {photos_by_key[close_matches[0]][0].name}?"
            if close_matches
            else "`regionlens inspect` lists them."
        )
        raise RegionlensError(f"The dataset has no usable photo named {name}. {hint}")
    return matches[0]
