import io
import shutil
import struct
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms, JpegImagePlugin, PngImagePlugin

from engine.datasets.load import load_dataset
from engine.io.images import load_image, open_photo
from engine.utils.errors import PhotoError, RegionlensError
from tests.factories import get_keywords, get_skip_reasons, make_image, make_xmp, run_exiftool, save_photo

CORNERS = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]], np.uint8)
UPRIGHT = CORNERS.repeat(32, axis=0).repeat(48, axis=1)
# How a camera stores UPRIGHT under each orientation, from the EXIF standard's table.
PIXELS_BY_ORIENTATION = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}


def sample_corners(image):
    return np.asarray(image)[[2, -3]][:, [2, -3]].astype(int)


def save_image(image, path, **options):
    if path.suffix == ".heic":  # pi-heif cannot write, so pillow-heif made these from STORED.
        shutil.copyfile(Path(__file__).with_name("heic") / f"{path.stem.replace('cut', '1')}.heic", path)
    else:
        image.save(path, **options)
    return path


@pytest.mark.parametrize("extension", ["jpg", "png", "tif", "webp", "avif", "heic"])
def test_exif_orientation_is_applied_once(tmp_path, extension):
    for orientation, stored in PIXELS_BY_ORIENTATION.items():
        exif = Image.Exif()
        exif[274] = orientation
        save_image(Image.fromarray(stored), tmp_path / f"{orientation}.{extension}", exif=exif.tobytes())
    photos = load_dataset(tmp_path).photos
    assert [(photo.width, photo.height) for photo in photos] == [(96, 64)] * 8
    for photo in photos:
        for longest_side, size in ((None, (96, 64)), (24, (24, 16))):
            image = load_image(photo.path, longest_side)
            assert image.size == size
            assert np.abs(sample_corners(image) - CORNERS).max() < 40, photo.name
            assert not image.getexif()


def test_png_metadata_after_pixels_is_read(tmp_path):
    path = save_image(Image.fromarray(PIXELS_BY_ORIENTATION[6]), tmp_path / "a.png")
    exif = Image.Exif()
    exif[274], exif[0x9C9E] = 6, "sky".encode("utf-16-le")
    data, png_bytes = b"eXIf" + exif.tobytes()[6:], path.read_bytes()
    path.write_bytes(
        png_bytes[:-12] + (len(data) - 4).to_bytes(4) + data + zlib.crc32(data).to_bytes(4) + png_bytes[-12:]
    )
    (photo,) = load_dataset(tmp_path).photos
    assert (photo.width, photo.height, photo.keywords) == (96, 64, ("sky",))
    assert np.array_equal(load_image(path), UPRIGHT)


@pytest.mark.parametrize(
    ("image", "name", "color"),
    [
        (Image.new("1", (8, 8), 1), "a.png", (255, 255, 255)),
        (Image.new("L", (8, 8), 100), "a.jpg", (100, 100, 100)),
        (Image.new("I;16", (8, 8), 257 * 100), "a.png", (100, 100, 100)),
        (Image.new("I;16B", (8, 8), 257 * 100), "a.tif", (100, 100, 100)),
        (Image.new("F", (8, 8), 0.2), "a.tif", (51, 51, 51)),
        (Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "a.jpg", (0, 255, 255)),
        (Image.new("LAB", (8, 8), (255, 128, 128)), "a.tif", (255, 255, 255)),
        (Image.new("RGBA", (8, 8), (0, 0, 255, 128)), "a.png", (127, 127, 255)),
        (Image.new("LA", (8, 8), (0, 0)), "a.png", (255, 255, 255)),
        (Image.new("P", (8, 8), (10, 20, 30)), "a.gif", (10, 20, 30)),
        (Image.new("RGB", (8, 8), (10, 20, 30)), "a.bmp", (10, 20, 30)),
    ],
)
@pytest.mark.parametrize("longest_side", [None, 4])
def test_load_image_converts_every_mode_to_rgb(tmp_path, image, name, color, longest_side):
    loaded = load_image(save_image(image, tmp_path / name), longest_side)
    assert loaded.mode == "RGB"
    assert loaded.getpixel((1, 1)) == pytest.approx(color, abs=1)


