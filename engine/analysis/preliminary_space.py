"""A preliminary space, for a quick start on a dataset with many photos that lack keywords."""

import os
from collections import deque
from dataclasses import replace

from engine.analysis.suggestions import find_uncached_photos
from engine.datasets.ground_truth import get_class_names
from engine.inference.space import Space
from engine.models.config import DEFAULT_CONFIG
from engine.models.method import Method
from engine.regions.extractor import Extractor
from engine.training.inputs import TrainingInputs, build_training_set
from engine.training.train import fit_approaches
from engine.types.dataset import Dataset
from engine.utils.errors import Progress

# Unkeyworded photos per keyworded photo in a preliminary space. Its run time grows by the same fraction.
_SAMPLE_FRACTION = 0.1
_MIN_SAMPLE_SIZE = 32
_PREFETCH_COUNT = 4  # The photos that are displayed first.


def train_preliminary_space(
    dataset: Dataset, method: Method, extractor: Extractor, progress: Progress
) -> Space | None:
    """Train only Multi-Seg, with a sample of the unkeyworded photos. None if that saves little time."""
    full_inputs = TrainingInputs.from_dataset(dataset, method)
    sample_size = max(_MIN_SAMPLE_SIZE, round(_SAMPLE_FRACTION * len(full_inputs.labeled_photos)))
    config = DEFAULT_CONFIG.with_unlabeled_count(sample_size)
    sampled_inputs = TrainingInputs.from_dataset(dataset, method, config)
    if (
        len(find_uncached_photos(full_inputs.unkeyworded[len(sampled_inputs.unkeyworded) :], extractor))
        <= sample_size
    ):
        return None
    # Extract in one call, since each call starts workers and loads the network.
    required_photos = [
        *dataset.photos[:_PREFETCH_COUNT],
        *sampled_inputs.labeled_photos,
        *sampled_inputs.unkeyworded,
    ]
    deque(extractor.iterate_regions(required_photos, progress, features_only=True), maxlen=0)
    space = next(
        fit_approaches(build_training_set(dataset, method, extractor, progress, config), method, progress)
    )
    # A random key keeps its cached results apart from those of any other space.
    return replace(space, training_key=os.urandom(16).hex(), classes=get_class_names(dataset))
