"""Label map accuracy on the test photos of three datasets with masks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.common import ResultRow
from engine import Method, Study, evaluate, load_dataset, train
from engine.inference import probability_map
from engine.metrics.segmentation import Confusion
from engine.types.dataset import Dataset, Photo

_SETS = {"voc2007": "VOC 2007", "msrc21": "MSRC-21", "siftflow": "SIFT Flow"}
_TARGETS = {"voc2007": "≥ .62", "msrc21": "≥ .84", "siftflow": "≥ .40"}
_FEW_PHOTO_COUNT, _DRAW_COUNT = 200, 3


def measure_default_method(data_directory: Path) -> Iterator[ResultRow]:
    for dataset_name, name in _SETS.items():
        dataset = load_dataset(data_directory / dataset_name)
        approaches = evaluate(dataset)["approaches"]
        multi_seg = approaches.pop("Multi-Seg")
        yield f"{name}, dinov2 + learned", _format_metrics(multi_seg), _TARGETS[dataset_name]
        single_levels = ", ".join(f"{row['label_maps']['mean_iou']:.3f}" for row in approaches.values())
        yield f"{name}, mIoU at K = 4, 6 or 8 alone", single_levels, ""
        yield f"{name}, calibration error", f"{multi_seg['calibration_error']:.3f}", ""
        study = Study(dataset, train(dataset))
        with mock.patch.object(probability_map, "_LEVEL_VOTE_WEIGHT", 0):
            yield f"{name}, mIoU without the levels' votes", f"{compute_test_miou(study):.3f}", ""
        yield f"{name}, mIoU given the true keywords", f"{compute_test_miou(study, known_words=True):.3f}", ""
    yield (
        f"VOC 2007, mIoU from {_FEW_PHOTO_COUNT} keyworded photos",
        _measure_few_photos(data_directory, Method()),
        "≥ .50",
    )


def measure_semantic(data_directory: Path) -> Iterator[ResultRow]:
    method = Method("semantic")
    for dataset_name, targets in (("voc2007", ("≥ .68", "≥ .55")), ("msrc21", ("≥ .88", ""))):
        dataset = load_dataset(data_directory / dataset_name)
        row = evaluate(dataset, method)["approaches"]["Multi-Seg"]
        yield f"{_SETS[dataset_name]}, {method}", _format_metrics(row), targets[0]
        words = sorted({word for photo in dataset.training for word in photo.keywords})
        study = Study(dataset, train(keep_keywords_on(dataset, []), method, words=words))
        yield (
            f"{_SETS[dataset_name]}, mIoU from the words alone",
            f"{compute_test_miou(study):.3f}",
            targets[1],
        )
    yield (
        f"VOC 2007, mIoU from {_FEW_PHOTO_COUNT} keyworded photos, semantic",
        _measure_few_photos(data_directory, method),
        "",
    )


def measure_other_methods(data_directory: Path) -> Iterator[ResultRow]:
    for dataset_name in ("voc2007", "msrc21"):
        dataset = load_dataset(data_directory / dataset_name)
        for method in (Method("dinov2", "paper"), Method("classic", "learned"), Method("classic", "paper")):
            study = Study(dataset, train(dataset, method))
            yield f"{_SETS[dataset_name]}, mIoU of {method}", f"{compute_test_miou(study):.3f}", ""


def compute_test_miou(study: Study, known_words: bool = False) -> float:
    confusion = Confusion(study.truth.classes, study.space.vocabulary)
    for annotation in study.annotations(study.dataset.test, known_words=known_words):
        photo = annotation.photo
        confusion.add_photo(study.truth.load_mask(photo), annotation.fused((photo.width, photo.height)))
    return confusion.compute_metrics()["mean_iou"]


def keep_keywords_on(dataset: Dataset, labeled_photos: Sequence[Photo]) -> Dataset:
    """Remove the keywords of all training photos except `labeled_photos`."""
    names = {photo.name for photo in (*labeled_photos, *dataset.test)}
    photos = (photo if photo.name in names else replace(photo, keywords=()) for photo in dataset.photos)
    return replace(dataset, photos=tuple(photos))


def _measure_few_photos(data_directory: Path, method: Method) -> str:
    dataset, results = load_dataset(data_directory / "voc2007"), []
    for seed in range(_DRAW_COUNT):
        sample = np.random.default_rng(seed).choice(
            np.array(dataset.training), _FEW_PHOTO_COUNT, replace=False
        )
        results.append(compute_test_miou(Study(dataset, train(keep_keywords_on(dataset, sample), method))))
    return f"{np.mean(results):.3f} (draws: {', '.join(f'{miou:.3f}' for miou in results)})"


def _format_metrics(row: dict) -> str:
    scores = row["label_maps"]
    accuracy = f"per class {scores['per_class_accuracy']:.3f}, per pixel {scores['per_pixel_accuracy']:.3f}"
    return f"mIoU {scores['mean_iou']:.3f}, {accuracy}"
