"""The ONNX graph of the SAM 2.1 image encoder: a Hiera backbone and a feature pyramid."""

from pathlib import Path

import numpy as np
from onnx import TensorProto
from scipy.linalg import block_diag

from engine.networks.sam_builder import (
    BACKBONE,
    CONTRIB,
    DECODER_WIDTH,
    FIRST_STAGE,
    SamBuilder,
    index_quadtrees,
)

_PIXEL_MEAN, _PIXEL_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# The attention window of each block, by stage; 0 is global attention.
_WINDOW_SIZES = ((8,), (8, 4), (4, 14, 0, 14, 0, 14, 0), (14, 7))
_HEAD_WIDTH = 96
_ATTENTION_SCALE = _HEAD_WIDTH**-0.5
# Chunks keep intermediate tensors in the processor's cache, and each has its own quantization range.
_TOKEN_CHUNK_COUNT = 8  # Of the first two stages, whose windows never cross a quadtree.
_QUERY_CHUNK_COUNT = 4  # Of global attention.


def build_encoder_graph(weights_file: Path, input_size: int) -> bytes:
    """Build the graph from `pixels`, uint8 RGB (input_size, input_size, 3), to three float32 feature maps.

    Their shapes are (grid², 1, 256), (grid², 4, 64) and (grid², 16, 32), for strides 16, 8 and 4.
    """
    builder = _EncoderBuilder(weights_file, input_size // 32)
    op, token_count = builder.add_node, (input_size // 4) ** 2
    tokens, chunk_size, chunks = builder.embed_patches(input_size // 4), token_count // _TOKEN_CHUNK_COUNT, []
    for start in range(0, token_count, chunk_size):
        first = builder.add_stage(op("Slice", tokens, [start], [start + chunk_size]), 0)
        second = builder.add_stage(first, 1)
        chunks.append(
            (builder.project_stage(first, 0, "conv_s0"), builder.project_stage(second, 1, "conv_s1"), second)
        )
    stride4, stride8, second = (op("Concat", *parts, axis=0) for parts in zip(*chunks, strict=True))
    third = builder.add_stage(second, 2)
    outputs = builder.add_neck(stride4, stride8, third, builder.add_stage(third, 3))
    return builder.serialize_model({"pixels": (np.uint8, [input_size, input_size, 3])}, outputs)


class _EncoderBuilder(SamBuilder):
    """Tokens have shape (length², width), where `length` is the stage's resolution.

    They form a row-major grid of `root_length`² quadtrees, one for each token of the last stage. Pooling and
    the windows of the first two stages therefore cover consecutive tokens, and need no reordering.
    """

    def __init__(self, weights_file: Path, root_length: int) -> None:
        super().__init__(weights_file, FIRST_STAGE)
        self._root_length = root_length

    def embed_patches(self, length: int) -> str:
        op = self.add_node
        pixels = op(
            "Cast", op("Transpose", op("Unsqueeze", "pixels", [0]), perm=[0, 3, 1, 2]), to=TensorProto.FLOAT
        )
        pixels = op("Sub", pixels, 255 * _PIXEL_MEAN[:, None, None])
        kernel, bias = self.get_parameters(f"{BACKBONE}.patch_embed.projection")
        kernel = kernel / (255 * _PIXEL_STD[:, None, None])
        patches = op("Conv", pixels, kernel, bias, strides=[4, 4], pads=[3, 3, 3, 3])
        # ONNX Runtime folds the position embedding into a constant when it loads the graph.
        size = [1, FIRST_STAGE.width, length, length]
        background = op("Resize", self.get_tensor(f"{BACKBONE}.pos_embed"), "", "", size, mode="cubic")
        window = op("Tile", self.get_tensor(f"{BACKBONE}.pos_embed_window"), [1, 1, length // 8, length // 8])
        order = index_quadtrees(self._root_length, length).argsort(axis=None)
        tokens, positions = (
            op("Gather", op("Reshape", op("Transpose", tensor, perm=[0, 2, 3, 1]), [length**2, -1]), order)
            for tensor in (patches, op("Add", background, window))
        )
        return op("Add", tokens, positions)

    def _add_hiera_block(
        self, tokens: str, name: str, length: int, window_size: int, is_pooling: bool
    ) -> str:
        op = self.add_node
        normalized, scales = self._add_equalized_layer_norm(tokens, f"{name}.layer_norm1")
        matrices, biases = (np.split(array, 3) for array in self.get_parameters(f"{name}.attn.qkv"))
        output_matrix, output_bias = self.get_parameters(f"{name}.attn.proj")
        width, input_width = matrices[0].shape
        head_count, query_length, query_window_size = width // _HEAD_WIDTH, length, window_size
        # The key bias cancels in the softmax, and the value bias moves to the output projection. Without
        # them a padding token projects to zero, so windows are padded after the matrix products.
        output_bias = output_bias + output_matrix @ biases[2]
        queries = self.add_linear(normalized, matrices[0], biases[0], scales)
        if is_pooling:
            shortcut = self.add_linear(normalized, *self.get_parameters(f"{name}.proj"), scales)
            tokens, queries = (
                op("ReduceMax", op("Reshape", tensor, [-1, 4, width]), [1], keepdims=0)
                for tensor in (shortcut, queries)
            )
            query_length, query_window_size = length // 2, window_size // 2

        if input_width == _HEAD_WIDTH:
            # Multi-query attention on the input itself, which is no wider than a head: the key projection
            # moves to the queries, and the value projection folds into the output's.
            key_matrix, value_matrix = (
                block_diag(*np.split(part * scales, head_count)) for part in matrices[1:]
            )
            queries = self.add_linear(queries, key_matrix.T * _ATTENTION_SCALE, np.zeros(width))
            queries = self._split_windows(queries, query_length, query_window_size, width)
            keys = self._split_windows(normalized, length, window_size, input_width)
            logits = op(
                "MatMul", op("Reshape", queries, [0, -1, input_width]), op("Transpose", keys, perm=[0, 2, 1])
            )
            attended, output_matrix = op("MatMul", op("Softmax", logits), keys), output_matrix @ value_matrix
        else:
            keys, values = (
                self.add_linear(normalized, part, np.zeros(width), scales) for part in matrices[1:]
            )
            if window_size:
                keys, values = (
                    self._split_windows(tensor, length, window_size, width) for tensor in (keys, values)
                )
                queries = self._split_windows(queries, query_length, query_window_size, width)
                attended = self.add_attention(queries, keys, values, head_count)
            else:
                attended = self._add_global_attention(queries, keys, values, length**2, width)
        if window_size:
            attended = self._merge_windows(attended, query_length, query_window_size, width)
        tokens = op("Add", tokens, self.add_linear(attended, output_matrix, output_bias))

        normalized, scales = self._add_equalized_layer_norm(tokens, f"{name}.layer_norm2")
        hidden = self.add_gelu(
            self.add_linear(normalized, *self.get_parameters(f"{name}.mlp.proj_in"), scales)
        )
        return op("Add", tokens, self.add_linear(hidden, *self.get_parameters(f"{name}.mlp.proj_out")))

    def add_stage(self, tokens: str, stage_index: int) -> str:
        first_block_index = sum(map(len, _WINDOW_SIZES[:stage_index]))
        length = self._root_length * 8 >> stage_index
        for index, window_size in enumerate(_WINDOW_SIZES[stage_index]):
            is_pooling = stage_index > 0 and index == 0
            name = FIRST_STAGE.block.format(first_block_index + index)
            tokens = self._add_hiera_block(
                tokens, name, 2 * length if is_pooling else length, window_size, is_pooling
            )
        return tokens

    def project_stage(self, tokens: str, stage_index: int, decoder_layer: str | None = None) -> str:
        """Add a stage's 1 × 1 convolution in the neck, with the decoder's `decoder_layer` folded in."""
        matrix, bias = self.get_parameters(f"vision_encoder.neck.convs.{3 - stage_index}")
        if decoder_layer:
            second_matrix, second_bias = map(np.squeeze, self.get_parameters(f"mask_decoder.{decoder_layer}"))
            matrix, bias = second_matrix @ matrix.squeeze(), second_matrix @ bias + second_bias
        return self.add_float_linear(tokens, matrix, bias)

    def add_neck(self, stride4: str, stride8: str, third_stage: str, fourth_stage: str) -> list[str]:
        """Sum the last two stages' projections, and reorder the three feature maps for the decoder."""
        op, grid = self.add_node, 2 * self._root_length
        top_down = op("Add", self.project_stage(fourth_stage, 3), self.get_tensor("no_memory_embedding")[0])
        stride16 = op("Reshape", self.project_stage(third_stage, 2), [-1, 4, DECODER_WIDTH])
        levels = (op("Add", stride16, op("Unsqueeze", top_down, [1])), stride8, stride4)
        indices = index_quadtrees(self._root_length, grid).ravel()
        return [
            op("Gather", op("Reshape", level, [grid**2, 4**depth, -1]), indices)
            for depth, level in enumerate(levels)
        ]

    def _add_global_attention(
        self, queries: str, keys: str, values: str, token_count: int, width: int
    ) -> str:
        """Add multi-head attention between all tokens, with both matrix products in 8 bits."""
        op, head_outputs, chunk_size = self.add_node, [], token_count // _QUERY_CHUNK_COUNT
        # Centering the keys does not change the softmax. Centering the values gives the attention weights
        # that round to zero the mean value instead of none.
        mean_value = op("ReduceMean", values, [0])
        keys = op("Transpose", op("Sub", keys, op("ReduceMean", keys, [0])))
        values = op("Sub", values, mean_value)
        for start in range(0, width, _HEAD_WIDTH):
            bounds = [start], [start + _HEAD_WIDTH]
            head_keys, key_scales = self._quantize_columns(op("Slice", keys, *bounds, [0]))
            key_scales = op("Mul", key_scales, np.array(_ATTENTION_SCALE))
            head_values, value_scales = self._quantize_columns(op("Slice", values, *bounds, [1]))
            chunks = []
            for row in range(0, token_count, chunk_size):
                chunk = op("Slice", queries, [row, start], [row + chunk_size, start + _HEAD_WIDTH])
                weights = op(
                    "Softmax", op("DynamicQuantizeMatMul", chunk, head_keys, key_scales, domain=CONTRIB)
                )
                row_scales = op("Div", op("ReduceMax", weights, [1], keepdims=0), np.array(255.0))
                weights = op("QuantizeLinear", weights, row_scales, axis=0)
                product = op(
                    "MatMulIntegerToFloat", weights, head_values, np.array(1.0), value_scales, domain=CONTRIB
                )
                chunks.append(op("Mul", product, op("Unsqueeze", row_scales, [1])))
            head_outputs.append(op("Concat", *chunks, axis=0))
        return op("Add", op("Concat", *head_outputs, axis=1), mean_value)

    def _quantize_columns(self, matrix: str) -> tuple[str, str]:
        """Quantize a computed matrix as `add_linear` does a weight; return it and its columns' scales."""
        op = self.add_node
        maxima = op("Add", op("ReduceMax", op("Abs", matrix), [0], keepdims=0), np.array(1e-6))
        scales = op("Div", maxima, np.array(self.max_quantized_weight, float))
        return op("QuantizeLinear", op("Div", matrix, scales), np.array(1.0), np.zeros((), np.int8)), scales

    def _index_windows(self, length: int, window_size: int) -> np.ndarray | None:
        """List each window's token indices, -1 for padding; None if windows are consecutive tokens."""
        if length // self._root_length % window_size == 0:
            return None
        indices = index_quadtrees(self._root_length, length)
        indices = np.pad(indices, (0, -length % window_size), constant_values=-1)
        count = len(indices) // window_size
        return indices.reshape(count, window_size, count, -1).swapaxes(1, 2).reshape(count**2, -1)

    def _split_windows(self, tokens: str, length: int, window_size: int, width: int) -> str:
        """Pad with zeros and reshape to (window_count, window_size², width)."""
        indices = self._index_windows(length, window_size)
        if indices is None:
            return self.add_node("Reshape", tokens, [-1, window_size**2, width])
        return self.add_node("Gather", self.add_node("Pad", tokens, [0, 0, 1, 0]), indices)

    def _merge_windows(self, windows: str, length: int, window_size: int, width: int) -> str:
        tokens = self.add_node("Reshape", windows, [-1, width])
        indices = self._index_windows(length, window_size)
        if indices is None:
            return tokens
        return self.add_node("Gather", tokens, indices.argsort(axis=None)[-(length**2) :])
