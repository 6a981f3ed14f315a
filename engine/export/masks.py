"""Segment maps and label maps as indexed PNGs, at the full size of the upright photo."""

import hashlib
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from engine.export.checksums import append_png_checksum, is_unmodified_png
from engine.export.destination import make_output_stems
from engine.export.inputs import check_annotations
from engine.export.label_maps import ClassNumbering, get_photos, iterate_label_maps
from engine.inference.annotation import Annotation
from engine.io.generator_marker import GENERATOR_NAME, is_generated_image
from engine.io.images import open_photo
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.utils.arrays import resize_nearest
from engine.utils.atomic_io import check_not_inputs, check_overwritable, check_writable, write_atomically
from engine.utils.errors import OverwriteError, PhotoError, Progress, ignore_progress
from engine.utils.validation import parse_path

CLASSES_FILE = "classes.txt"
_MAX_8_BIT_CLASSES = 255
# classes.txt cannot hold a generator marker, so each label map stores that file's checksum.
_CLASSES_KEY = "Classes"
# Large, unrelated strides per channel give adjacent values distinct colors. Only 255 is black.
_COLORS = ((46, 140, 193) + np.arange(255)[:, None] * (97, 158, 61)) % 216 + 40
_PALETTE = _COLORS.astype(np.uint8).tobytes() + bytes(3)


def check_masks(
    photos: Sequence[Photo],
    class_names: Sequence[str],
    output_directory: Path | str,
    *,
    overwrite: bool = False,
) -> None:
    """Raise the error that `write_masks` would raise for `folder`, given the class `names`."""
    output_directory = Path(output_directory)
    check_writable(output_directory, is_directory=True)
    paths = _get_mask_paths(photos, output_directory)
    _check_output_paths(paths, photos, overwrite)
    classes_path = output_directory / CLASSES_FILE
    if overwrite or not classes_path.exists():
        return
    existing_content = classes_path.read_bytes() if classes_path.is_file() else b""
    if existing_content == _encode_classes(class_names):
        return
    existing_maps = set(_find_maps_for_classes(existing_content, output_directory))
    check_overwritable(classes_path, lambda _: bool(existing_maps))
    if stale_maps := existing_maps - set(paths):
        raise OverwriteError(
            f"{output_directory} holds masks made with other words, such as {min(stale_maps).name}, "
            f"which a new {CLASSES_FILE} would misname. Choose another folder, or pass --overwrite."
        )


def check_segment_maps(
    photos: Sequence[Photo], levels: Sequence[int], output_directory: Path | str, *, overwrite: bool = False
) -> None:
    """Raise the error that `write_segment_maps` would raise for any of `photos`."""
    check_writable(Path(output_directory), is_directory=True)
    paths = [
        _get_segment_map_path(output_directory, stem, level)
        for stem in make_output_stems(photos)
        for level in levels
    ]
    _check_output_paths(paths, photos, overwrite)


