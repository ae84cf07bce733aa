"""Tables in and out: reading, ids, splits, side features and synthetic data. Nothing here needs torch."""
