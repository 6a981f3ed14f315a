import csv

import pytest
from PIL import Image

from app import main
from engine.cli import figure

OFFLINE_OPTIONS = ("--descriptor", "classic", "--rule", "paper", "--jobs", "1")


def run_figure_command(kind, output_path, *options):
    try:
        return main(
            ["figure", kind, "demo", "--out", str(output_path), "--dpi", "50", *OFFLINE_OPTIONS, *options]
        )
    except SystemExit as exit_error:
        return exit_error.code


@pytest.fixture(name="no_training")
def disable_training(monkeypatch):
    monkeypatch.setattr(
        figure,
        "get_trained_space",
        lambda *_: pytest.fail("Training started before the arguments were rejected."),
    )


@pytest.mark.parametrize("kind", ["regions", "curves", "captions"])
def test_figure_command_needs_only_dataset_and_output(tmp_path, kind):
    assert run_figure_command(kind, tmp_path / "new/figure.png", "--threshold", "0.9", "--width", "4in") == 0
    with Image.open(tmp_path / "new/figure.png") as image:
        assert image.width == 200
        assert image.info["Description"].startswith("classic + paper; levels 4, 6, 8; match threshold t 0.9")


def test_figure_command_draws_named_photos_with_top_words(tmp_path):
    assert (
        run_figure_command(
            "captions", tmp_path / "a.svg", "--photos", "ibex", "Alpaca.jpg", "--names", "--top", "2"
        )
        == 0
    )
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert 0 < svg.index("photos/ibex.jpg") < svg.index("photos/alpaca.jpg")
    assert svg.count("✓\xa0") + svg.count("✗\xa0") == 4


@pytest.mark.parametrize(("output_directory", "options"), [("new", ["--batch"]), (".", [])])
def test_figure_command_writes_batch_to_directory(tmp_path, output_directory, options):
    assert (
        run_figure_command(
            "regions", tmp_path / output_directory, "--photos", "ibex", "alpaca", "--format", "PDF", *options
        )
        == 0
    )
    names = sorted(path.name for path in (tmp_path / output_directory / "photos").iterdir())
    assert names == ["alpaca.regions.pdf", "ibex.regions.pdf"]


def test_figure_command_compares_named_spaces(tmp_path):
    options = ["--against", "classic+paper"] * 3 + ["--space-names", "Ours", "$B$", "C", "D"]
    assert run_figure_command("comparison", tmp_path / "a.svg", "--photos", "ibex", *options) == 0
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert 0 < svg.index(">Ours<") < svg.index(">$B$<") < svg.index(">C<") < svg.index(">D<")


def test_figure_command_options_override_preset(tmp_path):
    assert (
        run_figure_command(
            "regions", tmp_path / "a.png", "--photos", "ibex", "--preset", "slide", "--dpi", "72"
        )
        == 0
    )
    with Image.open(tmp_path / "a.png") as image:
        assert image.width == 960 and image.height <= 540


def test_figure_command_writes_cutouts(tmp_path):
    assert run_figure_command("cutouts", tmp_path, "--photos", "ibex", "--instances", "--top", "1") == 0
    assert list(tmp_path.glob("photos/ibex.*.1.png"))


def test_figure_command_writes_consistent_tables(tmp_path):
    assert run_figure_command("approach-table", tmp_path / "a.csv", "--split", "validation") == 0
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert [row["approach"] for row in rows] == ["Multi-Seg", "4-Seg", "6-Seg", "8-Seg"]
    assert run_figure_command("word-table", tmp_path / "w.csv", "--split", "validation") == 0
    words = csv.DictReader((tmp_path / "w.csv").read_text("utf-8-sig").splitlines())
    assert sum(int(row["correct"]) for row in words) == int(rows[0]["correct_words"]) > 0


@pytest.mark.parametrize(
    ("kind", "output_path", "options", "status", "message"),
    [
        ("regions", "mine.png", [], 1, "not written by regionlens"),
        ("regions", "a.jpg", [], 1, ".png, .svg or .pdf"),
        ("regions", "mine.png/a.png", [], 1, "not a folder"),
        ("regions", ".", ["--batch"], 1, "ibex.regions.png exists"),
        ("regions", "a.png", ["--photos", "ibx"], 1, "Did you mean photos/ibex.jpg?"),
        ("word-table", "a.png", [], 1, ".csv or .tex"),
        ("regions", "a.png", ["--dpi", "90000"], 2, "between 30 and 1200"),
        ("regions", "a.png", ["--batch"], 2, "into a folder"),
        ("regions", "a.png", ["--format", "svg"], 2, "with .svg"),
        ("regions", "a.png", ["--panels", "fused,heat"], 2, "Unknown panel 'heat'"),
        ("regions", "a.png", ["--instances"], 2, "for cutouts"),
        ("cutouts", "a.png", [], 2, "--out is the folder"),
        ("comparison", "a.png", ["--against", "classic+paper"] * 4, 2, "4 spaces at most"),
        ("comparison", "a.png", ["--space-names", "A", "A"], 2, "2 different names"),
        ("comparison-table", "a.csv", ["--against", "classic+paper"] * 2, 2, "one --against"),
        ("curves", "a.png", ["--photos", "ibex"], 2, "for regions and captions"),
        ("curves", "a.png", ["--measures", "f1,speed"], 2, "Unknown measure 'speed'"),
    ],
)
def test_figure_command_rejects_bad_arguments_before_training(
    tmp_path, capsys, no_training, kind, output_path, options, status, message
):
    (tmp_path / "photos").mkdir()
    user_paths = [tmp_path / "mine.png", tmp_path / "photos/ibex.regions.png"]
    for path in user_paths:
        path.write_text("mine")
    assert run_figure_command(kind, tmp_path / output_path, *options) == status
    assert message in capsys.readouterr().err
    assert {path: path.read_text() for path in tmp_path.rglob("*.*")} == dict.fromkeys(user_paths, "mine")
