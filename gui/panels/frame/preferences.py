"""Settings that persist between runs, in window.ini."""

import json
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QSettings

from engine.models.method import Method
from engine.types.read_options import ReadOptions
from engine.utils.errors import RegionlensError
from gui.controllers.datasets import RecentDataset

_VERSION = 1
_MAX_RECENT_DATASETS = 8

Value = TypeVar("Value")


class Preferences:
    """JSON values in an INI file. None is essential, so one of the wrong type or version is ignored."""

    def __init__(self, path: Path) -> None:
        self._settings = QSettings(str(path), QSettings.Format.IniFormat)
        self._settings.beginGroup(f"version{_VERSION}")

    def get_value(self, name: str, default: Value) -> Value:
        try:
            value = json.loads(str(self._settings.value(name)))
        except ValueError:
            return default
        return value if type(value) is type(default) else default

    def set_value(self, name: str, value: Any) -> None:
        self._settings.setValue(name, json.dumps(value))
        self._settings.sync()

    @property
    def recent(self) -> dict[str, RecentDataset]:
        """The recently opened datasets by source, newest first."""
        recent = {}
        for entry in self.get_value("opened", list[Any]()):
            with suppress(TypeError, ValueError, RegionlensError):
                source, space, descriptor, rule, levels = entry
                method = Method(descriptor, rule, tuple(levels))
                recent[str(source)] = RecentDataset(method, Path(space) if space else None)
        return recent

    def get_recent_dataset(self, source: str) -> RecentDataset:
        """Return the entry of `source`, with the read options that 0.1 and 0.2 kept in this file."""
        entry = self.recent.get(source, RecentDataset())
        with suppress(KeyError, AttributeError, RegionlensError):
            keywords = self.get_value("readings", dict[str, Any]())[source]
            return entry._replace(read_options=ReadOptions.from_keywords(keywords))
        return entry

    def record_opened(self, source: str, opened: RecentDataset) -> None:
        other_pairs = [pair for pair in self.recent.items() if pair[0] != source]
        pairs = [(source, opened), *other_pairs][:_MAX_RECENT_DATASETS]
        self.set_value(
            "opened",
            [(name, str(space or ""), *astuple(method)) for name, (method, space, _) in pairs if method],
        )
