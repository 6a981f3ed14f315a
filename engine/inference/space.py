"""`Space`, the trained model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from engine.inference.adapted_scores import AdaptedScores
from engine.inference.annotation import Annotation
from engine.inference.photo_prediction import PhotoPrediction
from engine.inference.refiner import create_refiner
from engine.models.diagnostics import Note
from engine.models.learned.mask_adapter import MaskAdapter
from engine.models.method import Method
from engine.models.predictions import Predictions
from engine.models.rule import NOT_IN_TRAINING_SET, PhotoScores, Rule
from engine.models.threshold_curves import ThresholdCurves
from engine.models.threshold_tuning import (
    ThresholdTuning,
    check_target_precision,
    check_word_thresholds_supported,
    tune_thresholds,
)
from engine.models.training_index import TrainingIndex, WordUsage
from engine.regions.descriptors import find_descriptor_by_recipe
from engine.regions.features import Features
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.types.label_snapshot import LabelSnapshot
from engine.types.runtime import RuntimeOptions
from engine.types.thresholds import NO_WORD_THRESHOLDS, Thresholds
from engine.types.vocabulary import get_word_index, index_vocabulary, normalize_word
from engine.utils.cache import Cache
from engine.utils.errors import Progress
from engine.utils.serialization import stored
from engine.utils.threads import limit_to_one_thread
from engine.utils.validation import ArgumentError, check_count, check_threshold, check_type

if TYPE_CHECKING:
    from PIL.Image import Image

    from engine.regions.extractor import Extractor


@stored(
    "space",
    "method recipe training_key vocabulary threshold examples rule validation outdated",
    added={
        "chosen_colours": (),
        "notes": (),
        "classes": (),
        "assigned_colors": (),
        "label_snapshot": None,
        "mask_adapter": None,
        "word_thresholds": NO_WORD_THRESHOLDS,
    },
    attributes={"examples": "training_index", "chosen_colours": "saved_colors"},
)
@dataclass(frozen=True, eq=False, repr=False)
class Space:
    """The trained model that `train` returns. It holds everything needed to annotate new photos.

    Attributes:
        method: Its descriptor, rule and levels.
        vocabulary: The words it can predict. Label maps and scores index into it.
        threshold: The default threshold, shared by the words that have none of their own.
        word_thresholds: The words' own thresholds, which take precedence over any shared threshold.
        validation: For each approach, its metrics on held-out training photos at every threshold.
    """

    method: Method
    recipe: str  # Version string of the feature extractor.
    training_key: str  # Hash of the training inputs and hyperparameters.
    vocabulary: tuple[str, ...]
    threshold: float
    training_index: TrainingIndex
    rule: Rule
    validation: dict[str, ThresholdCurves]  # By approach.
    outdated: bool = False  # Migrated from format 1; retraining would improve it.
    classes: tuple[str, ...] = ()  # The training dataset's class list; label maps keep its indices.
    saved_colors: tuple[tuple[str, str], ...] = ()  # (word, "#rrggbb")
    notes: tuple[Note, ...] = ()  # Training diagnostics to show to the user.
    assigned_colors: tuple[tuple[str, str], ...] = ()  # (normalized word, "#rrggbb"); replace the defaults.
    label_snapshot: LabelSnapshot | None = None  # The dataset's labels at training, if the window trained it.
    mask_adapter: MaskAdapter | None = None  # What masks have taught it.
    word_thresholds: Thresholds = NO_WORD_THRESHOLDS

    def __repr__(self) -> str:
        return (
            f"<Space: {self.method}, {len(self.vocabulary)} words from {self.photo_count} photos, "
            f"threshold {self.threshold:g}>"
        )

    def annotate(
        self,
        image: "Path | str | Image | np.ndarray | Photo",
        threshold: float | None = None,
        top: int | None = None,
        *,
        refine: bool = False,
        cache: Cache | None = None,
        weights: Path | None = None,
    ) -> Annotation:
        """Predict the words of one photo and of its regions. For many photos, `Study` is faster.

        Args:
            image: A path, a PIL image, or an RGB array shaped (height, width, 3) of bytes or of floats
                from 0 to 1.
            threshold: Overrides `self.threshold`.
            top: Predict this many words, regardless of their scores.
            refine: Take the label map's outlines from SAM 2.1.
            cache: The cache for regions. Defaults to the user's cache.
            weights: A directory with the network's weights, used instead of a download.

        Example:
            >>> from engine import load_dataset, train
            >>> photo = load_dataset("demo").test[0]
            >>> annotation = train("demo").annotate(photo.path, top=3)
            >>> len(annotation.words), annotation.fused((80, 60)).shape
            (3, (60, 80))
        """
        from engine.inference.image_input import resolve_photo

        threshold = self.threshold if threshold is None else threshold
        check_threshold(threshold)
        check_count("top", top)
        extractor = self.create_extractor(RuntimeOptions.from_arguments(cache=cache, weights=weights))
        refiner = create_refiner(refine, extractor.runtime)
        prediction = self.extract_and_predict(resolve_photo(image, cache), extractor)
        annotation = prediction.with_refiner(refiner).annotate(threshold, top)
        annotation.compute_refined_map()  # Raises its errors here, and not at the first use of the map.
        return annotation

    def create_extractor(self, runtime: RuntimeOptions | None = None) -> "Extractor":
        """Create the extractor of the regions that this space was trained on."""
        from engine.regions.extractor import Extractor  # Imports photo I/O, which scoring does not need.

        descriptor = find_descriptor_by_recipe(self.recipe) or self.method.descriptor
        return Extractor(descriptor, self.method.levels, runtime=runtime)

    @property
    def example_counts(self) -> np.ndarray:
        """The number of training photos with each word: integer, shape (word_count,)."""
        return self.training_index.keywords.counts

    @property
    def meanings(self) -> np.ndarray | None:
        """The unit text embeddings of the words, shape (word_count, 768), or None without a text network."""
        return self.rule.word_embeddings

    @property
    def photo_count(self) -> int:
        """The number of training photos with at least one keyword."""
        return int(np.count_nonzero(np.diff(self.training_index.keywords.row_offsets)))

    @cached_property
    def label_vocabulary(self) -> tuple[str, ...]:
        """`vocabulary`, then the words that only masks have taught. Those label regions, but not photos."""
        words, known_keys = (
            self.mask_adapter.model.words if self.mask_adapter else (),
            index_vocabulary(self.vocabulary),
        )
        new_words = {key: word for word in words if (key := normalize_word(word)) not in known_keys}
        return (*self.vocabulary, *new_words.values())

    @cached_property
    def thresholds(self) -> np.ndarray:
        return np.union1d(next(iter(self.validation.values())).thresholds, [self.threshold])

    @cached_property
    def unverified_words(self) -> frozenset[str]:
        """The words whose absence from a photo's keywords is no evidence: see `find_unverified_words`."""
        curves = next(iter(self.validation.values()))
        return frozenset(curves.vocabulary[index] for index in curves.unverified_indices)

    @property
    def word_usage(self) -> WordUsage:
        return WordUsage(
            self.vocabulary, self.training_index.keywords, self.saved_colors, self.assigned_colors
        )

    def with_colors(self, colours: Mapping[str, str | None]) -> "Space":
        """Copy the space with "#rrggbb" values, such as {"sky": "#87ceeb"}, saved in it. None removes one."""
        saved_colors: dict[str, str | None] = dict(self.saved_colors)
        for word, color in colours.items():
            saved_colors[self.vocabulary[get_word_index(word, self.vocabulary)]] = color
        return replace(
            self, saved_colors=tuple(sorted((word, color) for word, color in saved_colors.items() if color))
        )

    def with_threshold(self, threshold: float) -> "Space":
        """Copy the space with another `threshold`, from 0 to 1."""
        check_threshold(threshold)
        return replace(self, threshold=float(threshold))

    def with_word_thresholds(self, thresholds: Mapping[str, float | None] | None) -> "Space":
        """Copy the space with per-word thresholds, such as {"sky": 0.8}, added. Needs the `learned` rule.

        Each is rounded to the nearest validated threshold. A value of None removes that word's threshold,
        and `thresholds=None` removes all.
        """
        if thresholds is None:
            return self.replace_word_thresholds(NO_WORD_THRESHOLDS)
        check_type("thresholds", thresholds, Mapping)
        check_word_thresholds_supported(self.method)
        for word, threshold in thresholds.items():
            check_type("word", word, str)
            get_word_index(word, self.vocabulary)
            if threshold is not None:
                check_threshold(threshold)
        return self.replace_word_thresholds(self.word_thresholds.with_values(thresholds))

    def replace_word_thresholds(self, thresholds: Thresholds) -> "Space":
        """Copy the space with exactly `thresholds`, rounded. Their words need not be in the vocabulary."""
        if thresholds == self.word_thresholds or not self.rule.is_calibrated:
            return self
        round_threshold = next(iter(self.validation.values())).get_nearest_threshold
        thresholds = thresholds.with_values(
            {word: round_threshold(value) for word, value in thresholds.items()}
        )
        validation = {
            name: curves.with_word_thresholds(thresholds) for name, curves in self.validation.items()
        }
        return replace(self, word_thresholds=thresholds, validation=validation)

    def tune_thresholds(self, target_precision: float) -> ThresholdTuning:
        """Choose, on held-out photos, a threshold for each word that reaches `target_precision`."""
        check_target_precision(target_precision, self.method)
        return tune_thresholds(next(iter(self.validation.values())), target_precision)

    def with_target_precision(self, target_precision: float) -> "Space":
        """Copy the space with the thresholds of `tune_thresholds`."""
        return self.with_word_thresholds(self.tune_thresholds(target_precision).thresholds)

    def get_ranking_threshold(self, threshold: float) -> float:
        """Return the threshold that gives the same scores as `threshold` and filters out the fewest words."""
        return float(self.thresholds[0]) if self.rule.is_calibrated else threshold

    def extract_and_predict(self, photo: Photo, extractor: "Extractor") -> PhotoPrediction:
        return self.predict_photo(photo, extractor.regions(photo))

    def predict_photo(self, photo: Photo, regions: Regions) -> PhotoPrediction:
        """Score a photo's `regions`, which must have this space's recipe and levels."""
        check_type("photo", photo, Photo)
        with limit_to_one_thread():
            return next(self.predict_photos([photo], [regions]))

    def predict_photos(
        self, photos: Sequence[Photo], regions: Sequence[Regions]
    ) -> Iterator[PhotoPrediction]:
        for photo_regions in regions:
            self._check_regions(photo_regions)
        features, usage = Features.from_regions(regions), self.word_usage
        training_indices = self.training_index.find_training_indices(photos, features)
        for photo, photo_regions, training_index, scores in zip(
            photos, regions, training_indices, self.rule.score_photos(features, training_indices), strict=True
        ):
            yield PhotoPrediction(
                photo,
                photo_regions,
                bool(training_index != NOT_IN_TRAINING_SET),
                self.label_vocabulary,
                self.training_index,
                self.adapt_scores(scores, photo),
                usage,
                word_thresholds=self.word_thresholds,
                mask_adapter=self.mask_adapter,
            )

    def adapt_scores(self, scores: PhotoScores, photo: Photo) -> PhotoScores:
        """Apply what the masks of other photos have taught to the rule's `scores` for `photo`."""
        model = self.mask_adapter.get_held_out_model(photo.digest) if self.mask_adapter else None
        return AdaptedScores(scores, model, self.label_vocabulary) if model else scores

    def predict_words(self, photos: Sequence[Photo], features: Features, progress: Progress) -> Predictions:
        training_indices = self.training_index.find_training_indices(photos, features)
        return self.rule.predict_words(
            features.select_levels(self.method.levels), training_indices, self.thresholds, progress
        ).with_word_thresholds(self.word_thresholds, self.vocabulary)

    def predict_captions(
        self, photos: Sequence[Photo], features: Features, predictions: Predictions
    ) -> np.ndarray:
        """Predict five words per photo, as benchmarks require. `predictions` comes from `predict_words`."""
        training_indices = self.training_index.find_training_indices(photos, features)
        return self.rule.predict_captions(
            features.select_levels(self.method.levels),
            training_indices,
            predictions.get_words_at(self.threshold),
        )

    def _check_regions(self, regions: Regions) -> None:
        check_type("regions", regions, Regions)
        if regions.levels != self.method.levels:
            raise ArgumentError(
                f"`regions` have levels {regions.levels}, but the space was trained at "
                f"{self.method.levels}. Use the space's levels."
            )
        if regions.recipe not in ("", self.recipe):
            raise ArgumentError(
                f"`regions` have recipe {regions.recipe!r}, but the space was trained on "
                f"{self.recipe!r}. Extract them with `space.create_extractor()`."
            )
