"""Storing mask edits, and the keywords that follow from them."""

import json
import random

import numpy as np
import pytest
from PIL import Image

from engine import RegionlensError, Review, load_dataset
from engine.export.sidecars import write_decisions
from engine.review.log import REVIEW_FILE_NAME
from engine.types.edits import MaskEdit
from engine.types.mask import Mask, SampleGrid
from tests.factories import make_xmp

SIZE = 96, 64


def make_mask(left, top, right, bottom):
    return Mask.from_array(np.ones((bottom - top, right - left), bool), SIZE, (left, top))


def make_paint(word, box=(10, 10, 30, 20), instance_id="first"):
    return MaskEdit("paint", word, make_mask(*box), instance_id)


def render_word(photo, word):
    edit_map = photo.edits.render_map(SampleGrid.from_size((photo.width, photo.height)))
    return np.isin(edit_map.indices, [index for index, name in enumerate(edit_map.words) if name == word])


def open_review(directory, manifest=None):
    if manifest:
        (directory / "keywords.csv").write_text(f"image,keywords\n{manifest}")
    dataset = load_dataset(directory)
    return Review.open(dataset), *dataset.photos


def test_painted_word_is_keyword_while_it_has_a_mask(directory):
    review, a, *_ = open_review(directory, "a.png,Sky\n")
    review.record_edits(a, [make_paint("cow"), make_paint("sky", (0, 0, 96, 5), "second")])
    photo = load_dataset(directory).photos[0]
    assert (photo.keywords, photo.keywords_from_masks) == (("Sky", "cow"), ("cow",))
    assert photo.edits.words == ("cow", "Sky")
    assert np.array_equal(render_word(photo, "cow"), make_mask(10, 10, 30, 20).to_array())
    review.reset_edits(a)
    assert load_dataset(directory).photos[0] == a
    review.undo()
    assert load_dataset(directory).photos[0] == photo


def test_rename_merges_keywords_masks_and_decisions_in_one_step(directory):
    review, _, b, c = open_review(directory, "a.png,cow;sky\nb.png,cattle\n")
    review.record_edits(b, [make_paint("cow")])
    review.reject(c, "cow")
    review.set_countable("Cow", False)
    before = load_dataset(directory)
    review.rename_word("cow", "cattle")
    dataset = load_dataset(directory)
    assert [(set(photo.keywords), photo.accepted, photo.rejected) for photo in dataset.photos] == [
        ({"cattle", "sky"}, (), ()),
        ({"cattle"}, (), ()),
        (set(), (), ("cattle",)),
    ]
    assert dataset.photos[1].edits.words == ("cattle",)
    assert dataset.countable_words["cattle"] is False
    review.undo()
    assert load_dataset(directory) == before


def test_rename_keeps_original_and_painted_keywords_apart(directory):
    review, _, b, _ = open_review(directory, "a.png,cow\n")
    review.record_edits(b, [make_paint("cow")])
    review.rename_word("cow", "yak")
    review.rename_word("yak", "Ox")
    review.rename_word("ox", "OX")
    dataset = load_dataset(directory)
    assert [
        (photo.keywords, photo.keywords_from_masks, photo.is_partly_keyworded) for photo in dataset.photos
    ] == [
        (("OX",), (), False),
        (("OX",), ("OX",), True),
        ((), (), False),
    ]
    assert (dataset.photos[1].edits.words, dataset.renamed_words["cow"]) == (("OX",), "OX")
    with pytest.raises(RegionlensError, match="no photo has that word"):
        review.rename_word("cow", "yak")


def test_sidecars_follow_rename_and_its_undo(directory):
    sidecar = directory / "a.png.xmp"
    sidecar.write_bytes(make_xmp(["cow"], ["Animals|cow"]))
    review, *_ = open_review(directory)
    review.rename_word("cow", "yak")
    write_decisions(load_dataset(directory).photos)
    photo = load_dataset(directory).photos[0]
    assert (photo.source_keywords, photo.keywords, photo.accepted) == (("yak",), ("yak",), ())
    assert "Animals|yak" in sidecar.read_text()
    review.undo()
    write_decisions(load_dataset(directory).photos)
    assert load_dataset(directory).photos[0].source_keywords == ("cow",)


