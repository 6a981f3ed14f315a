"""Refinement of label maps with SAM 2.1: the networks, the cache, and many photos at once."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from engine.models.rule import UNLABELED
from engine.networks.network import count_download_megabytes
from engine.networks.published import SamRefinementDecoder, SamRefinementEncoder
from engine.types.dataset import Photo
from engine.types.mask import Size
from engine.types.runtime import RuntimeOptions
from engine.utils.arrays import resize_bilinear
from engine.utils.errors import Progress, ignore_progress
from engine.utils.serialization import deserialize_document, serialize_document
from engine.utils.threads import count_available_cores, limit_to_one_thread, map_in_threads
from engine.utils.validation import check_type

Item = TypeVar("Item")
Result = TypeVar("Result")

_VERSION = 1  # Part of the cache key: increment it whenever `sam_refinement` gives other results.
_MAX_MAP_LENGTH = 512  # Long side of a refined map. Larger label maps are upsampled along color edges.
_MAX_EMBEDDING_COUNT = 16  # 2.4 MB each.
_MAX_THREAD_COUNT = 16
_BLUR_SIZE, _LABEL_SMOOTHING = (12, 12), 0.2  # For a draft that has labels but no probabilities.

# Shared by all refiners, so that a process loads each network once.
_ENCODER, _DECODER = SamRefinementEncoder(), SamRefinementDecoder()


class RefinedMap(NamedTuple):
    """Each pixel's channel and object.

    Attributes:
        channel_map: Integers, shape (height, width).
        object_map: uint8, same shape. Touching objects of one channel have different values.
    """

    channel_map: np.ndarray
    object_map: np.ndarray


@dataclass(frozen=True)
class Refiner:
    """Snap per-pixel probabilities to SAM's outlines. It is thread-safe and picklable.

    A result depends only on the photo's pixels and on the arguments, never on the photo's edits.
    """

    runtime: RuntimeOptions
    cache_prefix: ClassVar[str] = f"refined-{_VERSION}-{_ENCODER.graph_name}"

    def count_download_megabytes(self) -> int:
        """Return the size of the download that the first use would start, or 0 if it needs none."""
        return count_download_megabytes((_ENCODER, _DECODER), self.runtime.cache, self.runtime.weights)

    def prepare_networks(self, progress: Progress = ignore_progress) -> None:
        """Download the weights and build the graphs, unless they are cached. Raises `WeightsError`."""
        for network in (_ENCODER, _DECODER):
            network.prepare_graph(self.runtime.cache, self.runtime.weights, progress)

    def refine_map(self, photo: Photo, probabilities: np.ndarray, priorities: np.ndarray) -> RefinedMap:
        """Compute a refined map, or load it from the cache. Raises `PhotoError` and `WeightsError`.

        Args:
            probabilities: Shape (channel_count, height, width) over the whole photo; the last channel is
                the background.
            priorities: Shape (channel_count,), 0 to 1: the weight of each channel's area in choosing prompts.
        """
        inputs = _quantize_inputs(probabilities, priorities)
        key = _get_cache_key(photo, inputs)
        if data := self.runtime.cache.get_values([key]).get(key):
            return RefinedMap(*deserialize_document(zlib.decompress(data)))
        scale = min(1, _MAX_MAP_LENGTH / max(photo.width, photo.height))
        size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
        task = partial(_compute_refined_map, self.runtime, Path(photo.path), photo.digest, size, *inputs)
        refined_map = self.runtime.run_network(task)
        self.runtime.cache.put_values({key: zlib.compress(serialize_document(list(refined_map)))})
        return refined_map

    def refine_labels(self, photo: Photo, labels: np.ndarray) -> RefinedMap:
        """Refine a (height, width) map of word indices or UNLABELED. The result's channels are its values."""
        values = np.append(np.unique(labels[labels != UNLABELED]), UNLABELED).astype(labels.dtype)
        one_hot = (labels == values[:, None, None]).astype(np.float32)
        # Blurring expresses that a segment's label is least certain at its boundary.
        blurred = resize_bilinear(resize_bilinear(one_hot, _BLUR_SIZE), labels.shape[::-1])
        probabilities = (one_hot + blurred) / 2 * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / len(values)
        channel_map, object_map = self.refine_map(photo, probabilities, np.ones(len(values)))
        return RefinedMap(values[channel_map], object_map)

    def is_cached(self, photo: Photo, probabilities: np.ndarray, priorities: np.ndarray) -> bool:
        """Return whether `refine_map` would run no network."""
        key = _get_cache_key(photo, _quantize_inputs(probabilities, priorities))
        return bool(self.runtime.cache.find_cached_keys([key]))

    def map_in_parallel(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        """Yield each item with its result, in order. Threads suffice, since the networks release the GIL."""
        thread_count = min(_MAX_THREAD_COUNT, self.runtime.jobs or count_available_cores())
        return map_in_threads(
            function, items, thread_count=thread_count, max_pending=2 * thread_count, is_large=lambda _: True
        )


def create_refiner(refine: bool, runtime: RuntimeOptions) -> Refiner | None:
    """Validate the `refine` argument of a public call."""
    check_type("refine", refine, bool)
    return Refiner(runtime) if refine else None


def _quantize_inputs(*arrays: np.ndarray) -> list[np.ndarray]:
    """Convert values from 0 to 1 to uint8, so that the cache key covers exactly what is refined."""
    return [np.rint(255 * array.clip(0, 1)).astype(np.uint8, order="C") for array in arrays]


def _get_cache_key(photo: Photo, inputs: list[np.ndarray]) -> str:
    content = hashlib.sha256()
    for array in inputs:
        content.update(str(array.shape).encode() + array.tobytes())
    return f"{Refiner.cache_prefix}/{photo.digest}/{content.hexdigest()}"


def _compute_refined_map(
    runtime: RuntimeOptions,
    path: Path,
    digest: str,
    size: Size,
    probabilities: np.ndarray,
    priorities: np.ndarray,
) -> RefinedMap:
    from engine.inference.sam_refinement import refine_probabilities

    def decode_prompt(*prompt: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        features = _encode_photo(runtime, path, digest)  # A map with no prompts needs no network.
        return _DECODER.load_runner(runtime.cache, runtime.weights)(features, *prompt)

    with limit_to_one_thread():
        return RefinedMap(
            *refine_probabilities(
                decode_prompt,
                _DECODER.input_size // 4,
                probabilities / np.float32(255),
                priorities / np.float32(255),
                size,
            )
        )


@lru_cache(maxsize=_MAX_EMBEDDING_COUNT)
def _encode_photo(runtime: RuntimeOptions, path: Path, digest: str) -> tuple[np.ndarray, ...]:
    """Encode a photo once for all of its drafts. `digest` only extends the memoization key."""
    from engine.io.images import load_image

    encode_image = _ENCODER.load_runner(runtime.cache, runtime.weights)
    return encode_image(load_image(path, 2 * _ENCODER.input_size))
