"""DINOv2-small: ONNX graph construction and inference."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from engine.networks.network import create_session
from engine.networks.transformer import TransformerConfig

if TYPE_CHECKING:
    from engine.networks.graph_builder import GraphBuilder

PATCH_SIZE = 14  # In pixels.
_TARGET_PATCH_COUNT = 294  # 21 × 14 for a 3:2 photo.
_MIN_GRID_SIZE = 4
_TRAINED_GRID_SIZE = 37
_PIXEL_MEAN, _PIXEL_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_CONFIG = TransformerConfig(
    layer_count=12,
    head_count=6,
    width=384,
    block="encoder.layer.{}",
    norms=("norm1", "norm2"),
    attention=(
        "attention.attention.query",
        "attention.attention.key",
        "attention.attention.value",
        "attention.output.dense",
    ),
    activation="Gelu",
    layer_scales=("layer_scale1.lambda1", "layer_scale2.lambda1"),
)


class Dinov2Encoder:
    def __init__(self, graph: bytes) -> None:
        self._session = create_session(graph)

    def __call__(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Encode an RGB image.

        Returns:
            The class tokens of the final and the middle layer, float32, shape (2, 384). The middle one
                retains the color and texture to which the final one is invariant.
            The patch tokens, float32, shape (rows, columns, 384).
            The class token's attention to each patch, shape (rows, columns), highest on the salient object.
        """
        patches = split_into_patches(
            image.resize(get_input_size(*image.size), Image.Resampling.BICUBIC), PATCH_SIZE
        )
        tokens, middle_tokens, attention = self._session.run(None, {"patches": patches})
        grid = patches.shape[:2]
        attention = attention.mean(axis=0)[0, 1:].reshape(grid)
        return np.stack([tokens[0], middle_tokens[0]]), tokens[1:].reshape(*grid, -1), attention


def get_input_size(width: int, height: int) -> tuple[int, int]:
    """Return the input (width, height) with about `_TARGET_PATCH_COUNT` patches at this aspect ratio."""
    short_count = max(
        _MIN_GRID_SIZE, round((_TARGET_PATCH_COUNT * min(width, height) / max(width, height)) ** 0.5)
    )
    long_count = max(short_count, round(_TARGET_PATCH_COUNT / short_count))
    return (
        (long_count * PATCH_SIZE, short_count * PATCH_SIZE)
        if width >= height
        else (short_count * PATCH_SIZE, long_count * PATCH_SIZE)
    )


def split_into_patches(image: Image.Image, patch_size: int) -> np.ndarray:
    """Split an RGB image into flattened patches, uint8, shape (rows, columns, 3 * patch_size**2)."""
    rows, columns = image.height // patch_size, image.width // patch_size
    return np.asarray(image).reshape(rows, patch_size, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)


def build_graph(weights_file: Path) -> bytes:
    """Build the graph from patches to final tokens, middle-layer tokens and class-token attention.

    The class token is the first row of both token outputs.
    """
    from engine.networks.graph_builder import GraphBuilder

    builder = GraphBuilder(weights_file, _CONFIG)
    tokens = _add_embeddings(builder)
    for layer in range(_CONFIG.layer_count):
        if layer == _CONFIG.layer_count // 2:
            middle_tokens = builder.add_layer_norm(tokens, np.ones(_CONFIG.width), np.zeros(_CONFIG.width))
        tokens = builder.add_block(tokens, layer)
    output = builder.add_layer_norm(tokens, *builder.get_parameters("layernorm"))
    outputs = [output, middle_tokens, builder.add_node("Slice", builder.attention, [0], [1], [1])]
    return builder.serialize_graph(
        "patches", np.uint8, ["rows", "columns", PATCH_SIZE * PATCH_SIZE * 3], outputs
    )


def _add_embeddings(builder: "GraphBuilder") -> str:
    """Add the patch embedding, the interpolated position embeddings and the class token."""
    add_node = builder.add_node

    def add_resize_matrix(axis: int) -> str:
        """Add the bicubic matrix that resizes one axis of the position embeddings to the input grid."""
        size = add_node(
            "Concat", add_node("Shape", "patches", start=axis, end=axis + 1), [_TRAINED_GRID_SIZE], axis=0
        )
        return add_node("Resize", np.eye(_TRAINED_GRID_SIZE), "", "", size, mode="cubic")

    patches = builder.add_patch_embedding("embeddings.patch_embeddings.projection", _PIXEL_MEAN, _PIXEL_STD)
    positions = builder.get_tensor("embeddings.position_embeddings")[0]
    grid = add_node("MatMul", add_resize_matrix(0), positions[1:].reshape(_TRAINED_GRID_SIZE, -1))
    grid = add_node(
        "MatMul", add_resize_matrix(1), add_node("Reshape", grid, [0, _TRAINED_GRID_SIZE, _CONFIG.width])
    )
    class_token = builder.get_tensor("embeddings.cls_token")[0] + positions[:1]
    return add_node(
        "Concat",
        class_token,
        add_node("Reshape", add_node("Add", patches, grid), [-1, _CONFIG.width]),
        axis=0,
    )
