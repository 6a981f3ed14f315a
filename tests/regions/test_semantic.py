import numpy as np
import pytest

from engine import Cache, Extractor, RegionlensError, load_dataset
from engine.regions.descriptors import SEMANTIC
from engine.regions.features import Features
from engine.regions.semantic import compute_segment_means, pack_embeddings, unpack_embeddings
from engine.regions.text_embeddings import can_embed_offline, embed_texts
from engine.utils.arrays import l2_normalize
from engine.utils.errors import NetworkUnavailableError


def test_compute_segment_means_pools_patch_embeddings():
    patches = np.zeros((14, 14, 2), np.float32)
    patches[:7, :, 0] = patches[7:, :, 1] = 1
    rows, columns = np.mgrid[:60, :90]
    pooled = compute_segment_means(patches, np.stack([rows // 30, columns // 30]), (2, 3))
    np.testing.assert_allclose(pooled, [[1, 0], [0, 1], *[[0.5**0.5] * 2] * 3], atol=0.01)


def test_packed_embeddings_preserve_cosine_similarities():
    rng = np.random.default_rng(0)
    photo_embeddings, segments, texts = (
        l2_normalize(1 + rng.normal(size=(count, 768))) for count in (1, 18, 50)
    )
    restored = unpack_embeddings(pack_embeddings(photo_embeddings[0], segments))
    np.testing.assert_allclose(restored["meaning"], photo_embeddings[0], atol=1e-4)
    np.testing.assert_allclose(restored["segment_meanings"] @ texts.T, segments @ texts.T, atol=0.005)


def test_embed_texts_encodes_each_normalized_text_once(monkeypatch):
    encoded_texts = []
    network = SEMANTIC.text_network
    monkeypatch.setattr(
        network, "load_runner", lambda *_: lambda text: encoded_texts.append(text) or np.ones(768)
    )
    extractor = Extractor("semantic")
    assert not can_embed_offline(["my {big} dog"], extractor)
    embeddings = embed_texts(["My  {big} DOG ", "my {big} dog"], extractor)
    assert encoded_texts[0] == "my {big} dog"
    assert len(encoded_texts) == len(set(encoded_texts))
    np.testing.assert_allclose(embeddings, np.full((2, 768), 768**-0.5), atol=1e-4)
    monkeypatch.setattr(network, "load_runner", None)
    assert can_embed_offline(["my {big} dog"], extractor)
    assert (embed_texts(["MY {BIG} DOG"], extractor) == embeddings[0]).all()
    assert embed_texts([], extractor).shape == (0, 768)


def test_embed_texts_requires_semantic_descriptor():
    with pytest.raises(RegionlensError, match="--descriptor semantic"):
        embed_texts(["dog"], Extractor("classic"))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::UserWarning")
def test_real_siglip_recognizes_and_localizes_alpaca(tmp_path):
    extractor = Extractor("semantic", cache=Cache(tmp_path, bundled_directory=None))
    try:
        text_embeddings = embed_texts(["alpaca", "grass", "windmill", "Windmühle", "long " * 500], extractor)
        extractor.prepare_networks()
    except NetworkUnavailableError:
        pytest.skip("there is no network to download the SigLIP 2 weights")
    assert SEMANTIC.get_download_megabytes(extractor.cache) == 0
    photos = {photo.path.stem: photo for photo in load_dataset("demo").photos}
    alpaca, windmill = (extractor.regions(photos[name]) for name in ("alpaca", "windmill-01"))
    similarities = Features.from_regions([alpaca, windmill]).siglip_embeddings @ text_embeddings.T
    assert similarities[0, 0] > 0.12 > 0.08 > similarities[0, 1:].max()
    assert similarities[1, 2:4].min() > similarities[1, :2].max() + 0.04
    best_segments = (alpaca.select_levels((4,)).segment_meanings @ text_embeddings[:2].T).argmax(axis=0)
    assert best_segments[0] != best_segments[1]
    assert alpaca.to_bytes() == Extractor(cache=extractor.cache).regions(photos["alpaca"]).to_bytes()
