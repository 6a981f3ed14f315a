"""The command line's contract with scripts: outputs, their formats, and exit statuses."""

import csv
import subprocess
import sys
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
from PIL import Image

from engine import load_space, save_space
from tests.synthetic_data import COLORS, make_two_color_photo

ROOT = Path(__file__).parents[2]


def test_help_imports_neither_qt_nor_numeric_stack():
    command = [sys.executable, "-X", "importtime", ROOT / "app.py", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "annotate" in result.stdout
    assert "argparse" in imported
    assert not imported & {"PySide6", "pyqtgraph", "numpy", "scipy", "PIL", "matplotlib"}


@pytest.mark.parametrize(
    "command",
    [
        "paint",
        "train demo",
        "train demo --out -",
        "evaluate demo --rule best",
        "evaluate demo --levels 4,x",
        "evaluate demo --levels 1",
        "evaluate demo --threshold 2",
        "evaluate demo --jobs 0",
        "annotate a.space a.jpg --top 0",
        "annotate a.space a.jpg --dry-run",
        "annotate a.space a.jpg --json same --csv same",
        "review demo --accept sky",
    ],
)
def test_usage_error_exits_with_2(regionlens, command):
    result = regionlens(*command.split())
    assert (result.status, result.out) == (2, "")
    assert "error:" in result.err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("inspect nowhere", "nowhere"),
        ("segment nowhere.jpg --out maps", "nowhere.jpg"),
        ("annotate nowhere.space notes.txt", "nowhere.space"),
        ("annotate notes.txt notes.txt", "not a regionlens space"),
        ("train demo --out notes.txt", "--overwrite"),
        ("inspect demo --json notes.txt", "--overwrite"),
        ("evaluate demo --json notes.txt/report.json", "not a folder"),
    ],
)
def test_failure_exits_with_1_and_names_cause(regionlens, tmp_path, command, cause):
    (tmp_path / "notes.txt").write_text("mine")
    result = regionlens(*command.split())
    assert (result.status, result.out) == (1, "")
    assert cause in result.err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


def test_inspect_lists_photos_and_skipped_files(regionlens, photos):
    (photos / "001.png").write_bytes((photos / "001.png").read_bytes()[:300])
    report = regionlens("inspect", photos, "--json", "-").json
    first_record = report["images"][0]
    assert (Path(first_record["path"]), first_record["width"], first_record["height"]) == (
        photos / "000.png",
        72,
        48,
    )
    assert first_record["keywords"] == make_two_color_photo(0)[1]
    assert (len(report["images"]), report["images"][-1]["split"]) == (29, "test")
    assert [Path(skip["path"]).name for skip in report["skipped"]] == ["001.png"]


def test_segment_writes_full_size_maps_with_unique_names(regionlens, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    for seed, name in enumerate(("a.png", "a.jpg", "deep/a.png")):
        make_two_color_photo(seed, (600, 400))[0].save(tmp_path / "in" / name)
    assert regionlens("segment", "in", "--descriptor", "classic", "--out", "out").status == 0
    maps = list((tmp_path / "out").rglob("*.png"))
    assert len(maps) == 9
    assert tmp_path / "out/deep/a.k4.png" in maps
    for path in maps:
        with Image.open(path) as image:
            assert (image.mode, image.size) == ("P", (600, 400))
            assert np.unique(image).tolist() == list(range(int(path.stem[-1])))


def test_annotate_works_without_training_photos(regionlens, photos, space, tmp_path):
    photos.rename(tmp_path / "gone")
    image, words, edge = make_two_color_photo(100)
    image.save("new.png")
    outputs = ("--json", "-", "--csv", "words.csv", "--masks", "masks")
    (image_record,) = regionlens("annotate", space, "new.png", *outputs).json["images"]
    assert {word["word"] for word in image_record["words"]} == set(words)
    assert image_record["words"][0]["score"] >= image_record["words"][1]["score"]
    segments = [(region["level"], region["segment"]) for region in image_record["regions"]]
    assert segments == [(level, segment) for level in (4, 6, 8) for segment in range(level)]
    rows = csv.DictReader(Path("words.csv").read_text("utf-8-sig").splitlines())
    assert {row["word"] for row in rows} == set(words)
    classes = Path("masks/classes.txt").read_text().splitlines()
    with Image.open("masks/new.png") as mask:
        assert [classes[mask.getpixel((x, 24))] for x in (edge - 8, edge + 8)] == words


def test_annotate_applies_top_and_threshold(regionlens, photos, space):
    def annotate_photo(*options):
        return regionlens("annotate", space, photos / "029.png", "--json", "-", *options).json["images"][0]

    assert len(annotate_photo("--top", 4)["words"]) == 4
    strict_record = annotate_photo("--threshold", 1)
    assert strict_record["words"] == []
    assert {region["word"] for region in strict_record["regions"]} == {None}
    save_space(load_space(space).with_threshold(1), space)
    assert annotate_photo() == strict_record


def test_annotate_rejects_method_mismatch(regionlens, photos, space):
    result = regionlens("annotate", space, photos, "--descriptor", "dinov2")
    assert result.status == 1
    assert "trained with descriptor classic, not dinov2" in result.err


@pytest.mark.parametrize("rule", ["paper", "learned"])
def test_evaluate_reports_all_four_approaches(regionlens, photos, rule):
    command = ("evaluate", photos, "--descriptor", "classic", "--rule", rule)
    report = regionlens(*command, "--json", "-").json
    assert list(report["approaches"]) == ["Multi-Seg", "4-Seg", "6-Seg", "8-Seg"]
    assert (report["split"], report["training_photos"], report["scored_photos"]) == ("test", 25, 5)
    multi_seg = report["approaches"]["Multi-Seg"]
    assert multi_seg["correct_words"] == 10
    assert multi_seg["label_maps"]["per_pixel_accuracy"] > 0.7
    assert len(multi_seg["curves"]["words_recalled"]) == len(multi_seg["curves"]["thresholds"])
    printed = regionlens(*command).out
    assert f"{multi_seg['label_maps']['mean_iou']:.3f}" in printed
    assert "too few photos to check against (5;" in printed


def test_train_omits_leave_out_word(regionlens, photos):
    regionlens("train", photos, "--descriptor", "classic", "--leave-out", "RED", "--out", "a.space")
    assert set(load_space("a.space").vocabulary) == set(COLORS) - {"red"}


def test_offline_train_suggests_classic_without_falling_back(regionlens, photos, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    result = regionlens("train", photos, "--out", "a.space")
    assert result.status == 1
    assert "Downloading the DINOv2 weights (88 MB)" in result.err
    assert "offline mode is on" in result.err
    assert "--descriptor classic" in result.err
    assert not Path("a.space").exists()


def test_cache_command_shows_size_and_clears(regionlens, space):
    assert ": 0.0 MB" not in regionlens("cache").out
    assert ": 0.0 MB of at most 4,000 MB" in regionlens("cache", "--clear").out
