"""Regression guards that train the default method instead of loading the bundled space."""

import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageDraw

from engine import Extractor, Method, Study, load_dataset, load_space, train
from engine.training.train import get_bundled_space_path
from engine.utils.errors import NetworkUnavailableError
from engine.utils.serialization import ARRAY_KEY, DOCUMENT_NAME, serialize_document
from tests.synthetic_data import write_manifest

# Relative Frobenius error. Other BLAS kernels give under a tenth of this.
MAX_RELATIVE_ERROR = 0.002
SHAPE_COLORS = {"ball": (220, 40, 40), "box": (240, 220, 60), "cone": (245, 245, 245)}
BACKGROUND_COLORS = [(60, 110, 70), (70, 90, 150), (110, 100, 90), (40, 40, 50)]


def flatten_record(record):
    """Map the path of each stored field to its array or JSON value."""
    archive = zipfile.ZipFile(io.BytesIO(serialize_document(record)))

    def iterate_fields(value, path):
        if not isinstance(value, dict):
            yield path, value
        elif ARRAY_KEY in value:
            yield path, np.load(io.BytesIO(archive.read(value[ARRAY_KEY])))
        else:
            for key, child in value.items():
                yield from iterate_fields(child, f"{path}/{key}")

    return dict(iterate_fields(json.loads(archive.read(DOCUMENT_NAME)), ""))


def compute_relative_error(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-12)


@pytest.mark.parametrize("method", [Method(), Method("classic", "paper")], ids=str)
def test_training_the_demo_reproduces_the_bundled_space(method):
    """After an intended change, run `python -m resources.build_demo spaces`."""
    demo = load_dataset("demo")
    actual, expected = train(demo, method), load_space(get_bundled_space_path(demo.root, method))
    assert (actual.training_key, actual.vocabulary) == (expected.training_key, expected.vocabulary)
    assert actual.threshold == pytest.approx(expected.threshold, abs=0.006)

    actual_fields, expected_fields = flatten_record(actual.rule), flatten_record(expected.rule)
    assert actual_fields.keys() == expected_fields.keys()
    for path, value in expected_fields.items():
        # Ridge offsets are float16 rounding residuals, and a near tie can add or drop an exemplar.
        # The scores below cover both.
        if path == "/words/vectors/offsets" or (isinstance(value, np.ndarray) and "/exemplars/" in path):
            continue
        if isinstance(value, np.ndarray | float):
            assert compute_relative_error(actual_fields[path], value) < MAX_RELATIVE_ERROR, path
        else:
            assert actual_fields[path] == value, path

    actual_annotations, expected_annotations = (
        Study(demo, space).annotations(demo.test[:12], expected.threshold) for space in (actual, expected)
    )
    pairs = list(zip(actual_annotations, expected_annotations, strict=True))
    scores = np.array([(first.scores, second.scores) for first, second in pairs])
    assert compute_relative_error(scores[:, 0], scores[:, 1]) < MAX_RELATIVE_ERROR
    assert np.mean([first.fused((90, 60)) == second.fused((90, 60)) for first, second in pairs]) > 0.995


def draw_shape_photo(seed, word, size=(192, 128)):
    """Return a noisy photo of one shape on a background without a keyword, and the shape's bool mask."""
    rng = np.random.default_rng(seed)
    radius = rng.uniform(28, 42)
    x, y = (rng.uniform(radius + 6, extent - radius - 6) for extent in size)
    left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
    stencil = Image.new("1", size)
    draw = ImageDraw.Draw(stencil)
    if word == "cone":
        draw.polygon([(left, bottom), (right, bottom), (x, top)], fill=1)
    else:
        (draw.ellipse if word == "ball" else draw.rectangle)((left, top, right, bottom), fill=1)
    mask = np.asarray(stencil)
    pixels = np.where(mask[..., None], SHAPE_COLORS[word], rng.choice(BACKGROUND_COLORS))
    return Image.fromarray((pixels + rng.normal(0, 6, pixels.shape)).clip(0, 255).astype(np.uint8)), mask


def test_default_method_reaches_minimum_mean_iou_on_generated_photos(tmp_path):
    try:
        Extractor().prepare_networks()
    except NetworkUnavailableError:
        pytest.skip("there is no network to download the DINOv2 weights")
    words, rows, label_maps = list(SHAPE_COLORS), [("image", "keywords", "split")], {}
    for seed in range(27):
        name, word_index = f"{seed:02}.png", seed % len(words)
        image, mask = draw_shape_photo(seed, words[word_index])
        image.save(tmp_path / name)
        label_maps[name] = np.where(mask, word_index, -1)
        rows.append((name, words[word_index], "test" if seed >= 18 else ""))
    write_manifest(tmp_path, rows)
    dataset = load_dataset(tmp_path, jobs=1)
    space = train(dataset, jobs=1)
    assert list(space.vocabulary) == words

    annotations = Study(dataset, space, jobs=1).annotations(dataset.test)
    expected = np.array([label_maps[photo.name] for photo in dataset.test])
    actual = np.array([annotation.fused((192, 128)) for annotation in annotations])
    ious = [
        ((actual == label) & (expected == label)).sum() / ((actual == label) | (expected == label)).sum()
        for label in range(-1, len(words))
    ]
    assert np.mean(ious) > 0.68, ious  # Measured: 0.74.
