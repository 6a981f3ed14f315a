"""What masks teach a space. A simulated user draws the masks of `val` photos, and test photos are scored."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.common import ResultRow
from benchmarks.maps import keep_keywords_on
from engine import Study, check_next, load_dataset, train
from engine.datasets.ground_truth import GroundTruth, load_ground_truth
from engine.metrics.segmentation import Confusion
from engine.training.mask_adaptation import adapt_to_masks
from engine.types.dataset import Dataset, Photo
from engine.types.edits import MaskEdit, PhotoEdits
from engine.types.mask import Mask
from engine.types.vocabulary import BACKGROUND

_DRAW_COUNT = 3
_PROPOSAL_BATCH_SIZE = 5  # As in the window.
_MASK_COUNTS = (1, 3, 10, 25, 200)


def measure_few_keywords(data_directory: Path) -> Iterator[ResultRow]:
    """Start from 100 keyworded VOC photos. Each draw has other keyworded photos and other masks."""
    voc, scores = load_dataset(data_directory / "voc2007"), {}
    for seed in range(_DRAW_COUNT):
        study, indices = _start_study(voc, 100, seed), _shuffle_val_indices(voc, seed)
        with_25, with_200 = _add_masks(study, indices[:25]), _add_masks(study, indices[:200])
        for measure, target, taught_study in (
            ("no masks", "", study),
            ("25 finished", "≥ .61", with_25),
            ("25 finished, trained again", "≥ .61", _retrain_study(with_25)),
            ("25 finished from Check next", "≥ random + .03", _follow_check_next(study, indices, 25)),
            ("200 finished", "≥ .74", with_200),
            ("200 finished, trained again", "≥ .74", _retrain_study(with_200)),
            ("100 single-object masks", "≥ .64", _add_masks(study, indices[:100], seed)),
        ):
            scores.setdefault((measure, target), []).append(_score_test_photos(taught_study)["mean_iou"])
    for (measure, target), values in scores.items():
        yield f"VOC 2007, 100 keyworded photos, {measure}", _format_draws(values), target


def measure_chairs(data_directory: Path) -> Iterator[ResultRow]:
    voc, ious = load_dataset(data_directory / "voc2007"), []
    for seed in range(_DRAW_COUNT):
        study = _start_study(voc, 300, seed)
        indices = [
            index for index in _shuffle_val_indices(voc, seed) if "chair" in voc.photos[index].keywords
        ]
        studies = study, _add_masks(study, indices[:5], seed, "chair")
        ious.append([_score_test_photos(item)["classes"]["chair"]["iou"] for item in studies])
    before, after = zip(*ious, strict=True)
    yield "IoU of chair, 300 keyworded photos", _format_draws(before), ""
    yield "The same with five chair masks", _format_draws(after), "≥ .20"


def measure_well_trained(data_directory: Path) -> Iterator[ResultRow]:
    """Add masks to spaces that have many keywords, where they have the least to teach."""
    for name in ("voc2007", "msrc21", "siftflow"):
        dataset = load_dataset(data_directory / name)
        training_photos = [photo for photo in dataset.training if photo.split != "val"]
        study = Study(dataset, train(replace(dataset, photos=tuple(training_photos))))
        baseline = _score_test_photos(study)["mean_iou"]
        yield f"{name}, {len(training_photos)} keyworded photos, no masks", f"{baseline:.3f}", ""
        for count in _MASK_COUNTS:
            draws = [_shuffle_val_indices(dataset, seed)[:count] for seed in range(_DRAW_COUNT)]
            scores = [_score_test_photos(_teach_ground_truth(study, draw))["mean_iou"] for draw in draws]
            yield f"The same with {len(draws[0])} masks", _format_draws(scores), f"≥ {baseline - 0.005:.3f}"


def measure_update_time(data_directory: Path) -> Iterator[ResultRow]:
    voc = load_dataset(data_directory / "voc2007")
    indices = _shuffle_val_indices(voc, 0)
    study, times = _add_masks(_start_study(voc, 300, 0), indices[:199]), []
    assert study.taught_space.mask_adapter
    for index in indices[199:202]:
        next_study = _add_masks(study, [index])
        start = time.perf_counter(), time.process_time()
        assert next_study.taught_space.mask_adapter
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    seconds, cpu_seconds = np.median(times, axis=0)
    yield (
        "The 200th finished photo to the updated model",
        f"{seconds:.1f} s ({cpu_seconds:.1f} s of CPU)",
        "≤ 3 s",
    )


def _start_study(dataset: Dataset, keyworded_count: int, seed: int) -> Study:
    """Keep the keywords of random `train` photos, and train."""
    photos = [photo for photo in dataset.training if photo.split != "val"]
    indices = np.random.default_rng(seed).permutation(len(photos))[:keyworded_count]
    dataset = keep_keywords_on(dataset, [photos[index] for index in indices])
    return Study(dataset, train(dataset))


def _retrain_study(study: Study) -> Study:
    return study.with_space(train(study.dataset))


def _teach_ground_truth(study: Study, indices: Sequence[int]) -> Study:
    """Adapt to the dataset's masks of these photos. Void pixels, 28% in MSRC-21, stay void."""
    photos = [study.dataset.photos[index] for index in indices]
    return study.with_space(adapt_to_masks(study.space, photos, study.extractor, study.truth))


