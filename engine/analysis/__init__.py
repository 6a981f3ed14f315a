"""Results over many photos: studies, evaluation, comparison and search."""
