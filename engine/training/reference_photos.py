"""Reference photos: a fixed sample of other subjects, which the `learned` rule uses as weak negatives.

A set is a manifest in `resources/` that pins each photo by digest. A released manifest never changes: a new
set gets a new number, which `SamplingConfig.reference_set` then names.
"""

import csv
from functools import cache

from engine.types.dataset import Photo
from engine.utils.resource_paths import RESOURCE_DIRECTORY


@cache
def load_reference_photos(set_name: str) -> tuple[Photo, ...]:
    """Read the manifest `set_name`. The photos have no keywords, and no image file is opened."""
    with (RESOURCE_DIRECTORY / f"{set_name}.csv").open(encoding="utf-8", newline="") as stream:
        return tuple(
            Photo(
                RESOURCE_DIRECTORY / row["image"],
                row["image"],
                row["digest"],
                int(row["width"]),
                int(row["height"]),
            )
            for row in csv.DictReader(stream)
        )
