"""Construction of transformers as ONNX graphs with int8 matrix products, from published weights."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from safetensors import safe_open

from engine.networks.transformer import TransformerConfig

_CONTRIB_DOMAIN = "com.microsoft"
_MIN_TOKEN_SCALE = np.array(1e-6)  # Added to a token's scale, to avoid division by zero.
Gain = np.ndarray | float


class GraphBuilder:
    """Builds an ONNX graph. Each `add_*` method appends nodes and returns the name of their output tensor.

    Token tensors have shape (token_count, width).
    """

    max_quantized_weight = 127

    def __init__(self, weights_file: Path, config: TransformerConfig) -> None:
        self._file = safe_open(weights_file, "numpy")  # Reads tensors lazily.
        self.config = config
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._scaled_tokens: dict[str, tuple[str, str]] = {}
        self.attention = ""  # Of the last block added, shape (head_count, token_count, token_count).

    def get_tensor(self, name: str) -> np.ndarray:
        return self._file.get_tensor(name)

    def get_parameters(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.get_tensor(f"{name}.weight"), self.get_tensor(f"{name}.bias")

    def add_node(self, op_type: str, *inputs: str | np.ndarray | list[int], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = f"{op_type}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, names, [output], **attributes))
        return output

    def add_layer_norm(self, tokens: str, gain: np.ndarray, bias: np.ndarray) -> str:
        return self.add_node("LayerNormalization", tokens, gain, bias, epsilon=1e-6)

    def add_patch_embedding(self, name: str, mean: np.ndarray, std: np.ndarray) -> str:
        """Project the uint8 RGB input `patches` to tokens. Pixel normalization is folded in."""
        kernel, bias = self.get_parameters(name)
        kernel = kernel.transpose(2, 3, 1, 0) / std[:, None]
        bias = bias - (kernel * mean[:, None]).sum(axis=(0, 1, 2))
        pixels = self.add_node("Cast", "patches", to=TensorProto.FLOAT)
        return self.add_node(
            "Add", self.add_node("MatMul", pixels, kernel.reshape(-1, self.config.width) / 255), bias
        )

    def add_block(self, tokens: str, layer_index: int) -> str:
        """Add the pre-norm transformer block with index `layer_index`: self-attention, then an MLP."""
        config, name = self.config, self.config.block.format(layer_index)
        query, key, value, output = (self.get_parameters(f"{name}.{suffix}") for suffix in config.attention)
        gains: list[Gain] = [self.get_tensor(f"{name}.{scale}") for scale in config.layer_scales or ()]
        attention_gain, mlp_gain = gains or (1.0, 1.0)
        normalized, channel_scales = self._add_equalized_layer_norm(tokens, f"{name}.{config.norms[0]}")

        def project_heads(
            parameters: tuple[np.ndarray, np.ndarray], order: list[int], gain: float = 1.0
        ) -> str:
            projected = self.add_linear(normalized, *parameters, channel_scales, gain)
            return self.add_node(
                "Transpose", self.add_node("Reshape", projected, [0, config.head_count, -1]), perm=order
            )

        queries = project_heads(query, [1, 0, 2], (config.width / config.head_count) ** -0.5)
        self.attention = attention = self.add_node(
            "Softmax", self.add_node("MatMul", queries, project_heads(key, [1, 2, 0]))
        )
        attended = self.add_node(
            "Transpose", self.add_node("MatMul", attention, project_heads(value, [1, 0, 2])), perm=[1, 0, 2]
        )
        attended = self.add_node("Reshape", attended, [0, config.width])
        tokens = self.add_node("Add", tokens, self.add_linear(attended, *output, 1.0, attention_gain))
        return self.add_feed_forward(tokens, f"{name}.{config.norms[1]}", f"{name}.mlp", mlp_gain)

    def add_feed_forward(self, tokens: str, norm: str, name: str, gain: Gain = 1.0) -> str:
        normalized, channel_scales = self._add_equalized_layer_norm(tokens, norm)
        hidden = self.add_linear(normalized, *self.get_parameters(f"{name}.fc1"), channel_scales)
        hidden = self.add_node(self.config.activation, hidden, domain=_CONTRIB_DOMAIN)
        return self.add_node(
            "Add", tokens, self.add_linear(hidden, *self.get_parameters(f"{name}.fc2"), 1.0, gain)
        )

    def add_linear(
        self, tokens: str, matrix: np.ndarray, bias: np.ndarray, in_gain: Gain = 1.0, out_gain: Gain = 1.0
    ) -> str:
        """Add a linear layer with int8 weights, scaled per output channel, and dynamically quantized input.

        `matrix` has shape (output_width, input_width). `in_gain` and `out_gain` are per-channel factors that
        are folded into it.
        """
        matrix = (matrix * in_gain).T * out_gain
        weight_scales = np.abs(matrix).max(axis=0) / self.max_quantized_weight + 1e-20
        quantized = np.round(matrix / weight_scales).astype(np.int8)
        # Before version 1.32, ONNX Runtime uses its exact kernels only with an explicit zero point.
        zero_point = np.zeros((), np.int8)
        bias = bias * out_gain
        if not self.config.scale_each_token:
            return self.add_node(
                "DynamicQuantizeMatMul",
                tokens,
                quantized,
                weight_scales,
                zero_point,
                bias,
                domain=_CONTRIB_DOMAIN,
            )
        if tokens not in self._scaled_tokens:
            token_scales = self.add_node(
                "Add", self.add_node("ReduceMax", self.add_node("Abs", tokens), [1]), _MIN_TOKEN_SCALE
            )
            self._scaled_tokens[tokens] = self.add_node("Div", tokens, token_scales), token_scales
        scaled, token_scales = self._scaled_tokens[tokens]
        product = self.add_node(
            "DynamicQuantizeMatMul", scaled, quantized, weight_scales, zero_point, domain=_CONTRIB_DOMAIN
        )
        return self.add_node("Add", self.add_node("Mul", product, token_scales), bias)

    def serialize_graph(self, name: str, dtype: type, shape: list[int | str], outputs: list[str]) -> bytes:
        """Serialize a model that has a single input with this `name`, `dtype` and `shape`."""
        return self.serialize_model({name: (dtype, shape)}, outputs)

    def serialize_model(self, inputs: dict[str, tuple[type, list[int | str]]], outputs: list[str]) -> bytes:
        """Serialize the model. `inputs` maps each input's name to its dtype and shape."""
        input_infos = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
            for name, (dtype, shape) in inputs.items()
        ]
        output_infos = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in outputs]
        return _serialize_nodes(self._nodes, input_infos, output_infos, self._constants)

    def _add_equalized_layer_norm(self, tokens: str, name: str) -> tuple[str, np.ndarray]:
        """Add a layer norm whose channel ranges are equalized, which reduces quantization error.

        Returns the output's name and the per-channel divisors, which the next layer must multiply back in.
        """
        gain, bias = self.get_parameters(name)
        channel_scales = np.sqrt(np.abs(gain) + np.abs(bias) + 1e-3)
        return self.add_layer_norm(tokens, gain / channel_scales, bias / channel_scales), channel_scales

    def _add_constant(self, value: np.ndarray | list[int]) -> str:
        array = np.array(value, np.int64) if isinstance(value, list) else value
        array = np.asarray(array, np.float32 if array.dtype.kind == "f" else None, order="C")
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name


def _serialize_nodes(
    nodes: list[NodeProto],
    inputs: list[ValueInfoProto],
    outputs: list[ValueInfoProto],
    constants: list[TensorProto],
) -> bytes:
    graph = helper.make_graph(nodes, "regionlens", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
