"""Ground truth stored as images: class lists, mask files, and the pairing of masks with photos."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.io.directories import split_extension
from engine.io.images import open_photo
from engine.io.text_encoding import decode_file_text, read_bytes
from engine.types.dataset import Photo
from engine.types.vocabulary import BACKGROUND, VOID, clean_word, normalize_word
from engine.utils.errors import PhotoError, RegionlensError

ClassIndexer = Callable[[str | None], int]  # Maps a class name to its index, and None to `VOID`.

_MAX_LIST_BYTES = 16 * 2**20
_MAX_MASK_VALUE = 65535
_CVAT_LINE = re.compile(r"(.*?):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(?::.*)?")
_NUMBERED_LINE = re.compile(r"(\d{1,5})\s*[,;:\t ]\s*(\S.*)")
_MASK_SUFFIX = re.compile(r"[_.-](mask|seg|segmentation|label|labels|gt|l)$")


def normalize_class_name(name: str) -> str | None:
    """Map labelme's `_background_` to `BACKGROUND` and `__ignore__` to None (void); clean other names."""
    stripped_name = normalize_word(name).strip("_")
    return (
        BACKGROUND
        if stripped_name == BACKGROUND
        else None
        if stripped_name == "ignore" and name[:1] == "_"
        else clean_word(name)
    )


class ClassList(NamedTuple):
    names: tuple[str | None, ...]  # Indexed by mask value.
    source: str  # The list's name in error messages.
    colors: tuple[int, ...] = ()  # 0xRRGGBB for each class, if the masks are color-coded.


def read_class_list(path: Path, encoding: str | None = None) -> ClassList:
    """Read one class per line, as `name`, `value name` or CVAT's `name:r,g,b::`."""
    text = decode_file_text(read_bytes(path, _MAX_LIST_BYTES), path, encoding).text
    lines = [clean_word(line) for line in text.rstrip().splitlines()]
    class_lines = [line for line in lines if line and not line.startswith("#")]
    if not class_lines:
        raise RegionlensError(f"{path} is empty. It should name a class on each line.")
    if any(cvat_matches := [_CVAT_LINE.fullmatch(line) for line in class_lines]):
        if None in cvat_matches:
            raise RegionlensError(
                f"{path}: {class_lines[cvat_matches.index(None)]!r} is not of the form name:red,green,blue."
            )
        colors = (int(match[2]) << 16 | int(match[3]) << 8 | int(match[4]) for match in cvat_matches if match)
        return ClassList(
            tuple(normalize_class_name(match[1]) for match in cvat_matches if match), path.name, tuple(colors)
        )
    numbered_matches = list(map(_NUMBERED_LINE.fullmatch, class_lines))
    names_by_value = {
        int(match[1]): normalize_class_name(match[2].strip('"')) for match in numbered_matches if match
    }
    if all(numbered_matches) and len(names_by_value) == len(numbered_matches) and 0 in names_by_value:
        return build_class_list(names_by_value, path)
    if "" in lines:
        raise RegionlensError(
            f"{path}, line {lines.index('') + 1} is empty. "
            "Each line names one mask value, so remove or fill it."
        )
    names = list(map(normalize_class_name, lines))
    return ClassList(tuple(names[1:] if names[:1] == [None] else names), path.name)  # labelme counts from -1.


def build_class_list(names_by_value: Mapping[int, str | None], path: Path) -> ClassList:
    if not names_by_value or max(names_by_value) > _MAX_MASK_VALUE:
        raise RegionlensError(f"{path} should name mask values from 0 to at most {_MAX_MASK_VALUE:,}.")
    return ClassList(tuple(map(names_by_value.get, range(max(names_by_value) + 1))), path.name)


def pack_rgb(rgb: np.ndarray) -> np.ndarray:
    """Pack uint8 RGB of shape (..., 3) into int32 0xRRGGBB of shape (...)."""
    channels = rgb.astype(np.int32)
    return channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]


