"""The notice bar, the status bar, the welcome screen and the saved preferences."""
