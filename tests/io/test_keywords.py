from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import app
from engine.datasets.load import load_dataset
from engine.io.xmp import MAX_SIDECAR_BYTES
from engine.types.read_options import AmbiguousError
from engine.types.vocabulary import find_common_spellings, find_rare_keywords, normalize_word
from tests.factories import get_keywords, get_skip_reasons, make_bag, make_xmp, run_exiftool, save_photo


def insert_iptc_keywords(path, *words):
    block = b"".join(b"\x1c\x02\x19" + len(word).to_bytes(2) + word for word in words)
    segment = (
        b"Photoshop 3.0\0" + b"8BIM\x04\x04\0\0" + len(block).to_bytes(4) + block + bytes(len(block) % 2)
    )
    data = path.read_bytes()
    path.write_bytes(data[:2] + b"\xff\xed" + (len(segment) + 2).to_bytes(2) + segment + data[2:])


def test_exiftool_keywords_are_read_from_every_format(tmp_path):
    xmp_paths = [
        save_photo(tmp_path / f"xmp.{extension}")
        for extension in ("jpg", "png", "tif", "webp", "gif", "avif")
    ]
    iptc_paths = [save_photo(tmp_path / f"iptc.{extension}") for extension in ("jpg", "png", "tif")]
    exif_paths = [save_photo(tmp_path / f"windows.{extension}") for extension in ("jpg", "png", "tif")]
    run_exiftool("-Subject=héron", "-Subject=2024", *xmp_paths)
    run_exiftool("-IPTC:Keywords=héron", "-IPTC:Keywords=2024", *iptc_paths)
    run_exiftool("-XPKeywords=héron;2024", *exif_paths)
    expected = {path.name: {"héron", "2024"} for path in xmp_paths + iptc_paths + exif_paths}
    assert get_keywords(load_dataset(tmp_path)) == expected


@pytest.mark.parametrize(
    ("packet", "expected"),
    [
        (make_xmp(["Animals", "Birds", "heron", "sky"], ["Animals|Birds|heron"]), {"heron", "sky"}),
        (make_xmp(["Animals|heron"]), {"heron"}),
        (make_xmp([], ["bird", "bird|heron"]), {"bird", "heron"}),
        (make_xmp(["NA", "2024", "null", " "]), {"NA", "2024", "null"}),
        (
            make_xmp(["darktable", "format", "jpg", "sky"], ["darktable|format|jpg", "darktable|exported"]),
            {"sky"},
        ),
        (make_xmp(["changed"], ["darktable|changed", "changed"]), {"changed"}),
        (make_xmp(["regionlens", "heron", "sky"], ["regionlens|heron"]), {"sky"}),
        (make_xmp(["heron"], ["regionlens|heron", "Birds|heron"]), {"heron"}),
        (
            make_xmp(["heron"], more=make_bag("digiKam:TagsList", ["regionlens/heron", "Places/Oslo"])),
            {"Oslo"},
        ),
        (make_xmp(more=make_bag("digiKam:TagsList", ["_Digikam_Internal_Tags_/Pick Label None"])), set()),
        (make_xmp(["AC/DC"], more=make_bag("digiKam:TagsList", ["AC/DC"])), {"AC/DC"}),
        (make_xmp(["AC/DC"], ["Bands|AC/DC"], make_bag("digiKam:TagsList", ["Bands/AC/DC"])), {"AC/DC"}),
        (make_xmp(attributes='dc:subject="sky"'), {"sky"}),
        (make_xmp(["sky"]).replace(b"dc:", b"other:").replace(b"xmlns:dc", b"xmlns:other"), {"sky"}),
    ],
)
def test_keywords_are_leaves_without_internal_tags_or_predictions(tmp_path, packet, expected):
    save_photo(tmp_path / "embedded.jpg", xmp=packet + b"\0")
    save_photo(tmp_path / "beside.jpg")
    (tmp_path / "beside.xmp").write_bytes(packet)
    assert get_keywords(load_dataset(tmp_path)) == {"embedded.jpg": expected, "beside.jpg": expected}


def test_copies_in_legacy_fields_add_no_keywords(tmp_path):
    long_keyword = "é" + "very long keyword " * 4 + "indeed"
    exif = Image.Exif()
    exif[0x9C9E] = "Smith, John;regionlens/heron\0".encode("utf-16-le")
    path = save_photo(
        tmp_path / "a.jpg",
        exif=exif,
        xmp=make_xmp([long_keyword, "řeka", "Smith, John"], ["regionlens|heron"]),
    )
    insert_iptc_keywords(path, long_keyword.encode()[:64], b"?eka", "řeka".encode("cp1250"), b"heron", b"sky")
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {long_keyword, "řeka", "Smith, John", "sky"}}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["Frühstück", "Výlet", "café"])
def test_iptc_decodes_without_charset_marker(tmp_path, encoding, word):
    insert_iptc_keywords(save_photo(tmp_path / "a.jpg"), word.encode(encoding))
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {word}}


def test_both_sidecar_names_merge_with_embedded_keywords(tmp_path):
    save_photo(tmp_path / "a.JPG", xmp=make_xmp(["sky"]))
    (tmp_path / "a.XMP").write_bytes(make_xmp(["sea"]))
    (tmp_path / "a.jpg.xmp").write_bytes(make_xmp(["sun"]).decode().encode("utf-16"))
    assert get_keywords(load_dataset(tmp_path)) == {"a.JPG": {"sky", "sea", "sun"}}


