"""Background execution outside the GUI thread."""
