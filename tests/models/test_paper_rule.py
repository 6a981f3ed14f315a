import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.models.method import Method
from engine.models.paper import PaperRule
from engine.models.rule import NOT_IN_TRAINING_SET
from engine.training.train import fit_approaches
from engine.utils.errors import ignore_progress
from tests.synthetic_data import (
    make_features,
    make_noisy_descriptors,
    make_photo,
    make_regions,
    make_training_set,
)

RED, GREEN, BLUE = np.eye(3) * 255


def fit_paper_space(descriptors, keywords):
    method = Method("classic", "paper", (len(descriptors[0]),))
    return next(fit_approaches(make_training_set(descriptors, keywords), method, ignore_progress))


@pytest.fixture(name="example_space")
def create_example_space():
    return fit_paper_space([[RED, GREEN], [GREEN, BLUE]], [["RED", "GREEN"], ["GREEN", "BLUE"]])


def test_paper_rule_reproduces_example_of_section_2_5(example_space):
    prediction = example_space.predict_photo(make_photo(9), make_regions([RED, BLUE]))
    annotation = prediction.annotate(0.9)
    assert (prediction.scores.max_similarities > 0.9).tolist() == [[1, 0], [0, 1]]  # Equation 8.
    assert example_space.vocabulary == ("BLUE", "GREEN", "RED")
    assert example_space.rule.keywords.to_dense().T.tolist() == [[0, 1], [1, 1], [1, 0]]  # Equation 9.
    assert [label.word for label in annotation.labels] == ["RED", "BLUE"]  # Equation 10.
    assert [(word.word, word.segment) for word in annotation.words] == [("BLUE", 1), ("RED", 0), ("GREEN", 0)]
    assert [word.score for word in annotation.words] == pytest.approx([1, 1, 0.5**0.5])
    (evidence,) = prediction.evidence(2, 1, "BLUE", 0.9)
    assert (evidence.name, evidence.segment, evidence.keywords, evidence.share) == (
        "1.png",
        1,
        ("BLUE", "GREEN"),
        1,
    )


def test_unmatched_segment_is_unlabeled_and_zero_score_is_not_predicted(example_space):
    annotation = example_space.predict_photo(make_photo(9), make_regions([RED, RED + GREEN + BLUE])).annotate(
        0.9
    )
    assert [label.word for label in annotation.labels] == ["RED", None]
    assert [word.word for word in annotation.words] == ["RED", "GREEN"]
    assert annotation.fused().tolist() == [[2, -1]]


def test_training_photo_is_scored_without_its_own_keywords(example_space):
    prediction = example_space.predict_photo(make_photo(0), make_regions([RED, GREEN]))
    assert prediction.is_held_out
    assert [(word.word, word.score) for word in prediction.annotate(0.9).words] == [("BLUE", 1), ("GREEN", 1)]


def test_rejected_word_is_not_predicted(example_space):
    annotation = example_space.predict_photo(
        make_photo(9, rejected=("red",)), make_regions([RED, BLUE])
    ).annotate(0.9, top=2)
    assert [word.word for word in annotation.words] == ["BLUE", "GREEN"]
    assert annotation.labels[0].word == "GREEN"


def test_z_scores_are_fitted_per_approach_and_ignore_constant_features():
    descriptors = np.random.default_rng(0).normal(size=(6, 5, 3))
    descriptors[:, :, 2] = 0.1
    training_set = make_training_set(descriptors, [["a"]] * 6, levels=(2, 3))
    spaces = fit_approaches(training_set, Method("classic", "paper", (2, 3)), ignore_progress)
    for space, segment_slice in zip(spaces, (slice(0, 5), slice(0, 2), slice(2, 5)), strict=True):
        assert space.rule.mean == pytest.approx(descriptors[:, segment_slice].mean(axis=(0, 1)), abs=1e-6)
        assert space.rule.scale == pytest.approx(
            [*1 / descriptors[:, segment_slice, :2].std(axis=(0, 1)), 0], rel=1e-5
        )
        assert np.isfinite(space.rule.standardize_descriptors(space.rule.descriptors)).all()


def compute_cosine(first, second):
    norm_product = math.hypot(*first) * math.hypot(*second)
    return sum(a * b for a, b in zip(first, second, strict=True)) / norm_product if norm_product else 0.0


def compute_reference_scores(training, keywords, vocabulary, segments, threshold):
    """Compute equations 1 to 5 and 11 with plain loops: shape (segment_count, word_count)."""
    flat = training.reshape(-1, training.shape[-1])
    training, segments = ((values - flat.mean(axis=0)) / flat.std(axis=0) for values in (training, segments))
    word_vectors = [[int(word in photo_keywords) for photo_keywords in keywords] for word in vocabulary]
    segment_vectors = [
        [
            int(max(compute_cosine(segment, training_segment) for training_segment in image) > threshold)
            for image in training
        ]
        for segment in segments
    ]
    return np.array([[compute_cosine(word, segment) for word in word_vectors] for segment in segment_vectors])


