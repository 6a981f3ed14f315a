import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from engine.datasets.load import load_dataset
from engine.editing.review import Review
from engine.export.sidecars import SidecarChange, remove_predictions, write_sidecars
from engine.utils.errors import RegionlensError
from tests.export.factories import fail_file_replacement, make_annotation, snapshot_directory
from tests.factories import (
    get_keywords,
    make_bag,
    make_xmp,
    read_tags_with_exiftool,
    run_exiftool,
    save_photo,
)

EXISTING_SIDECAR = b"""<?xml version="1.0" encoding="UTF-8"?>
<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="XMP Core 4.4.0-Exiv2">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <!-- a remark -->
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:odd="http://example.org/odd/" xmp:Rating="4">
   <odd:history><rdf:Seq><rdf:li odd:step="crop &amp; turn"/></rdf:Seq></odd:history>
   <dc:subject><rdf:Bag><rdf:li>Places</rdf:li><rdf:li>Oslo</rdf:li></rdf:Bag></dc:subject>
   <lr:hierarchicalSubject>
    <rdf:Bag>
     <rdf:li>Places|Oslo</rdf:li>
    </rdf:Bag>
   </lr:hierarchicalSubject>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>"""


def write_suggestions(directory, *words, **options):
    return write_sidecars(
        [make_annotation(photo, words) for photo in load_dataset(directory).photos], **options
    )


def remove_suggestions(directory, **options):
    return remove_predictions(load_dataset(directory).photos, **options)


def record_decision(directory, action, word):
    dataset = load_dataset(directory)
    getattr(Review.open(dataset), action)(dataset.photos, word)


def test_new_sidecar_copies_keywords_and_separates_suggestions(tmp_path):
    photo = save_photo(tmp_path / "a.jpg", xmp=make_xmp(["Oslo", "sea"], ["Places|Oslo"]))
    before, sidecar = snapshot_directory(tmp_path), tmp_path / "a.jpg.xmp"
    planned = write_suggestions(tmp_path, "<héron> & co", "sea", dry_run=True)
    assert snapshot_directory(tmp_path) == before
    assert write_suggestions(tmp_path, "<héron> & co", "sea") == planned
    assert list(map(str, planned)) == [
        f"create {sidecar}: +Oslo, +sea, +regionlens|<héron> & co (regionlens)"
    ]
    tags = read_tags_with_exiftool(sidecar)
    assert (tags["Validate"], tags["Subject"]) == ("OK", ["Oslo", "sea"])
    assert tags["HierarchicalSubject"] == ["Places|Oslo", "sea", "regionlens|<héron> & co (regionlens)"]
    assert photo.read_bytes() == before["a.jpg"]
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {"Oslo", "sea"}}
    assert [change.action for change in remove_suggestions(tmp_path)] == ["delete"]
    assert snapshot_directory(tmp_path) == before


@pytest.mark.parametrize("name", ["a.xmp", "a.jpg.xmp"])
def test_existing_sidecar_preserves_other_content(tmp_path, name):
    save_photo(tmp_path / "a.jpg")
    (sidecar := tmp_path / name).write_bytes(EXISTING_SIDECAR)
    before = read_tags_with_exiftool(sidecar)
    write_suggestions(tmp_path, "yak")
    assert write_suggestions(tmp_path, "heron") == [
        SidecarChange(sidecar, "update", ("regionlens|heron (regionlens)",), ("regionlens|yak (regionlens)",))
    ]
    assert read_tags_with_exiftool(sidecar) == {
        **before,
        "HierarchicalSubject": ["Places|Oslo", "regionlens|heron (regionlens)"],
    }
    remove_suggestions(tmp_path)
    assert etree.canonicalize(
        from_file=str(sidecar), with_comments=True, strip_text=True
    ) == etree.canonicalize(EXISTING_SIDECAR.decode().partition("\n")[2], with_comments=True, strip_text=True)
    assert set(snapshot_directory(tmp_path)) == {"a.jpg", name}


def test_write_sidecars_adds_accepted_and_removes_rejected_words(tmp_path):
    save_photo(tmp_path / "a.jpg")
    (sidecar := tmp_path / "a.xmp").write_bytes(EXISTING_SIDECAR)
    write_suggestions(tmp_path, "heron", "yak", "sky")
    record_decision(tmp_path, "accept", "heron")
    record_decision(tmp_path, "reject", "yak")
    record_decision(tmp_path, "reject", "oslo")
    write_suggestions(tmp_path, "heron", "yak", "sky")
    tags = read_tags_with_exiftool(sidecar)
    assert (tags["Subject"], tags["HierarchicalSubject"]) == (
        "heron",
        ["regionlens|sky (regionlens)", "heron"],
    )
    assert load_dataset(tmp_path).photos[0].is_partly_keyworded
    remove_suggestions(tmp_path)
    (tmp_path / "regionlens-review.jsonl").unlink()
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {"heron"}}


def test_write_sidecars_fills_every_hierarchy(tmp_path):
    save_photo(tmp_path / "a.jpg")
    (sidecar := tmp_path / "a.jpg.xmp").write_bytes(
        make_xmp(["Oslo", "sea"], more=make_bag("digiKam:TagsList", ["Places/Oslo"]))
    )
    write_suggestions(tmp_path, "heron")
    tags = read_tags_with_exiftool(sidecar)
    assert tags["TagsList"] == ["Places/Oslo", "sea", "regionlens/heron (regionlens)"]
    assert tags["HierarchicalSubject"] == ["Places|Oslo", "sea", "regionlens|heron (regionlens)"]


