"""Validation and conversion of the in-memory images that callers pass as `image`."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps

from engine.utils.validation import ArgumentError, make_argument_error

_EXPECTED_IMAGE = "the path of a photo, a PIL image or an RGB array"
_MODE_SUBSTITUTES = {"HSV": "RGB", "RGBa": "RGBA", "La": "LA"}


def convert_to_pillow(image: Any) -> Image.Image:
    """Convert a Pillow image or an array to an upright Pillow image, in a mode that TIFF can store."""
    upright = ImageOps.exif_transpose(image) if isinstance(image, Image.Image) else _convert_array(image)
    if not upright.width * upright.height:
        raise ArgumentError("`image` has no pixels.")
    if mode := "RGBA" if "transparency" in upright.info else _MODE_SUBSTITUTES.get(upright.mode):
        return upright.convert(mode)
    if upright.mode == "I;16N":  # Pillow's own conversion would clip it to 8 bits.
        return Image.fromarray(np.asarray(upright))
    return upright


def _convert_array(array: Any) -> Image.Image:
    if not hasattr(array, "__array__"):
        raise make_argument_error("image", array, _EXPECTED_IMAGE)
    pixels = np.asarray(array)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))):
        raise ArgumentError(f"`image` must be shaped (height, width, 3), not {pixels.shape}.")
    if pixels.dtype.kind == "f":
        max_value = 1
    elif pixels.dtype.kind in "iu":
        max_value = 65535 if pixels.dtype == np.uint16 else 255
    else:
        raise ArgumentError(f"`image` must hold numbers, not {pixels.dtype}.")
    if not 0 <= pixels.min() <= pixels.max() <= max_value:
        raise ArgumentError(
            f"`image` holds {pixels.dtype} values from {pixels.min():g} to {pixels.max():g}; "
            f"they must be from 0 to {max_value}."
        )
    return Image.fromarray(
        (pixels if max_value == 255 else np.rint(pixels * (255 / max_value))).astype(np.uint8)
    )
