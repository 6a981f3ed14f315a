import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.utils.cache import Cache


def test_cache_evicts_least_recently_used_entries(tmp_path, monkeypatch):
    cache = Cache(tmp_path, max_bytes=300_000)
    for index in range(20):
        monkeypatch.setattr(time, "time", lambda day=index: day * 100_000.0)
        cache.put_values({str(index): os.urandom(40_000)})
        assert cache.get_size_bytes() <= cache.max_bytes
    assert list(cache.get_values(["0", "19"])) == ["19"]
    cache.clear_entries()
    assert cache.get_size_bytes() == 0


def test_cache_keeps_entries_in_use_above_max_bytes(tmp_path, monkeypatch):
    cache = Cache(tmp_path, max_bytes=300_000)
    with monkeypatch.context() as clock_patch:
        clock_patch.setattr(time, "time", lambda: 0.0)
        cache.put_values({"read again": os.urandom(40_000), "forgotten": os.urandom(40_000)})
    cache.get_values(["read again"])
    keys = [str(index) for index in range(20)]
    for key in keys:
        cache.put_values({key: os.urandom(40_000)})
    assert cache.find_cached_keys([*keys, "read again", "forgotten"]) == {*keys, "read again"}


@pytest.mark.parametrize(
    "corrupt_data",
    [lambda data: b"junk" * 999, lambda data: data[:5000], lambda data: data.replace(b"ue", b"XX")],
)
def test_corrupt_cache_returns_no_value_and_recovers(tmp_path, corrupt_data):
    cache = Cache(tmp_path)
    cache.put_values({"key": b"true" * 9000})
    cache.database_path.write_bytes(corrupt_data(cache.database_path.read_bytes()))
    assert cache.get_values(["key"]) == {}
    cache.put_values({"key": b"again"})
    assert cache.get_values(["key"]) == {"key": b"again"}


def test_read_only_cache_returns_existing_values(tmp_path, monkeypatch, caplog):
    cache, connect = Cache(tmp_path), sqlite3.connect
    cache.put_values({"old": b"1"})
    monkeypatch.setattr(sqlite3, "connect", lambda file, **_: connect(f"{file.as_uri()}?mode=ro", uri=True))
    cache.put_values({"new": b"2"})
    assert cache.get_values(["old", "new"]) == {"old": b"1"}
    assert "choose another --cache-dir" in caplog.text


def test_cache_on_full_disk_keeps_existing_values(tmp_path, monkeypatch, caplog):
    cache, connect = Cache(tmp_path), sqlite3.connect
    cache.put_values({"old": b"1"})

    def connect_with_page_limit(*args, **options):
        database = connect(*args, **options)
        database.execute("PRAGMA max_page_count = 8")
        return database

    monkeypatch.setattr(sqlite3, "connect", connect_with_page_limit)
    cache.put_values({"new": bytes(10**6)})
    assert cache.get_values(["old", "new"]) == {"old": b"1"}
    assert "disk is full" in caplog.text


def test_cache_accepts_concurrent_writes(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: Cache(tmp_path).put_values({str(index): bytes([index])}), range(40)))
    assert Cache(tmp_path).get_values([str(index) for index in range(40)]) == {
        str(index): bytes([index]) for index in range(40)
    }


def test_put_values_skips_oversized_value(tmp_path, monkeypatch):
    monkeypatch.setattr("engine.utils.cache._MAX_VALUE_BYTES", 3)
    Cache(tmp_path).put_values({"small": b"abc", "large": b"abcd"})
    assert Cache(tmp_path).get_values(["small", "large"]) == {"small": b"abc"}
