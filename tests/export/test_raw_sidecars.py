"""A raw file's sidecar carries its metadata, or is not written. ExifTool is the reference reader."""

import io
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from engine.datasets.load import load_dataset
from engine.io.raw_metadata import read_raw_metadata
from tests.export.test_sidecar_metadata import read_fields
from tests.export.test_sidecars import remove_suggestions, write_suggestions
from tests.factories import get_keywords, make_xmp, run_exiftool, save_photo
from tests.io.test_pixels import PIXELS_BY_ORIENTATION
from tests.io.test_raw import write_dng

CAPTURE_TIME = "2020:02:03 04:05:06"
IFD0_TAGS = {0x010E: "A heron", 0x010F: "Test", 0x0112: 6, 0x013B: "Ann; Bob", 0x8298: "Mine"}
EXIF_TAGS = {0x9003: CAPTURE_TIME}
GPS_TAGS = {1: "S", 2: (44.0, 30.0, 0.0)}
PACKET = make_xmp(attributes='xmp:Rating="4" tiff:Orientation="6"')
EXPECTED_FIELDS = {
    "Description": "A heron",
    "Creator": ["Ann", "Bob"],
    "Rights": "Mine",
    "DateTimeOriginal": CAPTURE_TIME,
    "GPSLatitude": "44 deg 30' 0.00\" S",
    "Rating": 4,
}


def encode_tiff(tags):
    exif = Image.Exif()
    exif.endian = "<"
    exif.update(tags)
    return exif.tobytes()[6:]


TIFF = encode_tiff(IFD0_TAGS | {0x8769: EXIF_TAGS, 0x8825: GPS_TAGS, 700: PACKET})


def encode_jpeg():
    Image.new("RGB", (8, 8)).save(stream := io.BytesIO(), "JPEG", exif=b"Exif\0\0" + TIFF)
    jpeg = stream.getvalue()
    return jpeg[:2] + jpeg[jpeg.index(b"\xff\xe1") :]  # Cameras write no JFIF segment.


def encode_box(box_type, payload):
    return struct.pack(">I4s", 8 + len(payload), box_type) + payload


def encode_cr3():
    gps_ifd = struct.pack("<HHHI4sHHIII6I", 2, 1, 2, 2, b"S", 2, 5, 3, 38, 0, 44, 1, 30, 1, 0, 1)
    ifds = {b"CMT1": encode_tiff(IFD0_TAGS), b"CMT2": encode_tiff(EXIF_TAGS), b"CMT4": TIFF[:8] + gps_ifd}
    boxes = b"".join(encode_box(*item) for item in ifds.items())
    return (
        encode_box(b"ftyp", b"crx \0\0\0\1crx isom")
        + encode_box(b"moov", encode_box(b"uuid", bytes.fromhex("85c0b687820f11e08111f4ce462b6a48") + boxes))
        + encode_box(b"uuid", bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + PACKET)
    )


def encode_crw():
    def encode_heap(records):
        data, table = b"", struct.pack("<H", len(records))
        for tag, value in records.items():
            table += struct.pack("<HII", tag, len(value), len(data))
            data += value
        return data + table + struct.pack("<I", len(data))

    properties = {
        0x0805: b"A heron\0",
        0x180E: struct.pack("<3I", 1580702706, 0, 0),
        0x2807: encode_heap({0x080A: b"Canon\0Canon EOS D30\0"}),
    }
    return b"II\x1a\0\0\0HEAPCCDR" + bytes(12) + encode_heap({0x300A: encode_heap(properties)})


def encode_x3f(jpeg):
    section = b"SECi" + struct.pack("<6I", 0x20000, 2, 18, 8, 8, 0) + jpeg
    directory = b"SECd" + struct.pack("<IIII4s", 0x20000, 1, 256, len(section), b"IMA2")
    return b"FOVb\0\0\2\0".ljust(256, b"\0") + section + directory + struct.pack("<I", 256 + len(section))


JPEG = encode_jpeg()
CONTAINERS = {
    "NEF": TIFF,
    "ORF": b"IIRO" + TIFF[4:],
    "RW2": b"IIU\0\x18\0\0\0" + bytes(16) + struct.pack("<HHHIII", 1, 0x2E, 7, len(JPEG), 42, 0) + JPEG,
    "RAF": b"FUJIFILMCCD-RAW ".ljust(84, b"\0") + struct.pack(">II", 92, len(JPEG)) + JPEG,
    "MRW": b"\0MRM" + struct.pack(">I4sI4sI", 16 + len(TIFF), b"\0PAD", 0, b"\0TTW", len(TIFF)) + TIFF,
    "CR3": encode_cr3(),
    "X3F": encode_x3f(JPEG),
}


def read_reference_tags(path, *names):
    (tags,) = json.loads(run_exiftool("-json", *(f"-{name}" for name in names), path))
    return [tags.get(name) for name in names]


@pytest.mark.parametrize("extension", CONTAINERS)
def test_raw_sidecar_carries_metadata_of_each_container(tmp_path, extension):
    (raw_path := tmp_path / f"a.{extension}").write_bytes(CONTAINERS[extension])
    assert read_reference_tags(raw_path, "Artist", "DateTimeOriginal") == ["Ann; Bob", CAPTURE_TIME]
    save_photo(tmp_path / "a.JPG")
    write_suggestions(tmp_path, "heron")
    sidecar_fields = read_fields(tmp_path / "a.xmp")
    assert {name: sidecar_fields.get(name) for name in EXPECTED_FIELDS} == EXPECTED_FIELDS
    assert [change.action for change in remove_suggestions(tmp_path)] == ["delete"]


