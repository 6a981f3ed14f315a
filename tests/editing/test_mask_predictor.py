import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage

from engine import Cache, MaskPredictor, RegionlensError
from engine.editing import mask_predictor
from engine.editing.mask_candidate import MaskCandidate
from engine.networks.published import INPUT_SIZE, LOGITS_SIZE
from engine.types.mask import find_box
from engine.utils.errors import NetworkUnavailableError, WeightsError

IMAGE = np.zeros((400, 800, 3), np.uint8)


@pytest.fixture(name="network")
def install_fake_network(monkeypatch):
    """A fake network whose four masks are the left 1/4, 2/4, 3/4 and 1/8 of the encoded area."""
    fake = SimpleNamespace(images=[], calls=[], predicted_ious=[0.5, 0.9, 0.6, 0.95])

    def encode_image(image):
        fake.images.append(image)
        return (np.zeros(1),)

    def decode_masks(features, points, labels, previous_logits):
        fake.calls.append(SimpleNamespace(points=points, labels=labels, previous_logits=previous_logits))
        x = np.tile(np.arange(LOGITS_SIZE) / LOGITS_SIZE, (LOGITS_SIZE, 1))
        logits = [np.where(x < fraction, 100, -100) for fraction in (1 / 4, 2 / 4, 3 / 4, 1 / 8)]
        return np.float32(logits), np.float32(fake.predicted_ious)

    monkeypatch.setattr(mask_predictor._ENCODER, "load_runner", lambda *_: encode_image)
    monkeypatch.setattr(mask_predictor._DECODER, "load_runner", lambda *_: decode_masks)
    return fake


@pytest.fixture(name="predictor")
def create_predictor(network):
    predictor = MaskPredictor()
    predictor.set_image(IMAGE)
    return predictor


def test_one_click_prefers_a_larger_mask_of_similar_score(predictor):
    mask = predictor.predict_mask(points=[(10, 10)], point_labels=[1])
    assert (mask.dtype, mask.shape) == (bool, (400, 800))
    assert find_box(mask) == (0, 0, 400, 400)


def test_mask_that_satisfies_all_points_outranks_higher_scores(predictor):
    assert find_box(predictor.predict_mask([(150, 10), (300, 10)], [1, 0]))[2] == 200
    assert find_box(predictor.predict_mask([(500, 10)]))[2] == 600


def test_box_is_clipped_and_selects_the_single_mask_output(predictor, network):
    assert find_box(predictor.predict_mask(box=(-50, 100, 400, 900)))[2] == 200
    assert network.calls[0].points.tolist() == [[0, 0.25], [0.5, 1]]
    assert network.calls[0].labels.tolist() == [2, 3]


def test_probability_map_selects_the_agreeing_candidate(predictor):
    assert find_box(predictor.predict_mask([(10, 10)]))[2] == 400
    mask = predictor.predict_mask([(10, 10)], probability_map=[[1, 0, 0, 0, 0, 0, 0, 0]])
    assert find_box(mask)[2] == 100


def test_probability_map_does_not_merge_instances(predictor, network):
    network.predicted_ious = [0.9, 0.5, 0.6, 0.5]
    mask = predictor.predict_mask([(10, 10)], probability_map=[[1, 1, 1, 1, 1, 1, 0, 0]])
    assert find_box(mask)[2] == 200


def test_probability_map_is_ignored_after_the_first_click(predictor):
    mask = predictor.predict_mask([(10, 10), (20, 20)], probability_map=[[0, 0, 0, 0, 1, 1, 0, 0]])
    assert find_box(mask)[2] == 100


def test_only_an_extended_prompt_refines_the_previous_mask(predictor, network):
    predictor.predict_mask([(10, 10)])
    predictor.predict_mask([(10, 10), (700, 10)], [1, 0])
    predictor.predict_mask([(10, 10), (700, 10)], [1, 0], (0, 0, 99, 99))
    predictor.predict_mask([(10, 10), (700, 10)], [1, 0], (0, 0, 50, 50))
    predictor.predict_mask([(20, 20)])
    predictor.set_image(IMAGE)
    predictor.predict_mask([(20, 20), (30, 30)])
    has_feedback = [call.previous_logits is not None for call in network.calls]
    assert has_feedback == [False, True, True, False, False, False]
    assert (network.calls[1].previous_logits > 0).mean() == 0.5


def test_repeated_prompt_returns_the_same_mask(predictor, network):
    expected = predictor.predict_mask([(10, 10)])
    network.predicted_ious = [1, 0, 0, 0]
    assert np.array_equal(predictor.predict_mask([(10, 10)]), expected)


def test_crop_keeps_photo_coordinates_after_pickling(network):
    predictor = pickle.loads(pickle.dumps(MaskPredictor()))
    embedding = pickle.loads(pickle.dumps(predictor.encode_image(IMAGE, crop=(400, 100, 900, 300))))
    candidates = predictor.predict_candidates(embedding, [(409.5, 199.5)])
    assert network.images[0].size == (400, 200)
    assert network.calls[0].points.tolist() == [[0.025, 0.5]]
    assert [candidate.score for candidate in candidates] == pytest.approx([0.9, 0.6, 0.95, 0.5])
    assert find_box(candidates[0].upsample_mask()) == (400, 100, 600, 300)
    with pytest.raises(ValueError, match="`previous` has crop"):
        predictor.predict_candidates(predictor.encode_image(IMAGE), [(1, 1)], previous=candidates[0])


