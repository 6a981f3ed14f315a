"""Tasks that combine several engine calls. Worker processes import this module, so it has no Qt."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engine.analysis.active_learning import UncertainPoint, changed_photos, check_next
from engine.analysis.comparison import Comparison, ThresholdPair, compare
from engine.analysis.dataset_predictions import DatasetPredictions
from engine.analysis.learning_curve import LearningCurve, compute_learning_curve
from engine.analysis.preliminary_space import train_preliminary_space
from engine.analysis.study import Study
from engine.analysis.suggestions import count_training_keywords, find_uncached_photos, predict_incrementally
from engine.datasets.ground_truth import GroundTruth, find_ground_truth
from engine.editing.review import Review
from engine.export import tables
from engine.inference.evidence import Evidence
from engine.inference.photo_prediction import PhotoPrediction
from engine.inference.space import Space
from engine.inference.space_file import load_space, save_space
from engine.models.method import Method
from engine.regions.extractor import Extractor
from engine.training.train import find_trained_space, get_bundled_space_path, train
from engine.types.dataset import Dataset, Photo, SkippedFile
from engine.types.runtime import RuntimeOptions
from engine.utils.cache import Cache
from engine.utils.errors import Cancelled, Progress, RegionlensError
from engine.visualization.colors import get_word_colors
from engine.workspace.changes import adopt_space, mark_as_trained_on
from engine.workspace.workspace import Workspace


class PreparedDataset(NamedTuple):
    dataset: Dataset
    review: Review
    word_counts: dict[str, int]
    ground_truth: GroundTruth | None
    truth_description: str  # The location of the ground truth, or the reason that it is unusable.
    new_photo_indices: frozenset[int]


class EvidenceSource(NamedTuple):
    evidence: Evidence
    photo: Photo | None  # None if the training photo was not found.


class FoundSpace(NamedTuple):
    space: Space | None
    path: Path | None = None  # The user's file that holds it.
    is_stored: bool = False  # It came from the dataset's workspace.
    error_message: str = ""  # Why the stored space is unusable.


class NetworkNotReady(Cancelled):
    """The photo needs a network that must first be downloaded or built, in a cancellable job."""


def predict_photo(study: Study, photo: Photo) -> PhotoPrediction:
    if not study.extractor.is_ready(photo):
        raise NetworkNotReady
    return study.place(photo)


def prepare_dataset(dataset: Dataset, workspace: Workspace) -> PreparedDataset:
    review = Review.open(dataset)
    dataset = review.apply(dataset)
    counts, new_photo_indices = count_training_keywords(dataset), workspace.find_new_photos(dataset)
    try:
        return PreparedDataset(dataset, review, counts, *find_ground_truth(dataset), new_photo_indices)
    except RegionlensError as error:
        return PreparedDataset(dataset, review, counts, None, str(error), new_photo_indices)


def generate_dataset_predictions(study: Study, progress: Progress) -> Iterator[DatasetPredictions]:
    """Yield growing predictions without their photos, which the user may have reviewed meanwhile."""
    for predictions in predict_incrementally(study, progress):
        yield predictions.with_photos(())


def read_space(path: Path, dataset: Dataset) -> Space:
    return _precompute_colors(adopt_space(load_space(path), dataset))


def write_space(study: Study, path: Path, overwrite: bool) -> None:
    save_space(study.taught_space, path, overwrite=overwrite)


def train_space(
    dataset: Dataset,
    method: Method,
    progress: Progress,
    runtime: RuntimeOptions,
    words: Sequence[str] = (),
    use_masks: bool = False,
) -> Space:
    space = train(dataset, method, words=words, use_masks=use_masks, progress=progress, runtime=runtime)
    return _precompute_colors(mark_as_trained_on(space, dataset))


def generate_spaces(
    dataset: Dataset, method: Method, progress: Progress, runtime: RuntimeOptions
) -> Iterator[Space]:
    """Yield a preliminary space if many photos without keywords lack features, and then the full one."""
    extractor = Extractor(method.descriptor, method.levels, runtime=runtime)
    if preliminary_space := train_preliminary_space(dataset, method, extractor, progress):
        yield _precompute_colors(preliminary_space)
    yield train_space(dataset, method, progress, runtime)


def load_cached_space(dataset: Dataset, method: Method, cache: Cache) -> Space | None:
    space = find_trained_space(dataset, method, cache=cache)
    return space and _precompute_colors(mark_as_trained_on(space, dataset))


def find_existing_space(
    find_stored_space: Callable[[], Space | None],
    dataset: Dataset,
    method: Method,
    cache: Cache,
    saved_path: Path | None,
) -> FoundSpace:
    """Find a space without training: stored, at `saved_path`, up to date, or else bundled and outdated."""

    def read_if_usable(path: Path | None) -> Space | None:
        with suppress(RegionlensError):
            if path and (space := read_space(path, dataset)).method == method:
                return space
        return None

    saved_space, error_message = read_if_usable(saved_path), ""
    try:
        if space := find_stored_space():
            # Save replaces the file without asking, so it must hold the same space.
            is_saved = saved_space and _get_training_data(saved_space) == _get_training_data(space)
            return FoundSpace(_precompute_colors(space), saved_path if is_saved else None, is_stored=True)
    except RegionlensError as error:
        error_message = str(error)
    if saved_space:
        return FoundSpace(saved_space, saved_path)
    space = load_cached_space(dataset, method, cache) or read_if_usable(
        get_bundled_space_path(dataset.root, method)
    )
    return FoundSpace(space, error_message=error_message)


def _get_training_data(space: Space) -> tuple[object, ...]:
    index = space.training_index
    return space.method, space.vocabulary, index.digests, index.keywords.word_indices.tobytes()


def _precompute_colors(space: Space) -> Space:
    """Fill the cached colors, which for hundreds of words would stall the GUI thread."""
    get_word_colors(space.word_usage)
    return space


def find_evidence_sources(
    study: Study, find_evidence: Callable[[], list[Evidence]]
) -> tuple[EvidenceSource, ...]:
    return tuple(
        EvidenceSource(evidence, study.find_training_photo(evidence)) for evidence in find_evidence()
    )


def find_changed_photos(before: Study, after: Study, threshold: float, progress: Progress) -> list[int]:
    return changed_photos(before, after, threshold, _list_analyzed_indices(after), progress)


def compute_learning_curve_at(study: Study, threshold: float, progress: Progress) -> LearningCurve | None:
    return compute_learning_curve(study.with_space(study.space.with_threshold(threshold)), progress)


def find_uncertain_points(
    study: Study, checked_indices: Collection[int], progress: Progress
) -> list[UncertainPoint]:
    return check_next(study, among=_list_analyzed_indices(study, checked_indices), progress=progress)


def _list_analyzed_indices(study: Study, excluded_indices: Collection[int] = ()) -> list[int]:
    photos = study.dataset.photos
    return sorted(
        set(range(len(photos))).difference(find_uncached_photos(photos, study.extractor), excluded_indices)
    )


def generate_comparisons(
    first: Study, second: Study, split: str, names: tuple[str, str], progress: Progress
) -> Iterator[Comparison]:
    """Yield a comparison of word metrics, then one with segmentation metrics if the dataset has masks."""
    for should_score_maps in (False, True) if first.truth else (False,):
        comparison = compare(first, second, split, names=names, maps=should_score_maps, progress=progress)
        comparison.metrics  # noqa: B018 - fills the cached property outside the GUI thread
        yield comparison


def write_comparison(
    comparison: Comparison, thresholds: ThresholdPair, path: Path, overwrite: bool, progress: Progress
) -> Sequence[SkippedFile]:
    tables.write_comparison_table(comparison, path, thresholds, overwrite=overwrite)
    return ()
