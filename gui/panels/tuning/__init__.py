"""The threshold controls, and the plots of metrics against the threshold."""
