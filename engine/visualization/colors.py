"""Word colors: conventional for known concepts, distinct for co-occurring words, or user-defined."""

import colorsys
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import platformdirs

from engine.types.vocabulary import normalize_word
from engine.utils.atomic_io import write_atomically
from engine.utils.validation import make_argument_error

# Okabe and Ito's seven colors. Each later one is the farthest (CIEDE2000) from gray and all before it,
# for whichever of normal, protan, deutan and tritan vision gives the smallest distance.
WORD_PALETTE = (
    "#56b4e9", "#e69f00", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7", "#880033", "#2211cc",
    "#00ffee", "#8877ff", "#aacc99", "#665500", "#116655", "#553366", "#bb3388", "#cc1133", "#aa9955",
    "#9922ff", "#ffaabb", "#557744", "#00dd66", "#004499", "#995566", "#aaccff", "#663311", "#aa77cc",
    "#ddee99", "#ff4488", "#cc11cc", "#ff77dd", "#66bb77", "#bb6666", "#77ccbb", "#99eebb", "#774466",
    "#559933", "#007777", "#884444", "#886699", "#ddcc88", "#00aaaa", "#ee33ee", "#7733bb", "#bb0000",
    "#dd99cc", "#eebb00", "#dd99ff", "#668800", "#880088", "#dd1155", "#aa0055", "#118877", "#9988bb",
    "#ff6644", "#ff7799", "#666622", "#55dddd", "#5500ff", "#cc7766",
)  # fmt: skip
_EXCLUSIVE_COLOR_COUNT = 20  # The colors of this many most frequent words are never reused.
_OPTIMIZED_WORD_COUNT = 400  # Rarer words get their colors round-robin.
# Distances in Oklab.
_MIN_WORST_CASE_DISTANCE = 0.1  # Under any color vision: enough to distinguish two overlays.
_MIN_NORMAL_DISTANCE = 0.22  # Under normal vision, so that co-occurring words also differ in hue.
_DUPLICATE_DISTANCE = 0.035
_LIGHTNESS_OFFSETS = (0, -0.08, 0.08, -0.16, 0.16, 0.24)  # Lightness is visible with any color vision.
_SHADE_PENALTY = 0.03  # Cost of each step away from a concept's base color.

_CONCEPT_WORDS = {
    "#56b4e9": "sky ciel himmel cielo",
    "#0060c0": "water sea ocean lake river pool waves wasser eau agua meer mer",
    "#6cc030": "grass lawn meadow field gras herbe hierba wiese",
    "#157040": "tree forest woods baum arbre árbol wald forêt",
    "#55b070": "plant leaf leaves bush garden vegetation pottedplant",
    "#e0c878": "sand beach desert dune strand plage playa",
    "#d0e4ff": "snow ice cloud frost schnee neige nieve wolken nuage",
    "#f0e442": "sun moon light sonne soleil sol",
    "#f08c00": "sunset sunrise fire tiger lion fox autumn",
    "#80481c": "ground soil dirt wood horse bear",
    "#a08050": "rock stone cliff",
    "#8060b0": "mountain hill berg montagne montaña",
    "#504078": "road street asphalt",
    "#d04818": "building house brick roof",
    "#ff4499": "flower blossom rose blume fleur flor",
    "#ffa090": "face person people",
}
_CONCEPT_INDICES = {
    word: concept_index
    for concept_index, words in enumerate(_CONCEPT_WORDS.values())
    for word in words.split()
}

# Normal, protan, deutan and tritan vision, for linear RGB: Machado, Oliveira and Fernandes (2009).
_COLOR_VISION_MATRICES = np.array([
    [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.0520]],
    [[0.3673, 0.8606, -0.2280], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
    [[1.2555, -0.0767, -0.1788], [-0.0784, 0.9308, 0.1476], [0.0047, 0.6914, 0.3039]],
])  # fmt: skip
# Ottosson's Oklab: linear RGB to cone responses, and their cube roots to lightness and two hues.
_RGB_TO_LMS = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_LMS_TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


