"""A stand-in for SAM. Worker processes import this module, so it has no Qt."""

import threading
from pathlib import Path

import numpy as np

from engine.editing.mask_candidate import MaskCandidate
from engine.editing.mask_predictor import ImageEmbedding
from engine.editing.mask_prompt import MaskPrompt
from engine.io.images import load_image
from engine.utils.errors import NetworkUnavailableError
from gui.workers import execution

RADII = (6, 10, 3)  # Of the candidates, in pixels.


class FakePredictor:
    """A box is its own mask. A point adds or cuts a square, whose radius differs between the candidates."""

    def __init__(self, **options):
        self.missing_megabytes, self.is_online = 0, True
        self.encoded, self.prompts = [], []
        self.gate = None  # If set, an event for which encoding and downloading wait.

    def close_gate(self):
        self.gate = threading.Event()

    def count_download_megabytes(self):
        return self.missing_megabytes

    def prepare_networks(self, progress):
        while self.gate and not self.gate.wait(0.01):
            progress("Downloading SAM 2.1 (MB)", 1, 156)
        if not self.is_online:
            raise NetworkUnavailableError("The SAM 2.1 weights could not be downloaded: there is no network.")
        self.missing_megabytes = 0

    def encode_image(self, path, crop):
        assert not self.missing_megabytes
        self.encoded.append((Path(path).name, crop))
        assert not self.gate or self.gate.wait(60)
        return ImageEmbedding((), crop, load_image(path).size)

    def predict_candidates(self, embedding, points, point_labels, box, *, previous, probability_map):
        prompt = MaskPrompt.from_arguments(points, point_labels, box, embedding.crop)
        self.prompts.append(prompt)
        left, top, right, bottom = embedding.crop
        rows, columns = np.mgrid[top:bottom, left:right]
        candidates = []
        for radius in RADII:
            logits = np.full(rows.shape, -1, np.float32)
            if box:
                logits[(columns >= box[0]) & (rows >= box[1]) & (columns < box[2]) & (rows < box[3])] = 1
            for (x, y), label in zip(prompt.points, prompt.point_labels, strict=True):
                logits[np.maximum(abs(columns - x), abs(rows - y)) <= radius] = 2 * label - 1
            candidates.append(MaskCandidate(logits, 0.9, embedding.crop, embedding.image_size))
        return candidates


class InlineExecutor:
    """Replaces `ProcessExecutor`, so that a test can observe and block the fake network."""

    def __init__(self, **options):
        pass

    def execute_task(self, task, emit=lambda *_: None, is_cancelled=None):
        return execution.execute_task(task, emit)

    def close(self):
        pass
