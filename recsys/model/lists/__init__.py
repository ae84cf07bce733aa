"""Top-N lists and similar items."""
