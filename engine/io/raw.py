"""Opening a camera raw file as its embedded preview, or else demosaiced at half size."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO

from PIL import Image, ImageFile

from engine.io.decoders import MAX_PIXELS, TOO_LARGE_MESSAGE, open_image_stream
from engine.io.raw_metadata import read_raw_metadata
from engine.utils.errors import PhotoError

if TYPE_CHECKING:
    from rawpy import RawPy

RAW_EXTENSIONS = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf "  # noqa: SIM905
    ".rw2 .rwl .sr2 .srf .srw .x3f".split()
)
_MIN_PREVIEW_SIZE = 640  # Pixels on the longer side. Anything less is a thumbnail.
_EXIF_ORIENTATION_BY_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)  # Indexed by LibRaw's `flip` code.
_SUBFILE_TYPE, _ORIENTATION = 254, 274
RAW_METADATA_KEY = "raw_metadata"  # In the `info` of a raw file's image.


@contextmanager
def open_raw_image(path: str, stream: BinaryIO) -> Iterator[tuple[Image.Image, BinaryIO]]:
    """Yield the undecoded image, with the raw file's orientation and keywords, and its source stream."""
    import rawpy

    with rawpy.RawPy() as raw, ExitStack() as stack:
        try:
            if path.isprintable():  # LibRaw then reads only the parts it needs.
                raw.open_file(path)
            else:
                raw.open_buffer(stream)
        except rawpy.LibRawError:
            yield _open_misnamed_image(stream, stack), stream
            return
        sizes = raw.sizes
        if sizes.raw_width * sizes.raw_height > MAX_PIXELS:
            raise PhotoError(TOO_LARGE_MESSAGE)
        image: Image.Image = _DemosaicedImage(raw, stream)
        source, flip = stream, sizes.flip
        with suppress(rawpy.LibRawError, PhotoError):
            data = raw.extract_thumb().data
            preview_stream = io.BytesIO(data if isinstance(data, bytes) else data.tobytes())
            preview = (
                stack.enter_context(open_image_stream(preview_stream))
                if isinstance(data, bytes)
                else Image.fromarray(data)
            )
            if max(preview.size) >= min(_MIN_PREVIEW_SIZE, max(image.size)):
                image, source = preview, preview_stream
                if (preview.width - preview.height) * (sizes.width - sizes.height) < 0:
                    flip = 0  # Some programs store the preview upright.
        exif = Image.Exif()
        exif[_ORIENTATION] = _EXIF_ORIENTATION_BY_FLIP[flip & 7]
        metadata = read_raw_metadata(stream)
        image.info |= {"exif": exif.tobytes(), RAW_METADATA_KEY: metadata, **metadata.image_info}
        yield image, source


class _DemosaicedImage(ImageFile.ImageFile):
    """An image that is demosaiced lazily, in the sensor's orientation."""

    format = "RAW"

    def __init__(self, raw: "RawPy", stream: BinaryIO) -> None:
        self._raw: RawPy | None = raw
        super().__init__(stream)

    def _open(self) -> None:
        assert self._raw
        self._mode, self._size = "RGB", ((self._raw.sizes.width + 1) // 2, (self._raw.sizes.height + 1) // 2)

    def load(self) -> Any:
        if raw := self._raw:
            self._raw = None
            pixels = raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
            demosaiced = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
            self.im = demosaiced.convert("RGB").resize(self.size).im
        return Image.Image.load(self)


def _open_misnamed_image(stream: BinaryIO, stack: ExitStack) -> Image.Image:
    """Open a non-raw image with a raw extension. Reject the TIFF thumbnail that starts many raw files."""
    with suppress(PhotoError, OSError):
        image = stack.enter_context(open_image_stream(stream))
        if not getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & 1:
            return image
    raise PhotoError("a raw file that is damaged, or from a camera that LibRaw does not know")
