"""Extraction of photos' regions, from the cache where possible and otherwise in worker processes."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from operator import call
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from engine.io.fingerprint import get_fingerprint_key
from engine.networks.network import Network
from engine.regions.descriptor import Descriptor, Part, collect_networks
from engine.regions.descriptors import DEFAULT_DESCRIPTOR, DEFAULT_LEVELS, get_descriptor, parse_levels
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.types.runtime import RuntimeOptions
from engine.utils.allocator import raise_mmap_threshold
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError, Progress, ignore_progress
from engine.utils.process_pool import is_importable_in_worker, map_unordered
from engine.utils.threads import count_available_cores

_READ_BATCH_SIZE = 500
_SAVE_INTERVAL_SECONDS = 0.5
_MIN_PARALLEL_SECONDS = 1.0  # Seconds of work; starting a worker takes about half of that.
_DECODE_SECONDS_PER_MEGAPIXEL = 0.004


@dataclass(frozen=True, slots=True)
class PackedRegions:
    """One photo's regions in their compact serialized form, with one item of `data` for each part."""

    recipe: str
    levels: tuple[int, ...]
    parts: tuple[Part, ...]
    data: tuple[bytes, ...]

    def unpack_regions(self) -> Regions:
        raise_mmap_threshold()
        fields: dict[str, Any] = {}
        for part, data in zip(self.parts, self.data, strict=True):
            fields |= part.decode_fields(data, self.levels)
        areas = fields.pop("areas")
        regions = Regions(self.levels, recipe=self.recipe, **fields)
        vars(regions)["areas"] = areas  # Fills the cached property, to avoid recounting pixels.
        return regions

    def unpack_features(self) -> dict[str, Any]:
        """Decode the fields that `Features` stacks, without decompressing the maps."""
        features: dict[str, Any] = {}
        for part, data in zip(self.parts, self.data, strict=True):
            features |= part.decode_features(data, self.levels) if part.has_features else {}
        return features


class _Task(NamedTuple):
    photo: Photo
    missing_recipes: tuple[str, ...]  # Of the parts that are not cached.


