"""Conversion of a path, a PIL image or an array to a `Photo`."""

import os
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.datasets.load import load_photos
from engine.io.memory_images import convert_to_pillow
from engine.types.dataset import Photo
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError
from engine.utils.validation import ArgumentError, parse_path


class _TemporaryPath(type(Path())):  # type: ignore[misc]
    """A Path that supports weak references, so that its file is deleted with the last reference to it."""


def resolve_photo(image: Any, cache: Cache | None = None) -> Photo:
    """Convert `image` to a `Photo`.

    An in-memory image is written to a temporary file, because label maps and figures read the pixels again.
    """
    if isinstance(image, Photo):
        return image
    if isinstance(image, str | os.PathLike):
        return _load_photo(parse_path("image", image), cache)
    pillow_image = convert_to_pillow(image)
    temporary_directory = tempfile.TemporaryDirectory(prefix="regionlens-")
    path = _TemporaryPath(temporary_directory.name, "image.tif")  # TIFF supports most modes and ICC profiles.
    weakref.finalize(path, temporary_directory.cleanup)
    pillow_image.save(path, compression="raw")
    return replace(_load_photo(Path(path), cache), path=path, name="image")


def _load_photo(path: Path, cache: Cache | None) -> Photo:
    if path.is_dir():
        raise ArgumentError(f"`image` is the folder {path}. For many photos, use Study(folder, space).")
    if not path.exists():
        raise ArgumentError(f"`image` names {path}, which does not exist.")
    dataset = load_photos([path], cache=cache)
    if not dataset.photos:
        raise PhotoError(
            f"Cannot use {path}: {dataset.skipped[0].reason if dataset.skipped else 'not a photo'}"
        )
    return dataset.photos[0]
