"""The two directories that hold a workspace's files: one beside the photos, and one in the user's data."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from engine.io.directories import is_writable
from engine.utils import resource_paths
from engine.utils.errors import RegionlensError
from engine.workspace.settings import DatasetSettings, NewerSettingsError, parse_settings

SETTINGS_FILE_NAME = "settings.json"
_SHARED_DIRECTORY_NAME = ".regionlens"  # Hidden, so that it is never scanned for photos or manifests.
_MAX_SETTINGS_BYTES = 2**22


class WorkspaceStorage:
    """Locates the files of the dataset at `source`. No symbolic link below its root is ever followed."""

    def __init__(self, source: Path) -> None:
        is_directory = os.path.isdir(source)  # noqa: PTH112 (Path.is_dir raises for an inaccessible directory)
        self.root = source if is_directory else source.parent
        real_root = Path(os.path.realpath(self.root))
        subdirectory = "" if is_directory else f"manifest-{source.name}"
        self.shared_directory = real_root / _SHARED_DIRECTORY_NAME / subdirectory
        self._is_demo = real_root.is_relative_to(resource_paths.DEMO_DIRECTORY.resolve())
        key = hashlib.sha256(os.fsencode(self.shared_directory)).hexdigest()[:24]
        self.user_directory = platformdirs.user_data_path("regionlens") / "datasets" / key

    def list_files(self, pattern: str) -> list[Path]:
        """List the files that match the glob `pattern`, the most recently written first."""
        modification_times = {}
        for directory in (self.shared_directory, self.user_directory):
            with suppress(OSError):
                for path in directory.glob(pattern):
                    modification_times[path] = path.lstat().st_mtime_ns
        paths = sorted(modification_times, key=modification_times.__getitem__, reverse=True)
        if len(paths) > 1 and not self._is_shared_directory_writable():
            paths.sort(key=lambda path: path.parent != self.user_directory)
        return paths

    def check_regular_file(self, path: Path) -> None:
        if self._is_redirected(path) or not path.is_file():
            raise RegionlensError("it is a symbolic link, or not a regular file.")

    def read_settings(self, path: Path) -> DatasetSettings:
        self.check_regular_file(path)
        if path.stat().st_size > _MAX_SETTINGS_BYTES:
            raise RegionlensError(f"it is larger than {_MAX_SETTINGS_BYTES:,} bytes.")
        return parse_settings(path.read_bytes())

    def write_file(self, name: str, write: Callable[[Path], object], *, is_shared: bool) -> None:
        """Call `write` on a path in the shared directory if `is_shared`, falling back to the user's."""
        shared_path = self.shared_directory / name
        if is_shared and self._is_shared_directory_writable() and not self._is_redirected(shared_path):
            with suppress(RegionlensError):  # Such as a full disk.
                write(shared_path)
                return
        write(self.user_directory / name)

    def _is_redirected(self, path: Path) -> bool:
        return path.parent != self.user_directory and Path(os.path.realpath(path)) != path

    def _is_shared_directory_writable(self) -> bool:
        try:
            self.read_settings(self.shared_directory / SETTINGS_FILE_NAME)
        except NewerSettingsError:
            return False
        except (RegionlensError, OSError):
            pass  # Missing or damaged settings are replaced.
        directories = (self.shared_directory, self.shared_directory.parent, self.root)
        with suppress(OSError, StopIteration):
            is_root_writable = not self._is_demo and is_writable(self.root)
            return is_root_writable and is_writable(next(filter(os.path.exists, directories)))
        return False
