import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from engine import Cache, Method, RegionlensError, Study, evaluate, load_dataset, train
from engine.datasets.ground_truth import load_ground_truth
from engine.networks.network import Network
from engine.training.train import find_trained_space
from engine.utils.serialization import serialize_document
from tests.synthetic_data import make_two_color_photo, write_dataset, write_manifest

parametrize_rules = pytest.mark.parametrize(
    "method", [Method("classic", "learned"), Method("classic", "paper")], ids=str
)


def replace_keywords(dataset, get_keywords):
    photos = (
        replace(photo, keywords=tuple(get_keywords(index, photo)))
        for index, photo in enumerate(dataset.photos)
    )
    return replace(dataset, photos=tuple(photos))


@pytest.fixture(name="dataset")
def create_dataset(tmp_path):
    return load_dataset(write_dataset(tmp_path / "photos", 40, test=10, masks=True))


@pytest.mark.parametrize("method", [Method(), Method("classic", "paper")], ids=str)
def test_demo_is_pretrained_and_needs_no_network(method, monkeypatch):
    monkeypatch.setattr(Network, "_get_graph", None)
    demo = load_dataset("demo")
    study = Study(demo, find_trained_space(demo, method))
    assert "sky" in [word.word for word in study.annotations()[0].words]
    assert list(study.curves("test")) == ["Multi-Seg", "4-Seg", "6-Seg", "8-Seg"]


@parametrize_rules
def test_training_ignores_test_rows_file_order_and_cache(dataset, method, tmp_path):
    corrupted = replace_keywords(
        dataset, lambda _, photo: ["wrong"] if photo.split == "test" else photo.keywords
    )
    reversed_dataset = replace(corrupted, photos=corrupted.photos[::-1])
    serialized = serialize_document(train(dataset, method))
    assert serialize_document(train(reversed_dataset, method, cache=Cache(tmp_path / "cold"))) == serialized
    assert serialize_document(find_trained_space(dataset, method)) == serialized
    assert str(tmp_path).encode() not in serialized
    assert find_trained_space(replace_keywords(dataset, lambda *_: ["new"]), method) is None


@parametrize_rules
def test_evaluate_matches_study_curves(dataset, method):
    report, truth = evaluate(dataset, method), load_ground_truth(dataset)
    study = Study(dataset, train(dataset, method))
    for name, sweep in study.curves("test").items():
        assert (
            report["approaches"][name]["curves"]["correct_words"] == sweep.metrics["correct_words"].tolist()
        )
    multi_seg = report["approaches"]["Multi-Seg"]
    assert multi_seg["threshold"] == study.space.threshold
    correct_count = sum(
        word.word in annotation.photo.keywords
        for annotation in study.annotations(dataset.test)
        for word in annotation.words
    )
    assert multi_seg["at_threshold"]["correct_words"] == correct_count >= 18
    correct_pixel_maps = [
        np.array([*study.space.vocabulary, None])[annotation.fused((72, 48))]
        == np.array(truth.classes)[truth.load_mask(annotation.photo)]
        for annotation in study.annotations(dataset.test)
    ]
    assert multi_seg["label_maps"]["per_pixel_accuracy"] == pytest.approx(np.mean(correct_pixel_maps))
    assert multi_seg["intervals"]["f1"][0] <= multi_seg["f1"] + 1e-9 <= multi_seg["intervals"]["f1"][1] + 2e-9


def test_cross_validation_does_not_leak_through_duplicates(tmp_path):
    """Keywords drawn at random cannot be learned; only a leak through the copies could score well."""
    rng, rows = np.random.default_rng(0), [("image", "keywords")]
    for seed in range(40):
        word = f"w{rng.integers(6)}"
        for extension in ("png", "bmp"):
            make_two_color_photo(seed)[0].save(tmp_path / f"{seed}.{extension}")
            rows.append((f"{seed}.{extension}", word))
    write_manifest(tmp_path, rows)
    report = evaluate(load_dataset(tmp_path), Method("classic"))
    assert (report["split"], report["scored_photos"]) == ("held-out", 40)
    assert report["approaches"]["Multi-Seg"]["at_threshold"]["micro_f1"] < 0.45


def test_study_matches_keywords_case_insensitively(dataset):
    space = train(dataset, Method("classic"))
    uppercase_study = Study(replace_keywords(dataset, lambda _, photo: map(str.upper, photo.keywords)), space)
    assert uppercase_study.dataset.photos == dataset.photos


