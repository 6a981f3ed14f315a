import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from engine.types.edits import NO_WORD, NOT_EDITED, MaskEdit, PhotoEdits
from engine.types.mask import Mask, SampleGrid

pixel_arrays = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=20))


def make_mask(text):
    return Mask.from_array(np.array([[character == "#" for character in text]]))


def paint_row(text, word, instance_id="", prompt_id=""):
    return MaskEdit("paint", word, make_mask(text), instance_id, prompt_id=prompt_id)


def render_row(*history):
    """Return the 6-pixel map as text: an instance's id, `-` for no word, or `.` for the draft."""
    edit_map = PhotoEdits.from_history(history).render_map(SampleGrid.from_size((6, 1)))
    symbols = {NO_WORD: "-", NOT_EDITED: ".", **dict(enumerate(edit_map.instance_ids))}
    return "".join(symbols[index] for index in edit_map.indices[0]), edit_map.words


@given(pixel_arrays)
def test_mask_round_trips_through_json(pixels):
    assert np.array_equal(Mask.from_json(Mask.from_array(pixels).to_json()).to_array(), pixels)


@given(pixel_arrays, st.booleans(), st.booleans(), st.booleans())
def test_mask_follows_rotation_and_mirroring(pixels, transposes, flips_x, flips_y):
    expected = (pixels.T if transposes else pixels)[:: -1 if flips_y else 1, :: -1 if flips_x else 1]
    mask = Mask.from_array(pixels).with_transform(transposes, flips_x, flips_y)
    assert np.array_equal(mask.to_array(), expected)


@given(pixel_arrays)
def test_mask_scales_with_the_photo(pixels):
    height, width = pixels.shape
    expected = pixels.repeat(3, axis=0).repeat(3, axis=1)
    assert np.array_equal(Mask.from_array(pixels).to_array((3 * width, 3 * height)), expected)


def test_mask_from_a_crop_is_sampled_on_a_crop():
    mask = Mask.from_array(np.array([[True, False, True]]), canvas_size=(6000, 4000), origin=(5000, 10))
    window, pixels = mask.sample_window(SampleGrid.from_size((6000, 4000), box=(4999, 9, 5002, 12)))
    assert (mask.box, window, pixels.tolist()) == (
        (5000, 10, 5003, 11),
        (slice(1, 2), slice(1, 3)),
        [[True, False]],
    )


@pytest.mark.parametrize("record", [[4, 4, 0, 0, 5, 1, ""], [4, 4, 0, 0, 1, ""], [4, 4, 0, 0, 1, 1.5, ""]])
def test_malformed_mask_is_rejected(record):
    with pytest.raises(ValueError, match="mask"):
        Mask.from_json(record)


def test_later_paint_takes_pixels_and_erasing_leaves_no_word():
    history = paint_row("####..", "cow", "a"), paint_row("..###.", "dog", "b"), paint_row("#.....", None)
    assert render_row(*history) == ("-abbb.", ("cow", "dog"))


def test_refined_prompt_returns_dropped_pixels_to_their_owner():
    first, second = paint_row(".####.", "dog", "b", "p"), paint_row("..##..", "dog", "b", "p")
    assert render_row(paint_row("##....", "cow", "a"), first, second)[0] == "aabb.."


def test_instances_are_relabeled_merged_and_deleted():
    paints = paint_row("##....", "cow", "a"), paint_row("..#...", "dog", "b"), paint_row("....##", "cat", "c")
    assert render_row(*paints, MaskEdit("assign", "hen", None, "b")) == ("aab.cc", ("cow", "hen", "cat"))
    assert render_row(*paints, MaskEdit("assign", "cat", None, "a", "c")) == ("ccb.cc", ("dog", "cat"))
    assert render_row(*paints, MaskEdit("assign", None, None, "a")) == ("--b.cc", ("dog", "cat"))


def test_exclusion_affects_only_its_word():
    paints = paint_row("##....", "cow", "a"), paint_row("..#...", "dog", "b")
    history = (*paints, MaskEdit("exclude", "cow", make_mask(".###..")))
    assert render_row(*history)[0] == "a-b..."
    exclusions = PhotoEdits.from_history(history).render_map(SampleGrid.from_size((6, 1))).exclusions
    assert exclusions["cow"].tolist() == [[False, True, True, True, False, False]]


def test_finish_stores_every_pixel_until_reset():
    history = paint_row("##....", "cow", "a"), MaskEdit("finish"), paint_row("...#..", "dog", "b")
    edits = PhotoEdits.from_history(history)
    assert (render_row(*history)[0], edits.is_finished, edits.words) == ("---b--", True, ("dog",))
    assert not PhotoEdits.from_history((*history, MaskEdit("reset")))
