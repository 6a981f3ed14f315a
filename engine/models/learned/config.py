"""Hyperparameters of the `learned` rule, one frozen dataclass per algorithm.

Values that prediction needs are copied into the fitted models, so a saved space does not depend on these
defaults. docs/method.md says on which data they were chosen.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class EmbeddingConfig:
    """Standardization and pooling of descriptors."""

    fourier_feature_count: int = 512  # Random Fourier frequencies for a short descriptor.
    fourier_scale: float = 1.5  # Standard deviation of those frequencies.
    whitening_ridge: float = 0.05  # Added to the eigenvalues in the partial whitening of a short descriptor.
    landmark_count: int = 512  # Training segments against which a photo is max-pooled.
    min_photo_count: int = 200  # With fewer photos, the reference photos join the segment statistics.
    seed: int = 0  # For the frequencies and the landmarks.


@dataclass(frozen=True)
class KernelRidgeConfig:
    """Kernel ridge regression from photo embeddings to keywords, and its grid search."""

    global_weight_grid: tuple[float, ...] = (0.5, 0.3, 0.15)  # Values of `KernelParameters.global_weight`.
    gamma_alpha_grid: tuple[tuple[float, float], ...] = (  # Pairs of kernel scale and ridge penalty.
        (0.5, 0.03),
        (1.0, 0.04),
        (1.0, 0.15),
        (2.0, 0.1),
        (2.0, 0.3),
    )
    min_negative_count: int = 1000  # With fewer negative (photo, word) pairs, all grid points look perfect.
    # Used without a search. Few keywords tend to name the main object, which the global embedding shows best.
    fallback_global_weight: float = 0.65
    default_global_weight: float = 0.3  # Used to test for uninformative keywords.
    default_gamma: float = 1.0  # Kernel scale without a search.
    default_alpha: float = 0.15  # Ridge penalty without a search.
    kernel_bias: float = 0.1  # Constant added to the kernel; it models each word's frequency.
    text_aligned_weight: float = 0.35  # Kernel weight of the image-text embedding, if there is one.
    min_fold_count: int = 5  # Lower bound on cross-validation folds, unless there are fewer photo groups.
    max_fold_count: int = 10  # Upper bound on cross-validation folds.
    max_coefficient_count: int = 10_000_000  # Fewer folds are used when the file would store more.
    nystroem_jitter: float = 0.01  # Times `alpha`; added to the basis kernel's diagonal.


@dataclass(frozen=True)
class SelfTrainingConfig:
    """Self-training on partly labeled, unlabeled and reference photos."""

    pseudo_label_alpha: float = 2.0  # Ridge penalty of a pseudo-label; a keyword's is about 0.15.
    origin_alpha: float = 0.03  # Ridge penalty of the zero embedding, which is a negative for all words.
    negative_score: float = 0.25  # Decision scores below this become the pseudo-label 0.
    positive_score: float = 0.75  # Decision scores above this become the pseudo-label 1.
    iteration_count: int = 4  # Iterations after the first, which excludes the unlabeled photos.
    max_anchor_count: int = 1500  # Fully labeled photos whose scores are constrained not to change.
    max_reviewed_count: int = 2000  # Partly labeled photos used; the cost is cubic.
    min_negative_count: int = 50  # A word with this many labeled negatives ignores reviews of other words.
    pseudo_keyword_score: float = 0.5  # Decision score from which a word is a keyword for localization.


@dataclass(frozen=True)
class ZeroShotPriorConfig:
    """Weighting of the zero-shot classifier against labeled photos."""

    initial_logit: float = 2.0  # Prior log-odds that the text encoder knows a word.
    probability_smoothing: float = 0.002  # Added to both terms of each likelihood ratio.
    scale_regularization: float = 5.0  # Pulls the shared scale to 1 until there are dozens of keywords.
    pseudo_photo_count: int = 300  # Photos that zero-shot probabilities count as, for a word's frequency.
    half_weight_count: float = 3.0  # Positives at which calibrated and zero-shot scores weigh equally.


@dataclass(frozen=True)
class RankingConfig:
    """Ordering of words for top-k prediction, which favors rare words among the unlikely."""

    min_probability: float  # Below this, rarity is ignored.
    confident_probability: float  # From this on, words rank first, by probability alone.
    rarity_exponent: float  # Between the two, the margin is divided by the positive count to this power.


@dataclass(frozen=True)
class WordClassifierConfig:
    """Candidate selection and ranking of a photo's words."""

    min_candidate_count: int = 16  # Words per photo that are calibrated and localized, at least.
    max_non_candidate_probability: float = 0.005  # Upper bound for all other words.
    ranking: RankingConfig = RankingConfig(0.05, 0.5, 0.5)  # Without a zero-shot classifier.
    zero_shot_ranking: RankingConfig = RankingConfig(0.09, 0.7, 0.75)  # It finds rare words better.
    uncalibrated_ranking: RankingConfig = RankingConfig(0.03, 0.7, 0.75)  # Zero-shot scores alone run low.


