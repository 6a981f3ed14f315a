"""SigLIP 2: ONNX graph construction and inference for the image and text towers."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from engine.networks.dinov2 import split_into_patches
from engine.networks.network import create_session
from engine.networks.transformer import TransformerConfig
from engine.utils.arrays import l2_normalize

if TYPE_CHECKING:
    from engine.networks.graph_builder import GraphBuilder

IMAGE_SIDE, PATCH_SIZE = 224, 16
GRID_SIZE = IMAGE_SIDE // PATCH_SIZE
TOKEN_COUNT = 64  # Every text is padded to this length, as in training.
_TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
_IMAGE_TOWER = TransformerConfig(
    layer_count=12,
    head_count=12,
    width=768,
    block="vision_model.encoder.layers.{}",
    norms=("layer_norm1", "layer_norm2"),
    attention=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj"),
    activation="FastGelu",
    scale_each_token=True,
)
_TEXT_TOWER = replace(_IMAGE_TOWER, block="text_model.encoder.layers.{}")


class SiglipImageEncoder:
    def __init__(self, graph: bytes) -> None:
        self._session = create_session(graph)

    def __call__(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        """Embed an RGB image, resized to a square.

        Returns:
            Unit vectors, float32: the image embedding, shape (768,), and the patch embeddings, shape (14, 14,
                768). A single patch embedding is noisy, so average over similar patches.
        """
        patches = split_into_patches(
            image.resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.BILINEAR), PATCH_SIZE
        )
        embeddings = l2_normalize(
            self._session.run(None, {"patches": patches.reshape(GRID_SIZE * GRID_SIZE, -1)})[0]
        )
        return embeddings[0], embeddings[1:].reshape(GRID_SIZE, GRID_SIZE, -1)


class SiglipTextEncoder:
    def __init__(self, graph: bytes, weights_file: Path, tokenizer_file: Path) -> None:
        from tokenizers import Tokenizer

        self._session = create_session(graph)
        self._tokenizer = Tokenizer.from_file(str(tokenizer_file))
        self._tokenizer.enable_truncation(TOKEN_COUNT)
        self._token_embeddings = _load_mapped_tensor(weights_file, _TOKEN_TABLE)

    def __call__(self, text: str) -> np.ndarray:
        """Embed a lowercase `text` as a unit vector, float32, shape (768,)."""
        tokens = self._token_embeddings[self._tokenizer.encode(text).ids]
        return l2_normalize(self._session.run(None, {"tokens": tokens})[0][0])


def build_image_graph(weights_file: Path) -> bytes:
    """Build the graph from patches to embeddings: the image's, then one for each patch.

    A patch embedding is the output of the attention-pooling head when it attends only to that patch.
    """
    from engine.networks.graph_builder import GraphBuilder

    builder = GraphBuilder(weights_file, _IMAGE_TOWER)
    add_node, head_count, width = builder.add_node, _IMAGE_TOWER.head_count, _IMAGE_TOWER.width
    pixel_mean = pixel_std = np.full(3, 0.5)
    tokens = builder.add_patch_embedding("vision_model.embeddings.patch_embedding", pixel_mean, pixel_std)
    tokens = _add_encoder(builder, tokens, "vision_model", "post_layernorm")

    head = "vision_model.head"
    matrices = builder.get_tensor(f"{head}.attention.in_proj_weight").reshape(3, width, width)
    biases = builder.get_tensor(f"{head}.attention.in_proj_bias").reshape(3, width)
    query = (matrices[0] @ builder.get_tensor(f"{head}.probe").ravel() + biases[0]).reshape(head_count, -1)
    # The query is a constant, so it folds into the keys, whose bias cancels in the softmax.
    logit_projection = (
        np.einsum("hd,hdw->wh", query, matrices[1].reshape(head_count, -1, width))
        * (width / head_count) ** -0.5
    )
    attention = add_node("Softmax", add_node("MatMul", tokens, logit_projection), axis=0)
    values = builder.add_linear(tokens, matrices[2], biases[2])
    weighted = add_node(
        "Mul", add_node("Reshape", values, [0, head_count, -1]), add_node("Unsqueeze", attention, [2])
    )
    pooled = add_node("Reshape", add_node("ReduceSum", weighted, [0]), [1, width])
    projected = builder.add_linear(
        add_node("Concat", pooled, values, axis=0), *builder.get_parameters(f"{head}.attention.out_proj")
    )
    embeddings = builder.add_feed_forward(projected, f"{head}.layernorm", f"{head}.mlp")
    return builder.serialize_graph(
        "patches", np.uint8, [GRID_SIZE * GRID_SIZE, PATCH_SIZE * PATCH_SIZE * 3], [embeddings]
    )


def build_text_graph(weights_file: Path) -> bytes:
    """Build the graph from token embeddings to the text embedding. The 786 MB token table is not included."""
    from engine.networks.graph_builder import GraphBuilder

    builder = GraphBuilder(weights_file, _TEXT_TOWER)
    tokens = _add_encoder(builder, "tokens", "text_model", "final_layer_norm")
    matrix, bias = builder.get_parameters("text_model.head")
    embedding = builder.add_node(
        "Gemm", builder.add_node("Gather", tokens, [TOKEN_COUNT - 1]), matrix, bias, transB=1
    )
    return builder.serialize_graph("tokens", np.float32, [TOKEN_COUNT, _TEXT_TOWER.width], [embedding])


def _add_encoder(builder: "GraphBuilder", tokens: str, tower: str, final_norm: str) -> str:
    tokens = builder.add_node(
        "Add", tokens, builder.get_tensor(f"{tower}.embeddings.position_embedding.weight")
    )
    for layer in range(builder.config.layer_count):
        tokens = builder.add_block(tokens, layer)
    return builder.add_layer_norm(tokens, *builder.get_parameters(f"{tower}.{final_norm}"))


def _load_mapped_tensor(weights_file: Path, name: str) -> np.ndarray:
    """Memory-map the float32 tensor `name` of a safetensors file."""
    with weights_file.open("rb") as stream:
        entry = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))[name]
        start = stream.tell() + entry["data_offsets"][0]
    return np.memmap(weights_file, "<f4", "r", start, tuple(entry["shape"]))