def test_painted_keyword_is_written_to_sidecar_and_removed_with_its_mask(directory):
    review, a, *_ = open_review(directory)
    review.record_edits(a, [make_paint("cow")])
    write_decisions(load_dataset(directory).photos)
    photo = load_dataset(directory).photos[0]
    assert (photo.source_keywords, photo.keywords_from_masks) == (("cow",), ("cow",))
    review.record_edits(photo, [MaskEdit("assign", "yak", instance_id="first")])
    write_decisions(load_dataset(directory).photos)
    assert load_dataset(directory).photos[0].source_keywords == ("yak",)


def test_covered_instance_loses_its_keyword_but_own_keywords_stay(directory):
    review, a, *_ = open_review(directory, "a.png,sky\n")

    def record_and_load(*edits):
        review.record_edits(load_dataset(directory).photos[0], edits)
        return set(load_dataset(directory).photos[0].keywords)

    assert record_and_load(make_paint("cow"), make_paint("sky", (0, 0, 96, 5), "top")) == {"sky", "cow"}
    assert record_and_load(make_paint(None, (0, 0, 29, 20), "")) == {"sky", "cow"}
    assert record_and_load(make_paint(None, (0, 0, 96, 19), "")) == {"sky", "cow"}  # One pixel is left.
    assert record_and_load(make_paint("yak", (25, 15, 40, 40), "new")._replace(prompt_id="p")) == {
        "sky",
        "yak",
    }
    refinement = make_paint("yak", (35, 15, 40, 40), "new")._replace(prompt_id="p")
    assert record_and_load(refinement) == {"sky", "cow", "yak"}
    assert record_and_load(MaskEdit("finish")) == {"sky"}
    assert load_dataset(directory).photos[0].is_fully_keyworded and not a.is_fully_keyworded


def test_painting_rejected_word_keeps_it_out_of_the_draft(directory):
    review, a, *_ = open_review(directory, "a.png,cow\n")
    review.reject(a, "cow")
    review.record_edits(a, [make_paint("cow")])
    photo = load_dataset(directory).photos[0]
    assert (photo.rejected, photo.keywords_from_masks, photo.rejected_before_masks) == (
        (),
        ("cow",),
        ("cow",),
    )
    review.accept(a, "cow")
    photo = load_dataset(directory).photos[0]
    assert (photo.keywords, photo.keywords_from_masks, photo.rejected_before_masks) == (("cow",), (), ())


def test_edits_before_and_after_a_rotation_both_apply(directory):
    review, a, *_ = open_review(directory)
    review.record_edits(a, [make_paint("cow")])
    with Image.open(a.path) as image:
        image.rotate(90, expand=True).save(a.path)
    review, rotated, *_ = open_review(directory)
    review.record_edits(rotated, [rotated.edits.edits[0]._replace(word="yak", instance_id="copy")])
    photo = load_dataset(directory).photos[0]
    assert np.array_equal(render_word(photo, "yak"), np.rot90(make_mask(10, 10, 30, 20).to_array()))
    assert photo.keywords == ("yak",)


