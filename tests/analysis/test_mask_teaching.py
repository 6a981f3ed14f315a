"""What edits, finished photos and a dataset's own masks teach a space."""

from dataclasses import replace

import numpy as np
import pytest

from engine import (
    Method,
    Study,
    changed_photos,
    check_next,
    compute_learning_curve,
    load_dataset,
    load_space,
    save_space,
    train,
)
from engine.training.train import find_trained_space
from engine.types.edits import MaskEdit, PhotoEdits
from engine.types.mask import Mask

SIZE = (120, 80)


@pytest.fixture(name="study", scope="module")
def create_study():
    demo = load_dataset("demo")
    return Study(demo, find_trained_space(demo, Method()))


def list_photos(study, prefix):
    return [photo for photo in study.dataset.training if photo.path.stem.startswith(prefix)]


def get_word_map(study, photo, threshold=None):
    """Return the words of the draft, with "" for none."""
    (photo,) = (other for other in study.dataset.photos if other.name == photo.name)
    annotation = study.annotations([photo], threshold)[0]
    return np.array([*annotation.vocabulary, ""])[annotation.get_draft(SIZE)]


def add_edits(study, photo, *edits):
    words = tuple({edit.word for edit in edits if edit.action == "paint"} - {None, *photo.keywords})
    edited = replace(
        photo, edits=PhotoEdits(edits), keywords=photo.keywords + words, keywords_from_masks=words
    )
    photos = tuple(edited if other.name == photo.name else other for other in study.dataset.photos)
    return study.with_dataset(replace(study.dataset, photos=photos))


def find_word_mask(study, photo, word):
    pixels = get_word_map(study, photo) == word
    assert pixels.any()
    return Mask.from_array(pixels)


def relabel_windmills(study, count, word, is_finished=False):
    """Paint `word` over the predicted windmill of the first `count` windmill photos."""
    edited_study = study
    for photo in list_photos(study, "windmill-")[:count]:
        paint = MaskEdit("paint", word, find_word_mask(study, photo, "windmill"), "a")
        edited_study = add_edits(edited_study, photo, *[MaskEdit("finish")] * is_finished, paint)
    return edited_study


@pytest.mark.parametrize("is_finished", [False, True])
def test_masks_teach_a_new_word_to_similar_photos_only(study, is_finished):
    taught_study, other = (
        relabel_windmills(study, 4, "mill", is_finished),
        list_photos(study, "windmill-")[-1],
    )
    assert taught_study.taught_space.label_vocabulary == (*study.space.vocabulary, "mill")
    was_windmill = get_word_map(study, other) == "windmill"
    assert (get_word_map(taught_study, other)[was_windmill] == "mill").mean() > 0.5
    assert "mill" not in get_word_map(taught_study, other, threshold=1)
    fish = list_photos(study, "fish-")[0]
    assert "mill" not in get_word_map(taught_study, fish)
    assert (get_word_map(taught_study, fish) == get_word_map(study, fish)).mean() > 0.9


def test_rejected_word_is_not_drawn_however_much_it_is_taught(study):
    taught_study, other = relabel_windmills(study, 4, "mill"), list_photos(study, "windmill-")[-1]
    annotation = taught_study.annotations([replace(other, rejected=("mill",))])[0]
    assert annotation.vocabulary.index("mill") not in annotation.fused()
    assert "mill" not in [label.word for label in annotation.labels]


def test_exclusions_remove_a_word_from_other_photos(study):
    taught_study, (*photos, other) = study, list_photos(study, "windmill-")
    for photo in photos[:6]:
        exclusion = MaskEdit("exclude", "windmill", find_word_mask(study, photo, "windmill"))
        taught_study = add_edits(taught_study, photo, exclusion)
    areas = [(get_word_map(item, other) == "windmill").sum() for item in (study, taught_study)]
    assert areas[1] < areas[0] / 2


@pytest.mark.parametrize("finished_count", [0, 7])
@pytest.mark.parametrize("word", ["mill", "another", "sky", None])
def test_unfinished_edits_leave_their_own_draft_unchanged(study, finished_count, word):
    before, photo = (
        relabel_windmills(study, finished_count, "mill", True),
        list_photos(study, "windmill-")[-1],
    )
    after = add_edits(before, photo, MaskEdit("paint", word, find_word_mask(study, photo, "windmill"), "a"))
    assert after.taught_space.training_key != before.taught_space.training_key
    assert np.array_equal(get_word_map(after, photo), get_word_map(before, photo))


def test_edits_of_test_photos_teach_nothing(study):
    paint = MaskEdit("paint", "mill", Mask.from_array(np.ones((2, 2), bool)), "a")
    assert add_edits(study, study.dataset.test[0], MaskEdit("finish"), paint).taught_space is study.space


def test_changed_photos_lists_the_other_photos_with_a_new_segment_label(study):
    taught_study = relabel_windmills(study, 1, None)
    expected_indices = [
        index
        for index, (first, second) in enumerate(
            zip(study.annotations(), taught_study.annotations(), strict=True)
        )
        if [label.word for label in first.labels] != [label.word for label in second.labels]
        and not second.photo.edits
    ]
    assert changed_photos(study, taught_study) == expected_indices != []


def test_saved_space_keeps_what_masks_taught_until_they_are_undone(study, tmp_path):
    taught_study, other = relabel_windmills(study, 4, "mill"), list_photos(study, "windmill-")[-1]
    save_space(taught_study.taught_space, tmp_path / "taught.space")
    space = load_space(tmp_path / "taught.space")
    assert Study(taught_study.dataset, space).taught_space is space
    other_study = Study(replace(study.dataset, photos=(other,)), space)
    assert np.array_equal(get_word_map(other_study, other), get_word_map(taught_study, other))
    assert np.array_equal(get_word_map(Study(study.dataset, space), other), get_word_map(study, other))


