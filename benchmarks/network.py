"""The 8-bit networks against `transformers` on PyTorch in 32 and 16 bits, one thread each, by CPU time."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.common import ResultRow, format_speedup
from engine import Cache, Study, load_dataset, train
from engine.analysis.search.starter import load_common_words
from engine.networks.dinov2 import get_input_size
from engine.networks.published import INPUT_SIZE, SamEncoder
from engine.networks.siglip import IMAGE_SIDE, TOKEN_COUNT
from engine.regions.descriptors import DINOV2, SEMANTIC, SiglipEmbeddings
from engine.utils.arrays import l2_normalize

_PHOTO_COUNT = 20
_ONE_DNN = " on oneDNN"  # Faster than PyTorch's default on some processors; the peer gets the better time.
_PHRASES = (
    "a red bus in the rain",
    "crane, the bird",
    "ein alter Leuchtturm",
    "日本の寺",
    "coucher de soleil",
)


def compare_dinov2(data_directory: Path) -> Iterator[ResultRow]:
    from transformers import Dinov2Model

    network = DINOV2.network.load_runner(Cache.open())
    images = _load_images(data_directory)

    def run_onnx(image: Image.Image) -> np.ndarray:
        (class_token, _), patches, _ = network(image)
        return np.vstack([class_token, patches.reshape(-1, len(class_token))])

    def prepare_image(image: Image.Image) -> np.ndarray:
        return _normalize_imagenet(image.resize(get_input_size(*image.size), Image.Resampling.BICUBIC))

    peer = _create_reference_loader(Dinov2Model, DINOV2.network.weights, "last_hidden_state")
    yield from _compare_runners(
        "DINOv2, 294 patches", "≥ 3×", run_onnx, images, peer, list(map(prepare_image, images))
    )

    voc = load_dataset(data_directory / "voc2007")
    space = train(voc)
    reference_milliseconds, _ = _measure_calls(peer("float32"), list(map(prepare_image, images)))
    for name, result in (
        ("labelled segments", lambda annotation: annotation.labels),
        ("its fine map at full size", lambda item: item.fused((item.photo.width, item.photo.height))),
    ):
        with tempfile.TemporaryDirectory() as directory:
            study = Study(voc, space, cache=Cache(Path(directory)), jobs=1)
            annotations = (study.place(photo).annotate(space.threshold) for photo in voc.test)
            total_milliseconds, _ = _measure_calls(
                lambda _, annotations=annotations, result=result: result(next(annotations)), images
            )
        yield (
            f"VOC photo file to {name}",
            f"{total_milliseconds:.0f} ms",
            f"float32 DINOv2 alone: {reference_milliseconds:.0f} ms",
        )


def compare_siglip(data_directory: Path) -> Iterator[ResultRow]:
    from transformers import AutoTokenizer, SiglipTextModel, SiglipVisionModel

    cache, weights, images = Cache.open(), SiglipEmbeddings.network.weights, _load_images(data_directory)
    encoder = SiglipEmbeddings.network.load_runner(cache)
    squares = (
        np.asarray(image.resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.BILINEAR)) for image in images
    )
    pixels = [square.transpose(2, 0, 1) / 127.5 - 1 for square in squares]
    peer = _create_reference_loader(SiglipVisionModel, weights, "pooler_output")
    # Ours also works out a meaning for each patch, which the peer does not.
    yield from _compare_runners(
        "SigLIP 2, photo tower", "≥ 2×", lambda image: encoder(image)[0], images, peer, pixels
    )

    texts = [*_PHRASES, *(f"a photo of {word}." for word in load_common_words()[::11])]
    tokenizer = AutoTokenizer.from_pretrained(weights.repository, revision=weights.revision)
    tokens = [
        np.array(tokenizer(text, padding="max_length", max_length=TOKEN_COUNT).input_ids) for text in texts
    ]
    peer = _create_reference_loader(SiglipTextModel, weights, "pooler_output")
    yield from _compare_runners(
        "SigLIP 2, text tower", "≥ 2×", SEMANTIC.text_network.load_runner(cache), texts, peer, tokens
    )


def compare_sam_encoder(data_directory: Path) -> Iterator[ResultRow]:
    from transformers import Sam2Model

    class ReferenceEncoder(Sam2Model):
        def forward(self, pixels: Any) -> SimpleNamespace:
            self.backbone_feature_sizes = [[INPUT_SIZE // stride] * 2 for stride in (4, 8, 16)]
            return SimpleNamespace(tokens=self.get_image_embeddings(pixels)[-1].flatten(2).transpose(1, 2))

    network = SamEncoder()
    encode = network.load_runner(Cache.open())
    images = [
        image.resize((INPUT_SIZE,) * 2, Image.Resampling.BICUBIC)
        for image in _load_images(data_directory)[:3]
    ]
    pixels = [_normalize_imagenet(image) for image in images]
    peer = _create_reference_loader(ReferenceEncoder, network.weights, "tokens")
    name = f"SAM 2.1 encoder, {INPUT_SIZE} pixels"
    yield from _compare_runners(name, "≥ 2×", lambda image: encode(image)[0][:, 0], images, peer, pixels)


def _normalize_imagenet(image: Image.Image) -> np.ndarray:
    return ((np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)


def _load_images(data_directory: Path) -> list[Image.Image]:
    return [
        Image.open(photo.path).convert("RGB")
        for photo in load_dataset(data_directory / "voc2007").test[:_PHOTO_COUNT]
    ]


def _create_reference_loader(
    kind: Any, weights: Any, output: str
) -> Callable[[str], Callable[[np.ndarray], np.ndarray]]:
    """Return a function from a dtype name to the reference model, which takes one preprocessed input."""
    import torch
    from torch.utils.mkldnn import MkldnnLinear

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    def load_model(name: str) -> Callable[[np.ndarray], np.ndarray]:
        dtype = getattr(torch, name.removesuffix(_ONE_DNN))
        model = kind.from_pretrained(weights.repository, revision=weights.revision, dtype=dtype).eval()
        for parent in list(model.modules()) if name.endswith(_ONE_DNN) else ():
            for key, layer in parent.named_children():
                if type(layer) is torch.nn.Linear:
                    setattr(parent, key, MkldnnLinear(layer, dtype))

        @torch.no_grad()
        def run_model(values: np.ndarray) -> np.ndarray:
            batch = torch.tensor(values[None], dtype=dtype if values.dtype.kind == "f" else None)
            return getattr(model(batch), output)[0].float().numpy()

        return run_model

    return load_model


def _compare_runners(
    name: str, target: str, run_onnx: Callable, inputs: Sequence, peer: Callable, prepared: Sequence
) -> Iterator[ResultRow]:
    onnx_milliseconds, onnx_outputs = _measure_calls(run_onnx, inputs)
    (full_time, exact), (half_time, half) = (
        _measure_calls(peer(kind), prepared) for kind in ("float32", "bfloat16")
    )
    full_time = min(full_time, _measure_calls(peer("float32" + _ONE_DNN), prepared)[0])

    def format_cosines(results: list[np.ndarray]) -> str:
        item = [
            (l2_normalize(a) * l2_normalize(b)).sum(axis=-1).mean()
            for a, b in zip(results, exact, strict=True)
        ]
        return f"{np.mean(item):.4f} (least {np.min(item):.4f})"

    yield (
        f"{name}: mean cosine to float32",
        f"{format_cosines(onnx_outputs)}; bfloat16's is {format_cosines(half)}",
        "≥ .99",
    )
    for kind, reference_milliseconds, goal in (("float32", full_time, target), ("bfloat16", half_time, "")):
        result = format_speedup(onnx_milliseconds, reference_milliseconds)
        yield f"{name}: our 8 bits against `transformers` in {kind}", result, goal


def _measure_calls(function: Callable, inputs: Sequence) -> tuple[float, list]:
    """Return the median CPU milliseconds of `function` over `inputs`, and its results."""
    times, results = [], []
    for item in inputs:
        start = time.process_time()
        results.append(function(item))
        times.append(time.process_time() - start)
    return 1000 * float(np.median(times)), results
