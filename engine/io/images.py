"""Loading a photo file as upright 8-bit sRGB pixels."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from PIL import Image

from engine.io.decoders import TOO_LARGE_MESSAGE, open_image_stream, suppress_pillow_warnings
from engine.io.raw import RAW_EXTENSIONS, open_raw_image
from engine.utils.errors import PhotoError
from engine.utils.validation import check_count, make_argument_error

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_WIDTH, _HEIGHT, _BITS_PER_SAMPLE, _ORIENTATION = 256, 257, 258, 274
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def load_image(path: Path | str, longest_side: int | None = None) -> Image.Image:
    """Read a photo as regionlens sees it: the first frame, upright, in sRGB and over white.

    Args:
        path: The photo's file, in any format that docs/formats.md lists.
        longest_side: Shrink the photo to this many pixels if it is larger. Much faster for a JPEG.

    Returns:
        A Pillow image in mode "RGB", without metadata.

    Raises:
        PhotoError: The file cannot be used. The message is the reason.
    """
    if not isinstance(path, str | os.PathLike):
        raise make_argument_error("path", path, "the path of a photo")
    check_count("longest_side", longest_side)
    with open_photo(path) as (source, _):
        size, box = _fit_size(source.size, longest_side), None
        if size != source.size and (draft_result := source.draft(None, size)):
            box = draft_result[1]
        source.load()
        if box is None:
            size = _fit_size(source.size, longest_side)
        # Pillow has already applied a TIFF's orientation, and removed the tag.
        transpose_method = (
            None if source.format == "TIFF" else _TRANSPOSE_BY_ORIENTATION.get(read_orientation(source))
        )
        image = _convert_to_8_bit(source)
        if image.size != size:
            image = image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3)
        image = _flatten_to_srgb(image, source.info.get("icc_profile"))
        image = image.copy() if image is source and transpose_method is None else image
        image = image if transpose_method is None else image.transpose(transpose_method)
    image.info = {}
    return image


def convert_to_srgb(image: Image.Image) -> Image.Image:
    """Convert an image to mode "RGB" as `load_image` does: 8 bits, in sRGB and over white."""
    return _flatten_to_srgb(_convert_to_8_bit(image), image.info.get("icc_profile"))


@contextmanager
def open_photo(path: Path | str) -> Iterator[tuple[Image.Image, BinaryIO]]:
    """Yield the undecoded image and its file. Any failure inside the block becomes a `PhotoError`."""
    try:
        with open(path, "rb") as stream, suppress_pillow_warnings():  # noqa: PTH123 (a Path costs more)
            if os.path.splitext(path)[1].lower() in RAW_EXTENSIONS:  # noqa: PTH122
                with open_raw_image(os.fspath(path), stream) as opened:
                    yield opened
            else:
                with open_image_stream(stream) as image:
                    yield image, stream
    except PhotoError:
        raise
    except Image.DecompressionBombError as error:
        raise PhotoError(TOO_LARGE_MESSAGE) from error
    except Exception as error:  # Decoders raise nearly every kind of error on a damaged file.
        raise PhotoError(describe_failure(error)) from error


def describe_failure(error: Exception) -> str:
    """Describe a read error, as the reason for skipping a file."""
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "missing: there is no such file"
    if isinstance(error, MemoryError):
        return "too large for the memory that is free"
    if isinstance(error, OSError) and error.strerror:
        return f"unreadable: {error.strerror}"
    return f"truncated or damaged ({str(error).strip()})"


class _TolerantExif:
    def __init__(self, image: Image.Image) -> None:
        self._image = image

    def get(self, tag: int, default: Any = None) -> Any:
        with suppress(Exception):  # Pillow parses each tag only when it is asked for.
            return Image.Image.getexif(self._image).get(tag, default)  # The PNG override would decode.
        return default


def read_exif(image: Image.Image) -> _TolerantExif:
    """Read the main EXIF tags without decoding pixels. A corrupt tag reads as missing."""
    return _TolerantExif(image)


def read_orientation(image: Image.Image) -> int:
    """Read the EXIF orientation, 1 to 8. It is 1 for HEIC, whose plug-in rotates the pixels itself."""
    value = 1 if image.format == "HEIF" else read_exif(image).get(_ORIENTATION)
    return int(value) if value in _TRANSPOSE_BY_ORIENTATION else 1


def get_upright_size(image: Image.Image) -> tuple[int, int]:
    """Return the (width, height) that `load_image` gives, for an image that is not yet decoded."""
    tags = getattr(image, "tag_v2", None)
    width, height = image.size if tags is None else (tags[_WIDTH], tags[_HEIGHT])
    return (height, width) if read_orientation(image) >= 5 else (width, height)


def _fit_size(size: tuple[int, int], longest_side: int | None) -> tuple[int, int]:
    if longest_side is None or max(size) <= longest_side:
        return size
    width, height = (max(1, round(length * longest_side / max(size))) for length in size)
    return width, height


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Convert `image` to mode L, LA, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):
        return _rescale_gray(image)
    is_gray = image.mode in ("1", "L", "LA")
    mode = ("LA" if is_gray else "RGBA") if image.has_transparency_data else ("L" if is_gray else "RGB")
    return image if image.mode in (mode, "CMYK") else image.convert(mode)


def _rescale_gray(image: Image.Image) -> Image.Image:
    values = np.array(image, np.float32)
    if image.mode.startswith("I;16"):
        low, high = 0.0, 2.0 ** getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, (16,))[0] - 1
    else:  # 32-bit files declare no value range.
        np.nan_to_num(values, copy=False, posinf=0, neginf=0)
        low, high = min(0.0, float(values.min())), max(1.0, float(values.max()))
    if "transparency" in image.info:
        values[values == image.info["transparency"]] = high
    values -= low
    values *= 255 / (high - low)
    return Image.fromarray(np.rint(values, out=values).astype(np.uint8))


def _flatten_to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """Convert from the ICC `profile` to sRGB, and composite any alpha channel over white."""
    alpha = None
    if image.mode in ("LA", "RGBA"):
        alpha, image = image.getchannel("A"), image.convert(image.mode[:-1])
    if profile and isinstance(profile, bytes) and (transform := _build_srgb_transform(profile, image.mode)):
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


@lru_cache(maxsize=16)
def _build_srgb_transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """Build the transform to sRGB. Return None if `profile` is sRGB, corrupt or not for `mode`."""
    from PIL import ImageCms

    with suppress(OSError, ValueError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if not (source.profile.profile_description or "").startswith("sRGB IEC"):
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    return None
