"""`--target-precision`, and AP in the report."""

import numpy as np
import pytest

from engine import load_space


def test_train_saves_word_thresholds_and_names_rare_words(regionlens, tmp_path):
    result = regionlens("train", "demo", "--target-precision", "0.9", "--out", "tuned.space")
    space = load_space(tmp_path / "tuned.space")
    tuning = space.tune_thresholds(0.9)
    assert space.word_thresholds == tuning.thresholds
    assert len(space.word_thresholds) == len(space.vocabulary)
    assert f"examples to check it ({len(tuning.untunable_words)}): {tuning.untunable_words[0]}" in result.err
    assert regionlens("train", "demo", "--out", "plain.space").status == 0
    assert not load_space(tmp_path / "plain.space").word_thresholds


def test_paper_rule_is_rejected_before_training(regionlens, tmp_path):
    result = regionlens("train", "demo", "--rule", "paper", "--target-precision", "0.9", "--out", "a.space")
    assert (result.status, (tmp_path / "a.space").exists()) == (1, False)
    assert "need the learned rule" in result.err


def test_evaluate_reports_ap_and_applies_the_target(regionlens):
    plain, tuned = (
        regionlens("evaluate", "demo", "--json", "-", *options).json["approaches"]["Multi-Seg"]
        for options in ((), ("--target-precision", "0.9"))
    )
    assert tuned["at_threshold"]["micro_precision"] > plain["at_threshold"]["micro_precision"]
    assert tuned["mean_average_precision"] == pytest.approx(np.mean([*plain["average_precision"].values()]))
