"""Metadata copied into sidecars, sidecar naming, and migration of sidecars written by version 0.1."""

import re
import shlex
import shutil
from pathlib import Path
from xml.sax.saxutils import escape, unescape

import pytest
from PIL import Image

import app
from engine.datasets.load import load_dataset, load_photos
from engine.editing.review import Review
from engine.export.sidecars import write_decisions, write_sidecars
from tests.export.factories import make_annotation, snapshot_directory
from tests.export.test_sidecars import record_decision, remove_suggestions, write_suggestions
from tests.factories import (
    get_keywords,
    make_bag,
    make_xmp,
    read_tags_with_exiftool,
    run_exiftool,
    save_photo,
)
from tests.io.test_keywords import insert_iptc_keywords
from tests.io.test_raw import write_dng
from tests.review.test_photo_matching import FORMAT_1_DIRECTORY

IGNORED_TAGS = ("SourceFile", "Validate", "Warning")
FACE = "{RegionList=[{Area={X=0.5,Y=0.4,W=0.2,H=0.2,Unit=normalized},Name=Kim,Type=Face}]}"


def read_fields(path):
    return {name: value for name, value in read_tags_with_exiftool(path).items() if name not in IGNORED_TAGS}


def test_new_sidecar_copies_xmp_exif_and_iptc(tmp_path):
    photo = save_photo(tmp_path / "a.jpg")
    xmp_tags = ("Rating=4", "Label=Red", "Title=Früh", "Title-de=Reiher", f"RegionInfo={FACE}")
    exif_and_iptc_tags = (
        *(
            "IPTC:CodedCharacterSet=utf8",
            "IPTC:ObjectName=old",
            "IPTC:Caption-Abstract=Größe",
            "IPTC:City=Oslo",
        ),
        *("IPTC:DateCreated=1999:01:02", "EXIF:Artist=Åse", "EXIF:Copyright=Mine", "EXIF:UserComment=Åh"),
        *("EXIF:AllDates=2020:02:03 04:05:06", "OffsetTimeOriginal=+09:00", "OffsetTime=+09:00"),
        *("GPSLatitude=44.5", "GPSLatitudeRef=S", "GPSLongitude=9.25", "GPSLongitudeRef=E"),
    )
    run_exiftool(*(f"-XMP:{tag}" for tag in xmp_tags), *(f"-{tag}" for tag in exif_and_iptc_tags), photo)
    write_suggestions(tmp_path, "heron")
    sidecar_fields = read_fields(tmp_path / "a.jpg.xmp")
    assert (
        sidecar_fields.pop("Copies") and read_tags_with_exiftool(tmp_path / "a.jpg.xmp")["Validate"] == "OK"
    )
    assert sidecar_fields == read_fields(photo) | {
        "XMPToolkit": "regionlens",
        "HierarchicalSubject": "regionlens|heron (regionlens)",
        "Description": "Größe",
        "City": "Oslo",
        "Creator": "Åse",
        "Rights": "Mine",
        "UserComment": "Åh",
        "DateTimeOriginal": "2020:02:03 04:05:06+09:00",
        # Without an offset, and with no DateCreated of another day, or digiKam changes the times in EXIF.
        **dict.fromkeys(("DateTimeDigitized", "CreateDate", "ModifyDate"), "2020:02:03 04:05:06"),
        "GPSLatitude": "44 deg 30' 0.00\" S",
        "GPSLongitude": "9 deg 15' 0.00\" E",
    }


