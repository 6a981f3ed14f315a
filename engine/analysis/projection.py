"""A two-dimensional projection of a feature space: PCA for a preview, and then t-SNE."""

import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from math import ceil

import numpy as np

from engine.analysis.embeddings import (
    PointLabels,
    check_arguments,
    count_points_per_photo,
    iterate_vectors,
    label_points,
)
from engine.analysis.result_cache import find_result, get_or_compute, store_result
from engine.analysis.study import Study
from engine.training.training_key import serialize_labels
from engine.utils.arrays import l2_normalize
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.serialization import serialize_document

_CACHE_KIND = "projection-1"
_PREVIEW_PHOTO_COUNT = 128
_MAX_FIT_POINT_COUNT = 10_000  # PCA and t-SNE are fitted on a sample of this size, and transform the rest.
_MIN_TSNE_POINT_COUNT = 10
_COMPONENT_COUNT = 128
_PERPLEXITY = 30
_EXAGGERATED_ITERATION_COUNT, _ITERATION_COUNT, _TRANSFORM_ITERATION_COUNT = 125, 250, 50
_ITERATIONS_PER_REPORT = 5
_TRANSFORM_BATCH_SIZE = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """Segments or photos as points in a plane. A zero vector has no direction, and so no point.

    Attributes:
        unit: "segments" or "photos".
        photo_indices: Each point's index in the dataset's photos, shape (point_count,).
        segment_indices: Each point's segment index across levels, shape (point_count,); 0 for photos.
        positions: (x, y) from 0 to 1: float32, shape (point_count, 2).
        labels: The predicted words, indexed by `[photo_indices, segment_indices]`.
        zero_vector_count: The number of segments or photos that match no training photo under `paper`.
        is_final: False for a linear preview, which may cover only a sample of the photos.
    """

    unit: str
    photo_indices: np.ndarray
    segment_indices: np.ndarray
    positions: np.ndarray
    labels: PointLabels
    zero_vector_count: int
    is_final: bool

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"<Projection of {len(self)} {self.unit}>"

    @property
    def point_ids(self) -> np.ndarray:
        """Each point's flat index into `labels`, which identifies it in any projection of the same unit."""
        return self.photo_indices * self.labels.scores.shape[1] + self.segment_indices


def compute_projection(
    study: Study, unit: str = "segments", progress: Progress = ignore_progress
) -> Projection:
    """Project each `unit`, "segments" or "photos", with t-SNE at the `study`'s threshold. It is cached."""
    check_arguments(study, unit)
    return deque(generate_projections(study, unit, progress, has_preview=False), maxlen=1)[0]


def generate_projections(
    study: Study, unit: str, progress: Progress = ignore_progress, *, has_preview: bool = True
) -> Iterator[Projection]:
    """Yield the PCA of a sample, the PCA of all points and their t-SNE; or only the last, if it is cached."""
    photos, space = study.dataset.photos, study.space
    # In the order of digests, any prefix is a random sample that does not depend on file names.
    order = sorted(range(len(photos)), key=lambda index: photos[index].digest)
    threshold = None if space.rule.is_calibrated else space.threshold
    cache_arguments = space, study.extractor, _CACHE_KIND, photos, [unit, threshold]

    def load_labels() -> PointLabels:
        adapter_checksum = zlib.crc32(serialize_document(space.mask_adapter and space.mask_adapter.model))
        key_parts = [
            unit,
            threshold,
            adapter_checksum,
            [(photo.split, serialize_labels(photo)) for photo in photos],
        ]
        vocabulary, word_indices, scores = get_or_compute(
            space,
            study.extractor,
            f"{_CACHE_KIND}-labels",
            photos,
            [*key_parts, zero_vector_count, len(point_ids)],  # The counts change if a photo becomes readable.
            lambda: (photos, label_points(study, unit, order, progress=progress)),
        )
        return PointLabels(tuple(vocabulary), word_indices, scores)

    def create_projection(positions: np.ndarray, labels: PointLabels, is_final: bool = False) -> Projection:
        photo_indices, segment_indices = np.divmod(point_ids, count_points_per_photo(study, unit))
        positions = _normalize_positions(positions)
        return Projection(
            unit, photo_indices, segment_indices, positions, labels, zero_vector_count, is_final
        )

    if cached := find_result(*cache_arguments):
        point_ids, positions, zero_vector_count = cached
        yield create_projection(positions, load_labels(), is_final=True)
        return
    if has_preview and len(order) > 2 * _PREVIEW_PHOTO_COUNT:
        sample = order[:_PREVIEW_PHOTO_COUNT]
        _, point_ids, components, zero_vector_count = _compute_components(study, unit, sample, 2, progress)
        yield create_projection(components, label_points(study, unit, sample, progress=progress))
    usable_indices, point_ids, components, zero_vector_count = _compute_components(
        study, unit, order, _COMPONENT_COUNT, progress
    )
    projection = create_projection(components[:, :2], load_labels())
    if has_preview:
        yield projection
    positions = compute_tsne(components, progress)
    usable_photos = [photos[index] for index in usable_indices]
    store_result(*cache_arguments, usable_photos, [point_ids, positions, zero_vector_count])
    yield create_projection(positions, projection.labels, is_final=True)


