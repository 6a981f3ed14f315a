"""Localization of words: the probability map and the background class."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from engine import Method, Study, load_dataset, train
from engine.models.learned.cluster_mil import Clusters, fit_cluster_margins
from engine.models.learned.config import ClusterMilConfig
from engine.regions.edge_refinement import upsample_labels
from engine.training.train import find_trained_space
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.arrays import l2_normalize
from engine.visualization.messages import describe_unlabeled_reason

SIZE = (240, 160)


@pytest.fixture(name="demo", scope="module")
def load_demo():
    return load_dataset("demo")


@pytest.fixture(name="study", scope="module")
def create_study(demo):
    return Study(demo, find_trained_space(demo, Method()))


def find_photo(dataset, name):
    return next(photo for photo in dataset.photos if photo.path.stem == name)


def annotate_photo(study, name, threshold=None, **options):
    return study.annotations([find_photo(study.dataset, name)], threshold, **options)[0]


def get_word_map(annotation, size=SIZE):
    return np.array([*annotation.vocabulary, ""])[annotation.fused(size)]


def test_cluster_mil_keeps_correlated_background_unlabeled():
    """Four clusters show the object; the other twelve are background mixed with the object's embedding."""
    rng = np.random.default_rng(0)
    things, background = rng.normal(size=(3, 192)), rng.normal(size=(5, 12, 192)).repeat(3, axis=0)
    word_indices = np.arange(15) % 3
    is_thing = np.arange(16) < 4
    tokens = np.hstack(
        [things[word_indices, None].repeat(4, axis=1), background + 0.5 * things[word_indices, None]]
    )
    tokens = (tokens + 0.2 * rng.normal(size=tokens.shape)).astype(np.float32)
    attention = np.tile(np.where(is_thing, 1.5, -0.5), (15, 1)).astype(np.float32)
    areas, border_fractions = np.full((15, 16), 1 / 16, np.float32), np.zeros_like(attention)
    clusters = Clusters(tokens, areas, attention, border_fractions, segment_fractions=np.ones((15, 16, 1)))
    keywords = KeywordMatrix.from_keywords([["abc"[word]] for word in word_indices], "abc")
    margins, thingness = fit_cluster_margins(
        l2_normalize(tokens - tokens.mean(axis=(0, 1))), clusters, keywords, ClusterMilConfig()
    )
    assert ((margins > 0) == is_thing).all()
    assert (thingness > 0.9).all()


def test_thing_only_keywords_leave_background_unlabeled(demo):
    thing_words = {"mammal", "bird"}
    photos = [
        replace(photo, keywords=tuple(thing_words.intersection(photo.keywords))) for photo in demo.photos
    ]
    dataset = replace(demo, photos=tuple(photos))
    camels = annotate_photo(Study(dataset, train(dataset)), "camels")
    words = get_word_map(camels)
    assert words[64, 156] == "mammal"
    assert not (words[:12] != "").any(), "the sky"
    assert 0.2 < (words == "mammal").mean() < 0.45
    for level in (4, 6, 8):
        sky = int(camels.regions.segment_map(level)[0, 0])
        assert camels.labels[camels.regions.get_segment_index(level, sky)].word is None
        assert "around it" in describe_unlabeled_reason(camels.diagnose_segment(level, sky))


def test_thing_and_stuff_keywords_cover_the_photo(study):
    words = get_word_map(annotate_photo(study, "camels"))
    assert (words[5, 20], words[64, 156], words[150, 120]) == ("sky", "mammal", "grass")
    assert (words != "").mean() > 0.9


def test_labels_are_monotonic_in_threshold_and_have_evidence(study):
    for photo in study.dataset.test[:6]:
        prediction = study.place(photo)
        low, high = prediction.annotate(0.3), prediction.annotate(0.9)
        assert ((high.fused(SIZE) == low.fused(SIZE)) | (high.fused(SIZE) < 0)).all()
        for annotation in (low, high):
            assert set(get_word_map(annotation).ravel()) <= {"", *(entry.word for entry in annotation.words)}
        words = get_word_map(low)
        for word in set(words.ravel()) - {""}:
            row, column = np.argwhere(words == word)[0]
            evidence = prediction.find_evidence_at(column / SIZE[0], row / SIZE[1], word, 0.3)
            assert evidence
            assert all(word in entry.keywords for entry in evidence)


def test_upsample_labels_aligns_boundary_with_image_edge():
    rows, columns = np.ogrid[:400, :600]
    disc = np.hypot(rows - 200, columns - 290) < 120
    image = Image.fromarray(np.where(disc[..., None], (200, 40, 40), (40, 60, 200)).astype(np.uint8))
    coarse = disc[4::8, 4::8].astype(np.uint8)
    assert (coarse.repeat(8, 0).repeat(8, 1) != disc).sum() > 1000
    assert (upsample_labels(coarse, image) != disc).sum() < 50


def test_label_map_is_computed_without_image_file(study, tmp_path):
    original = annotate_photo(study, "camels")
    without_file = study.place(replace(original.photo, path=tmp_path / "gone.jpg")).annotate(
        original.threshold
    )
    assert (without_file.fused((600, 400)) == original.fused((600, 400))).mean() > 0.97


def test_known_words_restricts_labels_to_keywords(study):
    photo = replace(find_photo(study.dataset, "camels"), keywords=("mammal",))
    annotation = study.annotations([photo], known_words=True)[0]
    assert set(get_word_map(annotation).ravel()) == {"", "mammal"}
    assert {label.word for label in annotation.labels} == {None, "mammal"}


def test_fused_accepts_list_or_array_size(study):
    annotation = annotate_photo(study, "camels")
    assert annotation.fused([40, 30]).shape == annotation.fused(np.array([40, 30])).shape == (30, 40)
