"""The peers. Most run in environments where recsys is not installed, and return plain Python values."""