@dataclass(frozen=True)
class CalibrationConfig:
    """Logistic regression with a Gaussian prior, from candidate features to probabilities."""

    # One value for each calibration feature. With few photos the weights stay near the mean.
    prior_mean: tuple[float, ...] = (-4, 1.1, 0.5, 0, 0, 0, 0, 0, 0, 0.3, 1, 0.5, 0, 0, 0)
    prior_precision: tuple[float, ...] = (0.3, 1, 1, 3, 3, 3, 3, 3, 3, 2, 1, 1, 2, 2, 2)
    competitor_count: int = 5  # Top-scoring words that measure how crowded a photo is.
    max_iteration_count: int = 20  # Of Newton's method.
    tolerance: float = 1e-4  # Newton's method stops when no weight would change by more.


@dataclass(frozen=True)
class OutOfDistributionConfig:
    """Detection of photos that show none of the words (OOD photos)."""

    word_pseudo_count: int = 4  # Shrinks a word's mean positive score to the mean over all words.
    min_relative_mean: float = 0.5  # Lower bound on that mean, as a fraction of the best word's.
    min_relative_threshold: float = 0.01  # Lower bound on a word's threshold, as a fraction of its mean.
    max_relative_threshold: float = 0.78  # Upper bound, likewise.
    min_false_rejection_rate: float = 0.005  # Of labeled photos, if no unlabeled photo is OOD.
    max_false_rejection_rate: float = 0.4  # Of labeled photos, if all unlabeled photos are OOD.
    max_ood_score: float = 0.25  # Decision score that OOD photos reach, however low a word's own are.
    inlier_fraction: float = 0.7  # Fraction of labeled photos that outscore every OOD photo.
    prior_sample_count: int = 30  # Unlabeled photos that the prior OOD fraction counts as.
    vocabulary_scale: int = 5  # The prior OOD fraction falls by a factor e with this many more words.
    min_photo_count: int = 3  # With fewer held-out photos, `default_threshold` is used.
    default_threshold: float = 0.4  # Decision score at which a photo is in distribution.
    temperature: float = 0.1  # Width of the sigmoid around the threshold.


@dataclass(frozen=True)
class SegmentMilConfig:
    """Multiple-instance learning (MIL) of the segments that show each keyword."""

    photo_alpha: float = 0.8  # Ridge penalty of the initial fit to mean-pooled photos.
    segment_alpha: float = 1.5  # Ridge penalty of the refits to segments.
    iteration_count: int = 4  # Number of refits.
    positive_fraction: float = 0.6  # Of the photo's best score for a word: a positive in the next refit.
    exemplar_fraction: float = 0.8  # Of the same score: an exemplar.
    background_score: float = 0.2  # Normalized score under which, for all keywords, a segment is background.
    fallback_score: float = 0.5  # Normalized score from which a keyword that wins nothing shares a segment.


@dataclass(frozen=True)
class SegmentModelConfig:
    """Kernel density scoring of segments against exemplars."""

    duplicate_cosine: float = 0.97  # From this on, two segments of a photo are one exemplar.
    max_photos_per_word: int = 200  # Photos that contribute exemplars to one word.
    frequency_exponent: float = 0.1  # Exemplar weights are divided by the word's photo count to this power.
    gamma: float = 12.0  # The kernel is exp(gamma × cosine).
    min_density: float = 1e-3  # Added to the density before the logarithm.
    probability_exponent: float = 0.4  # Weight of the photo-level log-probability in a segment's logit.
    background_penalty: float = 4.0  # Subtracted from the background logit.


