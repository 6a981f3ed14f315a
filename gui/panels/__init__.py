"""The panels of the main window. They watch the state and call controllers, but never each other."""
