"""Reading the review log, and replaying its events onto photos."""
