"""Adaptation of a space to masks, without retraining."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import astuple, replace
from itertools import islice
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from engine.datasets.ground_truth import GroundTruth
from engine.inference.space import Space
from engine.models.config import BasisConfig
from engine.models.learned.mask_adapter import DEFAULT_ADAPTER_CONFIG, MaskAdapter
from engine.models.learned.patch_samples import PatchSamples, SampleKind
from engine.models.rule import Rule
from engine.models.training_index import get_shareable_name
from engine.models.training_set import choose_dimensions
from engine.regions.extractor import Extractor, PackedRegions
from engine.training.mask_targets import MaskSource, build_anchor, build_samples
from engine.training.training_key import compute_digest
from engine.types.dataset import Photo
from engine.types.keyword_matrix import KeywordMatrix
from engine.utils.errors import Progress, ignore_progress
from engine.utils.serialization import deserialize_document, serialize_document
from engine.utils.threads import limit_to_one_thread

_STAGE = "Learning from masks"
_BATCH_SIZE = 64

_rule_digests: "WeakKeyDictionary[Rule, str]" = WeakKeyDictionary()
_live_samples: "WeakValueDictionary[str, PatchSamples]" = WeakValueDictionary()  # In front of the disk cache.


def adapt_to_masks(
    space: Space,
    photos: Sequence[Photo],
    extractor: Extractor,
    truth: GroundTruth | None = None,
    progress: Progress = ignore_progress,
) -> Space:
    """Adapt `space` to the edits of `photos`, and to their masks in `truth`. Test photos teach nothing.

    This replaces what the space has learned from earlier edits of these photos, and keeps the rest. Returns
    `space` itself if nothing changes.
    """
    if not space.rule.has_patch_logits:
        return space
    test_digests = {photo.digest for photo in photos if photo.split == "test"}
    # Copies of a photo count once, and one with edits has priority.
    photos_by_digest = {
        photo.digest: photo
        for photo in sorted(photos, key=lambda photo: (photo.digest, bool(photo.edits), photo.name))
        if photo.digest not in test_digests
    }
    rule = space.rule.remove_prompts(test_digests.union(photos_by_digest))
    if rule is space.rule and not (truth or space.mask_adapter or any(photo.edits for photo in photos)):
        return space
    base_space, previous = replace(space, rule=rule, mask_adapter=None), space.mask_adapter
    masked = _load_samples(
        _list_mask_sources(base_space, list(photos_by_digest.values()), truth),
        base_space,
        extractor,
        progress,
    )
    replaced_digests = test_digests.union(samples.digest for samples in masked if samples.is_complete)
    masked += [
        samples
        for samples in (previous.masked if previous else ())
        if samples.digest not in replaced_digests
        and (samples.kind == "truth" or samples.digest not in photos_by_digest)
    ]
    if rule is space.rule and set(masked) == set(previous.masked if previous else ()):
        return space
    adapter = None
    if masked:
        progress(_STAGE, 0, 0)
        adapter = MaskAdapter.from_samples(masked, _build_anchors(base_space))
    sample_keys = sorted(samples.key for samples in masked)
    return replace(
        base_space,
        mask_adapter=adapter,
        training_key=compute_digest([space.training_key, _get_rule_digest(rule), sample_keys]),
    )


def _list_mask_sources(space: Space, photos: Sequence[Photo], truth: GroundTruth | None) -> list[MaskSource]:
    """List the photos with unfinished edits, and a stratified sample of those with complete maps."""
    mask_names, model_key = truth.mask_loaders if truth else {}, _compute_model_key(space)
    complete = [photo for photo in photos if photo.edits.is_finished or photo.name in mask_names]
    words = sorted({"", *(word for photo in complete for word in photo.keywords)})
    keywords = KeywordMatrix.from_keywords((photo.keywords or ("",) for photo in complete), words)
    selected = choose_dimensions(keywords, BasisConfig(DEFAULT_ADAPTER_CONFIG.max_complete_count))
    sources = [
        _make_source(model_key, photo, "finished")
        if photo.edits.is_finished
        else _make_source(model_key, photo, "truth", truth)
        for photo in (complete[index] for index in selected)
    ]
    unfinished = (photo for photo in photos if photo.edits and not photo.edits.is_finished)
    return sources + [_make_source(model_key, photo, "edits") for photo in unfinished]


def _build_anchors(space: Space) -> list[PatchSamples]:
    """Build the anchors from the space alone, so that no other photo of the dataset affects the model."""
    config, digests, model_key = (
        DEFAULT_ADAPTER_CONFIG,
        space.training_index.digests,
        _compute_model_key(space),
    )
    with limit_to_one_thread():
        return [
            build_anchor(f"{model_key}/{index}", digests[index], logits, space.vocabulary, config)
            for index, logits in space.rule.compute_exemplar_logits(config.max_anchor_count).items()
        ]


def _make_source(
    model_key: str, photo: Photo, kind: SampleKind, truth: GroundTruth | None = None
) -> MaskSource:
    if truth and (mask := truth.load_mask(photo)) is not None:
        mask_key = [truth.classes, zlib.crc32(np.ascontiguousarray(mask).data), sorted(photo.keywords)]
    else:
        mask_key = [photo.edits.content_key, sorted(set(photo.edits.words).intersection(photo.keywords))]
    return MaskSource(
        f"mask-samples/{compute_digest([model_key, photo.digest, kind, mask_key])}", photo, kind, truth
    )


def _compute_model_key(space: Space) -> str:
    """Hash what a space's samples depend on. `training_key` would also change with the masks."""
    return compute_digest([_get_rule_digest(space.rule), space.vocabulary, astuple(DEFAULT_ADAPTER_CONFIG)])


