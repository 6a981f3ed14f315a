"""A size-limited SQLite cache of values that can be recomputed.

Cache errors never fail a job: a corrupt database is recreated, and a full or read-only one drops new values.
Read-only bundled archives are searched first, so that the demo needs no download or computation.
"""

import io
import logging
import os
import sqlite3
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from engine.utils.resource_paths import DEMO_DIRECTORY

DEFAULT_MAX_BYTES = 4 * 10**9
_MAX_VALUE_BYTES = 700 * 10**6  # SQLite rejects 1 GB, with an error that would be treated as corruption.
_KEYS_PER_QUERY = 500
_ACCESS_TIME_RESOLUTION_SECONDS = 3600
# Entries used this recently are never evicted: another process may still need them.
_MIN_RETENTION_SECONDS = 24 * 3600
_EVICTION_TARGET_FRACTION = 0.7  # Of `max_bytes`. A low target makes eviction scans rare.
_PROCESS_START_TIME = time.time()
_eviction_thresholds: dict["Cache", float] = {}  # Size in bytes that triggers the next eviction scan.
_SCHEMA = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, used REAL, checksum INTEGER, value BLOB)"


@dataclass(frozen=True)
class Cache:
    """A thread-safe and process-safe map from keys to bytes, with least-recently-used eviction."""

    directory: Path
    max_bytes: int = DEFAULT_MAX_BYTES
    # Contains ZIP archives in which each member is a value, named by its key.
    bundled_directory: Path | None = DEMO_DIRECTORY

    @classmethod
    def open(cls, folder: Path | str | None = None) -> "Cache":
        """Open the cache in `folder`, else in REGIONLENS_CACHE_DIR, else in the user's cache directory."""
        directory = (
            folder or os.environ.get("REGIONLENS_CACHE_DIR") or platformdirs.user_cache_dir("regionlens")
        )
        return cls(Path(directory).expanduser().absolute())

    @property
    def database_path(self) -> Path:
        return self.directory / "regionlens-cache.sqlite"

    def get_values(self, keys: Sequence[str]) -> dict[str, bytes]:
        """Return the values of the `keys` that are cached and pass their checksum."""
        bundled_archives = _index_bundled_archives(self.bundled_directory)
        values = {key: bundled_archives[key].read(key) for key in keys if key in bundled_archives}
        keys = [key for key in keys if key not in values]
        if not keys:
            return values
        now = time.time()
        access_updates = []
        with self._handle_database_errors(), self._open_database() as database:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                batch = keys[start : start + _KEYS_PER_QUERY]
                query = f"SELECT * FROM entries WHERE key IN ({','.join('?' * len(batch))})"
                for key, access_time, checksum, value in database.execute(query, batch).fetchall():
                    if isinstance(value, bytes) and zlib.crc32(value) == checksum:
                        values[key] = value
                        if access_time < now - _ACCESS_TIME_RESOLUTION_SECONDS:
                            access_updates.append((now, key))
            database.executemany("UPDATE entries SET used = ? WHERE key = ?", access_updates)
        return values

    def find_cached_keys(self, keys: Sequence[str]) -> set[str]:
        """Return the `keys` that are cached, without reading their values."""
        cached_keys = _index_bundled_archives(self.bundled_directory).keys() & keys
        if not keys:
            return cached_keys
        with self._handle_database_errors(), self._open_database() as database:
            query = "SELECT 1 FROM entries WHERE key = ?"
            cached_keys.update([key for key in keys if database.execute(query, (key,)).fetchone()])
        return cached_keys

    def put_values(self, values: Mapping[str, bytes]) -> None:
        storable_values = {key: value for key, value in values.items() if len(value) <= _MAX_VALUE_BYTES}
        if not storable_values:
            return
        rows = [(key, time.time(), zlib.crc32(value), value) for key, value in storable_values.items()]
        with self._handle_database_errors(), self._open_database() as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
            database.commit()
            if self.get_size_bytes() > max(self.max_bytes, _eviction_thresholds.get(self, 0)):
                self._evict_entries(database)

    def _evict_entries(self, database: sqlite3.Connection) -> None:
        """Evict the least recently used entries.

        Entries in use stay even above `max_bytes`. Otherwise a large dataset would evict its own features.
        """
        in_use_since = min(
            _PROCESS_START_TIME - _ACCESS_TIME_RESOLUTION_SECONDS, time.time() - _MIN_RETENTION_SECONDS
        )
        database.execute(
            """DELETE FROM entries WHERE key IN (SELECT key FROM (
                SELECT key, used, SUM(LENGTH(value) + 2 * LENGTH(key) + 64) OVER (ORDER BY used DESC, key)
                AS kept FROM entries) WHERE kept > ? AND used < ?)""",
            (_EVICTION_TARGET_FRACTION * self.max_bytes, in_use_since),
        )
        database.commit()
        _eviction_thresholds[self] = (
            self.get_size_bytes() / _EVICTION_TARGET_FRACTION if self.get_size_bytes() > self.max_bytes else 0
        )

    def get_size_bytes(self) -> int:
        return self.database_path.stat().st_size if self.database_path.is_file() else 0

    def clear_entries(self) -> None:
        self.database_path.unlink(missing_ok=True)
        self.database_path.with_name(f"{self.database_path.name}-journal").unlink(missing_ok=True)

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.database_path, timeout=30)) as database, database:
            if database.execute("PRAGMA page_count").fetchone() == (0,):
                database.execute("PRAGMA auto_vacuum = FULL")
            # Checksums detect the corruption that a power failure could cause.
            database.execute("PRAGMA synchronous = OFF")
            database.execute(_SCHEMA)
            yield database

    @contextmanager
    def _handle_database_errors(self) -> Iterator[None]:
        """Log SQLite errors instead of raising them, and delete a corrupt database."""
        with suppress(OSError):
            self.directory.mkdir(parents=True, exist_ok=True)
        try:
            yield
        except sqlite3.OperationalError as error:
            _warn_once(
                f"Cannot use the cache in {self.directory} ({error}), so this work will be repeated "
                "next time. Free some space or choose another --cache-dir."
            )
        except sqlite3.DatabaseError:
            _warn_once(f"The cache in {self.directory} was damaged and is being rebuilt.")
            with suppress(OSError):
                self.clear_entries()


@cache
def _index_bundled_archives(directory: Path | None) -> dict[str, zipfile.ZipFile]:
    """Map each key in the ZIP archives of `directory` to its archive."""
    paths = sorted(directory.glob("*.zip")) if directory else []
    archives = [zipfile.ZipFile(io.BytesIO(path.read_bytes())) for path in paths]
    return {key: archive for archive in archives for key in archive.namelist()}


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("regionlens").warning(message)
