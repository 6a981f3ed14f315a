"""Instances, and the operations on them, on drafts that are worked out by hand."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.editing.operations import (
    delete_instance,
    extend_instance,
    finish_photo,
    get_instance_mask,
    merge_instances,
    paint_mask,
    relabel_instance,
)
from engine.editing.selection import select_segment
from engine.inference.annotation import Annotation
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.types.edits import MaskEdit, PhotoEdits
from engine.types.mask import Mask, SampleGrid
from engine.utils.errors import RegionlensError

SIZE = 100, 80


def make_annotation(size=SIZE):
    """Return two strips of sky, two cows of 400 and 200 pixels, and a one-pixel speck near the second."""
    segment_map = np.zeros((80, 100), np.uint8)
    segment_map[:10] = segment_map[75:] = 1
    segment_map[20:40, 10:30] = segment_map[30:40, 60:80] = segment_map[45, 70] = 2
    regions = Regions((3,), segment_map[None], np.eye(3, dtype=np.float32), np.zeros(1))
    photo = Photo(Path("cows.jpg"), "cows.jpg", "digest", *size)
    scores = np.array([[0, 0], [0, 0.9], [0.8, 0]], np.float32)
    return Annotation(photo, regions, ("cow", "sky"), 0.5, (), scores, 0.5)


def make_box(left, top, right, bottom, size=SIZE):
    return Mask.from_array(np.ones((bottom - top, right - left), bool), size, (left, top))


def get_size(annotation):
    return annotation.photo.width, annotation.photo.height


def get_words(annotation):
    return np.array([*annotation.vocabulary, ""])[annotation.fused(get_size(annotation))]


def list_instances(annotation):
    instances = annotation.get_instances(get_size(annotation))
    return list(zip(instances.words, instances.areas.tolist(), instances.is_edited.tolist(), strict=True))


def test_draft_instances_are_components_and_stuff_is_one():
    annotation = make_annotation()
    assert list_instances(annotation) == [("cow", 400, False), ("cow", 201, False), ("sky", 1500, False)]
    assert annotation.get_instances().boxes.tolist() == [[10, 20, 30, 40], [60, 30, 80, 46], [0, 0, 100, 80]]
    assert annotation.get_instances((250, 200)).ids == annotation.get_instances().ids
    overridden = replace(annotation, countable_words={"sky": True, "cow": False})
    assert list_instances(overridden) == [("cow", 601, False), ("sky", 1000, False), ("sky", 500, False)]


def test_paint_starts_an_instance_or_extends_one():
    annotation = make_annotation()
    first_id, _, sky_id = annotation.get_instances().ids
    annotation = annotation.with_edits(paint_mask(annotation, make_box(20, 20, 40, 30), "Dog"))
    annotation = annotation.with_edits(paint_mask(annotation, make_box(0, 50, 5, 52), "COW", first_id))
    annotation = annotation.with_edits(paint_mask(annotation, make_box(0, 10, 100, 11), "sky", sky_id))
    assert annotation.vocabulary == ("cow", "sky", "Dog")
    assert list_instances(annotation) == [
        ("Dog", 200, True),
        ("cow", 310, True),
        ("sky", 1600, True),
        ("cow", 201, False),
    ]
    assert annotation.get_instances().ids[1:3] == (first_id, sky_id)
    assert np.array_equal(annotation.get_draft(), make_annotation().fused())


def test_paint_with_another_word_does_not_relabel_the_instance():
    annotation = make_annotation()
    annotation = annotation.with_edits(paint_mask(annotation, make_box(0, 50, 5, 52), "dog", "a"))
    annotation = annotation.with_edits(paint_mask(annotation, make_box(0, 60, 5, 61), "cat", "a"))
    assert list_instances(annotation)[:2] == [("dog", 10, True), ("cat", 5, True)]


def test_refined_prompt_replaces_its_mask():
    annotation = make_annotation()
    for box in ((0, 15, 50, 50), (0, 50, 5, 52)):
        annotation = annotation.with_edits(paint_mask(annotation, make_box(*box), "dog", prompt_id="p"))
    assert list_instances(annotation)[:2] == [("dog", 10, True), ("cow", 400, False)]


def test_erase_clears_every_instance_or_only_one():
    annotation, mask = make_annotation(), make_box(0, 0, 20, 80)
    everything = annotation.with_edits(paint_mask(annotation, mask, None))
    one = annotation.with_edits(paint_mask(annotation, mask, None, annotation.get_instances().ids[0]))
    assert everything.get_instances().areas.tolist() == [200, 201, 1200]
    assert one.get_instances().areas.tolist() == [200, 201, 1500]


def test_relabel_merge_and_delete():
    annotation = make_annotation()
    first_id, second_id, sky_id = annotation.get_instances().ids
    annotation = annotation.with_edits(relabel_instance(annotation, second_id, "horse"))
    assert list_instances(annotation) == [("horse", 201, True), ("cow", 400, False), ("sky", 1500, False)]
    annotation = annotation.with_edits(merge_instances(annotation, [second_id, first_id]))
    annotation = annotation.with_edits(delete_instance(annotation, sky_id))
    assert list_instances(annotation) == [("horse", 601, True)]
    assert annotation.get_instances().ids == (second_id,)
    assert [(label.word, label.is_edited) for label in annotation.labels] == [
        (None, False),
        (None, True),
        ("horse", True),
    ]
    assert annotation.rank_words_at(0.2, 0.4) == [("horse", 1)]


def test_exclusion_hides_only_its_word():
    annotation = make_annotation().with_edits([MaskEdit("exclude", "cow", make_box(0, 0, 100, 35))])
    assert list_instances(annotation) == [("cow", 100, False), ("cow", 101, False), ("sky", 1500, False)]
    assert [label.word for label in annotation.labels] == [None, "sky", None]


def test_photo_without_a_space_can_be_painted_and_finished():
    annotation = Annotation.from_photo(make_annotation().photo)
    assert not annotation.get_instances() and not annotation.labels
    annotation = annotation.with_edits(paint_mask(annotation, make_box(0, 0, 5, 2), "dog"))
    assert list_instances(annotation.with_edits(finish_photo(annotation))) == [("dog", 10, True)]


def test_finish_forgets_an_erased_instance():
    annotation = make_annotation()
    for word in ("dog", None):
        annotation = annotation.with_edits(paint_mask(annotation, make_box(0, 50, 5, 52), word))
    assert PhotoEdits.from_history(finish_photo(annotation)).words == ("cow", "sky")


def test_large_photo_keeps_one_pixel_and_leaves_no_rim():
    size = 2003, 1601
    annotation = make_annotation(size)
    annotation = annotation.with_edits(paint_mask(annotation, make_box(1001, 3, 1002, 4, size), "bird"))
    annotation = annotation.with_edits(delete_instance(annotation, annotation.get_instances(size).ids[1]))
    finished = annotation.with_edits(finish_photo(annotation))
    assert np.array_equal(finished.fused(size), annotation.fused(size))
    assert np.argwhere(finished.fused(size) == 2).tolist() == [[3, 1001]]
    assert (annotation.render_preview((333, 266))[50:150, :150] == -1).all()


def test_select_segment():
    annotation = make_annotation((200, 160))
    mask = select_segment(annotation.regions, 3, 30, 50, (200, 160))
    assert np.array_equal(mask.to_array((200, 160)), get_words(annotation) == "cow")


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda annotation: delete_instance(annotation, "x"), "no instance with the id 'x'"),
        (lambda annotation: merge_instances(annotation, ["x", "x"]), "two or more"),
        (lambda annotation: paint_mask(annotation, make_box(0, 0, 1, 1), " "), "word"),
        (lambda annotation: paint_mask(annotation, np.ones((3, 3), bool), "cow"), r"\(80, 100\)"),
    ],
)
def test_bad_arguments_are_rejected(operation, message):
    with pytest.raises(RegionlensError, match=message):
        operation(make_annotation())


STEPS = st.tuples(
    st.sampled_from(["paint", "extend", "exclude", "relabel", "merge", "delete", "finish"]),
    st.sampled_from(["cow", "sky", "dog"]),
    st.tuples(st.integers(0, 100), st.integers(0, 70), st.integers(1, 50), st.integers(1, 50)),
    st.integers(0, 20),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(STEPS, max_size=7))
def test_each_operation_changes_exactly_its_pixels(steps):
    size = 150, 120
    annotation = make_annotation(size)
    for action, word, (left, top, width, height), index in steps:
        expected, instances = get_words(annotation), annotation.get_instances(size)
        if len(instances) < 2:
            break
        index %= len(instances)
        instance_id, is_member = instances.ids[index], instances.index_map == index
        assert np.array_equal(get_instance_mask(annotation, instance_id).to_array(size), is_member)
        mask = make_box(left, top, left + width, top + height, size)
        if action in ("paint", "extend"):
            edits = paint_mask(annotation, mask, word, instance_id if action == "extend" else None)
            expected[mask.to_array()] = word
        elif action == "exclude":
            edits = [MaskEdit("exclude", word, mask)]
            expected[mask.to_array() & (expected == word)] = ""
        elif action == "relabel":
            edits, expected[is_member] = relabel_instance(annotation, instance_id, word), word
        elif action == "merge":
            edits = merge_instances(annotation, [instances.ids[index - 1], instance_id])
            expected[is_member] = instances.words[index - 1]
        elif action == "delete":
            edits, expected[is_member] = delete_instance(annotation, instance_id), ""
        else:
            edits = finish_photo(annotation)
        annotation = annotation.with_edits(edits)
        after = annotation.sample_instances(SampleGrid.from_size(size))
        assert np.array_equal(get_words(annotation), expected)
        assert np.array_equal(np.array([*after.words, ""])[after.index_map], expected)
        if action == "finish":
            before_ids = np.array([*instances.ids, ""])[instances.index_map]
            assert np.array_equal(np.array([*after.ids, ""])[after.index_map], before_ids)


def test_refined_erasure_replaces_the_earlier_one_within_its_instance():
    annotation = make_annotation()
    cow_id = annotation.get_instances().ids[0]
    for right, expected_area in ((20, 200), (15, 300), (100, 0), (12, 360)):
        annotation = annotation.with_edits(
            paint_mask(annotation, make_box(0, 0, right, 80), None, cow_id, "p")
        )
        assert (get_words(annotation) == "cow").sum() == expected_area + 201
        assert (get_words(annotation) == "sky").sum() == 1500


def test_extension_makes_a_new_instance_of_each_separate_object():
    annotation = make_annotation()
    cow_id, _, sky_id = annotation.get_instances().ids
    pixels = np.zeros((80, 100), bool)
    pixels[40:42, 10:30] = pixels[60:65, 40:50] = pixels[70, 90] = True  # Adjacent, separate, and a fragment.
    cows = annotation.with_edits(extend_instance(annotation, cow_id, Mask.from_array(pixels)))
    assert list_instances(cows)[:2] == [("cow", 441, True), ("cow", 50, True)]
    sky = annotation.with_edits(extend_instance(annotation, sky_id, Mask.from_array(pixels)))
    assert list_instances(sky)[0] == ("sky", 1591, True)
