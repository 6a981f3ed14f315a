"""Cut-outs of words or instances: transparent PNGs at the full resolution of the upright photo."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from engine.export.checksums import is_unmodified_png
from engine.export.destination import BatchResult, make_output_stems
from engine.export.inputs import check_annotations
from engine.export.label_maps import get_photos
from engine.export.masks import encode_png
from engine.inference.annotation import Annotation
from engine.io.images import load_image
from engine.types.dataset import SkippedFile
from engine.types.instances import Instances
from engine.types.vocabulary import normalize_word
from engine.utils.atomic_io import check_not_inputs, check_overwritable, check_writable, write_atomically
from engine.utils.errors import PhotoError, Progress, RegionlensError, ignore_progress
from engine.utils.validation import check_type, parse_path

_MAX_WORD_LENGTH = 24  # Characters of a word in a file name; each takes up to 4 bytes.
_PREVIEW_LENGTH = 900


def write_cutouts(
    annotations: Sequence[Annotation],
    folder: Path | str,
    *,
    word: str | None = None,
    instances: bool = False,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> BatchResult:
    """Write each word's pixels as `<stem>.<word>.png`, cropped to their box and transparent elsewhere.

    Args:
        annotations: From `Study.annotations` or `Space.annotate`.
        folder: The output directory, created if missing. The photos' subdirectories are preserved.
        word: Cut out only this word.
        instances: Write each instance as `<stem>.<word>.<number>.png`, numbered from 1 by descending area.
        overwrite: Replace files that regionlens did not write, or that were modified since.
        progress: Called with (stage, done, total).

    Returns:
        `written`, the paths, and `skipped`, the photos that could not be read.

    Raises:
        RegionlensError: No photo has a region to cut out.
    """
    annotations, folder = check_annotations(annotations), parse_path("folder", folder)
    if word is not None:
        check_type("word", word, str)
    check_writable(folder, is_directory=True)
    photos, result = get_photos(annotations), BatchResult([], [])
    for photo_index, stem in enumerate(make_output_stems(photos)):
        progress("Writing cut-outs", photo_index, len(photos))
        try:
            annotation = annotations[photo_index]
            if not _select_instances(annotation.get_instances(annotation.traced_size), word):
                continue
            image = load_image(annotation.photo.path)
        except PhotoError as error:
            result.skipped.append(SkippedFile(photos[photo_index].path, str(error)))
            continue
        photo_instances, pixels = annotation.get_instances(image.size), np.asarray(image)
        groups = {
            folder / f"{stem}.{name}.png": indices
            for name, indices in _group_instances(photo_instances, word, instances)
        }
        if existing_paths := [path for path in groups if path.exists()]:
            check_not_inputs(existing_paths, (photo.path for photo in photos))
        for path in () if overwrite else groups:
            check_overwritable(path, is_unmodified_png)
        for path, indices in groups.items():
            with write_atomically(path, durable=False) as stream:
                stream.write(encode_png(_cut_out(pixels, photo_instances, indices)))
            result.written.append(path)
    progress("Writing cut-outs", len(photos), len(photos))
    if not (result.written or result.skipped):
        raise _make_no_region_error(word)
    return result


def render_cutout_preview(annotation: Annotation, word: str | None) -> bytes:
    """Encode all that `write_cutouts` would cut out of one photo as a single small PNG."""
    image = load_image(annotation.photo.path, _PREVIEW_LENGTH)
    instances = annotation.get_instances(image.size)
    if not (indices := _select_instances(instances, word)):
        raise _make_no_region_error(word)
    return encode_png(_cut_out(np.asarray(image), instances, indices))


def _make_no_region_error(word: str | None) -> RegionlensError:
    subject = "a word" if word is None else f"the word “{word}”"
    return RegionlensError(f"There is nothing to cut out: no region has {subject} at this threshold.")


def _select_instances(instances: Instances, word: str | None) -> list[int]:
    """Return the indices of the instances of `word`, or of all, by descending area."""
    return [
        index
        for index in np.argsort(-instances.areas, kind="stable").tolist()
        if word is None or normalize_word(instances.words[index]) == normalize_word(word)
    ]


def _group_instances(
    instances: Instances, word: str | None, is_separate: bool
) -> Iterator[tuple[str, list[int]]]:
    """Yield the name and the instance indices of each file."""
    indices_by_name: dict[str, list[int]] = {}
    for index in _select_instances(instances, word):
        indices_by_name.setdefault(_make_file_name(instances.words[index]), []).append(index)
    for name, indices in indices_by_name.items():
        if is_separate:
            yield from ((f"{name}.{number}", [index]) for number, index in enumerate(indices, 1))
        else:
            yield name, indices


def _make_file_name(word: str) -> str:
    """Return `word` if it is safe in a file name, or else its safe characters and a hash of it."""
    name = re.sub(r"[^\w -]", "_", word)[:_MAX_WORD_LENGTH]
    digest = hashlib.sha256(word.encode(errors="backslashreplace")).hexdigest()[:6]
    return name if name == word else f"{name}-{digest}"


def _cut_out(pixels: np.ndarray, instances: Instances, indices: list[int]) -> Image.Image:
    """Crop `pixels`, uint8 of shape (height, width, 3), to the instances at `indices`, as RGBA."""
    boxes = instances.boxes[indices]
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    mask = np.isin(instances.index_map[top:bottom, left:right], indices)
    rgba = np.dstack([pixels[top:bottom, left:right], np.full(mask.shape, 255, np.uint8)])
    rgba[~mask] = 0  # Alpha alone would leave the rest of the photo recoverable from the file.
    return Image.fromarray(rgba)
