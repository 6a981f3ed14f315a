"""Layers and the token order that the SAM 2.1 Hiera-tiny graphs share (Ravi et al., 2024).

With `grid = input_size // 16`, feature maps have shape (grid², cell_count, channel_count): the finer maps
list the cells of each coarse token in quadtree order. A 2 × 2 convolution with stride 2, or its transpose,
is then one matrix product, and the decoder reorders only its four output masks.
"""

import numpy as np

from engine.networks.graph_builder import GraphBuilder
from engine.networks.transformer import TransformerConfig

CONTRIB = "com.microsoft"
DECODER_WIDTH = 256
BACKBONE = "vision_encoder.backbone"
FIRST_STAGE = TransformerConfig(
    layer_count=1,
    head_count=1,
    width=96,
    block=BACKBONE + ".blocks.{}",
    norms=("layer_norm1", "layer_norm2"),
    attention=("attn.qkv", "attn.qkv", "attn.qkv", "attn.proj"),
    activation="Gelu",
)


def index_quadtrees(root_length: int, length: int) -> np.ndarray:
    """Number the cells of a (length, length) map: `root_length`² tiles row by row, each in Z-order."""
    indices = np.arange(root_length**2).reshape(root_length, root_length)
    while len(indices) < length:
        indices = np.kron(indices, [[4, 4], [4, 4]]) + np.tile([[0, 1], [2, 3]], indices.shape)
    return indices


class SamBuilder(GraphBuilder):
    # 2 × 255 × 64 fits in int16, so the fast kernels of x86 processors without VNNI cannot saturate.
    max_quantized_weight = 64

    def add_float_linear(self, tokens: str, matrix: np.ndarray, bias: np.ndarray) -> str:
        return self.add_node("Add", self.add_node("MatMul", tokens, matrix.reshape(len(matrix), -1).T), bias)

    def add_gelu(self, tokens: str) -> str:
        """Add GELU's tanh approximation, whose error of 0.0005 is far below that of quantization."""
        return self.add_node("FastGelu", tokens, domain=CONTRIB)

    def add_attention(self, queries: str, keys: str, values: str, head_count: int) -> str:
        return self.add_node(
            "MultiHeadAttention", queries, keys, values, num_heads=head_count, domain=CONTRIB
        )