def test_transparent_palette_entry_loads_as_white(tmp_path):
    path = save_image(Image.new("P", (8, 8), (10, 20, 30)), tmp_path / "a.png", transparency=0)
    assert load_image(path).getpixel((0, 0)) == (255, 255, 255)


def test_icc_profile_is_applied_unless_corrupt(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    red = Image.new("RGB", (8, 8), (255, 0, 0))
    blue = load_image(save_image(red, tmp_path / "a.png", icc_profile=swapped))
    assert blue.getpixel((0, 0)) == pytest.approx((0, 0, 255), abs=2)
    assert load_image(save_image(red, tmp_path / "b.png", icc_profile=b"nonsense")).getpixel((0, 0)) == (
        255,
        0,
        0,
    )


@pytest.mark.parametrize("extension", ["gif", "tif", "webp", "png"])
def test_load_image_uses_first_frame(tmp_path, extension):
    first, second = (Image.new("RGB", (8, 8), color) for color in ("red", "blue"))
    path = save_image(first, tmp_path / f"a.{extension}", save_all=True, append_images=[second])
    assert load_image(path).getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=4)


def test_load_image_never_upscales_and_keeps_at_least_one_row(tmp_path):
    assert load_image(save_photo(tmp_path / "a.jpg"), 500).size == (24, 16)
    assert load_image(save_image(Image.new("L", (40_000, 100)), tmp_path / "wide.jpg"), 128).size == (128, 1)


def test_large_jpeg_is_decoded_at_reduced_scale(tmp_path, monkeypatch):
    path = save_image(Image.new("RGB", (1601, 1203)), tmp_path / "a.jpg")
    decoded_sizes, load_prepare = [], JpegImagePlugin.JpegImageFile.load_prepare
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile,
        "load_prepare",
        lambda image: (decoded_sizes.append(image.size), load_prepare(image)),
    )
    assert load_image(path, 160).size == (160, 120)
    assert decoded_sizes == [(201, 151)]


def save_jpeg_with_declared_size(path, width, height):
    data = bytearray(save_photo(path).read_bytes())
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("longest_side", [17_400, 60_000])
def test_pixel_limit_is_checked_from_header(tmp_path, longest_side):
    with pytest.raises(PhotoError, match="300 megapixels"):
        load_image(save_jpeg_with_declared_size(tmp_path / "a.jpg", longest_side, longest_side))


def test_load_image_accepts_200_megapixel_jpeg(tmp_path):
    assert load_image(save_jpeg_with_declared_size(tmp_path / "a.jpg", 16_320, 12_240), 400).size == (
        400,
        300,
    )


