"""Accuracy and speed, beside peers measured in the same run. docs/benchmarks.md gives the results."""
