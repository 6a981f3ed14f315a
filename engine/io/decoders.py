"""Opening images with Pillow, tolerating corrupt metadata and preserving Pillow's global settings."""

import io
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from struct import error as StructError
from typing import BinaryIO

from PIL import Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from engine.utils.errors import PhotoError
from engine.utils.warning_filters import suppress_warning

MAX_PIXELS = 300_000_000
UNSUPPORTED_FORMAT_MESSAGE = (
    "not a JPEG, PNG, TIFF, WebP, BMP, GIF, AVIF, HEIC or raw photo, or its start is damaged"
)
TOO_LARGE_MESSAGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; make a smaller copy"

_OTHER_FORMATS = ("BMP", "GIF", "TIFF", "WEBP", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
_FORMAT_ERRORS = (SyntaxError, IndexError, TypeError, StructError, UnidentifiedImageError)
_PNG_METADATA_CHUNKS = (
    b"iCCP",
    b"zTXt",
    b"iTXt",
    b"tEXt",
    b"eXIf",
    b"pHYs",
    b"gAMA",
    b"cHRM",
    b"sRGB",
    b"tIME",
)
_MAX_PNG_METADATA_BYTES = 32 * 2**20  # Decompressed. Printers' color profiles reach a few megabytes.
_JPEG_METADATA_MARKERS = {*range(0xE0, 0xEE), 0xEF, 0xFE}  # Not APP14, which specifies the color transform.
_JPEG_START_OF_SCAN = 0xDA


@contextmanager
def open_image_stream(stream: BinaryIO) -> Iterator[Image.Image]:
    """Open `stream` as an image without decoding it. Call it within `suppress_pillow_warnings`."""
    with ExitStack() as stack:
        try:
            image = _open_by_signature(stream)
        except Image.DecompressionBombError:
            stack.enter_context(_raised_pixel_limit.enter_context())
            image = _open_by_signature(stream)
        stack.enter_context(image)
        pixel_count = image.width * image.height
        if pixel_count > MAX_PIXELS:
            raise PhotoError(TOO_LARGE_MESSAGE)
        if image.format in ("TIFF", "AVIF") and 2 * pixel_count > (Image.MAX_IMAGE_PIXELS or 2 * pixel_count):
            stack.enter_context(_raised_pixel_limit.enter_context())  # These formats recheck it on decoding.
        yield image


def _open_by_signature(stream: BinaryIO) -> Image.Image:
    stream.seek(0)
    signature = stream.read(12)
    stream.seek(0)
    if not signature:
        raise PhotoError("empty: the file holds no data")
    with suppress(*_FORMAT_ERRORS):
        if signature.startswith(b"\xff\xd8\xff"):
            return _open_jpeg(stream)
        if signature.startswith(b"\x89PNG"):
            return _TolerantPngFile(stream)
        if signature[4:8] == b"ftyp" and signature[8:] in _HEIC_BRANDS:
            from pi_heif import HeifImageFile

            if b"avif" not in stream.read(int.from_bytes(signature[:4]) & 0xFF):
                stream.seek(0)
                return HeifImageFile(stream)
        return Image.open(stream, formats=_OTHER_FORMATS)
    raise PhotoError(UNSUPPORTED_FORMAT_MESSAGE)


class _TolerantJpegFile(JpegImagePlugin.JpegImageFile):
    def _read_dpi_from_exif(self) -> None:
        """Skip the resolution, which is unused: Pillow rejects a photo whose EXIF resolution is corrupt."""


def _open_jpeg(stream: BinaryIO) -> Image.Image:
    try:
        return _TolerantJpegFile(stream)
    except _FORMAT_ERRORS:
        stream.seek(0)
        data = stream.read()
    # Pillow failed on a metadata segment. Keep only EXIF and XMP, which it stores without parsing.
    segments, offset = [data[:2]], 2
    while offset + 4 <= len(data) and data[offset] == 0xFF and data[offset + 1] != _JPEG_START_OF_SCAN:
        end = offset + 2 + int.from_bytes(data[offset + 2 : offset + 4])
        if data[offset + 1] == 0xE1 or data[offset + 1] not in _JPEG_METADATA_MARKERS:
            segments.append(data[offset:end])
        offset = end
    return _TolerantJpegFile(io.BytesIO(b"".join([*segments, data[offset:]])))


class _TolerantPngStream(PngImagePlugin.PngStream):
    """A chunk reader that accepts metadata over Pillow's size limit, and skips corrupt metadata."""

    remaining_bytes = _MAX_PNG_METADATA_BYTES

    def call(self, cid: bytes, pos: int, length: int) -> bytes:
        try:
            return super().call(cid, pos, length)
        except (ValueError, *_FORMAT_ERRORS):
            if cid not in _PNG_METADATA_CHUNKS or self.fp is None:
                raise
        self.fp.seek(pos)
        data = self.fp.read(length)
        key, _, rest = data.partition(b"\0")
        with suppress(zlib.error):
            if cid == b"iCCP":
                self.im_info["icc_profile"] = self._decompress_metadata(rest[1:])
            elif key == b"XML:com.adobe.xmp":
                self.im_info["xmp"] = self._decompress_metadata(rest[2:].split(b"\0", 2)[-1])
        return data

    def crc(self, cid: bytes, data: bytes) -> None:
        (self.crc_skip if cid in _PNG_METADATA_CHUNKS else super().crc)(cid, data)

    def _decompress_metadata(self, data: bytes) -> bytes:
        decompressed = zlib.decompressobj().decompress(data, self.remaining_bytes + 1)
        self.remaining_bytes = max(0, self.remaining_bytes - len(decompressed))
        return decompressed if self.remaining_bytes else b""


class _TolerantPngFile(PngImagePlugin.PngImageFile):
    @property
    def png(self) -> PngImagePlugin.PngStream | None:
        return self._chunks

    @png.setter
    def png(self, chunks: PngImagePlugin.PngStream | None) -> None:
        self._chunks = _TolerantPngStream(chunks.fp) if chunks and chunks.fp else None


class _RefCountedContext:
    """A process-wide context, entered by the first thread that needs it and exited by the last."""

    def __init__(self, context_factory: Callable[[], AbstractContextManager[None]]) -> None:
        self._context_factory, self._exit_stack, self._reference_count, self._lock = (
            context_factory,
            ExitStack(),
            0,
            threading.Lock(),
        )

    @contextmanager
    def enter_context(self) -> Iterator[None]:
        with self._lock:
            if not self._reference_count:
                self._exit_stack.enter_context(self._context_factory())
            self._reference_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._reference_count -= 1
                if not self._reference_count:
                    self._exit_stack.close()


@contextmanager
def _raise_pixel_limit() -> Iterator[None]:
    """Raise Pillow's process-wide pixel limit, which is below the resolution of phone cameras."""
    previous_limit = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = previous_limit and max(previous_limit, 2 * MAX_PIXELS)
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = previous_limit


class _ThreadLocalModulePattern(threading.local):
    """A warning filter's module pattern that matches Pillow only in threads that are reading a photo."""

    depth = 0

    def match(self, module: str) -> bool:
        return self.depth > 0 and module.startswith("PIL.")


_pillow_module_pattern = _ThreadLocalModulePattern()
_raised_pixel_limit = _RefCountedContext(_raise_pixel_limit)
_warning_filter = _RefCountedContext(
    lambda: suppress_warning(("ignore", None, Warning, _pillow_module_pattern, 0))
)


@contextmanager
def suppress_pillow_warnings() -> Iterator[None]:
    """Suppress, in this thread, Pillow's warnings on invalid EXIF and large images. They name no file."""
    _pillow_module_pattern.depth += 1
    try:
        with _warning_filter.enter_context():
            yield
    finally:
        _pillow_module_pattern.depth -= 1
