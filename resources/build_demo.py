"""Rebuild the bundled demo files: `python -m resources.build_demo [regions] [spaces] [words]` (default: all).

The output is deterministic, so git shows only the files that a change affects.
"""

import sys
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from engine.analysis.search.matches import BACKGROUND_PROMPTS
from engine.analysis.search.starter import load_common_words
from engine.datasets.load import load_dataset
from engine.inference.space_file import save_space
from engine.models.method import Method
from engine.regions.descriptor import Descriptor
from engine.regions.descriptors import CLASSIC, SEMANTIC
from engine.regions.extractor import Extractor
from engine.regions.regions import unpack_maps
from engine.regions.text_embeddings import embed_texts
from engine.training.train import get_bundled_space_path, train
from engine.types.dataset import Dataset
from engine.utils.cache import Cache
from engine.utils.errors import PhotoError
from engine.utils.resource_paths import DEMO_DIRECTORY

# The semantic space is not bundled: it is 2.4 MB, and trains from the bundled cache in two seconds.
METHODS = (Method(), Method("classic", "paper"))


@dataclass(frozen=True)
class _RecordingCache(Cache):
    """A cache that records the keys of the text embeddings that are requested."""

    text_keys: set[str] = field(default_factory=set, compare=False)

    def get_values(self, keys: Sequence[str]) -> dict[str, bytes]:
        self.text_keys.update(key for key in keys if key.startswith("text/"))
        return super().get_values(keys)


def main(steps: Sequence[str]) -> None:
    cache = _RecordingCache(Cache.open().directory, bundled_directory=None)
    dataset = load_dataset("demo", cache=cache, jobs=1)
    if "regions" in steps:
        _write_regions(dataset, cache)
    if "spaces" in steps:
        # From the bundled regions, which differ by rounding from those that another processor computes.
        for method in METHODS:
            save_space(train(dataset, method, jobs=1), get_bundled_space_path(DEMO_DIRECTORY, method))
    if "words" in steps:
        keywords = sorted({word for photo in dataset.photos for word in photo.keywords})
        embed_texts(
            [*load_common_words(), *BACKGROUND_PROMPTS, *keywords], Extractor(SEMANTIC, cache=cache, jobs=1)
        )
        train(dataset, Method("semantic"), cache=cache, jobs=1)  # Requests the rule's own prompts.
        _write_cache_archive("words", cache.get_values(sorted(cache.text_keys)))


def _write_regions(dataset: Dataset, cache: Cache) -> None:
    """Write one cache archive for each descriptor part."""
    archives: dict[str, dict[str, bytes]] = {}
    for descriptor in (SEMANTIC, CLASSIC):
        extractor = Extractor(descriptor, cache=cache, jobs=1)
        for index, packed in extractor.iterate_regions(dataset.photos):
            if isinstance(packed, PhotoError):
                raise packed
            for part, data in zip(packed.parts, packed.data, strict=True):
                if isinstance(part, Descriptor):  # The cache compresses for speed; recompress for size.
                    maps = unpack_maps(data, packed.levels).tobytes()
                    data = data.removesuffix(zlib.compress(maps, 1)) + zlib.compress(maps, 9)
                name = part.recipe.partition("-")[0]
                archives.setdefault(name, {})[extractor.get_cache_key(dataset.photos[index], part)] = data
    for name, values in archives.items():
        _write_cache_archive(name, values)


def _write_cache_archive(name: str, values: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(DEMO_DIRECTORY / f"{name}.zip", "w") as archive:
        for key in sorted(values):
            archive.writestr(zipfile.ZipInfo(key), values[key], zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main(sys.argv[1:] or ("regions", "spaces", "words"))
