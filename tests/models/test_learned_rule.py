from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.metrics.multilabel import compute_calibration_error
from engine.models.config import DEFAULT_CONFIG, BasisConfig, TrainingConfig
from engine.models.learned.kernel_ridge import KernelParameters, RegressionTargets, fit_kernel_ridge
from engine.models.learned.segment_model import Exemplars
from engine.models.method import Method
from engine.models.training_set import choose_dimensions
from engine.training.train import fit_approaches
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.arrays import l2_normalize
from engine.utils.errors import ignore_progress
from tests.synthetic_data import (
    make_features,
    make_noisy_descriptors,
    make_photo,
    make_regions,
    make_training_set,
)


def fit_space(training_set, rule="learned", config=DEFAULT_CONFIG):
    return next(fit_approaches(training_set, Method("dinov2", rule, (4,)), ignore_progress, config=config))


def annotate_descriptors(space, descriptors, photo_index=10**6, **options):
    return space.predict_photo(make_photo(photo_index), make_regions(descriptors)).annotate(
        space.threshold, **options
    )


@pytest.mark.parametrize("width", [30, 160])
def test_learned_rule_localizes_keywords_from_twenty_photos(width):
    space = fit_space(make_training_set(*make_noisy_descriptors(20, seed=1, words=5, width=width)))
    for descriptors, (left, right) in zip(
        *make_noisy_descriptors(10, seed=2, words=5, width=width), strict=True
    ):
        annotation = annotate_descriptors(space, descriptors)
        assert [label.word for label in annotation.labels] == [left, left, right, right]
        assert {word.word: word.segment // 2 for word in annotation.words} == {left: 0, right: 1}


def test_scores_are_calibrated_and_threshold_is_near_optimal():
    space = fit_space(make_training_set(*make_noisy_descriptors(300, seed=1, noise=6)))
    descriptors, keywords = make_noisy_descriptors(1500, seed=2, noise=6)
    photos = [make_photo(10**6 + index) for index in range(len(keywords))]
    words = space.predict_words(photos, make_features(descriptors), ignore_progress).get_words_at(
        space.threshold
    )
    is_correct = KeywordMatrix.from_keywords(keywords, space.vocabulary).has_entries(
        words["photo"], words["word"]
    )
    assert 0.5 < is_correct.mean() < 0.95
    assert compute_calibration_error(words["score"], is_correct) < 0.05
    curves = space.validation["4-Seg"]
    assert curves.get_metrics_at(space.threshold)["micro_f1"] > curves.metrics["micro_f1"].max() - 0.02


@pytest.mark.parametrize("dimensions", [np.arange(45), np.arange(0, 45, 3)], ids=["all", "capped"])
def test_kernel_ridge_fold_excludes_its_own_keywords(dimensions):
    rng = np.random.default_rng(0)
    embeddings = tuple(rng.normal(0, 0.2, (2, 45, 20)).astype(np.float32))
    keywords = [[word] for word in rng.choice(list("abc"), 45)]
    config = DEFAULT_CONFIG.learned.kernel_ridge
    parameters = KernelParameters.from_config(config)
    inputs = parameters.concatenate_embeddings(embeddings)

    def fit_model():
        return fit_kernel_ridge(
            inputs,
            RegressionTargets(KeywordMatrix.from_keywords(keywords, "abc")),
            basis_indices=dimensions,
            group_ids=np.arange(45),
            fold_count=10,
            parameters=parameters,
            config=config,
            progress=ignore_progress,
        )

    before = fit_model()
    keywords[3] = list("abc")
    after = fit_model()
    np.testing.assert_allclose(after.dual_coefficients[3], before.dual_coefficients[3], atol=4e-3)
    kernel = parameters.compute_kernel(inputs, inputs[dimensions]).astype(np.float64)
    normal_matrix = kernel.T @ kernel + parameters.alpha * kernel[dimensions]
    expected_coefficients = np.linalg.solve(
        normal_matrix, kernel.T @ KeywordMatrix.from_keywords(keywords, "abc").to_dense()
    )
    scores = after.predict_scores(embeddings, np.full(45, after.fold_count))
    np.testing.assert_allclose(scores, kernel @ expected_coefficients, atol=0.01)


def test_exemplars_fold_excludes_its_own_keywords():
    descriptors, keywords = make_noisy_descriptors(30, seed=1, noise=2)
    segments = l2_normalize(descriptors.astype(np.float32))
    areas = np.full((30, 4), 0.25, np.float32)
    log_densities = []
    for first_keywords in (["w0"], ["w5", "w6", "w7"]):
        truth = KeywordMatrix.from_keywords(
            [first_keywords, *keywords[1:]], [f"w{word}" for word in range(8)]
        )
        exemplars = Exemplars.from_segments(
            segments,
            areas,
            truth,
            training_indices=np.arange(30),
            group_ids=np.arange(30),
            fold_count=5,
            config=DEFAULT_CONFIG.learned,
        )
        log_densities.append(
            [
                exemplars.compute_log_densities(segments[:1], np.arange(9)[None], np.array([fold]))
                for fold in (0, 5)
            ]
        )
    np.testing.assert_allclose(log_densities[0][0], log_densities[1][0], atol=1e-4)
    assert not np.allclose(log_densities[0][1], log_densities[1][1], atol=1)


def test_training_photo_is_scored_without_its_own_keywords():
    descriptors, keywords = make_noisy_descriptors(30, seed=1)
    keywords[4].append("unicorn")
    space = fit_space(make_training_set(descriptors, keywords))
    prediction = space.predict_photo(make_photo(4), make_regions(descriptors[4]))
    assert "unicorn" not in [word.word for word in prediction.annotate(0.01, top=99).words]
    assert "4.png" not in [entry.name for entry in prediction.evidence(4, 0, keywords[4][0], 0.5, count=99)]
    renamed_copy = space.predict_photo(make_photo(777), make_regions(descriptors[4]))
    assert renamed_copy.is_held_out


def test_evidence_lists_matching_segments_of_positive_photos():
    descriptors, keywords = make_noisy_descriptors(40, seed=1)
    space = fit_space(make_training_set(descriptors, keywords))
    (new_descriptors,), ((word, _),) = make_noisy_descriptors(1, seed=5)
    evidence = space.predict_photo(make_photo(999), make_regions(new_descriptors)).evidence(
        4, 0, word, 0.5, count=99
    )
    assert sum(item.share for item in evidence) == pytest.approx(1)
    assert [keywords[int(item.name[:-4])][item.segment // 2] for item in evidence] == [word] * len(evidence)


@settings(max_examples=15)
@given(st.integers(2, 25), st.integers(0, 10**6), st.floats(0.01, 0.99))
def test_single_photo_and_batch_predictions_match(count, seed, threshold):
    descriptors, keywords = make_noisy_descriptors(count, seed, noise=3)
    training_set = make_training_set(descriptors, keywords)
    space = fit_space(training_set).with_threshold(threshold)
    predictions = space.predict_words(
        training_set.photos, training_set.features, ignore_progress
    ).get_words_at(threshold)
    for index in range(count):
        annotation = annotate_descriptors(space, descriptors[index], index)
        batch_words = predictions[predictions["photo"] == index]
        words = {word.word: word.score for word in annotation.words}
        assert words == pytest.approx(
            {space.vocabulary[word_index]: score for _, word_index, score, _ in batch_words.tolist()},
            abs=1e-4,
        )
        assert {label.word for label in annotation.labels} <= {*words, None}
        assert all(
            (label.word is None) == (label.score < np.float32(threshold)) for label in annotation.labels
        )
        top_three, top_five = (
            {word.word for word in annotate_descriptors(space, descriptors[index], index, top=top).words}
            for top in (3, 5)
        )
        assert top_three <= top_five


def test_choose_dimensions_includes_rare_words():
    keywords = KeywordMatrix.from_keywords(
        [["common"]] * 98 + [["rare"], ["rarer"]], ["common", "rare", "rarer"]
    )
    assert choose_dimensions(keywords, BasisConfig(max_photo_count=10)).tolist() == [*range(8), 98, 99]


@pytest.mark.parametrize("rule", ["learned", "paper"])
def test_space_with_subsampled_basis_labels_correctly(rule):
    config = TrainingConfig(basis=BasisConfig(max_photo_count=40))
    space = fit_space(make_training_set(*make_noisy_descriptors(200, seed=1)), rule, config).with_threshold(
        0.5
    )
    assert (
        len(space.rule.dimensions if rule == "paper" else space.rule.word_classifier.ridge.basis_embeddings)
        == 40
    )
    for descriptors, (left, right) in zip(*make_noisy_descriptors(10, seed=2), strict=True):
        assert [label.word for label in annotate_descriptors(space, descriptors).labels] == [
            left,
            left,
            right,
            right,
        ]


def test_accepted_word_is_not_a_negative_for_other_words():
    descriptors, keywords = make_noisy_descriptors(330, seed=1, words=4)
    reviewed = [index for index in range(30, 330) if "w0" in keywords[index]]
    training_set = make_training_set(
        descriptors[[*range(30), *reviewed]], keywords[:30] + [["w0"]] * len(reviewed)
    )
    photos = tuple(
        replace(photo, accepted=("w0",)) if index >= 30 else photo
        for index, photo in enumerate(training_set.photos)
    )
    space = fit_space(replace(training_set, photos=photos))
    assert space.validation["4-Seg"].photo_count == 30
    for new_descriptors, words in zip(*make_noisy_descriptors(20, seed=2, words=4), strict=True):
        assert {word.word for word in annotate_descriptors(space, new_descriptors).words} == set(words)
