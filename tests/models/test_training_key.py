from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest

from engine import Method, load_dataset
from engine.models.config import DEFAULT_CONFIG
from engine.training.inputs import TrainingInputs
from engine.training.reference_photos import load_reference_photos
from engine.training.training_key import compute_training_key
from engine.types.edits import MaskEdit, PhotoEdits
from engine.types.mask import Mask
from tests.synthetic_data import make_photo

PAINT = MaskEdit("paint", "sky", Mask.from_array(np.eye(4, dtype=bool)), "a")
PHOTO = make_photo(0, ["sky", "sea"], edits=PhotoEdits((PAINT,)))
INPUTS = TrainingInputs([PHOTO, make_photo(1, ["sea"])], [make_photo(2)], (), (make_photo(3),))


def compute_key(inputs=INPUTS, config=DEFAULT_CONFIG):
    return compute_training_key(inputs, Method(), config)


def iterate_variants(config):
    """Yield (field name, copy of `config` with that one field changed)."""
    for field in fields(config):
        value = getattr(config, field.name)
        variants = iterate_variants(value) if is_dataclass(value) else [(field.name, value * 2 or 1)]
        for name, variant in variants:
            yield name, replace(config, **{field.name: variant})


def test_key_depends_on_every_hyperparameter():
    key = compute_key()
    ignored = [name for name, config in iterate_variants(DEFAULT_CONFIG) if compute_key(config=config) == key]
    assert ignored == []


def test_key_depends_on_package_version(monkeypatch):
    key = compute_key()
    monkeypatch.setattr("engine.training.training_key.__version__", "99.0")
    assert compute_key() != key


@pytest.mark.parametrize(
    "change",
    [
        {"keywords": ("sky",)},
        {"accepted": ("sky",)},
        {"rejected": ("cow",)},
        {"is_fully_keyworded": True},
        {"split": "val"},
        {"edits": PhotoEdits((PAINT._replace(word="sea"),))},
    ],
    ids=str,
)
def test_key_depends_on_labels(change):
    changed = INPUTS._replace(labeled_photos=[replace(PHOTO, **change), INPUTS.labeled_photos[1]])
    assert compute_key(changed) != compute_key()


def test_key_depends_on_reference_and_unlabeled_photos_but_not_on_order():
    assert compute_key(INPUTS._replace(reference=(make_photo(4),))) != compute_key()
    assert compute_key(INPUTS._replace(unkeyworded=[make_photo(4)])) != compute_key()
    assert compute_key(INPUTS._replace(labeled_photos=INPUTS.labeled_photos[::-1])) == compute_key()


def test_reference_manifest_matches_the_bundled_files_and_excludes_a_datasets_own_photos():
    demo, reference = load_dataset("demo"), load_reference_photos(DEFAULT_CONFIG.sampling.reference_set)
    pinned, bundled = (
        {(entry.path.resolve(), entry.digest, entry.width, entry.height) for entry in photos}
        for photos in (reference, demo.training)
    )
    assert len(pinned) == 141
    assert pinned <= bundled
    as_test_photo = replace(reference[0], split="test")
    assert (
        TrainingInputs.from_dataset(replace(demo, photos=(as_test_photo,)), Method()).reference
        == reference[1:]
    )
