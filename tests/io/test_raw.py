import io
import struct

import numpy as np
import pytest
from PIL import Image

from engine.datasets.load import load_dataset, load_photos
from engine.io.images import load_image
from tests.factories import get_keywords, get_skip_reasons, make_xmp, save_photo
from tests.io.test_pixels import CORNERS, PIXELS_BY_ORIENTATION, sample_corners

BYTE, ASCII, SHORT, LONG, SRATIONAL = 1, 2, 3, 4, 10


def write_dng(path, orientation=1, preview=None, packet=None):
    """Write a valid DNG: a Bayer mosaic of STORED[orientation], with an optional JPEG `preview`."""
    scene = PIXELS_BY_ORIENTATION[orientation].astype("<u2") * 257
    mosaic = scene[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = scene[::2, ::2, 0], scene[1::2, 1::2, 2]
    file_bytes = bytearray(b"II*\0\0\0\0\0")

    def append_data(data):
        file_bytes.extend(data + bytes(len(data) % 2))
        return len(file_bytes) - len(data) - len(data) % 2

    def append_ifd(tags):
        entries = b""
        for tag, (field_type, values) in sorted(tags.items()):
            data = (
                values
                if field_type < SHORT
                else np.array(values, {SHORT: "<u2"}.get(field_type, "<i4")).tobytes()
            )
            count = len(values) // (2 if field_type == SRATIONAL else 1)
            value = data.ljust(4, b"\0") if len(data) <= 4 else struct.pack("<I", append_data(data))
            entries += struct.pack("<HHI", tag, field_type, count) + value
        return append_data(struct.pack("<H", len(tags)) + entries + bytes(4))

    def append_image(subfile_type, size, bits, compression, photometric, data):
        long_tags = {
            254: subfile_type,
            256: size[0],
            257: size[1],
            273: append_data(data),
            278: size[1],
            279: len(data),
        }
        short_tags = {258: bits, 259: [compression], 262: [photometric], 277: [len(bits)]}
        return {tag: (LONG, [number]) for tag, number in long_tags.items()} | {
            tag: (SHORT, values) for tag, values in short_tags.items()
        }

    tags = append_image(0, mosaic.shape[::-1], [16], 1, 32803, mosaic.tobytes())
    tags |= {33421: (SHORT, [2, 2]), 33422: (BYTE, b"\0\1\1\2"), 50717: (LONG, [65535])}
    if preview:
        preview.save(jpeg := io.BytesIO(), "JPEG")
        tags = {330: (LONG, [append_ifd(tags)])} | append_image(
            1, preview.size, [8] * 3, 7, 6, jpeg.getvalue()
        )
    color_matrix = (3241, -1537, -499, -969, 1876, 42, 56, -204, 1057)
    tags |= {271: (ASCII, b"Test\0"), 272: (ASCII, b"Camera\0"), 274: (SHORT, [orientation])}
    tags |= {
        50706: (BYTE, b"\1\4\0\0"),
        50721: (SRATIONAL, [number for value in color_matrix for number in (value, 1000)]),
    }
    tags |= {700: (BYTE, packet)} if packet else {}
    struct.pack_into("<I", file_bytes, 4, append_ifd(tags))
    path.write_bytes(file_bytes)
    return path


@pytest.mark.parametrize("orientation", PIXELS_BY_ORIENTATION)
@pytest.mark.parametrize(("preview_size", "size"), [(None, (48, 32)), (12, (48, 32)), (96, (96, 64))])
def test_raw_file_loads_upright_from_preview_or_demosaicing(tmp_path, orientation, preview_size, size):
    preview = preview_size and Image.fromarray(PIXELS_BY_ORIENTATION[orientation])
    if preview:
        preview.thumbnail((preview_size, preview_size))
    (photo,) = load_dataset(write_dng(tmp_path / "a.DNG", orientation, preview).parent).photos
    image = load_image(photo.path)
    assert image.size == (photo.width, photo.height) == size
    assert np.abs(sample_corners(image) - CORNERS).max() < 40


def test_upright_preview_is_not_rotated(tmp_path):
    image = load_image(write_dng(tmp_path / "a.dng", 6, Image.fromarray(PIXELS_BY_ORIENTATION[1])))
    assert np.abs(sample_corners(image) - CORNERS).max() < 40


def test_unpaired_raw_file_merges_embedded_and_sidecar_keywords(tmp_path):
    write_dng(tmp_path / "a.dng", 1, Image.fromarray(PIXELS_BY_ORIENTATION[1]), make_xmp(["sky"]))
    write_dng(tmp_path / "b é.dng", 3, packet=make_xmp(["sun"]))
    (tmp_path / "a.dng.xmp").write_bytes(make_xmp(["darktable's"]))
    (tmp_path / "b é.xmp").write_bytes(make_xmp(["Lightroom's"]))
    expected = {"a.dng": {"sky", "darktable's"}, "b é.dng": {"sun", "Lightroom's"}}
    assert get_keywords(load_dataset(tmp_path)) == expected


def test_raw_file_and_jpeg_load_as_one_photo(tmp_path):
    paths = [write_dng(tmp_path / "a.NEF"), save_photo(tmp_path / "a.JPG", xmp=make_xmp(["sky"]))]
    (tmp_path / "a.NEF.xmp").write_bytes(make_xmp(["sea"]))
    (tmp_path / "a.xmp").write_bytes(make_xmp(["sun"], attributes='photoshop:SidecarForExtension="NEF"'))
    expected = {"a.JPG": {"sky", "sea", "sun"}}
    assert get_keywords(load_dataset(tmp_path)) == get_keywords(load_photos(paths)) == expected
    assert get_keywords(load_photos(paths[0])) == expected
    (tmp_path / "keywords.csv").write_text("image,keywords\na.NEF,fox\na.JPG,owl")
    assert get_keywords(load_dataset(tmp_path)) == {"a.JPG": {"fox", "owl"}}


def test_truncated_raw_file_is_not_replaced_by_thumbnail(tmp_path):
    Image.new("RGB", (160, 120)).save(tmp_path / "new.nef", "TIFF", tiffinfo={254: 1})
    save_photo(tmp_path / "misnamed.nef", format="JPEG")
    dataset = load_photos(tmp_path)
    assert [photo.name for photo in dataset.photos] == ["misnamed.nef"]
    assert "LibRaw does not know" in get_skip_reasons(dataset)["new.nef"]
