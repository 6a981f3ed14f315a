"""A fake SAM for refinement, whose masks are rectangles."""

import threading

import numpy as np

from engine.inference import refiner

LENGTH = refiner._DECODER.input_size // 4


class FakeSam:
    """A prompt selects the `objects` (normalized boxes) that it touches. With None, a box is its mask."""

    def __init__(self, monkeypatch):
        self.objects, self.encoded_count, self.decoded_count, self.missing_megabytes = None, 0, 0, 0
        self.gate = threading.Event()
        self.gate.set()
        refiner._encode_photo.cache_clear()
        monkeypatch.setattr(refiner._ENCODER, "load_runner", lambda *_: self.encode_image)
        monkeypatch.setattr(refiner._DECODER, "load_runner", lambda *_: self.decode_masks)
        monkeypatch.setattr(refiner.Refiner, "count_download_megabytes", lambda _: self.missing_megabytes)
        monkeypatch.setattr(refiner.Refiner, "prepare_networks", lambda *_: self.download_weights())

    def download_weights(self):
        self.missing_megabytes = 0

    def encode_image(self, image):
        assert self.gate.wait(60)
        self.encoded_count += 1
        return ()

    def decode_masks(self, features, points, labels, previous_logits):
        self.decoded_count += 1
        start, end = points[0], points[-1]
        boxes = [(*start, *end)] if self.objects is None else self.objects
        boxes = [box for box in boxes if (start <= box[2:]).all() and (end >= box[:2]).all()]
        y, x = (np.indices((LENGTH, LENGTH)) + 0.5) / LENGTH
        logits = np.full((4, LENGTH, LENGTH), -8, np.float32)
        for left, top, right, bottom in boxes:
            logits[:, (left < x) & (x < right) & (top < y) & (y < bottom)] = 8
        return logits, np.full(4, 0.95 if len(boxes) == 1 else 0.4, np.float32)
