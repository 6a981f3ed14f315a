"""The window's actions, with one module for each menu."""