class KeywordStatistics(Protocol):
    @property
    def counts(self) -> np.ndarray: ...

    def count_cooccurrences(self, word_index: int) -> np.ndarray: ...


class WordStatistics(Protocol):
    """What colors are chosen from. `Space.word_usage` and `Annotation.word_usage` implement it."""

    @property
    def vocabulary(self) -> tuple[str, ...]: ...

    @property
    def keywords(self) -> KeywordStatistics: ...

    @property
    def saved_colors(self) -> tuple[tuple[str, str], ...]: ...

    @property
    def assigned_colors(self) -> tuple[tuple[str, str], ...]: ...


_default_color_cache: "WeakKeyDictionary[KeywordStatistics, dict[str, str]]" = WeakKeyDictionary()


def get_word_colors(usage: WordStatistics | None, extra_words: Sequence[str] = ()) -> dict[str, str]:
    """Map each word to "#rrggbb": the color saved in the space, else the user's, the assigned or the default.

    Any of `extra_words` outside the vocabulary has no default, and gets the least used color instead.
    """
    assigned_colors = dict(usage.assigned_colors) if usage else {}
    colors = {
        word: assigned_colors.get(normalize_word(word), default_color)
        for word, default_color in (_get_default_colors(usage) if usage else {}).items()
    }
    colors |= get_custom_colors(usage) if usage else {}
    if new_words := [word for word in extra_words if word not in colors]:
        known_colors = assigned_colors | load_user_colors()
        for word in new_words:
            colors[word] = known_colors.get(normalize_word(word)) or min(
                WORD_PALETTE, key=list(colors.values()).count
            )
    return colors


def extend_assigned_colors(
    assigned_colors: Mapping[str, str], usage: WordStatistics, extra_words: Iterable[str] = ()
) -> dict[str, str]:
    """Add a color for each word that `assigned_colors`, keyed by normalized word, lacks. None is changed.

    A word gets its default color unless an earlier word has it; then a free shade of its concept's color, or
    else the least used of WORD_PALETTE.
    """
    colors, own_colors = dict(assigned_colors), dict(usage.assigned_colors)
    taken_colors = set(colors.values())
    for word, default_color in _get_default_colors(usage).items():
        if (color := own_colors.get(key := normalize_word(word), default_color)) not in taken_colors:
            colors.setdefault(key, color)
    candidates, _, is_duplicate = _build_candidate_colors()
    counts_by_color = Counter(colors.values())
    use_counts = is_duplicate @ np.array([counts_by_color[color] for color in candidates])
    for key in sorted({*map(normalize_word, (*usage.vocabulary, *extra_words))} - colors.keys()):
        free_shade_indices = [
            index for index in _get_shade_indices(_find_concept(key)) if not use_counts[index]
        ]
        index = free_shade_indices[0] if free_shade_indices else use_counts[: len(WORD_PALETTE)].argmin()
        colors[key] = candidates[index]
        use_counts += is_duplicate[index]
    return colors


def get_custom_colors(usage: WordStatistics) -> dict[str, str]:
    """Return only the colors that are saved in the space or chosen by the user."""
    user_colors = load_user_colors()
    words = {normalize_word(word): word for word in usage.vocabulary} if user_colors else {}
    colors = {words[key]: color for key, color in user_colors.items() if key in words}
    return colors | dict(usage.saved_colors)


def _get_default_colors(usage: WordStatistics) -> dict[str, str]:
    keywords = usage.keywords
    if keywords not in _default_color_cache:
        colors = assign_default_colors(usage.vocabulary, keywords.counts, keywords.count_cooccurrences)
        _default_color_cache[keywords] = colors
    return _default_color_cache[keywords]