@dataclass(frozen=True)
class ClusterMilConfig:
    """MIL of the patch clusters that show each keyword. Pairs are (stuff, thing) values."""

    iteration_count: int = 8  # Number of refits.
    photo_alpha: float = 0.8  # Ridge penalty of the initial fit to mean-pooled photos.
    cluster_alpha: float = 0.03  # Ridge penalty of the clusters' covariance.
    initial_score_weight: float = 0.1  # Kept in each refit, so that no word drifts to a co-occurring one.
    reference_photo_count: int = 20  # With more training photos, reference photos are down-weighted.
    thing_prior_weight: float = 0.43  # Weight of attention in the initial scores of a photo's only keyword.
    thing_prior_count: int = 15  # Positives at which that prior's strength is halved.
    peak_inverse_temperature: float = 8.0  # Of the softmax that selects a keyword's best clusters.
    thing_attention: float = 0.3  # Attention on those clusters at which thingness is 0.5.
    thing_slope: float = 4.0  # Slope of the sigmoid from attention to thingness.
    attention_weight: float = 0.05  # Weight of attention in a thing's margins.
    attention_range: tuple[float, float] = (-2.0, 1.5)  # Attention is clipped to (minimum, maximum).
    context_fraction: float = 0.25  # Of a thing's lowest score in a photo; subtracted as context.
    normalization_exponent: float = 0.75  # Scores are divided by the photo's peak score to this power.
    min_peak_score: float = 0.05  # Lower bound on that peak.
    score_thresholds: tuple[float, float] = (0.15, 0.45)  # Score at which the margin is 0.
    positive_margins: tuple[float, float] = (0.4, 0.17)  # Margin from which a cluster is a positive.
    negative_weights: tuple[float, float] = (0.9, 1.7)  # Weight of a photo's negatives against its positives.
    negative_margin: float = 0.1  # A cluster is a negative if it trails the winner by this much.
    min_negative_weight: float = 0.15  # Negatives with less total weight are not scaled up to 1.
    text_prior_weight: float = 1.5  # Margin per unit of image-text cosine.
    few_shot_text_prior_weight: float = 8.0  # Added to it for a word without positives.
    few_shot_count: int = 10  # Positives at which that addition is halved.


@dataclass(frozen=True)
class AdamConfig:
    """AdamW with a learning rate that decays linearly to 0."""

    step_count: int = 500  # Number of updates.
    batch_size: int = 256  # Clusters per update.
    learning_rate: float = 0.008  # At the first step.
    weight_decay: float = 0.5  # Decoupled, per unit of learning rate.
    beta1: float = 0.9  # Decay of the first moment.
    beta2: float = 0.99  # Decay of the second moment.
    epsilon: float = 1e-3  # Added to the root of the second moment.
    seed: int = 0  # For sampling batches.


@dataclass(frozen=True)
class PatchClassifierConfig:
    """Softmax regression from patch tokens to words and background."""

    optimizer: AdamConfig = AdamConfig()
    max_photo_count: int = 2500  # Training photos whose patches are read.
    standardization_photo_count: int = 300  # Photos that give the tokens' mean and scale.
    input_norm: float = 10.0  # L2 norm of the classifier's inputs.
    target_temperature: float = 0.05  # Of the softmax from MIL margins to soft targets.
    min_margin_gap: float = 0.15  # A cluster whose best class leads by less is ambiguous.
    ambiguous_weight: float = 0.02  # Relative sampling weight of an ambiguous cluster.
    balance_exponent: float = 0.3  # 1 samples all classes equally often, and 0 by area.
    stuff_bias: float = 2.0  # Added to the logits of stuff, so that it has no holes.
    # The background's bias is interpolated from the area fraction that no keyword explains. Patches resemble
    # a thing slightly past its outline, but where keywords name everything, most patches have a word.
    background_fractions: tuple[float, float] = (0.2, 0.5)
    background_biases: tuple[float, float] = (-1.0, 1.7)
    text_pseudo_count: float = 1.5  # Positives that a word's text embedding counts as.
    text_logit_scale: float = 300.0  # Logits per unit of image-text cosine.
    penalty_probability: float = 0.5  # A word with a lower photo-level probability is penalized.
    penalty_scale: float = 3.0  # The penalty is this times the log of the ratio of the two.
    max_penalty: float = 5.0  # Lets a plain sky stay background even where `sky` is ruled out.


