"""Recording the user's decisions and masks."""