def _get_rule_digest(rule: Rule) -> str:
    if (digest := _rule_digests.get(rule)) is None:
        digest = _rule_digests[rule] = hashlib.sha256(serialize_document(rule)).hexdigest()
    return digest


def _load_samples(
    sources: Sequence[MaskSource], space: Space, extractor: Extractor, progress: Progress
) -> list[PatchSamples]:
    """Get each source's samples from memory or the cache, or else compute them. Omits unusable photos."""
    found = {source.key: samples for source in sources if (samples := _live_samples.get(source.key))}
    cached_values = extractor.cache.get_values([source.key for source in sources if source.key not in found])
    found |= {key: samples for key, data in cached_values.items() if (samples := deserialize_document(data))}
    missing = [source for source in sources if source.key not in found]
    regions = (
        (missing[index], packed.unpack_regions().select_levels(space.method.levels))
        for index, packed in (
            extractor.iterate_regions([source.photo for source in missing], progress) if missing else ()
        )
        if isinstance(packed, PackedRegions)
    )
    while batch := list(islice(regions, _BATCH_SIZE)):
        progress(_STAGE, len(found), len(sources))
        computed = {}
        with limit_to_one_thread():
            predictions = space.predict_photos(
                [source.photo for source, _ in batch], [item for _, item in batch]
            )
            for (source, photo_regions), prediction in zip(batch, predictions, strict=True):
                compute_logits = prediction.scores.patch_logits_factory
                assert compute_logits
                computed[source.key] = build_samples(
                    source,
                    photo_regions,
                    compute_logits(photo_regions),
                    space.vocabulary,
                    DEFAULT_ADAPTER_CONFIG,
                )
        extractor.cache.put_values({key: serialize_document(samples) for key, samples in computed.items()})
        found |= computed
    for source in sources:  # The cache is keyed by content, so it holds no names.
        if (samples := found.get(source.key)) and samples.name != (name := get_shareable_name(source.photo)):
            found[source.key] = replace(samples, name=name)
    _live_samples.update(found)
    return [
        found[source.key] for source in sources if source.key in found and found[source.key].targets.any()
    ]