def compute_tsne(components: np.ndarray, progress: Progress = ignore_progress) -> np.ndarray:
    """Fit t-SNE on the first points, and embed the others among their nearest neighbors.

    Args:
        components: Principal components of points in random order, shape (point_count, component_count).

    Returns:
        Shape (point_count, 2).
    """
    if len(components) < _MIN_TSNE_POINT_COUNT:
        return components[:, :2]
    progress("Finding neighbors", 0, 0)
    try:
        from openTSNE import TSNE
    except ModuleNotFoundError as error:
        raise RegionlensError(
            "The t-SNE layout needs openTSNE, which has no wheel for Linux or Windows on Arm. "
            "Install a C++ compiler, then run `pip install openTSNE`."
        ) from error

    vectors = l2_normalize(components)  # Truncation shortens rare vectors, which would become neighbors.
    sample, iteration_count = vectors[:_MAX_FIT_POINT_COUNT], 0

    def report_iterations(*_: object) -> None:
        nonlocal iteration_count
        iteration_count += _ITERATIONS_PER_REPORT
        progress("Running t-SNE", iteration_count, _EXAGGERATED_ITERATION_COUNT + _ITERATION_COUNT)

    noise = np.random.default_rng(0).normal(0, 0.01, (len(sample), 2))  # Separates identical vectors.
    embedding = TSNE(
        perplexity=min(_PERPLEXITY, (len(sample) - 1) // 3),
        early_exaggeration_iter=_EXAGGERATED_ITERATION_COUNT,
        n_iter=_ITERATION_COUNT,
        initialization=1e-4 * (sample[:, :2] / max(sample[:, 0].std(), 1e-6) + noise),
        neighbors="exact",
        callbacks=report_iterations,
        callbacks_every_iters=_ITERATIONS_PER_REPORT,
        random_state=0,
    ).fit(sample)
    embedding.gradient_descent_params["callbacks"] = None
    batches = [embedding]
    for start in range(len(sample), len(vectors), _TRANSFORM_BATCH_SIZE):
        progress("Adding points", start, len(vectors))
        batch = vectors[start : start + _TRANSFORM_BATCH_SIZE]
        batches.append(embedding.transform(batch, k=3, n_iter=_TRANSFORM_ITERATION_COUNT))
    return np.concatenate([np.asarray(batch) for batch in batches])


def _compute_components(
    study: Study, unit: str, photo_indices: Sequence[int], component_count: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Compute the principal components of the nonzero vectors, scaled to unit length, batch by batch.

    Returns:
        The readable photos' indices; the points' ids; their components, float32, shape (point_count,
        `component_count`); and the number of zero vectors.
    """
    usable_batches, id_batches = [], []
    points_per_photo = count_points_per_photo(study, unit)

    def iterate_unit_vectors() -> Iterator[np.ndarray]:
        for indices, vectors in iterate_vectors(study, unit, photo_indices, progress):
            is_nonzero = vectors.any(axis=2)
            usable_batches.append(indices)
            id_batches.append((indices[:, None] * points_per_photo + np.arange(points_per_photo))[is_nonzero])
            yield l2_normalize(vectors[is_nonzero].astype(np.float32))

    batches = iterate_unit_vectors()
    first_batch = next(batches)
    fit_batch_count = ceil(_MAX_FIT_POINT_COUNT / max(1, len(first_batch)))
    sample = np.concatenate([first_batch, *islice(batches, fit_batch_count - 1)])
    mean, axes = _fit_pca(sample, component_count)
    components = np.concatenate([batch @ axes - mean @ axes for batch in chain([sample], batches)])
    usable_indices, point_ids = np.concatenate(usable_batches), np.concatenate(id_batches)
    return usable_indices, point_ids, components, len(usable_indices) * points_per_photo - len(point_ids)


def _fit_pca(sample: np.ndarray, component_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the principal axes, shape (dimension_count, `component_count`), zero-padded."""
    from sklearn.utils.extmath import randomized_svd

    mean = sample.sum(axis=0) / np.float32(max(1, len(sample)))
    axes = np.zeros((sample.shape[1], component_count), np.float32)
    if rank := min(component_count, *sample.shape):
        axes[:, :rank] = randomized_svd(sample - mean, rank, n_iter=2, random_state=0)[2].T
    return mean, axes


def _normalize_positions(positions: np.ndarray) -> np.ndarray:
    """Scale each axis to the range 0 to 1. A constant axis becomes 0.5."""
    if not len(positions):
        return np.zeros((0, 2), np.float32)
    low, high = positions.min(axis=0), positions.max(axis=0)
    normalized = (positions - (low + high) / 2) / np.maximum(high - low, 1e-6) + 0.5
    return normalized.clip(0, 1).astype(np.float32)
