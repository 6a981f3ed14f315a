"""The photo browser and its filters."""
