import json
from dataclasses import replace
from pathlib import Path, PurePosixPath
from unittest.mock import ANY

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.datasets.load import load_dataset
from engine.export.coco import write_coco
from engine.export.destination import encode_csv, make_output_stems
from engine.export.results import describe_dataset, write_csv, write_json, write_report
from engine.types.dataset import Photo, SkippedFile
from engine.utils.errors import OverwriteError, RegionlensError
from tests.export.factories import fail_file_replacement, make_annotation, snapshot_directory
from tests.factories import get_keywords, make_xmp, save_photo


def make_named_photo(name):
    return Photo(Path("/photos", name), name, "digest", 6, 4)


ANNOTATIONS = [
    make_annotation(make_named_photo("=é.jpg"), ("heron", "+sky")),
    make_annotation(make_named_photo("b.jpg"), ()),
]
parametrize_writers = pytest.mark.parametrize(
    ("writer", "name"), [(write_json, "train.json"), (write_csv, "keywords.csv"), (write_coco, "train.json")]
)


def test_write_json_lists_words_regions_and_skipped_files(capsys):
    write_json(ANNOTATIONS, "-", skipped=[SkippedFile(Path("c.jpg"), "missing")])
    document = json.loads(capsys.readouterr().out)
    first, second = document["images"]
    assert (first["path"], second["words"]) == (str(Path("/photos/=é.jpg")), [])
    assert first["words"][0] == {
        "word": "heron",
        "score": 0.9,
        "level": 3,
        "segment": 0,
        "source": "predicted",
    }
    assert first["regions"][1] == {"level": 3, "segment": 1, "word": None, "score": 0}
    assert document["skipped"] == [{"path": "c.jpg", "reason": "missing"}]


