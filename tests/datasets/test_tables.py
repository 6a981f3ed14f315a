"""Tables written by other programs, and the errors that ambiguous ones raise."""

import json

import pytest

from engine.datasets.formats.table_cells import are_space_separated
from engine.datasets.load import load_dataset, load_photos
from engine.editing.review import Review
from engine.io.text_encoding import get_code_page
from engine.types.read_options import AmbiguousError
from engine.utils.errors import RegionlensError
from tests.factories import get_keywords, make_xmp, run_exiftool, save_photo

EXPECTED_KEYWORDS = {"images/a.jpg": {"red fox", "sky"}, "images/b.jpg": {"sea"}}


def get_ambiguous_error(load_table, *arguments, **options):
    with pytest.raises(AmbiguousError) as caught:
        load_table(*arguments, **options)
    return caught.value


def make_label_studio_task(image, *labels):
    results = [{"type": "rectanglelabels", "value": {"x": 1, "rectanglelabels": [word]}} for word in labels]
    annotations = [{"result": results}, {"was_cancelled": True, "result": [{"value": {"choices": ["no"]}}]}]
    return {"id": 1, "data": {"image": image}, "annotations": annotations}


TABLES_BY_PROGRAM = {
    "Lightroom.csv": 'File Name,Label,Keywords,Rating\na.jpg,Red,"red fox, sky",3\nb.jpg,,sea,0',
    "ids beside names.csv": "id,file,label,class_name\n1,a.jpg,3,red fox\n2,a.jpg,4,sky\n3,b.jpg,0,sea",
    "TensorFlow.csv": "filename,width,class,xmin\na.jpg,9,red fox,1\na.jpg,9,sky,1\nb.jpg,9,sea,0",
    "RetinaNet.csv": "a.jpg,1,2,3,4,red fox\na.jpg,1,2,3,4,sky\nb.jpg,0,0,5,5,sea",
    "one-hot with flags.csv": "file,isPublic,red fox,sky,sea,count,site_id,DeleteFlag\n"
    "a.jpg,true,1,1,0,1,1,true\nb.jpg,true,0,0,1,1,0,false",
    "pandas tuples.csv": "file,labels\na.jpg,\"('red fox', 'sky')\"\nb.jpg,{'sea'}\nb.jpg,NaN",
    "R vectors.csv": 'file,tags\na.jpg,"c(""red fox"", ""sky"")"\nb.jpg,sea',
    "brackets.csv": 'file,tags\na.jpg,"[red fox, sky]"\nb.jpg,{sea}\nb.jpg,#N/A\nb.jpg,-',
    "wide commas.csv": "file,tags\na.jpg,red fox\u3001sky\nb.jpg,sea\uff1b",
    "percentages.csv": "file,label,confidence\na,red fox,95%\na,sky,100 %\na,sea,3%\nb,sea,60%\nb,sky,0%",
    "presence.csv": "file,species,is_present\na,red fox,True\na,sky,True\na,sea,False\nb,sea,True",
    "one-hot with a note.csv": "file,by,red fox,sky,sea\na.jpg,Ann,1,1,0\nb.jpg,Bo,0,0,1",
    "camtrapR.csv": '"","Station","Species","Directory","FileName"\n"1","A","red fox","D:/x/images","a.jpg"\n'
    '"2","A","sky","D:/x/images","a.jpg"\n"3","B","sea","D:/x/images","b.jpg"',
    "German.csv": 'Bild;Stichwörter\na.jpg;"red fox, sky"\nb.jpg;sea',
    "addresses.csv": "url,tags\nhttps://example.org/p/a.jpg?s=1,red fox;sky\nhttps://example.org/p/b.jpg,sea",
    "machine.csv": "ImageID,LabelName,Confidence\na,red fox,0.9\na,sky,1\na,sea,0.2\nb,sea,1.0",
    "Label Studio.json": json.dumps(
        [
            make_label_studio_task("/data/upload/2/0a1b2c3d-a.jpg", "red fox", "sky"),
            make_label_studio_task("/data/upload/2/99ffee00-b.jpg", "sea"),
        ]
    ),
    "Label Studio local.csv": 'image,choice\n/data/local-files/?d=set%201/a.jpg,"{""choices"":[""red fox"",'
    '""sky""]}"\n/data/local-files/?d=set%201/b.jpg,sea',
    "Create ML.json": json.dumps(
        [
            {
                "image": "a.jpg",
                "annotations": [{"label": word, "coordinates": {}} for word in ("red fox", "sky")],
            },
            {"image": "b.jpg", "annotations": [{"label": "sea"}]},
        ]
    ),
    "Hugging Face.jsonl": '{"file_name": "a.jpg", "objects": {"id": [1], "categories": ["red fox", "sky"]}}'
    '\r\n\r\n{"objects": {"categories": ["sea"]}, "file_name": "b.jpg"}',
    "FiftyOne.json": json.dumps(
        {
            "classes": ["sea", "sky", "red fox"],
            "labels": {"a": [2, {"label": 1}, {"label": 0, "confidence": 0}], "b": 0},
        }
    ),
    "CVAT.xml": '<annotations><image name="a.jpg"><tag label="sky"/><box label="red fox"/></image>'
    '<image name="b.jpg"><polygon label="sea" points="0,0;9,0;9,9"/></image></annotations>',
}


