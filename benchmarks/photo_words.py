"""Photo-level accuracy with small vocabularies, near-duplicates, uninformative keywords and reviews."""

import csv
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from benchmarks import baselines
from benchmarks.common import ResultRow
from engine import Extractor, Method, evaluate, load_dataset
from engine.inference.space import Space
from engine.models.training_set import TrainingSet
from engine.regions.features import extract_features
from engine.training.inputs import build_training_set, extract_training_set
from engine.training.train import fit_approaches
from engine.types.dataset import Dataset, Photo
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.errors import ignore_progress

_MSRC_SUBJECTS = "aeroplane bicycle bird boat book car cat chair cow dog flower sheep sign"
_DRAW_COUNT, _DUPLICATE_DRAW_COUNT = 10, 4
_SCENE_COUNT, _SHOT_COUNT, _MAX_CROP_FRACTION = 150, 3, 0.1


def train_photo_level_space(dataset: Dataset, method: Method = Method()) -> Space:  # noqa: B008 - frozen
    """Train without the single levels and the patch classifier, which do not affect a photo's words."""
    training_set = build_training_set(dataset, method, Extractor(method.descriptor), ignore_progress)
    return next(fit_approaches(replace(training_set, regions=lambda photos: ()), method, ignore_progress))


def predict_with_targets(space: Space, photos: Sequence[Photo]) -> tuple[np.ndarray, np.ndarray]:
    """Return the predicted and the true indicator matrices: bool, shape (photo_count, word_count)."""
    features = extract_features(photos, Extractor(space.method.descriptor), ignore_progress)[1]
    words = space.predict_words(photos, features, ignore_progress).get_words_at(space.threshold)
    targets = (
        KeywordMatrix.from_keywords((photo.keywords for photo in photos), space.vocabulary).to_dense() > 0
    )
    predicted = np.zeros_like(targets)
    predicted[words["photo"], words["word"]] = True
    return predicted, targets


def compute_micro_f1(space: Space, photos: Sequence[Photo]) -> float:
    predicted, targets = predict_with_targets(space, photos)
    return 2 * (predicted & targets).sum() / (predicted.sum() + targets.sum())


def replace_keywords(dataset: Dataset, keywords: Mapping[Photo, Sequence[str]]) -> Dataset:
    """Give the training photos these keywords, and none to the others. The test split is unchanged."""
    photos = (replace(photo, keywords=tuple(keywords.get(photo, ()))) for photo in dataset.training)
    return replace(dataset, photos=(*photos, *dataset.test))


def sample_photos(photos: Sequence[Photo], count: int, generator: np.random.Generator) -> list[Photo]:
    return [photos[index] for index in generator.permutation(len(photos))[:count]]


def build_probe_inputs(
    dataset: Dataset, descriptor: str = "dinov2"
) -> tuple[TrainingSet, np.ndarray, KeywordMatrix]:
    """Return the training set, and the test photos' embeddings and keyword matrix."""
    extractor = Extractor(descriptor)
    training_set = extract_training_set(dataset.training, extractor, ignore_progress)
    targets = KeywordMatrix.from_keywords((photo.keywords for photo in dataset.test), training_set.vocabulary)
    return (
        training_set,
        baselines.embed_photos(training_set, extract_features(dataset.test, extractor, ignore_progress)[1]),
        targets,
    )


def measure_small_vocabularies(data_directory: Path) -> Iterator[ResultRow]:
    msrc, voc = load_dataset(data_directory / "msrc21"), load_dataset(data_directory / "voc2007")
    voc_words = sorted({word for photo in voc.training for word in photo.keywords})
    for count in (1, 2, 4, 8):
        result = _evaluate_small_vocabulary(msrc, _MSRC_SUBJECTS.split(), count, 10)
        yield f"Ten photos for each of {count} MSRC-21 words", result, "≤ 3%; ≥ .85"
    result = _evaluate_small_vocabulary(msrc, _MSRC_SUBJECTS.split(), 1, 5, is_isolated=True)
    yield "Five photos of one MSRC-21 word, alone in their folder", result, ""
    for count in (1, 4):
        yield (
            f"Ten photos for each of {count} VOC 2007 words",
            _evaluate_small_vocabulary(voc, voc_words, count, 10),
            "",
        )


def _evaluate_small_vocabulary(
    dataset: Dataset, words: list[str], count: int, item: int, is_isolated: bool = False
) -> str:
    false_positive_rates, recalls = [], []
    for seed in range(_DRAW_COUNT):
        generator = np.random.default_rng(seed)
        vocabulary = set(generator.choice(words, count, replace=False).tolist())
        photos = (
            photo
            for word in sorted(vocabulary)
            for photo in sample_photos([p for p in dataset.training if word in p.keywords], item, generator)
        )
        subset = replace_keywords(
            dataset, {photo: sorted(vocabulary.intersection(photo.keywords)) for photo in photos}
        )
        space = train_photo_level_space(
            replace(subset, photos=tuple(subset.training)) if is_isolated else subset
        )
        predicted, targets = predict_with_targets(space, dataset.test)
        false_positive_rates.append(predicted[~targets.any(axis=1)].any(axis=1).mean())
        recalls.append(predicted[targets].mean())
    return f"unrelated photos given a word {np.mean(false_positive_rates):.1%}; recall {np.mean(recalls):.2f}"


