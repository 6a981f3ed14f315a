"""Training a `Space` from a `Dataset`."""
