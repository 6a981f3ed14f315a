"""Masks from point and box prompts: accuracy and latency on VOC 2007 instances."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks.common import ResultRow, measure_seconds
from engine import MaskPredictor, load_dataset, load_image
from engine.types.mask import find_box

_MIN_AREA_FRACTION = 0.005
_MAX_CLICK_COUNT = 10
_CLICK_TARGETS = {0.85: "≤ 2.3", 0.90: "≤ 2.9"}
_VOID = 255
_TIMED_PHOTO_COUNT = 20


def measure_accuracy(data_directory: Path, split: str = "test") -> Iterator[ResultRow]:
    """Simulate clicks and one tight box on each instance, through `predict_mask` with its defaults."""
    predictor, click_ious, box_ious = MaskPredictor(), [], []
    for path, instance_map in _read_instance_maps(data_directory, split):
        predictor.set_image(path)
        is_scored = instance_map != _VOID
        for expected in _split_instances(instance_map):
            click_ious.append([iou for iou, _ in simulate_clicks(predictor, expected, is_scored)])
            mask = predictor.predict_mask(box=find_box(expected))
            box_ious.append(_compute_iou(mask, expected, is_scored))
    name = f"VOC 2007 {split}, {len(box_ious)} instances"
    for min_iou, target in _CLICK_TARGETS.items():
        click_counts = [
            next((count for count, iou in enumerate(ious, 1) if iou >= min_iou), _MAX_CLICK_COUNT)
            for ious in click_ious
        ]
        yield f"{name}: mean clicks to IoU {min_iou:.2f}", f"{np.mean(click_counts):.2f}", target
    yield f"{name}: mean IoU from one click", f"{np.mean([ious[0] for ious in click_ious]):.3f}", ""
    yield f"{name}: mean IoU from one box", f"{np.mean(box_ious):.3f}", "≥ .88"


def measure_latency(data_directory: Path) -> Iterator[ResultRow]:
    """Time `predict_mask`, upsampling included, on VOC photos and on the same enlarged to 24 megapixels."""
    predictor, size = MaskPredictor(), (6000, 4000)
    seconds: dict[str, list[float]] = {"VOC photos": [], "24 megapixels": []}
    for path, instance_map in list(_read_instance_maps(data_directory, "val"))[:_TIMED_PHOTO_COUNT]:
        predictor.set_image(path)
        instances, is_scored = _split_instances(instance_map), instance_map != _VOID
        click_sequences = [
            [prompt for _, prompt in simulate_clicks(predictor, expected, is_scored)]
            for expected in instances
        ]
        for name, scale in zip(seconds, (1, np.divide(size, instance_map.shape[::-1])), strict=True):
            if name != "VOC photos":
                predictor.set_image(load_image(path).resize(size))
            for prompts in click_sequences:
                predictor.predict_mask(box=(0, 0, 1, 1))  # Replaces the cached previous prompt.
                for points, labels in prompts:
                    seconds[name].append(
                        measure_seconds(partial(predictor.predict_mask, points * scale, labels))
                    )
    for name, values in seconds.items():
        median, percentile = 1000 * np.percentile(values, (50, 95))
        yield (
            f"Prompt to mask, {name}: 95th percentile",
            f"{percentile:.0f} ms (median {median:.0f})",
            "≤ 60 ms",
        )


def simulate_clicks(
    predictor: MaskPredictor, expected: np.ndarray, is_scored: np.ndarray
) -> Iterator[tuple[float, tuple[np.ndarray, list[int]]]]:
    """Click at the center of the largest error until the last IoU target; yield each IoU and prompt.

    As in RITM's protocol, the center is the error pixel that is farthest from the error's boundary.
    """
    mask, points, labels = np.zeros_like(expected), [], []
    for _ in range(_MAX_CLICK_COUNT):
        errors = (mask & ~expected & is_scored, expected & ~mask)
        _, x, y, label = max((*_find_center(error), label) for label, error in enumerate(errors))
        points, labels = [*points, (x, y)], [*labels, label]
        mask = predictor.predict_mask(points, labels)
        iou = _compute_iou(mask, expected, is_scored)
        yield iou, (np.array(points), labels)
        if iou >= max(_CLICK_TARGETS):
            return


def _find_center(mask: np.ndarray) -> tuple[float, int, int]:
    """Find the largest distance to the mask's boundary, and the x and y of that pixel."""
    left, top, right, bottom = find_box(mask) if mask.any() else (0, 0, 1, 1)
    distances = ndimage.distance_transform_edt(np.pad(mask[top:bottom, left:right], 1))
    row, column = np.unravel_index(distances.argmax(), distances.shape)
    return distances.max(), left + int(column) - 1, top + int(row) - 1


def _read_instance_maps(data_directory: Path, split: str) -> Iterator[tuple[Path, np.ndarray]]:
    for photo in load_dataset(data_directory / "voc2007").photos:
        if photo.split != split:
            continue
        with Image.open(data_directory / "voc2007" / "instances" / f"{photo.path.stem}.png") as image:
            yield photo.path, np.asarray(image)


def _split_instances(instance_map: np.ndarray) -> list[np.ndarray]:
    masks = (instance_map == index for index in np.setdiff1d(instance_map, (0, _VOID)))
    return [mask for mask in masks if mask.mean() >= _MIN_AREA_FRACTION]


def _compute_iou(mask: np.ndarray, expected: np.ndarray, is_scored: np.ndarray) -> float:
    return np.count_nonzero(mask & expected) / np.count_nonzero((mask | expected) & is_scored)
