"""A study applies renamed and merged keywords to a space that was trained before them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from engine import Method, Review, Study, load_dataset, load_space, save_space, train
from engine.types.vocabulary import rename_classes
from engine.utils.resource_paths import DEMO_DIRECTORY


@pytest.fixture(name="demo_space", scope="module", params=["learned", "paper"])
def load_demo_space(request):
    return train("demo", Method("dinov2", request.param))


@pytest.fixture(name="study")
def create_study(demo_space, tmp_path):
    return Study(load_dataset(shutil.copytree(DEMO_DIRECTORY, tmp_path / "photos")), demo_space)


def rename_words(study, *pairs):
    review = Review.open(study.dataset)
    for old_word, new_word in pairs:
        review.rename_word(old_word, new_word)
    return review, study.with_dataset(review.apply(study.dataset))


def get_word_map(study, photo_index):
    annotation = study.place(study.dataset.photos[photo_index]).annotate(study.space.threshold)
    return np.array([*annotation.vocabulary, ""])[annotation.fused()]


def get_common_words(study):
    return [study.space.vocabulary[index] for index in np.argsort(-study.space.example_counts)[:2]]


def find_photos(study, word):
    return study.predict_dataset().rank_photos(word, study.space.threshold)


def test_rename_changes_only_the_name_and_undo_restores_it(study):
    word, _ = get_common_words(study)
    review, renamed = rename_words(study, (word, "zzz"))
    assert renamed.space.vocabulary == tuple(
        "zzz" if name == word else name for name in study.space.vocabulary
    )
    assert find_photos(renamed, "zzz") == find_photos(study, word)
    photo_index = find_photos(study, word)[0]
    assert ((get_word_map(renamed, photo_index) == "zzz") == (get_word_map(study, photo_index) == word)).all()
    test_keywords = [photo.keywords for photo in renamed.get_split_photos("test")]
    assert [
        {"zzz" if name == word else name for name in photo.keywords} for photo in study.dataset.test
    ] == list(map(set, test_keywords))
    review.undo()
    restored = renamed.with_dataset(review.apply(renamed.dataset))
    assert restored.space.vocabulary == study.space.vocabulary and restored.space.rule is study.space.rule


def test_merged_word_is_predicted_wherever_either_was(study, tmp_path):
    first, second = get_common_words(study)
    _, merged = rename_words(study, (first, second))
    assert sorted(merged.space.vocabulary) == sorted(set(study.space.vocabulary) - {first})
    photo_indices = find_photos(merged, second)
    assert sorted(photo_indices) == sorted({*find_photos(study, first), *find_photos(study, second)})
    photo_index = find_photos(study, first)[0]
    old_region, region = (
        np.isin(get_word_map(study, photo_index), (first, second)),
        get_word_map(merged, photo_index) == second,
    )
    assert (old_region & region).sum() / (old_region | region).sum() > 0.9
    photo = merged.dataset.photos[photo_index]
    words = [predicted.word for predicted in merged.place(photo).annotate(0.5, top=3, known_words=True).words]
    assert len(set(words)) == 3 and second in words
    assert merged.space.validation["Multi-Seg"].keyword_counts[merged.space.vocabulary.index(second)] == 0

    save_space(merged.space, tmp_path / "merged.space")
    other_study = Study("demo", load_space(tmp_path / "merged.space"))
    assert other_study.space.vocabulary == merged.space.vocabulary
    assert (get_word_map(other_study, photo_index) == get_word_map(merged, photo_index)).all()


def test_merge_applies_to_what_masks_have_taught(study):
    first, second = get_common_words(study)
    review = Review.open(study.dataset)
    review.finish(
        study.annotations([photo for photo in study.dataset.training if first in photo.keywords][:2])
    )
    study = study.with_dataset(review.apply(study.dataset))
    _, merged = rename_words(study.with_space(study.taught_space), (first, second))
    for space in (merged.space, merged.taught_space):
        assert first not in space.label_vocabulary
    assert second in get_word_map(merged, find_photos(study, first)[0])


def test_swapped_names_apply_once(study):
    first, second = get_common_words(study)
    _, swapped = rename_words(study, (first, "temporary"), (second, first), ("temporary", second))
    assert find_photos(swapped, first) == find_photos(study, second)
    # A space that already has the new names, like one that is trained after the swap.
    retrained_space = replace(study.space, vocabulary=swapped.space.vocabulary)
    assert Study(swapped.dataset, retrained_space).space is retrained_space


def test_class_indices_survive_a_merge():
    assert rename_classes(("background", "Cat", "dog", "cow"), {"cat": "dog", "cow": "ox"}) == (
        "background",
        "Cat",
        "dog",
        "ox",
    )
