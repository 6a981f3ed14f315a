"""Per-word thresholds, AP and tuning for a target precision, on counts worked out by hand."""

import numpy as np
import pytest

from engine.models.learned.rule import build_predictions
from engine.models.predictions import PREDICTION_DTYPE
from engine.models.threshold_curves import compute_threshold_curves
from engine.models.threshold_tuning import compute_precision_bounds, tune_thresholds
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.thresholds import NO_WORD_THRESHOLDS

GRID = np.arange(1, 10) / 10


def build_curves(groups_by_word, word_thresholds=NO_WORD_THRESHOLDS, unverified_indices=()):
    """Return predictions and curves from (score, true positive count, false positive count) groups."""
    vocabulary, records, keywords = tuple(groups_by_word), [], []
    for word_index, (word, groups) in enumerate(groups_by_word.items()):
        for score, true_count, false_count in groups:
            for is_keyword in [True] * true_count + [False] * false_count:
                records.append((len(keywords), word_index, score, 0))
                keywords.append([word] * is_keyword)
    predictions = build_predictions(np.array(records, PREDICTION_DTYPE), np.zeros(1), GRID)
    predictions = predictions.with_word_thresholds(word_thresholds, vocabulary)
    targets = KeywordMatrix.from_keywords(keywords, vocabulary)
    return predictions, compute_threshold_curves(predictions, targets, vocabulary, unverified_indices)


def test_thresholds_ignore_case_and_fall_back_to_the_shared_value():
    thresholds = NO_WORD_THRESHOLDS.with_values({"Sky": 0.75, "sea": 0.25, "other": 0.125})
    assert thresholds.resolve_array(("cow", "SKY", "sea"), 0.5).tolist() == [0.5, 0.75, 0.25]
    assert dict(thresholds.with_values({"SEA": None, "other": None})) == {"sky": 0.75}
    word_indices, scores = np.array([0, 1, 1, -1]), np.float32([0.5, 0.75, 0.5, 0])
    assert thresholds.saturate_scores(("cow", "sky"), word_indices, scores).tolist() == [0.5, 1, 0, 0]


def test_own_threshold_overrides_the_shared_one_in_both_directions():
    groups = [(0.85, 1, 0), (0.55, 1, 1), (0.25, 0, 1)]
    thresholds = NO_WORD_THRESHOLDS.with_values({"high": 0.8, "low": 0.2})
    predictions, curves = build_curves(dict.fromkeys(("high", "low", "shared"), groups), thresholds)
    for threshold, expected_counts in ((0.1, [1, 4, 4]), (0.5, [1, 4, 3]), (0.9, [1, 4, 0])):
        assert (
            np.bincount(predictions.get_words_at(threshold)["word"], minlength=3).tolist() == expected_counts
        )
        assert [row.predicted_count for row in curves.compute_word_table(threshold)] == expected_counts
    assert curves.get_metrics_at(0.5)["micro_precision"] == 5 / 8
    assert "labelled" not in curves.get_metrics_at(0.5)
    assert curves.find_gained_and_lost(0.9, 0.1) == ([], ["shared"])
    assert curves.metrics["correct_words"].tolist() == [6, 6, 6, 6, 6, 3, 3, 3, 0]  # The plots are unchanged.


def test_average_precision_omits_words_without_keywords_or_known_precision():
    _, curves = build_curves(
        {
            "mixed": [(0.85, 1, 0), (0.65, 0, 1), (0.45, 1, 0), (0.05, 1, 0)],  # The last is never predicted.
            "perfect": [(0.95, 2, 0), (0.15, 0, 3)],
            "absent": [(0.95, 0, 2)],
            "unverified": [(0.95, 2, 0)],
        },
        unverified_indices=(3,),
    )
    assert curves.average_precisions == pytest.approx({"mixed": (1 + 2 / 3 + 0) / 3, "perfect": 1})
    assert curves.mean_average_precision == pytest.approx(7 / 9)


def test_precision_bound_shrinks_toward_the_calibrated_probability():
    _, curves = build_curves({"sky": [(0.85, 5, 0)]})
    mean = (5 + 20 * 0.85) / 25
    assert compute_precision_bounds(curves)[7, 0] == pytest.approx(mean - (mean * (1 - mean) / 25) ** 0.5)


def test_tuning_maximizes_recall_at_the_target_and_lists_exceptions():
    _, curves = build_curves(
        {
            "tunable": [(0.95, 100, 0), (0.85, 50, 5), (0.75, 10, 60)],
            "separable": [(0.95, 200, 0), (0.75, 10, 0), (0.15, 5, 0)],
            "rare": [(0.95, 9, 0)],
            "unreachable": [(0.95, 20, 20)],
            "unverified": [(0.75, 100, 0)],
        },
        unverified_indices=(4,),
    )
    tuning = tune_thresholds(curves, 0.9)
    expected = {"tunable": 0.8, "separable": 0.7, "rare": 0.9, "unreachable": 0.9, "unverified": 0.9}
    assert dict(tuning.thresholds) == expected
    assert (tuning.untunable_words, tuning.unreachable_words) == (("rare", "unverified"), ("unreachable",))
