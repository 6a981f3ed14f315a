"""Training a space, with its threshold chosen on held-out training photos."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from engine.datasets.ground_truth import get_class_names
from engine.datasets.load import resolve_dataset
from engine.inference.migrations import FORMAT_VERSION
from engine.inference.space import Space
from engine.inference.space_file import SPACE_SUFFIX, load_space
from engine.models.config import DEFAULT_CONFIG, TrainingConfig
from engine.models.diagnostics import UninformativeKeywords
from engine.models.method import Method
from engine.models.rule_types import RULE_TYPES
from engine.models.threshold_tuning import check_target_precision
from engine.models.training_index import TrainingIndex
from engine.models.training_set import TrainingSet
from engine.regions.descriptors import get_descriptor
from engine.regions.extractor import Extractor
from engine.training.inputs import TrainingInputs, add_zero_shot_words, build_training_set
from engine.training.mask_adaptation import adapt_to_masks
from engine.training.mask_keywords import add_mask_keywords, require_ground_truth
from engine.training.training_key import compute_training_key
from engine.types.dataset import Dataset
from engine.types.runtime import RuntimeOptions
from engine.utils.cache import Cache
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.serialization import deserialize_document, serialize_document
from engine.utils.threads import limit_to_one_thread
from engine.utils.validation import ArgumentError, check_threshold, check_type
from engine.visualization.messages import describe_diagnostic

_MIN_MULTITHREADED_PHOTO_COUNT = 1000


def train(
    dataset: Dataset | Path | str,
    method: Method = Method(),  # noqa: B008 - frozen
    *,
    words: Iterable[str] = (),
    threshold: float | None = None,
    target_precision: float | None = None,
    use_masks: bool = False,
    unkeyworded: int = DEFAULT_CONFIG.sampling.unlabeled_count,
    cache: Cache | None = None,
    jobs: int | None = None,
    weights: Path | None = None,
    runtime: RuntimeOptions | None = None,
    progress: Progress = ignore_progress,
) -> Space:
    """Train a space on the photos outside the test split.

    Args:
        dataset: A `Dataset`, or what `load_dataset` takes: a directory, a manifest or "demo".
        method: The descriptor, rule and levels.
        words: Zero-shot words, in addition to the keywords and `dataset.words`. Each may be
            "word: description". They need the `semantic` descriptor.
        threshold: Overrides the threshold chosen on held-out photos, and is validated on them.
        target_precision: Gives each word its own threshold: see `Space.with_target_precision`.
        use_masks: Also learn from the dataset's ground-truth masks, whose classes become keywords. Edits and
            finished photos are always learned from.
        unkeyworded: Maximum number of photos without keywords that `learned` samples as unlabeled data.
        cache: The cache for regions. Defaults to the user's cache.
        jobs: Number of feature extraction processes. Defaults to one per core.
        weights: A directory with the network's weights, used instead of a download.
        runtime: Defaults for `cache`, `jobs` and `weights`, as one object.
        progress: Called with (stage, done, total).

    Example:
        >>> space = train("demo")
        >>> "sky" in space.vocabulary
        True
    """
    check_type("method", method, Method)
    if threshold is not None:
        check_threshold(threshold)
    if target_precision is not None:
        check_target_precision(target_precision, method)
    if not isinstance(unkeyworded, int) or unkeyworded < 0:
        raise ArgumentError(f"`unkeyworded` must be a non-negative integer; got {unkeyworded!r}.")
    runtime = RuntimeOptions.from_arguments(runtime, cache, jobs, weights)
    dataset = add_zero_shot_words(resolve_dataset(dataset, runtime, progress), words, method)
    if truth := require_ground_truth(dataset, method) if use_masks else None:
        dataset = add_mask_keywords(dataset, truth, lambda photo: photo.split != "test", progress)
    extractor = Extractor(method.descriptor, method.levels, runtime=runtime)
    config = DEFAULT_CONFIG.with_unlabeled_count(unkeyworded)
    training_set = build_training_set(dataset, method, extractor, progress, config)
    approaches = fit_approaches(training_set, method, progress, threshold, config)
    space = replace(
        next(approaches),
        training_key=compute_training_key(
            TrainingInputs.from_dataset(dataset, method, config), method, config
        ),
        classes=get_class_names(dataset),
    )
    for single_level_space in approaches:
        space.validation.update(single_level_space.validation)
    adapted_space = adapt_to_masks(space, dataset.photos, extractor, truth, progress)
    if truth:  # Only the adapted key covers the masks' content, so `find_trained_space` cannot find it.
        space = adapted_space
    else:
        space = replace(adapted_space, training_key=space.training_key)
        if threshold is None:
            extractor.cache.put_values({_make_cache_key(space.training_key): serialize_document(space)})
    return space if target_precision is None else space.with_target_precision(target_precision)


def find_trained_space(dataset: Dataset, method: Method, *, cache: Cache | None = None) -> Space | None:
    """Find a bundled or cached space with the training key of `dataset` and `method`."""
    training_key = compute_training_key(TrainingInputs.from_dataset(dataset, method), method, DEFAULT_CONFIG)
    with suppress(RegionlensError):
        if (space := load_space(get_bundled_space_path(dataset.root, method))).training_key == training_key:
            return replace(space, classes=get_class_names(dataset))
    key = _make_cache_key(training_key)
    cached = deserialize_document((cache or Cache.open()).get_values([key]).get(key))
    return cached and replace(cached, classes=get_class_names(dataset))


def get_bundled_space_path(directory: Path, method: Method) -> Path:
    """Return the path at which a dataset may bundle a space, so that it opens without training."""
    return directory / f"{method.descriptor}-{method.rule}{SPACE_SUFFIX}"


def fit_approaches(
    training_set: TrainingSet,
    method: Method,
    progress: Progress,
    threshold: float | None = None,
    config: TrainingConfig = DEFAULT_CONFIG,
) -> Iterator[Space]:
    """Fit a space for each of `method.approaches`, in order, at `threshold` or else its best threshold."""
    import scipy.linalg  # noqa: F401 - loaded now, so that its threads are limited too

    training_index = TrainingIndex.from_training_set(training_set)
    thresholds = RULE_TYPES[method.rule].get_threshold_grid(training_set.features)
    rule = None
    if threshold is not None:
        thresholds = np.union1d(thresholds, [threshold])
    for name, levels in method.approaches.items():

        def report_progress(stage: str, done: int, total: int, name: str = name) -> None:
            progress(f"{name}: {stage[0].lower()}{stage[1:]}", done, total)

        level_training_set = training_set.select_levels(levels)
        with (
            limit_to_one_thread()
            if len(level_training_set) < _MIN_MULTITHREADED_PHOTO_COUNT
            else nullcontext()
        ):
            rule, curves, best_threshold, diagnostics = RULE_TYPES[method.rule].train_rule(
                level_training_set, thresholds, rule, config, report_progress
            )
        notes = map(
            describe_diagnostic, (UninformativeKeywords(training_set.uninformative_words), *diagnostics)
        )
        level_method = replace(method, levels=levels)
        yield Space(
            level_method,
            get_descriptor(method.descriptor).recipe,
            compute_training_key(TrainingInputs(list(training_set.photos), []), level_method, config),
            level_training_set.vocabulary,
            best_threshold if threshold is None else float(threshold),
            training_index,
            rule,
            {name: curves},
            notes=tuple(filter(None, notes)),
        )


def _make_cache_key(training_key: str) -> str:
    return f"space-{FORMAT_VERSION}/{training_key}"