class Extractor:
    """Segments photos, computes their descriptors and caches the results.

    Args:
        descriptor: A descriptor, or its name.
        levels: The number of segments at each level.
        cache: Defaults to the user's cache.
        jobs: The number of photos to process in parallel. Defaults to one per core.
        weights: A directory with the networks' weights, which replaces the download.
        runtime: Defaults for `cache`, `jobs` and `weights`, as one object.
    """

    STAGE = "Segmenting photos"  # The stage name passed to `progress`.

    def __init__(
        self,
        descriptor: str | Descriptor = DEFAULT_DESCRIPTOR,
        levels: tuple[int, ...] = DEFAULT_LEVELS,
        *,
        cache: Cache | None = None,
        jobs: int | None = None,
        weights: Path | None = None,
        runtime: RuntimeOptions | None = None,
    ) -> None:
        self.descriptor = descriptor if isinstance(descriptor, Descriptor) else get_descriptor(descriptor)
        self.levels = parse_levels(levels)
        self.runtime = RuntimeOptions.from_arguments(runtime, cache, jobs, weights)

    @property
    def cache(self) -> Cache:
        return self.runtime.cache

    @property
    def jobs(self) -> int:
        """The number of worker processes: `runtime.jobs`, or the descriptor's default for this machine."""
        return self.runtime.jobs or min(
            count_available_cores(), self.descriptor.max_jobs or count_available_cores()
        )

    def get_cache_key(self, photo: Photo, part: Part | None = None) -> str:
        """Return the cache key of `part` of `photo`. The default part is the segmentation."""
        recipe = (part or self.descriptor.parts[0]).recipe
        return f"{recipe}/{'-'.join(map(str, self.levels))}/{photo.digest}"

    def is_ready(self, photo: Photo | None = None) -> bool:
        """Return whether `photo`, or any new photo if None, needs no download and no graph to be built."""
        parts = self.descriptor.parts
        if photo:
            cached_keys = self.cache.find_cached_keys([self.get_cache_key(photo, part) for part in parts])
            parts = tuple(part for part in parts if self.get_cache_key(photo, part) not in cached_keys)
        return all(network.is_ready(self.cache, self.runtime.weights) for network in collect_networks(parts))

    def is_cached(self, photo: Photo) -> bool:
        """Return whether all parts of `photo` are cached, so that `regions` computes nothing."""
        keys = [self.get_cache_key(photo, part) for part in self.descriptor.parts]
        return self.cache.find_cached_keys(keys).issuperset(keys)

    def find_cached_photos(self, photos: Sequence[Photo]) -> list[int]:
        """Return the indices of the photos whose features are cached."""
        keys = [
            [self.get_cache_key(photo, part) for part in self.descriptor.parts if part.has_features]
            for photo in photos
        ]
        cached_keys = self.cache.find_cached_keys([key for photo_keys in keys for key in photo_keys])
        return [index for index, photo_keys in enumerate(keys) if cached_keys.issuperset(photo_keys)]

    def to_segmentation_extractor(self) -> "Extractor":
        """Return an extractor for the descriptor's first part, which produces the same segments."""
        segmentation_descriptor = self.descriptor.parts[0]
        assert isinstance(segmentation_descriptor, Descriptor)
        return Extractor(segmentation_descriptor, self.levels, runtime=self.runtime)

    def prepare_networks(self, progress: Progress = ignore_progress) -> None:
        """Download the weights and build the graphs that new photos need. Raises `WeightsError`."""
        for network in self.descriptor.all_networks:
            network.prepare_graph(self.cache, self.runtime.weights, progress)

    def regions(self, photo: Photo) -> Regions:
        """Return one photo's regions, without starting a worker pool. Raises `PhotoError`."""
        ((_, result),) = self.iterate_regions([photo])
        if isinstance(result, PhotoError):
            raise result
        return result.unpack_regions()

    def iterate_regions(
        self, photos: Sequence[Photo], progress: Progress = ignore_progress, *, features_only: bool = False
    ) -> Iterator[tuple[int, PackedRegions | PhotoError]]:
        """Yield each photo's index with its regions or its error, in any order.

        With `features_only`, the parts that `PackedRegions.unpack_features` does not use are not read.
        """
        self._check_weights()
        raise_mmap_threshold()
        parts = self.descriptor.parts
        requested_parts = tuple(part for part in parts if part.has_features or not features_only)
        skipped_parts = [part for part in parts if part not in requested_parts]
        indices_by_digest: dict[str, list[int]] = {}
        tasks = []
        done_count = 0
        for start in range(0, len(photos), _READ_BATCH_SIZE):
            progress(self.STAGE, done_count, len(photos))
            batch = photos[start : start + _READ_BATCH_SIZE]
            batch_data = self._read_cached_parts(batch, requested_parts)
            uncached_photos = [
                photo
                for photo, part_data in zip(batch, batch_data, strict=True)
                if len(part_data) < len(requested_parts)
            ]
            cached_keys = self.cache.find_cached_keys(
                [self.get_cache_key(photo, part) for photo in uncached_photos for part in skipped_parts]
            )
            for index, part_data in enumerate(batch_data, start):
                if len(part_data) == len(requested_parts):
                    done_count += 1
                    yield index, self._pack_regions(requested_parts, part_data)
                    continue
                if (photo := photos[index]).digest not in indices_by_digest:
                    missing_recipes = (
                        part.recipe
                        for part in parts
                        if part.recipe not in part_data and self.get_cache_key(photo, part) not in cached_keys
                    )
                    tasks.append(_Task(photo, tuple(missing_recipes)))
                indices_by_digest.setdefault(photo.digest, []).append(index)
        required_recipes = {recipe for task in tasks for recipe in task.missing_recipes}
        for network in collect_networks([part for part in parts if part.recipe in required_recipes]):
            # Prepared once here, so that the workers do not each build the graph.
            network.prepare_graph(self.cache, self.runtime.weights, progress)

        def report_progress() -> None:
            progress(self.STAGE, done_count, len(photos))

        pending_values: dict[str, bytes] = {}
        last_save_time = monotonic()
        try:
            with closing(self._run_tasks(tasks, parts, report_progress)) as results:
                for task, result in results:
                    if not isinstance(result, PhotoError):
                        computed_parts = (part for part in parts if part.recipe in task.missing_recipes)
                        pending_values |= {
                            self.get_cache_key(task.photo, part): result[part.recipe]
                            for part in computed_parts
                        }
                        if fingerprint := result[get_fingerprint_key(task.photo)]:
                            pending_values[get_fingerprint_key(task.photo)] = fingerprint
                    if monotonic() > last_save_time + _SAVE_INTERVAL_SECONDS:
                        self.cache.put_values(pending_values)
                        pending_values, last_save_time = {}, monotonic()
                    for index in indices_by_digest[task.photo.digest]:
                        done_count += 1
                        yield (
                            index,
                            result
                            if isinstance(result, PhotoError)
                            else self._pack_regions(requested_parts, result),
                        )
                    report_progress()
        finally:
            self.cache.put_values(pending_values)

    def _pack_regions(self, parts: tuple[Part, ...], part_data: dict[str, bytes]) -> PackedRegions:
        return PackedRegions(
            self.descriptor.recipe, self.levels, parts, tuple(part_data[part.recipe] for part in parts)
        )

    def _read_cached_parts(self, photos: Sequence[Photo], parts: Sequence[Part]) -> list[dict[str, bytes]]:
        """Read each photo's cached `parts`, as serialized data by recipe."""
        keys = [{part.recipe: self.get_cache_key(photo, part) for part in parts} for photo in photos]
        cached_values = self.cache.get_values([key for photo_keys in keys for key in photo_keys.values()])
        return [
            {recipe: cached_values[key] for recipe, key in photo_keys.items() if key in cached_values}
            for photo_keys in keys
        ]

    def _check_weights(self) -> None:
        """Report an invalid weights directory immediately, even if all photos are cached."""
        required_weights = [network.weights for network in self.descriptor.all_networks]
        if (
            self.runtime.weights
            and required_weights
            and not any(weights.find_in_directory(self.runtime.weights) for weights in required_weights)
        ):
            raise required_weights[-1].make_missing_error(self.runtime.weights)

    def _load_runner(self, network: Network) -> Any:
        return network.load_runner(self.cache, self.runtime.weights)

    def _run_tasks(
        self, tasks: list[_Task], parts: tuple[Part, ...], on_idle: Callable[[], None]
    ) -> Generator[tuple[_Task, dict[str, bytes] | PhotoError], None, None]:
        seconds = (
            sum(task.photo.width * task.photo.height for task in tasks) / 1e6 * _DECODE_SECONDS_PER_MEGAPIXEL
        )
        seconds += sum(
            part.estimated_seconds for task in tasks for part in parts if part.recipe in task.missing_recipes
        )
        jobs = min(self.jobs, len(tasks))
        if jobs > 1 and seconds > _MIN_PARALLEL_SECONDS and is_importable_in_worker(self.descriptor):
            yield from map_unordered(self._describe, tasks, jobs, on_idle)
            return
        run_task = (
            self.runtime.run_network
            if collect_networks(parts) and is_importable_in_worker(self.descriptor)
            else call
        )
        for task in tasks:
            try:
                yield task, run_task(partial(self._describe, task))
            except PhotoError as error:
                yield task, error

    def _describe(self, task: _Task) -> dict[str, bytes]:
        from engine.regions.analysis import PhotoAnalysis  # A slow import that cached photos do not need.

        raise_mmap_threshold()
        parts = self.descriptor.parts
        cached_parts = [part for part in parts if part.recipe not in task.missing_recipes]
        part_data = self._read_cached_parts([task.photo], cached_parts)[0] if cached_parts else {}
        analysis = PhotoAnalysis(task.photo, self.descriptor, self.levels, self._load_runner, part_data)
        return analysis.compute_parts(parts) | {
            get_fingerprint_key(task.photo): analysis.get_fingerprint_bytes()
        }
