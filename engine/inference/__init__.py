"""Inference with a trained `Space`, and the space file format."""
