"""Preparing and painting photos and label map overlays."""
