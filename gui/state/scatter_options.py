"""The settings of the feature space plot."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScatterOptions:
    is_visible: bool = False
    unit: str = "segments"  # Or "photos".
    color_by: str = "word"  # One of `engine.analysis.scatter.COLOR_MODES`.
    word: str | None = None  # Only this word's points are colored and can be selected.
