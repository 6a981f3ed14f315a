"""A metric is reported only for the split, threshold or segment that it was computed on."""

import re

import pytest

from app import main
from engine import Method, RegionlensError, Study, evaluate, load_dataset, train
from tests.synthetic_data import write_dataset

PAPER, LEARNED = Method("classic", "paper"), Method("classic", "learned")


@pytest.fixture(name="dataset")
def create_dataset(tmp_path):
    return load_dataset(write_dataset(tmp_path / "photos", 20, test=5))


def test_curves_validates_split_name(dataset, tmp_path):
    study = Study(dataset, train(dataset, PAPER))
    assert [study.curves(split)["4-Seg"].photo_count for split in ("val", "validation", "test")] == [
        15,
        15,
        5,
    ]
    with pytest.raises(RegionlensError, match=r"`split` must be .* not 'train'"):
        study.curves("train")
    with pytest.raises(RegionlensError, match="no keyworded test photos"):
        Study(write_dataset(tmp_path / "untested", 3), study.space).curves("test")


def test_unswept_threshold_is_added_by_training_or_rejected(tmp_path, capfd):
    space = train("demo", PAPER, threshold=0.3)
    sweep = space.validation["Multi-Seg"]
    assert sweep.get_metrics_at(0.3)["correct_words"] != sweep.get_metrics_at(0.65)["correct_words"]
    with pytest.raises(RegionlensError, match=r"Nothing was measured at the threshold 0\.5"):
        sweep.get_metrics_at(0.5)
    command = "train demo --descriptor classic --rule paper --threshold 0.3 --out"
    assert main([*command.split(), str(tmp_path / "a.space")]) == 0
    printed = [
        float(number) for number in re.findall(r"\b0\.\d\d\b", capfd.readouterr().err.splitlines()[-1])
    ]
    metrics = ("micro_precision", "micro_recall", "precision", "recall")
    assert printed == [round(sweep.get_metrics_at(0.3)[metric], 2) for metric in metrics]


def test_evaluate_at_zero_threshold_matches_annotations():
    study = Study("demo", train("demo", LEARNED))
    annotations = study.annotations(study.dataset.test, threshold=0)
    is_correct = [
        word.word in annotation.photo.keywords for annotation in annotations for word in annotation.words
    ]
    metrics = evaluate("demo", LEARNED, threshold=0)["approaches"]["Multi-Seg"]["at_threshold"]
    assert metrics["micro_precision"] == pytest.approx(sum(is_correct) / len(is_correct))


@pytest.mark.parametrize(
    ("level", "segment", "name"), [(4, 7, "segment"), (6, -1, "segment"), (5, 0, "level")]
)
def test_invalid_level_or_segment_is_rejected(dataset, level, segment, name):
    prediction = Study(dataset, train(dataset, PAPER)).place(dataset.photos[0])
    with pytest.raises(RegionlensError, match=f"`{name}` must be"):
        prediction.annotate(0.8).best_words(level, segment)
    with pytest.raises(RegionlensError, match=f"`{name}` must be"):
        prediction.evidence(level, segment, "red", 0.8)


def test_cached_results_are_recomputed_when_missing_photo_returns(dataset, tmp_path):
    study, photo = Study(dataset, train(dataset, LEARNED)), dataset.photos[-1]

    def get_coverage():
        predicted_indices = set(
            study.predict_dataset().get_predicted_words(study.space.threshold)["photo"].tolist()
        )
        return len(dataset.photos) - 1 in predicted_indices, study.curves("test")["Multi-Seg"].photo_count

    photo.path.rename(tmp_path / "away")
    assert get_coverage() == get_coverage() == (False, 4)
    (tmp_path / "away").rename(photo.path)
    assert get_coverage() == (True, 5)