def test_extended_xmp_is_copied_except_depth_map(tmp_path):
    photos = tmp_path / "photos"
    words, caption = [f"word {index} {60 * 'x'}" for index in range(900)], "A long story." * 11_000
    depth = f'xmlns:GDepth="http://ns.google.com/photos/1.0/depthmap/" GDepth:Data="{"A" * 80_000}"'
    (tmp_path / "all.xmp").write_bytes(make_xmp(words, attributes=f'photoshop:History="{caption}" {depth}'))
    run_exiftool(
        "-tagsFromFile", tmp_path / "all.xmp", "-XMP:all", "-Rating=3", photo := save_photo(photos / "a.jpg")
    )
    with Image.open(photo) as image:
        assert b"word 7" not in image.info["xmp"] and b"story" not in image.info["xmp"]
    assert get_keywords(load_dataset(photos)) == {"a.jpg": set(words)}
    write_suggestions(photos, "heron")
    sidecar_fields = read_fields(photos / "a.jpg.xmp")
    assert (sidecar_fields["History"], sidecar_fields["Rating"], "DepthImage" in sidecar_fields) == (
        caption,
        3,
        False,
    )
    assert "HasExtendedXMP" in read_fields(photo) and "HasExtendedXMP" not in sidecar_fields
    remove_suggestions(photos)
    assert not (photos / "a.jpg.xmp").exists()


@pytest.mark.parametrize(("name", "is_read"), [("Black & White", True), ("a < b", False)])
def test_unescaped_acdsee_categories_are_preserved(tmp_path, name, is_read):
    save_photo(tmp_path / "a.jpg")
    tree = f'<Categories><Category Assigned="1">{name}</Category></Categories>'
    (tmp_path / "a.xmp").write_bytes(make_xmp(more=f"<acdsee:categories>{escape(tree)}</acdsee:categories>"))
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {name} if is_read else set()}
    write_suggestions(tmp_path, "heron")
    assert name in unescape(read_fields(tmp_path / "a.xmp")["Categories"])


def test_copied_fields_track_photo_unless_edited_in_sidecar(tmp_path):
    photo, sidecar = save_photo(tmp_path / "a.jpg"), tmp_path / "a.jpg.xmp"
    run_exiftool("-Rating=1", "-Label=Red", "-XMP:Title=One", "-XMP:City=Oslo", photo)
    write_suggestions(tmp_path, "heron")
    run_exiftool("-Label=Green", "-City=", sidecar)
    run_exiftool("-Rating=5", "-Label=Blue", "-XMP:Title=", "-XMP:Rights=Mine", photo)
    (change,) = remove_suggestions(tmp_path)
    assert set(change.fields) == {"~xmp:Rating", "-dc:title", "+dc:rights"}
    tags = read_fields(sidecar)
    assert [tags.get(name) for name in ("Rating", "Label", "Title", "City")] == [5, "Green", None, None]


def test_sidecar_is_kept_when_photo_metadata_is_stripped(tmp_path):
    save_photo(tmp_path / "a.jpg", xmp=make_xmp(["sky"], attributes='xmp:Rating="4"'))
    write_suggestions(tmp_path, "heron")
    save_photo(tmp_path / "a.jpg", quality=40)
    assert [change.action for change in remove_suggestions(tmp_path)] == ["update"]
    assert remove_suggestions(tmp_path) == []
    assert (get_keywords(load_dataset(tmp_path)), read_fields(tmp_path / "a.jpg.xmp")["Rating"]) == (
        {"a.jpg": {"sky"}},
        4,
    )


def test_sidecar_does_not_reapply_rotation_or_edit_history(tmp_path):
    exif = Image.Exif()
    exif[274] = 1
    save_photo(
        tmp_path / "a.jpg",
        exif=exif,
        xmp=make_xmp(attributes='tiff:Orientation="6" darktable:history_end="9"'),
    )
    write_suggestions(tmp_path, "heron")
    tags = read_fields(tmp_path / "a.jpg.xmp")
    assert (tags["Orientation"], tags["History_end"]) == ("Horizontal (normal)", 0)


