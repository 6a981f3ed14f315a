"""Detection of a directory's dataset format."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from engine.datasets.formats import class_directories, labelme, voc, yolo
from engine.datasets.formats.keyword_columns import NoKeywordsError
from engine.datasets.formats.manifest_files import read_manifest_file
from engine.datasets.formats.per_photo_files import find_photo_by_name
from engine.datasets.load_context import LoadContext, find_split_in_name, parse_split_directory
from engine.datasets.manifest import (
    MANIFEST_EXTENSIONS,
    WORKBOOK_EXTENSIONS,
    Manifest,
    NoPhotosFoundError,
    PredictionsRefusedError,
)
from engine.io.directories import ROBOFLOW_CLASSES_NAME, split_extension
from engine.io.generator_marker import is_generated_table, read_file_head
from engine.review.log import REVIEW_FILE_NAME
from engine.types.dataset import SkippedFile, get_relative_name
from engine.types.read_options import FROM_DIRECTORIES, FROM_PHOTOS, AmbiguousError, OptionChoice
from engine.utils.errors import RegionlensError

# Reads the context's root directory, or returns None if it is in another format.
FormatReader = Callable[[LoadContext], Manifest | None]

PHOTO_KEYWORDS_CHOICE = OptionChoice(
    "keywords_from", FROM_PHOTOS, "only the keywords in the photos and their sidecars"
)
_KEYWORD_TABLE_NAMES = tuple(f"keywords{extension}" for extension in (".csv", ".tsv", *WORKBOOK_EXTENSIONS))
# File names that identify a format, in order of priority.
_FORMAT_FILE_PATTERNS = (
    re.escape(ROBOFLOW_CLASSES_NAME),
    r"_annotations\.(coco\.json|createml\.json|csv)",
    r"metadata\.(csv|jsonl)",
    r"instances_\w+\.json",
    r"panoptic_\w+\.json",
    r"labels\.json",
    r"observations\.csv",
    r"annotations\.xml",
)
_MANIFEST_MARKERS = re.compile(rb'file_name|"(classes|images|licenses)"|mediaID|<annotations|(?i:\.jpe?g)')
_CONVENTIONAL_DIRECTORIES = ("annotations", "data", "images", "labels", "dataset", "export")
_MAX_TABLE_COUNT = 20  # More files than this are probably per-photo annotations, not manifests.


def read_keywords_table(directory: Path, context: LoadContext) -> Manifest | None:
    """Read the directory's keywords.csv (or .tsv, or workbook), or else its Corel5k train.json."""
    try:
        if (file := context.listings.find_child(directory, *_KEYWORD_TABLE_NAMES)) and not is_generated_table(
            file
        ):
            return read_manifest_file(file, context)
        if file := context.listings.find_child(directory, "train.json"):
            is_corel = re.search(rb'"samples"|"labels"', read_file_head(file).replace(b"\0", b""))
            return read_manifest_file(file, context) if is_corel else None
    except OSError as error:
        raise RegionlensError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return None


def _read_by_file_name(context: LoadContext) -> Manifest | None:
    """Read Roboflow, Hugging Face, COCO, FiftyOne, Camtrap DP or CVAT: one file, or one per split."""
    candidates = _find_manifest_candidates(context)
    for pattern in _FORMAT_FILE_PATTERNS:
        if files := [file for file in candidates if re.fullmatch(pattern, file.name.lower())]:
            try:
                return _read_merged_manifests(files, context)
            except (NoKeywordsError, NoPhotosFoundError, PredictionsRefusedError):
                continue
            except AmbiguousError:
                raise
            except RegionlensError as error:
                if pattern.startswith(("_", "inst", "pan")) or _has_manifest_markers(files[0]):
                    raise RegionlensError(
                        f"{error} To do without it, pass {PHOTO_KEYWORDS_CHOICE.command_line_text}."
                    ) from error
    return None


def _has_manifest_markers(file: Path) -> bool:
    """Check the file's head for manifest markers, since any program may write a `metadata.csv`."""
    with suppress(OSError):
        return file.is_file() and _MANIFEST_MARKERS.search(read_file_head(file)) is not None
    return False


FORMAT_READERS: tuple[FormatReader, ...] = (
    lambda context: read_keywords_table(context.root_directory, context),
    _read_by_file_name,
    voc.read_voc_directory,
    labelme.read_labelme_directory,
    yolo.read_yolo_directory,
)


def read_detected_format(context: LoadContext) -> Manifest | None:
    """Read the source named by `keywords_from`, or else the first format that matches the directory."""
    keywords_from = context.options.keywords_from
    if keywords_from is None:
        return next(filter(None, (read_format(context) for read_format in FORMAT_READERS)), None)
    if keywords_from.lower() in (FROM_DIRECTORIES, FROM_PHOTOS):
        return (
            class_directories.read_class_directories(context)
            if keywords_from.lower() == FROM_DIRECTORIES
            else None
        )
    if not os.path.isfile(context.root_directory / keywords_from):  # noqa: PTH113
        raise RegionlensError(
            f"--keywords-from takes {FROM_DIRECTORIES}, {FROM_PHOTOS}, "
            f"or a file in {context.root_directory}, but not {keywords_from!r}."
        )
    return read_manifest_file(context.root_directory / keywords_from, context)


