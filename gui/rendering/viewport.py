"""The zoom and pan that all photo views share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Viewport:
    """`x` and `y` are the normalized photo coordinates at the center of every view."""

    zoom: float = 1.0
    x: float = 0.5
    y: float = 0.5
