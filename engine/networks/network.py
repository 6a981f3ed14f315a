"""The base class of ONNX Runtime networks, whose graphs are built on first use and then cached."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.networks.weights import Weights
from engine.utils.errors import Progress, ignore_progress

if TYPE_CHECKING:
    from engine.utils.cache import Cache

# Multiplies its input by a 64 × 16 matrix of 127s, for the largest 8-bit products. test_network.py builds it.
OVERFLOW_PROBE = Path(__file__).with_name("overflow_probe.onnx")
_PROVIDERS = ["CPUExecutionProvider"]


class Network(ABC):
    """A lazily loaded network. Construction performs no I/O."""

    weights: Weights
    graph_name: str  # Part of the cache key: change it whenever the graph changes.

    def __init__(self) -> None:
        self._loaded: tuple[Cache, Any] | None = None
        self._load_lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # Each process loads the network separately.

    @abstractmethod
    def build_graph(self, files: dict[str, Path]) -> bytes:
        """Build the serialized ONNX graph from the verified weight files, given by name."""

    @abstractmethod
    def create_runner(self, graph: bytes, weights_directory: Path | None) -> Any:
        """Create the callable that runs `graph`."""

    def is_ready(self, cache: Cache, weights_directory: Path | None) -> bool:
        """Return whether the network can be loaded without downloading weights or building the graph."""
        return self._is_loaded(cache) or bool(cache.find_cached_keys([self._cache_key]))

    def load_runner(
        self, cache: Cache, weights_directory: Path | None = None, progress: Progress = ignore_progress
    ) -> Any:
        """Return the runner, after downloading and building if necessary. Raises `WeightsError`."""
        with self._load_lock:
            if not (self._loaded and self._is_loaded(cache)):
                self._loaded = (
                    cache,
                    self.create_runner(
                        self._get_graph(cache, weights_directory, progress), weights_directory
                    ),
                )
            return self._loaded[1]

    def prepare_graph(self, cache: Cache, weights_directory: Path | None, progress: Progress) -> None:
        """Download the weights and cache the graph if necessary. Load it only if it cannot be cached."""
        self.weights.remove_orphaned_files(weights_directory)
        if not self.is_ready(cache, weights_directory):
            graph = self._get_graph(cache, weights_directory, progress)
            if not cache.find_cached_keys([self._cache_key]):
                self._loaded = cache, self.create_runner(graph, weights_directory)

    def _is_loaded(self, cache: Cache) -> bool:
        return self._loaded is not None and self._loaded[0] == cache

    @property
    def _cache_key(self) -> str:
        return f"graph/{self.graph_name}/{self.weights.files[0].sha256}"

    def _get_graph(self, cache: Cache, weights_directory: Path | None, progress: Progress) -> bytes:
        if self.is_ready(cache, weights_directory) and (
            graph := cache.get_values([self._cache_key]).get(self._cache_key)
        ):
            return graph
        stage = f"Preparing {self.weights.title}"
        progress(stage, 0, 0)
        files = self.weights.fetch_files(weights_directory, progress)
        progress(stage, 0, 0)
        graph = self.build_graph(files)
        cache.put_values({self._cache_key: graph})
        return graph


def count_download_megabytes(networks: Iterable[Network], cache: Cache, directory: Path | None) -> int:
    """Sum the sizes of the weights that loading `networks` would download."""
    required_weights = {network.weights for network in networks if not network.is_ready(cache, directory)}
    return sum(weights.megabytes for weights in required_weights if not weights.find_local_files(directory))


def create_session(
    graph: bytes, has_7_bit_weights: bool = False, thread_count: int = 1, use_memory_pattern: bool = True
) -> Any:
    """Create an inference session, by default single-threaded: batch work is parallel across photos.

    With `use_memory_pattern`, the second run allocates one new block for all intermediate tensors.
    """
    # Otherwise ONNX Runtime writes a device id and queues an event at startup, despite the API call below.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import numpy as np
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    probe = onnxruntime.InferenceSession(OVERFLOW_PROBE.read_bytes(), options, providers=_PROVIDERS)
    products = probe.run(None, {"left": np.full((8, 64), 255, np.uint8)})[0]
    if not has_7_bit_weights and (products != 64 * 255 * 127).any():
        # On x86 processors without VNNI the fast kernels overflow. Select the slower, exact ones.
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = thread_count
    options.enable_mem_pattern = use_memory_pattern
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Idle threads use no CPU.
    return onnxruntime.InferenceSession(graph, options, providers=_PROVIDERS)