def test_accepted_word_uses_common_parent_in_every_hierarchy(tmp_path):
    save_photo(tmp_path / "other.jpg", xmp=make_xmp(tree=["Nature|Landscape|sunset"]))
    categories = '&lt;Categories>&lt;Category Assigned="1">Nature&lt;/Category>&lt;/Categories>'
    extra_xml = (
        f"{make_bag('digiKam:TagsList', ['Nature'])}<acdsee:categories>{categories}</acdsee:categories>"
    )
    photo = save_photo(tmp_path / "trip/a.jpg", xmp=make_xmp(["Nature"], more=extra_xml))
    record_decision(tmp_path, "accept", "sunset")
    write_decisions(load_photos([photo]).photos)
    tags = read_fields(tmp_path / "trip/a.jpg.xmp")
    assert tags["Subject"] == ["Nature", "sunset"]
    assert tags["HierarchicalSubject"] == ["Nature", "Nature|Landscape|sunset"]
    assert tags["TagsList"] == ["Nature", "Nature/Landscape/sunset"]
    assert re.sub('<[^>]*?(\\d?)"?>', r"\1", tags["Categories"]) == "1Nature0Landscape1sunset"
    record_decision(tmp_path, "reject", "sunset")
    write_decisions(load_photos([photo]).photos)
    assert list(snapshot_directory(tmp_path / "trip")) == ["a.jpg"]


def test_undoing_rejection_restores_keyword_path(tmp_path):
    save_photo(tmp_path / "a.jpg")
    (tmp_path / "a.xmp").write_bytes(make_xmp(["Oslo"], ["Places|Oslo"]))
    record_decision(tmp_path, "reject", "oslo")
    write_suggestions(tmp_path)
    assert b"Oslo" not in (tmp_path / "a.xmp").read_bytes()
    Review.open(load_dataset(tmp_path)).undo()
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {"Oslo"}}
    write_suggestions(tmp_path)
    assert read_fields(tmp_path / "a.xmp")["HierarchicalSubject"] == "Places|Oslo"


def test_accepted_only_leaves_no_suggestion(tmp_path):
    for name in ("a.jpg", "b.jpg"):
        save_photo(tmp_path / name)
    write_suggestions(tmp_path, "heron", "sky")
    assert app.main(["review", str(tmp_path), "--accept", "heron", "--photos", "a.jpg"]) == 0
    space = str(Path(__file__).parents[1] / "models/format-1-paper.space")
    assert app.main(["annotate", space, str(tmp_path), "--xmp", "--accepted-only"]) == 0
    assert read_fields(tmp_path / "a.jpg.xmp")["HierarchicalSubject"] == "heron"
    assert not (tmp_path / "b.jpg.xmp").exists()
    assert write_suggestions(tmp_path, "heron", "sky", accepted_only=True) == []


@pytest.mark.parametrize("word", ["AC/DC", "Smith, John", "a|b", "é" * 40])
def test_suggestion_fragments_are_not_read_as_keywords(tmp_path, word):
    photo = save_photo(tmp_path / "a.jpg")
    write_suggestions(tmp_path, word)
    pieces = re.split("[|/,;]", read_fields(tmp_path / "a.jpg.xmp")["HierarchicalSubject"])
    insert_iptc_keywords(photo, *(piece.encode()[:64] for piece in pieces))
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": set()}


def test_suggestion_shows_separators_as_homoglyphs(tmp_path):
    save_photo(tmp_path / "a.jpg")
    write_suggestions(tmp_path, "AC/DC", "AC DC")
    expected = ["regionlens|AC\N{DIVISION SLASH}DC (regionlens)", "regionlens|AC DC (regionlens)"]
    assert read_fields(tmp_path / "a.jpg.xmp")["HierarchicalSubject"] == expected


def test_copyright_sign_in_a_legacy_code_page_is_carried(tmp_path):
    run_exiftool(
        "-charset", "iptc=Latin", "-IPTC:CopyrightNotice=© 2003 Ann S. Berg", save_photo(tmp_path / "a.jpg")
    )
    write_suggestions(tmp_path, "heron")
    assert read_fields(tmp_path / "a.jpg.xmp")["Rights"] == "© 2003 Ann S. Berg"


def test_sidecar_carries_each_creator_and_both_copyright_notices(tmp_path):
    run_exiftool("-Artist=Ann; Bob", "-EXIF:Copyright=Ann\nEditor", save_photo(tmp_path / "a.jpg"))
    write_suggestions(tmp_path, "heron")
    sidecar_fields = read_fields(tmp_path / "a.jpg.xmp")
    assert (sidecar_fields["Creator"], sidecar_fields["Rights"]) == (["Ann", "Bob"], "Ann\nEditor")


