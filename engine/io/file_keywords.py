"""Merging a photo's embedded keywords with those of its sidecars."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engine.io.digest import compute_digest
from engine.io.directories import DirectoryListing, DirectoryListings, split_extension
from engine.io.embedded_keywords import add_legacy_keywords, detect_iptc_encoding, read_embedded_tags
from engine.io.images import open_photo
from engine.io.metadata_cache import (
    PhotoHeader,
    SidecarSummary,
    has_changed_since,
    read_photo_headers,
    read_sidecar_summaries,
    summarize_sidecar,
)
from engine.io.sidecar_provenance import SidecarProvenance, hash_keyword, hash_keywords
from engine.io.tags import Tags
from engine.types.dataset import FileKeywords, Photo, SkippedFile
from engine.types.vocabulary import normalize_word
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError, Progress


class SidecarTags(NamedTuple):
    path: str
    tags: Tags  # Only the user's tags, without predictions.
    provenance: SidecarProvenance


def read_file_keywords(
    photos: dict[str, PhotoHeader],
    listings: DirectoryListings,
    cache: Cache,
    progress: Progress,
    skipped: list[SkippedFile],
    encoding: str | None = None,
) -> dict[str, FileKeywords]:
    """Read the keywords of each photo and its sidecars. Append unusable sidecars to `skipped`.

    Raises:
        AmbiguousError: The code page of IPTC keywords is uncertain, and `encoding` does not name it.
    """
    read_at, sidecar_entries, dng_paths = time.time(), {}, {}
    for path in photos:
        directory, _, file_name = path.rpartition(os.sep)
        if names := listings[directory].find_sidecars(file_name):
            sidecar_entries[path] = [(name, f"{directory}{os.sep}{name}") for name in names]
        for dng_name in _find_paired_dng(file_name, listings[directory]):
            dng_paths[path] = f"{directory}{os.sep}{dng_name}"
    summaries = read_sidecar_summaries(
        dict.fromkeys(path for pairs in sidecar_entries.values() for _, path in pairs), cache, progress
    )
    dng_headers = read_photo_headers(dng_paths.values(), cache, progress, False, None) if dng_paths else {}
    headers = photos | {path: header for path, header in dng_headers.items() if not isinstance(header, str)}
    legacy_keywords = {
        path: header.legacy_keywords for path, header in headers.items() if header.legacy_keywords
    }
    encoding = detect_iptc_encoding(legacy_keywords, encoding)
    defaults = FileKeywords(encoding=encoding, read_at=read_at)
    file_keywords = {}
    for path, photo in photos.items():
        embedded_tags = _get_header_tags(photo, encoding)
        if dng_paths.get(path) in headers:
            embedded_tags += _get_header_tags(headers[dng_paths[path]], encoding)
        sidecars = (
            list(_select_sidecars(path, sidecar_entries[path], summaries, listings, skipped))
            if path in sidecar_entries
            else []
        )
        file_keywords[path] = merge_file_keywords(embedded_tags, photo.digest, sidecars, defaults)
    return file_keywords


def merge_file_keywords(
    embedded_tags: Tags, digest: str, sidecars: Sequence[SidecarTags], defaults: FileKeywords
) -> FileKeywords:
    """Merge the keywords of all files, except our copies of keywords that the user has since removed."""
    embedded_keywords = tuple(embedded_tags.get_leaf_keywords())
    if not sidecars:
        return (
            defaults._replace(
                keywords=embedded_keywords, tree=embedded_tags.tree, embedded_keywords=embedded_keywords
            )
            if embedded_keywords
            else defaults
        )
    paths = tuple([sidecar.path for sidecar in sidecars])
    defaults = defaults._replace(
        sidecar_paths=paths, written_digests=tuple([sidecar.provenance.digest for sidecar in sidecars])
    )
    if any(sidecar.provenance.revisions for sidecar in sidecars):
        defaults = defaults._replace(
            revisions=tuple([sidecar.provenance.revisions or {} for sidecar in sidecars])
        )
    if not (embedded_keywords or any(sidecar.tags for sidecar in sidecars)):
        return defaults
    removed_hashes: set[str] = set()
    for _, tags, provenance in sidecars:
        if provenance.digest == digest:  # Otherwise the provenance may describe a different photo.
            removed_hashes |= (provenance.copied | provenance.shared) - hash_keywords(tags.flat)
            removed_hashes |= provenance.withheld and provenance.withheld - hash_keywords(
                tags.get_leaf_keywords()
            )
    merged_tags = _remove_hashed_keywords(embedded_tags, removed_hashes)
    sidecar_keywords: dict[str, None] = {}
    for _, tags, provenance in sidecars:
        sidecar_keywords |= dict.fromkeys(tags.get_leaf_keywords())
        stale_hashes = (provenance.copied | provenance.shared | provenance.promoted) - hash_keywords(
            tags.flat
        )
        # Otherwise an editor stripped all keywords from the photo, and ours is the last copy.
        if embedded_keywords or provenance.digest == digest:
            stale_hashes |= provenance.copied - hash_keywords(embedded_keywords)
        merged_tags += _remove_hashed_keywords(tags, stale_hashes | removed_hashes & provenance.copied)
    listed_keys = set.intersection(*({*map(normalize_word, sidecar.tags.flat)} for sidecar in sidecars))
    return defaults._replace(
        keywords=tuple(merged_tags.get_leaf_keywords()),
        tree=merged_tags.tree,
        embedded_keywords=embedded_keywords,
        sidecar_keywords=tuple(sidecar_keywords),
        unlisted_keywords=tuple(
            [word for word in sidecar_keywords if normalize_word(word) not in listed_keys]
        ),
    )


def _find_paired_dng(photo_name: str, listing: DirectoryListing) -> list[str]:
    """Find a JPEG's paired DNG, the only raw format in which Lightroom embeds keywords."""
    raw_names = listing.find_paired_raw_files(photo_name)
    return [name for name in raw_names if split_extension(name)[1] == ".dng"][:1]


