"""Label maps and instances with and without outlines from SAM 2.1."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks.common import ResultRow
from engine import Cache, Method, Study, load_dataset, train
from engine.inference.refiner import Refiner
from engine.metrics.segmentation import Confusion
from engine.types.vocabulary import VOID

_SETS = {"voc2007": "VOC 2007", "msrc21": "MSRC-21", "siftflow": "SIFT Flow"}
_BOUNDARY_RADIUS = 8  # Pixels.
_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_VOID_INSTANCE = 255
_TIMED_PHOTO_COUNT = 20


class MaskAveragePrecision:
    """Mask AP as COCO defines it, without its limit of 100 detections. Void pixels are not scored."""

    def __init__(self) -> None:
        self._true_counts: dict[int, int] = defaultdict(int)
        self._detections: dict[int, list[tuple[float, np.ndarray]]] = defaultdict(list)

    def add_photo(
        self,
        class_mask: np.ndarray,
        instance_mask: np.ndarray,
        index_map: np.ndarray,
        classes: np.ndarray,
        scores: np.ndarray,
    ) -> None:
        """Match the instances of `index_map`, whose `classes` and `scores` are given, to the true ones."""
        is_scored = instance_mask != _VOID_INSTANCE
        overlaps = np.zeros((len(classes) + 1, _VOID_INSTANCE))  # The last row is for unlabeled pixels.
        np.add.at(overlaps, (index_map[is_scored], instance_mask[is_scored]), 1)
        unions = overlaps.sum(axis=0) + overlaps.sum(axis=1, keepdims=True) - overlaps
        true_classes = np.full(_VOID_INSTANCE, VOID)
        for instance in np.flatnonzero(overlaps.any(axis=0)[1:]) + 1:
            true_classes[instance] = np.median(class_mask[instance_mask == instance])
            self._true_counts[true_classes[instance]] += 1
        # Instances are disjoint, so above an IoU of 0.5 each has at most one match.
        ious = overlaps / np.maximum(unions, 1)
        for index, (class_index, score) in enumerate(zip(classes, scores, strict=True)):
            best_iou = ious[index, true_classes == class_index].max(initial=0)
            self._detections[class_index].append((score, best_iou > _IOU_THRESHOLDS))

    def compute_precisions(self) -> np.ndarray:
        """Return the mean AP of the classes at each IoU threshold."""
        totals = np.zeros(len(_IOU_THRESHOLDS))
        for class_index, true_count in self._true_counts.items():
            if detections := sorted(self._detections[class_index], key=lambda entry: -entry[0]):
                is_correct = np.array([matches for _, matches in detections])
                precisions = is_correct.cumsum(axis=0) / np.arange(1, len(detections) + 1)[:, None]
                envelope = np.maximum.accumulate(precisions[::-1])[::-1]
                totals += (envelope * is_correct).sum(axis=0) / true_count
        return totals / len(self._true_counts)


def measure_accuracy(data_directory: Path, descriptor: str = "dinov2") -> Iterator[ResultRow]:
    for dataset_name, name in _SETS.items():
        dataset = load_dataset(data_directory / dataset_name)
        space = train(dataset, Method(descriptor))
        for refine in (False, True):
            result = score_test_photos(Study(dataset, space, refine=refine))
            yield f"{name}, {descriptor}, {'refined' if refine else 'unrefined'}", result, ""


def measure_speed(data_directory: Path) -> Iterator[ResultRow]:
    dataset = load_dataset(data_directory / "voc2007")
    study, seconds = Study(dataset, train(dataset)), []
    with tempfile.TemporaryDirectory() as cache_directory:
        refiner = Refiner(replace(study.extractor.runtime, cache=Cache.open(cache_directory)))
        for annotation in study.annotations(dataset.test[: _TIMED_PHOTO_COUNT + 1]):
            draft = annotation.probability_map
            assert draft
            inputs = draft.pixel_probabilities, draft.word_probabilities
            start = time.process_time()
            refiner.refine_map(annotation.photo, *inputs)
            seconds.append(time.process_time() - start)
    yield (
        "Refinement, CPU time for one VOC photo",
        f"{np.mean(seconds[1:]):.2f} s",
        "",
    )  # The first loads SAM.


def score_test_photos(study: Study) -> str:
    """Format mIoU, mIoU near true boundaries, and mask AP if the dataset has `instances/<stem>.png`."""
    assert study.truth
    confusion, boundary_confusion = (Confusion(study.truth.classes, study.space.vocabulary) for _ in range(2))
    average_precision, instance_directory = MaskAveragePrecision(), study.dataset.root / "instances"
    for annotation in study.annotations(study.dataset.test):
        photo, mask = annotation.photo, study.truth.load_mask(annotation.photo)
        assert mask is not None
        label_map = annotation.fused((photo.width, photo.height))
        confusion.add_photo(mask, label_map)
        boundary_confusion.add_photo(np.where(find_boundary_band(mask), mask, VOID), label_map)
        if instance_directory.is_dir():
            instances = annotation.get_instances((photo.width, photo.height))
            word_indices = np.array([*map(annotation.vocabulary.index, instances.words)], int)
            word_scores = {predicted.word: predicted.score for predicted in annotation.words}
            # Instances have no score of their own, and fragments are small.
            scores = np.array([word_scores.get(word, 0) for word in instances.words]) * np.sqrt(
                instances.areas / mask.size
            )
            instance_mask = np.asarray(Image.open(instance_directory / f"{photo.path.stem}.png"))
            average_precision.add_photo(
                mask, instance_mask, instances.index_map, confusion.column_of_word[word_indices], scores
            )
    mean_iou, boundary_iou = (item.compute_metrics()["mean_iou"] for item in (confusion, boundary_confusion))
    result = f"mIoU {mean_iou:.3f}, near boundaries {boundary_iou:.3f}"
    if instance_directory.is_dir():
        precisions = average_precision.compute_precisions()
        result += f", mask AP {precisions.mean():.3f}, AP50 {precisions[0]:.3f}"
    return result


def find_boundary_band(mask: np.ndarray) -> np.ndarray:
    """Find the pixels within `_BOUNDARY_RADIUS`, along each axis, of another class or of void."""
    window = 2 * _BOUNDARY_RADIUS + 1
    return ndimage.maximum_filter(mask, window) != ndimage.minimum_filter(mask, window)
