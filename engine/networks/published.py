"""The published networks and their pinned weights. Heavy imports are deferred until a network is used."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.networks.network import Network
from engine.networks.weights import Weights, WeightsFile
from engine.utils.errors import ignore_progress

if TYPE_CHECKING:
    from engine.utils.cache import Cache

_TENSORS_FILE, _TOKENIZER_FILE = "model.safetensors", "tokenizer.json"


class Dinov2Network(Network):
    graph_name = "dinov2-4"
    weights = Weights(
        "DINOv2",
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        (
            WeightsFile(
                _TENSORS_FILE, 88_249_960, "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
            ),
        ),
        "or use the classic descriptor, which needs no download (--descriptor classic)",
    )

    def build_graph(self, files: dict[str, Path]) -> bytes:
        from engine.networks.dinov2 import build_graph

        return build_graph(files[_TENSORS_FILE])

    def create_runner(self, graph: bytes, weights_directory: Path | None) -> Any:
        from engine.networks.dinov2 import Dinov2Encoder

        return Dinov2Encoder(graph)


_SIGLIP_WEIGHTS = Weights(
    "SigLIP 2",
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    (
        WeightsFile(
            _TENSORS_FILE, 1_500_800_904, "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b"
        ),
        WeightsFile(
            _TOKENIZER_FILE, 34_363_039, "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322"
        ),
    ),
    "or do without: the dinov2 and classic descriptors (--descriptor dinov2) still segment photos, learn "
    "from keywords and find more like a photo",
)


class SiglipImageNetwork(Network):
    graph_name = "siglip2-photos-1"
    weights = _SIGLIP_WEIGHTS

    def build_graph(self, files: dict[str, Path]) -> bytes:
        from engine.networks.siglip import build_image_graph

        return build_image_graph(files[_TENSORS_FILE])

    def create_runner(self, graph: bytes, weights_directory: Path | None) -> Any:
        from engine.networks.siglip import SiglipImageEncoder

        return SiglipImageEncoder(graph)


class SiglipTextNetwork(Network):
    graph_name = "siglip2-texts-1"
    weights = _SIGLIP_WEIGHTS

    def is_ready(self, cache: Cache, weights_directory: Path | None) -> bool:
        """Also require the weight files, from which the tokenizer and the token embeddings are read."""
        return (
            super().is_ready(cache, weights_directory)
            and self.weights.find_local_files(weights_directory) is not None
        )

    def build_graph(self, files: dict[str, Path]) -> bytes:
        from engine.networks.siglip import build_text_graph

        return build_text_graph(files[_TENSORS_FILE])

    def create_runner(self, graph: bytes, weights_directory: Path | None) -> Any:
        from engine.networks.siglip import SiglipTextEncoder

        files = self.weights.find_local_files(weights_directory) or self.weights.fetch_files(
            weights_directory, ignore_progress
        )
        return SiglipTextEncoder(graph, files[_TENSORS_FILE], files[_TOKENIZER_FILE])


INPUT_SIZE = 768  # SAM was trained at 1024, which takes twice as long; docs/benchmarks.md compares sizes.
LOGITS_SIZE = INPUT_SIZE // 4
# A box and a draft already locate the object, so refinement needs less detail than a click does.
_REFINEMENT_INPUT_SIZE = 384
_SAM_WEIGHTS = Weights(
    "SAM 2.1",
    "facebook/sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    (
        WeightsFile(
            _TENSORS_FILE, 155_908_064, "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7"
        ),
    ),
    "or do without: only masks from point and box prompts and refined outlines need them",
)


class _SamNetwork(Network):
    input_size = INPUT_SIZE
    weights = _SAM_WEIGHTS

    def __init__(self, thread_count: int = 1) -> None:
        super().__init__()
        self._thread_count = thread_count


class SamEncoder(_SamNetwork):
    graph_name = "sam2-encoder-2"

    def build_graph(self, files: dict[str, Path]) -> bytes:
        from engine.networks.sam_encoder_graph import build_encoder_graph

        return build_encoder_graph(files[_TENSORS_FILE], self.input_size)

    def create_runner(self, graph: bytes, weights_directory: Path | None) -> Any:
        from engine.networks.sam_runtime import ImageEncoder

        return ImageEncoder(graph, self._thread_count)


class SamDecoder(_SamNetwork):
    graph_name = "sam2-decoder-2"

    def build_graph(self, files: dict[str, Path]) -> bytes:
        from engine.networks.sam_decoder_graph import build_decoder_graph

        return build_decoder_graph(files[_TENSORS_FILE], self.input_size)

    def create_runner(self, graph: bytes, weights_directory: Path | None) -> Any:
        from engine.networks.sam_runtime import MaskDecoder

        return MaskDecoder(graph, self._thread_count)


class SamRefinementEncoder(SamEncoder):
    graph_name = f"{SamEncoder.graph_name}-{_REFINEMENT_INPUT_SIZE}"
    input_size = _REFINEMENT_INPUT_SIZE


class SamRefinementDecoder(SamDecoder):
    graph_name = f"{SamDecoder.graph_name}-{_REFINEMENT_INPUT_SIZE}"
    input_size = _REFINEMENT_INPUT_SIZE
