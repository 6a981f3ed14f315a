"""What a dataset was last used with: its settings and spaces, and what has changed since training."""
