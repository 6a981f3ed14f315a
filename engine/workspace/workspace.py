"""`Workspace`: the settings and spaces that are kept with a dataset."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from engine.datasets.load import load_dataset, make_absolute_path
from engine.inference.space import Space
from engine.inference.space_file import SPACE_SUFFIX, load_space, save_space
from engine.models.method import Method
from engine.types.dataset import Dataset, get_relative_name
from engine.types.read_options import ReadOptions
from engine.utils.atomic_io import write_atomically
from engine.utils.errors import RegionlensError
from engine.workspace.settings import DatasetSettings, get_method_key, serialize_settings
from engine.workspace.storage import SETTINGS_FILE_NAME, WorkspaceStorage

# Only in the user's directory, so their content is trusted.
_SEEN_PHOTOS_FILE_NAME = "seen-photos.json"
_APPROVED_PATHS_FILE_NAME = "approved-paths.json"


class Workspace:
    """A dataset as it was left in the window. Creating one writes nothing.

    Args:
        source: A directory, a manifest or "demo".

    Attributes:
        settings: The method, thresholds, read options, current photo and colors.
        has_settings: False if `settings` are the defaults, because no usable file exists.
        warnings: One message for each file or setting that was ignored.
    """

    def __init__(self, source: Path | str) -> None:
        self.source = make_absolute_path(source, "source")
        self._storage = WorkspaceStorage(self.source)
        self.settings, self.has_settings = DatasetSettings(), False
        self._has_new_space = False  # The settings may have to follow it into the shared directory.
        self.warnings: list[str] = []
        for path in self._storage.list_files(SETTINGS_FILE_NAME):
            try:
                settings = self._storage.read_settings(path)
            except (RegionlensError, OSError) as error:
                self.warnings.append(f"{path} is not used: {error}")
                continue
            self.settings = replace(settings, read_options=self._restore_paths(settings.read_options))
            self.has_settings = True
            break

    def load_dataset(self, **options: Any) -> Dataset:
        """Call `load_dataset` with the saved read options, which `options` override."""
        return load_dataset(self.source, **self.settings.read_options.to_keywords() | options)

    def load_space(self) -> Space:
        """Load the space in use, with the thresholds and colors that the window shows."""
        if not (space := self.find_space(self.settings.method)):
            raise RegionlensError(
                f"{self.source} has no space yet. Open it in the window, or make one with `regionlens train`."
            )
        space, threshold = self.settings.apply_colors(space), self.settings.get_threshold(space.method)
        space = self.settings.apply_word_thresholds(space)
        return space if threshold is None else space.with_threshold(threshold)

    def find_space(self, method: Method | None) -> Space | None:
        """Load the stored space of `method`, or the newest if `method` is None. Raise if it is unusable."""
        for path in self._storage.list_files(f"{get_method_key(method) if method else '*'}{SPACE_SUFFIX}"):
            try:
                self._storage.check_regular_file(path)
            except RegionlensError as error:
                raise RegionlensError(f"{path} is not used: {error}") from error
            return _remove_colors(load_space(path))
        return None

    def store_space(self, space: Space) -> None:
        """Replace the stored space of its method. Its colors are not stored."""
        write = partial(save_space, _remove_colors(space), overwrite=True)
        self._storage.write_file(f"{get_method_key(space.method)}{SPACE_SUFFIX}", write, is_shared=True)
        self._has_new_space = True

    def store_settings(self, settings: DatasetSettings) -> None:
        """Write `settings`: beside the photos only if there is a space or a read option to share."""
        is_shared = bool(settings.read_options.to_keywords()) or self._storage.shared_directory.is_dir()
        if settings == self.settings and self.has_settings and not self._has_new_space:
            return
        options = self._make_paths_relative(settings.read_options)
        if external_paths := list(self._find_external_paths(options).values()):
            self._write_user_list(_APPROVED_PATHS_FILE_NAME, external_paths)
        write = partial(_write_bytes, serialize_settings(replace(settings, read_options=options)))
        self._storage.write_file(SETTINGS_FILE_NAME, write, is_shared=is_shared)
        self.settings, self.has_settings, self._has_new_space = settings, True, False

    def find_new_photos(self, dataset: Dataset) -> frozenset[int]:
        """Return the indices of photos that match none given to `store_seen_photos`, by name or digest."""
        seen_keys = set(self._read_user_list(_SEEN_PHOTOS_FILE_NAME))
        return frozenset(
            index
            for index, photo in enumerate(dataset.photos if seen_keys else ())
            if photo.name not in seen_keys and photo.digest not in seen_keys
        )

    def store_seen_photos(self, dataset: Dataset) -> None:
        keys = [key for photo in dataset.photos for key in (photo.name, photo.digest)]
        self._write_user_list(_SEEN_PHOTOS_FILE_NAME, keys)

    def _make_paths_relative(self, options: ReadOptions) -> ReadOptions:
        root = self._storage.root
        if options.photos_in:
            photo_directory = Path(options.photos_in).expanduser()
            # As when loading, a relative path starts at the root, or else at the working directory.
            photo_directory = root / photo_directory if (root / photo_directory).is_dir() else photo_directory
            options = replace(options, photos_in=self._get_relative_path(photo_directory.absolute()))
        if options.keywords_from and Path(options.keywords_from).is_absolute():
            options = replace(options, keywords_from=self._get_relative_path(Path(options.keywords_from)))
        return options

    def _get_relative_path(self, path: Path) -> str:
        return get_relative_name(self._storage.root, os.path.normpath(path))

    def _restore_paths(self, options: ReadOptions) -> ReadOptions:
        """Drop the paths outside the dataset that this user did not choose, and make `photos_in` absolute."""
        approved_paths = self._read_user_list(_APPROVED_PATHS_FILE_NAME)
        for name, path in self._find_external_paths(options).items():
            if path not in approved_paths:
                options = ReadOptions(**options.to_keywords() | {name: None})
                self.warnings.append(
                    f"The saved read option {name} is not used, because {path!r} is outside the dataset. "
                    "To use it, choose it again."
                )
        if options.photos_in:
            options = replace(options, photos_in=os.path.normpath(self._storage.root / options.photos_in))
        return options

    def _find_external_paths(self, options: ReadOptions) -> dict[str, str]:
        paths = {"photos_in": options.photos_in, "keywords_from": options.keywords_from}
        return {name: path for name, path in paths.items() if path and not self._is_inside_root(path)}

    def _is_inside_root(self, path: str) -> bool:
        root = self._storage.root
        with suppress(OSError, ValueError):
            # Checked lexically first, because resolving a network path would contact its host.
            is_nested = not Path(path).anchor and ".." not in Path(path).parts
            return is_nested and Path(os.path.realpath(root / path)).is_relative_to(os.path.realpath(root))
        return False

    def _read_user_list(self, name: str) -> list[str]:
        with suppress(OSError, ValueError, TypeError):
            return list(map(str, json.loads((self._storage.user_directory / name).read_bytes())))
        return []

    def _write_user_list(self, name: str, values: list[str]) -> None:
        if values != self._read_user_list(name):
            _write_bytes(json.dumps(values).encode(), self._storage.user_directory / name)


def _remove_colors(space: Space) -> Space:
    """Copy `space` without colors. A workspace keeps them in its settings, where they are validated."""
    return replace(space, saved_colors=(), assigned_colors=())


def _write_bytes(content: bytes, path: Path) -> None:
    with write_atomically(path) as stream:
        stream.write(content)