@pytest.mark.parametrize("extension", ["jpg", "png", "tif", "webp", "bmp", "gif", "avif", "heic"])
def test_truncated_photo_is_skipped_and_fails_to_load(tmp_path, extension):
    path = save_image(make_image(size=(128, 128)), tmp_path / f"cut.{extension}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 8])
    assert "damaged" in get_skip_reasons(load_dataset(tmp_path))[path.name]
    with pytest.raises(PhotoError, match="damaged"):
        load_image(path)


def test_verify_detects_corrupt_pixel_data(tmp_path):
    path = save_photo(tmp_path / "a.png", size=(64, 64))
    data = path.read_bytes()
    path.write_bytes(data[:41] + bytes(200) + data[241:])
    assert "damaged" in get_skip_reasons(load_dataset(tmp_path, verify=True))["a.png"]


def test_load_image_tolerates_corrupt_exif(tmp_path):
    path = save_photo(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f")
    assert load_image(path).size == (24, 16)


def test_load_dataset_tolerates_overlapping_exif_and_short_jfif(tmp_path):
    fields = [(272, 2, 33, 62), (274, 3, 1, 6), (282, 5, 1, 70), (0x9C9E, 1, 8, 72)]
    exif = b"Exif\0\0II*\0\x08\0\0\0\x04\0" + b"".join(struct.pack("<HHII", *field) for field in fields)
    data = save_photo(tmp_path / "a.jpg", exif=exif + bytes(60), xmp=make_xmp(["sky"])).read_bytes()
    (tmp_path / "b.jpg").write_bytes(data[:2] + b"\xff\xe0\0\x06JFIF" + data[2:])
    photos = load_dataset(tmp_path, verify=True).photos
    assert [(photo.width, photo.height, photo.keywords) for photo in photos] == [(16, 24, ("sky",))] * 2


def test_png_with_large_or_corrupt_metadata_loads(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    png_info = PngImagePlugin.PngInfo()
    png_info.add_itxt("XML:com.adobe.xmp", make_xmp(["sky"]).decode() + " " * 2**21, zip=True)
    png_info.add_text("Comment", "checksum")
    red = Image.new("RGB", (8, 8), "red")
    path = save_image(red, tmp_path / "a.png", icc_profile=swapped + bytes(2**21), pnginfo=png_info)
    path.write_bytes(path.read_bytes().replace(b"checksum", b"is wrong"))
    assert get_keywords(load_dataset(tmp_path)) == {"a.png": {"sky"}}
    assert load_image(path).getpixel((0, 0)) == pytest.approx((0, 0, 255), abs=2)


def test_load_image_preserves_pillow_global_state(tmp_path):
    large_path, heic_path = (
        save_jpeg_with_declared_size(tmp_path / "a.jpg", 16_320, 12_240),
        save_image(None, tmp_path / "1.heic"),
    )
    program = f"""
import warnings, numpy
from PIL import Image, PngImagePlugin
Image.init()
state = lambda: (Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, [*warnings.filters], [*Image.OPEN])
before = state()
from engine import load_image
load_image({str(large_path)!r}, 100), load_image({str(heic_path)!r})
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])


def test_open_photo_suppresses_warnings_only_in_its_thread(tmp_path):
    def emit_warning():
        warnings.warn_explicit("host warning", UserWarning, "Image.py", 1, "PIL.Image")

    with open_photo(save_photo(tmp_path / "a.jpg")), ThreadPoolExecutor(1) as pool:
        emit_warning()
        assert isinstance(pool.submit(emit_warning).exception(), UserWarning)


@pytest.mark.parametrize(
    ("arguments", "parameter_name"), [((3,), "`path`"), (("a.jpg", 0), "`longest_side`")]
)
def test_load_image_names_invalid_argument(arguments, parameter_name):
    with pytest.raises(RegionlensError, match=parameter_name):
        load_image(*arguments)


def test_load_image_rejects_formats_that_run_subprocesses(tmp_path):
    stream = io.BytesIO()
    make_image().save(stream, "EPS")
    (tmp_path / "a.jpg").write_bytes(stream.getvalue())
    with pytest.raises(PhotoError, match="not a JPEG"):
        load_image(tmp_path / "a.jpg")


def test_load_image_is_thread_safe(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    path = save_photo(tmp_path / "a.jpg", size=(200, 150), icc_profile=profile)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: load_image(path, 90).tobytes(), range(16)))) == 1


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_digest_ignores_keywords_but_not_orientation(tmp_path, extension):
    paths = [save_photo(tmp_path / f"{name}.{extension}", seed=1) for name in "abc"]
    save_photo(tmp_path / f"d.{extension}", seed=2)
    run_exiftool(
        "-Subject=sky",
        "-IPTC:Keywords=sky",
        "-XPKeywords=sky",
        paths[1],
        "-execute",
        "-Orientation#=3",
        paths[2],
    )
    plain, keyworded, rotated, other = (
        photo.digest for photo in load_dataset(tmp_path).photos if photo.path.suffix[1:] == extension
    )
    assert plain == keyworded
    assert len({plain, rotated, other}) == 3
