"""A preview of the result of loading a dataset with given read options."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

from engine.datasets.formats.detection import read_detected_format
from engine.datasets.formats.manifest_files import read_manifest_file
from engine.datasets.load import load_dataset
from engine.datasets.load_context import LoadContext
from engine.types.dataset import get_relative_name
from engine.types.read_options import OptionChoice, ReadOptions
from engine.utils.cache import Cache
from engine.utils.errors import Progress, ignore_progress

_MAX_PREVIEW_ROWS = 200


class DatasetPreview(NamedTuple):
    description_lines: tuple[str, ...]
    rows: list[tuple[str, tuple[str, ...], str | None]]  # The first photos: name, keywords and split.
    columns: tuple[str, ...]
    alternatives: tuple[OptionChoice, ...] = ()


def preview_dataset(
    source: Path, options: ReadOptions, cache: Cache, progress: Progress = ignore_progress
) -> DatasetPreview:
    """Read the first rows of `source`, without opening any photo if a manifest gives the keywords.

    Raises the same errors as `load_dataset`.
    """
    context = LoadContext(source if source.is_dir() else source.parent, options, cache, progress)
    if manifest := read_detected_format(context) if source.is_dir() else read_manifest_file(source, context):
        rows = [
            (
                get_relative_name(context.root_directory, photo),
                tuple(dict.fromkeys(words)),
                manifest.splits.get(photo),
            )
            for photo, words in islice(manifest.keywords.items(), _MAX_PREVIEW_ROWS)
        ]
        return DatasetPreview(tuple(manifest.description_lines), rows, tuple(manifest.columns))
    dataset = load_dataset(source, **options.to_keywords(), cache=cache, progress=progress)
    photos = sorted(dataset.photos, key=lambda photo: not photo.keywords)[:_MAX_PREVIEW_ROWS]
    report = dataset.origin
    return DatasetPreview(
        report.description_lines,
        [(photo.name, photo.keywords, photo.split) for photo in photos],
        report.columns,
        report.alternatives,
    )
