"""The size of the download that a job would start, so that the user can be asked first."""

from collections.abc import Sequence

from engine.regions.extractor import Extractor
from engine.regions.text_embeddings import can_embed_offline
from engine.types.dataset import Photo


def estimate_download_megabytes(
    extractor: Extractor, photos: Sequence[Photo], texts: Sequence[str] = ()
) -> int:
    """Return the download size: 0 if the weights are local, or if `photos` and `texts` are all cached."""
    megabytes = extractor.descriptor.get_download_megabytes(extractor.cache, extractor.runtime.weights)
    if not megabytes:
        return 0
    can_embed_texts = not (texts and extractor.descriptor.text_network) or can_embed_offline(texts, extractor)
    return 0 if can_embed_texts and len(extractor.find_cached_photos(photos)) == len(photos) else megabytes