def test_write_csv_escapes_formulas_and_lists_every_photo(tmp_path):
    write_csv(ANNOTATIONS, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().decode().split("\r\n") == [
        "\ufeffimage,word,score,rank,level,segment,source",
        "'=é.jpg,heron,0.9,1,3,0,predicted",
        "'=é.jpg,'+sky,0.8,2,3,2,predicted",
        "b.jpg,,,,,,",
        "",
    ]


def test_exports_include_reviewed_keywords_and_word_sources(capsys):
    photo = replace(
        make_named_photo("a.jpg"), keywords=("Sky", "sea", "heron", "koala"), accepted=("heron", "koala")
    )
    annotations = [
        make_annotation(photo, ("heron", "sky", "tree")),
        make_annotation(replace(make_named_photo("b.jpg"), keywords=("koala",), accepted=("koala",)), ()),
        make_annotation(replace(make_named_photo("c.jpg"), keywords=("sea",), is_fully_keyworded=True), ()),
    ]
    write_csv(annotations, "-")
    assert capsys.readouterr().out.splitlines()[1:] == [
        "a.jpg,heron,0.9,1,3,0,accepted",
        "a.jpg,sky,0.8,2,3,2,keyword",
        "a.jpg,tree,0.7,3,3,0,predicted",
        "a.jpg,koala,,,,,accepted",
        "b.jpg,koala,,,,,accepted",
        "c.jpg,sea,,,,,keyword",
    ]
    write_json(annotations, "-")
    image = json.loads(capsys.readouterr().out)["images"][0]
    assert [word["source"] for word in image["words"]] == ["accepted", "keyword", "predicted"]
    assert image["accepted"] == ["heron", "koala"]


def test_csv_export_without_source_column_is_not_read_as_keywords(tmp_path):
    save_photo(tmp_path / "a.jpg")
    header = "image,word,score,rank,level,segment"
    (tmp_path / "keywords.csv").write_bytes(f"{header}\r\na.jpg,sky,0.9,1,3,0\r\n".encode("utf-8-sig"))
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": set()}


def test_encode_csv_does_not_escape_negative_numbers():
    assert encode_csv(["@a", "b"], [[-1.5, "-1.5"]]).decode("utf-8-sig") == "'@a,b\r\n-1.5,'-1.5\r\n"


def test_write_report_converts_values_to_strict_json(tmp_path):
    write_report(
        {"f1": np.float32("nan"), "curve": np.arange(2), "in": [{"a": Path("x\udcff")}]}, tmp_path / "r"
    )
    expected = {"generator": "regionlens", "f1": None, "curve": [0, 1], "in": [{"a": "x\udcff"}]}
    assert json.loads((tmp_path / "r").read_bytes()) == expected | {"checksum": ANY}


def test_describe_dataset_lists_photos_keywords_and_skipped_files(tmp_path):
    path = save_photo(tmp_path / "a.jpg", xmp=make_xmp(["sky"]))
    (tmp_path / "b.jpg").touch()
    assert describe_dataset(load_dataset(tmp_path)) == {
        "images": [
            {
                "path": str(path),
                "name": "a.jpg",
                "width": 24,
                "height": 16,
                "keywords": ["sky"],
                "split": None,
            }
        ],
        "skipped": [{"path": str(tmp_path / "b.jpg"), "reason": "empty: the file holds no data"}],
        "keywords": [{"keyword": "sky", "photos": 1, "scarce": True}],
    }


@parametrize_writers
def test_writer_overwrites_only_generated_files(tmp_path, writer, name):
    path = tmp_path / name
    path.write_text("image,keywords\n")
    with pytest.raises(OverwriteError, match=name):
        writer(ANNOTATIONS, path)
    assert path.read_text() == "image,keywords\n"
    writer(ANNOTATIONS, path, overwrite=True)
    writer(ANNOTATIONS[:1], path)
    assert b"b.jpg" not in path.read_bytes()
    with pytest.raises(RegionlensError, match="is a folder"):
        writer(ANNOTATIONS, tmp_path, overwrite=True)


@parametrize_writers
def test_writer_names_path_and_preserves_file_on_full_disk(tmp_path, monkeypatch, writer, name):
    writer(ANNOTATIONS[:1], tmp_path / name)
    original_files = snapshot_directory(tmp_path)
    fail_file_replacement(monkeypatch)
    with pytest.raises(RegionlensError, match=f"{name}: No space"):
        writer(ANNOTATIONS, tmp_path / name)
    assert snapshot_directory(tmp_path) == original_files


@parametrize_writers
def test_results_are_never_read_as_keywords(tmp_path, writer, name):
    save_photo(tmp_path / "=é.jpg")
    writer(ANNOTATIONS, tmp_path / name)
    assert get_keywords(load_dataset(tmp_path)) == {"=é.jpg": set()}
    with pytest.raises(RegionlensError, match="results written by regionlens"):
        load_dataset(tmp_path / name)


def test_make_output_stems_keeps_directories_and_resolves_collisions():
    stems = {
        "x/a.jpg": "x/a",
        "a.jpg": "a.jpg",
        "a.png": "a.png",
        "B.jpg": "B.jpg",
        "b.jpg": "b.jpg-2",
        "../c.jpg": "c",
    }
    assert make_output_stems(map(make_named_photo, stems)) == list(stems.values())


@given(
    st.lists(
        st.lists(
            st.sampled_from(["a", "A", ".jpg", ".png", "-2", "/", "..", "\\", "é", "e\u0301"]),
            min_size=1,
            max_size=5,
        ).map("".join),
        unique=True,
        max_size=20,
    )
)
def test_make_output_stems_are_unique_contained_and_order_independent(names):
    stems = make_output_stems(map(make_named_photo, names))
    assert len({stem.lower().replace("e\u0301", "é") for stem in stems}) == len(names)
    assert not any(stem.startswith("/") or ".." in PurePosixPath(f"{stem}.png").parts for stem in stems)
    assert make_output_stems(map(make_named_photo, names[::-1])) == stems[::-1]
