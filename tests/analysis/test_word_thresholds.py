"""Every output of a space obeys its per-word thresholds."""

import csv
import shutil

import numpy as np
import pytest

from engine import (
    Method,
    RegionlensError,
    Review,
    Study,
    compare,
    load_dataset,
    load_space,
    save_space,
    train,
)
from engine.analysis.suggestions import count_pending_suggestions
from engine.export.tables import write_word_table
from engine.metrics.segmentation import Confusion
from engine.utils.resource_paths import DEMO_DIRECTORY
from engine.workspace.settings import DatasetSettings, parse_settings, serialize_settings
from tests.synthetic_data import write_dataset

LOW, HIGH = 0.05, 0.99


@pytest.fixture(name="space", scope="module", params=["dinov2", "classic"])
def make_trained_space(request):
    return train("demo", Method(request.param))


@pytest.fixture(name="word")
def choose_word(space):
    return space.vocabulary[space.example_counts.argmax()]


@pytest.mark.parametrize(("own", "shared"), [(LOW, HIGH), (HIGH, LOW)])
def test_words_labels_and_maps_use_each_words_threshold(space, word, own, shared):
    study = Study("demo", space)
    tuned_study, word_index = (
        study.with_space(space.with_word_thresholds({word: own})),
        space.vocabulary.index(word),
    )
    changed_count = 0
    for photo in study.dataset.test[:12]:
        prediction, actual = study.place(photo), tuned_study.place(photo).annotate(shared)
        at_own, at_shared = prediction.annotate(own), prediction.annotate(shared)
        assert set(actual.words) == {item for item in at_own.words if item.word == word} | {
            item for item in at_shared.words if item.word != word
        }
        assert actual.labels == tuple(
            first if word in (first.word, second.word) else second
            for first, second in zip(at_own.labels, at_shared.labels, strict=True)
        )
        is_word = (at_own.fused() == word_index) | (at_shared.fused() == word_index)
        assert np.array_equal(actual.fused(), np.where(is_word, at_own.fused(), at_shared.fused()))
        assert (
            tuned_study.place(photo).annotate(shared, top=3).words == prediction.annotate(shared, top=3).words
        )
        changed_count += not np.array_equal(actual.fused(), at_shared.fused())
    assert changed_count


def test_cached_results_follow_the_thresholds(space, word, tmp_path):
    study = Study("demo", space)
    tuned_study, word_index = (
        study.with_space(space.with_word_thresholds({word: LOW})),
        space.vocabulary.index(word),
    )
    tuned_predictions, predictions = tuned_study.predict_dataset(), study.predict_dataset()
    expected_photos = predictions.rank_photos(word, LOW)
    assert tuned_predictions.rank_photos(word, HIGH) == expected_photos != predictions.rank_photos(word, HIGH)
    assert count_pending_suggestions(tuned_predictions, HIGH).get(word) == count_pending_suggestions(
        predictions, LOW
    ).get(word)
    for split in ("validation", "test"):
        curves, tuned_curves = (each_study.curves(split)["Multi-Seg"] for each_study in (study, tuned_study))
        expected_rows = curves.compute_word_table(HIGH)
        expected_rows[word_index] = curves.compute_word_table(LOW)[word_index]
        assert tuned_curves.compute_word_table(HIGH) == expected_rows != curves.compute_word_table(HIGH)
    first_recall, second_recall = compare(tuned_study, study, maps=False).get_metrics_at((HIGH, HIGH))[
        "recall"
    ]
    assert first_recall > second_recall
    write_word_table(tuned_curves, HIGH, tmp_path / "words.csv", method=space.method, split="test")
    with (tmp_path / "words.csv").open(encoding="utf-8-sig") as stream:
        rows = {row["word"]: row for row in csv.DictReader(stream)}
    assert float(rows[word]["ap"]) == pytest.approx(curves.average_precisions[word], abs=1e-6)
    assert float(rows.pop(word)["threshold"]) == LOW
    assert {float(row["threshold"]) for row in rows.values()} == {HIGH}


def test_mean_iou_is_that_of_the_tuned_maps(tmp_path):
    dataset = load_dataset(write_dataset(tmp_path / "photos", 30, test=5, masks=True))
    space = train(dataset, Method("classic")).with_threshold(HIGH)
    untuned_iou = Study(dataset, space).region_sweep("test").mean_iou_at(HIGH)
    study = Study(dataset, space.with_word_thresholds(dict.fromkeys(space.vocabulary, LOW)))
    confusion = Confusion(study.truth.classes, space.vocabulary)
    for annotation in study.annotations(dataset.test):
        mask = study.truth.load_mask(annotation.photo)
        confusion.add_photo(mask, annotation.fused(mask.shape[::-1]))
    assert study.region_sweep("test").mean_iou_at(HIGH) == pytest.approx(
        confusion.compute_metrics()["mean_iou"]
    )
    assert confusion.compute_metrics()["mean_iou"] > untuned_iou


def test_thresholds_are_rounded_saved_and_removed(space, word, tmp_path):
    save_space(space.with_word_thresholds({word.upper(): 0.701}), tmp_path / "tuned.space")
    loaded = load_space(tmp_path / "tuned.space")
    assert dict(loaded.word_thresholds) == dict(loaded.validation["4-Seg"].word_thresholds) == {word: 0.7}
    assert not loaded.with_word_thresholds({word: None}).word_thresholds
    assert not loaded.with_word_thresholds(None).validation["Multi-Seg"].word_thresholds
    settings = DatasetSettings().with_word_thresholds(space.method, loaded.word_thresholds)
    content = serialize_settings(settings)
    assert parse_settings(content).apply_word_thresholds(space).word_thresholds == loaded.word_thresholds
    with pytest.raises(RegionlensError, match='"word_thresholds" are not all numbers'):
        parse_settings(content.replace(b"0.7", b'"high"'))


def test_threshold_follows_a_rename_and_its_undo(space, word, tmp_path):
    dataset = load_dataset(shutil.copytree(DEMO_DIRECTORY, tmp_path / "photos"))
    study, review = Study(dataset, space.with_word_thresholds({word: 0.7})), Review.open(dataset)
    review.rename_word(word, "zzz")
    renamed = study.with_dataset(review.apply(dataset))
    assert dict(renamed.space.word_thresholds) == {"zzz": 0.7}
    assert dict(renamed.with_dataset(dataset).space.word_thresholds) == {word: 0.7}


def test_invalid_arguments_raise(space, word):
    for call, message in (
        (lambda: space.with_word_thresholds({word: 2}), "between 0 and 1"),
        (lambda: space.with_word_thresholds({"zzz": 0.5}), "zzz"),
        (lambda: space.with_word_thresholds(0.5), "`thresholds` must be"),
        (lambda: space.with_target_precision(90), "`target_precision` must be"),
        (lambda: train("demo", Method(rule="paper"), target_precision=0.9), "need the learned rule"),
    ):
        with pytest.raises(RegionlensError, match=message):
            call()