@pytest.mark.parametrize(
    ("xmp_date", "expected_date", "expected_offset"),
    [
        ("2020-02-03T04:05:06+09:00", "2020:02:03 04:05:06", "+09:00"),
        ("2020-02-02T19:05:06Z", "2020:02:03 04:05:06", ""),
        ("2020-02-03", "2020:02:03 04:05:06", ""),
        ("1950-06-01", "1950:06:01 00:00:00", ""),
        ("1950-06-01T12:00:00-05:00", "1950:06:01 12:00:00", ""),
    ],
)
def test_dates_that_digikam_copies_to_exif_are_local_times(
    tmp_path, xmp_date, expected_date, expected_offset
):
    names = ("xmp:CreateDate", "xmp:ModifyDate", "photoshop:DateCreated")
    photo = save_photo(
        tmp_path / "a.jpg", xmp=make_xmp(attributes=" ".join(f'{name}="{xmp_date}"' for name in names))
    )
    run_exiftool(
        *(f"-EXIF:{name}=2020:02:03 04:05:06" for name in ("DateTimeOriginal", "CreateDate", "ModifyDate")),
        photo,
    )
    write_suggestions(tmp_path, "heron")
    sidecar_fields = read_fields(tmp_path / "a.jpg.xmp")
    assert [sidecar_fields[name.partition(":")[2]] for name in names] == [expected_date] * 3
    assert sidecar_fields["DateTimeOriginal"] == "2020:02:03 04:05:06" + expected_offset
    assert [change.action for change in remove_suggestions(tmp_path)] == ["delete"]


def test_replaced_photo_inherits_nothing_from_generated_sidecar(tmp_path):
    save_photo(tmp_path / "a.jpg", 1, xmp=make_xmp(["sky", "sea"], attributes='xmp:Rating="4"'))
    record_decision(tmp_path, "accept", "heron")
    record_decision(tmp_path, "reject", "sea")
    write_suggestions(tmp_path)
    save_photo(tmp_path / "a.jpg", 2, xmp=make_xmp(["sea"]))
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {"sea"}}
    assert [change.action for change in write_suggestions(tmp_path)] == ["delete"]
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {"sea"}}


def test_decisions_survive_deleted_emptied_or_orphaned_sidecar(tmp_path):
    photo, sidecar = save_photo(tmp_path / "a.jpg", xmp=make_xmp(["sea"])), tmp_path / "a.jpg.xmp"
    record_decision(tmp_path, "accept", "heron")
    record_decision(tmp_path, "reject", "sea")

    def rename_without_sidecar():
        photo.rename(tmp_path / "b.jpg")
        (tmp_path / "b.jpg.xmp").write_bytes(make_xmp(attributes='xmp:Rating="1"'))

    for lose_sidecar in (sidecar.unlink, lambda: sidecar.write_bytes(b""), rename_without_sidecar):
        write_suggestions(tmp_path)
        lose_sidecar()
        assert load_dataset(tmp_path).photos[0].keywords == ("heron",)


def test_decision_overrides_earlier_unobserved_edit(tmp_path):
    save_photo(tmp_path / "a.jpg")
    dataset = load_dataset(tmp_path)
    (tmp_path / "a.jpg.xmp").write_bytes(make_xmp(["heron"]))
    Review.open(dataset).reject(dataset.photos, "heron")
    assert load_dataset(tmp_path).photos[0].keywords == ()


def test_word_added_after_rejection_stays_in_sidecar_with_keyword_table(tmp_path):
    save_photo(tmp_path / "a.jpg")
    (tmp_path / "keywords.csv").write_text("image,keywords\na.jpg,sky\n")
    (sidecar := tmp_path / "a.jpg.xmp").write_bytes(make_xmp(["yak"]))
    record_decision(tmp_path, "reject", "heron")
    record_decision(tmp_path, "reject", "yak")
    sidecar.write_bytes(make_xmp(["yak", "heron"]))
    write_suggestions(tmp_path)
    assert read_fields(sidecar)["Subject"] == "heron"


