import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from engine import Extractor, Method, Study, load_dataset, load_space, save_space, train
from engine.regions import extractor as extraction
from engine.regions.descriptor import Descriptor, Part
from engine.regions.descriptors import (
    CLASSIC,
    find_descriptor_by_recipe,
    get_descriptor,
    register,
    unregister,
)
from engine.regions.regions import Regions
from engine.utils.errors import RegionlensError
from tests.synthetic_data import write_dataset


class StripeDescriptor(Descriptor):
    """Segments a photo into vertical stripes, each described by its mean color."""

    name, recipe = "stripes", "stripes-1"

    def describe(self, image, levels, analysis):
        pixels = np.asarray(image) / 255
        maps = np.array(
            [np.tile(np.arange(image.width) * level // image.width, (image.height, 1)) for level in levels]
        )
        colors = [
            pixels[labels == label].mean(axis=0)
            for labels, level in zip(maps, levels, strict=True)
            for label in range(level)
        ]
        return Regions(levels, maps, np.array(colors), pixels.mean(axis=(0, 1)))


class CornerPixelPart(Part):
    recipe = "corner-1"
    has_features = False

    def compute_bytes(self, analysis):
        return bytes([*analysis.picture.getpixel((0, 0)), analysis.maps.max()])

    def decode_fields(self, data, levels):
        return {"meaning": np.frombuffer(data, np.uint8)}


class TwoPartDescriptor(StripeDescriptor):
    name, recipe = "detailed", "detailed-1"
    parts = (StripeDescriptor(), CornerPixelPart())


@pytest.fixture(name="registered_descriptor")
def register_descriptor():
    register(descriptor := StripeDescriptor())
    yield descriptor
    unregister(descriptor)


@pytest.fixture(name="dataset")
def create_dataset(tmp_path):
    return load_dataset(write_dataset(tmp_path / "photos", 24))


def run_python(script, **options):
    root = Path(__file__).parents[2]
    return subprocess.run(
        [sys.executable, "-c", script], cwd=root, check=True, capture_output=True, **options
    )


def test_registry_finds_descriptors_by_name_and_recipe():
    assert get_descriptor("classic") is find_descriptor_by_recipe("classic-2") is CLASSIC
    assert find_descriptor_by_recipe("dinov2-2-ae1e99fcefd5").name == "dinov2"
    assert find_descriptor_by_recipe("classic-1") is None
    with pytest.raises(RegionlensError, match=r"Unknown descriptor 'stripes': use dinov2.* or classic"):
        Method("stripes")


def test_custom_descriptor_trains_in_workers_and_round_trips(
    registered_descriptor, dataset, tmp_path, monkeypatch
):
    monkeypatch.setattr(extraction, "_MIN_PARALLEL_SECONDS", 0)
    save_space(train(dataset, Method("stripes"), jobs=2), tmp_path / "toy.space")
    space = load_space(tmp_path / "toy.space")
    annotation = Study(dataset, space).annotations(top=2)[0]
    assert space.recipe == annotation.regions.recipe == "stripes-1"
    assert {word.word for word in annotation.words} == set(annotation.photo.keywords)


def test_pickled_method_carries_its_custom_descriptor(registered_descriptor):
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    assert run_python(script, input=pickle.dumps(Method("stripes"))).stdout.strip() == b"stripes + learned"


def test_unimportable_descriptor_runs_in_calling_process(dataset, monkeypatch):
    class LocalDescriptor(StripeDescriptor):
        pass

    monkeypatch.setattr(extraction, "_MIN_PARALLEL_SECONDS", 0)
    assert len(dict(Extractor(LocalDescriptor(), jobs=2).iterate_regions(dataset.photos))) == 24


def test_cached_part_is_shared_between_descriptors(dataset, monkeypatch):
    photo = dataset.photos[0]
    Extractor(StripeDescriptor()).regions(photo)
    monkeypatch.setattr(
        StripeDescriptor, "describe", lambda *_: pytest.fail("The photo was segmented again.")
    )
    regions = Extractor(TwoPartDescriptor()).regions(photo)
    assert regions.meaning.tolist() == [*Image.open(photo.path).getpixel((0, 0)), 7]
    assert regions.recipe == "detailed-1"


def test_features_only_caches_but_does_not_read_other_parts(dataset, monkeypatch):
    photo, extractor = dataset.photos[0], Extractor(TwoPartDescriptor())
    for _ in range(2):
        ((_, packed),) = extractor.iterate_regions([photo], features_only=True)
        assert len(packed.data) == 1
    monkeypatch.setattr(
        CornerPixelPart, "compute_bytes", lambda *_: pytest.fail("The photo was analyzed again.")
    )
    assert extractor.regions(photo).meaning is not None


def test_help_imports_no_heavy_modules():
    script = "import sys, app, engine.cli.parser as p; p.parse_arguments(['cache']); print(*sys.modules)"
    assert not {b"numpy", b"PIL", b"onnx", b"huggingface_hub"} & set(run_python(script).stdout.split())
