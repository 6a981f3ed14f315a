"""Transformer configuration, separate from `graph_builder` so that inference need not import `onnx`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TransformerConfig:
    """The dimensions and tensor names of a stack of pre-norm transformer blocks."""

    layer_count: int
    head_count: int
    width: int
    block: str  # Has {} for the layer index. The names below are relative to a block.
    norms: tuple[str, str]
    attention: tuple[str, str, str, str]  # Query, key, value and output.
    activation: str  # The name of an ONNX Runtime contrib operator.
    layer_scales: tuple[str, str] | None = None
    # Quantize per token: one 8-bit scale fails when outlier tokens are 100 times larger than the others.
    scale_each_token: bool = False
