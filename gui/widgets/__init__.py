"""Reusable widgets and widget factories."""