def assign_default_colors(
    vocabulary: Sequence[str], word_counts: np.ndarray, count_cooccurrences: Callable[[int], np.ndarray]
) -> dict[str, str]:
    """Assign a "#rrggbb" color to each word greedily, most frequent words first.

    A known concept gets a shade of its conventional color, and any other word one of WORD_PALETTE. Each takes
    the unused color with the lowest conflict cost against the words that it co-occurs with.

    Args:
        word_counts: Photos per word, shape (word_count,).
        count_cooccurrences: Maps a word index to the photos shared with each word, shape (word_count,).
    """
    candidates, conflict_costs, is_duplicate = _build_candidate_colors()
    order = np.argsort(-np.asarray(word_counts, float), kind="stable").tolist()
    exclusive_indices, frequent_indices = set(order[:_EXCLUSIVE_COLOR_COUNT]), set(order[: len(WORD_PALETTE)])
    concept_indices = {word: _find_concept(vocabulary[word]) for word in order[:_OPTIMIZED_WORD_COUNT]}
    color_indices, use_counts = np.full(len(vocabulary), -1), np.zeros(len(candidates))
    for word in sorted(
        concept_indices, key=lambda word: (word not in exclusive_indices, concept_indices[word] is None)
    ):
        cooccurrence_weights = np.sqrt(count_cooccurrences(word) * (color_indices >= 0))
        neighbor_indices = np.flatnonzero(cooccurrence_weights)
        cost = conflict_costs[:, color_indices[neighbor_indices]] @ cooccurrence_weights[neighbor_indices]
        option_indices = np.arange(len(WORD_PALETTE))
        if (concept_index := concept_indices[word]) is not None:
            shade_indices = _get_shade_indices(concept_index)
            cost[shade_indices] += _SHADE_PENALTY * np.arange(len(_LIGHTNESS_OFFSETS))
            option_indices = shade_indices if np.isfinite(use_counts[shade_indices]).any() else option_indices
        reuse_ranks = np.where(np.isinf(use_counts), 2, (use_counts > 0) & (word in frequent_indices))
        color_indices[word] = option_indices[
            np.lexsort(
                (use_counts[option_indices], cost[option_indices].round(6), reuse_ranks[option_indices])
            )[0]
        ]
        use_counts[is_duplicate[color_indices[word]]] += np.inf if word in exclusive_indices else 1
    free_indices = np.flatnonzero(np.isfinite(use_counts[: len(WORD_PALETTE)]))
    rare_indices = order[_OPTIMIZED_WORD_COUNT:]
    color_indices[rare_indices] = free_indices[np.arange(len(rare_indices)) % len(free_indices)]
    return {
        word: candidates[color_index]
        for word, color_index in zip(vocabulary, color_indices.tolist(), strict=True)
    }


def parse_color(color: object) -> str:
    """Normalize "#rrggbb", "#rgb" or a CSS name such as "teal" to "#rrggbb"."""
    from PIL import ImageColor

    try:
        return "#{:02x}{:02x}{:02x}".format(*ImageColor.getrgb(str(color).strip())[:3])
    except ValueError:
        raise make_argument_error("colour", color, 'a colour such as "#56b4e9" or "teal"') from None


def load_user_colors() -> dict[str, str]:
    """Load the colors saved by `choose_colour`, keyed by normalized word."""
    try:
        user_colors = json.loads(_get_user_colors_path().read_bytes())
        return {word: color for word, color in user_colors.items() if re.fullmatch("#[0-9a-f]{6}", color)}
    except (OSError, ValueError, AttributeError, TypeError):
        return {}


def choose_colour(word: str, colour: str | None) -> None:
    """Give `word` this `colour`, such as "#56b4e9" or "teal", in all spaces. None restores its default."""
    user_colors = load_user_colors()
    user_colors.pop(normalize_word(word), None)
    if colour is not None:
        user_colors[normalize_word(word)] = parse_color(colour)
    with write_atomically(_get_user_colors_path()) as stream:
        stream.write(json.dumps(user_colors, indent=1).encode())


