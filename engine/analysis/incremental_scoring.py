"""Incremental mIoU: after a correction, the photos whose labels changed are scored again first."""

from collections.abc import Iterator

from engine.analysis.active_learning import changed_photos
from engine.analysis.mask_scoring import compute_region_sweep
from engine.analysis.region_sweep import RegionSweep
from engine.analysis.study import Study
from engine.utils.errors import Progress

Baseline = tuple[Study, RegionSweep | None]  # An earlier study, and its sweep of one split.


def iterate_region_sweeps(
    study: Study, first_split: str, baseline: Baseline | None, progress: Progress
) -> Iterator[tuple[str, RegionSweep | None]]:
    """Yield (split, sweep) for each split, `first_split` first.

    With a `baseline` for `first_split` from the same trained rule, an approximate sweep precedes them, in
    which only the photos whose segment labels changed are scored again.
    """
    previous_study, previous_sweep = baseline or (study, None)
    if (
        previous_sweep
        and study.truth
        and previous_sweep.classes == study.truth.classes
        and previous_study.space.rule is study.space.rule
    ):
        changed_indices = set(
            changed_photos(previous_study, study, among=previous_sweep.photo_indices.tolist())
        )
        update = compute_region_sweep(study, study.truth, first_split, progress, changed_indices)
        yield first_split, previous_sweep.merge_newer(update) if update else previous_sweep
    for split in sorted(study.splits, key=lambda split: split != first_split):
        sweep = study.region_sweep(split, progress)
        if sweep:
            sweep.mean_iou  # noqa: B018 - fills the cached property before the sweep is sent to the caller
        yield split, sweep
