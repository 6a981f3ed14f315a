"""Annotations and reports as JSON and CSV. The path "-" is standard output."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from engine.analysis.annotations import WordsAndLabels
from engine.export.checksums import has_recorded_checksum, is_unmodified_json
from engine.export.destination import check_destination, encode_csv, write_document, write_table
from engine.export.inputs import check_word_annotations
from engine.inference.annotation import Annotation
from engine.io.generator_marker import RESULT_COLUMNS
from engine.types.dataset import Dataset, Photo, SkippedFile
from engine.types.vocabulary import MIN_EXAMPLE_COUNT, count_keywords, normalize_word


def check_json(path: Path | str, *, overwrite: bool = False) -> None:
    """Raise the error that `write_json`, `write_report` or `write_coco` would raise for `path`."""
    check_destination(path, is_unmodified_json, overwrite)


def check_csv(path: Path | str, *, overwrite: bool = False) -> None:
    """Raise the error that `write_csv` would raise for `path`."""
    check_destination(path, has_recorded_checksum, overwrite)


def write_report(document: dict[str, Any], path: Path | str, *, overwrite: bool = False) -> None:
    check_json(path, overwrite=overwrite)
    write_document(path, document.items())


def write_json(
    annotations: Iterable[Annotation | WordsAndLabels],
    path: Path | str,
    *,
    skipped: Iterable[SkippedFile] = (),
    overwrite: bool = False,
) -> None:
    """Write each photo's words, best first, and each segment's label.

    Args:
        annotations: From `Study.annotations` or `Space.annotate`.
        path: A file, or "-" for standard output.
        skipped: Photos to list as skipped, such as `annotations.skipped`.
        overwrite: Replace a file that regionlens did not write, or that was changed since.
    """
    annotations = check_word_annotations(annotations)
    document = {
        "images": map(_describe_annotation, annotations),
        "skipped": map(_describe_skipped_file, skipped),
    }
    write_report(document, path, overwrite=overwrite)


def write_csv(
    annotations: Iterable[Annotation | WordsAndLabels], path: Path | str, *, overwrite: bool = False
) -> None:
    """Write a row for each photo and word, with its source. A photo without a word has one row that names it.

    Reviewed keywords that are not predicted follow the predictions, without a score, rank or segment.

    Args:
        annotations: From `Study.annotations` or `Space.annotate`.
        path: A file, or "-" for standard output.
        overwrite: Replace a file that regionlens did not write, or that was changed since.
    """
    annotations = check_word_annotations(annotations)
    check_csv(path, overwrite=overwrite)
    rows = (row for annotation in annotations for row in _iterate_csv_rows(annotation))
    write_table(path, encode_csv((*RESULT_COLUMNS, "source"), rows))


def get_mask_status(photo: Photo) -> str | None:
    """Return "finished", "edited", or None for a photo without stored masks."""
    return "finished" if photo.edits.is_finished else "edited" if photo.edits else None


def describe_dataset(dataset: Dataset) -> dict[str, Any]:
    """Describe the loaded photos, the skipped files and the keyword counts, for JSON output."""
    photo_counts, training_counts = count_keywords(dataset.photos), count_keywords(dataset.training)
    return {
        "images": [
            {**_describe_photo(photo), "keywords": list(photo.keywords), "split": photo.split}
            | ({"rejected": list(photo.rejected)} if photo.rejected else {})
            | ({"masks": status} if (status := get_mask_status(photo)) else {})
            for photo in dataset.photos
        ],
        "skipped": list(map(_describe_skipped_file, dataset.skipped)),
        "keywords": [
            {
                "keyword": word,
                "photos": photo_counts[word],
                "scarce": training_counts[word] < MIN_EXAMPLE_COUNT,
            }
            for word in sorted(photo_counts, key=lambda word: (-photo_counts[word], word))
        ],
    }


def round_score(score: float) -> float:
    """Round to six significant digits, about the precision of float32."""
    return float(f"{score:.6g}")


def _describe_photo(photo: Photo) -> dict[str, Any]:
    return {"path": str(photo.path), "name": photo.name, "width": photo.width, "height": photo.height}


def _describe_skipped_file(skipped_file: SkippedFile) -> dict[str, str]:
    return {"path": str(skipped_file.path), "reason": skipped_file.reason}


def _describe_annotation(annotation: Annotation | WordsAndLabels) -> dict[str, Any]:
    return {
        **_describe_photo(annotation.photo),
        "keywords": annotation.photo.keywords,
        "accepted": annotation.photo.accepted,
        "words": [
            {
                "word": word.word,
                "score": round_score(word.score),
                "level": word.level,
                "segment": word.segment,
                "source": _get_source(annotation.photo, word.word),
            }
            for word in annotation.words
        ],
        "regions": [
            {
                "level": label.level,
                "segment": label.segment,
                "word": label.word,
                "score": round_score(label.score),
            }
            | ({"source": "edited"} if label.is_edited else {})
            for label in annotation.labels
        ],
    }


def _get_source(photo: Photo, word: str) -> str:
    """Return "accepted" for a keyword from review, "keyword" for any other keyword, or else "predicted"."""
    key = normalize_word(word)
    if key in map(normalize_word, photo.accepted):
        return "accepted"
    return "keyword" if key in map(normalize_word, photo.keywords) else "predicted"


def _iterate_csv_rows(annotation: Annotation | WordsAndLabels) -> Iterator[tuple[object, ...]]:
    photo = annotation.photo
    for rank, word in enumerate(annotation.words, 1):
        source = _get_source(photo, word.word)
        yield photo.name, word.word, round_score(word.score), rank, word.level, word.segment, source
    predicted_keys = {normalize_word(word.word) for word in annotation.words}
    reviewed_keywords = photo.keywords if photo.is_fully_keyworded else photo.accepted
    for keyword in reviewed_keywords:
        if normalize_word(keyword) not in predicted_keys:
            yield photo.name, keyword, "", "", "", "", _get_source(photo, keyword)
    if not (annotation.words or reviewed_keywords):
        yield photo.name, "", "", "", "", "", ""
