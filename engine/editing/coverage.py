"""Finding the instances that new edits cover completely, so that their words stop being keywords."""

from functools import lru_cache

import numpy as np

from engine.types.dataset import Photo
from engine.types.edits import MaskEdit, PhotoEdits
from engine.types.mask import SampleGrid, Size

_COARSE_SIDE = 64  # Samples on each axis. Most instances have a pixel among them.


def mark_covered_instances(photo: Photo, new_edits: list[MaskEdit]) -> list[MaskEdit]:
    """Return `new_edits` with `covered_ids` set on the last one, given the earlier edits of `photo`."""
    if not (photo.edits and any(edit.mask for edit in new_edits)) or new_edits[0].action == "finish":
        return new_edits
    covered_ids = _find_covered_ids(photo.edits, tuple(new_edits), (photo.width, photo.height))
    return [*new_edits[:-1], new_edits[-1]._replace(covered_ids=covered_ids)]


@lru_cache(maxsize=1)  # So that a caller can compute it in another thread before `Review.record_edits`.
def _find_covered_ids(old_edits: PhotoEdits, new_edits: tuple[MaskEdit, ...], size: Size) -> tuple[str, ...]:
    edits, grid = PhotoEdits.from_history((*old_edits.edits, *new_edits)), SampleGrid.from_size(size)
    return tuple(
        instance_id
        for instance_id in edits.instance_words
        if _can_be_covered(edits, instance_id, PhotoEdits(new_edits), grid)
        and not _has_pixel(edits, instance_id, grid)
    )


def _can_be_covered(edits: PhotoEdits, instance_id: str, new_edits: PhotoEdits, grid: SampleGrid) -> bool:
    """Compare bounding boxes: the new edits must touch the instance, and later ones contain its last mask."""
    own_indices = [
        index for index, edit in enumerate(edits.edits) if edit.mask and edit.instance_id == instance_id
    ]
    if not own_indices:
        return False
    split_index = own_indices[-1] + 1
    windows = zip(
        PhotoEdits(tuple(edits.edits[index] for index in own_indices)).get_window(grid),
        new_edits.get_window(grid),
        PhotoEdits(edits.edits[split_index - 1 : split_index]).get_window(grid),
        PhotoEdits(edits.edits[split_index:]).get_window(grid),
        strict=True,
    )
    return all(
        own.start < new.stop
        and new.start < own.stop
        and later.start <= last.start
        and last.stop <= later.stop
        for own, new, last, later in windows
    )


def _has_pixel(edits: PhotoEdits, instance_id: str, grid: SampleGrid) -> bool:
    """Search a coarse sample of the instance's bounding box first, then all of its pixels."""
    is_merged = any(edit.target_id == instance_id for edit in edits.edits)
    own_edits = tuple(edit for edit in edits.edits if is_merged or edit.instance_id == instance_id)
    rows, columns = PhotoEdits(own_edits).get_window(grid)
    x, y = grid.x[columns], grid.y[rows]
    index = list(edits.instance_words).index(instance_id)
    return any(
        np.any(edits.render_map(SampleGrid(x[::stride], y[::stride])).indices == index)
        for stride in (1 + max(len(x), len(y)) // _COARSE_SIDE, 1)
    )
