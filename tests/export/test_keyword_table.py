"""The exported keyword table reads back identically, and replaces no file unasked."""

from dataclasses import replace

import pytest

from engine import RegionlensError, load_dataset, write_keyword_table
from tests.synthetic_data import write_dataset


@pytest.fixture(name="dataset")
def create_dataset(tmp_path):
    return load_dataset(write_dataset(tmp_path / "photos", 3, test=1))


def set_keywords(dataset, word_lists):
    pairs = zip(dataset.photos, word_lists, strict=True)
    return replace(dataset, photos=tuple(replace(photo, keywords=tuple(words)) for photo, words in pairs))


def get_labels(dataset):
    return [(photo.path, photo.keywords, photo.rejected, photo.split) for photo in dataset.photos]


@pytest.mark.parametrize(
    "word_lists",
    [
        [["sky", "空"], [], ["=SUM(A1)"]],
        [["Smith, John"], ["a;b", 'the "x"'], ["[sic]"]],
        [["heron reed"], ["reed heron"], ["reed water"]],
        [["-"], ["NaN"], ["sky"]],
        [["1"], ["0"], ["1"]],
    ],
)
def test_keywords_read_back_identically(dataset, tmp_path, word_lists):
    expected = set_keywords(dataset, word_lists)
    write_keyword_table(expected, tmp_path / "elsewhere" / "table.csv")
    assert get_labels(load_dataset(tmp_path / "elsewhere" / "table.csv")) == get_labels(expected)


def test_rejected_words_are_rows_with_confidence_zero(dataset, tmp_path):
    first, *others = set_keywords(dataset, [["sky", "sea"], [], ["sky"]]).photos
    expected = replace(dataset, photos=(replace(first, rejected=("sand",)), *others))
    write_keyword_table(expected, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text("utf-8-sig").splitlines() == [
        "image,keywords,split,confidence",
        "photos/000.png,sky;sea,,",
        "photos/000.png,sand,,0",
        "photos/001.png,,,",
        "photos/002.png,sky,test,",
    ]
    assert get_labels(load_dataset(tmp_path / "table.csv")) == get_labels(expected)


def test_keyword_that_would_be_split_is_refused(dataset, tmp_path):
    with pytest.raises(RegionlensError, match=r"'a\|b'"):
        write_keyword_table(set_keywords(dataset, [["a|b"], [], []]), tmp_path / "table.csv")
    assert not (tmp_path / "table.csv").exists()
