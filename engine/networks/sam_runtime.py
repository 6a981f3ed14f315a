"""Inference with the SAM 2.1 graphs. Both classes are thread-safe."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from engine.networks.network import create_session

# A `MaskDecoder` bound to one image: from points, labels and previous logits to logits and predicted IoUs.
Decoder = Callable[[np.ndarray, np.ndarray, np.ndarray | None], tuple[np.ndarray, np.ndarray]]

_FEATURE_NAMES = ("stride16", "stride8", "stride4")
_MAX_LOGIT = 32  # The mask input was clamped to this in training.


class ImageEncoder:
    def __init__(self, graph: bytes, thread_count: int) -> None:
        self._session = create_session(
            graph, has_7_bit_weights=True, thread_count=thread_count, use_memory_pattern=False
        )
        self._input_size = tuple(self._session.get_inputs()[0].shape[:2])

    def __call__(self, image: Image.Image) -> tuple[np.ndarray, ...]:
        """Resize an RGB image to a square and compute the feature maps that `sam_builder` describes."""
        pixels = image.resize(self._input_size, Image.Resampling.BICUBIC, reducing_gap=3)
        return tuple(self._session.run(None, {"pixels": np.asarray(pixels)}))


class MaskDecoder:
    def __init__(self, graph: bytes, thread_count: int) -> None:
        self._session = create_session(graph, has_7_bit_weights=True, thread_count=thread_count)
        self._logits_shape = {node.name: node.shape for node in self._session.get_inputs()}["mask_logits"]

    def __call__(
        self,
        features: tuple[np.ndarray, ...],
        points: np.ndarray,
        labels: np.ndarray,
        previous_logits: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Decode the single-mask output and the three multimask outputs of a prompt.

        Args:
            features: The result of `ImageEncoder`.
            points: Shape (point_count, 2), x and y in 0..1 of the encoded image.
            labels: Shape (point_count,). 0 excludes, 1 includes, 2 and 3 are the corners of a box.
            previous_logits: The mask to refine, float32, shape (length, length), where `length` is a
                quarter of the input size.

        Returns:
            Logits, float32, shape (4, length, length), and predicted IoUs, shape (4,).
        """
        mask_logits = np.zeros(self._logits_shape) if previous_logits is None else previous_logits
        inputs = {
            "points": points.astype(np.float32),
            "labels": labels.astype(np.int64),
            "mask_logits": mask_logits.clip(-_MAX_LOGIT, _MAX_LOGIT).astype(np.float32),
            "has_mask": np.array(previous_logits is not None, np.float32),
        }
        logits, predicted_ious = self._session.run(
            None, inputs | dict(zip(_FEATURE_NAMES, features, strict=True))
        )
        return logits, predicted_ious
