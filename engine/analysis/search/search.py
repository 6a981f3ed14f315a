"""`Search`: the public interface to photo retrieval."""

from pathlib import Path
from typing import Any

from engine.analysis.search.index import build_index
from engine.analysis.search.matches import Match, SearchRanker
from engine.analysis.search.starter import DEFAULT_WORD_COUNT, propose_starter_words
from engine.datasets.load import resolve_dataset
from engine.inference.image_input import resolve_photo
from engine.models.method import Method
from engine.regions.extractor import Extractor
from engine.regions.regions import list_segments
from engine.types.dataset import Dataset
from engine.types.runtime import RuntimeOptions
from engine.utils.cache import Cache
from engine.utils.errors import Progress, RegionlensError, ignore_progress
from engine.utils.validation import check_count, make_argument_error

DEFAULT_RESULT_COUNT = 20


class Search:
    """A dataset indexed for retrieval. It needs no keywords and no space.

    Args:
        dataset: A `Dataset`, or what `load_dataset` takes: a directory, a manifest or "demo".
        descriptor: Only "semantic" supports text queries. `like` works with any.
        levels: The number of segments at each level.
        cache: The cache for regions. By default, the user's cache.
        jobs: The number of worker processes. By default, one for each core.
        weights: A directory with the networks' weights, used instead of a download.
        runtime: Defaults for `cache`, `jobs` and `weights`, as one object.
        progress: Called with (stage, done, total) while the photos are analyzed.

    Example:
        >>> Search("demo").find("penguin", top=1)[0].photo.name
        'photos/penguin.jpg'
    """

    def __init__(
        self,
        dataset: Dataset | Path | str,
        descriptor: str = "semantic",
        levels: tuple[int, ...] = Method.levels,
        *,
        cache: Cache | None = None,
        jobs: int | None = None,
        weights: Path | None = None,
        runtime: RuntimeOptions | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        runtime = RuntimeOptions.from_arguments(runtime, cache, jobs, weights)
        self.extractor = Extractor(descriptor, levels, runtime=runtime)
        self.photos = resolve_dataset(dataset, runtime).photos
        index = build_index(self.photos, self.extractor, progress)
        if not index:
            raise RegionlensError("There is no photo that could be used.")
        self._ranker = SearchRanker(self.photos, self.extractor, index)

    def find(self, text: str, top: int | None = DEFAULT_RESULT_COUNT) -> list[Match]:
        """Return the `top` photos that best match `text`, best first; all of them for None."""
        check_count("top", top)
        if not (isinstance(text, str) and text.strip()):
            raise make_argument_error("text", text, "a word or a phrase")
        return self._ranker.rank_by_text(text, top)

    def like(
        self, photo: Any, segment: tuple[int, int] | None = None, top: int | None = DEFAULT_RESULT_COUNT
    ) -> list[Match]:
        """Return the `top` photos most similar to an example, best first; all of them for None.

        Args:
            photo: A `Photo`, a path, a PIL image or an RGB array. It need not be in the collection.
            segment: (level, segment), to query by that segment alone.
        """
        check_count("top", top)
        if segment is not None and segment not in list_segments(self.extractor.levels):
            raise make_argument_error(
                "segment", segment, f"(level, segment), with a level of {self.extractor.levels}"
            )
        regions = self.extractor.regions(resolve_photo(photo, self.extractor.cache))
        return self._ranker.rank_by_example(regions, segment, top)

    def starter_words(self, count: int = DEFAULT_WORD_COUNT) -> list[str]:
        """Propose up to `count` common words that together cover these photos, the most useful first."""
        check_count("count", count)
        return [word.word for word in propose_starter_words(self.photos, self.extractor, count=count)]