def _shuffle_val_indices(dataset: Dataset, seed: int) -> list[int]:
    indices = [index for index, photo in enumerate(dataset.photos) if photo.split == "val"]
    return np.random.default_rng(seed).permutation(indices).tolist()


def _follow_check_next(study: Study, indices: Sequence[int], count: int) -> Study:
    for _ in range(count // _PROPOSAL_BATCH_SIZE):
        study = _add_masks(study, [point.photo for point in check_next(study, _PROPOSAL_BATCH_SIZE, indices)])
    return study


def _add_masks(study: Study, indices: Sequence[int], object_seed: int | None = None, word: str = "") -> Study:
    """Finish the photos or, with `object_seed`, paint one object in each: of `word`, or of a random class."""
    photos, truth = list(study.dataset.photos), load_ground_truth(study.dataset)
    random = np.random.default_rng(object_seed)
    for index in indices:
        photo = photos[index]
        pixels_by_word = _read_user_masks(truth, photo)
        if object_seed is not None and pixels_by_word:
            name = word or str(random.choice(sorted(pixels_by_word)))
            components = ndimage.label(pixels_by_word[name])[0]
            pixels_by_word = {name: components == 1 + np.bincount(components.ravel())[1:].argmax()}
        edits = [MaskEdit("finish")] if object_seed is None else []
        edits += [
            MaskEdit("paint", name, Mask.from_array(pixels), name) for name, pixels in pixels_by_word.items()
        ]
        added_words = tuple(name for name in pixels_by_word if name not in photo.keywords)
        photos[index] = replace(
            photo,
            edits=PhotoEdits(tuple(edits)),
            keywords=photo.keywords + added_words,
            accepted=added_words,
            keywords_from_masks=added_words,
            is_fully_keyworded=object_seed is None,
        )
    return study.with_dataset(replace(study.dataset, photos=tuple(photos)))


def _read_user_masks(truth: GroundTruth, photo: Photo) -> dict[str, np.ndarray]:
    """Return each word's pixels. A user's map has no void, so those pixels take the nearest class."""
    mask = truth.load_mask(photo)
    mask = mask[*ndimage.distance_transform_edt(mask < 0, return_distances=False, return_indices=True)]
    names = {truth.classes[index]: index for index in np.unique(mask[mask >= 0])}
    return {name: mask == index for name, index in names.items() if name != BACKGROUND}


def _score_test_photos(study: Study) -> dict:
    truth = load_ground_truth(study.dataset)
    confusion = Confusion(truth.classes, study.taught_space.label_vocabulary)
    for annotation in study.annotations(study.dataset.test):
        photo = annotation.photo
        confusion.add_photo(truth.load_mask(photo), annotation.fused((photo.width, photo.height)))
    return confusion.compute_metrics()


def _format_draws(values: Sequence[float]) -> str:
    return f"{np.mean(values):.3f} (draws: {', '.join(f'{value:.3f}' for value in values)})"
