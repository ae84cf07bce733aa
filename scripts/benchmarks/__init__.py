"""Benchmarks beside the peers: `python -m scripts.benchmarks`."""