@pytest.mark.parametrize("name", TABLES_BY_PROGRAM)
def test_third_party_tables_give_only_keywords(load_table, tmp_path, name):
    assert get_keywords(load_table(TABLES_BY_PROGRAM[name], name)) == EXPECTED_KEYWORDS
    assert get_keywords(load_dataset(tmp_path)) == EXPECTED_KEYWORDS


@pytest.mark.parametrize(
    ("header", "extension"), [("image,keywords", ".jpg"), ("image,keywords", ""), ("", ".jpg")]
)
def test_header_detection_ignores_keywords_like_column_names(load_table, header, extension):
    table = f"{header}\na{extension},sea\nb{extension},sky;picture;label;name\n"
    assert get_keywords(load_table(table))["images/b.jpg"] == {"sky", "picture", "label", "name"}


def test_load_report_names_file_columns_separator_encoding_and_directory(load_table, tmp_path):
    dataset = load_table("id;Datei;tags;note\n1;a.jpg;Käfer|Straße;x".encode("cp1252"))
    assert dataset.origin.description_lines == (
        "Read table.csv as a table in cp1252, with semicolons between its columns: photos in Datei; "
        "keywords in tags (separated by bars). Not used: id, note.",
        f"Its photos were found in {tmp_path / 'images'}.",
    )


@pytest.mark.parametrize(
    "tags", [["-Subject", "-Label"], ["-G", "-f", "-Label", "-HierarchicalSubject", "-Subject"], []]
)
def test_exiftool_table_gives_subjects_without_color_label(load_table, tmp_path, tags):
    label = 'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Label="Red"'
    parents = ["Animals"] * (tags[:1] != ["-Subject"])
    save_photo(
        tmp_path / "images/a.jpg",
        xmp=make_xmp([*parents, "red fox", "sky"], ["Animals|red fox"], attributes=label),
    )
    (tmp_path / "images/b.xmp").write_bytes(make_xmp(["sea"]))
    assert get_keywords(load_table(run_exiftool("-csv", *tags, tmp_path / "images"))) == EXPECTED_KEYWORDS


def test_color_label_does_not_replace_missing_keywords(load_table):
    assert get_keywords(load_table("File,Label,Keywords\na.jpg,Red,")) == {"images/a.jpg": set()}
    assert "no keywords column" in str(
        get_ambiguous_error(load_table, "SourceFile,Label,Rating\na.jpg,Red,3")
    )
    assert get_keywords(load_table("file,label\na.jpg,red")) == {"images/a.jpg": {"red"}}


def test_roboflow_classes_accept_any_name(load_table):
    table = "filename, has_helmet, score, split, Unlabeled\na.jpg, 1, 1, 1, 0\nb.jpg, 0, 0, 0, 1"
    expected = {"images/a.jpg": {"has_helmet", "score", "split"}, "images/b.jpg": set()}
    assert get_keywords(load_table(table, "_classes.csv")) == expected


