"""The state of one dataset load, and the resolution of a manifest's photo names to paths."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import unquote

from engine.io.directories import (
    PHOTO_EXTENSIONS,
    DirectoryListing,
    DirectoryListings,
    ScanResult,
    scan_directory,
    split_extension,
)
from engine.types.dataset import get_relative_name
from engine.types.read_options import AmbiguousError, OptionChoice, ReadOptions
from engine.types.vocabulary import normalize_word
from engine.utils.cache import Cache
from engine.utils.errors import Progress, ignore_progress

_NAME_SAMPLE_COUNT = 200
_ANNOTATION_DIRECTORIES = ("annotations", "labels", "metadata")  # Directories that contain only manifests.
_ABSOLUTE_PATH_OR_URL = re.compile(r"[A-Za-z][\w+]*:|/")  # An absolute path or a URL.
# Label Studio serves files under these URLs, and adds a random prefix to uploaded files.
_LOCAL_FILE_PREFIX, _UPLOAD_PREFIX = (
    re.compile(r".*/local-files/?\?d="),
    re.compile(r"^/data/upload/\d+/[0-9a-f]+-"),
)


@dataclass
class LoadContext:
    """The options and caches shared by the format readers during one load."""

    root_directory: Path  # The opened directory, or the parent of the opened file.
    options: ReadOptions = field(default_factory=ReadOptions)
    cache: Cache = field(default_factory=Cache.open)
    progress: Progress = ignore_progress
    jobs: int | None = None
    listings: DirectoryListings = field(default_factory=DirectoryListings)
    _scan_results: dict[Path, ScanResult] = field(default_factory=dict)

    def scan_files(self, directory: Path | None = None) -> ScanResult:
        """Scan `directory` (by default `root_directory`) recursively. The result is cached."""
        directory = directory or self.root_directory
        if directory not in self._scan_results:
            self._scan_results[directory] = scan_directory(directory, self.progress)
        return self._scan_results[directory]


class PathResolver:
    """Resolves the photo names in a manifest to absolute paths.

    One base directory is chosen for all names, so a missing photo is never replaced by a file of the same
    name elsewhere. `base_directory` is None if no photo was found.
    """

    def __init__(self, manifest_path: Path, names: list[str], context: LoadContext) -> None:
        self._manifest_path, self._names, self._context = manifest_path, names, context
        self._directories: dict[tuple[str, str], str] = {}
        self._base, self._dropped_part_count, self._is_scattered, self._has_upload_prefix = (
            str(manifest_path.parent),
            0,
            False,
            False,
        )
        self._sampled_names = names[:: len(names) // _NAME_SAMPLE_COUNT + 1]
        self.base_directory = self._base if names and self._find_base_directory() else None

    def __str__(self) -> str:
        if (
            not self._dropped_part_count
            and not self._is_scattered
            and self._names
            and os.path.isabs(self._names[0])  # noqa: PTH117
        ):
            return "Its photos were found by their full paths."
        location_text = "by name, in the folders under" if self._is_scattered else "in"
        return f"Its photos were found {location_text} {self._base}."

    def resolve_path(self, name: str) -> str:
        if self._is_scattered and len(matches := self._find_suffix_matches(name)) == 1:
            return matches[0][1]
        if (
            name in self._base_listing.names
        ):  # Fast path: most manifests list plain file names, up to a million.
            return f"{self._base_on_disk}{os.sep}{self._base_listing.get_primary_name(name)}"
        directory, file_name = self._split_path(name)
        listing = self._context.listings[directory]
        return f"{directory}{os.sep}{listing.get_primary_name(listing.find_entry(file_name) or file_name)}"

    @cached_property
    def _base_on_disk(self) -> str:
        return self._split_path("")[0]

    @cached_property
    def _base_listing(self) -> DirectoryListing:
        return self._context.listings[self._base_on_disk]

    def _find_base_directory(self) -> bool:
        """Try the conventional photo directories, then the whole tree. Return whether a photo was found."""
        search_root, stem = self._manifest_path.parent, self._manifest_path.stem
        if photos_in := self._context.options.photos_in:
            photos_path = Path(photos_in).expanduser()
            search_root = (
                self._context.root_directory / photos_path
                if (self._context.root_directory / photos_path).is_dir()
                else photos_path.absolute()
            )
            candidates = ["."]
        else:
            stem_suffix = stem.rpartition("_")[2]  # annotations/instances_val2017.json describes val2017/.
            candidates = [
                ".",
                "images",
                "photos",
                "JPEGImages",
                "data",
                stem_suffix,
                f"../{stem_suffix}",
                f"../images/{stem_suffix}",
            ]
            candidates.append("../images")
        for candidate in candidates:
            self._base = os.path.normpath(search_root / candidate)
            if any(map(self._has_file, self._sampled_names)):
                return True
        search_root = Path(os.path.normpath(search_root))
        self._base = str(
            search_root.parent
            if search_root.name.lower() in _ANNOTATION_DIRECTORIES and not photos_in
            else search_root
        )
        if self._search_tree():
            return True
        self._has_upload_prefix = bool(_UPLOAD_PREFIX.match(self._names[0]))
        return self._has_upload_prefix and self._search_tree()

    def _search_tree(self) -> bool:
        """Choose the base directory by majority vote over path-suffix matches in the whole tree.

        Suffixes still match when the manifest has absolute paths from another computer.
        """
        self._dropped_part_count = 0
        paths = list(map(self._clean_name, self._names))
        common_part_count = os.path.commonprefix(paths).count("/")  # noqa: RUF071
        # For a relative path, at least one directory component must still match.
        self._dropped_part_count = (
            common_part_count if _ABSOLUTE_PATH_OR_URL.match(paths[0]) else max(0, common_part_count - 1)
        )
        # Fall back to all names: only a few photos of a large dataset may have been downloaded.
        matches = list(filter(None, map(self._find_suffix_matches, self._sampled_names))) or list(
            filter(None, map(self._find_suffix_matches, self._names))
        )
        votes = Counter(base for name_matches in matches for base in dict(name_matches))
        if not votes:
            return False
        max_votes = max(votes.values())
        if max_votes < sum(len(name_matches) == 1 for name_matches in matches):
            self._is_scattered = True
            return True
        name_tokens = {
            *normalize_word(paths[0]).split("/")[:-1],
            *re.findall(r"[^\W_]+", self._manifest_path.stem.lower()),
        }
        token_overlaps = {
            base: len(name_tokens & set(Path(normalize_word(base)).parts))
            for base in votes
            if votes[base] == max_votes
        }
        best_bases = sorted(
            base for base in token_overlaps if token_overlaps[base] == max(token_overlaps.values())
        )
        if len(best_bases) > 1:
            example_paths = {base: path for name_matches in matches for base, path in name_matches}
            choices = [
                OptionChoice(
                    "photos_in",
                    get_relative_name(self._context.root_directory, base),
                    Path(example_paths[base]).name,
                )
                for base in best_bases
            ]
            raise AmbiguousError(
                f"The photos that {self._manifest_path} names are in several folders.", choices
            )
        self._base = best_bases[0]
        return True

    def _find_suffix_matches(self, name: str) -> list[tuple[str, str]]:
        """Return (base directory, path) for each file whose path ends with `name`."""
        *directories, file_name = normalize_word(self._clean_name(name)).split("/")
        name_matches = []
        for path in self._paths_by_name.get(file_name, ()):
            base, *suffix_parts = path.rsplit(os.sep, len(directories) + 1)
            if list(map(normalize_word, suffix_parts[:-1])) == directories:
                name_matches.append((base, path))
        return name_matches

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        """Photo paths under the base directory, keyed by normalized file name and by stem."""
        files = defaultdict(list)
        # Splits often reuse file names, so train.csv must not match the photos in `test`.
        manifest_split = (
            find_split_in_name(self._manifest_path.stem) if not self._context.options.photos_in else None
        )
        is_other_split = cache(
            lambda directory: (
                manifest_split
                and _find_directory_split(directory[len(self._base) :]) not in (manifest_split, None)
            )
        )
        for path in self._context.scan_files(Path(self._base)).photo_paths:
            directory, _, name = path.rpartition(os.sep)
            stem, extension = split_extension(file_name := normalize_word(name))
            if extension in PHOTO_EXTENSIONS and not is_other_split(directory):
                files[file_name].append(path)
                files[stem].append(path)
        return files

    def _has_file(self, name: str) -> bool:
        directory, file_name = self._split_path(name)
        return self._context.listings[directory].find_entry(file_name) is not None

    def _clean_name(self, name: str) -> str:
        """Convert a path or URL to forward slashes, and drop its first `_dropped_part_count` components."""
        name = name.replace("\\", "/").replace("\0", "")
        if self._has_upload_prefix:
            name = _UPLOAD_PREFIX.sub("/", name)
        elif "?d=" in name:
            name = unquote(_LOCAL_FILE_PREFIX.sub("/", name))
        elif "://" in name:
            name = unquote(name.partition("?")[0].removeprefix("file://"))
        return name.removeprefix("./").split("/", self._dropped_part_count)[-1]

    def _split_path(self, name: str) -> tuple[str, str]:
        """Return the directory and the file name that `name` has under the base directory."""
        name = self._clean_name(name)
        name_start = name.rfind("/") + 1
        key = (self._base, name[:name_start])
        if key not in self._directories:
            self._directories[key] = str(self._get_disk_spelling(Path(os.path.normpath(Path(*key))))).rstrip(
                os.sep
            )
        return self._directories[key], name[name_start:]

    def _get_disk_spelling(self, directory: Path) -> Path:
        """Return `directory` in the letter case stored on disk, even on a case-insensitive file system."""
        resolved = next(
            (ancestor for ancestor in (directory, *directory.parents) if self._has_known_spelling(ancestor)),
            directory,
        )
        for name in directory.relative_to(resolved).parts:
            resolved /= self._context.listings.get_listing(resolved).find_entry(name) or name
        return resolved

    def _has_known_spelling(self, directory: Path) -> bool:
        parts = directory.parts
        return len(parts) < 2 or parts == self._context.root_directory.parts[: len(parts)]


def _find_directory_split(directory: str) -> str | None:
    return next(filter(None, map(parse_split_directory, Path(directory).parts)), None)


SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def find_split_in_name(name: str) -> str | None:
    """Find the split that a file or directory name contains, as in `instances_val2017`."""
    splits = {SPLIT_ALIASES.get(word) for word in re.findall("[a-z]+", name.lower())} - {None}
    return "test" if "test" in splits else splits.pop() if len(splits) == 1 else None


def parse_split_directory(name: str) -> str | None:
    """Parse a whole name as a split: `train` and `val2017` are splits, but `train station` is not."""
    return SPLIT_ALIASES.get(name.lower().rstrip("0123456789"))
