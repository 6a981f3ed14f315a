"""What every layout is read into: photos by path, with their keywords, splits and ground truth."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from engine.datasets.load_context import LoadContext, PathResolver
from engine.types.dataset import SkippedFile, get_relative_name
from engine.utils.errors import RegionlensError

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xls", ".ods")
MANIFEST_EXTENSIONS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xml", *WORKBOOK_EXTENSIONS)
MAX_ROWS = 1_000_000


class ManifestRow(NamedTuple):
    image: str
    keywords: Sequence[str]
    split: str | None = None
    line: int = 0
    rejected: Sequence[str] = ()


@dataclass
class Manifest:
    """By the photo's absolute path."""

    keywords: dict[str, list[str]] = field(default_factory=dict)
    rejected: dict[str, list[str]] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)
    skipped: list[SkippedFile] = field(default_factory=list)
    description_lines: list[str] = field(default_factory=list)
    columns: Sequence[str] = ()
    ground_truth_providers: list[Callable[..., Any]] = field(default_factory=list)  # See `truth.Provider`.
    classes: Sequence[str] = ()
    negatives: set[str] = field(default_factory=set)

    def mark_negatives(self) -> None:
        """Record the photos listed so far without keywords as showing nothing, for exhaustive formats."""
        self.negatives.update(photo for photo, words in self.keywords.items() if not words)

    def merge_manifest(self, other: "Manifest", split: str | None = None) -> None:
        """Take in another file's photos. Those without a split of their own get `split`."""
        for photo, words in other.keywords.items():
            self.keywords.setdefault(photo, []).extend(words)
            if given := other.splits.get(photo, split):
                # A photo in two splits must not be both learned from and scored.
                self.splits[photo] = "test" if self.splits.get(photo) == "test" else given
        for photo, words in other.rejected.items():
            self.rejected.setdefault(photo, []).extend(words)
        self.skipped += other.skipped
        self.description_lines += other.description_lines
        self.columns = self.columns or other.columns
        self.classes = self.classes or other.classes
        self.ground_truth_providers += other.ground_truth_providers
        self.negatives |= other.negatives


class PredictionsRefusedError(RegionlensError):
    """A file holds regionlens's own results."""


class NoPhotosFoundError(RegionlensError):
    """None of the photos that a file names is there."""


def make_row_limit_error(path: Path) -> RegionlensError:
    return RegionlensError(
        f"{path} has more than {MAX_ROWS:,} rows, which is the limit. Divide it into parts."
    )


def make_generated_file_error(path: Path) -> PredictionsRefusedError:
    return PredictionsRefusedError(
        f"{path} holds results written by regionlens, not keywords. Open the photos or your own table."
    )


def create_path_resolver(path: Path, names: Iterable[str], opening: LoadContext) -> PathResolver:
    """Raises if none of the photos that `path` names can be found."""
    named = list(filter(None, names))
    if len(named) > MAX_ROWS:
        raise make_row_limit_error(path)
    finder = PathResolver(path, named, opening)
    if not named:
        raise NoPhotosFoundError(f"There are no photos in {path}.")
    if finder.base_directory is None:
        raise NoPhotosFoundError(
            f"None of the photos in {path} can be found: the first is {named[0]!r:.200}, which is missing. "
            "Put the file beside them, or name their folder with --photos-in."
        )
    return finder


def resolve_manifest_rows(
    path: Path,
    rows: Sequence[ManifestRow],
    opening: LoadContext,
    how: str,
    finder: PathResolver | None = None,
) -> Manifest:
    """The rows of the file `path`, which `how` describes, with their photos found on the disk."""
    finder = finder or create_path_resolver(path, (row.image for row in rows), opening)
    manifest = Manifest(
        description_lines=[f"Read {get_relative_name(opening.root_directory, path)} as {how}", str(finder)]
    )
    for row in rows:
        if not row.image:
            manifest.skipped.append(SkippedFile(path, f"line {row.line} names no photo"))
            continue
        photo = finder.resolve_path(row.image)
        manifest.keywords.setdefault(photo, []).extend(row.keywords)
        if row.rejected:
            manifest.rejected.setdefault(photo, []).extend(row.rejected)
        if row.split and manifest.splits.setdefault(photo, row.split) != row.split:
            raise RegionlensError(
                f"{path}{f', line {row.line}' if row.line else ''}: {row.image} is in both "
                f"{manifest.splits[photo]} and {row.split}. Give each photo one split."
            )
    return manifest