def test_open_images_drops_unknown_label_id(load_table, tmp_path):
    (tmp_path / "class-descriptions-boxable.csv").write_text("/m/01,Sky")
    dataset = load_table("ImageID,LabelName,Confidence\na,/m/01,1\na,/m/09,1")
    assert get_keywords(dataset) == {"images/a.jpg": {"Sky"}}
    assert "left out: 1" in str(dataset.origin)


def test_table_search_ignores_sample_submission_and_per_photo_json(load_table, tmp_path):
    (tmp_path / "sample_submission.csv").write_text("id,label\nb,sky")
    (tmp_path / "images/a.jpg.json").write_text('{"title": "a.jpg"}')
    load_table("id,label\na,sea", "train.csv")
    dataset = load_dataset(tmp_path)
    assert (get_keywords(dataset), dataset.skipped) == ({"images/a.jpg": {"sea"}, "images/b.jpg": set()}, ())


def test_table_search_ignores_review_file(load_table, tmp_path):
    dataset = load_dataset(tmp_path)
    Review.open(dataset).reject(dataset.photos, "sky")
    assert load_dataset(tmp_path).skipped == ()


def test_zero_confidence_rejects_keyword_until_review_accepts_it(load_table, tmp_path):
    (tmp_path / "oidv7-class-descriptions.csv").write_text(
        'LabelName,DisplayName\n/m/01,Sky\n/m/02,"Fox, red"'
    )
    table = "ImageID,Source,LabelName,Confidence\na,x,/m/01,1\na,x,/m/02,0\nb,x,/m/02,1\nb,x,/m/01,0.0"
    dataset = load_table(table)
    assert [(photo.keywords, photo.rejected) for photo in dataset.photos] == [
        (("Sky",), ("Fox, red",)),
        (("Fox, red",), ("Sky",)),
    ]
    Review.open(dataset).accept(dataset.photos, "Sky")
    assert [photo.rejected for photo in load_table(table).photos] == [("Fox, red",), ()]


def test_camtrap_dp_joins_media_and_event_observations(load_table, tmp_path):
    (tmp_path / "observations.csv").write_text(
        "observationID,deploymentID,mediaID,eventStart,eventEnd,observationType,scientificName,count\n"
        "1,d,,2024-05-01T03:00:00Z,2024-05-01T03:00:09Z,animal,Sus scrofa,1\n2,d,m1,,,blank,,"
    )
    media = (
        "mediaID,deploymentID,timestamp,filePath,filePublic,fileName,fileMediatype\n"
        "m0,d,2024-05-01T03:00:00Z,images/a.jpg,true,a.jpg,image/jpeg\n"
        "m1,d,2024-05-01T03:00:09Z,images/b.jpg,true,b.jpg,image/jpeg\n"
        "m2,d,2024-05-01T03:00:05Z,images/c.mp4,true,c.mp4,video/mp4"
    )
    dataset = load_table(media, "media.csv")
    assert (get_keywords(dataset), dataset.skipped) == (
        {"images/a.jpg": {"Sus scrofa"}, "images/b.jpg": set()},
        (),
    )
    (tmp_path / "observations.csv").unlink()
    with pytest.raises(RegionlensError, match="no keywords column"):
        load_table(media, "media.csv")


@pytest.mark.parametrize(
    ("table", "expected_values", "choice_index"),
    [
        (
            "file,tags,category\na.jpg,red fox;sky,wild\nb.jpg,sea,coast",
            ["tags", "category", "tags,category"],
            0,
        ),
        ("file,night,what\na.jpg,1,red fox;sky\nb.jpg,0,sea", ["what", "night"], 0),
        (
            "File,Empty,Dark,Animal\na.jpg,false,true,red fox;sky\nb.jpg,true,false,sea",
            ["Animal", "Empty,Dark"],
            0,
        ),
        ("Image Index,Finding,Sex\na.jpg,red fox|sky,F\nb.jpg,sea,M", ["Finding", "Sex"], 0),
    ],
)
def test_ambiguous_keyword_column_lists_choices(load_table, table, expected_values, choice_index):
    error = get_ambiguous_error(load_table, table)
    assert [(choice.option, choice.value) for choice in error.choices] == [
        ("keyword_column", value) for value in expected_values
    ]
    assert f"--keyword-column {expected_values[choice_index]} " in str(error)
    assert get_keywords(load_table(table, keyword_column=expected_values[choice_index])) == EXPECTED_KEYWORDS


