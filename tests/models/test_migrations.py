"""The first release wrote format_1/: spaces of demo photos and their outputs. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pytest

from engine import load_space, save_space
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.utils.resource_paths import DEMO_DIRECTORY

FIXTURE_DIRECTORY = Path(__file__).with_name("format_1")
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text("utf-8"))


def make_approx_rows(rows):
    return [pytest.approx(row, abs=1e-4) for row in rows]


@pytest.mark.parametrize("is_resaved", [False, True])
@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_space_preserves_words_scores_maps_and_evidence(name, is_resaved, tmp_path):
    space, expected = load_space(FIXTURE_DIRECTORY / f"{name}.space"), EXPECTED[name]
    if is_resaved:
        save_space(space, tmp_path / "again.space")
        space = load_space(tmp_path / "again.space")
    with np.load(FIXTURE_DIRECTORY / "arrays.npz") as stored:
        arrays = dict(stored)
    assert space.outdated
    assert (space.threshold, space.recipe) == (expected["threshold"], expected["recipe"])
    assert len(space.thresholds) == expected["steps"]
    assert space.validation["Multi-Seg"].get_metrics_at(space.threshold) == pytest.approx(
        expected["validation"]
    )
    for photo_index, expected_photo in enumerate(expected["photos"]):
        region_arrays = (
            arrays[f"{space.method.descriptor}/{photo_index}/{part}"]
            for part in ("maps", "descriptors", "scene")
        )
        photo = Photo(Path("absent.jpg"), "absent.jpg", expected_photo["digest"], 120, 80)
        prediction = space.predict_photo(photo, Regions((4, 6, 8), *region_arrays))
        assert prediction.is_held_out == expected_photo["held_out"]
        for key, top in (("words", None), ("top_5", 5), ("top_20", 20)):
            words = prediction.annotate(space.threshold, top).words
            assert [[word.word, word.score, word.level, word.segment] for word in words] == make_approx_rows(
                expected_photo[key]
            )
        annotation = prediction.annotate(space.threshold)
        assert [label.word for label in annotation.labels] == expected_photo["labels"]
        np.testing.assert_allclose(annotation.scores, arrays[f"{name}/{photo_index}/scores"], atol=1e-4)
        np.testing.assert_array_equal(annotation.fused((120, 80)), arrays[f"{name}/{photo_index}/fused"])
        word, _, level, segment = expected_photo["top_20"][0]
        evidence = prediction.evidence(level, segment, word, space.threshold)
        assert [
            [entry.name, entry.level, entry.segment, entry.similarity, entry.share] for entry in evidence
        ] == make_approx_rows(expected_photo["evidence"])


@pytest.mark.parametrize("is_resaved", [False, True])
def test_point_prompts_in_a_format_2_space_still_apply(is_resaved, tmp_path):
    """Version 0.2.0 wrote format_2/. The prompts change over a tenth of each of these maps."""
    directory = FIXTURE_DIRECTORY.with_name("format_2")
    space, expected = load_space(directory / "point-prompts.space"), np.load(directory / "expected.npz")
    if is_resaved:
        save_space(space, tmp_path / "resaved.space")
        space = load_space(tmp_path / "resaved.space")
    for name in ("windmill-01", "windmill-06", "windmill-09", "windmill-10"):
        annotation = space.annotate(DEMO_DIRECTORY / "photos" / f"{name}.jpg")
        assert (annotation.fused((120, 80)) == expected[f"{name}.map"]).mean() > 0.999
        assert annotation.scores == pytest.approx(expected[f"{name}.scores"], abs=1e-4)
