"""Photos, datasets and the report of how they were loaded."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from engine.types.edits import PhotoEdits
from engine.types.read_options import OptionChoice, ReadOptions
from engine.utils.cache import Cache
from engine.utils.errors import RegionlensError
from engine.utils.validation import make_argument_error


class FileKeywords(NamedTuple):
    """The keywords that people have put in a photo and its sidecars, before review."""

    keywords: tuple[str, ...] = ()
    tree: tuple[tuple[str, ...], ...] = ()  # Their paths in the photo manager's keyword hierarchy.
    embedded_keywords: tuple[str, ...] = ()
    sidecar_keywords: tuple[str, ...] = ()
    unlisted_keywords: tuple[str, ...] = ()  # The `sidecar_keywords` missing from some sidecar's flat list.
    sidecar_paths: tuple[str, ...] = ()
    written_digests: tuple[str, ...] = ()  # The photo digests recorded in the sidecars that regionlens wrote.
    encoding: str | None = None  # Of IPTC text that is not UTF-8.
    read_at: float = 0
    revisions: tuple[
        dict[str, int], ...
    ] = ()  # Each sidecar's `SidecarProvenance.revisions`, if any is nonempty.


@dataclass(frozen=True, slots=True)
class Photo:
    path: Path
    name: str  # Relative to the dataset's root, with forward slashes; unique in its dataset.
    digest: str  # Of the image data. Editing a JPEG's or PNG's keywords does not change it.
    width: int  # In pixels, after applying the EXIF orientation; likewise `height`.
    height: int
    keywords: tuple[str, ...] = ()  # After review. Empty means unlabeled, never negative.
    split: str | None = None  # "train", "val", "test" or not given.
    accepted: tuple[str, ...] = ()  # The keywords that came from review.
    rejected: tuple[str, ...] = ()
    # True only if the user marked or finished it in review: a word that is not among `keywords` is absent.
    is_fully_keyworded: bool = field(default=False, kw_only=True)
    edits: PhotoEdits = field(default=PhotoEdits(), kw_only=True, repr=False)
    # The keywords that the photo has only because they were painted.
    keywords_from_masks: tuple[str, ...] = field(default=(), kw_only=True)
    # Those of them that were rejected before they were painted, and so stay out of the model's draft.
    rejected_before_masks: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    # True if stored edits are missing from `edits` because the photo was cropped or retouched after them.
    has_unaligned_edits: bool = field(default=False, kw_only=True, repr=False)
    # The keywords as read, if review or `leave_out` has changed this photo.
    keywords_before_review: tuple[str, ...] | None = field(default=None, compare=False, repr=False)
    # None if the keywords came from a manifest.
    file_keywords: FileKeywords | None = field(default=None, compare=False, repr=False)
    manifest_rejected: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def source_keywords(self) -> tuple[str, ...]:
        """The keywords before review."""
        return self.keywords if self.keywords_before_review is None else self.keywords_before_review

    @property
    def is_partly_keyworded(self) -> bool:
        """True if review gave all its keywords, so that a missing word may simply be unreviewed."""
        return (
            bool(self.keywords) and not self.is_fully_keyworded and set(self.keywords) <= set(self.accepted)
        )


@dataclass(frozen=True, slots=True)
class SkippedFile:
    path: Path
    reason: str


@dataclass(frozen=True)
class LoadReport:
    """How a dataset was loaded. `str(report)` is the description that `inspect` prints."""

    description_lines: tuple[str, ...] = ()  # One sentence each.
    options: ReadOptions = field(default_factory=ReadOptions)
    alternatives: tuple[OptionChoice, ...] = ()  # Where keywords could come from, if there are none.
    columns: tuple[str, ...] = ()  # The column names, if the source was a table.
    ground_truth_providers: tuple[Callable[..., Any], ...] = ()  # See `GroundTruthProvider`.
    classes: tuple[str, ...] = ()  # The class list that the format declares, in its order.
    negatives: frozenset[str] = frozenset()  # Absolute paths of the photos annotated as showing nothing.
    is_plain: bool = True  # Nothing was inferred: keywords from photo metadata, or the default columns.

    def __str__(self) -> str:
        return "\n".join(self.description_lines)


@dataclass(frozen=True)
class Dataset:
    source: Path  # The directory or manifest that was opened.
    root: Path  # The directory that photo names are relative to.
    photos: tuple[Photo, ...]
    skipped: tuple[SkippedFile, ...] = ()
    leave_out: frozenset[str] = frozenset()  # Normalized words excluded for this load only, not by review.
    # Words for zero-shot learning, with or without keyworded photos; each may be "word: description".
    words: tuple[str, ...] = field(default=(), kw_only=True)
    # By normalized word: the user's choice of whether it has separate instances.
    countable_words: Mapping[str, bool] = field(default_factory=dict, kw_only=True, hash=False, repr=False)
    # By normalized former word: its current name. Ground truth still uses the former.
    renamed_words: Mapping[str, str] = field(default_factory=dict, kw_only=True, hash=False, repr=False)
    # A space's words, whose spelling the photos' keywords follow.
    spellings: tuple[str, ...] = field(default=(), compare=False, repr=False)
    read_at: float = field(default_factory=time.time, compare=False, repr=False)  # When loading began.
    cache: Cache | None = field(default=None, compare=False, repr=False)
    origin: LoadReport = field(default_factory=LoadReport, compare=False, repr=False)  # How it was read.

    @property
    def training(self) -> list[Photo]:
        """The keyworded photos outside the test split."""
        return [photo for photo in self.photos if photo.keywords and photo.split != "test"]

    @property
    def test(self) -> list[Photo]:
        return [photo for photo in self.photos if photo.keywords and photo.split == "test"]


def normalize_pixel(photo: Photo, at: Sequence[float]) -> list[float]:
    """Convert the pixel `at` (x, y) of the upright photo to the normalized 0..1 coordinates of its center."""
    if not (hasattr(at, "__len__") and len(at) == 2 and all(isinstance(value, Real) for value in at)):
        raise make_argument_error("at", at, "a pixel (x, y)")
    x, y = at
    if not (0 <= x < photo.width and 0 <= y < photo.height):
        raise RegionlensError(
            f"The spot {x:g},{y:g} is outside {photo.name}, which is {photo.width}×{photo.height} pixels "
            f"upright. Give X from 0 to {photo.width - 1} and Y from 0 to {photo.height - 1}."
        )
    return [round((int(x) + 0.5) / photo.width, 9), round((int(y) + 0.5) / photo.height, 9)]


def get_relative_name(root: Path, path: Path | str) -> str:
    """Return `path` relative to `root` with forward slashes; absolute if it is on another drive."""
    prefix, name = str(root).rstrip(os.sep) + os.sep, str(path)
    if name.startswith(prefix):
        name = name[len(prefix) :]
    elif Path(name).anchor == root.anchor:
        name = os.path.relpath(name, root)
    return name.replace(os.sep, "/")
