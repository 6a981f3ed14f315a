"""Segmentation of photos by Normalized Cuts, and extraction of segment descriptors."""