def test_space_separated_cells_are_ambiguous(load_table):
    table = "image_name,tags\na,clear primary\nb,primary slash_burn"
    assert "--separator space" in str(get_ambiguous_error(load_table, table))
    for separator in ("space", " "):
        assert get_keywords(load_table(table, separator=separator))["images/a.jpg"] == {"clear", "primary"}
    assert get_keywords(load_table(table, separator="none"))["images/a.jpg"] == {"clear primary"}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("heron reed water,heron sky,boat water,reed water", True),
        ("#sky #sea,#dog #cat", True),
        ("16 0,7 1 2 0,5,1", True),
        ("a x,a y,b x,b y", True),
        ("red fox,red deer,roe deer,deer", False),
        ("hot dog,dog,teddy bear,bear,cat", False),
        ("Vulpes vulpes,Ardea cinerea,Ardea alba,Motacilla alba", False),
    ],
)
def test_are_space_separated_distinguishes_lists_from_phrases(cells, expected):
    assert are_space_separated(cells.split(",")) == expected


@pytest.mark.parametrize(
    ("word", "encoding"), [("żółw", "cp1250"), ("лес", "cp1251"), ("ağaç", "cp1254"), ("θάλασσα", "cp1253")]
)
@pytest.mark.parametrize("rows_above", [0, 30_000])
def test_non_locale_code_page_previews_both_decodings(load_table, monkeypatch, word, encoding, rows_above):
    monkeypatch.setattr("engine.io.text_encoding.LOCALE_CODE_PAGE", "cp1252")
    table = ("image,tags\n" + "b.jpg,sea\n" * rows_above + f"a.jpg,{word}").encode(encoding)
    previews = {
        choice.value: choice.preview.split()[0] for choice in get_ambiguous_error(load_table, table).choices
    }
    assert (previews[encoding], previews["cp1252"]) == (word, word.encode(encoding).decode("cp1252"))
    assert get_keywords(load_table(table, encoding=encoding))["images/a.jpg"] == {word}


@pytest.mark.parametrize("words", ["Výlet", "café", "Mühle", "Výlet;café;Mühle", "Tromsø", "Noël;niño;20°C"])
def test_western_words_decode_unambiguously(load_table, monkeypatch, words):
    monkeypatch.setattr("engine.io.text_encoding.LOCALE_CODE_PAGE", "cp1252")
    table = f"image,tags\na.jpg,{words}".encode("cp1252")
    assert get_keywords(load_table(table)) == {"images/a.jpg": set(words.split(";"))}


@pytest.mark.parametrize(
    ("name", "code_page"),
    [
        *((name, "cp1252") for name in ("", "C", "C.UTF-8", "en_GB.UTF-8", "de_DE@euro", "kok_IN")),
        *(("pl_PL.UTF-8", "cp1250"), ("ru_RU", "cp1251"), ("zh_TW.UTF-8", "big5hkscs"), ("zh_CN", "gb18030")),
    ],
)
def test_get_code_page_follows_locale(name, code_page):
    assert get_code_page(name) == code_page


def test_only_locale_code_page_is_unambiguous(load_table, monkeypatch):
    monkeypatch.setattr("engine.io.text_encoding.LOCALE_CODE_PAGE", "cp1250")
    assert get_keywords(load_table("image,tags\na.jpg,żółw".encode("cp1250"))) == {"images/a.jpg": {"żółw"}}
    assert (
        get_ambiguous_error(load_table, "image,tags\na.jpg,лес;кот".encode("cp1251")).choices[0].value
        == "cp1251"
    )
    assert (
        get_ambiguous_error(load_table, "image,tags\na.jpg,crème".encode("cp1252")).choices[0].value
        == "cp1252"
    )


