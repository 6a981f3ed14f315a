"""The Errors and Compare tabs."""