def test_train_localizes_a_new_word_at_its_mask(study):
    """The mask is on the grass, although the camels are the salient object."""
    (camels,) = (photo for photo in study.dataset.photos if photo.path.stem == "camels")
    grass = np.zeros((10, 10), bool)
    grass[9] = True
    edits = PhotoEdits((MaskEdit("paint", "steppe", Mask.from_array(grass), "a"),))
    photo = replace(camels, keywords=("steppe",), accepted=("steppe",), split=None, edits=edits)
    space = train(replace(study.dataset, photos=(*study.dataset.training[:40], photo)))
    # Another digest, since a photo's own masks never affect its draft.
    copy = replace(photo, digest="0" * 32, edits=PhotoEdits())
    annotation = space.predict_photo(copy, study.extractor.regions(camels)).annotate(0.5, known_words=True)
    words = np.array([*annotation.vocabulary, ""])[annotation.fused(SIZE)]
    assert (words[75, 15], words[32, 78], words[2, 10]) == ("steppe", "", "")


def test_paper_rule_learns_nothing_from_masks(study):
    paper_study = Study(study.dataset, find_trained_space(study.dataset, Method("classic", "paper")))
    edited_study = paper_study.with_dataset(relabel_windmills(study, 1, "mill").dataset)
    assert edited_study.taught_space is paper_study.space
    assert changed_photos(paper_study, edited_study) == check_next(paper_study) == []


def test_check_next_proposes_unedited_training_photos(study):
    proposals = check_next(study, 5)
    photos = [study.dataset.photos[proposal.photo] for proposal in proposals]
    assert len(set(photos)) == 5
    assert all(photo.split != "test" for photo in photos)
    assert all(proposal.word != proposal.rival for proposal in proposals)
    finished_study = add_edits(study, photos[0], MaskEdit("finish"))
    assert proposals[0].photo not in [proposal.photo for proposal in check_next(finished_study, 5)]


def test_check_next_covers_many_words(study):
    photos = [study.dataset.photos[proposal.photo] for proposal in check_next(study, 10)]
    random, training_photos = np.random.default_rng(0), np.array(study.dataset.training)

    def count_words(photos):
        return len({word for photo in photos for word in photo.keywords})

    assert count_words(photos) > max(
        count_words(random.choice(training_photos, 10, False)) for _ in range(20)
    )


def test_adaptation_does_not_depend_on_the_photos_without_masks(study):
    taught_study, other = relabel_windmills(study, 4, "mill"), list_photos(study, "windmill-")[-1]
    photos = tuple(photo for photo in taught_study.dataset.photos if photo.edits or photo == other)
    subset_study = study.with_dataset(replace(study.dataset, photos=photos))
    assert np.array_equal(get_word_map(subset_study, other), get_word_map(taught_study, other))


def test_exemplar_descriptors_are_recovered_from_their_embeddings(study):
    embedding, descriptors = (
        study.space.rule.embedding,
        study.extractor.regions(study.dataset.photos[0]).descriptors,
    )
    assert np.allclose(
        embedding.recover_descriptors(embedding.embed_segments(descriptors)), descriptors, atol=1e-3
    )


def test_learning_curve_rises_for_a_new_word(study):
    assert compute_learning_curve(relabel_windmills(study, 1, "mill", True)) is None
    curve = compute_learning_curve(relabel_windmills(study, 8, "mill", True))
    assert (curve.photo_counts.tolist(), curve.scored_photo_count) == ([0, 1, 2, 5, 6], 8)
    assert curve.word_photo_counts == {"mill": 8}
    assert curve.word_ious["mill"][0] == 0 < 0.5 < curve.word_ious["mill"][-1]
    assert curve.mean_iou[0] < curve.mean_iou[-1]


def test_learning_curve_applies_word_thresholds(study):
    finished_study, space = relabel_windmills(study, 8, "mill", True), study.space.with_threshold(0.99)
    tuned_space = space.with_word_thresholds(dict.fromkeys(space.vocabulary, 0.1))
    high_iou, tuned_iou, low_iou = (
        compute_learning_curve(finished_study.with_space(variant)).mean_iou[0]
        for variant in (space, tuned_space, space.with_threshold(0.1))
    )
    assert high_iou != tuned_iou == low_iou


def test_finished_photos_are_scored_held_out(study):
    """One photo's mask cannot have taught its word, and five others can."""
    for count, is_learned in ((1, False), (6, True)):
        finished_study = relabel_windmills(study, count, "mill", True)
        sweep = finished_study.region_sweep("validation")
        assert len(sweep.photo_indices) == count
        iou = sweep.ious(study.space.threshold)["mill"]
        assert 0.3 < iou < 1 if is_learned else iou == 0
        assert finished_study.region_sweep("test") is None


def test_evidence_marks_a_mask_of_a_known_word_and_survives_saving(study, tmp_path):
    masked_photo, photo = list_photos(study, "windmill")[:2]
    save_space(relabel_windmills(study, 1, "building").taught_space, tmp_path / "taught.space")
    prediction = load_space(tmp_path / "taught.space").extract_and_predict(photo, study.extractor)
    rows, columns = np.nonzero(get_word_map(study, photo) == "windmill")
    x, y = np.median(columns) / SIZE[0], np.median(rows) / SIZE[1]
    evidence = prediction.find_evidence_at(x, y, "building", 0.5, count=999)
    assert [entry.is_from_mask for entry in evidence[:2]] == [True, False]
    assert evidence[0].name == masked_photo.name
    assert sum(entry.share for entry in evidence) == pytest.approx(1)
