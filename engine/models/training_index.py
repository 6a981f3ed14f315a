"""The identities and keywords of a space's training photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.models.rule import NOT_IN_TRAINING_SET
from engine.models.training_set import TrainingSet
from engine.regions.features import Features
from engine.types.dataset import Photo
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.serialization import stored


@dataclass(frozen=True)
class WordUsage:
    """How a space's words occur in its training photos, and the colors saved with it."""

    vocabulary: tuple[str, ...]
    keywords: KeywordMatrix
    saved_colors: tuple[tuple[str, str], ...] = ()  # (word, "#rrggbb")
    assigned_colors: tuple[tuple[str, str], ...] = ()  # (normalized word, "#rrggbb")


@stored("examples", "names digests picture_keys keywords")
@dataclass(frozen=True, eq=False)
class TrainingIndex:
    names: tuple[str, ...]
    digests: tuple[str, ...]
    picture_keys: tuple[str, ...]
    keywords: KeywordMatrix

    @classmethod
    def from_training_set(cls, training_set: TrainingSet) -> "TrainingIndex":
        return cls(
            tuple(map(get_shareable_name, training_set.photos)),
            tuple(photo.digest for photo in training_set.photos),
            tuple(map(training_set.features.get_content_key, range(len(training_set)))),
            training_set.keywords,
        )

    def find_training_indices(self, photos: Sequence[Photo], features: Features) -> np.ndarray:
        """Find each photo's training index by digest or content key, or else NOT_IN_TRAINING_SET.

        Returns intp, shape (photo_count,).
        """
        indices_by_key = self._indices_by_key
        training_indices = [
            indices_by_key.get(
                photo.digest, indices_by_key.get(features.get_content_key(index), NOT_IN_TRAINING_SET)
            )
            for index, photo in enumerate(photos)
        ]
        return np.array(training_indices, np.intp)

    @cached_property
    def _indices_by_key(self) -> dict[str, int]:
        return {key: index for keys in (self.picture_keys, self.digests) for index, key in enumerate(keys)}


def get_shareable_name(photo: Photo) -> str:
    """Return a name without directories outside the dataset, since space files are shared."""
    is_outside = photo.name.startswith(("/", "../")) or photo.name[1:3] == ":/"
    return photo.path.name if is_outside else photo.name
