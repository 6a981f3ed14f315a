"""The photo views, their grid, and the tools that handle their input."""
