"""Dialogs for input, review and export."""