@pytest.mark.parametrize("has_sidecar", [True, False])
def test_concurrent_sidecar_edit_is_preserved(tmp_path, monkeypatch, has_sidecar):
    from engine.export.sidecars.xmp_editing import XmpDocument

    save_photo(tmp_path / "a.jpg")
    sidecar, edits, to_bytes = tmp_path / "a.jpg.xmp", [make_xmp(["sea"])], XmpDocument.to_bytes
    if has_sidecar:
        sidecar.write_bytes(make_xmp(["sky"]))

    def serialize_after_external_edit(self):
        if edits:
            sidecar.write_bytes(edits.pop())
        return to_bytes(self)

    monkeypatch.setattr(XmpDocument, "to_bytes", serialize_after_external_edit)
    write_suggestions(tmp_path, "heron")
    assert read_fields(sidecar)["HierarchicalSubject"] == ["sea", "regionlens|heron (regionlens)"]


def test_write_sidecars_skips_managed_libraries(tmp_path):
    library_photo = save_photo(tmp_path / "Photos Library.photoslibrary/originals/a.jpg")
    save_photo(tmp_path / "CaptureOne/b.jpg")
    save_photo(tmp_path / "trip/CaptureOne/Cache/c.jpg")
    assert [change.path.name for change in write_suggestions(tmp_path, "heron")] == ["b.jpg.xmp"]
    (change,) = write_suggestions(library_photo.parent, "heron")
    assert (change.action, change.path.name) == ("skip", "Photos Library.photoslibrary")
    assert list(snapshot_directory(library_photo.parent)) == ["a.jpg"]


@pytest.mark.parametrize(
    ("files", "expected_sidecars"),
    [
        ("a.NEF", "a.xmp"),
        ("a.NEF a.JPG", "a.xmp"),
        ("a.NEF a.JPG z.NEF.xmp", "a.NEF.xmp"),
        ("a.NEF a.JPG a.NEF.xmp a.JPG.xmp", "a.JPG.xmp a.NEF.xmp"),
        ("a.NEF a.JPG a.xmp", "a.xmp"),
        ("a.NEF a.CR2", "a.CR2.xmp a.NEF.xmp"),
        ("a.dng", "a.dng.xmp"),
    ],
)
def test_raw_sidecar_name_follows_photo_manager_convention(tmp_path, files, expected_sidecars):
    for name in files.split():
        if name.endswith("xmp"):
            (tmp_path / name).write_bytes(make_xmp(attributes='crs:RawFileName="a.NEF" crs:Exposure="1"'))
        elif name.endswith("JPG"):
            save_photo(tmp_path / name, xmp=make_xmp(attributes='crs:Exposure="2"'))
        else:
            write_dng(tmp_path / name)
    record_decision(tmp_path, "accept", "heron")
    assert " ".join(change.path.name for change in write_suggestions(tmp_path, "sky")) == expected_sidecars
    (tmp_path / "regionlens-review.jsonl").unlink()
    assert {photo.keywords for photo in load_dataset(tmp_path).photos} == {("heron",)}
    assert not re.search(
        b'Exposure[^>]*>2|Exposure="2', (tmp_path / expected_sidecars.split()[-1]).read_bytes()
    )


def test_unknown_text_encoding_prevents_sidecar_creation(tmp_path):
    photo = save_photo(tmp_path / "a.jpg")
    run_exiftool(
        "-charset", "iptc=Cyrillic", "-IPTC:Caption-Abstract=Кот в зимнем лесу", "-IPTC:City=Oslo", photo
    )
    (change,) = write_suggestions(tmp_path, "heron")
    assert change.action == "skip" and re.search("would hide.*dc:description.*--encoding", change.reason)
    assert list(snapshot_directory(tmp_path)) == ["a.jpg"]
    write_sidecars([make_annotation(load_dataset(tmp_path, encoding="cp1251").photos[0])])
    assert read_fields(tmp_path / "a.jpg.xmp")["Description"] == "Кот в зимнем лесу"


