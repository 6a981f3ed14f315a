import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from engine.metrics.multilabel import compute_calibration_error, compute_word_metrics
from engine.metrics.segmentation import Confusion
from engine.models.learned.rule import build_predictions
from engine.models.predictions import PREDICTION_DTYPE
from engine.models.threshold_curves import compute_threshold_curves
from engine.types.keyword_matrix import KeywordMatrix

VOCABULARY = ("a", "b", "c", "d")
TRUTH = KeywordMatrix.from_keywords([["a", "b"], ["a"], ["c", "never in training"]], VOCABULARY)
WORDS = np.array(
    [(0, 0, 0.9, 0), (2, 0, 0.7, 0), (0, 1, 0.6, 0), (1, 3, 0.5, 0), (2, 2, 0.2, 0)], PREDICTION_DTYPE
)


def test_word_metrics_match_hand_calculation():
    # a: precision 1/2, recall 1/2. b: perfect. c: never predicted. d: no positives, so not averaged.
    assert compute_word_metrics(WORDS[:4], TRUTH) == approx(
        {
            **{"precision": 0.5, "recall": 0.5, "f1": 0.5, "words_recalled": 2, "correct_words": 2},
            **{"micro_precision": 0.5, "micro_recall": 0.5, "micro_f1": 0.5},
        }
    )


def test_threshold_curves_match_hand_calculation():
    predictions = build_predictions(WORDS, np.array([0.9, 0.1]), np.array([0.2, 0.6, 0.8, 0.95]))
    curves = compute_threshold_curves(predictions, TRUTH, VOCABULARY)
    assert curves.metrics["correct_words"].tolist() == [3, 2, 1, 0]
    assert curves.metrics["labelled"].tolist() == [0.5, 0.5, 0.5, 0]
    assert curves.get_metrics_at(0.61)["micro_f1"] == approx(2 * 2 / (3 + 4))
    assert curves.find_best_threshold("micro_f1") == 0.2
    assert [curves.find_threshold_for_precision(min_precision) for min_precision in (0.6, 0.65, 1)] == [
        0.2,
        0.6,
        0.8,
    ]
    assert curves.find_gained_and_lost(0.8, reference=0.2) == ([], ["b", "c"])
    assert curves.compute_word_table(0.6)[0] == ("a", 2, 2, 1, 0.5, 0.5, 0.5)


word_sets = st.sets(st.sampled_from(VOCABULARY))


@given(st.lists(st.tuples(word_sets, word_sets), min_size=1, max_size=8))
def test_word_metrics_match_set_operations(photos):
    records = [
        (index, VOCABULARY.index(word), 1, 0) for index, (_, words) in enumerate(photos) for word in words
    ]
    metrics = compute_word_metrics(
        np.array(records, PREDICTION_DTYPE),
        KeywordMatrix.from_keywords([keywords for keywords, _ in photos], VOCABULARY),
    )
    precisions, recalls = [], []
    for word in set().union(*(keywords for keywords, _ in photos)):
        positives, predicted = (
            {index for index, photo in enumerate(photos) if word in photo[column]} for column in (0, 1)
        )
        precisions.append(len(positives & predicted) / max(1, len(predicted)))
        recalls.append(len(positives & predicted) / len(positives))
    assert metrics["precision"] == approx(np.mean(precisions or [0]))
    assert metrics["recall"] == approx(np.mean(recalls or [0]))
    assert metrics["correct_words"] == sum(len(keywords & words) for keywords, words in photos)


def test_calibration_error_matches_hand_calculation():
    scores, is_correct = np.array([0.95, 0.95, 0.55, 0.55]), np.array([True, False, True, False])
    assert compute_calibration_error(scores, is_correct) == approx((0.45 + 0.05) / 2)


def test_segmentation_metrics_match_hand_calculation():
    confusion = Confusion(classes=("sky", "cow", "unused"), vocabulary=("cow", "other", "sky"))
    confusion.add_photo(mask=np.array([[0, 0, 0, 0, 1, 1, -1]]), label_map=np.array([[2, 2, 0, -1, 0, 0, 2]]))
    metrics = confusion.compute_metrics()
    assert metrics["per_class_accuracy"] == approx((2 / 4 + 1) / 2)
    assert metrics["per_pixel_accuracy"] == approx(4 / 6)
    assert metrics["mean_iou"] == approx((2 / 4 + 2 / 3) / 2)


def test_unlabeled_pixel_matches_background_class():
    confusion = Confusion(classes=("Background", "cow"), vocabulary=("Cow", "other"))
    mask, label_map = np.array([[0, 0, 0, 1, 1, -1]]), np.array([[-1, -1, 1, 0, -1, 0]])
    confusion.add_photo(mask, label_map)
    confusion.add_photo(np.array([[1, 1]]), np.array([[-1, -1]]))
    assert confusion.matrix().tolist() == [[2, 0, 0, 1], [3, 1, 0, 0]]
    assert confusion.compute_metrics()["mean_iou"] == approx((2 / 6 + 1 / 4) / 2)
    assert confusion.compute_error_map(mask, label_map).tolist() == [[0, 0, 1, 0, 1, -1]]
    assert confusion.find_photos(1, 0) == [1, 0]
    assert confusion.compute_photo_accuracies() == approx([3 / 5, 0])
