"""COCO JSON export: one run-length encoded (RLE) mask for each word in each photo."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from engine.export.inputs import check_annotations
from engine.export.label_maps import ClassNumbering, iterate_label_maps
from engine.export.results import round_score, write_report
from engine.inference.annotation import UNLABELED, Annotation
from engine.types.vocabulary import get_word_index
from engine.utils.arrays import get_nearest_indices
from engine.utils.errors import Progress, ignore_progress


def write_coco(
    annotations: Sequence[Annotation],
    path: Path | str,
    *,
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> None:
    """Write the masks of `write_masks`, with the same arguments, to one COCO file at `path`.

    A category's id is its value in those masks, plus one. A word with a stored mask has the score 1.
    """
    annotations = check_annotations(annotations)
    images: list[dict[str, Any]] = []
    numbering = ClassNumbering.from_annotations(annotations, classes)

    def iterate_mask_records() -> Iterator[dict[str, Any]]:
        mask_count = 0
        for annotation, labels in iterate_label_maps(annotations):
            progress("Writing COCO", len(images), len(annotations))
            photo = annotation.photo
            image_id = len(images) + 1
            images.append(
                {"id": image_id, "file_name": photo.name, "width": photo.width, "height": photo.height}
            )
            best_scores = annotation.scores.max(axis=0, initial=0)
            best_scores[[get_word_index(word, annotation.vocabulary) for word in photo.edits.words]] = 1
            for word_index, mask in encode_masks(labels, (photo.width, photo.height)):
                mask_count += 1
                ids = {
                    "id": mask_count,
                    "image_id": image_id,
                    "category_id": int(numbering.get_class_indices(annotation.vocabulary)[word_index]) + 1,
                }
                yield {**ids, "score": round_score(best_scores[word_index]), "iscrowd": 0, **mask}
        progress("Writing COCO", len(images), len(annotations))

    document = {
        "info": {"description": "Regions labelled by regionlens"},
        "licenses": [],
        "categories": [
            {"id": category_id, "name": word} for category_id, word in enumerate(numbering.names, 1)
        ],
        "annotations": iterate_mask_records(),
        "images": images,  # Filled while the masks are written.
    }
    write_report(document, path, overwrite=overwrite)


def encode_masks(
    labels: np.ndarray, size: tuple[int, int] | None = None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each label of a label map with its COCO `segmentation` (RLE), `area` and `bbox`.

    Args:
        labels: Integers, shape (height, width). `UNLABELED` pixels are omitted.
        size: Output (width, height), no smaller than `labels`. The result is that of `resize_nearest(labels,
            size)`, without allocating that array.
    """
    width, height = size or labels.shape[::-1]
    # COCO's runs are in column-major order.
    pixels = np.ascontiguousarray(labels.T).take(get_nearest_indices(labels.shape[1], width), axis=0).ravel()
    run_starts = np.concatenate(([0], np.flatnonzero(pixels[1:] != pixels[:-1]) + 1))
    run_labels, (columns, rows) = pixels[run_starts], np.divmod(run_starts, len(labels))
    output_rows = np.searchsorted(get_nearest_indices(len(labels), height), np.arange(len(labels)))
    run_boundaries = np.append(columns * height + output_rows[rows], height * width)
    for label in np.unique(run_labels[run_labels != UNLABELED]).tolist():
        starts, ends = run_boundaries[:-1][run_labels == label], run_boundaries[1:][run_labels == label]
        run_lengths = np.diff(np.column_stack((starts, ends)).ravel(), prepend=0, append=height * width)
        (first_columns, first_rows), (last_columns, last_rows) = (
            divmod(starts, height),
            divmod(ends - 1, height),
        )
        spans_columns = (first_columns != last_columns).any()
        top, bottom = (0, height - 1) if spans_columns else (int(first_rows.min()), int(last_rows.max()))
        left, right = int(first_columns[0]), int(last_columns[-1])
        yield (
            label,
            {
                "area": int((ends - starts).sum()),
                "bbox": [left, top, right - left + 1, bottom - top + 1],
                "segmentation": {
                    "size": [height, width],
                    "counts": _compress_run_lengths(np.trim_zeros(run_lengths, "b")),
                },
            },
        )


def _compress_run_lengths(run_lengths: np.ndarray) -> str:
    """Encode run lengths, integers of shape (run_count,), as a COCO compressed RLE string.

    Each character holds five bits. From the fourth run on, the value is the difference from two runs earlier.
    """
    deltas = run_lengths.astype(np.int64)
    deltas[3:] -= run_lengths[1:-2]
    shifted = deltas[:, None] >> np.arange(0, 35, 5)
    # A value continues until only its sign extension remains.
    has_continuation = (shifted >= 16) | (shifted < -16)
    is_emitted = np.ones_like(has_continuation)
    is_emitted[:, 1:] = has_continuation[:, :-1]
    return ((shifted & 31) + 32 * has_continuation + 48)[is_emitted].astype(np.uint8).tobytes().decode()