def test_flattened_suggestions_are_not_read_as_keywords(tmp_path):
    save_photo(tmp_path / "a.jpg")
    write_suggestions(tmp_path, "heron")
    flat = ("-Subject=regionlens", "-Subject=heron (regionlens)", "-Subject=sea")
    run_exiftool(*flat, "-Rating=3", tmp_path / "a.jpg.xmp")
    assert get_keywords(load_dataset(tmp_path)) == {"a.jpg": {"sea"}}
    remove_suggestions(tmp_path)
    tags = read_tags_with_exiftool(tmp_path / "a.jpg.xmp")
    assert (tags["Subject"], tags["Rating"], "HierarchicalSubject" in tags) == ("sea", 3, False)


def test_photos_with_same_stem_get_separate_sidecars(tmp_path):
    for name in ("a.jpg", "a.png"):
        save_photo(tmp_path / name)
    (tmp_path / "a.xmp").write_bytes(EXISTING_SIDECAR)
    assert [change.path.name for change in write_suggestions(tmp_path, "heron")] == ["a.jpg.xmp", "a.png.xmp"]
    assert (tmp_path / "a.xmp").read_bytes() == EXISTING_SIDECAR


def test_write_sidecars_creates_no_file_without_changes(tmp_path):
    save_photo(tmp_path / "a.jpg", xmp=make_xmp(["sky"]))
    assert write_suggestions(tmp_path, "sky") == remove_suggestions(tmp_path) == []
    assert list(snapshot_directory(tmp_path)) == ["a.jpg"]


@pytest.mark.parametrize(
    ("content", "mode", "reason"),
    [
        (EXISTING_SIDECAR[:-60], 0o644, "not well-formed"),
        (b"<notes/>", 0o644, "not XMP"),
        (EXISTING_SIDECAR, 0o444, "read-only"),
    ],
)
def test_unusable_sidecar_is_skipped_and_reported(tmp_path, content, mode, reason):
    save_photo(tmp_path / "a.jpg")
    (tmp_path / "a.xmp").write_bytes(content)
    (tmp_path / "a.xmp").chmod(mode)
    before = snapshot_directory(tmp_path)
    (change,) = write_suggestions(tmp_path, "heron")
    assert (change.action, reason in str(change)) == ("skip", True)
    assert snapshot_directory(tmp_path) == before


def test_write_sidecars_names_path_and_preserves_file_on_full_disk(tmp_path, monkeypatch):
    save_photo(tmp_path / "a.jpg")
    (tmp_path / "a.xmp").write_bytes(EXISTING_SIDECAR)
    before = snapshot_directory(tmp_path)
    fail_file_replacement(monkeypatch)
    with pytest.raises(RegionlensError, match=r"a\.xmp: No space"):
        write_suggestions(tmp_path, "heron")
    assert snapshot_directory(tmp_path) == before


def test_write_sidecars_continues_after_read_only_directory(tmp_path, monkeypatch):
    for name in ("locked/a.jpg", "open/b.jpg"):
        save_photo(tmp_path / name)
    original_replace = os.replace

    def replace_unless_locked(source, target):
        if "locked" in str(target):
            raise PermissionError(13, "Permission denied")
        original_replace(source, target)

    monkeypatch.setattr(os, "replace", replace_unless_locked)
    with pytest.raises(RegionlensError, match=r"a\.jpg\.xmp: Permission denied.*failed: 1; written: 1"):
        write_suggestions(tmp_path, "heron")
    assert set(snapshot_directory(tmp_path)) == {"locked/a.jpg", "open/b.jpg", "open/b.jpg.xmp"}


word_lists = st.lists(
    st.sampled_from(["sky", "AC/DC", "a & <b>", "é", "Birds", "2024"]), unique=True, max_size=3
)
INITIAL_SIDECARS = [
    None,
    b"",
    EXISTING_SIDECAR,
    make_xmp(attributes='dc:subject="sky"'),
    make_xmp(["darktable", "jpg"], ["darktable|format|jpg"]),
    make_xmp(["Animals", "é"], more=make_bag("digiKam:TagsList", ["Animals/é"])),
]


@given(st.sampled_from(INITIAL_SIDECARS), word_lists, word_lists, word_lists, word_lists)
def test_write_sidecars_preserves_keywords_and_is_idempotent(
    tmp_path_factory, initial_sidecar, embedded_words, predicted_words, accepted_words, rejected_words
):
    directory = tmp_path_factory.mktemp("photos")
    save_photo(directory / "a.jpg", xmp=make_xmp(embedded_words))
    if initial_sidecar is not None:
        (directory / "a.jpg.xmp").write_bytes(initial_sidecar)
    for action, decided_words in (("accept", accepted_words), ("reject", rejected_words)):
        for word in decided_words:
            record_decision(directory, action, word)
    keywords = get_keywords(load_dataset(directory))
    write_suggestions(directory, *predicted_words)
    written = snapshot_directory(directory)
    assert get_keywords(load_dataset(directory)) == keywords
    assert (write_suggestions(directory, *predicted_words), snapshot_directory(directory)) == ([], written)
    remove_suggestions(directory)
    assert get_keywords(load_dataset(directory)) == keywords
    assert b">regionlens" not in snapshot_directory(directory).get("a.jpg.xmp", b"")
