"""Softmax regression on masked patches, as a residual on the patch classifier's logits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from engine.models.learned.config import MaskAdapterConfig
from engine.models.learned.patch_samples import EMBEDDING_SCALE, PatchSamples, append_words
from engine.models.rule import UNLABELED, PatchLogits
from engine.types.vocabulary import index_vocabulary, normalize_word
from engine.utils.arrays import softmax
from engine.utils.serialization import stored
from engine.utils.threads import limit_to_one_thread

_CURVATURE = 0.02  # Typical p × (1 - p) of a sample, for the preconditioner. It only affects convergence.
_PRECONDITIONER_SAMPLE_COUNT = 3000


@stored("mask model", "words weights biases scale reliabilities min_logit temperature")
@dataclass(frozen=True, eq=False)
class MaskModel:
    """Adapted logits are `scale × relative logits + weights @ embedding + biases`.

    Only `words` and the background, which is the last row, have weights and biases.
    """

    words: tuple[str, ...]  # Sorted.
    weights: np.ndarray  # float32, (word_count + 1, feature_count)
    biases: np.ndarray  # float32, (word_count + 1,)
    scale: float
    reliabilities: np.ndarray  # float32, (word_count,): grows toward 1 with the photos that show the word.
    min_logit: float
    temperature: float  # Adapted logits are divided by this to give probabilities.

    def adapt_logits(
        self, patch_logits: PatchLogits, vocabulary: tuple[str, ...], is_allowed: np.ndarray | None = None
    ) -> PatchLogits:
        """Let `words` compete at every position, and add the residual.

        The photo-level probability of each of `words` is raised to its mean probability at the positions that
        it wins, times its reliability. So masks can reveal a word that the word classifier misses.

        Args:
            vocabulary: What word indices refer to. It must contain `words`.
            is_allowed: bool, shape (len(vocabulary),). The probabilities of the other words are not raised.
        """
        indices_by_key = index_vocabulary(vocabulary)
        word_indices = np.array([indices_by_key[normalize_word(word)] for word in self.words], np.intp)
        adapted = append_words(patch_logits, word_indices, self.min_logit)
        rows = (np.append(word_indices, UNLABELED)[:, None] == adapted.candidate_indices).argmax(axis=1)
        logits = np.float32(self.scale) * adapted.logits
        logits[rows] += self.weights @ adapted.vectors.T + self.biases[:, None]

        winners, confidences = logits.argmax(axis=0), softmax(logits / self.temperature, axis=0).max(axis=0)
        win_counts = np.bincount(winners, minlength=len(logits))
        mean_confidences = np.bincount(winners, confidences, len(logits)) / np.maximum(win_counts, 1)
        reliabilities = self.reliabilities * (True if is_allowed is None else is_allowed[word_indices])
        probabilities, word_rows = adapted.probabilities, rows[:-1]
        probabilities[word_rows] = np.maximum(
            probabilities[word_rows], reliabilities * mean_confidences[word_rows]
        )
        return adapted._replace(logits=logits, probabilities=probabilities)


class _Problem(NamedTuple):
    """Stacked samples. The class axis holds the masked words, the background, and all other words as one."""

    inputs: np.ndarray  # float32, (sample_count, feature_count + 1); the last column is for the bias.
    logits: np.ndarray  # float32, (class_count, sample_count), divided by the temperature.
    targets: np.ndarray  # float32, (class_count, sample_count), including the sample weights.


@lru_cache(maxsize=32)
def fit_mask_model(
    masked: tuple[PatchSamples, ...],
    anchors: tuple[PatchSamples, ...],
    anchor_count: float,
    config: MaskAdapterConfig,
) -> MaskModel | None:
    """Fit to the `masked` photos, while `anchors` hold the model to its unadapted output. None if no masks.

    A word's anchors have the weight (anchor_count / (anchor_count + photos masked with that word))².
    """
    if not masked:
        return None
    photo_counts = Counter(
        word for samples in masked for word in samples.painted_words + samples.removed_words
    )
    words, masked_digests = tuple(sorted(photo_counts)), {samples.digest for samples in masked}
    anchors = tuple(samples for samples in anchors if samples.digest not in masked_digests)
    counts = np.array(
        [sum(word in samples.painted_words for samples in masked) for word in words], np.float32
    )
    margins = config.margin * (counts > 0) / np.sqrt(np.maximum(counts, 1))
    with limit_to_one_thread():
        problem = _stack_samples(masked, anchors, words, photo_counts, anchor_count, config)
        _subtract_margins(
            problem, margins / config.temperature, sum(len(samples.embeddings) for samples in masked)
        )
        weights, scale = _minimize_cross_entropy(problem, config)
    weights *= config.temperature
    return MaskModel(
        words,
        weights[:, :-1].copy(),
        weights[:, -1] * np.float32(config.bias_input),
        scale,
        counts / (counts + config.reliability_count),
        config.min_logit,
        config.confidence_temperature,
    )


def _stack_samples(
    masked: Sequence[PatchSamples],
    anchors: Sequence[PatchSamples],
    words: tuple[str, ...],
    photo_counts: Counter[str],
    anchor_count: float,
    config: MaskAdapterConfig,
) -> _Problem:
    """Weight the anchors, balance the classes by area, and merge the words without masks into one class."""
    photos = [*masked, *anchors]
    all_words = [*words, "", *sorted({word for samples in photos for word in samples.words} - set(words))]
    class_by_word, other_class = {word: index for index, word in enumerate(all_words)}, len(words) + 1
    photo_classes = [np.array([class_by_word[word] for word in (*samples.words, "")]) for samples in photos]

    counts = np.array([photo_counts[word] for word in all_words], float)
    counts[len(words)] = sum(samples.targets[-1].sum() > config.min_background_area for samples in masked)
    anchor_weights = (anchor_count / (anchor_count + counts)) ** 2
    anchor_photo_counts = np.zeros(len(all_words))
    for samples, classes in zip(anchors, photo_classes[len(masked) :], strict=True):
        anchor_photo_counts[classes] += samples.targets.sum(axis=1) > config.min_removed_area
    totals = np.where(
        np.arange(len(all_words)) == len(words), config.background_anchor_total, config.anchor_total
    )
    anchor_weights *= totals / np.maximum(anchor_photo_counts, totals)
    photo_weights = [
        anchor_weights[classes] if samples.kind == "anchor" else np.ones(len(classes))
        for samples, classes in zip(photos, photo_classes, strict=True)
    ]
    areas = np.concatenate([samples.targets.sum(axis=1) for samples in photos]) * np.concatenate(
        photo_weights
    )
    class_areas = np.bincount(np.concatenate(photo_classes), areas, len(all_words))
    class_weights = (class_areas + config.area_pseudo_count) ** -config.balance_exponent
    class_weights *= class_areas.sum() / (class_weights @ class_areas)

    offsets = np.cumsum([0, *(len(samples.embeddings) for samples in photos)])
    inputs = np.full((offsets[-1], photos[0].embeddings.shape[1] + 1), config.bias_input, np.float32)
    logits = np.full((other_class + 1, offsets[-1]), config.min_logit, np.float32)
    targets = np.zeros_like(logits)
    for index, (samples, classes) in enumerate(zip(photos, photo_classes, strict=True)):
        span, is_other = slice(offsets[index], offsets[index + 1]), classes >= other_class
        weighted = samples.targets * (photo_weights[index] * class_weights[classes])[:, None]
        np.multiply(samples.embeddings, np.float32(1 / EMBEDDING_SCALE), out=inputs[span, :-1])
        logits[classes[~is_other], span] = samples.logits[~is_other]
        targets[classes[~is_other], span] = weighted[~is_other]
        logits[-1, span] = samples.logits[is_other].max(axis=0, initial=config.min_logit)
        targets[-1, span] = weighted[is_other].sum(axis=0)
    # Soft targets keep anchors from teaching a confidence that the trained classifier lacks.
    span = slice(offsets[len(masked)], None)
    targets[:, span] = softmax(logits[:, span] / config.anchor_temperature, axis=0) * targets[:, span].sum(
        axis=0
    )
    return _Problem(inputs, logits / np.float32(config.temperature), targets)


def _subtract_margins(problem: _Problem, margins: np.ndarray, masked_sample_count: int) -> None:
    """Lower each word's logit on its own masks, in place: the label-distribution-aware margin of Cao et al.

    Other instances of a word resemble its few masks less than those resemble themselves. Without a margin,
    the boundary lies so close to the masks that a new word is found nowhere else.
    """
    targets = problem.targets[:, :masked_sample_count]
    fractions = targets[: len(margins)] / np.maximum(targets.sum(axis=0), 1e-12)
    problem.logits[: len(margins), :masked_sample_count] -= margins[:, None] * fractions


def _minimize_cross_entropy(problem: _Problem, config: MaskAdapterConfig) -> tuple[np.ndarray, float]:
    """Run L-BFGS with L2 penalties, in coordinates that whiten the inputs.

    Returns:
        float32 weights, shape (class_count - 1, feature_count + 1), and the scale of the logits.
    """
    from scipy.linalg import solve_triangular
    from scipy.optimize import minimize

    inputs, base_logits, targets = problem
    sample_weights, shape = targets.sum(axis=0), (len(targets) - 1, inputs.shape[1])
    stride = len(inputs) // _PRECONDITIONER_SAMPLE_COUNT + 1
    scaled = inputs[::stride] * np.sqrt(stride * _CURVATURE * sample_weights[::stride, None])
    hessian = scaled.T @ scaled + config.alpha * np.eye(shape[1])
    whitening = solve_triangular(np.linalg.cholesky(hessian), np.eye(shape[1]), lower=True).astype(np.float32)
    scale_step = float(config.scale_alpha + 0.1 * sample_weights.sum()) ** -0.5

    def decode_parameters(parameters: np.ndarray) -> tuple[np.ndarray, float]:
        weights = parameters[:-1].reshape(shape).astype(np.float32) @ whitening
        return weights, 1 + scale_step * float(parameters[-1])

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, scale = decode_parameters(parameters)
        logits = scale * base_logits
        logits[:-1] += (inputs @ weights.T).T
        logits -= logits.max(axis=0)
        residuals = np.exp(logits)
        totals = residuals.sum(axis=0)
        loss = float(sample_weights @ np.log(totals)) - float(np.vdot(targets, logits))
        loss += (config.alpha * float(np.vdot(weights, weights)) + config.scale_alpha * (scale - 1) ** 2) / 2
        residuals *= sample_weights / totals
        residuals -= targets
        weight_gradient = (residuals[:-1] @ inputs + config.alpha * weights) @ whitening.T
        scale_gradient = float(np.vdot(residuals, base_logits)) + config.scale_alpha * (scale - 1)
        return loss, np.append(weight_gradient, scale_gradient * scale_step)

    options = {"maxiter": config.iteration_count}
    start = np.zeros(shape[0] * shape[1] + 1)
    return decode_parameters(minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options).x)
