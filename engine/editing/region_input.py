"""Conversion of a point, a box or a mask image to the `Mask` that a review decision stores."""

import logging
import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from engine.editing.mask_predictor import MaskPredictor
from engine.editing.mask_prompt import parse_box
from engine.editing.selection import select_segment
from engine.io.images import open_photo
from engine.regions.extractor import Extractor
from engine.types.dataset import Photo, normalize_pixel
from engine.types.runtime import RuntimeOptions
from engine.utils.arrays import to_pixel_index
from engine.utils.errors import PhotoError, Progress, RegionlensError, WeightsError
from engine.utils.validation import make_argument_error

MaskSource = str | os.PathLike[str] | Image.Image | np.ndarray

_logger = logging.getLogger("regionlens")


class PromptSegmenter:
    """Predict masks with SAM 2.1. Without its weights, use the segment at a point, or a whole box."""

    def __init__(self, runtime: RuntimeOptions, progress: Progress) -> None:
        self._runtime, self._progress = runtime, progress
        self._encoded_photo: Photo | None = None

    def segment_object(self, photo: Photo, at: Sequence[float] | None, box: Any) -> np.ndarray:
        """Predict the object at the pixel `at`, in `box`, or both: bool, shape (height, width) of `photo`."""
        shape = photo.height, photo.width
        point = None if at is None else normalize_pixel(photo, at)
        pixel = to_pixel_index(point[0], point[1], shape) if point else None
        box = None if box is None else parse_box("box", box, (photo.width, photo.height))
        pixels = np.zeros(shape, bool)
        try:
            if self._predictor:
                if photo is not self._encoded_photo:
                    self._embedding = self._predictor.encode_image(photo.path)
                    self._encoded_photo = photo
                points = None if at is None else [at]
                candidates = self._predictor.predict_candidates(self._embedding, points, box=box)
                pixels = candidates[0].upsample_mask()
            elif pixel and not box:
                regions = Extractor("classic", runtime=self._runtime).regions(photo)
                x, y = pixel[1] + 0.5, pixel[0] + 0.5
                pixels = select_segment(regions, max(regions.levels), x, y, shape[::-1]).to_array()
        except PhotoError as error:
            raise RegionlensError(f"Cannot segment {photo.name}, which is {error}.") from error
        if box and not pixels.any():
            pixels[box[1] : box[3], box[0] : box[2]] = True
        if pixel:
            pixels[pixel] = True
        return pixels

    @cached_property
    def _predictor(self) -> MaskPredictor | None:
        predictor = MaskPredictor(runtime=self._runtime)
        try:
            predictor.prepare_networks(self._progress)
        except WeightsError as error:
            _logger.warning(f"{error}\nStoring the segment at the point, or the whole box, instead.")
            return None
        return predictor


def read_mask_pixels(source: MaskSource, photo: Photo) -> np.ndarray:
    """Read the nonzero pixels of a mask with the size of `photo`: bool, shape (height, width)."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "`mask`"
    if isinstance(source, str | os.PathLike):
        try:
            with open_photo(name) as (image, _):
                pixels = _binarize_image(image)
        except PhotoError as error:
            raise RegionlensError(f"Cannot read the mask {name}: {error}.") from error
    elif isinstance(source, Image.Image):
        pixels = _binarize_image(source)
    elif isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "biuf":
        pixels = np.nan_to_num(source) != 0
    else:
        raise make_argument_error("mask", source, "a path, a PIL image or an array of shape (height, width)")
    if pixels.shape != (photo.height, photo.width):
        raise RegionlensError(
            f"{name} is {pixels.shape[1]}×{pixels.shape[0]} pixels, but {photo.name} is "
            f"{photo.width}×{photo.height} upright. A mask must have the size of its photo."
        )
    if not pixels.any():
        raise RegionlensError(f"{name} has no nonzero pixel.")
    return pixels


def _binarize_image(image: Image.Image) -> np.ndarray:
    """Select the pixels that are not transparent, or in an opaque image those that are not black."""
    is_lossy, upright = image.format in ("JPEG", "MPO"), ImageOps.exif_transpose(image)
    if upright.has_transparency_data and not upright.mode.startswith("I"):
        alpha = np.asarray(upright.convert("RGBA").getchannel("A"))
        if not alpha.all():
            return alpha > 0
    if upright.mode in ("1", "L", "F") or upright.mode.startswith("I"):
        values = np.nan_to_num(np.asarray(upright))
    else:
        values = np.asarray(upright.convert("RGB")).max(axis=2)
        if upright.mode == "P" and values.all():  # The palette has no black, so index 0 is the background.
            values = np.asarray(upright)
    # JPEG compression leaves faint nonzero pixels around every edge.
    return values > values.max() / 2 if is_lossy else values != 0
