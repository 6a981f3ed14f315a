"""Estimating, before a job starts, whether it needs a process or is done sooner in a thread."""

import os
from contextlib import suppress
from pathlib import Path

from engine.analysis.study import Study
from engine.analysis.suggestions import find_uncached_photos
from engine.datasets.manifest import MANIFEST_EXTENSIONS

# Up to these sizes, a job takes about as long as starting a process.
_MAX_THREAD_PHOTO_COUNT = 250
_MAX_THREAD_FILE_COUNT = 2000
_MAX_THREAD_MANIFEST_BYTES = 2**20  # Also, parsing one file holds the GIL throughout.


def is_large_study(study: Study) -> bool:
    """Return whether predicting on all photos involves many photos, or any feature extraction."""
    photos = study.dataset.photos
    return len(photos) > _MAX_THREAD_PHOTO_COUNT or bool(find_uncached_photos(photos, study.extractor))


def is_large_source(*paths: Path) -> bool:
    """Return whether these files and directory trees hold many files, or a large manifest."""
    pending, file_count = list(paths), len(paths)
    while pending and file_count <= _MAX_THREAD_FILE_COUNT:
        path = pending.pop()
        with suppress(OSError):  # Loading reports it.
            if path.is_dir():
                with os.scandir(path) as entries:
                    for entry in entries:
                        file_count += 1
                        if entry.is_dir() or _is_manifest(entry.name):
                            pending.append(Path(entry))
            elif _is_manifest(path.name) and path.stat().st_size > _MAX_THREAD_MANIFEST_BYTES:
                return True
    return file_count > _MAX_THREAD_FILE_COUNT


def _is_manifest(name: str) -> bool:
    return name.lower().endswith(MANIFEST_EXTENSIONS)
