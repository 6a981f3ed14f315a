"""The light and dark themes, icons and plain-text formatting."""
