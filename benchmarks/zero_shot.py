"""The contribution of text embeddings to photo-level accuracy under `semantic`."""

import string
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import baselines
from benchmarks.common import ResultRow
from benchmarks.photo_words import (
    build_probe_inputs,
    compute_micro_f1,
    replace_keywords,
    sample_photos,
    train_photo_level_space,
)
from engine import Extractor, Method, load_dataset
from engine.metrics.multilabel import compute_word_metrics
from engine.regions.features import extract_features
from engine.regions.text_embeddings import embed_texts
from engine.types.dataset import Dataset
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.errors import ignore_progress

_SEMANTIC = Method("semantic")
_DRAW_COUNT = 3
_PUBLISHED_CAPTION = "this is a photo of {}."


def measure_corel(data_directory: Path) -> Iterator[ResultRow]:
    dataset = load_dataset(data_directory / "corel5k")
    yield "Corel5k top-5 F1, `semantic`, all keywords", f"{_compute_top_five_f1(dataset):.3f}", "≥ .60"
    for count, target in ((0, "≥ .42"), (60, ""), (300, "≥ .47")):
        f1 = np.mean([_compute_top_five_f1(subset) for subset in _sample_few_shot_datasets(dataset, count)])
        yield f"The same from the vocabulary and {count} keyworded photos", f"{f1:.3f}", target
    generator = np.random.default_rng(0)
    nonsense = {
        word: "".join(generator.choice(list(string.ascii_lowercase), 7)) for word in _get_vocabulary(dataset)
    }
    photos = (replace(p, keywords=tuple(nonsense.get(w, w) for w in p.keywords)) for p in dataset.photos)
    renamed = replace(dataset, photos=tuple(photos))
    result = f"{_compute_top_five_f1(renamed):.3f}; `dinov2` {_compute_top_five_f1(renamed, Method()):.3f}"
    yield "The same with all keywords, each replaced by a nonsense string", result, "no worse than `dinov2`"


def measure_zero_shot(data_directory: Path) -> Iterator[ResultRow]:
    for name in ("voc2007", "msrc21"):
        dataset = load_dataset(data_directory / name)
        cases = (
            ("`semantic` from the words alone", next(_sample_few_shot_datasets(dataset, 0)), _SEMANTIC),
            ("`semantic` from keywords", dataset, _SEMANTIC),
            ("`dinov2` from keywords", dataset, Method()),
        )
        for title, training_dataset, method in cases:
            yield (
                f"Micro-F1 on {name}, {title}",
                f"{compute_micro_f1(train_photo_level_space(training_dataset, method), dataset.test):.3f}",
                "",
            )


def measure_peers(data_directory: Path) -> Iterator[ResultRow]:
    dataset, extractor = load_dataset(data_directory / "corel5k"), Extractor("semantic")
    vocabulary = _get_vocabulary(dataset)
    targets = KeywordMatrix.from_keywords((photo.keywords for photo in dataset.test), vocabulary)
    texts = embed_texts(vocabulary, extractor, templates=(_PUBLISHED_CAPTION,))
    cosines = extract_features(dataset.test, extractor, ignore_progress)[1].siglip_embeddings @ texts.T
    yield (
        "Corel5k top-5 F1, plain zero-shot SigLIP 2",
        f"{baselines.evaluate_top_five(cosines, targets)['f1']:.3f}",
        "",
    )
    for title, datasets in (("300", list(_sample_few_shot_datasets(dataset, 300))), ("all", [dataset])):
        scores = []
        for subset in datasets:
            training_set, test_inputs, _ = build_probe_inputs(subset, "semantic")
            probe = baselines.select_by_top_five(baselines.PROBES, training_set)
            probabilities = np.zeros(cosines.shape)  # Words that it has no example of count against it too.
            probabilities[:, np.isin(vocabulary, training_set.vocabulary)] = baselines.predict_scores(
                probe, training_set, test_inputs
            )
            scores.append(baselines.evaluate_top_five(probabilities, targets)["f1"])
        yield f"The same, logistic probe on our features, {title} photos", f"{np.mean(scores):.3f}", ""


def _get_vocabulary(dataset: Dataset) -> tuple[str, ...]:
    return tuple(sorted({word for photo in dataset.training for word in photo.keywords}))


def _sample_few_shot_datasets(dataset: Dataset, count: int) -> Iterator[Dataset]:
    for seed in range(_DRAW_COUNT if count else 1):
        photos = sample_photos(dataset.training, count, np.random.default_rng(seed))
        subset = replace_keywords(dataset, {photo: photo.keywords for photo in photos})
        yield replace(subset, words=_get_vocabulary(dataset))


def _compute_top_five_f1(dataset: Dataset, method: Method = _SEMANTIC) -> float:
    space, photos = train_photo_level_space(dataset, method), dataset.test
    features = extract_features(photos, Extractor(method.descriptor), ignore_progress)[1]
    words = space.predict_captions(photos, features, space.predict_words(photos, features, ignore_progress))
    return float(
        compute_word_metrics(
            words, KeywordMatrix.from_keywords((p.keywords for p in photos), space.vocabulary)
        )["f1"]
    )
