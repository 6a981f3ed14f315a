"""Ground truth stored as polygons and run-length encodings (RLE), rasterized on demand."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.datasets.mask_files import ClassIndexer, check_mask_size
from engine.types.dataset import Photo
from engine.types.vocabulary import BACKGROUND
from engine.utils.errors import RegionlensError
from engine.utils.scanlines import fill_polygon

# A class name and a COCO segmentation: a list of flat [x, y, ...] polygons in pixels, or an RLE dictionary.
Shape = tuple[str | None, Any]

_MAX_BIT_GROUPS = 12  # Five-bit groups per run length.


@dataclass(frozen=True, slots=True)
class ShapeAnnotations:
    """A `MaskLoader` for one photo's shapes."""

    source_name: str  # The annotation file's name in error messages.
    size: tuple[int, int] | None  # (width, height) of the annotated image, if the file declares it.
    shapes_json: str  # JSON text takes a tenth of the memory of lists, and pickles quickly.

    @classmethod
    def from_shapes(
        cls, source_name: str, width: Any, height: Any, shapes: Iterable[Shape]
    ) -> "ShapeAnnotations":
        size = (int(width), int(height)) if width and height else None
        return cls(source_name, size, json.dumps(list(shapes), separators=(",", ":")))

    def __call__(self, photo: Photo, get_class_index: ClassIndexer) -> np.ndarray:
        if self.size:
            check_mask_size(f"of {photo.name} in {self.source_name}", self.size, photo)
        return rasterize_shapes(json.loads(self.shapes_json), photo, get_class_index, self.source_name)


def rasterize_shapes(
    shapes: Iterable[Shape], photo: Photo, get_class_index: ClassIndexer, source_name: object
) -> np.ndarray:
    """Draw `shapes` in order over the background class; int32 class indices, shape (height, width)."""
    mask = np.full((photo.height, photo.width), get_class_index(BACKGROUND), np.int32)
    try:
        for name, outline in shapes:
            if isinstance(outline, dict):
                mask[_decode_rle(outline, mask.shape)] = get_class_index(name)
            else:
                for polygon in outline if isinstance(outline[0], list) else [outline]:
                    ring = np.array(polygon, float).reshape(-1, 2)
                    inside, (left, top) = fill_polygon([ring], (photo.width, photo.height))
                    window = mask[top : top + inside.shape[0], left : left + inside.shape[1]]
                    window[inside] = get_class_index(name)
    except (ValueError, TypeError, KeyError, IndexError, OverflowError) as error:
        raise RegionlensError(f"An outline of {photo.name} in {source_name} is damaged: {error}.") from error
    return mask


def _decode_rle(rle: dict[str, Any], shape: tuple[int, ...]) -> np.ndarray:
    """Decode an RLE to a bool mask of `shape`, which is (height, width).

    COCO's runs are column-major. CVAT's and labelme's are row-major within `box`: (left, top, width, height).
    """
    counts = rle["counts"]
    lengths = np.array(_decompress_rle_counts(counts) if isinstance(counts, str) else counts, np.int64)
    left, top, width, height = rle.get("box") or (0, 0, *reversed(rle.get("size", shape)))
    if "box" not in rle and (height, width) != shape:
        raise ValueError(f"its run-lengths are for {width}×{height} pixels")
    area = width * height
    if min(left, top) < 0 or area > 4 * shape[0] * shape[1] or not ((lengths >= 0) & (lengths <= area)).all():
        raise ValueError("its run-lengths do not fit the photo")
    if lengths.sum() > area:
        raise ValueError("its run-lengths do not fit the photo")
    flat_mask = np.repeat(np.arange(len(lengths) + 1) % 2 == 1, [*lengths, 0])
    flat_mask = np.pad(flat_mask, (0, area - len(flat_mask)))
    if "box" not in rle:
        return flat_mask.reshape(width, height).T
    inside = np.zeros(shape, bool)
    window = inside[top : top + height, left : left + width]
    window[:] = flat_mask.reshape(height, width)[: window.shape[0], : window.shape[1]]
    return inside


def _decompress_rle_counts(text: str) -> list[int]:
    """Decode COCO's compressed RLE string.

    Each character holds five bits, least significant first. From the fourth on, each run length is stored as
    the difference from the one two positions earlier.
    """
    run_lengths: list[int] = []
    run_length = group_count = 0
    for code in text.encode("ascii"):
        bits = code - ord("0")
        run_length |= (bits & 31) << 5 * group_count
        group_count += 1
        if group_count > _MAX_BIT_GROUPS:
            raise ValueError(f"a run length has more than {5 * _MAX_BIT_GROUPS} bits")
        if not bits & 32:
            run_length -= (bits & 16) << 5 * group_count - 4
            run_lengths.append(run_length + (run_lengths[-2] if len(run_lengths) > 2 else 0))
            run_length = group_count = 0
    return run_lengths


def make_ellipse_polygon(x: float, y: float, radius_x: float, radius_y: float) -> list[float]:
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    return np.column_stack((x + radius_x * np.cos(angles), y + radius_y * np.sin(angles))).ravel().tolist()


def make_rectangle_polygon(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]
