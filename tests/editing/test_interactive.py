"""Crops for a zoomed view, and prompts answered by segments."""

from unittest.mock import Mock

import numpy as np
import pytest

from engine.editing.interactive import Interaction, choose_view_crop, predict_with_sam, predict_with_segments
from engine.editing.mask_candidate import MaskCandidate
from engine.regions.regions import Regions

SIZE = 80, 40
COLUMNS = np.tile(np.arange(8, dtype=np.uint8), (4, 1))
REGIONS = Regions((2, 4), np.array([COLUMNS // 4, COLUMNS // 2]), np.eye(6), np.zeros(1))  # Vertical strips.


def make_click(x, is_positive=True):
    return Interaction((x, 5, x + 1, 6), is_positive=is_positive)


def get_boxes(candidates):
    return [candidate.to_mask().box for candidate in candidates]


@pytest.mark.parametrize(
    ("visible_area", "current", "expected"),
    [
        ((0, 0, 0.75, 0.75), (0, 0, 900, 900), (0, 0, 1280, 1280)),
        ((0.5, 0, 0.75, 0.25), None, (592, 0, 1008, 368)),
        ((0.5, 0, 0.75, 0.25), (600, 0, 1000, 400), (600, 0, 1000, 400)),
        ((0.5, 0, 0.75, 0.25), (700, 0, 1100, 400), (592, 0, 1008, 368)),
        ((0.5, 0, 0.75, 0.25), (0, 0, 1280, 1280), (592, 0, 1008, 368)),
    ],
)
def test_view_crop_is_reused_while_it_covers_the_view_in_detail(visible_area, current, expected):
    assert choose_view_crop((1280, 1280), visible_area, current) == pytest.approx(expected, abs=1)


def test_clicks_add_and_cut_segments_from_fine_to_coarse():
    candidates = predict_with_segments(REGIONS, SIZE, make_click(25), None)
    assert get_boxes(candidates) == [(20, 0, 40, 40), (0, 0, 40, 40)]
    added = predict_with_segments(REGIONS, SIZE, make_click(45), candidates[0])
    assert get_boxes(added) == [(20, 0, 60, 40), (20, 0, 80, 40)]
    assert get_boxes(predict_with_segments(REGIONS, SIZE, make_click(25, False), added[1]))[0] == (
        40,
        0,
        80,
        40,
    )


def test_box_takes_the_segments_mostly_inside_it():
    candidates = predict_with_segments(REGIONS, SIZE, Interaction((30, 0, 80, 30), is_box=True), None)
    assert get_boxes(candidates) == [(40, 0, 80, 40)] * 2


def test_second_box_restarts_the_prompt():
    predictor, embedding, previous = Mock(), Mock(crop=(0, 0, *SIZE)), Mock(crop=(0, 0, *SIZE))
    interactions = [make_click(1, False), Interaction((0, 0, 9, 9), True), Interaction((0, 0, 20, 20), True)]
    for count in (2, 3):
        predict_with_sam(predictor, embedding, interactions[:count], previous, None)
    first, second = predictor.predict_candidates.call_args_list
    assert (first.args[1:], first.kwargs["previous"]) == (([(1, 5)], [False], (0, 0, 9, 9)), previous)
    assert (second.args[1:], second.kwargs["previous"]) == (([], [], (0, 0, 20, 20)), None)


def test_scaled_mask_covers_the_same_area():
    candidate = MaskCandidate(np.float32([[1, -1], [-1, -1]]), 1, (2000, 1000, 4000, 3000), (6000, 4000))
    assert candidate.to_mask().box == (2000, 1000, 3000, 2000)
    scaled = candidate.to_mask(200)
    assert (scaled.canvas_size, scaled.box) == ((600, 400), (200, 100, 300, 200))
