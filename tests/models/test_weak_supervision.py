"""Training the `learned` rule with few words, review decisions, uninformative keywords and duplicates."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from engine import Extractor, Method, evaluate, load_dataset, train
from engine.analysis.study import Study
from engine.models.config import DEFAULT_CONFIG
from engine.models.learned.self_training import make_residual_solver
from engine.training.inputs import TrainingInputs, build_training_set
from engine.training.near_duplicates import group_near_duplicates
from engine.training.train import find_trained_space, fit_approaches
from engine.training.uninformative_words import drop_uninformative_words
from engine.utils.errors import ignore_progress
from engine.utils.serialization import serialize_document
from engine.visualization.messages import (
    describe_held_out_metrics,
    describe_threshold_change,
    find_unsupported_metrics,
)
from tests.synthetic_data import make_features, make_noisy_descriptors, make_photo, make_training_set


@pytest.fixture(name="demo", scope="module")
def load_demo():
    return load_dataset("demo")


def find_photos(demo, prefix):
    return [photo for photo in demo.photos if photo.path.name.startswith(prefix)]


def make_dataset(demo, photos_by_word, unlabeled_photos, **decisions):
    """Make a dataset in which only the photos in `photos_by_word` have a keyword."""
    keyworded = [
        replace(photo, keywords=(word,), split=None)
        for word in photos_by_word
        for photo in photos_by_word[word]
    ]
    return replace(
        demo,
        photos=(
            *keyworded,
            *(replace(photo, keywords=(), split=None, **decisions) for photo in unlabeled_photos),
        ),
    )


def compute_labeled_fraction(space, demo, photos):
    unlabeled_photos = [replace(photo, keywords=()) for photo in photos]
    return np.mean(
        [bool(annotation.words) for annotation in Study(demo, space).annotations(unlabeled_photos)]
    )


def fit_photo_level_space(dataset):
    """Fit only the first approach, without the patch classifier, for tests of photo-level predictions."""
    training_set = build_training_set(dataset, Method(), Extractor(), ignore_progress)
    return next(fit_approaches(replace(training_set, regions=lambda photos: ()), Method(), ignore_progress))


def fit_space(training_set):
    return next(fit_approaches(training_set, Method("dinov2", "learned", (4,)), ignore_progress))


@pytest.mark.parametrize("others", ["none", "unrelated", "mostly the same"])
def test_single_word_space_does_not_label_unrelated_photos(demo, others):
    windmills = find_photos(demo, "windmill")
    unrelated = [photo for photo in demo.photos if photo not in windmills]
    unlabeled_photos = {
        "none": [],
        "unrelated": unrelated[::2],
        "mostly the same": windmills[5:] + unrelated[:1],
    }[others]
    space = fit_photo_level_space(make_dataset(demo, {"mill": windmills[:5]}, unlabeled_photos))
    assert compute_labeled_fraction(space, demo, unrelated) <= 0.03
    assert compute_labeled_fraction(space, demo, windmills[5:]) >= 0.6


def test_training_uses_rejections_on_photos_without_keywords():
    descriptors, keywords = make_noisy_descriptors(400, seed=1, words=4)
    # Every positive of "pet" shows both w0 and w1, so the word is ambiguous.
    with_both, only_w1 = (
        [index for index, words in enumerate(keywords) if "w1" in words and ("w0" in words) == with_w0]
        for with_w0 in (True, False)
    )
    others = [index for index, words in enumerate(keywords) if set(words) == {"w2", "w3"}][:20]
    training_set = make_training_set(
        descriptors[with_both[:20] + others + only_w1[:15]], [["pet"]] * 20 + [["x"]] * 20 + [[]] * 15
    )
    photos = tuple(
        photo if photo.keywords else replace(photo, rejected=("pet",)) for photo in training_set.photos
    )

    def compute_mean_probability(space, indices):
        scores = space.rule.score_photos(make_features(descriptors[indices]), np.full(len(indices), -1))
        return np.mean([photo_scores.probabilities[0] for photo_scores in scores])

    before = fit_space(training_set.select_photos(np.arange(40)))
    after = fit_space(replace(training_set, photos=photos))
    assert compute_mean_probability(after, only_w1[15:]) < min(
        0.05, compute_mean_probability(before, only_w1[15:]) / 3
    )
    assert compute_mean_probability(after, with_both[20:]) > 0.8


def test_space_depends_on_rejections_but_not_on_test_split(demo):
    windmills, fish = find_photos(demo, "windmill"), find_photos(demo, "fish")
    baseline = make_dataset(demo, {"mill": windmills[:5]}, fish)
    space = train(baseline)
    assert (
        find_trained_space(make_dataset(demo, {"mill": windmills[:5]}, fish, rejected=("mill",)), Method())
        is None
    )
    with_test_photos = replace(
        baseline,
        photos=(
            *baseline.photos,
            *(photo for photo in demo.photos if photo.split == "test" and photo not in windmills + fish),
        ),
    )
    assert serialize_document(train(with_test_photos)) == serialize_document(space)


def test_unlabeled_sample_is_bounded_and_order_independent(demo):
    dataset = replace(demo, photos=tuple(make_photo(index) for index in range(50)))
    reversed_dataset = replace(dataset, photos=dataset.photos[::-1])
    assert TrainingInputs.from_dataset(
        reversed_dataset, Method(), DEFAULT_CONFIG.with_unlabeled_count(7)
    ).unkeyworded == list(dataset.photos[:7])
    assert TrainingInputs.from_dataset(dataset, Method(rule="paper")).unkeyworded == []


def test_residual_solver_matches_ridge_regression_with_per_entry_alpha():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(12, 20)).astype(np.float32) / 4
    kernel, alphas = points @ points.T, np.r_[np.full(8, 2.0), np.full(4, 0.2)]
    is_included, errors = ~np.isin(np.arange(12), [2, 10]), rng.normal(size=(8, 3)).astype(np.float32)
    is_labeled = (rng.random((8, 3)) < 0.4) & is_included[:8, None]
    change = make_residual_solver(
        np.linalg.inv(kernel + np.diag(alphas)).astype(np.float32), is_included, is_labeled, 1.8
    )(errors)
    for word in range(3):
        system = kernel + np.diag(alphas - 1.8 * np.r_[is_labeled[:, word], np.zeros(4)])
        exact = np.linalg.solve(
            system[np.ix_(is_included, is_included)], np.r_[errors[:, word], np.zeros(4)][is_included]
        )
        np.testing.assert_allclose(change[is_included, word], exact, atol=1e-3)
    assert not change[~is_included].any()


@pytest.mark.parametrize("stride", [1, 2], ids=["on all", "on half"])
def test_uninformative_keyword_is_dropped_without_changing_metrics(demo, stride):
    def add_year_keyword(index, photo):
        keywords = photo.keywords if index % 3 == 0 or photo.split == "test" else ()
        return replace(
            photo, keywords=(*keywords, "2024") if index % stride == 0 and photo.split != "test" else keywords
        )

    photos = tuple(map(add_year_keyword, range(len(demo.photos)), demo.photos))
    clean = tuple(
        replace(photo, keywords=tuple(word for word in photo.keywords if word != "2024")) for photo in photos
    )
    space, baseline = (fit_photo_level_space(replace(demo, photos=variant)) for variant in (photos, clean))
    assert (space.notes[0].kind, space.notes[0].words) == ("uninformative", ("2024",))
    assert space.vocabulary == baseline.vocabulary
    assert space.validation["Multi-Seg"].get_metrics_at(0.5) == baseline.validation[
        "Multi-Seg"
    ].get_metrics_at(0.5)


def test_informative_keywords_are_kept(demo):
    assert not find_trained_space(demo, Method()).notes
    assert not build_training_set(
        demo, Method("classic"), Extractor("classic"), ignore_progress
    ).uninformative_words
    training_set = make_training_set(*make_noisy_descriptors(200, seed=1, noise=3))
    assert drop_uninformative_words(training_set) is training_set


def test_review_of_one_word_preserves_accuracy_of_other_words():
    descriptors, keywords = make_noisy_descriptors(900, seed=1, noise=5)
    accepted = [index for index in range(150, 500) if "w0" in keywords[index]][:70]
    training_set = make_training_set(
        descriptors[[*range(150), *accepted]], keywords[:150] + [["w0", "new"]] * 70
    )
    photos = tuple(
        replace(photo, accepted=photo.keywords) if index >= 150 else photo
        for index, photo in enumerate(training_set.photos)
    )
    before = fit_space(make_training_set(descriptors[:150], keywords[:150]))
    after = fit_space(replace(training_set, photos=photos))

    def count_correct_words(space):
        new_photos = [make_photo(10**6 + index) for index in range(400)]
        words = space.predict_words(
            new_photos, make_features(descriptors[500:]), ignore_progress
        ).get_words_at(space.threshold)
        predictions = [(space.vocabulary[word], keywords[500 + index]) for index, word, *_ in words.tolist()]
        return sum(word in truth for word, truth in predictions if word != "w0")

    assert abs(after.threshold - before.threshold) < 0.03
    assert count_correct_words(after) >= 0.95 * count_correct_words(before)
    exemplars = after.rule.segment_model.exemplars
    from_review = np.split(exemplars.photo_indices >= 150, exemplars.word_offsets[1:-1])
    assert [
        word
        for word, is_from_review in zip(after.vocabulary, from_review, strict=False)
        if is_from_review.any()
    ] == [
        "new",
        "w0",
    ]


def make_near_duplicates(scene_count):
    descriptors, keywords = make_noisy_descriptors(scene_count, seed=1, noise=7)
    scene_indices = np.random.default_rng(0).permutation(3 * scene_count) // 3
    shots = descriptors[scene_indices] + np.random.default_rng(1).normal(0, 1, (len(scene_indices), 4, 160))
    return scene_indices, shots, [keywords[scene] for scene in scene_indices]


@pytest.mark.parametrize("scene_count", [40, 2000], ids=["all pairs", "in buckets"])
def test_group_near_duplicates_groups_shots_of_one_scene(scene_count):
    scene_indices, shots, _ = make_near_duplicates(scene_count)
    group_ids = group_near_duplicates(make_features(shots))
    assert len(set(zip(scene_indices, group_ids, strict=True))) == len(set(group_ids)) <= 1.02 * scene_count


def test_near_duplicates_do_not_inflate_held_out_metrics():
    scene_indices, shots, keywords = make_near_duplicates(150)
    training_set = make_training_set(shots, keywords)
    training_set = replace(training_set, group_ids=group_near_duplicates(training_set.features))
    for fold in training_set.split_folds():
        assert not set(scene_indices[fold]) & set(scene_indices[training_set.exclude_groups(fold)])
    space = fit_space(training_set)
    descriptors, truth = make_noisy_descriptors(600, seed=2, noise=7)
    new_photos = [make_photo(10**6 + index) for index in range(600)]
    words = space.predict_words(new_photos, make_features(descriptors), ignore_progress).get_words_at(
        space.threshold
    )
    correct_count = sum(space.vocabulary[word] in truth[index] for index, word, *_ in words.tolist())
    held_out_f1 = space.validation["4-Seg"].get_metrics_at(space.threshold)["micro_f1"]
    assert held_out_f1 == pytest.approx(2 * correct_count / (len(words) + 1200), abs=0.08)


def test_unsupported_metrics_are_replaced_by_a_reason(demo):
    fish = find_photos(demo, "fish")
    space = fit_photo_level_space(make_dataset(demo, {"fish": fish}, []))
    curves = space.validation["Multi-Seg"]
    assert set(find_unsupported_metrics(curves)) == {"precision", "f1", "micro_precision", "micro_f1"}
    assert "Precision cannot be measured" in describe_held_out_metrics(curves, space.threshold)
    assert (
        "too few photos"
        in evaluate(make_dataset(demo, {"fish": fish[:6]}, []), Method(rule="paper"))["unsupported"]["recall"]
    )
    assert not find_unsupported_metrics(find_trained_space(demo, Method()).validation["Multi-Seg"])


def test_describe_threshold_change_ignores_small_changes():
    assert describe_threshold_change("threshold", 0.4, 0.42) is None
    assert "from 0.4 to 0.3" in describe_threshold_change("threshold", 0.4, 0.3).text


def test_paper_rule_groups_folds_only_with_many_near_duplicates(demo, tmp_path):
    paper = Method("classic", "paper")
    assert build_training_set(demo, paper, Extractor("classic"), ignore_progress).group_ids.tolist() == list(
        range(141)
    )
    for index, photo in enumerate(demo.photos[:8]):
        for crop in (0, 4):
            image = Image.open(photo.path)
            image.crop((crop, crop, *image.size)).save(tmp_path / f"{index}-{crop}.jpg")
    shots = load_dataset(tmp_path)
    shots = replace(shots, photos=tuple(replace(photo, keywords=(photo.name[0],)) for photo in shots.photos))
    training_set = build_training_set(shots, paper, Extractor("classic", jobs=1), ignore_progress)
    for fold in training_set.split_folds():
        assert set(training_set.keywords.select_photos(fold).counts) == {0, 2}


def test_single_fully_keyworded_photo_gives_no_partial_note(demo):
    space = fit_photo_level_space(make_dataset(demo, {"fish": find_photos(demo, "fish-01")}, []))
    assert "partial" not in [note.kind for note in space.notes]
