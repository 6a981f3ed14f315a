"""Scanning directories for photos, and matching sidecars to them."""

import os
import secrets
import stat
import sys
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from engine.io.images import describe_failure
from engine.io.raw import RAW_EXTENSIONS
from engine.types.dataset import SkippedFile
from engine.types.vocabulary import normalize_word
from engine.utils.errors import Progress

PHOTO_EXTENSIONS = RAW_EXTENSIONS | frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .tif .tiff .webp .bmp .gif .avif .heic .heif .hif".split()  # noqa: SIM905
)
CLASS_LIST_NAMES = ("classes.txt", "labelmap.txt", "class_names.txt", "labels.txt", "label_names.txt")
ROBOFLOW_CLASSES_NAME = "_classes.csv"
_UNSUPPORTED_EXTENSIONS = (".jxl", ".jp2", ".psd", ".xcf")
# Mask directories: beside JPEGImages for VOC, CVAT and labelme, and inside `annotations` for COCO.
_VOC_MASK_PREFIXES = ("segmentationclass", "segmentationobject", "annotationsvisualization")
_COCO_MASK_PREFIXES = ("panoptic_", "stuff_")
_INSTANCE_MASK_NAMES = ("instances", "instance_masks", "panoptic")  # Beside `masks` and a class list.
_CITYSCAPES_MASK_NAMES = ("gtfine", "gtcoarse")
# Libraries and preview caches of other applications, which an added sidecar could corrupt.
_LIBRARY_SUFFIXES = (
    *(".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary", ".cocatalog", "@eadir"),
    *(".lrdata", ".lrlibrary", ".lrcat-data", ".imovielibrary", ".fcpbundle"),
    *("photo booth library", "iphoto library"),
)
_SYSTEM_DIRECTORIES = (
    *_LIBRARY_SUFFIXES,
    "__macosx",
    "$recycle.bin",
    "#recycle",
    "system volume information",
    ".app",
)


def split_extension(name: str) -> tuple[str, str]:
    """Split into the stem and the lowercase extension: "a.JPG" gives ("a", ".jpg")."""
    stem, dot, extension = name.rpartition(".")
    return (stem, dot + extension.lower()) if stem else (name, "")


