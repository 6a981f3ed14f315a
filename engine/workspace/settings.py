"""The settings of a dataset, and their JSON form. The file may come from anyone, so each value is checked."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any
from urllib.parse import quote

from engine.inference.space import Space
from engine.models.method import Method
from engine.types.read_options import ReadOptions
from engine.types.thresholds import NO_WORD_THRESHOLDS, Thresholds
from engine.types.vocabulary import normalize_word
from engine.utils.errors import RegionlensError
from engine.visualization.colors import extend_assigned_colors, get_custom_colors, load_user_colors

_FORMAT, _VERSION = "regionlens settings", 1


class NewerSettingsError(RegionlensError):
    """The settings have a later version, so they must be neither used nor replaced."""


@dataclass(frozen=True)
class DatasetSettings:
    """How a dataset was left. Colors are "#rrggbb", by normalized word."""

    method: Method | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)  # Set by the user; by `get_method_key`.
    read_options: ReadOptions = field(default_factory=ReadOptions)
    current_photo: str = ""  # A `Photo.name`.
    assigned_colors: Mapping[str, str] = field(default_factory=dict)
    chosen_colors: Mapping[str, str] = field(default_factory=dict)
    word_thresholds: Mapping[str, Thresholds] = field(default_factory=dict)  # By `get_method_key`.
    use_masks: bool = False  # Whether training learns from the dataset's ground-truth masks.

    def get_threshold(self, method: Method) -> float | None:
        return self.thresholds.get(get_method_key(method))

    def with_threshold(self, method: Method, threshold: float | None) -> "DatasetSettings":
        """Copy the settings with `threshold` for `method`. None returns to the space's own."""
        thresholds = {**self.thresholds, get_method_key(method): threshold}
        return replace(
            self, thresholds={key: value for key, value in thresholds.items() if value is not None}
        )

    def with_word_thresholds(self, method: Method, thresholds: Thresholds | None) -> "DatasetSettings":
        """Copy the settings with per-word `thresholds` for `method`. None returns to the space's own."""
        by_method = {**self.word_thresholds, get_method_key(method): thresholds}
        return replace(
            self, word_thresholds={key: value for key, value in by_method.items() if value is not None}
        )

    def apply_word_thresholds(self, space: Space) -> Space:
        thresholds = self.word_thresholds.get(get_method_key(space.method), space.word_thresholds)
        return space.replace_word_thresholds(thresholds)

    def with_assigned_colors(
        self, space: Space, words: Iterable[str], renamed_words: Mapping[str, str]
    ) -> "DatasetSettings":
        """Copy the settings with a color for each of `words` and of the vocabulary of `space`.

        A word keeps its color for good. A new name in `renamed_words` inherits that of the old name.
        """
        colors = dict(self.assigned_colors)
        for old_word, new_word in renamed_words.items():
            if color := self.chosen_colors.get(old_word) or colors.get(old_word):
                colors.setdefault(normalize_word(new_word), color)
        return replace(self, assigned_colors=extend_assigned_colors(colors, space.word_usage, words))

    def with_chosen_colors(self, space: Space) -> "DatasetSettings":
        """Copy the settings with the custom colors that the words of `space` now have."""
        words = set(map(normalize_word, space.vocabulary))
        colors = {word: color for word, color in self.chosen_colors.items() if word not in words}
        colors |= {normalize_word(word): color for word, color in get_custom_colors(space.word_usage).items()}
        return replace(self, chosen_colors=colors)

    def apply_colors(self, space: Space) -> Space:
        """Copy `space` with these colors. Those chosen in `space`, or by this user, take precedence."""
        own_words = {*load_user_colors(), *(normalize_word(word) for word, _ in space.saved_colors)}
        chosen_colors = {
            word: self.chosen_colors.get(normalize_word(word))
            for word in space.vocabulary
            if normalize_word(word) in self.chosen_colors and normalize_word(word) not in own_words
        }
        assigned_colors = tuple(sorted(self.assigned_colors.items())) or space.assigned_colors
        return replace(space.with_colors(chosen_colors), assigned_colors=assigned_colors)


def get_method_key(method: Method) -> str:
    """Return a name for `method` that is also a valid file name, such as "dinov2-learned-4-6-8"."""
    return "-".join((quote(method.descriptor, safe=""), method.rule, *map(str, method.levels)))


def serialize_settings(settings: DatasetSettings) -> bytes:
    document = {
        "format": _FORMAT,
        "version": _VERSION,
        "method": settings.method and asdict(settings.method),
        "thresholds": settings.thresholds,
        "word_thresholds": {key: dict(thresholds) for key, thresholds in settings.word_thresholds.items()},
        "read_options": settings.read_options.to_keywords(),
        "current_photo": settings.current_photo,
        "assigned_colors": settings.assigned_colors,
        "chosen_colors": settings.chosen_colors,
        "use_masks": settings.use_masks,
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def parse_settings(content: bytes) -> DatasetSettings:
    """Invert `serialize_settings`. Raise `RegionlensError` with the reason if `content` is invalid."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise RegionlensError("it is not valid JSON.") from error
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise RegionlensError(f'its "format" is not "{_FORMAT}".')
    if (version := _get_field(document, "version", 0)) > _VERSION:
        raise NewerSettingsError(f"it has version {version}, from a newer regionlens. Upgrade to use it.")
    thresholds = _parse_thresholds(_get_field(document, "thresholds", {}), "thresholds")
    word_thresholds = {
        key: NO_WORD_THRESHOLDS.with_values(_parse_thresholds(values, "word_thresholds"))
        for key, values in _get_field(document, "word_thresholds", {}).items()
    }
    try:
        method = Method(**fields) if (fields := _get_field(document, "method", {})) else None
    except (TypeError, ValueError) as error:
        raise RegionlensError('its "method" is not a descriptor, a rule and levels.') from error
    return DatasetSettings(
        method,
        thresholds,
        ReadOptions.from_keywords(_get_field(document, "read_options", {})),
        _get_field(document, "current_photo", ""),
        _parse_colors(document, "assigned_colors"),
        _parse_colors(document, "chosen_colors"),
        word_thresholds,
        use_masks=_get_field(document, "use_masks", False),
    )


def _get_field(document: dict[str, Any], name: str, default: object) -> Any:
    value = default if document.get(name) is None else document[name]
    if type(value) is not type(default):
        raise RegionlensError(
            f'its "{name}" is of type {type(value).__name__}, not {type(default).__name__}.'
        )
    return value


def _parse_thresholds(values: Any, name: str) -> dict[str, float]:
    if not isinstance(values, dict) or not all(
        type(value) in (int, float) and 0 <= value <= 1 for value in values.values()
    ):
        raise RegionlensError(f'its "{name}" are not all numbers from 0 to 1.')
    return {key: float(value) for key, value in values.items()}


def _parse_colors(document: dict[str, Any], name: str) -> dict[str, str]:
    colors = _get_field(document, name, {})
    if not all(
        isinstance(color, str) and re.fullmatch("#[0-9a-fA-F]{6}", color) for color in colors.values()
    ):
        raise RegionlensError(f'its "{name}" are not all of the form "#rrggbb".')
    return {normalize_word(word): color.lower() for word, color in colors.items()}
