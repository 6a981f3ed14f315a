"""A photo's instances, sampled for the mask editor. Safe to build outside the GUI thread."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from engine.inference.annotation import Annotation
from engine.types.edits import NO_WORD
from engine.types.mask import Mask, SampleGrid
from engine.visualization.contours import subsample_labels
from gui.rendering.overlays import LabelMapOverlay

_OVERVIEW_SIZE = 1024  # Longer edge, in pixels.


class ScreenGrid(NamedTuple):
    """A view's visible rectangle in normalized photo coordinates, and its size in device pixels."""

    left: float
    top: float
    right: float
    bottom: float
    width: int
    height: int

    def get_samples(self) -> SampleGrid:
        x, y = SampleGrid.from_size((self.width, self.height))
        return SampleGrid(self.left + x * (self.right - self.left), self.top + y * (self.bottom - self.top))


class InstanceInfo(NamedTuple):
    instance_id: str
    word: str
    is_edited: bool
    area_fraction: float


@dataclass(frozen=True, eq=False)
class PendingMask:
    """A mask that is drawn over the instance map until that includes it. With no `word`, it erases."""

    mask: Mask
    word: str | None
    instance_id: str


@dataclass(frozen=True, eq=False)
class InstanceMap:
    """Samples of an annotation's full-resolution instance map: indices into `instances`, or NO_WORD."""

    annotation: Annotation
    instances: tuple[InstanceInfo, ...]
    overview: np.ndarray  # The whole photo, shape (height, width).
    overlay: LabelMapOverlay  # Of `overview`, for label placement.
    detail_grid: ScreenGrid | None = None
    detail: np.ndarray | None = None  # At each pixel of `detail_grid`.

    @classmethod
    def from_annotation(cls, annotation: Annotation) -> "InstanceMap":
        photo, layout = annotation.photo, annotation.instance_layout
        scale = min(1, _OVERVIEW_SIZE / max(photo.width, photo.height))
        size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
        overview = annotation.sample_instance_map(SampleGrid.from_size(size))
        fractions = _measure_areas(overview, len(layout.ids))
        instances = tuple(map(InstanceInfo, layout.ids, layout.words, layout.is_edited, fractions))
        return cls(annotation, instances, overview, LabelMapOverlay(subsample_labels(overview)))

    def with_detail(self, grid: ScreenGrid | None) -> "InstanceMap":
        """Add the samples of `grid`, and the areas of the instances that are too small for `overview`."""
        if not grid:
            return self
        detail, instances = self.annotation.sample_instance_map(grid.get_samples()), self.instances
        if len(self.visible_instances) < len(instances):
            grid_area = (grid.right - grid.left) * (grid.bottom - grid.top)
            instances = tuple(
                instance._replace(area_fraction=instance.area_fraction or fraction * grid_area)
                for instance, fraction in zip(instances, _measure_areas(detail, len(instances)), strict=True)
            )
        return replace(self, instances=instances, detail_grid=grid, detail=detail)

    @property
    def visible_instances(self) -> list[InstanceInfo]:
        return [instance for instance in self.instances if instance.area_fraction]

    def find_instance(self, instance_id: str) -> InstanceInfo | None:
        """Find an instance by its own id, or by that of a stored mask of its uncountable word."""
        if (index := self.annotation.instance_layout.index_by_stored_id.get(instance_id)) is not None:
            return self.instances[index]
        return next((instance for instance in self.instances if instance.instance_id == instance_id), None)

    def get_instance_at(self, x: float, y: float) -> InstanceInfo | None:
        """Return the instance at normalized (x, y)."""
        index = int(self.sample_indices(SampleGrid(np.array([x]), np.array([y]))).item())
        return None if index == NO_WORD else self.instances[index]

    def sample_indices(self, samples: SampleGrid) -> np.ndarray:
        """Sample `detail` where it covers `samples`, and `overview` elsewhere: int32, `samples.shape`."""
        indices = _sample_nearest(self.overview, samples.x, samples.y).astype(np.int32, copy=False)
        if self.detail_grid and self.detail is not None:
            left, top, right, bottom, *_ = self.detail_grid
            x, y = (samples.x - left) / (right - left), (samples.y - top) / (bottom - top)
            rows, columns = (slice(*np.searchsorted(positions, (0, 1))) for positions in (y, x))
            indices[rows, columns] = _sample_nearest(self.detail, x[columns], y[rows])
        return indices


def _measure_areas(indices: np.ndarray, instance_count: int) -> list[float]:
    """Return the fraction of `indices` that each instance covers."""
    return list((np.bincount(indices.ravel() + 1, minlength=instance_count + 1)[1:] / indices.size).tolist())


def _sample_nearest(values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    rows, columns = (y * values.shape[0]).astype(np.intp), (x * values.shape[1]).astype(np.intp)
    return values.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