def test_ambiguous_sidecar_must_declare_extension(tmp_path):
    for name in ("a.jpg", "a.png", "b.jpg", "b.png", "b.png.jpg"):
        save_photo(tmp_path / name)
    (tmp_path / "a.xmp").write_bytes(make_xmp(["sea"], attributes='photoshop:SidecarForExtension="PNG"'))
    (tmp_path / "b.xmp").write_bytes(make_xmp(["sky"]))
    (tmp_path / "b.png.xmp").write_bytes(make_xmp(["sun"]))
    dataset = load_dataset(tmp_path)
    assert {name: words for name, words in get_keywords(dataset).items() if words} == {
        "a.png": {"sea"},
        "b.png": {"sun"},
    }
    assert list(get_skip_reasons(dataset)) == ["b.xmp"]
    assert "b.jpg.xmp" in get_skip_reasons(dataset)["b.xmp"]


def test_invalid_sidecar_is_skipped_and_photo_is_kept(tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    doctype = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{(tmp_path / "secret.txt").as_uri()}"><!ENTITY i "inner">]>'
    sidecars = {
        "entities": doctype.encode() + make_xmp(["WORD"]).replace(b"WORD", b"&e;&i;"),
        "torn": make_xmp(["sea"])[:-20],
        "huge": make_xmp(["sea"]) + b" " * MAX_SIDECAR_BYTES,
    }
    for name, content in sidecars.items():
        save_photo(tmp_path / f"{name}.jpg", xmp=make_xmp(["sky"]))
        (tmp_path / f"{name}.xmp").write_bytes(content)
    dataset = load_dataset(tmp_path)
    assert list(get_keywords(dataset).values()) == [{"sky"}] * 3
    reasons = get_skip_reasons(dataset)
    assert "DOCTYPE" in reasons["entities.xmp"]
    assert "not well-formed" in reasons["torn.xmp"]
    assert "16 MB" in reasons["huge.xmp"]


def test_keywords_use_most_frequent_spelling(tmp_path):
    for index, words in enumerate([["Sky", "cafe\u0301"], ["Sky", "sky "], [" SKY", "café"]]):
        save_photo(tmp_path / f"{index}.jpg", xmp=make_xmp(words))
    assert [photo.keywords for photo in load_dataset(tmp_path).photos] == [
        ("Sky", "café"),
        ("Sky",),
        ("Sky", "café"),
    ]


def test_normalize_word_preserves_accents_and_sharp_s():
    assert len(set(map(normalize_word, ["pâte", "pâté", "Maße", "Masse"]))) == 4


@given(st.permutations(["Sky", "sky", "SKY", "Sea", "Sea ", "sea"]))
def test_find_common_spellings_is_order_independent(words):
    assert find_common_spellings(words) == {"sky": "sky", "sea": "Sea"}


def test_rare_keywords_are_found_and_can_be_left_out(tmp_path, caplog):
    for index in range(5):
        save_photo(tmp_path / f"{index}.jpg", xmp=make_xmp(["sky", "yak"] if index else ["sky"]))
    assert find_rare_keywords(load_dataset(tmp_path)) == ["yak"]
    assert {photo.keywords for photo in load_dataset(tmp_path, leave_out=[" YAK", "yack"]).photos} == {
        ("sky",)
    }
    assert caplog.messages == ["Cannot leave out 'yack': no photo has that keyword."]


def test_acdsee_properties_are_read(tmp_path):
    categories = (
        '<Categories><Category Assigned="0">Birds<Category Assigned="1">heron</Category></Category>'
        '<Category Assigned="1">sea &amp; sky</Category></Categories>'
    )
    extra_xml = f"<acdsee:categories>{escape(categories)}</acdsee:categories>"
    save_photo(
        tmp_path / "a.jpg", xmp=make_xmp(more=extra_xml + make_bag("acdsee:keywords", ["Places|Oslo", "sun"]))
    )
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {"heron", "sea & sky", "Oslo", "sun"}}


def test_iptc_keyword_is_split_at_semicolons(tmp_path):
    insert_iptc_keywords(
        save_photo(tmp_path / "a.jpg", xmp=make_xmp(["sky", "a;b"])), b"sky; sea;heron;", b"a;b"
    )
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {"sky", "a;b", "sea", "heron"}}


@pytest.mark.parametrize(("encoding", "words"), [("cp1250", ["żółw", "łąka"]), ("cp1251", ["лес", "кот"])])
def test_ambiguous_iptc_code_page_requires_encoding(tmp_path, encoding, words):
    for index, word in enumerate(words):
        insert_iptc_keywords(save_photo(tmp_path / f"{index}.jpg"), word.encode(encoding))
    insert_iptc_keywords(save_photo(tmp_path / "new.jpg"), "Výlet".encode())
    with pytest.raises(AmbiguousError, match=r"0\.jpg and 1 more") as error_info:
        load_dataset(tmp_path)
    assert encoding in [choice.value for choice in error_info.value.choices]
    loaded_keywords = [photo.keywords for photo in load_dataset(tmp_path, encoding=encoding).photos]
    assert loaded_keywords == [(word,) for word in (*words, "Výlet")]


def test_suggestion_in_manifest_is_not_keyword(tmp_path):
    save_photo(tmp_path / "a.jpg")
    (tmp_path / "keywords.csv").write_text("image,keywords\na.jpg,sky;heron (regionlens);regionlens\n")
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {"sky"}}


def test_review_command_uses_encoding_and_tolerates_invalid_sidecar(tmp_path):
    insert_iptc_keywords(save_photo(tmp_path / "a.jpg"), "żółw".encode("cp1250"))
    (tmp_path / "a.jpg.xmp").write_text("<torn")
    photo_arguments = ["--photos", str(tmp_path / "a.jpg"), "--encoding", "cp1250"]
    assert app.main(["review", str(tmp_path), "--accept", "pond", *photo_arguments]) == 0
    assert get_keywords(load_dataset(tmp_path, encoding="cp1250")) == {"a.jpg": {"żółw", "pond"}}
