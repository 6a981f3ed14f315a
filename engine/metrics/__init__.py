"""Metric formulas: arrays in, numbers out."""