def measure_near_duplicates(data_directory: Path) -> Iterator[ResultRow]:
    corel = load_dataset(data_directory / "corel5k")
    draws = [
        _compare_estimated_with_test_f1(corel, np.random.default_rng(seed))
        for seed in range(_DUPLICATE_DRAW_COUNT)
    ]
    result = "`evaluate` {:.3f}, `train` {:.3f}, new photos {:.3f}".format(*np.mean(draws, axis=0))
    gaps = ", ".join(f"{estimated - actual:+.2f}" for estimated, _, actual in draws)
    title = f"Micro-F1 from {_SHOT_COUNT} shots of each of {_SCENE_COUNT} Corel5k photos"
    yield title, f"{result}; the gap in each draw {gaps}", "within .05"


def _compare_estimated_with_test_f1(
    corel: Dataset, generator: np.random.Generator
) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as name:
        rows = [("image", "keywords")]
        for index, photo in enumerate(sample_photos(corel.training, _SCENE_COUNT, generator) * _SHOT_COUNT):
            _make_near_duplicate(Image.open(photo.path).convert("RGB"), generator).save(
                Path(name, f"{index}.jpg"), quality=90
            )
            rows.append((f"{index}.jpg", ";".join(photo.keywords)))
        with Path(name, "keywords.csv").open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream).writerows(rows)
        shots = load_dataset(name)
        estimated = evaluate(shots)["approaches"]["Multi-Seg"]["at_threshold"]["micro_f1"]
        space = train_photo_level_space(shots)
    held_out = space.validation["Multi-Seg"].get_metrics_at(space.threshold)["micro_f1"]
    return estimated, held_out, compute_micro_f1(space, corel.test)


def _make_near_duplicate(image: Image.Image, generator: np.random.Generator) -> Image.Image:
    left, top, right, bottom = generator.uniform(0, _MAX_CROP_FRACTION / 2, 4) * np.tile(image.size, 2)
    box = (left, top, image.width - right, image.height - bottom)
    shot = image.resize(image.size, Image.Resampling.BICUBIC, box)
    return ImageEnhance.Brightness(shot).enhance(generator.uniform(0.9, 1.1))


def measure_review_effects(data_directory: Path) -> Iterator[ResultRow]:
    msrc, generator = load_dataset(data_directory / "msrc21"), np.random.default_rng(0)
    base_keywords = {photo: photo.keywords for photo in sample_photos(msrc.training, 80, generator)}
    tagged = {photo: (*base_keywords.get(photo, ()), "2024") for photo in msrc.training}
    plain, with_tag = (
        _count_true_positives(train_photo_level_space(replace_keywords(msrc, item)), msrc).total()
        for item in (base_keywords, tagged)
    )
    yield "MSRC-21 keywords found from 80 photos; with `2024` on all 335", f"{plain}; {with_tag}", "no fewer"

    corel = load_dataset(data_directory / "corel5k")
    base_keywords = {photo: photo.keywords for photo in sample_photos(corel.training, 300, generator)}
    accepted = {}
    for word, source_words, count in (
        ("sunset", {"sunset", "sun"}, 70),
        ("Rajah", {"tiger"}, 10),
        ("Knut", {"polar"}, 10),
    ):
        candidates = [
            photo
            for photo in corel.training
            if photo not in base_keywords and source_words.intersection(photo.keywords)
        ]
        accepted |= dict.fromkeys(sample_photos(candidates, count, generator), (word,))
    reviewed = [replace(photo, keywords=words, accepted=words) for photo, words in accepted.items()]
    before, names = replace_keywords(corel, base_keywords), {photo.name for photo in reviewed}
    after = replace(
        before, photos=(*reviewed, *(photo for photo in before.photos if photo.name not in names))
    )
    spaces = [train_photo_level_space(before), train_photo_level_space(after)]
    counts_before, counts_after = (
        Counter({**_count_true_positives(space, corel), "sunset": 0}) for space in spaces
    )
    yield (
        "Corel5k from 300 photos, after accepting 70 sunsets and two new words",
        f"other words found: {counts_before.total()} to {counts_after.total()}; "
        f"threshold {spaces[0].threshold} to {spaces[1].threshold}",
        "no fewer",
    )


def _count_true_positives(space: Space, dataset: Dataset) -> Counter[str]:
    predicted, targets = predict_with_targets(space, dataset.test)
    return Counter(dict(zip(space.vocabulary, (predicted & targets).sum(axis=0).tolist(), strict=True)))
