"""Size, keyword coverage and attribution of the bundled demo photos."""

import csv
import re
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

DEMO_DIRECTORY = Path(__file__).parents[1] / "resources" / "demo"
PHOTO_PATHS = sorted((DEMO_DIRECTORY / "photos").iterdir())
ALLOWED_LICENSE = re.compile(
    r"Public domain|\[(CC0|CC BY|CC BY-SA) \d\.\d\]\(https://creativecommons\.org/\S+\)"
)


@pytest.fixture(name="manifest_rows", scope="module")
def read_manifest_rows():
    with (DEMO_DIRECTORY / "keywords.csv").open(encoding="utf-8", newline="") as manifest:
        return [row | {"keywords": row["keywords"].split(";")} for row in csv.DictReader(manifest)]


def count_split_keywords(manifest_rows, split):
    return Counter(word for row in manifest_rows if row["split"] == split for word in row["keywords"])


def test_demo_photo_count_and_total_size_are_bounded():
    assert 150 <= len(PHOTO_PATHS) <= 250
    assert sum(path.stat().st_size for path in PHOTO_PATHS) <= 7_000_000


def test_demo_photos_are_small_jpegs_without_metadata():
    for path in PHOTO_PATHS:
        assert re.fullmatch(r"[a-z0-9-]+\.jpg", path.name)
        with Image.open(path) as photo:
            photo.load()
            assert photo.format == "JPEG", path.name
            assert max(photo.size) <= 480, path.name
            assert [marker for marker, _ in photo.applist] == ["APP0"], path.name


def test_demo_has_no_duplicate_photos():
    assert len({path.read_bytes() for path in PHOTO_PATHS}) == len(PHOTO_PATHS)


def test_manifest_lists_each_photo_once(manifest_rows):
    assert sorted(DEMO_DIRECTORY / row["image"] for row in manifest_rows) == PHOTO_PATHS


def test_each_photo_has_one_to_five_distinct_keywords(manifest_rows):
    for row in manifest_rows:
        assert 1 <= len(set(row["keywords"])) == len(row["keywords"]) <= 5, row
        assert all(re.fullmatch("[a-z]+", word) for word in row["keywords"]), row


def test_every_word_occurs_in_both_splits(manifest_rows):
    train_counts, test_counts = (
        count_split_keywords(manifest_rows, "train"),
        count_split_keywords(manifest_rows, "test"),
    )
    assert train_counts.keys() == test_counts.keys()
    assert 15 <= len(train_counts) <= 30
    assert min(train_counts.values()) >= 5


def test_test_split_is_about_one_fifth_and_includes_first_photo(manifest_rows):
    split_counts = Counter(row["split"] for row in manifest_rows)
    assert split_counts.keys() == {"train", "test"}
    assert 0.20 <= split_counts["test"] / len(manifest_rows) <= 0.25
    assert manifest_rows[0]["split"] == "test"


def test_every_photo_is_credited_under_allowed_license():
    text = (DEMO_DIRECTORY / "CREDITS.md").read_text(encoding="utf-8")
    credit_rows = re.findall(r"^\| (\S+\.jpg) \| (.*?) \| (.*?) \| (.*?) \|", text, flags=re.MULTILINE)
    assert sorted(name for name, *_ in credit_rows) == [path.name for path in PHOTO_PATHS]
    for name, author, license_text, source in credit_rows:
        assert author.strip().lower() not in {"", "anonymous", "unknown"}, name
        assert ALLOWED_LICENSE.fullmatch(license_text), name
        assert source.strip(), name
