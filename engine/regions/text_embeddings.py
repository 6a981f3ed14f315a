"""Cached SigLIP 2 text embeddings, comparable with the embeddings of photos and segments."""

import hashlib
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from engine.networks.network import Network
from engine.regions.semantic import EMBEDDING_SIZE
from engine.utils.arrays import l2_normalize
from engine.utils.errors import Progress, RegionlensError, ignore_progress

if TYPE_CHECKING:
    from engine.regions.extractor import Extractor


# Prompt ensemble: a text's embedding is the mean over these, since the network was trained on captions.
TEMPLATES = ("{}", "a photo of {}.", "a photo of a {}.")
_SAVE_BATCH_SIZE = 32


def embed_texts(
    texts: Sequence[str],
    extractor: "Extractor",
    progress: Progress = ignore_progress,
    templates: Sequence[str] = TEMPLATES,
) -> np.ndarray:
    """Embed `texts` as unit vectors, float32, shape (text_count, 768). Raises `WeightsError`.

    The network is loaded only if a text is not cached. Case and whitespace are normalized, and a text is
    truncated to about 50 words.
    """
    network, cache = _get_text_network(extractor), extractor.cache
    keys = [_get_text_key(text, extractor, templates) for text in texts]
    cached_values = cache.get_values(keys)
    uncached_texts = [
        (key, text) for key, text in dict(zip(keys, texts, strict=True)).items() if key not in cached_values
    ]
    for start in range(0, len(uncached_texts), _SAVE_BATCH_SIZE):
        encode_text, batch_values = network.load_runner(cache, extractor.runtime.weights, progress), {}
        for done_count, (key, text) in enumerate(uncached_texts[start : start + _SAVE_BATCH_SIZE], start):
            progress("Reading words", done_count, len(uncached_texts))
            caption_embeddings = np.array(
                [encode_text(template.format(_normalize_text(text))) for template in templates]
            )
            batch_values[key] = l2_normalize(caption_embeddings.sum(axis=0)).astype("<f2").tobytes()
        cache.put_values(batch_values)
        cached_values |= batch_values
    embeddings = np.frombuffer(b"".join(cached_values[key] for key in keys), "<f2")
    return embeddings.reshape(len(keys), EMBEDDING_SIZE).astype(np.float32)


def can_embed_offline(texts: Sequence[str], extractor: "Extractor") -> bool:
    """Return whether `embed_texts` needs no download and no graph to be built."""
    return are_texts_cached(texts, extractor) or _get_text_network(extractor).is_ready(
        extractor.cache, extractor.runtime.weights
    )


def are_texts_cached(texts: Sequence[str], extractor: "Extractor") -> bool:
    keys = [_get_text_key(text, extractor) for text in texts]
    return extractor.cache.find_cached_keys(keys) == set(keys)


def _get_text_key(text: str, extractor: "Extractor", templates: Sequence[str] = TEMPLATES) -> str:
    captions = "\n".join(template.format(_normalize_text(text)) for template in templates)
    weights_digest = _get_text_network(extractor).weights.files[0].sha256
    return f"text/{hashlib.sha256((weights_digest + captions).encode()).hexdigest()[:24]}"


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).encode(errors="replace").decode().lower().split())


def _get_text_network(extractor: "Extractor") -> Network:
    if extractor.descriptor.text_network is None:
        raise RegionlensError(
            f"The {extractor.descriptor} descriptor has no text encoder. Use --descriptor semantic."
        )
    return extractor.descriptor.text_network