class DirectoryListing:
    """The entry names of one directory, indexed for lookup."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)

    def find_entry(self, name: str) -> str | None:
        """Find the unique entry for `name`, ignoring case, Unicode form and an omitted photo extension."""
        if name in self.names:
            return name
        matches = self._names_by_key.get(normalize_word(name)) or self._photos_by_stem.get(
            normalize_word(name), []
        )
        return matches[0] if len(matches) == 1 else None

    def find_paired_raw_files(self, photo_name: str) -> list[str]:
        """Find the raw files that have the same stem as the non-raw file `photo_name`."""
        stem, extension = split_extension(photo_name)
        if not self._raws_by_stem or extension in RAW_EXTENSIONS:
            return []
        return self._raws_by_stem.get(normalize_word(stem), [])

    def get_primary_name(self, name: str) -> str:
        """Return the name of a raw file's paired JPEG or other non-raw file, or else `name`."""
        if name[-4:].lower() not in RAW_EXTENSIONS:
            return name
        stem = name[:-4]
        same_stem_names = (
            other_name
            for other_name in self._photos_by_stem.get(normalize_word(stem), ())
            if self.find_paired_raw_files(other_name)
        )
        return min(
            same_stem_names,
            key=lambda other_name: not split_extension(other_name)[1].startswith(".j"),
            default=name,
        )

    def find_sidecars(self, photo_name: str) -> list[str]:
        """Find the sidecars named after the photo: `a.jpg.xmp`, its raw file's `a.nef.xmp`, then `a.xmp`."""
        if not self._sidecars:
            return []
        stems = dict.fromkeys(
            (photo_name, *self.find_paired_raw_files(photo_name), split_extension(photo_name)[0])
        )
        return [
            sidecar_name
            for stem in stems
            for sidecar_name in self._sidecars.get(normalize_word(stem), ())
            if self._is_named_after(sidecar_name[:-4], stem)
        ]

    def is_sidecar_of(self, sidecar_name: str, photo_name: str, extension: str) -> bool:
        """Check whether a result of `find_sidecars`, which declares `extension`, belongs to `photo_name`.

        If both `a.jpg` and `a.png` exist, `a.xmp` must declare an extension. A raw extension matches both.
        """
        if normalize_word(sidecar_name[:-4]) in map(
            normalize_word, (photo_name, *self.find_paired_raw_files(photo_name))
        ):
            return True
        if split_extension(sidecar_name[:-4])[1] in PHOTO_EXTENSIONS and sidecar_name[:-4] in self.names:
            return False
        same_stem_names = self._photos_by_stem.get(normalize_word(sidecar_name[:-4]), ())
        other_owners = [
            other_name
            for other_name in same_stem_names
            if other_name != photo_name and sidecar_name in self.find_sidecars(other_name)
        ]
        photo_extension = split_extension(photo_name)[1]
        describes_source_file = photo_extension not in RAW_EXTENSIONS and (
            extension in RAW_EXTENSIONS or extension in _UNSUPPORTED_EXTENSIONS
        )
        return not other_owners or extension == photo_extension or describes_source_file

    def _is_named_after(self, sidecar_stem: str, stem: str) -> bool:
        """Match case-insensitively, unless another photo matches `sidecar_stem` exactly."""
        key = normalize_word(sidecar_stem)
        photo_stems = (split_extension(photo_name)[0] for photo_name in self._photos_by_stem.get(key, ()))
        return sidecar_stem == stem or (sidecar_stem not in self.names and sidecar_stem not in photo_stems)

    @cached_property
    def has_full_name_sidecars(self) -> bool:
        """True if raw files here have `a.NEF.xmp`, as from darktable and digiKam, rather than `a.xmp`."""
        return any(split_extension(name)[1] in RAW_EXTENSIONS - {".dng"} for name in self._sidecars)

    @cached_property
    def names_by_lowercase(self) -> dict[str, str]:
        return {name.lower(): name for name in sorted(self.names)}

    @cached_property
    def _sidecars(self) -> dict[str, list[str]]:
        return _group_by_normal_form((name[:-4], name) for name in self.names if name[-4:].lower() == ".xmp")

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        return _group_by_normal_form((name, name) for name in self.names)

    @cached_property
    def _photos_by_stem(self) -> dict[str, list[str]]:
        """The photo names by normalized stem, excluding raw files that are paired with another photo."""
        return self._raws_by_stem | self._group_by_stem(PHOTO_EXTENSIONS - RAW_EXTENSIONS)

    @cached_property
    def _raws_by_stem(self) -> dict[str, list[str]]:
        return self._group_by_stem(RAW_EXTENSIONS)

    def _group_by_stem(self, extensions: frozenset[str]) -> dict[str, list[str]]:
        parts = ((*split_extension(name), name) for name in self.names)
        return _group_by_normal_form(
            (stem, name) for stem, extension, name in parts if extension in extensions
        )


class DirectoryListings(dict[str, DirectoryListing]):
    """A cache of listings by directory path. An unreadable directory has an empty listing."""

    def __missing__(self, directory: str) -> DirectoryListing:
        try:
            names = os.listdir(directory + os.sep)  # noqa: PTH208
        except (OSError, ValueError):
            names = []
        return self.setdefault(directory, DirectoryListing(names))

    def get_listing(self, directory: Path) -> DirectoryListing:
        return self[str(directory).rstrip(os.sep)]

    def find_child(self, directory: Path, *names: str) -> Path | None:
        """Find the first of `names` that exists in `directory`, ignoring case."""
        listing = self.get_listing(directory)
        names_by_lowercase = listing.names_by_lowercase
        return next(
            (
                directory / names_by_lowercase[name.lower()]
                for name in names
                if name.lower() in names_by_lowercase
            ),
            None,
        )


class ScanResult(NamedTuple):
    photo_paths: list[str]  # Judged by file name only.
    other_paths: list[str]
    skipped: list[SkippedFile]


