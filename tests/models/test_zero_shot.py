"""Zero-shot words. The demo bundles the embeddings of its photos and words, so no network runs."""

from dataclasses import replace

import numpy as np
import pytest

from app import main
from engine import Extractor, Method, RegionlensError, Study, evaluate, load_dataset, load_space, train
from engine.datasets.word_list import parse_word_descriptions, read_word_list
from engine.models import zero_shot
from engine.regions.features import extract_features
from engine.training.inputs import build_training_set
from engine.training.train import fit_approaches
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.errors import ignore_progress

SEMANTIC = Method("semantic")


@pytest.fixture(name="demo", scope="module")
def load_demo():
    return load_dataset("demo")


@pytest.fixture(name="unlabeled_demo", scope="module")
def load_unlabeled_demo(demo):
    return replace(demo, photos=tuple(replace(photo, keywords=()) for photo in demo.photos))


def fit_photo_level_space(dataset, method=SEMANTIC):
    """Fit only the first approach, without the patch classifier, for tests of photo-level predictions."""
    training_set = build_training_set(dataset, method, Extractor(method.descriptor), ignore_progress)
    return next(fit_approaches(replace(training_set, regions=lambda photos: ()), method, ignore_progress))


def predict_probabilities(space, photos, word):
    features = extract_features(photos, Extractor(space.method.descriptor), ignore_progress)[1]
    scores = space.rule.score_photos(features, np.full(len(photos), -1))
    return np.array([photo_scores.probabilities[space.vocabulary.index(word)] for photo_scores in scores])


def compute_micro_f1(space, photos):
    features = extract_features(photos, Extractor(space.method.descriptor), ignore_progress)[1]
    words = space.predict_words(photos, features, ignore_progress).get_words_at(space.threshold)
    truth = KeywordMatrix.from_keywords((photo.keywords for photo in photos), space.vocabulary)
    return 2 * truth.has_entries(words["photo"], words["word"]).sum() / (len(words) + len(truth.word_indices))


def test_zero_shot_words_label_photos_and_regions(demo, unlabeled_demo):
    space = train(unlabeled_demo, SEMANTIC, words=["sky", "grass", "fish", "windmill", "piano"])
    assert (space.photo_count, space.meanings.shape) == (0, (5, 768))
    assert [note.kind for note in space.notes] == ["estimates"]
    annotations = Study(unlabeled_demo, space).annotations(unlabeled_demo.photos[::3])
    for word in ("fish", "windmill"):
        is_present = np.array([annotation.photo.path.name.startswith(word) for annotation in annotations])
        is_predicted = np.array(
            [word in [predicted.word for predicted in annotation.words] for annotation in annotations]
        )
        assert is_predicted[is_present].mean() >= 0.7
        assert is_predicted[~is_present].mean() <= 0.06
    assert not any(predicted.word == "piano" for annotation in annotations for predicted in annotation.words)
    assert {"sky", "grass"} <= {label.word for annotation in annotations for label in annotation.labels}


