import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.datasets.load import load_dataset
from engine.datasets.manifest import MAX_ROWS
from engine.export.destination import encode_csv
from engine.types.vocabulary import clean_word
from engine.utils.errors import RegionlensError
from tests.factories import get_keywords, get_skip_reasons, save_photo

CLEAN_TABLE = "image,keywords,split\nimages/a.jpg,sky;forêt,train\nimages/é.jpg,NA,test\nimages/c.jpg,,\n"
EXPECTED_ROWS = [
    ("images/a.jpg", ("sky", "forêt"), "train"),
    ("images/c.jpg", (), None),
    ("images/é.jpg", ("NA",), "test"),
]


@pytest.fixture
def load_table(tmp_path):
    for name in "aéc":
        save_photo(tmp_path / f"images/{name}.jpg")

    def write_and_load(content, name="table.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(tmp_path / name)

    return write_and_load


def get_rows(dataset):
    return [(photo.name, photo.keywords, photo.split) for photo in dataset.photos]


TABLE_VARIANTS = {
    "clean": CLEAN_TABLE,
    **{encoding: CLEAN_TABLE.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
    "crlf": CLEAN_TABLE.replace("\n", "\r\n"),
    "cr": CLEAN_TABLE.replace("\n", "\r"),
    "tabs": CLEAN_TABLE.replace(",", "\t"),
    "semicolons": "sep=;\n" + CLEAN_TABLE.replace("sky;forêt", '"sky;forêt"').replace(",", ";"),
    "semicolons unquoted": CLEAN_TABLE.replace(",", ";"),
    "title and blank rows": "Photos,,\nExported 2 May; by me\n\n" + CLEAN_TABLE.replace("\n", "\n,,\n\n"),
    "blank first column": "".join(f",{line},\n" for line in CLEAN_TABLE.splitlines()),
    "other names": CLEAN_TABLE.replace("image,keywords,split", " File Name ,TAGS,Split").replace(
        "train", "Training"
    ),
    "no header": CLEAN_TABLE.partition("\n")[2],
    "header repeated": CLEAN_TABLE + "image,keywords,split\n",
    "backslashes": CLEAN_TABLE.replace("images/", ".\\images\\"),
    "another computer": CLEAN_TABLE.replace("images/", "C:\\Users\\me\\images\\"),
    "bare names": CLEAN_TABLE.replace("images/", ""),
    "no extensions": CLEAN_TABLE.replace(".jpg", ""),
    "case and accents": CLEAN_TABLE.replace("images/a.jpg", "Images/A.JPG").replace("é", "e\u0301"),
    "commas in a cell": CLEAN_TABLE.replace("sky;forêt", '"sky, forêt"'),
    "commas unquoted": CLEAN_TABLE.replace("sky;forêt", "sky, forêt"),
    "lines in a cell": CLEAN_TABLE.replace("sky;forêt", '"sky\nforêt"'),
    "bars": CLEAN_TABLE.replace("sky;forêt", "sky|forêt"),
    "pandas list": CLEAN_TABLE.replace("sky;forêt", "\"['sky', 'forêt']\""),
    "row for each keyword": CLEAN_TABLE.replace("sky;", "sky,train\nimages/a.jpg,"),
    "numbered columns": "file,tag 1,tag 2,split\nimages/a.jpg,sky,forêt,train\nimages/é.jpg,NA,,test\n"
    "images/c.jpg",
    "column for each word": "id,file,sky,forêt,NA,size,split\n0,images/a.jpg,1,TRUE,0,640,train\n"
    "1,images/é.jpg,0,,x,800,test\n2,images/c.jpg,0,0e0,-1,640,\n,Total,1,1,1,2080\n",
}


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_variants_load_identically(load_table, variant):
    dataset = load_table(TABLE_VARIANTS[variant])
    assert (get_rows(dataset), dataset.skipped) == (EXPECTED_ROWS, ())


@pytest.mark.parametrize("word", ["æÆøØåÅéÉüÜäÄöÖïÏñÑ", "ש", "空", "🐦"])
def test_table_in_utf8_is_not_decoded_as_code_page(load_table, word):
    assert get_keywords(load_table(f"image,keywords\nimages/a.jpg,{word}")) == {"images/a.jpg": {word}}


def test_table_with_semicolons_keeps_commas_in_keywords(load_table):
    dataset = load_table('image,keywords\nimages/a.jpg,"Smith, John;sky"\nimages/c.jpg,"Smith, John"')
    assert get_keywords(dataset) == {"images/a.jpg": {"Smith, John", "sky"}, "images/c.jpg": {"Smith, John"}}


def test_table_accepts_numeric_keywords(load_table):
    dataset = load_table("image,label\nimages/a.jpg,0\nimages/c.jpg,1")
    assert get_keywords(dataset) == {"images/a.jpg": {"0"}, "images/c.jpg": {"1"}}


def test_table_skips_missing_photo_despite_same_name_elsewhere(load_table, tmp_path):
    save_photo(tmp_path / "here.jpg")
    dataset = load_table("image,keywords\nhere.jpg,sky\na.jpg,sea\n,sun\n")
    assert get_keywords(dataset) == {"here.jpg": {"sky"}}
    assert get_skip_reasons(dataset) == {
        "a.jpg": "missing: there is no such file",
        "table.csv": "line 4 names no photo",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column of photos"),
        ("colour,size\nred,3\n", "no column of photos"),
        ("image,caption\nimages/a.jpg,A fine day\n", "no keywords column"),
        (CLEAN_TABLE.replace("test", "tset"), "line 3: the split is 'tset'"),
        (CLEAN_TABLE + "images/a.jpg,sea,test\n", "line 5: images/a.jpg is in both train and test"),
        (CLEAN_TABLE.replace("sky", '"sky'), "line 2: a quotation mark"),
        ("image,tags,note\nimages/a.jpg,sky,sea,fine\n", "line 2: 4 cells under 3"),
        ("image,sky\na.jpg,1\nb.jpg,0\nc.jpg,l\n", "line 4: the column 'sky' holds 'l'"),
        ("image;word;score;rank;level;segment\na.jpg;sky;0,9;1;4;0\n", "results written by regionlens"),
        ("image,tags\na.jpg,небо\n".encode("cp1251"), "--encoding cp1251  небо"),
        (b"PK\x03\x04\0\0\x81\x8d", "Save it as CSV UTF-8"),
        (b"image,tags\n" + b"a.jpg,x\n" * (MAX_ROWS + 100), "more than 1,000,000 rows"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_invalid_table_error_names_cause(load_table, content, message):
    with pytest.raises(RegionlensError, match=message):
        load_table(content)


word_strategy = (
    st.text("=+-@' abé空1" + '"' * (sys.platform != "win32"), min_size=1, max_size=6)
    .map(clean_word)
    .filter(bool)
)


@given(st.lists(st.tuples(word_strategy, st.lists(word_strategy, max_size=3)), min_size=1, max_size=4))
def test_exported_table_round_trips(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "keywords.csv"
    rows = [(f"{name}.jpg", keywords) for name, keywords in rows]
    path.write_bytes(
        encode_csv(["image", "keywords"], [(name, ";".join(keywords)) for name, keywords in rows])
    )
    expected = {}
    for name, keywords in rows:
        save_photo(path.with_name(name))
        expected.setdefault(name, set()).update(keywords)
    assert get_keywords(load_dataset(path)) == expected


COCO_DOCUMENT = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "c.jpg"}],
    "categories": [{"id": 1, "name": "sky"}, {"id": 5, "name": "hot dog"}],
    "annotations": [{"image_id": 7, "category_id": category, "segmentation": []} for category in (5, 1, 5)],
}


def test_coco_categories_are_keywords(load_table):
    dataset = load_table(json.dumps(COCO_DOCUMENT), "annotations/instances.json")
    assert get_rows(dataset) == [("../images/a.jpg", ("hot dog", "sky"), None), ("../images/c.jpg", (), None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[1]", "neither COCO"),
        ('{"images": [{"id": 1}]}', "lacks 'file_name'"),
        (json.dumps({**COCO_DOCUMENT, "categories": []}), "category 5"),
        (json.dumps(COCO_DOCUMENT).replace('"id": 8', '"id": 7'), "one id to two photos"),
    ],
)
def test_invalid_json_error_names_cause(load_table, content, message):
    with pytest.raises(RegionlensError, match=message):
        load_table(content, "data.json")


@pytest.mark.parametrize("source", ["", "train.json", "test.json"])
def test_corel5k_json_is_one_dataset(tmp_path, source):
    for split, word in (("train", "sky"), ("test", "sea")):
        save_photo(tmp_path / f"images/{split}.jpeg")
        samples = [{"image_name": f"{split}.jpeg", "image_labels": [word]}]
        (tmp_path / f"{split}.json").write_text(json.dumps({"samples": samples, "labels": ["sky", "sea"]}))
    expected = [("images/test.jpeg", ("sea",), "test"), ("images/train.jpeg", ("sky",), "train")]
    assert get_rows(load_dataset(tmp_path / source)) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows half a character in a name")
def test_manifest_skips_invalid_file_name(tmp_path):
    save_photo(tmp_path / "a.jpg")
    images = [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "half\ud800.jpg"}]
    (tmp_path / "coco.json").write_text(json.dumps({"images": images, "annotations": [], "categories": []}))
    dataset = load_dataset(tmp_path / "coco.json")
    assert [photo.name for photo in dataset.photos] == ["a.jpg"]
    assert "no file can have this name" in dataset.skipped[0].reason
