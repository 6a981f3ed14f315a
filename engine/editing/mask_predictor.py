"""Interactive segmentation: masks from point and box prompts, with SAM 2.1."""

import os
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from engine.editing.mask_candidate import MaskCandidate
from engine.editing.mask_decoding import decode_prompt
from engine.editing.mask_prompt import MaskPrompt, parse_crop
from engine.io.images import convert_to_srgb, load_image
from engine.io.memory_images import convert_to_pillow
from engine.networks.network import count_download_megabytes
from engine.networks.published import LOGITS_SIZE, SamDecoder, SamEncoder
from engine.types.mask import Box
from engine.types.runtime import RuntimeOptions
from engine.utils.cache import Cache
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.threads import count_available_cores
from engine.utils.validation import ArgumentError, check_count, check_type

ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray

# Shared by all predictors, so that a process loads each network once.
_ENCODER, _DECODER = SamEncoder(), SamDecoder()


@dataclass(frozen=True, eq=False)
class ImageEmbedding:
    """The encoder's feature maps (9 MB) of the area `crop` of a photo whose size is `image_size`."""

    features: tuple[np.ndarray, ...]
    crop: Box
    image_size: tuple[int, int]


class MaskPredictor:
    """Predict an object's mask from points and a box. Coordinates are pixels of the upright photo.

    `set_image` and `predict_mask` keep the current image and the previous prompt. `encode_image` and
    `predict_candidates` keep no state and are thread-safe; the predictor and their results are picklable.

    Args:
        cache: Stores the ONNX graphs.
        weights: A directory with the SAM 2.1 weights. By default they are downloaded on first use.
        runtime: Default values for `cache` and `weights`.
        thread_count: The number of threads for one image or prompt; None means one for each core.
    """

    def __init__(
        self,
        *,
        cache: Cache | None = None,
        weights: Path | str | None = None,
        runtime: RuntimeOptions | None = None,
        thread_count: int | None = 1,
    ) -> None:
        check_count("thread_count", thread_count)
        self._thread_count = min(thread_count or count_available_cores(), count_available_cores())
        self._runtime = RuntimeOptions.from_arguments(runtime, cache=cache, weights=weights)
        self._embedding: ImageEmbedding | None = None
        self._previous: tuple[MaskPrompt, MaskCandidate] | None = None

    def count_download_megabytes(self) -> int:
        """Return the size of the download that the first use would start, or 0 if it needs none."""
        return count_download_megabytes(
            _get_networks(self._thread_count), self._runtime.cache, self._runtime.weights
        )

    def prepare_networks(self, progress: Progress = ignore_progress) -> None:
        """Download the weights and build the graphs, unless they are cached. Raises `WeightsError`."""
        for network in _get_networks(self._thread_count):
            network.prepare_graph(self._runtime.cache, self._runtime.weights, progress)

    def set_image(self, image: ImageSource, crop: Any = None) -> None:
        """Encode the image for `predict_mask`, and forget the previous prompt. See `encode_image`."""
        self._embedding, self._previous = self.encode_image(image, crop), None

    def predict_mask(
        self, points: Any = None, point_labels: Any = None, box: Any = None, *, probability_map: Any = None
    ) -> np.ndarray:
        """Predict the best mask, bool, shape (height, width). `predict_candidates` describes the arguments.

        A prompt that extends the previous one refines the previous mask.
        """
        if self._embedding is None:
            raise RegionlensError("No image is set. Call `set_image` before `predict_mask`.")
        prompt = MaskPrompt.from_arguments(points, point_labels, box, self._embedding.crop)
        previous = None
        if self._previous and prompt.is_extension_of(self._previous[0]):
            previous_prompt, previous = self._previous
            if prompt == previous_prompt:
                if probability_map is None:
                    return previous.upsample_mask()
                previous = None
        candidate = self._decode_prompt(self._embedding, prompt, previous, probability_map)[0]
        self._previous = prompt, candidate
        return candidate.upsample_mask()

    def encode_image(self, image: ImageSource, crop: Any = None) -> ImageEmbedding:
        """Run the image encoder, which takes far longer than a prompt.

        Args:
            image: A photo's path, a Pillow image, or an RGB array of shape (height, width, 3).
            crop: (left, top, right, bottom). Encodes only this area, which resolves smaller objects.
                Prompts and masks keep the coordinates of the whole photo.
        """
        if isinstance(image, str | os.PathLike):
            rgb_image = load_image(os.fspath(image))
        else:
            rgb_image = convert_to_srgb(convert_to_pillow(image))
        area = parse_crop(crop, rgb_image.size)
        encoder, _ = _get_networks(self._thread_count)
        encode = encoder.load_runner(self._runtime.cache, self._runtime.weights)
        return ImageEmbedding(encode(rgb_image.crop(area)), area, rgb_image.size)

    def predict_candidates(
        self,
        embedding: ImageEmbedding,
        points: Any = None,
        point_labels: Any = None,
        box: Any = None,
        *,
        previous: MaskCandidate | None = None,
        probability_map: Any = None,
    ) -> list[MaskCandidate]:
        """Predict the interpretations of a prompt, such as a part and the whole object, best first.

        Args:
            embedding: The result of `encode_image`.
            points: (x, y) pairs.
            point_labels: For each point, 1 to include it (the default) or 0 to exclude it.
            box: (left, top, right, bottom) around the object; right and bottom are exclusive.
            previous: The candidate to refine, predicted from an embedding of the same crop.
            probability_map: A word's probability, 0 to 1, over the whole photo at any resolution, shape
                (row_count, column_count). For a single point, candidates with a high mean rank higher.
        """
        check_type("embedding", embedding, ImageEmbedding)
        if previous is not None:
            check_type("previous", previous, MaskCandidate)
            if previous.crop != embedding.crop:
                raise ArgumentError(
                    f"`previous` has crop {previous.crop}, but `embedding` has {embedding.crop}."
                )
        prompt = MaskPrompt.from_arguments(points, point_labels, box, embedding.crop)
        return self._decode_prompt(embedding, prompt, previous, probability_map)

    def _decode_prompt(
        self,
        embedding: ImageEmbedding,
        prompt: MaskPrompt,
        previous: MaskCandidate | None,
        probability_map: Any,
    ) -> list[MaskCandidate]:
        probabilities = None if probability_map is None else _crop_probability_map(probability_map, embedding)
        _, decoder = _get_networks(self._thread_count)
        decode = partial(decoder.load_runner(self._runtime.cache, self._runtime.weights), embedding.features)
        previous_logits = None if previous is None else previous.logits
        results = decode_prompt(decode, prompt, embedding.crop, previous_logits, probabilities)
        return [
            MaskCandidate(logits, score, embedding.crop, embedding.image_size) for logits, score in results
        ]


@lru_cache
def _get_networks(thread_count: int) -> tuple[SamEncoder, SamDecoder]:
    """Return the shared networks for `thread_count`, which is fixed when a session is created."""
    return (_ENCODER, _DECODER) if thread_count == 1 else (SamEncoder(thread_count), SamDecoder(thread_count))


def _crop_probability_map(probability_map: Any, embedding: ImageEmbedding) -> np.ndarray:
    """Validate a whole-photo map, and resample the part within `embedding.crop` to the logits' shape."""
    values = np.asarray(probability_map)
    is_matrix = values.ndim == 2 and values.size > 0 and values.dtype.kind in "biuf"
    if not (is_matrix and values.min() >= 0 and values.max() <= 1):
        raise ArgumentError("`probability_map` must be a two-dimensional array of numbers from 0 to 1.")
    box = np.reshape(embedding.crop, (2, 2)) / embedding.image_size * values.shape[::-1]
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((LOGITS_SIZE, LOGITS_SIZE), Image.Resampling.BILINEAR, tuple(box.ravel())))
