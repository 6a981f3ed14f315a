"""Pretrained networks: their weights, ONNX graphs and inference."""
