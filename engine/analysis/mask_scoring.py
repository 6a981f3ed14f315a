"""Scoring a study's label maps against the ground-truth masks."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from engine.analysis.annotations import Annotations
from engine.analysis.region_sweep import RegionSweep, compute_photo_deltas
from engine.analysis.result_cache import get_or_compute
from engine.analysis.scored_photos import get_content_sort_key
from engine.datasets.ground_truth import GroundTruth
from engine.inference.photo_prediction import PhotoPrediction
from engine.inference.refiner import Refiner
from engine.inference.space import Space
from engine.metrics.segmentation import Confusion
from engine.metrics.threshold_curves import CELL_DELTA
from engine.regions.extractor import Extractor
from engine.types.dataset import Dataset, Photo
from engine.types.edits import PhotoEdits
from engine.utils.errors import Progress


class ScoredStudy(Protocol):
    """The part of `Study` that scoring its maps needs."""

    dataset: Dataset
    extractor: Extractor
    refiner: Refiner | None

    @property
    def taught_space(self) -> Space: ...

    def prepare_for_scoring(self, split: str) -> "ScoredStudy": ...

    def get_split_photos(self, split: str) -> Sequence[Photo]: ...

    def annotations(self, photos: Sequence[Photo], *, progress: Progress) -> Annotations: ...


def select_masked_photos(study: ScoredStudy, truth: GroundTruth, split: str) -> dict[int, Photo]:
    """Return the split's photos that have a mask, by dataset index, without their rejections and edits.

    Those would reveal the mask. Outside the test split, a photo needs no keywords. The space leaves a photo's
    own masks out of its draft.
    """
    split_names = {photo.name for photo in study.get_split_photos(split)}
    if split != "test":
        split_names.update(photo.name for photo in study.dataset.photos if photo.split != "test")
    return {
        index: replace(photo, rejected=(), rejected_before_masks=(), edits=PhotoEdits())
        for index, photo in sorted(
            enumerate(study.dataset.photos), key=lambda entry: get_content_sort_key(entry[1])
        )
        if photo.name in split_names and photo.name in truth.mask_loaders
    }


def compute_region_sweep(
    study: ScoredStudy,
    truth: GroundTruth,
    split: str,
    progress: Progress,
    among: Collection[int] | None = None,
) -> RegionSweep | None:
    """Compute or load the split's sweep, limited to the photo indices `among`. None without masks."""
    study = study.prepare_for_scoring(split)
    photos, space = select_masked_photos(study, truth, split), study.taught_space
    photos = photos if among is None else {index: photos[index] for index in photos if index in among}
    if not photos:
        return None
    photo_list, index_by_name = list(photos.values()), {photo.name: index for index, photo in photos.items()}

    def compute_sweep() -> tuple[list[Photo], RegionSweep]:
        confusion, deltas = Confusion(truth.classes, space.label_vocabulary), [np.zeros(0, CELL_DELTA)]
        scored_photos: list[Photo] = []
        for prediction, mask in _iterate_predictions_with_masks(study, truth, photo_list, progress):
            deltas.append(
                compute_photo_deltas(confusion, mask, prediction, space.thresholds, space.threshold)
            )
            deltas[-1]["photo"] = len(scored_photos)
            scored_photos.append(prediction.photo)
        indices = np.array([index_by_name[photo.name] for photo in scored_photos], int)
        return scored_photos, RegionSweep(
            space.thresholds, truth.classes, space.label_vocabulary, indices, np.concatenate(deltas)
        )

    mask_checksums: list[int] = []
    for photo in photo_list:
        progress("Reading masks", len(mask_checksums), len(photo_list))
        mask_checksums.append(zlib.crc32(np.ascontiguousarray(truth.load_mask(photo)).data))
    key_parts = [truth.classes, list(photos), mask_checksums, space.threshold, *space.word_thresholds.entries]
    kind = study.refiner.cache_prefix if study.refiner else "regions"
    return get_or_compute(space, study.extractor, kind, photo_list, key_parts, compute_sweep)


def compute_confusions(
    study: ScoredStudy,
    truth: GroundTruth,
    photos: Sequence[Photo],
    spaces: Sequence[Space],
    progress: Progress,
) -> list[Confusion]:
    """Compute a confusion matrix for each approach in `spaces`, at that space's threshold."""
    confusions = [Confusion(truth.classes, space.label_vocabulary) for space in spaces]
    for prediction, mask in _iterate_predictions_with_masks(study, truth, photos, progress):
        for space, confusion in zip(spaces, confusions, strict=True):
            level_prediction = prediction
            if space.method.levels != prediction.regions.levels:
                level_prediction = space.predict_photo(
                    prediction.photo, prediction.regions.select_levels(space.method.levels)
                ).with_refiner(prediction.refiner)
            confusion.add_photo(
                mask, level_prediction.annotate(space.threshold).fused((mask.shape[1], mask.shape[0]))
            )
    return confusions


def _iterate_predictions_with_masks(
    study: ScoredStudy, truth: GroundTruth, photos: Sequence[Photo], progress: Progress
) -> Iterator[tuple[PhotoPrediction, np.ndarray]]:
    annotations = study.annotations(photos, progress=progress)
    for index, photo in enumerate(annotations.photos):
        progress("Scoring maps against masks", index, len(annotations))
        if (mask := truth.load_mask(photo)) is not None:
            yield annotations.get_prediction(index), mask