def scan_directory(root_directory: Path, progress: Progress) -> ScanResult:
    """List the candidate photos, other files and skipped entries under `root_directory`, recursively.

    Symbolic links to directories are followed last, and no directory is visited twice.
    """
    photo_paths: list[str] = []
    other_paths: list[str] = []
    skipped: list[SkippedFile] = []
    visited = {str(parent) for parent in root_directory.resolve().parents}
    queue = deque([str(root_directory)])
    while queue:
        directory = queue.popleft()
        if (real_path := os.path.realpath(directory)) in visited:
            continue
        visited.add(real_path)
        progress("Finding photos", len(photo_paths), 0)
        try:
            with os.scandir(directory) as scan:
                entries = {entry.name: entry for entry in scan if not _is_hidden(entry)}
        except OSError as error:
            skipped.append(SkippedFile(Path(directory), describe_failure(error)))
            continue
        listing = DirectoryListing(entries)
        for name in sorted(entries):
            entry, (stem, extension) = entries[name], split_extension(name)
            if Path(entry.path).is_dir() if entry.is_symlink() else entry.is_dir():
                if not _is_application_directory(entry) and not _is_mask_directory(entry.path, listing):
                    (queue.append if entry.is_symlink() else queue.appendleft)(entry.path)
            elif extension in PHOTO_EXTENSIONS or not extension:
                is_mask = ROBOFLOW_CLASSES_NAME in entries and name.endswith("_mask.png")
                if is_mask or (extension in RAW_EXTENSIONS and listing.get_primary_name(name) != name):
                    other_paths.append(entry.path)
                else:
                    photo_paths.append(entry.path)
            elif extension not in _UNSUPPORTED_EXTENSIONS:
                other_paths.append(entry.path)
            elif not listing.find_entry(stem):
                reason = (
                    f"{extension[1:].upper()} files are not read; export a JPEG of the same name beside it"
                )
                skipped.append(SkippedFile(Path(entry.path), reason))
    return ScanResult(photo_paths, other_paths, skipped)


def find_enclosing_library(directory: Path) -> Path | None:
    """Find the library of another application that contains `directory`, resolving symbolic links."""
    real_path = Path(os.path.realpath(directory))
    return next(
        (
            ancestor
            for ancestor in (*reversed(real_path.parents), real_path)
            if ancestor.name.lower().endswith(_LIBRARY_SUFFIXES)
        ),
        None,
    )


def is_writable(path: Path) -> bool:
    if sys.platform == "win32" and path.is_dir():
        # On Windows "read-only" marks a directory with a custom icon, such as Pictures, and access() ignores
        # ACLs.
        probe = path / f".regionlens-{secrets.token_hex(6)}.part"
        try:
            probe.touch(exist_ok=False)
            probe.unlink()
        except OSError:
            return False
        return True
    # The mode is checked too, because access() lets an administrator write anywhere.
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def _is_hidden(entry: os.DirEntry[str]) -> bool:
    if (
        sys.platform == "win32"
        and entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN
    ):
        return True  # For example AppData, which contains thousands of icons.
    return entry.name.startswith(".")


def _is_application_directory(directory: os.DirEntry[str]) -> bool:
    name = directory.name.lower()
    if name == "captureone":  # Its previews are beside the photos, but users also use this name.
        return os.path.isdir(os.path.join(directory.path, "Cache"))  # noqa: PTH112, PTH118
    return name.endswith(_SYSTEM_DIRECTORIES) or (
        directory.is_symlink() and bool(find_enclosing_library(Path(directory.path)))
    )


def _is_mask_directory(path: str, parent_listing: DirectoryListing) -> bool:
    directory = Path(path)
    name = directory.name.lower()
    if name == "masks":
        return any(
            file in parent_listing.names_by_lowercase or os.path.exists(directory / file)  # noqa: PTH110
            for file in CLASS_LIST_NAMES
        )
    if name in _INSTANCE_MASK_NAMES:
        return "masks" in parent_listing.names_by_lowercase and _is_mask_directory(
            str(directory.with_name("masks")), parent_listing
        )
    if name in _CITYSCAPES_MASK_NAMES:
        return "leftimg8bit" in parent_listing.names_by_lowercase
    if name.startswith(_VOC_MASK_PREFIXES):
        return not parent_listing.names_by_lowercase.keys().isdisjoint(
            ("jpegimages", "imagesets", "annotations", *CLASS_LIST_NAMES)
        )
    if name.startswith((*_COCO_MASK_PREFIXES, "trimaps")):
        return (
            directory.parent.name.lower() == "annotations"
            or f"{name}.json" in parent_listing.names_by_lowercase
        )
    # labelme's export of one photo. Path.exists would raise for an inaccessible directory.
    return name.endswith("_json") and os.path.exists(directory / "label_names.txt")  # noqa: PTH110


def _group_by_normal_form(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key, name in sorted(pairs):
        groups[normalize_word(key)].append(name)
    return dict(groups)