def test_documented_exiftool_command_copies_both_sidecar_kinds(tmp_path):
    guide = (Path(__file__).parents[2] / "docs/your-photos.md").read_text("utf-8").replace("\\\n", "")
    (line,) = re.findall("^exiftool (.*) ~/Pictures$", guide, re.MULTILINE)
    for name in ("a.jpg", "b.jpeg", "trip/c.JPG"):
        save_photo(tmp_path / name, xmp=make_xmp(["sky"]))
    (tmp_path / "a.jpg.xmp").write_bytes(make_xmp(["sky", "sea"]))
    (tmp_path / "b.xmp").write_bytes(make_xmp(["Oslo"], ["Places|Oslo"]))
    run_exiftool(*shlex.split(line), tmp_path)
    for sidecar in tmp_path.glob("*.xmp"):
        sidecar.unlink()
    expected = {"a.jpg": {"sky", "sea"}, "b.jpeg": {"sky", "Oslo"}, "trip/c.JPG": {"sky"}}
    assert get_keywords(load_dataset(tmp_path)) == expected


@pytest.fixture(name="legacy_directory")
def create_legacy_directory(tmp_path):
    """Written by version 0.1. d.jpg has `tree`, a rating of 4, `koala` accepted, and two suggestions."""
    return shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "photos")


def test_legacy_sidecar_gains_missing_metadata(legacy_directory):
    before = get_keywords(load_dataset(legacy_directory))
    remove_suggestions(legacy_directory)
    tags = read_fields(legacy_directory / "d.jpg.xmp")
    assert (tags["Rating"], tags["HierarchicalSubject"]) == (4, ["tree", "koala"])
    assert get_keywords(load_dataset(legacy_directory)) == before


def test_word_added_beside_legacy_suggestion_is_keyword(legacy_directory):
    run_exiftool("-XMP-dc:Subject+=grass", "-XMP-dc:Subject-=koala", legacy_directory / "d.jpg.xmp")
    assert get_keywords(load_dataset(legacy_directory))["d.jpg"] == {"grass"}
    write_suggestions(legacy_directory, "water")
    tags = read_fields(legacy_directory / "d.jpg.xmp")
    assert (tags["Subject"], tags["Rating"]) == (["tree", "grass"], 4)
    assert tags["HierarchicalSubject"] == ["tree", "grass", "regionlens|water (regionlens)"]


def test_undo_removes_word_written_by_version_0_1(legacy_directory):
    review = Review.open(load_dataset(legacy_directory))
    while review.undo():
        pass
    write_suggestions(legacy_directory)
    assert not list(legacy_directory.glob("*.xmp"))


@pytest.mark.parametrize(
    ("flat", "expected_subject"), [(["grass"], "grass"), (["grass", "water", "regionlens"], None)]
)
def test_flat_copy_of_legacy_suggestion_is_removed_only_if_unambiguous(tmp_path, flat, expected_subject):
    save_photo(tmp_path / "a.jpg")
    packet = make_xmp(flat, ["regionlens|grass", "regionlens|water"])
    (sidecar := tmp_path / "a.xmp").write_bytes(packet.replace(b"xmlns:x=", b'x:xmptk="Exiv2" xmlns:x='))
    changes = remove_suggestions(tmp_path)
    assert (read_fields(sidecar).get("Subject"), get_keywords(load_dataset(tmp_path))) == (
        expected_subject,
        {"a.jpg": set()},
    )
    assert any("“grass” may be your own" in change.reason for change in changes) == bool(expected_subject)
    record_decision(tmp_path, "accept", "grass")
    write_suggestions(tmp_path)
    assert read_fields(sidecar)["Subject"] == "grass" and b"regionlens|" not in sidecar.read_bytes()


def test_legacy_decision_is_not_written_for_uncertain_photo_match(legacy_directory):
    save_photo(legacy_directory / "trip/c.jpg")
    reasons = [
        change.reason for change in write_suggestions(legacy_directory) if change.path.name == "c.jpg.xmp"
    ]
    assert len(reasons) == 2 and all("Decide again" in reason for reason in reasons)
    assert not (legacy_directory / "trip/c.jpg.xmp").exists()