@dataclass(frozen=True)
class MaskAdapterConfig:
    """Softmax regression on masked patches. It applies to a trained space, so `TrainingConfig` omits it."""

    mask_sample_count: int = 96  # Patches sampled from a photo with masks.
    sampling_balance: float = 0.7  # 1 samples a photo's classes equally often, and 0 by area.
    max_complete_count: int = 1000  # Photos with a complete map that are used.
    max_anchor_count: int = 200  # Training photos whose exemplar segments are anchors.
    same_object_cosine: float = 0.55  # An unedited patch this similar to an edited one is ignored.
    unedited_weight_per_area: float = 30.0  # Weight of the other unedited patches, per edited area fraction.
    max_unedited_weight: float = 1.0  # Upper bound on that weight.
    threshold: float = 0.5  # At which predictions are compared with masks.
    min_removed_area: float = 0.02  # A mask removes a word if it overwrites this fraction of the photo.
    min_logit: float = -10.0  # Unadapted logits, relative to their maximum, are clipped to this.
    temperature: float = 3.0  # Logits are divided by this in the loss.
    anchor_temperature: float = 1.5  # And by this for the anchors' targets.
    margin: float = 15.0  # By which a word with one mask must win in training; divided by sqrt(mask count).
    confidence_temperature: float = 2.0  # Of the probabilities that raise photo-level ones.
    alpha: float = 0.003  # L2 penalty on the weights. One photo's loss has a weight of 1.
    scale_alpha: float = 10.0  # L2 penalty on the scale's distance from 1.
    bias_input: float = 0.13  # The constant feature. A smaller one penalizes the biases more.
    balance_exponent: float = 0.3  # 1 weights all classes equally, and 0 by area.
    area_pseudo_count: float = 0.05  # Added to each class's area, in photos, which bounds its weight.
    anchor_total: float = 10.0  # A word's anchors together weigh at most as much as this many photos.
    background_anchor_total: float = 100.0  # The same for the background.
    min_background_area: float = 0.002  # A photo with less does not count as masked with the background.
    reliability_count: float = 0.25  # Masked photos at which a word's reliability is 0.5.
    iteration_count: int = 20  # Of L-BFGS.
    anchor_counts: tuple[float, ...] = (1.0, 0.3, 5.0)  # Strengths to cross-validate; the default is first.
    min_selection_count: int = 6  # Complete maps that cross-validation needs.
    max_selection_count: int = 200  # Complete maps that it uses.
    selection_iteration_count: int = 10  # Of its fits.
    selection_margin: float = 0.005  # mIoU by which another strength must beat the default.
    held_out_fold_count: int = 5  # For the drafts and scores of photos with a complete map.


@dataclass(frozen=True)
class ValidationConfig:
    """Cross-validated calibration and threshold selection."""

    max_photo_count: int = 2000  # Held-out photos that are scored.
    prior_keyword_count: int = 10  # Keywords that the prior F1 counts as.
    zero_shot_prior_f1: float = 0.8  # Prior F1 with a zero-shot classifier; it is 1 without.
    min_reported_ood_fraction: float = 0.4  # From this estimated OOD fraction on, the space gets a note.


@dataclass(frozen=True)
class LearnedConfig:
    """All hyperparameters of the `learned` rule."""

    sample_count: int = 1000  # Photos used for statistics and the grid search. Digest order is random.
    min_fully_labeled_count: int = 50  # With this many, partly labeled photos do not fit the embedding.
    embedding: EmbeddingConfig = EmbeddingConfig()
    kernel_ridge: KernelRidgeConfig = KernelRidgeConfig()
    self_training: SelfTrainingConfig = SelfTrainingConfig()
    zero_shot_prior: ZeroShotPriorConfig = ZeroShotPriorConfig()
    word_classifier: WordClassifierConfig = WordClassifierConfig()
    calibration: CalibrationConfig = CalibrationConfig()
    out_of_distribution: OutOfDistributionConfig = OutOfDistributionConfig()
    segment_mil: SegmentMilConfig = SegmentMilConfig()
    segment_model: SegmentModelConfig = SegmentModelConfig()
    cluster_mil: ClusterMilConfig = ClusterMilConfig()
    patch_classifier: PatchClassifierConfig = PatchClassifierConfig()
    validation: ValidationConfig = ValidationConfig()
