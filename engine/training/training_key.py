"""The training key: a hash of everything that a trained space depends on."""

import hashlib
import json
from dataclasses import astuple
from typing import Any

from engine import __version__
from engine.models.config import TrainingConfig
from engine.models.method import Method
from engine.regions.descriptors import get_descriptor
from engine.training.inputs import TrainingInputs
from engine.types.dataset import Photo


def compute_training_key(inputs: TrainingInputs, method: Method, config: TrainingConfig) -> str:
    """Hash the package version, the method, the hyperparameters and the training inputs.

    Only values are hashed, so renaming a class or a field leaves the key unchanged.
    """
    photos = [[photo.name, photo.split == "val", *serialize_labels(photo)] for photo in inputs.labeled_photos]
    return compute_digest(
        [
            __version__,
            [get_descriptor(method.descriptor).recipe, method.rule, method.levels],
            astuple(config),
            sorted(photos, key=lambda record: record[0]),
            [photo.digest for photo in inputs.unkeyworded],
            [photo.digest for photo in inputs.reference],
            sorted(inputs.words),
        ]
    )


def serialize_labels(photo: Photo) -> list[Any]:
    """Serialize the digest and all supervision of `photo` as JSON values."""
    return [
        photo.digest,
        *map(sorted, (photo.keywords, photo.accepted, photo.rejected)),
        photo.is_fully_keyworded,
        photo.edits.content_key if photo.edits else None,
    ]


def compute_digest(value: Any) -> str:
    """Hash a JSON value to 32 hexadecimal digits."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
