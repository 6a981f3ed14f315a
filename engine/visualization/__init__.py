"""Colors, contours, label positions and messages, shared by the window and the figures."""
