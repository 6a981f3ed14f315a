"""Hand-built annotations and file system helpers for the export tests."""

import errno
import os

import numpy as np

from engine.inference.annotation import Annotation, PredictedWord
from engine.regions.regions import Regions

# Three vertical stripes: the first word, unlabeled, and the last word.
STRIPES = np.array([[0, 0, 1, 1, 2, 2]] * 4, np.uint8)


def make_annotation(photo, words=("heron", "sky"), vocabulary=None):
    vocabulary = tuple(vocabulary or sorted(words) or ("heron",))
    scores = np.zeros((3, len(vocabulary)), np.float32)
    if words:
        scores[0, 0], scores[2, -1] = 0.9, 0.8
    regions = Regions((3,), STRIPES[None], np.zeros((3, 1)), np.zeros(1))
    predicted_words = tuple(
        PredictedWord(word, np.float32(0.9 - 0.1 * rank), 3, 2 * (rank % 2))
        for rank, word in enumerate(words)
    )
    return Annotation(photo, regions, vocabulary, 0.5, predicted_words, scores, 0.5)


def fail_file_replacement(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    monkeypatch.setattr(os, "replace", raise_disk_full)


def snapshot_directory(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }
