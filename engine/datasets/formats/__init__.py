"""Readers of other programs' dataset formats. Each returns a `Manifest`; `detection.py` selects one."""