def test_table_rejects_mixed_encodings(load_table):
    with pytest.raises(RegionlensError, match="line 2 is in UTF-8"):
        load_table("image,tags\na.jpg,café;Mühle\n".encode() + "b.jpg,forêt".encode("cp1252"))


def test_valid_utf8_overrides_encoding_option(load_table):
    assert get_keywords(load_table("image,tags\na.jpg,żółw", encoding="cp1250")) == {"images/a.jpg": {"żółw"}}


def test_options_select_photo_column_and_directory(load_table, tmp_path):
    save_photo(tmp_path / "large/c.jpg"), save_photo(tmp_path / "small/c.png")
    table = "key,thing\nc,sky"
    options = {"image_column": "Key", "keyword_column": "thing"}
    assert [choice.value for choice in get_ambiguous_error(load_table, table, **options).choices] == [
        "large",
        "small",
    ]
    assert get_keywords(load_table(table, **options, photos_in="small")) == {"small/c.png": {"sky"}}


def test_path_resolver_finds_photos_across_directories(load_table, tmp_path):
    save_photo(tmp_path / "part 1/c.jpg"), save_photo(tmp_path / "part 2/d.jpg")
    assert get_keywords(load_table("image_id,label\nc,x\nd,y")) == {
        "part 1/c.jpg": {"x"},
        "part 2/d.jpg": {"y"},
    }


@pytest.mark.parametrize(
    "table", ["file,label\n1.jpg,cat\n1.jpg,dog", "Station,File,Species\ncat,1.jpg,cat\ndog,1.jpg,dog"]
)
def test_directory_column_disambiguates_equal_file_names(load_table, tmp_path, table):
    save_photo(tmp_path / "cat/1.jpg"), save_photo(tmp_path / "dog/1.jpg")
    assert get_keywords(load_table(table)) == {"cat/1.jpg": {"cat"}, "dog/1.jpg": {"dog"}}


def test_single_flag_among_other_columns_is_not_keyword(load_table):
    assert get_ambiguous_error(load_table, "file,caption,nsfw\na.jpg,A cat,true\nb.jpg,A dog,false").choices
    assert get_keywords(load_table("file,heron\na.jpg,1")) == {"images/a.jpg": {"heron"}}


def test_non_western_word_makes_encoding_ambiguous(load_table, monkeypatch):
    monkeypatch.setattr("engine.io.text_encoding.LOCALE_CODE_PAGE", "cp1252")
    table = "image,tags\na.jpg,Vögel;Bäume;Blüte;Käfer;Straße;café\nb.jpg,żółw".encode("cp1250")
    assert get_ambiguous_error(load_table, table).choices[0].preview.startswith("żółw")


def test_table_fails_when_all_photos_are_missing(load_table):
    with pytest.raises(RegionlensError, match=r"None of the photos .* 'gone/a\.jpg'"):
        load_table("image,tags\ngone/a.jpg,sky")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keyword_column": "nope"}, "no column called 'nope'. Its columns are image, tags"),
        ({"encoding": "klingon"}, "no encoding called"),
        ({"encoding": "rot13"}, "no encoding called"),
        ({"separator": 3}, "`separator`"),
        ({"keywords_from": "folders"}, "goes with a folder"),
        ({"cache": "here"}, "`cache`"),
        ({"jobs": 0}, "`jobs`"),
        ({"leave_out": [1]}, "`leave_out"),
        ({"progress": True}, "`progress`"),
    ],
)
def test_load_dataset_error_names_invalid_argument(load_table, arguments, message):
    with pytest.raises(RegionlensError, match=message):
        load_table("image,tags\na.jpg,sky", **arguments)


def test_load_photos_validates_paths_and_options(load_table, tmp_path):
    assert get_keywords(load_photos(str(tmp_path / "images"))).keys() == {"a.jpg", "b.jpg"}
    assert get_keywords(load_photos(tmp_path / "images/a.jpg")).keys() == {"a.jpg"}
    for invalid_paths in (None, 3, [b"a.jpg"], ""):
        with pytest.raises(RegionlensError, match="`paths`"):
            load_photos(invalid_paths)
    with pytest.raises(RegionlensError, match="`seperator`"):
        load_photos(tmp_path, seperator=" ")
