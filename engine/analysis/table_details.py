"""Columns of result tables beyond the threshold curves: confidence intervals and segmentation metrics."""

from typing import Any

from engine.analysis.mask_scoring import compute_confusions, select_masked_photos
from engine.analysis.study import Study
from engine.metrics.bootstrap import estimate_word_metrics
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.errors import Progress, ignore_progress


def compute_approach_details(
    study: Study, split: str, progress: Progress = ignore_progress
) -> dict[str, dict[str, Any]]:
    """Compute each approach's "intervals", and with masks its "mean_iou", at the space's threshold.

    Word metrics get intervals on the test split only, since the threshold was tuned on the validation split.
    """
    study = study.prepare_for_scoring(split)
    details: dict[str, dict[str, Any]] = {name: {"intervals": {}} for name in study.space.method.approaches}
    if split == "test":
        keywords, approaches = study.predict_test_split(progress)
        for row, (vocabulary, predictions) in zip(details.values(), approaches, strict=False):
            words, targets = (
                predictions.get_words_at(study.space.threshold),
                KeywordMatrix.from_keywords(keywords, vocabulary),
            )
            estimates = estimate_word_metrics(words, targets, study.find_unverified_test_words(vocabulary))
            for key in ("precision", "recall", "f1"):
                row["intervals"][key] = estimates[key].interval
    if study.truth and (photos := list(select_masked_photos(study, study.truth, split).values())):
        confusions = compute_confusions(
            study, study.truth, photos, list(study.iterate_approach_spaces(progress)), progress
        )
        for row, confusion in zip(details.values(), confusions, strict=False):
            metrics = confusion.compute_metrics()
            row["mean_iou"], row["intervals"]["mean_iou"] = (
                metrics["mean_iou"],
                metrics["mean_iou_interval"],
            )
    return details


def compute_word_ious(study: Study, split: str, progress: Progress = ignore_progress) -> dict[str, float]:
    """Compute the IoU of each class in the split's masks, at the space's threshold."""
    sweep = study.region_sweep(split, progress)
    return sweep.ious(study.space.threshold) if sweep else {}