keyword_lists = st.lists(st.sets(st.sampled_from("abcdefgh"), min_size=1, max_size=7), min_size=2, max_size=9)


@given(keyword_lists, st.integers(0, 10**6))
def test_single_photo_and_sweep_match_reference_implementation(keywords, seed):
    rng = np.random.default_rng(seed)
    training, new_descriptors = rng.normal(size=(len(keywords), 4, 3)), rng.normal(size=(3, 4, 3))
    training_set = make_training_set(training, keywords)
    thresholds = np.array([0.3, 0.6, 0.8, 0.9, 0.95, 0.99])
    rule = PaperRule.from_features(training_set.features, training_set.keywords)
    predictions = rule.predict_words(
        make_features(new_descriptors), np.full(3, NOT_IN_TRAINING_SET), thresholds, ignore_progress
    )
    for threshold_index, threshold in enumerate(thresholds):
        labeled_count = 0
        for index, segments in enumerate(new_descriptors):
            expected = compute_reference_scores(
                training, keywords, training_set.vocabulary, segments, threshold
            )
            (photo_scores,) = rule.score_photos(make_features([segments]), np.array([NOT_IN_TRAINING_SET]))
            np.testing.assert_allclose(photo_scores.compute_segment_scores(threshold), expected, atol=1e-6)
            best_scores = expected.max(axis=0).round(9)  # Equation 6.
            top_five = [
                word
                for word in sorted(range(len(best_scores)), key=lambda word_index: -best_scores[word_index])[
                    :5
                ]
                if best_scores[word]
            ]
            words = photo_scores.select_words(threshold, None)
            assert [word for word, _, _ in words] == top_five
            assert [
                record[1:] for record in predictions.get_words_at(threshold).tolist() if record[0] == index
            ] == words
            labeled_count += expected.any(axis=1).sum()
        assert predictions.labeled_fractions[threshold_index] == pytest.approx(labeled_count / 12)


@given(keyword_lists, st.integers(0, 10**6))
def test_ties_are_independent_of_photo_and_keyword_order(keywords, seed):
    rng = np.random.default_rng(seed)
    training, order = rng.normal(size=(len(keywords), 2, 3)), rng.permutation(len(keywords))
    spaces = (
        fit_paper_space(training, keywords),
        fit_paper_space(training[order], [sorted(keywords[index])[::-1] for index in order]),
    )
    regions = make_regions(rng.normal(size=(2, 3)))
    first, second = (space.predict_photo(make_photo(99), regions).annotate(0.5) for space in spaces)
    assert (first.words, first.labels) == (second.words, second.labels)


def test_split_folds_holds_out_500_photos_or_cross_validates():
    def split_folds(count):
        return make_training_set(np.zeros((count, 2, 1)), [["a"]] * count).split_folds()

    assert [len(fold) for fold in split_folds(4500)] == [500]
    assert (split_folds(4500)[0] == split_folds(4500)[0]).all()
    assert sorted(np.concatenate(split_folds(23))) == list(range(23))
    assert len(split_folds(23)) == 5


def test_val_split_selects_threshold_and_is_included_in_final_fit():
    training_set = make_training_set(np.random.default_rng(0).normal(size=(10, 2, 3)), [["a"], ["b"]] * 5)
    photos = tuple(
        replace(photo, split="val") if index < 3 else photo for index, photo in enumerate(training_set.photos)
    )
    space = next(
        fit_approaches(
            replace(training_set, photos=photos), Method("classic", "paper", (2,)), ignore_progress
        )
    )
    assert (space.validation["2-Seg"].photo_count, len(space.rule.dimensions)) == (3, 10)
    assert space.threshold == round(space.threshold, 2)


def test_borderline_match_is_independent_of_rounding():
    descriptors, keywords = make_noisy_descriptors(30, seed=1)
    descriptors[:, 1] = descriptors[:, 0]  # As when two levels find the same segment.
    training_set = make_training_set(descriptors[:20], keywords[:20])
    rule = PaperRule.from_features(training_set.features, training_set.keywords)
    new_descriptors = make_features(descriptors[20:])
    scores = next(rule.score_photos(new_descriptors, np.full(10, NOT_IN_TRAINING_SET)))
    cosines = rule.standardize_descriptors(new_descriptors.descriptors[0]) @ rule.standardize_descriptors(
        rule.descriptors
    ).swapaxes(1, 2)
    np.testing.assert_allclose(scores.max_similarities, cosines.max(axis=2).T, atol=1e-6)
    threshold = float(scores.max_similarities[0, 3])
    rounded_up, rounded_down = (
        replace(scores, max_similarities=scores.max_similarities + np.float32(offset), _score_cache={})
        for offset in (1e-6, -1e-6)
    )
    assert np.array_equal(
        rounded_up.compute_segment_scores(threshold), rounded_down.compute_segment_scores(threshold)
    )
