"""Renaming and merging the words of a mask adapter, without fitting it again."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from engine.models.learned.mask_adapter import MaskAdapter
from engine.models.learned.mask_model import MaskModel
from engine.models.learned.patch_samples import PatchSamples


def rename_adapter_words(adapter: MaskAdapter, new_names: Mapping[str, str]) -> MaskAdapter:
    """Replace each word that is a key of `new_names`. Words that get the same name are merged."""
    return replace(
        adapter,
        masked=tuple(_rename_samples(samples, new_names) for samples in adapter.masked),
        anchors=tuple(_rename_samples(samples, new_names) for samples in adapter.anchors),
        model=_rename_model(adapter.model, new_names),
    )


def _rename_samples(samples: PatchSamples, new_names: Mapping[str, str]) -> PatchSamples:
    """Sum the targets of merged words, and take the maximum of their probabilities and logits."""
    if new_names.keys().isdisjoint((*samples.words, *samples.removed_words)):
        return samples
    names, painted_words, removed_words = (
        [new_names.get(word, word) for word in words]
        for words in (samples.words, samples.painted_words, samples.removed_words)
    )
    words = tuple(dict.fromkeys(names))
    row_groups = [[row for row, name in enumerate(names) if name == word] for word in words] + [[len(names)]]
    return replace(
        samples,
        key=f"{samples.key}/{names}",
        words=words,
        painted_words=tuple(dict.fromkeys(painted_words)),
        removed_words=tuple(word for word in dict.fromkeys(removed_words) if word not in painted_words),
        probabilities=np.array([samples.probabilities[rows].max() for rows in row_groups[:-1]], np.float32),
        logits=np.stack([samples.logits[rows].max(axis=0) for rows in row_groups]),
        targets=np.stack([samples.targets[rows].sum(axis=0) for rows in row_groups]),
    )


def _rename_model(model: MaskModel, new_names: Mapping[str, str]) -> MaskModel:
    """Keep the weights of the most reliable of merged words."""
    row_by_word = {
        new_names.get(model.words[row], model.words[row]): row
        for row in np.argsort(model.reliabilities).tolist()
    }
    words = tuple(sorted(row_by_word))
    rows = [row_by_word[word] for word in words]
    return replace(
        model,
        words=words,
        weights=model.weights[[*rows, -1]],
        biases=model.biases[[*rows, -1]],
        reliabilities=model.reliabilities[rows],
    )
