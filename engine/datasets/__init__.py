"""Loading a path as a `Dataset`, with its splits and ground truth."""