def read_paired_raw_tags(path: Path, listing: DirectoryListing, encoding: str | None) -> Tags:
    for dng_name in _find_paired_dng(path.name, listing):
        with suppress(PhotoError), open_photo(path.with_name(dng_name)) as opened:
            return add_legacy_keywords(*read_embedded_tags(*opened), encoding)
    return Tags()


def refresh_file_keywords(photo: Photo, listings: DirectoryListings) -> FileKeywords | None:
    """Reload the keywords if a file changed after loading. If that fails, return `photo.file_keywords`."""
    path, file_keywords = str(photo.path), photo.file_keywords
    if file_keywords is not None:
        expected = (path, *file_keywords.sidecar_paths)
        files = {*expected, *get_sidecar_candidates(path)}
        if not any(has_changed_since(file, file_keywords.read_at, file in expected) for file in files):
            return file_keywords
    with suppress(PhotoError):
        return _reload_file_keywords(photo, listings)
    return file_keywords


def get_sidecar_candidates(path: str) -> tuple[str, str]:
    return f"{path}.xmp", f"{path.rpartition('.')[0]}.xmp"


def _reload_file_keywords(photo: Photo, listings: DirectoryListings) -> FileKeywords:
    path, encoding = photo.path, photo.file_keywords.encoding if photo.file_keywords else None
    defaults = FileKeywords(encoding=encoding, read_at=time.time())
    listing = listings.get_listing(path.parent)
    with open_photo(path) as (image, stream):
        if image.format == "PNG":
            compute_digest(image, stream)  # Also loads metadata that follows the pixels.
        embedded_tags = add_legacy_keywords(*read_embedded_tags(image, stream), encoding)
    sidecar_entries = [(name, str(path.with_name(name))) for name in listing.find_sidecars(path.name)]
    summaries: dict[str, SidecarSummary | str] = {file: "" for _, file in sidecar_entries}
    for file in summaries:
        with suppress(PhotoError, OSError):
            summaries[file] = SidecarSummary(*summarize_sidecar(file))
    sidecars = list(_select_sidecars(str(path), sidecar_entries, summaries, listings, []))
    return merge_file_keywords(
        embedded_tags + read_paired_raw_tags(path, listing, encoding), photo.digest, sidecars, defaults
    )


def _get_header_tags(header: PhotoHeader, encoding: str | None) -> Tags:
    return add_legacy_keywords(
        Tags(tuple(header.flat), tuple(map(tuple, header.tree))), header.legacy_keywords, encoding
    )


def _remove_hashed_keywords(tags: Tags, keyword_hashes: set[str] | frozenset[str]) -> Tags:
    return tags.remove_keywords(lambda word: hash_keyword(word) in keyword_hashes) if keyword_hashes else tags


def _select_sidecars(
    photo_path: str,
    sidecar_entries: list[tuple[str, str]],
    summaries: dict[str, SidecarSummary | str],
    listings: DirectoryListings,
    skipped: list[SkippedFile],
) -> Iterator[SidecarTags]:
    """Yield the (name, path) entries that belong to the photo, and append unusable ones to `skipped`."""
    directory, _, photo_name = photo_path.rpartition(os.sep)
    for name, path in sidecar_entries:
        summary = summaries[path]
        if isinstance(summary, str):
            skipped.append(SkippedFile(Path(path), f"this sidecar's keywords were not read: {summary}"))
        elif summary.extension is None:
            continue
        elif listings[directory].is_sidecar_of(name, photo_name, summary.extension):
            tags = Tags(tuple(summary.flat), tuple(map(tuple, summary.tree)))
            yield SidecarTags(path, tags, SidecarProvenance.from_json(summary.provenance_json))
        elif (
            (summary.flat or summary.tree)
            and not summary.extension
            and name[:-4] not in listings[directory].names
        ):
            reason = (
                "this sidecar's keywords were not read: several photos share its name. Add the photo's "
                f"extension to it, as in {split_extension(photo_name)[0]}.jpg.xmp"
            )
            skipped.append(SkippedFile(Path(path), reason))