def find_fallback_table(
    context: LoadContext,
) -> tuple[Manifest | None, list[OptionChoice], list[SkippedFile]]:
    """Search all tables for keywords, for a directory that has no other source of them.

    Returns:
        The merged manifest or None; options for tables with no clear keyword column; and the invalid tables.
    """
    results: dict[Path, Manifest | AmbiguousError] = {}
    alternatives, invalid_tables = [], []
    # A competition's sample_submission.csv contains placeholder labels.
    files = [
        file
        for file in _find_manifest_candidates(context)
        if file.suffix.lower() != ".txt" and "submission" not in file.stem.lower()
    ]
    for file in files if len(files) <= _MAX_TABLE_COUNT else ():
        try:
            if any((manifest := read_manifest_file(file, context)).keywords.values()):
                results[file] = manifest
        except NoKeywordsError as error:
            alternatives += (
                [_make_file_choice(file, context, f"a column of {file.name}")] if error.choices else []
            )
        except AmbiguousError as error:
            results[file] = error
        except PredictionsRefusedError:
            continue
        except (RegionlensError, OSError) as error:
            if _has_manifest_markers(file):
                invalid_tables.append(SkippedFile(file, str(error).replace(str(file), "it").rstrip(".")))
    splits = [_find_file_split(file, context) for file in results]
    if len(results) > 1 and (None in splits or len(set(splits)) < len(splits)):
        choices = [
            _make_file_choice(file, context, _format_keyword_preview(result))
            for file, result in results.items()
        ]
        raise AmbiguousError(
            f"Several files in {context.root_directory} give keywords.", [*choices, PHOTO_KEYWORDS_CHOICE]
        )
    merged = Manifest()
    for result, split in zip(results.values(), splits, strict=True):
        if isinstance(result, AmbiguousError):
            raise AmbiguousError(result.question, [*result.choices, PHOTO_KEYWORDS_CHOICE], result.likely)
        merged.merge_manifest(result, split if len(results) > 1 else None)
    return (merged if results else None), alternatives, invalid_tables


def list_unused_tables(context: LoadContext) -> list[OptionChoice]:
    """List up to three tables as alternatives to the photos' keywords, without parsing them."""
    tables = [
        file
        for file in _find_manifest_candidates(context)
        if f"keywords{file.suffix.lower()}" in _KEYWORD_TABLE_NAMES
    ]
    with suppress(OSError):
        return [
            _make_file_choice(file, context, file.name)
            for file in tables[:3]
            if file.is_file() and not is_generated_table(file)
        ]
    return []


def suggest_directory_keywords(context: LoadContext) -> list[OptionChoice]:
    """Suggest directory names as keywords if there are several. With splits, raise `AmbiguousError`."""
    manifest = class_directories.read_class_directories(context)
    if len({word for words in manifest.keywords.values() for word in words}) < 2:
        return []
    choice = OptionChoice(
        "keywords_from", FROM_DIRECTORIES, f"the folders' names: {_format_keyword_preview(manifest)}"
    )
    if manifest.splits:
        question = (
            f"{context.root_directory} has no keywords, "
            "but looks like a dataset with a folder for each class."
        )
        raise AmbiguousError(question, [choice, PHOTO_KEYWORDS_CHOICE._replace(preview="no keywords")])
    return [choice]


def _make_file_choice(file: Path, context: LoadContext, preview: str) -> OptionChoice:
    return OptionChoice("keywords_from", get_relative_name(context.root_directory, file), preview)


def _format_keyword_preview(result: Manifest | AmbiguousError) -> str:
    if isinstance(result, AmbiguousError):
        return result.choices[0].preview
    words = sorted({word for words in result.keywords.values() for word in words})
    return ", ".join(words[:5]) + (f" and {len(words) - 5:,} more" if len(words) > 5 else "")


def _find_manifest_candidates(context: LoadContext) -> list[Path]:
    """Find the files that may be manifests, in the conventional directories of a dataset."""
    scan_result = context.scan_files()
    directories = {photo.rpartition(os.sep)[0] + os.sep for photo in scan_result.photo_paths}
    # An archive often unpacks into one extra directory that contains all the photos.
    common_parts = (
        Path(os.path.commonpath(directories) if directories else context.root_directory)
        .relative_to(context.root_directory)
        .parts
    )

    @cache
    def is_conventional_directory(directory: str) -> bool:
        return all(
            (name,) == common_parts[depth : depth + 1]
            or name.lower() in _CONVENTIONAL_DIRECTORIES
            or parse_split_directory(name)
            for depth, name in enumerate(Path(directory + os.sep).relative_to(context.root_directory).parts)
        )

    def is_per_photo_file(file: str) -> bool:
        directory, _, name = file.rpartition(os.sep)
        return find_photo_by_name(directory, [split_extension(name)[0]], context) is not None

    files = (
        file
        for file in scan_result.other_paths
        if split_extension(file)[1] in MANIFEST_EXTENSIONS and not file.endswith(REVIEW_FILE_NAME)
    )
    return sorted(
        Path(file)
        for file in files
        if is_conventional_directory(file.rpartition(os.sep)[0]) and not is_per_photo_file(file)
    )


def _find_file_split(file: Path, context: LoadContext) -> str | None:
    directory_splits = map(
        parse_split_directory, get_relative_name(context.root_directory, file).split("/")[:-1]
    )
    return next(filter(None, directory_splits), None) or find_split_in_name(file.stem)


def _read_merged_manifests(files: list[Path], context: LoadContext) -> Manifest:
    """Merge manifests, skipping those without photos: users often download the photos of only one split."""
    merged = Manifest()
    errors: list[RegionlensError] = []
    for file in files:
        try:
            merged.merge_manifest(read_manifest_file(file, context), _find_file_split(file, context))
        except NoPhotosFoundError as error:
            errors.append(error)
            merged.description_lines.append(
                f"{get_relative_name(context.root_directory, file)} is not used: its photos are not here."
            )
        except PredictionsRefusedError as error:
            errors.append(error)
            merged.description_lines.append(
                f"{get_relative_name(context.root_directory, file)} is not used: it holds predictions."
            )
    if len(errors) == len(files):
        raise errors[0]
    return merged
