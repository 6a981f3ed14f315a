"""Loading a directory, a manifest or a list of photos as a `Dataset`."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

from engine.datasets.formats import detection
from engine.datasets.formats.manifest_files import read_manifest_file
from engine.datasets.load_context import LoadContext
from engine.datasets.manifest import MANIFEST_EXTENSIONS, Manifest
from engine.io.decoders import UNSUPPORTED_FORMAT_MESSAGE
from engine.io.file_keywords import read_file_keywords
from engine.io.metadata_cache import GENERATED_FILE_MESSAGE, PhotoHeader, read_photo_headers
from engine.review.reader import ReviewReader
from engine.types.dataset import Dataset, LoadReport, Photo, SkippedFile, get_relative_name
from engine.types.read_options import OptionChoice, ReadOptions
from engine.types.runtime import RuntimeOptions
from engine.types.vocabulary import find_common_spellings, normalize_word
from engine.utils import resource_paths
from engine.utils.cache import Cache
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.validation import check_count, check_type, make_argument_error, parse_list

_logger = logging.getLogger("regionlens")


def load_dataset(
    source: Path | str,
    *,
    image_column: str | None = None,
    keyword_column: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    photos_in: Path | str | None = None,
    keywords_from: str | None = None,
    cache: Cache | None = None,
    leave_out: Iterable[str] = (),
    verify: bool = False,
    apply_review: bool = True,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
) -> Dataset:
    """Read photos and their keywords, with review decisions applied.

    Args:
        source: A directory, a file that lists photos (see docs/datasets.md), or "demo".
        image_column: The table's column of photos.
        keyword_column: The table's column of keywords, or several joined by commas.
        separator: The delimiter between keywords in a cell: literal text, or "space", "tab" or "none".
        encoding: The encoding of text that does not declare one, such as "cp1250".
        photos_in: The directory that a table's photo names are relative to.
        keywords_from: For a directory, overrides format detection: "folders" for one subdirectory per
            class, "photos" for embedded and sidecar keywords, or the name of a file in it.
        cache: Stores file metadata between loads. By default, the user's cache.
        leave_out: Keywords to ignore.
        verify: Decode every photo once, which also finds damage inside a file of the right length.
        apply_review: If False, return the keywords as read, for `Review.apply` to change later.
        jobs: The number of files to read in parallel. By default, one for each core.
        progress: Called with (stage, done, total).

    Returns:
        The dataset. Its `photos` are sorted by name, `skipped` has the missing and damaged ones with a reason
        for each, and `print(dataset.origin)` says how it was read.

    Raises:
        AmbiguousError: Several readings are plausible. Its `choices` name the arguments that select one.
        RegionlensError: `source` cannot be read, or none of the photos it lists can be found.

    Examples:
        >>> len(load_dataset("demo").photos)
        181
    """
    path = make_absolute_path(source, "source")
    photo_directory = os.fspath(photos_in) if isinstance(photos_in, os.PathLike) else photos_in
    options = ReadOptions(image_column, keyword_column, separator, encoding, photo_directory, keywords_from)
    excluded_words = {normalize_word(word): word for word in parse_list("leave_out", leave_out, str)}
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for an inaccessible directory)
        raise RegionlensError(
            f"{path} does not exist. Give a folder of photos, a manifest, or the word demo."
        )
    context = _create_context(path if path.is_dir() else path.parent, options, cache, jobs, progress)
    if path.is_dir():
        dataset = _load_directory(context, verify)
    elif keywords_from:
        raise RegionlensError(f"--keywords-from goes with a folder, but {path} is a file. Open its folder.")
    else:
        empty_dataset, manifest = Dataset(path, context.root_directory, ()), read_manifest_file(path, context)
        dataset = _populate_dataset(empty_dataset, list(manifest.keywords), [], manifest, context, verify)
    if not dataset.photos and not dataset.skipped:
        raise RegionlensError(f"There are no photos in {path}.")
    if (image_column or keyword_column or separator) and not dataset.origin.columns:
        _logger.warning(f"{path} was not read from a table, so the options about columns do nothing.")
    known_words = (
        {normalize_word(word) for photo in dataset.photos for word in photo.keywords}
        if excluded_words
        else set()
    )
    dataset = replace(dataset, leave_out=frozenset(excluded_words))
    if not apply_review:
        return dataset
    dataset = ReviewReader(dataset).apply(dataset)
    if excluded_words:
        known_words |= {normalize_word(word) for photo in dataset.photos for word in photo.accepted}
        for key in sorted(excluded_words.keys() - known_words):
            _logger.warning(f"Cannot leave out {excluded_words[key]!r}: no photo has that keyword.")
    return dataset


def load_photos(
    paths: Iterable[Path | str] | Path | str,
    *,
    cache: Cache | None = None,
    use_manifest: bool = True,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
    **options: str | None,
) -> Dataset:
    """Read photos to annotate. Their names are relative to their deepest common directory.

    Args:
        paths: A photo, a directory or a manifest; or several photos and directories.
        cache: Stores file metadata between loads. By default, the user's cache.
        use_manifest: Take keywords from the detected format, or else the nearest keywords.csv at or above it.
        jobs: The number of files to read in parallel. By default, one for each core.
        progress: Called with (stage, done, total).
        **options: How to read the keywords, as for `load_dataset`: `encoding`, `separator` and so on.

    Returns:
        A dataset of those photos.
    """
    path_arguments = paths if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths]
    input_paths = list(dict.fromkeys(make_absolute_path(path, "paths") for path in path_arguments))
    if not input_paths:
        raise RegionlensError("Give at least one photo or folder.")
    read_options = ReadOptions.from_keywords(options)
    if (
        len(input_paths) == 1
        and input_paths[0].suffix.lower() in MANIFEST_EXTENSIONS
        and input_paths[0].is_file()
    ):
        return load_dataset(
            input_paths[0], **read_options.to_keywords(), cache=cache, jobs=jobs, progress=progress
        )
    directories = [path for path in input_paths if os.path.isdir(path)]  # noqa: PTH112
    files = [path for path in input_paths if path not in directories]
    # A nonexistent path must not change the root, and with it the other photos' names.
    parent_directories = {*directories, *(file.parent for file in files if os.path.exists(file))}  # noqa: PTH110
    first_parent = min(parent_directories, default=input_paths[0].parent)
    root = Path(
        os.path.commonpath(
            [parent for parent in parent_directories if parent.anchor == first_parent.anchor]
            or [first_parent]
        )
    )
    context = _create_context(root, read_options, cache, jobs, progress)
    scanned_paths = [
        photo for directory in directories for photo in context.scan_files(directory).photo_paths
    ]
    empty_dataset = Dataset(
        root,
        root,
        (),
        tuple(
            skipped_file
            for directory in directories
            for skipped_file in context.scan_files(directory).skipped
        ),
    )
    # A raw file and its JPEG are one photo, whichever of them is passed.
    requested_paths = [
        str(file.parent / context.listings.get_listing(file.parent).get_primary_name(file.name))
        for file in files
    ]
    manifest = (
        _find_nearest_manifest(context, is_whole_directory=root in directories)
        if use_manifest
        else Manifest()
    )
    if manifest.keywords.keys().isdisjoint(chain(requested_paths, scanned_paths)):
        manifest = Manifest()
    dataset = _populate_dataset(
        empty_dataset, requested_paths, scanned_paths, replace(manifest, skipped=[]), context, verify=False
    )
    if not dataset.photos and not dataset.skipped:
        raise RegionlensError(f"There are no photos in {', '.join(map(str, input_paths))}.")
    return ReviewReader(dataset).apply(dataset)


def resolve_dataset(
    dataset: Dataset | Path | str, runtime: RuntimeOptions | None = None, progress: Progress = ignore_progress
) -> Dataset:
    """Return `dataset`, loading it first if it is a path or "demo"."""
    if isinstance(dataset, Dataset):
        return dataset
    if not isinstance(dataset, str | os.PathLike):
        raise make_argument_error(
            "dataset", dataset, 'a Dataset, the path of a folder or manifest, or "demo"'
        )
    runtime = runtime or RuntimeOptions()
    return load_dataset(os.fspath(dataset), cache=runtime.cache, jobs=runtime.jobs, progress=progress)


def make_absolute_path(source: object, parameter_name: str) -> Path:
    if not isinstance(source, str | os.PathLike) or source == "":
        raise make_argument_error(parameter_name, source, "the path of a file or folder")
    path = resource_paths.DEMO_DIRECTORY if source == "demo" else source
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111 (symlinks stay unresolved)


def _create_context(
    root_directory: Path, options: ReadOptions, cache: Cache | None, jobs: int | None, progress: Progress
) -> LoadContext:
    if cache is not None:
        check_type("cache", cache, Cache)
    check_count("jobs", jobs)
    if not callable(progress):
        raise make_argument_error("progress", progress, "a function of (stage, done, total)")
    return LoadContext(root_directory, options, cache or Cache.open(), progress, jobs)


def _load_directory(context: LoadContext, verify: bool) -> Dataset:
    """Load a directory. Keywords come from its detected format, else photo metadata, else any table."""
    empty_dataset = Dataset(
        context.root_directory, context.root_directory, (), tuple(context.scan_files().skipped)
    )

    def build_dataset(manifest: Manifest) -> Dataset:
        return _populate_dataset(
            empty_dataset,
            list(manifest.keywords),
            context.scan_files().photo_paths,
            manifest,
            context,
            verify,
        )

    options, detected_manifest = context.options, detection.read_detected_format(context)
    dataset = build_dataset(detected_manifest or Manifest())
    if detected_manifest or options.keywords_from or not dataset.photos:
        return dataset
    if not (options.image_column or options.keyword_column) and any(
        photo.keywords for photo in dataset.photos
    ):
        return _add_alternatives(
            dataset, detection.list_unused_tables(context), "Keywords could also come from"
        )
    table, alternatives, invalid_tables = detection.find_fallback_table(context)
    if table:
        return build_dataset(table)
    reviewed = ReviewReader(dataset).apply(dataset)
    if any(photo.keywords or photo.keywords_before_review for photo in reviewed.photos):
        return dataset
    dataset = replace(dataset, skipped=(*dataset.skipped, *invalid_tables))
    return _add_alternatives(
        dataset, alternatives + detection.suggest_directory_keywords(context), "Keywords could come from"
    )


def _add_alternatives(dataset: Dataset, alternatives: list[OptionChoice], prefix: str) -> Dataset:
    """Record `alternatives` in the load report, each with a description line that starts with `prefix`."""
    lines = (f"{prefix} {choice.preview} ({choice.command_line_text})." for choice in alternatives)
    report = replace(
        dataset.origin,
        description_lines=(*dataset.origin.description_lines, *lines),
        alternatives=tuple(alternatives),
    )
    return replace(dataset, origin=report)


def _find_nearest_manifest(context: LoadContext, is_whole_directory: bool) -> Manifest:
    """Find the manifest for the root directory. Formats are detected only if `is_whole_directory`."""
    if context.options.keywords_from:
        return detection.read_detected_format(context) or Manifest()
    try:
        if is_whole_directory and (detected_manifest := detection.read_detected_format(context)):
            return detected_manifest
        for directory in (context.root_directory, *context.root_directory.parents):
            if table := detection.read_keywords_table(directory, context):
                return table
    except RegionlensError as error:
        _logger.warning(f"{error}\nIts keywords are not used.")
    return Manifest()


def _populate_dataset(
    empty_dataset: Dataset,
    requested_paths: list[str],
    scanned_paths: list[str],
    manifest: Manifest,
    context: LoadContext,
    verify: bool,
) -> Dataset:
    """Read the photos' headers and keywords into a copy of `empty_dataset`.

    An unreadable file in `requested_paths` is always reported as skipped. One that is only in `scanned_paths`
    is ignored if it is generated output or not a photo.
    """
    cache, progress, options = context.cache, context.progress, context.options
    requested_path_set = set(requested_paths)
    skipped = [*empty_dataset.skipped, *manifest.skipped]
    valid_headers: dict[str, PhotoHeader] = {}
    for path, header in read_photo_headers(
        dict.fromkeys(requested_paths + scanned_paths), cache, progress, verify, context.jobs
    ).items():
        if not isinstance(header, str):
            valid_headers[path] = header
        elif path in requested_path_set or not (
            header == GENERATED_FILE_MESSAGE or _is_non_photo_file(path, header)
        ):
            skipped.append(SkippedFile(Path(path), header))

    unlisted_headers = {path: valid_headers[path] for path in valid_headers if path not in manifest.keywords}
    # A manifest with splits defines an experiment, which photos outside it must not join.
    metadata_photos = {} if manifest.splits else unlisted_headers
    file_keywords = read_file_keywords(
        metadata_photos, context.listings, cache, progress, skipped, options.encoding
    )
    keywords = manifest.keywords | {path: entry.keywords for path, entry in file_keywords.items()}
    all_keywords = chain.from_iterable(keywords.get(path, ()) for path in valid_headers)
    rejected_words = set(chain.from_iterable(manifest.rejected.values()))
    spellings = find_common_spellings(rejected_words) | find_common_spellings(all_keywords)
    canonical_spellings = {
        word: spellings.get(normalize_word(word), "") for word in rejected_words.union(*keywords.values())
    }
    photos = []
    for path, header in valid_headers.items():
        words = dict.fromkeys(filter(None, map(canonical_spellings.get, keywords.get(path, ()))))
        rejected = tuple(
            dict.fromkeys(filter(None, map(canonical_spellings.get, manifest.rejected.get(path, ()))))
        )
        for word in rejected:
            words.pop(word, None)
        photos.append(
            Photo(
                Path(path),
                get_relative_name(empty_dataset.root, path),
                header.digest,
                header.width,
                header.height,
                tuple(words),
                manifest.splits.get(path),
                rejected=rejected,
                manifest_rejected=rejected,
                file_keywords=file_keywords.get(path),
            )
        )
    photos.sort(key=lambda photo: photo.name)
    skipped = sorted(dict.fromkeys(skipped), key=lambda skipped_file: skipped_file.path)
    description_lines = (
        *manifest.description_lines,
        *_describe_unlisted_photos(len(unlisted_headers), manifest, empty_dataset.root),
    )
    report = LoadReport(
        description_lines,
        options,
        columns=tuple(manifest.columns),
        ground_truth_providers=tuple(manifest.ground_truth_providers),
        classes=tuple(manifest.classes),
        negatives=frozenset(manifest.negatives),
        is_plain=not manifest.description_lines or list(manifest.columns[:2]) == ["image", "keywords"],
    )
    return replace(empty_dataset, photos=tuple(photos), skipped=tuple(skipped), cache=cache, origin=report)


def _describe_unlisted_photos(photo_count: int, manifest: Manifest, root: Path) -> list[str]:
    if not manifest.description_lines:
        return [f"Read the photos in {root}, with the keywords in them and in their sidecars."]
    status_text = (
        "are outside the splits, and have no keywords" if manifest.splits else "bring their own keywords"
    )
    return [f"The folder's other photos ({photo_count:,}) {status_text}."] if photo_count else []


def _is_non_photo_file(path: str, reason: str) -> bool:
    """Check for a file such as a README: without an extension, only its content shows that it is no photo."""
    return not Path(path).suffix and reason.startswith(
        (UNSUPPORTED_FORMAT_MESSAGE, "empty", "missing", "unreadable")
    )
