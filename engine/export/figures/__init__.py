"""Publication figures, drawn with matplotlib and no display."""
