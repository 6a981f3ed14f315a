"""The training photos with their features and targets, and their division into folds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from engine.models.config import DEFAULT_CONFIG, BasisConfig, HoldoutConfig
from engine.models.zero_shot import ZeroShotClassifier
from engine.regions.features import Features
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.vocabulary import has_complete_keywords


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Photos with keywords or review decisions, sorted by digest so that file order has no effect.

    Identical pictures are merged into one example. With zero-shot words, the sample of photos without
    keywords is included, since only those may show such a word.
    """

    photos: tuple[Photo, ...]
    vocabulary: tuple[str, ...]
    keywords: KeywordMatrix
    features: Features
    group_ids: np.ndarray  # Consecutive from 0, shape (photo_count,). Near-duplicates share an ID and a fold.
    unkeyworded: Features | None = None  # A sample of the collection's other photos.
    reference: Features | None = None  # The bundled reference photos, at the default levels.
    uninformative_words: tuple[str, ...] = ()  # Keywords dropped as independent of the picture.
    # Yields (index, regions) in any order. The regions of all photos would not fit in memory.
    regions: Callable[[Sequence[Photo]], Iterable[tuple[int, Regions]]] = field(default=lambda photos: ())
    zero_shot_classifier: ZeroShotClassifier | None = None  # If the descriptor has a text network.

    def __len__(self) -> int:
        return len(self.photos)

    def select_photos(self, indices: np.ndarray) -> "TrainingSet":
        return replace(
            self,
            photos=tuple(self.photos[index] for index in indices),
            keywords=self.keywords.select_photos(indices),
            features=self.features[indices],
            group_ids=np.unique(self.group_ids[indices], return_inverse=True)[1],
        )

    def select_levels(self, levels: tuple[int, ...]) -> "TrainingSet":
        """Restrict the features to `levels`: all of their levels, or one."""
        features, unkeyworded, reference = (
            sample.select_levels(levels)
            if sample is not None and sample.levels == self.features.levels
            else sample
            for sample in (self.features, self.unkeyworded, self.reference)
        )
        assert features is not None
        return replace(self, features=features, unkeyworded=unkeyworded, reference=reference)

    @property
    def fully_labeled_indices(self) -> np.ndarray:
        """The indices of the photos for which a missing keyword is a reliable negative."""
        indices = np.flatnonzero([has_complete_keywords(photo) for photo in self.photos])
        keyworded_indices = indices[np.diff(self.keywords.row_offsets)[indices] > 0]
        # Negative photos alone would calibrate every score toward zero.
        return indices if len(keyworded_indices) > 1 else keyworded_indices

    @property
    def validation_indices(self) -> np.ndarray:
        """The indices of the fully labeled photos or, with fewer than two, of the reviewed photos."""
        fully_labeled_indices = self.fully_labeled_indices
        if len(fully_labeled_indices) > 1:
            return fully_labeled_indices
        return np.flatnonzero(np.diff(self.keywords.row_offsets) + np.diff(self.rejected.row_offsets))

    @cached_property
    def rejected(self) -> KeywordMatrix:
        return KeywordMatrix.from_keywords((photo.rejected for photo in self.photos), self.vocabulary)

    @property
    def review_only_words(self) -> np.ndarray:
        """Whether each word comes mostly from review or a word list: bool, shape (word_count,).

        All False if that holds for every word.
        """
        validation_counts = self.keywords.select_photos(self.validation_indices).counts
        is_review_only = 2 * validation_counts < np.maximum(self.keywords.counts, 1)
        return is_review_only & ~is_review_only.all()

    def select_group_representatives(self, indices: np.ndarray) -> np.ndarray:
        return indices[np.sort(np.unique(self.group_ids[indices], return_index=True)[1])]

    def split_folds(self, config: HoldoutConfig = DEFAULT_CONFIG.holdout) -> list[np.ndarray]:
        """Split off one seeded held-out set, as in the paper, or cross-validation folds if photos are few.

        A photo's near-duplicates are held out with it. Empty if there are not two different scenes.
        """
        validation_indices = self.validation_indices
        shuffled = np.random.default_rng(config.seed).permutation(validation_indices)
        representatives = self.select_group_representatives(shuffled)
        if len(representatives) < 2:
            return []
        if len(shuffled) >= config.photo_count * config.fold_count:
            group_sizes = np.bincount(self.group_ids[validation_indices])[self.group_ids[representatives]]
            folds = [representatives[: np.searchsorted(np.cumsum(group_sizes), config.photo_count) + 1]]
        else:
            folds = np.array_split(representatives, min(config.fold_count, len(representatives)))
        return [
            validation_indices[np.isin(self.group_ids[validation_indices], self.group_ids[fold])]
            for fold in folds
        ]

    def exclude_groups(self, indices: np.ndarray) -> np.ndarray:
        """Return the indices of the photos outside the near-duplicate groups of `indices`."""
        return np.flatnonzero(~np.isin(self.group_ids, self.group_ids[indices]))

    def exclude_indices(self, indices: np.ndarray) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self)), indices)


def choose_dimensions(keywords: KeywordMatrix, config: BasisConfig) -> np.ndarray:
    """Choose the indices of the photos that become dimensions.

    Above `config.max_photo_count`, reserves photos for each word, rarest first, and samples the remainder.
    """
    max_count = config.max_photo_count
    if len(keywords) <= max_count:
        return np.arange(len(keywords))
    reserved_count = int(np.clip(max_count // (2 * keywords.word_count), 1, config.max_reserved_per_word))
    is_selected, remaining_count = np.zeros(len(keywords), bool), max_count
    for word_index in np.argsort(keywords.counts, kind="stable"):
        photo_indices = keywords.transposed.get_photo_words(word_index)
        added_indices = photo_indices[~is_selected[photo_indices]][
            : np.clip(reserved_count - is_selected[photo_indices].sum(), 0, remaining_count)
        ]
        is_selected[added_indices] = True
        remaining_count -= len(added_indices)
    is_selected[np.flatnonzero(~is_selected)[:remaining_count]] = True  # Digest order is a random order.
    return np.flatnonzero(is_selected)
