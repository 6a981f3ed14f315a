"""Immutable value types that `AppState` holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from engine.analysis.comparison import PhotoDifference, ThresholdPair
from engine.editing.interactive import Interaction
from engine.models.method import Method
from engine.types.dataset import Photo
from engine.types.mask import Mask


class NormalizedPoint(NamedTuple):
    """A point in normalized photo coordinates: 0..1, with the origin at the top left."""

    x: float
    y: float


EditTool = Literal["select", "points", "brush", "eraser", "polygon"]


class PromptStatus(NamedTuple):
    """What the points tool displays."""

    interactions: tuple[Interaction, ...] = ()  # Of the mask being refined.
    is_cutting: bool = False  # That mask is cut from an instance, so a right click was its positive point.
    is_encoding: bool = False
    candidate_number: int = 0  # From 1 to `candidate_count`.
    candidate_count: int = 0


class Extension(NamedTuple):
    """The regions that resemble an instance, before the user applies them."""

    instance_id: str
    mask: Mask


@dataclass(frozen=True)
class SegmentSelection:
    """The segment and word being explained."""

    level: int
    segment: int
    word: str | None = None  # None follows the segment's best word.
    shows_heat_map: bool = False
    point: NormalizedPoint | None = None  # None unless a point was selected.
    is_on_map: bool = False  # Explain `point` in the fused map, not the segment that contains it.


@dataclass(frozen=True)
class OverlayOptions:
    is_visible: bool = True
    shows_labels: bool = True  # The words on the overlay.
    outlines_only: bool = False
    opacity: float = 0.35
    fused: bool = True
    refined: bool = True  # Takes effect once SAM's weights are present.
    truth: bool = True
    errors: bool = False
    thumbnail_masks: bool = False


class ComparisonDetails(NamedTuple):
    """Comparison results that are too slow to compute at every slider step."""

    thresholds: ThresholdPair
    difference_row: Mapping[str, Any]  # The last row of `Comparison.table`.
    differences: Sequence[PhotoDifference]


class PhotoSubset(NamedTuple):
    """An ordered subset of photos that the browser lists instead of the whole dataset."""

    title: str
    indices: tuple[int, ...]


class NoticeAction(NamedTuple):
    """A button on a notice."""

    text: str
    run: str | Callable[[], object]  # An action name, or a callback.


@dataclass(frozen=True)
class Notice:
    """A non-modal message with optional actions. There is at most one notice per topic."""

    topic: str
    text: str
    actions: tuple[NoticeAction, ...] = ()


SegmentId = tuple[int, int]  # (level, segment)


class SearchQuery(NamedTuple):
    """A text query (`phrase`), or an example query (`photo`, optionally with `segment_id`)."""

    phrase: str = ""
    photo: Photo | None = None
    segment_id: SegmentId | None = None


class SearchResults(NamedTuple):
    method: Method  # The method whose segmentation `segment_ids` refers to.
    segment_ids: Mapping[int, SegmentId]  # The matching segment, by photo index.
    phrase: str = ""  # Empty unless this was a text search.
