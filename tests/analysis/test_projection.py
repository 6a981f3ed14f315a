"""Embeddings, their projection and its colors."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from app import main
from engine import (
    Cache,
    Method,
    RegionlensError,
    Study,
    compute_embeddings,
    compute_projection,
    load_dataset,
    projection_figure,
    train,
    write_embeddings,
)
from engine.analysis import projection as projection_module
from engine.analysis.projection import compute_tsne, generate_projections
from engine.analysis.scatter import NO_CATEGORY, build_scatter
from engine.utils.arrays import l2_normalize
from tests.synthetic_data import write_dataset


@pytest.fixture(name="studies", scope="module")
def create_studies(tmp_path_factory):
    cache = Cache(tmp_path_factory.mktemp("cache"))
    dataset = load_dataset(write_dataset(tmp_path_factory.mktemp("data") / "photos", 20, test=2), cache=cache)
    return {
        rule: Study(
            dataset, train(dataset, Method("classic", rule), cache=cache, jobs=1), cache=cache, jobs=1
        )
        for rule in ("paper", "learned")
    }


@pytest.mark.parametrize("threshold", [0.7, 0.9])
def test_paper_vectors_reproduce_the_scores_as_cosines(studies, threshold):
    study = studies["paper"].with_space(studies["paper"].space.with_threshold(threshold))
    embeddings, photo = compute_embeddings(study), study.dataset.test[0]
    segments = embeddings.vectors[embeddings.photos.index(photo)]
    cosines = l2_normalize(segments.astype(float)) @ l2_normalize(embeddings.word_vectors.astype(float)).T
    assert cosines.any()
    assert cosines == pytest.approx(study.place(photo).annotate(threshold).scores, abs=1e-6)
    assert np.array_equal(compute_embeddings(study, "photos").vectors, embeddings.vectors.any(axis=1))


@pytest.mark.parametrize("rule", ["paper", "learned"])
def test_points_have_the_words_of_the_annotations(studies, rule):
    study = studies[rule]
    projection = compute_projection(study)
    scatter, annotations = build_scatter(projection, study, "error"), study.annotations()
    assert len(projection) + projection.zero_vector_count == 18 * len(study.dataset.photos)
    for index, photo_index in enumerate(projection.photo_indices):
        label = annotations[photo_index].labels[projection.segment_indices[index]]
        assert (scatter.get_word(index), scatter.get_segment(index)) == (
            label.word,
            (label.level, label.segment),
        )
        if label.word is None:
            assert scatter.category_indices[index] == NO_CATEGORY
        elif keywords := scatter.get_photo(index).keywords:
            expected = "a keyword" if label.word in keywords else "not a keyword"
            assert scatter.categories[scatter.category_indices[index]].name == expected
    for marker in scatter.markers:
        is_at_marker = (projection.positions == np.float32([marker.x, marker.y])).all(axis=1)
        assert marker.word in map(scatter.get_word, np.flatnonzero(is_at_marker))
    levels = build_scatter(projection, study, "level").categories
    assert [category.name for category in levels] == ["K = 4", "K = 6", "K = 8"]


def test_a_word_threshold_unlabels_only_that_word(studies):
    study = studies["learned"]
    projection = compute_projection(study)
    before = build_scatter(projection, study)
    word = before.get_word(np.where(before.word_indices >= 0, before.scores, 1).argmin())
    after = build_scatter(projection, study.with_space(study.space.with_word_thresholds({word: 0.99})))
    changed_indices = np.flatnonzero(before.word_indices != after.word_indices)
    assert {(before.get_word(index), after.get_word(index)) for index in changed_indices} == {(word, None)}


def test_previews_come_first_and_the_final_projection_is_cached(studies, monkeypatch):
    monkeypatch.setattr(projection_module, "_PREVIEW_PHOTO_COUNT", 4)
    study = studies["learned"]
    photo_count, projections = len(study.dataset.photos), list(generate_projections(study, "photos"))
    expected = [(4, False), (photo_count, False), (photo_count, True)]
    assert [(len(projection), projection.is_final) for projection in projections] == expected
    (cached,) = generate_projections(study, "photos")
    assert np.array_equal(cached.positions, projections[-1].positions)


def test_points_outside_the_fitted_sample_join_their_cluster(monkeypatch):
    monkeypatch.setattr(projection_module, "_MAX_FIT_POINT_COUNT", 120)
    cluster_indices = np.arange(150) % 3
    positions = compute_tsne(
        np.eye(3, 8)[cluster_indices] + np.random.default_rng(0).normal(0, 0.05, (150, 8))
    )
    nearest = np.linalg.norm(positions[120:, None] - positions[:120], axis=2).argmin(axis=1)
    assert np.array_equal(cluster_indices[nearest], cluster_indices[120:])


def test_degenerate_inputs(studies):
    assert np.isfinite(compute_tsne(np.zeros((12, 4), np.float32))).all()
    study = studies["learned"]
    single = study.with_dataset(replace(study.dataset, photos=study.dataset.photos[:1]))
    assert compute_projection(single, "photos").positions.tolist() == [[0.5, 0.5]]
    study = studies["paper"].with_space(studies["paper"].space.with_threshold(1))
    projection = compute_projection(study.with_dataset(replace(study.dataset, photos=study.dataset.test[:1])))
    assert (len(projection), projection.zero_vector_count) == (0, 18)
    with pytest.raises(RegionlensError, match="no point to draw"):
        projection_figure(projection, study)
    with pytest.raises(RegionlensError, match="`unit` must be"):
        compute_projection(study, "pixels")


def test_embeddings_never_replace_a_foreign_file(studies, tmp_path):
    embeddings, path = compute_embeddings(studies["learned"]), tmp_path / "vectors.npz"
    path.write_bytes(b"mine")
    with pytest.raises(RegionlensError):
        write_embeddings(embeddings, path)
    write_embeddings(embeddings, path, overwrite=True)
    write_embeddings(embeddings, path)
    with np.load(path) as arrays:
        assert np.array_equal(arrays["vectors"], embeddings.vectors)
        assert arrays["levels"].tolist() == [4] * 4 + [6] * 6 + [8] * 8


def test_commands_export_vectors_positions_and_the_figure(studies, tmp_path):
    study = studies["paper"]
    options = [str(study.dataset.root), "--descriptor", "classic", "--rule", "paper", "--unit", "photos"]
    options += ["--cache-dir", str(study.extractor.cache.directory), "--out"]
    assert main(["figure", "projection", *options, str(tmp_path / "a.svg"), "--color-by", "directory"]) == 0
    assert "by directory" in (tmp_path / "a.svg").read_text("utf-8")
    assert [main(["embed", *options, str(tmp_path / name)]) for name in ("a.npz", "a.csv", "a.txt")] == [
        0,
        0,
        1,
    ]
    with np.load(tmp_path / "a.npz") as arrays:
        assert arrays["words"].tolist() == list(study.space.vocabulary)
        matched_names = arrays["images"][arrays["vectors"].any(axis=1)]
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert sorted(row["image"] for row in rows) == sorted(matched_names)
