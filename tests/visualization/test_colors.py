from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from skimage.color import deltaE_ciede2000, rgb2lab

from engine import Method, RegionlensError, load_dataset, load_space, save_space, train
from engine.training.train import find_trained_space
from engine.visualization.colors import (
    UNLABELED_COLOR,
    assign_default_colors,
    choose_colour,
    choose_text_color,
    get_approach_style,
    get_word_colors,
)

# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
VISION = {
    "normal": np.eye(3),
    "protan": [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.0520]],
    "deutan": [[0.3673, 0.8606, -0.2280], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
    "tritan": [[1.2555, -0.0767, -0.1788], [-0.0784, 0.9308, 0.1476], [0.0047, 0.6914, 0.3039]],
}


def assign_colors_by_frequency(count):
    words = tuple(f"word{index:04}" for index in range(count))
    colors = assign_default_colors(words, np.arange(count, 0, -1), lambda word: np.zeros(count))
    return [colors[word] for word in words]


def compute_min_difference(colors, vision):
    rgb = np.array([list(bytes.fromhex(color[1:])) for color in colors]) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    simulated = (linear @ np.transpose(VISION[vision])).clip(0, 1)
    lab = rgb2lab(np.where(simulated <= 0.0031308, simulated * 12.92, 1.055 * simulated ** (1 / 2.4) - 0.055))
    first, second = np.transpose(list(combinations(range(len(lab)), 2)))
    return deltaE_ciede2000(lab[first], lab[second]).min()


@pytest.mark.parametrize("vision", VISION)
@pytest.mark.parametrize(("count", "difference"), [(20, 7.5), (60, 4)])
def test_colors_are_distinct_for_each_color_vision(vision, count, difference):
    assert compute_min_difference(assign_colors_by_frequency(count), vision) > difference


def test_word_colors_differ_from_unlabeled_color():
    assert all(
        compute_min_difference([color, UNLABELED_COLOR], "normal") > 15
        for color in assign_colors_by_frequency(60)
    )


def test_concepts_get_conventional_colors_and_other_words_palette_colors():
    colors = assign_default_colors(
        ("ant", "bee", "Blue Sky", "trees"), np.array([9, 8, 2, 1]), lambda _: np.zeros(4)
    )
    assert colors == {"Blue Sky": "#56b4e9", "trees": "#157040", "ant": "#e69f00", "bee": "#009e73"}


@pytest.mark.parametrize("vision", VISION)
def test_cooccurring_words_get_distinct_colors(vision):
    dataset = load_dataset("demo")
    colors = get_word_colors(find_trained_space(dataset, Method()).word_usage)
    pairs = Counter(pair for photo in dataset.training for pair in combinations(sorted(photo.keywords), 2))
    frequent_pairs = [pair for pair, photo_count in pairs.items() if photo_count > 2]
    assert len(frequent_pairs) > 20
    assert (
        min(compute_min_difference([colors[word] for word in pair], vision) for pair in frequent_pairs) > 7.5
    )


def test_custom_colors_persist_across_retraining_and_saving(tmp_path):
    method = Method("classic", "paper")
    default_colors = get_word_colors(train("demo", method).word_usage)
    choose_colour("Sky", "teal")
    space = train("demo", method)
    assert get_word_colors(space.word_usage) == default_colors | {"sky": "#008080"}
    save_space(space.with_colors({"grass": "#112233"}), tmp_path / "a.space")
    choose_colour("sky", None)
    assert get_word_colors(load_space(tmp_path / "a.space").word_usage) == default_colors | {
        "grass": "#112233"
    }
    with pytest.raises(RegionlensError, match="`colour` must be"):
        choose_colour("sky", "skyish")


def test_colors_of_frequent_words_are_not_reused():
    colors = assign_colors_by_frequency(5000)
    assert [colors.count(color) for color in colors[:20]] == [1] * 20


def test_text_color_contrasts_with_background():
    assert [choose_text_color(color) for color in ("#f0e442", "#0072b2", "#000000")] == [
        "#000000",
        "#ffffff",
        "#ffffff",
    ]


def test_approach_styles_differ_in_color_dashes_and_marker():
    assert [len(set(attribute)) for attribute in zip(*map(get_approach_style, range(4)), strict=True)] == [
        4,
        4,
        4,
    ]
