"""Options that decide where and how work runs, and never its result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import call
from pathlib import Path
from typing import Any

from engine.utils.cache import Cache
from engine.utils.validation import check_count, check_type


@dataclass(frozen=True)
class RuntimeOptions:
    """The resources that a computation may use.

    Attributes:
        cache: Stores regions and results.
        jobs: The maximum number of worker processes; None means one for each core.
        weights: A directory with the networks' weights; None downloads them.
        run_network: Calls a picklable task that runs a network, and returns its result. Loading a network
            holds the GIL for half a second, so the window passes a function that calls it in another process.
    """

    cache: Cache = field(default_factory=Cache.open)
    jobs: int | None = None
    weights: Path | None = None
    run_network: Callable[[Callable[[], Any]], Any] = field(default=call, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_type("cache", self.cache, Cache)
        check_count("jobs", self.jobs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Omit `run_network`: the receiving process runs networks itself."""
        return RuntimeOptions, (self.cache, self.jobs, self.weights)

    @classmethod
    def from_arguments(
        cls,
        runtime: "RuntimeOptions | None" = None,
        cache: Cache | None = None,
        jobs: int | None = None,
        weights: Path | str | None = None,
    ) -> "RuntimeOptions":
        """Combine the keywords of a public call. Each one that is given overrides that field of `runtime`."""
        runtime = cls() if runtime is None else runtime
        check_type("runtime", runtime, cls)
        return replace(
            runtime,
            cache=runtime.cache if cache is None else cache,
            jobs=runtime.jobs if jobs is None else jobs,
            weights=Path(weights) if weights else runtime.weights,
        )
