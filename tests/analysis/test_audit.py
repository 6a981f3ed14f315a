"""The keyword audit's scores, and the words that it must not report."""

from dataclasses import replace

import numpy as np
import pytest

from engine import RegionlensError
from engine.analysis.audit import find_suspect_keywords
from engine.models.label_noise import _HeldOutRegression, compute_error_posteriors
from engine.models.learned.kernel_ridge import KernelParameters
from engine.training.near_duplicates import find_cross_split_pairs
from engine.utils.arrays import l2_normalize
from engine.utils.errors import ignore_progress
from tests.synthetic_data import make_features, make_noisy_descriptors, make_photo

DESCRIPTORS, KEYWORDS = make_noisy_descriptors(120, seed=1, noise=1.5)
FEATURES = make_features(DESCRIPTORS)
PHOTOS = [make_photo(index, words) for index, words in enumerate(KEYWORDS)]
FIRST_WORD, SECOND_WORD = KEYWORDS[0]
ABSENT_WORD = next(word for word in ("w0", "w1", "w2") if word not in KEYWORDS[0])


def audit_first_photo(**fields):
    suspects = find_suspect_keywords([replace(PHOTOS[0], **fields), *PHOTOS[1:]], FEATURES)
    assert all(score < 0.5 for index in suspects if index for _, score, _ in suspects[index])
    return {word: (score, segment_index) for word, score, segment_index in suspects.get(0, ())}


def test_posterior_follows_bayes_rule():
    # At P = 0.2: 0.8 × 0.05 / (0.04 + 0.2 × 0.9) with a label, 0.2 × 0.1 / (0.02 + 0.8 × 0.95) without.
    posteriors = compute_error_posteriors(np.log([0.25, 0.25]), np.array([True, False]), 0.1, 0.05)
    assert posteriors == pytest.approx([0.04 / 0.22, 0.02 / 0.78])


def test_held_out_scores_equal_a_refit_without_the_group():
    rng, parameters = np.random.default_rng(0), KernelParameters(0.3, 1.0, 0.5, 0.1, 0.0)
    inputs, targets = l2_normalize(rng.normal(size=(7, 5)).astype(np.float32)), rng.random((5, 2), np.float32)
    group_ids = np.array([0, 0, 1, 2, 3, 1, 4])
    regression = _HeldOutRegression(inputs, np.arange(5), group_ids, parameters)
    scores, _ = regression.predict_scores(targets, ignore_progress)
    for index, group_id in enumerate(group_ids):
        rows = np.flatnonzero(group_ids[:5] != group_id)
        kernel = parameters.compute_kernel(inputs, inputs[rows])
        expected = kernel[index] @ np.linalg.solve(kernel[rows] + 0.5 * np.eye(len(rows)), targets[rows])
        assert scores[index] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("split", [None, "test"])
def test_swapped_keyword_is_reported_as_two_issues_with_the_missing_words_segment(split):
    suspects = audit_first_photo(keywords=(FIRST_WORD, ABSENT_WORD), split=split)
    assert {word for word, (score, _) in suspects.items() if score > 0.5} == {ABSENT_WORD, SECOND_WORD}
    assert suspects[SECOND_WORD][1] in (2, 3)


@pytest.mark.parametrize(
    "fields",
    [
        {"keywords": ()},
        {"keywords": (FIRST_WORD,), "accepted": (FIRST_WORD,)},
        {"keywords": (FIRST_WORD,), "rejected": (SECOND_WORD,)},
        {"keywords": (*KEYWORDS[0], ABSENT_WORD), "accepted": (ABSENT_WORD,)},
        {"keywords": (*KEYWORDS[0], "only example")},
    ],
)
def test_unreviewed_decided_and_unique_words_are_not_reported(fields):
    assert not audit_first_photo(**fields)


def test_word_from_review_is_missing_only_from_fully_keyworded_photos():
    photos = [replace(photo, accepted=(SECOND_WORD,) * (SECOND_WORD in photo.keywords)) for photo in PHOTOS]
    photos[0] = make_photo(0, [FIRST_WORD])
    assert 0 not in find_suspect_keywords(photos, FEATURES)
    photos[0] = replace(photos[0], is_fully_keyworded=True)
    assert [word for word, *_ in find_suspect_keywords(photos, FEATURES)[0]] == [SECOND_WORD]


def test_test_keywords_do_not_affect_other_photos():
    photos = [make_photo(0, [FIRST_WORD]), *PHOTOS[1:100]]
    correct, scrambled = (
        find_suspect_keywords(photos + [make_photo(0, words, split="test") for words in keywords], FEATURES)
        for keywords in (KEYWORDS[100:], KEYWORDS[:20])
    )
    assert correct[0] == scrambled[0]


def test_too_few_training_photos_is_an_error():
    with pytest.raises(RegionlensError, match=r"needs 5 keyworded photos .* found 4"):
        find_suspect_keywords(PHOTOS[:4], FEATURES[:4])


def test_only_duplicates_in_different_splits_are_paired():
    descriptors = np.random.default_rng(0).normal(size=(20, 4, 160))
    descriptors[[1, 18]] = descriptors[[0, 5]] + 0.01
    pairs = find_cross_split_pairs(make_features(descriptors), np.repeat([0, 2], [15, 5]))
    assert [pair[1:] for pair in pairs] == [(18, 5)]