@pytest.mark.parametrize(
    "damage",
    [
        lambda mask: [*mask[:6], mask[6][:-8]],
        lambda mask: [*mask[:6], mask[6][:6] + "AAAA" + mask[6][10:]],
        lambda mask: [*mask[:6], "é"],
        lambda mask: [*mask[:6], ""],
        lambda mask: [*mask[:5], mask[5] + 1, mask[6]],
        lambda mask: [*mask[:5], mask[5] - 1, mask[6]],
        lambda mask: [10**9, 10**9, 0, 0, 10**9, 10**9, mask[6]],
        lambda mask: [],
        lambda mask: None,
    ],
)
def test_damaged_mask_costs_only_its_edit(directory, damage):
    review, a, *_ = open_review(directory)
    review.record_edits(a, [MaskEdit("finish"), make_paint("cow"), make_paint("sky", (0, 0, 96, 5), "top")])
    *lines, edit_line = map(json.loads, review.file.read_text().splitlines())
    edit_line["edits"][1]["mask"] = damage(edit_line["edits"][1]["mask"])
    review.file.write_text("".join(json.dumps(line) + "\n" for line in (*lines, edit_line)))
    photo = load_dataset(directory).photos[0]
    assert (photo.edits.is_finished, render_word(photo, "cow").sum(), render_word(photo, "sky").sum()) == (
        True,
        0,
        480,
    )


def test_truncated_write_applies_all_of_a_step_or_none(directory):
    review, a, *_ = open_review(directory)
    review.record_edits(a, [MaskEdit("finish"), make_paint("cow"), make_paint("sky", (0, 0, 96, 5), "top")])
    content = review.file.read_bytes()
    for length in range(content.index(b'{"action"'), len(content) - 1, 23):
        review.file.write_bytes(content[:length])
        assert load_dataset(directory).photos[0] == a


@pytest.mark.parametrize(
    "edit",
    [
        MaskEdit("paint", "cow"),
        MaskEdit("blur"),
        make_paint(None)._replace(action="exclude"),
        make_paint(" "),
        "cow",
    ],
)
def test_invalid_edit_is_refused_and_nothing_is_stored(directory, edit):
    review, a, *_ = open_review(directory)
    with pytest.raises(RegionlensError):
        review.record_edits(a, [make_paint("cow"), edit])
    assert not review.file.exists()


def write_format_2_points(photo, points):
    lines = [
        {"action": action, "word": word, "at": [(x + 0.5) / photo.width, (y + 0.5) / photo.height]}
        | {"photos": [[photo.name, photo.digest, ""]], "time": index + 1, "step": str(index)}
        for index, (action, word, x, y) in enumerate(points)
    ]
    header = {"format": "regionlens-review", "version": 2}
    (photo.path.parent / REVIEW_FILE_NAME).write_text(
        "".join(json.dumps(line) + "\n" for line in (header, *lines))
    )


def test_format_2_point_fills_its_color_region(directory):
    image = Image.new("RGB", SIZE, "green")
    image.paste("white", (10, 10, 30, 20))
    image.save(directory / "a.png")
    write_format_2_points(load_dataset(directory).photos[0], [("accept", "cow", 12, 12)])
    pixels = render_word(load_dataset(directory).photos[0], "cow")
    # The median filter rounds 3 pixels off each corner.
    assert (pixels.sum(), pixels[10:20, 10:30].sum()) == (188, 188)
    Review.open(directory).rename_word("cow", "yak")
    assert np.array_equal(render_word(load_dataset(directory).photos[0], "yak"), pixels)


@pytest.mark.parametrize("seed", range(8))
def test_each_format_2_point_keeps_its_label(directory, seed):
    Image.new("RGB", SIZE, "green").save(directory / "a.png")
    generator = random.Random(seed)
    labels = [("accept", "cow"), ("accept", "yak"), ("reject", "cow"), ("no word", "")]
    pixels = generator.sample([(x, y) for x in range(40, 56) for y in range(24, 40)], 12)
    points = [(*generator.choice(labels), x, y) for x, y in pixels]
    write_format_2_points(load_dataset(directory).photos[0], points)
    photo = load_dataset(directory).photos[0]
    maps = {word: render_word(photo, word) for word in ("cow", "yak")}
    for action, word, x, y in points:
        shown_words = {name for name in maps if maps[name][y, x]}
        assert word not in shown_words if action == "reject" else shown_words == {word} - {""}