def test_micro_f1_increases_with_keyworded_photo_count(demo, unlabeled_demo):
    words = tuple({word for photo in demo.training for word in photo.keywords})
    scores = []
    for count in (0, 20, 141):
        keyworded = set(demo.training[:: 141 // count][:count]) if count else set()
        photos = (
            photo if photo in keyworded else unlabeled_photo
            for photo, unlabeled_photo in zip(demo.photos, unlabeled_demo.photos, strict=True)
        )
        scores.append(
            compute_micro_f1(
                fit_photo_level_space(replace(demo, photos=tuple(photos), words=words)), demo.test
            )
        )
    assert 0.65 < scores[0] < scores[1] < scores[2]
    assert scores[2] > 0.85


def test_keyworded_photos_are_not_negatives_for_zero_shot_word(demo):
    space = fit_photo_level_space(replace(demo, words=("giraffe",)))
    is_giraffe = np.array([photo.path.name.startswith("giraffe") for photo in demo.photos])
    is_predicted = predict_probabilities(space, demo.photos, "giraffe") >= space.threshold
    assert is_predicted[is_giraffe].all()
    assert is_predicted[~is_giraffe].sum() <= 2
    assert [(note.kind, note.words) for note in space.notes] == [("estimates", ("giraffe",))]


def test_rejections_lower_zero_shot_probabilities(unlabeled_demo):
    fish = [photo for photo in unlabeled_demo.photos if photo.path.name.startswith("fish")]
    photos = tuple(
        replace(photo, rejected=("fish",)) if photo in fish[::2] else photo for photo in unlabeled_demo.photos
    )
    before, after = (
        fit_photo_level_space(replace(unlabeled_demo, photos=variant, words=("fish",)))
        for variant in (unlabeled_demo.photos, photos)
    )
    assert (
        predict_probabilities(after, fish[1::2], "fish").mean()
        < predict_probabilities(before, fish[1::2], "fish").mean() / 2
    )


def test_wrong_text_embeddings_do_not_reduce_micro_f1(demo, monkeypatch):
    embed_texts = zero_shot.embed_texts

    def embed_permuted_texts(texts, *arguments):
        vectors = embed_texts(texts, *arguments)
        word_count = len({word for photo in demo.training for word in photo.keywords})
        vectors[:word_count] = np.roll(vectors[:word_count], 3, axis=0)
        return vectors

    monkeypatch.setattr(zero_shot, "embed_texts", embed_permuted_texts)
    assert (
        compute_micro_f1(fit_photo_level_space(demo), demo.test)
        >= compute_micro_f1(fit_photo_level_space(demo, Method()), demo.test) - 0.02
    )


def test_description_is_embedded_but_excluded_from_word(unlabeled_demo, monkeypatch):
    embed_texts = zero_shot.embed_texts
    monkeypatch.setattr(
        zero_shot,
        "embed_texts",
        lambda texts, *arguments: embed_texts(
            [{"Blades, windmill": "windmill"}.get(text, text) for text in texts], *arguments
        ),
    )
    space = fit_photo_level_space(replace(unlabeled_demo, words=("Blades: windmill",)))
    windmills = [photo for photo in unlabeled_demo.photos if photo.path.name.startswith("windmill")]
    assert np.median(predict_probabilities(space, windmills, "Blades")) > 0.5


def test_train_command_accepts_word_list(demo, tmp_path, capsys):
    (tmp_path / "photos").mkdir()
    for photo in demo.photos[:3]:
        (tmp_path / "photos" / photo.path.name).write_bytes(photo.path.read_bytes())
    (tmp_path / "words.txt").write_text("sky\npiano\n")
    arguments = [
        "train",
        str(tmp_path / "photos"),
        "--words",
        str(tmp_path / "words.txt"),
        "--out",
        str(tmp_path / "s"),
    ]
    assert main(arguments) == 0
    assert load_space(tmp_path / "s").vocabulary == ("piano", "sky")
    assert main([*arguments, "--descriptor", "classic"]) == 1
    assert "use the semantic descriptor" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        "sky\ncrane: the bird, standing\nvýlet\n".encode(),
        "\ufeffWords\r\n\r\n sky ,\r\n# birds\r\ncrane:the bird, standing\r\nvýlet".encode(),
        "sky\t\r\ncrane\tthe bird, standing\r\nvýlet\t\r\n".encode("utf-16"),
        'word,description\nsky,\ncrane,"the bird, standing"\n,\nvýlet,\n'.encode(),
        '- sky\n"crane: the bird, standing"\n3. výlet\nSky\n'.encode(),
    ],
)
def test_read_word_list_accepts_common_formats(tmp_path, content):
    (tmp_path / "words").write_bytes(content)
    assert parse_word_descriptions(read_word_list(tmp_path / "words")) == {
        "sky": "",
        "crane": "the bird, standing",
        "výlet": "",
    }


@pytest.mark.parametrize(
    ("text", "message"), [("sky\nsea, sand\n", "line 2.*several words"), ("\n,\n", "no words")]
)
def test_read_word_list_rejects_ambiguous_or_empty_list(tmp_path, text, message):
    (tmp_path / "words").write_text(text)
    with pytest.raises(RegionlensError, match=message):
        read_word_list(tmp_path / "words")


def test_parse_word_descriptions_uses_keyword_spelling():
    assert parse_word_descriptions(["SKY: above", "16:9"], ["sky", "16:9"]) == {"sky": "above", "16:9": ""}


def test_cross_validated_report_has_no_estimates_note(demo):
    """Each fold's space has under ten validation photos, but all eleven photos are scored."""
    photos = tuple(replace(photo, split=None) for photo in demo.training[:11])
    report = evaluate(replace(demo, photos=photos), SEMANTIC)
    assert report["scored_photos"] == 11
    assert "estimates" not in [note["kind"] for note in report["notes"]]
