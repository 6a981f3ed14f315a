"""The ONNX graph of the SAM 2.1 prompt encoder and mask decoder."""

from pathlib import Path

import numpy as np

from engine.networks.sam_builder import (
    DECODER_WIDTH,
    FIRST_STAGE,
    SamBuilder,
    index_quadtrees,
)

_DECODER_HEAD_COUNT = 8
_MASK_COUNT = 4


def build_decoder_graph(weights_file: Path, input_size: int) -> bytes:
    """Build the graph from the encoder's feature maps and a prompt to mask logits and predicted IoUs.

    `points` is (point_count, 2), x and y in 0..1. `labels` is 0 for a negative point, 1 for a positive one,
    and 2 and 3 for a box's top-left and bottom-right corners. `mask_logits` is (4 grid, 4 grid), and is
    ignored if `has_mask` is 0. The outputs have shapes (4, 4 grid, 4 grid) and (4,).
    """
    builder = _DecoderBuilder(weights_file, FIRST_STAGE)
    grid = input_size // 16
    image_tokens = builder.add_node("Reshape", "stride16", [-1, DECODER_WIDTH])
    image_tokens = builder.add_node("Add", image_tokens, builder.embed_mask(grid))
    queries, image_tokens = builder.add_two_way_transformer(builder.embed_points(), image_tokens, grid)
    inputs: dict[str, tuple[type, list[int | str]]] = {
        "stride16": (np.float32, [grid**2, 1, DECODER_WIDTH]),
        "stride8": (np.float32, [grid**2, 4, 64]),
        "stride4": (np.float32, [grid**2, 16, 32]),
        "points": (np.float32, ["point_count", 2]),
        "labels": (np.int64, ["point_count"]),
        "mask_logits": (np.float32, [4 * grid, 4 * grid]),
        "has_mask": (np.float32, []),
    }
    return builder.serialize_model(inputs, builder.add_heads(queries, image_tokens, grid))


