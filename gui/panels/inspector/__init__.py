"""The Why, Words and Review tabs beside the photo."""
