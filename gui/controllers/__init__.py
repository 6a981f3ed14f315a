"""Controllers: the only code that writes the state. Panels call their methods."""
