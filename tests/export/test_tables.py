import csv

import numpy as np
import pytest

from engine.export.tables import write_approach_table, write_word_table
from engine.models.method import Method
from engine.models.threshold_curves import ThresholdCurves
from engine.utils.errors import OverwriteError, RegionlensError

WORDS = ("$5 & <b>50%_off", "=1+1", "Výlet", "空")
PROVENANCE = {"method": Method(), "split": "test"}


def make_curves(words=WORDS):
    """Make curves with 4 positives per word: 4 of 8 predictions are correct at 0.2, and 1 of 1 at 0.6."""
    ones = np.ones(len(words), int)
    predicted, correct = np.outer([8, 1], ones), np.outer([4, 1], ones)
    return ThresholdCurves(
        np.array([0.2, 0.6]), words, 10, 4 * ones, predicted, correct, np.array([1.0, 0.5])
    )


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def read_latex_rows(path):
    return [line for line in path.read_text("utf-8").splitlines() if line.endswith(r"\\")][1:]


def test_write_word_table_as_csv(tmp_path):
    write_word_table(make_curves(), 0.6, tmp_path / "words.CSV", **PROVENANCE)
    rows = read_csv(tmp_path / "words.CSV")
    assert list(rows[0])[:7] == ["word", "examples", "predicted", "correct", "precision", "recall", "f1"]
    assert [row["word"] for row in rows] == ["$5 & <b>50%_off", "'=1+1", "Výlet", "空"]
    assert ",".join(rows[3].values()) == "空,4,1,1,1.0,0.25,0.4,0.6,dinov2 + learned,4 6 8,test,0.625"


def test_write_word_table_as_latex(tmp_path):
    write_word_table(make_curves(), 0.2, tmp_path / "words.tex", **PROVENANCE)
    assert read_latex_rows(tmp_path / "words.tex") == [
        rf"{word} & 4 & 8 & 4 & 0.500 & 1.000 & 0.667 & 0.625 \\"  # AP = 0.25 × 1 + 0.75 × 0.5
        for word in (r"\$5 \& \textless{}b\textgreater{}50\%\_off", "=1+1", "Výlet", "空")
    ]
    assert (tmp_path / "words.tex").read_text("utf-8").splitlines()[0] == (
        "% dinov2 + learned; levels 4, 6, 8; confidence threshold 0.2; test split, 10 photos; mAP 0.625"
    )


@pytest.mark.parametrize(
    ("word", "escaped"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("[1] a--b", "{[}1{]} a-{}-b"),
        ("*~^#", r"{*}\textasciitilde{}\textasciicircum{}\#"),
    ],
)
def test_latex_table_escapes_words(tmp_path, word, escaped):
    write_word_table(make_curves((word,)), 0.2, tmp_path / "words.tex", **PROVENANCE)
    assert read_latex_rows(tmp_path / "words.tex")[0].startswith(f"{escaped} & 4")


def test_long_latex_table_uses_longtable(tmp_path):
    write_word_table(
        make_curves(tuple(f"w{index}" for index in range(200))), 0.2, tmp_path / "words.tex", **PROVENANCE
    )
    assert r"\begin{longtable}" in (tmp_path / "words.tex").read_text("utf-8")


def test_write_approach_table_as_latex(tmp_path):
    curves = {"Multi-Seg": make_curves(), "4-Seg": make_curves(WORDS[:2])}
    write_approach_table(curves, 0.2, tmp_path / "a.tex", **PROVENANCE)
    assert read_latex_rows(tmp_path / "a.tex") == [
        r"Multi-Seg & 0.500 & 1.000 & 0.667 & 4 & 16 \\",
        r"4-Seg & 0.500 & 1.000 & 0.667 & 2 & 8 \\",
    ]


def test_table_reports_nearest_measured_threshold(tmp_path):
    write_approach_table({"4-Seg": make_curves()}, 0.9, tmp_path / "a.csv", **PROVENANCE)
    write_word_table(make_curves(), 0.9, tmp_path / "w.csv", **PROVENANCE)
    rows = read_csv(tmp_path / "a.csv") + read_csv(tmp_path / "w.csv")
    assert {(row["threshold"], row["recall"]) for row in rows} == {("0.6", "0.25")}


@pytest.mark.parametrize("name", ["table.csv", "table.tex"])
def test_table_writers_overwrite_only_generated_files(tmp_path, name):
    path = tmp_path / name
    path.write_text("word,my notes\n")
    with pytest.raises(OverwriteError):
        write_word_table(make_curves(), 0.2, path, **PROVENANCE)
    assert path.read_text() == "word,my notes\n"
    write_word_table(make_curves(), 0.2, path, overwrite=True, **PROVENANCE)
    write_approach_table({"4-Seg": make_curves()}, 0.2, path, **PROVENANCE)
    write_word_table(make_curves(), 0.2, path, **PROVENANCE)
    assert "空" in path.read_text("utf-8")


def test_table_writers_protect_edited_latex(tmp_path):
    path = tmp_path / "table.tex"
    write_word_table(make_curves(), 0.2, path, **PROVENANCE)
    path.write_bytes(path.read_bytes().replace(b"Word", b"Label"))
    with pytest.raises(OverwriteError):
        write_word_table(make_curves(), 0.2, path, **PROVENANCE)


def test_table_writers_reject_unknown_extension(tmp_path):
    with pytest.raises(RegionlensError, match=r"\.csv or \.tex"):
        write_word_table(make_curves(), 0.2, tmp_path / "table.xlsx", **PROVENANCE)