def test_find_training_photos_locates_moved_photos(dataset, tmp_path):
    study = Study(dataset, train(dataset, Method("classic")))
    prediction = study.place(dataset.test[0])
    word = prediction.annotate(0.5).words[0]
    evidence = prediction.evidence(word.level, word.segment, word.word, 0.5)[0]
    assert word.word in study.find_training_photo(evidence).keywords
    shutil.move(dataset.root, tmp_path / "elsewhere")
    assert study.find_training_photo(evidence) is None
    assert study.find_training_photos(tmp_path / "elsewhere") == 30
    assert study.find_training_photo(evidence).path.parent.name == "elsewhere"


def test_train_rejects_empty_or_oversized_vocabulary(dataset, monkeypatch):
    with pytest.raises(RegionlensError, match="No training photo has a keyword"):
        train(replace_keywords(dataset, lambda *_: []), Method("classic"))
    monkeypatch.setattr("engine.training.inputs.MAX_WORDS", 4)
    with pytest.raises(RegionlensError, match="5 different keywords; the limit is 4"):
        train(dataset, Method("classic"))


@parametrize_rules
@pytest.mark.parametrize(
    "get_keywords",
    [
        lambda index, photo: photo.keywords if index == 0 else [],
        lambda index, photo: ["only"],
        lambda index, photo: ["everywhere", *photo.keywords],
        lambda index, photo: [*photo.keywords, *(f"{index}-{n}" for n in range(167))],
    ],
    ids=["one photo", "one word", "a word on every photo", "5,000 words"],
)
def test_degenerate_keywords_give_finite_scores(dataset, method, get_keywords):
    dataset = replace_keywords(dataset, get_keywords)
    study = Study(dataset, train(dataset, replace(method, levels=(4,))))
    annotations = list(study.annotations(dataset.photos[30:]))
    assert all(0 < word.score <= 1.0001 for annotation in annotations for word in annotation.words)
    assert all(np.isfinite(annotation.scores).all() for annotation in annotations)
    assert all(np.isfinite(curve).all() for curve in study.curves("validation")["4-Seg"].metrics.values())
    for word in {"only", "everywhere"}.intersection(study.space.vocabulary):
        assert (
            sum(word in [predicted.word for predicted in annotation.words] for annotation in annotations) >= 9
        )


@parametrize_rules
def test_identical_photos_are_one_example(tmp_path, method):
    for number in range(5):
        Image.new("RGB", (30, 20), "teal").save(tmp_path / f"{number}.png")
    write_manifest(tmp_path, [("image", "keywords"), *((f"{n}.png", "ab"[n % 2]) for n in range(5))])
    dataset = load_dataset(tmp_path)
    space = train(dataset, method)
    assert (space.photo_count, space.example_counts.tolist()) == (1, [1, 1])
    assert Study(dataset, space).annotations()[0].words == ()
    with pytest.raises(RegionlensError, match="two or more different"):
        evaluate(dataset, method)


@parametrize_rules
def test_evaluate_lists_unseen_test_words_without_scoring_them(dataset, method):
    report = evaluate(
        replace_keywords(dataset, lambda _, photo: ["novel"] if photo.split == "test" else photo.keywords),
        method,
    )
    assert (report["unseen_words"], report["scored_words"]) == (["novel"], 0)
    assert report["approaches"]["Multi-Seg"]["f1"] == 0


@parametrize_rules
def test_annotations_do_not_depend_on_batching(dataset, method, monkeypatch):
    monkeypatch.setattr("engine.analysis.annotations._BATCH_SIZE", 7)
    study = Study(dataset, train(dataset, method))
    batched = study.annotations()
    for index in (0, 8, -1, 6):
        single = study.place(dataset.photos[index]).annotate(study.space.threshold)
        assert (batched[index].words, batched[index].labels) == (single.words, single.labels)


def test_find_evidence_at_matches_segment_evidence(tmp_path):
    """The segment index is read from a uint8 map, and its row times the training photo count exceeds 255."""
    dataset = load_dataset(write_dataset(tmp_path, 31, test=1))
    prediction = Study(dataset, train(dataset, Method("classic", "paper"))).place(dataset.test[0])
    segment_map = prediction.regions.segment_map(8)
    for segment in range(8):
        y, x = (np.argwhere(segment_map == segment)[0] + 0.5) / segment_map.shape
        word = prediction.annotate(0.65).best_words(8, segment)[0][0]
        expected = prediction.evidence(8, segment, word, 0.65)
        assert expected and prediction.find_evidence_at(x, y, word, 0.65) == expected
        assert prediction.evidence(8, np.uint8(segment), word, 0.65) == expected
