"""Lookup, download and verification of published weights."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from engine.utils.errors import Progress, WeightsError

if TYPE_CHECKING:
    from engine.networks.download import FileDownload

# The window asks before a larger download, and the library announces one as a warning.
LARGE_DOWNLOAD_MEGABYTES = 100
_log = logging.getLogger("regionlens")


@dataclass(frozen=True)
class WeightsFile:
    name: str
    size: int
    sha256: str

    def has_expected_size(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_size == self.size

    def is_intact(self, path: Path) -> bool:
        return (
            self.has_expected_size(path) and _get_cached_sha256(path, path.stat().st_mtime_ns) == self.sha256
        )


@dataclass(frozen=True)
class Weights:
    """One pinned revision of a model on huggingface.co. Spaces depend on these exact files."""

    title: str
    repository: str
    revision: str
    files: tuple[WeightsFile, ...]
    fallback_hint: str  # Ends an error message: what still works without these weights.

    @property
    def megabytes(self) -> int:
        return round(sum(file.size for file in self.files) / 10**6)

    def find_in_directory(self, directory: Path) -> dict[str, Path] | None:
        """Return the paths by file name, in `directory` or in a subdirectory named after the model.

        `directory` may also be the path of the first file.
        """
        directory = (
            directory.parent if directory.is_file() and directory.name == self.files[0].name else directory
        )
        if len(self.files) == 1 and self.files[0].has_expected_size(directory):
            return {self.files[0].name: directory}
        for candidate in (
            directory,
            directory / self.repository.partition("/")[2],
            directory / self.repository,
        ):
            if all(file.has_expected_size(candidate / file.name) for file in self.files):
                return {file.name: candidate / file.name for file in self.files}
        return None

    def find_local_files(self, directory: Path | None) -> dict[str, Path] | None:
        """Return the paths by file name, or None if a download is needed. Checks sizes, not checksums."""
        if directory and (local_paths := self.find_in_directory(directory)):
            return local_paths
        paths = {file.name: self._find_in_hub_cache(file) for file in self.files}
        complete_paths = {
            file.name: path
            for file in self.files
            if (path := paths[file.name]) and file.has_expected_size(path)
        }
        return complete_paths if len(complete_paths) == len(self.files) else None

    def fetch_files(self, directory: Path | None, progress: Progress) -> dict[str, Path]:
        """Return the verified paths by file name. Without `directory`, download missing or corrupt files."""
        self.remove_orphaned_files(directory)
        local_paths = self.find_local_files(directory)
        if local_paths and all(file.is_intact(local_paths[file.name]) for file in self.files):
            return local_paths
        if directory:
            raise self.make_missing_error(directory)
        return self._download_files(progress)

    def remove_orphaned_files(self, weights_directory: Path | None) -> None:
        """Delete unusable partial downloads of these files, unless `weights_directory` replaces the cache."""
        for file in () if weights_directory else self.files:
            self._make_download(file).remove_orphaned_files()

    def make_missing_error(self, directory: Path) -> WeightsError:
        if local_paths := self.find_in_directory(directory):
            path = next(
                local_paths[file.name] for file in self.files if not file.is_intact(local_paths[file.name])
            )
            return WeightsError(f"{path} is damaged. {self._remedy}")
        if directory.is_file() or all((directory / file.name).is_file() for file in self.files):
            path = directory if directory.is_file() else directory / self.files[0].name
            return WeightsError(f"{path} is damaged or belongs to another model. {self._remedy}")
        missing_name = next(file.name for file in self.files if not (directory / file.name).is_file())
        return WeightsError(f"There is no {missing_name} of {self.title} in {directory}. {self._remedy}")

    @property
    def _remedy(self) -> str:
        names = " and ".join(file.name for file in self.files)
        return (
            f"You can also name a folder that holds {self.repository}'s {names} (--weights), "
            f"{self.fallback_hint}."
        )

    def _find_in_hub_cache(self, file: WeightsFile) -> Path | None:
        import huggingface_hub

        path = huggingface_hub.try_to_load_from_cache(self.repository, file.name, None, self.revision)
        return Path(path) if isinstance(path, str) else None

    def _make_download(self, file: WeightsFile) -> FileDownload:
        from engine.networks.download import FileDownload

        return FileDownload(self.repository, self.revision, file.name, file.size, file.sha256)

    def _download_files(self, progress: Progress) -> dict[str, Path]:
        description = f"{self.title} weights ({format_size(self.megabytes)})"
        level = logging.WARNING if self.megabytes > LARGE_DOWNLOAD_MEGABYTES else logging.INFO
        _log.log(level, "Downloading the %s from huggingface.co.", description)
        paths: dict[str, Path] = {}
        completed_byte_count = 0

        def report_byte_count(byte_count: int) -> None:
            megabytes = min(round((completed_byte_count + byte_count) / 10**6), self.megabytes)
            progress(f"Downloading {self.title} (MB)", megabytes, self.megabytes)

        for file in self.files:
            try:
                paths[file.name] = self._make_download(file).download_file(report_byte_count)
            except WeightsError as error:
                message = f"The {description} could not be downloaded: {error} {self._remedy}"
                raise type(error)(message) from error
            completed_byte_count += file.size
        return paths


def format_size(megabytes: int) -> str:
    return f"{megabytes} MB" if megabytes < 1000 else f"{megabytes / 1000:.1f} GB"


@cache
def _get_cached_sha256(path: Path, mtime_ns: int) -> str:
    """Compute the SHA-256 of `path`. `mtime_ns` only invalidates the memoized result."""
    from engine.networks.download import compute_sha256

    return compute_sha256(path)