def _get_user_colors_path() -> Path:
    return platformdirs.user_data_path("regionlens") / "colours.json"


def _find_concept(word: str) -> int | None:
    """Find the concept index of a phrase's last word or its singular: `pine trees` matches `tree`."""
    last_word = (normalize_word(word).split() or [""])[-1]
    return _CONCEPT_INDICES.get(last_word, _CONCEPT_INDICES.get(last_word.removesuffix("s")))


def _get_shade_indices(concept_index: int | None) -> np.ndarray:
    """Return the candidate color indices of a concept's shades, base color first. Empty for None."""
    if concept_index is None:
        return np.arange(0)
    return len(WORD_PALETTE) + concept_index * len(_LIGHTNESS_OFFSETS) + np.arange(len(_LIGHTNESS_OFFSETS))


@cache
def _build_candidate_colors() -> tuple[list[str], np.ndarray, np.ndarray]:
    """Build the candidates (WORD_PALETTE, then each concept's shades) and two pairwise matrices.

    The matrices hold the conflict cost (float) and whether two candidates count as duplicates (bool).
    """
    candidates = [
        *WORD_PALETTE,
        *(_adjust_lightness(color, offset) for color in _CONCEPT_WORDS for offset in _LIGHTNESS_OFFSETS),
    ]
    rgb = np.array([list(bytes.fromhex(color[1:])) for color in candidates]) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    oklab = (
        np.cbrt((linear @ _COLOR_VISION_MATRICES.swapaxes(1, 2)).clip(0, 1) @ _RGB_TO_LMS.T) @ _LMS_TO_OKLAB.T
    )
    distances = np.linalg.norm(oklab[:, :, None] - oklab[:, None], axis=-1)
    conflict_costs = (
        4 * np.maximum(_MIN_WORST_CASE_DISTANCE - distances.min(axis=0), 0)
        + np.maximum(_MIN_NORMAL_DISTANCE - distances[0], 0) / 4
    )
    is_duplicate = distances[0] < _DUPLICATE_DISTANCE
    is_duplicate[: len(WORD_PALETTE), : len(WORD_PALETTE)] = np.eye(len(WORD_PALETTE))
    return candidates, conflict_costs, is_duplicate


def _adjust_lightness(color: str, lightness_offset: float) -> str:
    hue, lightness, saturation = colorsys.rgb_to_hls(*(byte / 255 for byte in bytes.fromhex(color[1:])))
    rgb = colorsys.hls_to_rgb(hue, min(max(lightness + lightness_offset, 0.12), 0.95), saturation)
    return "#" + bytes(round(255 * value) for value in rgb).hex()


UNLABELED_COLOR = "#808080"  # No word's default color is gray.
ERROR_COLOR = "#ff2a00"  # Of wrong pixels.
VOID_COLOR = "#000000"  # Of pixels that are not scored.

_DASHES = ((), (4.0, 2.0), (1.0, 1.5), (5.0, 1.5, 1.0, 1.5), (8.0, 2.5))
_CURVE_COLORS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "osdp"


class CurveStyle(NamedTuple):
    color: str
    dashes: tuple[float, ...]  # On and off lengths in line widths; empty for a solid line.
    marker: str  # As matplotlib names it.


def choose_text_color(background: str) -> str:
    """Choose black or white text for legibility on a "#rrggbb" background."""
    red, green, blue = (
        value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4
        for value in (byte / 255 for byte in bytes.fromhex(background[1:]))
    )
    # WCAG contrast ratios are equal at luminance 0.18, but small white text is more legible on mid-tones.
    return "#000000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.27 else "#ffffff"


def get_approach_style(index: int) -> CurveStyle:
    """Return the curve style of entry `index` of `Method.approaches`, for a light or dark background."""
    return CurveStyle(
        _CURVE_COLORS[index % len(_CURVE_COLORS)],
        _DASHES[index % len(_DASHES)],
        _MARKERS[index % len(_MARKERS)],
    )
