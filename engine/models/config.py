"""All hyperparameters of training. `TrainingConfig` is passed as an argument and hashed into the key."""

from dataclasses import dataclass, field, replace

from engine.models.learned.config import LearnedConfig


@dataclass(frozen=True)
class SamplingConfig:
    """Which photos training sees besides those with keywords."""

    unlabeled_count: int = 300  # Photos without keywords, which show what else the dataset holds.
    min_zero_shot_count: int = 64  # Lower bound on that count if no photo has a keyword.
    reference_set: str = "reference-photos-1"  # Manifest of the bundled photos that are weak negatives.


@dataclass(frozen=True)
class BasisConfig:
    """Stratified subsampling of the photos that become dimensions of the space."""

    max_photo_count: int = 5000  # With more training photos, this many are selected.
    max_reserved_per_word: int = 20  # Photos selected for each word before the random remainder.


@dataclass(frozen=True)
class HoldoutConfig:
    """The held-out photos of the `paper` rule and of evaluation without a test split."""

    photo_count: int = 500  # Size of the single held-out set, as in the paper.
    fold_count: int = 5  # Cross-validation is used with fewer than `fold_count × photo_count` photos.
    seed: int = 2007  # For the shuffle.
    # With a lower fraction of near-duplicates, `paper` splits as the paper does. They inflate its metrics
    # little, and another split would move its threshold along a flat curve, away from the published results.
    min_duplicate_fraction: float = 0.1


@dataclass(frozen=True)
class NearDuplicateConfig:
    """Agglomerative grouping of near-duplicate photos, which share a fold."""

    # Both cosines lie below that of a 10% crop, and above 90% of other photos' nearest-neighbor cosines.
    min_cosine: float = 0.85  # For a network's descriptors.
    min_short_cosine: float = 0.89  # For short descriptors.
    merge_tolerance: float = 0.06  # Two groups merge only if their first photos are within this of the limit.
    neighbor_count: int = 8  # Pairs considered for each photo.
    bucket_size: int = 1000  # Photos per bucket of the approximate neighbor search.
    max_group_fraction: float = 0.2  # Of all photos, so that video frames leave something to train on.
    min_group_limit: int = 5  # A group of this size is always allowed.


@dataclass(frozen=True)
class UninformativeConfig:
    """Detection of keywords that are independent of the picture, by leave-one-out ROC AUC."""

    max_photo_count: int = 1500  # Photos in the test.
    min_sample_count: int = 15  # Positives and negatives that a word needs to be tested.
    max_auc: float = 0.62  # An uninformative word's AUC is below this.
    max_auc_upper_bound: float = 0.75  # Its AUC plus two standard errors is below this.
    ubiquitous_fraction: float = 0.9  # A word on more of the photos is tested by their similarity instead.
    min_mean_cosine: float = 0.28  # Photos of one subject are at least this similar on average.


@dataclass(frozen=True)
class ZeroShotConfig:
    """Logistic regression from image-text similarities to logits, fitted once on several datasets."""

    # A word competes with these for each segment, so that a vocabulary of one can lose. Model-labelled.
    distractors: str = (
        "sky clouds grass tree bush flower leaves field soil sand rock mountain snow water sea road pavement "
        "building house wall window door roof fence floor ceiling room furniture table chair bed shelf "
        "curtain lamp screen person face clothes crowd animal bird fish insect pet car boat aircraft machine "
        "tool toy food drink book text sign painting statue shadow darkness light blur pattern wood metal"
    )
    # Of the photo's similarity, its segments' maximum and mean, and the word's log peak and log area.
    photo_weights: tuple[float, ...] = (0.52, 0.26, -0.49, 0.23, 0.58)
    # Of a word's generality, its similarities' deviation and mean, its log win rate, and the log word count.
    word_weights: tuple[float, ...] = (41.0, -1.41, -0.74, 0.99, -0.35)
    intercept: float = -31.38  # Added to every logit.
    min_word_count: int = 20  # A smaller vocabulary counts as this large.


@dataclass(frozen=True)
class ProbabilityMapConfig:
    """Refinement of patch logits into per-pixel probabilities."""

    affinity_gamma: float = 15.0  # Inverse temperature of the softmax over similar patches.
    temperature: float = 2.0  # Logits are divided by this, so that color can override a patch on an outline.
    segment_weight: float = 0.4  # Weight of the mean over a pixel's segments against the pixel itself.
    min_patch_probability: float = 0.15  # A word that exceeds this on no patch is background, to save time.
    min_photo_probability: float = 0.005  # So is a word whose photo-level probability does not exceed this.


@dataclass(frozen=True)
class TrainingConfig:
    sampling: SamplingConfig = SamplingConfig()
    basis: BasisConfig = BasisConfig()
    holdout: HoldoutConfig = HoldoutConfig()
    near_duplicates: NearDuplicateConfig = NearDuplicateConfig()
    uninformative: UninformativeConfig = UninformativeConfig()
    zero_shot: ZeroShotConfig = ZeroShotConfig()
    probability_map: ProbabilityMapConfig = ProbabilityMapConfig()
    learned: LearnedConfig = field(default_factory=LearnedConfig)

    def with_unlabeled_count(self, count: int) -> "TrainingConfig":
        return replace(self, sampling=replace(self.sampling, unlabeled_count=count))


DEFAULT_CONFIG = TrainingConfig()
