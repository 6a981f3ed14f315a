import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from app import main
from engine import Method, RegionlensError, Review, Study, evaluate, load_dataset, save_space, train
from engine.analysis.comparison import compare
from engine.analysis.region_sweep import RegionSweep
from engine.metrics.segmentation import Confusion
from engine.metrics.threshold_curves import compute_deltas_from_scores
from tests.synthetic_data import write_dataset

PAPER, LEARNED = Method("classic", "paper"), Method("classic", "learned")


@pytest.fixture(name="dataset")
def create_dataset(tmp_path):
    return load_dataset(write_dataset(tmp_path / "photos", 20, test=5, masks=True))


def train_study(dataset, method):
    return Study(dataset, train(dataset, method))


@given(
    st.sampled_from([("background", "a", "b"), ("c", "a", "b")]),
    arrays(int, (3, 4), elements=st.integers(-1, 2)),
    arrays(int, (3, 4), elements=st.integers(-1, 2)),
    arrays(np.float32, (3, 4), elements=st.sampled_from([0, 0.125, 0.25, 0.5, 0.75, 1])),
)
def test_region_sweep_matches_confusion_at_each_threshold(classes, mask, words, scores):
    vocabulary, thresholds = ("a", "b", "other"), np.array([0, 0.25, 0.6, 0.75])
    changes = compute_deltas_from_scores(Confusion(classes, vocabulary), mask, words, scores, thresholds)
    sweep = RegionSweep(thresholds, classes, vocabulary, np.array([0]), changes)
    for threshold in thresholds:
        expected = Confusion(classes, vocabulary)
        expected.add_photo(mask, np.where((scores >= threshold) & (scores > 0), words, -1))
        assert sweep.confusion(threshold).matrix().tolist() == expected.matrix().tolist()
        assert sweep.mean_iou_at(threshold) == pytest.approx(expected.compute_metrics()["mean_iou"])


@pytest.mark.parametrize("method", [PAPER, LEARNED], ids=str)
def test_region_sweep_matches_evaluate(dataset, method):
    study = train_study(dataset, method)
    sweep = study.region_sweep("test")
    for threshold, tolerance in ((study.space.threshold, 1e-9), (0.99, 0.02)):
        label_map_metrics = evaluate(dataset, method, threshold=threshold)["approaches"]["Multi-Seg"][
            "label_maps"
        ]
        assert sweep.mean_iou_at(threshold) == pytest.approx(label_map_metrics["mean_iou"], abs=tolerance)
    assert sorted(sweep.photo_indices) == [15, 16, 17, 18, 19]


def test_region_sweep_ignores_test_review(dataset):
    space = train(dataset, PAPER)

    def compute_accuracies(dataset):
        sweep = Study(dataset, space).region_sweep("test")
        return dict(
            zip(
                sweep.photo_indices.tolist(),
                sweep.confusion(space.threshold).compute_photo_accuracies(),
                strict=True,
            )
        )

    expected = compute_accuracies(dataset)
    review = Review.open(dataset)
    review.accept(dataset.photos[-1:], dataset.photos[-1].keywords[0], at=(1, 1))
    review.reject(dataset.photos[-2:-1], dataset.photos[-2].keywords[0])
    assert compute_accuracies(review.apply(dataset)) == expected


def test_compare_scores_same_photos_and_shared_words(dataset):
    without_red = load_dataset(dataset.root, leave_out=["red"])
    first, second = train_study(dataset, LEARNED), Study(dataset, train(without_red, PAPER))
    for split, photo_count in (("validation", 15), ("test", 5)):
        comparison = compare(first, second, split)
        assert [sweep.photo_count for sweep in comparison.curves] == [photo_count, photo_count]
        assert comparison.vocabulary == second.space.vocabulary
    first_row, second_row, difference_row = comparison.table()
    assert (
        second_row["micro_f1"]
        == second.curves("test")["Multi-Seg"].get_metrics_at(second.space.threshold)["micro_f1"]
    )
    assert difference_row["f1"] == pytest.approx(first_row["f1"] - second_row["f1"])
    gaps = [abs(entry.first - entry.second) for entry in comparison.differences()]
    assert gaps == sorted(gaps, reverse=True) and gaps[0] > 0
    word_differences = replace(comparison, region_sweeps=None).differences()
    assert sorted(entry.photo for entry in word_differences) == [15, 16, 17, 18, 19]
    with pytest.raises(RegionlensError, match="same dataset"):
        compare(first, Study("demo", first.space))


def test_compare_with_itself_has_zero_difference(dataset):
    study = train_study(dataset, PAPER)
    difference_row = compare(study, study).table()[2]
    assert (
        difference_row["mean_iou"],
        difference_row["intervals"]["f1"],
        difference_row["intervals"]["mean_iou"],
    ) == (0, [0, 0], [0, 0])


def run_figure_command(kind, dataset, output_path, *options):
    return main(
        [
            "figure",
            kind,
            str(dataset.root),
            "--descriptor",
            "classic",
            "--out",
            str(output_path),
            *map(str, options),
        ]
    )


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_tables_match_evaluate_miou_and_intervals(dataset, tmp_path):
    assert run_figure_command("approach-table", dataset, tmp_path / "a.csv", "--threshold", 0.5) == 0
    report = evaluate(dataset, LEARNED, threshold=0.5)["approaches"]
    for row in read_csv_rows(tmp_path / "a.csv"):
        label_map_metrics = report[row["approach"]]["label_maps"]
        written = [float(row[key]) for key in ("mean_iou", "mean_iou_low", "mean_iou_high")]
        assert written == pytest.approx(
            [label_map_metrics["mean_iou"], *label_map_metrics["mean_iou_interval"]], abs=1e-5
        )
        assert float(row["f1_low"]) <= float(row["f1"]) <= float(row["f1_high"])
    assert run_figure_command("word-table", dataset, tmp_path / "w.csv", "--threshold", 0.5) == 0
    ious = {row["word"]: float(row["iou"]) for row in read_csv_rows(tmp_path / "w.csv") if row["iou"]}
    classes = report["Multi-Seg"]["label_maps"]["classes"]
    assert ious == pytest.approx({name: entry["iou"] for name, entry in classes.items()}, abs=1e-5)


def test_figure_command_writes_comparisons_and_error_columns(dataset, tmp_path, capfd):
    save_space(train(dataset, LEARNED), tmp_path / "old.space")
    assert (
        run_figure_command(
            "comparison-table", dataset, tmp_path / "c.csv", "--against", tmp_path / "old.space"
        )
        == 0
    )
    assert [row["space"] for row in read_csv_rows(tmp_path / "c.csv")] == [
        "classic + learned",
        "old",
        "Difference",
    ]
    assert (
        run_figure_command("comparison", dataset, tmp_path / "c.svg", "--truth", "--errors", "--dpi", 40) == 0
    )
    assert (
        run_figure_command(
            "regions", dataset, tmp_path / "r.svg", "--truth", "--errors", "--colour", "Blue=#123456"
        )
        == 0
    )
    assert run_figure_command("comparison-curves", dataset, tmp_path / "p.svg") == 0
    for name, texts in (
        ("c", ("classic + paper", "% correct")),
        ("r", ("Ground truth", "#123456")),
        ("p", ("mIoU",)),
    ):
        assert all(text in (tmp_path / f"{name}.svg").read_text("utf-8") for text in texts)
    assert main(["figure", "regions", "demo", "--truth", "--out", str(tmp_path / "d.png")]) == 1
    assert "need a dataset with masks" in capfd.readouterr().err
