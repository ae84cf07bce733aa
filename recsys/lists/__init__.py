"""Top-N lists. Start with `pipeline`."""
