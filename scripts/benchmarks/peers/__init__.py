"""Code that runs in the peers' environments, where recsys is not installed."""