def check_mask_size(source_name: object, size: tuple[int, int], photo: Photo) -> None:
    if size != (photo.width, photo.height):
        raise RegionlensError(
            f"The mask {source_name} is {size[0]}×{size[1]}, "
            f"but its photo is {photo.width}×{photo.height} when upright."
        )


@dataclass(frozen=True, slots=True)
class MaskFile:
    """A `MaskLoader` for an indexed, grayscale or color-coded image."""

    path: Path
    classes: ClassList

    def __call__(self, photo: Photo, get_class_index: ClassIndexer) -> np.ndarray:
        values = self.read_class_indices()
        check_mask_size(self.path, (values.shape[1], values.shape[0]), photo)
        return np.array([*map(get_class_index, self.classes.names), VOID], np.int32)[values]

    def read_class_indices(self) -> np.ndarray:
        """Read each pixel's index in the class list, or `VOID`; integer, shape (height, width)."""
        names, source, colors = self.classes
        try:
            with open_photo(self.path) as (image, _):
                is_color_coded = bool(colors) and image.mode in ("P", "RGB", "RGBA")
                values = np.asarray(image.convert("RGB") if is_color_coded else image)
        except PhotoError as error:
            raise RegionlensError(f"Cannot use the mask {self.path}: {error}.") from error
        if is_color_coded:  # An unlisted color, such as that of VOC's object boundaries, is void.
            order, packed = np.argsort(colors, kind="stable"), pack_rgb(values)
            class_indices = order[np.searchsorted(colors, packed, sorter=order).clip(max=len(colors) - 1)]
            return np.where(np.array(colors)[class_indices] == packed, class_indices, VOID)
        if values.ndim != 2:
            raise RegionlensError(f"The mask {self.path} holds colours. Save it as an indexed or grey PNG.")
        mask = values.astype(np.int32)
        mask[(mask == _MAX_MASK_VALUE) | (mask < 0)] = VOID
        if values.itemsize == 1 or len(names) <= 255:
            mask[mask == 255] = VOID
        if mask.max() >= len(names):
            raise RegionlensError(
                f"The mask {self.path} holds the value {mask.max()}, "
                f"but {source} names {len(names)} classes. Line 1 names value 0, and 255 is void."
            )
        return mask


def pair_masks_with_photos(
    names: Iterable[str], directory: Path, mask_paths: Sequence[Path]
) -> dict[str, Path]:
    """Map photo names to mask files.

    `images/a.jpg` matches `images/a.png`, or else `a.png` if that is unambiguous. If no mask matches in this
    way, suffixes such as that of `a_mask.png` are ignored.
    """
    unpaired_photos = {name: normalize_word(name) for name in names}
    stems = {
        normalize_word(split_extension(file.relative_to(directory).as_posix())[0]): file
        for file in mask_paths
    }
    return _match_unique_stems(unpaired_photos, dict(stems)) or _match_unique_stems(
        unpaired_photos, {_MASK_SUFFIX.sub("", stem): file for stem, file in stems.items()}
    )


def _match_unique_stems(unpaired_photos: dict[str, str], unpaired_masks: dict[str, Path]) -> dict[str, Path]:
    """Pair photos with masks by unique stem, dropping one leading directory in each round."""
    pairs: dict[str, Path] = {}
    while unpaired_photos and unpaired_masks:
        for stems in (
            unpaired_photos,
            {name: split_extension(suffix)[0] for name, suffix in unpaired_photos.items()},
        ):
            stem_counts = Counter(stem for name, stem in stems.items() if name not in pairs)
            for name, stem in stems.items():
                if name not in pairs and stem_counts[stem] == 1 and stem in unpaired_masks:
                    pairs[name] = unpaired_masks.pop(stem)
        unpaired_photos = {
            name: suffix.partition("/")[2]
            for name, suffix in unpaired_photos.items()
            if name not in pairs and "/" in suffix
        }
    return pairs