class _DecoderBuilder(SamBuilder):
    """Tokens have shape (token_count, 256).

    With a batch axis, ONNX Runtime would fuse each residual sum into SkipLayerNormalization, which is slower.
    """

    def add_attention(self, queries: str, keys: str, values: str, head_count: int) -> str:
        queries, keys, values = (
            self.add_node("Unsqueeze", tokens, [0]) for tokens in (queries, keys, values)
        )
        return self.add_node("Squeeze", super().add_attention(queries, keys, values, head_count), [0])

    def embed_points(self) -> str:
        """Add the decoder's queries: six output tokens, one padding token, and the prompt's points."""
        positions = self._encode_positions("points", "prompt_encoder.shared_embedding")
        labels = self.add_node("Gather", self.get_tensor("prompt_encoder.point_embed.weight"), "labels")
        names = [f"mask_decoder.{name}" for name in ("obj_score_token", "iou_token", "mask_tokens")]
        constants = np.vstack(
            [self.get_tensor(f"{name}.weight") for name in (*names, "prompt_encoder.not_a_point_embed")]
        )
        return self.add_node("Concat", constants, self.add_node("Add", positions, labels), axis=0)

    def embed_mask(self, grid: int) -> str:
        op, name = self.add_node, "prompt_encoder.mask_embed"
        order = index_quadtrees(grid, 4 * grid).argsort(axis=None)
        hidden = op("Gather", op("Reshape", "mask_logits", [-1]), order)
        for index in (1, 2):
            kernel, bias = self.get_parameters(f"{name}.conv{index}")
            hidden = op("Reshape", hidden, [-1, kernel[0].size])
            hidden = self.add_float_linear(hidden, kernel.transpose(0, 2, 3, 1), bias)
            hidden = self.add_gelu(
                self.add_layer_norm(hidden, *self.get_parameters(f"{name}.layer_norm{index}"))
            )
        kernel, bias = self.get_parameters(f"{name}.conv3")
        no_mask = self.get_tensor("prompt_encoder.no_mask_embed.weight")[0]
        offset = op("Add", op("Mul", "has_mask", bias - no_mask), no_mask)
        return op("Gemm", op("Mul", hidden, "has_mask"), kernel.squeeze(), offset, transB=1)

    def add_two_way_transformer(self, prompt_tokens: str, image_tokens: str, grid: int) -> tuple[str, str]:
        op, name, queries = self.add_node, "mask_decoder.transformer", prompt_tokens
        centers = (np.indices((grid, grid))[::-1].reshape(2, -1).T + 0.5) / grid
        positions = self._encode_positions(centers, "shared_image_embedding")

        def project_tokens(tokens: str, layer: str) -> str:
            return self.add_float_linear(tokens, *self.get_parameters(layer))

        def project_image(tokens: str, layer: str, with_positions: bool) -> str:
            matrix, bias = self.get_parameters(layer)
            projected = self.add_linear(tokens, matrix, bias)
            return op("Add", projected, op("MatMul", positions, matrix.T)) if with_positions else projected

        def add_and_normalize(tokens: str, update: str, layer: str) -> str:
            return op("LayerNormalization", op("Add", tokens, update), *self.get_parameters(layer))

        def attend_to_image(queries: str, image_tokens: str, layer: str) -> str:
            attended = self.add_attention(
                project_tokens(op("Add", queries, prompt_tokens), f"{layer}.q_proj"),
                project_image(image_tokens, f"{layer}.k_proj", with_positions=True),
                project_image(image_tokens, f"{layer}.v_proj", with_positions=False),
                _DECODER_HEAD_COUNT,
            )
            return project_tokens(attended, f"{layer}.o_proj")

        def attend_to_prompt(projected_queries: str, keys: str, values: str, layer: str) -> str:
            keys, values = project_tokens(keys, f"{layer}.k_proj"), project_tokens(values, f"{layer}.v_proj")
            return self.add_attention(projected_queries, keys, values, _DECODER_HEAD_COUNT)

        for index in range(2):
            block = f"{name}.layers.{index}"
            layer = f"{block}.self_attn"
            keys = op("Add", queries, prompt_tokens) if index else queries
            update = project_tokens(
                attend_to_prompt(project_tokens(keys, f"{layer}.q_proj"), keys, queries, layer),
                f"{layer}.o_proj",
            )
            # The first self-attention has no residual connection.
            update = op("Add", queries, update) if index else update
            queries = op("LayerNormalization", update, *self.get_parameters(f"{block}.layer_norm1"))
            update = attend_to_image(queries, image_tokens, f"{block}.cross_attn_token_to_image")
            queries = add_and_normalize(queries, update, f"{block}.layer_norm2")
            update = project_tokens(
                op("Relu", project_tokens(queries, f"{block}.mlp.proj_in")), f"{block}.mlp.proj_out"
            )
            queries = add_and_normalize(queries, update, f"{block}.layer_norm3")
            layer = f"{block}.cross_attn_image_to_token"
            image_queries = project_image(image_tokens, f"{layer}.q_proj", with_positions=True)
            update = attend_to_prompt(image_queries, op("Add", queries, prompt_tokens), queries, layer)
            update = self.add_linear(update, *self.get_parameters(f"{layer}.o_proj"))
            image_tokens = add_and_normalize(image_tokens, update, f"{block}.layer_norm4")
        update = attend_to_image(queries, image_tokens, f"{name}.final_attn_token_to_image")
        return add_and_normalize(queries, update, f"{name}.layer_norm_final_attn"), image_tokens

    def add_heads(self, queries: str, image_tokens: str, grid: int) -> list[str]:
        op = self.add_node
        hidden = self._add_upscaling(image_tokens, "upscale_conv1", "stride8")
        hidden = self.add_gelu(
            self.add_layer_norm(hidden, *self.get_parameters("mask_decoder.upscale_layer_norm"))
        )
        hidden = self.add_gelu(self._add_upscaling(hidden, "upscale_conv2", "stride4"))
        filters = [
            self._add_mlp(queries, 2 + index, f"output_hypernetworks_mlps.{index}")
            for index in range(_MASK_COUNT)
        ]
        logits = op("Gemm", op("Concat", *filters, axis=0), hidden, transB=1)
        logits = op("Transpose", op("Reshape", logits, [-1, grid, 2, 2, 2, 2]), perm=[0, 2, 4, 1, 3, 5])
        predicted_ious = op("Sigmoid", self._add_mlp(queries, 1, "iou_prediction_head"))
        return [
            op("Reshape", logits, [_MASK_COUNT, 4 * grid, 4 * grid]),
            op("Reshape", predicted_ious, [-1]),
        ]

    def _encode_positions(self, coordinates: str | np.ndarray, name: str) -> str:
        """Add the random Fourier features of (count, 2) coordinates in 0..1."""
        frequencies = 2 * np.pi * self.get_tensor(f"{name}.positional_embedding")
        angles = self.add_node("Gemm", coordinates, 2 * frequencies, -frequencies.sum(axis=0))
        return self.add_node("Concat", self.add_node("Sin", angles), self.add_node("Cos", angles), axis=1)

    def _add_upscaling(self, tokens: str, layer: str, skip_features: str) -> str:
        """Add a transposed 2 × 2 convolution, which gives four tokens for each, and the skip connection."""
        kernel, bias = self.get_parameters(f"mask_decoder.{layer}")
        matrix = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))
        summands = self.add_linear(tokens, matrix, np.tile(bias, 4)), skip_features
        return self.add_node(
            "Add", *(self.add_node("Reshape", tensor, [-1, len(bias)]) for tensor in summands)
        )

    def _add_mlp(self, queries: str, token_index: int, name: str) -> str:
        hidden = self.add_node("Gather", queries, [token_index])
        for layer in ("proj_in", "layers.0"):
            hidden = self.add_node(
                "Relu", self.add_float_linear(hidden, *self.get_parameters(f"mask_decoder.{name}.{layer}"))
            )
        return self.add_float_linear(hidden, *self.get_parameters(f"mask_decoder.{name}.proj_out"))
