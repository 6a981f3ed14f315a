"""SAM's encoder and decoder in processes of their own. They import this module, so it has no Qt."""

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from engine.editing.interactive import Interaction, predict_with_sam
from engine.editing.mask_candidate import MaskCandidate
from engine.editing.mask_predictor import ImageEmbedding, MaskPredictor
from engine.types.mask import Box
from gui.workers.execution import ProcessExecutor

_received_embedding: ImageEmbedding | None = None  # In the decoder's process.


class RemoteMaskPredictor:
    """Run a `MaskPredictor` outside the window's process, because loading a graph holds the GIL.

    The decoder has its own process, so that a prompt never waits for the encoding of another photo.
    The methods block, so never call them in the GUI thread.
    """

    def __init__(self, predictor: MaskPredictor) -> None:
        self._predictor = predictor
        self._encoder, self._decoder = ProcessExecutor(), ProcessExecutor()
        self._sent_embedding: ImageEmbedding | None = None
        self._decoder_lock, self._is_decoder_loaded = threading.Lock(), False

    def encode_image(self, path: Path, crop: Box) -> ImageEmbedding:
        """Encode `crop` of a photo. The first call also loads the decoder, so that no prompt waits for it."""
        embedding = self._encoder.execute_task(partial(self._predictor.encode_image, path, crop))
        if not self._is_decoder_loaded:
            self.predict_candidates(embedding, [Interaction(crop, is_box=True)])
            self._is_decoder_loaded = True
        return embedding

    def predict_candidates(
        self,
        embedding: ImageEmbedding,
        interactions: Sequence[Interaction],
        previous: MaskCandidate | None = None,
        probability_map: np.ndarray | None = None,
    ) -> list[MaskCandidate]:
        """Call `predict_with_sam`. The embedding (9 MB) is sent only if it differs from the last one."""
        with self._decoder_lock:
            new_embedding = None if embedding is self._sent_embedding else embedding
            self._sent_embedding = None  # After an error, the process may have been restarted.
            candidates = self._decoder.execute_task(
                partial(_decode, self._predictor, new_embedding, interactions, previous, probability_map)
            )
            self._sent_embedding = embedding
            return candidates

    def close(self) -> None:
        self._encoder.close()
        self._decoder.close()


def _decode(
    predictor: MaskPredictor,
    new_embedding: ImageEmbedding | None,
    interactions: Sequence[Interaction],
    previous: MaskCandidate | None,
    probability_map: np.ndarray | None,
) -> list[MaskCandidate]:
    global _received_embedding
    _received_embedding = new_embedding or _received_embedding
    assert _received_embedding
    return predict_with_sam(predictor, _received_embedding, interactions, previous, probability_map)
