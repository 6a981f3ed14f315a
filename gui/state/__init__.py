"""Observable application state: the user's selections and the engine's results."""
