"""The keyword audit against cleanlab, on flipped keywords. Needs cleanlab (AGPL), which no extra installs."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from benchmarks.common import ResultRow
from engine import Extractor, load_dataset
from engine.analysis.audit import find_suspect_keywords
from engine.models.config import DEFAULT_CONFIG
from engine.models.learned.embedding import Embedding
from engine.models.learned.kernel_ridge import KernelParameters
from engine.regions.features import Features, extract_features
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.errors import ignore_progress

_FLIP_FRACTION = 0.05
_REPORTED_SEEDS = (4, 5, 6)  # Seed 0 chose the settings of both methods.
_PROBE_INVERSE_PENALTIES = {"voc2007": 10, "msrc21": 100, "siftflow": 3}


def flip_keywords(labels: np.ndarray, seed: int) -> np.ndarray:
    """Flip as many of the bool (photo_count, word_count) `labels` as 5% of the keywords; half are removals.

    A photo's last keyword stays, since a photo without keywords is unlabeled.
    """
    rng, flipped = np.random.default_rng(seed), labels.copy()
    flip_count, removed_count = round(_FLIP_FRACTION * labels.sum()), 0
    for photo_index, word_index in rng.permutation(np.argwhere(labels)):
        if removed_count < flip_count // 2 and flipped[photo_index].sum() > 1:
            flipped[photo_index, word_index] = False
            removed_count += 1
    flipped[tuple(rng.permutation(np.argwhere(~labels))[: flip_count - removed_count].T)] = True
    return flipped


def score_with_cleanlab(features: Features, labels: np.ndarray, inverse_penalty: float) -> np.ndarray:
    """Score each (photo, word) pair by cleanlab, on a 5-fold logistic probe of the audit's embeddings."""
    from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.neural_network import MLPClassifier

    config = DEFAULT_CONFIG.learned
    embedding = Embedding.fit_model(features[: config.sample_count], config=config.embedding)
    inputs = KernelParameters.from_config(config.kernel_ridge).concatenate_embeddings(
        embedding.embed_photos(features)
    )
    # Without a hidden layer, this is one logistic regression for each word.
    probe = MLPClassifier((), solver="lbfgs", alpha=1 / inverse_penalty, max_iter=100, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        folds = KFold(5, shuffle=True, random_state=0)
        probabilities = cross_val_predict(probe, inputs, labels, cv=folds, method="predict_proba")
    word_lists = [np.flatnonzero(row).tolist() for row in labels]
    return 1 - get_label_quality_scores_per_class(word_lists, probabilities)


def measure_average_precision(
    data_directory: Path, names: Sequence[str] = tuple(_PROBE_INVERSE_PENALTIES)
) -> Iterator[ResultRow]:
    from sklearn.metrics import average_precision_score

    gains = []
    for name in names:
        photos = sorted(load_dataset(data_directory / name).training, key=lambda photo: photo.digest)
        _, features = extract_features(photos, Extractor("dinov2"), ignore_progress)
        vocabulary = sorted({word for photo in photos for word in photo.keywords})
        labels = KeywordMatrix.from_keywords(
            (photo.keywords for photo in photos), vocabulary
        ).matrix.toarray()
        precisions = []
        for seed in _REPORTED_SEEDS:
            flipped, scores = flip_keywords(labels, seed), np.zeros(labels.shape)
            noisy_photos = [
                replace(photo, keywords=tuple(compress(vocabulary, row)))
                for photo, row in zip(photos, flipped, strict=True)
            ]
            for photo_index, suspects in find_suspect_keywords(noisy_photos, features).items():
                for word, score, _ in suspects:
                    scores[photo_index, vocabulary.index(word)] = score
            peer_scores = score_with_cleanlab(features, flipped, _PROBE_INVERSE_PENALTIES[name])
            is_flipped = (flipped != labels).ravel()
            precisions.append([average_precision_score(is_flipped, s.ravel()) for s in (scores, peer_scores)])
        precision, peer_precision = np.mean(precisions, axis=0)
        gains.append(precision - peer_precision)
        yield (
            f"{name}: average precision, against cleanlab",
            f"{precision:.3f} against {peer_precision:.3f}",
            "higher",
        )
    yield "Mean gain in average precision", f"{np.mean(gains):.3f}", "≥ .05"
