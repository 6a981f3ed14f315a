"""`--refine`, with a fake SAM."""

import numpy as np
import pytest
from PIL import Image

from engine import Study, load_dataset
from tests.fake_refinement import FakeSam


@pytest.fixture(name="network")
def install_fake_network(monkeypatch):
    return FakeSam(monkeypatch)


def test_annotate_refines_label_maps_and_needs_no_sam_for_words(regionlens, network, photos, space, tmp_path):
    path = photos / "029.png"
    words = regionlens("annotate", space, path, "--json", "-", "--refine").json
    assert (words, network.encoded_count) == (regionlens("annotate", space, path, "--json", "-").json, 0)
    network.objects = [(0.1, 0.1, 0.9, 0.9)]
    maps = []
    for name, options in (("plain", ()), ("refined", ("--refine",))):
        assert regionlens("annotate", space, path, "--masks", name, *options).status == 0
        with Image.open(tmp_path / name / "029.png") as image:
            maps.append(np.asarray(image))
    assert not np.array_equal(*maps)


def test_finish_stores_the_refined_map(regionlens, network, photos, space):
    network.objects = [(0.1, 0.1, 0.9, 0.9)]

    def get_words(refine):
        study = Study(load_dataset(photos), space, refine=refine)
        annotation = study.annotations(study.dataset.photos[:1], known_words=True)[0]
        return np.array([*annotation.vocabulary, ""])[annotation.fused((72, 48))]

    expected = get_words(refine=True)
    assert not np.array_equal(expected, get_words(refine=False))
    assert (
        regionlens("review", photos, "--finish", "--refine", "--space", space, "--photos", "000.png").status
        == 0
    )
    assert np.array_equal(get_words(refine=False), expected)


@pytest.mark.parametrize("command", ["evaluate", "figure"])
def test_other_commands_refine(regionlens, network, photos, space, command):
    arguments = {
        "evaluate": (photos, "--descriptor", "classic"),
        "figure": ("regions", photos, "--space", space, "--photos", "029.png", "--out", "a.png"),
    }[command]
    assert regionlens(command, *arguments, "--refine").status == 0
    assert network.encoded_count


def test_missing_weights_are_an_error_and_nothing_is_written(regionlens, photos, space, tmp_path):
    result = regionlens("annotate", space, photos, "--masks", "maps", "--refine")
    assert result.status == 1
    assert "SAM 2.1" in result.err
    assert not (tmp_path / "maps").exists()


def test_review_takes_refine_only_with_finish(regionlens, photos):
    assert regionlens("review", photos, "--undo", "--refine").status == 2
