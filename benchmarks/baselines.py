"""Photo-level baseline classifiers. Their hyperparameters are chosen on held-out training photos."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from engine.metrics.multilabel import compute_word_metrics
from engine.models.learned.config import LearnedConfig
from engine.models.learned.embedding import Embedding
from engine.models.predictions import PREDICTION_DTYPE
from engine.models.training_set import TrainingSet
from engine.regions.features import Features
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.arrays import l2_normalize

Tagger = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # (training, keywords, new) to scores.


def embed_photos(training_set: TrainingSet, features: Features) -> np.ndarray:
    """Compute the photo embeddings that the `learned` rule uses: shape (photo_count, feature_count)."""
    config = LearnedConfig()
    embedding = Embedding.fit_model(training_set.features[: config.sample_count], config=config.embedding)
    return np.hstack(embedding.embed_photos(features))


def run_logistic_probe(
    alpha: float, training: np.ndarray, targets: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """Fit one L2-regularized logistic regression per word on standardized features; `alpha` is 1 / C."""
    mean, deviation = training.mean(axis=0), training.std(axis=0) + 1e-9
    # The large constant leaves the intercept all but unregularised.
    training, queries = (
        np.c_[(x - mean) / deviation, np.full(len(x), 30)].astype(np.float32) for x in (training, queries)
    )
    if len(training) < training.shape[1]:  # The best weights lie in the photos' span, which is then smaller.
        span = np.linalg.qr(training.T)[0]
        training, queries = training @ span, queries @ span

    def compute_loss(flat_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat_weights.reshape(-1, targets.shape[1]).astype(np.float32)
        logits = training @ weights
        value = (np.logaddexp(0, logits) - targets * logits).sum(
            dtype=np.float64
        ) + alpha * flat_weights @ flat_weights / 2
        return value, (training.T @ (expit(logits) - targets)).ravel() + alpha * flat_weights

    start = np.zeros(training.shape[1] * targets.shape[1])
    fitted = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 150})
    return expit(queries @ fitted.x.reshape(-1, targets.shape[1]))


def run_two_pass_knn(
    neighbor_count: int, gamma: float, training: np.ndarray, targets: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """Score with 2PKNN (Verma and Jawahar, 2012): each word's nearest photos vote, weighted by distance."""
    mean = training.mean(axis=0)
    distances = np.sqrt(np.maximum(2 - 2 * l2_normalize(queries - mean) @ l2_normalize(training - mean).T, 0))
    is_selected = np.zeros(distances.shape, bool)
    for positive_indices in map(np.flatnonzero, targets.T):
        np.put_along_axis(
            is_selected,
            positive_indices[np.argsort(distances[:, positive_indices], axis=1)[:, :neighbor_count]],
            True,
            axis=1,
        )
    return (np.exp(-gamma * distances) * is_selected) @ targets


PROBES = [partial(run_logistic_probe, alpha) for alpha in (10, 100, 1000)]
TWO_PASS_KNNS = [partial(run_two_pass_knn, count, gamma) for count in (1, 2, 4) for gamma in (5, 10, 20, 40)]


def evaluate_top_five(scores: np.ndarray, targets: KeywordMatrix) -> dict[str, np.ndarray]:
    is_selected = np.zeros(scores.shape, bool)
    np.put_along_axis(is_selected, np.argsort(-scores, axis=1)[:, :5], True, axis=1)
    return compute_metrics(is_selected, targets)


def compute_metrics(is_selected: np.ndarray, targets: KeywordMatrix) -> dict[str, np.ndarray]:
    predicted = np.zeros(is_selected.sum(), PREDICTION_DTYPE)
    predicted["photo"], predicted["word"] = np.nonzero(is_selected)
    return compute_word_metrics(predicted, targets)


def predict_held_out(tagger: Tagger, training_set: TrainingSet) -> tuple[np.ndarray, KeywordMatrix]:
    embeddings, targets = embed_photos(training_set, training_set.features), training_set.keywords.to_dense()
    folds = training_set.split_folds()
    scores = [
        tagger(
            embeddings[training_indices := training_set.exclude_indices(fold)],
            targets[training_indices],
            embeddings[fold],
        )
        for fold in folds
    ]
    return np.concatenate(scores), training_set.keywords.select_photos(np.concatenate(folds))


def predict_scores(tagger: Tagger, training_set: TrainingSet, embeddings: np.ndarray) -> np.ndarray:
    return tagger(
        embed_photos(training_set, training_set.features), training_set.keywords.to_dense(), embeddings
    )


def select_by_top_five(taggers: list[Tagger], training_set: TrainingSet) -> Tagger:
    return max(taggers, key=lambda tagger: evaluate_top_five(*predict_held_out(tagger, training_set))["f1"])


def select_by_micro_f1(taggers: list[Tagger], training_set: TrainingSet) -> tuple[Tagger, float]:
    """Return the tagger and threshold with the highest held-out micro-F1."""
    trials = []
    for tagger in taggers:
        scores, targets = predict_held_out(tagger, training_set)
        trials += [
            (compute_metrics(scores >= t, targets)["micro_f1"], tagger, t) for t in np.arange(0.02, 0.8, 0.02)
        ]
    return max(trials, key=lambda trial: trial[0])[1:]
