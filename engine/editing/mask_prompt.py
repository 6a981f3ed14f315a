"""Validated point and box prompts, in pixels of the upright photo."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from engine.types.mask import Box
from engine.utils.validation import ArgumentError


@dataclass(frozen=True)
class MaskPrompt:
    """Points (x, y) with their labels, 1 to include and 0 to exclude, and an optional box."""

    points: tuple[tuple[float, float], ...]
    point_labels: tuple[int, ...]
    box: tuple[float, float, float, float] | None

    @classmethod
    def from_arguments(cls, points: Any, point_labels: Any, box: Any, crop: Box) -> Self:
        """Validate a prompt for the encoded area `crop`, and clip its box to that area."""
        coordinates = _parse_numbers("points", [] if points is None else points)
        if coordinates.shape != (0,) and coordinates.shape[1:] != (2,):
            raise ArgumentError(f"`points` must be a list of (x, y) pairs; got shape {coordinates.shape}.")
        for index, (x, y) in enumerate(coordinates):
            if not (crop[0] <= x < crop[2] and crop[1] <= y < crop[3]):
                raise ArgumentError(f"`points[{index}]` is ({x:g}, {y:g}), outside {_format_area(crop)}.")
        point_count = len(coordinates)
        labels = _parse_numbers("point_labels", [1] * point_count if point_labels is None else point_labels)
        if labels.shape != (point_count,) or not np.isin(labels, (0, 1)).all():
            raise ArgumentError(
                f"`point_labels` must contain one label, 0 or 1, for each of the {point_count} `points`; "
                f"got {point_labels!r}."
            )
        if box is None and not labels.any():
            raise ArgumentError("A prompt needs a `box`, or at least one of `points` with the label 1.")
        return cls(
            tuple((x, y) for x, y in coordinates.tolist()),
            tuple(map(int, labels)),
            None if box is None else _clip_box("box", box, crop),
        )

    def is_extension_of(self, other: "MaskPrompt") -> bool:
        """Return whether this prompt has all of `other`'s points and its box, if it has one."""
        own_points = zip(self.points, self.point_labels, strict=True)
        other_points = zip(other.points, other.point_labels, strict=True)
        return other.box in (None, self.box) and set(other_points) <= set(own_points)


def parse_crop(crop: Any, image_size: tuple[int, int]) -> Box:
    """Parse `crop` with `parse_box`. None is the whole image."""
    return (0, 0, *image_size) if crop is None else parse_box("crop", crop, image_size)


def parse_box(name: str, box: Any, image_size: tuple[int, int]) -> Box:
    """Clip the argument `name` to the image and round it outward to whole pixels."""
    left, top, right, bottom = _clip_box(name, box, (0, 0, *image_size))
    return int(left), int(top), int(np.ceil(right)), int(np.ceil(bottom))


def _clip_box(name: str, box: Any, area: Box) -> tuple[float, float, float, float]:
    values = _parse_numbers(name, box)
    if values.shape != (4,) or (values[:2] >= values[2:]).any():
        raise ArgumentError(
            f"`{name}` must be (left, top, right, bottom) with left < right and top < bottom; got {box!r}."
        )
    left, top, right, bottom = values.reshape(2, 2).clip(area[:2], area[2:]).ravel().tolist()
    if left == right or top == bottom:
        raise ArgumentError(f"`{name}` is {box!r}, outside {_format_area(area)}.")
    return left, top, right, bottom


def _parse_numbers(name: str, values: Any) -> np.ndarray:
    message = f"`{name}` must contain finite numbers, in rows of equal length."
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ArgumentError(message) from error
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ArgumentError(message)
    return array.astype(float)


def _format_area(area: Box) -> str:
    return f"the area with {area[0]} <= x < {area[2]} and {area[1]} <= y < {area[3]}"