def test_crw_sidecar_carries_comment_camera_and_capture_time(tmp_path):
    (tmp_path / "a.CRW").write_bytes(encode_crw())
    save_photo(tmp_path / "a.JPG")
    write_suggestions(tmp_path, "heron")
    names, expected = ("UserComment", "Model", "DateTimeOriginal"), ["A heron", "Canon EOS D30", CAPTURE_TIME]
    assert read_reference_tags(tmp_path / "a.CRW", *names) == expected
    assert read_reference_tags(tmp_path / "a.xmp", *names) == expected


def test_unpaired_raw_with_vendor_magic_number_carries_exif(tmp_path):
    run_exiftool("-Artist=Ann", path := write_dng(tmp_path / "a.dng"))
    (tmp_path / "a.ORF").write_bytes(b"IIRO" + path.read_bytes()[4:])
    path.unlink()
    write_suggestions(tmp_path, "heron")
    assert read_fields(tmp_path / "a.xmp")["Creator"] == "Ann"


@given(st.sampled_from([*CONTAINERS.values(), encode_crw()]), st.data())
def test_read_raw_metadata_tolerates_corruption(container, data):
    offset = data.draw(st.integers(0, len(container) - 1))
    suffix = data.draw(st.sampled_from([b"", b"\xff" + container[offset + 1 :]]))
    assert isinstance(read_raw_metadata(io.BytesIO(container[:offset] + suffix)).xmp, bytes)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"unknown container", "metadata of a.NEF"),
        (TIFF[:100], "metadata of a.NEF"),
        (encode_tiff({700: make_xmp(["sea"])}), "keywords that only a.NEF holds"),
    ],
    ids=["unknown", "truncated", "keywords"],
)
def test_words_go_to_jpeg_sidecar_if_raw_sidecar_would_hide_metadata(tmp_path, content, reason):
    (tmp_path / "a.NEF").write_bytes(content)
    save_photo(tmp_path / "a.JPG")
    created, skipped = write_suggestions(tmp_path, "heron")
    assert (created.action, created.path.name) == ("create", "a.JPG.xmp")
    assert (skipped.action, skipped.path.name) == ("skip", "a.xmp") and reason in skipped.reason
    assert [path.name for path in tmp_path.glob("*.xmp")] == ["a.JPG.xmp"]
    assert write_suggestions(tmp_path, "heron") == []


def test_unpaired_raw_with_unreadable_exif_gets_no_sidecar(tmp_path):
    run_exiftool("-UserComment=A heron", path := write_dng(tmp_path / "a.dng", packet=make_xmp(["sky"])))
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(struct.pack("<HH", 0x9286, 7)) + 8, len(content) - 1)
    path.write_bytes(content)
    (change,) = write_suggestions(tmp_path, "heron")
    assert change.action == "skip" and "would hide" in change.reason
    assert not list(tmp_path.glob("*.xmp"))
    assert get_keywords(load_dataset(tmp_path)) == {"a.dng": {"sky"}}


def test_raw_exif_and_jpeg_xmp_take_precedence_in_a_pair(tmp_path):
    (tmp_path / "a.NEF").write_bytes(encode_tiff({0x010E: "CAMERA", 0x013B: "Ann", 0x8298: "  "}))
    run_exiftool(
        "-Artist=Bob", "-EXIF:Copyright=Mine", "-XMP:Description=Heron", save_photo(tmp_path / "a.JPG")
    )
    write_suggestions(tmp_path, "heron")
    sidecar_fields = read_fields(tmp_path / "a.xmp")
    assert [sidecar_fields[name] for name in ("Creator", "Rights", "Description")] == ["Ann", "Mine", "Heron"]


def test_sidecar_of_rotated_raw_and_upright_jpeg_overrides_neither_orientation(tmp_path):
    write_dng(tmp_path / "a.NEF", 6)
    save_photo(tmp_path / "a.JPG", xmp=make_xmp(attributes='tiff:Orientation="1"'))
    write_suggestions(tmp_path, "heron")
    assert "Orientation" not in read_fields(tmp_path / "a.xmp")


def test_dng_sidecar_has_orientation_of_sensor_data_despite_upright_preview(tmp_path):
    write_dng(
        tmp_path / "a.dng",
        6,
        Image.fromarray(PIXELS_BY_ORIENTATION[1]),
        make_xmp(attributes='tiff:Orientation="6"'),
    )
    write_suggestions(tmp_path, "heron")
    assert read_fields(tmp_path / "a.dng.xmp")["Orientation"] == "Rotate 90 CW"


def test_tiff_sidecar_keeps_orientation(tmp_path):
    run_exiftool("-EXIF:Orientation#=6", "-XMP:Orientation#=6", save_photo(tmp_path / "a.tif"))
    write_suggestions(tmp_path, "heron")
    assert read_fields(tmp_path / "a.tif.xmp")["Orientation"] == "Rotate 90 CW"
