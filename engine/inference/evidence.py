"""The training photos and masks behind a word's score at one position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.models.learned.mask_adapter import MaskAdapter
from engine.models.learned.patch_samples import PatchSamples
from engine.models.rule import UNLABELED, PatchLogits
from engine.types.vocabulary import index_vocabulary, normalize_word
from engine.utils.arrays import l2_normalize

_MIN_MARGIN = 1e-3  # In logits. A model that does not favor the word gets this, and so a negligible share.
_AREA_PSEUDO_COUNT = 0.05  # An area fraction. Of two fully masked segments, it selects the larger.


@dataclass(frozen=True, slots=True)
class Evidence:
    """The contribution of one training photo to a segment's score for a word."""

    name: str  # Relative to the training dataset's root.
    digest: str
    keywords: tuple[str, ...]
    level: int  # Of the training photo's segment that shows the word.
    segment: int
    similarity: float  # Cosine similarity to the word's region of the training photo.
    share: float  # Fraction of the total support for the word; sums to 1 over the training photos.
    is_from_mask: bool = False  # The photo's mask of the word gives some or all of `share`.


def add_mask_evidence(
    evidence: Sequence[Evidence],
    adapter: MaskAdapter,
    digest: str,
    logits: PatchLogits,
    position: int,
    word: str,
    word_index: int,
) -> list[Evidence]:
    """Add the photos whose masks taught `word` to the rule's `evidence`, in no particular order.

    The word's logit margin over the background is the sum of the rule's margin and the mask model's. The two
    divide the support in that ratio.

    Args:
        digest: Of the explained photo, whose own masks are held out.
        logits: Its adapted logits, in which `position` is the explained segment or patch.
    """
    model, embedding = adapter.get_held_out_model(digest), logits.vectors[position]
    if model is None or (row := index_vocabulary(model.words).get(normalize_word(word))) is None:
        return list(evidence)
    masked = adapter.get_held_out_samples(digest)
    mask_entries = list(
        filter(None, (_score_mask(samples, model.words[row], embedding) for samples in masked))
    )
    if not mask_entries:
        return list(evidence)

    residuals = model.weights @ embedding + model.biases
    mask_margin = float(residuals[row] - residuals[UNLABELED])
    position_logits = logits.logits[:, position]
    margin = float(position_logits[logits.candidate_indices == word_index][0] - position_logits[UNLABELED])
    rule_weight = max(margin - mask_margin, _MIN_MARGIN) if evidence else 0
    mask_fraction = 1 - rule_weight / (rule_weight + max(mask_margin, _MIN_MARGIN))

    entries = {entry.digest: replace(entry, share=entry.share * (1 - mask_fraction)) for entry in evidence}
    mask_total = sum(entry.share for entry in mask_entries)
    for entry in mask_entries:
        share, keywords = mask_fraction * entry.share / mask_total, entry.keywords
        if rule_entry := entries.get(entry.digest):
            share, keywords = share + rule_entry.share, tuple(sorted({*keywords, *rule_entry.keywords}))
        entries[entry.digest] = replace(entry, share=share, keywords=keywords)
    return list(entries.values())


def _score_mask(samples: PatchSamples, word: str, embedding: np.ndarray) -> Evidence | None:
    """Compute a mask's contribution as `ClusterSupport` does, unnormalized. None unless it is positive."""
    if word not in samples.painted_words or samples.segments is None:
        return None
    targets = samples.targets[samples.words.index(word)]
    pooled = targets @ samples.float_embeddings
    if (contribution := float(pooled @ embedding)) <= 0:
        return None
    overlaps, areas = (
        np.bincount(samples.segments, weights) for weights in (targets, samples.targets.sum(0))
    )
    return Evidence(
        samples.name,
        samples.digest,
        samples.painted_words,
        samples.level,
        int((overlaps / (areas + _AREA_PSEUDO_COUNT)).argmax()),  # The segment that the mask covers best.
        float(l2_normalize(pooled) @ embedding),
        contribution,
        is_from_mask=True,
    )