def test_path_pillow_image_and_array_give_the_same_upright_pixels(network, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "photo.png", exif=exif)
    with Image.open(tmp_path / "photo.png") as image:
        for source in (tmp_path / "photo.png", image, pixels, pixels / 255):
            MaskPredictor().set_image(source)
            assert np.array_equal(network.images[-1], pixels)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a `box`"),
        ({"points": [(1, 1)], "point_labels": [0]}, "needs a `box`"),
        ({"points": (1, 1)}, "list of \\(x, y\\) pairs"),
        ({"points": [(1, 1), (2,)]}, "`points` must contain finite numbers"),
        ({"points": [(np.nan, 1)]}, "`points` must contain finite numbers"),
        ({"points": [(1, 1), (800, 1)]}, "`points\\[1\\]` is \\(800, 1\\), outside"),
        ({"points": [(1, 1)], "point_labels": [1, 0]}, "`point_labels` must contain one label"),
        ({"points": [(1, 1)], "point_labels": [2]}, "`point_labels` must contain one label"),
        ({"box": (5, 5, 1, 9)}, "left < right"),
        ({"box": "all"}, "`box` must contain finite numbers"),
        ({"box": (900, 0, 950, 10)}, "`box` is .* outside"),
        ({"points": [(1, 1)], "probability_map": [[2.0]]}, "`probability_map` must be"),
    ],
)
def test_invalid_prompt_names_the_argument(predictor, arguments, message):
    with pytest.raises(ValueError, match=message):
        predictor.predict_mask(**arguments)


def test_predict_mask_requires_an_image():
    with pytest.raises(RegionlensError, match="set_image"):
        MaskPredictor().predict_mask([(1, 1)])


def test_missing_weights_report_their_size_and_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert MaskPredictor().count_download_megabytes() == 156
    with pytest.raises(WeightsError, match=r"SAM 2\.1"):
        MaskPredictor(weights=tmp_path).prepare_networks()


@given(st.integers(0, 999), st.integers(1, 90), st.integers(1, 90), st.floats(0, 3))
def test_windowed_upsampling_equals_bilinear_interpolation(seed, width, height, offset):
    logits = np.random.default_rng(seed).normal(-offset, 1, (8, 8)).astype(np.float32)
    expected = ndimage.zoom(logits, (height / 8, width / 8), order=1, mode="nearest", grid_mode=True)
    mask = MaskCandidate(logits, 1, (0, 0, width, height), (width, height)).upsample_mask()
    assert ((mask == (expected > 0)) | (np.abs(expected) < 1e-5)).all()


def test_upsampling_window_follows_the_bounding_box():
    logits = np.full((100, 100), -1, np.float32)
    logits[50, 10] = 1
    mask, window = MaskCandidate(logits, 1, (0, 0, 6000, 4000), (6000, 4000)).upsample_window()
    assert window == (570, 1980, 690, 2060)
    assert find_box(mask) == (30, 20, 90, 60)


@pytest.mark.sam_weights
def test_real_network_agrees_with_transformers():
    """The expected values are from `transformers.Sam2Model` in float32, for its three multimask outputs."""
    predictor = MaskPredictor()
    try:
        predictor.prepare_networks()
    except NetworkUnavailableError:
        pytest.skip("the SAM 2.1 weights cannot be downloaded without a network")
    assert predictor.count_download_megabytes() == 0
    image = Image.linear_gradient("L").resize((INPUT_SIZE, INPUT_SIZE)).convert("RGB")
    ImageDraw.Draw(image).rectangle((100, 200, 500, 600), "navy")
    ImageDraw.Draw(image).ellipse((200, 300, 400, 500), "orange")
    embedding = predictor.encode_image(image)
    decode = mask_predictor._DECODER.load_runner(Cache.open())
    points, labels = np.array([(300, 400), (100, 200), (500, 600)]) / INPUT_SIZE, np.array([1, 2, 3])

    logits, predicted_ious = decode(embedding.features, points[:1], labels[:1])
    # The last output is undecided between the disc and the square, so quantization noise moves it.
    assert predicted_ious[1:3] == pytest.approx([0.165, 0.984], abs=0.05)
    assert (logits[1:3] > 0).sum(axis=(1, 2)) == pytest.approx([9948, 1974], rel=0.03)

    previous_logits = np.full((LOGITS_SIZE, LOGITS_SIZE), -8.0)
    previous_logits[50:150, 25:125] = 8
    logits, predicted_ious = decode(embedding.features, points, labels, previous_logits)
    assert predicted_ious[1:] == pytest.approx([0.996, 0.987, 0.997], abs=0.01)
    assert (logits[1:] > 0).sum(axis=(1, 2)) == pytest.approx([9998, 9889, 10000], rel=0.02)

    mask = predictor.predict_candidates(embedding, [(300, 400)])[0].upsample_mask()
    assert find_box(mask) == pytest.approx((200, 300, 401, 501), abs=4)

    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
    namespace = {"image": image}
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], namespace)  # The example that needs the weights.
    assert namespace["mask"][400, 300] and not namespace["mask"][250, 150]
    assert find_box(namespace["boxed"]) == pytest.approx((100, 200, 501, 601), abs=4)