def write_masks(
    annotations: Sequence[Annotation],
    folder: Path | str,
    *,
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> None:
    """Write each photo's fused label map as `<stem>.png`, and `classes.txt`, whose line i names value i.

    Unlabeled pixels are 255. With more than 255 classes the maps are 16-bit, and unlabeled pixels are 65535.

    Args:
        annotations: From `Study.annotations` or `Space.annotate`.
        folder: The output directory, created if missing. The photos' subdirectories are preserved.
        classes: Class names whose indices to keep; by default the dataset's. Unlabeled pixels get the index
            of the class "background", if there is one.
        overwrite: Replace files that regionlens did not write, or that were modified since.
        progress: Called with (stage, done, total).
    """
    annotations, folder = check_annotations(annotations), parse_path("folder", folder)
    if not annotations:
        return
    photos = get_photos(annotations)
    numbering = ClassNumbering.from_annotations(annotations, classes)
    check_masks(photos, numbering.names, folder, overwrite=overwrite)
    classes_content = _encode_classes(numbering.names)
    dtype = np.uint8 if len(numbering.names) <= _MAX_8_BIT_CLASSES else np.uint16
    text_chunks = {_CLASSES_KEY: _compute_checksum(classes_content)}
    paths = _get_mask_paths(photos, Path(folder))
    for photo_index, ((annotation, labels), path) in enumerate(
        zip(iterate_label_maps(annotations), paths, strict=True)
    ):
        progress("Writing masks", photo_index, len(paths))
        # The cast wraps -1 to the dtype's maximum.
        lookup_table = numbering.get_class_indices(annotation.vocabulary).astype(dtype)
        _write_png(
            resize_nearest(lookup_table[labels], (annotation.photo.width, annotation.photo.height)),
            path,
            text_chunks,
        )
        if photo_index == 0:
            with write_atomically(Path(folder, CLASSES_FILE)) as stream:
                stream.write(classes_content)
    progress("Writing masks", len(paths), len(paths))


def write_segment_maps(
    photo: Photo, regions: Regions, output_directory: Path | str, stem: str, *, overwrite: bool = False
) -> None:
    """Write `<stem>.k<level>.png` for each level. A pixel's value is its segment index."""
    paths = [_get_segment_map_path(output_directory, stem, level) for level in regions.levels]
    _check_output_paths(paths, [photo], overwrite)
    for level, path in zip(regions.levels, paths, strict=True):
        _write_png(regions.segment_map(level, (photo.width, photo.height)), path, {})


def _get_mask_paths(photos: Sequence[Photo], output_directory: Path) -> list[Path]:
    return [output_directory / f"{stem}.png" for stem in make_output_stems(photos)]


def _get_segment_map_path(output_directory: Path | str, stem: str, level: int) -> Path:
    return Path(f"{output_directory}/{stem}.k{level}.png")


def _check_output_paths(paths: Sequence[Path], photos: Sequence[Photo], overwrite: bool) -> None:
    check_not_inputs(paths, (photo.path for photo in photos))
    if not overwrite:
        for path in paths:
            check_overwritable(path, is_unmodified_png)


def _encode_classes(class_names: Sequence[str]) -> bytes:
    return "".join(f"{name}\n" for name in class_names).encode()


def _compute_checksum(classes_content: bytes) -> str:
    return hashlib.sha256(classes_content).hexdigest()[:16]


def _find_maps_for_classes(classes_content: bytes, output_directory: Path) -> Iterator[Path]:
    """Yield the generated label maps under `output_directory` that were written with `classes_content`.

    Maps in a subdirectory that has a class list of its own are excluded.
    """
    checksum = _compute_checksum(classes_content)
    for path in output_directory.rglob("*.png"):
        try:
            with open_photo(path) as (image, _):
                is_match = is_generated_image(image) and image.info.get(_CLASSES_KEY) == checksum
        except PhotoError:
            continue
        if is_match and not any(
            (parent / CLASSES_FILE).exists() for parent in _iterate_subdirectories(output_directory, path)
        ):
            yield path


def _iterate_subdirectories(output_directory: Path, path: Path) -> Iterator[Path]:
    """Yield the ancestors of `path` that are strictly below `output_directory`."""
    return (output_directory / parent for parent in path.relative_to(output_directory).parents[:-1])


def _write_png(values: np.ndarray, path: Path, text_chunks: Mapping[str, str]) -> None:
    """Write `values`, shape (height, width), as a palette PNG if uint8 or a grayscale PNG if uint16."""
    image = Image.fromarray(values)
    if image.mode == "L":
        image.putpalette(_PALETTE)
    with write_atomically(path, durable=False) as stream:
        stream.write(encode_png(image, text_chunks))


def encode_png(image: Image.Image, text_chunks: Mapping[str, str] | None = None) -> bytes:
    """Encode `image` with the generator marker and a checksum."""
    png_info, content = PngInfo(), io.BytesIO()
    for key, value in {"Software": GENERATOR_NAME, **(text_chunks or {})}.items():
        png_info.add_text(key, value)
    image.save(content, "PNG", pnginfo=png_info, compress_level=2)
    return append_png_checksum(content.getvalue())
