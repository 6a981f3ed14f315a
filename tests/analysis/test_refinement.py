"""Outlines and instances from SAM, with a fake network."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from engine import Cache, Method, RegionlensError, Study, evaluate, load_dataset, train
from engine.inference.annotation import Annotation
from engine.inference.refiner import Refiner
from engine.training.train import find_trained_space
from engine.types.edits import MaskEdit, PhotoEdits
from engine.types.mask import Mask, find_box
from engine.types.runtime import RuntimeOptions
from tests.fake_refinement import FakeSam
from tests.synthetic_data import write_dataset

SIZE = 96, 96
PAPER = Method("classic", "paper")


@pytest.fixture(name="network")
def install_fake_network(monkeypatch):
    return FakeSam(monkeypatch)


@pytest.fixture(name="cache")
def create_cache(tmp_path):
    return Cache.open(tmp_path / "cache")


@pytest.fixture(name="demo", scope="module")
def load_demo():
    return load_dataset("demo")


@pytest.fixture(name="study")
def create_study(demo, network, cache):
    return Study(demo, find_trained_space(demo, Method()), refine=True, cache=cache)


@pytest.fixture(name="refiner")
def create_refiner(network, cache):
    return Refiner(RuntimeOptions(cache))


@pytest.fixture(name="photo")
def create_photo(demo):
    return replace(demo.photos[0], width=96, height=96)


def make_probabilities(*boxes):
    """Return a word and the background. Each box is (left, top, right, bottom, the word's probability)."""
    word = np.full(SIZE, 0.02, np.float32)
    for left, top, right, bottom, probability in boxes:
        word[top:bottom, left:right] = probability
    return np.array([word, 1 - word]), np.array([1.0, 0.0])


def test_uncertain_halo_is_removed_and_uncertain_gap_is_filled(refiner, network, photo):
    network.objects = [(0.25, 0.25, 0.75, 0.75)]
    inputs = make_probabilities((20, 20, 76, 76, 0.7), (28, 28, 68, 68, 0.95), (40, 40, 50, 50, 0.3))
    pixels = refiner.refine_map(photo, *inputs).channel_map == 0
    assert find_box(pixels) == (24, 24, 72, 72)
    assert pixels[24:72, 24:72].all()


def test_confident_part_outside_the_mask_stays(refiner, network, photo):
    network.objects = [(0.25, 0.25, 0.75, 0.75)]
    inputs = make_probabilities((24, 24, 72, 72, 0.95), (40, 72, 50, 90, 0.99))
    assert find_box(refiner.refine_map(photo, *inputs).channel_map == 0) == (24, 24, 72, 90)


def test_component_that_no_mask_matches_keeps_its_outline(refiner, network, photo):
    network.objects = [(0, 0, 1, 1)]
    refined_map = refiner.refine_map(photo, *make_probabilities((24, 24, 48, 48, 0.6)))
    assert find_box(refined_map.channel_map == 0) == (24, 24, 48, 48)


@pytest.mark.parametrize(
    ("photo_size", "expected_shape"), [((1, 1), (1, 1)), ((3, 40), (40, 3)), ((9000, 2), (1, 512))]
)
def test_photo_of_extreme_size_is_refined(refiner, photo, photo_size, expected_shape):
    photo = replace(photo, width=photo_size[0], height=photo_size[1])
    refined_map = refiner.refine_map(photo, *make_probabilities((0, 0, 96, 80, 0.95)))
    assert refined_map.channel_map.shape == refined_map.object_map.shape == expected_shape
    assert refined_map.channel_map[0, 0] == 0


def test_map_without_words_runs_no_network(refiner, network, photo):
    assert (refiner.refine_map(photo, *make_probabilities()).channel_map == 1).all()
    assert network.encoded_count == 0


@pytest.mark.parametrize(
    ("word", "objects", "expected_boxes"),
    [
        ("sheep", [(0.125, 0.25, 0.5, 0.75), (0.5, 0.25, 0.875, 0.75)], [[12, 24, 48, 72], [48, 24, 84, 72]]),
        ("sheep", [(0.125, 0.25, 0.875, 0.75)], [[12, 24, 84, 72]]),
        ("grass", [(0.125, 0.25, 0.5, 0.75), (0.5, 0.25, 0.875, 0.75)], [[12, 24, 84, 72]]),
    ],
)
def test_touching_objects_of_a_countable_word_are_separate_instances(
    refiner, network, photo, word, objects, expected_boxes
):
    network.objects = objects
    blank, maps = Annotation.from_photo(photo), np.ones((1, *SIZE), np.uint8)
    maps[0, 24:72, 12:84] = 0
    regions = replace(blank.regions, levels=(2,), maps=maps, descriptors=np.zeros((2, 1), np.float32))
    draft = replace(blank, regions=regions, vocabulary=(word,), draft_scores=np.float32([[1], [0]]))
    assert len(draft.get_instances()) == 1
    assert sorted(replace(draft, refiner=refiner).get_instances().boxes.tolist()) == expected_boxes


def test_threshold_only_removes_words_from_one_refined_map(study, network):
    photo = study.dataset.test[0]
    prediction = study.place(photo)
    full_map, decoded_count = prediction.annotate(0).fused(), network.decoded_count
    assert (full_map != study.with_refinement(False).place(photo).annotate(0).fused()).any()
    for threshold in (0.2, 0.6, 0.9, 1):
        label_map = prediction.annotate(threshold).fused()
        assert np.array_equal(label_map, np.where(np.isin(full_map, label_map), full_map, -1))
    assert (label_map != full_map).any()
    assert (network.encoded_count, network.decoded_count) == (1, decoded_count)


def test_refined_map_is_cached_for_other_processes(study, network):
    photo = study.dataset.test[0]
    expected, decoded_count = study.place(photo).annotate(0.5).get_instances(), network.decoded_count
    instances = pickle.loads(pickle.dumps(study)).place(photo).annotate(0.5).get_instances()
    assert np.array_equal(instances.index_map, expected.index_map)
    assert (instances.ids, network.decoded_count) == (expected.ids, decoded_count)


@pytest.mark.parametrize("known_words", [False, True])
def test_edits_are_exact_and_do_not_change_the_refined_draft(study, known_words):
    photo = study.dataset.training[0]
    size, pixels = (photo.width, photo.height), np.zeros((photo.height, photo.width), bool)
    pixels[20:90:2, 30:120] = True
    edits = PhotoEdits((MaskEdit("paint", "kite", Mask.from_array(pixels), "a"),))
    edited = replace(photo, edits=edits, keywords=(*photo.keywords, "kite"), keywords_from_masks=("kite",))
    edited_study = study.with_dataset(replace(study.dataset, photos=(edited, *study.dataset.training[1:])))
    draft = study.annotations([photo], known_words=known_words)[0].fused(size)
    annotation = edited_study.annotations([edited], known_words=known_words)[0]
    assert np.array_equal(
        annotation.fused(size), np.where(pixels, annotation.vocabulary.index("kite"), draft)
    )


def test_top_word_at_a_point_is_that_of_the_refined_map(study):
    photo = study.dataset.test[0]
    annotation = study.place(photo).annotate(0)
    size = annotation.compute_refined_map().channel_map.shape[::-1]
    refined, draft = annotation.fused(size), study.with_refinement(False).place(photo).annotate(0).fused(size)
    predicted_indices = [annotation.vocabulary.index(word.word) for word in annotation.words[:1]]
    row, column = np.argwhere((refined != draft) & np.isin(refined, predicted_indices))[0]
    ranking = annotation.rank_words_at((column + 0.5) / size[0], (row + 0.5) / size[1])
    assert ranking[0][0] == annotation.vocabulary[refined[row, column]]


def test_single_photo_call_agrees_with_the_study(study, cache):
    photo = study.dataset.test[0]
    annotation = study.space.annotate(photo.path, refine=True, cache=cache)
    assert np.array_equal(annotation.fused(), study.place(photo).annotate(study.space.threshold).fused())
    with pytest.raises(RegionlensError, match="`refine`"):
        study.space.annotate(photo.path, refine="yes")


def test_photo_that_became_unreadable_is_skipped(network, cache, tmp_path):
    dataset = load_dataset(write_dataset(tmp_path / "photos", 12), cache=cache)
    study = Study(dataset, train(dataset, PAPER, cache=cache, jobs=1), refine=True, cache=cache, jobs=2)
    dataset.photos[1].path.unlink()
    annotations = study.annotations(dataset.photos[:3], threshold=0)
    assert [annotation.photo for annotation in annotations] == [dataset.photos[0], dataset.photos[2]]
    assert [skipped.path for skipped in annotations.skipped] == [dataset.photos[1].path]


def test_evaluation_refines_only_label_maps_and_encodes_each_photo_once(network, cache, tmp_path):
    directory = write_dataset(tmp_path / "photos", 16, test=4, masks=True)
    plain, refined = (
        evaluate(directory, PAPER, refine=refine, cache=cache, jobs=1)["approaches"]
        for refine in (False, True)
    )
    plain_scores, refined_scores = (
        [row.pop("label_maps") for row in rows.values()] for rows in (plain, refined)
    )
    assert plain == refined
    assert plain_scores != refined_scores
    assert network.encoded_count == 4
