"""A word that nobody reviewed on a photo is not a false positive there."""

import csv
from dataclasses import replace

import pytest

from engine import FigureStyle, Method, RegionlensError, Review, curves_figure, load_dataset, train
from engine.export.tables import write_approach_table, write_word_table
from engine.inference.migrations import FORMAT_VERSION, migrate_record
from engine.types.vocabulary import find_unverified_words
from engine.visualization.messages import find_unsupported_metrics
from tests.synthetic_data import make_photo, make_two_color_photo, write_dataset, write_manifest

METHODS = [Method("classic", rule, (4,)) for rule in ("paper", "learned")]
PHOTO_COUNT = 30


def get_true_words(photo):
    return make_two_color_photo(int(photo.path.stem))[1]


def accept_words(dataset, select_words):
    review = Review.open(dataset)
    with review.together():
        for photo in dataset.photos:
            for word in select_words(photo):
                review.accept(photo, word)
    return review.apply(dataset)


@pytest.fixture(name="unkeyworded_dataset")
def create_unkeyworded_dataset(tmp_path):
    directory = write_dataset(tmp_path / "photos", PHOTO_COUNT)
    (directory / "keywords.csv").unlink()
    return load_dataset(directory)


def test_find_unverified_words_matches_hand_computed_cases():
    vocabulary = ("cow", "fish", "sky")
    original, marked = (
        make_photo(0, ["cow"]),
        make_photo(1, ["fish"], accepted=("fish",), is_fully_keyworded=True),
    )
    partial = make_photo(2, ["sky"], accepted=("sky",), rejected=("Fish",))
    photos = [original, marked, partial]
    assert find_unverified_words([original], vocabulary, photos) == (1, 2)
    assert find_unverified_words([marked], vocabulary, photos) == ()
    assert find_unverified_words([marked, partial], vocabulary, photos) == (0,)


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_precision_is_withheld_until_photos_are_marked_fully_keyworded(unkeyworded_dataset, method, tmp_path):
    dataset = accept_words(unkeyworded_dataset, lambda photo: get_true_words(photo)[:1])
    space = train(dataset, method)
    sweep = space.validation["4-Seg"]
    assert set(find_unsupported_metrics(sweep)) == {"precision", "f1", "micro_precision", "micro_f1"}
    assert {(row.precision, row.f1) for row in sweep.compute_word_table(space.threshold)} == {(None, None)}
    origin = {"method": method, "split": "validation"}
    write_word_table(sweep, space.threshold, tmp_path / "words.csv", **origin)
    write_approach_table(space.validation, space.threshold, tmp_path / "approaches.csv", **origin)
    for name in ("words.csv", "approaches.csv"):
        rows = list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        assert {row["precision"] for row in rows} == {""} and all(row["recall"] for row in rows)
    with pytest.raises(RegionlensError, match="fully keyworded"):
        curves_figure(space.validation, space, "validation", space.threshold, FigureStyle(measures=("f1",)))

    dataset = accept_words(dataset, get_true_words)
    review = Review.open(dataset)
    review.mark_fully_keyworded(dataset.photos[:20])
    sweep = train(review.apply(dataset), method).validation["4-Seg"]
    assert (sweep.photo_count, sweep.unverified_indices, find_unsupported_metrics(sweep)) == (20, (), {})


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_word_added_in_review_is_excluded_from_averages(unkeyworded_dataset, method):
    rows = [
        (photo.name, ";".join(set(get_true_words(photo)) - {"red"})) for photo in unkeyworded_dataset.photos
    ]
    write_manifest(unkeyworded_dataset.root, [("image", "keywords"), *rows])
    dataset = load_dataset(unkeyworded_dataset.root)
    red_photos = [photo for photo in dataset.photos if "red" in get_true_words(photo)]
    space = train(accept_words(dataset, lambda photo: ["red"] * (photo in red_photos[::2])), method)
    sweep = space.validation["4-Seg"]
    rows = {row.word: row for row in sweep.compute_word_table(space.threshold)}
    red = rows.pop("red")
    assert red.precision is None and red.predicted_count > red.correct_count
    expected = sum(row.correct_count for row in rows.values()) / sum(
        row.predicted_count for row in rows.values()
    )
    assert sweep.get_metrics_at(space.threshold)["micro_precision"] == pytest.approx(expected)
    assert replace(sweep, unverified_indices=()).get_metrics_at(space.threshold)["micro_precision"] < expected


@pytest.mark.parametrize(
    ("note", "expected"),
    [("No photos are fully keyworded, so a right word counts as wrong.", [0, 1]), ("Another note.", [1])],
)
def test_migrate_record_adds_unverified_words(note, expected):
    rule, notes = {"words": {"newcomers": [1]}}, [{"text": note}]
    record = {"vocabulary": ["a", "b"], "notes": notes, "rule": rule, "validation": {"4-Seg": {}}}
    assert migrate_record(record, FORMAT_VERSION)["validation"]["4-Seg"]["unverified"] == expected


@pytest.mark.parametrize(("first_marked_index", "expected_count"), [(0, PHOTO_COUNT), (20, 20)])
def test_marked_photos_without_keywords_are_scored_as_negatives(
    unkeyworded_dataset, first_marked_index, expected_count
):
    keyworded = unkeyworded_dataset.photos[:20]
    dataset = accept_words(unkeyworded_dataset, lambda photo: get_true_words(photo) * (photo in keyworded))
    review = Review.open(dataset)
    review.mark_fully_keyworded(dataset.photos[first_marked_index:])
    sweep = train(review.apply(dataset), METHODS[1]).validation["4-Seg"]
    assert sweep.photo_count == expected_count
    assert sweep.predicted_counts[0].sum() > sweep.correct_counts[0].sum()
    assert sweep.is_precision_known == (first_marked_index == 0)
